"""A prompt that holds all that the caller gave, whatever the template would leave out."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from .formats import GENERIC, GENERIC_TRIGGER, Format
from .habits import USER
from .jinja import TemplateError
from .listing import listed
from .messages import Message
from .renderer import Renderer
from .rewrites import Rewrite, rewrites, with_calls_as_text, with_results_as_text, with_tools_described
from .tools import MAX_TOOLS, Tool
from .tracing import StandIn, is_ordinary, needed_rewrites, rewritten, shows_texts, with_odd_role_named

T = TypeVar("T")

_CACHE_SIZE = 4 * 2**20
_LEAST_ENTRY_SIZE = _CACHE_SIZE // (2 * MAX_TOOLS)


class Prompts:
    """Makes one template's prompts, and remembers what each tool and each shape of conversation needed."""

    def __init__(self, template: Renderer, form: Format) -> None:
        self._template, self._habits, self._form = template, template.habits, form
        self._known: LRUCache[bytes, Any] = LRUCache(
            _CACHE_SIZE, getsizeof=lambda entry: max(len(repr(entry)), _LEAST_ENTRY_SIZE)
        )
        self._lock = threading.Lock()
        self._always: list[Rewrite] = []
        if self._form.name == GENERIC:
            self._always.append(partial(with_calls_as_text, form=self._form))
        if not self._habits.shows_results:
            self._always.append(with_results_as_text)

    def text(self, messages: list[Message], tools: list[Message], *, prompt: bool, required: bool) -> str:
        def made(own: list[Message], described: list[Message]) -> str:
            told = messages
            if described or (own and self._needs_example(own)):
                told = with_tools_described(messages, described, self._form.example, required=required)
            return self._whole(told, len(messages) - len(told), own, prompt)

        forms = [self._listed(tool) for tool in tools]
        own = [form for form in forms if form]
        text = made(own, [tool for tool, form in zip(tools, forms, strict=True) if not form])
        # A word in a message can switch the tools off, as SmolLM3's /system_override does.
        return text if all(tool["function"]["name"] in text for tool in own) else made([], tools)

    def _listed(self, tool: Message) -> Message | None:
        if not self._habits.shows_tools:
            return None
        return self._once(tool, lambda: listed(tool, lambda each: self._template.fill([USER], [each], True)))

    def _needs_example(self, tools: list[Message]) -> bool:
        """A template may list the tools, and not say how to write the only calls that we could read."""
        return self._form.name == GENERIC and self._once(
            GENERIC, lambda: GENERIC_TRIGGER not in self._template.fill([USER], tools[:1], True)
        )

    def _whole(self, messages: list[Message], first: int, tools: list[Message], prompt: bool) -> str:
        def fill(turns: Sequence[Message], tools: list[Message]) -> str:
            return self._template.fill(rewritten(turns, self._always), tools or None, prompt)

        if "messages" not in self._template.source:
            # Its author wants a fixed prompt.
            return fill(messages, tools)
        if is_ordinary(messages) and (messages[-1]["role"] == "user" or not tools):
            try:
                if shows_texts(text := fill(messages, tools), messages):
                    return text
            except TemplateError as error:
                if error.is_limit:
                    raise
        stand_in = StandIn(messages, first)
        name = stand_in.new("the tools") if tools else None

        def search() -> list[Rewrite]:
            probes = [Tool(name, "Does it.").as_openai()] if name else []
            return needed_rewrites(stand_in, rewrites(self._form), partial(fill, tools=probes))

        try:
            steps = self._once((stand_in.messages, name, prompt), search)
        except TemplateError as error:
            # A template that reads the texts may refuse the stand-in and take the real thing.
            if error.line and not error.is_limit and not any("tool_calls" in each for each in messages):
                with suppress(TemplateError):
                    if shows_texts(text := fill(messages, tools), messages):
                        return text
            raise with_odd_role_named(error, messages, first) from error.__cause__
        return fill(rewritten(messages, steps), tools)

    def _once(self, subject: object, work: Callable[[], T]) -> T:
        key = hashlib.sha256(repr(subject).encode()).digest()
        with self._lock:
            if key in self._known:
                return cast(T, self._known[key])
        found = work()
        # The cache refuses an entry that is larger than itself.
        with self._lock, suppress(ValueError):
            self._known[key] = found
        return found
