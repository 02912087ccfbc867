"""Slot F1 from field names alone: `extract`, the same class through `chat`, and through xllamacpp."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from harness import GRANITE, corpus, print_table
from pydantic import BaseModel, ValidationError, create_model
from receipts import PURCHASES, RECEIPTS

import tokenloom
from tokenloom_extract import extract

N_CTX, MAX_TOKENS = 4096, 300
Case = tuple[str, BaseModel]
Way = Callable[[str, type[BaseModel]], tuple[BaseModel | None, dict[str, float]]]


@cache
def class_of(names: tuple[str, ...]) -> type[BaseModel]:
    return create_model("Request", **dict.fromkeys(names, (str | None, None)))


def snips(part: str, count: int | None) -> list[Case]:
    """Every fourth row was used in development. A smaller count is spread evenly over the part."""
    rows = map(json.loads, (corpus() / "answers" / "snips.jsonl").read_text().splitlines())
    rows = [row for i, row in enumerate(rows) if part == "all" or (i % 4 == 0) == (part == "development")]
    count = min(count or len(rows), len(rows))
    rows = [rows[i * len(rows) // count] for i in range(count)]
    return [(row["text"], class_of(tuple(row["fields"]))(**row["expect"])) for row in rows]


def question(text: str, shape: type[BaseModel]) -> list[dict[str, str]]:
    names = ", ".join(shape.model_fields)
    task = f"Extract these fields as JSON, with null for those that the text does not give: {names}"
    return [{"role": "user", "content": f"{task}\n\n{text}"}]


def ways(path: str, threads: int, names: list[str]) -> dict[str, Way]:
    """Each has a model of its own, so that none pushes another's prompt out of the cache."""
    ours, plain = (tokenloom.load(path, n_ctx=N_CTX, n_threads=threads) for _ in range(2))
    settings = {"temperature": 0, "max_tokens": MAX_TOKENS}

    def by_extract(text, shape):
        found = extract(ours, text, shape)
        return found.value, found.confidence

    def by_chat(text, shape):
        reply = plain.chat(
            question(text, shape),
            grammar=shape,
            enable_thinking=False,
            confidence=True,
            confidence_threshold=0,
            **settings,
        )
        return reply.value, {
            key: each["confidence"] for key, each in reply.result.notes["confidence"].items()
        }

    def by_peer(text, shape):
        prompt = plain.chat_prompt(question(text, shape), enable_thinking=False)
        reply = peer.handle_completions(
            {"prompt": prompt, "json_schema": shape.model_json_schema(), **settings}
        )
        return shape.model_validate_json(reply["choices"][0]["text"]), {}

    if "xllamacpp" in names:
        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path, params.n_ctx, params.verbosity = path, N_CTX, 0
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        peer = xllamacpp.Server(params)
    every = {"extract": by_extract, "chat": by_chat, "xllamacpp": by_peer}
    return {name: every[name] for name in names}


def leaves(data: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(value, f"{pointer}/{key}")
    elif data not in (None, ""):
        yield pointer, folded(data) if isinstance(data, str) else data


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


@dataclass
class Tally:
    due: int = 0
    invented: int = 0
    seconds: float = 0
    said: list[tuple[float | None, bool]] = field(default_factory=list)

    def add(self, way: Way, text: str, expected: BaseModel) -> dict[str, Any]:
        began = time.perf_counter()
        try:
            value, confidence = way(text, type(expected))
        except (tokenloom.InvalidValueError, ValidationError):
            value, confidence = None, {}
        self.seconds += time.perf_counter() - began
        got, wanted = dict(leaves(value and value.model_dump())), dict(leaves(expected.model_dump()))
        self.due += len(wanted)
        self.invented += sum(isinstance(each, str) and each not in folded(text) for each in got.values())
        self.said += [(confidence.get(key), wanted.get(key) == each) for key, each in got.items()]
        return {key: each for key in got | wanted if (each := got.get(key)) != wanted.get(key)}

    def row(self) -> list[object]:
        right = sum(is_right for _, is_right in self.said)
        rated = sorted((each for each in self.said if each[0] is not None), key=lambda each: each[0])
        wrong = [not is_right for _, is_right in rated]
        caught = f"{sum(wrong[: len(wrong) // 5]) / sum(wrong):.0%}" if any(wrong) else ""
        f1 = 2 * right / (len(self.said) + self.due)
        return [f"{f1:.2f}", right, len(self.said), self.due, self.invented, caught, f"{self.seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--rows", type=int, help="the most rows of each set")
    parser.add_argument("--part", choices=["held-out", "development", "all"], default="held-out")
    parser.add_argument("--sets", default="snips,receipts,items")
    parser.add_argument("--ways", default="extract,chat,xllamacpp")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--mistakes", action="store_true", help="print each wrong value")
    given = parser.parse_args()
    contenders = ways(str(tokenloom.model_path(given.model)), given.threads, given.ways.split(","))
    for name in given.sets.split(","):
        written = {"receipts": RECEIPTS, "items": PURCHASES}
        cases = snips(given.part, given.rows) if name == "snips" else written[name][: given.rows]
        tallies = {way: Tally() for way in contenders}
        for text, expected in cases:
            for way, tally in tallies.items():
                if (mistakes := tally.add(contenders[way], text, expected)) and given.mistakes:
                    print(f"{way}: {text[:60]!r}: {mistakes}")
        header = [
            "F1",
            "right",
            "given",
            "due",
            "not in the text",
            "mistakes in the least sure fifth",
            "seconds",
        ]
        print_table(
            [f"{name}, {len(cases)} texts", *header], [[way, *each.row()] for way, each in tallies.items()]
        )


if __name__ == "__main__":
    main()
