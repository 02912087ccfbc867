import sys
from argparse import ArgumentParser, Namespace

from ..api.results import Result
from ..request.registry import Registry
from . import arguments as shared


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = "Exits with 1 if the output was cut off before its grammar was complete."
    shared.add_prompt_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    shared.add_model_arguments(parser)
    shared.add_request_arguments(parser, registry)


def run(arguments: Namespace, registry: Registry) -> int:
    options = shared.request_from(arguments, registry)
    with shared.model_from(arguments, registry) as model:
        prompt = shared.prompt_from(arguments, model)
        if arguments.json:
            result = model.generate(prompt, **options)
            print(result.model_dump_json())
        else:
            stream = model.stream(prompt, **options)
            for event in stream:
                print(*event.channels.values(), sep="", end="", file=sys.stderr, flush=True)
                print(event.text, end="", flush=True)
            print(flush=True)
            result = stream.result
    print(summary(result), file=sys.stderr)
    return int(options["grammar"] is not None and not result.complete)


def summary(result: Result) -> str:
    stats = result.stats
    parts = [f"{stats.output_tokens} tokens", f"{stats.forced} forced"]
    if stats.passes:
        parts.append(f"{stats.tokens_per_second:.1f} tokens/s")
    if stats.drafted:
        parts.append(f"{stats.accepted} of {stats.drafted} drafted accepted")
    if not result.complete:
        cause = "the length limit" if result.finish_reason == "length" else "a stop string"
        parts.append(f"incomplete: cut by {cause}")
    return ", ".join(parts)
