import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, SupportsFloat

from ..api.backend import Entry
from ..api.errors import Error, GenerationError, InvalidValueError, as_error
from ..api.plan import Plan
from ..api.results import Event, Result
from ..api.search import Branch, Ranking, SearchSteps
from .branch import SteeredGeneration, Tree
from .running import Running, Shared

_MOST_IDLE_TURNS = 1000


class _Ranked(NamedTuple):
    branch: SteeredGeneration
    result: Result
    score: float


class Searching(Running):
    """A request whose search steers a group of branches. The scheduler resumes it between passes."""

    def __init__(self, plan: Plan, prompt: list[Entry], shared: Shared, *, streamed: bool) -> None:
        assert plan.search is not None
        self._search, self._name = plan.search, plan.model.registry.name_of("searches", type(plan.search))
        self._tree = Tree(shared, streamed, plan.search.scores, plan.search.feeds_stages)
        self._root = SteeredGeneration(plan, prompt, self._tree)
        super().__init__(deque(), self._root.controls)
        self._root.begin()
        self._steps: SearchSteps | None = None
        self._awaited: list[SteeredGeneration] = []
        self._sent: list[Event] = []
        self._idle_turns = 0

    @property
    def cached_tokens(self) -> int | None:
        return self._root.cached_tokens

    def cancel(self) -> Result | Error:
        outcome = super().cancel()
        for branch in list(self._tree.branches):
            branch.cancel()
        return outcome

    def resume(self) -> list[SteeredGeneration]:
        """Runs the search to its next `yield`, if its wait is over. Returns the branches that need a pass."""
        try:
            if self.outcome is None and all(map(_is_settled, self._awaited)):
                self._take_turn()
            if self.outcome is None and self._tree.streamed:
                self._send_agreed()
        except Exception as error:
            self.outcome = as_error(error)
        except BaseException:
            self.outcome = GenerationError("the request was interrupted")
            raise
        if self.outcome is not None:
            # Branches and their tree refer to each other, which would keep their logits alive.
            for branch in list(self._tree.branches):
                branch.drop()
            self._awaited, self._steps = [], None
        woken, self._tree.woken = self._tree.woken, {}
        return [branch for branch in woken if not _is_settled(branch)]

    def _take_turn(self) -> None:
        self._steps = self._steps or self._search.run(self._root)
        try:
            awaited: list[Branch] = list(next(self._steps) or ())
        except StopIteration as end:
            self._finish(end.value)
            return
        self._awaited = [branch for branch in awaited if isinstance(branch, SteeredGeneration)]
        is_idle = not self._tree.woken and all(map(_is_settled, self._tree.branches))
        self._idle_turns = self._idle_turns + 1 if is_idle else 0
        if self._idle_turns > _MOST_IDLE_TURNS:
            raise GenerationError(f"the search {self._name} keeps yielding, and moves no branch")

    def _send_agreed(self) -> None:
        """Streams the events on which all branches that may still win agree."""
        live = (each for each in self._tree.branches if not each.is_aside)
        said = [branch.events for branch in live if not isinstance(branch.outcome, Error)]
        for index in range(len(self._sent), min(map(len, said), default=0)):
            if any(_gist(events[index]) != _gist(said[0][index]) for events in said):
                break
            self._sent.append(said[0][index])
            self.events.append(said[0][index])

    def _finish(self, ranking: Ranking | None) -> None:
        first = ranking[0][0] if ranking else None
        if not ranking or not isinstance(first, SteeredGeneration) or first.outcome is None:
            failures = (each.outcome for each in self._tree.branches if isinstance(each.outcome, Error))
            raise next(failures, GenerationError(f"the search {self._name} returned no ended branch"))
        if isinstance(first.outcome, Error):
            raise first.outcome
        ranked = [
            _Ranked(branch, branch.outcome, float(score))
            for branch, score in ranking
            if isinstance(branch, SteeredGeneration) and isinstance(branch.outcome, Result)
        ]
        self.finishers = [lambda _: self._pick(ranked)]
        self.outcome = first.outcome

    def _pick(self, ranked: list[_Ranked]) -> Result:
        """Runs on the caller's side, since validators and a judge are users' code."""
        valid: Iterable[_Ranked] = _valid(ranked)
        if (judge := self._search.judge()) is not None:
            valid = list(valid)
            if self._root.plan.grammar is not None:
                # A judge can count on a value, unless no result has one.
                valid = [each for each in valid if each.result.complete] or valid
            judged = [each._replace(score=_checked(judge(each.result))) for each in valid]
            valid = ranked = sorted(judged, key=lambda each: -each.score)
        branch, result, score = next(iter(valid))
        if self._tree.streamed:
            events, sent = list(branch.events), len(self._sent)
            if list(map(_gist, events[:sent])) != list(map(_gist, self._sent)):
                raise GenerationError(f"the search {self._name} took back what was streamed")
            self.events += events[sent:]
        note = {**self._root.context.notes.get("search", {}), **branch.context.notes.get("search", {})}
        note = {"name": self._name, **note, "score": score}
        note["candidates"] = [
            {"text": each.result.text, "complete": each.result.complete, "score": each.score}
            for each in ranked
        ]
        return result.model_copy(
            update={"seed": self._root.context.seed, "notes": {**result.notes, "search": note}}
        )


def _valid(ranked: list[_Ranked]) -> Iterator[_Ranked]:
    """Those that their finishers accept, finished. With none, the first refusal is raised."""
    refusals, any_valid = list[Error](), False
    for branch, result, score in ranked:
        # An unfinished text is no way out of a refusal.
        if refusals and not any_valid and not result.complete:
            continue
        try:
            for finisher in branch.finishers:
                result = finisher(result)
        except InvalidValueError as error:
            refusals.append(error)
        else:
            any_valid = True
            yield _Ranked(branch, result, score)
    if not any_valid:
        raise refusals[0]


def _checked(score: object) -> float:
    if not isinstance(score, SupportsFloat) or not math.isfinite(score):
        raise GenerationError(f"the scorer must return a finite number, not {score!r:.80}")
    return float(score)


def _gist(event: Event) -> object:
    return event.token, event.text, event.channels


def _is_settled(branch: SteeredGeneration) -> bool:
    return branch.is_paused or branch.outcome is not None
