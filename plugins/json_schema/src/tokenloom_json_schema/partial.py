"""JSON that has not ended yet."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

import tokenloom

__all__ = ["Healed", "PartialJsonError", "heal", "partial_value", "partial_values"]

MAX_DEPTH = 200

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)(?:(?P<closed>")|(?:\\u?[0-9a-fA-F]{0,3})?\Z)
      | (?P<word>[\w.+-]+)
      | \S""",
    re.VERBOSE,
)
_HALF_A_PAIR = re.compile(r"(?<!\\)((?:\\\\)*+)\\u[dD][89abAB][0-9a-fA-F]{2}\Z")
_CLOSERS = {"{": "}", "[": "]"}


class PartialJsonError(tokenloom.Error):
    """No continuation would make the text JSON."""


class Healed(NamedTuple):
    json: str
    healed: bool
    """False if the text was whole already."""
    marker: str
    """What stands in `json` from the place of the cut: the marker, after any punctuation that it needed."""


def heal(text: str, marker: str = "$HEAL$") -> Healed:
    """Closes the start of a JSON text, and puts `marker` where it was cut.

    A number, word or escape that the cut may have shortened is left out.
    """
    if not marker or json.dumps(marker, ensure_ascii=False) != f'"{marker}"':
        raise tokenloom.OptionError("marker: expected text that needs no escapes in JSON")
    if _is_whole(text):
        return Healed(text, False, "")
    if marker in text:
        raise tokenloom.OptionError(f"marker: the text contains {marker!r} already: choose another")
    closers: list[str] = []
    kept, previous, wants_key, in_string = text, "", False, False
    for token in _TOKEN.finditer(text):
        if token["string"] and not token["closed"]:
            kept, in_string = text[: token.start()] + _HALF_A_PAIR.sub(r"\1", token["string"]), True
        elif token["word"] and token.end() == len(text) and token[0] not in ("true", "false", "null"):
            kept = text[: token.start()]
            _check(kept + _finished(token[0]) + "".join(reversed(closers)))
        else:
            previous = token[0]
            if previous in _CLOSERS:
                closers.append(_CLOSERS[previous])
                if len(closers) > MAX_DEPTH:
                    raise PartialJsonError(f"the JSON is nested deeper than the limit of {MAX_DEPTH}")
            elif previous in ("}", "]") and closers:
                closers.pop()
            if not token["string"]:
                wants_key = previous in ("{", ",") and closers[-1:] == ["}"]
    if in_string:
        lead, is_key = "", wants_key
    elif previous in ("", "{", "[", ",", ":"):
        lead, is_key = '"', wants_key
    elif wants_key:
        lead, is_key = ':"', False
    else:
        lead, is_key = ',"', closers[-1:] == ["}"]
    closed = f'{kept}{lead}{marker}"{":null" if is_key else ""}{"".join(reversed(closers))}'
    _check(closed)
    return Healed(closed, True, lead + marker)


def partial_value(text: str) -> Any:
    """The data in the start of a JSON text, with a string that is still open. None if there is none yet."""
    if not heal(text, "\ue000healed").healed:
        return from_json(text)
    try:
        return from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None


def partial_values(events: Iterable[tokenloom.Event]) -> Iterator[Any]:
    """The value so far of a stream that writes JSON, each time that it changes."""
    text, shown = "", None
    for event in events:
        text += event.text
        if event.text and (value := partial_value(text)) != shown:
            shown = value
            yield value


def _is_whole(text: str) -> bool:
    try:
        from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        return False
    return True


def _finished(word: str) -> str:
    whole = next((name for name in ("true", "false", "null") if name.startswith(word)), None)
    return whole or (word if word[-1].isdigit() else f"{word}0")


def _check(text: str) -> None:
    try:
        from_json(text.encode(), allow_inf_nan=False)
    except ValueError as error:
        raise PartialJsonError(f"this is not the start of a JSON text: {error}") from None
