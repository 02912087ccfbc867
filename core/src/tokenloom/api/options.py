"""The base of everything that is configured by fields: stages, drafters and request options."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, get_args, get_origin

from pydantic import AnyUrl, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from .errors import OptionError, unknown_name

_untrusted = ContextVar("untrusted", default=False)


def _one_as_many(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Texts = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_one_as_many)]
"""Texts that are not empty. One text alone is taken too."""


class Options(BaseModel):
    """A frozen pydantic model that raises `OptionError`, naming the field."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    def __init__(self, /, **fields: Any) -> None:
        # Before validation, which may already open the file.
        if _untrusted.get() and (refused := sorted(self.local_fields() & fields.keys())):
            raise OptionError("only the operator may set this, and a request may not", option=refused[0])
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]) if problem["loc"] else type(self).__name__
            if problem["type"] == "extra_forbidden":
                raise OptionError(unknown_name("option", name, type(self).model_fields)) from None
            reason = problem["msg"].removeprefix("Value error, ")
            raise OptionError(f"{reason} (got {problem['input']!r:.80})", option=name) from None

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """Removes this group's keywords from `keywords`, and returns them unchecked."""
        return {name: keywords.pop(name) for name in cls.model_fields if name in keywords}

    @classmethod
    def local_fields(cls) -> set[str]:
        """The names that remote users may not set: fields marked `local`, and those for paths or URLs."""
        local = {name: field for name, field in cls.model_fields.items() if _is_local(field, {cls})}
        return {*local, *(field.alias for field in local.values() if field.alias)}

    @classmethod
    def fields_serving(cls, keyword: str) -> set[str]:
        """The fields that `option(serves=...)` ties to this keyword."""
        return {name for name, field in cls.model_fields.items() if _mark(field, "serves") == keyword}


def option(
    default: Any,
    description: str,
    *,
    flags: Sequence[str] | None = None,
    local: bool = False,
    serves: str | None = None,
    **limits: Any,
) -> Any:
    """A pydantic field. `flags` replaces the flag made from its name; an empty list means no flag.

    Mark it `local` if it names a file, a URL, a model or code: a server then takes it from no request.
    It `serves` the keyword `grammar` or `drafter` if it only says more about that one. A server's default
    then gives way to a request's own grammar or drafter, and a job may resume with other drafts.
    """
    marks = {"flags": flags and list(flags), "local": local or None, "serves": serves}
    extra: dict[str, Any] = {name: mark for name, mark in marks.items() if mark is not None}
    return Field(default, description=description, json_schema_extra=extra or None, **limits)


@contextmanager
def untrusted() -> Iterator[None]:
    """Inside it, all `Options` refuse their local fields."""
    token = _untrusted.set(True)
    try:
        yield
    finally:
        _untrusted.reset(token)


def _mark(field: FieldInfo, name: str) -> object:
    return field.json_schema_extra.get(name) if isinstance(field.json_schema_extra, dict) else None


def _is_local(field: FieldInfo, seen: set[type]) -> bool:
    return bool(_mark(field, "local")) or _reaches_out(field.annotation, seen)


def _reaches_out(annotation: Any, seen: set[type]) -> bool:
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and kind not in seen:
        if issubclass(kind, os.PathLike | AnyUrl):
            return True
        if issubclass(kind, BaseModel):
            return any(_is_local(field, seen | {kind}) for field in kind.model_fields.values())
    return any(_reaches_out(part, seen) for part in get_args(annotation))
