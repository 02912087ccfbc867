"""Files in a message, as the text and the pictures that they hold."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePath

import tokenloom

from .media import MAX_MEDIA
from .media_files import bytes_of
from .messages import Message

# Each PDF is read by a process of its own, which may take much memory.
_READERS = threading.Semaphore(2)


def with_files_read(messages: list[Message], model: tokenloom.Model | None) -> list[Message]:
    for index, message in enumerate(messages):
        if isinstance(message["content"], list):
            try:
                message["content"] = [read for part in message["content"] for read in _parts(part, model)]
            except (ValueError, tokenloom.OptionError) as error:
                kind = (
                    type(error) if isinstance(error, tokenloom.PromptTooLongError) else tokenloom.OptionError
                )
                raise kind(str(error), option=f"messages[{index}]") from None
    return messages


def _parts(part: Message, model: tokenloom.Model | None) -> Iterator[Message]:
    if part["type"] != "file":
        yield part
        return
    try:
        from tokenloom_documents import read_parts
    except ImportError:
        raise ValueError("files need the package tokenloom-documents") from None
    source = part["file"]
    given = part.get("filename") or (
        PurePath(source).name if isinstance(source, os.PathLike) else "attachment"
    )
    name = " ".join(str(given).split())[:200]
    yield _text(f"--- File: {name} ---")
    pictures, is_empty, room = 0, True, model.n_ctx * model.vocab.longest_piece if model else math.inf
    with _READERS, closing(read_parts(bytes_of(source), name, lambda: _can_see(model))) as contents:
        for content in filter(None, contents):
            is_empty = False
            if isinstance(content, bytes):
                if (pictures := pictures + 1) > MAX_MEDIA:
                    raise ValueError(f"{name} has more scanned pages than the limit of {MAX_MEDIA}")
                yield {"type": "image", "image": content}
                continue
            if (room := room - len(content)) < 0:
                raise tokenloom.PromptTooLongError(f"the prompt is too long: {name} alone fills the context")
            yield _text(content)
    if is_empty:
        raise ValueError(f"{name} is empty")
    yield _text(f"--- End of {name} ---")


def _text(text: str) -> Message:
    return {"type": "text", "text": text}


def _can_see(model: tokenloom.Model | None) -> bool:
    try:
        return model is not None and tokenloom.load_projector(model).sees
    except tokenloom.OptionError:
        return False
