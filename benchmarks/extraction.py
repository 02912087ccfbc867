"""F1 and calibration from field names alone: `extract`, the same shape through `chat`, and LangExtract."""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin

from extraction_cases import SETS, Case, marks, spread, values_of
from harness import GRANITE, print_table
from pydantic import create_model
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom_documents import read_document
from tokenloom_extract import ExtractionError, extract

N_CTX, MAX_TOKENS, BINS = 8192, 700, 5
Answer = tuple[Any, dict[str, float]]
"""JSON data, and the confidence of each pointer."""


def by_extract(model: tokenloom.Model, case: Case) -> Answer:
    """A refused value, such as a date with two readings, counts as missing."""
    try:
        found = extract(model, case.source, case.shape)
    except ExtractionError as error:
        found = error.found
    return to_jsonable_python(found.value), found.confidence


def by_chat(model: tokenloom.Model, case: Case) -> Answer:
    """It gets a PDF's text from our reader, and must write every field, if only as null."""
    names = list(schema_of(case)["properties"])
    task = "Extract these fields as JSON, with null or [] for those that the text does not give"
    messages = [{"role": "user", "content": f"{task}: {', '.join(names)}\n\n{text_of(case)}"}]
    shape = case.shape | {"required": names} if isinstance(case.shape, dict) else all_required(case.shape)
    try:
        reply = model.chat(messages, grammar=shape, **GREEDY, **CONFIDENT)
    except tokenloom.InvalidValueError as error:
        return json.loads(error.text), {}
    scores = {key: each["confidence"] for key, each in reply.result.notes.get("confidence", {}).items()}
    return to_jsonable_python(reply.value) if reply.complete else {}, scores


def all_required(kind: Any) -> Any:
    if get_origin(kind) is list:
        return list[all_required(*get_args(kind))]
    if not hasattr(kind, "model_fields"):
        return kind
    fields = {name: (all_required(each.annotation), ...) for name, each in kind.model_fields.items()}
    return create_model(kind.__name__, **fields)


def by_langextract(model: tokenloom.Model, case: Case) -> Answer:
    """It needs an example, and gets one on another subject. A grammar holds the model to its format."""
    import langextract
    from langextract.core.base_model import BaseLanguageModel
    from langextract.core.types import ScoredOutput

    names = list(schema_of(case)["properties"])
    item = [
        {"properties": {name: {"type": "string"}}, "required": [name], "additionalProperties": False}
        for name in names
    ]
    items = {"type": "array", "items": {"type": "object", "anyOf": item}, "maxItems": len(names)}
    grammar = {
        "type": "object",
        "properties": {"extractions": items},
        "required": ["extractions"],
        "additionalProperties": False,
    }

    class Local(BaseLanguageModel):
        def infer(self, batch_prompts, **_):
            for prompt in batch_prompts:
                reply = model.chat([{"role": "user", "content": prompt}], grammar=grammar, **GREEDY)
                yield [ScoredOutput(score=1.0, output=reply.content)]

    shown = {"quantity": "two", "size": "large", "product_type": "jackets", "recipient": "Ines Okafor"}
    example = langextract.data.ExampleData(
        "please send two large jackets to Ines Okafor",
        [langextract.data.Extraction(*each) for each in shown.items()],
    )
    found = langextract.extract(
        text_of(case),
        f"Extract those of these fields that the text gives, in its exact words: {', '.join(names)}",
        [example],
        model=Local(),
        fence_output=False,
        use_schema_constraints=False,
        show_progress=False,
        resolver_params={"suppress_parse_errors": True},
    )
    # It marks what it could not find in the text, and those are left out.
    grounded = [each for each in found.extractions or () if each.char_interval]
    return {each.extraction_class: each.extraction_text for each in reversed(grounded)}, {}


GREEDY = {"temperature": 0, "max_tokens": MAX_TOKENS, "enable_thinking": False}
CONFIDENT = {"confidence": True, "confidence_threshold": 0, "end_loops": True}
WAYS: dict[str, Callable[[tokenloom.Model, Case], Answer]] = {
    "extract": by_extract,
    "chat": by_chat,
    "langextract": by_langextract,
}


def schema_of(case: Case) -> dict[str, Any]:
    return case.shape if isinstance(case.shape, dict) else case.shape.model_json_schema()


def text_of(case: Case) -> str:
    return case.source if isinstance(case.source, str) else read_document(case.source).text


def calibration_error(said: list[tuple[float | None, bool]]) -> str:
    """The mean distance between confidence and the share that is right, over bins of equal width."""
    rated = [(chance, is_right) for chance, is_right in said if chance is not None]
    gaps: Counter[int] = Counter()
    for chance, is_right in rated:
        gaps[min(int(chance * BINS), BINS - 1)] += chance - is_right
    return f"{sum(map(abs, gaps.values())) / len(rated):.2f}" if rated else ""


@dataclass
class Tally:
    missing: int = 0
    seconds: float = 0
    said: list[tuple[float | None, bool]] = field(default_factory=list)
    absent: list[tuple[float | None, bool]] = field(default_factory=list)

    def add(self, case: Case, data: Any, confidence: dict[str, float]) -> list[Any]:
        """Returns the mistakes."""
        marked, missing = marks(case, data)
        self.missing += missing.total()
        self.said += [(confidence.get(pointer), is_right) for pointer, is_right in marked.items()]
        empty = [
            name
            for name in schema_of(case)["properties"]
            if data.get(name) in (None, []) and case.scored(name)
        ]
        self.absent += [(confidence.get(f"/{name}"), case.expect.get(name) in (None, [])) for name in empty]
        wrong = [(pointer, value) for pointer, _, value in values_of(data) if marked.get(pointer) is False]
        return wrong + [("missing", *each) for each in missing]

    def row(self) -> list[object]:
        right = sum(is_right for _, is_right in self.said)
        f1 = 2 * right / (len(self.said) + right + self.missing)
        errors = map(calibration_error, (self.said, self.absent))
        return [f"{f1:.2f}", right, len(self.said), right + self.missing, *errors, f"{self.seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--rows", type=int, help="the most rows of each set, spread evenly")
    parser.add_argument("--sets", default="invoices,receipts,names,snips", help=f"of {', '.join(SETS)}")
    parser.add_argument("--ways", default=",".join(WAYS), help="LangExtract runs on snips alone")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--mistakes", action="store_true", help="print each wrong value")
    given = parser.parse_args()
    # Each has a model of its own, so that none pushes another's prompt out of the cache.
    models = {
        way: tokenloom.load(given.model, n_ctx=N_CTX, n_threads=given.threads)
        for way in given.ways.split(",")
    }
    for name in given.sets.split(","):
        cases = spread(list(SETS[name]("judge")), given.rows)
        tallies = {way: Tally() for way in models if way != "langextract" or name == "snips"}
        for case in cases:
            for way, tally in tallies.items():
                began = time.perf_counter()
                answer = WAYS[way](models[way], case)
                tally.seconds += time.perf_counter() - began
                if (mistakes := tally.add(case, *answer)) and given.mistakes:
                    print(f"{way}: {str(case.source)[-40:]!r}: {mistakes}")
        header = ["F1", "right", "given", "due", "calibration error", "the same of absent values", "seconds"]
        print_table(
            [f"{name}, {len(cases)} texts", *header], [[way, *each.row()] for way, each in tallies.items()]
        )


if __name__ == "__main__":
    main()
