"""Engines x samplers x drafters x reasoning budgets x triggers x batching, on scripted logits.

Each request runs in the plain loop: alone, one token a pass, with no draft and no fused cut. Every faster
way must give the same outcome, and `re` or python-jsonschema judges what claims to be complete.
"""

import json
import random
import re
from collections import Counter
from itertools import product

import jsonschema
import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab
from tokenloom.testing.conformance import Oracle

TRIGGER, START, END = "@@", "<think>", "</think>"
# Some tokens reach across the edge of the trigger or of a marker.
VOCAB = tokenloom.Vocab.from_pieces(
    [*toy_vocab().pieces[256:-2], TRIGGER, "@red", '@{"', "@x", START, END, ">red"], controls=["<|tool|>"]
)
EAGER = [VOCAB.eos, *(VOCAB.tokenize(text)[0] for text in ("@", TRIGGER, "@red", '@{"', "@x", START, END))]

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 3},
        "note": {"type": "array", "items": {"enum": ["red", "green", 42]}, "maxItems": 3},
        "ok": {"type": "boolean"},
    },
    "required": ["name", "ok"],
    "additionalProperties": False,
}
GUARDED = {"type": "array", "items": {"enum": ["red", "green", 42]}, "minItems": 3, "uniqueItems": True}
LIST = r"((red|green|[0-9]{2}) is (very good|nice)\.){1,2}"
GBNF = 'root ::= (("red" | "green" | [0-9]{2}) " is " ("very good" | "nice") "."){1,2}'
LARK = 'start: line line?\nline: ("red" | "green" | /[0-9]{2}/) " is " ("very good" | "nice") "."'
# Each with what judges it: a schema or a pattern.
GRAMMARS = {
    "none": (None, None),
    "llg regex": (f"llg:regex:{LIST}", LIST),
    "llg lark": (f"llg:lark:{LARK}", LIST),
    "llg schema": (SCHEMA, SCHEMA),
    "llg guarded": (GUARDED, GUARDED),
    "gbnf": (GBNF, LIST),
    "gbnf llama": (f"gbnf:llama:{GBNF}", LIST),
    "gbnf schema": (f"gbnf:json_schema:{json.dumps(SCHEMA)}", SCHEMA),
    "gbnf guarded": (f"gbnf:json_schema:{json.dumps(GUARDED)}", GUARDED),
}
BUDGETS = [None, 0, 5]
BANNED = ["is very good", "green is nice", '"ok": true', "42,", "@@@", "no "]
STAGES = [
    *("top_k:5", "top_p:0.8", "min_p:0.1", "temperature:1.5", "typical:0.9", "top_n_sigma:2", "top_a"),
    *("penalties:1.4", "dry:1", "xtc:0.5", "no_repeat_ngram:4", "token_healing"),
]
LAST_STAGES = [[], [], ["greedy"], ["mirostat_v2"], ["adaptive_p:0.4"]]
DRAFTERS = [
    *("auto", "longest_match:6:min_bytes=1", "ngram_simple:1:m=5", "ngram_map:1:m=3"),
    *("ngram_mod:1:min=1:max=9", "draft_model", "oracle", "hostile"),
]
PROMPTS = ["red is nice.green is", 'red is nice.{"name": "ab", "ok": true}']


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


def eager_script(seed, memory):
    """Random logits that often lead to a marker, a trigger or the end."""
    plain = random_logits(VOCAB, seed, spread=3, memory=memory)

    def script(tokens):
        logits = plain(tokens)
        logits[EAGER] += 3
        return logits

    return script


def random_request(choices, grammar, budget, lazy):
    request = {
        "prompt": choices.choice(PROMPTS),
        "grammar": grammar,
        "samplers": choices.sample(STAGES, choices.randint(0, 3)) + choices.choice(LAST_STAGES),
        "seed": choices.randrange(2**32),
        "max_tokens": choices.choice([9, 70, 70, 70]),
        "stop": choices.choice([None, None, None, "n "]),
    }
    if choices.random() < 0.4:
        request["ban_phrases"] = BANNED
    if budget is not None:
        request["prompt"] += choices.choice([START, START, ""])
        request |= {"reasoning_budget": budget, "reasoning_budget_message": choices.choice(["", " ok"])}
    if lazy and grammar is not None:
        request |= {"grammar_triggers": [TRIGGER], "grammar_after_trigger": True}
    return request


def with_drafter(request, name, plain, script):
    tokens = () if isinstance(plain, tokenloom.Error) else tuple(plain.tokens)
    if name == "draft_model":
        return {**request, "draft_model": scripted_model(VOCAB, script)}
    made = {"oracle": Oracle(tokens=tokens), "hostile": Hostile(tokens=tokens)}
    return {**request, "drafter": made.get(name, name)}


def outcome(result):
    if isinstance(result, tokenloom.Error):
        return str(result)
    fields = result.model_dump(include={"tokens", "text", "channels", "finish_reason", "complete", "value"})
    return fields | {"forced": result.stats.forced, "thoughts": result.notes.get("reasoning_budget")}


def attempt(model, request, *, streamed=False):
    try:
        if not streamed:
            return model.generate(**request)
        stream = model.stream(**request)
        assert "".join(event.text for event in stream) == stream.result.text
        return stream.result
    except tokenloom.GenerationError as error:
        return error


def judge(request, result, rule):
    """Checks the plain loop's result by other means than the product's, and names what it showed."""
    if isinstance(result, tokenloom.Error):
        return ["error"]
    shown, text = ["rewound"] * bool(result.stats.rewinds), result.text
    assert len(result.tokens) <= request["max_tokens"]
    assert not request["stop"] or request["stop"] not in text
    for block in result.notes.get("reasoning_budget", {}).get("blocks", ()):
        # A character that is open when the budget ends may take three more tokens.
        assert block["tokens"] <= request["reasoning_budget"] + 3
        shown.append(f"thoughts ended by {block['ended_by']}")
    if "ban_phrases" in request:
        assert not any(phrase in text for phrase in BANNED)
    if rule is None or not result.complete:
        assert result.value is None
        return [*shown, "complete"] if result.complete else shown
    if "grammar_triggers" in request:
        _, triggered, text = text.partition(TRIGGER)
        if not triggered:
            return shown
        shown.append("triggered")
    if isinstance(rule, str):
        assert re.fullmatch(rule, text)
    else:
        jsonschema.validate(json.loads(text), rule)
        assert result.value == json.loads(text)
    return [*shown, "complete"]


@pytest.mark.parametrize("name", GRAMMARS)
def test_every_faster_way_gives_the_plain_loops_valid_result(name):
    choices, seen = random.Random(name), Counter()
    grammar, rule = GRAMMARS[name]
    for memory in (2, None):
        script = eager_script(choices.randrange(99), memory)
        requests = [random_request(choices, grammar, *cell) for cell in product(BUDGETS, (False, True) * 2)]
        # Strangers share the batches.
        others = [choices.choice(list(GRAMMARS.values())) for _ in range(2)]
        requests += [random_request(choices, other, 5, False) for other, _ in others]
        rules = [rule] * (len(requests) - 2) + [other for _, other in others]
        plain = []
        for request, own_rule in zip(requests, rules, strict=True):
            model = scripted_model(VOCAB, script, n_batch=1, n_slots=1)
            plain.append(attempt(model, {**request, "drafter": "none", "fuse": False}))
            seen.update(judge(request, plain[-1], own_rule))

        def faster(requests=requests, plain=plain, script=script):
            names = choices.sample(DRAFTERS * 2, len(requests))
            return list(map(with_drafter, requests, names, plain, [script] * len(names)))

        model = scripted_model(VOCAB, script, n_batch=choices.choice([4, 512]))
        # The last has too few cells for all its sequences, so some wait and are computed again.
        crowded = scripted_model(VOCAB, script, n_batch=16, n_ctx=110, n_slots=6)
        ways = {
            "streamed": [attempt(model, request, streamed=True) for request in faster()],
            "batched": list(model.generate_many(faster())),
            "crowded": list(crowded.generate_many(faster())),
        }
        for way, results in ways.items():
            for request, result, expected in zip(requests, results, plain, strict=True):
                assert outcome(result) == outcome(expected), (way, request)
            seen["accepted"] += sum(r.stats.accepted for r in results if isinstance(r, tokenloom.Result))
        seen["shared passes"] += sum(len(set(batch.slots)) > 1 for batch in crowded.backend.batches)

    wanted = ["complete", "accepted", "shared passes", "thoughts ended by budget"]
    assert all(seen[fact] >= 2 for fact in wanted + ["triggered"] * bool(grammar)), seen
    assert seen["rewound"], seen
    assert seen["error"] <= 6, seen
