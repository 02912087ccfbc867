"""Chains and drafters written as text: `top_k:40,dry:multiplier=0.8:breakers=["\\n"]`."""

import json
import re
from collections.abc import Collection
from typing import Any

from ..api.errors import OptionError
from ..api.options import Options
from .registry import Registry

MAX_SPEC_LENGTH = 2**20
MAX_STAGES = 256

_NAME = re.compile(r"\s*([A-Za-z_][\w.-]*)\s*")
_KEY = re.compile(r"\s*([A-Za-z_][\w-]*)\s*=")
_BARE = re.compile(r"[^:,;]*")
_BLANKS = re.compile(r"\s*")
_GAP = re.compile(r"[\s,;]*")
_json_at = json.JSONDecoder().raw_decode


def parse_spec(text: str, registry: Registry, kind: str) -> list[Any]:
    """Builds each item of `text` from the registry's classes of that kind."""
    if len(text) > MAX_SPEC_LENGTH:
        raise OptionError(f"{kind}: longer than the limit of {MAX_SPEC_LENGTH} characters")
    items: list[Any] = []
    offset = _skip(_GAP, text, 0)
    while offset < len(text):
        if len(items) == MAX_STAGES:
            raise OptionError(f"{kind}: more than the limit of {MAX_STAGES}")
        name = _NAME.match(text, offset)
        if name is None:
            raise _syntax_error(kind, "expected a name", text, offset)
        options, offset = _parse_options(kind, text, name.end())
        written = _registered_name(name[1], registry.claims(kind))
        items.append(_build(written, registry.get(kind, written), options))
        offset = _skip(_GAP, text, offset)
    return items


def _parse_options(kind: str, text: str, offset: int) -> tuple[list[tuple[str | None, Any]], int]:
    options: list[tuple[str | None, Any]] = []
    while text.startswith(":", offset):
        key = _KEY.match(text, offset + 1)
        start = _skip(_BLANKS, text, key.end() if key else offset + 1)
        if text.startswith(('"', "[", "{"), start):
            try:
                value, offset = _json_at(text, start)
            except (ValueError, RecursionError):
                raise _syntax_error(kind, "malformed JSON", text, start) from None
        else:
            offset = _skip(_BARE, text, start)
            value = text[start:offset].strip()
        options.append((_normal(key[1]) if key else None, value))
        offset = _skip(_BLANKS, text, offset)
    if offset < len(text) and text[offset] not in ",;":
        raise _syntax_error(kind, "expected ':' or ','", text, offset)
    return options, offset


def _build(name: str, cls: type[Options], options: list[tuple[str | None, Any]]) -> Options:
    fields: dict[str, Any] = {}
    for index, (key, value) in enumerate(options):
        if key is None and not cls.model_fields:
            raise OptionError(f"{name} takes no options")
        if key is None and index > 0:
            raise OptionError(f"{name}: only the first option may go without its name (got {value!r:.80})")
        key = key or next(iter(cls.model_fields))
        if key in fields:
            raise OptionError(f"{name}: {key} is given twice")
        fields[key] = value
    try:
        return cls(**fields)
    except OptionError as error:
        raise OptionError(f"{name}: {error}") from None


def _registered_name(written: str, known: Collection[str]) -> str:
    """As in llama.cpp, `Top-K` and `topk` are `top_k`."""
    if written in known or (written := _normal(written)) in known:
        return written
    return next((name for name in known if name.replace("_", "") == written), written)


def _normal(name: str) -> str:
    return name.lower().replace("-", "_")


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset


def _syntax_error(kind: str, reason: str, text: str, offset: int) -> OptionError:
    return OptionError(f"{kind}: {reason} at character {offset + 1}: {text[offset : offset + 30]!r}")
