"""The base of everything that is configured by fields: stages, drafters and request options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .errors import OptionError, unknown_name

if TYPE_CHECKING:
    from .plan import Plan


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
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]) if problem["loc"] else type(self).__name__
            if problem["type"] == "extra_forbidden":
                raise OptionError(unknown_name("option", name, type(self).model_fields)) from None
            reason = problem["msg"].removeprefix("Value error, ")
            raise OptionError(f"{name}: {reason} (got {problem['input']!r:.80})") from None


class RequestOptions(Options):
    """Each field is a keyword of `generate` and a flag of the command line."""

    order: ClassVar[int] = 0
    """Groups configure a request from the lowest order up."""

    def configure(self, plan: Plan) -> None:
        """Changes the request. Runs for every request, whether or not a field was given."""
        raise NotImplementedError


def option(default: Any, description: str, *, flags: Sequence[str] | None = None, **limits: Any) -> Any:
    """A pydantic field. `flags` replaces the flag made from its name; an empty list means no flag."""
    extra: dict[str, Any] | None = None if flags is None else {"flags": list(flags)}
    return Field(default, description=description, json_schema_extra=extra, **limits)
