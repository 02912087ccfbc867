from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

import tokenloom_native

from ..api.options import Options, Texts, option
from .host import usable_cores

DEFAULT_N_CTX = 4096
_SLOTS_WITH_SPARES = 64
CacheType = Literal["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]


class LoadOptions(Options):
    """The keywords of `load`, `fit` and `memory_use`."""

    n_ctx: int | None = option(
        None,
        "tokens in the KV cache, shared by all sequences; 0 is the length that the model was trained for, "
        f"and the default is that or {DEFAULT_N_CTX}, whichever is less",
        flags=["-c", "--ctx-size"],
        ge=0,
        le=2**24,
    )
    n_threads: int | None = option(
        None,
        "CPU threads; if absent, one for each physical core, within a container's quota",
        flags=["-t", "--threads"],
        ge=1,
        le=512,
    )
    n_batch: int = option(
        512, "the most tokens in one forward pass", flags=["-b", "--batch-size"], ge=1, le=2**16
    )
    n_parallel: int = option(
        8,
        "the most sequences that run at once; a recurrent model keeps a state for each",
        flags=["-np", "--parallel"],
        ge=1,
        le=256,
    )
    cache_ram: int | None = option(
        None,
        "MiB of main memory for prefix caching, which saves the states of earlier prompts; "
        "as much as the context takes if absent",
        flags=["-cram", "--cache-ram"],
        ge=0,
    )
    n_rollback: int = option(
        3,
        "drafted tokens that a hybrid (partly recurrent) model can take back without a saved state; "
        "each costs one more recurrent state for each sequence",
        ge=0,
        le=64,
    )
    flash_attn: bool | None = option(None, "use flash attention; llama.cpp decides if absent")
    swa_full: bool = option(
        True,
        "keep the whole KV cache of a sliding-window model; off saves memory, "
        "and prompts are then reused through saved states",
    )
    n_gpu_layers: int = option(
        -1, "layers to offload to GPUs; -1 is all", flags=["-ngl", "--n-gpu-layers"], ge=-1, le=2**16
    )
    devices: Texts | None = option(
        None, "a GPU to use, by its name in `tokenloom devices`; all if absent", flags=["-dev", "--device"]
    )
    split_mode: Literal["none", "layer", "row"] = option(
        "layer", "how GPUs share the model", flags=["-sm", "--split-mode"]
    )
    main_gpu: int = option(0, "the GPU for split mode none", flags=["-mg", "--main-gpu"], ge=0, le=255)
    tensor_split: tuple[Annotated[float, Field(ge=0)], ...] | None = option(
        None, "the GPUs' shares of the model, such as 3,1", flags=["-ts", "--tensor-split"]
    )
    override_tensor: Texts | None = option(
        None,
        "REGEX=DEVICE puts the matching tensors on the CPU or a named GPU; "
        "_exps=CPU keeps all experts in main memory",
        flags=["-ot", "--override-tensor"],
    )
    load_mode: Literal["auto", "none", "mmap", "mlock", "mmap_mlock", "direct_io"] = option(
        "auto", "how the file is read; none copies it into memory"
    )
    kernels: Literal["auto", "ggml"] = option(
        "auto",
        "ggml turns our own CPU kernels off; ours copy the weights, so processes do not share them, "
        "and a model larger than the free memory gets ggml's",
    )
    load_mtp: bool = option(True, "load the model's own draft head for speculative decoding, if it has one")
    mmproj: Path | str | None = option(
        None,
        "the projector for pictures and sound, as a file or a name; that of an hf: model if absent",
        flags=["-mm", "--mmproj"],
        local=True,
    )
    cache_type_k: CacheType = option(
        "f16", "the type of the KV cache's keys; q8_0 nearly halves them", flags=["-ctk", "--cache-type-k"]
    )
    cache_type_v: CacheType = option(
        "f16",
        "the type of the KV cache's values; a quantized one needs flash attention",
        flags=["-ctv", "--cache-type-v"],
    )
    rope_scaling: Literal["none", "linear", "yarn"] | None = option(
        None, "how the context is stretched; the model's own if absent"
    )
    rope_freq_base: float | None = option(
        None, "RoPE's base frequency; the model's own if absent", gt=0, le=1e12
    )
    rope_scale: float | None = option(None, "how many times the context is stretched", ge=1e-3, le=1e6)
    yarn_orig_ctx: int | None = option(None, "the trained context length that YaRN stretches", ge=1, le=2**24)
    fit: bool = option(False, "choose the context size and GPU layers for the free memory")
    fit_margin: int = option(
        1024,
        "MiB that fitting leaves free on each device",
        flags=["--fit-margin", "--fit-target"],
        ge=0,
        le=2**30,
    )
    fit_min_ctx: int = option(
        DEFAULT_N_CTX,
        "the smallest context that fitting chooses",
        flags=["--fit-min-ctx", "--fit-ctx"],
        ge=256,
        le=2**24,
    )

    @field_validator("devices", "tensor_split", mode="before")
    @classmethod
    def _split_at_commas(cls, given: object) -> object:
        """llama.cpp's flags take lists such as `3,1`."""
        items = [given] if isinstance(given, str) else given
        if not isinstance(items, list | tuple):
            return given
        return [part for item in items for part in (item.split(",") if isinstance(item, str) else [item])]


def placement_of(options: LoadOptions) -> tokenloom_native.Placement:
    placement = tokenloom_native.Placement
    return placement(**{field.name: getattr(options, field.name) for field in fields(placement)})


def context_size(options: LoadOptions, trained: int) -> int:
    trained = trained or DEFAULT_N_CTX
    return min(trained, DEFAULT_N_CTX) if options.n_ctx is None else options.n_ctx or trained


def context_settings(
    options: LoadOptions, n_ctx: int, model: tokenloom_native.Model
) -> tokenloom_native.ContextSettings:
    most = min(options.n_batch, n_ctx)
    # In any other cache, each slot costs memory of its own.
    has_spares = options.swa_full and not model.has_recurrent_state
    return tokenloom_native.ContextSettings(
        n_ctx=n_ctx,
        n_slots=min(options.n_parallel, most),
        n_spare_slots=has_spares * max(min(_SLOTS_WITH_SPARES, most) - options.n_parallel, 0),
        n_batch=options.n_batch,
        n_threads=options.n_threads or usable_cores(),
        flash_attn=options.flash_attn,
        swa_full=options.swa_full,
        cache_type_k=options.cache_type_k,
        cache_type_v=options.cache_type_v,
        rope_scaling=options.rope_scaling,
        rope_freq_base=options.rope_freq_base,
        rope_scale=options.rope_scale,
        yarn_orig_ctx=options.yarn_orig_ctx,
        n_rollback=options.n_rollback,
    )
