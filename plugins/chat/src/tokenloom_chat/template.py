from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cachetools import LRUCache, cached

import tokenloom

from .applied import Applied
from .attachments import with_files_read
from .detect import detect, ends_thoughts_on_new_line
from .formats import Format
from .habits import QUESTION, USER
from .jinja import TemplateError
from .media import Media
from .messages import SYSTEM_ROLES, Message, checked_messages, text_of
from .options import TemplateOptions, TurnOptions
from .prefill import Prefill
from .prompts import Prompts
from .renderer import CACHED_TEMPLATES, Renderer
from .sources import source_of
from .tools import Tool, as_tools


class ChatTemplate(Renderer):
    """A Jinja chat template, and what probing it shows.

    `variables` are the template's own, such as `enable_thinking`. Without a `vocab` there are no
    tokens, and `end_tokens` names the markers that end a turn. With `n_ctx`, a prompt of many times
    that length is refused before it is tokenized.
    """

    @cached_property
    def format(self) -> Format:
        """The format that a plugin claims for this template, or else the one that probing finds."""
        claims = {name: claim(self) for name, claim in self.registry.all("chat_formats").items()}
        found = {name: form for name, form in claims.items() if form is not None}
        if len(found) > 1:
            raise tokenloom.PluginError(f"the chat formats {' and '.join(found)} both claim this template")
        return next(iter(found.values()), None) or detect(self)

    def apply(
        self,
        messages: Sequence[Any],
        *,
        layout: tokenloom.kit.Layout = "auto",
        key_order: tokenloom.kit.KeyOrder = "auto",
        model: tokenloom.Model | None = None,
        **options: Any,
    ) -> Applied:
        """The prompt, the tool grammar and the format. It takes `model.chat`'s keywords for tools.

        Pictures and sound need the `model`. Results are put in the order of their calls, since many
        templates print no ids. Beyond that, a conversation is rewritten only where the template would lose
        or refuse a part:

        - Opening system messages are joined, as are two messages in a row from one speaker. A later system
          message opens the next user turn.
        - Where turns must alternate, one goes between: `OK.` for the assistant, `...` for the user.
        - Parallel calls get a turn each, and text beside calls gets a turn before them.
        - Calls and results that the template cannot show become text, and so does a `null` argument.
        - Tools that it cannot show are described in the system message.

        A part that is still missing raises `TemplateError`. The template may drop past thoughts and a
        message's `name`.
        """
        turn = TurnOptions(**options)
        tools = as_tools(turn.tools)
        choice, callable_tools = turn.choose(tools)
        shield, form = self._shield, self.format
        try:
            media = Media(with_files_read(checked_messages(messages), model))
            conversation = [
                shield.cover(message, markers=_only_quotes_markers(message, form))
                for message in media.messages
            ]
            shown = shield.cover([tool.as_openai() for tool in tools]) if callable_tools else []
            prefill = Prefill.of(conversation, form) if turn.continue_final_message else None
            rendered = self._prompts.text(
                conversation if prefill is None else conversation[:-1],
                shown,
                prompt=turn.add_generation_prompt or prefill is not None,
                required=choice != "auto",
            )
        except RecursionError:
            raise tokenloom.OptionError("nested too deeply", option="messages") from None
        thinking = self._ends_in_thoughts(rendered)
        if prefill is not None:
            rendered += prefill.text(form, thinking=thinking)
            thinking = not prefill.answer and (thinking or bool(prefill.thoughts))
        begun = shield.text(prefill.answer) if prefill else ""
        prompt = media.shown(shield.text(rendered))
        if self.vocab is not None and self._n_ctx is not None:
            self.vocab.refuse_far_too_long(prompt, self._n_ctx)
        parallel = choice != "named" if turn.parallel_tool_calls is None else turn.parallel_tool_calls
        return Applied(
            template=self,
            prompt=prompt,
            tokens=[] if self.vocab is None else media.prompt(rendered, shield.tokens, model),
            # Only what is left of the turn is read and constrained.
            format=replace(form, reasoning=None, answer_start="") if begun else form,
            tools=callable_tools,
            lazy=choice == "auto",
            parallel=parallel,
            engine=turn.tool_engine,
            layout=layout,
            key_order=key_order,
            thinking=thinking,
            begun=begun,
        )

    def _ends_in_thoughts(self, prompt: str) -> bool:
        start = self.format.reasoning[0].strip() if self.format.reasoning else ""
        # The opening is asked too, since the last words of the prompt may be a user's.
        return (
            bool(start)
            and prompt.rstrip().endswith(start)
            and start in self.after_question([USER], prompt=True)
        )

    @cached_property
    def ends_thoughts_on_new_line(self) -> bool:
        return self.format.reasoning is not None and ends_thoughts_on_new_line(self, *self.format.reasoning)

    @cached_property
    def _prompts(self) -> Prompts:
        return Prompts(self, self.format)


def _only_quotes_markers(message: Message, form: Format) -> bool:
    if message["role"] != "assistant":
        return message["role"] not in SYSTEM_ROLES
    # Thoughts open an answer. Templates would take a later mention for them, and cut off all before it.
    return form.reasoning is not None and text_of(message["content"]).lstrip().find(form.reasoning[0]) > 0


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
        raise tokenloom.OptionError(str(error), option="chat_template_kwargs") from None
    vocab, registry = model.vocab, model.registry

    def build(source: str, variables: str, n_ctx: int, n_plugins: int) -> ChatTemplate:
        return ChatTemplate(source, vocab, variables=json.loads(variables), registry=registry, n_ctx=n_ctx)

    cache = cached(LRUCache(CACHED_TEMPLATES), lock=threading.Lock())
    # A plugin that was registered since may claim the template.
    return vocab.memo((ChatTemplate, registry), lambda: cache(build))(
        source, variables, model.n_ctx, len(registry.plugins)
    )
