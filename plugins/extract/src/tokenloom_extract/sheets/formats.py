"""What each format of a table supplies."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from .layout import Row, Sheet


class Unreadable(NamedTuple):
    """A cell whose value cannot be known."""

    reason: str


class Grid(NamedTuple):
    """A sheet as it was found."""

    rows: list[list[Any]]
    is_typed: bool = False
    """Whether its texts are known to be texts, so that no spreadsheet has rewritten them."""
    decimal_mark: str | None = None


class TableFormat(Protocol):
    def files(self, sheets: Iterable[str]) -> dict[str, Path]:
        """The file of each sheet, by the sheet's name."""

    def write(self, sheets: Iterable[Sheet], rows: Iterable[tuple[str, Row]], to: Mapping[str, Path]) -> None:
        """`to` has the files to write, in place of `files`."""

    def read(self, sheet: Sheet) -> Grid | None:
        """None if the sheet is not there, or cannot be read."""

    def shown(self, cell: Any, kind: str) -> Any:
        """What `read` gives for a cell that nobody has touched."""
