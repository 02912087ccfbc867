from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    return {"batch": tokenloom.Command("run a JSON Lines file as a resumable job", "tokenloom_batch.command")}
