import json
from argparse import ArgumentParser, Namespace

import tokenloom
from tokenloom.cli import arguments as shared

from ..learning.learner import evaluate
from .arguments import add_review_arguments, job_from


class _Wanted(tokenloom.Options):
    precision: float = tokenloom.option(
        0.98, "the share of the unchecked values that must be right", gt=0, lt=1
    )


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    shared.add_options(parser, "evaluation", _Wanted)
    add_review_arguments(parser)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    precision = _Wanted(**shared.given_options(arguments, _Wanted)).precision
    (job := job_from(arguments, registry)).take_in_table()
    teacher = job.teacher(is_needed=True)
    with job.model() as model:
        learned = job.better(teacher.current(model))
        found = evaluate(model, teacher.pairs, job.shape, precision=precision, learned=learned, **job.options)
    print(json.dumps(found.as_data()) if arguments.json else found)
    return 0
