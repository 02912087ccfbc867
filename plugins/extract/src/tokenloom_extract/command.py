from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

import tokenloom
from tokenloom.cli import arguments as shared
from tokenloom_batch import add_job_arguments, check_files, run_command

from .job import extract_files, write_finished_rows
from .options import ExtractOptions
from .reviewing.arguments import add_shape_arguments, shape_from
from .reviewing.job_files import JobFiles
from .task import FileOptions


class Example(BaseModel):
    text: str
    value: Any


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    add_shape_arguments(parser, required=True)
    parser.add_argument(
        "--examples-file", metavar="F", help='JSON Lines of {"text": ..., "value": {...}}, shown to the model'
    )
    parser.add_argument(
        "--html",
        metavar="PAGE",
        help="also write a page with each text's values marked; for a finished job, without the model",
    )
    parser.add_argument(
        "--so-far", action="store_true", help="only write a table of the rows that an unfinished job has"
    )
    shared.add_options(parser, "texts", FileOptions)
    shared.add_options(parser, "extraction", ExtractOptions)
    add_job_arguments(parser, output="a table if it ends in .xlsx, .csv or .tsv, and else JSON Lines")


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    files = JobFiles(arguments.output)
    written = [arguments.html, str(files.recipe_file), str(files.learned), str(files.cache)]
    check_files(arguments, [arguments.json_schema_file, arguments.examples_file], *written)
    shape, module_file = shape_from(arguments)
    check_files(arguments, [module_file], arguments.html)
    if arguments.so_far:
        write_finished_rows(arguments.output, shape)
        return 0
    options = shared.given_options(arguments, FileOptions, ExtractOptions)
    if arguments.examples_file is not None:
        options["examples"] = _examples(arguments.examples_file)
    return run_command(
        partial(extract_files, shape=shape, html=arguments.html), arguments, registry, **options
    )


def _examples(file: str) -> list[tuple[str, Any]]:
    examples = []
    for number, line in enumerate(shared.read_text(file).split("\n"), start=1):
        try:
            examples += [Example.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            raise tokenloom.OptionError(
                f'{file}, line {number}: expected JSON such as {{"text": "...", "value": {{...}}}}'
            ) from None
    return [(example.text, example.value) for example in examples]
