from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import tokenloom
from tokenloom import Branch, Phase

from .branches import has_failed, note, takes_prose
from .samples import Sampling

_BEFORE_JSON = "\n\nThe final answer, as JSON:\n"
# Bold type makes the model write the bare answer, where a plain colon gets a sentence or a list.
_BEFORE_TEXT = "\n\nSo the final answer is **"
_BEFORE_MARKUP = "\n\n"


class FreeFirst(tokenloom.Search):
    """The model answers freely, and then fills the grammar with that answer in its context.

    The default bridge is "The final answer, as JSON:" before an object or an array, a blank line before
    markup such as a tool call, and otherwise "So the final answer is". A reasoning model's thoughts count as
    free text, and `stop` applies only to the answer.

    It needs a grammar. One that takes prose already, as with optional tools or a trigger, gets no free text
    before it, and `free_first_unused` in `notes["search"]` says so.
    """

    budget: int = tokenloom.option(512, "the most tokens of free text", ge=0)
    bridge: str | None = tokenloom.option(
        None, "the text between the free answer and the grammar's", max_length=2**16
    )
    inner: Any = tokenloom.option(None, "the search that it is combined with", local=True)

    @property
    def scores(self) -> bool:  # type: ignore[override]
        return self.inner is not None and bool(self.inner.scores)

    @property
    def breadth(self) -> int:
        return 1 if self.inner is None else int(self.inner.breadth)

    def around(self, inner: tokenloom.Search) -> tokenloom.Search | None:
        fits = self.inner is None and not isinstance(inner, FreeFirst) and not inner.feeds_stages
        return self.model_copy(update={"inner": inner}) if fits else None

    def configure(self, plan: tokenloom.Plan) -> None:
        if plan.grammar is None:
            raise tokenloom.OptionError("free_first needs a grammar to fill", option="search")
        if not isinstance(self.inner, tokenloom.Search | None):
            raise tokenloom.OptionError(f"expected a Search object, got {self.inner!r:.80}", option="inner")
        if self.inner is not None and takes_prose(plan):
            self.inner.configure(plan)

    def judge(self) -> Callable[[tokenloom.Result], float] | None:
        return None if self.inner is None else self.inner.judge()

    def run(self, root: Branch) -> tokenloom.kit.SearchSteps:
        plan, context = root.plan, root.context
        if takes_prose(plan):
            note(root, free_first_unused="the grammar lets the model write freely already")
            return (yield from self._answer(root))
        bridge = context.vocab.tokenize(_bridge_to(plan.wrapped()) if self.bridge is None else self.bridge)
        room = min(context.max_tokens, plan.model.n_ctx - len(context.prompt) - len(bridge))
        if room < 0 or room == 0 < context.max_tokens:
            raise tokenloom.OptionError("free_first: the context has no room for the bridge and an answer")
        answering = partial(self._answering, root, bridge)
        root.drop()
        # A quarter of the room is kept for the answer.
        free = root.start(
            grammar=None,
            wrappers=[],
            samplers=[*(each for each in plan.samplers if each.layer < Phase.TRIGGER), _AsReasoning()],
            max_tokens=min(self.budget, room * 3 // 4),
        )
        if isinstance(self.inner, Sampling):
            return (yield from self.inner.compare(free, answering))
        free.run_on()
        yield [free]
        if has_failed(free):
            return [(free, 0.0)]
        answer = answering(free)
        free.drop()
        return (yield from self._answer(answer))

    def _answer(self, branch: Branch) -> tokenloom.kit.SearchSteps:
        if isinstance(self.inner, tokenloom.Search):
            return (yield from self.inner.run(branch))
        branch.run_on()
        yield [branch]
        return [(branch, branch.logprob)]

    def _answering(self, root: Branch, bridge: Sequence[int], free: Branch) -> Branch:
        plan = root.plan
        # The thoughts are over, and the prompt's end has been healed.
        samplers = [
            each
            for each in plan.samplers
            if each.layer != Phase.THOUGHTS and type(each).trim_prompt is tokenloom.Sampler.trim_prompt
        ]
        answer = replace(plan, samplers=samplers)
        if self.inner is not None:
            self.inner.configure(answer)
        return free.then(
            bridge,
            grammar=answer.grammar,
            wrappers=answer.wrappers,
            samplers=answer.samplers,
            max_tokens=root.context.max_tokens - len(free.context.history),
        )


def _bridge_to(grammar: tokenloom.Grammar) -> str:
    matcher, vocab = grammar.matcher(), grammar.vocab
    controls = vocab.control_tokens - vocab.end_tokens
    # A model knows how its own tool calls follow prose.
    if any(tokenloom.allows(matcher.mask(), token) for token in controls) or matcher.consume_text("<"):
        return _BEFORE_MARKUP
    return _BEFORE_JSON if matcher.consume_text("{") or matcher.consume_text("[") else _BEFORE_TEXT


class _AsReasoning(tokenloom.Sampler):
    layer: ClassVar[int] = Phase.TRIGGER

    def route(self, context: tokenloom.SequenceContext) -> tokenloom.Router:
        return _ToReasoning()


class _ToReasoning:
    def feed(self, data: bytes) -> Sequence[tuple[str, bytes]]:
        return [("reasoning", data)]

    def holding(self) -> bool:
        return False

    def flush(self) -> Sequence[tuple[str, bytes]]:
        return []
