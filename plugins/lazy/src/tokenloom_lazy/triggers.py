"""What a trigger may be, and how it becomes an expression that can match part of a text."""

import math
import re
from collections.abc import Iterable

import regex

import tokenloom

Trigger = str | int | re.Pattern[str]
"""What wakes a lazy grammar: a word, a token id or a pattern."""

MAX_TRIGGERS = 1024
MAX_PATTERNS = 32
MAX_TRIGGER_LENGTH = 256
MAX_MATCH_LENGTH = 2**14
"""In characters. An open match is searched again at each token."""
MAX_PATTERN_LENGTH = 4096
_MAX_UNROLLED = 100_000

_FLAGS = ("ASCII", "IGNORECASE", "MULTILINE", "DOTALL", "VERBOSE")
_COUNT = re.compile(r"([^\s)?+*}]?)\{([1-9]\d{0,11})")
_LEADING_WILDCARD = re.compile(r"(?:\(\?[a-z]*[:)]|[(^])*(?:\.|\[\\s\\S\]|\[\\S\\s\])\*")
_LOOK_BEHIND = re.compile(r"(?<!\\)\(\?<[=!]")


def checked(triggers: Trigger | Iterable[Trigger], vocab: tokenloom.Vocab) -> tuple[Trigger, ...]:
    many = isinstance(triggers, Iterable) and not isinstance(triggers, str | bytes)
    given = list(triggers) if many else [triggers]  # type: ignore[arg-type]
    if not 0 < len(given) <= MAX_TRIGGERS:
        raise tokenloom.OptionError(f"a lazy grammar takes 1 to {MAX_TRIGGERS} triggers, not {len(given)}")
    if sum(isinstance(trigger, re.Pattern) for trigger in given) > MAX_PATTERNS:
        raise tokenloom.OptionError(f"a lazy grammar takes at most {MAX_PATTERNS} trigger patterns")
    return tuple(dict.fromkeys(_checked(trigger, vocab) for trigger in given))


def _checked(trigger: object, vocab: tokenloom.Vocab) -> Trigger:
    if isinstance(trigger, str):
        if not 0 < len(trigger) <= MAX_TRIGGER_LENGTH:
            size = f"{len(trigger)} characters long" if trigger else "empty"
            raise tokenloom.OptionError(f"a trigger is {size}: it takes 1 to {MAX_TRIGGER_LENGTH} characters")
        if not vocab.end_tokens.isdisjoint(vocab.tokenize(trigger, special=True)):
            raise tokenloom.OptionError(f"the trigger {trigger!r} holds an end token, so nothing can follow")
        return trigger
    if isinstance(trigger, re.Pattern) and isinstance(trigger.pattern, str):
        _check_pattern(trigger.pattern)
        if _LEADING_WILDCARD.match(trigger.pattern) and not trigger.flags & re.MULTILINE:
            reason = "the grammar would start where its leading wildcard does; a pattern is found anywhere"
            raise _bad_pattern(trigger.pattern, reason)
        if trigger.search(""):
            raise _bad_pattern(trigger.pattern, "it matches empty text")
        return trigger
    if isinstance(trigger, int) and not isinstance(trigger, bool):
        if vocab.check(trigger) in vocab.end_tokens:
            raise tokenloom.OptionError(f"the trigger {trigger} is an end token, so nothing can follow")
        return trigger
    raise tokenloom.OptionError(f"a trigger is text, a token id or a re.Pattern of text, not {trigger!r:.80}")


def pattern_from(text: str) -> re.Pattern[str]:
    _check_pattern(text)
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise _bad_pattern(text, str(error)) from None


def _check_pattern(text: str) -> None:
    if len(text) > MAX_PATTERN_LENGTH:
        raise _bad_pattern(text, f"it is longer than the limit of {MAX_PATTERN_LENGTH} characters")
    if _LOOK_BEHIND.search(text):
        raise _bad_pattern(text, r"look-behind is not supported, though ^ and \b are")
    if _unrolled_size(text) > _MAX_UNROLLED:
        raise _bad_pattern(text, f"its repeat counts multiply to over the limit of {_MAX_UNROLLED}")


def _unrolled_size(text: str) -> int:
    """A bound on what the regex module writes out. Only a group's repeats can multiply others."""
    counts = [(before, int(digits)) for before, digits in _COUNT.findall(text)]
    singles = sum(count for before, count in counts if before)
    return max(singles, 1) * math.prod(count for before, count in counts if not before)


def expression(pattern: re.Pattern[str], *, backwards: bool = False) -> regex.Pattern[str]:
    """The same pattern for the regex module, which can tell that a match is under way."""
    flags = sum(getattr(regex, name) for name in _FLAGS if pattern.flags & getattr(re, name))
    try:
        return regex.compile(pattern.pattern, flags | (regex.REVERSE if backwards else 0))
    except (regex.error, RecursionError) as error:
        raise _bad_pattern(pattern.pattern, str(error)) from None


def _bad_pattern(text: str, reason: str) -> tokenloom.OptionError:
    return tokenloom.OptionError(f"bad trigger pattern {text!r:.80}: {reason}")
