from __future__ import annotations

from collections.abc import Callable

import tokenloom


def _transform(
    source: tokenloom.GrammarSource,
    vocab: tokenloom.Vocab,
    then: Callable[[tokenloom.GrammarSource], tokenloom.Grammar],
) -> tokenloom.Grammar:
    if source.kind != tokenloom.kit.JSON_SCHEMA:
        return then(source)
    from .transform import compile_guarded

    return compile_guarded(source, then)


@tokenloom.hookimpl
def tokenloom_grammar_transforms() -> dict[str, tokenloom.kit.GrammarTransform]:
    return {"json_schema": _transform}


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .options import ClosingOptions

    return {"JSON Schema": ClosingOptions}


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    summary = "show how each keyword of a JSON Schema is enforced"
    return {"schema": tokenloom.Command(summary, "tokenloom_json_schema.command")}
