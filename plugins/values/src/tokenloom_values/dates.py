"""Dates: where they stand, and which order and year the document gives them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache

import regex

from . import locales
from .document import BLANK, RANGE, UNSPACED, WORD, Document, blanked
from .mentions import Mention
from .words import NUMERALS, cjk_number, spelled

_LAST_SHORT_YEAR = 49

_SPACE = r"[ \u00a0]"
_WRAP = rf"{_SPACE}{{0,2}}(?:\n{_SPACE}{{0,8}})?"
_FILLER = rf"(?:(?:{locales.any_of(locales.date_fillers())})\.?{_WRAP})"
_GAP = rf"{_SPACE}?[.,/-]?,?{_WRAP}{_FILLER}?"
_START = rf"(?<![^\W{UNSPACED}]|\d[.,:/]|[\p{{Sc}}#])"
_END = r"(?!\d|[.,:](?![12]\d{3}\b)\d\d?(?!\d?[./-]\d)|,\d{3}\b|\s?[%\p{Sc}])"
_ORDINAL = r"(?:st|nd|rd|th|er|\.?[º°]|-?го|-?е)"
_MONTH = rf"(?P<month>(?<!{BLANK}){BLANK}++)"
_YEAR = rf"(?P<year>[12]\d{{3}}){_END}"
_TO = rf"(?:\.?[-–]|\.?{_SPACE}(?!-){RANGE}{_SPACE})"
_DAY_FIRST = rf"{_START}(?:(?P<other>\d\d?){_ORDINAL}?{_TO})?(?P<day>\d\d?){_ORDINAL}?{_GAP}{_MONTH}"
_DAY = rf"(?P<day>\d\d?)(?:{_ORDINAL}|{_END})"
_LAST_DAY = rf"{_TO}(?P<other>\d\d?)(?:{_ORDINAL}|{_END})(?!{_SPACE}?(?:{BLANK}|[ap]\.?m\b))"
_MONTH_FIRST = rf"{_MONTH}[./-]?{_WRAP}(?:the )?{_DAY}(?:{_LAST_DAY})?"
# Before a noun, two digits are a count.
_NOUN = r"(?-i:(?<![4-9]\d.)\p{Ll}{4}|\p{Ll}{3,}s\b|people|children)"
_SHORT_YEAR = rf"(?P<year>\d\d){_END}(?!\p{{L}}|{_SPACE}(?:{BLANK}|[ap]\.?m\b|h\b|uhr|{_NOUN}))"
_NUMERAL = rf"[\d{NUMERALS}]"
# Fullest first. A month's name is blanked, so that one set of forms serves every language.
_NAMED = [
    regex.compile(form, regex.IGNORECASE)
    for form in (
        rf"{_START}(?P<day>\d\d?)(?P<mark>[./-]?){_MONTH}(?P=mark)(?P<year>\d\d|[12]\d{{3}}){_END}",
        rf"{_MONTH_FIRST}{_SPACE}?[.,/-]?{_WRAP}{_YEAR}",
        rf"{_DAY_FIRST}{_GAP}{_YEAR}",
        rf"{_START}{_YEAR}\.{_SPACE}{_FILLER}(?P<day>\d\d?)\.{_SPACE}{_MONTH}",
        rf"{_START}(?P<year>[12]\d{{3}})[.,/-]?{_SPACE}?{_FILLER}?{_MONTH}[./-]?{_SPACE}?{_DAY}",
        rf"(?:{_DAY_FIRST}|{_MONTH_FIRST})\.?,?{_SPACE}?['‘](?P<year>\d\d){_END}",
        rf"(?<!{BLANK}{_SPACE}){_DAY_FIRST}\.?{_SPACE}{_SHORT_YEAR}",
        rf"(?:{_DAY_FIRST}|{_MONTH_FIRST})(?:\.?,{_SPACE}|[/-](?<={BLANK}[/-]\d\d?[/-])){_SHORT_YEAR}(?!{_SPACE}\p{{L}})",
        rf"{_MONTH_FIRST}(?<=\p{{L}})",
        rf"(?:{_DAY_FIRST}(?<!\n.{{0,8}}{BLANK}+)(?!{_GAP}\d{{4}}{_END})|{_MONTH_FIRST})(?!\p{{L}})",
        rf"{_DAY_FIRST}(?!{_GAP}\d{{4}}{_END})",
    )
]
_COUNTED = regex.compile(
    rf"(?<!{_NUMERAL})(?:(?P<year>{_NUMERAL}{{1,4}}) ?[年년] ?)?(?P<month>{_NUMERAL}{{1,2}}) ?[月월] ?"
    rf"(?P<day>{_NUMERAL}{{1,3}}) ?[日일号]"
    r"|\b(?P<day>\d\d?) (?:tháng|thg) (?P<month>\d\d?)(?:,| năm)? (?P<year>\d{4})\b"
)
_NUMERIC = regex.compile(
    rf"(?<!\d|\d[.,:/](?<!\d{{4}}[,/])|(?i:\bv|\bversion ))(?:(?P<other>\d\d?)\.?[-–](?=\d\d?[./]))?"
    rf"(?P<a>\d{{4}}|\d\d?)(?P<mark>{_SPACE}?(?P<sign>[./-]){_SPACE}?)(?<!\d(?P=sign)\d+(?P=mark))\n?"
    rf"(?P<b>\d\d?)(?P=mark)\n?(?P<c>\d{{4}}|\d\d?)(?!\d|(?P=sign)\d(?!\d?:|\d{{3}}-)|[.,]\d\d?(?![\d:./-]))"
)
_DOTTED_TIME = regex.compile(
    r"(?<=(?:\d[./]|\d\.? (?:\p{L}+\.? ){1,2})(?:19|20)\d\d,? |\b(?:kl\.?|klo|pukul) )"
    r"[012]?\d(?:\.[0-5]\d){2}(?!\d)"
    r"|[012]?\d(?:\.[0-5]\d){2} (?:UTC|GMT|[-+]\d{4}\b)"
)
_COMPACT = regex.compile(r"(?<![\w.,/-])((?:19|20)\d\d)(\d\d)(\d\d)(?![\w/-]|[.,]\d)")
_DAY_AND_MONTH = regex.compile(rf"{_START}(\d\d?)\.(\d\d?)\.(?!\d)(?P<range>(?= ?{RANGE} ?\d\d?\.\d\d?\.))?")
_MONTH_WORD = regex.compile(rf"\p{{Thai}}{{1,3}}\.\p{{Thai}}\.|(?:كانون|تشرين) {WORD}|{WORD}[॰׳]?")
_WORD_BEFORE = regex.compile(r"(?r)([\p{L}\p{M}]+)[.,]{0,2}\s{0,2}(?:den |le )?")
_WORD_AFTER = regex.compile(rf"[.,]{{0,2}}[ \t]?\(?({WORD})")
_LINK = regex.compile(rf"\s?{RANGE}\s?")


@dataclass
class _Written:
    start: int
    end: int
    readings: dict[str, date] = field(default_factory=dict)
    """By order. Empty if the year is missing, or there is no such day."""
    mark: str = ""
    month_and_day: tuple[int, int] | None = None
    """Of a date without a year."""


class Dates:
    def __init__(self, document: Document) -> None:
        self._document, self._text = document, document.text
        self._taken = bytearray(len(document.text))
        written = sorted(self._written(), key=lambda each: each.start)
        self.spans = [(each.start, each.end) for each in written]
        """No number stands in these."""
        self._shown: dict[str, set[str]] = defaultdict(set)
        for each in written:
            if each.mark and len(fitting := self._fitting(each)) == 1:
                self._shown[each.mark].update(fitting)
        full = {each.start: self._settled(each) for each in written if each.readings}
        self._full_dates = sorted(mention.value for mention in full.values())
        found = [*full.values(), *self._yearless(written, full), *self._compact(), *self._relative()]
        self.mentions = sorted(found, key=lambda mention: mention.start)
        """Their values are dates."""

    def _claim(self, start: int, end: int) -> bool:
        if is_free := not any(self._taken[start:end]):
            self._taken[start:end] = b"\1" * (end - start)
        return is_free

    def _written(self) -> Iterator[_Written]:
        for match in _NUMERIC.finditer(self._text):
            if _DOTTED_TIME.match(self._text, match.start()):
                continue
            if (readings := _numeric_readings(match, match["a"])) and self._claim(*match.span()):
                yield _Written(match.start("a"), match.end(), readings, match["sign"])
                if match["other"] and int(match["other"]) < int(match["a"]) and "DMY" in readings:
                    first = _numeric_readings(match, match["other"])
                    yield _Written(*match.span("other"), {"DMY": first["DMY"]} if "DMY" in first else {})
        for match in _COUNTED.finditer(self._text):
            year, month, day = (int(cjk_number(match[part] or "0") or 0) for part in ("year", "month", "day"))
            # A short year may be of an era.
            if self._claim(*match.span()):
                is_read = not match["year"] or year > 1000
                yield _dated(*match.span(), str(year) if year else None, {month} if is_read else set(), day)
        yield from self._named()
        for match in _DAY_AND_MONTH.finditer(self._text):
            is_date = match["range"] is not None or self._document.number_symbols("decimal") == {","}
            if is_date and _date("2000", int(match[2]), int(match[1])) and self._claim(*match.span()):
                yield _dated(*match.span(), None, {int(match[2])}, int(match[1]))

    def _named(self) -> Iterator[_Written]:
        words = _MONTH_WORD.finditer(self._text)
        months = {word.span(): meaning for word in words if (meaning := self._month(word))}
        text = blanked(self._text, list(months))
        for form in _NAMED if months else ():
            for match in form.finditer(text):
                if match.span("month") not in months:
                    continue
                parts, (numbers, needs_year) = match.groupdict(), months[match.span("month")]
                year, day = parts.get("year"), int(match["day"])
                is_day_first = match.start("day") < match.start("month")
                is_verb = not year and regex.fullmatch(
                    r"\d+\s+(?:may|march)", self._text[slice(*match.span())]
                )
                if needs_year and (len(year or "") < 4 or match.start() == match.start("month")):
                    continue
                if day > 31 or (is_verb and regex.match(r" \p{Ll}", text[match.end() : match.end() + 2])):
                    continue
                start, end = match.span()
                other = int(parts.get("other") or 0)
                if other and is_day_first and (other >= day or any(self._taken[start : match.start("day")])):
                    start, other = match.start("day"), 0
                if not self._claim(start, end):
                    continue
                if not other:
                    yield _dated(start, end, year, numbers, day)
                elif is_day_first:
                    yield _dated(*match.span("other"), year, numbers, other)
                    yield _dated(match.start("day"), end, year, numbers, day)
                else:
                    yield _dated(start, match.end("day"), year, numbers, day)
                    yield _dated(match.start("other"), end, year, numbers if other > day else set(), other)

    def _month(self, word: regex.Match[str]) -> tuple[set[int], bool] | None:
        """The months that a word may name, and whether it takes a full year to believe it."""
        if not regex.search(r"\d", self._text[max(word.start() - 12, 0) : word.end() + 12]):
            return None
        # Hebrew joins "in" to the month.
        name, languages = locales.key(word[0]).removeprefix("ב"), self._document.languages
        for own in (languages, ("en",)):
            if months := locales.calendar_words("months", own).get(name):
                return months, False
        is_short = len(name) < 4 and name.isascii()
        if self._document.conventions.languages or (is_short and languages == ("en",)):
            return None
        if months := locales.calendar_words("months", locales.COMMON).get(name):
            return months, is_short or (bool(languages) and name.isascii())
        months = locales.calendar_words("months", locales.LANGUAGES).get(name)
        return (months, True) if months and (len(name) > 4 or not name.isascii()) else None

    def _fitting(self, written: _Written) -> dict[str, date]:
        """The readings that the date itself and a weekday beside it leave."""
        readings = written.readings
        if len(readings) > 1:
            before = _WORD_BEFORE.match(self._text, max(written.start - 24, 0), written.start)
            weekdays = locales.calendar_words("days", (*self._document.languages, "en"))
            for word in filter(None, (before, _WORD_AFTER.match(self._text, written.end))):
                if days := weekdays.get(locales.key(word[1])):
                    return {
                        order: day for order, day in readings.items() if day.weekday() in days
                    } or readings
        return readings

    def _settled(self, written: _Written) -> Mention:
        span, given, note = (written.start, written.end), self._document.conventions.date_order, None
        quoted = self._text[written.start : written.end]
        if not written.mark:
            value, *others = written.readings.values()
            return Mention(*span, value, others[0], "languages") if others else Mention(*span, value)
        if given in written.readings:
            return Mention(*span, written.readings[given])
        readings = self._fitting(written)
        if len(set(readings.values())) > 1:
            orders, note = self._likely_orders(written.mark, set(readings), quoted)
            readings = {order: day for order, day in readings.items() if order in orders}
        value, *others = dict.fromkeys(readings.values())
        if others:
            return Mention(*span, value, others[0], "date_order")
        if given and not quoted[:4].isdigit():
            note = f"{quoted!r} is no date in the order {given}, and was read as {value}"
        return Mention(*span, value, note=note)

    def _likely_orders(self, mark: str, possible: set[str], quoted: str) -> tuple[set[str], str | None]:
        document = self._document
        if shown := self._shown[mark] & possible:
            return shown, None
        local = {locales.date_order(locale) for locale in document.locales}
        if local == {"YMD"} and "YMD" in possible:
            return local, None
        # Year first in two digits is rare, except with Korea's spaced dots.
        if " " not in quoted or mark != ".":
            possible = possible - {"YMD"}
        if mark == ".":
            return possible - {"MDY"} or possible, None
        if len(possible) == 1:
            return possible, None
        if any(shown - {"YMD"} == {"MDY"} for shown in self._shown.values()):
            return possible, None
        if "en" not in document.languages and len(local & possible) == 1:
            return local & possible, None
        if document.date_orders_of_money & possible == {"DMY"}:
            note = f"{quoted!r} was read day first, as is usual where prices are in euros; set date_order"
            return {"DMY"}, note if all("DE" in users for users in document.countries) else None
        return possible, None

    def _yearless(self, written: list[_Written], full: dict[int, Mention]) -> Iterator[Mention]:
        today, dates = self._document.conventions.today, self._full_dates
        agree = dates and (dates[0].year == dates[-1].year or (dates[-1] - dates[0]).days < 120)
        base = today or (dates[-1] if agree else date.today())
        for index, each in enumerate(written):
            if not each.month_and_day:
                continue
            month, day = each.month_and_day
            last = full.get(written[index + 1].start) if index + 1 < len(written) else None
            if last and _LINK.fullmatch(self._text, each.end, last.start):
                year, source = last.value.year - ((month, day) > (last.value.month, last.value.day)), None
            else:
                turn = (base.month - month >= 10) - (month - base.month >= 10)
                year = base.year + turn * bool(today or agree)
                source = None if today else "the text's other dates" if agree else "the present day"
            if value := _date(f"{year:04}", month, day):
                yield self._counted(each.start, each.end, value, source)

    def _counted(self, start: int, end: int, value: date, source: str | None) -> Mention:
        note = source and f"{self._text[start:end]!r} was read as {value}, counting from {source}; set today"
        return Mention(start, end, value, note=note)

    def _compact(self) -> Iterator[Mention]:
        for match in _COMPACT.finditer(self._text):
            if value := _date(match[1], int(match[2]), int(match[3])):
                yield Mention(*match.span(), value)

    def _relative(self) -> Iterator[Mention]:
        today = self._document.conventions.today
        for language in dict.fromkeys((*self._document.languages, "en")):
            for form, days in _relative_forms(language):
                for match in form.finditer(self._text):
                    word = (match.groupdict().get("count") or "1").lower()
                    count = int(word) if word.isdecimal() else 1 if word == "a" else spelled(word, language)
                    if count is None or not self._claim(*match.span()) or len(days) > 1:
                        continue
                    ordinal = (today or date.today()).toordinal() + count * min(days)
                    if 0 < ordinal <= date.max.toordinal():
                        source = None if today else "the present day"
                        yield self._counted(*match.span(), date.fromordinal(ordinal), source)


@lru_cache(maxsize=64)
def _relative_forms(language: str) -> list[tuple[regex.Pattern[str], set[int]]]:
    """Longest first, each with the days that it adds."""
    phrases, forms = locales.phrases(language), defaultdict(set)
    counted = {**phrases.get("relative-type", {}), **phrases.get("relative-type-regex", {})}
    if language == "en":
        for unit in ("day", "week"):
            counted[rf"in \1 {unit}"] = [*counted[rf"in \1 {unit}"], rf"(\d+) {unit}s? from (?:now|today)"]
    for meaning, spellings in counted.items():
        match = regex.fullmatch(r"(in )?(?:(\d) day|\\1 (day|week))(?: ago)?", meaning)
        for spelling in spellings if match else ():
            assert match
            days = int(match[2] or (7 if match[3] == "week" else 1)) * (1 if match[1] else -1)
            forms[regex.sub(r"\(\\d.*?\)", lambda _: r"(?P<count>\d{1,4}|\p{L}{1,12})", spelling)].add(days)
    # Not where it is counted from in turn, nor where "Morgen" and "mañana" are the morning.
    before = (
        rf"(?<![^\W{UNSPACED}]|\d[.,]|-|(?:day|week|month|year)s? (?:after|before|from) "
        r"|\b(?:la|esta|am|guten|heute) )"
    )
    after = rf"(?![^\W{UNSPACED}]| (?:after|before|from|of) )"
    return [
        (regex.compile(rf"(?i){before}(?:the (?=day))?{form}{after}"), forms[form])
        for form in sorted(forms, key=len, reverse=True)
    ]


def _date(year: str, month: int, day: int) -> date | None:
    century = 0 if len(year) > 2 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
    try:
        return date(century + int(year), month, day)
    except ValueError:
        return None


def _dated(start: int, end: int, year: str | None, months: set[int], day: int) -> _Written:
    if year is None:
        return _Written(start, end, month_and_day=(min(months), day) if len(months) == 1 else None)
    readings = {str(month): value for month in sorted(months) if (value := _date(year, month, day))}
    return _Written(start, end, readings if int(year) < 2400 else {})


def _numeric_readings(match: regex.Match[str], first: str) -> dict[str, date]:
    middle, last = match["b"], match["c"]
    parts = {"DMY": (last, middle, first), "MDY": (last, first, middle), "YMD": (first, middle, last)}
    is_version = match["mark"] == "." and len(last) == 1 and len(first) < 4
    return {
        order: value
        for order, (year, month, day) in parts.items()
        if len(year) > 1 and len(month) < 3 and len(day) < 3 and not is_version
        if (value := _date(year, int(month), int(day))) and 1000 < value.year < 2400
    }
