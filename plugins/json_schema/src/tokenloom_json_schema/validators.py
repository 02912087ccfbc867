"""jsonschema-rs, on any combination of a schema's parts."""

from typing import Any

import jsonschema_rs

from tokenloom.kit import json_pointer

from .nodes import DEPENDENCIES, REFERENCES, Node
from .patterns import Pattern
from .shapes import Not, Term

_MAX_MESSAGE = 200


class Validators:
    def __init__(self) -> None:
        self._compiled: dict[Term, jsonschema_rs.Validator] = {}

    def accepts(self, term: Term, value: Any) -> bool:
        try:
            return not term or self.compiled(term).is_valid(value)
        except UnicodeEncodeError:
            return False

    def complaint(self, term: Term, value: Any) -> tuple[str, str, str]:
        """For a refused value: the pointer within it, the keyword, and the validator's words."""
        try:
            error = next(self.compiled(term).iter_errors(value))
        except UnicodeEncodeError:
            return "", "type", "half of a surrogate pair is not text"
        return json_pointer(error.instance_path), error.kind.name, error.message[-_MAX_MESSAGE:]

    def compiled(self, term: Term) -> jsonschema_rs.Validator:
        if term not in self._compiled:
            try:
                self._compiled[term] = jsonschema_rs.Draft202012Validator(
                    _standalone(term), validate_formats=True, offline=True
                )
            except ValueError as error:
                node = term[0].node if isinstance(term[0], Not) else term[0]
                raise node.error(f"invalid schema: {str(error).splitlines()[0][-_MAX_MESSAGE:]}") from None
        return self._compiled[term]


def _standalone(term: Term) -> dict[str, Any]:
    numbers: dict[Node, int] = {}
    queue: list[Node] = []

    def reference(node: Node) -> dict[str, Any]:
        if node not in numbers:
            numbers[node] = len(queue)
            queue.append(node)
        return {"$ref": f"#/$defs/{numbers[node]}"}

    def written(value: Any) -> Any:
        if isinstance(value, Node):
            return schema(value)
        if isinstance(value, Pattern):
            return value.exact
        if isinstance(value, dict):
            return {written(key): written(child) for key, child in value.items()}
        return list(map(written, dict.fromkeys(value))) if isinstance(value, list) else value

    def schema(node: Node) -> dict[str, Any] | bool:
        if node.written is False or [] in (node.keywords.get("enum"), node.keywords.get("type")):
            return False
        plain, more = {}, []
        for keyword, value in node.keywords.items():
            if keyword in REFERENCES:
                more.append(reference(value))
            elif keyword in DEPENDENCIES:
                needs = {k: {"required": v} if isinstance(v, list) else v for k, v in value.items()}
                more.append({"dependentSchemas": written(needs)})
            else:
                plain[keyword] = value if keyword in ("enum", "const") else written(value)
        return plain | {"allOf": [*plain.get("allOf", ()), *more]} if more else plain

    parts = [{"not": reference(part.node)} if isinstance(part, Not) else reference(part) for part in term]
    return {"allOf": parts, "$defs": {str(index): schema(node) for index, node in enumerate(queue)}}
