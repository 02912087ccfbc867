"""Tells a cell that a person changed from one that a spreadsheet only wrote in its own way."""

import datetime
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

_NUMBERS = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([, '\u00a0\u202f]\d{3})+)(\.\d+)?(?<=\d)([eE][-+]?\d{1,3})?"),
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([. '\u00a0\u202f]\d{3})+)(,\d+)?(?<=\d)([eE][-+]?\d{1,3})?"),
}
_DATES = {
    "YMD": ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    "DMY": ("%d/%m/%Y", "%d/%m/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%d-%m-%y", "%d-%b-%y", "%d-%b-%Y"),
    "MDY": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
}
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_TRUTHS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro", "prawda"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar", "fałsz"), False),
}
_DATE_LIKE = re.compile(r"\d{1,4}([-/.]\d{1,4}){1,2}")
_WITH_MONTH = re.compile(r"\d{1,2}[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d{2}")
_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# A date that has lost its format shows as the days since this one.
_SERIAL_ZERO = datetime.date(1899, 12, 30)
# A spreadsheet saves a number as it is shown, which is to about this many digits.
_SHOWN_DIGITS = 9
UNCHANGED = object()


class Unreadable(NamedTuple):
    """A cell whose value cannot be known."""

    reason: str


class Grid(NamedTuple):
    """A sheet as it was found."""

    rows: list[list[Any]]
    shown: Callable[[Any, str], Any]
    """What it has for a value of some kind, in a cell that nobody has touched."""
    is_typed: bool = False
    """Whether its texts are known to be texts, so that no spreadsheet has rewritten them."""
    decimal_mark: str | None = None


def text_of(found: Any) -> str:
    if isinstance(found, datetime.datetime):
        return found.isoformat().removesuffix("T00:00:00")
    return "" if found is None else str(found).replace("\r\n", "\n").replace("\r", "\n").strip()


def date_orders(cells: Iterable[Any]) -> set[str]:
    """The order of day and month that a sheet's plain dates show, or all orders."""
    readings = (_dates(text_of(cell), _DATES) for cell in cells)
    shown = {order for each in readings if len(each) == 1 for order in each} - {"YMD"}
    return {"YMD", *shown} if len(shown) == 1 else set(_DATES)


def change_in(found: Any, written: Any, kind: str, grid: Grid, orders: set[str]) -> Any:
    """The cell's new value as JSON data, or `UNCHANGED`, or `Unreadable`."""
    if isinstance(found, Unreadable):
        return found
    text, before = text_of(found), text_of(grid.shown(written, kind))
    if text.replace("\u00a0", " ") == before.replace("\u00a0", " ") or _lost_letters(text, before):
        return UNCHANGED
    if "\ufffd" in text:
        return Unreadable("it is not UTF-8")
    if _ERROR.fullmatch(text):
        return Unreadable(f"it holds the error {text}")
    if kind == "date" and re.fullmatch(r"[0-9]{5}", text):
        found = text = str(_SERIAL_ZERO + datetime.timedelta(int(text)))
    if not text:
        return None
    if isinstance(found, int | float) and not isinstance(found, bool):
        if Decimal(text) in _numbers(before, "."):
            return UNCHANGED
        return f"{Decimal(text):f}" if kind == "decimal" else found
    readings = _readings(text, kind, grid.decimal_mark, orders)
    earlier = _readings(before, kind, ".", {"YMD"})
    if any(each in earlier for each in readings):
        return UNCHANGED if len(readings) == 1 else Unreadable(f"{text} has two readings")
    if not grid.is_typed and _may_be_reformatted(text, before, is_text=not earlier):
        return Unreadable(f"a spreadsheet may have made {text:.40} of {before:.40}")
    if len(readings) != 1:
        return found if isinstance(found, bool) else text
    if not isinstance(value := readings[0], Decimal):
        return value
    number = int(value) if value == int(value) else float(value)
    return number if kind != "decimal" and Decimal(str(number)) == value else f"{value:f}"


def _readings(text: str, kind: str, mark: str | None, orders: set[str]) -> list[Any]:
    match kind:
        case "integer" | "number" | "decimal":
            return _numbers(text, mark)
        case "date":
            return list(set(_dates(text, orders).values()))
        case "time":
            return [moment.time().isoformat() for moment in _moments(text, _TIMES)]
        case "boolean" if text.casefold() in _TRUTHS:
            return [_TRUTHS[text.casefold()]]
        case "array":
            with suppress(ValueError, RecursionError):
                return [json.loads(text)]
    return []


def _numbers(text: str, mark: str | None) -> list[Decimal]:
    found = {
        each: Decimal(re.sub(rf"[^-+\deE{each}]", "", text).replace(",", "."))
        for each, form in _NUMBERS.items()
        if form.fullmatch(text)
    }
    return [found[mark]] if mark in found else list(set(found.values()))


def _dates(text: str, orders: Iterable[str]) -> dict[str, str]:
    return {order: each.date().isoformat() for order in orders for each in _moments(text, _DATES[order])}


def _moments(text: str, forms: Iterable[str]) -> list[datetime.datetime]:
    for form in forms:
        with suppress(ValueError):
            return [datetime.datetime.strptime(text, form)]
    return []


def _lost_letters(text: str, before: str) -> bool:
    """A file that is saved in another encoding has `?` or an unreadable byte for each letter beyond ASCII."""
    pairs = zip(text, before, strict=False)
    return len(text) == len(before) and all(a == b or (a in "?\ufffd" and not b.isascii()) for a, b in pairs)


def _may_be_reformatted(text: str, before: str, *, is_text: bool) -> bool:
    """On opening a CSV file, a spreadsheet rounds long numbers, and takes `007` and `1-2` for values."""
    for new in _numbers(text, None):
        _, digits, exponent = new.as_tuple()
        is_rounded = "e" in text.lower() or len(digits) >= _SHOWN_DIGITS
        for old in _numbers(before, None):
            if old == new or (is_rounded and abs(old - new) <= Decimal(1).scaleb(int(exponent)) / 2):
                return True
    if not is_text:
        return False
    if _DATE_LIKE.fullmatch(before) and _WITH_MONTH.fullmatch(text):
        return True
    old_parts, new_parts = (sorted(re.findall(r"[1-9]\d*", each)) for each in (before, text))
    is_value = not re.search(r"[^\W\d]", before) and bool(old_parts)
    return (is_value and old_parts == new_parts) or (before in ("true", "false") and text == before.upper())
