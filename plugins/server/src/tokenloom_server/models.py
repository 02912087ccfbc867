"""The configured models: loaded on demand, and unloaded when idle to make room."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import tokenloom

from .errors import ApiError, logger
from .options import ServerOptions

ModelSource = tokenloom.Model | Callable[[], tokenloom.Model]

_PLAIN_NAME = re.compile(r"\w[\w .-]{0,127}(?<!\.gguf)", re.IGNORECASE)


class Entry:
    def __init__(self, name: str, source: ModelSource) -> None:
        self.name = name
        self.model = source if isinstance(source, tokenloom.Model) else None
        self.loader = None if isinstance(source, tokenloom.Model) else source
        self.loading: asyncio.Task[tokenloom.Model] | None = None
        self.requests = self.sequences = 0
        """Those that were admitted and are not over."""
        self.last_used = 0.0

    @property
    def status(self) -> str:
        return "loaded" if self.model else "loading" if self.loading else "unloaded"


class Models:
    """For use on the event loop only."""

    def __init__(self, sources: Mapping[str, ModelSource], options: ServerOptions) -> None:
        if not sources:
            raise tokenloom.OptionError("a server needs a model")
        self.entries = {name: Entry(name, source) for name, source in sources.items()}
        self._options = options

    def find(self, name: str | None) -> Entry:
        if name and name in self.entries:
            return self.entries[name]
        if not name or (self._options.any_model_name and _PLAIN_NAME.fullmatch(name)):
            return next(iter(self.entries.values()))
        raise ApiError(
            404, tokenloom.kit.unknown_name("model", name, self.entries), "model_not_found", param="model"
        )

    @contextmanager
    def admitted(self, entry: Entry, sequences: int) -> Iterator[None]:
        room = self._options.max_queue + (entry.model.backend.n_slots if entry.model else 1)
        # An idle model takes any request, as waiting would not make one fit.
        if sequences > 0 and entry.sequences and entry.sequences + sequences > room:
            raise ApiError(429, f"the queue of {entry.name} is full: try again later", "queue_full")
        entry.sequences += sequences
        entry.requests += 1
        try:
            yield
        finally:
            entry.sequences -= sequences
            entry.requests -= 1
            entry.last_used = time.monotonic()

    async def load(self, entry: Entry) -> tokenloom.Model:
        if entry.model is not None:
            return entry.model
        if entry.loading is None:
            entry.loading = asyncio.create_task(self._load(entry, replacing=self._evict()))
        # Others may be waiting for it, so it outlives a client that leaves.
        return await asyncio.shield(entry.loading)

    def close(self) -> None:
        """Closes what it loaded. A model that came loaded stays its owner's."""
        for entry in self.entries.values():
            if entry.loader and entry.model:
                entry.model.close()
                entry.model = None

    def _evict(self) -> tokenloom.Model | None:
        present = [entry for entry in self.entries.values() if entry.loader and entry.status != "unloaded"]
        if len(present) < self._options.models_max:
            return None
        idle = [entry for entry in present if entry.model and not entry.requests]
        if not idle:
            raise ApiError(429, "all loaded models are in use: try again later", "models_busy")
        oldest = min(idle, key=lambda entry: entry.last_used)
        logger.info("unloading %s", oldest.name)
        model, oldest.model = oldest.model, None
        return model

    async def _load(self, entry: Entry, replacing: tokenloom.Model | None) -> tokenloom.Model:
        assert entry.loader is not None
        try:
            if replacing is not None:
                await asyncio.to_thread(replacing.close)
            logger.info("loading %s", entry.name)
            entry.model = await asyncio.to_thread(_warmed, entry.loader)
            return entry.model
        except tokenloom.Error as error:
            raise tokenloom.ModelError(f"{entry.name} could not be loaded: {error}") from error
        finally:
            entry.loading = None


def _warmed(load: Callable[[], tokenloom.Model]) -> tokenloom.Model:
    """An engine indexes the vocabulary on its first grammar, and may hold the GIL for seconds to do so."""
    model = load()
    for name, (claim, *_) in model.registry.claims("grammar_engines").items():
        if tokenloom.kit.JSON_SCHEMA in claim.value.kinds:
            # An engine that cannot work with this model says so to the requests that want it.
            with suppress(tokenloom.Error):
                model.plan(grammar=f'{name}:json_schema:{{"type": "null"}}')
    return model
