"""The crossing of all features in tests/test_features_crossed.py, with ever new seeds."""

import runpy
from pathlib import Path
from random import Random

from fuzzing import run

TEST = runpy.run_path(str(Path(__file__).parents[1] / "tests/test_features_crossed.py"))


def fuzz(choices: Random) -> str:
    seen = TEST["cross"](choices, choices.choices(list(TEST["GRAMMARS"]), k=4))
    return "with a request that had no way on" if seen["error"] else "all answered"


if __name__ == "__main__":
    run(fuzz)
