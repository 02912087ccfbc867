"""All installed features, crossed at random on scripted logits. `make fuzz-crossed` runs it for longer.

Each request runs in the plain loop: alone, one token a pass, with no draft and no fused cut. Every faster
way must give the same outcome, and `re` or python-jsonschema judges what claims to be complete.
"""

import json
import random
import re
from collections import Counter
from contextlib import contextmanager
from functools import partial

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
# These also stand in markers, in the budget's message or at the prompt's end, or span thoughts.
EDGE_BANS = ["think", " is", "@<", "<@", "@x@", "d@"]
REGISTRY = tokenloom.Registry.discover()
TRIGGERS = [TRIGGER, re.compile("@[@x]+"), re.compile("@[^@]*@")]
# For each, a pattern of `re` that ends where the grammar must begin.
TRIGGER_ENDS = dict(zip(TRIGGERS, [TRIGGER, "@[@x]", "@[^@]*@"], strict=True))
CACHES = [
    {},
    {"trim_obstacle": "hybrid"},
    {"trim_obstacle": "hybrid", "rollback_depth": 3, "has_checkpoints": True},
]
STAGES = [
    *("top_k:5", "top_p:0.8", "min_p:0.1", "temperature:1.5", "typical:0.9", "top_n_sigma:2", "top_a"),
    *("penalties:1.4", "dry:1", "xtc:0.5", "no_repeat_ngram:4", "token_healing"),
]
LAST_STAGES = [[], [], ["greedy"], ["mirostat_v2"], ["adaptive_p:0.4"]]
DRAFTERS = [
    *("auto", "longest_match:6:min_bytes=1", "ngram_simple:1:m=5", "ngram_map:1:m=3"),
    *("ngram_mod:1:min=1:max=9", "draft_model", "prediction", "oracle", "hostile"),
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


def random_search(choices):
    name, search = choices.choice(sorted(REGISTRY.all("searches").items()))
    small = {"n": choices.randint(1, 3), "budget": 6, "bridge": "."}
    return ":".join([name, *(f"{key}={value}" for key, value in small.items() if key in search.model_fields)])


def random_request(choices, name):
    grammar, rule = GRAMMARS[name]
    request = {
        "prompt": choices.choice(PROMPTS),
        "grammar": grammar,
        "samplers": choices.sample(STAGES, choices.randint(0, 3)) + choices.choice(LAST_STAGES),
        "seed": choices.randrange(2**32),
        "max_tokens": choices.choice([9, 25, 70, 70, 70]),
        "stop": choices.choice([None, None, None, "n ", ["@x", "<t"]]),
        "token_healing": choices.random() < 0.2,
    }
    if choices.random() < 0.5:
        request["ban_phrases"] = BANNED + choices.sample(EDGE_BANS, choices.choice([0, 1, 3]))
    if (budget := choices.choice(BUDGETS)) is not None:
        start, end = choices.choice([(START, END), (START, END), ("<@", "@x>")])
        request["prompt"] += choices.choice([start, start, ""])
        request |= {"reasoning_budget": budget, "reasoning_start": start, "reasoning_end": end}
        request["reasoning_budget_message"] = choices.choice(["", " I think"])
    if grammar is not None and choices.random() < 0.4:
        request |= {"grammar_triggers": [choices.choice(TRIGGERS)], "grammar_after_trigger": True}
    if isinstance(rule, dict):
        request["key_order"] = choices.choice(["auto", "any", "schema"])
        request["layout"] = choices.choice(["auto", "auto", "compact", "indent"])
        request["close_json"] = choices.random() < 0.4
    if REGISTRY.all("searches") and choices.random() < 0.3:
        request["search"] = random_search(choices)
    return request


def with_drafter(request, name, plain, script):
    tokens = () if isinstance(plain, tokenloom.Error) else tuple(plain.tokens)
    if name == "draft_model":
        return {**request, "draft_model": scripted_model(VOCAB, script)}
    if name == "prediction":
        return {**request, "prediction": VOCAB.detokenize(tokens[:-3]).decode(errors="ignore") + "red"}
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
    except tokenloom.Error as error:
        return error


def judge_error(request, error):
    """A request may fail only where its features leave it no text."""
    cause = error
    while cause.__cause__ is not None:
        cause = cause.__cause__
    assert isinstance(cause, tokenloom.Error), repr(cause)
    stages = request["samplers"]
    if "no_repeat_ngram removed every candidate" in str(error):
        assert request["grammar"] or stages[0] != "no_repeat_ngram:4", error
    elif isinstance(error, tokenloom.OptionError):
        assert re.search("search|close_json|" + request.get("search", "search").split(":")[0], str(error)), (
            error
        )
    else:
        assert request["grammar"], error
        assert "ban_phrases" in request or "no_repeat_ngram:4" in stages, error


def judge(request, result, rule):
    """Checks the plain loop's result by other means than the product's, and names what it showed."""
    if isinstance(result, tokenloom.Error):
        judge_error(request, result)
        return ["error"]
    shown, text = ["rewound"] * bool(result.stats.rewinds), result.text
    shown += ["searched"] * ("search" in request) + ["closed"] * ("close_json" in result.notes)
    assert len(result.tokens) <= request["max_tokens"]
    stops = [request["stop"]] if isinstance(request["stop"], str) else request["stop"] or []
    assert not any(phrase in text for phrase in [*stops, *request.get("ban_phrases", ())]), text
    for block in result.notes.get("reasoning_budget", {}).get("blocks", ()):
        # A character that is open when the budget ends may take three more tokens.
        assert block["tokens"] <= request["reasoning_budget"] + 3, block
        shown.append(f"thoughts ended by {block['ended_by']}")
    if rule is None or not result.complete:
        assert result.value is None
        return [*shown, "complete"] if result.complete else shown
    if "grammar_triggers" in request:
        if not (trigger := re.search(TRIGGER_ENDS[request["grammar_triggers"][0]], text)):
            assert result.value is None
            return shown
        text = text[trigger.end() :]
        shown.append("triggered")
    if isinstance(rule, str):
        assert re.fullmatch(rule, text), result.text
        return [*shown, "complete"]
    jsonschema.validate(value := json.loads(text), rule)
    assert result.value == value, result.text
    if request["key_order"] == "schema" and isinstance(value, dict):
        assert list(value) == [key for key in rule["properties"] if key in value], text
    return [*shown, "complete"]


@contextmanager
def naming(*what):
    try:
        yield
    except Exception as error:
        error.add_note(repr(what))
        raise


def cross(choices, names):
    """Runs a request for each of the named grammars in every way. Counts what that showed."""
    script, seen = eager_script(choices.randrange(99), choices.choice([2, None])), Counter()
    new_model = partial(scripted_model, VOCAB, script, registry=REGISTRY)
    requests, plain = [random_request(choices, name) for name in names], []
    for request, name in zip(requests, names, strict=True):
        with naming("plain", request):
            plain.append(
                attempt(new_model(n_batch=1, n_slots=1), {**request, "drafter": "none", "fuse": False})
            )
            seen.update(judge(request, plain[-1], GRAMMARS[name][1]))

    def faster():
        pairs = zip(requests, plain, strict=True)
        return [with_drafter(request, choices.choice(DRAFTERS), result, script) for request, result in pairs]

    model = new_model(n_batch=choices.choice([4, 512]), **choices.choice(CACHES))
    # It has too few cells for all its sequences, so some wait and are computed again.
    crowded = new_model(n_batch=16, n_ctx=120, n_slots=6, **choices.choice(CACHES))
    ways = {
        "streamed": lambda given: [attempt(model, request, streamed=True) for request in given],
        "batched": model.generate_many,
        "crowded": crowded.generate_many,
    }
    for way, run in ways.items():
        given = faster()
        for request, result, expected in zip(given, run(given), plain, strict=True):
            with naming(way, request):
                assert outcome(result) == outcome(expected), (outcome(result), outcome(expected))
            seen["accepted"] += isinstance(result, tokenloom.Result) and result.stats.accepted
    seen["shared passes"] += sum(len(set(batch.slots)) > 1 for batch in crowded.backend.batches)
    return seen


@pytest.mark.parametrize("name", GRAMMARS)
def test_every_faster_way_gives_the_plain_loops_valid_result(name):
    choices, seen = random.Random(name), Counter()
    for _ in range(3):
        # Strangers share the batches.
        seen += cross(choices, [name] * 7 + choices.sample(list(GRAMMARS), 1))
    wanted = ["complete", "accepted", "shared passes", "thoughts ended by budget", "rewound"]
    wanted += ["triggered"] * (name != "none") + ["searched"] * bool(REGISTRY.all("searches"))
    assert all(seen[fact] for fact in wanted), seen
    assert seen["error"] <= 8, seen
