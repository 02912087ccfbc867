"""The model's hidden states for a text's words, from the prompt's pass that extraction makes anyway."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

import tokenloom

from ..page.layout import Span
from ..reading.brief import Brief
from .words import Floats, Indexes, Words

# Shares of the model's depth. The last layers serve the next token, and say less of the word itself.
_DEPTHS = (0.25, 0.46, 0.64)
_MOST_WIDTH = 1024
_PROBE = "Ada paid 12.50 in Oslo."

_signatures: WeakKeyDictionary[tokenloom.Model, Floats] = WeakKeyDictionary()


class States(NamedTuple):
    """A byte for each token and dimension. The last token is the prompt's own."""

    codes: NDArray[np.int8]
    means: Floats
    steps: Floats
    pieces: NDArray[np.int32]
    """For each token, its row of `means` and `steps`."""
    tokens: NDArray[np.int32]
    """For each word, its first token and the one after its last."""

    def of_words(self, words: Indexes) -> Floats:
        """The mean over its tokens, and then the token that follows, which has seen that the word ended."""
        first, after = self.tokens[words].T
        counts = after - first
        starts = np.cumsum(counts) - counts
        inside = self._rows(np.repeat(first - starts, counts) + np.arange(counts.sum()))
        means = inside[starts]
        for word in np.flatnonzero(counts > 1):
            means[word] = inside[starts[word] : starts[word] + counts[word]].mean(0)
        return np.hstack([means, self._rows(after)])

    def mean(self, words: Sequence[int] = ()) -> Floats:
        """Of these words, or else of the whole text."""
        rows = self.of_words(np.array(words))[:, : self.means.shape[1]] if words else self.means
        return np.asarray(rows.mean(0))

    def _rows(self, tokens: NDArray[np.integer]) -> Floats:
        pieces = self.pieces[tokens] if len(self.means) > 1 else 0
        rows: Floats = self.codes[tokens] * self.steps[pieces] + self.means[pieces]
        return rows


def read_states(brief: Brief, words: Words, prompts: Iterable[tuple[Span, list[int]]]) -> States:
    """`prompts` has each piece of the text with its prompt.

    A word that two pieces hold is taken from the first, where more of what precedes it was seen.
    """
    codes, means, steps, tokens, count = [], [], [], list[tuple[int, int]](), 0
    for (start, end), rows, ends in (_of_a_piece(brief, words, *each) for each in prompts):
        offsets = np.cumsum([0, *(len(letter.encode()) for letter in words.text[start:end])])
        own = [word for word in range(len(tokens), len(words)) if words.starts[word] < end]
        edges = np.array([(words.starts[each], words.ends[each]) for each in own], np.intp).reshape(-1, 2)
        left, right = offsets[np.clip(edges - start, 0, end - start)].T
        first = np.searchsorted(ends, left, "right").clip(max=len(rows) - 2)
        after = (np.searchsorted(ends, right) + 1).clip(first + 1, len(rows) - 1)
        tokens += zip(first + count, after + count, strict=True)
        rows = _narrowed(rows)
        means.append(rows.mean(0))
        steps.append(np.abs(rows - means[-1]).max(0) / 127 + 1e-9)
        codes.append(np.rint((rows - means[-1]) / steps[-1]).astype(np.int8))
        count += len(rows)
    numbers = np.repeat(np.arange(len(codes), dtype=np.int32), list(map(len, codes)))
    return States(np.vstack(codes), np.stack(means), np.stack(steps), numbers, np.array(tokens, np.int32))


def signature_of(model: tokenloom.Model) -> Floats:
    """States of a fixed text. They tell apart models that have the same metadata."""
    if model not in _signatures:
        _signatures[model] = _narrowed(model.hidden_states(_PROBE, _layers_of(model)))[-1]
    return _signatures[model]


def _of_a_piece(brief: Brief, words: Words, piece: Span, prompt: list[int]) -> tuple[Span, Floats, Indexes]:
    """Its span without blanks, its tokens' states, and the byte of the piece at which each token ends."""
    vocab, text = brief.model.vocab, words.text[slice(*piece)]
    start = piece[0] + len(text) - len(text.lstrip())
    data, blank = text.strip().encode(), brief.blank_prompts[words.source.layout.is_form]
    whole = vocab.detokenize(prompt)
    head = vocab.detokenize(prompt[: max(tokenloom.kit.common_prefix(prompt, blank) - 2, 0)])
    at = whole.find(data, len(head))
    if at < 0:
        # The template or the tokenizer has changed the text, so it is spelled out after them.
        at, prompt = len(vocab.detokenize(blank)), [*blank, *vocab.tokenize(data + b"\n")]
    ends = np.cumsum([len(vocab.pieces[token]) for token in prompt]) - at
    first = min(int(np.searchsorted(ends, 0, "right")), len(prompt) - 2)
    rows = brief.model.hidden_states(prompt, _layers_of(brief.model), start=first)
    return (start, start + len(text.strip())), rows, ends[first:]


def _layers_of(model: tokenloom.Model) -> Sequence[int]:
    if model.n_layers < 2:
        raise tokenloom.OptionError("this model gives no hidden states, which learning needs")
    return sorted({max(round(depth * model.n_layers), 1) for depth in _DEPTHS})


def _narrowed(rows: Floats) -> Floats:
    """A token's layers side by side, each of length one. A wide layer is folded onto itself."""
    if (width := rows.shape[2]) > _MOST_WIDTH:
        rows = np.pad(rows, ((0, 0), (0, 0), (0, -width % _MOST_WIDTH)))
        rows = rows.reshape(*rows.shape[:2], -1, _MOST_WIDTH).sum(2)
    units: Floats = rows / (np.linalg.norm(rows, axis=2, keepdims=True) + 1e-9)
    return units.reshape(len(rows), -1)
