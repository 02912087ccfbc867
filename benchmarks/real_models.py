"""Typed requests, tool calls and budgets on models trained for them, beside xllamacpp's chat route."""

import argparse
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
import jsonschema
from harness import GRANITE, SMOLLM3, print_table
from server_worker import serving
from tool_cases import TASKS, TOOLS, Call
from typed_cases import CASES
from workloads import folded, read_cases

import tokenloom

ENGINES = ("tokenloom", "xllamacpp")
Clients = dict[str, httpx.Client]


@contextmanager
def servers(model: str) -> Iterator[Clients]:
    with ExitStack() as stack:
        clients = {}
        for engine in ENGINES:
            url, _ = stack.enter_context(serving(engine, tokenloom.model_path(model), 1, 2, cells=4096))
            clients[engine] = stack.enter_context(httpx.Client(base_url=url, timeout=None, trust_env=False))
        yield clients


def in_turns(clients: Clients, number: int, text: str, **fields: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each engine's message, with its seconds and tokens. Who goes first alternates."""
    body = {"messages": [{"role": "user", "content": text}], "seed": number, **fields}
    for engine in list(clients)[:: (-1) ** number]:
        # Threads that have just worked spin for a while, and would slow the next engine.
        time.sleep(0.05)
        began = time.perf_counter()
        reply = clients[engine].post("/v1/chat/completions", json=body).json()
        message = reply["choices"][0]["message"] if "choices" in reply else {"failed": True}
        tokens = reply.get("usage", {}).get("completion_tokens", 0)
        yield engine, {**message, "seconds": time.perf_counter() - began, "tokens": tokens}


def typed_prompts() -> list[tuple[str, dict[str, Any]]]:
    """Every key is required, so that no engine gains time by leaving keys out."""
    prompts = []
    for text, expected in CASES:
        schema = type(expected).model_json_schema()
        closed = {**schema, "required": list(schema["properties"]), "additionalProperties": False}
        prompts.append((f"Extract the facts as JSON.\n\n{text}", closed))
    return (
        prompts + [(case["prompt"], case["schema"]) for case in read_cases("more") if case.get("schema")][:10]
    )


def is_valid(text: str | None, schema: dict[str, Any]) -> bool:
    try:
        return jsonschema.Draft202012Validator(schema).is_valid(json.loads(text or ""))
    except ValueError:
        return False


def typed() -> None:
    totals: dict[str, Any] = defaultdict(Counter)
    prompts = typed_prompts()
    with servers(GRANITE) as clients:
        list(in_turns(clients, 0, "Is snow white?", json_schema={"type": "boolean"}, max_tokens=8))
        for number, (text, schema) in enumerate(prompts):
            form = {"type": "json_schema", "json_schema": {"name": "facts", "schema": schema}}
            for engine, said in in_turns(clients, number, text, response_format=form, max_tokens=300):
                thought, valid = bool(said.get("reasoning_content")), is_valid(said.get("content"), schema)
                totals[engine].update(thought=thought, valid=valid, tokens=said["tokens"], s=said["seconds"])
    rows = [[name, t["thought"], t["valid"], t["tokens"], f"{t['s']:.1f}"] for name, t in totals.items()]
    print_table([f"{len(prompts)} typed requests", "Opened thoughts", "Values", "Tokens", "Seconds"], rows)
    print(f"Lead, end to end: {totals['xllamacpp']['s'] / totals['tokenloom']['s']:.2f}x\n")


def is_right(message: dict[str, Any], due: list[Call]) -> bool:
    calls = [call["function"] for call in message.get("tool_calls") or ()]

    def fits(call: dict[str, Any], name: str, arguments: dict[str, Any]) -> bool:
        try:
            given = json.loads(call["arguments"])
        except ValueError:
            return False
        return call["name"] == name and all(folded(given.get(k)) == folded(v) for k, v in arguments.items())

    made = all(any(fits(call, *wanted) for call in calls) for wanted in due)
    return made and len(calls) == len(due) and "failed" not in message


def tools(model: str, count: int) -> None:
    """Greedy, as two engines draw differently from one seed."""
    rows = []
    with servers(model) as clients:
        for thinking in (False, True):
            right: Counter[str] = Counter()
            fields = {"chat_template_kwargs": {"enable_thinking": thinking}, "parallel_tool_calls": True}
            for number, (text, due) in enumerate(TASKS[:count]):
                replies = in_turns(
                    clients, number, text, tools=TOOLS, temperature=0, max_tokens=400, **fields
                )
                right.update({engine: int(is_right(said, due)) for engine, said in replies})
            rows.append(["on" if thinking else "off", *(right[engine] for engine in ENGINES)])
    print_table([f"{model}: right of {count}, with thinking", *ENGINES], rows)


def budgets(count: int) -> None:
    rows = []
    with tokenloom.load(SMOLLM3, n_threads=2) as model:
        markup = {
            "<think>",
            "</think>",
            *(model.vocab.pieces[t].decode() for t in model.vocab.control_tokens),
        }
        for budget in (32, 256):
            totals: Counter[str] = Counter()
            for seed, (text, expected) in enumerate(CASES[:: len(CASES) // count][:count]):
                messages = [{"role": "user", "content": f"Extract the facts as JSON.\n\n{text}"}]
                reply = model.chat(messages, grammar=type(expected), reasoning_budget=budget, seed=seed)
                marked = any(name in reply.content for name in markup - {""})
                totals.update(thought=bool(reply.reasoning), value=reply.value is not None, marked=marked)
            rows.append([budget, count, totals["thought"], totals["value"], totals["marked"]])
    print_table(["Budget", "Requests", "Thought", "Values", "With markup in the answer"], rows)


def main() -> None:
    parts = {
        "typed": typed,
        "granite-tools": lambda: tools(GRANITE, 30),
        "smollm3-tools": lambda: tools(SMOLLM3, 10),
        "budgets": lambda: budgets(6),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
