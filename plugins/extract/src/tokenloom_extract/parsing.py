"""Where a text holds numbers, dates and times, and what each of them means."""

import datetime
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import regex

import tokenloom

from .options import ExtractOptions

Span = tuple[int, int]

_NUMBER = regex.compile(
    r"(?:(?<![\w)%.-])[-−]\p{Sc}?)?"
    r"(?:\d{1,3}(?:['’\u00a0\u202f]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
)
_SPACED_NUMBER = regex.compile(r"(?<![\d.,])-?\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)")
_WELL_GROUPED = regex.compile(r"\d*(?:[.,]\d+)?|\d{1,3}([.,])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,]\d+)?")
_EITHER_MARK = regex.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WORD = regex.compile(r"\p{L}+")
_MOST_DIGITS, _MOST_NUMBER_WORDS = 40, 10
_NUMBER_LANGUAGES = {"en", "es", "hi", "ru", "uk"}

_DAY, _MONTH, _YEAR = r"\d{1,2}(?:st|nd|rd|th|er|º)?", r"\p{L}{3,12}", r"(?:\d{4}|\d{2})(?![\d:]|[.,]\d)"
_GAP = r"(?:\s(?:of|de)\s|[\s.,/-]{0,3})"
_NUMERIC_DATE = r"(?<!\d[./-])\d{1,4}(?P<mark> ?[./-] ?)\d{1,2}(?P=mark)(?:\d{4}|\d{1,2})"
_DATES = [
    _NUMERIC_DATE,
    r"(?:19|20)\d\d[01]\d[0-3]\d",
    r"\d{4} ?[年년] ?\d{1,2} ?[月월] ?\d{1,2} ?[日일]",
    f"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",
    f"{_MONTH}{_GAP}{_DAY}[ ,/-]\\s?{_YEAR}",
    f"{_DAY}{_GAP}{_MONTH}",
    f"{_MONTH}\\.? {_DAY}",
    r"today|tomorrow|yesterday|in \d+ (?:day|week)s?|\d+ (?:day|week)s? ago",
]
_TIME = r"(?<![:+])\d{1,2}(?:(?::\d\d){1,2}(?:\.\d+)?(?: ?[ap]\.?m\b)?|(?:\.\d\d)? ?[ap]\.?m\b)|noon|midnight"
_ZONE = r"(?:Z| ?UTC| ?GMT|[+-]\d\d:?\d\d)?"
_FORMS = {
    "date": _DATES,
    "time": [_TIME],
    "date-time": [f"(?:{date})(?:T|,?\\s+(?:at |- )?)(?:{_TIME}){_ZONE}" for date in _DATES]
    + [f"(?:{_TIME}),?\\s+(?:on )?(?:{date})" for date in _DATES]
    + _DATES,
}
_STAMP = regex.compile(r"\d{1,4}([/-])\d{1,2}\1\d{2,4}|\b\d{1,2}(?::\d\d){1,2}(?![.,]?\d)")
"""No part of a date or a time is an amount."""
_EDGE = r"(?:(?<!\d)(?=\d)|(?<!\p{L})(?=\p{L}))"
_PARTS = {"D": "day", "M": "month", "Y": "year"}
_OTHER_DAY = datetime.date(2004, 7, 9)


class Parsed(NamedTuple):
    value: Any
    """As JSON data."""
    note: str | None = None


def check_languages(options: ExtractOptions) -> None:
    if options.languages != ("en",):
        from dateparser.data import language_order  # type: ignore[import-untyped]

        for language in options.languages:
            if language not in language_order:
                message = tokenloom.unknown_name("language", language, language_order)
                raise tokenloom.OptionError(message, option="languages")


def find(kind: str, text: str, options: ExtractOptions) -> dict[Span, Parsed]:
    """Every run of `text` that reads as a value of this kind."""
    if kind in _FORMS:
        return _moments(kind, text, options)
    found, stamps = {}, [match.span() for match in _STAMP.finditer(text)]
    for span, number, note in [*_numbers(text, options), *_number_words(text, options)]:
        if kind != "integer" and any(start <= span[0] < end for start, end in stamps):
            continue
        if kind == "decimal":
            found[span] = Parsed(format(number, "f"), note)
        elif kind == "number" or number == int(number):
            found[span] = Parsed(float(number) if kind == "number" else int(number), note)
    return found


def _numbers(text: str, options: ExtractOptions) -> Iterator[tuple[Span, Decimal, str | None]]:
    from price_parser.parser import parse_number

    for match in [*_NUMBER.finditer(text), *_SPACED_NUMBER.finditer(text)]:
        digits = regex.sub(r"[^\d.,]", "", match[0])
        if len(digits) > _MOST_DIGITS or not _WELL_GROUPED.fullmatch(digits):
            continue
        mark: str | None = None
        last = regex.sub(r"\d", "", digits)[-1:]
        if is_ambiguous := bool(_EITHER_MARK.fullmatch(digits)):
            mark = options.decimal_mark or "."
        elif last and digits.count(last) == 1:
            mark = last
        if (number := parse_number(digits, mark)) is not None:
            number = number.copy_negate() if match[0][0] in "-−" else number
            note = f"{match[0]!r} was read as {number}; set decimal_mark"
            yield match.span(), number, note if is_ambiguous and not options.decimal_mark else None


def _number_words(text: str, options: ExtractOptions) -> Iterator[tuple[Span, Decimal, None]]:
    words = list(_WORD.finditer(text))
    for language in _NUMBER_LANGUAGES.intersection(options.languages):
        for index, first in enumerate(words):
            for last in words[index : index + _MOST_NUMBER_WORDS]:
                phrase = text[first.start() : last.end()]
                number = _spelled(" ".join(regex.split(r"[\s-]", phrase.lower())), language)
                if number is None:
                    break
                if _spelled(last[0].lower(), language) is not None:
                    yield (first.start(), last.end()), Decimal(number), None


@lru_cache(maxsize=4096)
def _spelled(phrase: str, language: str) -> int | None:
    from number_parser import parse_number  # type: ignore[import-untyped]

    number: int | None = parse_number(phrase, language) if phrase.replace(" ", "").isalpha() else None
    return number


def _moments(kind: str, text: str, options: ExtractOptions) -> dict[Span, Parsed]:
    """Fuller forms come first, and no part of one counts by itself."""
    found: dict[Span, Parsed] = {}
    for form in _FORMS[kind]:
        for match in regex.finditer(f"(?i){_EDGE}(?:{form})(?!\\d)", text, overlapped=True):
            start, end = match.span()
            is_new = not any(start < after and before < end for before, after in found)
            if is_new and (parsed := _moment(kind, " ".join(match[0].split()), options)):
                found[start, end] = parsed
    return found


def _moment(kind: str, quoted: str, options: ExtractOptions) -> Parsed | None:
    today = options.today or datetime.date.today()
    languages = (*options.languages, *["zh", "ko"] * bool(regex.search("[年년]", quoted)))
    if kind == "time":
        moment = _parse(
            quoted.replace(".", ":", 1) if regex.match(r"\d+\.\d", quoted) else quoted,
            "DMY",
            today,
            languages,
        )
        return Parsed(moment.time().isoformat()) if moment else None
    plain = regex.sub(r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3", quoted)
    if regex.match(r"\d{4}", plain):
        orders = ["YMD"]
    elif regex.search(_NUMERIC_DATE, plain):
        orders = [options.date_order or "DMY", "DMY", "MDY"]
    else:
        orders = ["DMY" if plain[0].isdigit() else "MDY"]
    readings = [(order, moment) for order in orders if (moment := _parse(plain, order, today, languages))]
    if not readings:
        return None
    order, moment = readings[0]
    value = (moment.date() if kind == "date" else moment).isoformat()
    if order != options.date_order and len({each for _, each in readings}) > 1:
        return Parsed(value, f"{quoted!r} was read as {value}, day first; set date_order")
    first = getattr(moment, _PARTS[orders[0][0]]) % 100
    if options.date_order and len(orders) > 1 and not regex.search(rf"(?<![\d./-])0?{first} ?[./-]", plain):
        return Parsed(
            value, f"{quoted!r} is no date in the order {options.date_order}, and was read as {value}"
        )
    if options.today is None and _parse(plain, order, _OTHER_DAY, languages) != moment:
        return Parsed(value, f"{quoted!r} was read as {value}, counting from the present day; set today")
    return Parsed(value)


@lru_cache(maxsize=4096)
def _parse(
    quoted: str, order: str, today: datetime.date, languages: tuple[str, ...]
) -> datetime.datetime | None:
    import dateparser  # type: ignore[import-untyped]

    is_relative = bool(regex.fullmatch(f"(?i).*(?:{_DATES[-1]}).*", quoted))
    is_time = bool(regex.fullmatch(f"(?i){_TIME}", quoted))
    settings: Any = {
        "DATE_ORDER": order,
        "RELATIVE_BASE": datetime.datetime.combine(today, datetime.time()),
        "PARSERS": ["relative-time" if is_relative else "absolute-time"],
        "REQUIRE_PARTS": [] if is_time else ["day", "month"],
    }
    moment: datetime.datetime | None = dateparser.parse(quoted, languages=list(languages), settings=settings)
    return moment
