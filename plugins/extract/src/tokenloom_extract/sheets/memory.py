"""What a table held when it was written: a line of JSON for each row, and a last one about the whole.

A table that stayed open is saved over a newer one, so the rows of earlier editions are kept too.
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from ..records import key_for, read_records, stored
from .layout import Row, Sheet

EDITION_LENGTH = 6
_EDITIONS = 10


class Memory(BaseModel):
    version: Literal[3] = 3
    sheets: dict[str, Sheet] = {}
    editions: dict[str, dict[str, str | None]] = {}
    """The digests of each one's files, by sheet. It is named after the digest of the records it showed."""
    path: Path = Field(Path(), exclude=True)

    @classmethod
    def at(cls, path: Path) -> "Memory":
        """It has no editions if its file is missing or damaged."""
        if not path.exists():
            return cls()
        with path.open("rb") as file:
            memory = stored(cls, b"".join(deque(file, maxlen=1)), path) or cls()
        return memory.model_copy(update={"path": path})

    @property
    def latest(self) -> str:
        return next(reversed(self.editions), "")

    def rows(self, sheet: str, edition: str) -> list[Row]:
        return [row for row in self._rows() if row.sheet == sheet and edition in row.editions]

    def shown(self) -> Iterator[Row]:
        """Those of the latest edition, each with that after its key."""
        for row in self._rows():
            if self.latest in row.editions and not row.deleted:
                row.cells |= {self.sheets[row.sheet].key: f"{row.key}.{self.latest}"} if row.key else {}
                yield row

    def next(self, edition: str, sheets: dict[str, Sheet], rows: Iterable[Row], path: Path) -> "Memory":
        """Writes a new edition's rows, and the earlier ones. `finish` then adds its files' digests."""
        # The rows of another class could not be told by these sheets.
        known = [*self.editions.items()] if _values(self.sheets) == _values(sheets) else []
        kept = dict([each for each in known if each[0] != edition][1 - _EDITIONS :])
        earlier = {_content(row): row.editions for row in self._rows() if row.key}
        with path.open("w", encoding="utf-8") as file:

            def store(row: Row, old: list[str], *new: str) -> None:
                if editions := [*filter(kept.__contains__, old), *new]:
                    print(json.dumps(vars(row) | {"editions": editions}), file=file)

            for row in rows:
                store(row, earlier.pop(_content(row), []), edition)
            for row in self._rows():
                if not row.key or _content(row) in earlier:
                    store(row, row.editions)
        return Memory(sheets=sheets, editions=kept | {edition: {}}, path=path)

    def finish(self, digests: dict[str, str | None]) -> None:
        self.editions[self.latest] = digests
        with self.path.open("a", encoding="utf-8") as file:
            print(self.model_dump_json(), file=file)

    def _rows(self) -> Iterator[Row]:
        return (Row(**line) for line in (read_records(self.path) if self.editions else ()) if "cells" in line)


def _content(row: Row) -> str:
    return key_for(vars(row) | {"editions": []})


def _values(sheets: dict[str, Sheet]) -> dict[str, object]:
    return {name: sheet.values for name, sheet in sheets.items()}
