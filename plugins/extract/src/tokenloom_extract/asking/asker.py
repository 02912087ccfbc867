"""Questions to the model. They run inside the decode loop, as branches of a search that share a prompt."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

import tokenloom

from ..page.layout import Parts
from .index import Index, opening_of
from .lessons import KINDS
from .probing import MAX_VALUE_TOKENS, Probe, Score, log_mass
from .prompting import spelled
from .writing import OneValue

T = TypeVar("T")
Steps: TypeAlias = Generator[Iterable[tokenloom.Branch], None, T]

_MOST_AT_ONCE = 32
_LEAST_ROOM = 32
_LONGEST_PHRASE = 100
_UNHEARD = Score(-30.0)


def together(tasks: Iterable[Steps[T]], most: int = _MOST_AT_ONCE) -> Steps[list[T]]:
    """Runs tasks side by side, so that their questions share forward passes."""
    waiting, running, results = enumerate(tasks), dict[int, Steps[T]](), dict[int, T]()
    while running := running | dict(islice(waiting, most - len(running))):
        branches: list[tokenloom.Branch] = []
        for number, task in list(running.items()):
            try:
                branches += next(task)
            except StopIteration as end:
                results[number] = end.value
                del running[number]
        if branches:
            yield branches
    return [results[number] for number in range(len(results))]


@dataclass(frozen=True)
class Asker:
    model: tokenloom.Model
    root: tokenloom.Branch
    prompt: list[int]

    def probe(
        self, key: str, index: Index, rounds: int, admits: Callable[[Parts], bool] = lambda parts: True
    ) -> Steps[Probe]:
        """The values that may follow `key`. Each round follows one path to its end."""
        vocab = self.model.vocab
        opening = b'"' if key.endswith("[") else opening_of(vocab)
        if key.endswith("[") and len(vocab.longest_matches(b' ["')) == 1:
            key, opening = key.removesuffix(" ["), b' ["'
        elif opening == b'"':
            key = spaced(key)
        probe = Probe(self._tokens(key), opening, index, admits)
        for turn in range(2 * rounds):
            if not probe.is_promising or (probe.values and turn >= rounds):
                break
            yield [branch := probe.start(self.root)]
            _result_of(branch)
        probe.close()
        return probe

    def kinds(self, phrase: str, names: Sequence[Sequence[str]]) -> Steps[list[Score]]:
        """How likely the model is to call a phrase by each name, in any of its spellings."""
        entries = [(each, (number, number + 1)) for number, name in enumerate(names) for each in name]
        index = Index.of_entries(self.model.vocab, entries)
        probe = yield from self.probe(f"{{{spelled(KINDS)}: {{{spelled(phrase[:_LONGEST_PHRASE])}:", index, 1)
        ranked = sorted(probe.values.items(), key=lambda each: each[1].logprob)
        scores = {place[0][0]: score for places, score in ranked for place in places}
        return [scores.get(number, _UNHEARD) for number in range(len(names))]

    def odds(self, answer: str, others: list[str]) -> Steps[float]:
        """The log-odds of an answer against the others, at the token where they part."""
        tokens, rivals = self._tokens(answer), list(map(self._tokens, others))
        shared = min(len(tokens) - 1, *(tokenloom.kit.common_prefix(tokens, rival) for rival in rivals))
        yield [branch := self.root.start(tokens[:shared], aside=True)]
        if branch.outcome is not None:
            _result_of(branch)
        row = branch.logits
        against = {rival[shared] for rival in rivals} - {tokens[shared]}
        branch.drop()
        return row.item(tokens[shared]) - log_mass(row, np.array(list(against), np.intp))

    def null_odds(self, key: str) -> Steps[float]:
        return self.odds(spaced(key) + "null", [spaced(key) + '"'])

    def write(self, key: str, grammar: tokenloom.Grammar[Any]) -> Steps[tuple[Any, float]]:
        """A value in the model's own words, with its tokens' mean log-probability: it has many wordings."""
        plan = {"grammar": grammar, "samplers": [OneValue()], "logprobs": 0}
        branch = self.root.start(self._tokens(key), aside=True, max_tokens=2 * MAX_VALUE_TOKENS, **plan)
        branch.run_on()
        yield [branch]
        result = _result_of(branch)
        if "value" not in result.notes:
            raise tokenloom.GenerationError(
                f"the model did not end the value after {key[-80:]}: set a max_length"
            )
        steps = [event.logprob or 0.0 for event in result.events or ()][1:]
        return result.notes["value"], sum(steps) / max(len(steps), 1)

    def has_room(self, answer: str) -> bool:
        return self._fits(self.model.vocab.tokenize(answer))

    def _fits(self, answer: list[int]) -> bool:
        return len(self.prompt) + len(answer) + _LEAST_ROOM <= self.model.n_ctx

    def _tokens(self, answer: str) -> list[int]:
        if not self._fits(tokens := self.model.vocab.tokenize(answer)):
            raise tokenloom.OptionError("the answer outgrew the context: raise n_ctx, or lower piece_tokens")
        return [*self.prompt, *tokens]


def spaced(key: str) -> str:
    return key if key.endswith("[") else key + " "


def _result_of(branch: tokenloom.Branch) -> tokenloom.Result[Any]:
    outcome = branch.outcome
    branch.drop()
    if not isinstance(outcome, tokenloom.Result):
        raise outcome or tokenloom.GenerationError("a field was left unread")
    return outcome
