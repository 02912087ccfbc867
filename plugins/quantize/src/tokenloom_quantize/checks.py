"""Holds llama.cpp's plan against the request before any weight is read.

Each check raises for what would fail or be dropped, and returns notes on what may surprise.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import tokenloom
from tokenloom_native import PlannedTensor

from .imatrix import ImportanceEntry, ImportanceMatrix
from .options import QuantizeOptions

Entries = Mapping[str, ImportanceEntry]
_LEAVE_OUT = "exclude_weights (--exclude-weights) leaves entries out"


def chosen_entries(matrix: ImportanceMatrix | None, options: QuantizeOptions) -> Entries:
    included, excluded = options.include_weights, options.exclude_weights
    if matrix is None:
        if included or excluded:
            raise tokenloom.OptionError("include_weights and exclude_weights need an importance matrix")
        return {}
    for text in (*included, *excluded):
        if not any(text in name for name in matrix.entries):
            raise tokenloom.OptionError(f"no entry of the importance matrix has {text!r} in its name")
    entries = {
        name: entry
        for name, entry in matrix.entries.items()
        if any(text in name for text in included or [""]) and not any(text in name for text in excluded)
    }
    if not entries:
        raise tokenloom.OptionError("no entry of the importance matrix is left to use")
    if faults := {name: fault for name, entry in entries.items() if (fault := entry.fault)}:
        fault = next(iter(faults.values()))
        raise tokenloom.ModelError(f"the importance matrix has {fault} for {_some(faults)}; {_LEAVE_OUT}")
    return entries


def review(tensors: Sequence[PlannedTensor], entries: Entries, options: QuantizeOptions) -> list[str]:
    if not tensors:
        raise tokenloom.ModelError("the model has no weights")
    return [
        *_check_source(tensors, options),
        *_check_types(tensors, options),
        *_check_fit(tensors, entries),
        *_check_coverage(tensors, entries),
    ]


def _check_source(tensors: Sequence[PlannedTensor], options: QuantizeOptions) -> Iterator[str]:
    if (again := [each for each in tensors if each.requantized]) and not options.allow_requantize:
        raise tokenloom.OptionError(
            f"the model is already quantized ({again[0].name} is {again[0].source_type}). Start from its "
            "F16 or BF16 file, or accept the loss with allow_requantize (--allow-requantize)"
        )
    if all(each.type == each.source_type for each in tensors):
        yield "no tensor changes its type"


def _check_types(tensors: Sequence[PlannedTensor], options: QuantizeOptions) -> Iterator[str]:
    for pattern, kind in options.tensor_types:
        found = [each for each in tensors if re.search(pattern, each.name)]
        if not found:
            raise tokenloom.OptionError(f"tensor_types: {pattern!r} finds no tensor of the model")
        if not any(each.wanted_type == kind for each in found):
            raise tokenloom.OptionError(
                f"tensor_types: {pattern}={kind} would have no effect, as {found[0].name} is {found[0].type} "
                "regardless. The first pattern wins, norms keep their type, "
                "and the types F16, BF16 and F32 take no pattern"
            )
    output_is_named = options.output_tensor_type or options.leave_output_tensor
    if options.output_tensor_type and options.leave_output_tensor:
        raise tokenloom.OptionError("give output_tensor_type or leave_output_tensor, not both")
    if output_is_named and not any(each.name == "output.weight" for each in tensors):
        yield "the model has no output.weight: its token embeddings serve as the output, with their own type"
    if unfit := [each for each in tensors if each.type != each.wanted_type]:
        changes = ", ".join(sorted({f"{each.type} for {each.wanted_type}" for each in unfit}))
        yield f"the rows of {_some([each.name for each in unfit])} need smaller blocks, and get {changes}"


def _check_fit(tensors: Sequence[PlannedTensor], entries: Entries) -> Iterator[str]:
    by_name = {each.name: each for each in tensors}
    if strangers := [name for name in entries if name not in by_name]:
        way_out = f"; if it is not, {_LEAVE_OUT}" if len(strangers) < len(entries) else ""
        raise tokenloom.ModelError(
            f"the model lacks {_some(strangers)}, so the importance matrix is another model's{way_out}"
        )
    for name, entry in entries.items():
        if entry.sums.size != (size := by_name[name].importance_size):
            way_out = f"; if it is not, {_LEAVE_OUT}" if by_name[name].is_table else ""
            raise tokenloom.ModelError(
                f"the importance matrix has {entry.sums.size} values for {name}, which takes {size}, "
                f"so it is another model's{way_out}"
            )
    if partial := [name for name, entry in entries.items() if not entry.counts.all()]:
        yield f"some experts of {_some(partial)} saw no input, and weigh all their columns alike"


def _check_coverage(tensors: Sequence[PlannedTensor], entries: Entries) -> Iterator[str]:
    lacking = [each for each in tensors if each.name not in entries]
    if needy := [each for each in lacking if each.needs_importance]:
        names = _some([each.name for each in needy])
        raise tokenloom.OptionError(
            f"{needy[0].type} needs importance, and the matrix has none for {names}; "
            "tensor_types (--tensor-type) can give them another type"
            if entries
            else f"{needy[0].type} needs an importance matrix (--imatrix), for {names}"
        )
    if not entries:
        return
    if not any(each.takes_importance and each.name in entries for each in tensors):
        yield "the importance matrix has no effect: none of its tensors gets a type that uses one"
    elif plain := [each.name for each in lacking if each.takes_importance and not each.is_table]:
        yield f"no importance is known for {_some(plain)}"


def _some(names: Collection[str]) -> str:
    return next(iter(names)) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
