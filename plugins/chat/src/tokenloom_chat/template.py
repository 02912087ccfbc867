from __future__ import annotations

import copy
import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from cachetools import LRUCache, cached

import tokenloom

from .applied import Applied
from .controls import Shield, name_of
from .detect import detect
from .formats import Format
from .habits import QUESTION, USER, Habits, find_habits
from .jinja import TemplateError, compile_template, render, sparse
from .messages import SYSTEM_ROLES, Message, checked_messages, text_of
from .options import TemplateOptions, TurnOptions
from .prompts import Prompts
from .sources import source_of
from .tools import Tool, as_tools

_CACHED_TEMPLATES = 16
_RESERVED = ("messages", "tools", "add_generation_prompt")

_compiled = lru_cache(_CACHED_TEMPLATES)(compile_template)


class ChatTemplate:
    """A Jinja chat template, and what probing it shows.

    `variables` are the template's own, such as `enable_thinking`. Without a `vocab` there are no
    tokens, and `end_tokens` names the markers that end a turn. With `n_ctx`, a prompt of many times
    that length is refused before it is tokenized.
    """

    def __init__(
        self,
        source: str,
        vocab: tokenloom.Vocab | None = None,
        *,
        variables: Mapping[str, Any] | None = None,
        end_tokens: Iterable[str] = (),
        registry: tokenloom.Registry | None = None,
        n_ctx: int | None = None,
    ) -> None:
        if not isinstance(source, str):
            raise tokenloom.OptionError(f"a chat template is text, not {type(source).__name__}")
        self.source, self.vocab, self._registry = source, vocab, registry
        self._n_ctx = n_ctx
        self._compiled = _compiled(source)
        self._shield = Shield(vocab, source)
        self._variables = {"bos_token": "", "eos_token": ""}
        self.end_tokens = set(end_tokens)
        if vocab is not None:
            self._variables = {"bos_token": name_of(vocab, vocab.bos), "eos_token": name_of(vocab, vocab.eos)}
            self.end_tokens |= {name_of(vocab, token) for token in vocab.end_tokens} - {""}
        for name, value in (variables or {}).items():
            if name in _RESERVED:
                raise tokenloom.OptionError(f"{name} is a keyword of its own, and no template variable")
            self._variables[name] = value if name.endswith("_token") else self._shield.cover(value)

    @cached_property
    def registry(self) -> tokenloom.Registry:
        return self._registry or _installed()

    @cached_property
    def habits(self) -> Habits:
        return find_habits(self._render, self.source)

    @cached_property
    def format(self) -> Format:
        """The format that a plugin claims for this template, or else the one that probing finds."""
        claims = {name: claim(self) for name, claim in self.registry.all("chat_formats").items()}
        found = {name: form for name, form in claims.items() if form is not None}
        if len(found) > 1:
            raise tokenloom.PluginError(f"the chat formats {' and '.join(found)} both claim this template")
        return next(iter(found.values()), None) or detect(self)

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        add_generation_prompt: bool = True,
    ) -> str:
        """The template's text for exactly these messages, with nothing checked or adapted."""
        return self._shield.text(self._render(messages, tools, add_generation_prompt, {}))

    def fill(self, messages: Sequence[Message], tools: list[Message] | None, prompt: bool) -> str:
        """The text for checked messages, in the form that this template needs."""
        return self.habits.render(self._render, messages, tools, prompt)

    def apply(self, messages: Sequence[Any], *, layout: tokenloom.Layout = "auto", **options: Any) -> Applied:
        """The prompt, the tool grammar and the format. It takes `model.chat`'s keywords for tools."""
        turn = TurnOptions(**options)
        tools = as_tools(turn.tools)
        choice, callable_tools = turn.choose(tools)
        shield, form = self._shield, self.format
        try:
            conversation = [
                shield.cover(message, markers=_only_quotes_markers(message, form))
                for message in checked_messages(messages)
            ]
            shown = shield.cover([tool.as_openai() for tool in tools]) if callable_tools else []
            rendered = self._prompts.text(
                conversation, shown, prompt=turn.add_generation_prompt, required=choice != "auto"
            )
        except RecursionError:
            raise tokenloom.OptionError("messages: nested too deeply") from None
        prompt = shield.text(rendered)
        if self.vocab is not None and self._n_ctx is not None:
            self.vocab.refuse_far_too_long(prompt, self._n_ctx)
        parallel = choice != "named" if turn.parallel_tool_calls is None else turn.parallel_tool_calls
        return Applied(
            template=self,
            prompt=prompt,
            tokens=shield.tokens(rendered),
            format=form,
            tools=callable_tools,
            lazy=choice == "auto",
            parallel=parallel,
            engine=turn.tool_engine,
            layout=layout,
        )

    @cached_property
    def opening(self) -> str:
        """What the template writes between a user's last word and the answer."""
        try:
            return self.fill([USER], None, True).rpartition(QUESTION)[2]
        except TemplateError:
            return ""

    @cached_property
    def _prompts(self) -> Prompts:
        return Prompts(self)

    def _render(
        self, messages: Sequence[Any], tools: Sequence[Any] | None, prompt: bool, extra: Message
    ) -> str:
        if "functions" in extra:
            extra = {**extra, "datetime": datetime.now().strftime("%b %d %Y")}
        # Templates change their variables in place.
        variables = copy.deepcopy({**extra, **self._variables, "messages": list(messages)})
        variables |= {
            "tools": None if tools is None else sparse(list(tools)),
            "add_generation_prompt": prompt,
        }
        return render(self._compiled, {"documents": None, **variables})


def _only_quotes_markers(message: Message, form: Format) -> bool:
    if message["role"] != "assistant":
        return message["role"] not in SYSTEM_ROLES
    # Thoughts open an answer. Templates would take a later mention for them, and cut off all before it.
    return form.reasoning is not None and text_of(message["content"]).lstrip().find(form.reasoning[0]) > 0


@lru_cache(1)
def _installed() -> tokenloom.Registry:
    return tokenloom.Registry.discover()


def verify_template(source: str) -> None:
    """Raises `TemplateError` unless `source` compiles and shows a user's message."""
    template = ChatTemplate(source)
    tools = [Tool("probe").as_openai()] if template.habits.shows_tools else None
    if QUESTION not in template.fill([USER], tools, True):
        raise TemplateError("it leaves out the user's message")
    template.apply([USER], tools=tools)


def template_of(model: tokenloom.Model, *, for_tools: bool = False, **options: Any) -> ChatTemplate:
    """The template that `model.chat` would use with these keywords."""
    checked = TemplateOptions(**options)
    source = source_of(checked, model.metadata, for_tools=for_tools)
    try:
        variables = json.dumps(checked.variables)
    except (TypeError, ValueError, RecursionError) as error:
        raise tokenloom.OptionError(f"chat_template_kwargs: {error}") from None
    vocab, registry = model.vocab, model.registry

    def build(source: str, variables: str, n_ctx: int, n_plugins: int) -> ChatTemplate:
        return ChatTemplate(source, vocab, variables=json.loads(variables), registry=registry, n_ctx=n_ctx)

    cache = cached(LRUCache(_CACHED_TEMPLATES), lock=threading.Lock())
    # A plugin that was registered since may claim the template.
    return vocab.memo((ChatTemplate, registry), lambda: cache(build))(
        source, variables, model.n_ctx, len(registry.plugins)
    )
