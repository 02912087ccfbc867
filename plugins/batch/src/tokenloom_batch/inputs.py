"""A job's files and folders, as one run of lines."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from .errors import file_errors, reading_errors
from .folders import files_of
from .rows import MAX_LINE_CHARACTERS, DocumentFile, Line, Reading, check_format, line_of, read_lines
from .sources import InputOptions, Source, source_of
from .workbooks import workbook_lines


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
            for path in files_of(name):
                shown = os.fsencode(name if name == "-" else path).decode(errors="backslashreplace")
                with reading_errors(shown):
                    is_pipe = name == "-" or path == Path("/dev/stdin") or not path.is_file()
                    found = _spooled(path, spool.with_stem(f"{spool.stem}{index or ''}")) if is_pipe else path
                    sources.append(source_of(found.resolve(), shown, options, reading, is_pipe=is_pipe))
        is_one = len(names) == 1 and not Path(names[0]).is_dir()
        return cls(sources, options, reading, not (is_one and sources[0].always_has_rows))

    def row_count(self) -> int:
        """The number of rows. It reads all, so that a bad file of rows stops the job at its start."""
        for source in self.sources:
            if source.format == "jsonl":
                with reading_errors(source.name):
                    check_format(source.path, source.name, source.codec)
        return sum(1 for _ in self.lines())

    def lines(self) -> Iterator[Line]:
        for source in self.sources:
            with reading_errors(source.name):
                for line in self._lines_of(source):
                    yield line._replace(file=line.file or source.name) if self.names_files else line

    def versions(self) -> dict[str, tuple[int, int] | None]:
        found = {source.name: source.path.stat() if source.path.exists() else None for source in self.sources}
        return {name: status and (status.st_size, status.st_mtime_ns) for name, status in found.items()}

    def whole_text(self, path: Path, codec: str) -> Line:
        try:
            with path.open(encoding=codec, errors="surrogateescape") as file:
                text = file.read(MAX_LINE_CHARACTERS + 1)
        except UnicodeError as error:
            return Line(1, b"", f"the file is not in the encoding that was given: {error}")
        if len(text) > MAX_LINE_CHARACTERS:
            return Line(1, b"", f"the file is longer than the limit of {MAX_LINE_CHARACTERS} characters")
        if "\0" in text:
            return Line(1, b"", "the file is not UTF-8 text: save it as plain text, or give --encoding")
        # The blanks that editors leave at the end would change what a model writes.
        return line_of(1, {self.reading.text_field: text.rstrip()})

    def _lines_of(self, source: Source) -> Iterator[Line]:
        match source.format:
            case "jsonl":
                return read_lines(source.path, source.codec)
            case "text":
                return iter([self.whole_text(source.path, source.codec)])
            case "workbook":
                return workbook_lines(
                    source.path, source.name, source.sheets, self.options.header_line, self.reading
                )
            case "document":
                document = DocumentFile(source.name, source.path, source.codec)
                return iter([Line(1, source.digest.encode(), document=document)])
        return source.table(self.options).lines(self.reading)


def _spooled(pipe: Path, spool: Path) -> Path:
    with (
        nullcontext(sys.stdin.buffer) if pipe == Path("/dev/stdin") else pipe.open("rb") as source,
        file_errors(f"cannot copy the input to {spool}"),
        spool.open("wb") as copy,
    ):
        shutil.copyfileobj(source, copy)
    return spool
