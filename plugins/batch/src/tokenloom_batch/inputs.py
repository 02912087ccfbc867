"""A job's files and folders, as one run of lines."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path, PurePath

import tokenloom

from .errors import file_errors, reading_errors
from .options import InputOptions
from .rows import Line, Reading, fields_of
from .sources import Source, source_of

# What file managers, editors and archivers leave beside a user's files.
_CLUTTER = re.compile(r"desktop\.ini|(eh)?thumbs\.db|icon\r|~\$.*|#.*#|.*(~|\.bak|:zone\.identifier)", re.I)
_STDIN = Path("/dev/stdin")
_NAMED_FIELDS = 100


class Inputs:
    def __init__(self, names: Sequence[str], spool: Path, options: InputOptions, reading: Reading) -> None:
        """A job reads its input several times, so pipes are first copied to files named after `spool`."""
        self.reading = reading
        self.sources: list[Source] = []
        for index, name in enumerate(names):
            for path in files_of(name):
                shown = os.fsencode(name if name == "-" else path).decode(errors="backslashreplace")
                with reading_errors(shown):
                    is_pipe = path == _STDIN or not path.is_file()
                    found = _spooled(path, spool.with_stem(f"{spool.stem}{index or ''}")) if is_pipe else path
                    self.sources.append(source_of(found.resolve(), shown, options, reading, is_pipe=is_pipe))
        self._names_files = len(names) > 1 or Path(names[0]).is_dir() or not self.sources[0].always_has_rows
        self._versions = list(map(_version, self.sources))
        # This reads all, so that a bad file of rows stops the job at its start.
        self.total = sum(1 for _ in self.lines())

    def lines(self) -> Iterator[Line]:
        for source in self.sources:
            with reading_errors(source.name):
                for line in source.lines():
                    yield line._replace(file=line.file or source.name) if self._names_files else line

    def check_kept(self, keep: Sequence[str]) -> None:
        """Some rows may lack a field, but one that all lack is a slip."""
        missing, seen = [name for name in keep if name != "*"], dict[str, None]()
        for line in self.lines():
            if not missing:
                return
            fields = fields_of(line, self.reading)
            missing = [name for name in missing if name not in fields]
            seen |= dict.fromkeys(islice(fields, max(0, _NAMED_FIELDS - len(seen))))
        if missing and seen:
            unknown = tokenloom.kit.unknown_name("field", missing[0], list(seen))
            raise tokenloom.OptionError(f"keep: no row has it: {unknown}")

    def check_unchanged(self) -> None:
        for source, version in zip(self.sources, self._versions, strict=True):
            if _version(source) != version:
                raise tokenloom.OptionError(
                    f"{source.name} changed while the job ran: run it again with --update"
                )


def _version(source: Source) -> tuple[int, int] | None:
    status = source.path.stat() if source.path.exists() else None
    return status and (status.st_size, status.st_mtime_ns)


def _spooled(pipe: Path, spool: Path) -> Path:
    with (
        nullcontext(sys.stdin.buffer) if pipe == _STDIN else pipe.open("rb") as source,
        file_errors(f"cannot copy the input to {spool}"),
        spool.open("wb") as copy,
    ):
        shutil.copyfileobj(source, copy)
    return spool


def files_of(name: str) -> list[Path]:
    """The file itself, or those in a folder at any depth, by name and without hidden ones and clutter."""
    top = _STDIN if name == "-" else Path(name)
    with reading_errors(name):
        top.stat()
        if not top.is_dir():
            return [top]
        found = [path for path in _files_in(top, ()) if not is_clutter(path.relative_to(top))]
    if not found:
        raise tokenloom.OptionError(f"the folder {name} has no files")
    return found


def is_clutter(path: PurePath) -> bool:
    return "__MACOSX" in path.parts or bool(_CLUTTER.fullmatch(path.name))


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
