"""llama.cpp's converter, for the checkpoints that need it."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import tokenloom

from .converter_source import converter_source
from .steps import run

_CHILD = Path(__file__).with_name("converter_child.py")


class Converter:
    def __init__(self, cache: Path, work: Path, repo: str, *, needed_for: str) -> None:
        if missing := [
            name for name in ("torch", "transformers", "sentencepiece", "pip") if not find_spec(name)
        ]:
            raise tokenloom.ModelError(
                f"a checkpoint with {needed_for} needs the extra tokenloom[convert] (missing: "
                f'{", ".join(missing)}). In a checkout, run: pip install ".[convert]". '
                "Or use a GGUF of this model"
            )
        self._repo, self._source = repo, converter_source(cache)
        # The converter takes a model's size and version from its folder's name.
        self._folder = work / "checkpoint" / repo.partition("/")[2]

    def add(self, files: Mapping[str, Path]) -> None:
        """The converter sees only these files, whatever else Hugging Face's cache has of the repository."""
        for name, file in files.items():
            link = self._folder / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())

    def check_architecture(self) -> None:
        """Needs no weights."""
        self._run("Checking", "check", self._folder)

    def convert(self, target: Path, quant: str, *flags: str) -> None:
        options = ["--outfile", str(target), "--outtype", quant.lower(), "--model-name", self._repo]
        self._run("Converting", "convert", self._folder, *options, *flags)

    def _run(self, verb: str, *arguments: str | Path) -> None:
        command = (sys.executable, "-P", _CHILD, self._source, *arguments)
        run(f"{verb} {self._repo}", command, failure="llama.cpp's converter failed")
