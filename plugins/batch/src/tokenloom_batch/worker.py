"""One model answering rows, in this process or in a Ray actor."""

import json
from collections.abc import Iterable, Iterator
from itertools import tee
from typing import Any, NamedTuple

import tokenloom

from .records import Record, Written, encode_record, fingerprint
from .rows import DocumentFile, Line, Row, aliases, parse_row
from .task import Task

SKIPPED = tokenloom.Error("this row is answered elsewhere")


class Work(NamedTuple):
    task: Task
    keep: tuple[str, ...]
    load: dict[str, Any]


class Worker:
    def __init__(self, model: tokenloom.Model, work: Work) -> None:
        self._answers, self._reading, self._keep = work.task.start(model), work.task.reading, work.keep

    def records(self, lines: Iterable[Line], job_id: str) -> Iterator[Written]:
        """A line of output for each line of input, lazily and in order."""
        ahead, behind = tee(
            (line, SKIPPED if line.kept else parse_row(line, self._reading)) for line in lines
        )
        for answer, (line, row) in zip(self._answers(row for _, row in ahead), behind, strict=True):
            if line.kept:
                kept = json.loads(line.kept)
                rest = {name: value for name, value in kept.items() if name not in ("line", "file")}
                yield encode_record(line.place | rest), True
            else:
                carried = self._carried(row) if isinstance(row, dict) else {}
                fields = error_fields(answer) if isinstance(answer, tokenloom.Error) else answer
                yield (
                    encode_record(
                        {**line.place, **carried, **fields, "fingerprint": fingerprint(job_id, line)}
                    ),
                    False,
                )

    def _carried(self, row: Row) -> Record:
        keep = self._keep
        row = {name: value for name, value in row.items() if not isinstance(value, DocumentFile)}
        id_field = aliases(row, ["id"]).get("id", "id")
        carried = {"id": row[id_field]} if id_field in row else {}
        if keep:
            carried["row"] = row if "*" in keep else {name: row[name] for name in keep if name in row}
        return carried


def error_fields(error: tokenloom.Error) -> Record:
    refused = {"text": error.text} if isinstance(error, tokenloom.InvalidValueError) else {}
    # A plugin's message may quote half of a surrogate pair, which UTF-8 cannot hold.
    return {"error": str(error).encode(errors="backslashreplace").decode(), **refused}
