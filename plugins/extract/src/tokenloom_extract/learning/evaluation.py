"""Precision and recall against reviewed values, and how many values can go unchecked."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import tokenloom

from ..parts import part_of
from ..shapes import Node, Path
from .fields import key_of, name_of

WANTED_PRECISION = 0.98
_Z = 1.96


class Mark(NamedTuple):
    """The verdict on one value, or on one that is absent."""

    field: str
    is_given: bool
    is_due: bool
    is_right: bool
    confidence: float | None
    """None for an item that was left out, since no confidence speaks of it."""


@dataclass(frozen=True)
class Figures:
    """A figure with nothing to count is None. The intervals are of 95%."""

    right: int
    given: int
    due: int
    f1: float | None
    precision: float | None
    recall: float | None
    precision_interval: tuple[float, float] | None
    recall_interval: tuple[float, float] | None


@dataclass(frozen=True)
class Evaluation(Figures):
    """What `evaluate` gives. Printed, it is a table.

    `f1`, `precision` and `recall` are over all values: `right` of those that were `given`, and of those that
    were `due`. Text is compared without case and line breaks, and list items are paired in any order.
    `precision_interval` and `recall_interval` are Wilson intervals of 95%, widened where mistakes come in the
    same documents. A figure with nothing to count is None.
    """

    documents: int
    fields: Mapping[str, Figures]
    """The same figures for each field, by names such as `lines.amount`."""
    wanted_precision: float
    unchecked: float
    """The share of the given values that have a confidence of `threshold` or more."""
    threshold: float | None
    """From this confidence up, values had the wanted precision, even if one more document were half wrong."""

    @classmethod
    def of(cls, documents: Sequence[Sequence[Mark]], wanted_precision: float) -> "Evaluation":
        """Sums up the verdicts on each document's values. Users call `evaluate`."""
        names = dict.fromkeys(mark.field for marks in documents for mark in marks)
        fields = {
            name: _figures([[each for each in marks if each.field == name] for marks in documents])
            for name in names
        }
        values = (mark for marks in documents for mark in marks if mark.is_given)
        given = sorted(((mark.confidence or 0, mark.is_right) for mark in values), reverse=True)
        mistakes, count, threshold = 0, 0, None
        margin = max(len(given) / max(len(documents), 1) / 2, 1)
        for number, (confidence, is_right) in enumerate(given, start=1):
            mistakes += not is_right
            is_last = number == len(given) or given[number][0] < confidence
            if is_last and (mistakes + margin) / (number + margin) <= 1 - wanted_precision + 1e-9:
                count, threshold = number, confidence
        whole = vars(_figures(documents))
        return cls(
            **whole,
            documents=len(documents),
            fields=fields,
            wanted_precision=wanted_precision,
            unchecked=count / max(len(given), 1),
            threshold=threshold,
        )

    def as_data(self) -> dict[str, Any]:
        """As `tokenloom evaluate --json` prints it."""
        return asdict(self)

    def __str__(self) -> str:
        rows = [["field", "due", "F1", "precision (95% interval)", "recall (95% interval)"]]
        for name, each in [*self.fields.items(), (f"all, in {self.documents} documents", self)]:
            shares = (
                _shown(each.precision, each.precision_interval),
                _shown(each.recall, each.recall_interval),
            )
            rows.append([name, str(each.due), _shown(each.f1, None), *shares])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        advice = "check every value: the reviewed ones show no safe confidence"
        if self.threshold is not None:
            least = math.floor(self.threshold * 1000) / 1000
            advice = (
                f"{self.unchecked:.0%} of the values can go unchecked: those with a confidence from {least}"
            )
        return "\n".join([*lines, f"For a precision of {100 * self.wanted_precision:g}%, {advice}."])


def marks_of(
    node: Node, given: Any, due: Any, confidence: Mapping[str, float], path: Path = ()
) -> Iterator[Mark]:
    """`path` is that of the given value. Items are paired by what they share, in any order."""
    if node.members:
        for name, member in node.members.items():
            ours, theirs = part_of(given, (name,)), part_of(due, (name,))
            yield from marks_of(member, ours, theirs, confidence, (*path, name))
    elif node.item and (given or due):
        for number, item, twin in _paired(node.item, given or [], due or []):
            yield from marks_of(node.item, item, twin, confidence, (*path, number))
    else:
        given, due = (None, None) if node.item else (given, due)
        is_right = given is due if None in (given, due) else key_of(node, given) == key_of(node, due)
        if not (node.item and node.item.members):
            chance = confidence.get(tokenloom.kit.json_pointer(path))
            yield Mark(name_of(path), given is not None, due is not None, is_right, chance)


def _paired(item: Node, given: list[Any], due: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    def keys(data: Any) -> list[tuple[Node, str]]:
        values = ((node, part_of(data, path)) for path, node in item.parts())
        return [(node, key_of(node, value)) for node, value in values if value is not None]

    holders = defaultdict(list)
    for number, each in enumerate(due):
        for key in keys(each):
            holders[key].append(number)
    shared = Counter(
        (ours, theirs) for ours, each in enumerate(given) for key in keys(each) for theirs in holders[key]
    )
    twins, free = dict[int, Any](), dict(enumerate(due))
    for ours, theirs in sorted(shared, key=lambda pair: (-shared[pair], abs(pair[0] - pair[1]))):
        if ours not in twins and theirs in free:
            twins[ours] = free.pop(theirs)
    yield from ((number, each, twins.get(number)) for number, each in enumerate(given))
    yield from ((-1, None, each) for each in free.values())


def _figures(documents: Sequence[Sequence[Mark]]) -> Figures:
    right = [sum(each.is_given and each.is_right for each in marks) for marks in documents]
    given = [sum(each.is_given for each in marks) for marks in documents]
    due = [sum(each.is_due for each in marks) for marks in documents]
    hits, said, wanted = sum(right), sum(given), sum(due)
    f1, precision, recall = (hits / count if count else None for count in ((said + wanted) / 2, said, wanted))
    return Figures(hits, said, wanted, f1, precision, recall, _interval(right, given), _interval(right, due))


def _interval(hits: Sequence[int], counts: Sequence[int]) -> tuple[float, float] | None:
    """Wilson's. Values of one document tend to be wrong together, and then count as fewer."""
    if not (total := sum(counts)):
        return None
    share = sum(hits) / total
    scatter = sum((hit - share * count) ** 2 for hit, count in zip(hits, counts, strict=True))
    size = min(total**2 * share * (1 - share) / scatter, total) if scatter else sum(map(bool, counts))
    middle = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    reach = _Z * math.sqrt(share * (1 - share) / size + (_Z / (2 * size)) ** 2) / (1 + _Z**2 / size)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)


def _shown(share: float | None, interval: tuple[float, float] | None) -> str:
    bounds = f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    return "-" if share is None else f"{share:.2f}{bounds}"
