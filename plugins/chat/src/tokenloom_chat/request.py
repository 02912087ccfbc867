"""One conversation on its way through `generate`: its prompt, what it adds to the plan, and its reply."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import tokenloom
from tokenloom import Delta, Phase, Plan, Reply, Wrapper
from tokenloom_reasoning_budget import ReasoningBudget

from .answers import after_text, answer_grammar
from .applied import Applied
from .evidence import evidence
from .fields import with_field_list
from .jinja import TemplateError
from .options import AnswerOptions, TemplateOptions, TurnOptions, check_names
from .template import ChatTemplate, template_of


class _EarlyEdit(tokenloom.RequestOptions):
    """Before the plugins' options, which look at the grammar."""

    order: ClassVar[int] = -50
    change: Callable[[Plan], None]

    def configure(self, plan: Plan) -> None:
        self.change(plan)


class _LateEdit(_EarlyEdit):
    """After them, since it yields to what the request says of thoughts and triggers."""

    order: ClassVar[int] = 100


class Request:
    """`applied` has the prompt, and `options` are the keywords for `generate`."""

    def __init__(self, model: tokenloom.Model, messages: Sequence[Any], given: Mapping[str, Any]) -> None:
        check_names(given, model.registry)
        self.model, self._messages, self._given = model, messages, given
        self._options = options = dict(given)
        answer = AnswerOptions(**AnswerOptions.take_from(options))
        self._wishes = TemplateOptions(**TemplateOptions.take_from(options))
        self._retries = answer.retries
        self._answer: tokenloom.Grammar | None = None
        """The request's own grammar, if it is wrapped in the turn's."""
        turn = TurnOptions.take_from(options)
        may_answer = turn.get("tool_choice") in (None, "auto", "none")
        if answer.describe_fields or (answer.describe_fields is None and may_answer):
            self._messages = with_field_list(messages, model, options, insist=bool(answer.describe_fields))
        self._template, applied = self._apply(turn)
        self._constrained = options.get("grammar") is not None or bool(applied.tools and not applied.lazy)
        start, end = applied.format.reasoning or ("", "")
        # No stage can write a marker that holds an end token, so there the reader finds the thoughts.
        self._routed = bool(start) and not any(name in start + end for name in self._template.end_tokens)
        has_no_thoughts = self._constrained or self._wishes.wants_thoughts is False
        if applied.thinking and has_no_thoughts and not self._routed:
            tokens = [*applied.tokens, *model.vocab.tokenize(end, special=True)]
            applied = replace(applied, prompt=applied.prompt + end, tokens=tokens, thinking=False)
        self.applied = applied
        self.reader = applied.reader(constrained=self._constrained, routed=self._routed)

    @property
    def options(self) -> dict[str, Any]:
        """Made on each use: if they were kept, they would point back here and keep the model alive."""
        others = tokenloom.kit.GenerateOptions(edits=self._options.get("edits", ())).edits
        edits = [*others, _EarlyEdit(change=self._constrain), _LateEdit(change=self._finish_plan)]
        return {**self._options, "edits": edits}

    def _apply(self, turn: dict[str, Any]) -> tuple[ChatTemplate, Applied]:
        style = {name: self._options[name] for name in ("layout", "key_order") if name in self._options}
        for_tools = TurnOptions(**turn).offers_tools

        def applied(**changes: Any) -> tuple[ChatTemplate, Applied]:
            template = template_of(self.model, for_tools=for_tools, **dict(self._wishes) | changes)
            return template, template.apply(self._messages, model=self.model, **turn, **style)

        try:
            return applied()
        except TemplateError:
            if self._wishes.reasoning_effort != "none":
                raise
        # A template with levels of its own may refuse this one, which needs no help from it.
        return applied(reasoning_effort=None, enable_thinking=False)

    def _constrain(self, plan: Plan) -> None:
        applied = self.applied
        plan.call_schemas = [dict(tool.parameters) for tool in applied.tools]
        if plan.grammar is None or (applied.tools and not applied.lazy):
            plan.grammar = applied.compile()
            return
        if applied.begun:
            plan.grammar = _in_layout_of(applied.begun, plan.grammar, plan)
            plan.wrappers.append(Wrapper(Phase.TRIGGER - 1, partial(after_text, applied.begun)))
        if applied.tools or applied.format.answer_marker:
            self._answer, calls = plan.grammar, applied.compile(lazy=False)
            plan.wrappers.append(Wrapper(Phase.TURN, partial(answer_grammar, applied.format, calls)))

    def _finish_plan(self, plan: Plan) -> None:
        applied, end = self.applied, self.applied.format.turn_end
        is_triggered = any(wrapper.layer == Phase.TRIGGER for wrapper in plan.wrappers)
        if is_triggered and (applied.tools or applied.format.answer_marker):
            raise tokenloom.OptionError("a grammar with triggers cannot be combined with this chat's own")
        if applied.begun:
            # Thoughts come before an answer, so there are no more.
            plan.samplers = [stage for stage in plan.samplers if not isinstance(stage, ReasoningBudget)]
        elif self._routed and applied.format.reasoning:
            self._set_thoughts_apart(plan, *applied.format.reasoning)
        # A template that is not the model's own may end a turn with text that is no end token.
        is_text = len(plan.model.vocab.tokenize(end, special=True)) > 1
        if is_text and not self._constrained and not any(end in text for text in applied.triggers):
            plan.options = plan.options.model_copy(update={"stop": (*(plan.options.stop or ()), end)})

    def _set_thoughts_apart(self, plan: Plan, start: str, end: str) -> None:
        applied, wish = self.applied, self._wishes.wants_thoughts
        if not any(isinstance(stage, ReasoningBudget) for stage in plan.samplers):
            is_expected = not self._constrained or wish or start in applied.prompt
            if not (is_expected or evidence(self.model, self._template)[0]):
                # The grammar has the output to itself, and can force tokens from the first.
                return
            plan.samplers.append(ReasoningBudget())
        at, stage = next(each for each in enumerate(plan.samplers) if isinstance(each[1], ReasoningBudget))
        own = {name: getattr(stage, name) for name in stage.model_fields_set}
        usual: dict[str, Any] = {"start_marker": start, "end_marker": end}
        if "start_marker" not in own:
            usual["prefilled"] = applied.thinking
        # A model that never saw the marker in mid-line does not take it for the end of its thoughts.
        if "end_marker" not in own:
            usual["end_on_new_line"] = self._template.ends_thoughts_on_new_line
        # Where answers have a marker of their own, thoughts are a message that may follow any other.
        if not applied.format.answer_marker:
            usual["opens"] = "first"
        plan.samplers[at] = type(stage)(**usual | own | ({"opens": "never"} if wish is False else {}))

    def for_stream(self) -> dict[str, Any]:
        if self._retries:
            raise tokenloom.OptionError("retries cannot take back what was streamed: use one or the other")
        return self.options

    def retry(self, error: tokenloom.InvalidValueError) -> Request:
        """The conversation with a complaint added. Raises `error` if no retry is left."""
        if not self._retries:
            raise error
        complaint = f"That is not valid at {error.pointer or 'its root'}: {error.reason}. Answer again."
        turns = [{"role": "assistant", "content": error.text}, {"role": "user", "content": complaint}]
        messages = list(self._messages)
        place = len(messages) - bool(self._given.get("continue_final_message"))
        messages[place:place] = turns
        changes = {"retries": self._retries - 1, "describe_fields": False}
        return Request(self.model, messages, {**self._given, **changes})

    def read(self, tokens: Sequence[int], text: str, channels: Mapping[str, str]) -> list[Delta]:
        if self.reader.strays:
            self.reader.strays.follow(tokens)
        thoughts = self.reader.think(channels["reasoning"]) if "reasoning" in channels else []
        return [*thoughts, *self.reader.feed(text)]

    def read_whole(self, result: tokenloom.Result) -> Reply:
        self.read(result.tokens, result.text, result.channels)
        self.reader.close(cut_short=not result.complete)
        return self.reply(result)

    def reply(self, result: tokenloom.Result) -> Reply:
        turn = self.reader.turn
        complete, value = result.complete and turn.complete, result.value
        if self._answer is not None and complete and not turn.tool_calls and self._answer.parse:
            value = self._answer.parse(self.applied.begun + turn.content)
        effort = self._wishes.reasoning_effort
        if effort and effort != "none" and "reasoning_effort" not in self._template.source:
            note = f"{effort} had no effect: this model's template has no levels"
            result = result.model_copy(update={"notes": {**result.notes, "reasoning_effort": note}})
        return Reply(
            **{**dict(turn), "complete": complete},
            value=value,
            finish_reason="tool_calls" if complete and turn.tool_calls else result.finish_reason,
            prompt=self.applied.prompt,
            result=result,
        )


def _in_layout_of(text: str, grammar: tokenloom.Grammar, plan: Plan) -> tokenloom.Grammar:
    """The caller may have spaced its JSON in another way than the model would."""
    given, model = plan.options, plan.model
    is_fixed = "layout" in given.model_fields_set or given.grammar is grammar
    if is_fixed or grammar.matcher().consume_text(text):
        return grammar
    return tokenloom.compile_grammar(
        given.grammar,
        model.vocab,
        root=given.grammar_root,
        registry=model.registry,
        key_order=given.key_order,
        generating=True,
    )
