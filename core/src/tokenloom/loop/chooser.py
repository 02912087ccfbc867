"""Which token comes next in one sequence. Nothing here depends on batches or drafts."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import chain as concatenate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..api.backend import Logits
from ..api.errors import GenerationError, ModelError
from ..api.masks import Mask, allows, mask_of
from ..api.plan import Plan
from ..api.sampler import Sampler, SequenceContext
from .chain import Chain
from .inspection import Inspector

if TYPE_CHECKING:
    from ..api.native import Candidates


class Distribution(NamedTuple):
    ids: NDArray[np.int32]
    logprobs: Logits
    best: int
    fields: dict[str, Any]
    """Of the event that `best` would have."""


class Chooser:
    """The grammar, the chain, and the tokens banned at each position, kept in step with the history."""

    def __init__(
        self, plan: Plan, context: SequenceContext, candidates: Candidates, *, inspected: bool
    ) -> None:
        self._context, self._candidates = context, candidates
        self._fuse = plan.options.fuse
        self._bans: dict[int, dict[int, str | None]] = defaultdict(dict)
        """By position and token, the stage that took it back, or None for the grammar."""
        self._vetoed: tuple[int, int] | None = None
        """The position and the token of the last veto."""
        self._suppressed = list(context.vocab.suppressed_tokens)
        grammar = plan.wrapped(context)
        self.matcher = context.matcher = grammar.matcher() if grammar else None
        self._matcher_has_context = any(type(each).wrap is not Sampler.wrap for each in plan.samplers)
        name_of = partial(plan.model.registry.name_of, "samplers")
        named = [(name_of(type(sampler)), sampler) for sampler in plan.samplers]
        self.chain = Chain(named, context)
        self._inspector = None
        if inspected or plan.options.logprobs is not None or plan.options.trace:
            top, trace = plan.options.logprobs, plan.options.trace
            self._inspector = Inspector(context.vocab, candidates, top=top, trace=trace)

    def held(self) -> int:
        return max(self.chain.held(), self.matcher.held() if self.matcher else 0)

    def force(self, token: int, logits: Logits | None) -> bool:
        """Advances the grammar by a token that it forces, unless that token is banned or vetoed."""
        position, alone = len(self._context.history), None
        if token in self._bans.get(position, ()):
            return False
        if logits is not None and self.chain.sees_forced:
            problem = self._candidates.reset(logits, mask_of([token], len(logits)))
            alone = None if problem else self._candidates
        if not self.chain.lets_force(token, alone):
            self._vetoed = position, token
            return False
        return self.matcher is None or self.matcher.consume(token)

    def takes(self, token: int) -> bool:
        return self.matcher is None or self.matcher.validate([token]) == 1

    def allowed(self) -> Mask | None:
        """The tokens that the chain may choose from. None means all."""
        vocab, banned = self._context.vocab, set(self._bans.get(len(self._context.history), ()))
        mask = None if self.matcher is None else self.matcher.mask()
        if (
            mask is not None
            and (self.chain.may_veto or self._vetoed)
            and (shorter := self._other_spellings())
        ):
            mask = mask | mask_of(shorter, vocab.size)
        if self.chain.no_end_at and len(self._context.history) in self.chain.no_end_at:
            banned.update(vocab.end_tokens)
        if banned:
            mask = (vocab.full_mask if mask is None else mask) & ~mask_of(banned, vocab.size)
        return mask

    def draw(self, logits: Logits, mask: Mask | None) -> tuple[int, dict[str, Any]]:
        """Returns a token, which the grammar has yet to consume, and the fields of its event."""
        self._narrow(logits, mask, inspector := self._inspector)
        position = len(self._context.history)
        token = self._candidates.draw(self._context.seed, position, len(self._bans.get(position, ())))
        if mask is not None and not allows(mask, token):
            raise GenerationError(f"the chain chose token {token}, which is not allowed")
        return token, {} if inspector is None else inspector.fields(token)

    def distribution(self, logits: Logits, mask: Mask | None) -> Distribution:
        """What `draw` would draw from."""
        assert self._inspector is not None
        self._narrow(logits, mask, self._inspector)
        candidates = self._candidates
        if candidates.selected is not None:
            candidates.keep(candidates.ids == candidates.selected)
        ids, logprobs = candidates.ids.copy(), candidates.logits - np.float32(candidates.log_total())
        best = int(ids[logprobs.argmax()])
        return Distribution(ids, logprobs, best, self._inspector.fields(best))

    def _narrow(self, logits: Logits, mask: Mask | None, inspector: Inspector | None) -> None:
        candidates = self._candidates
        if mask is not None:
            mask = self.chain.screen(logits, mask)
        if inspector is not None:
            inspector.before_mask(logits)
        problem = candidates.reset(logits, mask)
        if self._suppressed and not problem:
            candidates.ban(self._suppressed)
            problem = candidates.settle()
        if problem == "not_finite":
            raise ModelError("the model gave a logit that is NaN or +inf")
        if problem:
            raise GenerationError("the model gives no probability to any allowed token")
        if not self._fuse:
            candidates.llama_array()
        if inspector is not None:
            bans = self._bans.get(len(self._context.history), {})
            inspector.after_mask(mask is not None, {token: by for token, by in bans.items() if by})
        self.chain.apply(candidates, inspector.after_stage if inspector else None)

    def refuse(self, token: int) -> None:
        """Bans a token that the mask allowed and the matcher then refused, for another draw."""
        self._bans[len(self._context.history)][token] = None
        self.chain.restore()

    def follow(self, other: Chooser) -> None:
        """Takes on the history and the state of another sequence with the same plan."""
        history = self._context.history
        if self.matcher is not None and self._matcher_has_context:
            # A copy of such a matcher would go on reading the other sequence's context.
            for token in other._context.history:
                self.matcher.consume(token)
                history.append(token)
        else:
            history += other._context.history
            self.matcher = self._context.matcher = other.matcher and other.matcher.copy()
        self._bans.update({position: dict(banned) for position, banned in other._bans.items()})
        self._vetoed = other._vetoed
        self.chain.follow(other.chain)

    def go_back(self, position: int) -> None:
        del self._context.history[position:]
        self._move_matcher()
        for later in [key for key in self._bans if key > position]:
            del self._bans[later]
        self.chain.restore()

    def rewind(self, target: int, floor: int, stage: str | None = None) -> bool:
        """Goes back to `target` and bans the token that stood there. Where that leaves nothing,
        tries later positions, then earlier ones down to `floor`. False if all of them fail."""
        history = self._context.history
        tokens = history.copy()
        for position in concatenate(range(target, len(tokens)), range(target - 1, floor - 1, -1)):
            history[:] = tokens[:position]
            self._move_matcher()
            self._bans[position][tokens[position]] = stage
            mask = self.allowed()
            if mask is None or mask.any():
                self.go_back(position)
                return True
            del self._bans[position][tokens[position]]
        history[:] = tokens
        return False

    def _move_matcher(self) -> None:
        if self.matcher is not None:
            history = self._context.history
            self.matcher.rollback(max(len(self.matcher.tokens) - len(history), 0))
            for token in history[len(self.matcher.tokens) :]:
                self.matcher.consume(token)

    def _other_spellings(self) -> list[int]:
        """A mask may hold only the usual first token of forced text. If that is vetoed, shorter
        tokens can spell the same text."""
        vocab, matcher = self._context.vocab, self.matcher
        if not (matcher and (forced := matcher.forced_tokens())):
            return []
        if self._vetoed != (len(self._context.history), forced[0]) and not self.chain.vetoes(forced[0]):
            return []
        return [t for t in vocab.prefixes_of(vocab.pieces[forced[0]]) if matcher.validate([t])]
