import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from tqdm import tqdm

import tokenloom
from tokenloom_native import PlannedTensor, Quantizer

from .checks import chosen_entries, review
from .destination import Destination
from .formats import load_imatrix
from .imatrix import ImportanceMatrix
from .options import QuantizeOptions, file_type_named

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Quantized:
    """What `quantize` wrote, or would write."""

    paths: list[Path]
    """The output, or its parts in order. After a dry run they are not written."""
    type: str
    tensor_types: dict[str, str] = field(repr=False)
    """The type that each tensor got, by its name."""
    source_size: int
    """Bytes of weights in the input."""
    size: int
    """Bytes of weights. The file also has its metadata."""
    bits_per_weight: float
    notes: list[str]
    """What may surprise: tensors that got another type, or a matrix that is unused or incomplete."""


def quantize(
    model: PathLike,
    output: PathLike,
    type: str,
    *,
    imatrix: ImportanceMatrix | PathLike | None = None,
    progress: bool = False,
    registry: tokenloom.Registry | None = None,
    **options: Any,
) -> Quantized:
    """Writes `model` to `output` in a type such as Q4_K_M.

    `model` is an F16, BF16 or F32 GGUF, or an `hf:` name, which here means its unquantized weights.
    `progress` shows a bar at a terminal. The other keywords are the flags of `tokenloom quantize`, such as
    `dry_run=True`; `--tensor-type` is `tensor_types={"attn_v": "Q8_0"}`, and `-t` is `n_threads`.

    These raise `OptionError` or `ModelError` before any weight is quantized: a corrupt matrix or another
    model's, a tensor that needs a matrix and has no entry, quantized input, a pattern with no effect,
    and an output that exists, is an input, or has no room on the disk.
    """
    checked, file_type = QuantizeOptions(**options), file_type_named(type)
    if not isinstance(output, str | os.PathLike) or not Path(output).name or "\0" in os.fspath(output):
        raise tokenloom.OptionError(f"output: expected a file's path, got {output!r:.80}")
    matrix = imatrix if imatrix is None or isinstance(imatrix, ImportanceMatrix) else load_imatrix(imatrix)
    entries = chosen_entries(matrix, checked)
    source = tokenloom.model_path(_unquantized(model), registry)
    parts = list(map(Path, split.files)) if (split := tokenloom.kit.SplitGguf.of(str(source))) else [source]
    destination = Destination(
        Path(os.path.expanduser(output)),  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        len(parts) if checked.keep_split else 1,
        inputs=[source, *parts, *([matrix.path] if matrix and matrix.path else [])],
        overwrite=checked.overwrite,
    )
    if not checked.dry_run:
        destination.check_free()
    quantizer = Quantizer(
        source,
        file_type,
        n_threads=checked.n_threads,
        pure=checked.pure,
        allow_requantize=checked.allow_requantize,
        leave_output_tensor=checked.leave_output_tensor,
        keep_split=len(destination.paths) > 1,
        output_tensor_type=checked.output_tensor_type,
        token_embedding_type=checked.token_embedding_type,
        tensor_types=checked.tensor_types,
        max_buffer_bytes=checked.max_buffer_size and checked.max_buffer_size << 20,
        # The mixture of types depends on whether there is a matrix, but not on its values.
        importance=None if matrix is None else {},
    )
    with tokenloom.kit.native_errors():
        tensors = quantizer.plan()
        notes = review(tensors, entries, checked)
        if matrix is not None:
            importance = {name: entry.importance.tobytes() for name, entry in entries.items()}
            quantizer = replace(quantizer, importance=importance, metadata=_provenance(matrix, len(entries)))
        if not checked.dry_run:
            _write(quantizer, tensors, destination, progress)
        elif obstacle := destination.obstacle():
            notes.append(obstacle)
    size = sum(each.size for each in tensors)
    return Quantized(
        paths=destination.paths,
        type=file_type,
        tensor_types={each.name: each.type for each in tensors},
        source_size=sum(each.source_size for each in tensors),
        size=size,
        bits_per_weight=8 * size / sum(math.prod(each.shape) for each in tensors),
        notes=notes,
    )


def _unquantized(model: PathLike) -> PathLike:
    """A repository's default file is quantized already."""
    if isinstance(model, str) and re.fullmatch("(?i)hf:[^:]*", model):
        return f"{model.strip()}:unquantized"
    return model


def _provenance(matrix: ImportanceMatrix, n_entries: int) -> dict[str, int | str]:
    """The keys that llama-quantize writes. Names lose their folders, as the file may be published."""
    values: dict[str, int | str | None] = {
        "file": matrix.path.name if matrix.path else None,
        "dataset": PurePath(matrix.datasets[0]).name if matrix.datasets else None,
        "entries_count": n_entries,
        "chunks_count": matrix.chunk_count,
    }
    return {f"quantize.imatrix.{key}": value for key, value in values.items() if value}


def _write(
    quantizer: Quantizer, tensors: list[PlannedTensor], destination: Destination, progress: bool
) -> None:
    sizes = {each.name: each.source_size for each in tensors}
    hidden = None if progress else True
    with (
        destination.draft(sum(each.size for each in tensors)) as target,
        tqdm(desc="Quantizing", total=sum(sizes.values()), unit="B", unit_scale=True, disable=hidden) as bar,
    ):
        quantizer.write(target, lambda name: bar.update(sizes[name]))
