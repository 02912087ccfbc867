"""Fits the weights that combine a tagger with the model, and writes them to `learning/weights.json`.

It learns many times from a few documents of each job, and notes each question that is weighed for the job's
other documents, with its right answer.
"""

import argparse
import copy
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from extraction_fit import Answered, Noting, fitted
from harness import GRANITE
from learning_cases import fitting_jobs

import tokenloom
from tokenloom_extract.learning.calibration import Calibration
from tokenloom_extract.learning.deciding import Decision
from tokenloom_extract.learning.evidence import Example
from tokenloom_extract.learning.fields import Field, fields_of
from tokenloom_extract.learning.fitting import Folds, judge_of
from tokenloom_extract.learning.learner import examples_from
from tokenloom_extract.learning.reviewed import reviewed_from
from tokenloom_extract.learning.study import Course

WEIGHTS = Path(str(files("tokenloom_extract.learning") / "weights.json"))
SIZES, SMALL_SIZES, SCORED = (1, 1, 2, 3, 5, 8, 12, 20, 32), (1, 2, 3), 6
# Shares of the trials: where one field is in no reviewed document, and where the model is asked for all.
LACKING, ASKING_ALL = 0.3, 0.3


def answered(
    fields: Sequence[Field], examples: list[Example], table: dict, dice: random.Random
) -> Iterator[Answered]:
    by_node = {field.node: field for field in fields}
    for size in SIZES if len(examples) > 10 else SMALL_SIZES:
        size = min(size, len(examples) - (4 if len(examples) > 10 else 1))
        order, field = dice.sample(examples, len(examples)), dice.choice(fields)
        lacking = [each for each in order if not each.dues_of(field)]
        reviewed = (lacking if dice.random() < LACKING and len(lacking) >= min(size, 5) else order)[:size]
        # Learning settles where a value stands, which must not carry over to the next trial.
        copies = [replace(each, dues=list(map(copy.copy, each.dues))) for each in reviewed]
        knowledge = (
            Folds(fields, copies, keeps_text=True).knowledge(())._replace(weights=(weights := Noting(table)))
        )
        for example in [each for each in order if each not in reviewed][:SCORED]:
            weights.questions.clear()
            decision, is_right = Decision(knowledge, example), judge_of(example)
            asked = decision.tops if dice.random() < ASKING_ALL else decision.unsure(Calibration())
            decision.hear(example.opinions, asked)
            for question in filter(lambda each: each.candidates, weights.questions):
                own, options = by_node[question.nodes[0]], question.candidates
                right = [at for at, each in enumerate(options) if is_right(own, each)]
                is_missed = options[-1].value is None and example.dues_of(own)
                # The right label of an item is not told by the labels of all items.
                if own.node.is_copied or not own.path:
                    yield question, right[0] if right else len(options) - 1 if is_missed else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GRANITE)
    model, jobs = tokenloom.load(parser.parse_args().model, n_ctx=8192), []
    for cases in fitting_jobs():
        course = Course(model, cases[0].shape, {}, is_for_learning=True)
        fields = fields_of(course.shape.root)
        given = list(reviewed_from((case.source, case.expect) for case in cases))
        jobs.append((fields, examples_from(course, fields, given)))
    print(f"{len(jobs)} jobs with {sum(len(examples) for _, examples in jobs)} documents", flush=True)
    # Later questions depend on earlier answers.
    table, dice = json.loads(WEIGHTS.read_text("utf-8")), random.Random(0)
    for _ in range(2):
        table = fitted([each for job in jobs for each in answered(*job, table, dice)])
    WEIGHTS.write_text(json.dumps(table, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
