"""The flags that `review`, `learn` and `evaluate` share, and those of `extract` that name a class."""

import logging
from argparse import ArgumentParser, Namespace
from typing import Any

import tokenloom
from tokenloom.cli import arguments as shared
from tokenloom_batch import imported_class

from .finished import FinishedJob


def add_shape_arguments(parser: ArgumentParser, *, required: bool) -> None:
    shape = parser.add_mutually_exclusive_group(required=required)
    shape.add_argument("--class", dest="type_name", metavar="MODULE:CLASS", help="what to extract")
    shape.add_argument("-j", "--json-schema", metavar="SCHEMA", help="the same, as a JSON Schema")
    shape.add_argument("--json-schema-file", "--schema", metavar="F", help="the same, from a file")
    parser.set_defaults(grammar_text=None, grammar_file=None)


def shape_from(arguments: Namespace) -> tuple[Any, str | None]:
    """The class or the schema, and the file of a class's module."""
    if arguments.type_name is None:
        return shared.grammar_from(arguments), None
    return imported_class(arguments.type_name)


def add_review_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="the output of `tokenloom extract`")
    add_shape_arguments(parser, required=False)
    shared.add_model_arguments(parser, required=False)
    parser.epilog = "The model and the class are those of the job, unless they are given."


def job_from(arguments: Namespace, registry: tokenloom.Registry) -> FinishedJob:
    if arguments.verbose:
        logging.getLogger("tokenloom.llama").setLevel(logging.INFO)
    load, (shape, _) = shared.given_options(arguments, tokenloom.LoadOptions), shape_from(arguments)
    return FinishedJob(arguments.output, model=arguments.model, shape=shape, registry=registry, **load)
