import json
import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ..llama.fitting import Fit, MemoryUse
from ..llama.load_options import LoadOptions
from ..loading import fit, load, memory_use
from ..request.registry import Registry
from .arguments import add_options, given_options


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = (
        "Exits with 1 if the model does not fit. With --no-fit, the options are taken as they are."
    )
    parser.add_argument("model", metavar="MODEL", help="a GGUF file, or hf:owner/repo[@revision][:quant]")
    parser.add_argument("--load", action="store_true", help="load the model, and show what it really holds")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with sizes in bytes")
    add_options(parser, "model", LoadOptions)


def run(arguments: Namespace, registry: Registry) -> int:
    options = given_options(arguments, LoadOptions)
    fitted = fit(arguments.model, registry=registry, **options) if options.pop("fit", True) else None
    problem = fitted.problem if fitted else None
    if arguments.load and not problem:
        chosen = {name: value for name, value in options.items() if not name.startswith("fit")}
        chosen |= fitted.options if fitted else {}
        with load(arguments.model, registry=registry, **chosen) as model:
            memory = memory_use(model)
    else:
        memory = fitted.memory if fitted else memory_use(arguments.model, registry=registry, **options)
    if arguments.json:
        print(json.dumps((asdict(fitted) if fitted else {}) | {"memory": list(map(asdict, memory))}))
    else:
        print(*(_choices(fitted) if fitted else []), *_table(memory), sep="\n")
    if problem:
        print(f"tokenloom: the model does not fit: {problem}", file=sys.stderr)
    return 1 if problem else 0


def _choices(fitted: Fit) -> list[str]:
    flags = ["-c", fitted.n_ctx, "-ngl", fitted.n_gpu_layers, "-cram", fitted.cache_ram]
    flags += [word for share in fitted.tensor_split or () for word in ("-ts", f"{share:g}")]
    flags += [word for override in fitted.override_tensor or () for word in ("-ot", override)]
    return [
        f"status        {fitted.status.replace('_', ' ')}",
        f"context       {fitted.n_ctx}",
        f"GPU layers    {'all' if fitted.n_gpu_layers < 0 else fitted.n_gpu_layers}",
        f"tensor split  {', '.join(f'{share:g}' for share in fitted.tensor_split or ()) or 'none'}",
        f"flags         {shlex.join(map(str, flags))}",
        "",
    ]


def _table(memory: list[MemoryUse]) -> list[str]:
    columns = ["model", "context", "compute", "total", "free"]
    rows = [["MiB", *columns], *([row.device, *(getattr(row, c) >> 20 for c in columns)] for row in memory)]
    return [f"{name:<10}" + "".join(f"{cell:>9}" for cell in cells) for name, *cells in rows]
