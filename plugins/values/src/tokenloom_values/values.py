from decimal import DefaultContext, localcontext
from functools import cached_property
from typing import Any

import regex

from .conventions import Conventions
from .dates import Dates
from .document import CURRENCY, Document, blanked
from .mentions import Mention
from .numbers import Numbers
from .times import find_times, with_times

_KINDS = ("integer", "number", "decimal", "date", "time", "date-time")


class Values:
    """The numbers, dates and times of a text, all of which is evidence for how each is read.

    Each is read whole or not at all, and without a language model. These forms are read:

    - Digits, in any script: `1.234,50`, `1 250 000`, `12,34,567`, `1'234.50`, `12,-`, `12€50`, `1.5e6`, `2½`,
      `2 1/2`, also beside a unit, as in `2x` and `19%`.
    - Signs: `-€ 12,50`, `63.40-`, `(120.00)`, `minus 5`. `100.00 CR`, and `- 2,00` alone in a cell, are
      negative with a note. `(380)` is negative only beside other accounting brackets. The hyphen in `3-5`,
      `Tea - 4.50` or `KX-4471` is no sign.
    - Scales: `$2.5 million`, `450k`, `€5m`, `2,5 Mio.`, `3 लाख`, `1億2000万`. Without a currency, `5m` is 5.
      `12B` and `5 mil` give nothing unless a currency or the language settles them.
    - Words: `two hundred and five`, `half a million`, in English, Spanish, Hindi, Russian and Ukrainian, and
      CJK numerals.
    - Dates: `25/12/2018`, `3. März 2026`, `3 Aug '27`, `2027年3月4日`, `14 March`, `tomorrow`, `in 3 days`. A
      date may wrap over one line end.
    - Times: `3:30 PM`, `15h30`, `noon`, `half past three`, `下午3:07`, `10:00 UTC+2`, `10:00 EST`,
      but no lone `15.07`. Zones are kept as offsets. A "date-time" also takes a plain date, at midnight.
    - Ranges: `March 3-5, 2027`, `2:30-4:00 pm` and `$2-3 million` give each end, with the shared parts
      applied.

    Nothing is found in a code such as `1TB100A4` or `1.2.3`, or in a date that does not exist, and no piece
    of a date or a time is a number.

    A tab or a line end never joins digits. A plain space may, so `Tea 2 150.00` is decided by the row's
    arithmetic or by how the text groups its other numbers. If nothing decides, it gives 2, 150.00 and
    2150.00. No other mentions overlap.

    The first call loads the language data of Babel, dateparser and number-parser. After that, time is linear
    in the text's length.
    """

    def __init__(self, text: str, conventions: Conventions) -> None:
        self._document = Document(text, conventions)
        self._found: dict[str, list[Mention]] = {}

    def find(self, kind: str) -> list[Mention]:
        """Every "integer", "number", "decimal", "date", "time" or "date-time", sorted by start."""
        if kind not in _KINDS:
            raise ValueError(f"kind must be one of {', '.join(_KINDS)} (got {kind!r})")
        if kind not in self._found:
            mentions = filter(None, (self._as_data(kind, mention) for mention in self._read(kind)))
            self._found[kind] = sorted(mentions, key=lambda mention: mention[:2])
        return self._found[kind]

    def _read(self, kind: str) -> list[Mention]:
        if kind == "date":
            return self._dates.mentions
        if kind == "time":
            return self._times
        if kind == "date-time":
            return list(with_times(self._document, self._dates.mentions, self._times))
        return self._numbers

    @cached_property
    def _dates(self) -> Dates:
        return Dates(self._document)

    @cached_property
    def _times(self) -> list[Mention]:
        return find_times(self._document, self._dates.spans)

    @cached_property
    def _numbers(self) -> list[Mention]:
        spans = [*self._dates.spans, *(time[:2] for time in self._times)]
        # No digit of a long number may be rounded away.
        with localcontext(DefaultContext, prec=100):
            return Numbers(self._document, blanked(self._document.text, spans)).mentions()

    def _as_data(self, kind: str, mention: Mention) -> Mention | None:
        readings = [each for each in (mention.value, mention.rival) if each is not None]
        if kind == "integer":
            readings.sort(key=lambda number: number != int(number))
        if not readings or (kind == "integer" and readings[0] != int(readings[0])):
            return None
        value, rival, *_ = *(_data(kind, reading) for reading in readings), None
        return Mention(*self._document.place(*mention[:2]), value, rival, mention.option, mention.note)


def is_currency(text: str) -> bool:
    """Whether the text is only a currency's sign or code, or "dollars", "euros" or "pounds"."""
    return regex.fullmatch(rf"{CURRENCY}|(?i:dollar|euro|pound)s?", text) is not None


def _data(kind: str, reading: Any) -> Any:
    if kind == "decimal":
        return format(reading, "f")
    if kind in ("integer", "number"):
        return int(reading) if kind == "integer" and reading == int(reading) else float(reading)
    return reading.isoformat()
