"""The tokens around a marker, which a grammar must judge only in part or not at all."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

import tokenloom

from .budget import unfinished_in
from .markers import NEWLINES, Markers, Place

_CACHED_MARKERS = 16
_CACHED_PLACES = 128


class Detour(NamedTuple):
    others: tokenloom.Mask
    """The tokens that are in neither of the sets below."""
    free: tokenloom.Mask
    """Those that add nothing to the answer."""
    partial: list[tuple[int, list[int]]]
    """Those that end in a bit of the answer, with the tokens of that bit."""


class Detours:
    def __init__(self, vocab: tokenloom.Vocab, markers: Markers) -> None:
        self.vocab, self.markers = vocab, markers
        self.thinking_mask = vocab.full_mask & ~vocab.end_mask
        self.thinking_mask.flags.writeable = False
        self._at = lru_cache(_CACHED_PLACES)(self._detour)
        self.opening_mask = lru_cache(_CACHED_PLACES)(self._opening_mask)

    def mask(
        self, usual: tokenloom.Mask, inner: tokenloom.TrackedMatcher, place: Place, *, may_open: bool
    ) -> tokenloom.Mask:
        """`usual`, corrected for the tokens that cross into or out of the answer at `place`."""
        if (detour := self._at(place[:4], may_open)) is None:
            return usual
        mask = usual & detour.others | detour.free
        if fitting := [token for token, rest in detour.partial if inner.validate(rest) == len(rest)]:
            mask |= tokenloom.mask_of(fitting, self.vocab.size)
        return mask

    @cached_property
    def end_fits_in_a_token(self) -> bool:
        """Whether one token holds the whole end marker and some of the answer."""
        detour = self._at(Place(thinking=True)[:4], False)
        return detour is not None and bool(detour.partial)

    @cached_property
    def finishing_mask(self) -> tokenloom.Mask:
        """The tokens that begin no character without finishing it."""
        unfinished = [token for token, piece in enumerate(self.vocab.pieces) if unfinished_in(piece)]
        return self.thinking_mask & ~tokenloom.mask_of(unfinished, self.vocab.size)

    @cached_property
    def marker_mask(self) -> tokenloom.Mask:
        """The tokens that hold a whole marker."""
        start, end, pieces = self.markers.start, self.markers.end, self.vocab.pieces
        whole = [token for token in self._near_markers if start in pieces[token] or end in pieces[token]]
        return tokenloom.mask_of(whole, self.vocab.size)

    @cached_property
    def _near_markers(self) -> list[int]:
        start, end = self.markers.start, self.markers.end
        suffixes = [re.escape(marker[index:]) for marker in (start, end) for index in range(len(marker))]
        near = re.compile(b"[%b]|\\s*(?:%b)" % (NEWLINES, b"|".join(suffixes))).match
        return [
            token
            for token, piece in enumerate(self.vocab.pieces)
            if piece and (near(piece) or piece.lstrip() in start or end in piece)
            if token not in self.vocab.end_tokens
        ]

    def _opening_mask(self, held: bytes) -> tokenloom.Mask:
        """The tokens that finish the start marker, after `held` and nothing else."""
        place, pieces, scan = Place(False, held), self.vocab.pieces, self.markers.scan
        tokens = [token for token in self._near_markers if ("open", b"") in scan(place, pieces[token])[1]]
        return tokenloom.mask_of(tokens, self.vocab.size)

    def _detour(self, fields: tuple[bool, bytes, bool, int], may_open: bool) -> Detour | None:
        vocab, place = self.vocab, Place(*fields)
        free, partial = [], []
        for token in self._near_markers:
            after, parts = self.markers.scan(place, vocab.pieces[token])
            kinds = {kind for kind, _ in parts}
            answer = b"".join(data for kind, data in parts if kind == "text")
            if may_open and not answer and ("open" in kinds or self.markers.is_opening(after)):
                free.append(token)
            elif "close" in kinds if place.thinking else "gap" in kinds and not place.held:
                if rest := answer + (b"" if after.thinking else after.held):
                    partial.append((token, vocab.tokenize(rest)))
                else:
                    free.append(token)
        if not free and not partial:
            return None
        crossing = tokenloom.mask_of([*free, *(token for token, _ in partial)], vocab.size)
        return Detour(~crossing, tokenloom.mask_of(free, vocab.size), partial)


def detours_for(vocab: tokenloom.Vocab, markers: Markers) -> Detours:
    def build(start: bytes, end: bytes) -> Detours:
        return Detours(vocab, Markers(start, end))

    return vocab.memo(Detours, lambda: lru_cache(_CACHED_MARKERS)(build))(markers.start, markers.end)
