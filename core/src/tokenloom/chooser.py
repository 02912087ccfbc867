"""Which token comes next in one sequence. Nothing here depends on batches or drafts."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import chain as concatenate
from typing import TYPE_CHECKING, Any

from .backend import Logits
from .chain import Chain
from .errors import GenerationError, ModelError
from .inspection import Inspector
from .masks import Mask, allows, mask_of
from .matcher import FreeMatcher, Grammar, Matcher, TrackedMatcher
from .plan import Plan
from .sampler import Context, Sampler

if TYPE_CHECKING:
    from tokenloom_native import Candidates


class Chooser:
    """The grammar, the chain, and the tokens banned at each position, kept in step with the history."""

    def __init__(self, plan: Plan, context: Context, candidates: Candidates, *, streamed: bool) -> None:
        self._context, self._candidates = context, candidates
        self._fuse = plan.options.fuse
        self._bans: dict[int, set[int]] = defaultdict(set)
        self._suppressed = list(context.vocab.suppressed_tokens)
        self.matcher = _matcher(plan, context)
        name_of = partial(plan.model.registry.name_of, "samplers")
        named = [(name_of(type(sampler)), sampler) for sampler in plan.samplers]
        self.chain = Chain(named, context, may_redraw=self.matcher is not None)
        self._inspector = None
        if streamed or plan.options.logprobs is not None or plan.options.trace:
            top, trace = plan.options.logprobs, plan.options.trace
            self._inspector = Inspector(context.vocab, candidates, top=top, trace=trace)

    def held(self) -> int:
        return max(self.chain.held(), self.matcher.held() if self.matcher else 0)

    def force(self, token: int) -> bool:
        """Advances the grammar by a token that it forces, unless that token is banned or vetoed."""
        if token in self._bans.get(len(self._context.history), ()) or self.chain.vetoes(token):
            return False
        return self.matcher is not None and self.matcher.consume(token)

    def allowed(self) -> Mask | None:
        """The tokens that the chain may choose from. None means all."""
        vocab, banned = self._context.vocab, self._bans.get(len(self._context.history))
        mask = None if self.matcher is None else self.matcher.mask()
        if mask is not None and self.chain.may_veto and (shorter := self._other_spellings()):
            mask = mask | mask_of(shorter, vocab.size)
        if banned:
            mask = (vocab.full_mask if mask is None else mask) & ~mask_of(banned, vocab.size)
        return mask

    def draw(self, logits: Logits, mask: Mask | None) -> tuple[int, dict[str, Any]]:
        """Returns a token, which the grammar has yet to consume, and the fields of its event."""
        candidates, inspector, context = self._candidates, self._inspector, self._context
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
            inspector.after_mask(masked=mask is not None)
        self.chain.apply(candidates, inspector.after_stage if inspector else None)
        position = len(context.history)
        token = candidates.draw(context.seed, position, len(self._bans.get(position, ())))
        if mask is not None and not allows(mask, token):
            raise GenerationError(f"the chain chose token {token}, which is not allowed")
        return token, {} if inspector is None else inspector.fields(token)

    def ban(self, token: int) -> None:
        self._bans[len(self._context.history)].add(token)

    def rewind(self, target: int, floor: int) -> bool:
        """Goes back to `target` and bans the token that stood there. Where that leaves nothing,
        tries later positions, then earlier ones down to `floor`. False if all of them fail."""
        history = self._context.history
        tokens = history.copy()
        for position in concatenate(range(target, len(tokens)), range(target - 1, floor - 1, -1)):
            history[:] = tokens[:position]
            self._move_matcher()
            self.ban(tokens[position])
            mask = self.allowed()
            if mask is None or mask.any():
                for later in [key for key in self._bans if key > position]:
                    del self._bans[later]
                self.chain.restore()
                return True
            self._bans[position].discard(tokens[position])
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
        if matcher and (forced := matcher.forced_tokens()) and self.chain.vetoes(forced[0]):
            return [t for t in vocab.prefixes_of(vocab.pieces[forced[0]]) if matcher.validate([t])]
        return []


def _matcher(plan: Plan, context: Context) -> TrackedMatcher | None:
    grammar = plan.grammar
    for sampler in sorted(plan.samplers, key=lambda sampler: sampler.layer)[::-1]:
        if type(sampler).wrap is not Sampler.wrap:
            inner = grammar or Grammar(context.vocab, partial(FreeMatcher, context.vocab))
            grammar = Grammar(context.vocab, partial(_wrapped, sampler, inner, context))
    return grammar.matcher() if grammar else None


def _wrapped(sampler: Sampler, inner: Grammar, context: Context) -> Matcher:
    return sampler.wrap(inner.matcher(), context)
