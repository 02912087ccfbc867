"""The options that every kind of job takes."""

from typing import Any, Literal

from pydantic import field_validator

import tokenloom
from tokenloom import option

Format = Literal["auto", "jsonl", "csv", "tsv", "text"]


class RunOptions(tokenloom.Options):
    update: bool = option(False, "run only the rows that are new, changed or failed")
    overwrite: bool = option(False, "replace an output that exists")
    progress: bool | None = option(
        None, "show a bar; by default on a terminal, and elsewhere a line at most every 15 seconds"
    )


class InputOptions(tokenloom.Options):
    """How files become rows. A record knows its row by content, so these are no part of a job's identity."""

    input_format: Format = option(
        "auto", "the format of all text files; auto goes by names and content; text keeps markup"
    )
    encoding: str = option("utf-8", "the encoding of the inputs that are not UTF-8, such as cp1252")
    delimiter: str | None = option(
        None,
        "the character between a table's cells; found from the header if absent",
        min_length=1,
        max_length=1,
    )
    header_line: int = option(1, "the line of a table's header; those above are skipped", ge=1)
    quotes: bool = option(True, "a table's cell may stand in double quotes")
    drop_rows: bool = option(False, "let --update drop more than two thirds of the answered rows")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("unknown text encoding") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, mark: str | None) -> str | None:
        if mark in ('"', " ", "\r", "\n"):
            raise ValueError("a quote, a space or a line end cannot separate cells")
        return mark


class KeepOptions(tokenloom.Options):
    keep: tokenloom.Texts = option((), "a field to copy to the record, or * for all; an id is always copied")


class RayOptions(tokenloom.Options):
    ray: bool | str = option(
        False, "True for this process's Ray or a local one, or a cluster's address", flags=[]
    )
    actors: int | None = option(
        None, "copies of the model; by default one a node, or as many as fit -t", ge=1, le=10_000
    )
    actor_gpus: float = option(
        0, "GPUs for each actor, perhaps a fraction; then as many actors as fit", ge=0, le=64
    )


class JobOptions(RunOptions, InputOptions, KeepOptions, RayOptions):
    def model_post_init(self, _: Any) -> None:
        if self.update and self.overwrite:
            raise tokenloom.OptionError("give update or overwrite, not both")
        if self.ray == "":
            raise tokenloom.OptionError("ray: the address is empty")
        if not self.ray and (self.actors or self.actor_gpus):
            raise tokenloom.OptionError("actors need --ray")
        if "://" in str(self.ray):
            raise tokenloom.OptionError(
                f"ray: {self.ray} is a client's address; run the job on a node, with HOST:PORT or auto"
            )
