from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    return {
        "batch": tokenloom.Command("answer the rows of files as a resumable job", "tokenloom_batch.command")
    }
