"""The conversation. All that texts share comes before the text, so that it stays in the cache."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

import tokenloom

from ..options import ExtractOptions
from ..shapes import Node
from .lessons import TASK, Lesson, lessons_for

_LESSONS_SHARE = 1 / 3


class Prompter:
    def __init__(self, model: tokenloom.Model, root: Node, options: ExtractOptions) -> None:
        self._model = model
        # A shape that is no object is asked for as the one field of an object.
        members = root.members or {root.name: root}
        about = [root.schema.get("description") if root.members else None, options.instructions]
        heading = "\n".join(filter(None, [*about, *_hints(members)]))
        self._heading = heading and f"{heading}\n\nText:\n"
        self._examples = []
        for number, (text, values) in enumerate(options.examples):
            try:
                data = to_jsonable_python(values)
            except PydanticSerializationError as error:
                raise tokenloom.OptionError(f"example {number}: {error}", option="examples") from None
            data = data if root.members else {root.name: data}
            if not isinstance(data, dict) or data.keys() - members.keys():
                reason = f"example {number} must give values for these fields only: {', '.join(members)}"
                raise tokenloom.OptionError(reason, option="examples")
            answer = {member.name: _as_written(member, data.get(name)) for name, member in members.items()}
            self._examples.append(Lesson(self._heading + text, answer))
        items = [node.item for _, node in root.parts() if node.item]
        kinds = {"has_items": any(item.members for item in items)}
        kinds["has_lists"] = any(not item.members for item in items)
        kinds["has_choices"] = any(
            (node.item or node).kind in ("label", "boolean") for _, node in root.parts()
        )
        self._lessons = {each: self._fitting(lessons_for(is_form=each, **kinds)) for each in (False, True)}

    def prompt(self, text: str, *, is_form: bool) -> list[int]:
        messages = [{"role": "system", "content": TASK}]
        for question, values in [*self._lessons[is_form], *self._examples]:
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": spelled(values)})
        messages.append({"role": "user", "content": self._heading + text})
        return self._model.chat_prompt(messages, enable_thinking=False)

    def _fitting(self, lessons: list[Lesson]) -> list[Lesson]:
        """The most useful come last, nearest to the text."""
        room, kept = self._model.n_ctx * _LESSONS_SHARE, list[Lesson]()
        for lesson in lessons:
            room -= len(self._model.vocab.tokenize(lesson.text + spelled(lesson.values)))
            if room < 0 and kept:
                break
            kept.insert(0, lesson)
        return kept


def spelled(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def keys_of(parent: Node) -> dict[Node, str]:
    """The answer up to each part of `parent`, such as `{"buyer": {"name":`."""
    keys = {}
    for path, part in parent.parts():
        node = parent
        names = [(node := node.members[str(step)]).name for step in path] or [part.name]
        keys[part] = " ".join(f"{{{spelled(name)}:" for name in names)
    return keys


def _hints(members: dict[str, Node]) -> Iterator[str]:
    """Only for fields with more to say than a name: a plain list makes a small model less accurate."""
    for node in members.values():
        inner = node.item or node
        hints = [node.schema.get("description")]
        hints += [f"one of: {', '.join(inner.labels)}"] * bool(inner.labels)
        hints += ["true or false"] * (inner.kind == "boolean") + ["in your own words"] * (
            inner.kind == "free"
        )
        if said := "; ".join(map(str, filter(None, hints))):
            yield f"{node.name}: {said}"
        yield from _hints(inner.members)


def _as_written(node: Node, data: Any) -> Any:
    if isinstance(data, dict) and node.members:
        return {each.name: _as_written(each, data.get(name)) for name, each in node.members.items()}
    if isinstance(data, list) and node.item:
        return [_as_written(node.item, item) for item in data]
    return quoted(data)


def quoted(value: Any) -> Any:
    """As the model is to write it: numbers are quoted, as they are copied like any text."""
    return value if value is None or isinstance(value, bool) else str(value)
