from collections.abc import Mapping
from typing import Any, Protocol

from .backend import Backend, BatchBackend
from .vocab import Vocab


class ModelView(Protocol):
    """The `Model`, as far as a plan or a drafter needs it."""

    backend: Backend | BatchBackend
    vocab: Vocab
    metadata: Mapping[str, str]
    n_ctx: int
    load_options: Mapping[str, Any]

    @property
    def registry(self) -> Any:
        """Its `Registry`."""
