"""A reviewed document, ready to be learned from."""

from dataclasses import dataclass
from typing import Any

from .evidence import Evidence
from .fields import Field
from .locating import Due
from .states import States
from .words import Words


@dataclass(eq=False)
class Example:
    evidence: Evidence
    data: Any
    dues: list[Due]

    @property
    def words(self) -> Words:
        return self.evidence.words

    @property
    def states(self) -> States:
        return self.evidence.states

    def dues_of(self, field: Field) -> list[Due]:
        return [due for due in self.dues if due.field is field]

    def words_of_item(self, due: Due) -> list[int]:
        """Those of the values that stand in one item with this one."""
        item = due.path[: -len(due.field.path)]
        others = [each for each in self.dues if each.places and each.path[: len(item)] == item]
        return [word for each in others for word in self.words.within(each.places[0])]
