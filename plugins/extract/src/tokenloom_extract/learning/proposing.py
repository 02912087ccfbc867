"""Candidates for a learned field, from the tagger, the model and the reviewed values, each with its cues."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, starmap

import numpy as np

from tokenloom_values import Mention

from ..page.layout import Parts
from ..reading.passage import has_its_form
from ..shapes import Node
from ..weighing.cues import place_cues
from ..weighing.weights import Candidate, Cues, clipped, logit, missed
from .evidence import Evidence, Guess, Opinion
from .fields import Field, key_of
from .habits import Habits, form_of
from .tagger import FIRST, INSIDE, LAST
from .words import Floats

_INSIDE_FROM, _LEAST_GAIN, _VARIANT_LOSS = 0.3, -0.05, 0.6
_SEAM_LOSS = 0.6
_PEAKS, _VARIANTS, _FIGURES, _WRAPPED_LINES = 3, 4, 6, 5
_LEAST_FIGURE, _LEAST_GUESS = 0.12, 0.02
_LONGEST_RUN, _MOST_REPEATS = 200, 50


@dataclass(eq=False)
class Slot:
    """At most one of its candidates is right. A list has a slot for each place where it may have an item."""

    field: Field
    candidates: list[Candidate]
    is_asked: bool
    is_new: bool = False
    """Whether no reviewed document has the field, so that only the model can find it."""
    absent: float = 1.0


class Proposer:
    def __init__(self, evidence: Evidence, habits: Mapping[Field, Habits], tags: Floats) -> None:
        self._evidence, self._words, self._habits = evidence, evidence.words, habits
        self._source, self._fields = evidence.words.source, [each for each in habits if each.node.is_copied]
        # A row of zeros stands before the first word and after the last.
        self._tags = np.vstack([tags, np.zeros_like(tags[:1])])
        self._any = self._tags.sum(2)
        self._known: dict[tuple[Field, Parts], Cues] = {}
        self._all_values = sum((each.values for each in habits.values()), Counter[str]())

    def slots(self, opinions: Mapping[Node, Opinion], among: Collection[Node]) -> Iterator[Slot]:
        guesses = {each: _guesses(each, opinions[each.top]) for each in self._fields if each.top in opinions}
        wanted: dict[Parts, dict[Field, Guess]] = defaultdict(dict)
        for field, own in guesses.items():
            for guess in own:
                for parts in guess.places:
                    wanted[parts][field] = guess
        for field in (each for each in self._fields if each.top in among):
            node, likely = field.node, (it for it in guesses.get(field, ()) if it.chance > _LEAST_GUESS)
            mentions, runs = self._source.mentions_by_place(node), [at for it in likely for at in it.places]
            if self._habits[field].tally["having"]:
                runs[:0] = self._figures(field, mentions) if node.is_parsed else self._runs(field)
            candidates = [
                self._candidate(field, parts, mentions.get(parts))
                for parts in dict.fromkeys(runs)
                if (parts in mentions if node.is_parsed else has_its_form(node, self._source, parts))
            ]
            if opinion := opinions.get(field.top):
                self._add_the_models(field, candidates, opinion, wanted)
            for group in _clusters(candidates) if field.is_in_a_list else [_merged(field, candidates)]:
                yield self._slot(field, group, opinion)

    def _slot(self, field: Field, candidates: list[Candidate], opinion: Opinion | None) -> Slot:
        habits, best = self._habits[field], max((each.cues["inside"] for each in candidates), default=0)
        shared: Cues = {"best": best}
        if habits.tally["having"]:
            shared["usual"] = habits.odds("having", "documents")
            values = habits.tally["due"] / habits.tally["documents"]
            shared["values a word"] = math.log((values + 1) / len(self._words))
        if opinion:
            shared["null"] = opinion.null_logit
            shared["model's mistakes"] = math.log1p(habits.tally["said"] - habits.tally["right"])
        for each in candidates:
            each.cues |= {"value": 1, **shared}
        candidates += [missed(shared)] * (not field.is_in_a_list)
        return Slot(field, candidates, opinion is not None, not habits.tally["having"])

    def _figures(self, field: Field, mentions: Collection[Parts]) -> list[Parts]:
        inside = self._tags[:, INSIDE, self._fields.index(field)].tolist()
        own = {parts: [inside[word] for word in self._words.within(parts)] for parts in mentions}
        means = {parts: sum(scores) / len(scores) for parts, scores in own.items() if scores}
        ranked = sorted(means, key=lambda parts: -means[parts])
        return [it for it in ranked if means[it] > _LEAST_FIGURE] if field.is_in_a_list else ranked[:_FIGURES]

    def _runs(self, field: Field) -> Iterator[Parts]:
        """The best runs around each of the tagger's peaks, and those that were reviewed values."""
        words, layout, habits = self._words, self._source.layout, self._habits[field]
        inside, first, last = self._tags[:-1, :, self._fields.index(field)].T
        count, longest = len(words), min(2 * max(habits.lengths, default=0) + 6, _LONGEST_RUN)
        starts, lengths = np.nonzero(np.add.outer(np.arange(count), np.arange(longest)) < count)
        ends, sums = starts + lengths, np.r_[0, np.cumsum(inside - _INSIDE_FROM)]
        # An edge inside a run counts against it, or a list's items would run together.
        seams = np.r_[0, np.cumsum((last[:-1] + first[1:]).clip(0))]
        gains = sums[ends + 1] - sums[starts] + (first[starts] + last[ends]) / 2
        gains -= (seams[ends] - seams[starts]) * _SEAM_LOSS * field.is_in_a_list
        order = np.argsort(-gains)
        starts, ends, gains = starts[order], ends[order], gains[order]
        for peak in range(count if field.is_in_a_list else _PEAKS):
            if not len(gains) or (peak and gains[0] < _LEAST_GAIN):
                break
            is_near = (starts <= ends[0]) & (ends >= starts[0])
            most = _VARIANTS * (1 if peak or field.is_in_a_list else 2)
            near = np.flatnonzero(is_near & (gains > gains[0] - _VARIANT_LOSS))[:most]
            yield from (words.run(starts[each], ends[each]) for each in near)
            if layout.is_form:
                yield from self._wrapped(words.starts[starts[0]], inside)
            starts, ends, gains = starts[~is_near], ends[~is_near], gains[~is_near]
        for value in habits.values:
            yield from starmap(words.run, islice(words.spelling.runs(value.replace(" ", "")), _MOST_REPEATS))

    def _wrapped(self, start: int, inside: Floats) -> Iterator[Parts]:
        """To the end of its cell, and on down the column while the tagger sees any of the value there."""
        layout = self._source.layout
        stack = layout.cell_at(start).stack(_WRAPPED_LINES)
        for count, cell in enumerate(stack, start=1):
            if count > 1 and inside[self._words.within((cell.span,))].mean() < _LEAST_FIGURE:
                return
            first, *rest = layout.parts_of(stack[:count])
            yield ((start, first[1]), *rest)

    def _candidate(self, field: Field, parts: Parts, mention: Mention | None) -> Candidate:
        value = mention.value if mention else self._source.layout.quote(parts)
        if (field.node, parts) not in (looks := self._evidence.looks):
            cues = place_cues(self._source.layout, parts, field.node)
            looks[field.node, parts] = {name: size for name, size in cues.items() if size}
        if (field, parts) not in self._known:
            words = self._words.within(parts)
            own = self._tagged(field, words) | self._habitual(field, parts, words, key_of(field.node, value))
            self._known[field, parts] = looks[field.node, parts] | own
        mentions = {parts: mention} if mention else {}
        return Candidate(value, [parts], mentions=mentions, cues=dict(self._known[field, parts]))

    def _tagged(self, field: Field, words: list[int]) -> Cues:
        number, first, last = self._fields.index(field), words[0], words[-1]
        own, every = self._tags[:, :, number], self._any
        inside, means = own[words, INSIDE], self._tags[words, INSIDE].mean(0).tolist()
        rival = max((mean for other, mean in enumerate(means) if other != number), default=0)
        cues = {
            "inside": means[number],
            "root of inside": math.sqrt(max(means[number], 0)),
            "least inside": inside.min(),
            "most inside": inside.max(),
            "gain": clipped(float((inside - _INSIDE_FROM).sum()), 2),
            "rival": rival,
            "leads": means[number] > rival,
            "any inside": sum(means),
            "least of any": every[words, INSIDE].min(),
            "first": own[first, FIRST],
            "last": own[last, LAST],
            "any first": every[first, FIRST],
            "any last": every[last, LAST],
            "inside before": own[first - 1, INSIDE],
            "inside after": own[last + 1, INSIDE],
            "any goes on to it": every[first - 1, INSIDE] - every[first - 1, LAST],
            "any goes on from it": every[last + 1, INSIDE] - every[last + 1, FIRST],
            "any starts within": every[words[1:], FIRST].max(initial=0),
            "any ends within": every[words[:-1], LAST].max(initial=0),
        }
        return {name: float(size) for name, size in cues.items()}

    def _habitual(self, field: Field, parts: Parts, words: list[int], key: str) -> Cues:
        habits, (before, after) = self._habits[field], self._words.beside(words)
        count, form = habits.lengths.total() + 1, form_of(self._source.layout.phrase(*parts))
        nearness = sum(
            times * math.exp(-3 * abs(math.log(length / len(words))))
            for length, times in habits.lengths.items()
        )
        repeats = (habits.values.total() - len(habits.values)) / (habits.values.total() + 1)
        return {
            "usual length": math.log((nearness + 0.3) / count),
            "usual form": math.log((habits.forms[form] + 0.5) / count),
            "new form": 0 if habits.forms[form] else 1 - len(habits.forms) / count,
            "reviewed value": math.log1p(min(habits.values[key], 4)),
            "new value": 0 if habits.values[key] else repeats,
            "another's value": self._all_values[key] > habits.values[key],
            "usual word before": math.sqrt(habits.before[before] / count),
            "usual word after": math.sqrt(habits.after[after] / count),
            "opens with a word before": math.sqrt(habits.before[self._words.folded[words[0]]] / count),
            "closes with a word after": math.sqrt(habits.after[self._words.folded[words[-1]]] / count),
        }

    def _add_the_models(
        self,
        field: Field,
        candidates: list[Candidate],
        opinion: Opinion,
        wanted: Mapping[Parts, Mapping[Field, Guess]],
    ) -> None:
        habits, chosen = self._habits[field], {each.parts for each in field.findings_in(opinion.found)}
        trust, total = habits.odds("right", "said"), sum(each.chance for each in opinion.guesses)
        by_word: dict[int, dict[Field, float]] = defaultdict(lambda: defaultdict(float))
        for parts, guesses in wanted.items():
            for other, guess in guesses.items():
                for word in self._words.within(parts) if guess.chance > _LEAST_GUESS else ():
                    by_word[word][other] += guess.chance
        for each in candidates:
            parts, guesses = each.places[0], wanted.get(each.places[0], {})
            around = [by_word[word] for word in self._words.within(parts)]
            chance = guesses[field].chance if field in guesses else 0
            rest = max(1 - (chance if field.is_in_a_list else total), 0.002)
            each.cues |= {
                "model's odds": max(math.log((chance + 1e-4) / rest), -6),
                "model's chance": chance,
                "model's trusted chance": chance * trust,
                "model's logprob": max(guesses[field].logprob if field in guesses else -9, -9),
                "model's choice": parts in chosen,
                "model's support": min(max(own[field] for own in around), 1),
                "model's rivals": min(max(sum(own.values()) - own[field] for own in around), 1),
                "model's ends": math.sqrt(min(sum(guess.chance for guess in guesses.values()), 1)),
                "model's likeliest": math.exp(max((guess.logprob for guess in guesses.values()), default=-9)),
            }


def label_slots(field: Field, habits: Habits, scores: Floats, guesses: Sequence[Guess] | None) -> list[Slot]:
    """`guesses` is None if the model was not asked."""
    said = {key_of(field.node, each.value): each for each in guesses or ()}
    count, candidates = habits.tally["items" if field.path else "documents"], []
    for value, score in zip(field.choices, scores.tolist(), strict=True):
        key = key_of(field.node, value)
        share = (habits.forms[key] + 1) / (count + len(scores))
        cues: Cues = {"value": 1, "inside": score, "usual": logit(share), "unseen": not habits.forms[key]}
        cues["filled"] = habits.odds("due", "items") * (field.top is field.node or bool(field.path))
        if guesses is not None:
            guess, trust = said.get(key, Guess(value, [], 0, -9)), habits.odds("right", "said")
            cues |= {"model's logprob": max(guess.logprob, -9), "model's chance": guess.chance}
            cues["model's trusted chance"] = guess.chance * trust
        candidates.append(Candidate(value, cues=cues))
    groups = [[each] for each in candidates] if field.is_in_a_list and not field.path else [candidates]
    return [Slot(field, each, guesses is not None) for each in groups]


def _guesses(field: Field, opinion: Opinion) -> list[Guess]:
    return list(map(Guess.of, field.findings_in(opinion.found))) if field.path else opinion.guesses


def _merged(field: Field, candidates: list[Candidate]) -> list[Candidate]:
    """One for each value, at the place that suits the field best."""
    merged: dict[str, Candidate] = {}
    candidates.sort(key=lambda each: -each.cues["inside"] - 0.1 * each.cues.get("model's choice", 0))
    for each in candidates:
        if (first := merged.setdefault(key_of(field.node, each.value), each)) is not each:
            first.places, first.mentions = first.places + each.places, first.mentions | each.mentions
            first.cues["inside elsewhere"] = first.cues.get("inside elsewhere") or each.cues["inside"]
            for name in (name for name in each.cues if name.startswith("model's")):
                first.cues[name] = max(each.cues[name], first.cues[name])
    return list(merged.values())


def _clusters(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Each has the runs that share words with its first."""
    clusters: list[list[Candidate]] = []
    by_letter: dict[int, list[Candidate]] = {}
    for each in candidates:
        letters = [letter for span in each.places[0] for letter in range(*span)]
        cluster = next((by_letter[letter] for letter in letters if letter in by_letter), None)
        if cluster is None:
            clusters.append(cluster := [])
            by_letter |= dict.fromkeys(letters, cluster)
        cluster.append(each)
    return clusters
