"""Searches that draw independent samples and then compare them."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

import tokenloom
from tokenloom import Branch

from .branches import MAX_BREADTH, has_failed

Answering = Callable[[Branch], Branch]
"""From a branch that has ended its free text to one that fills the grammar."""


@dataclass
class Sample:
    branch: Branch
    answering: Answering | None
    """Set while the branch still writes its free text."""
    earlier_logprob: float = 0.0

    @property
    def logprob(self) -> float:
        return self.earlier_logprob + self.branch.logprob

    @property
    def length(self) -> int:
        """With the end token."""
        outcome = self.branch.outcome
        return len(outcome.tokens) + 1 if isinstance(outcome, tokenloom.Result) else 0

    def has_ended(self) -> bool:
        """Also moves on from the free text to the answer."""
        free = self.branch
        if self.answering and free.outcome is not None and not has_failed(free):
            self.branch, self.answering, self.earlier_logprob = self.answering(free), None, free.logprob
            self.branch.run_on()
            free.drop()
        return self.branch.outcome is not None


class Sampling(tokenloom.Search):
    n: int = tokenloom.option(5, "how many samples", ge=1, le=MAX_BREADTH)

    @property
    def breadth(self) -> int:
        return self.n

    def run(self, root: Branch) -> tokenloom.kit.SearchSteps:
        return self.compare(root, None)

    def compare(self, root: Branch, answering: Answering | None) -> tokenloom.kit.SearchSteps:
        """With `answering`, the root writes free text, and each sample has its own."""
        raise NotImplementedError

    def draw(
        self,
        root: Branch,
        answering: Answering | None,
        enough: Callable[[list[Sample], int], bool] = lambda ended, left: False,
    ) -> Generator[Iterable[Branch], None, list[Sample]]:
        """The samples that have ended, once all have or they are `enough`. The others are dropped."""
        yield [root]
        # A root that had no choice to make is the only sample that there is.
        # A fork would copy the random state of a stage such as mirostat, and repeat the root's draws.
        others = [root.start() for _ in range(self.n - 1)] if root.outcome is None else []
        samples = [Sample(branch, answering) for branch in (root, *others)]
        for sample in samples:
            sample.branch.run_on()
        # They count in their own order, since drafts and batches change which ends first.
        ended: list[Sample] = []
        for sample in samples:
            while not [each.has_ended() for each in samples][len(ended)]:
                yield ()
            ended.append(sample)
            if enough(ended, len(samples) - len(ended)):
                break
        for sample in samples[len(ended) :]:
            sample.branch.drop()
        return ended
