"""The built-in stages, the chain as text, and llama.cpp's flags."""

import math
import subprocess
import sys

import numpy as np
import pytest

import tokenloom
from tokenloom import Candidates, GenerationError, LogitsProcessor, OptionError
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab
from tokenloom.testing.conformance import SamplerSuite
from tokenloom_native import LlamaSampler

VOCAB = toy_vocab()
A, B, C, D = b"ABCD"


def fixed(probs, **backend):
    """A model that always gives A, B, C... these probabilities."""
    logits = np.full(VOCAB.size, -np.inf)
    logits[A : A + len(probs)] = np.log(probs)
    return scripted_model(VOCAB, lambda tokens: logits, **backend)


def after_chain(probs, chain, prompt=">", **options):
    event = fixed(probs).generate(prompt, samplers=chain, max_tokens=1, logprobs=9, **options).events[0]
    return {each.text: math.exp(each.logprob) for each in event.chain_top}


def normalized(**weights):
    return pytest.approx({text: weight / sum(weights.values()) for text, weight in weights.items()}, rel=1e-4)


class TestConformance(SamplerSuite):
    @pytest.fixture(
        autouse=True,
        params=[
            "greedy",
            "top_k,top_p,min_p,temperature",
            "top_p:0.9",
            "min_p:0.01,typical:0.7",
            "top_n_sigma:1,dynatemp:1:range=0.5",
            "penalties:1.5:presence=1,dry:2,xtc:0.5",
            "mirostat",
            "mirostat_v2:3",
            "adaptive_p:0.3",
            'logit_bias:{"97": 9, " the": false}',
        ],
    )
    def each_sampler(self, request):
        self.sampler = request.param


@pytest.mark.parametrize(
    ("chain", "prompt", "expected"),
    [
        ("top_k:2", ">", normalized(A=0.4, B=0.3)),
        ("top_p:0.8", ">", normalized(A=0.4, B=0.3, C=0.2)),
        ("min_p:0.6", ">", normalized(A=0.4, B=0.3)),
        ("temperature:0.5", ">", normalized(A=16, B=9, C=4, D=1)),
        ("temperature:0", ">", normalized(A=1)),
        ("temperature:0.5,top_p:0.8", ">", normalized(A=16, B=9)),
        ("typical:0.45", ">", normalized(B=0.3, C=0.2)),
        ("top_n_sigma:1", ">", normalized(A=0.4, B=0.3)),
        ("xtc:1:threshold=0.15", ">", normalized(C=0.2, D=0.1)),
        ("penalties:2", "A", normalized(A=0.16, B=0.3, C=0.2, D=0.1)),
        ("penalties:frequency=1", "BB", normalized(A=0.4, B=0.3 / math.e**2, C=0.2, D=0.1)),
        ("dry:1:base=2", "CDACD", normalized(A=0.4 / math.e, B=0.3, C=0.2, D=0.1)),
        ('logit_bias:{"65": false, "D": 1}', ">", normalized(B=0.3, C=0.2, D=0.1 * math.e)),
        ("mirostat_v2:0.9", ">", normalized(A=0.4, B=0.3)),
        ("infill", ">", normalized(A=0.4, B=0.3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_stage_by_name(chain, prompt, expected):
    assert after_chain([0.4, 0.3, 0.2, 0.1], chain, prompt) == expected


def test_the_default_chain_equals_llama_cpps():
    script = random_logits(VOCAB, spread=2)
    for token in range(30):
        theirs = Candidates.from_logits(script([token]))
        for name, *arguments in [
            ("top_k", 40),
            ("top_p", 0.95, 0),
            ("min_p", 0.05, 0),
            ("temp_ext", 0.8, 0, 1),
        ]:
            LlamaSampler.named(name, VOCAB.size, *arguments).apply(theirs)
        model = scripted_model(VOCAB, script)
        (event,) = model.generate([token], max_tokens=1, logprobs=40, seed=0).events
        ours = {each.token: math.exp(each.logprob) for each in event.chain_top}
        assert ours == pytest.approx(
            dict(zip(theirs.ids.tolist(), theirs.probs.tolist(), strict=True)), rel=1e-4
        )


def test_the_mask_comes_before_the_chain():
    assert after_chain([0.5, 0.3, 0.2], "top_k:2", grammar="root ::= [BC]") == normalized(B=0.3, C=0.2)


def test_generated_tokens_follow_the_chains_distribution():
    tokens = fixed([0.5, 0.3, 0.15, 0.05]).generate(">", samplers="top_k:3", seed=0, max_tokens=3000).tokens
    expected = 3000 * np.array([0.5, 0.3, 0.15]) / 0.95
    chi_square = ((np.bincount(tokens)[A:] - expected) ** 2 / expected).sum()
    assert chi_square < 13.8  # The 99.9th percentile at 2 degrees of freedom.


def test_infill_never_ends_where_the_grammar_cannot():
    model = fixed([0.1] * 10)
    assert model.generate(">", samplers="infill").text == ""
    assert model.generate(">", samplers="infill", grammar="root ::= [A-J]{2}").text == "AA"


def stages(metadata=None, **options):
    """The planned chain, as each stage's class name and the options that were set."""
    plan = fixed([1], metadata=metadata).plan(**options)
    return [(type(stage).__name__, stage.model_dump(exclude_unset=True)) for stage in plan.samplers]


def test_the_default_order_is_llama_cpps():
    order = ["Penalties", "Dry", "TopNSigma", "TopK", "Typical", "TopP", "MinP", "Xtc", "Temperature"]
    assert [name for name, _ in stages()] == order
    assert stages(sampler_seq="edskypmxt") == stages()
    assert stages(samplers="penalties;dry;top_n_sigma;top-k;typ_p;top_p;min_p;xtc;temperature") == stages()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"samplers": "top_k;temp", "top_k": 5}, [("TopK", {"k": 5}), ("Temperature", {})]),
        (
            {"samplers": "top_k:3", "temperature": 0},
            [("TopK", {"k": 3}), ("Temperature", {"temperature": 0})],
        ),
        ({"samplers": "greedy", "repeat_penalty": 2}, [("Penalties", {"repeat": 2}), ("Greedy", {})]),
        ({"samplers": "top_p", "min_keep": 2}, [("TopP", {"min_keep": 2})]),
        ({"mirostat": 1, "mirostat_tau": 3}, [("Temperature", {}), ("Mirostat", {"tau": 3})]),
        ({"mirostat": 2, "top_k": -1}, [("TopK", {"k": 0}), ("Temperature", {}), ("MirostatV2", {})]),
        (
            {"samplers": "", "logit_bias": ["7-inf", "8+1.5"]},
            [("LogitBias", {"biases": ((7, None), (8, 1.5))})],
        ),
        (
            {"samplers": ' Dry : 0.5 : breakers = [",", ":"] '},
            [("Dry", {"multiplier": 0.5, "breakers": (",", ":")})],
        ),
    ],
)
def test_flags_fill_in_the_chain(options, expected):
    assert stages(**options) == expected


@pytest.mark.parametrize(
    ("alias", "stage"),
    {
        "topk": "TopK", "Top-K": "TopK", "nucleus": "TopP", "TOPP": "TopP", "minp": "MinP", "typ": "Typical",
        "typp": "Typical", "typ-p": "Typical", "topnsigma": "TopNSigma", "adaptivep": "AdaptiveP",
    }.items(),
)  # fmt: skip
def test_llamas_other_names_work_in_requests_and_files(alias, stage):
    assert stages(samplers=alias) == stages({"general.sampling.sequence": alias}) == [(stage, {})]


def test_a_files_unusable_defaults_are_left_out_with_one_warning_each(caplog):
    carried = {"sequence": "adaptive_p;tfs_z;penalties;top_k", "penalty_last_n": "-1", "top_k": "3"}
    metadata = {f"general.sampling.{name}": value for name, value in carried.items()}
    for _ in range(2):
        assert stages(metadata) == [("Penalties", {}), ("TopK", {"k": 3}), ("AdaptiveP", {})]
    first, second = caplog.messages
    assert "'tfs_z'" in first
    assert "general.sampling.penalty_last_n" in second


def test_a_top_k_of_minus_one_is_off_in_a_file_and_in_a_request():
    in_file = {"general.sampling.sequence": "top_k", "general.sampling.top_k": "-1"}
    assert stages(in_file) == stages(samplers="top_k", top_k=-1) == [("TopK", {"k": 0})]


def test_a_ggufs_defaults_yield_to_the_request(tiny_model):
    carried = {"sequence": "top_k;temperature", "top_k": 7, "temp": 0.25}
    with tokenloom.load(
        tiny_model("llama", {f"general.sampling.{k}": v for k, v in carried.items()})
    ) as model:
        metadata = model.metadata
    assert stages(metadata) == [("TopK", {"k": 7}), ("Temperature", {"temperature": 0.25})]
    assert stages(metadata, top_k=2)[0] == stages(metadata, samplers="top_k:2")[0] == ("TopK", {"k": 2})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"samplers": "top_kk"}, "did you mean 'top_k'"),
        ({"samplers": "top_p:1.5"}, "top_p: p: .*less than or equal to 1"),
        ({"samplers": "top_k:many"}, "top_k: k: .*integer"),
        ({"samplers": "temperature:nan"}, "finite"),
        ({"samplers": "dry:multiplyer=1"}, "did you mean 'multiplier'"),
        ({"samplers": "dry:1:2"}, "only the first option"),
        ({"samplers": "top_k:1:k=2"}, "k is given twice"),
        ({"samplers": "greedy:1"}, "takes no options"),
        ({"samplers": 'dry:breakers=["a'}, "malformed JSON at character 14"),
        ({"samplers": "top_k top_p"}, "expected ':' or ','"),
        ({"samplers": "greedy," * 300}, "limit of 256"),
        ({"samplers": "mirostat,top_k"}, "mirostat picks the token"),
        ({"samplers": [len]}, "LogitsProcessor"),
        ({"samplers": "top_k:3", "top_k": 4}, "top_k is given in samplers too"),
        ({"repeat_penalty": 0}, "repeat_penalty: .*greater than"),
        ({"logit_bias": {10**6: 1}}, "logit_bias: bad token id 1000000"),
        ({"logit_bias": ["what"]}, r"TOKEN\+BIAS"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_chains(options, cause):
    with pytest.raises(tokenloom.Error, match=cause):
        fixed([1]).generate(">", max_tokens=1, **options)


def test_a_stage_made_in_python_checks_its_options():
    class Scale(tokenloom.Sampler):
        by: int

    with pytest.raises(OptionError, match="by: "):
        Scale(by="x")


class Faulty(tokenloom.Sampler):
    fault: str

    def apply(self, candidates):
        match self.fault:
            case "raise":
                raise ZeroDivisionError("boom")
            case "nan":
                candidates.logits[0] = np.nan
            case "empty":
                candidates.logits[:] = -np.inf
            case "select":
                candidates.selected = 10**6


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "ZeroDivisionError: boom"),
        ("nan", "NaN"),
        ("empty", "every candidate"),
        ("select", "no candidate"),
    ],
)
def test_a_faulty_stage_fails_its_request_alone(fault, cause):
    requests = [">", {"prompt": ">", "samplers": [Faulty(fault=fault)]}, ">"]
    before, failed, after = fixed([1]).generate_many(requests, max_tokens=3)
    assert (before.text, after.text) == ("AAA", "AAA")
    assert isinstance(failed, GenerationError)
    assert "Faulty" in str(failed) and cause in str(failed)


def test_a_logits_processor_sees_all_tokens_and_cannot_unmask():
    seen = []

    def prefer_last_letters(token_ids, logits):
        seen.append(bytes(token_ids.tolist()))
        return np.arange(len(logits))

    model = scripted_model(VOCAB, prefers(VOCAB, "a"))
    chain = [LogitsProcessor(prefer_last_letters), "greedy"]
    assert model.generate(">", samplers=chain, grammar='root ::= [p-r] "-" [x-z]').text == "r-z"
    assert seen == [b">", b">r", b">r-"]


@pytest.mark.parametrize("grammar", ['root ::= "very good" [.!]', "llg:regex:very good[.!]"])
@pytest.mark.parametrize("search", [None, "best_of:2", "vote:2"])
def test_a_processors_ban_on_a_forced_token_works_as_a_bias_does(grammar, search):
    (very,) = VOCAB.tokenize("very")

    def ban(token_ids, logits):
        logits[very] = -np.inf
        return logits

    model = scripted_model(VOCAB, random_logits(VOCAB))
    options = {"grammar": grammar, "search": search, "seed": 1}
    result = model.generate(">", samplers=[LogitsProcessor(ban), "greedy"], **options)
    assert result.tokens == model.generate(">", samplers="greedy", logit_bias={very: False}, **options).tokens
    assert very not in result.tokens and result.text[:-1] == "very good"


def test_a_processor_sees_forced_positions_with_their_logits_and_costs_no_pass():
    script, seen = random_logits(VOCAB), []

    def watch(token_ids, logits):
        allowed = np.isfinite(logits)
        assert np.array_equal(logits[allowed], script(token_ids.tolist())[allowed])
        seen.append(len(token_ids))
        return logits

    options = {"grammar": 'root ::= "the name is " [a-z] " and the note is " [a-z] "!"', "seed": 1}
    plain = scripted_model(VOCAB, script).generate(">", samplers="", **options)
    result = scripted_model(VOCAB, script).generate(">", samplers=[LogitsProcessor(watch)], **options)
    assert result.tokens == plain.tokens and result.stats.forced == plain.stats.forced > 5
    assert seen == list(range(1, len(plain.tokens) + 1))
    assert result.stats.passes <= plain.stats.passes + 1


def test_a_plain_processor_imports_no_torch():
    program = """
import sys, tokenloom
from tokenloom.testing import prefers, scripted_model, toy_vocab
model = scripted_model(vocab := toy_vocab(), prefers(vocab, "a"))
model.generate(">", samplers=[tokenloom.LogitsProcessor(lambda _, logits: logits)], max_tokens=2)
sys.exit("torch" in sys.modules or "transformers" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_logprobs_before_and_after_the_chain():
    result = fixed([0.5, 0.3, 0.2]).generate(">", grammar='root ::= [BC] "!"', samplers="greedy", logprobs=2)
    chosen, forced = result.events
    assert [(each.text, round(math.exp(each.logprob), 4)) for each in chosen.top] == [("A", 0.5), ("B", 0.3)]
    assert (math.exp(chosen.logprob), chosen.chain_logprob, chosen.allowed_mass) == pytest.approx(
        (0.3, 0, 0.5)
    )
    assert (forced.origin, forced.logprob, forced.top) == ("forced", None, None)


def test_a_trace_shows_each_stage_in_the_requested_order():
    options = {"grammar": "root ::= [B-D]", "samplers": "dry:0.8,xtc:1:threshold=0.3,temperature", "seed": 0}
    model = fixed([0.4, 0.3, 0.2, 0.1])
    (event,) = model.generate(">", trace=True, **options).events
    assert [
        (cut.stage, cut.before, cut.after, [each.text for each in cut.removed]) for cut in event.trace
    ] == [
        ("grammar", 4, 3, ["A"]),
        ("dry", 3, 3, []),
        ("xtc", 3, 2, ["B"]),
        ("temperature", 2, 2, []),
    ]
    assert [cut.removed_mass for cut in event.trace] == pytest.approx([0.4, 0, 0.5, 0])
    assert [event.token] == model.generate(">", **options).tokens
