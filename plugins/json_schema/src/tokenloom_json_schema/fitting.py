"""Fits a rewritten schema to an engine: each keyword that the engine refuses moves to the guard."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from tokenloom import GrammarError

from .rewriting import Rewriting, Schema, either, node_of

T = TypeVar("T")

MAX_SECONDS = 60
_MAX_SINGLE_RETRIES = 8
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# For an engine that does not say where its trouble is: the least useful to a model go first.
_EXPENDABLE = (
    *("maxProperties", "minProperties", "multipleOf", "maxLength", "minLength", "patternProperties"),
    *("maxItems", "minItems", "pattern", "format", *_BOUNDS),
)
_URI = r'^[^\x00-\x20"<>\\^`{|}]*$'
_POINTER = "(/([^/~]|~[01])*)*"
_ROUGH_FORMATS = {
    **dict.fromkeys(("uri", "uri-reference", "iri", "iri-reference"), _URI),
    "uri-template": r'^[^\x00-\x20"<>\\^`]*$',
    "idn-email": r"^[^\x00-\x20@]+@[^\x00-\x20@]+$",
    "idn-hostname": r"^[^\x00-\x2c/:-@\[-`{-\x7f]+$",
    "json-pointer": f"^{_POINTER}$",
    "relative-json-pointer": f"^(0|[1-9][0-9]*)(#|{_POINTER})$",
}


def fitted(rewriting: Rewriting, compile_schema: Callable[[Schema], T]) -> T:
    retries, deadline = 0, time.monotonic() + MAX_SECONDS
    while True:
        try:
            return compile_schema(rewriting.schema)
        except GrammarError as error:
            holder, keyword = _locate(rewriting, error.pointer or "")
            if error.unsatisfiable or not _relax(rewriting, holder, keyword, retries):
                term = next((term for schema, term in rewriting.owners if schema is holder), rewriting.root)
                raise node_of(term).error(error.reason, unsatisfiable=error.unsatisfiable) from None
        if time.monotonic() > deadline:
            raise GrammarError(f"compiling took longer than the limit of {MAX_SECONDS} seconds", pointer="")
        retries += 1


def _locate(rewriting: Rewriting, pointer: str) -> tuple[Schema, str]:
    """The innermost written schema on the pointer's way, and the keyword that it names there."""
    written = {id(schema) for schema, _ in rewriting.owners}
    node: Any = rewriting.schema
    found = node, ""
    for step in pointer.split("/")[1:]:
        if id(node) in written:
            found = node, step
        try:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return found
    return (node, "") if id(node) in written else found


def _relax(rewriting: Rewriting, holder: Schema, keyword: str, retries: int) -> bool:
    """False if there is nothing left to give up."""
    owners = rewriting.owners
    if keyword not in _EXPENDABLE or keyword not in holder:
        keyword = next((key for key in _EXPENDABLE if any(key in schema for schema, _ in owners)), "")
    elif keyword == "format" or (keyword == "pattern" and retries < 4 * _MAX_SINGLE_RETRIES):
        owners = [(schema, term) for schema, term in owners if schema.get(keyword) == holder[keyword]]
    elif retries < _MAX_SINGLE_RETRIES:
        owners = [(schema, term) for schema, term in owners if schema is holder]
    for schema, term in owners:
        if keyword not in schema:
            continue
        value = schema.pop(keyword)
        if keyword == "patternProperties":
            rewriting.loosen(term, keyword, "additionalProperties", "propertyNames")
            options = [option for option in value.values() if option is not False]
            if len(value) > 1:
                schema[keyword] = {either(list(value)): {"anyOf": options} if options else False}
            else:
                schema.pop("additionalProperties", None)
        else:
            rewriting.loosen(term, keyword, value=value)
        if keyword == "format" and value in _ROUGH_FORMATS:
            schema.setdefault("pattern", _ROUGH_FORMATS[value])
    return bool(keyword)
