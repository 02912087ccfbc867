from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

import tokenloom
import tokenloom_native as native

_FLAG = re.compile(r"(\d+)([+-].+)")


def _as_pairs(given: Any) -> list[tuple[Any, Any]]:
    """Takes a mapping, pairs, or llama.cpp's `15043+1.5`. A ban becomes None."""
    if isinstance(given, str):
        given = [given]
    if not isinstance(given, Mapping | list | tuple):
        raise ValueError("expected a mapping from tokens to biases")
    pairs = []
    for item in given.items() if isinstance(given, Mapping) else given:
        flag = _FLAG.fullmatch(item) if isinstance(item, str) else None
        if not flag and not (isinstance(item, list | tuple) and len(item) == 2):
            raise ValueError("expected TOKEN+BIAS, TOKEN-BIAS or a pair")
        key, bias = flag.groups() if flag else item
        banned = bias is False or bias in (None, -math.inf, "-inf")
        pairs.append(
            (int(key) if isinstance(key, str) and key.isdecimal() else key, None if banned else bias)
        )
    return pairs


Biases = Annotated[tuple[tuple[int | str, float | None], ...], BeforeValidator(_as_pairs)]


class LogitBias(tokenloom.Sampler):
    """Adds to the logits of token ids, or of each token of a text. False or -inf bans."""

    biases: Biases = Field((), description="what to add, by token id or text")
    ignore_eos: bool = Field(False, description="ban the end tokens")

    def start(self, context: tokenloom.SequenceContext) -> tokenloom.Stage | None:
        vocab = context.vocab
        banned = set(vocab.end_tokens if self.ignore_eos else ())
        added: dict[int, float] = {}
        for key, bias in self.biases:
            for token in vocab.tokenize(key, special=True) if isinstance(key, str) else [vocab.check(key)]:
                if bias is None:
                    banned.add(token)
                else:
                    added[token] = added.get(token, 0) + bias
        sampler = native.LlamaSampler.logit_bias(vocab.size, added) if added else None
        return _BiasStage(sampler, banned) if added or banned else None


class _BiasStage:
    def __init__(self, sampler: native.LlamaSampler | None, banned: set[int]) -> None:
        self._sampler = sampler
        self._banned = list(banned)
        self.vetoes = banned.__contains__

    def apply(self, candidates: tokenloom.Candidates) -> None:
        candidates.ban(self._banned)
        if self._sampler is not None and len(candidates):
            self._sampler.apply(candidates)
