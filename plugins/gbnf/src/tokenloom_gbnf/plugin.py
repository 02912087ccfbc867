from __future__ import annotations

import tokenloom


@tokenloom.hookimpl
def tokenloom_grammar_engines() -> dict[str, tokenloom.GrammarEngine]:
    from .engine import Engine

    return {"gbnf": Engine()}
