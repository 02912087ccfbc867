"""The sources of `auto`: each guesses one token, and names the traits that bear on its chances."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

import tokenloom

from .acceptance import Traits
from .text_index import Match, TextIndex

_FEW_TOKENS = 200
_STRING_CLOSERS = (b'",', b'"}', b'"],', b'"]', b'"')
_OTHER_CLOSERS = (b",", b"}", b"],", b"]", b"\n")
_SHORT_MATCH = 8
_LEAST_RECALLED = 4
_LONGEST_BAND = 7
TAIL = 2**_LONGEST_BAND


class Guess(NamedTuple):
    token: int
    traits: Traits


def guesses_at(
    vocab: tokenloom.Vocab,
    index: TextIndex,
    match: Match,
    tail: bytes,
    mask: tokenloom.Mask | None,
    n_prompt: int,
) -> list[Guess]:
    """`tail` is the end of the text so far, and `mask` the grammar's, if it constrains."""
    # A value starts where a word does, and comes from the prompt's end rather than from a system message.
    value = b"" if mask is None else _value_so_far(tail)
    word = index.latest_word(value, n_prompt) if value else None
    place = word or index.place_of(match)
    # Free text nearly always has some short match, which is rarely right.
    copied = index.next_token(place, roughly=mask is None and place.length < _SHORT_MATCH)
    if copied in vocab.end_tokens or (
        mask is not None and copied is not None and not tokenloom.allows(mask, copied)
    ):
        copied = None
    kind = "nothing" if copied is None else _kind(index.following(place), tail)
    band, ambiguous = min(place.length.bit_length(), _LONGEST_BAND), place.is_ambiguous
    few = (
        tokenloom.tokens_in(mask).tolist()
        if mask is not None and np.count_nonzero(mask) <= _FEW_TOKENS
        else None
    )
    if few and (guess := _structure(vocab, few)):
        return [guess]
    # A value is a string, where most tokens are allowed, or a number.
    if mask is None or (few and not tail[-1:].isdigit()):
        return (
            []
            if copied is None
            else [Guess(copied, _traits("copy", band, kind, ambiguous and "ambiguous", few and "narrow"))]
        )

    traits = kind, word and "whole", not value and "unbegun", few and "number"
    guesses = []
    if copied is not None:
        guesses.append(Guess(copied, _traits("value", min(band, 5), ambiguous and "ambiguous", *traits)))
    closers = (_OTHER_CLOSERS if few else _STRING_CLOSERS) if not tail.endswith(b'"') else ()
    for closer in closers:
        for token in vocab.prefixes_of(closer)[:1]:
            if vocab.pieces[token] == closer and tokenloom.allows(mask, token):
                return [*guesses, Guess(token, _traits("close", place.length < 3 and "unmatched", *traits))]
    return guesses


def follower_guess(vocab: tokenloom.Vocab, index: TextIndex, match: Match, last: int) -> list[Guess]:
    """For free text, where a short match of bytes says less than the last whole token does."""
    token = index.followers.get(last)
    if token is None or token in vocab.end_tokens or match.length >= _SHORT_MATCH:
        return []
    return [Guess(token, _traits("follower", match.length.bit_length(), _kind(vocab.pieces[token], b"")))]


def recalled_guess(
    source: str,
    vocab: tokenloom.Vocab,
    index: TextIndex,
    match: Match,
    tail: bytes,
    mask: tokenloom.Mask | None,
) -> list[Guess]:
    """How a text from outside the sequence went on, if it matches well enough to say."""
    if match.length < _LEAST_RECALLED:
        return []
    place = index.place_of(match)
    token = index.next_token(place)
    if token is None or token in vocab.end_tokens or (mask is not None and not tokenloom.allows(mask, token)):
        return []
    band, ambiguous = min(match.length.bit_length(), _LONGEST_BAND), place.is_ambiguous
    # Records share their keys, so a long match says little of the value that follows.
    opens_value = mask is not None and tail.rstrip(b'" ').endswith(b":")
    return [Guess(token, _traits(source, band, ambiguous and "ambiguous", opens_value and "opens"))]


def hinted_guess(matcher: tokenloom.TrackedMatcher, tail: bytes) -> list[Guess]:
    """What the grammar expects, such as an object's next key."""
    tokens = matcher.vocab.tokenize(text) if (text := matcher.likely_text()) else []
    if not tokens or not tokenloom.allows(matcher.mask(), tokens[0]):
        return []
    return [Guess(tokens[0], _traits("hinted", not tail.endswith(b'"') and "begun"))]


def _value_so_far(tail: bytes) -> bytes:
    """What follows the last quote, or the colon after it, which is then a number."""
    text = tail.rpartition(b'"')[2]
    return text.rpartition(b",")[2].lstrip(b":[ ") if text.startswith(b":") else text


def _structure(vocab: tokenloom.Vocab, allowed: list[int]) -> Guess | None:
    """Where the text is fixed and only its split into tokens is open, or one of a few words follows."""
    tokens = {vocab.pieces[token]: token for token in allowed if token not in vocab.control_tokens}
    if not tokens:
        return None
    # In sorted order a piece comes directly before those that extend it.
    longest = [piece for piece, after in pairwise([*sorted(tokens), b""]) if not after.startswith(piece)]
    fixed = longest[0][: tokenloom.kit.common_prefix(longest[0], longest[-1])]
    if len(longest) <= 3 and all(piece[-1:].isalpha() for piece in longest):
        return Guess(tokens[max(longest, key=len)], _traits("word", len(longest)))
    # A sign is the rare way for a number to start.
    spellings = vocab.prefixes_of(fixed.removesuffix(b"-"))
    usual = next((token for token in spellings if vocab.pieces[token] in tokens), None)
    return None if usual is None else Guess(usual, _traits("fixed", len(longest) > 1 and "open"))


def _kind(following: bytes, tail: bytes) -> str:
    """How the copied text goes on: inside a word, with a new one, or with punctuation."""
    first, second = following[:1], following[1:2]
    if first.isalnum() or first >= b"\x80":
        return "inside" if tail[-1:].isalnum() else "after_mark"
    if first == b" " and second.isalpha():
        return "name" if second.isupper() else "word"
    if first in b".;:!?\n" and not second.isalnum():
        return "full_stop"
    return "comma" if following[:2] == b", " else "mark"


def _traits(source: str, *traits: object) -> Traits:
    return source, *(f"{source}.{trait}" for trait in traits if trait)
