from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_samplers() -> dict[str, type[tokenloom.Sampler]]:
    from .stage import ReasoningBudget

    return {"reasoning_budget": ReasoningBudget}


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .options import ReasoningOptions

    return {"reasoning": ReasoningOptions}
