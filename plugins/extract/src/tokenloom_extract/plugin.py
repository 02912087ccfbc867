from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import tokenloom


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    summary = "extract a class's values from files, with their places"
    return {"extract": tokenloom.Command(summary, "tokenloom_extract.command")}


@tokenloom.hookimpl
def tokenloom_routes() -> dict[str, Any]:
    if find_spec("tokenloom_server") is None:
        return {}
    from .routes import router

    return {"extract": router}
