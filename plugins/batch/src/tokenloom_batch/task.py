"""What a kind of job supplies, and how its answers become records. All else is the same for all kinds."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any, NamedTuple, Protocol

import tokenloom

from .records import Record, Written, cut_off_mark, encode_record, fingerprint
from .rows import DocumentFile, Line, Reading, Row, aliases, parse_row

SKIPPED = tokenloom.Error("this row is answered elsewhere")

Answerer = Callable[[Iterable[Row | tokenloom.Error]], Iterator[Record | tokenloom.Error]]
"""Gives a record's fields or an error for each row, lazily and in order. An error passes through."""


class Task(Protocol):
    """A kind of job, which gets the readers of inputs, resuming and Ray from `run_task`.

    It is pickled for Ray, so it holds options and no model.

    ```python
    class CountTokens:
        reading = Reading(text_field="text", columns=("text",))

        def settings(self, registry):
            return {"task": "count"}

        def files(self, registry):
            return []

        def start(self, model):
            def answer(row):
                if isinstance(row, tokenloom.Error):
                    return row
                return {"count": len(model.vocab.tokenize(row["text"]))}

            return lambda rows: map(answer, rows)


    run_task(CountTokens(), "notes.csv", "counts.jsonl", "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    ```

    To make it a command, `add_job_arguments` adds the shared flags, and `run_command` passes them on and
    prints the summary.
    """

    @property
    def reading(self) -> Reading:
        """How tables, text files and documents become its rows."""

    def settings(self, registry: tokenloom.Registry) -> dict[str, Any]:
        """All that shapes a record. Leave out what is not given, so that later options change nothing."""

    def files(self, registry: tokenloom.Registry) -> Iterable[Any]:
        """Values that may name a file that the task reads. The output replaces none of them."""

    def start(self, model: tokenloom.Model) -> Answerer:
        """Runs once for each copy of the model. A mistake in the task should be raised here."""


class Work(NamedTuple):
    """What each copy of the model needs, in this process or in a Ray actor."""

    task: Task
    keep: tuple[str, ...]
    load: dict[str, Any]
    job_id: str

    def records(self, answers: Answerer, lines: Iterable[Line]) -> Iterator[Written]:
        """A line of output for each line of input, lazily and in order."""
        reading = self.task.reading
        ahead, behind = tee((line, SKIPPED if line.kept else parse_row(line, reading)) for line in lines)
        for answer, (line, row) in zip(answers(row for _, row in ahead), behind, strict=True):
            if line.kept:
                rest = {
                    name: it for name, it in json.loads(line.kept).items() if name not in ("line", "file")
                }
            else:
                rest = self._carried(row) if isinstance(row, dict) else {}
                rest |= error_fields(answer) if isinstance(answer, tokenloom.Error) else answer
                rest["fingerprint"] = fingerprint(self.job_id, line)
            rest |= cut_off_mark(rest, line, reading)
            yield encode_record(line.place | rest), bool(line.kept)

    def _carried(self, row: Row) -> Record:
        keep = self.keep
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
