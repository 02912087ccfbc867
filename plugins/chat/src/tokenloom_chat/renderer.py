from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import tokenloom

from .controls import Shield, name_of
from .habits import QUESTION, Habits, find_habits
from .jinja import TemplateError, compile_template, render, sparse
from .messages import Message

CACHED_TEMPLATES = 16
_RESERVED = ("messages", "tools", "add_generation_prompt")

_compiled = lru_cache(CACHED_TEMPLATES)(compile_template)


class Renderer:
    """A Jinja chat template as text in and text out, which is all that probing it needs."""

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

    def after_question(
        self, messages: Sequence[Message], tools: list[Message] | None = None, *, prompt: bool = False
    ) -> str:
        """What the template writes after the last word of a probe's question. Empty if it refuses."""
        try:
            return self.fill(messages, tools, prompt).rpartition(QUESTION)[2]
        except TemplateError:
            return ""

    def _render(
        self, messages: Sequence[Any], tools: Sequence[Any] | None, prompt: bool, extra: Message
    ) -> str:
        # Templates change their variables in place.
        variables = copy.deepcopy({**extra, **self._variables, "messages": list(messages)})
        variables |= {
            "tools": None if tools is None else sparse(list(tools)),
            "add_generation_prompt": prompt,
        }
        return render(self._compiled, {"documents": None, **variables})


@lru_cache(1)
def _installed() -> tokenloom.Registry:
    return tokenloom.Registry.discover()
