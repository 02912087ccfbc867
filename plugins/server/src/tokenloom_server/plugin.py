from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    return {"serve": tokenloom.Command("serve models over HTTP", "tokenloom_server.command")}
