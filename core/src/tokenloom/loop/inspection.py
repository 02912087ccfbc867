"""Log-probabilities and traces: made only for the requests that ask."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..api.results import Alternative, Cut
from ..api.vocab import Vocab

if TYPE_CHECKING:
    from ..api.native import Candidates

_TRACE_EXAMPLES = 5


class Inspector:
    """Watches one choice, from the model's logits to the draw, and gives the fields of its event."""

    def __init__(self, vocab: Vocab, candidates: Candidates, *, top: int | None, trace: bool) -> None:
        self._vocab, self._candidates = vocab, candidates
        self._top, self._tracing = top, trace
        self._detailed = trace or top is not None
        self.after_stage = self._record_cut if trace else None

    def before_mask(self, logits: NDArray[np.float32]) -> None:
        self._logits = logits
        self._candidates.reset(logits)
        self._log_total = self._candidates.log_total()
        self._fields: dict[str, Any] = {}
        if self._tracing:
            self._fields["trace"] = []
            self._previous = self._distribution()
        if self._top is not None:
            self._fields["top"] = []
            if self._top:
                self._candidates.keep_top_k(self._top)
                logprobs = self._candidates.logits - self._log_total
                self._fields["top"] = self._best(self._candidates.ids, logprobs, self._top)

    def given(self, token: int) -> dict[str, Any]:
        """The fields of a token that was not chosen, but given."""
        return {**self._fields, "logprob": self._logits.item(token) - self._log_total}

    def after_mask(self, masked: bool, taken_back: dict[int, str]) -> None:
        """The mask also leaves out the tokens that stages took back, and a trace lays those to them."""
        if self._detailed:
            self._fields["allowed_mass"] = math.exp(self._candidates.log_total() - self._log_total)
        if self._tracing and masked:
            for stage in dict.fromkeys(["grammar", *taken_back.values()]):
                taken_back = {token: by for token, by in taken_back.items() if by != stage}
                self._record_cut(stage, list(taken_back))

    def fields(self, token: int) -> dict[str, Any]:
        self._fields["logprob"] = self._logits.item(token) - self._log_total
        if self._detailed:
            ids, logprobs = self._distribution()
            self._fields["chain_logprob"] = float(logprobs[ids == token][0])
            if self._top is not None:
                self._fields["chain_top"] = self._best(ids, logprobs, self._top)
        return self._fields

    def _distribution(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        candidates = self._candidates
        return candidates.ids.copy(), candidates.logits - np.float32(candidates.log_total())

    def _record_cut(self, stage: str, spared: list[int] | None = None) -> None:
        """`spared` are tokens that are no candidates, but that a later cut accounts for."""
        old_ids, old_logprobs = self._previous
        ids, logprobs = self._distribution()
        if spared:
            ids = np.append(ids, np.array(spared, np.int32))
            logprobs = self._logits[ids] - np.logaddexp.reduce(self._logits[ids])
        self._previous = ids, logprobs
        gone = np.isin(old_ids, ids, invert=True, kind="table")
        cut = Cut(
            stage=stage,
            before=len(old_ids),
            after=len(ids),
            removed_mass=float(np.exp(old_logprobs[gone]).sum(dtype=np.float64)),
            removed=self._best(old_ids[gone], old_logprobs[gone], _TRACE_EXAMPLES),
            kept=self._best(ids, logprobs, _TRACE_EXAMPLES),
        )
        self._fields["trace"].append(cut)

    def _best(self, ids: NDArray[np.int32], logprobs: NDArray[Any], count: int) -> list[Alternative]:
        best = np.argpartition(-logprobs, count)[:count] if count < len(ids) else np.arange(len(ids))
        return [
            Alternative(
                token=int(ids[index]),
                text=self._vocab.pieces[ids[index]].decode(errors="backslashreplace"),
                logprob=float(logprobs[index]),
            )
            for index in best[np.lexsort((ids[best], -logprobs[best]))]
        ]
