from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tokenloom


@tokenloom.hookimpl
def tokenloom_model_methods() -> dict[str, Callable[..., Any]]:
    from .provider import achat, chat, chat_many, chat_prompt

    return {"chat": chat, "achat": achat, "chat_many": chat_many, "chat_prompt": chat_prompt}


@tokenloom.hookimpl
def tokenloom_chat_formats() -> dict[str, Any]:
    from .known_formats import KNOWN_FORMATS

    return dict(KNOWN_FORMATS)


@tokenloom.hookimpl
def tokenloom_model_checks() -> dict[str, Callable[[tokenloom.Model], tokenloom.Finding]]:
    from . import checks

    return {
        "reasoning": checks.reasoning,
        "tool format": checks.tool_format,
        "typed request": checks.typed_request,
        "tool call": checks.tool_call,
    }


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    return {
        "chat": tokenloom.Command("talk with a model in the terminal", "tokenloom_chat.chat_command"),
        "template": tokenloom.Command(
            "show the format that a chat template implies", "tokenloom_chat.template_command"
        ),
    }
