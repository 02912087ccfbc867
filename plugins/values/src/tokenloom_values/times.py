"""Times of day, and the dates that they stand beside."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta, timezone
from functools import lru_cache
from itertools import pairwise

import regex
from dateparser.timezones import timezone_info_list  # type: ignore[import-untyped]

from . import locales
from .document import BLANK, RANGE, UNSPACED, WORD, Document, blanked
from .mentions import Mention

_OFFSETS: dict[str, int] = dict(timezone_info_list[1]["timezones"])
# Most of the library's other names are words, are out of use, or mean several zones.
_NAME = r"(?-i:[ECMP][SD]T|AK[SD]T|[CEW]ES?T|MES?Z|[BHJK]ST|MSK|A[CEW][SD]T|NZ[SD]T|SGT|HKT|MYT|SAST|WIB|Z)"
_UTC = locales.any_of(locales.names_of_utc())
_ZONE_END = rf"(?![^\W{UNSPACED}])"
_OFFSET = r"[-+−–](?:0\d|1[0-4]):?(?:00|30|45)(?![\d:]|[.,]\d|\s?[ap]\.?m\b)"
_ZONE = (
    rf"(?:\s?\(?(?P<zone>(?:UTC|GMT)(?: ?[-+−–](?:1[0-4]|0?\d)(?::?[0-5]\d)?)?"
    rf"|{_NAME}|(?-i:{_UTC})){_ZONE_END}(?:(?<=\(\S+)\))?"
    # A hyphen before 11:00 makes a range, except in a timestamp.
    rf"|(?:\s(?![-–]1[1-4]:)|(?=\+|.\d{{4}})|(?<=T[\d:.]+|:\d\d:[\d.]+))(?P<zone>{_OFFSET}))"
)
_UNREAD_ZONE = regex.compile(r"\s\(?(?:(?:[AIS]ST|[ECMP]T)\b|(?:\p{Lu}\p{Ll}+ ){1,3}Time\b|Eastern|Pacific)")
_MINUTES_BEFORE = regex.compile(r"(?ri)\b(?:past|(?:quarter|minutes|five|ten|twenty) (?:to|after|before)) ")
_HOURS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_HOUR_WORD = rf"\b(?-i:{'|'.join(f'{hour}|{hour.title()}|{hour.upper()}' for hour in _HOURS)})\b"
_PARTS = {"half past": 30, "quarter past": 15, "quarter to": -15}
_LINK = regex.compile(rf"(?i)\s?{RANGE}\s?")
_JOINT = regex.compile(
    rf"T|(?:[\s.,،@|(/)–-]{{0,6}}(?!{RANGE}\b)(?:(?P<word>{WORD})|Time ?:|TIME ?:)){{0,3}}"
    rf"[\s.,،@|(/)–-]{{0,12}}"
)
_UNREAD_TIME = regex.compile(r"[.,]? (?:[01]?\d|2[0-3])(?:\.[0-5]\d\b(?! ?\p{Sc})| นาฬิกา)")


@lru_cache(maxsize=64)
def _form(languages: tuple[str, ...]) -> tuple[regex.Pattern[str], locales.Table]:
    foreign = {
        word: hours for word, hours in locales.day_periods(locales.COMMON).items() if not word.isascii()
    }
    periods = {**foreign, **locales.day_periods(("en",)), **locales.day_periods(languages)}
    periods |= {f"this {part}": periods[f"in the {part}"] for part in ("morning", "afternoon", "evening")}
    periods["tonight"] = {*range(17, 24), 0, 1, 2}
    leading = {word for word in periods if regex.match(r"[\p{Han}\p{Hangul}\p{Devanagari}]|ö[ös]$", word)}
    trailing = locales.any_of(word for word in periods if not regex.match(rf"[{UNSPACED}]|[ap]\W*m$", word))
    trailing = trailing.replace(" ", r"\s")
    # In German, "am" is "on".
    meridiem = rf"{'(?!(?-i:am))' * ('de' in languages)}[ap](?:\.\s?)?m\b(?:(?<=\.\s?m)\.)?"
    period = rf"\s?(?P<period>{meridiem}|(?:{trailing})(?![\p{{L}}\p{{M}}])(?:(?<=\.\p{{L}})\.)?)"
    has_dots = any("." in locales.cldr(language).time_formats["short"].pattern for language in languages)
    hour, minute, second = r"(?P<hour>\d\d?)", r"(?P<minute>\d\d)", r"(?P<second>\d\d)"
    loose = rf"{hour}(?:[.:]{minute})?"
    said = rf"(?P<hour>\d\d?(?![.,:]?\d)|{_HOUR_WORD})(?: o'clock)?"
    forms = (
        rf"(?P<part>(?:half|quarter) past) {said}(?:{period})?",
        # Without a time of day, sales rose in the third quarter to 12 million.
        rf"(?P<part>quarter to) {said}{period}",
        rf"(?<!{_HOUR_WORD}[ -]|ty[ -]|\boh )(?=\p{{L}}){said}{period}",
        rf"{hour}:{minute}(?::{second}(?:[.,](?P<fraction>\d{{1,9}}))?)?(?![:.]?\d|,\d++(?!:))"
        rf"(?:{period}|\s(?:Uhr|ч\.))?",
        rf"{loose}(?=\s?[ap]|(?<!\.\d\d)\s\w+\s\w){period}",
        rf"{loose}\s?(?:Uhr\b|o'clock{period})",
        rf"(?P<is_bare>){loose}(?=\s?{RANGE}\s?\d\d?(?:[.:]\d\d)?\s?(?:[ap]\.?m|Uhr)\b)",
        rf"{hour}(?:h|{'[ ]h[ ]' if 'fr' in languages else 'h'}){minute}\b(?!\s?m)|(?<=\bà ){hour} ?h\b",
        rf"{hour}[時时点點시](?![間间간])"
        r"(?: ?(?P<minute>\d\d?)[分분](?: ?(?P<second>\d\d?)[秒초])?|(?P<half> ?[半반]))?(?!\d)",
        rf"(?<={BLANK},? (?=[\d.]{{{5 if has_dots else 8}}})|\b(?:kl\.?|klo|pukul) )"
        rf"{hour}\.{minute}(?:\.{second})?(?![.,]?\d)",
        rf"{hour}\.{minute}\.{second}(?= (?:UTC|GMT|{_OFFSET}))",
        r"(?:12 )?(?P<name>noon|midday|midnight)\b",
    )
    lead = (
        rf"(?:(?<=^|\p{{Han}} ?|{BLANK} (?=[+UG]|-\d{{4}}))(?P<zone>(?:GMT)?{_OFFSET}|UTC) )?"
        rf"(?:(?P<period>{locales.any_of(leading)})\s?)?"
    )
    start = rf"(?<![^\W{UNSPACED}T]|\p{{L}}T|\d[.:]|(?<!:\d)\d,|[+\p{{Sc}}])"
    # Most places fail at their first character.
    first = rf"(?=[\d+−GU\P{{ASCII}}-]|noon|mid|half |quarter |{_HOUR_WORD})"
    return regex.compile(rf"(?i){first}{start}{lead}(?:{'|'.join(forms)}){_ZONE}?"), periods


def find_times(document: Document, date_spans: list[tuple[int, int]]) -> list[Mention]:
    """A value is a time, or `None` for what only has the form of one."""
    text = blanked(document.text, date_spans)
    form, periods = _form(document.languages)
    matches = list(form.finditer(text))
    hours = [_hour(match, periods) for match in matches]
    zones = [match["zone"] for match in matches]
    for index, (first, last) in enumerate(pairwise(matches)):
        begin, finish = hours[index], hours[index + 1]
        if begin is None or finish is None or not _LINK.fullmatch(text, first.end(), last.start()):
            continue
        zones[index] = zones[index] or zones[index + 1]
        zones[index + 1] = zones[index + 1] or zones[index]
        # The end without "pm" takes the half of the day that makes the range shortest.
        if last["period"] and _is_open(first):
            hours[index] = finish - (finish - begin) % 12 + 24 * ((finish - begin) % 12 > finish)
        elif first["period"] and _is_open(last):
            hours[index + 1] = (begin + (finish - begin) % 12) % 24
    found = []
    for match, hour, zone in zip(matches, hours, zones, strict=True):
        note = None
        if not zone and _UNREAD_ZONE.match(text, match.end()):
            note = f"the zone after {match[0]!r} has no single offset, and was left out"
        elif zone == "CST":
            note = f"the zone of {match[0]!r} was read as that of the central United States"
        is_part = _MINUTES_BEFORE.match(text, max(match.start() - 20, 0), match.start())
        found.append(Mention(*match.span(), None if is_part else _time(match, hour, zone), note=note))
    return found


def _number(hour: str) -> int:
    return int(hour) if hour.isdecimal() else _HOURS.index(hour.lower()) + 1


def _is_open(match: regex.Match[str]) -> bool:
    return not match["period"] and not match["name"] and 0 < _number(match["hour"]) <= 12


def _hour(match: regex.Match[str], periods: locales.Table) -> int | None:
    if match["name"]:
        return 0 if match["name"].lower() == "midnight" else 12
    hour, period = _number(match["hour"]), locales.key(match["period"] or "")
    if not period or hour > 12:
        return hour if hour < 24 else None
    covered = periods.get(regex.sub(r"^([ap])\W*m$", r"\1m", period), set())
    fitting = {hour % 12, hour % 12 + 12} & covered
    return fitting.pop() if len(fitting) == 1 else None


def _time(match: regex.Match[str], hour: int | None, zone: str | None) -> time | None:
    minute, second = int(match["minute"] or (30 if match["half"] else 0)), int(match["second"] or 0)
    if hour is None or minute > 59 or second > 59:
        return None
    if match["part"]:
        hour, minute = divmod((hour * 60 + _PARTS[match["part"].casefold()]) % 1440, 60)
    offset = None
    if zone and (shift := regex.search(r"([-+−–])(\d\d??):?(\d\d)?$", zone)):
        offset = (int(shift[2]) * 3600 + int(shift[3] or 0) * 60) * (1 if shift[1] == "+" else -1)
    elif zone:
        offset = _OFFSETS[zone] if regex.fullmatch(_NAME, zone) else 0
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    return time(
        hour, minute, second, microsecond, None if offset is None else timezone(timedelta(seconds=offset))
    )


def with_times(document: Document, dates: list[Mention], times: list[Mention]) -> Iterator[Mention]:
    """Each date with the time beside it, or else at midnight."""
    text, weekdays = document.text, locales.calendar_words("days", document.languages or locales.COMMON)
    parts = sorted([*dates, *times], key=lambda part: part.start)
    clocks = {part.start for part in times}
    used: set[int] = set()

    def is_joined(index: int, clock: int) -> bool:
        if not 0 <= clock < len(parts) or parts[clock].start not in clocks or clock in used:
            return False
        first, last = parts[min(index, clock)], parts[max(index, clock)]
        joint = last.start - first.end < 40 and _JOINT.fullmatch(text, first.end, last.start)
        words = joint.captures("word") if joint else ()
        return bool(joint) and all(
            (len(word) < 5 and not word.istitle()) or locales.key(word) in weekdays for word in words
        )

    def linked(clock: int, step: int) -> list[int]:
        other = clock + step
        if 0 <= other < len(parts) and parts[other].start in clocks:
            beyond = other + step
            if 0 <= beyond < len(parts) and parts[beyond].start not in clocks and is_joined(beyond, other):
                return []
            first, last = parts[min(clock, other)], parts[max(clock, other)]
            return [other] if _LINK.fullmatch(text, first.end, last.start) else []
        return []

    for index, day in enumerate(parts):
        if day.start in clocks:
            continue
        steps = [step for step in (1, -1) if is_joined(index, index + step)]
        if not steps:
            if not _UNREAD_TIME.match(text, day.end):
                yield _combined(day, day._replace(value=time()))
            continue
        # In a list of times and dates, a line holds its own pair.
        step = min(steps, key=lambda step: "\n" in text[_gap(day, parts[index + step])])
        clock = parts[index + step]
        used.add(index + step)
        if clock.value is None:
            continue
        yield _combined(day, clock)._replace(start=min(day.start, clock.start), end=max(day.end, clock.end))
        for other in (parts[each] for each in linked(index + step, step) if parts[each].value):
            is_overnight = step == 1 and other.value.hour < clock.value.hour
            yield _combined(day, other, timedelta(days=is_overnight and day.value.year < 9999))


def _gap(one: Mention, other: Mention) -> slice:
    return slice(min(one.end, other.end), max(one.start, other.start))


def _combined(day: Mention, clock: Mention, shift: timedelta = timedelta()) -> Mention:
    value, rival = (each and datetime.combine(each, clock.value) + shift for each in (day.value, day.rival))
    return Mention(clock.start, clock.end, value, rival, day.option, day.note or clock.note)
