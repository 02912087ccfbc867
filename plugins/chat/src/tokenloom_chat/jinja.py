"""Sandboxed Jinja, set up as `transformers` sets it up."""

import json
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

import tokenloom

from .sandbox import Sandbox, check_size, start_clock

MAX_SOURCE_CHARACTERS = 2**20


class TemplateError(tokenloom.Error):
    """A chat template is malformed, or refuses the conversation, at `line`."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        self.reason, self.line = reason, line
        super().__init__(f"chat template{f', line {line}' if line else ''}: {reason}")

    @property
    def is_limit(self) -> bool:
        """Whether rendering ran out of time or room, so that trying again would only cost more."""
        return isinstance(self.__cause__, TimeoutError | OverflowError)


class Sparse(dict[str, Any]):
    """Part of a tool's schema. Templates take keywords such as `description` for granted."""


def sparse(data: Any) -> Any:
    if isinstance(data, dict):
        return Sparse({key: sparse(value) for key, value in data.items()})
    return list(map(sparse, data)) if isinstance(data, list) else data


class _Undefined(jinja2.Undefined):
    """What a schema lacks is empty. Everything else that is undefined fails as usual."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not isinstance(self._undefined_obj, Sparse):
            return super().__getattr__(name)
        return self

    def __add__(self, other: Any) -> Any:
        if not isinstance(self._undefined_obj, Sparse):
            self._fail_with_undefined_error()
        return other

    __radd__ = __add__


class _Generation(Extension):
    """`{% generation %}` marks text for training, and changes nothing in a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    def plain(other: Iterable[Any]) -> Any:
        return None if isinstance(other, jinja2.Undefined) else list(other)

    return json.dumps(
        value,
        ensure_ascii=ensure_ascii,
        indent=indent,
        separators=separators,
        sort_keys=sort_keys,
        default=plain,
    )


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


_SANDBOX = Sandbox(
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.loopcontrols", _Generation],
    undefined=_Undefined,
    optimized=False,
)
_SANDBOX.filters.update(tojson=_to_json, from_json=json.loads)
_SANDBOX.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))


def compile_template(source: str) -> jinja2.Template:
    with _reading(source):
        return _SANDBOX.bounded_template(source)


def line_with_unseen_blanks(source: str) -> int | None:
    """The first line whose trailing blanks are rendered, or a rendered blank line at either end."""
    with _reading(source):
        tokens = [token for token in _SANDBOX.lex(source) if token[2]]
    for index, (line, kind, text) in enumerate(tokens):
        pattern = r"[ \t]\n" + r"|\A\n" * (index == 0) + r"|\s\Z" * (index == len(tokens) - 1)
        if kind in ("data", "string") and (found := re.search(pattern, text)):
            return line + text.count("\n", 0, found.start())
    return None


@contextmanager
def _reading(source: str) -> Iterator[None]:
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise TemplateError(f"longer than the limit of {MAX_SOURCE_CHARACTERS} characters")
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(error.message or "malformed", error.lineno) from None
    except (RecursionError, SyntaxError, ValueError, MemoryError) as error:
        raise TemplateError(f"it cannot be compiled: {error}") from None


def render(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    start_clock()
    pieces, size = [], 0
    try:
        for piece in template.generate(variables):
            pieces.append(piece)
            check_size(size := size + len(piece))
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
        # Jinja's frames point back at the error, which would keep the caller's model until a collection.
        error.__traceback__ = None
        raise TemplateError(
            str(error)[:1000] or type(error).__name__, lines[-1] if lines else None
        ) from error
    return "".join(pieces)
