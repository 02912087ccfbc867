from typing import Any, cast

from ..api.backend import Backend, Batch, BatchBackend, Logits


def as_batch_backend(backend: Backend | BatchBackend) -> BatchBackend:
    # Asked of the class, so that a proxy with a `decode` of its own is not bypassed.
    takes_batches = hasattr(type(backend), "run_batch")
    return cast(BatchBackend, backend if takes_batches else _Adapter(cast(Backend, backend)))


class _Adapter:
    takes_items = has_checkpoints = False

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    @property
    def rollback_depth(self) -> int | None:
        return 0 if self._backend.trim_obstacle else None

    def run_batch(self, batch: Batch) -> list[Logits] | None:
        return self._backend.decode(
            cast(list[int], batch.entries), batch.slots, batch.positions, batch.wanted
        )
