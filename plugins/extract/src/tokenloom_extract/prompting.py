"""The conversation. All that texts share comes before the text, so that it stays in the cache."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

import tokenloom

from .options import ExtractOptions
from .shapes import Node, Path, label_text

_TASK = (
    "Extract the fields from the text as JSON. Copy each value exactly as the text writes it, "
    "without the words around it. Use null for a field that the text does not give."
)
# A small model learns from these, and not from the task's words, to copy briefly and to write null.
_LESSONS: list[tuple[str, str, dict[str, Any]]] = [
    (
        "- brand\n- colour\n- courier\n- deadline\n- product_type\n- quantity\n- recipient\n- size",
        "please send two large jackets to Ines Okafor by next friday",
        {
            "colour": None,
            "product_type": "jackets",
            "recipient": "Ines Okafor",
            "brand": None,
            "quantity": "two",
            "courier": None,
            "size": "large",
            "deadline": "next friday",
        },
    ),
    (
        "- company\n- contract_kind\n- department\n- job_title\n- office\n- salary\n- start_date",
        "Is the temporary welder job at Harbour & Sons still open from 3/11/24?",
        {
            "contract_kind": "temporary",
            "office": None,
            "company": "Harbour & Sons",
            "salary": None,
            "start_date": "3/11/24",
            "department": None,
            "job_title": "welder",
        },
    ),
]


class Prompter:
    def __init__(self, model: tokenloom.Model, root: Node, options: ExtractOptions) -> None:
        self._model = model
        name = "items" if root.item else "value"
        self.root_path: Path = () if root.members else (name,)
        """A shape that is no object is asked for as the one field of an object."""
        members = root.members or {name: root}
        about = [root.schema.get("description") if root.members else None, options.instructions]
        self._heading = _heading("\n".join(_lines(members)), *filter(None, about))
        self._messages = [{"role": "system", "content": _TASK}]
        for fields, text, values in _LESSONS:
            self._show(_heading(fields) + text, values)
        for number, (text, values) in enumerate(options.examples):
            try:
                data = to_jsonable_python(values)
            except PydanticSerializationError as error:
                raise tokenloom.OptionError(f"example {number}: {error}", option="examples") from None
            data = data if root.members else {name: data}
            if not isinstance(data, dict) or data.keys() - members.keys():
                reason = f"example {number} must give values for these fields only: {', '.join(members)}"
                raise tokenloom.OptionError(reason, option="examples")
            self._show(self._heading + text, _quoted(dict.fromkeys(members) | data))

    def prompt(self, text: str) -> list[int]:
        messages = [*self._messages, {"role": "user", "content": self._heading + text}]
        return self._model.chat_prompt(messages, enable_thinking=False)

    def _show(self, question: str, values: Any) -> None:
        self._messages.append({"role": "user", "content": question})
        self._messages.append({"role": "assistant", "content": spelled(values)})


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
        if inner.kind == "free":
            hints.append("in your own words")
        description = node.schema.get("description")
        yield (
            f"{indent}- {name}"
            + f" ({'; '.join(hints)})" * bool(hints)
            + f": {description}" * bool(description)
        )
        yield from _lines(inner.members, indent + "  ")


def _quoted(data: Any) -> Any:
    """Every value as a string, as the model is to write it."""
    if isinstance(data, dict):
        return {name: _quoted(value) for name, value in data.items()}
    if isinstance(data, list):
        return list(map(_quoted, data))
    return None if data is None else label_text(data)
