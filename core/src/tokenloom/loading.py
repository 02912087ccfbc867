"""From a model's name to a backend on llama.cpp."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil
from pydantic import Field

import tokenloom_native
from tokenloom_native import CacheFullError

from .backend import Logits, SlotState
from .errors import OptionError, native_errors
from .model import Model
from .options import Options, Texts, option
from .registry import Registry
from .vocab import Vocab

DEFAULT_N_CTX = 4096
_SOURCE = re.compile(r"([A-Za-z][\w-]+):(.*)", re.DOTALL)


class LoadOptions(Options):
    n_ctx: int | None = option(
        None,
        f"cache cells, shared by all sequences; 0 is the model's own, the default at most {DEFAULT_N_CTX}",
        flags=["-c", "--ctx-size"],
        ge=0,
        le=2**24,
    )
    n_threads: int | None = option(None, "one a core if absent", flags=["-t", "--threads"], ge=1, le=512)
    n_batch: int = option(512, "the most tokens in one pass", flags=["-b", "--batch-size"], ge=1, le=2**16)
    n_parallel: int = option(8, "the most sequences in one pass", flags=["-np", "--parallel"], ge=1, le=256)
    cache_ram: int | None = option(
        None,
        "MiB for earlier prompts; as much as the context takes if absent",
        flags=["-cram", "--cache-ram"],
        ge=0,
    )
    flash_attn: bool | None = option(None, "llama.cpp decides if absent")
    swa_full: bool = option(True, "keep all of a sliding-window cache, so that it can be cut anywhere")
    n_gpu_layers: int = option(
        -1, "layers to offload; -1 is all", flags=["-ngl", "--n-gpu-layers"], ge=-1, le=2**16
    )
    devices: Texts | None = option(None, "a GPU to use, by name", flags=["-dev", "--device"])
    split_mode: Literal["none", "layer", "row"] = option(
        "layer", "how GPUs share the model", flags=["-sm", "--split-mode"]
    )
    main_gpu: int = option(0, "the GPU for split mode none", flags=["-mg", "--main-gpu"], ge=0, le=255)
    tensor_split: tuple[Annotated[float, Field(ge=0)], ...] | None = option(
        None, "one GPU's share of the model", flags=["-ts", "--tensor-split"]
    )


class LlamaBackend:
    def __init__(self, path: Path, options: LoadOptions) -> None:
        weights = tokenloom_native.Model(
            path,
            n_gpu_layers=options.n_gpu_layers,
            devices=None if options.devices is None else list(options.devices),
            split_mode=options.split_mode,
            main_gpu=options.main_gpu,
            tensor_split=None if options.tensor_split is None else list(options.tensor_split),
        )
        trained = weights.n_ctx_train or DEFAULT_N_CTX
        n_ctx = min(trained, DEFAULT_N_CTX) if options.n_ctx is None else options.n_ctx or trained
        self._context = context = tokenloom_native.Context(
            weights,
            n_ctx=n_ctx,
            n_slots=min(options.n_parallel, options.n_batch, n_ctx),
            n_batch=options.n_batch,
            n_threads=options.n_threads or _usable_cores(),
            flash_attn=options.flash_attn,
            swa_full=options.swa_full,
        )
        self.vocab = Vocab(weights)
        self.metadata: Mapping[str, str] = weights.metadata
        self.n_ctx, self.n_batch, self.n_slots = context.n_ctx, context.n_batch, context.n_slots
        self.cache_ram = None if options.cache_ram is None else options.cache_ram << 20
        self.trim_obstacle = context.trim_obstacle

    def decode(
        self, tokens: Sequence[int], slots: Sequence[int], positions: Sequence[int], wanted: Sequence[bool]
    ) -> list[Logits] | None:
        with native_errors():
            try:
                return self._context.decode(tokens, slots, positions, wanted)
            except CacheFullError:
                return None

    def truncate(self, slot: int, length: int) -> int:
        with native_errors():
            return self._context.truncate(slot, length)

    def share(self, source: int, slot: int, length: int) -> int:
        with native_errors():
            return self._context.share(source, slot, length)

    def save(self, slot: int, most_bytes: int) -> SlotState | None:
        with native_errors():
            return self._context.save(slot, most_bytes)

    def restore(self, slot: int, state: SlotState) -> bool:
        with native_errors():
            return self._context.restore(slot, state)

    def close(self) -> None:
        self._context.close()
        self.vocab.close()


def load(model: str | os.PathLike[str], *, registry: Registry | None = None, **options: Any) -> Model:
    """Loads a GGUF file, or a model by a plugin's prefix such as `hf:`. See `LoadOptions`."""
    checked = LoadOptions(**options)
    registry = registry or Registry.discover()
    with native_errors():
        return Model(LlamaBackend(model_path(model, registry), checked), registry, options)


def load_vocab(model: str | os.PathLike[str], *, registry: Registry | None = None) -> Vocab:
    """Loads a model's tokenizer without its weights."""
    with native_errors():
        return Vocab(tokenloom_native.Model(model_path(model, registry), vocab_only=True))


def model_path(model: str | os.PathLike[str], registry: Registry | None = None) -> Path:
    """The local file for a model's name. A plugin may download it first."""
    if not isinstance(model, str | os.PathLike):
        raise OptionError(f"model: expected a path or a name, got {model!r:.80}")
    source = _SOURCE.fullmatch(model) if isinstance(model, str) else None
    if source is None or os.path.exists(model):  # noqa: PTH110 (Path.exists raises on long names)
        return Path(os.path.expanduser(model))  # noqa: PTH111 (as does Path.expanduser on bad ones)
    fetch = (registry or Registry.discover()).get("model_sources", source[1].lower())
    return Path(fetch(source[2]))


def list_devices() -> "list[tokenloom_native.Device]":
    with native_errors():
        return tokenloom_native.list_devices()


def _usable_cores() -> int:
    """Hyper-threads only slow llama.cpp down, and so do more threads than the process may run."""
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
