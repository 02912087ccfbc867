"""The files that an input's name stands for."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath

import tokenloom

from .errors import reading_errors

# What file managers, editors and archivers leave beside a user's files.
_CLUTTER = re.compile(r"desktop\.ini|(eh)?thumbs\.db|icon\r|~\$.*|#.*#|.*(~|\.bak|:zone\.identifier)", re.I)


def files_of(name: str) -> list[Path]:
    """The file itself, or those in a folder at any depth, by name and without hidden ones and clutter."""
    top = Path("/dev/stdin" if name == "-" else name)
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
