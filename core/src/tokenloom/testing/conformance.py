"""pytest suites that any plugin should pass. Subclass one in a test file and set its attributes:

class TestTopA(SamplerSuite):
    sampler = TopA(a=0.5)
"""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..api.drafter import DraftContext, Drafter, DraftRoom, DraftState
from ..api.errors import Error
from ..api.masks import Mask, allows, mask_of, tokens_in
from ..api.matcher import Grammar, Matcher, TrackedMatcher
from ..api.results import Result
from ..api.sampler import Sampler, SequenceContext
from ..api.vocab import Vocab
from ..model import Model
from ..request.grammar import compile_grammar
from ..request.planning import parse_samplers
from ..request.registry import Registry
from .expecting import expect, expect_right_spelling
from .scripted import scripted_model
from .scripts import random_logits, toy_vocab, writes
from .search_suite import SearchSuite as SearchSuite
from .stage_checks import StageChecks

_PROMPTS = ["one two three one two", "the name is", "red green blue red green blue red", "very good"]
_SEEDS = range(4)
_PASSAGE = "the name is red and the note is very good. one two three, a green one and a blue one: yes or no? "
_WHOLE_MASK = "mask() must hold every token that valid text can go on with: see `vocab.prefixes_of`"
_OWN_STATE = "keep state in a new object for each sequence, not on the class, its options or the module"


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
            first, second = self.run(_PROMPTS[0], seed), self.run(_PROMPTS[0], seed)
            _expect_same(first, second, "from the same seed", f"draw from context.seed, and {_OWN_STATE}")

    def test_sequences_keep_separate_state(self) -> None:
        options = {"max_tokens": 40, "drafter": "none", **self.options()}
        together = self.model().generate_many(_PROMPTS, seed=1, **options)
        for prompt, result in zip(_PROMPTS, together, strict=True):
            if isinstance(result, Error):
                raise result
            _expect_same(self.run(prompt, 1), result, "alone and in a batch", _OWN_STATE)

    def test_drafts_give_the_plain_loops_tokens(self) -> None:
        for seed, prompt in enumerate(_PROMPTS):
            plain = self.run(prompt, seed, n_batch=1, drafter="none", fuse=False)
            drafter = self.options().get("drafter") or Oracle(tokens=tuple(plain.tokens))
            _expect_same(
                plain,
                self.run(prompt, seed, drafter=drafter),
                "with and without drafts and fused cuts",
                "only read context.history, rely on no order of the candidates, and let neither validate() "
                "nor a copy change the original",
            )


def _expect_same(first: Result, second: Result, when: str, mend: str) -> None:
    expect(
        first.tokens == second.tokens, f"the same tokens {when}, not {first.text!r} and {second.text!r}", mend
    )


class SamplerSuite(_Suite):
    """Tests a sampler. It also finds candidates that are indexed by position in place of id, state that
    `apply` changes with no `copy`, and a shallow `copy`.
    """

    sampler: Sampler | str
    """A stage, or a chain that holds it."""

    def options(self) -> dict[str, Any]:
        return {"samplers": self.sampler}

    def test_methods_are_spelt_right(self) -> None:
        for checks in self._stage_checks():
            checks.spelling()

    def test_the_order_of_candidates_makes_no_difference(self) -> None:
        for checks in self._stage_checks():
            checks.order()

    def test_its_state_can_be_restored(self) -> None:
        for checks in self._stage_checks():
            checks.restoring()

    def test_stays_within_a_mask_and_survives_redraws(self) -> None:
        grammar = Grammar(self.vocab, lambda: _FussyMatcher(self.vocab))
        for seed in _SEEDS:
            result = self.run(_PROMPTS[1], seed, grammar=grammar)
            expect(
                result.text.isascii(),
                f"only the ASCII that the grammar allows, not {result.text!r}",
                "a wrapper's mask() and consume() must ask the matcher that it was given",
            )
            plain = self.run(_PROMPTS[1], seed, grammar=grammar, n_batch=1)
            _expect_same(plain, result, "at any batch size", _OWN_STATE)

    def _stage_checks(self) -> list[StageChecks]:
        stages = parse_samplers(self.options()["samplers"], self.model().registry)
        return [
            StageChecks(stage, self.vocab, prompt, seed)
            for stage in stages
            for seed, prompt in enumerate(_PROMPTS)
        ]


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
    """Tests that a drafter drafts something, never raises, and changes no token."""

    drafter: Drafter | str
    text: str | None = None
    """Output that the drafter can guess a part of. Without it, the model repeats its prompt."""
    prompt: str | None = None

    def options(self) -> dict[str, Any]:
        return {"drafter": self.drafter, "samplers": "top_k:2", "ignore_eos": True, "max_tokens": 120}

    def test_methods_are_spelt_right(self) -> None:
        model = self.model()
        drafter = model.plan(**self.options()).drafter
        sequence = SequenceContext(self.vocab, self.vocab.tokenize(_PROMPTS[0]), [], 0, 40)
        if drafter is not None:
            expect_right_spelling(drafter, ["start"], base=Drafter)
            state = drafter.start(DraftContext(model, sequence, None, {}, {}))
            expect_right_spelling(state, ["draft", "observe", "rewind", "read_hidden"])

    def test_drafts_something_and_is_never_switched_off(self) -> None:
        prompt, text = self.prompt or _PASSAGE * 2, self.text or _PASSAGE * 3
        model = scripted_model(self.vocab, writes(self.vocab, text, after=prompt), registry=self.registry)
        results = [self.run(each, 0, samplers="greedy") for each in _PROMPTS]
        results.append(model.generate(prompt, seed=0, **{**self.options(), "samplers": "greedy"}))
        for result in results:
            expect(
                "drafter" not in result.notes,
                f"the drafter to stay on, but {result.notes.get('drafter')}",
                "return token ids from draft(room), or an empty list where there is nothing to guess",
            )
        if not any(result.stats.accepted for result in results):
            expect(
                self.text is None,
                f"a draft to be accepted while the model writes {text!r:.80}",
                "draft what follows the prompt and context.sequence.history, from the very next token",
            )
            # It may be right, and have had nothing to go on.
            warnings.warn("no draft was accepted: set `text` to output that it can guess", stacklevel=1)


class EngineSuite(_Suite):
    """Tests an engine on a `grammar`, with `valid` and `invalid` texts.

    It finds a mask that leaves out valid text or holds a token that `consume` refuses, wrong forced tokens, a
    shallow `copy`, and a `rollback` that does not restore.
    """

    grammar: Any
    valid: Sequence[str]
    invalid: Sequence[str]

    def options(self) -> dict[str, Any]:
        return {"grammar": self.grammar, "samplers": ""}

    def compiled(self) -> Grammar:
        if isinstance(self.grammar, Grammar):
            return self.grammar
        return compile_grammar(self.grammar, self.vocab, registry=self.registry)

    def walk(self, seed: int) -> list[TrackedMatcher]:
        """A copy of the matcher at each step of a random walk."""
        choices, matcher = random.Random(seed), self.compiled().matcher()
        states = [matcher.copy()]
        while len(states) < 12 and not matcher.is_finished():
            allowed = tokens_in(matcher.mask() & ~self.vocab.end_mask).tolist()
            expect(allowed, f"a way on {_place(matcher)}, but the mask is empty", _WHOLE_MASK)
            self._expect_consumed(matcher, choices.choice(allowed))
            states.append(matcher.copy())
        return states

    def test_methods_are_spelt_right(self) -> None:
        known = ["forced_tokens", "validate", "rollback", "copy", "held", "retreat"]
        expect_right_spelling(self.compiled().new_matcher(), known, base=Matcher)

    def test_language(self) -> None:
        grammar = self.compiled()
        refused = [text for text in self.valid if not grammar.accepts(text)]
        mend = "consume() must take a token exactly if valid text can go on with it, and is_accepting() "
        mend += "be true exactly at the end of valid text"
        expect(not refused, f"the grammar to accept {refused}", mend)
        taken = [text for text in self.invalid if grammar.accepts(text)]
        expect(not taken, f"the grammar to refuse {taken}", mend)

    def test_masks_leave_out_no_valid_text(self) -> None:
        vocab = self.vocab
        is_data = self.compiled().parse is not None
        # Around a value, a grammar may read blanks that it does not let the model write.
        for text in [text for text in self.valid if not is_data or text == text.strip()]:
            matcher, rest = self.compiled().matcher(), text.encode()
            while rest:
                fitting, mask, forced = vocab.prefixes_of(rest), matcher.mask(), matcher.inner.forced_tokens()
                spelt = vocab.detokenize(forced)
                expect(
                    rest.startswith(spelt),
                    f"{text!r} to be possible, but {spelt!r} is forced {_place(matcher)}",
                    "forced_tokens() may give only what every valid text goes on with",
                )
                # Where text is forced, its usual spelling is enough.
                missing = [vocab.pieces[token] for token in forced[:1] or fitting if not allows(mask, token)]
                expect(
                    not missing, f"the mask {_place(matcher)} to hold {missing}, for {text!r}", _WHOLE_MASK
                )
                self._expect_consumed(matcher, token := (forced or fitting)[0])
                rest = rest[len(vocab.pieces[token]) :]

    def test_every_token_in_the_mask_can_be_consumed(self) -> None:
        for seed in _SEEDS:
            for state in self.walk(seed):
                for token in tokens_in(state.mask()).tolist():
                    self._expect_consumed(state.copy(), token)

    def test_a_copy_shares_no_state(self) -> None:
        for text in self.valid:
            matcher = self.compiled().matcher()
            for token in self.vocab.tokenize(text):
                before = _view(matcher)
                matcher.copy().consume(token)
                expect(
                    _view(matcher) == before,
                    f"a matcher to stay as it is {_place(matcher)} while its copy goes on",
                    "copy each list, dict or set that consume() changes, or leave copy() out",
                )
                matcher.consume(token)

    def test_a_refused_token_changes_nothing(self) -> None:
        for state in self.walk(0):
            before = _view(state)
            for token in range(self.vocab.size):
                expect(
                    state.validate([token]) or not state.consume(token),
                    f"consume() to refuse {self.vocab.pieces[token]!r}, as validate() does",
                    "make the two agree, or leave validate() out",
                )
            expect(
                _view(state) == before,
                f"the same mask {_place(state)} once tokens were refused or validated",
                "change the state only when consume() is sure to return True",
            )

    def test_rollback_restores_each_state(self) -> None:
        for seed in _SEEDS:
            *earlier, matcher = self.walk(seed)
            for state in reversed(earlier):
                matcher.rollback(1)
                expect(
                    _view(matcher) == _view(state),
                    f"rollback(1) to bring back the mask and is_accepting() {_place(state)}",
                    "undo all that consume() did, and drop any cached mask; or leave rollback() out",
                )

    def test_forced_tokens_can_be_consumed(self) -> None:
        for seed in _SEEDS:
            for state in self.walk(seed):
                forced = state.forced_tokens()
                expect(
                    all(map(state.copy().consume, forced)),
                    f"consume() to take the forced {self.vocab.detokenize(forced)!r} {_place(state)}",
                    "forced_tokens() may give only what every valid text goes on with",
                )

    def test_complete_output_is_in_the_language(self) -> None:
        for seed in _SEEDS:
            result = self.run(_PROMPTS[1], seed)
            expect(
                result.finish_reason == "length" or self.compiled().accepts(result.text),
                f"the grammar to accept its own output {result.text!r}",
                "consume() must judge a token's bytes, however the text is split into tokens",
            )

    def _expect_consumed(self, matcher: TrackedMatcher, token: int) -> None:
        if not matcher.consume(token):
            expect(
                False,
                f"consume() to take {self.vocab.pieces[token]!r}, which is in the mask {_place(matcher)}",
                "build the mask by the rule that consume() follows",
            )


def _view(matcher: TrackedMatcher) -> tuple[bytes, bool]:
    """From the engine's own matcher, since the one around it keeps the last mask."""
    return matcher.inner.mask().tobytes(), matcher.is_accepting()


def _place(matcher: TrackedMatcher) -> str:
    return f"after {matcher.vocab.detokenize(matcher.tokens)!r}" if matcher.tokens else "at the start"
