"""Pictures and sound on their way through a template, which sees only a mark for each."""

from __future__ import annotations

import re
import secrets
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tokenloom

from .jinja import TemplateError
from .messages import Message

MAX_MEDIA = 64
_SHOWN = "<__media__>"
_MOST_WAITING_CELLS = 2048


def cells_of(prompt: Iterable[int | tokenloom.PromptItem]) -> int:
    return sum(entry.cells if isinstance(entry, tokenloom.PromptItem) else 1 for entry in prompt)


class _Backlog:
    """Until it is encoded, an item holds its tiles: some 50 kB a cell. This bounds them for the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: deque[weakref.ref[tokenloom.PromptItem]] = deque()

    @contextmanager
    def adding_to(self, prompt: list[Any]) -> Iterator[None]:
        """It encodes the oldest itself. To wait for their owners might be to wait for ever."""
        with self._lock:
            waiting = deque(filter(None, (item() for item in self._items)))
            while cells_of(waiting) > _MOST_WAITING_CELLS:
                # The owner meets the same failure.
                with suppress(tokenloom.Error, MemoryError):
                    waiting.popleft().embeddings()
            self._items = deque(map(weakref.ref, waiting))
            waiting.clear()
            try:
                yield
            except BaseException:
                # The traceback would keep the tiles.
                prompt.clear()
                raise
            self._items += (weakref.ref(each) for each in prompt if isinstance(each, tokenloom.PromptItem))


_BACKLOG = _Backlog()


class Media:
    """A mark is random letters: no escaping changes it, and no message can forge it."""

    def __init__(self, messages: list[Message]) -> None:
        self._mark = f"m{secrets.token_hex(8)}"
        self._parts: list[tuple[str, Message]] = []
        self.messages = [self._marked(message, f"messages[{i}]") for i, message in enumerate(messages)]
        if len(self._parts) > MAX_MEDIA:
            problem = f"{len(self._parts)} pictures and sounds are more than the limit of {MAX_MEDIA}"
            raise tokenloom.OptionError(problem, option="messages")

    def shown(self, rendered: str) -> str:
        return _SHOWN.join(self._split(rendered)[::2])

    def prompt(
        self,
        rendered: str,
        tokenize: Callable[[str, bool], list[int]],
        model: tokenloom.Model | None,
    ) -> list[Any]:
        """`tokenize` is told whether its text starts the prompt."""
        first, *rest = self._split(rendered)
        for index, (place, _) in enumerate(self._parts):
            if str(index) not in rest[::2]:
                raise TemplateError(f"it leaves out the picture or sound in {place}")
        prompt: list[Any] = tokenize(first, True)
        if not rest:
            return prompt
        with _BACKLOG.adding_to(prompt):
            for number, text in zip(rest[::2], rest[1::2], strict=True):
                place, part = self._parts[int(number)]
                if model is None:
                    raise tokenloom.OptionError("a picture or sound needs a model", option=place)
                prompt += _items(part, place, model) + tokenize(text, False)
                if (cells := cells_of(prompt)) >= model.n_ctx:
                    raise tokenloom.PromptTooLongError(
                        f"the prompt is too long: {cells} tokens up to the picture or sound in {place} "
                        f"leave no room in the context of {model.n_ctx}; shorten it or raise n_ctx"
                    )
        return prompt

    def _split(self, rendered: str) -> list[str]:
        mark = re.escape(self._mark)
        return re.split(rf"{mark}(\d+){mark}", rendered) if self._parts else [rendered]

    def _marked(self, message: Message, place: str) -> Message:
        """As in llama.cpp's server, no line break parts a mark from the texts beside it."""
        if isinstance(message["content"], str):
            return message
        parts: list[Message] = []
        was_text = False
        for part in message["content"]:
            is_text = part["type"] == "text"
            if not is_text:
                self._parts.append((place, part))
                part = {"type": "text", "text": f"{self._mark}{len(self._parts) - 1}{self._mark}"}
            if parts and not (is_text and was_text):
                part = {"type": "text", "text": parts.pop()["text"] + part["text"]}
            parts.append(part)
            was_text = is_text
        return {**message, "content": parts}


def _items(part: Message, place: str, model: tokenloom.Model) -> list[int | tokenloom.PromptItem]:
    from .media_files import pixels_of, samples_of

    try:
        if part["type"] == "image":
            return _picture(pixels_of(part["image"]), model)
        projector = tokenloom.load_projector(model)
        if projector.sample_rate is None:
            raise ValueError("this model's projector takes no sound")
        return projector.sound(samples_of(part["audio"], projector.sample_rate))
    except (ValueError, tokenloom.OptionError) as error:
        reason = str(error)
    # Raised here, it keeps no frame with the file or its pixels.
    raise tokenloom.OptionError(reason, option=place)


def _picture(pixels: Any, model: tokenloom.Model) -> list[int | tokenloom.PromptItem]:
    """The pixels come first, so that a broken picture is refused before a projector is fetched for it."""
    return tokenloom.load_projector(model).picture(pixels)
