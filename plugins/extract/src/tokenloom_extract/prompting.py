"""The conversation. All that texts share comes before the text, so that it stays in the cache."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

import tokenloom

from .lessons import TASK, lessons_for
from .options import ExtractOptions
from .shapes import Node, Path


class Prompter:
    def __init__(self, model: tokenloom.Model, root: Node, options: ExtractOptions) -> None:
        self._model = model
        name = "items" if root.item else "value"
        self.root_path: Path = () if root.members else (name,)
        """A shape that is no object is asked for as the one field of an object."""
        members = root.members or {name: root}
        about = [root.schema.get("description") if root.members else None, options.instructions]
        self._heading = _heading("\n".join(_lines(members)), *filter(None, about))
        self._has_lists = any(node.item for _, node in root.parts())
        self._examples: list[tuple[str, Any]] = []
        for number, (text, values) in enumerate(options.examples):
            try:
                data = to_jsonable_python(values)
            except PydanticSerializationError as error:
                raise tokenloom.OptionError(f"example {number}: {error}", option="examples") from None
            data = data if root.members else {name: data}
            if not isinstance(data, dict) or data.keys() - members.keys():
                reason = f"example {number} must give values for these fields only: {', '.join(members)}"
                raise tokenloom.OptionError(reason, option="examples")
            self._examples.append((self._heading + text, as_written(dict.fromkeys(members) | data)))

    def prompt(self, text: str) -> list[int]:
        lessons = lessons_for(has_lines="\n" in text.strip(), has_lists=self._has_lists)
        shown = [(_heading(lesson.fields) + lesson.text, lesson.values) for lesson in lessons]
        messages = [{"role": "system", "content": TASK}]
        for question, values in [*shown, *self._examples]:
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": spelled(values)})
        messages.append({"role": "user", "content": self._heading + text})
        return self._model.chat_prompt(messages, enable_thinking=False)


def spelled(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _heading(fields: str, *about: str) -> str:
    return "\n\n".join([*about, f"Fields:\n{fields}", "Text:\n"])


def _lines(members: dict[str, Node], indent: str = "") -> Iterator[str]:
    for name, node in members.items():
        inner = node.item or node
        hints = ["a list"] if node.item else []
        if inner.labels:
            hints.append(f"one of: {', '.join(inner.labels)}")
        if inner.kind == "boolean":
            hints.append("true or false")
        if inner.kind == "free":
            hints.append("in your own words")
        description = node.schema.get("description")
        yield (
            f"{indent}- {name}"
            + f" ({'; '.join(hints)})" * bool(hints)
            + f": {description}" * bool(description)
        )
        yield from _lines(inner.members, indent + "  ")


def as_written(data: Any) -> Any:
    """As the model is to write it: numbers are quoted, as they are copied like any text."""
    if isinstance(data, dict):
        return {name: as_written(value) for name, value in data.items()}
    if isinstance(data, list):
        return list(map(as_written, data))
    return data if data is None or isinstance(data, bool) else str(data)
