"""`json` over HTTP on loopback: beside xllamacpp's server with as many slots, or route by route."""

import argparse
import json
import statistics
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil
from harness import MODEL, print_table
from server_worker import serving
from workloads import Case, fields_right, messages_of, read_cases

import tokenloom

OURS, PEER = "tokenloom", "xllamacpp"
SLOTS = 8
TARGETS = {1: 1.4, 8: 1.0}
WARM_UP = {"prompt": "Is snow white?", "schema": {"type": "boolean"}, "max_tokens": 8}
ROUTES = ("chat", "responses", "messages")
ROUTE_TARGET = 0.95


def ask(client: httpx.Client, route: str, case: Case) -> Counter[str]:
    def post(path: str, **body: Any) -> Any:
        return client.post(path, json={"temperature": 0, **body}).raise_for_status().json()

    messages, limit, named = (
        messages_of(case),
        case["max_tokens"],
        {"name": "facts", "schema": case["schema"]},
    )
    if route == "responses":
        form = {"type": "json_schema", **named}
        reply = post("/v1/responses", input=messages, max_output_tokens=limit, text={"format": form})
        text = reply["output"][-1]["content"][0]["text"]
    elif route == "messages":
        form = {"type": "json_schema", "schema": case["schema"]}
        reply = post("/v1/messages", messages=messages, max_tokens=limit, output_config={"format": form})
        text = reply["content"][-1]["text"]
    else:
        form = {"type": "json_schema", "json_schema": named}
        reply = post("/v1/chat/completions", messages=messages, max_tokens=limit, response_format=form)
        text = reply["choices"][0]["message"]["content"]
    usage = Counter({name: count for name, count in reply["usage"].items() if isinstance(count, int)})
    return Counter(
        prompt=usage["prompt_tokens"] + usage["input_tokens"] + usage["cache_read_input_tokens"],
        output=usage["completion_tokens"] + usage["output_tokens"],
        drafted=reply["timings"].get("draft_n", 0),
        valid=is_json(text),
        right=fields_right(case, text),
    )


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def one_round(
    arguments: argparse.Namespace, engines: list[str], path: Path, cases: list[Case], clients: int
) -> dict[str, Counter[str]]:
    """New processes, so that no engine has seen a prompt or a schema before."""
    totals: dict[str, Any] = defaultdict(Counter)
    with ExitStack() as stack, ThreadPoolExecutor(clients) as pool:
        servers = []
        for engine in engines:
            program, _, route = engine.partition("@")
            url, process = stack.enter_context(serving(program, path, SLOTS, arguments.threads))
            client = stack.enter_context(httpx.Client(base_url=url, timeout=None, trust_env=False))
            ask(client, route, WARM_UP)
            servers.append((engine, partial(ask, client, route), psutil.Process(process.pid)))
        # With one client the engines can take turns at every request.
        for turn in [[case] for case in cases] if clients == 1 else [cases]:
            for engine, send, process in servers:
                # Threads that have just worked spin for a while, and would slow the next engine.
                time.sleep(0.05)
                began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
                for counts in pool.map(send, turn):
                    totals[engine].update(counts)
                totals[engine].update(
                    seconds=time.perf_counter() - began, cpu=sum(process.cpu_times()[:2]) - cpu
                )
            servers.append(servers.pop(0))
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clients", type=int, nargs="+", help="1 and 8, or with --routes 1")
    parser.add_argument("--routes", action="store_true", help="compare our three conversation routes")
    parser.add_argument("--cases", type=int, help="only this many requests")
    parser.add_argument(
        "--engines", default=f"{OURS},{PEER}", help="also tokenloom:none and xllamacpp:unified"
    )
    arguments = parser.parse_args()
    path, engines = tokenloom.model_path(arguments.model), arguments.engines.split(",")
    if arguments.routes:
        engines = [f"{OURS}@{route}" for route in ROUTES]
    first, more = ([case for case in read_cases(name) if case["kind"] == "json"] for name in ("main", "more"))

    rows, verdicts = [], []
    for clients in arguments.clients or ([1] if arguments.routes else TARGETS):
        # Many clients need more prompts, or no request would ever join a running batch.
        cases = (first if 2 * clients <= len(first) else first + more)[: arguments.cases]
        rounds = []
        for number in range(arguments.rounds):
            print(f"{clients} clients, round {number + 1}", file=sys.stderr)
            rounds.append(one_round(arguments, engines[:: (-1) ** number], path, cases, clients))
        rates = {}
        for engine in engines:
            median = {
                key: statistics.median(each[engine][key] for each in rounds) for key in rounds[0][engine]
            }
            rates[engine] = len(cases) / median["seconds"]
            counts = [f"{median[key]:.0f}" for key in ("prompt", "output", "drafted", "valid", "right")]
            rows.append(
                [clients, engine, len(cases), f"{rates[engine]:.3f}", f"{median['cpu']:.1f}", *counts]
            )
        for engine in engines[1:] if arguments.routes else ():
            ratio = rates[engine] / rates[engines[0]]
            verdicts.append(
                [clients, f"{ratio:.2f}x for {engine}", f"{ROUTE_TARGET}x", ratio >= ROUTE_TARGET]
            )
        if OURS in rates and (peers := [rate for engine, rate in rates.items() if engine.startswith(PEER)]):
            ratio, target = rates[OURS] / max(peers), TARGETS.get(clients)
            verdicts.append(
                [clients, f"{ratio:.2f}x", *([f"{target}x", ratio >= target] if target else ["", ""])]
            )
    counted = ["Prompt tokens", "Output tokens", "Drafted", "Whole JSON", "Fields right"]
    print_table(["Clients", "Engine", "Requests", "Requests/s", "CPU, s", *counted], rows)
    print_table(["Clients", "Lead in requests/s", "Target", "Met"], verdicts)


if __name__ == "__main__":
    main()
