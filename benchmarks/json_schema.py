"""JSON Schema: coverage and soundness on MaskBench and the Test Suite, timing, and generation."""

import argparse
import gc
import json
import lzma
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import jsonschema
import numpy as np
from harness import SMALL_MODEL, corpus, corpus_vocab, print_table
from llguidance import LLMatcher

import tokenloom
from tokenloom_llguidance.tokenizer import tokenizer_for

DEFAULT_SAMPLES = {
    "coverage": 500,
    "suite": 0,
    "timing": 300,
    "generation": 10,
    "optional_keys": 10,
    "many_keys": 1600,
}
ENGINES = {"default engine": None, "GBNF": "gbnf:json_schema:"}
ORDERS = ("schema", "auto", "any")
PARALLEL = 8
PLAIN = "plain llguidance"
TARGETS = {"default engine": 99, "GBNF": 99}


def maskbench(seed):
    with lzma.open(corpus() / "maskbench.jsonl.xz", "rt", encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    # Or the collector's passes over the corpus would be charged to whoever allocates most.
    gc.freeze()
    random.Random(seed).shuffle(rows)
    return rows


def instances(row, vocab):
    texts = (json.dumps(test["data"], ensure_ascii=False) for test in row["tests"])
    return [vocab.tokenize(text.encode(errors="backslashreplace")) for text in texts]


def plain_matcher(schema, vocab):
    matcher = LLMatcher(
        tokenizer_for(vocab), json.dumps({"grammars": [{"json_schema": schema}]}), log_level=0
    )
    return None if matcher.is_error() else matcher


def compiled(schema, vocab, prefix=None, key_order="any"):
    given = schema if isinstance(schema, dict) else {} if schema else {"enum": []}
    return tokenloom.compile_grammar(
        prefix + json.dumps(given) if prefix else given, vocab, key_order=key_order
    )


def mask_alone(matcher):
    """The engine's own matcher, without the guard."""
    while hasattr(matcher, "inner"):
        matcher = matcher.inner
    return matcher


def accepts(matcher, tokens):
    return all(map(matcher.consume, tokens)) and matcher.is_accepting()


def verdicts(row, vocab, engines):
    """For each contender, whether it accepts each instance, or its error."""
    tests, found = instances(row, vocab), {}
    plain = plain_matcher(row["schema"], vocab)
    trials = ((plain.deep_copy(), tokens) for tokens in tests)
    found[PLAIN] = (
        [m.try_consume_tokens(t) == len(t) and m.is_accepting() for m, t in trials] if plain else "refused"
    )
    for name, prefix in engines.items():
        try:
            grammar = compiled(row["schema"], vocab, prefix)
            found[name] = [accepts(grammar.matcher(), tokens) for tokens in tests]
            # The guard only ever refuses, so the mask needs trying only where something did.
            pairs = zip(found[name], tests, strict=True)
            found[f"{name}, mask alone"] = [
                ok or accepts(mask_alone(grammar.matcher()), t) for ok, t in pairs
            ]
        except tokenloom.GrammarError as error:
            found[name] = found[f"{name}, mask alone"] = str(error)
    return found


def score(rows, arguments):
    vocab = corpus_vocab("llama-bpe")
    engines = {name: prefix for name, prefix in ENGINES.items() if not (prefix and arguments.no_gbnf)}
    counts = defaultdict(Counter)
    for row in rows:
        labels = [test["valid"] for test in row["tests"]]
        for name, answers in verdicts(row, vocab, engines).items():
            refused = isinstance(answers, str)
            pairs = Counter() if refused else Counter(zip(labels, answers, strict=True))
            counts[name].update(
                passing=answers == labels,
                refused=refused,
                missed=pairs[True, False],
                wrong=pairs[False, True],
            )
            if arguments.verbose and name in ENGINES and answers != labels:
                print(name, row["name"], answers if refused else dict(pairs), sep="\t", file=sys.stderr)
    return counts


def print_scores(rows, counts, targets):
    header = ["Passing", "Target", "Schemas refused", "Valid instances refused", "Invalid instances accepted"]
    n_valid = Counter(test["valid"] for row in rows for test in row["tests"])
    table = []
    for name, count in counts.items():
        share, target = 100 * count["passing"] / len(rows), targets.get(name)
        goal = f"{target}% ({share / target:.2f}x)" if target else ""
        table.append(
            [
                name,
                f"{count['passing']} ({share:.1f}%)",
                goal,
                *map(count.get, ("refused", "missed", "wrong")),
            ]
        )
    print_table(
        [f"{len(rows)} schemas, {n_valid[True]} valid and {n_valid[False]} invalid instances", *header], table
    )


def coverage(arguments, size):
    rows = maskbench(arguments.seed)[:size]
    print_scores(rows, score(rows, arguments), TARGETS)


def suite(arguments, size):
    rows = [
        {**group, "name": f"{file.stem}: {group['description']}"}
        for file in sorted((corpus() / "json-schema-test-suite").glob("*.json"))
        for group in json.loads(file.read_text(encoding="utf-8"))
    ][:size]
    print_scores(rows, score(rows, arguments), {})


def timing(arguments, size):
    """A step is one mask and one token consumed, as in MaskBench. Compiling ends with a fresh matcher."""
    vocab = corpus_vocab("llama-bpe")
    # What is built once for a vocabulary is not timed.
    warm = compiled({"properties": {"a": {"format": "date"}}}, vocab).matcher()
    for token in vocab.longest_matches(b'{"b": "c"}'):
        warm.mask()
        warm.consume(token)
    buffer = np.empty_like(vocab.full_mask)
    address, n_bytes = buffer.ctypes.data, buffer.nbytes
    compiles, steps, seen = defaultdict(list), defaultdict(list), set()

    def run_plain(schema, tests):
        began = time.perf_counter()
        first = plain_matcher(schema, vocab)
        compiles[PLAIN].append(time.perf_counter() - began)
        for tokens in tests:
            matcher, began = first.deep_copy(), time.perf_counter()
            for token in tokens:
                matcher.unsafe_compute_mask_ptr(address, n_bytes)
                matcher.consume_token(token)
            steps[PLAIN].append((time.perf_counter() - began, len(tokens)))

    def run_ours(order, schema, tests):
        began = time.perf_counter()
        grammar = compiled(schema, vocab, key_order=order)
        grammar.matcher()
        compiles[order].append(time.perf_counter() - began)
        for tokens in tests:
            matcher, began = grammar.matcher(), time.perf_counter()
            for token in tokens:
                matcher.mask()
                matcher.consume(token)
            steps[order].append((time.perf_counter() - began, len(tokens)))

    for row in maskbench(arguments.seed):
        # A schema seen before would come from the cache.
        text, plain = json.dumps(row["schema"]), plain_matcher(row["schema"], vocab)
        if plain is None or text in seen:
            continue
        tests = [t for t, test in zip(instances(row, vocab), row["tests"], strict=True) if test["valid"]]
        tests = [tokens for tokens in tests if plain.validate_tokens(tokens) == len(tokens)]
        seen.add(text)
        for run in (run_plain, *(partial(run_ours, order) for order in ORDERS))[
            :: 1 if len(seen) % 2 else -1
        ]:
            run(row["schema"], tests)
        if len(seen) == size:
            break
    masks = {name: sum(s for s, _ in runs) / sum(n for _, n in runs) for name, runs in steps.items()}
    medians = {name: statistics.median(times) for name, times in compiles.items()}
    figures = [("Mean mask", masks, 1.5), ("Median compile", medians, 1.5)]
    print_table(
        [f"{len(seen)} schemas that llguidance takes as they are", PLAIN, *ORDERS, "Target"],
        [
            [
                name,
                f"{1e6 * by[PLAIN]:.0f} µs",
                *(f"{1e6 * by[order]:.0f} µs ({by[order] / by[PLAIN]:.2f}x)" for order in ORDERS),
                f"{goal}x",
            ]
            for name, by, goal in figures
        ],
    )


def guarded_schemas(arguments, vocab):
    """Those whose guard has more to check than formats, unless asked for all."""
    for row in maskbench(arguments.seed):
        try:
            grammar = compiled(row["schema"], vocab)
        except tokenloom.GrammarError:
            continue
        if grammar.rewriting.loose:
            keywords = {keyword for origins in grammar.rewriting.loose.values() for _, keyword in origins}
            if arguments.with_formats or keywords != {"format"}:
                yield row


def is_valid(schema, value):
    """By python-jsonschema, which shares no code with the guard's validator."""
    checker = jsonschema.FormatChecker()
    return jsonschema.validators.validator_for(schema)(schema, format_checker=checker).is_valid(value)


def generation(arguments, size):
    def outcome_of(seed, row):
        schema = row["schema"]
        request = f"Write an example in JSON for this schema: {json.dumps(schema)[:200]}"
        options = {"max_tokens": arguments.max_tokens, "close_json": arguments.close_json, "seed": seed}
        try:
            prompt = model.chat_prompt([{"role": "user", "content": request}])
            result = model.generate(prompt, grammar=schema, drafter="none", **options)
        except tokenloom.Error as error:
            return row, "error", str(error), False
        outcome = (
            "cut off" if not result.complete else "valid" if is_valid(schema, result.value) else "invalid"
        )
        return row, outcome, result.text, bool(result.stats.rewinds)

    counts, rewinds = Counter(), 0
    n_ctx = PARALLEL * (arguments.max_tokens + 200)
    with (
        tokenloom.load(SMALL_MODEL, n_ctx=n_ctx, n_parallel=PARALLEL, n_threads=arguments.threads) as model,
        ThreadPoolExecutor(PARALLEL) as pool,
    ):
        rows = list(islice(guarded_schemas(arguments, model.vocab), size))
        for row, outcome, detail, rewound in pool.map(outcome_of, range(len(rows)), rows):
            counts[outcome] += 1
            rewinds += rewound
            if arguments.verbose:
                print(outcome, row["name"], f"{detail[-300:]!r}", sep="\t", file=sys.stderr)
    errors = f"{counts['error']} ({counts['error'] / counts.total():.1%})"
    print_table(
        [
            "Guarded schemas",
            "Valid",
            "Cut off",
            "Error (target: 5%)",
            "Invalid (target: 0)",
            "Rewound and went on",
        ],
        [[counts.total(), counts["valid"], counts["cut off"], errors, counts["invalid"], rewinds]],
    )


def optional_keys(arguments, size):
    """Generation speed where every key is optional, with the order free and with it fixed."""
    fields = {
        "name": "string",
        "city": "string",
        "age": "integer",
        "employer": "string",
        "married": "boolean",
    }
    properties = {name: {"type": kind} for name, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    seconds, tokens = Counter(), Counter()
    with tokenloom.load(SMALL_MODEL, n_ctx=512, n_threads=arguments.threads) as model:
        for seed in range(size or DEFAULT_SAMPLES["optional_keys"]):
            text = f"Ada, {20 + seed}, is married, lives in Leeds and works for Acme."
            messages = [{"role": "user", "content": f"Give {', '.join(fields)} as JSON: {text}"}]
            for order in ("schema", "auto")[:: 1 if seed % 2 else -1]:
                began = time.perf_counter()
                reply = model.chat(messages, grammar=schema, key_order=order, seed=seed, max_tokens=80)
                seconds[order] += time.perf_counter() - began
                tokens[order] += len(reply.result.tokens)
    fixed, free = (tokens[order] / seconds[order] for order in ("schema", "auto"))
    print_table(
        ["Tokens a second, schema order", "Any order", "Ratio", "Target"],
        [[f"{fixed:.1f}", f"{free:.1f}", f"{free / fixed:.2f}x", "0.9x"]],
    )


def many_keys(arguments, size):
    """An object of optional booleans, all written. The time for a key should not grow with their number."""
    vocab, table = corpus_vocab("llama-bpe"), []
    # The first round builds the vocabulary's tables.
    for count in (2, 100, 400, size or DEFAULT_SAMPLES["many_keys"]):
        data = {f"key_{index}": True for index in range(count)}
        schema = {"properties": {name: {"type": "boolean"} for name in data}, "additionalProperties": False}
        tokens, began = vocab.tokenize(json.dumps(data)), time.perf_counter()
        matcher = compiled(schema, vocab, key_order="auto").matcher()
        for token in tokens:
            matcher.mask()
            assert matcher.consume(token)
        seconds = time.perf_counter() - began
        table.append([count, f"{seconds:.2f}", f"{1e6 * seconds / count:.0f}"])
    print_table(["Optional keys", "Seconds", "µs a key"], table[1:])


def main():
    parts = {part.__name__: part for part in (coverage, suite, timing, generation, optional_keys, many_keys)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="may be repeated; all if absent")
    parser.add_argument("--sample", type=int, help=f"how many schemas, 0 for all ({DEFAULT_SAMPLES})")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--no-gbnf", action="store_true", help="score only the default engine")
    parser.add_argument("--max-tokens", type=int, default=200)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--close-json", action="store_true", help="generate with close_json=True")
    parser.add_argument("--with-formats", action="store_true", help="also schemas guarded only for a format")
    parser.add_argument("-v", "--verbose", action="store_true", help="list single outcomes on stderr")
    arguments = parser.parse_args()
    for name in arguments.part or parts:
        parts[name](
            arguments, (DEFAULT_SAMPLES[name] if arguments.sample is None else arguments.sample) or None
        )


if __name__ == "__main__":
    main()
