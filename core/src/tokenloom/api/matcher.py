from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self

import numpy as np

from .errors import OptionError, PluginError
from .masks import Mask, allows, read_only
from .results import Value
from .vocab import Vocab


class Matcher(ABC):
    """One sequence's place in a grammar, as an engine or a wrapper implements it.

    Only the three abstract methods are required. `TrackedMatcher` supplies the rest, checks token
    ids, and handles end tokens, which never reach `consume`.
    """

    @abstractmethod
    def mask(self) -> Mask:
        """The tokens that may come next, in an array that is not changed afterwards."""

    @abstractmethod
    def consume(self, token: int) -> bool:
        """Advances by one token, or returns False and changes nothing."""

    @abstractmethod
    def is_accepting(self) -> bool:
        """Whether the text may end here."""

    def forced_tokens(self) -> list[int]:
        """Tokens that must come next, up to a boundary that the model would have chosen."""
        return []

    def likely_text(self) -> bytes:
        """How the text will probably go on where it has a choice, for drafters. It may be wrong."""
        return b""

    def validate(self, tokens: Sequence[int]) -> int:
        """How many of `tokens` could be consumed in a row. Changes nothing."""
        raise NotImplementedError

    def rollback(self, count: int) -> None:
        """Takes back the last `count` tokens."""
        raise NotImplementedError

    def copy(self) -> Matcher:
        """A matcher at the same place that shares no changing state with this one."""
        raise NotImplementedError

    def held(self) -> int:
        """How many of the last tokens `retreat` may still take back. They are not yet streamed."""
        return 0

    def retreat(self) -> int:
        """Asked at a dead end: how many tokens the loop should rewind. May raise to say why not."""
        return 0


class FreeMatcher(Matcher):
    """Accepts anything: what a wrapper gets when a request has no grammar."""

    def __init__(self, vocab: Vocab) -> None:
        self._mask = vocab.full_mask

    def mask(self) -> Mask:
        return self._mask

    def consume(self, token: int) -> bool:
        return True

    def is_accepting(self) -> bool:
        return True

    def rollback(self, count: int) -> None:
        pass

    def copy(self) -> Self:
        return self


class TrackedMatcher(Matcher):
    """Any matcher with the whole interface. What it lacks is done by replaying `tokens`."""

    def __init__(self, vocab: Vocab, new_matcher: Callable[[], Matcher]) -> None:
        self.vocab = vocab
        self.inner = new_matcher()
        """The engine's or wrapper's own matcher."""
        self.tokens: list[int] = []
        """Those consumed so far."""
        self._new_matcher = new_matcher
        self._ended = False
        self._mask: Mask | None = None
        # Free text gives the same array token after token, so what is known of the last one is kept.
        self._given: Mask | None = None
        self._accepting = False
        self._checked = vocab.end_mask
        self._n_words: int | None = None

    def mask(self) -> Mask:
        if self._mask is None:
            given = self.vocab.end_mask if self._ended else self.inner.mask()
            accepting = self.is_accepting()
            if given is not self._given or accepting != self._accepting:
                self._checked, self._n_words = self._with_ends(given, accepting), None
                self._given, self._accepting = given, accepting
            self._mask = self._checked
        return self._mask

    def consume(self, token: int) -> bool:
        token = self.vocab.check(token)
        self._mask = None
        if token in self.vocab.end_tokens:
            if not self.is_accepting():
                return False
            self._ended = True
        elif self._ended or not self.inner.consume(token):
            return False
        self.tokens.append(token)
        return True

    def consume_text(self, text: str | bytes, *, special: bool = False) -> bool:
        """Consumes all of `text`, in however many tokens that takes, or nothing."""
        for count, token in enumerate(self.vocab.tokenize(text, special=special)):
            if not self.consume(token):
                self.rollback(count)
                return False
        return True

    def is_accepting(self) -> bool:
        return bool(self.inner.is_accepting())

    def is_finished(self) -> bool:
        """Whether only an end token can follow."""
        mask, ends = self.mask(), self.vocab.end_mask
        if self._words_in_use() > len(self.vocab.end_tokens):
            return False
        return np.array_equal(mask, ends) and self.is_accepting()

    def forced_tokens(self) -> list[int]:
        if self._ended:
            return []
        forced = self.inner.forced_tokens()
        if forced and (leading := self._before_end(forced)):
            return leading
        return (sole := self._sole_token()) and self._before_end(sole)

    def likely_text(self) -> bytes:
        return getattr(self.inner, "likely_text", bytes)()

    def validate(self, tokens: Sequence[int]) -> int:
        if not self._ended and len(self._before_end(tokens)) == len(tokens):
            try:
                return self.inner.validate(tokens)
            except NotImplementedError:
                pass
        trial = self.copy()
        return next((i for i, token in enumerate(tokens) if not trial.consume(token)), len(tokens))

    def rollback(self, count: int) -> None:
        if not 0 <= count <= len(self.tokens):
            raise OptionError(f"cannot roll back {count} of {len(self.tokens)} tokens")
        if count == 0:
            return
        n_inner = sum(token not in self.vocab.end_tokens for token in self.tokens[-count:])
        del self.tokens[-count:]
        self._ended = bool(self.tokens) and self.tokens[-1] in self.vocab.end_tokens
        self._mask = None
        try:
            if n_inner:
                self.inner.rollback(n_inner)
        except NotImplementedError:
            self.inner = self._replay()

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.tokens = self.tokens.copy()
        try:
            twin.inner = self.inner.copy()
        except NotImplementedError:
            twin.inner = self._replay()
        return twin

    def held(self) -> int:
        return self.inner.held()

    def retreat(self) -> int:
        return self.inner.retreat()

    def _with_ends(self, mask: Mask, accepting: bool) -> Mask:
        ends = self.vocab.end_mask
        if mask.dtype != np.uint32 or mask.shape != ends.shape:
            raise PluginError(f"{type(self.inner).__name__}.mask() must return {len(ends)} uint32 words")
        for token in self.vocab.end_tokens:
            if allows(mask, token) != accepting:
                return read_only(mask | ends if accepting else mask & ~ends)
        return read_only(mask) if mask.flags.writeable else mask

    def _words_in_use(self) -> int:
        if self._n_words is None:
            self._n_words = int(np.count_nonzero(self._checked))
        return self._n_words

    def _sole_token(self) -> list[int]:
        mask = self.mask()
        if self._words_in_use() != 1:
            return []
        index = int(mask.argmax())
        word = mask.item(index)
        return [32 * index + word.bit_length() - 1] if word.bit_count() == 1 else []

    def _before_end(self, tokens: Sequence[int]) -> list[int]:
        leading = []
        for token in map(self.vocab.check, tokens):
            if token in self.vocab.end_tokens:
                break
            leading.append(token)
        return leading

    def _replay(self) -> Matcher:
        matcher = self._new_matcher()
        if not all(map(matcher.consume, self._before_end(self.tokens))):
            raise PluginError(f"{type(matcher).__name__} refused tokens that it took before")
        return matcher


@dataclass(frozen=True)
class Grammar(Generic[Value]):
    """A grammar compiled for one vocabulary. It never changes, and any number of requests share it."""

    vocab: Vocab
    new_matcher: Callable[[], Matcher]
    parse: Callable[[str], Value] | None = None
    """Turns complete output into `Result.value`."""
    warnings: tuple[str, ...] = ()
    """What the engine has to say about the grammar, short of an error."""
    python_type: Any = field(default=None, kw_only=True, compare=False)
    """The type that it was made from, if any."""

    def matcher(self) -> TrackedMatcher:
        """A new matcher at the grammar's start."""
        return TrackedMatcher(self.vocab, self.new_matcher)

    def accepts(self, text: str | bytes) -> bool:
        """Whether `text`, as a whole, is in the grammar's language."""
        matcher = self.matcher()
        return matcher.consume_text(text) and matcher.is_accepting()
