"""From a document's evidence to its values, by what was learned."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from ..page.layout import Parts, overlap
from ..reading.choosing import within_bounds
from ..reading.findings import LEAST_CHANCE, Finding, Found, Taken, findings_in, is_an_item, nested
from ..shapes import Node
from ..weighing.rivalry import are_rivals
from ..weighing.weights import Candidate, Cues, Weights, fitted_weights
from .calibration import Calibration
from .evidence import Evidence, Guess, Opinion
from .fields import Field
from .grouping import grouped
from .habits import Habits
from .proposing import Proposer, Slot, label_slots
from .tagger import Tagger

# The model is asked for a field in which the tagger alone is expected to make more mistakes.
_DOUBT = 0.15
_LEAST_CHANCE, _LEAST_REQUIRED, _LEAST_RIVAL, _HOPELESS = 0.33, 0.05, 0.03, 0.003
# In this share of documents, a model fills a new field with words that learning gives to another.
_USUAL_MISTAKES = 0.2
# How many reviewed documents have the field. The weights differ for each range.
_RANGES = (0, 1, 2, 4, 8, 16)


class Knowledge(NamedTuple):
    habits: Mapping[Field, Habits]
    tagger: Tagger
    calibration: Calibration = Calibration()
    unlearned: Set[Node] = frozenset()
    """Those that the model reads better by itself."""
    conventions: Mapping[str, int] = {}
    weights: Weights | None = None
    """In place of the shipped ones, while those are fitted."""


class Decision:
    """Made first from the tagger alone. `hear` adds the model's answers for the `unsure` fields."""

    def __init__(self, knowledge: Knowledge, evidence: Evidence) -> None:
        self._known, self._evidence, self._layout = knowledge, evidence, evidence.words.source.layout
        self._weights = knowledge.weights or fitted_weights(__package__)
        self._proposer = Proposer(evidence, knowledge.habits, knowledge.tagger.tag(evidence))
        self.tops = dict.fromkeys(field.top for field in knowledge.habits).keys()
        self._asked: Mapping[Node, Opinion] = {}
        self._firsts, self._heard = self._proposed(self.tops), list[Slot]()
        self.slots = self.alone = self._beside_the_others(self._firsts)

    def unsure(self, calibration: Calibration) -> set[Node]:
        doubts = {it.top: 1.0 for it, habits in self._known.habits.items() if not habits.tally["having"]}
        for slot in map(calibration.of, self.alone):
            best = max([slot.absent, *(each.chance for each in slot.candidates if each.value is not None)])
            doubts[slot.field.top] = doubts.get(slot.field.top, 0) + 1 - best
        values = Counter(slot.field.top for slot in self.alone if slot.absent < 0.5)
        return {top for top, doubt in doubts.items() if doubt >= min(_DOUBT * math.sqrt(values[top] or 1), 1)}

    def hear(self, opinions: Mapping[Node, Opinion], tops: Collection[Node]) -> None:
        asked = {top: opinions[top] for top in self.tops if top in tops}
        if asked.keys() == self._asked.keys():
            return
        self._asked, self.slots = asked, self.alone
        if asked:
            kept = [slot for slot in self._firsts if slot.field.top not in asked]
            # Cross-validation hears all fields first, and then the unsure ones among them.
            self._heard = self._heard or self._proposed(asked)
            self.slots = self._beside_the_others(kept + [it for it in self._heard if it.field.top in asked])

    def found(self, calibration: Calibration) -> dict[Node, Found]:
        slots = list(map(calibration.of, self.slots))
        chosen = self._chosen(slots)
        found: dict[Node, Found] = {}
        for top in self.tops:
            own = [slot for slot in slots if slot.field.top is top]
            taken = [(slot.field, chosen[slot]) for slot in own if slot in chosen]
            taken.sort(key=lambda each: each[1].parts)
            items: list[Found] = [each for _, each in taken]
            if top.item and top.item.members:
                items = list(self._items(top, taken))
            if top.item:
                found[top] = items or Finding(None, math.prod(slot.absent for slot in own))
            else:
                found[top] = items[0] if items else Finding(None, own[0].absent)
        return found

    def _proposed(self, tops: Collection[Node]) -> list[Slot]:
        slots = list(self._proposer.slots(self._asked, tops))
        for field in self._known.habits:
            if field.top in tops and not field.node.is_copied and not field.path:
                slots += self._label_slots(field)
        for slot in slots:
            if slot.is_new:
                self._believe(slot)
            else:
                self._weigh(slot, "run" if slot.field.node.is_copied else "label")
            if slot.field.node.is_copied:
                slot.candidates = [it for it in slot.candidates if it.chance > _HOPELESS or not it.places]
        return [slot for slot in slots if slot.candidates]

    def _believe(self, slot: Slot) -> None:
        """That no reviewed document has a field says little. That the model saw it in many says much."""
        tally = self._known.habits[slot.field].tally
        trust = min((2 + _USUAL_MISTAKES * tally["documents"]) / (2 + tally["said"]), 1) ** 3
        for each in slot.candidates:
            each.chance = each.cues.get("model's chance", 0)
        rest = max(1 - sum(each.chance for each in slot.candidates), 1e-3)
        total = rest + trust * sum(each.chance for each in slot.candidates)
        for each in slot.candidates:
            each.chance *= trust / total
        slot.absent = rest / total

    def _weigh(self, slot: Slot, general: str) -> None:
        field, having = slot.field, self._known.habits[slot.field].tally["having"]
        mode = f"{general} {'asked' if slot.is_asked else 'alone'}"
        groups = [general, mode, f"{mode} {max(each for each in _RANGES if each <= having)}"]
        if field.node.is_copied:
            groups.append(f"{mode} {'row' if field.path else 'list' if field.is_in_a_list else 'single'}")
            groups += [f"{general} figure"] * field.node.is_parsed
            groups += [f"{general} form"] * self._layout.is_form
        slot.absent = self._weights.weigh(tuple(groups), [field.node], slot.candidates)

    def _beside_the_others(self, slots: Sequence[Slot]) -> list[Slot]:
        """Other slots may want the same words, and a row's values speak for one another."""
        words = self._evidence.words
        by_word: dict[int, dict[Slot, float]] = defaultdict(lambda: defaultdict(float))
        by_line: dict[tuple[Node, int], dict[Field, float]] = defaultdict(lambda: defaultdict(float))
        for slot in slots:
            for each in (each for each in slot.candidates if each.places and each.chance > _LEAST_RIVAL):
                for word in words.within(each.places[0]):
                    by_word[word][slot] += each.chance
                by_line[slot.field.top, self._line(each.places[0])][slot.field] += each.chance

        def cues_of(slot: Slot, each: Candidate) -> Cues:
            cues = {"odds": math.log(max(each.chance, 1e-9) / max(slot.absent, 1e-4))}
            if not each.places:
                return cues | {"missed": 1}
            field, own = slot.field, words.within(each.places[0])
            near = {other for word in own for other in by_word[word]} - {slot}
            rivals = {it for it in near if it.field is field or are_rivals(field.node, it.field.node)}
            wants = [sum(mass for other, mass in by_word[word].items() if other in rivals) for word in own]
            beside = [sum(by_word[word].values()) for word in (own[0] - 1, own[-1] + 1)]
            cues |= {"value": 1, "free": math.log(1.05 - min(max(wants), 1))}
            cues["outbid"] = max(wants) > each.chance
            cues |= {"wanted": sum(wants) / len(wants), "its neighbours are taken": sum(beside)}
            new = (sum(mass for other, mass in by_word[word].items() if other.is_new) for word in own)
            cues["a new field wants it"] = min(max(new), 1)
            if field.path:
                row = by_line[field.top, self._line(each.places[0])]
                others = [min(mass, 1) for other, mass in row.items() if other is not field]
                cues |= {"its row": max(others, default=0), "all its row": math.log1p(sum(others))}
                cues["twice in its row"] = min(max(row[field] - (1 - slot.absent), 0), 1)
            return cues | {name: each.cues.get(name, 0) for name in ("inside", "model's chance")}

        seconds = []
        for slot in slots:
            if slot.field.node.is_copied and not slot.is_new:
                slot = replace(
                    slot, candidates=[replace(it, cues=cues_of(slot, it)) for it in slot.candidates]
                )
                self._weigh(slot, "again")
            seconds.append(slot)
        return seconds

    def _chosen(self, slots: Sequence[Slot]) -> dict[Slot, Finding]:
        """The surest first. No two share words, unless a required one must."""
        ranked = []
        for slot in slots:
            node, least = slot.field.node, _least_chance(slot)
            options = within_bounds(node, slot.candidates) if node.is_copied else slot.candidates
            ranked += [(each, slot) for each in options if each.chance > least]
        chosen, taken = dict[Slot, Finding](), Taken()
        ranked.sort(key=lambda pair: -pair[0].chance)
        for each, slot in ranked:
            if slot not in chosen and (parts := taken.take(slot.field.node, each.places or [()])) is not None:
                chosen[slot] = self._finding(slot, each, parts)
        for each, slot in ranked:
            if slot.field.node.is_certain and not slot.field.is_in_a_list and slot not in chosen:
                chosen[slot] = self._finding(slot, each, each.places[0])
        return chosen

    def _finding(self, slot: Slot, candidate: Candidate, parts: Parts) -> Finding:
        """However alike a few documents were, they do not show that the next one is."""
        most = 1 - 0.2 / (self._known.habits[slot.field].tally["documents"] + 2)
        return Finding.of(replace(candidate, chance=candidate.chance * most), parts, self._layout)

    def _items(self, top: Node, taken: list[tuple[Field, Finding]]) -> Iterator[Found]:
        assert top.item is not None
        members = {field: habits for field, habits in self._known.habits.items() if field.top is top}
        tallies = [habits.tally for field, habits in members.items() if field.node.is_copied]
        usual = sum(tally["due"] / (tally["items"] or 1) for tally in tallies)
        for item in grouped(taken, {it: members[it].joins for it in members}, self._layout):
            chance = sum(each.confidence for each in item.values()) / max(usual, 1)
            places = [each.parts for each in item.values()]
            for field, habits in members.items():
                if not field.node.is_copied:
                    (slot,) = self._label_slots(field, places)
                    self._weigh(slot, "label")
                    item[field] = next(iter(self._chosen([slot]).values()), Finding(None, slot.absent))
                elif field not in item:
                    item[field] = Finding(None, 1 / (1 + math.exp(habits.odds("due", "items"))))
            by_node = {field.node: each for field, each in item.items()}
            if is_an_item(by_node, chance):
                yield nested(top.item, by_node)

    def _label_slots(self, field: Field, item_places: Sequence[Parts] = ()) -> list[Slot]:
        words = [word for parts in item_places for word in self._evidence.words.within(parts)]
        scores = self._known.tagger.labels[field](self._evidence.states.mean(words))
        return label_slots(field, self._known.habits[field], scores, self._label_guesses(field, item_places))

    def _label_guesses(self, field: Field, item_places: Sequence[Parts]) -> Sequence[Guess] | None:
        if field.top not in self._asked:
            return None
        found, guesses, null = self._asked[field.top]
        if not field.is_in_a_list:
            present = 1 if field.node.is_certain else 1 / (1 + math.exp(null))
            return [each._replace(chance=math.exp(min(each.logprob, 0)) * present) for each in guesses]
        items = found if isinstance(found, list) else []
        if field.path:
            own = tuple(span for parts in item_places for span in parts)
            items = [item for item in items if any(overlap(each.parts, own) for each in findings_in(item))]
        return list(map(Guess.of, field.findings_in(items)))

    def _line(self, parts: Parts) -> int:
        return self._layout.line_at(parts[0][0])


def _least_chance(slot: Slot) -> float:
    field = slot.field
    if not field.node.is_copied and (field.path or not field.is_in_a_list):
        return -1 if field.node.is_certain or slot.absent < 0.5 else 1
    if field.node.is_certain and (field.path or not field.is_in_a_list):
        return _LEAST_REQUIRED if slot.absent < 0.5 or field.path else 1
    return LEAST_CHANCE if slot.is_new else _LEAST_CHANCE
