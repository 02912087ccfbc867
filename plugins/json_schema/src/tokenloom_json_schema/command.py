import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol, runtime_checkable

import tokenloom
from tokenloom.cli.arguments import read_text

from .fitting import fitted
from .report import report
from .rewriting import rewritten
from .transform import SchemaGrammar

_MAX_BYTES = 8 * 2**20


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.add_argument("file", metavar="FILE", help="a JSON Schema, or - for stdin")
    parser.add_argument("--engine", help="such as llg or gbnf; the one that generation uses if absent")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the report as JSON")
    output.add_argument("--gbnf", action="store_true", help="print the mask as a grammar for llama.cpp")
    parser.add_argument(
        "--layout", choices=("free", "line", "compact", "indent"), default="free", help="for --gbnf (free)"
    )
    parser.epilog = (
        "The mask removes tokens before sampling, the guard validates a value as it closes, and an "
        "annotation is not enforced. Definitions that nothing refers to are not read. With --gbnf, each "
        "keyword that needs the guard is left out, and named on stderr and in a comment."
    )


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    text = read_text(arguments.file)
    if len(text.encode()) > _MAX_BYTES:
        raise tokenloom.GrammarError(
            f"the schema is larger than the limit of {_MAX_BYTES >> 20} MB", pointer=""
        )
    source = tokenloom.GrammarSource("", tokenloom.kit.JSON_SCHEMA, text)
    if arguments.gbnf:
        _print_gbnf(source, arguments.layout, registry)
        return 0
    schema = source.json()
    if not isinstance(schema, dict | bool):
        raise tokenloom.GrammarError("invalid schema: expected an object, true or false", pointer="")
    given = schema if isinstance(schema, dict) else {} if schema else {"enum": []}
    grammar = tokenloom.compile_grammar(
        f"{arguments.engine}:json_schema:{text}" if arguments.engine else given,
        tokenloom.Vocab.from_pieces(),
        registry=registry,
    )
    assert isinstance(grammar, SchemaGrammar)
    entries = report(grammar.rewriting)
    if arguments.json:
        print(json.dumps([entry._asdict() for entry in entries]))
        return 0
    for pointer, by, note in entries:
        print(f"{by:<10}  {_printable(pointer)}" + (f"  ({note})" if note else ""))
    counts = Counter(entry.by for entry in entries)
    print(", ".join(f"{by}: {counts[by]}" for by in ("mask", "guard", "annotation")), file=sys.stderr)
    return 0


@runtime_checkable
class GbnfExporter(Protocol):
    """An engine that can give a schema's grammar as GBNF."""

    def export_schema(self, schema: Mapping[str, Any], *, layout: str) -> str: ...


def _print_gbnf(source: tokenloom.GrammarSource, layout: str, registry: tokenloom.Registry) -> None:
    engines = registry.all("grammar_engines").values()
    if (engine := next((each for each in engines if isinstance(each, GbnfExporter)), None)) is None:
        raise tokenloom.PluginError("--gbnf needs tokenloom-gbnf: install it")
    rewriting = rewritten(source.json())
    # This converter's own formats admit no invalid string, so only the ones that it refuses are lost.
    formats = {origin for origins in rewriting.loose.values() for origin in origins if origin[1] == "format"}
    for origins in rewriting.loose.values():
        origins -= formats
    grammar = fitted(rewriting, partial(engine.export_schema, layout=layout))
    for entry in report(rewriting):
        if entry.by == "guard" or entry.note:
            warning = f"not enforced by this grammar: {_printable(entry.pointer)}"
            print(f"tokenloom: warning: {warning}", file=sys.stderr)
            print(f"# {warning}")
    print(grammar, end="")


def _printable(pointer: str) -> str:
    """A line break in a property's name must not end a row or a comment."""
    return pointer if pointer.isprintable() else json.dumps(pointer)
