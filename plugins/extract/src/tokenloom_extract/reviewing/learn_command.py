import sys
from argparse import ArgumentParser, Namespace

from tqdm import tqdm

import tokenloom

from .arguments import add_review_arguments, review_from

_NAMED_VALUES = 20


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    add_review_arguments(parser)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    with review_from(arguments, registry) as review:
        job, loop = review.job, review.loop
        job.check_reviewed()
        with job.model() as model:
            learned = loop.learn(model)
            assert learned is not None
            missing = loop.status["not_found"]
            for each in missing[:_NAMED_VALUES]:
                name = job.files.corrections.newest[each["key"]].name
                _tell(f"{name}: {each['pointer']}: {each['value']!r:.80} is not in the text")
            if len(missing) > _NAMED_VALUES:
                _tell(f"and {len(missing) - _NAMED_VALUES} more values are not in their texts")
            with tqdm(unit="row", disable=None, leave=False) as bar:
                for _ in loop.reread(model, learned):
                    bar.total = loop.status["reread"][1]
                    bar.update()
    holds = "some" if learned.holds_text else "none"
    _tell(f"{job.files.learned}: learned from {learned.documents} rows, and holds {holds} of their text")
    _tell(f"{arguments.output}: {loop.status['reread'][0]} rows were read again")
    print(learned.held_out)
    return 0


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
