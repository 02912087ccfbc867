from collections.abc import Callable

from pydantic.json_schema import SkipJsonSchema

import tokenloom

from .branches import has_failed, is_complete, per_length, require_survivor
from .samples import Answering, Sampling


class BestOf(Sampling):
    """The best of `n` samples, by the model's log-probability or by a scorer.

    The log-probability is from before the grammar and the chain, and counts forced tokens and the end token.
    It is divided by the length to the power of `length_penalty`. A scorer gets each result, or under a
    grammar only the complete ones, if there are any.
    """

    length_penalty: float = tokenloom.option(0.0, "0 ranks by the sum, and 1 by the mean", ge=-8, le=8)
    scorer: SkipJsonSchema[Callable[[tokenloom.Result], float] | None] = tokenloom.option(
        None, "a function from a result to a number; the highest wins", local=True
    )

    def judge(self) -> Callable[[tokenloom.Result], float] | None:
        return self.scorer

    def compare(self, root: tokenloom.Branch, answering: Answering | None) -> tokenloom.kit.SearchSteps:
        samples = yield from self.draw(root, answering)
        require_survivor([sample.branch for sample in samples])
        scored = [
            (sample.branch, per_length(sample.logprob, sample.length, self.length_penalty))
            for sample in samples
            if not has_failed(sample.branch)
        ]
        return sorted(scored, key=lambda each: (not is_complete(each[0]), -each[1]))
