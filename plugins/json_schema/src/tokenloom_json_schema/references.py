"""Where a `$ref` leads. Nothing is fetched: the only outside documents are the drafts' own schemas."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn
from urllib.parse import unquote, urljoin

import jsonschema_rs

from .walking import DEFINITIONS, Path, subschemas

LATEST = 2020
RECURSIVE_ANCHOR = ""
"""The name given to 2019-09's `$recursiveAnchor`, which is a dynamic anchor without one."""

_DRAFT = re.compile(r"https?://json-schema\.org/draft(?:-0([3467])|/(2019|2020)-\d\d)/[\w/-]+#?")


def draft_of(schema: Any, default: int | None = None) -> int | None:
    named = isinstance(schema, dict) and "$schema" in schema and _DRAFT.fullmatch(str(schema["$schema"]))
    return int(named[1] or named[2]) if named else default


@dataclass(eq=False)
class Resource:
    """A schema with an identifier of its own, against which the references inside it are read."""

    uri: str
    schema: Any
    path: Path
    draft: int | None
    anchors: dict[str, tuple[Any, Path]] = field(default_factory=dict)
    dynamic_anchors: list[str] = field(default_factory=list)


class References:
    def __init__(self, root: Any) -> None:
        self._by_uri: dict[str, Resource] = {}
        self._by_path: dict[Path, Resource] = {}
        self._root = Resource("https://schema.invalid/", root, (), draft_of(root))

    def resource_at(self, path: Path) -> Resource:
        if not self._by_path:
            self._add_document(self._root)
        if len(self._by_path) > 1:
            for length in range(len(path), 0, -1):
                if path[:length] in self._by_path:
                    return self._by_path[path[:length]]
        return self._by_path[()]

    def resolve(self, reference: str, path: Path) -> tuple[Any, Path]:
        """Raises `LookupError` with the reason."""
        address, _, fragment = reference.partition("#")
        fragment = unquote(fragment)
        # The usual reference from the root needs no index of the document.
        if not path and not address and fragment[:1] == "/" and (found := _follow(self._root, fragment)):
            return found
        resource = self.resource_at(path)
        if address:
            uri = _joined(resource.uri, address)
            resource = self._by_uri.get(uri) or self._meta_schema(uri, reference)
        if fragment in resource.anchors and fragment:
            return resource.anchors[fragment]
        # Many schemas use inner identifiers as mere labels, and still point from the document's root.
        for start in (resource,) if address else (resource, self._root):
            if fragment[:1] in ("", "/") and (found := _follow(start, fragment)):
                return found
        raise LookupError(f"invalid schema: {reference!r:.100} points to nothing")

    def _meta_schema(self, uri: str, reference: str) -> Resource:
        def refuse(_: object = None) -> NoReturn:
            raise LookupError(f"{reference!r:.100} is outside this schema, and is never fetched")

        if not _DRAFT.fullmatch(uri):
            refuse()
        try:
            registry = jsonschema_rs.Registry([("urn:a", {"$ref": uri})], retriever=refuse)
            schema = registry.resolver("urn:a").lookup(uri).contents
        except (ValueError, jsonschema_rs.ReferencingError):
            refuse()
        return self._add_document(Resource(uri, schema, (uri,), draft_of(schema)))

    def _add_document(self, first: Resource) -> Resource:
        self._by_uri[first.uri] = self._by_path[first.path] = first
        for path, schema in subschemas(first.schema, first.path):
            if not schema.keys().isdisjoint(("$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor")):
                self._identify(schema, path, self.resource_at(path))
        return first

    def _identify(self, schema: dict[str, Any], path: Path, resource: Resource) -> None:
        draft = draft_of(schema, resource.draft)
        identifier = schema.get("id" if draft == 4 else "$id")
        hidden = "$ref" in schema and (draft or LATEST) <= 7 and path != resource.path
        if isinstance(identifier, str) and not hidden:
            address, _, anchor = identifier.partition("#")
            if address:
                resource = self._by_path[path] = Resource(_joined(resource.uri, address), schema, path, draft)
                # Of equal identifiers, the root's counts, and else the last.
                if not path or self._by_uri.get(resource.uri, resource).path:
                    self._by_uri[resource.uri] = resource
            if anchor and not anchor.startswith("/"):
                resource.anchors.setdefault(anchor, (schema, path))
        dynamic = RECURSIVE_ANCHOR if schema.get("$recursiveAnchor") is True else schema.get("$dynamicAnchor")
        for name in (schema.get("$anchor"), dynamic):
            if isinstance(name, str):
                resource.anchors.setdefault(name, (schema, path))
        if isinstance(dynamic, str):
            resource.dynamic_anchors.append(dynamic)


def target(root: Any, reference: str) -> Any:
    """What a `$ref` in `root` names, as written. Raises `LookupError` if there is nothing."""
    return References(root).resolve(reference, ())[0]


def targets(root: Any) -> Callable[[str], Any]:
    """The same for many references, with `{}` for nothing."""
    references = References(root)

    def found(reference: str) -> Any:
        try:
            return references.resolve(reference, ())[0]
        except LookupError:
            return {}

    return found


def standalone(part: Mapping[str, Any], root: Mapping[str, Any]) -> dict[str, Any]:
    """A part of `root` with the definitions that it needs. Raises `LookupError` if it needs anything else."""
    references, needed = References(root), dict[Any, Any]()
    queue = [part]
    for reference in (schema.get("$ref") for each in queue for _, schema in subschemas(each)):
        if isinstance(reference, str):
            section, name, *_ = *references.resolve(reference, ())[1], None, None
            if section not in DEFINITIONS or name is None or not reference.startswith("#/"):
                raise LookupError(f"{reference!r:.100} is not a definition")
            if name not in needed.setdefault(section, {}):
                queue.append(needed[section].setdefault(name, root[str(section)][name]))
    return {**part, **needed}


def _joined(base: str, address: str) -> str:
    try:
        return urljoin(base, address)
    except ValueError:
        return address


def _follow(resource: Resource, pointer: str) -> tuple[Any, Path] | None:
    node, path = resource.schema, list(resource.path)
    try:
        for step in pointer.split("/")[1:]:
            listed = isinstance(node, list) and step.isdecimal()
            path.append(int(step) if listed else step.replace("~1", "/").replace("~0", "~"))
            node = node[path[-1]]
    except (LookupError, TypeError, ValueError):
        return None
    return node, tuple(path)
