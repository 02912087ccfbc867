"""The prompts of the generation benchmarks. They are model-written, and `expect` is model-labelled."""

import json
from pathlib import Path
from typing import Any

Case = dict[str, Any]

FILES = {"main": "generation.jsonl", "more": "generation_more.jsonl"}


def read_cases(path: str | Path) -> list[Case]:
    """`path` is a JSON Lines file, or a key of `FILES`. Every case with a schema is of the kind `json`."""
    file = Path(__file__).with_name(FILES[path]) if path in FILES else Path(path)
    cases = [json.loads(line) for line in file.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return [case | {"kind": "json"} if case.get("schema") else case for case in cases]


def messages_of(case: Case) -> list[dict[str, str]]:
    return [{"role": "user", "content": case["prompt"]}]


def fields_right(case: Case, text: str) -> int:
    try:
        value = json.loads(text)
    except ValueError:
        return 0
    return sum(folded(value.get(key)) == folded(wanted) for key, wanted in case.get("expect", {}).items())


def folded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(folded, value))
    return value.casefold() if isinstance(value, str) else value
