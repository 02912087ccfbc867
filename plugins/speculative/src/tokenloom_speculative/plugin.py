from __future__ import annotations

import tokenloom
import tokenloom_speculative as drafters


@tokenloom.hookimpl
def tokenloom_drafters() -> dict[str, type[tokenloom.Drafter]]:
    return {
        "auto": drafters.Auto,
        "longest_match": drafters.LongestMatch,
        "ngram_simple": drafters.NgramSimple,
        "ngram_map": drafters.NgramMap,
        "ngram_mod": drafters.NgramMod,
        "mtp": drafters.Mtp,
        "eagle3": drafters.Eagle3,
        "draft_model": drafters.DraftModel,
    }


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .options import SpeculationOptions

    return {"speculation": SpeculationOptions}
