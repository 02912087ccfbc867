"""Thousands of mixed requests to one server on loopback, good and bad, while its memory is watched.

Each request holds a code of its own, which the model is led to copy. A reply with another's code is a leak.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import httpx
import jsonschema
import psutil
from harness import SMALL_MODEL, print_table
from server_worker import serving

import tokenloom

SLOTS, CLIENTS = 8, 12
MOST_GROWTH = 0.05
CHAT, RAW = "/v1/chat/completions", "/completion"
# The requests of each kind, in a hundred.
MIX = {
    "text": 25,
    "schema": 15,
    "gbnf": 12,
    "regex": 8,
    "tool": 4,
    "bad grammar": 12,
    "bad field": 4,
    "raising sampler": 8,
    "disconnect": 12,
}
BAD_GRAMMARS = ['root ::= "{}" (', "root ::= x{}", "llg:regex:[{}", 'llg:json:{{"pattern": "({}"}}', "x{}:"]
CODE = re.compile(r"(?=(\d{6}))")


class Soak:
    def __init__(self, client: httpx.AsyncClient, count: int) -> None:
        self.client, self.rng = client, random.Random(0)
        codes = map(str, self.rng.sample(range(100_000, 1_000_000), count))
        self.kinds = dict(zip(codes, self.rng.choices(list(MIX), list(MIX.values()), k=count), strict=True))
        self.counts: Counter[tuple[str, str]] = Counter()

    async def run(self, code: str) -> None:
        kind, rng = self.kinds[code], random.Random(code)
        try:
            text = await getattr(self, kind.replace(" ", "_"))(code, rng) or ""
        except (AssertionError, ValueError, httpx.HTTPError, jsonschema.ValidationError) as error:
            print(f"{kind} {code}: {error!r:.300}", file=sys.stderr)
            self.counts[kind, "wrong"] += 1
        else:
            # A model that miscopies its code may hit another by chance, so near misses do not count.
            others = {found for found in CODE.findall(text) if found in self.kinds and differs(found, code)}
            self.counts[kind, "leaks"] += bool(others)
            self.counts[kind, "own"] += code in text
        self.counts[kind, "sent"] += 1

    async def text(self, code: str, rng: random.Random) -> str:
        return await self.ask(RAW, copying(code) | {"n_predict": 6, "n_probs": rng.choice([0, 3])}, rng)

    async def gbnf(self, code: str, rng: random.Random) -> str:
        text = await self.ask(RAW, copying(code) | {"grammar": f'root ::= [0-9]{{6}} "/{code}"'}, rng)
        assert re.fullmatch(rf"\d{{6}}/{code}", text), text
        return text[:6]

    async def regex(self, code: str, rng: random.Random) -> str:
        text = await self.ask(RAW, copying(code) | {"grammar": "llg:regex:[0-9]{6}", "temperature": 0.7}, rng)
        assert re.fullmatch(r"\d{6}", text), text
        return text

    async def schema(self, code: str, rng: random.Random) -> str:
        schema = schema_for(code)
        text = await self.ask(CHAT, asking(code) | {"json_schema": schema, "trace": rng.random() < 0.1}, rng)
        jsonschema.validate(json.loads(text), schema)
        return text

    async def tool(self, code: str, rng: random.Random) -> str:
        schema = schema_for("")
        fields = {"tools": [{"name": "keep", "parameters": schema}], "tool_choice": "keep"}
        text = await self.ask(CHAT, asking(code) | fields, rng)
        jsonschema.validate(json.loads(text), schema)
        return text

    async def bad_grammar(self, code: str, rng: random.Random) -> None:
        body = asking(code) | {"grammar": rng.choice(BAD_GRAMMARS).format(code), "stream": rng.random() < 0.5}
        assert (await self.client.post(CHAT, json=body)).status_code == 400

    async def bad_field(self, code: str, rng: random.Random) -> None:
        field = rng.choice([{"top_p": "x"}, {"draft_model": code}, {"messages": []}, {f"x{code}": 1}])
        assert (await self.client.post(CHAT, json=asking(code) | field)).status_code == 400

    async def raising_sampler(self, code: str, rng: random.Random) -> None:
        stream = rng.random() < 0.5
        response = await self.client.post(RAW, json=copying(code) | {"samplers": "raises", "stream": stream})
        assert response.status_code == (200 if stream else 500) and "on purpose" in response.text, (
            response.text
        )

    async def disconnect(self, code: str, rng: random.Random) -> None:
        body = copying(code) | {"ignore_eos": True, "stream": rng.random() < 0.7}
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(rng.uniform(0.005, 1)),
                self.client.stream("POST", RAW, json=body) as reply,
            ):
                assert reply.is_success
                await anext(reply.aiter_lines())

    async def ask(self, path: str, body: dict[str, Any], rng: random.Random) -> str:
        stream = rng.random() < 0.5
        response = (await self.client.post(path, json=body | {"stream": stream})).raise_for_status()
        lines = [line[6:] for line in response.text.split("\n") if line.startswith("data: {")]
        parts = list(map(json.loads, lines if stream else [response.text]))
        assert "error" not in parts[-1], parts[-1]
        return "".join(map(text_in, parts))


def copying(code: str) -> dict[str, Any]:
    return {"prompt": f"A={code} B={code} C=", "temperature": 0}


def asking(code: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": f'Copy this: {{"code": "{code}"}}'}], "temperature": 0}


def schema_for(code: str) -> dict[str, Any]:
    """With a code in it, it is a new schema to compile."""
    properties = {"code": {"type": "string", "pattern": "^[0-9]{6}$", "title": code}}
    return {"type": "object", "properties": properties, "required": ["code"], "additionalProperties": False}


def differs(found: str, code: str) -> bool:
    return not any(code[start : start + 3] in found for start in range(4))


def text_in(part: dict[str, Any]) -> str:
    if "choices" not in part:
        return part["content"]
    message = part["choices"][0].get("message") or part["choices"][0]["delta"]
    calls = (call["function"]["arguments"] for call in message.get("tool_calls", ()))
    return (message.get("content") or "") + "".join(calls)


async def soak(
    url: str, server: psutil.Process, count: int
) -> tuple[Counter[tuple[str, str]], list[int], bool]:
    """The counts, the memory after each request, and whether every slot is free at the end."""
    async with httpx.AsyncClient(base_url=url, timeout=600, trust_env=False) as client:
        test, memory = Soak(client, count), []
        codes = iter(test.kinds)

        async def work() -> None:
            for code in codes:
                await test.run(code)
                memory.append(server.memory_info().rss)
                if len(memory) % 200 == 0:
                    print(f"{len(memory)} requests, {memory[-1] >> 20} MB", file=sys.stderr)

        await asyncio.gather(*(work() for _ in range(CLIENTS)))
        await asyncio.sleep(1)
        gauges = re.findall(r"(?m)^llamacpp:requests_\S+ (\S+)", (await client.get("/metrics")).text)
        return test.counts, memory, gauges == ["0.0", "0.0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    began = time.perf_counter()
    with serving("tokenloom", tokenloom.model_path(arguments.model), SLOTS, arguments.threads) as (
        url,
        process,
    ):
        counts, memory, idle = asyncio.run(soak(url, psutil.Process(process.pid), arguments.requests))
        process.terminate()
        status = process.wait(60)

    columns = ("sent", "wrong", "own", "leaks")
    header = ["Kind", "Requests", "Wrong or invalid", "With their own code", "With another's code"]
    print_table(header, [[kind, *(counts[kind, column] for column in columns)] for kind in MIX])
    # The first fifth is the warm-up. Medians of tenths leave out the ups and downs of single requests.
    tenth = len(memory) // 10
    warm, *later = (statistics.median(memory[i * tenth : (i + 1) * tenth]) / 2**20 for i in range(2, 10))
    growth = max(later) / warm - 1
    wrong, leaks = (sum(counts[kind, column] for kind in MIX) for column in ("wrong", "leaks"))
    checks = [
        ["Wrong or invalid replies", wrong, 0, not wrong],
        ["Replies with another's code", leaks, 0, not leaks],
        ["Slots and queue at the end", "empty" if idle else "in use", "empty", idle],
        ["Exit status after SIGTERM", status, 0, not status],
        [
            "Memory after warm-up",
            f"{warm:.0f} to {max(later):.0f} MB, {growth:+.1%}",
            "5%",
            growth <= MOST_GROWTH,
        ],
    ]
    print_table(["Check", "Found", "Target", "Met"], checks)
    print(f"{arguments.requests} requests from {CLIENTS} clients in {time.perf_counter() - began:.0f} s.")
    sys.exit(not all(check[-1] for check in checks))


if __name__ == "__main__":
    main()
