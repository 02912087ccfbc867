"""The GBNF engine against llama.cpp's matcher and against llguidance on the translated grammar."""

import argparse
import json
import lzma
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import harness
from llguidance.gbnf_to_lark import gbnf_to_lark

import tokenloom
from tokenloom_gbnf import json_schema_to_gbnf

REGISTRY = tokenloom.Registry.discover()
WORKLOADS = Path(__file__).with_name("generation.jsonl").read_text(encoding="utf-8").splitlines()
JSON_CASES = [case for case in map(json.loads, WORKLOADS) if case["kind"] == "json"]

PROSE = (
    "The ferry left the harbour at six, an hour before the tide turned. Most of the passengers slept; "
    "the rest stood at the rail, counted the buoys and argued about whether it would rain by noon. "
)
RECORDS = [case["expect"] for case in JSON_CASES[:3]]
CORPUS_TEXTS = {
    "arithmetic": "total = (price*3+tax_2)\nrate/100-(base+17)*years = result\n(a+b)*(a-b) = diff\n"
    "width*height/2 = area\nspeed*(end_time-start_time) = distance\n",
    "c": "int factorial(int n){int result = 1;// multiply down to one\nwhile(n>1){result = result*n;n = n-1;}"
    "return result;}float mean(int count){/* adds the samples and divides */float sum = 0;"
    "for(int i = 0; i<count; i = i+1){sum = sum+sample(i, 2);}"
    "if(count==0){return 0;}else{return sum/count;}}",
    "chess": "1. e4 e5\n2. Nf3 Nc6\n3. Bb5 a6\n4. Ba4 Nf6\n5. O-O Be7\n6. Re1 b5\n7. Bb3 d6\n8. c3 O-O\n",
    "english": (PROSE * 2).strip(),
    "japanese": "今朝は早く起きて、港まで歩きました。船はまだ来ていませんでした。\n"
    "近くのカフェでパンを買い、海を見ながらゆっくり食べました。",
    "json": json.dumps({"records": RECORDS}, indent=1),
    "json_arr": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "]",
    "list": "".join(f"- {line.strip()}\n" for line in (PROSE * 2).split(",")),
}
XML = """root ::= element
element ::= "<" name ">" content "</" name ">"
content ::= (text | element)*
text ::= char*
char ::= [^<]
name ::= [a-z]+
"""
XML_PART = f"<p>{PROSE}<b>Nobody <i>won</i> the argument.</b> It stayed dry.</p>"
HARD_CASES = {
    "XML, `text ::= char*`": (XML, f"<doc>{XML_PART * 2}</doc>"),
    "`[^>]{1,300}`": ('root ::= "<" [^>]{1,300} ">"', f"<{(PROSE * 2)[:300]}>"),
}


@dataclass
class Timing:
    compile_ms: float
    token_us: float


def compile_afresh(engine: str, kind: str, text: str, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
    """Goes past `compile_grammar`, which would return an earlier result with its warm caches."""
    source = tokenloom.GrammarSource(engine, kind, text)
    return REGISTRY.get("grammar_engines", engine).compile(source, vocab)


def token_seconds(matcher: tokenloom.Matcher, tokens: Sequence[int], stride: int = 1) -> Iterator[float]:
    """The time for a mask and a `consume`, at every `stride`-th token."""
    for index, token in enumerate(tokens):
        began = time.perf_counter()
        if timed := index % stride == stride // 2:
            matcher.mask()
        if not matcher.consume(token):
            raise tokenloom.GrammarError(f"token {index} is refused")
        if timed:
            yield time.perf_counter() - began


def time_cold(
    engine: str, kind: str, grammar: str, tokens: Sequence[int], vocab: tokenloom.Vocab, stride: int = 1
) -> Timing:
    began = time.perf_counter()
    matcher = compile_afresh(engine, kind, grammar, vocab).new_matcher()
    seconds = time.perf_counter() - began
    return Timing(1e3 * seconds, 1e6 * statistics.mean(token_seconds(matcher, tokens, stride)))


def compare(grammar: str, text: str, vocab: tokenloom.Vocab, rounds: int, samples: int) -> dict[str, Timing]:
    """A peer that refuses the grammar or the text is left out."""
    tokens = vocab.tokenize(text)
    runs: dict[str, list[Timing]] = {}
    for _ in range(rounds):
        runs.setdefault("ours", []).append(time_cold("gbnf", "", grammar, tokens, vocab))
        # The translator raises plain exceptions.
        with suppress(Exception):
            timing = time_cold("llg", "lark", gbnf_to_lark(grammar), tokens, vocab)
            runs.setdefault("llguidance", []).append(timing)
    with suppress(tokenloom.GrammarError):
        stride = max(len(tokens) // samples, 1)
        runs["llama.cpp"] = [time_cold("gbnf", "llama", grammar, tokens, vocab, stride)]
    return {
        name: Timing(
            statistics.median(run.compile_ms for run in timings),
            statistics.median(run.token_us for run in timings),
        )
        for name, timings in runs.items()
    }


def row(name: str, results: Sequence[dict[str, Timing]]) -> list[str]:
    """Means over the grammars, and the median time to compile."""
    ours = statistics.mean(result["ours"].token_us for result in results)
    cells = [name, f"{statistics.median(result['ours'].compile_ms for result in results):.1f}", f"{ours:.1f}"]
    for peer in ("llama.cpp", "llguidance"):
        if all(peer in result for result in results):
            theirs = statistics.mean(result[peer].token_us for result in results)
            cells += [f"{theirs:,.0f}", f"{theirs / ours:,.1f}x"]
        else:
            cells += ["refuses", ""]
    return cells


def maskbench_cases(count: int) -> Iterator[tuple[str, str]]:
    """Schemas from all over the file that convert, each with its first valid instance."""
    with lzma.open(harness.corpus() / "maskbench.jsonl.xz", "rt", encoding="utf-8") as file:
        lines = file.readlines()
    for case in map(json.loads, lines[:: max(len(lines) // count, 1)]):
        valid = [test["data"] for test in case["tests"] if test["valid"]]
        with suppress(tokenloom.GrammarError, IndexError):
            yield json_schema_to_gbnf(case["schema"]), json.dumps(valid[0], ensure_ascii=False)


def masks(vocab: tokenloom.Vocab, arguments: argparse.Namespace) -> None:
    rounds, samples = arguments.rounds, arguments.llama_samples
    for engine, kind, text in [("gbnf", "", 'root ::= "a"'), ("llg", "lark", 'start: "a"')]:
        began = time.perf_counter()
        compile_afresh(engine, kind, text, vocab)
        print(f"`{engine}:` prepares {vocab.size:,} tokens once, in {time.perf_counter() - began:.2f} s.")
    corpus = {
        name: compare(
            (harness.corpus() / "gbnf" / f"{name}.gbnf").read_text("utf-8"), text, vocab, rounds, samples
        )
        for name, text in CORPUS_TEXTS.items()
    }
    rows = [row(f"{name}.gbnf", [result]) for name, result in corpus.items()]
    records = [(json_schema_to_gbnf(case["schema"]), json.dumps(case["expect"])) for case in JSON_CASES]
    maskbench = [*maskbench_cases(arguments.schemas)]
    groups = {"example grammars": list(corpus.values())}
    for name, cases in {"`json` schemas": records, "MaskBench schemas": maskbench}.items():
        # An instance may lack properties, or have them in another order than the grammar's.
        groups[name] = [
            compare(grammar, text, vocab, rounds, max(samples // 4, 1))
            if compile_afresh("gbnf", "", grammar, vocab).accepts(text)
            else {}
            for grammar, text in cases
        ]
    for name, results in groups.items():
        shared = [result for result in results if len(result) == 3]
        rows.append(row(f"**{name}** ({len(shared)} of {len(results)} that all three take)", shared))
    rows += [row(name, [compare(*case, vocab, rounds, samples)]) for name, case in HARD_CASES.items()]
    print("\nMean time for a mask and a `consume`, over one text from a newly compiled grammar.")
    print("llama.cpp has no cache, and is timed at evenly spaced tokens.\n")
    header = ["Grammar", "Compile, ms (target 10)", "Ours, µs", "llama.cpp, µs", "Ratio (target 100)"]
    harness.print_table([*header, "llguidance, µs", "Ratio (target 1)"], rows)


def flatness(vocab: tokenloom.Vocab, rounds: int) -> None:
    json_grammar = (harness.corpus() / "gbnf" / "json.gbnf").read_text("utf-8")
    cases = {
        "json.gbnf": (json_grammar, json.dumps({"records": RECORDS * 60})),
        "json.gbnf, ever deeper": (json_grammar, '{"next": [1, ' * 2000),
        "left recursion": ('root ::= root " " word | word\nword ::= [!-~]+', PROSE * 300),
        "right recursion": ('root ::= word " " root | word\nword ::= [!-~]+', PROSE * 300),
        "`[^>]{0,65535}`": ('root ::= [^>]{0,65535} ">"', PROSE * 300),
        '`([!-~]+ " "?){1,20000}`, ambiguous': ('root ::= ([!-~]+ " "?){1,20000}', PROSE * 300),
        "XML, `text ::= char*`, ambiguous": (XML, "<doc>" + XML_PART * 200),
    }
    rows = []
    for name, (grammar, text) in cases.items():
        tokens = vocab.tokenize(text)[:10_000]
        runs = [
            list(token_seconds(compile_afresh("gbnf", "", grammar, vocab).new_matcher(), tokens))
            for _ in range(rounds)
        ]
        # Each token's median over the rounds, as one interruption outlasts a thousand tokens.
        seconds = list(map(statistics.median, zip(*runs, strict=True)))
        early, late = (1e6 * statistics.mean(seconds[start : start + 1000]) for start in (1000, 9000))
        rows.append([name, f"{early:.1f}", f"{late:.1f}", f"{late / early:.2f}"])
    header = ["Grammar", "Tokens 1,000-2,000, µs", "Tokens 9,000-10,000, µs", "Ratio (target 1)"]
    harness.print_table(header, rows)


def json_workload(arguments: argparse.Namespace) -> None:
    stats: dict[str, list[tokenloom.Stats]] = {"gbnf": [], "llg": []}
    with tokenloom.load(arguments.model, n_ctx=2048, n_threads=arguments.threads) as model:
        for engine in stats:
            model.generate("Warm up:", grammar=f"{engine}:json_schema:{{}}", max_tokens=4)
        for index, case in enumerate(JSON_CASES[: arguments.requests]):
            prompt = model.chat_prompt([{"role": "user", "content": case["prompt"]}])
            for engine in sorted(stats, reverse=index % 2 == 1):
                model.clear_cache()
                grammar = f"{engine}:json_schema:{json.dumps(case['schema'])}"
                result = model.generate(
                    prompt, grammar=grammar, samplers="greedy", max_tokens=case["max_tokens"]
                )
                stats[engine].append(result.stats)
    tokens = {engine: sum(each.output_tokens for each in runs) for engine, runs in stats.items()}
    speed = {engine: tokens[engine] / sum(each.decode_seconds for each in stats[engine]) for engine in stats}
    harness.print_table(
        ["`json` through", "Tokens", "Forced", "Tokens/s", "Against `llg:` (target 0.85)"],
        [
            [
                f"`{engine}:`",
                tokens[engine],
                f"{sum(each.forced for each in runs) / tokens[engine]:.0%}",
                f"{speed[engine]:.1f}",
                f"{speed[engine] / speed['llg']:.2f}",
            ]
            for engine, runs in stats.items()
        ],
    )


def main() -> None:
    parts = ["masks", "flatness", "json"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--vocab", default="llama-bpe")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama-samples", type=int, default=16, help="masks of llama.cpp for each grammar")
    parser.add_argument("--schemas", type=int, default=60, help="how many to draw from MaskBench")
    parser.add_argument("--model", default=harness.MODEL)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--requests", type=int, default=len(JSON_CASES))
    arguments = parser.parse_args()
    if "json" in arguments.parts:
        json_workload(arguments)
    if "masks" in arguments.parts:
        masks(harness.corpus_vocab(arguments.vocab), arguments)
    if "flatness" in arguments.parts:
        flatness(harness.corpus_vocab(arguments.vocab), arguments.rounds)


if __name__ == "__main__":
    main()
