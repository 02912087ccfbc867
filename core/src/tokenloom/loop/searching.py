import itertools
from collections import deque

from ..api.backend import Entry
from ..api.errors import Error, GenerationError, as_error
from ..api.plan import Plan
from ..api.results import Result
from ..api.search import Branch, Ranking, SearchSteps
from ..api.tokens import common_prefix
from .branch import SteeredGeneration, Tree
from .running import Running, Shared

_MOST_IDLE_TURNS = 1000


class Searching(Running):
    """A request whose search steers a group of branches. The scheduler resumes it between passes."""

    def __init__(self, plan: Plan, prompt: list[Entry], shared: Shared, *, streamed: bool) -> None:
        assert plan.search is not None
        self._search, self._name = plan.search, plan.model.registry.name_of("searches", type(plan.search))
        self._tree = Tree(shared, streamed, plan.search.scores)
        self._root = SteeredGeneration(plan, prompt, self._tree)
        super().__init__(deque(), self._root.controls)
        self._root.begin()
        self._steps: SearchSteps | None = None
        self._awaited: list[SteeredGeneration] = []
        self._sent: list[tuple[int, str]] = []
        self._idle_turns = 0

    def cancel(self) -> Result | Error:
        outcome = super().cancel()
        for branch in list(self._tree.branches):
            branch.cancel()
        return outcome

    def resume(self) -> list[SteeredGeneration]:
        """Runs the search to its next `yield`, if its wait is over. Returns the branches that need a pass."""
        if self.outcome is None and all(map(_is_settled, self._awaited)):
            try:
                self._take_turn()
            except Exception as error:
                self.outcome = as_error(error)
            except BaseException:
                self.outcome = GenerationError("the request was interrupted")
                raise
        if self.outcome is not None:
            self.cancel()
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
        if self._tree.streamed:
            live = [each for each in self._tree.branches if not each.is_aside]
            self._send([branch for branch in live if not isinstance(branch.outcome, Error)])

    def _send(self, branches: list[SteeredGeneration]) -> None:
        """Streams the events that these branches agree on."""
        said = [[(event.token, event.text) for event in branch.events] for branch in branches]
        if said:
            agreed = min(common_prefix(said[0], other) for other in said)
            if common_prefix(self._sent, said[0]) < min(len(self._sent), len(said[0])):
                raise GenerationError(f"the search {self._name} took back what was streamed")
            self.events.extend(
                itertools.islice(branches[0].events, len(self._sent), max(agreed, len(self._sent)))
            )
            self._sent += said[0][len(self._sent) : agreed]

    def _finish(self, ranking: Ranking | None) -> None:
        winner = ranking[0][0] if ranking else None
        if not ranking or not isinstance(winner, SteeredGeneration) or winner.outcome is None:
            failures = (each.outcome for each in self._tree.branches if isinstance(each.outcome, Error))
            raise next(failures, GenerationError(f"the search {self._name} returned no ended branch"))
        if isinstance(result := winner.outcome, Error):
            raise result
        if self._tree.streamed:
            self._send([winner])
        candidates = [
            {"text": outcome.text, "complete": outcome.complete, "score": score}
            for branch, score in ranking
            if isinstance(outcome := branch.outcome, Result)
        ]
        note = {**self._root.context.notes.get("search", {}), "name": self._name, "candidates": candidates}
        self.finishers = winner.finishers
        self.outcome = result.model_copy(
            update={"seed": self._root.context.seed, "notes": {**result.notes, "search": note}}
        )


def _is_settled(branch: SteeredGeneration) -> bool:
    return branch.is_paused or branch.outcome is not None
