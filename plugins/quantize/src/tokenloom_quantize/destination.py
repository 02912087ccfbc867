"""Where the output goes. A file gets its name only when it is whole, and never an input's name."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import tokenloom


class Destination:
    def __init__(self, output: Path, n_parts: int, inputs: Sequence[Path], *, overwrite: bool) -> None:
        self._output, self._overwrite = output, overwrite
        split = tokenloom.kit.SplitGguf(output.name.removesuffix(".gguf"), n_parts)
        self._stem, names = (split.stem, split.files) if n_parts > 1 else (output.name, [output.name])
        self.paths = [output.parent / name for name in names]
        with self._explained():
            if not output.parent.is_dir():
                raise tokenloom.OptionError(f"cannot write {output}: there is no folder {output.parent}")
            for path in self.paths:
                # From Python 3.14 on, `exists` hides other errors, such as a name that is too long.
                try:
                    mode = path.stat().st_mode
                except FileNotFoundError:
                    continue
                if not stat.S_ISREG(mode):
                    raise tokenloom.OptionError(f"cannot write {path}: it is a folder or a device")
                if any(each.exists() and path.samefile(each) for each in inputs):
                    raise tokenloom.OptionError(f"{path} is an input: give the output another name")

    def obstacle(self) -> str | None:
        """An empty file, as from `mktemp`, holds nothing to lose."""
        taken = [path for path in self.paths if path.exists() and path.stat().st_size]
        if taken and not self._overwrite:
            return f"{taken[0]} exists: give the output another name, or replace it with --overwrite"
        return None

    def check_free(self) -> None:
        if obstacle := self.obstacle():
            raise tokenloom.OptionError(obstacle)

    @contextmanager
    def draft(self, size: int) -> Iterator[Path]:
        """A name to write to. If all goes well, what was written takes the place of `paths`."""
        parent = self._output.parent
        with self._explained():
            if (free := shutil.disk_usage(parent).free) < size:
                raise tokenloom.OptionError(
                    f"cannot write {self._output}: it takes {size >> 20} MiB, and {free >> 20} are free"
                )
            with TemporaryDirectory(prefix="quantizing-", suffix=".partial", dir=parent) as folder:
                yield Path(folder, self._stem)
                for path in self.paths:
                    with Path(folder, path.name).open("rb") as file:
                        os.fsync(file.fileno())
                self.check_free()
                # A model opens by its first part, so no old first part may meet new later ones.
                if len(self.paths) > 1:
                    self.paths[0].unlink(missing_ok=True)
                for path in reversed(self.paths):
                    Path(folder, path.name).replace(path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise tokenloom.OptionError(f"cannot write {self._output}: {error.strerror}") from error
