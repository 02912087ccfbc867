"""The flags and the ending that the commands of all kinds of job share."""

import logging
import os
import pkgutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom.cli import arguments as shared

from .options import InputOptions, JobOptions, KeepOptions, RayOptions, RunOptions
from .output import refuse_to_replace
from .records import Summary

SOME_ROWS_FAILED = 1


def add_job_arguments(parser: ArgumentParser, *, output: str) -> None:
    """Inputs, the output with its help text, resuming, Ray and the model."""
    parser.add_argument(
        "input", nargs="+", metavar="INPUT", help="JSON Lines, a table, a document or a folder; - for stdin"
    )
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=output)
    parser.add_argument(
        "--ray",
        nargs="?",
        const=True,
        default=False,
        metavar="ADDRESS",
        help="run on Ray: a local one, or the cluster at HOST:PORT or auto; -t is then for each actor",
    )
    shared.add_options(parser, "running", RunOptions)
    shared.add_options(parser, "inputs", InputOptions)
    shared.add_options(parser, "records", KeepOptions)
    shared.add_options(parser, "Ray", RayOptions)
    shared.add_model_arguments(parser)
    parser.epilog = (
        "Run the same command again to resume. "
        "Exit status: 0 if all rows were answered, 1 if some have an error or were cut off within their "
        "grammar, 2 if the job cannot go on, 130 after Ctrl-C."
    )


def check_files(arguments: Namespace, files: Iterable[str | None], *outputs: str | None) -> None:
    """For the files that a command reads itself, before it does: no output is one, and stdin is read once."""
    read = [file for file in files if file]
    if [*arguments.input, *read].count("-") > 1:
        raise tokenloom.OptionError("only one file can come from stdin")
    refuse_to_replace([Path(name) for name in (arguments.output, *outputs) if name], map(Path, read))


def run_command(
    run: Callable[..., Summary], arguments: Namespace, registry: tokenloom.Registry, **options: Any
) -> int:
    """Calls a function like `run_job` with the shared flags, prints its summary, and gives the status."""
    JobOptions(**shared.given_options(arguments, JobOptions))
    options |= shared.given_options(arguments, JobOptions, tokenloom.LoadOptions)
    if arguments.verbose:
        logging.getLogger("tokenloom.llama").setLevel(logging.INFO)
    try:
        summary = run(arguments.input, arguments.output, arguments.model, registry=registry, **options)
    except KeyboardInterrupt:
        print("\ntokenloom: stopped; run the same command to resume", end="", file=sys.stderr)
        raise
    print(f"{arguments.output}: {summary}", file=sys.stderr)
    return SOME_ROWS_FAILED if summary.failed or summary.cut_off else 0


def imported_class(name: str) -> tuple[Any, str | None]:
    """The class for MODULE:CLASS, and its module's file."""
    if name.partition(":")[0].endswith(".py") or ":" not in name:
        raise tokenloom.OptionError(f"--class: expected MODULE:CLASS, such as shapes:Invoice (got {name!r})")
    # As with `python -m`, the module may be a file in the current folder.
    sys.path.insert(0, os.getcwd())  # noqa: PTH109 (sys.path holds text)
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:
        raise tokenloom.OptionError(
            f"--class: cannot import {name}: {type(error).__name__}: {error}"
        ) from None
    if not tokenloom.kit.is_python_type(found):
        raise tokenloom.OptionError(f"--class: {name} is no class")
    return found, getattr(sys.modules.get(name.partition(":")[0]), "__file__", None)
