from __future__ import annotations

import tokenloom
import tokenloom_samplers as stages


@tokenloom.hookimpl
def tokenloom_samplers() -> dict[str, type[tokenloom.Sampler]]:
    return {
        "top_a": stages.TopA,
        "tail_free": stages.TailFree,
        "epsilon": stages.Epsilon,
        "eta": stages.Eta,
        "smoothing": stages.Smoothing,
        "no_repeat_ngram": stages.NoRepeatNgram,
        "token_healing": stages.TokenHealing,
        "ban_phrases": stages.BanPhrases,
    }


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .options import TextOptions

    return {"phrases and healing": TextOptions}


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    summary = "show what the grammar and each sampler did to every token"
    return {"trace": tokenloom.Command(summary, "tokenloom_samplers.trace_command")}
