"""Labelled texts and documents for extraction, and how values are compared.

The weights are fitted on the part `fit`. The part `judge` has other documents and, where a set has them,
other services, domains or jobs.
"""

import datetime
import json
import lzma
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from harness import corpus
from pydantic import create_model

DATA = Path(__file__).with_name("extraction_data")
# The others have 100 values to judge by.
_FITTED_INVOICES = {"02.pdf", "10.pdf", "14.pdf", "18.pdf"}
_LINE = {"description": str, "quantity": Decimal, "amount": Decimal}
_INVOICE = {"number": str, "date": datetime.date, "seller": str, "buyer": str, "total": Decimal}
_RECEIPT = {"company": str, "address": str, "date": datetime.date, "total": Decimal}
_MORE = {
    **dict.fromkeys(["subtotal", "tax", "cash", "change"], Decimal),
    **dict.fromkeys(["phone", "cashier", "receipt_number", "order_number", "customer_number"], str),
    **{"seller_address": str, "buyer_address": str, "time": datetime.time, "due_date": datetime.date},
}


class Case(NamedTuple):
    source: str | Path
    shape: Any
    expect: dict[str, Any]
    scored: Callable[[str], bool] = lambda name: True
    """Given a value's field, such as `lines.amount`."""


def shape_of(title: str, fields: dict[str, Any]) -> Any:
    """Every field is optional. A list of a dict is a list of objects."""
    members = {}
    for name, kind in fields.items():
        if isinstance(kind, list):
            members[name] = (list[shape_of("Item", kind[0]) if isinstance(kind[0], dict) else kind[0]], [])
        else:
            members[name] = (kind | None, None)
    return create_model(title, **members)


def rows_of(path: Path) -> list[dict[str, Any]]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def every_third(rows: list[Any], part: str) -> list[Any]:
    return [row for number, row in enumerate(rows) if (number % 3 == 2) == (part == "judge")]


def by_group(rows: list[dict[str, Any]], key: str, part: str) -> list[dict[str, Any]]:
    groups = every_third(sorted({row[key] for row in rows}), part)
    return [row for row in rows if row[key] in groups]


def spread(rows: list[Any], count: int | None) -> list[Any]:
    count = min(count or len(rows), len(rows))
    return [rows[number * len(rows) // count] for number in range(count)]


def snips(part: str) -> Iterator[Case]:
    for number, row in enumerate(rows_of(corpus() / "answers/snips.jsonl")):
        if (number % 2 == 0) == (part == "fit"):
            yield Case(row["text"], shape_of("Request", dict.fromkeys(row["fields"], str)), row["expect"])


def services(part: str) -> Iterator[Case]:
    """Services of one domain, such as `Hotels_1` and `Hotels_2`, stay in one part."""
    rows = [
        row | {"domain": row["intent"].split("_")[0]} for row in rows_of(corpus() / "answers/sgd.jsonl.xz")
    ]
    for number, row in enumerate(spread(by_group(rows, "domain", part), 140 if part == "fit" else 80)):
        fields = {
            name: {"type": "string"} | ({"description": about} if number % 2 else {})
            for name, about in row["fields"].items()
        }
        yield Case(row["text"], {"type": "object", "properties": fields}, row["expect"])


def invoices(part: str) -> Iterator[Case]:
    shape = shape_of("Invoice", _INVOICE | {"lines": [_LINE]})
    scored = {"number", "date", "total", "lines.amount"}.__contains__
    for row in rows_of(corpus() / "invoices/invoices.jsonl"):
        if (row["file"] in _FITTED_INVOICES) == (part == "fit"):
            yield Case(corpus() / "invoices" / row["file"], shape, row["expect"], scored)


def written_invoices(part: str) -> Iterator[Case]:
    rows = [row for row in rows_of(DATA / "documents.jsonl") if row["kind"] == "invoice"]
    for number, row in enumerate(every_third(rows, part)):
        more = [
            "subtotal",
            "tax",
            "due_date",
            "order_number",
            "customer_number",
            "seller_address",
            "buyer_address",
        ]
        line, expect = dict(_LINE), row["expect"] | row["more"]
        if number % 2:
            line["unit_price"] = Decimal
            prices = zip(expect["lines"], expect["unit_prices"], strict=True)
            expect["lines"] = [each | {"unit_price": price} for each, price in prices]
        yield _labelled(row, "Invoice", _INVOICE | {"lines": [line]}, more if number % 4 else [], expect)


def receipts(part: str) -> Iterator[Case]:
    """Those that are fitted on are asked for more fields, so that the weights do not suit four alone."""
    more = ["subtotal", "tax", "cash", "change", "phone", "cashier", "receipt_number", "time"]
    items = {"items": [{"name": str, "quantity": Decimal, "amount": Decimal}]}
    rows = rows_of(DATA / "receipts.jsonl")
    for number, row in enumerate(every_third(rows[:-2], part) + rows[-2:] * (part == "judge")):
        extra = number % 3 if part == "fit" else 0
        yield _labelled(
            row,
            "Receipt",
            _RECEIPT | (items if extra == 1 else {}),
            more * (extra == 2),
            row["expect"] | row["more"],
        )


def names(part: str) -> Iterator[Case]:
    kinds = json.loads((DATA / "names.json").read_text("utf-8"))
    for row in spread(by_group(rows_of(DATA / "names.jsonl"), "domain", part), 50):
        yield Case(
            row["text"], shape_of("Names", {kind: [str] for kind in kinds[row["domain"]]}), row["expect"]
        )


def tables(part: str) -> Iterator[Case]:
    rows = [row for row in rows_of(DATA / "documents.jsonl") if "schema" in row] + rows_of(
        DATA / "tables.jsonl"
    )
    return _with_schemas(every_third(rows, part))


def lists(part: str) -> Iterator[Case]:
    return _with_schemas(every_third(rows_of(DATA / "lists.jsonl"), part))


def messages(part: str) -> Iterator[Case]:
    return _with_schemas(by_group(rows_of(DATA / "messages.jsonl"), "job", part))


def notes(part: str) -> Iterator[Case]:
    return _with_schemas(by_group(rows_of(DATA / "notes.jsonl"), "job", part))


def labels(part: str) -> Iterator[Case]:
    return _with_schemas(by_group(rows_of(DATA / "labels.jsonl"), "job", part))


SETS = {
    each.__name__: each
    for each in (
        snips,
        services,
        invoices,
        written_invoices,
        receipts,
        names,
        tables,
        lists,
        messages,
        notes,
        labels,
    )
}


def _with_schemas(rows: list[dict[str, Any]]) -> Iterator[Case]:
    return (Case(row["text"], row["schema"], row["expect"]) for row in rows)


def _labelled(
    row: dict[str, Any], title: str, fields: dict[str, Any], more: list[str], expect: dict[str, Any]
) -> Case:
    fields = fields | {name: _MORE[name] for name in more if name not in row["unclear"]}
    return Case(
        row["text"], shape_of(title, fields), {name: expect[name] for name in fields if name in expect}
    )


def folded(value: Any) -> Any:
    """Text is compared without case and line breaks, and a number by its value."""
    text = " ".join(str(value).casefold().split())
    digits = text.removeprefix("-").replace(".", "", 1)
    return Decimal(text) if digits.isascii() and digits.isdigit() else text


def values_of(data: Any, field: str = "", pointer: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each value with its pointer and its field. The order of a list does not count."""
    if isinstance(data, dict):
        for name, part in data.items():
            yield from values_of(part, f"{field}.{name}".removeprefix("."), f"{pointer}/{name}")
    elif isinstance(data, list):
        for number, part in enumerate(data):
            yield from values_of(part, field, f"{pointer}/{number}")
    elif data not in (None, ""):
        yield pointer, field, folded(data)


def marks(case: Case, data: Any) -> tuple[dict[str, bool], Counter[tuple[str, Any]]]:
    """Whether each value is right, by its pointer, and the due values that are missing."""
    due = Counter((field, value) for _, field, value in values_of(case.expect) if case.scored(field))
    marked = {}
    for pointer, field, value in values_of(data):
        if case.scored(field):
            marked[pointer] = due[field, value] > 0
            due[field, value] -= marked[pointer]
    return marked, +due
