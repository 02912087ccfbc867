"""JSON data as its parts: single values and lists, each at a path."""

from collections.abc import Mapping
from typing import Any

import tokenloom

from .shapes import Path


def part_of(value: Any, path: Path) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def parts_of(value: Any, path: Path = ()) -> dict[Path, Any]:
    """Through objects, but not into lists."""
    if not isinstance(value, dict):
        return {path: value}
    return {way: part for name, each in value.items() for way, part in parts_of(each, (*path, name)).items()}


def leaves_of(value: Any, path: Path = ()) -> dict[str, Any]:
    """Also into lists, and by pointer."""
    if not (value and isinstance(value, dict | list)):
        return {tokenloom.kit.json_pointer(path): value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for step, each in members for at, leaf in leaves_of(each, (*path, step)).items()}


def with_parts(value: Any, parts: Mapping[Path, Any]) -> Any:
    """A copy, with objects where a path lacked them."""
    for path, part in parts.items():
        if not path:
            value = part
        elif isinstance(step := path[0], int):
            value = [*value[:step], with_parts(value[step], {path[1:]: part}), *value[step + 1 :]]
        else:
            members = value if isinstance(value, dict) else {}
            value = members | {step: with_parts(members.get(step), {path[1:]: part})}
    return value
