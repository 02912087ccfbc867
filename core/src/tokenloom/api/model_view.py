from collections.abc import Mapping
from typing import Any, Protocol

from .backend import BatchBackend
from .vocab import Vocab


class ModelView(Protocol):
    """The `Model`, as far as a plan or a drafter needs it."""

    backend: BatchBackend
    vocab: Vocab
    metadata: Mapping[str, str]
    n_ctx: int
    load_options: Mapping[str, Any]

    @property
    def registry(self) -> Any:
        """Its `Registry`."""
