"""Values from a picture. There is no text to ground them in, but dates and amounts are still copied first."""

import math
import os
from collections.abc import Mapping
from typing import Any, Protocol

import tokenloom

from .deciding import LEAST_SCORE
from .options import ExtractOptions
from .parsing import find
from .results import Extraction
from .shapes import Node, Path, Schema, Shape

_COPIED = {"integer", "number", "decimal", "date", "time", "date-time"}
_MOST_COPIED, _MOST_CHARACTERS, _MOST_ITEMS = 40, 500, 100
_KEYWORDS = ("type", "enum", "pattern", "format", "minLength", "maxLength", "minimum", "maximum")
_NOTE = "read from a picture: the values have no spans, and nothing holds them to what it shows"


class _Image(Protocol):
    def getpixel(self, xy: Any) -> Any: ...


Picture = os.PathLike[str] | bytes | _Image


def is_picture(source: Any) -> bool:
    return isinstance(source, os.PathLike | bytes) or hasattr(source, "getpixel")


class PictureReading:
    def __init__(self, shape: Shape, options: ExtractOptions, picture: Any) -> None:
        if options.examples:
            raise tokenloom.OptionError("they are texts, and cannot guide a picture", option="examples")
        self._shape, self._options = shape, options
        self._confidence: dict[str, float] = {}
        self._notes = {"": _NOTE}
        fields = [_described(path, node) for path, node in shape.root.parts() if path]
        request = [options.instructions, "Copy these from the picture, as JSON.", *fields]
        text = {"type": "text", "text": "\n".join(filter(None, request))}
        self.messages = [{"role": "user", "content": [{"type": "image", "image": picture}, text]}]
        self.request: dict[str, Any] = {
            "grammar": _schema_of(shape.root),
            **{"temperature": 0, "enable_thinking": False, "confidence": True, "confidence_threshold": 0},
            "end_loops": True,
        }

    def finish(self, reply: tokenloom.Reply[Any]) -> Extraction[Any]:
        if not reply.complete:
            raise tokenloom.GenerationError("the picture's values did not fit in the context: raise n_ctx")
        data = self._data(self._shape.root, reply.value, (), reply.result.notes["confidence"])
        return Extraction(self._shape.validate(data), {}, self._confidence, self._notes)

    def _data(self, node: Node, value: Any, path: Path, scores: Mapping[str, Any]) -> Any:
        pointer = tokenloom.json_pointer(path)
        if value is None:
            return None
        if node.item:
            return [self._data(node.item, item, (*path, i), scores) for i, item in enumerate(value)]
        if node.members:
            data = {
                name: self._data(each, value[name], (*path, name), scores)
                for name, each in node.members.items()
            }
            return {
                name: each
                for name, each in data.items()
                if each is not None or _takes_null(node.members[name])
            }
        confidence = scores[pointer]["confidence"]
        least = max(self._options.min_confidence, math.exp(LEAST_SCORE))
        if not node.needed and (confidence < least or value == ""):
            return None
        if node.kind in _COPIED:
            if not (found := find(node.kind, value, self._options)):
                reason = f"the model read {value!r}, which is no {node.kind}"
                if node.needed:
                    raise tokenloom.InvalidValueError(reason, text=value, pointer=pointer)
                self._notes[pointer] = reason
                return None
            value, note = found[max(found, key=lambda span: span[1] - span[0])]
            self._notes |= {pointer: note} if note else {}
        self._confidence[pointer] = confidence
        return value


def _takes_null(node: Node) -> bool:
    return node.required or (node.nullable and node.schema.get("default") is None)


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
    elif node.kind in _COPIED:
        schema = {"type": "string", "maxLength": _MOST_COPIED}
    elif node.kind == "string":
        schema = {"maxLength": _MOST_CHARACTERS, **schema}
    return schema if node.needed or node.item else {"anyOf": [schema, {"type": "null"}]}
