"""Runs a program of examples/."""

import io
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

EXAMPLES = Path(__file__).parent.parent / "examples"


def output_of(name, *arguments):
    """The lines that it prints. The examples sample with a random seed, which is fixed here."""
    path = str(EXAMPLES / f"{name}.py")
    with (
        patch("sys.argv", [path, *map(str, arguments)]),
        patch("secrets.randbits", return_value=1),
        redirect_stdout(io.StringIO()) as printed,
    ):
        runpy.run_path(path, run_name="__main__")
    return printed.getvalue().splitlines()
