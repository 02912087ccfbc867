from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Items
from contextlib import contextmanager
from itertools import islice
from typing import Any, Self

from .backend import Backend
from .driver import Driver
from .errors import Error, OptionError
from .plan import Plan, make_plan
from .registry import Registry
from .results import Result
from .scheduler import Activity, Scheduler, as_error
from .sequence import Sequence
from .streams import AsyncStream, Stream, cancel, result_of

Prompt = str | Items[int]

# How far `generate_many` reads ahead, in prompts for each slot: one slow item should not idle the rest.
_READ_AHEAD = 4


class Model:
    """A loaded model. Requests from any number of threads, tasks and streams share its batches."""

    def __init__(
        self,
        backend: Backend,
        registry: Registry | None = None,
        load_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.backend = backend
        self.load_options = load_options or {}
        self.registry = registry or Registry.discover()
        self.vocab = backend.vocab
        self.metadata = backend.metadata
        self.n_ctx = backend.n_ctx
        self._scheduler = Scheduler(backend)
        self._driver = Driver(self._scheduler)

    def generate(self, prompt: Prompt, **options: Any) -> Result:
        """Continues `prompt`. The keywords are `GenerateOptions` and those that plugins add."""
        return result_of(self._complete(self._submit(self._plan(options), prompt)))

    def stream(self, prompt: Prompt, **options: Any) -> Stream:
        """Like `generate`, as one event for each token. A bad request raises here, at once."""
        return Stream(self._submit(self._plan(options), prompt, streamed=True), self._driver)

    async def agenerate(self, prompt: Prompt, **options: Any) -> Result:
        """`generate` for asyncio. Cancelling the task cancels the request."""
        return await (await self._start(prompt, options, streamed=False)).result()

    async def astream(self, prompt: Prompt, **options: Any) -> AsyncStream:
        """`stream` for asyncio. A bad request raises from this await, before any event."""
        return await self._start(prompt, options, streamed=True)

    def plan(self, **options: Any) -> Plan:
        """Checks a request's keywords, and gives the chain, grammar and drafter that it would run."""
        return self._plan(options)

    def generate_many(
        self, prompts: Iterable[Prompt | Mapping[str, Any]], **options: Any
    ) -> Iterator[Result | Error]:
        """A result or an error for each prompt, lazily and in order, from shared batches.

        An item may be a dict with `prompt` and options of its own. An `Error` is passed on in its place.
        """
        if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
            raise OptionError("prompts: expected an iterable of prompts")
        return self._generate_each(iter(prompts), self._plan(options), options)

    def chat(self, messages: Items[Any], **options: Any) -> Any:
        """Answers a conversation, through the installed chat plugin."""
        return self.registry.get("chat", "chat").chat(self, messages, **options)

    async def achat(self, messages: Items[Any], **options: Any) -> Any:
        """`chat` for asyncio."""
        return await self.registry.get("chat", "chat").achat(self, messages, **options)

    def chat_many(self, conversations: Iterable[Any], **options: Any) -> Iterator[Any]:
        """A reply or an error for each conversation, lazily and in order, from shared batches.

        An item may be a dict with `messages` and options of its own. An `Error` is passed on in its place.
        """
        replies: Iterator[Any] = self.registry.get("chat", "chat").chat_many(self, conversations, **options)
        return replies

    def score(self, prompt: Prompt, continuations: Items[str]) -> Any:
        """The model's probability for each whole continuation, through an installed plugin."""
        return self.registry.get("model_methods", "score")(self, prompt, continuations)

    def choose(self, messages: Items[Any], labels: Items[str], **options: Any) -> Any:
        """Like `score`, for labels as the whole answer to a conversation."""
        return self.registry.get("model_methods", "choose")(self, messages, labels, **options)

    def chat_prompt(self, messages: Items[Any], **options: Any) -> list[int]:
        """A conversation in the model's template, as a prompt for `generate` or `stream`."""
        prompt: list[int] = self.registry.get("chat", "chat").prompt(self, messages, **options)
        return prompt

    @property
    def activity(self) -> Activity:
        return self._scheduler.activity()

    def clear_cache(self) -> None:
        """Forgets earlier prompts, and what drafters learnt from text."""
        with self._driver.between_steps():
            self._driver.require_open()
            self._scheduler.clear_cache()

    def close(self) -> None:
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, options: Mapping[str, Any]) -> Plan:
        self._driver.require_open()
        with _as_errors():
            return make_plan(self, options)

    def _sequence(self, plan: Plan, prompt: Any, *, streamed: bool) -> Sequence:
        with _as_errors():
            return Sequence(plan, self._prompt_tokens(prompt), self._scheduler, streamed=streamed)

    def _submit(self, plan: Plan, prompt: Any, *, streamed: bool = False) -> Sequence:
        sequence = self._sequence(plan, prompt, streamed=streamed)
        self._scheduler.waiting.append(sequence)
        return sequence

    async def _start(self, prompt: Any, options: Mapping[str, Any], *, streamed: bool) -> AsyncStream:
        import asyncio

        sequence = await asyncio.to_thread(
            lambda: self._sequence(self._plan(options), prompt, streamed=streamed)
        )
        # Queued only now, so that a task cancelled while it was compiling leaves nothing behind.
        self._scheduler.waiting.append(sequence)
        stream = AsyncStream(sequence, self._driver)
        self._driver.watch(sequence)
        return stream

    def _prompt_tokens(self, prompt: Any) -> list[int]:
        vocab = self.vocab
        if isinstance(prompt, str):
            vocab.refuse_far_too_long(prompt, self.n_ctx)
            tokens = vocab.tokenize(prompt, prompt=True, special=True)
            if vocab.bos is not None and tokens[:1] != [vocab.bos] and (vocab.add_bos or not tokens):
                tokens.insert(0, vocab.bos)
        elif isinstance(prompt, Iterable) and not isinstance(prompt, bytes | Mapping):
            tokens = list(map(vocab.check, islice(prompt, 8 * self.n_ctx)))
            if len(tokens) == 8 * self.n_ctx:
                raise OptionError(f"the prompt is too long: it fills the context of {self.n_ctx} many times")
        else:
            raise OptionError(f"prompt: expected text or token ids, got {type(prompt).__name__}")
        if not tokens:
            raise OptionError("the prompt is empty")
        if len(tokens) >= self.n_ctx:
            raise OptionError(
                f"the prompt is too long: its {len(tokens)} tokens leave no room in the context of "
                f"{self.n_ctx}; shorten it or raise n_ctx"
            )
        return tokens

    def _generate_each(
        self, prompts: Iterator[Any], plan: Plan, options: Mapping[str, Any]
    ) -> Iterator[Result | Error]:
        window: deque[Sequence | Error] = deque()
        try:
            while True:
                for item in islice(prompts, _READ_AHEAD * self.backend.n_slots - len(window)):
                    window.append(self._submit_item(item, plan, options))
                if not window:
                    return
                first = window.popleft()
                yield first if isinstance(first, Error) else self._complete(first)
        finally:
            for sequence in window:
                if isinstance(sequence, Sequence):
                    cancel(sequence)

    def _submit_item(self, item: Any, plan: Plan, options: Mapping[str, Any]) -> Sequence | Error:
        if isinstance(item, Error):
            return item
        try:
            if isinstance(item, Mapping):
                own = {**options, **item}
                item = own.pop("prompt", None)
                plan = self._plan(own)
            return self._submit(plan, item)
        except Error as error:
            return error

    def _complete(self, sequence: Sequence) -> Result | Error:
        try:
            self._driver.run_until(lambda: sequence.outcome is not None)
        finally:
            outcome = cancel(sequence)
        return outcome


@contextmanager
def _as_errors() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise as_error(error) from error
