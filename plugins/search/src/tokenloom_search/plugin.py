from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_searches() -> dict[str, type[tokenloom.Search]]:
    from .beam import Beam
    from .best_of import BestOf
    from .free_first import FreeFirst
    from .smc import Smc
    from .vote import Vote

    return {"free_first": FreeFirst, "vote": Vote, "best_of": BestOf, "beam": Beam, "smc": Smc}


@tokenloom.hookimpl
def tokenloom_samplers() -> dict[str, type[tokenloom.Sampler]]:
    from .guidance import Guidance

    return {"guidance": Guidance}


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .guidance import GuidanceOptions

    return {"guidance": GuidanceOptions}
