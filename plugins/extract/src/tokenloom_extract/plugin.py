from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import tokenloom


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    commands = {
        "extract": ("extract a class's values from files, with their places", "command"),
        "review": ("correct an extraction job in the browser, while it learns", "web.command"),
        "learn": ("learn from a job's corrections, and read its other rows again", "reviewing.learn_command"),
        "evaluate": ("measure a job's accuracy against its corrections", "reviewing.evaluate_command"),
    }
    return {
        name: tokenloom.Command(summary, f"tokenloom_extract.{module}")
        for name, (summary, module) in commands.items()
    }


@tokenloom.hookimpl
def tokenloom_routes() -> dict[str, Any]:
    if find_spec("tokenloom_server") is None:
        return {}
    from .routes import router

    return {"extract": router}
