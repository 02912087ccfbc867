from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from .errors import OptionError, PromptTooLongError
from .masks import Mask, mask_of, read_only
from .native import native_errors, tokenizer_of

if TYPE_CHECKING:
    from .native import Tokenizer

T = TypeVar("T")

_RETRY_WINDOW = 256


class Vocab:
    """A model's tokens and tokenizer."""

    def __init__(self, native: Tokenizer) -> None:
        table = native.token_table()
        self.native = native
        self.pieces: Sequence[bytes] = table.pieces
        """Each token's bytes, which may be part of a character. A control token has its name."""
        self.size = len(table.pieces)
        self.end_tokens = frozenset(table.end_tokens)
        """Those with which the model ends its output."""
        self.control_tokens = frozenset(table.control_tokens) | self.end_tokens
        """Those that mark structure and are no text, the end tokens among them."""
        self.suppressed_tokens = frozenset(table.suppressed_tokens)
        self.bos, self.eos, self.add_bos = table.bos, table.eos, table.add_bos
        self.end_mask: Mask = read_only(mask_of(self.end_tokens, self.size))
        self.full_mask: Mask = read_only(mask_of(np.arange(self.size), self.size))
        self.longest_piece = max(map(len, table.pieces))
        self._memos: dict[Hashable, Any] = {}
        self._memo_lock = threading.RLock()

    @classmethod
    def from_pieces(cls, pieces: Iterable[str | bytes] = (), controls: Sequence[str] = ()) -> Vocab:
        """The 256 bytes as tokens 0-255, then `pieces`, the end token `<eos>` and `controls`.

        It tokenizes by longest match.
        """
        every = dict.fromkeys([*(bytes([byte]) for byte in range(256)), *map(_utf8, pieces)])
        return cls(tokenizer_of(list(every), ["<eos>", *controls]))

    def __len__(self) -> int:
        return self.size

    def tokenize(self, text: str | bytes, *, prompt: bool = False, special: bool = False) -> list[int]:
        """Tokens that spell exactly `text`; never a BOS.

        With `prompt`, the tokens the model was trained to read, which may add a leading space.
        With `special`, a control token's name becomes that token; otherwise it stays text.
        """
        data = _utf8(text)
        with native_errors():
            return self.native.tokenize(data, special) if prompt else self._spell(data, special)

    def refuse_far_too_long(self, prompt: str, n_ctx: int) -> None:
        """Tokenizing can take quadratic time, so ever longer starts of a long text are tried first."""
        length = 8 * n_ctx
        while length < len(prompt):
            # The margin allows for the cut, which may split the last word into more tokens.
            if len(self.tokenize(prompt[:length], prompt=True, special=True)) > n_ctx + 64:
                raise PromptTooLongError(
                    f"the prompt is too long: its first {length} of {len(prompt)} characters already "
                    f"overflow the context of {n_ctx} tokens"
                )
            length *= 2

    def detokenize(self, tokens: Iterable[int]) -> bytes:
        """The tokens' pieces, joined. The bytes may end within a character."""
        return b"".join(self.pieces[self.check(token)] for token in tokens)

    def check(self, token: int) -> int:
        """Returns `token` as an int, or raises if it is no id of this vocabulary."""
        try:
            if 0 <= (index := operator.index(token)) < self.size:
                return index
        except TypeError:
            pass
        raise OptionError(f"bad token id {token!r:.40}: ids run from 0 to {self.size - 1}")

    def prefixes_of(self, data: bytes) -> list[int]:
        """The text tokens that `data` starts with, longest first."""
        lengths = range(min(len(data), self.longest_piece), 0, -1)
        return [self._by_piece[data[:n]] for n in lengths if data[:n] in self._by_piece]

    def longest_matches(self, data: bytes) -> list[int]:
        """Spells `data` with the longest token each time, up to the first byte that has none.

        It is much quicker than the tokenizer, and all that a matcher's `consume` needs.
        """
        tokens = []
        while fitting := self.prefixes_of(data):
            tokens.append(fitting[0])
            data = data[len(self.pieces[fitting[0]]) :]
        return tokens

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Builds something once for this vocabulary, such as an engine's token trie."""
        if key not in self._memos:
            with self._memo_lock:
                if key not in self._memos:
                    self._memos[key] = build()
        return cast(T, self._memos[key])

    def close(self) -> None:
        self.native.close()
        self.forget()

    def forget(self) -> None:
        """Drops all that `memo` has built."""
        self._memos.clear()

    @cached_property
    def _by_piece(self) -> dict[bytes, int]:
        # Where a byte token and a word spell the same, the word comes later and wins.
        pairs = enumerate(self.pieces)
        return {piece: token for token, piece in pairs if token not in self.control_tokens}

    @cached_property
    def _lead(self) -> tuple[bytes, int]:
        """Text to put first so that it takes the tokenizer's leading space, and its token count."""
        if self.detokenize(self.native.tokenize(b"a", False)) == b"a":
            return b"", 0
        return b"\n", len(self.native.tokenize(b"\n", False))

    def _spell(self, data: bytes, special: bool) -> list[int]:
        """Follows the tokenizer while it spells `data`, and takes the longest token where it strays."""
        lead, n_lead = self._lead
        tokens: list[int] = []
        offset, window = 0, len(data)
        while offset < len(data):
            start = offset
            valid = data[start : start + window].decode(errors="replace").encode()
            for token in self.native.tokenize(lead + valid, special)[n_lead:]:
                piece = self.pieces[token]
                if not data.startswith(piece, offset) or (token in self.control_tokens and not special):
                    break
                tokens.append(token)
                offset += len(piece)
            if offset == start:
                fitting = self.prefixes_of(data[offset : offset + self.longest_piece])
                if not fitting:
                    raise OptionError(f"the vocabulary has no token for the byte {data[offset]:#04x}")
                tokens.append(fitting[0])
                offset += len(self.pieces[fitting[0]])
            window = _RETRY_WINDOW
        return tokens


def _utf8(text: str | bytes) -> bytes:
    if not isinstance(text, str | bytes):
        raise OptionError(f"expected text, got {type(text).__name__}")
    try:
        return text.encode() if isinstance(text, str) else text
    except UnicodeEncodeError as error:
        raise OptionError(f"the text is not valid Unicode at character {error.start}") from None
