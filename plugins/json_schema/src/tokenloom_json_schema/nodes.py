"""A schema of any draft as a graph of nodes, with 2020-12's keywords and its references resolved."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

import jsonschema_rs

from tokenloom import GrammarError
from tokenloom.kit import json_pointer

from .patterns import Pattern, listed_names, read_pattern
from .references import LATEST, RECURSIVE_ANCHOR, References, Resource, draft_of
from .walking import Path

MAX_DEPTH = 120
MAX_NODES = 100_000
MAX_KEY_PATTERNS = 256
TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
FORMATS = frozenset(jsonschema_rs.known_formats(jsonschema_rs.Draft202012))
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
IN_PLACE = frozenset([*REFERENCES, *DEPENDENCIES, "allOf", "anyOf", "oneOf", "not", "if", "then", "else"])
"""The keywords whose schemas apply to the same value as their parent."""

_SINCE = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"), 2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), 2020),
}
NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_IRREGULAR = frozenset([*NEEDS, "additionalItems", "exclusiveMinimum", "exclusiveMaximum"])

_Scope = tuple[tuple[str, Resource], ...]
"""For each dynamic anchor, the outermost resource so far that has it."""


class Node:
    __slots__ = ("keywords", "path", "spellings", "written")

    def __init__(self, written: Any, path: Path) -> None:
        self.written, self.path = written, path
        self.keywords: dict[str, Any] = {}
        """Only those that constrain. A subschema is a `Node`."""
        self.spellings: dict[str, str] = {}
        """For a keyword that an older draft wrote differently, the name that it was written under."""

    def error(self, reason: str, *keys: str | int, unsatisfiable: bool = False) -> GrammarError:
        return GrammarError(reason, pointer=json_pointer((*self.path, *keys)), unsatisfiable=unsatisfiable)

    def children(self, keyword: str) -> list[Node]:
        value = self.keywords[keyword]
        if keyword in ("enum", "const"):
            return []
        values = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        return [child for child in values if isinstance(child, Node)]

    def in_place(self) -> Iterator[Node]:
        for keyword in self.keywords.keys() & IN_PLACE:
            yield from self.children(keyword)


def closure(nodes: list[Node]) -> list[Node]:
    """These nodes, and all that may apply to the same value through them."""
    found, seen = list(nodes), set(nodes)
    for node in found:
        found += (new := set(node.in_place()) - seen)
        seen |= new
    return found


class _NeedsScopes(Exception):
    pass


class Document:
    def __init__(self, schema: Any) -> None:
        if draft_of(schema) == 3:
            raise GrammarError("draft 3 is not supported: use draft 4 or later", pointer="/$schema")
        self._schema = schema
        self._references: References | None = None
        try:
            self._read(track_scopes=False)
        except _NeedsScopes:
            self._read(track_scopes=True)
        if self._references is not None:
            self._refuse_cycles()

    def _read(self, *, track_scopes: bool) -> None:
        self._tracks_scopes = track_scopes
        self._known: dict[tuple[Path, _Scope], Node] = {}
        self._queue: list[tuple[Node, _Scope, int | None]] = []
        self._added: list[Node] = []
        self._scope: _Scope = ()
        self._draft = draft_of(self._schema)
        self.ignored: dict[Path, str] = {}
        """Keywords that look like constraints but that their draft ignores, each with the reason."""
        self.root = self._node(self._schema, ())
        for node, self._scope, self._draft in self._queue:  # noqa: B020
            self._fill(node)
        self.nodes = [*self._added, *self._known.values()]

    @property
    def _index(self) -> References:
        self._references = self._references or References(self._schema)
        return self._references

    def _node(self, schema: Any, path: Path) -> Node:
        scope = self._scope
        if self._tracks_scopes:
            resource = self._index.resource_at(path)
            scope += tuple((name, resource) for name in resource.dynamic_anchors if name not in dict(scope))
        if (node := self._known.get((path, scope))) is None:
            node = self._known[path, scope] = Node(schema, path)
            if len(path) > MAX_DEPTH:
                raise Node(schema, path[:6]).error(
                    f"the schema is nested deeper than the limit of {MAX_DEPTH}"
                )
            if len(self._known) > MAX_NODES:
                raise node.error(f"the schema has more than the limit of {MAX_NODES} subschemas")
            self._queue.append((node, scope, self._draft))
        return node

    def _fill(self, node: Node) -> None:
        schema, keywords, draft = node.written, node.keywords, self._draft or LATEST
        if not isinstance(schema, dict):
            if not isinstance(schema, bool):
                raise node.error("invalid schema: expected an object, true or false")
            keywords.update({} if schema else {"enum": []})
            return
        hides_siblings = draft <= 7 and "$ref" in schema
        for keyword, value in schema.items():
            if (read := _READERS.get(keyword)) is None:
                continue
            if hides_siblings and keyword != "$ref":
                self.ignored[*node.path, keyword] = f"draft {draft} ignores what stands beside $ref"
            elif draft < LATEST and draft < _SINCE.get(keyword, 0):
                self.ignored[*node.path, keyword] = f"draft {draft} does not have this keyword"
            else:
                try:
                    keywords[keyword] = read(self, node, keyword, value)
                except ValueError as error:
                    raise node.error(f"invalid schema: {error}", keyword) from None
        if isinstance(keywords.get("items"), list):
            keywords["prefixItems"] = keywords.pop("items")
            node.spellings = {"prefixItems": "items", "items": "additionalItems"}
            if "additionalItems" in keywords:
                keywords["items"] = keywords["additionalItems"]
        if keywords.get("uniqueItems") is False:
            del keywords["uniqueItems"]
        if "format" in keywords and keywords["format"] not in FORMATS:
            del keywords["format"]
        if not _IRREGULAR.isdisjoint(keywords):
            _regularize(node)
        if schema.get("nullable") is True and keywords:
            self._allow_null(node)

    def _allow_null(self, node: Node) -> None:
        """OpenAPI's way to say so."""
        rest, null = Node(node.written, node.path), Node({}, (*node.path, "nullable"))
        rest.keywords, rest.spellings, null.keywords = node.keywords, node.spellings, {"type": "null"}
        node.keywords, node.spellings = {"anyOf": [rest, null]}, {"anyOf": "nullable"}
        self._added += [rest, null]

    def _schema_at(self, node: Node, keyword: str, value: Any) -> Node | list[Node]:
        if keyword == "items" and isinstance(value, list):
            return self._list(node, keyword, value) if value else []
        return self._node(value, (*node.path, keyword))

    def _list(self, node: Node, keyword: str, value: Any) -> list[Node]:
        if not (isinstance(value, list) and value):
            raise ValueError(f"{keyword} must be a list of one schema or more")
        return [self._node(child, (*node.path, keyword, index)) for index, child in enumerate(value)]

    def _named(self, node: Node, keyword: str, value: Any) -> dict[Any, Node | list[str]]:
        if not isinstance(value, dict):
            raise ValueError(f"{keyword} must be an object")
        path = (*node.path, keyword)
        if keyword == "properties":
            return {name: self._node(child, (*path, name)) for name, child in value.items()}
        if keyword == "patternProperties":
            if len(value) > MAX_KEY_PATTERNS:
                raise ValueError(f"{keyword} has more than the limit of {MAX_KEY_PATTERNS} patterns")
            listed = {key: Pattern(key, key, True, tuple(n)) for key, n in listed_names(node.written).items()}
            return {listed.get(k) or read_pattern(k): self._node(v, (*path, k)) for k, v in value.items()}
        return {
            name: _names(self, node, keyword, child)
            if isinstance(child, list)
            else self._node(child, (*path, name))
            for name, child in value.items()
        }

    def _target(self, node: Node, keyword: str, value: Any) -> Node:
        if keyword != "$ref" and not self._tracks_scopes:
            raise _NeedsScopes
        try:
            schema, path = self._index.resolve(_text(self, node, keyword, value), node.path)
        except LookupError as error:
            raise node.error(str(error), keyword) from None
        resource = self._index.resource_at(path)
        name = value.partition("#")[2] if keyword == "$dynamicRef" else RECURSIVE_ANCHOR
        if keyword != "$ref" and name in resource.dynamic_anchors:
            resource = dict(self._scope).get(name, resource)
            schema, path = resource.anchors[name]
        own, self._draft = self._draft, resource.draft
        target = self._node(schema, path)
        self._draft = own
        return target

    def _refuse_cycles(self) -> None:
        graph = {node: list(node.in_place()) for node in self.nodes if not IN_PLACE.isdisjoint(node.keywords)}
        depths: dict[Node, int] = {}
        try:
            for node in TopologicalSorter(graph).static_order():
                depths[node] = 1 + max((depths[child] for child in graph.get(node, ())), default=0)
                if depths[node] > MAX_DEPTH:
                    raise node.error(f"references follow one another past the limit of {MAX_DEPTH}")
        except CycleError as cycle:
            node, keyword = next((n, key) for n in cycle.args[1] for key in REFERENCES if key in n.keywords)
            raise node.error("a $ref cycle with no base: it leads back to itself", keyword) from None


def is_plain(schema: Any, is_changed: Callable[[dict[str, Any]], bool], depth: int = 0) -> bool:
    """Whether rewriting would change nothing that matters. An engine still checks the keywords' values."""
    if not isinstance(schema, dict) or depth > _MAX_PLAIN_DEPTH or not _NOT_PLAIN.isdisjoint(schema):
        return False
    kind = schema.get("type")
    if kind == "object":
        properties, rest = schema.get("properties", {}), schema.get("additionalProperties", True)
        if not isinstance(properties, dict) or is_changed(schema):
            return False
        children = list(properties.values())
        children += [] if isinstance(rest, bool) else [rest]
    else:
        children = [schema["items"]] if "items" in schema else []
    return isinstance(kind, str) and all(is_plain(child, is_changed, depth + 1) for child in children)


def has_form_of(keyword: str, value: Any) -> bool:
    """Whether the keyword could have this value, going by its top level."""
    if keyword in REFERENCES:
        return isinstance(value, str)
    document = Document({})
    try:
        found = _READERS[keyword](document, document.root, keyword, value)
    except ValueError:
        return False
    return not isinstance(found, Node) or isinstance(value, dict | bool)


def _regularize(node: Node) -> None:
    keywords = node.keywords
    keywords.pop("additionalItems", None)
    for keyword, needed in NEEDS.items():
        if needed not in keywords:
            keywords.pop(keyword, None)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(keywords.get(exclusive), bool) and keywords.pop(exclusive) and bound in keywords:
            keywords[exclusive] = keywords.pop(bound)
            node.spellings[exclusive] = bound


_Reader = Callable[[Document, Node, str, Any], Any]


def _plain(form: str, fits: Callable[[Any], bool], convert: Callable[[Any], Any] | None = None) -> _Reader:
    def read(document: Document, node: Node, keyword: str, value: Any) -> Any:
        if not fits(value):
            raise ValueError(f"{keyword} must be {form}, not {value!r:.60}")
        return convert(value) if convert else value

    return read


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_type(value: Any) -> bool:
    return value in TYPES or (isinstance(value, list) and all(name in TYPES for name in value))


_text = _plain("a string", lambda v: isinstance(v, str))
_names = _plain("a list of names", lambda v: isinstance(v, list) and all(isinstance(n, str) for n in v))
_count = _plain("a whole number, 0 or more", lambda v: _is_number(v) and v >= 0 and v % 1 == 0, int)
_READERS: dict[str, _Reader] = {
    "type": _plain(f"one of {', '.join(TYPES)}, or a list of them", _is_type),
    "enum": _plain("a list", lambda v: isinstance(v, list)),
    "const": _plain("a value", lambda v: True),
    "required": _names,
    "format": _text,
    "pattern": _plain("a string", lambda v: isinstance(v, str), read_pattern),
    "multipleOf": _plain("a number above 0", lambda v: _is_number(v) and v > 0),
    "uniqueItems": _plain("true or false", lambda v: isinstance(v, bool)),
    **dict.fromkeys(("minimum", "maximum"), _plain("a number", _is_number)),
    **dict.fromkeys(
        ("exclusiveMinimum", "exclusiveMaximum"),
        _plain("a number", lambda v: _is_number(v) or type(v) is bool),
    ),
    **{
        f"{end}{noun}": _count
        for end in ("min", "max")
        for noun in ("Length", "Items", "Properties", "Contains")
    },
    **dict.fromkeys(("items", "additionalItems", "unevaluatedItems", "contains"), Document._schema_at),
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "propertyNames"), Document._schema_at),
    **dict.fromkeys(("not", "if", "then", "else"), Document._schema_at),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), Document._list),
    **dict.fromkeys(("properties", "patternProperties", *DEPENDENCIES), Document._named),
    **dict.fromkeys(REFERENCES, Document._target),
}
KEYWORDS = frozenset(_READERS)
_MAX_PLAIN_DEPTH = 16
_NOT_PLAIN = {*KEYWORDS, "nullable"} - {
    *("type", "enum", "properties", "required", "additionalProperties", "items"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
}
