"""What a kind of job supplies. Reading, resuming and Ray are the same for all kinds."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import tokenloom

from .records import Record
from .rows import Reading, Row

Answerer = Callable[[Iterable[Row | tokenloom.Error]], Iterator[Record | tokenloom.Error]]
"""Gives a record's fields or an error for each row, lazily and in order. An error passes through."""


class Task(Protocol):
    """It is pickled for Ray, so it holds options and no model."""

    @property
    def reading(self) -> Reading: ...

    def settings(self, registry: tokenloom.Registry) -> dict[str, Any]:
        """All that shapes a record. Leave out what is not given, so that later options change nothing."""

    def files(self, registry: tokenloom.Registry) -> Iterable[Any]:
        """Values that may name a file that the task reads. The output replaces none of them."""

    def start(self, model: tokenloom.Model) -> Answerer:
        """Runs once for each copy of the model. A mistake in the task should be raised here."""
