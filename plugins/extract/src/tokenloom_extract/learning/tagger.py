"""Linear maps from hidden states to scores: of each word for each field, and of each label.

They are ridge regressions. On few rows these were more accurate than logistic ones, and have no iterations.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .evidence import Evidence, Example
from .fields import Field
from .locating import Due
from .words import PLACE_COUNT, Floats, Indexes

INSIDE, FIRST, LAST = range(3)
_MOST_WORDS, _WORDS_AT_ONCE = 2600, 1024
_PENALTY, _LABEL_PENALTY = 0.03, 0.1
_NEXT_TOKEN_WEIGHT, _PLACES_WEIGHT = 0.6, 0.15


class Linear(NamedTuple):
    weights: Floats
    bias: Floats

    def __call__(self, rows: Floats) -> Floats:
        return rows @ self.weights + self.bias


class Tagger(NamedTuple):
    words: Linear
    """Three columns for each copied field: that a word is inside its value, is the first, and is the last."""
    labels: Mapping[Field, Linear]

    def tag(self, evidence: Evidence) -> Floats:
        """By word, column and field."""
        count = len(evidence.words)
        chunks = np.array_split(np.arange(count), count // _WORDS_AT_ONCE + 1)
        scores = np.vstack([self.words(_features(evidence, chunk)) for chunk in chunks])
        return scores.reshape(count, 3, self.words.bias.size // 3)


class Training:
    """Holds the similarity of all sampled words, from which a tagger for any subset is quickly fitted."""

    def __init__(self, fields: Sequence[Field], examples: Sequence[Example]) -> None:
        self._fields, self._examples = [each for each in fields if each.node.is_copied], examples
        self._samples = _sampled(examples) if self._fields else [np.zeros(1, np.intp)] * len(examples)
        sizes = list(map(len, self._samples))
        width = examples[0].states.means.shape[1]
        rows = np.empty((sum(sizes), 2 * width + PLACE_COUNT), np.float32)
        for example, sample, end in zip(examples, self._samples, np.cumsum(sizes), strict=True):
            rows[end - len(sample) : end] = _features(example, sample)
        emphasis = np.repeat([1, _NEXT_TOKEN_WEIGHT], width)
        self._words = _Ridge(rows, np.repeat(range(len(examples)), sizes), emphasis)
        self._labels = {each: _labelled(each, examples) for each in fields if not each.node.is_copied}
        self._shares: dict[Due, Sequence[float]] = {}
        self._targets = self._all_targets()

    def fit(self, without: Collection[int] = ()) -> Tagger:
        labels = {
            field: ridge.fit(due, without, _LABEL_PENALTY) for field, (ridge, due) in self._labels.items()
        }
        return Tagger(self._words.fit(self._targets, without, _PENALTY), labels)

    def settle(self, tags: Sequence[Floats]) -> None:
        """Of a value's several places, takes the one that the other documents speak for.

        `tags` come from taggers that did not see the example. The other places are neither right nor wrong.
        """
        for example, scores in zip(self._examples, tags, strict=True):
            for due in example.dues:
                if len(due.places) > 1:
                    inside = scores[:, INSIDE, self._fields.index(due.field)]
                    fits = [inside[example.words.within(parts)].mean() for parts in due.places]
                    order = np.argsort(fits, kind="stable")[::-1]
                    due.places = [due.places[each] for each in order]
                    self._shares[due] = [1, *(np.clip(fits[each], 0, 1) for each in order[1:])]
        self._targets = self._all_targets()

    def _all_targets(self) -> Floats:
        pairs = zip(self._examples, self._samples, strict=True)
        return np.vstack([self._targets_of(each)[sample] for each, sample in pairs])

    def _targets_of(self, example: Example) -> Floats:
        targets = np.zeros((len(example.words), 3, max(len(self._fields), 1)), np.float32)
        for due in example.dues:
            shares = self._shares.get(due) or [1 / len(due.places) for _ in due.places]
            for parts, share in zip(due.places, shares, strict=True):
                words, own = example.words.within(parts), targets[:, :, self._fields.index(due.field)]
                own[words, INSIDE] += share
                own[words[0], FIRST] += share
                own[words[-1], LAST] += share
        return targets.clip(max=1).reshape(len(targets), -1)


class _Ridge:
    def __init__(self, rows: Floats, owners: Indexes, emphasis: ArrayLike) -> None:
        """It scales `rows` in place. The states come first, and `emphasis` has a weight for each of them."""
        self._means, count = rows.mean(0), np.size(emphasis)
        rows -= self._means
        spreads = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))[:count]
        scales = emphasis / (spreads + 0.1 * spreads.mean() + 1e-6)
        scales /= np.linalg.norm(scales * spreads) + 1e-6
        self._scales = np.r_[scales, [_PLACES_WEIGHT] * (rows.shape[1] - count)].astype(np.float32)
        rows *= self._scales
        self._rows, self._owners, self._kernel = rows, owners, rows @ rows.T

    def fit(self, targets: Floats, without: Collection[int], penalty: float) -> Linear:
        from sklearn.kernel_ridge import KernelRidge

        kept = np.flatnonzero(~np.isin(self._owners, list(without)))
        duals, usual = np.zeros_like(targets), np.zeros_like(targets[0])
        if len(kept):
            usual = targets[kept].mean(0)
            # The constant leaves the mean of a subset free, since the rows were centred all together.
            kernel = self._kernel[np.ix_(kept, kept)]
            kernel += 1
            ridge = KernelRidge(alpha=penalty, kernel="precomputed")
            duals[kept] = ridge.fit(kernel, targets[kept] - usual).dual_coef_
        weights = (duals.T @ self._rows * self._scales).T
        return Linear(weights, usual + duals.sum(0) - self._means @ weights)


def _features(evidence: Evidence, chosen: Indexes) -> Floats:
    return np.hstack([evidence.states.of_words(chosen), evidence.words.places[chosen]])


def _labelled(field: Field, examples: Sequence[Example]) -> tuple[_Ridge, Floats]:
    """A row for each document or item, with a column for each label."""
    rows, owners, targets = [], [], []
    for number, example in enumerate(examples):
        dues = example.dues_of(field)
        for own in [[due] for due in dues] if field.path else [dues]:
            rows.append(example.states.mean(example.words_of_item(own[0]) if field.path else ()))
            owners.append(number)
            targets.append([any(due.value == each for due in own) for each in field.choices])
    if not rows:
        rows, owners, targets = [examples[0].states.mean()], [0], [[False] * len(field.choices)]
    ridge = _Ridge(np.array(rows[:_MOST_WORDS]), np.array(owners[:_MOST_WORDS]), np.ones(len(rows[0])))
    return ridge, np.array(targets[:_MOST_WORDS], np.float32)


def _sampled(examples: Sequence[Example]) -> list[Indexes]:
    """Where there are too many words, those of values and those that might pass for one are likelier."""
    worths = []
    for example in examples:
        words, worth = example.words, np.ones(len(example.words))
        worth[[word[0].isdigit() for word in words.folded]] = 2
        guesses = (each for opinion in example.opinions.values() for each in opinion.guesses)
        for parts in (parts for each in guesses if each.chance > 0.05 for parts in each.places):
            worth[words.within(parts)] = 8
        values = [words.within(parts) for due in example.dues for parts in due.places]
        for own in values:
            worth[max(own[0] - 1, 0) : own[-1] + 2] = 8
        for own in values:
            worth[own], worth[[own[0], own[-1]]] = 16, 100
        worths.append(worth)
    # Weighted sampling without replacement: the least of exponential times, each divided by its weight.
    random = np.random.default_rng(0)
    times = [random.exponential(size=len(worth)) / worth for worth in worths]
    limit = np.sort(np.concatenate(times))[:_MOST_WORDS][-1]
    return [np.flatnonzero(each <= max(limit, each.min())) for each in times]
