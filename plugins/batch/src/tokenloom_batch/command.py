import logging
import os
import pkgutil
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

import tokenloom
from tokenloom.cli import arguments as shared

from .job import RowOptions, chat_groups
from .ray_cluster import RayOptions
from .runner import run_job

SOME_ROWS_FAILED = 1


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument("input", metavar="IN.jsonl", help="a JSON object on each line; - for stdin")
    parser.add_argument("-o", "--output", required=True, metavar="OUT.jsonl", help="a record for each row")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--update", action="store_true", help="redo only the rows that changed or failed")
    earlier.add_argument("--overwrite", action="store_true", help="replace an output that exists")
    parser.add_argument("--progress", action=BooleanOptionalAction, help="shown on a terminal if absent")
    template = parser.add_mutually_exclusive_group()
    template.add_argument("--template", metavar="TEXT", help="the prompt, with {field} for a row's field")
    template.add_argument("--template-file", metavar="F", help="the same, from a file")
    parser.add_argument(
        "--class", dest="type_name", metavar="MODULE:CLASS", help="a pydantic class as grammar"
    )
    parser.add_argument(
        "--ray",
        nargs="?",
        const=True,
        default=False,
        metavar="ADDRESS",
        help="run on Ray; local if no address",
    )
    shared.add_options(parser, "rows", RowOptions)
    shared.add_options(parser, "Ray", RayOptions)
    for title, group in chat_groups(registry).items():
        shared.add_options(parser, f"chat {title} (each implies --chat)", group)
    shared.add_model_arguments(parser)
    shared.add_request_arguments(parser, registry)
    parser.epilog = (
        "Run the same command again to resume. A row's seed derives from the row and --seed (0). "
        "Exit status: 0 if all rows were answered, 1 if some have an error, 2 if the job cannot go on."
    )


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    files = [arguments.template_file, arguments.grammar_file, arguments.json_schema_file]
    if [arguments.input, *files].count("-") > 1:
        raise tokenloom.OptionError("only one file can come from stdin")
    options = shared.request_from(arguments, registry)
    options |= shared.given_options(
        arguments, RowOptions, RayOptions, tokenloom.LoadOptions, *chat_groups(registry).values()
    )
    if arguments.template_file is not None:
        # The line end and blank lines that editors leave must not end each prompt.
        text = shared.read_text(arguments.template_file)
        end = text.find("\n", len(text.rstrip()))
        options["template"] = text if end < 0 else text[:end]
    if arguments.type_name is not None:
        if options["grammar"] is not None:
            raise tokenloom.OptionError("give --class or a grammar, not both")
        options["grammar"] = _imported(arguments.type_name)
        files.append(getattr(sys.modules.get(options["grammar"].__module__), "__file__", None))
    for file in files:
        if (
            file
            and Path(file).exists()
            and Path(arguments.output).exists()
            and Path(file).samefile(arguments.output)
        ):
            raise tokenloom.OptionError(f"the output would replace {file}, which the job reads")
    if arguments.verbose:
        logging.getLogger("tokenloom.llama").setLevel(logging.INFO)
    try:
        summary = run_job(
            arguments.input,
            arguments.output,
            arguments.model,
            update=arguments.update,
            overwrite=arguments.overwrite,
            progress=arguments.progress,
            registry=registry,
            **options,
        )
    except KeyboardInterrupt:
        print("\ntokenloom: stopped; run the same command to resume", end="", file=sys.stderr)
        raise
    print(f"{arguments.output}: {summary}", file=sys.stderr)
    return SOME_ROWS_FAILED if summary.failed else 0


def _imported(name: str) -> Any:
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
    if not tokenloom.is_python_type(found):
        raise tokenloom.OptionError(f"--class: {name} is no class")
    return found
