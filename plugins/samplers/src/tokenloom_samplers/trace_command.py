import math
from argparse import ArgumentParser, Namespace

from rich import box
from rich.console import Console
from rich.table import Table

from tokenloom import Alternative, Event, Registry
from tokenloom.cli import arguments as shared

_DEFAULT_TOKENS = 32
_SHOWN = 3


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    shared.add_prompt_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result, with its events, as JSON")
    shared.add_model_arguments(parser)
    shared.add_request_arguments(parser, registry)
    parser.set_defaults(max_tokens=_DEFAULT_TOKENS)


def run(arguments: Namespace, registry: Registry) -> int:
    options = shared.request_from(arguments, registry)
    console = Console(markup=False, emoji=False, highlight=False)
    with shared.model_from(arguments, registry) as model:
        stream = model.stream(shared.prompt_from(arguments, model), trace=True, **options)
        if arguments.json:
            print(stream.result.model_dump_json())
        else:
            for number, event in enumerate(stream, start=1):
                text = model.vocab.pieces[event.token].decode(errors="backslashreplace")
                console.print(_headline(number, text, event), style="bold" if event.trace else "dim")
                if event.trace:
                    console.print(_table(event))
            console.print(f"{stream.result.text!r}, ended by {stream.result.finish_reason}")
    return 0


def _headline(number: int, text: str, event: Event) -> str:
    line = f"{number}. {text!r} (token {event.token}, {event.origin})"
    if event.logprob is None or event.chain_logprob is None:
        return line
    return f"{line}: model {math.exp(event.logprob):.1%}, after the chain {math.exp(event.chain_logprob):.1%}"


def _table(event: Event) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column("stage", no_wrap=True)
    for title in ("in", "out", "cut"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("likeliest removed", style="red")
    table.add_column("likeliest kept", style="green")
    for cut in event.trace or ():
        counts = str(cut.before), str(cut.after), f"{cut.removed_mass:.1%}"
        table.add_row(cut.stage, *counts, _listed(cut.removed), _listed(cut.kept))
    table.caption = " "
    return table


def _listed(alternatives: list[Alternative]) -> str:
    return "\n".join(f"{each.text!r} {math.exp(each.logprob):.1%}" for each in alternatives[:_SHOWN])
