import sys
from argparse import ArgumentParser, Namespace

from tqdm import tqdm

import tokenloom

from .arguments import add_review_arguments, job_from
from .review import Review

_NAMED_VALUES = 20


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    add_review_arguments(parser)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    with Review(job := job_from(arguments, registry)) as review:
        loop, teacher = review.loop, job.teacher(is_needed=True)
        with job.model() as model:
            learned = loop.learn(model, teacher)
            for at, pointer, value in learned.not_found[:_NAMED_VALUES]:
                _tell(f"{teacher.lessons[at].name}: {pointer}: {value!r:.80} is not in the text")
            if (more := len(learned.not_found) - _NAMED_VALUES) > 0:
                _tell(f"and {more} more values are not in their texts")
            for _ in (bar := tqdm(loop.reread(model, learned), unit="row", disable=None, leave=False)):
                bar.total = loop.status["reread"][1]
    holds = "some" if learned.holds_text else "none"
    _tell(f"{job.learned}: learned from {learned.documents} rows, and holds {holds} of their text")
    _tell(f"{arguments.output}: {loop.status['reread'][0]} rows were read again")
    print(learned.held_out)
    return 0


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
