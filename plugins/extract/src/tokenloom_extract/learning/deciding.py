"""From a document's evidence to its values, by what was learned."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..page.layout import Parts, overlap
from ..reading.choosing import within_bounds
from ..reading.findings import LEAST_CHANCE, Finding, Found, findings_in, is_an_item, nested
from ..shapes import Node
from ..weighing.rivalry import are_rivals
from ..weighing.weights import Candidate, Cues, Question, Weights
from .calibration import Calibration
from .evidence import Evidence, Guess, Opinion
from .fields import Field
from .habits import Habits, findings_of, joins_of
from .proposing import Proposer, Slot, label_slots
from .tagger import Tagger

# The model is asked for a field in which the tagger alone is expected to make more mistakes.
_DOUBT = 0.15
_LEAST_CHANCE, _LEAST_REQUIRED, _LEAST_RIVAL, _HOPELESS = 0.33, 0.05, 0.03, 0.003
# In this share of documents, a model fills a new field with words that learning gives to another.
_USUAL_MISTAKES = 0.2
# How many reviewed documents have the field. The weights differ for each range.
_RANGES = (0, 1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Knowledge:
    habits: Mapping[Field, Habits]
    tagger: Tagger
    weights: Weights


class Decision:
    """Made first from the tagger alone. `hear` adds the model's answers for the `unsure` fields."""

    def __init__(self, knowledge: Knowledge, evidence: Evidence) -> None:
        self._known, self._evidence, self._layout = knowledge, evidence, evidence.words.source.layout
        self._proposer = Proposer(evidence, knowledge.habits, knowledge.tagger.tag(evidence))
        self.tops = dict.fromkeys(field.top for field in knowledge.habits).keys()
        self._asked: Mapping[Node, Opinion] = {}
        self._firsts, self._heard = self._proposed(self.tops), list[Slot]()
        self.slots = self.alone = self._beside_the_others(self._firsts)

    def unsure(self, calibration: Calibration) -> set[Node]:
        doubts = {
            field.top: 1.0 for field, habits in self._known.habits.items() if not habits.tally["having"]
        }
        for slot in map(calibration.of, self.alone):
            best = max([slot.absent, *(each.chance for each in slot.candidates if each.value is not None)])
            doubts[slot.field.top] = doubts.get(slot.field.top, 0) + 1 - best
        values = Counter(slot.field.top for slot in self.alone if slot.absent < 0.5)
        return {top for top, doubt in doubts.items() if doubt >= min(_DOUBT * math.sqrt(values[top] or 1), 1)}

    def hear(self, asked: Mapping[Node, Opinion]) -> None:
        if asked.keys() == self._asked.keys():
            return
        self._asked, self.slots = asked, self.alone
        if asked:
            kept = [slot for slot in self._firsts if slot.field.top not in asked]
            # Cross-validation hears all fields first, and then the unsure ones among them.
            self._heard = self._heard or self._proposed(asked)
            self.slots = self._beside_the_others(
                kept + [slot for slot in self._heard if slot.field.top in asked]
            )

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
                slots += self._label_slots(field, [], self._label_guesses(field))
        for slot in slots:
            if slot.is_new:
                self._believe(slot)
            else:
                self._weigh(slot, "run" if slot.field.node.is_copied else "label")
            if slot.field.node.is_copied:
                slot.candidates = [
                    each for each in slot.candidates if each.chance > _HOPELESS or not each.places
                ]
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
            groups += [f"{general} figure"] * field.node.is_parsed + [
                f"{general} form"
            ] * self._layout.is_form
        question = Question(tuple(groups), [field.node] * len(slot.candidates), slot.candidates)
        slot.absent = self._known.weights.weigh(question)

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
            wants = [
                sum(
                    mass
                    for other, mass in by_word[word].items()
                    if other is not slot and _compete(field, other.field)
                )
                for word in own
            ]
            beside = [sum(by_word[word].values()) for word in (own[0] - 1, own[-1] + 1)]
            cues |= {
                "value": 1,
                "free": math.log(1.05 - min(max(wants), 1)),
                "outbid": max(wants) > each.chance,
            }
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
                    slot, candidates=[replace(each, cues=cues_of(slot, each)) for each in slot.candidates]
                )
                self._weigh(slot, "again")
            seconds.append(slot)
        return seconds

    def _chosen(self, slots: Sequence[Slot]) -> dict[Slot, Finding]:
        """The surest first. No two share words, unless a required one must."""
        ranked = [
            (each, slot)
            for slot in slots
            for each in (
                within_bounds(slot.field.node, slot.candidates)
                if slot.field.node.is_copied
                else slot.candidates
            )
            if each.chance > _least_chance(slot)
        ]
        chosen: dict[Slot, Finding] = {}
        taken: dict[Field | None, set[int]] = defaultdict(set)
        ranked.sort(key=lambda pair: -pair[0].chance)
        for each, slot in ranked:
            others = taken[slot.field if slot.field.node.overlapping else None]
            for parts in each.places or [()]:
                words = self._evidence.words.within(parts)
                if slot not in chosen and others.isdisjoint(words):
                    chosen[slot] = self._finding(slot, each, parts)
                    others.update(words)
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
        usual = sum(
            habits.tally["due"] / (habits.tally["items"] or 1)
            for field, habits in members.items()
            if field.node.is_copied
        )
        for item in self._grouped(taken):
            chance = sum(each.confidence for each in item.values()) / max(usual, 1)
            places = [each.parts for each in item.values()]
            for field, habits in members.items():
                if not field.node.is_copied:
                    words = [word for parts in places for word in self._evidence.words.within(parts)]
                    (slot,) = self._label_slots(field, words, self._label_guesses(field, places))
                    self._weigh(slot, "label")
                    item[field] = next(iter(self._chosen([slot]).values()), Finding(None, slot.absent))
                elif field not in item:
                    item[field] = Finding(None, 1 / (1 + math.exp(habits.odds("due", "items"))))
            by_node = {field.node: each for field, each in item.items()}
            if is_an_item(by_node, chance):
                yield nested(top.item, by_node)

    def _grouped(self, taken: list[tuple[Field, Finding]]) -> list[dict[Field, Finding]]:
        """A value opens a new item where the reviewed ones did, and where its field is already filled."""
        items: list[dict[Field, Finding]] = []
        for (earlier, before), (field, each) in zip([taken[0], *taken] if taken else (), taken, strict=False):
            lines, joins = self._line(each.parts) - self._line(before.parts), self._known.habits[field].joins
            odds = sum(
                math.log((joins[f"joins {name}"] + 0.5) / (joins[f"parts {name}"] + 0.5))
                for name in joins_of(earlier, lines)
            )
            is_one_row = (
                self._layout.is_form and not lines and joins["parts lines 0"] <= joins["joins lines 0"]
            )
            if not items or not (is_one_row or (odds >= 0 and field not in items[-1])):
                items.append({})
            items[-1][field] = max(each, items[-1].get(field, each), key=lambda each: each.confidence)
        return items

    def _label_slots(
        self, field: Field, item_words: Sequence[int], guesses: Sequence[Guess] | None
    ) -> list[Slot]:
        scores = self._known.tagger.labels[field.name](self._evidence.states.mean(item_words))
        return label_slots(field, self._known.habits[field], scores, guesses)

    def _label_guesses(self, field: Field, item_places: Sequence[Parts] = ()) -> Sequence[Guess] | None:
        if field.top not in self._asked:
            return None
        found, guesses, null = self._asked[field.top]
        if not field.is_in_a_list:
            present = 1 if field.node.is_certain else 1 / (1 + math.exp(null))
            return [each._replace(chance=math.exp(min(each.logprob, 0)) * present) for each in guesses]
        items = found if isinstance(found, list) else []
        if field.path:
            items = [
                item
                for item in items
                if any(overlap(each.parts, parts) for each in findings_in(item) for parts in item_places)
            ]
        return [
            Guess(each.value, (), each.confidence, math.log(each.confidence + 1e-4))
            for each in findings_of(field, items)
        ]

    def _line(self, parts: Parts) -> int:
        return self._layout.line_at(parts[0][0])


def _compete(first: Field, second: Field) -> bool:
    return first is second or are_rivals(first.node, second.node)


def _least_chance(slot: Slot) -> float:
    field = slot.field
    if not field.node.is_copied and (field.path or not field.is_in_a_list):
        return -1 if field.node.is_certain or slot.absent < 0.5 else 1
    if field.node.is_certain and (field.path or not field.is_in_a_list):
        return _LEAST_REQUIRED if slot.absent < 0.5 or field.path else 1
    return LEAST_CHANCE if slot.is_new else _LEAST_CHANCE
