"""A job's work on rows, as a class for Ray Data's `map_batches`."""

import json
import os
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

import tokenloom

from .generation import Generator
from .job import Job, given
from .records import Record, encode_record
from .rows import Row, TableRow

_COLUMNS = {
    "text": "string",
    "value": "string",
    "complete": "bool",
    "finish_reason": "string",
    "error": "string",
    "record": "string",
}


class RowMapper:
    """A class for Ray Data's `map_batches`, which loads one model for its actor.

    The keywords are `template`, `chat` and `system_prompt`, and those of `load`, `generate` and `chat`.

    ```python
    with local_ray():
        people = ray.data.read_parquet("notes.parquet").map_batches(
            RowMapper,
            fn_constructor_args=["model.gguf"],
            fn_constructor_kwargs={"template": "{text}", "chat": True, "grammar": Person, "n_threads": 4},
            compute=ray.data.ActorPoolStrategy(size=2),
            num_cpus=4,
            batch_size=64,
        )
        people.write_parquet("people")
    ```

    It keeps the columns, and adds `text`, `value` (JSON text), `complete`, `finish_reason`, `error` and
    `record` (all the result's fields, as JSON text), each after `prefix`. If rows have schemas of their own,
    give them as JSON text, because Arrow merges a column's objects into one shape.
    """

    def __init__(self, model: str | os.PathLike[str], *, prefix: str = "generated_", **options: Any) -> None:
        load = given(tokenloom.LoadOptions.take_from(options))
        job = Job(options)
        self._prefix = prefix
        self._generator = Generator(tokenloom.load(model, **load), job)

    def __call__(self, batch: Any) -> Any:
        """Takes NumPy columns, a pandas frame or an Arrow table, and gives the same kind."""
        import pyarrow  # type: ignore[import-untyped]

        is_table = isinstance(batch, pyarrow.Table)
        columns = batch.to_pydict() if is_table else {name: list(batch[name]) for name in batch}
        if taken := [name for name in _COLUMNS if self._prefix + name in columns]:
            raise tokenloom.OptionError(
                f"the rows have a column {self._prefix}{taken[0]}: give another prefix"
            )
        rows = [_row(dict(zip(columns, cells, strict=True))) for cells in zip(*columns.values(), strict=True)]
        records = list(self._generator.answers(rows))
        added = {name: [_cell(record, name) for record in records] for name in _COLUMNS}
        if is_table:
            for name, cells in added.items():
                batch = batch.append_column(self._prefix + name, pyarrow.array(cells, _COLUMNS[name]))
            return batch
        named = {self._prefix + name: cells for name, cells in added.items()}
        return {**batch, **named} if isinstance(batch, Mapping) else batch.assign(**named)


def _row(cells: dict[str, Any]) -> Row | tokenloom.Error:
    try:
        return TableRow(_plain(cells))
    except ValueError as error:
        return tokenloom.OptionError(f"the row is not JSON data: {error}")


def _plain(cell: Any) -> Any:
    """The cell as a line of JSON would give it."""
    import pandas  # type: ignore[import-untyped]

    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {str(key): _plain(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    return None if pandas.isna(cell) else to_jsonable_python(cell, bytes_mode="base64", fallback=str)


def _cell(record: Record, name: str) -> Any:
    if name == "record":
        return encode_record(record).decode().removesuffix("\n")
    value = record.get(name)
    return json.dumps(value, ensure_ascii=False) if name == "value" and value is not None else value
