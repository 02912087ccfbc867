"""One conversation on its way through `generate`, whole or as a stream."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import tokenloom
from tokenloom import Delta, Reply
from tokenloom_json_schema.partial import PartialJsonError, partial_value

from .answers import answer_grammar
from .applied import Applied
from .evidence import evidence
from .jinja import TemplateError
from .media import cells_of
from .messages import checked_messages
from .options import TemplateOptions, TurnOptions, json_style
from .prefill import Prefill, after_text
from .template import template_of

_REASONING = "reasoning"


def apply_template(model: tokenloom.Model, messages: Sequence[Any], options: dict[str, Any]) -> Applied:
    turn = TurnOptions.take_from(options)
    for_tools = bool(turn.get("tools")) and turn.get("tool_choice") != "none"
    chosen = TemplateOptions.take_from(options)
    turn |= json_style(dict(options))
    try:
        return template_of(model, for_tools=for_tools, **chosen).apply(messages, model=model, **turn)
    except TemplateError:
        if chosen.get("reasoning_effort") != "none":
            raise
    # A template with levels of its own may refuse this one, which needs no help from it.
    chosen |= {"reasoning_effort": None, "enable_thinking": False}
    return template_of(model, for_tools=for_tools, **chosen).apply(messages, model=model, **turn)


class Request:
    """A conversation as a prompt and options for `generate`, with the reader of its output."""

    def __init__(
        self,
        model: tokenloom.Model,
        messages: Sequence[Any],
        options: dict[str, Any],
        *,
        has_budget: bool,
        retries: int,
    ) -> None:
        self.messages, self.given, self.retries = messages, dict(options), retries
        self._wishes = TemplateOptions(**TemplateOptions.take_from(dict(options)))
        self.applied = applied = apply_template(model, messages, options)
        self.options = options
        self.begun = ""
        """The start of the answer, if the caller wrote it."""
        if TurnOptions(**TurnOptions.take_from(dict(self.given))).continue_final_message:
            self.begun = Prefill.of(checked_messages(messages), applied.template.format).answer
        self._model = model
        self._answer: tokenloom.Grammar | None = None
        constrained = options.get("grammar") is not None or (bool(applied.tools) and not applied.lazy)
        thinking = applied.thinking
        if applied.format.reasoning is not None:
            start, end = applied.format.reasoning
            if has_budget and not any(name in start + end for name in applied.template.end_tokens):
                if not constrained or self._may_think(start):
                    self._set_thoughts_apart(start, end)
                thinking = False
            elif thinking and (constrained or self._wishes.wants_thoughts is False):
                # Nothing could keep the grammar off the thoughts, so there are none.
                closing = model.vocab.tokenize(end, special=True)
                self.applied = replace(
                    applied, prompt=applied.prompt + end, tokens=[*applied.tokens, *closing]
                )
                thinking = False
        if self.begun:
            self._resume_answer()
        self._constrain()
        if not constrained:
            self._stop_at_turn_end()
        self.reader = applied.reader_for(thinking=thinking, constrained=constrained)

    def _may_think(self, start: str) -> bool:
        """If not, a grammar has the output to itself, and can force tokens from the first."""
        asked = any(value is not None for name, value in self.options.items() if name.startswith(_REASONING))
        if asked or self._wishes.wants_thoughts or start in self.applied.prompt:
            return True
        return evidence(self._model, self.applied.template)[0]

    def _set_thoughts_apart(self, start: str, end: str) -> None:
        defaults: dict[str, Any] = {"reasoning_start": start, "reasoning_end": end}
        if self.options.get("reasoning_start") is None:
            defaults["reasoning_prefilled"] = self.applied.thinking
        # A model that never saw the marker in mid-line does not take it for the end of its thoughts.
        if self.options.get("reasoning_end") is None and self.applied.template._ends_thoughts_on_new_line:
            defaults["reasoning_end_on_new_line"] = True
        # Where answers have a marker of their own, thoughts are a message that may follow any other.
        if not self.applied.format.answer_start.strip():
            defaults["reasoning_opens"] = "first"
        if self._wishes.wants_thoughts is False:
            self.options["reasoning_opens"] = "never"
        self.options |= {name: value for name, value in defaults.items() if self.options.get(name) is None}

    def _resume_answer(self) -> None:
        """Thoughts come before an answer, so there are no more, and the grammar has read its start."""
        options = self.options
        for name in [name for name in options if name.startswith(_REASONING)]:
            del options[name]
        if options.get("grammar") is not None and (self.applied.lazy or not self.applied.tools):
            if "layout" not in options and self._needs_free_layout(self.begun):
                options["layout"] = "free"
            self._wrap(tokenloom.Phase.TRIGGER - 1, partial(after_text, self.begun))

    def _needs_free_layout(self, text: str) -> bool:
        """The caller may have spaced its JSON in another way than the model would."""
        model, grammar = self._model, self.options["grammar"]
        if isinstance(grammar, tokenloom.Grammar):
            return False
        style, root = json_style(dict(self.options)), self.options.get("grammar_root")
        usual = tokenloom.compile_grammar(grammar, model.vocab, root=root, registry=model.registry, **style)
        return not usual.matcher().consume_text(text)

    def _wrap(self, layer: int, wrap: Callable[[tokenloom.Grammar], tokenloom.Grammar]) -> None:
        others = tokenloom.GenerateOptions(wrappers=self.options.get("wrappers", ())).wrappers
        self.options["wrappers"] = [*others, tokenloom.Wrapper(layer, wrap)]

    def _constrain(self) -> None:
        applied, options = self.applied, self.options
        opening = applied.format.answer_start if applied.format.answer_start.strip() else ""
        triggered = any(value for name, value in options.items() if name.startswith("grammar_trigger"))
        if triggered and (applied.tools or opening):
            raise tokenloom.OptionError("a grammar with triggers cannot be combined with this chat's own")
        if options.get("grammar") is None:
            if applied.tools:
                json_style(options)
                options["grammar"] = applied.compile()
            return
        if not applied.tools and not opening:
            return
        self._answer = self._compiled_answer()
        calls = applied.compile(lazy=False)
        if calls is not None and not applied.lazy:
            options["grammar"] = calls
            return
        options["grammar"] = self._answer
        self._wrap(tokenloom.Phase.TURN, partial(answer_grammar, opening=opening, calls=calls))

    def _compiled_answer(self) -> tokenloom.Grammar:
        grammar = self.options["grammar"]
        if isinstance(grammar, tokenloom.Grammar):
            if grammar.vocab.pieces != self._model.vocab.pieces:
                raise tokenloom.OptionError("the grammar was compiled for another vocabulary")
            return grammar
        style, root = json_style(self.options), self.options.pop("grammar_root", None)
        model = self._model
        return tokenloom.compile_grammar(grammar, model.vocab, root=root, registry=model.registry, **style)

    def _stop_at_turn_end(self) -> None:
        """A template that is not the model's own may end a turn with text that is no end token."""
        applied = self.applied
        end = applied.format.turn_end
        is_text = len(self._model.vocab.tokenize(end, special=True)) > 1
        if is_text and not any(end in text for text in applied.triggers):
            stops = tokenloom.GenerateOptions(stop=self.options.get("stop")).stop
            self.options["stop"] = [*(stops or ()), end]

    def read(self, tokens: Sequence[int], text: str, channels: Mapping[str, str]) -> list[Delta]:
        if self.reader.strays:
            self.reader.strays.follow(tokens)
        thoughts = self.reader.think(channels[_REASONING]) if _REASONING in channels else []
        return [*thoughts, *self.reader.feed(text)]

    def reply(self, result: tokenloom.Result) -> Reply:
        turn = self.reader.turn
        complete, value = result.complete and turn.complete, result.value
        if self._answer is not None and complete and not turn.tool_calls and self._answer.parse:
            value = self._answer.parse(self.begun + turn.content)
        effort = self._wishes.reasoning_effort
        if effort and effort != "none" and "reasoning_effort" not in self.applied.template.source:
            note = f"{effort} had no effect: this model's template has no levels"
            result = result.model_copy(update={"notes": {**result.notes, "reasoning_effort": note}})
        return Reply(
            **{**dict(turn), "complete": complete},
            value=value,
            finish_reason="tool_calls" if complete and turn.tool_calls else result.finish_reason,
            prompt=self.applied.prompt,
            result=result,
        )


class _Deltas:
    def __init__(self, request: Request, events: tokenloom.Stream | tokenloom.AsyncStream) -> None:
        self._request, self._cancel = request, events.close
        self._deltas: deque[Delta] = deque()
        self._content: list[str] = []
        self._outcome: Reply | tokenloom.Error | None = None
        self.prompt, self.prompt_tokens = request.applied.prompt, cells_of(request.applied.tokens)
        self.controls = events.controls

    @property
    def partial(self) -> Any:
        """The JSON data in the content so far, or None."""
        try:
            return partial_value("".join(self._content))
        except PartialJsonError:
            return None

    def close(self) -> None:
        self._deltas.clear()
        self._outcome = self._outcome or tokenloom.GenerationError("the request was cancelled")
        self._cancel()

    def _take(self) -> Delta:
        delta = self._deltas.popleft()
        self._content.append(delta.content)
        return delta

    def _close_reader(self, result: tokenloom.Result) -> tokenloom.Result:
        self._deltas += self._request.reader.close(cut_short=not result.complete)
        return result

    def _reply(self) -> Reply:
        if isinstance(self._outcome, Reply):
            return self._outcome
        raise self._outcome or tokenloom.GenerationError("the reply is not finished")

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except tokenloom.Error as error:
            self._outcome = error
            self.close()
            raise


class ChatStream(_Deltas, Iterator[Delta]):
    """The deltas of one reply. Closing it, or dropping it, cancels the request."""

    def __init__(self, request: Request, events: tokenloom.Stream) -> None:
        super().__init__(request, events)
        self._events = events

    def __next__(self) -> Delta:
        while not self._deltas and self._outcome is None:
            self._read_one()
        if not self._deltas:
            raise StopIteration
        return self._take()

    @property
    def reply(self) -> Reply:
        """The whole reply, after generating what is left of it."""
        while self._outcome is None:
            self._read_one()
        return self._reply()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read_one(self) -> None:
        with self._failing():
            if (event := next(self._events, None)) is not None:
                self._deltas += self._request.read([event.token], event.text, event.channels)
            else:
                self._outcome = self._request.reply(self._close_reader(self._events.result))


class AsyncChatStream(_Deltas, AsyncIterator[Delta]):
    """`ChatStream` for asyncio."""

    def __init__(self, request: Request, events: tokenloom.AsyncStream) -> None:
        super().__init__(request, events)
        self._events = events

    async def __anext__(self) -> Delta:
        while not self._deltas and self._outcome is None:
            await self._read_some()
        if not self._deltas:
            raise StopAsyncIteration
        return self._take()

    async def read(self) -> tuple[list[tokenloom.Event], list[Delta]]:
        """The tokens that are ready, after waiting for one, and their deltas. No tokens means the end."""
        events = await self._read_some() if self._outcome is None else []
        return events, [self._take() for _ in range(len(self._deltas))]

    async def reply(self) -> Reply:
        while self._outcome is None:
            await self._read_some()
        return self._reply()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def _read_some(self) -> list[tokenloom.Event]:
        with self._failing():
            events = await self._events.read()
            for event in events:
                self._deltas += self._request.read([event.token], event.text, event.channels)
            if not events:
                result = self._close_reader(await self._events.result())
                # A class's validators are users' code, which must not hold up the event loop.
                self._outcome = await asyncio.to_thread(self._request.reply, result)
            return events
