"""pytest suites that any plugin should pass. Subclass one in a test file and set its attributes:

class TestTopA(SamplerSuite):
    sampler = TopA(a=0.5)
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..api.drafter import DraftContext, Drafter, DraftRoom, DraftState
from ..api.errors import Error
from ..api.masks import Mask, allows, mask_of, tokens_in
from ..api.matcher import Grammar, Matcher, TrackedMatcher
from ..api.results import Result
from ..api.sampler import Sampler
from ..api.vocab import Vocab
from ..model import Model
from ..request.grammar import compile_grammar
from ..request.registry import Registry
from .scripted import scripted_model
from .scripts import random_logits, toy_vocab

_PROMPTS = ["one two three one two", "the name is", "red green blue red green blue red", "very good"]
_SEEDS = range(4)


class Oracle(Drafter):
    """Drafts a known output, with every `wrong_every`-th token wrong."""

    tokens: tuple[int, ...]
    wrong_every: int = 5

    def start(self, context: DraftContext) -> DraftState:
        pairs = enumerate(self.tokens, start=1)
        guesses = [token if index % self.wrong_every else token // 2 for index, token in pairs]
        return _OracleState(guesses, context.sequence.history)


@dataclass
class _OracleState:
    guesses: list[int]
    history: list[int]

    def draft(self, room: DraftRoom) -> list[int]:
        return self.guesses[len(self.history) :][:8]


class _Suite:
    registry: Registry | None = None
    """Set it to test a plugin that is not installed."""

    @property
    def vocab(self) -> Vocab:
        return toy_vocab()

    def options(self) -> dict[str, Any]:
        raise NotImplementedError

    def model(self, **backend: Any) -> Model:
        script = random_logits(self.vocab, memory=1)
        return scripted_model(self.vocab, script, registry=self.registry, **backend)

    def run(self, prompt: str, seed: int, *, n_batch: int = 512, **options: Any) -> Result:
        options = {"max_tokens": 40, "drafter": "none", **self.options(), **options}
        return self.model(n_batch=n_batch).generate(prompt, seed=seed, **options)

    def test_a_seed_repeats(self) -> None:
        for seed in _SEEDS:
            assert self.run(_PROMPTS[0], seed).tokens == self.run(_PROMPTS[0], seed).tokens

    def test_sequences_keep_separate_state(self) -> None:
        options = {"max_tokens": 40, "drafter": "none", **self.options()}
        together = self.model().generate_many(_PROMPTS, seed=1, **options)
        for prompt, result in zip(_PROMPTS, together, strict=True):
            assert not isinstance(result, Error), result
            assert result.tokens == self.run(prompt, 1).tokens

    def test_drafts_give_the_plain_loops_tokens(self) -> None:
        for seed, prompt in enumerate(_PROMPTS):
            plain = self.run(prompt, seed, n_batch=1, drafter="none", fuse=False)
            drafter = self.options().get("drafter") or Oracle(tokens=tuple(plain.tokens))
            assert self.run(prompt, seed, drafter=drafter).tokens == plain.tokens


class SamplerSuite(_Suite):
    sampler: Sampler | str
    """A stage, or a chain that holds it."""

    def options(self) -> dict[str, Any]:
        return {"samplers": self.sampler}

    def test_stays_within_a_mask_and_survives_redraws(self) -> None:
        grammar = Grammar(self.vocab, lambda: _FussyMatcher(self.vocab))
        for seed in _SEEDS:
            result = self.run(_PROMPTS[1], seed, grammar=grammar)
            assert result.text.isascii()
            assert result.tokens == self.run(_PROMPTS[1], seed, grammar=grammar, n_batch=1).tokens


class _FussyMatcher(Matcher):
    """Masks to ASCII, and like a guard refuses some of the tokens that it allowed."""

    def __init__(self, vocab: Vocab) -> None:
        self._mask = mask_of([t for t, piece in enumerate(vocab.pieces) if piece.isascii()], vocab.size)

    def mask(self) -> Mask:
        return self._mask

    def consume(self, token: int) -> bool:
        return allows(self._mask, token) and token % 7 != 3

    def is_accepting(self) -> bool:
        return True


class DrafterSuite(_Suite):
    drafter: Drafter | str

    def options(self) -> dict[str, Any]:
        return {"drafter": self.drafter, "samplers": "top_k:2", "ignore_eos": True, "max_tokens": 120}

    def test_drafts_something_and_is_never_switched_off(self) -> None:
        results = [self.run(prompt, 0, samplers="greedy") for prompt in _PROMPTS]
        assert not any("drafter" in result.notes for result in results), results[0].notes
        assert sum(result.stats.accepted for result in results) > 0


class EngineSuite(_Suite):
    grammar: Any
    valid: Sequence[str]
    invalid: Sequence[str]

    def options(self) -> dict[str, Any]:
        return {"grammar": self.grammar, "samplers": ""}

    def compiled(self) -> Grammar:
        return compile_grammar(self.grammar, self.vocab, registry=self.registry)

    def walk(self, seed: int) -> list[TrackedMatcher]:
        """A copy of the matcher at each step of a random walk."""
        choices, matcher = random.Random(seed), self.compiled().matcher()
        states = [matcher.copy()]
        while len(states) < 12 and not matcher.is_finished():
            allowed = tokens_in(matcher.mask() & ~self.vocab.end_mask).tolist()
            assert matcher.consume(choices.choice(allowed))
            states.append(matcher.copy())
        return states

    def test_language(self) -> None:
        grammar = self.compiled()
        assert [text for text in self.valid if not grammar.accepts(text)] == []
        assert [text for text in self.invalid if grammar.accepts(text)] == []

    def test_every_token_in_the_mask_can_be_consumed(self) -> None:
        for seed in _SEEDS:
            for state in self.walk(seed):
                allowed = tokens_in(state.mask()).tolist()
                assert [token for token in allowed if not state.copy().consume(token)] == []

    def test_a_refused_token_changes_nothing(self) -> None:
        for state in self.walk(0):
            mask = state.mask()
            for token in range(self.vocab.size):
                if not state.validate([token]):
                    assert not state.consume(token)
            assert np.array_equal(state.mask(), mask)

    def test_rollback_restores_each_state(self) -> None:
        for seed in _SEEDS:
            *earlier, matcher = self.walk(seed)
            for state in reversed(earlier):
                matcher.rollback(1)
                assert np.array_equal(matcher.mask(), state.mask())
                assert matcher.is_accepting() == state.is_accepting()

    def test_forced_tokens_can_be_consumed(self) -> None:
        for seed in _SEEDS:
            for state in self.walk(seed):
                assert all(map(state.copy().consume, state.forced_tokens()))

    def test_complete_output_is_in_the_language(self) -> None:
        for seed in _SEEDS:
            result = self.run(_PROMPTS[1], seed)
            assert result.finish_reason == "length" or self.compiled().accepts(result.text)
