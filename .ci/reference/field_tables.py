"""A table of a pydantic model's fields."""

from argparse import ArgumentParser
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from markup import code, number, prose, table
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tokenloom import Options
from tokenloom.cli.arguments import add_options

BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<", "max_length": "length ≤"}


def spelled(kind: Any) -> str:
    """Not by `repr`, which differs between Python's versions."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return spelled(parts[0])
    if origin in (Union, UnionType):
        # Python caches `A | B` and `B | A` as one, so the order depends on which came first.
        return " or ".join(sorted(set(map(spelled, parts)), key=lambda name: (name == "None", name)))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin:
        return f"{origin.__name__}[{', '.join(map(spelled, parts))}]"
    if isinstance(kind, list):
        return f"[{', '.join(map(spelled, kind))}]"
    return "None" if kind is NoneType else "..." if kind is ... else str(kind.__name__)


def flags_of(group: type[Options]) -> dict[str, list[str]]:
    add_options(parser := ArgumentParser(add_help=False), "", group)
    return {action.dest: list(action.option_strings) for action in parser._actions}


def _type(field: FieldInfo) -> str:
    bounds = [
        prose(f"{sign} {number(bound)}")
        for name, sign in BOUNDS.items()
        for mark in field.metadata
        if (bound := getattr(mark, name, None)) is not None
    ]
    return ", ".join([code(spelled(field.annotation)), *bounds])


def _default(field: FieldInfo) -> str:
    return "required" if field.is_required() else code(repr(field.get_default(call_default_factory=True)))


def field_table(model: type[BaseModel], *, has_flags: bool = False) -> str:
    flags = flags_of(model) if has_flags else {}
    local = model.local_fields() if issubclass(model, Options) else ()
    rows = [
        (
            code(field.alias or name) + " (local)" * (name in local),
            _type(field),
            _default(field),
            ", ".join(map(code, flags.get(name, ()))),
            prose(field.description),
        )
        for name, field in model.model_fields.items()
    ]
    return table(("Name", "Type", "Default", "Flags", "Description"), rows)
