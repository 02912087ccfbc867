"""A job's files and folders, as one run of lines."""

import codecs
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import field_validator

import tokenloom

from .rows import MAX_LINE_CHARACTERS, Line, Reading, check_format, line_of, read_lines
from .tables import Table

Format = Literal["auto", "jsonl", "csv", "tsv", "text"]

_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    ".csv": "csv",
}
_SAMPLED_LINES = 20


class InputOptions(tokenloom.Options):
    """How files become rows. A record knows its row by content, so these are no part of a job's identity."""

    input_format: Format = tokenloom.option("auto", "the format of all inputs; auto goes by their names")
    encoding: str = tokenloom.option("utf-8", "the encoding of the inputs, such as cp1252 or utf-16")
    delimiter: str | None = tokenloom.option(
        None, "between a table's cells; found from the header if absent", min_length=1, max_length=1
    )
    header_line: int = tokenloom.option(1, "the line of a table's header; those above are skipped", ge=1)
    quotes: bool = tokenloom.option(True, "a table's cell may stand in double quotes")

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

    @property
    def codec(self) -> str:
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


class Source(NamedTuple):
    path: Path
    name: str
    format: Format


class Inputs(NamedTuple):
    """Only names of files, so that a Ray task on this machine can read the lines too."""

    sources: list[Source]
    options: InputOptions
    reading: Reading
    names_files: bool

    @classmethod
    def of(cls, names: Sequence[str], spool: Path, options: InputOptions, reading: Reading) -> "Inputs":
        """A job reads its input several times, so pipes are first copied to files named after `spool`."""
        sources = []
        for index, name in enumerate(names):
            with reading_errors(name):
                for path in files_of(name):
                    shown = os.fsencode(name if name == "-" else path).decode(errors="backslashreplace")
                    is_pipe = name == "-" or path == Path("/dev/stdin") or not path.is_file()
                    kind = _format_of(path, options, is_pipe=is_pipe)
                    found = _spooled(path, spool.with_stem(f"{spool.stem}{index or ''}")) if is_pipe else path
                    sources.append(Source(found.resolve(), shown, kind))
        names_files = len(names) > 1 or Path(names[0]).is_dir() or sources[0].format == "text"
        return cls(sources, options, reading, names_files)

    def row_count(self) -> int:
        """The number of rows. It reads all, so that a file that cannot be read stops the job at its start."""
        for source in self.sources:
            if source.format == "jsonl":
                with reading_errors(source.name):
                    check_format(source.path, source.name, self.options.codec)
        return sum(1 for _ in self.lines())

    def lines(self) -> Iterator[Line]:
        for source in self.sources:
            with reading_errors(source.name):
                for line in self._lines_of(source):
                    yield line._replace(file=source.name) if self.names_files else line

    def versions(self) -> dict[str, tuple[int, int] | None]:
        found = {source.name: source.path.stat() if source.path.exists() else None for source in self.sources}
        return {name: status and (status.st_size, status.st_mtime_ns) for name, status in found.items()}

    def _lines_of(self, source: Source) -> Iterator[Line]:
        options = self.options
        if source.format == "jsonl":
            return read_lines(source.path, options.codec)
        if source.format == "text":
            return iter([self._whole_text(source.path)])
        delimiters = options.delimiter or ("\t,;|" if source.format == "tsv" else ",;\t|")
        table = Table(
            source.path, source.name, options.codec, delimiters, options.header_line, options.quotes
        )
        return table.lines(self.reading)

    def _whole_text(self, path: Path) -> Line:
        with path.open(encoding=self.options.codec, errors="surrogateescape") as file:
            text = file.read(MAX_LINE_CHARACTERS + 1)
        if len(text) > MAX_LINE_CHARACTERS:
            return Line(1, b"", f"the file is longer than the limit of {MAX_LINE_CHARACTERS} characters")
        if "\0" in text:
            return Line(1, b"", "the file is not UTF-8 text: save it as plain text, or give --encoding")
        # The blanks that editors leave at the end would change what a model writes.
        return line_of(1, {self.reading.text_field: text.rstrip()})


def files_of(name: str) -> list[Path]:
    """The file itself, or those in a folder at any depth, by name and without hidden ones."""
    top = Path("/dev/stdin" if name == "-" else name)
    with reading_errors(name):
        top.stat()
        found = list(_files_in(top, ())) if top.is_dir() else [top]
    if not found:
        raise tokenloom.OptionError(f"the folder {name} has no files")
    return found


def _files_in(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            yield from _files_in(path, (*above, real))
        elif path.is_file():
            yield path
        else:
            raise tokenloom.OptionError(f"{path} is neither a file nor a folder")


def _format_of(path: Path, options: InputOptions, *, is_pipe: bool) -> Format:
    if options.input_format != "auto":
        return options.input_format
    named = _BY_SUFFIX.get(path.suffix.lower())
    if is_pipe or named == "jsonl":
        return named or "jsonl"
    # JSON Lines have always been taken under any name.
    with reading_errors(str(path)):
        starts = [line.data for line in islice(read_lines(path, options.codec), _SAMPLED_LINES)]
    objects = sum(data.startswith(b"{") and data.endswith(b"}") and b'"' in data for data in starts)
    return "jsonl" if starts and 2 * objects >= len(starts) else named or "text"


def _spooled(pipe: Path, spool: Path) -> Path:
    with (
        nullcontext(sys.stdin.buffer) if pipe == Path("/dev/stdin") else pipe.open("rb") as source,
        file_errors(f"cannot copy the input to {spool}"),
        spool.open("wb") as copy,
    ):
        shutil.copyfileobj(source, copy)
    return spool


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        with file_errors(f"cannot read {name}"):
            yield
    except UnicodeError as error:
        raise tokenloom.OptionError(f"{name} is not in the encoding that was given: {error}") from None


@contextmanager
def file_errors(doing: str) -> Iterator[None]:
    """Makes a failure of the file system a tokenloom error that starts with `doing`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise tokenloom.Error(f"{doing}: {error.strerror or error}") from None
