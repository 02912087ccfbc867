"""JSON data as a table sees it: single values and lists, each at a path."""

from typing import Any

import tokenloom

from ..shapes import Path


def parts_of(value: Any, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Through objects, but not into lists."""
    if not isinstance(value, dict):
        return {path: value}
    return {way: part for name, each in value.items() for way, part in parts_of(each, (*path, name)).items()}


def leaves_of(value: Any, path: Path = ()) -> dict[str, Any]:
    """Also into lists, and by pointer."""
    if not (value and isinstance(value, dict | list)):
        return {tokenloom.json_pointer(path): value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for step, each in members for at, leaf in leaves_of(each, (*path, step)).items()}


def with_part(value: Any, path: Path, part: Any) -> Any:
    """A copy, with objects where the path lacked them."""
    if not path:
        return part
    if isinstance(step := path[0], int):
        return [*value[:step], with_part(value[step], path[1:], part), *value[step + 1 :]]
    members = value if isinstance(value, dict) else {}
    return members | {step: with_part(members.get(step), path[1:], part)}
