"""A few fixed cases of each fuzzer, so that they keep working between the runs of `make fuzz`."""

import importlib
from pathlib import Path
from random import Random

import pytest

CASES = {
    "peg": (300, "matched, by its grammar too"),
    "partial_json": (500, "healed"),
    "schemas": (40, "guarded"),
    "chains": (100, "ran"),
    "gbnf_text": (100, "read alike"),
    "chat_output": (20, "read back"),
}


@pytest.mark.parametrize("name", CASES)
def test_fuzzer(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "fuzz")
    monkeypatch.delenv("TOKENLOOM_CORPUS", raising=False)
    fuzz, (count, telling_outcome) = importlib.import_module(name).fuzz, CASES[name]
    assert telling_outcome in {fuzz(Random(seed)) for seed in range(count)}
