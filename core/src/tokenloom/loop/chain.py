from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..api.backend import Logits
from ..api.errors import Error, GenerationError, OptionError, PluginError
from ..api.masks import Mask
from ..api.sampler import Rewind, Sampler, SequenceContext, Stop, Written
from .routing import TEXT, Routing

if TYPE_CHECKING:
    from ..api.native import Candidates

_PROBLEMS = {"empty": "removed every candidate", "not_finite": "gave a logit that is NaN or +inf"}


class Chain:
    """One sequence's stages, in order, and the means to put them back to an earlier position."""

    def __init__(self, samplers: Sequence[tuple[str, Sampler]], context: SequenceContext) -> None:
        self._context = context
        started = [(name, sampler, self._start(name, sampler)) for name, sampler in samplers]
        self._samplers = [(name, sampler) for name, sampler, stage in started if stage is not None]
        self._stages: list[Any] = [stage for _, _, stage in started if stage is not None]
        self._bind()
        selecting = {name for name, sampler in self._samplers if sampler.selects}
        for name, _ in self._applies[:-1]:
            if name in selecting:
                raise OptionError(f"{name} picks the token, so it must be the chain's last stage")
        self.may_veto, self.sees_forced = bool(self._vetoes), bool(self._seers)
        self._saves = bool(self._copies) and bool(context.matcher or self._helds or self._readers)
        layers = sorted((sampler for _, sampler in samplers), key=lambda sampler: sampler.layer)
        self._imposers = [sampler for sampler in layers if type(sampler).imposes is not Sampler.imposes]
        self._imposed = False
        self.routing = Routing([sampler for _, sampler in samplers], context)
        self.routing.is_read = bool(self._readers)
        self.no_end_at: set[int] = set()
        """Lengths of the history at which its end would release text that a stage objects to."""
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
        if self._readers:
            wishes += self._read(stops=any(isinstance(w, Stop) for _, w in wishes))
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

    def lets_force(self, token: int, alone: Candidates | None) -> bool:
        """`alone` holds only that token, for the stages that see forced ones."""
        self._imposed = any(sampler.imposes(token, self._context) for sampler in self._imposers)
        if alone is not None:
            for name, apply in self._seers:
                _call(name, apply, alone)
                if alone.settle():
                    return self._imposed
        return self._imposed or not self.vetoes(token)

    def held(self) -> int:
        held = max((_call(name, held) for name, held in self._helds), default=0) if self._helds else 0
        return max(held, self.routing.held()) if self._readers else held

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
        self.routing.restore()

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
        self.no_end_at = other.no_end_at.copy()
        self.restore()

    def _read(self, *, stops: bool) -> list[tuple[str, Rewind | Stop]]:
        imposed, self._imposed = self._imposed, False
        routing, length = self.routing, len(self._context.history)
        written = [part for part in routing.at(length - 1).written if part.channel == TEXT or not imposed]
        self.no_end_at.discard(length)
        if (wishes := _wishes(self._readers, written)) or imposed or not routing.held():
            return wishes
        # What a router holds may yet be a marker, so it counts only if the output ends with it.
        wishes = _wishes(
            [(name, _call(name, stage.copy)) for name, stage in self._readers], routing.ending().written
        )
        if wishes:
            self.no_end_at.add(length)
            matcher = self._context.matcher
            if stops or length >= self._context.max_tokens or (matcher and matcher.is_finished()):
                return wishes
        return []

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
        self._seers = [
            (name, stage.apply)
            for (name, _), stage in zip(self._samplers, self._stages, strict=True)
            if getattr(stage, "sees_forced", False)
        ]
        self._copies = [
            index
            for index, stage in enumerate(self._stages)
            if hasattr(stage, "copy") and not isinstance(stage, Sampler)
        ]
        # Without `copy`, a stage could not be restored, since a replay gives it only tokens.
        copied = [(self._samplers[index][0], self._stages[index]) for index in self._copies]
        self._readers = [(name, stage) for name, stage in copied if hasattr(stage, "accept_text")]
        if unfit := [name for name, _ in methods("accept_text") if name not in dict(self._readers)]:
            raise PluginError(f"the stage {unfit[0]} has accept_text(), so it needs copy()")


def _wishes(readers: list[tuple[str, Any]], written: list[Written]) -> list[tuple[str, Rewind | Stop]]:
    wishes = []
    for name, stage in readers:
        for part in written:
            if isinstance(wish := _call(name, stage.accept_text, part), Rewind | Stop):
                wishes.append((name, wish))
                break
    return wishes


def _call(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except OptionError as error:
        raise OptionError(error, option=name) from error
    except Exception as error:
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise GenerationError(f"the stage {name} failed: {cause}") from error
