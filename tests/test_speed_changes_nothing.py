"""For any chain, grammar, seed and drafter, the tokens are those of the plain loop."""

import json
import random
import re

import jsonschema
import pytest

import tokenloom
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "note": {"type": "array", "items": {"enum": ["red", "green", 42]}, "maxItems": 3},
        "ok": {"type": "boolean"},
    },
    "required": ["name", "ok"],
    "additionalProperties": False,
}
LIST = r"((red|green|[0-9]{2}) is (very good|nice)\.){1,4}"
GRAMMARS = [
    (None, lambda text: True),
    (SCHEMA, lambda text: jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text))),
    (f"llg:regex:{LIST}", re.compile(LIST).fullmatch),
    (
        'root ::= (("red" | "green" | [0-9]{2}) " is " ("very good" | "nice") "."){1,4}',
        re.compile(LIST).fullmatch,
    ),
]
STAGES = [
    "top_k:5",
    "top_p:0.8",
    "min_p:0.1",
    "temperature:1.5",
    "typical:0.9",
    "penalties:1.4",
    "dry:1",
    "xtc:0.5",
    "top_a",
    'ban_phrases:["very good", "e "]',
    "token_healing",
]
DRAFTERS = [
    "auto",
    "longest_match:6:min_bytes=1",
    "ngram_simple:1:m=5",
    "ngram_map:1:m=3",
    "ngram_mod:1:min=1:max=9",
]


class Hostile(tokenloom.Drafter):
    """Mixes the right tokens with wrong ones, ends and lies about forcing, and meddles with its matcher."""

    tokens: tuple[int, ...]

    def start(self, context):
        return HostileState(self.tokens, context)


class HostileState:
    def __init__(self, tokens, context):
        self.tokens, self.context, self.choices = tokens, context, random.Random(0)

    def draft(self, room):
        choices, right = self.choices, self.tokens[len(self.context.sequence.history) :]
        if self.context.lookahead:
            all(map(self.context.lookahead().consume, right))
        draft = [choices.choice([token] * 8 + [VOCAB.eos, choices.randrange(VOCAB.size)]) for token in right]
        return tokenloom.Draft(draft * choices.choice([1, 50]), choices.sample(range(-1, 20), 3))


def outcome(model, prompt, **options):
    try:
        result = model.generate(prompt, **options)
    except tokenloom.GenerationError as error:
        return str(error)
    return result.tokens, result.text, result.finish_reason, result.complete, result.stats.forced


@pytest.mark.parametrize("batch", range(6))
def test_random_requests(batch):
    choices, complete = random.Random(batch), 0
    for _ in range(25):
        grammar, is_valid = choices.choice(GRAMMARS)
        script = random_logits(
            VOCAB, choices.randrange(99), spread=choices.choice([2, 6]), memory=choices.choice([1, 2])
        )
        chain = choices.sample(STAGES, choices.randint(0, 3)) + choices.choice(
            [[], [], ["greedy"], ["mirostat_v2"]]
        )
        options = {
            "grammar": grammar,
            "samplers": chain,
            "seed": choices.randrange(99),
            "max_tokens": choices.choice([7, 60]),
            "stop": choices.choice([None, None, "n "]),
        }
        prompt = choices.choice(["red is nice.green is", '{"name": "ab", "ok": true}'])
        plain = outcome(
            scripted_model(VOCAB, script, n_batch=1), prompt, drafter="none", fuse=False, **options
        )
        tokens = () if isinstance(plain, str) else tuple(plain[0])
        if tokens and plain[3]:
            complete += 1
            assert is_valid(plain[1])
        model = scripted_model(VOCAB, script, n_batch=choices.choice([4, 512]))
        for drafter in (choices.choice(DRAFTERS), Oracle(tokens=tokens), Hostile(tokens=tokens)):
            assert outcome(model, prompt, drafter=drafter, **options) == plain, (options, drafter)
    assert complete >= 3


def test_a_banned_token_is_not_let_in_by_a_draft_and_stages_see_only_accepted_tokens():
    (red,), seen = VOCAB.tokenize(" red"), []

    class Watcher(tokenloom.Sampler):
        def apply(self, candidates):
            pass

        def accept(self, token):
            seen.append(token)

    model = scripted_model(VOCAB, prefers(VOCAB, " red", " blue"))
    drafter = Oracle(tokens=(red,) * 9, wrong_every=99)
    result = model.generate(">", samplers=[Watcher()], logit_bias={red: False}, drafter=drafter, max_tokens=5)
    assert (result.text, result.stats.accepted) == (" blue" * 5, 0)
    assert result.stats.drafted > 0
    assert seen == result.tokens


@pytest.mark.parametrize("drafter", DRAFTERS)
def test_repeated_text_is_the_same_with_drafts(drafter):
    text = "one two three " * 10
    result = scripted_model(VOCAB, writes(VOCAB, text)).generate(">", samplers="greedy", drafter=drafter)
    assert result.tokens == VOCAB.tokenize(text)
    assert result.stats.accepted > 10


def test_on_a_real_model_only_a_near_tie_may_differ(model):
    options = {"samplers": "greedy", "max_tokens": 12, "logprobs": 2}
    plain = model.generate("one two three " * 10, drafter="none", **options)
    drafted = model.generate("one two three " * 10, drafter="longest_match", **options)
    assert drafted.stats.accepted > 0
    same = tokenloom.common_prefix(plain.tokens, drafted.tokens)
    if same < len(plain.tokens):
        best, second = plain.events[same].top
        assert best.logprob - second.logprob < 0.5
