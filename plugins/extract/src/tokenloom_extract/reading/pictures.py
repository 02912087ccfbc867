"""Values from a picture. There is no text to ground them in, but dates and amounts are still copied first."""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import tokenloom
from tokenloom_documents import Document, NeedsOcrError, format_of
from tokenloom_values import Values

from ..results import Extraction
from ..shapes import Node, Path, Schema
from .assembling import Assembly
from .brief import Brief
from .findings import LEAST_CHANCE, Finding, Found

_MOST_COPIED, _MOST_CHARACTERS, _MOST_ITEMS = 40, 500, 100
_KEYWORDS = ("type", "enum", "pattern", "format", "minLength", "maxLength", "minimum", "maximum")
_NOTE = "read from a picture: the values have no spans, and nothing holds them to what it shows"


class _Image(Protocol):
    def getpixel(self, xy: Any) -> Any: ...


File = os.PathLike[str] | bytes | _Image


def is_file(source: Any) -> bool:
    return isinstance(source, os.PathLike | bytes) or hasattr(source, "getpixel")


class Picture(NamedTuple):
    """One in which no text was read. It is left to the model's own eyes."""

    image: Any
    error: NeedsOcrError | None

    def document(self) -> Document:
        """For a model that has none."""
        if self.error:
            raise self.error
        return Document("")


def text_or_picture(file: Any, read: Callable[[], Document]) -> Document | Picture:
    try:
        document = read()
    except NeedsOcrError as error:
        if format_of(file) != "picture":
            raise
        return Picture(file, error)
    return document if document.text or format_of(file) != "picture" else Picture(file, None)


def can_see(model: tokenloom.Model) -> bool:
    try:
        return tokenloom.load_projector(model).sees
    except tokenloom.OptionError:
        return False


class PictureReading:
    def __init__(self, brief: Brief, picture: Any) -> None:
        if brief.options.examples:
            raise tokenloom.OptionError("they are texts, and cannot guide a picture", option="examples")
        self._brief, self._notes = brief, {"": _NOTE}
        fields = [_described(path, node) for path, node in brief.shape.root.parts() if path]
        request = [brief.options.instructions, "Copy these from the picture, as JSON.", *fields]
        text = {"type": "text", "text": "\n".join(filter(None, request))}
        self._messages = [{"role": "user", "content": [{"type": "image", "image": picture}, text]}]
        self._request: dict[str, Any] = {
            "grammar": _schema_of(brief.shape.root),
            **{"temperature": 0, "enable_thinking": False, "confidence": True, "confidence_threshold": 0},
            **{"end_loops": True, "describe_fields": False},
        }

    def finish(self) -> Extraction[Any]:
        return self._assembled(self._brief.model.chat(self._messages, **self._request))

    async def afinish(self) -> Extraction[Any]:
        reply = await self._brief.model.achat(self._messages, **self._request)
        return await asyncio.to_thread(self._assembled, reply)

    def _assembled(self, reply: tokenloom.Reply[Any]) -> Extraction[Any]:
        if not reply.complete:
            raise tokenloom.GenerationError("the picture's values did not fit in the context: raise n_ctx")
        found = self._found(self._brief.shape.root, reply.value, (), reply.result.notes["confidence"])
        return Assembly(self._brief, Document(""), self._notes).finish(found)

    def _found(self, node: Node, value: Any, path: Path, scores: Mapping[str, Any]) -> Found:
        pointer = tokenloom.kit.json_pointer(path)
        if node.members:
            return {
                name: self._found(each, (value or {}).get(name), (*path, name), scores)
                for name, each in node.members.items()
            }
        if node.item and value:
            return [self._found(node.item, item, (*path, i), scores) for i, item in enumerate(value)]
        confidence = scores.get(pointer, {}).get("confidence", 1.0)
        if node.item or value is None:
            return Finding(None, confidence)
        if not node.needed and (confidence < LEAST_CHANCE or value == ""):
            return Finding(None, 1 - confidence)
        if not node.is_parsed:
            return Finding(value, confidence)
        if not (mentions := Values(value, self._brief.options).find(node.kind)):
            self._notes[pointer] = f"the model read {value!r}, which is no {node.kind}"
            return Finding(None, 1 - confidence)
        mention = max(mentions, key=lambda each: each.end - each.start)
        return Finding(mention.value, confidence, mention=mention)


def _described(path: Path, node: Node) -> str:
    description = node.schema.get("description")
    return f"- {'.'.join(map(str, path))}" + (f": {description}" if description else "")


def _schema_of(node: Node) -> Schema:
    schema: Schema = {key: node.schema[key] for key in _KEYWORDS if key in node.schema}
    if node.members:
        members = {name: _schema_of(member) for name, member in node.members.items()}
        schema = {
            "type": "object",
            "properties": members,
            "required": [*members],
            "additionalProperties": False,
        }
    elif node.item:
        counts: Schema = {key: node.schema[key] for key in ("minItems", "maxItems") if key in node.schema}
        schema = {"type": "array", "items": _schema_of(node.item), "maxItems": _MOST_ITEMS, **counts}
    elif node.is_parsed:
        schema = {"type": "string", "maxLength": _MOST_COPIED}
    elif node.kind == "string":
        schema = {"maxLength": _MOST_CHARACTERS, **schema}
    return schema if node.needed or node.item else {"anyOf": [schema, {"type": "null"}]}
