import json
import re
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

import tokenloom

from .formats import load_imatrix
from .imatrix import ImportanceEntry


def add_arguments(parser: ArgumentParser, registry: tokenloom.Registry) -> None:
    parser.epilog = (
        "A row shows how many weight matrices are of a kind (one for each layer and expert), "
        "how many of them saw no input, and their mean and largest importance."
    )
    parser.add_argument("file", metavar="FILE", help="what llama-imatrix wrote, GGUF or legacy")
    parser.add_argument("--tensors", action="store_true", help="a row for each tensor, not for each kind")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every tensor")


def run(arguments: Namespace, registry: tokenloom.Registry) -> int:
    matrix = load_imatrix(arguments.file)
    entries = {name: matrix.entries[name] for name in sorted(matrix.entries, key=_layer_order)}
    facts = {key: getattr(matrix, key) for key in ("format", "datasets", "chunk_count", "chunk_size")}
    if arguments.json:
        print(json.dumps(facts | {"tensors": {name: _figures([entry]) for name, entry in entries.items()}}))
        return 0
    facts["datasets"] = ", ".join(map(repr, matrix.datasets))
    for key, value in (facts | {"tensors": len(entries)}).items():
        print(f"{key.replace('_', ' '):12}{value or 'unknown'}")
    groups: dict[str, list[ImportanceEntry]] = {}
    for name, entry in entries.items():
        groups.setdefault(name if arguments.tensors else re.sub(r"\.\d+\.", ".*.", name), []).append(entry)
    print()
    _print_table({name: _figures(group) for name, group in groups.items()})
    for name, entry in entries.items():
        if fault := entry.fault:
            print(f"{name} has {fault}, and cannot be used")
    return 0


def _layer_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(10), name)


def _figures(entries: list[ImportanceEntry]) -> dict[str, Any]:
    counts = np.concatenate([entry.counts for entry in entries])
    seen = np.concatenate([entry.importance[entry.counts > 0].ravel() for entry in entries])
    finite = seen[np.isfinite(seen)]
    return {
        "matrices": counts.size,
        "no_input": int((counts == 0).sum()),
        "columns": max(entry.sums.shape[1] for entry in entries),
        "least_count": int(counts.min()),
        "mean": float(finite.mean(dtype=np.float64)) if finite.size else None,
        "max": float(finite.max()) if finite.size else None,
        "zeros": int((seen == 0).sum()),
        "not_finite": seen.size - finite.size,
    }


def _print_table(rows: dict[str, dict[str, Any]]) -> None:
    heads = [key.replace("_", " ") for key in next(iter(rows.values()))]
    table = [["tensor", *heads], *([name, *map(_cell, row.values())] for name, row in rows.items())]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
