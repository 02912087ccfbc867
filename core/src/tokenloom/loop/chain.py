from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..api.backend import Logits
from ..api.errors import Error, GenerationError, OptionError
from ..api.masks import Mask
from ..api.sampler import Rewind, Sampler, SequenceContext, Stop

if TYPE_CHECKING:
    from ..api.native import Candidates

_PROBLEMS = {"empty": "removed every candidate", "not_finite": "gave a logit that is NaN or +inf"}


class Chain:
    """One sequence's stages, in order, and the means to put them back to an earlier position."""

    def __init__(
        self, samplers: Sequence[tuple[str, Sampler]], context: SequenceContext, *, may_redraw: bool
    ) -> None:
        self._context = context
        started = [(name, sampler, self._start(name, sampler)) for name, sampler in samplers]
        self._samplers = [(name, sampler) for name, sampler, stage in started if stage is not None]
        self._stages: list[Any] = [stage for _, _, stage in started if stage is not None]
        self._bind()
        selecting = {name for name, sampler in self._samplers if sampler.selects}
        for name, _ in self._applies[:-1]:
            if name in selecting:
                raise OptionError(f"{name} picks the token, so it must be the chain's last stage")
        self.may_veto = bool(self._vetoes)
        self._saves = bool(self._copies) and (may_redraw or bool(self._helds))
        self._saved: dict[int, dict[int, Any]] = {}
        self._save()

    def apply(self, candidates: Candidates, after_stage: Callable[[str], None] | None = None) -> None:
        for name, apply in self._applies:
            _call(name, apply, candidates)
            if problem := candidates.settle():
                raise GenerationError(f"the stage {name} {_PROBLEMS[problem]}")
            if candidates.selected is not None and candidates.selected not in candidates.ids:
                raise GenerationError(f"the stage {name} selected a token that is no candidate")
            if after_stage is not None:
                after_stage(name)

    def accept(self, token: int) -> tuple[str, Rewind | Stop] | None:
        """Gives every stage a committed token. Returns who wishes to go furthest back, and the wish."""
        wishes = []
        for name, accept in self._accepts:
            if (wish := _call(name, accept, token)) is not None and isinstance(wish, Rewind | Stop):
                wishes.append((name, wish))
        self._save()
        # A stop outranks only an insertion that takes nothing back.
        return max(wishes, key=lambda each: getattr(each[1], "count", 0.5)) if wishes else None

    def screen(self, logits: Logits, mask: Mask) -> Mask:
        for name, screen in self._screens:
            unwanted = _call(name, screen, logits)
            if unwanted is not None and (rest := mask & ~unwanted).any():
                mask = rest
        return mask

    def vetoes(self, token: int) -> bool:
        return any(_call(name, vetoes, token) for name, vetoes in self._vetoes)

    def held(self) -> int:
        return max((_call(name, held) for name, held in self._helds), default=0) if self._helds else 0

    def forget(self, position: int) -> None:
        """Drops the copies saved at a position that was released."""
        self._saved.pop(position, None)

    def restore(self) -> None:
        """Puts each stage in the state that it had when the history last had its present length."""
        history = self._context.history
        saved = self._saved.get(len(history), {})
        for index, (name, sampler) in enumerate(self._samplers):
            if index in saved:
                self._stages[index] = _call(name, saved[index].copy)
            elif self._stages[index] is not sampler:
                self._stages[index] = self._replay(name, sampler)
        self._bind()

    def follow(self, other: Chain) -> None:
        """Takes on the state of a chain whose history is the same as this one's."""
        ours, theirs = vars(self._context), vars(other._context)
        counterparts = {id(theirs[name]): ours[name] for name in ("history", "notes", "controls", "memory")}
        counterparts[id(other._context)] = self._context

        def adopted(index: int, stage: Any) -> Any:
            # A copy would go on reading the other sequence's context.
            fields = getattr(twin := _call(self._samplers[index][0], stage.copy), "__dict__", {})
            fields.update({name: counterparts[id(v)] for name, v in fields.items() if id(v) in counterparts})
            return twin

        saved = {**other._saved, len(self._context.history): {i: other._stages[i] for i in other._copies}}
        self._saved = {at: {i: adopted(i, stage) for i, stage in each.items()} for at, each in saved.items()}
        self.restore()

    def _start(self, name: str, sampler: Sampler) -> Any:
        return _call(name, sampler.start, self._context)

    def _replay(self, name: str, sampler: Sampler) -> Any:
        # The history is live, so it must grow during the replay as it did the first time.
        history = self._context.history
        tokens = history.copy()
        history.clear()
        stage = self._start(name, sampler)
        accept = getattr(stage, "accept", None)
        for token in tokens:
            history.append(token)
            if accept is not None:
                _call(name, accept, token)
        return stage

    def _save(self) -> None:
        if self._saves:
            copies = {i: _call(self._samplers[i][0], self._stages[i].copy) for i in self._copies}
            self._saved[len(self._context.history)] = copies

    def _bind(self) -> None:
        def methods(method: str) -> list[tuple[str, Callable[..., Any]]]:
            pairs = zip(self._samplers, self._stages, strict=True)
            return [(name, getattr(stage, method)) for (name, _), stage in pairs if hasattr(stage, method)]

        self._accepts = methods("accept")
        # A sampler with only `accept` inherits an `apply` that raises.
        self._applies = [
            (name, apply)
            for name, apply in methods("apply")
            if getattr(apply, "__func__", None) is not Sampler.apply or not hasattr(apply.__self__, "accept")  # type: ignore[attr-defined]
        ]
        self._vetoes, self._helds = methods("vetoes"), methods("held")
        self._screens = methods("screen")
        self._copies = [
            index
            for index, stage in enumerate(self._stages)
            if hasattr(stage, "copy") and not isinstance(stage, Sampler)
        ]


def _call(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except OptionError as error:
        raise OptionError(error, option=name) from error
    except Exception as error:
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise GenerationError(f"the stage {name} failed: {cause}") from error
