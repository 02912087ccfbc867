"""The pytest suite for searches. Subclass it in a test file and set `search`."""

import asyncio
from typing import Any

from ..api.errors import Error
from ..api.masks import Mask, mask_of
from ..api.matcher import Grammar, Matcher
from ..api.results import Result
from ..api.search import Search
from ..api.vocab import Vocab
from ..model import Model
from ..request.registry import Registry
from .scripted import scripted_model
from .scripts import random_logits, toy_vocab

_PROMPTS = ["one two three", "the name is", "very good"]
_FORM = ["xyz", "=", "=", "0123", "0123", ";", "ab"]


class _Form(Matcher):
    """One character from each string of `_FORM`, so that choices and forced tokens alternate."""

    def __init__(self, vocab: Vocab) -> None:
        self._size, self._places = vocab.size, [list(place.encode()) for place in [*_FORM, ""]]

    def mask(self) -> Mask:
        return mask_of(self._places[0], self._size)

    def consume(self, token: int) -> bool:
        fits = token in self._places[0]
        del self._places[:fits]
        return fits

    def is_accepting(self) -> bool:
        return len(self._places) == 1


class SearchSuite:
    """Tests that a search's winner is valid, that a seed repeats, that few slots or a recurrent cache change
    nothing, that a stream adds up to the result, and that cancelling frees every branch.
    """

    search: Search | str
    registry: Registry | None = None
    """Set it to test a plugin that is not installed."""

    def model(self, **backend: Any) -> Model:
        vocab = toy_vocab()
        return scripted_model(vocab, random_logits(vocab, spread=1), registry=self.registry, **backend)

    def options(self) -> dict[str, Any]:
        grammar: Grammar = Grammar(toy_vocab(), lambda: _Form(toy_vocab()))
        return {"search": self.search, "grammar": grammar, "max_tokens": 40, "seed": 1}

    def run(self, prompt: str = _PROMPTS[0], **backend: Any) -> Result:
        result: Result = self.model(**backend).generate(prompt, **self.options())
        return result

    def test_the_winner_suits_the_grammar_and_is_a_candidate(self) -> None:
        for prompt in _PROMPTS:
            result = self.run(prompt)
            assert result.complete and self.options()["grammar"].accepts(result.text)
            assert result.text in [each["text"] for each in result.notes["search"]["candidates"]]

    def test_a_seed_repeats(self) -> None:
        assert self.run().notes == self.run().notes

    def test_a_small_or_recurrent_cache_gives_the_same_text(self) -> None:
        text = self.run(n_slots=16).text
        for backend in ({"n_slots": 1}, {"n_batch": 2}, {"n_ctx": 96}, {"trim_obstacle": "recurrent"}):
            assert self.run(**backend).text == text, backend

    def test_requests_keep_separate_state(self) -> None:
        for prompt, result in zip(
            _PROMPTS, self.model().generate_many(_PROMPTS, **self.options()), strict=True
        ):
            assert not isinstance(result, Error), result
            assert result.text == self.run(prompt).text

    def test_a_stream_adds_up_to_the_result(self) -> None:
        stream = self.model().stream(_PROMPTS[0], **self.options())
        events = list(stream)
        assert "".join(event.text for event in events) == stream.result.text == self.run().text
        assert [event.token for event in events] == stream.result.tokens

    def test_a_limit_leaves_the_output_incomplete(self) -> None:
        for limit in (0, 1, 4):
            result = self.model().generate(_PROMPTS[0], **{**self.options(), "max_tokens": limit})
            assert not result.complete and len(result.tokens) <= limit

    def test_cancelling_frees_every_branch(self) -> None:
        model = self.model(n_slots=2)

        async def cancel() -> None:
            stream = await model.astream(_PROMPTS[0], **self.options())
            await stream.read()
            stream.close()

        asyncio.run(cancel())
        assert model.generate(_PROMPTS[1], max_tokens=1).stats.prompt_tokens
        assert model.activity == (0, 0)
