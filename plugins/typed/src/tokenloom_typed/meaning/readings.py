"""What a value, as people write it, may be in JSON."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import tokenloom
import tokenloom_values as values

if TYPE_CHECKING:
    from tokenloom_values import Mention

_EVIDENCE = 8000
"""How many of the prompt's last characters may settle a day's place or a decimal mark."""
_MOST_ALIKE = 16
_NUMERAL = re.compile(
    r"(?<![\w.,])(?:[(\u2212\u2013-][^\w\n]{0,2})?(\.?\d+(?:[.,'\u2019 \u00a0\u202f]\d+)*)"
    r"(?:[)-]| ?(?:[kKmM]\b|bn|thousand|million|billion|Mio|Mrd|lakh|crore))?"
)
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]*)")
_USUAL = re.compile(r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d{1,2}|\.\d{4,})?")


class Reading(NamedTuple):
    text: str
    """As JSON, or bare for a format that has no quotes."""
    doubt: str | None = None


class Reader:
    """Reads what the model wrote, with its prompt as evidence."""

    def __init__(self, context: tokenloom.SequenceContext) -> None:
        self._pieces, self._tokens = context.vocab.pieces, context.prompt

    @cached_property
    def prompt(self) -> str:
        return b"".join([self._pieces[token] for token in self._tokens]).decode(errors="replace")

    @cached_property
    def evidence(self) -> str:
        return self.prompt[-_EVIDENCE:]

    def numbers(self, written: str) -> Iterator[Reading]:
        # The usual case, which needs none of the language data.
        if _WHOLE.fullmatch(written):
            yield Reading(written)
        if found := _only(self._mentions(written, "decimal")):
            number = Decimal(found.value)
            for text in (found.value, *([str(int(number))] if number == int(number) else [])):
                yield from (Reading(each, _doubt(found)) for each in (text, f'"{text}"'))

    def moments(self, written: str) -> Iterator[Reading]:
        for found in self._moments(written):
            # JSON Schema's times need a zone, which a class's do not.
            for text in (found.value, f"{found.value}Z"):
                yield from (Reading(each, _doubt(found)) for each in (f'"{text}"', text))

    def readings(self, written: str) -> Iterator[Reading]:
        """In order of preference. The grammar takes the first that it can."""
        yield Reading(json.dumps(written, ensure_ascii=False))
        yield from self.numbers(written)
        yield from self.moments(written)
        # Such as "unknown". The grammar alone would make a value up.
        if not any(map(str.isdigit, written)):
            yield Reading("null")

    def values_in(self, written: str, kind: str) -> Iterator[str]:
        """Each reading of what the text has of a kind, or else is a part of in the prompt."""
        for found in self._mentions(written, kind) or self._mentions_around(written, kind):
            yield from filter(None, (found.value, found.rival))

    def amount(self, written: str) -> str | None:
        """The number, if the text has nothing else but a currency, and only one reading."""
        found = _only(self._mentions(written, "decimal"))
        if found is None or _doubt(found):
            return None
        rest = (written[: found.start] + written[found.end :]).strip()
        return found.value if not rest or values.is_currency(rest) else None

    def has_longer(self, start: bytes) -> bool:
        """Whether a numeral of the prompt starts so. A last separator must have a digit after it."""
        text = start.decode(errors="replace")
        pattern = r"(?<![\d.,])" + re.escape(text) + (r"\d" if text.endswith((",", ".")) else "")
        return text in self.prompt and re.search(pattern, self.prompt) is not None

    def is_misread(self, number: str) -> bool:
        """Whether the prompt has these digits only in numerals that mean something else, as 2.5 million."""
        digits, value, alike = _significant(number), Decimal(number), []
        for numeral, significant in self._numerals if digits else ():
            if significant.startswith(digits):
                is_usual = _USUAL.fullmatch(numeral[0])
                if is_usual and Decimal(numeral[0].replace(",", "")) == value:
                    return False
                if not is_usual or "," in numeral[0]:
                    alike.append(self.prompt[max(numeral.start() - 4, 0) : numeral.end() + 4])
        meant = [Decimal(each.value) for text in alike[:_MOST_ALIKE] for each in _find(text, "decimal", "en")]
        return bool(meant) and value not in meant

    def face_in_other_half(self, clock: str) -> str | None:
        """For 05:30, the prompt's "5:30" if it has that only with PM."""
        hour, minute = int(clock[:2]), clock[3:]
        face = rf"{hour}(?:[:.]{minute}){'?' * (minute == '00')}"
        found = re.findall(rf"(?i)(?<![\d:.])0?({face}) ?([ap])\.?m\b", self.evidence) if hour <= 12 else []
        halves = {half.lower() for _, half in found}
        return found[0][0] if halves == {"a" if hour == 12 else "p"} else None

    @cached_property
    def _evidence_values(self) -> "values.Values":
        return values.Values(self.evidence, values.Conventions(languages=()))

    @cached_property
    def _numerals(self) -> list[tuple[re.Match[str], str]]:
        return [(numeral, _significant(numeral[1])) for numeral in _NUMERAL.finditer(self.prompt)]

    def _moments(self, written: str) -> "Iterator[Mention]":
        for read in (self._mentions, self._mentions_around):
            moment = _only(read(written, "date-time"))
            is_day = moment and moment.value.endswith("T00:00:00") and not _find(written, "time", "en")
            if moment and not is_day:
                yield moment
            yield from filter(None, (_only(read(written, kind)) for kind in ("date", "time")))
            if moment and is_day:
                yield self._with_its_time(moment)

    def _with_its_time(self, day: "Mention") -> "Mention":
        """The grammar wants a time that the model left out. The prompt may have just one for that day."""
        mentions = self._evidence_values.find("date-time")
        moments = {each.value: each for each in mentions if each.value[:10] == day.value[:10]}
        if len(moments) == 1 and day.value not in moments:
            return moments.popitem()[1]
        return day._replace(note=day.note or "it has no time, so midnight is assumed")

    def _mentions(self, written: str, kind: str) -> "list[Mention]":
        # Finding a text's language takes a second and 100 MB at first, so English is tried before that.
        found = (any(map(str.isalpha, written)) and _find(written, kind, "en")) or _find(written, kind)
        if not any(map(_doubt, found)):
            return found
        evidence = f"{self.evidence}\n\n"
        size, both = len(evidence), _find(evidence + written, kind)
        known = {each.value for each in both if each.start < size and not _doubt(each)}
        own = (each for each in both if each.start >= size)
        return [_settled(each, known)._replace(start=each.start - size, end=each.end - size) for each in own]

    def _mentions_around(self, written: str, kind: str) -> "list[Mention]":
        """The prompt's values of which the model wrote only a part, as "21st" of "21st of March 2027"."""
        evidence, part = self.evidence, re.compile(rf"(?<!\w){re.escape(written)}(?!\w)")
        mentions = self._evidence_values.find(kind) if written and part.search(evidence) else ()
        found = {each.value: each for each in mentions if part.search(evidence[each.start : each.end])}
        return list(found.values())


def _only(mentions: "list[Mention]") -> "Mention | None":
    return mentions[0] if len(mentions) == 1 else None


def _settled(mention: "Mention", known: set[str]) -> "Mention":
    """Of two readings, the one that the prompt has in another form."""
    if mention.rival is not None and len(meant := known & {mention.value, mention.rival}) == 1:
        return mention._replace(value=meant.pop(), rival=None)
    return mention


def _find(text: str, kind: str, *languages: str) -> "list[Mention]":
    return values.Values(text, values.Conventions(languages=languages)).find(kind)


def _significant(numeral: str) -> str:
    return re.sub(r"\D", "", numeral).strip("0")


def _doubt(mention: "Mention") -> str | None:
    return mention.note if mention.rival is None else f"it may also mean {mention.rival}"
