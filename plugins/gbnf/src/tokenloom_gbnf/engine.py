from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tokenloom


class Engine(tokenloom.GrammarEngine):
    kinds = ("", "llama", "json_schema", "json")
    unbounded_kinds = ("llama",)
    json_schema_rank = 5
    takes_root = True

    def claim(self, text: str) -> tuple[int, str]:
        return 0, ""

    def compile(self, source: tokenloom.GrammarSource, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
        from .native_engine import compile_natively
        from .parser import parse

        if source.kind == tokenloom.kit.JSON_SCHEMA:
            from .schema import compile_schema

            if source.root is not None:
                raise tokenloom.OptionError("a root rule cannot be named for a JSON Schema")
            # Warnings would point into text that the user has never seen.
            return compile_schema(
                source, vocab, lambda text: replace(compile_natively(parse(text), vocab), warnings=())
            )
        syntax = parse(source.text, source.root or "root")
        if source.kind == "llama":
            from .llama_engine import compile_for_llama

            return compile_for_llama(syntax, vocab)
        return compile_natively(syntax, vocab)

    def export_schema(self, schema: Mapping[str, Any], *, layout: str) -> str:
        from .schema import json_schema_to_gbnf

        return json_schema_to_gbnf(schema, layout=layout)
