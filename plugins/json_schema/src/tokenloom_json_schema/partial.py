"""JSON that has not ended yet."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

import tokenloom

from .scanner import PartialJsonError, scan_json

__all__ = ["Healed", "PartialJsonError", "heal", "partial_value", "partial_values"]

_HALF_A_PAIR = re.compile(r"(?<!\\)((?:\\\\)*+)\\u[dD][89abAB][0-9a-fA-F]{2}\Z")
_LEADS = {"key": '"', ":": ':"', "value": '"', ",": ',"'}


class Healed(NamedTuple):
    """The result of `heal`."""

    json: str
    """Valid JSON. What precedes `marker` in it is the original text."""
    healed: bool
    """False if the text was whole already."""
    marker: str
    """What stands in `json` from the place of the cut: the marker, after any punctuation that it needed."""


def heal(text: str, marker: str = "$HEAL$") -> Healed:
    """Closes the start of a JSON text, and puts `marker` where it was cut.

    A number, word or escape that the cut may have shortened is left out: `{"a":"x` becomes
    `{"a":"x$HEAL$"}`, `{"na` becomes `{"na$HEAL$":null}`, and `[1, 2` becomes `[1, "$HEAL$"]`.

    Raises `PartialJsonError` for text that cannot start JSON, an unpaired surrogate before the cut, or
    nesting deeper than 200.
    """
    if not marker or json.dumps(marker, ensure_ascii=False) != f'"{marker}"':
        raise tokenloom.OptionError("marker: expected text that needs no escapes in JSON")
    with suppress(PartialJsonError):
        return Healed(_checked(text), False, "")
    parts, state, end = scan_json(text)
    if text[end:].strip(" \t\r\n"):
        raise PartialJsonError(f"this is not the start of a JSON text: {text[end:]!r:.20} at character {end}")
    if state.is_done:
        return Healed(_checked(text), False, "")
    if marker in text:
        raise tokenloom.OptionError(f"marker: the text contains {marker!r} already: choose another")
    if state.cut[:1] == '"':
        text, lead = _HALF_A_PAIR.sub(r"\1", text.removesuffix(state.cut[1:])), ""
    else:
        text, lead = text[: parts[-1][1]] if state.cut else text, _LEADS[state.due]
    is_key = state.due == "key" or (state.due == "," and state.closers[-1] == "}")
    return Healed(
        _checked(f'{text}{lead}{marker}"{":null" * is_key}{state.closers[::-1]}'), True, lead + marker
    )


def partial_value(text: str) -> Any:
    """The data in the start of a JSON text, with a string that is still open. None if there is none yet."""
    if not heal(text, "\ue000healed").healed:
        return from_json(text)
    try:
        return from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None


def partial_values(events: Iterable[tokenloom.Event]) -> Iterator[Any]:
    """The value so far of a stream that writes JSON, each time that it changes.

    It is not validated, and is parsed anew from the whole text so far.
    """
    text, shown = "", None
    for event in events:
        text += event.text
        if event.text and (value := partial_value(text)) != shown:
            shown = value
            yield value


def _checked(text: str) -> str:
    """The scanner lets half of a surrogate pair pass."""
    try:
        from_json(text.encode(), allow_inf_nan=False)
    except ValueError as error:
        raise PartialJsonError(f"this is not the start of a JSON text: {error}") from None
    return text
