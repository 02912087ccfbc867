"""The front door. `signatures.pyi` has each method's keywords and result, as type checkers see them."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from types import MethodType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from . import signatures
from .api.backend import BatchBackend
from .api.errors import Error, OptionError, as_error
from .api.plan import Plan
from .api.results import Result
from .llama.candidates import Candidates
from .loop.driver import Driver
from .loop.generation import Generation
from .loop.running import Running, Shared
from .loop.scheduler import Activity, Scheduler
from .loop.searching import Searching
from .loop.signals import Signals
from .loop.states import StateReader
from .request.planning import make_plan
from .request.prompts import Prompt, entries_of
from .request.registry import Registry
from .signatures import typed_as
from .streams import AsyncStream, Stream, result_of

# How far `generate_many` reads ahead, in prompts for each slot: one slow item should not idle the rest.
_READ_AHEAD = 4


def _supplied(name: str) -> property:
    return property(lambda model: MethodType(model.registry.get("model_methods", name), model))


class Model:
    """A loaded model. Requests from any number of threads, tasks and streams share its batches."""

    # Plugins supply these, and `signatures.pyi` says what each does.
    chat = typed_as(signatures.chat)(_supplied("chat"))
    achat = typed_as(signatures.achat)(_supplied("achat"))
    chat_many = typed_as(signatures.chat_many)(_supplied("chat_many"))
    chat_prompt = typed_as(signatures.chat_prompt)(_supplied("chat_prompt"))
    score = typed_as(signatures.score)(_supplied("score"))
    choose = typed_as(signatures.choose)(_supplied("choose"))

    def __init__(
        self,
        backend: BatchBackend,
        registry: Registry | None = None,
        load_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.backend = backend
        self.load_options: Mapping[str, Any] = load_options or {}
        self.registry = registry or Registry.discover()
        self.vocab = backend.vocab
        self.metadata = backend.metadata
        """The GGUF's keys and values."""
        self.n_ctx = backend.n_ctx
        """How many tokens the KV cache holds, for all sequences together."""
        self._shared = Shared(backend, Candidates(backend.vocab.size))
        self._scheduler = Scheduler(self._shared)
        self._driver = Driver(self._scheduler)

    @typed_as(signatures.generate)
    def generate(self, prompt: Prompt, **options: Any) -> Result:
        """Continues `prompt`, with no chat template. The keywords are the request options.

        A type's validators run in the caller's thread, so a slow one holds up no other request.
        """
        return result_of(self._complete(self._submit(self._plan(options), prompt)))

    @typed_as(signatures.stream)
    def stream(self, prompt: Prompt, **options: Any) -> Stream:
        """Like `generate`, as one event for each token. A bad request raises here, at once."""
        return Stream(self._submit(self._plan(options), prompt, streamed=True), self._driver)

    @typed_as(signatures.agenerate)
    async def agenerate(self, prompt: Prompt, **options: Any) -> Result:
        """`generate` for asyncio. Cancelling the task cancels the request."""
        return await (await self._start(prompt, options, streamed=False)).result()

    @typed_as(signatures.astream)
    async def astream(self, prompt: Prompt, **options: Any) -> AsyncStream:
        """`stream` for asyncio. A bad request raises from this await, before any event."""
        return await self._start(prompt, options, streamed=True)

    def plan(self, **options: Any) -> Plan:
        """Checks a request's keywords, and gives the chain, grammar and drafter that it would run."""
        plan = self._plan(options)
        return replace(plan, grammar=plan.wrapped(), wrappers=[])

    @typed_as(signatures.generate_many)
    def generate_many(
        self, prompts: Iterable[Prompt | Mapping[str, Any]], **options: Any
    ) -> Iterator[Result | Error]:
        """A result or an error for each prompt, lazily and in order, from shared batches.

        An item may be a dict with `prompt` and options of its own. An `Error` is passed on in its place.
        """
        if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
            raise OptionError("expected an iterable of prompts", option="prompts")
        return self._generate_each(iter(prompts), self._plan(options), options)

    def hidden_states(self, prompt: Prompt, layers: Sequence[int], *, start: int = 0) -> NDArray[np.float32]:
        """The states of the prompt's tokens from `start` on, by token, layer and dimension.

        Layer N is what N blocks have made, from 1 to `n_layers - 1`. Tokens before `start` may come from the
        cache, and the prompt stays there for the next request.

        An architecture whose graph does not name its layers' outputs raises `OptionError`.
        """
        if not layers or not all(isinstance(each, int) and 0 < each < self.n_layers for each in layers):
            reason = f"expected some of 1 to {self.n_layers - 1} (got {layers!r:.80})"
            raise OptionError(reason, option="layers")
        plan = self._plan({"samplers": "greedy", "drafter": "none", "max_tokens": 1})
        with _as_errors():
            reader = StateReader(plan, entries_of(prompt, self._shared.backend), self._shared, layers, start)
        self._scheduler.submit(reader)
        result_of(self._complete(reader))
        return reader.states()

    @property
    def n_layers(self) -> int:
        """Its blocks, without those of a draft head. 0 if its metadata does not say."""
        kind = self.metadata.get("general.architecture")
        blocks, heads = (
            self.metadata.get(f"{kind}.{key}", 0) for key in ("block_count", "nextn_predict_layers")
        )
        return int(blocks) - int(heads)

    @property
    def activity(self) -> Activity:
        """How many sequences are `running`, and how many are `waiting` for a slot."""
        return self._scheduler.activity()

    def clear_cache(self) -> None:
        """Forgets earlier prompts, and what drafters learnt from text."""
        with self._driver.between_steps():
            self._driver.require_open()
            self._scheduler.clear_cache()
        if projector := getattr(self.backend, "loaded_projector", None):
            projector.forget()

    def close(self) -> None:
        """Frees the model, as dropping the last reference does. Later requests raise `ModelError`."""
        self._driver.close()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if (
                name.startswith("_")
                or name == "registry"
                or name not in self.registry.claims("model_methods")
            ):
                raise AttributeError(f"a Model has no attribute {name!r}", name=name, obj=self)
            return _supplied(name).fget(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, options: Mapping[str, Any]) -> Plan:
        self._driver.require_open()
        with _as_errors():
            return make_plan(self, options)

    def _request(self, plan: Plan, prompt: Any, *, streamed: bool) -> Generation | Searching:
        with _as_errors():
            entries = entries_of(prompt, self._shared.backend)
            if plan.search is not None:
                return Searching(plan, entries, self._shared, streamed=streamed)
            generation = Generation(plan, entries, self._shared, streamed=streamed)
            generation.begin()
            return generation

    def _submit(self, plan: Plan, prompt: Any, *, streamed: bool = False) -> Running:
        request = self._request(plan, prompt, streamed=streamed)
        self._scheduler.submit(request)
        return request

    async def _start(self, prompt: Any, options: Mapping[str, Any], *, streamed: bool) -> AsyncStream:
        import asyncio

        request = await asyncio.to_thread(
            lambda: self._request(self._plan(options), prompt, streamed=streamed)
        )
        # Queued only now, so that a task cancelled while it was compiling leaves nothing behind.
        self._scheduler.submit(request)
        stream: AsyncStream = AsyncStream(request, self._driver)
        self._driver.watch(request)
        return stream

    def _generate_each(
        self, prompts: Iterator[Any], plan: Plan, options: Mapping[str, Any]
    ) -> Iterator[Result | Error]:
        window: deque[Running | Error] = deque()
        try:
            while True:
                for item in islice(prompts, _READ_AHEAD * self.backend.n_slots - len(window)):
                    window.append(self._submit_item(item, plan, options))
                if not window:
                    return
                first = window.popleft()
                yield first if isinstance(first, Error) else self._complete(first)
        finally:
            for request in window:
                if isinstance(request, Running):
                    request.cancel()
            self._driver.tidy()

    def _submit_item(self, item: Any, plan: Plan, options: Mapping[str, Any]) -> Running | Error:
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

    def _complete(self, request: Running) -> Result | Error:
        try:
            self._driver.run_until(lambda: request.outcome is not None)
        finally:
            request.cancel()
            self._driver.tidy()
        return request.settle()


@contextmanager
def _as_errors() -> Iterator[None]:
    with Signals():
        try:
            yield
        except Error:
            raise
        except Exception as error:
            raise as_error(error) from error
