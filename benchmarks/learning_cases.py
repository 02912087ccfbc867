"""Jobs for learning: each has many labelled documents of one shape."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from extraction_cases import DATA, SETS, Case, by_group, every_third, rows_of, shape_of, spread
from harness import corpus


class Trial(NamedTuple):
    reviewed: list[Case]
    """In the order in which they are reviewed."""
    scored: list[Case]


def fitting_jobs() -> Iterator[list[Case]]:
    """None has a row of SNIPS, or a document that `TRIALS` scores."""
    services = _grouped(rows_of(corpus() / "answers/sgd.jsonl.xz"), "intent")
    richest = sorted(
        services, key=lambda name: -len({each for row in services[name] for each in row["expect"]})
    )
    domains = {name.split("_")[0]: name for name in reversed(richest) if len(services[name]) >= 50}
    for name in sorted(domains.values(), key=richest.index)[:8]:
        shape = shape_of("Request", dict.fromkeys(services[name][0]["fields"], str))
        yield [Case(row["text"], shape, row["expect"]) for row in spread(services[name], 45)]
    topics = sorted(name for name in services if name.endswith("_1") and len(services[name]) >= 30)
    for first in range(3):
        yield _topics({name[:-2].lower(): services[name] for name in topics[first::3][: 3 + first]})
    yield _receipts("fit")
    yield _tills()
    yield invoices(every_third(_invoice_rows(), "fit"))
    yield from list(_names("fit").values())[:3]
    for name in ("messages", "notes", "labels"):
        for rows in _grouped(rows_of(DATA / f"{name}.jsonl"), "job").values():
            yield [Case(row["text"], row["schema"], row["expect"]) for row in rows]


def snips() -> Iterator[Trial]:
    """Each service is a job of 40 rows. Five that no weights were fitted on are scored at a time."""
    for rows in _grouped(rows_of(corpus() / "answers/snips.jsonl"), "intent").values():
        shape = shape_of("Request", dict.fromkeys(rows[0]["fields"], str))
        cases = [Case(row["text"], shape, row["expect"]) for row in rows]
        yield from (_trial(cases, cases[2 * fold + 1 :: 8], fold) for fold in range(4))


def receipts() -> Iterator[Trial]:
    reviewed, scored = _receipts("fit"), _receipts("judge")
    scored = [case._replace(shape=reviewed[0].shape) for case in scored]
    return (_trial(reviewed, scored[fold::2], fold) for fold in range(2))


def pdfs() -> Iterator[Trial]:
    """Every field counts, the lines' descriptions too."""
    cases = invoices(rows_of(corpus() / "invoices/invoices.jsonl"))
    return (_trial(cases, cases[fold::3], fold) for fold in range(3))


def names() -> Iterator[Trial]:
    return (_trial(cases, cases[fold::5], fold) for cases in _names("judge").values() for fold in range(3))


def intents() -> Iterator[Trial]:
    """One label: which of the seven services of SNIPS a request is for."""
    rows = rows_of(corpus() / "answers/snips.jsonl")
    shape = shape_of("Request", {"intent": Literal[tuple(sorted({row["intent"] for row in rows}))]})
    cases = [Case(row["text"], shape, {"intent": row["intent"]}) for row in rows]
    return (_trial(cases, cases[fold::8], fold) for fold in range(4))


TRIALS = {each.__name__: each for each in (snips, receipts, pdfs, names, intents)}


def invoices(rows: list[dict[str, Any]]) -> list[Case]:
    shape = next(SETS["invoices"]("fit")).shape
    return [
        Case(row.get("text") or corpus() / "invoices" / row["file"], shape, row["expect"]) for row in rows
    ]


def pages() -> list[Case]:
    """The forty shortest invoices, as text or PDF. Most have one page."""
    from tokenloom_documents import read_document

    cases = invoices(rows_of(corpus() / "invoices/invoices.jsonl") + _invoice_rows())
    texts = [
        case.source if isinstance(case.source, str) else read_document(case.source).text for case in cases
    ]
    return [cases[at] for at in sorted(range(len(cases)), key=lambda at: len(texts[at]))[:40]]


def _trial(cases: list[Case], scored: list[Case], seed: int) -> Trial:
    others = [case for case in cases if case not in scored]
    return Trial(random.Random(seed).sample(others, len(others)), scored)


def _grouped(rows: list[dict[str, Any]], key: str) -> dict[str, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _invoice_rows() -> list[dict[str, Any]]:
    return [row for row in rows_of(DATA / "documents.jsonl") if row["kind"] == "invoice"]


def _receipt_rows(part: str) -> list[dict[str, Any]]:
    rows = rows_of(DATA / "receipts.jsonl")
    return every_third(rows[:-2], part) + rows[-2:] * (part == "judge")


def _receipts(part: str) -> list[Case]:
    shape = next(SETS["receipts"]("judge")).shape
    return [Case(row["text"], shape, row["expect"]) for row in _receipt_rows(part)]


def _tills() -> list[Case]:
    fields = dict.fromkeys(["tax", "cash"], Decimal) | dict.fromkeys(
        ["phone", "cashier", "receipt_number"], str
    )
    fields["items"] = [{"name": str, "quantity": Decimal, "amount": Decimal}]
    rows = [row for row in _receipt_rows("fit") if not fields.keys() & row["unclear"]]
    shape = shape_of("Receipt", fields)
    return [Case(row["text"], shape, {name: row["more"].get(name) for name in fields}) for row in rows]


def _names(part: str) -> dict[str, list[Case]]:
    kinds, jobs = json.loads((DATA / "names.json").read_text("utf-8")), {}
    for domain, rows in _grouped(by_group(rows_of(DATA / "names.jsonl"), "domain", part), "domain").items():
        shape = shape_of("Names", {kind: [str] for kind in kinds[domain]})
        jobs[domain] = [Case(row["text"], shape, row["expect"]) for row in rows]
    return jobs


def _topics(topics: dict[str, list[dict[str, Any]]]) -> list[Case]:
    shape = shape_of(
        "Request", {"topic": Literal[tuple(topics)], "gives_a_date": bool, "is_a_question": bool}
    )
    return [
        Case(
            row["text"],
            shape,
            {
                "topic": topic,
                "gives_a_date": any("date" in name for name in row["expect"]),
                "is_a_question": "?" in row["text"],
            },
        )
        for topic, rows in topics.items()
        for row in spread(rows, 12)
    ]
