"""A toy vocabulary, and fake models to run over it or over a real one."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ..api.backend import Logits
from ..api.vocab import Vocab
from .scripted import Script

_WORDS = "the a is and one two three red green blue very good nice yes no name note ok odd even think"
_FRAGMENTS = ['{"', '":', '",', '"}', ' "', '": "', ', "', "true", "false", "null", " true", " false"]
_OTHERS = ["  ", "\n\n", "\n ", ".\n", "10", "42", "ab", "abc", "ing", "</", ">\n", "é", "β"]


@cache
def toy_vocab() -> Vocab:
    """Every byte, some words with and without a leading space, JSON fragments, and `<|tool|>`."""
    words = [lead + word for word in _WORDS.split() for lead in ("", " ")]
    return Vocab.from_pieces([*words, *_FRAGMENTS, *_OTHERS], controls=["<|tool|>"])


def writes(vocab: Vocab, *texts: str, after: str = ">") -> Script:
    """A model that writes the first of `texts` that it still can, and then ends.

    Its output is what follows the first `after`, so make that the prompt's end.
    """

    def script(tokens: Sequence[int]) -> Logits:
        written = b"".join([vocab.pieces[token] for token in tokens]).partition(after.encode())[2]
        logits = np.zeros(vocab.size, np.float32)
        logits[list(vocab.end_tokens)] = 30
        for rank, text in enumerate(map(str.encode, reversed(texts)), start=1):
            if text.startswith(written):
                rest = text[len(written) :]
                usual = vocab.tokenize(rest[:200], special=True)[:1] or list(vocab.end_tokens)
                for order, token in reversed(list(enumerate([*usual, *vocab.prefixes_of(rest)]))):
                    logits[token] = max(logits[token], 100.0 * rank - 20 * bool(order) - order)
        return logits

    return script


def prefers(vocab: Vocab, *pieces: str) -> Script:
    """A model that always ranks these tokens first, in order, and then the end tokens."""
    logits = np.zeros(vocab.size, np.float32)
    logits[list(vocab.end_tokens)] = 30
    for rank, piece in enumerate(reversed(pieces), start=2):
        (token,) = vocab.tokenize(piece, special=True)
        logits[token] = 30.0 * rank
    return lambda tokens: logits


def random_logits(vocab: Vocab, seed: int = 0, *, spread: float = 4.0, memory: int | None = None) -> Script:
    """Normal logits, fixed by the sequence so far or by its last `memory` tokens, which makes it repeat."""

    def script(tokens: Sequence[int]) -> Logits:
        key = hash(tuple(tokens[-memory:] if memory else tokens)) % 2**64
        return np.random.default_rng([seed, key]).standard_normal(vocab.size, np.float32) * np.float32(spread)

    return script
