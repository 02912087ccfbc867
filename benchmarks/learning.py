"""Accuracy and speed by the number of reviewed documents: as `learned`, and as `examples`."""

import argparse
import resource
import time
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

from extraction import Tally, calibration_error, text_of
from extraction_cases import Case, folded
from harness import GRANITE, print_table
from learning_cases import TRIALS, pages
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_extract import ExtractionError, ExtractOptions, extract_many, learn
from tokenloom_values import Values

SIZES = {
    "snips": (1, 3, 10, 20, 35),
    "receipts": (1, 3, 10, 20, 40),
    "pdfs": (1, 3, 14),
    "names": (1, 3, 20),
    "intents": (1, 10, 40),
}
SHOWN = {"snips": (3, 10, 35), "receipts": (3, 20)}
"""The sizes at which they are also tried as examples."""
TITLES = {"snips": "Requests to a voice assistant (SNIPS)", "receipts": "Receipts"}
Tallies = dict[tuple[str, int], Tally]


def read(model: tokenloom.Model, cases: list[Case], tally: Tally, warm: Case, **options: Any) -> None:
    """The time leaves out the first text, which pays for the prompt's beginning."""
    list(extract_many(model, [warm.source], warm.shape, **options))
    began = time.perf_counter()
    outcomes = list(extract_many(model, [case.source for case in cases], warm.shape, **options))
    tally.seconds += time.perf_counter() - began
    for case, outcome in zip(cases, outcomes, strict=True):
        found = outcome.found if isinstance(outcome, ExtractionError) else outcome
        tally.add(case, to_jsonable_python(found.value), found.confidence)


def as_example(case: Case) -> tuple[str, dict[str, Any]]:
    """With its dates and amounts as its text spells them."""
    text = text_of(case)
    values = Values(text, ExtractOptions())
    mentions = [*values.find("decimal"), *values.find("date")] if "total" in case.expect else []
    spelled = {
        folded(reading): text[each.start : each.end]
        for each in mentions
        for reading in (each.value, each.rival)
    }
    return text, {name: spelled.get(folded(value), value) for name, value in case.expect.items()}


def curve(models: list[tokenloom.Model], name: str, has_examples: bool) -> Tallies:
    tallies: Tallies = defaultdict(Tally)
    for reviewed, scored in TRIALS[name]():
        read(models[0], scored, tallies["neither", 0], reviewed[0])
        for size in SIZES[name]:
            learned = learn(
                models[0], [(case.source, case.expect) for case in reviewed[:size]], scored[0].shape
            )
            read(models[0], scored, tallies["learned", size], reviewed[0], learned=learned)
            if has_examples and size in SHOWN.get(name, ()):
                examples = list(map(as_example, reviewed[:size]))
                read(models[1], scored, tallies["examples", size], reviewed[0], examples=examples)
    return tallies


def found_in_the_least_sure_fifth(said: list[tuple[Any, bool]]) -> str:
    wrong = [not is_right for _, is_right in sorted(said, key=lambda each: each[0])]
    return f"{sum(wrong[: len(wrong) // 5]) / max(sum(wrong), 1):.0%}"


def cost(model: tokenloom.Model) -> None:
    """Run it alone, as the memory is the process's peak so far."""

    def tell(what: str, began: float) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{what}: {time.perf_counter() - began:.1f} s, {peak} MiB", flush=True)

    cases, began = pages(), time.perf_counter()
    list(extract_many(model, [case.source for case in cases], cases[0].shape))
    tell(f"reading {len(cases)} invoices", began)
    began = time.perf_counter()
    for name in ("kernel_ridge", "linear_model", "feature_extraction"):
        import_module(f"sklearn.{name}")
    tell("importing scikit-learn, as the first call of learn does", began)
    many = [(f"{text_of(case)}\ncopy {number}", case.expect) for case in cases for number in range(50)]
    for reviewed in ([(case.source, case.expect) for case in cases], many):
        began, learned = time.perf_counter(), learn(model, reviewed, cases[0].shape)
        tell(f"learning from {len(reviewed)}, of which {learned.documents} are used", began)


def draw(curves: dict[str, Tallies], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(TITLES), sharey=True), TITLES, strict=True):
        for way, style in (("learned", "o-C0"), ("examples", "s--C1")):
            points = [
                (size, float(each.row()[0]))
                for (own, size), each in curves[name].items()
                if own in (way, "neither")
            ]
            axes.plot(*zip(*points, strict=True), style, label=f"{way}=")
        axes.set(title=TITLES[name], xlabel="Reviewed documents", ylim=(0.5, 1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    figure.axes[0].set_ylabel("F1")
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--sets", default="snips,receipts", help=f"of {', '.join(TRIALS)}; or cost")
    parser.add_argument("--examples", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--picture", type=Path, help="draw the curves of snips and receipts to this file")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()
    # Each way has a model of its own, so that none pushes the other's prompt out of the cache.
    models, curves = [tokenloom.load(given.model, n_ctx=16384, n_threads=given.threads) for _ in range(2)], {}
    for name in given.sets.split(","):
        if name == "cost":
            cost(models[0])
            continue
        curves[name] = curve(models, name, given.examples)
        header = [
            "reviewed",
            "F1",
            "values",
            "calibration error",
            "mistakes in the least sure fifth",
            "seconds",
        ]
        rows = [
            [
                way,
                size,
                each.row()[0],
                each.row()[3],
                calibration_error(each.said),
                found_in_the_least_sure_fifth(each.said),
                f"{each.seconds:.1f}",
            ]
            for (way, size), each in curves[name].items()
        ]
        print_table([name, *header], rows)
    if given.picture:
        draw(curves, given.picture)


if __name__ == "__main__":
    main()
