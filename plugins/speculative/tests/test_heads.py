"""MTP and EAGLE3 drafters, on tiny real models whose heads are right by construction."""

import pytest
from counting_models import FIRST, write_eagle3_head, write_target, write_with_mtp_head

import tokenloom
from tokenloom_speculative import Eagle3

PROMPT = [FIRST + 5, FIRST, FIRST + 1]
OPTIONS = {"temperature": 0, "max_tokens": 41}
COUNTED = list(range(FIRST + 2, FIRST + 43))


@pytest.fixture(params=["mtp", "eagle3"])
def headed(request, tmp_path):
    def load(wrong_every=0, **options):
        if request.param == "mtp":
            path, drafter = write_with_mtp_head(tmp_path / "m.gguf", wrong_every), "mtp"
        else:
            path = write_target(tmp_path / "m.gguf")
            drafter = Eagle3(head=write_eagle3_head(tmp_path / "h.gguf", wrong_every))
        return tokenloom.load(path, n_threads=1, **options), drafter

    return load


@pytest.mark.parametrize("options", [{}, {"n_batch": 8}], ids=str)
@pytest.mark.parametrize("prompt", [PROMPT, PROMPT * 50, PROMPT[-1:]], ids=len)
def test_a_right_head_gives_four_tokens_a_pass(headed, options, prompt):
    model, drafter = headed(**options)
    for start in ([], [], [FIRST + 9]):
        result = model.generate([*start, *prompt], drafter=drafter, **OPTIONS)
        assert result.tokens == COUNTED
        # A prompt that is all in the cache gives no state to start from.
        assert result.stats.passes <= 11
        assert result.stats.accepted == result.stats.drafted


def test_a_head_recovers_after_its_mistakes(headed):
    model, drafter = headed(wrong_every=7)
    result = model.generate(PROMPT, drafter=drafter, **OPTIONS)
    assert result.tokens == COUNTED
    assert 20 <= result.stats.accepted < result.stats.drafted


@pytest.mark.parametrize(
    "options",
    [
        {"grammar": 'root ::= ([#-Z]{5} "abc")+'},
        {"ban_phrases": ["123", "BC"], "ignore_eos": True},
        {"temperature": 6, "top_k": 3, "seed": 1, "ignore_eos": True},
    ],
    ids=["grammar", "rewinds", "sampling"],
)
def test_heads_change_no_token(headed, options):
    model, drafter = headed()
    result = model.generate(PROMPT, drafter=drafter, **OPTIONS | options)
    assert result.tokens == model.generate(PROMPT, drafter="none", **OPTIONS | options).tokens
    assert result.stats.accepted > 0
    assert "drafter" not in result.notes


def test_sequences_share_a_head_and_its_small_cache(headed):
    model, drafter = headed(n_parallel=3, n_ctx=256)
    prompts = [[*PROMPT * 40, FIRST + start] for start in range(7)]
    for start, result in enumerate(model.generate_many(prompts, drafter=drafter, **OPTIONS)):
        assert result.tokens == [token + start - 1 for token in COUNTED]
        assert result.stats.accepted >= 25


@pytest.mark.parametrize(("wrong_every", "least", "most"), [(0, 40, 90), (1, 0, 25)])
def test_auto_asks_the_head_only_while_it_pays(tmp_path, monkeypatch, wrong_every, least, most):
    model = tokenloom.load(write_with_mtp_head(tmp_path / "m.gguf", wrong_every), n_threads=1)
    clock, decode = (
        type("Clock", (), {"now": 0.0, "perf_counter": lambda self: self.now})(),
        model.backend.decode,
    )

    def timed(tokens, *rest):
        clock.now += 0.8 + 0.2 * len(tokens)
        return decode(tokens, *rest)

    monkeypatch.setattr(model.backend, "decode", timed)
    monkeypatch.setattr("tokenloom.loop.scheduler.time", clock)
    assert least <= model.generate(PROMPT, temperature=0, max_tokens=90).stats.drafted <= most


def test_a_head_that_cannot_be_used_is_refused_by_its_cause(tmp_path, tiny_model):
    target, head = write_target(tmp_path / "m.gguf"), write_eagle3_head(tmp_path / "h.gguf")
    cases = [
        (target, {}, "mtp", "has no MTP head"),
        (write_with_mtp_head(tmp_path / "bare.gguf", has_head=False), {}, "mtp", "has no MTP head"),
        (write_with_mtp_head(tmp_path / "full.gguf"), {"load_mtp": False}, "mtp", "load_mtp"),
        (target, {}, f'eagle3:"{target}"', "is no EAGLE3 head"),
        (target, {}, 'eagle3:"absent.gguf"', "cannot read"),
        (
            target,
            {},
            Eagle3(head=write_eagle3_head(tmp_path / "deep.gguf", layers=(0, 1, 3))),
            "another model",
        ),
        (tiny_model("llama"), {}, Eagle3(head=head), "another model"),
        (tiny_model("gemma2"), {}, Eagle3(head=head), "no hidden states for the architecture 'gemma2'"),
    ]
    for path, options, drafter, cause in cases:
        with tokenloom.load(path, n_threads=1, **options) as model:
            with pytest.raises(tokenloom.OptionError, match=cause):
                model.generate(PROMPT, drafter=drafter)
            assert "drafter" not in model.generate(PROMPT, max_tokens=3).notes
