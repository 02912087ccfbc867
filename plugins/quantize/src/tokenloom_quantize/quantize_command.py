import json
import logging
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import tokenloom
from tokenloom.cli import arguments as shared
from tokenloom_native import Quantizer

from .options import QuantizeOptions
from .quantizing import quantize


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.epilog = "Prints the output's path, and its size and any notes on stderr."
    parser.add_argument("model", metavar="MODEL", help="an F16, BF16 or F32 GGUF, or hf:owner/repo")
    parser.add_argument("output", metavar="OUTPUT", help="the file to write")
    parser.add_argument("type", metavar="TYPE", help=", ".join(sorted(Quantizer.FILE_TYPES)))
    parser.add_argument("--imatrix", metavar="F", help="an importance matrix, GGUF or legacy")
    parser.add_argument(
        "--tensor-type-file", metavar="F", help="PATTERN=TYPE entries, separated by blanks or lines"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("-v", "--verbose", action="store_true", help="show llama.cpp's log")
    shared.add_options(parser, "quantizing", QuantizeOptions)


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    if arguments.verbose:
        logging.getLogger("tokenloom.llama").setLevel(logging.INFO)
    options = shared.given_options(arguments, QuantizeOptions)
    if (file := arguments.tensor_type_file) is not None:
        options["tensor_types"] = [*options.get("tensor_types", []), *_read_types(file, arguments.output)]
    result = quantize(
        arguments.model,
        arguments.output,
        arguments.type,
        imatrix=arguments.imatrix,
        progress=not arguments.verbose,
        registry=registry,
        **options,
    )
    for note in result.notes:
        print(f"tokenloom: note: {note}", file=sys.stderr)
    if arguments.json:
        print(json.dumps(asdict(result), default=os.fspath))
        return 0
    counts = [f"{count} {kind}" for kind, count in Counter(result.tensor_types.values()).most_common()]
    figures = (
        f"{result.source_size / 2**20:.1f} MiB to {result.size / 2**20:.1f} MiB, "
        f"{result.bits_per_weight:.2f} bits a weight; tensors: {', '.join(counts)}"
    )
    if options.get("dry_run"):
        print(figures)
    else:
        print(figures, file=sys.stderr)
        # A file's name need not be text.
        sys.stdout.buffer.write(os.fsencode(result.paths[0]) + b"\n")
    return 0


def _read_types(file: str, output: str) -> list[str]:
    entries = re.sub(r"[ \t]*=[ \t]*", "=", shared.read_text(file)).split()
    if not entries:
        raise tokenloom.OptionError(f"{file} has no PATTERN=TYPE entry")
    if Path(file).resolve() == Path(output).resolve():
        raise tokenloom.OptionError(f"{output} is an input: give the output another name")
    return entries
