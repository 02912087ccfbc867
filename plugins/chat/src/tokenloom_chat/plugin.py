from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_chat() -> dict[str, tokenloom.ChatProvider]:
    from .provider import Chat

    return {"chat": Chat()}
