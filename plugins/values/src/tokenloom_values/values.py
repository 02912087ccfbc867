from decimal import DefaultContext, localcontext
from functools import cached_property
from typing import Any

from .conventions import Conventions
from .dates import Dates
from .document import Document, blanked
from .mentions import Mention
from .numbers import Numbers
from .times import find_times, with_times

_KINDS = ("integer", "number", "decimal", "date", "time", "date-time")


class Values:
    """The values of a whole document, all of which is evidence for how each is read."""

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


def _data(kind: str, reading: Any) -> Any:
    if kind == "decimal":
        return format(reading, "f")
    if kind in ("integer", "number"):
        return int(reading) if kind == "integer" and reading == int(reading) else float(reading)
    return reading.isoformat()
