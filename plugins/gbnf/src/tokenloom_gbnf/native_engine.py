"""The default matcher, which is in csrc: an Earley parser over bytes.

A usual Earley item records where its rule began, so no two positions in a text have the same state. Here it
points to a node of a graph-structured stack instead. Equal nodes get one id, and so do equal sets of items,
which are then the states of a deterministic automaton that is built as it is used. Inside a string or a list
the same few states recur, and their masks are cached.

A new mask takes a walk over a trie of the vocabulary. Repeats keep a count instead of being unrolled, and all
counts that no single token could take to a bound share one mask. While a grammar keeps a bounded number of
parses open, the time for a token does not grow with the text, with left and right recursion alike.

Where the next bytes are certain, their tokens are forced. The last of them are left to the model if a longer
allowed token could run past those bytes, and masks still allow every other tokenization.

Environment:
    TOKENLOOM_GBNF_CACHE_MB: The size of the cache of states and masks that one vocabulary's GBNF grammars
        share, 256 by default; set it before the first is compiled. A full cache is emptied, largest grammar
        first, which costs time and changes no result.
"""

import os
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, Self

import numpy as np

import tokenloom

from ._ffi import ffi, lib
from .analysis import never_ends, warnings_about
from .encoding import Encoding
from .syntax import Syntax

CACHE_VARIABLE = "TOKENLOOM_GBNF_CACHE_MB"
_DEFAULT_CACHE_MB = 256
_CACHED_SPELLINGS = 4096

_ERRORS = {
    lib.TG_TOO_MUCH_WORK: f"one step took more than the work limit of {lib.TG_WORK_LIMIT:,} operations: "
    "the grammar is too ambiguous for this text",
    lib.TG_PARSE_TOO_LARGE: f"the open parses take more than the limit of {lib.TG_PARSE_LIMIT_MB} MB",
    lib.TG_OUT_OF_MEMORY: "the GBNF matcher ran out of memory",
}
_WORDS = ffi.typeof("uint32_t[]")


def compile_natively(syntax: Syntax, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
    encoding = Encoding(syntax, vocab)
    trie = Trie.of(vocab)
    productive = ffi.new("bool[]", encoding.n_rules)
    pointer = lib.tg_grammar_new(
        trie.pointer,
        ffi.from_buffer(_WORDS, encoding.code),
        len(encoding.code),
        encoding.n_rules,
        _named_mask(encoding, vocab),
        productive,
    )
    grammar = _owned(pointer, lib.tg_grammar_free)
    endless = {name for name, number in encoding.rule_numbers.items() if not productive[number]}
    if syntax.root in endless:
        raise never_ends(syntax)
    return tokenloom.Grammar(
        vocab,
        lambda: NativeMatcher(lib.tg_matcher_new(grammar), trie),
        warnings=warnings_about(syntax, endless),
    )


class Trie:
    """What all grammars over one vocabulary share."""

    def __init__(self, vocab: tokenloom.Vocab) -> None:
        controls = vocab.control_tokens
        pieces = [b"" if token in controls else piece for token, piece in enumerate(vocab.pieces)]
        pointer = lib.tg_vocabulary_new(
            b"".join(pieces),
            ffi.from_buffer(_WORDS, array("I", map(len, pieces))),
            vocab.size,
            ffi.from_buffer(_WORDS, vocab.end_mask),
            _cache_limit(),
        )
        self.pointer = _owned(pointer, lib.tg_vocabulary_free)
        self.n_words = len(vocab.end_mask)
        self.spell = lru_cache(_CACHED_SPELLINGS)(partial(_spell, vocab))

    @classmethod
    def of(cls, vocab: tokenloom.Vocab) -> Self:
        return vocab.memo(Trie, partial(cls, vocab))

    def cached_bytes(self) -> int:
        return int(lib.tg_cached_bytes(self.pointer))


class NativeMatcher(tokenloom.Matcher):
    def __init__(self, pointer: Any, trie: Trie) -> None:
        self._pointer, self._trie = _owned(pointer, lib.tg_matcher_free), trie

    def mask(self) -> tokenloom.Mask:
        words = np.empty(self._trie.n_words, np.uint32)
        _checked(lib.tg_mask(self._pointer, ffi.from_buffer(_WORDS, words)))
        words.setflags(write=False)
        return words

    def consume(self, token: int) -> bool:
        return _checked(lib.tg_consume(self._pointer, token)) == 1

    def is_accepting(self) -> bool:
        return _checked(lib.tg_is_accepting(self._pointer)) == 1

    def forced_tokens(self) -> list[int]:
        data, settled = ffi.new("char[]", lib.TG_MOST_FORCED), ffi.new("uint32_t *")
        length = _checked(lib.tg_forced_bytes(self._pointer, data, settled))
        if not settled[0]:
            return []
        tokens = self._trie.spell(ffi.unpack(data, length), settled[0])
        # The usual split may hold a token that this grammar keeps for its token terminals.
        return tokens[: self.validate(tokens)]

    def validate(self, tokens: Sequence[int]) -> int:
        return _checked(lib.tg_validate(self._pointer, list(tokens), len(tokens)))

    def rollback(self, count: int) -> None:
        if not _checked(lib.tg_rollback(self._pointer, count)):
            # That state has left the cache, so the caller has to replay the tokens.
            raise NotImplementedError

    def copy(self) -> Self:
        return type(self)(lib.tg_matcher_copy(self._pointer), self._trie)


def _spell(vocab: tokenloom.Vocab, data: bytes, settled: int) -> list[int]:
    """The tokens of `data` that end within its first `settled` bytes."""
    try:
        tokens = vocab.tokenize(data)
    except tokenloom.OptionError:
        # Some vocabularies lack a token for a byte. The mask reports the dead end, if it is one.
        return []
    ends = accumulate(len(vocab.pieces[token]) for token in tokens)
    return [token for token, end in zip(tokens, ends, strict=True) if end <= settled]


def _named_mask(encoding: Encoding, vocab: tokenloom.Vocab) -> Any:
    if not encoding.named_tokens:
        return ffi.NULL
    named = np.zeros(vocab.size, np.bool_)
    for low, high in encoding.named_tokens:
        named[low : high + 1] = True
    return ffi.from_buffer(_WORDS, tokenloom.mask_of(np.flatnonzero(named), vocab.size))


def _cache_limit() -> int:
    megabytes = os.environ.get(CACHE_VARIABLE, "").strip() or str(_DEFAULT_CACHE_MB)
    if not megabytes.isdecimal() or len(megabytes) > 9:
        raise tokenloom.OptionError(
            f"{CACHE_VARIABLE}: expected a number of megabytes, got {megabytes!r:.40}"
        )
    return int(megabytes) << 20


def _owned(pointer: Any, free: Callable[[Any], None]) -> Any:
    if not pointer:
        raise tokenloom.GrammarError(_ERRORS[lib.TG_OUT_OF_MEMORY])
    return ffi.gc(pointer, free)


def _checked(result: int) -> int:
    if result < 0:
        raise tokenloom.GrammarError(_ERRORS[result])
    return result
