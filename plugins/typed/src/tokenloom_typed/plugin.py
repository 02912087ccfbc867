from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tokenloom


@tokenloom.hookimpl
def tokenloom_type_schemas() -> dict[str, Callable[[Any], dict[str, Any] | None]]:
    from .type_schema import schema_of

    return {"typed": schema_of}


@tokenloom.hookimpl
def tokenloom_samplers() -> dict[str, type[tokenloom.Sampler]]:
    from .loops import EndLoops

    return {"end_loops": EndLoops}


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .options import TypedOptions

    return {"typed results": TypedOptions}


@tokenloom.hookimpl
def tokenloom_model_methods() -> dict[str, Callable[..., Any]]:
    from .scoring import choose, score

    return {"score": score, "choose": choose}


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    return {
        "choose": tokenloom.Command(
            "give each label its probability as the answer", "tokenloom_typed.command"
        )
    }
