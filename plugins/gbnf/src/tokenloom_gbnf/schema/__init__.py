"""JSON Schema as GBNF. What no grammar can enforce is refused, with its pointer."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from tokenloom import Grammar, GrammarError, GrammarSource, OptionError, Vocab
from tokenloom.kit import JSON_SCHEMA, unknown_name

from .converter import LAYOUTS, convert

__all__ = ["compile_schema", "json_schema_to_gbnf"]

_MAX_BYTES = 8 * 2**20


def json_schema_to_gbnf(schema: Mapping[str, Any] | bool | str, *, layout: str = "free") -> str:
    """A grammar that stock llama.cpp loads, from a schema or its JSON text.

    `layout` is `free`, `line`, `compact` or `indent`. Keys keep the schema's order, and undeclared ones are
    allowed as the standard says. Formats such as `date` and `email` become rules. A keyword that no grammar
    can enforce, such as `uniqueItems`, raises `GrammarError` with its pointer.
    """
    if layout not in LAYOUTS:
        raise OptionError(unknown_name("layout", str(layout), LAYOUTS))
    try:
        text = schema if isinstance(schema, str) else json.dumps(schema, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise GrammarError(f"the schema is not JSON: {error}", pointer="") from None
    if len(text.encode(errors="replace")) > _MAX_BYTES:
        raise GrammarError(f"the schema is larger than the limit of {_MAX_BYTES >> 20} MB", pointer="")
    data = GrammarSource("gbnf", JSON_SCHEMA, text.removeprefix("\ufeff")).json()
    return convert(data, layout, for_llama=True)


def compile_schema(source: GrammarSource, vocab: Vocab, compile_gbnf: Callable[[str], Grammar]) -> Grammar:
    text = convert(source.json(), source.layout, for_llama=False)
    try:
        return compile_gbnf(text)
    except GrammarError as error:
        # A line of the generated grammar would mean nothing to the schema's author.
        raise GrammarError(error.reason, pointer="", unsatisfiable=error.unsatisfiable) from None
