from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .options import LazyOptions

    return {"lazy grammars": LazyOptions}
