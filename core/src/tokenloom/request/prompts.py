"""From what a caller gives as a prompt to the entries of the cache."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from ..api.backend import BatchBackend, Cell, Entry, PromptItem
from ..api.errors import OptionError, PromptTooLongError

Prompt = str | Sequence[int | PromptItem]
"""Text or token ids. In text, the name of a control token becomes that token."""


def entries_of(prompt: Any, backend: BatchBackend) -> list[Entry]:
    vocab, n_ctx = backend.vocab, backend.n_ctx
    entries: list[Entry] = []
    if isinstance(prompt, str):
        vocab.refuse_far_too_long(prompt, n_ctx)
        entries += vocab.tokenize(prompt, prompt=True, special=True)
        if vocab.bos is not None and entries[:1] != [vocab.bos] and (vocab.add_bos or not entries):
            entries.insert(0, vocab.bos)
    elif isinstance(prompt, Iterable) and not isinstance(prompt, bytes | Mapping):
        entries += islice(_entries(prompt, backend), 8 * n_ctx)
        if len(entries) == 8 * n_ctx:
            raise PromptTooLongError(f"the prompt is too long: it fills the context of {n_ctx} many times")
    else:
        raise OptionError(f"expected text or token ids, got {type(prompt).__name__}", option="prompt")
    if not entries:
        raise OptionError("the prompt is empty")
    if len(entries) >= n_ctx:
        raise PromptTooLongError(
            f"the prompt is too long: its {len(entries)} tokens leave no room in the context of "
            f"{n_ctx}; shorten it or raise n_ctx"
        )
    if isinstance(entries[-1], Cell):
        raise OptionError("it must end with a token, whose logits start the output", option="prompt")
    for entry in entries:
        if isinstance(entry, Cell) and entry.row == 0 and entry.item.is_slow:
            entry.item.embeddings()
    return entries


def _entries(items: Iterable[Any], backend: BatchBackend) -> Iterable[Entry]:
    for item in items:
        if not isinstance(item, PromptItem):
            yield backend.vocab.check(item)
        elif not backend.takes_items:
            raise OptionError("this model takes only tokens", option="prompt")
        elif not 0 < item.positions <= item.cells:
            raise OptionError("an item takes from one position to as many as it has cells", option="prompt")
        elif not item.is_causal and item.cells > backend.n_batch:
            reason = (
                f"a picture of this model needs its {item.cells} tokens in one pass: raise n_batch to that"
            )
            raise OptionError(reason, option="prompt")
        else:
            yield from (Cell(item, row) for row in range(item.cells))
