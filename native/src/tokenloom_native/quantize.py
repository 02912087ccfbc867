"""llama.cpp's quantizer. It can abort and cannot be interrupted, so it runs in a child process,
and its log is the only account that it gives of each tensor."""

import math
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from ._runtime import ffi, lib, logger, text_of
from .errors import NativeError
from .model import _explain as explain_load_failure
from .model import require_gguf

_FILE_TYPES = {
    re.sub("^LLAMA_FTYPE_(MOSTLY|ALL)_", "", name): getattr(lib, name)
    for name in dir(lib)
    if name.startswith("LLAMA_FTYPE_")
}
_TENSOR_TYPES = {
    text_of(name).upper(): number
    for number in range(lib.GGML_TYPE_COUNT)
    if (name := lib.ggml_type_name(number))
}
_LOW_BIT = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS")
_WEIGHTED = (
    *_LOW_BIT,
    *("IQ3_S", "IQ4_NL", "IQ4_XS", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"),
)
_UNWEIGHTED = ("Q1_0", "Q2_0", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4", "F16", "BF16", "F32")
_TABLES = ("token_embd.weight", "per_layer_token_embd.weight", "output.weight")

_TENSOR_LINE = re.compile(r"\[ *\d+/ *\d+\] (\S+) +- \[([\d, ]+)\], type = +(\w+), (?:.*\((\w+)\)$)?")
_FALLBACK_LINE = re.compile(r"warning: (\S+) +- ncols .*\(required for type +(\w+)\)")


@dataclass(frozen=True)
class PlannedTensor:
    """What the quantizer would do with one tensor."""

    name: str
    shape: tuple[int, ...]
    """Columns, rows, then matrices."""
    source_type: str
    type: str
    wanted_type: str
    """Differs from `type` where the rows do not divide into its blocks."""
    source_size: int
    size: int
    requantized: bool
    takes_importance: bool
    needs_importance: bool

    @property
    def importance_size(self) -> int:
        return self.shape[0] * math.prod(self.shape[2:])

    @property
    def is_table(self) -> bool:
        """The embeddings and the output, which importance matrices usually leave out."""
        return self.name in _TABLES


@dataclass(frozen=True)
class Quantizer:
    """A job for llama.cpp's quantizer. It runs in a child process, so an abort is an ordinary error."""

    FILE_TYPES: ClassVar = tuple(_FILE_TYPES)
    TENSOR_TYPES: ClassVar = (*_WEIGHTED, *_UNWEIGHTED)

    source: Path
    file_type: str
    n_threads: int | None = None
    pure: bool = False
    allow_requantize: bool = False
    leave_output_tensor: bool = False
    keep_split: bool = False
    output_tensor_type: str | None = None
    token_embedding_type: str | None = None
    tensor_types: Sequence[tuple[str, str]] = ()
    max_buffer_bytes: int | None = None
    importance: Mapping[str, bytes] | None = None
    """A float32 for each column of each matrix of a tensor."""
    metadata: Mapping[str, int | str] = field(default_factory=dict)

    def plan(self) -> list[PlannedTensor]:
        """What would become of each tensor, from a run that reads no weights."""
        lines: list[str] = []
        self._run(None, lines.append)
        wanted = {found[1]: found[2].upper() for found in map(_FALLBACK_LINE.match, lines) if found}
        return [self._planned(found, wanted) for found in map(_TENSOR_LINE.match, lines) if found]

    def write(self, target: Path, on_tensor: Callable[[str], object]) -> None:
        """`target` needs a folder of its own, which is removed if this process is killed.
        With `keep_split`, each part's number and `.gguf` are added to its name."""

        def on_line(line: str) -> None:
            if found := _TENSOR_LINE.match(line):
                on_tensor(found[1])

        self._run(target, on_line)

    def _planned(self, line: re.Match[str], wanted: Mapping[str, str]) -> PlannedTensor:
        name, shape = line[1], tuple(map(int, line[2].split(",")))
        old, new = line[3].upper(), (line[4] or line[3]).upper()
        if shape[0] % (block := lib.ggml_blck_size(_TENSOR_TYPES[new])):
            raise NativeError(f"{name} cannot be {new}: its {shape[0]} columns are no multiple of {block}")
        if name in _TABLES:
            needs_importance = lib.ggml_quantize_requires_imatrix(_TENSOR_TYPES[new])
        else:
            needs_importance = new in _LOW_BIT or (new, self.file_type) == ("Q2_K", "Q2_K_S")
        changed = new != old
        return PlannedTensor(
            name=name,
            shape=shape,
            source_type=old,
            type=new,
            wanted_type=wanted.get(name, new),
            source_size=_size(shape, old),
            size=_size(shape, new),
            requantized=changed and lib.ggml_is_quantized(_TENSOR_TYPES[old]),
            takes_importance=changed and new in _WEIGHTED,
            needs_importance=changed and needs_importance,
        )

    def _run(self, target: Path | None, on_line: Callable[[str], object]) -> None:
        require_gguf(self.source)
        last_lines: deque[str] = deque(maxlen=20)
        with subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as module; module._serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | {"GGML_NO_BACKTRACE": "1"},
        ) as child:
            assert child.stdin and child.stderr
            try:
                # A child that could not start explains itself on stderr.
                with suppress(BrokenPipeError):
                    pickle.dump((self, target), child.stdin)
                    child.stdin.flush()
                for raw in child.stderr:
                    if line := raw.decode(errors="replace").strip():
                        logger.info("%s", line)
                        last_lines.append(line)
                        on_line(line)
                status = child.wait()
            finally:
                child.kill()
                child.wait()
                with suppress(BrokenPipeError):
                    child.stdin.close()
        if status:
            raise NativeError(f"cannot quantize {self.source}: {_explain(status, list(last_lines))}")

    def _call(self, target: Path | None) -> int:
        params = lib.llama_model_quantize_default_params()
        params.ftype = _FILE_TYPES[self.file_type]
        params.nthread = self.n_threads or 0
        params.pure, params.keep_split, params.dry_run = self.pure, self.keep_split, target is None
        params.allow_requantize = self.allow_requantize
        params.quantize_output_tensor = not self.leave_output_tensor
        params.max_buf_size = self.max_buffer_bytes or 0
        if self.output_tensor_type:
            params.output_tensor_type = _TENSOR_TYPES[self.output_tensor_type]
        if self.token_embedding_type:
            params.token_embedding_type = _TENSOR_TYPES[self.token_embedding_type]
        # Each array ends with an empty record, and the lists keep alive what the records point to.
        patterns = [
            (ffi.new("char[]", text.encode()), _TENSOR_TYPES[kind]) for text, kind in self.tensor_types
        ]
        params.tt_overrides = _types = ffi.new("struct llama_model_tensor_override[]", [*patterns, ()])
        records = [_metadata_record(key, value) for key, value in self.metadata.items()]
        params.kv_overrides = _metadata = ffi.new("struct llama_model_kv_override[]", [*records, ()])
        if self.importance is not None:
            entries = [
                (ffi.new("char[]", name.encode()), ffi.from_buffer("float[]", values), len(values) // 4)
                for name, values in self.importance.items()
            ]
            params.imatrix = _entries = ffi.new("struct llama_model_imatrix_data[]", [*entries, ()])
        status: int = lib.llama_model_quantize(
            os.fsencode(self.source), os.fsencode(target or ""), ffi.addressof(params)
        )
        return status


def _size(shape: tuple[int, ...], kind: str) -> int:
    number = _TENSOR_TYPES[kind]
    return int(math.prod(shape) // lib.ggml_blck_size(number) * lib.ggml_type_size(number))


def _metadata_record(key: str, value: int | str) -> dict[str, object]:
    if isinstance(value, int):
        return {"key": key.encode(), "tag": lib.LLAMA_KV_OVERRIDE_TYPE_INT, "val_i64": value}
    whole_characters = value.encode(errors="replace")[:127].decode(errors="ignore").encode()
    return {"key": key.encode(), "tag": lib.LLAMA_KV_OVERRIDE_TYPE_STR, "val_str": whole_characters}


def _explain(status: int, lines: list[str]) -> str:
    tensors = [found[1] for found in map(_TENSOR_LINE.match, lines) if found]
    place = f" at or after {tensors[-1]}" if tensors else ""
    last = lines[-1] if lines else "no reason was given"
    if status < 0:
        return f"llama.cpp was ended{place} by a signal: {signal.strsignal(-status)} ({last})"
    reason = last.rpartition("failed to quantize: ")[2]
    if reason == "unknown model architecture: ''":
        return "it names no architecture, so it is no model"
    if "iostream error" in reason:
        return "the output could not be written; the disk may be full"
    if "validation failed" in reason:
        return f"the result{place} is not finite, so its weights or their importance are too large"
    if "has invalid data" in reason:
        return f"{reason}: it holds NaN or infinity"
    return explain_load_failure("; ".join([*(line for line in lines if line.startswith("gguf_")), reason]))


def _serve() -> None:
    """The child. It stops when its parent does, which leaves it time to remove a partial file."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    quantizer, target = pickle.load(sys.stdin.buffer)

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        if target is not None:
            shutil.rmtree(target.parent, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    lib.llama_log_set(ffi.NULL, ffi.NULL)
    os._exit(quantizer._call(target))
