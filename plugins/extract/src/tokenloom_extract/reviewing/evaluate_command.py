import json
from argparse import ArgumentParser, Namespace

import tokenloom
from tokenloom.cli import arguments as shared

from ..learning.learner import evaluate
from .arguments import add_review_arguments, overrides_from
from .finished import FinishedJob


class _Wanted(tokenloom.Options):
    precision: float = tokenloom.option(0.98, "wanted of the values that go unchecked", gt=0, lt=1)


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    shared.add_options(parser, "evaluation", _Wanted)
    add_review_arguments(parser)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    precision = _Wanted(**shared.given_options(arguments, _Wanted)).precision
    job = FinishedJob(arguments.output, **overrides_from(arguments, registry))
    job.take_in()
    job.check_reviewed()
    teacher = job.teacher
    with job.model() as model:
        learned = job.better(teacher.current(model))
        pairs = teacher.pairs(teacher.lessons())
        found = evaluate(model, pairs, job.shape, precision=precision, learned=learned, **teacher.options)
    print(json.dumps(found.as_data()) if arguments.json else found)
    return 0
