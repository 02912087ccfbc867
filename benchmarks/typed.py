"""Fields right for pydantic classes, the cost of scoring labels, and a returning prefix, beside xllamacpp."""

import argparse
import logging
import statistics
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from harness import MODEL, interleaved_medians, print_table
from pydantic import BaseModel, ValidationError
from typed_cases import CASES, NESTED_CASES
from workloads import read_cases

import tokenloom

THREADS, N_CTX, MAX_TOKENS = 2, 2048, 120
ALL_CASES = CASES + NESTED_CASES
CHAT_MODELS = ["hf:ibm-granite/granite-4.0-350m", "hf:HuggingFaceTB/SmolLM2-360M-Instruct"]
LABELS = ["billing", "technical fault", "feature request", "account access", "shipping"]
LABELS += ["refund", "complaint", "praise", "legal question", "other"]


def start_peer(path: str) -> Any:
    """With its defaults for slots and the prompt cache."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.verbosity = path, N_CTX, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = THREADS
    return xllamacpp.Server(params)


def verdicts(text: str, expected: BaseModel) -> dict[str, bool]:
    """Whether each field is right. Output that does not validate has none right."""
    try:
        got = type(expected).model_validate_json(text)
    except ValidationError:
        return dict.fromkeys(vars(expected), False)
    return {name: _folded(getattr(got, name)) == _folded(value) for name, value in expected}


def _folded(value: object) -> object:
    return value.casefold() if isinstance(value, str) else value


def accuracy(model: tokenloom.Model, peer: Any) -> None:
    right: Counter[str] = Counter()
    warnings: Counter[tuple[bool, bool]] = Counter()
    for text, expected in CASES:
        cls, options = type(expected), {"temperature": 0, "max_tokens": MAX_TOKENS}
        prompt = model.chat_prompt([{"role": "user", "content": f"Extract the facts as JSON.\n\n{text}"}])
        ours = model.generate(prompt, grammar=cls, confidence=True, **options)
        reply = peer.handle_completions({"prompt": prompt, "json_schema": cls.model_json_schema(), **options})
        outputs = {"tokenloom, the class": ours.text}
        for order in ("auto", "schema"):
            plain = model.generate(prompt, grammar=cls.model_json_schema(), key_order=order, **options)
            outputs[f"llguidance, its plain schema, key_order={order}"] = plain.text
        for name, output in (outputs | {"xllamacpp, its plain schema": reply["choices"][0]["text"]}).items():
            right[name] += sum(verdicts(output, expected).values())
        for field, is_right in verdicts(ours.text, expected).items():
            warnings[is_right, ours.notes["confidence"].get(f"/{field}", {}).get("doubtful", False)] += 1
    print_table([f"{len(CASES)} texts", f"fields right of {warnings.total()}"], right.items())
    for is_right, name in ((False, "wrong"), (True, "right")):
        flagged = warnings[is_right, True]
        print(f"The warning flagged {flagged} of our {flagged + warnings[is_right, False]} {name} fields.")


def leaves(value: Any, path: str = "") -> dict[str, object]:
    if not isinstance(value, BaseModel):
        return {path: _folded(value)}
    return {at: leaf for name, part in value for at, leaf in leaves(part, f"{path}/{name}").items()}


def fields_right(model: tokenloom.Model, *, plain: bool, **options: Any) -> int:
    """Through `chat`. A key that is left out counts as its default, and an invalid answer has none right."""
    asks = [
        {
            "messages": [{"role": "user", "content": f"Extract the facts as JSON.\n\n{text}"}],
            "grammar": expected.model_json_schema() if plain else type(expected),
        }
        for text, expected in ALL_CASES
    ]
    right = 0
    replies = model.chat_many(asks, temperature=0, max_tokens=MAX_TOKENS, **options)
    for reply, (_, expected) in zip(replies, ALL_CASES, strict=True):
        if not isinstance(reply, tokenloom.Error) and reply.complete:
            with suppress(ValidationError):
                got = leaves(type(expected).model_validate_json(reply.content))
                right += sum(got.get(at) == leaf for at, leaf in leaves(expected).items())
    return right


def schema_beside_class(names: list[str], threads: int) -> None:
    """The target: a plain schema within one field in twenty of the class."""
    total, rows = sum(len(leaves(expected)) for _, expected in ALL_CASES), []
    for name in names:
        with tokenloom.load(name, n_ctx=N_CTX, n_threads=threads) as model:
            typed, plain, *unlisted = (
                fields_right(model, plain=is_plain, describe_fields=listed)
                for listed in (None, False)
                for is_plain in (False, True)
            )
        rows.append([name, typed, plain, *unlisted, "met" if typed - plain <= total / 20 else "missed"])
    columns = ["class", "plain schema", "class, no list", "plain schema, no list", "target"]
    print_table([f"fields right of {total}", *columns], rows)


def long_prompts(model: tokenloom.Model) -> tuple[list[int], list[int]]:
    """Two prompts of 200 tokens with nothing in common."""
    tokens = model.vocab.tokenize("\n".join(case["prompt"] for case in read_cases("more")))
    return tokens[:200], tokens[300:500]


def scoring(model: tokenloom.Model) -> None:
    prompt, _ = long_prompts(model)

    def score(count: int) -> None:
        model.clear_cache()
        model.score(prompt, LABELS[:count])

    seconds = interleaved_medians({"one": lambda: score(1), "ten": lambda: score(10)}, rounds=5)
    print(
        f"\nOne label takes {seconds['one']:.2f} s, ten {seconds['ten'] / seconds['one']:.2f} times that.\n"
    )


def returning_prefix(model: tokenloom.Model, peer: Any) -> None:
    """Prefixes A, B, A, each with a new ending: the third request's time to its first token."""
    first, second = long_prompts(model)
    engines = {
        "tokenloom": lambda prompt: model.generate(prompt, max_tokens=1),
        "xllamacpp": lambda prompt: peer.handle_completions({"prompt": prompt, "n_predict": 1}),
    }
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    for round_ in range(5):
        for name, ask in engines.items():
            for turn, prefix in enumerate((first, second, first)):
                prompt = [1000 + round_, *prefix, *[2000 + turn] * 8]
                time.sleep(0.05)
                began = time.perf_counter()
                ask(prompt)
            seconds[name].append(time.perf_counter() - began)
    rows = [[name, f"{statistics.median(times) * 1000:.0f}"] for name, times in seconds.items()]
    print_table(["prefixes A, B, A", "ms to the third's first token"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default="schemas,accuracy,scoring,prefix")
    parser.add_argument("--models", default=",".join(CHAT_MODELS), help="for the part schemas")
    parser.add_argument("--threads", type=int, default=THREADS, help="for the part schemas")
    arguments = parser.parse_args()
    parts = arguments.parts.split(",")
    logging.getLogger("tokenloom").setLevel(logging.ERROR)
    if "schemas" in parts:
        schema_beside_class(arguments.models.split(","), arguments.threads)
    if parts == ["schemas"]:
        return
    path = tokenloom.model_path(MODEL)
    model, peer = tokenloom.load(path, n_ctx=N_CTX, n_threads=THREADS), start_peer(str(path))
    if "accuracy" in parts:
        accuracy(model, peer)
    if "scoring" in parts:
        scoring(model)
    if "prefix" in parts:
        returning_prefix(model, peer)


if __name__ == "__main__":
    main()
