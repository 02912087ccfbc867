"""A class or a JSON Schema as the tree of fields that extraction fills."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jsonschema_rs
import regex
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

import tokenloom
from tokenloom_json_schema import normal

Schema = dict[str, Any]
Path = tuple[str | int, ...]

MAX_FIELDS = 500
NUMBER_KINDS = ("integer", "number", "decimal")
_MAX_DEPTH = 16
_BOUND = regex.compile("(min|max)(imum|Length)|exclusiveM(in|ax)imum|multipleOf")
_PARSED_FORMATS = {"date", "time", "date-time", "decimal"}
_UNREADABLE_FORMATS = {"duration", "binary", "base64", "base64url"}


@dataclass(frozen=True)
class _Mark:
    keyword: str
    value: bool

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> Schema:
        return {**handler(core_schema), self.keyword: self.value}


Ungrounded = _Mark("x-grounded", False)
"""In `Annotated`: the model writes this field in its own words, up to 512 tokens.

In a JSON Schema: `"x-grounded": false`.
"""
Overlapping = _Mark("x-overlapping", True)
"""In `Annotated`: this field may share words with others. In a JSON Schema: `"x-overlapping": true`."""


@dataclass(eq=False)
class Node:
    kind: str
    """object, array, label, boolean, free, string, integer, number, decimal, date, time or date-time."""
    schema: Schema
    required: bool
    nullable: bool
    overlapping: bool
    members: dict[str, "Node"] = field(default_factory=dict)
    item: "Node | None" = None
    labels: dict[str, Any] = field(default_factory=dict)
    """Each value of an enum, under the text that the model writes for it."""
    name: str = ""
    """As words. A list's item has that of the list."""
    is_certain: bool = False
    """Whether it is needed, and so is each object around it, up to the root or a list's item."""

    @property
    def needed(self) -> bool:
        return self.required and not self.nullable

    @property
    def is_parsed(self) -> bool:
        return self.kind in {*NUMBER_KINDS, *_PARSED_FORMATS}

    @property
    def is_copied(self) -> bool:
        return self.kind == "string" or self.is_parsed

    @cached_property
    def form(self) -> jsonschema_rs.Validator | None:
        """Checks a string's pattern and format, if it has any."""
        form: Schema = {name: self.schema[name] for name in ("pattern", "format") if name in self.schema}
        return checker_of(form, formats=True) if form and self.kind == "string" else None

    @cached_property
    def _bounds(self) -> jsonschema_rs.Validator:
        return checker_of({name: value for name, value in self.schema.items() if _BOUND.fullmatch(name)})

    def is_within_bounds(self, value: Any) -> bool:
        return self._bounds.is_valid(float(value) if self.kind == "decimal" else value)

    def mark_certain(self, is_certain: bool) -> None:
        self.is_certain = is_certain
        for member in self.members.values():
            member.mark_certain(is_certain and member.needed)
        if self.item:
            self.item.mark_certain(True)

    def parts(self, path: Path = ()) -> Iterator[tuple[Path, "Node"]]:
        """Its single values and lists, through any nested objects."""
        if self.kind != "object":
            yield path, self
        for name, member in self.members.items():
            yield from member.parts((*path, name))


class Shape:
    def __init__(self, shape: Any) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(shape, Mapping):
            self.schema = dict(shape)
            self._checker = checker_of(self.schema)
        elif tokenloom.kit.is_python_type(shape):
            try:
                self._adapter = TypeAdapter(shape)
                self.schema = self._adapter.json_schema(schema_generator=_Generator)
            except PydanticUserError as error:
                raise tokenloom.GrammarError(f"{shape!r} has no JSON Schema: {error.message}") from None
        else:
            raise tokenloom.OptionError(
                f"expected a class or a JSON Schema, got {shape!r:.80}", option="shape"
            )
        self._count, self._visits = -1, 0
        self.root = self._node(self.schema, (), True, {})
        self.root.mark_certain(self.root.needed)

    def every_node(self, node: Node | None = None, path: Path = ()) -> Iterator[tuple[Path, Node]]:
        yield path, (node := node or self.root)
        for step, each in [(0, node.item)] if node.item else node.members.items():
            yield from self.every_node(each, (*path, step))

    def validate(self, data: Any) -> tuple[Any, dict[str, str]]:
        """The value, and the reason for each pointer that is refused."""
        if self._adapter is None:
            errors = self._checker.iter_errors(data)
            return data, {tokenloom.kit.json_pointer(error.instance_path): error.message for error in errors}
        try:
            return self._adapter.validate_json(json.dumps(data, ensure_ascii=False)), {}
        except ValidationError as refusal:
            return data, {tokenloom.kit.json_pointer(each["loc"]): each["msg"] for each in refusal.errors()}

    def _node(self, given: Any, path: Path, required: bool, inherited: Schema) -> Node:
        self._count += not path or isinstance(path[-1], str)
        if len(path) > _MAX_DEPTH:
            raise _refusal(path[:3], f"a recursive type, or one more than {_MAX_DEPTH} levels deep,")
        if self._count > MAX_FIELDS:
            raise _refusal(path, f"a shape of more than {MAX_FIELDS} fields")
        schema, nullable = self._flat(given, path)
        schema = inherited | schema
        marks = {
            mark.keyword: schema[mark.keyword] for mark in (Ungrounded, Overlapping) if mark.keyword in schema
        }
        node = Node(_kind(schema, path), schema, required, nullable, bool(marks.get(Overlapping.keyword)))
        node.name = words_of(next((step for step in reversed(path) if isinstance(step, str)), ""))
        if node.kind == "object":
            for name, member in schema["properties"].items():
                node.members[name] = self._node(
                    member, (*path, name), name in schema.get("required", ()), marks
                )
        elif node.kind == "array":
            node.item = self._node(schema["items"], (*path, 0), True, marks)
            if node.item.kind == "array":
                raise _refusal(path, "a list of lists")
        elif node.kind == "label":
            node.labels = {str(value): value for value in schema["enum"]}
        return node

    def _flat(self, given: Any, path: Path, depth: int = 0) -> tuple[Schema, bool]:
        """The schema without references and without its null, and whether it had one."""
        if not isinstance(given, Mapping) or depth > _MAX_DEPTH:
            raise _refusal(path, "a value of any type" if given is True else f"the schema {given!r:.60}")
        self._visits += 1
        if self._visits > 20 * MAX_FIELDS:
            raise _refusal(path, f"a shape of more than {20 * MAX_FIELDS} subschemas")
        schema, nullable = dict(given), False
        if "$ref" in schema:
            schema["allOf"] = [self._target(schema.pop("$ref"), path), *schema.get("allOf", ())]
        for part in schema.pop("allOf", ()):
            inner, nullable = self._flat(part, path, depth + 1)
            if "properties" in inner and "properties" in schema:
                schema["properties"] = inner["properties"] | schema["properties"]
                schema["required"] = [*inner.get("required", ()), *schema.get("required", ())]
            schema = inner | schema
        if choices := schema.pop("anyOf", None) or schema.pop("oneOf", None):
            flat = [self._flat(choice, path, depth + 1) for choice in choices]
            nullable = any(has_null for _, has_null in flat)
            schema = _one_of([each for each, _ in flat if each.get("type") != []], path) | schema
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if "type" in schema:
            types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
            nullable |= "null" in types
            types = [each for each in types if each != "null"]
            schema["type"] = _one_of([{"type": each} for each in types], path)["type"] if types else []
        if None in schema.get("enum", ()):
            schema["enum"], nullable = [each for each in schema["enum"] if each is not None], True
        return schema, nullable

    def _target(self, reference: str, path: Path) -> Any:
        try:
            return normal.target(self.schema, reference)
        except LookupError:
            raise _refusal(path, f"the reference {reference!r:.80}") from None


def words_of(name: str) -> str:
    """A small model knows `due date` better than `due_date` or `dueDate`."""
    words = regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|_+", " ", name).split()
    return " ".join(word if word.isupper() else word.lower() for word in words) or name


def checker_of(schema: Schema, *, formats: bool = False) -> jsonschema_rs.Validator:
    """It fetches no reference, and no pattern can keep it busy for long."""
    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=formats)
    except (ValueError, TypeError, RecursionError, jsonschema_rs.ReferencingError) as error:
        pointer = tokenloom.kit.json_pointer(getattr(error, "instance_path", ()))
        raise tokenloom.GrammarError(str(getattr(error, "message", error)), pointer=pointer) from None


def _one_of(choices: list[Schema], path: Path) -> Schema:
    types = {str(choice.get("type", "any")) for choice in choices}
    if len(choices) == 1:
        return choices[0]
    if choices and all("enum" in choice for choice in choices):
        return {"enum": [value for choice in choices for value in choice["enum"]]}
    if types == {"integer", "number"}:
        return {"type": "number"}
    if types == {"number", "string"} and len(choices) == 2:
        # This is how pydantic's own schema gives a Decimal.
        return next(choice for choice in choices if choice["type"] == "number")
    raise _refusal(path, f"a union of {' and '.join(sorted(types)) or 'null alone'}")


def _kind(schema: Schema, path: Path) -> str:
    kind, form = schema.get("type"), schema.get("format")
    if schema.get("enum"):
        return "label"
    if kind == "boolean":
        return "boolean"
    if kind == "object" or "properties" in schema:
        if not schema.get("properties"):
            raise _refusal(path, "a dict, or an object without named fields,")
        return "object"
    if kind == "array":
        if "items" not in schema or "prefixItems" in schema:
            raise _refusal(path, "a tuple, or a list without a type of item,")
        return "array"
    if kind not in ("string", "integer", "number"):
        raise _refusal(path, "a value without a type")
    if schema.get(Ungrounded.keyword) is False:
        return "free"
    if form in _UNREADABLE_FORMATS:
        raise _refusal(path, f"the format {form}")
    return str(form if kind == "string" and form in _PARSED_FORMATS else kind)


def _refusal(path: Path, what: str) -> tokenloom.GrammarError:
    return tokenloom.GrammarError(f"{what} cannot be extracted", pointer=tokenloom.kit.json_pointer(path))


class _Generator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Schema:
        bounds = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
        given = {name: float(schema[key]) for key, name in bounds.items() if key in schema}
        return {"type": "string", "format": "decimal", **given}
