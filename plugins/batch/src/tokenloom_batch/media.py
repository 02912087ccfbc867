"""The pictures and sounds that a row names. Rows are data from anywhere, so they reach only one folder."""

import os
from pathlib import Path
from typing import Any

import tokenloom

from .rows import Row

KINDS = ("image", "audio")


def with_media(messages: list[dict[str, Any]], fields: Row, folder: Path) -> list[dict[str, Any]]:
    """Puts the files of a row's `image` and `audio` at the start of its last user turn."""
    parts = [
        {"type": kind, kind: _file(kind, name, folder)}
        for kind in KINDS
        if (names := fields.get(kind))
        for name in (names if isinstance(names, list) else [names])
    ]
    if not parts:
        return messages
    turns = [index for index, turn in enumerate(messages) if str(turn.get("role")).lower() == "user"]
    if not turns:
        raise tokenloom.OptionError("a picture or sound needs a user turn to go with")
    turn = messages[turns[-1]]
    content = turn.get("content")
    parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [{**turn, "content": parts} if each is turn else each for each in messages]


def _file(kind: str, name: Any, folder: Path) -> Path:
    if not isinstance(name, str) or "\0" in name:
        raise tokenloom.OptionError(f"expected a file's name, got {name!r:.80}", option=kind)
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder.resolve()) or not os.path.isfile(path):  # noqa: PTH113
        raise tokenloom.OptionError(f"{name!r:.200} is no file inside {folder}", option=kind)
    return path
