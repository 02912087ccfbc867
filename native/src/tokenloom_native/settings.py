"""How a model and its context are set up, and the same as llama.cpp's structs."""

from dataclasses import dataclass
from typing import Any

from ._runtime import ffi, lib, text_of
from .devices import buffer_type, gpu_handles
from .errors import NativeError
from .kernels import prepare_load

_FLASH_ATTENTION = {
    None: lib.LLAMA_FLASH_ATTN_TYPE_AUTO,
    False: lib.LLAMA_FLASH_ATTN_TYPE_DISABLED,
    True: lib.LLAMA_FLASH_ATTN_TYPE_ENABLED,
}


@dataclass(frozen=True)
class Placement:
    """Where the weights go."""

    n_gpu_layers: int = -1
    devices: tuple[str, ...] | None = None
    split_mode: str = "layer"
    main_gpu: int = 0
    tensor_split: tuple[float, ...] | None = None
    override_tensor: tuple[str, ...] | None = None
    """Each is `REGEX=DEVICE`."""
    load_mode: str = "auto"
    load_mtp: bool = False
    kernels: str = "auto"
    """`ggml` leaves the weights on the CPU to llama.cpp's own kernels."""


class ModelParams:
    """llama.cpp's struct, with the arrays that it points to. The model may hold on to those.

    The thread that makes it must load with it next, as the choice of kernels has no place in the struct.
    """

    def __init__(self, placement: Placement) -> None:
        self.struct = struct = lib.llama_model_default_params()
        struct.n_gpu_layers = placement.n_gpu_layers
        struct.split_mode = getattr(lib, f"LLAMA_SPLIT_MODE_{placement.split_mode.upper()}")
        struct.load_mtp = placement.load_mtp
        struct.main_gpu = placement.main_gpu
        # A GPU's own main memory would come before our kernels'. It serves to copy layers over for a prompt.
        struct.no_host = placement.n_gpu_layers == 0 and placement.kernels == "auto"
        load_mode = prepare_load(placement.kernels, placement.load_mode)
        struct.load_mode = getattr(lib, f"LLAMA_LOAD_MODE_{load_mode.upper()}")
        if placement.devices is not None:
            self._devices = ffi.new("ggml_backend_dev_t[]", [*gpu_handles(placement.devices), ffi.NULL])
            struct.devices = self._devices

        shares, most = placement.tensor_split or (), lib.llama_max_devices()
        if len(shares) > most:
            raise NativeError(f"tensor_split has over {most} entries")
        struct.tensor_split = self.shares = ffi.new(f"float[{most}]", shares)

        overrides, most = placement.override_tensor or (), lib.llama_max_tensor_buft_overrides()
        if len(overrides) >= most:
            raise NativeError(f"override_tensor has over {most - 1} entries")
        self._overrides = [_override(text) for text in overrides]
        self.overrides = ffi.new(f"struct llama_model_tensor_buft_override[{most}]", self._overrides)
        if overrides:
            struct.tensor_buft_overrides = self.overrides

    def override_texts(self) -> tuple[str, ...]:
        texts = []
        for override in self.overrides if self.struct.tensor_buft_overrides else ():
            if not override.pattern:
                break
            texts.append(f"{text_of(override.pattern)}={text_of(lib.ggml_backend_buft_name(override.buft))}")
        return tuple(texts)


def _override(text: str) -> tuple[Any, Any]:
    pattern, _, device = text.rpartition("=")
    if not pattern or "\0" in pattern:
        raise NativeError(f"override_tensor: expected REGEX=DEVICE, got {text!r:.80}")
    return ffi.new("char[]", pattern.encode(errors="replace")), buffer_type(device)


@dataclass(frozen=True)
class ContextSettings:
    """The sizes and cache types of a `Context`."""

    n_ctx: int
    """0 is the model's own."""
    n_slots: int
    n_batch: int
    n_threads: int
    flash_attn: bool | None = None
    swa_full: bool = True
    cache_type_k: str = "f16"
    cache_type_v: str = "f16"
    rope_scaling: str | None = None
    rope_freq_base: float | None = None
    rope_scale: float | None = None
    yarn_orig_ctx: int | None = None
    n_rollback: int = 0
    n_spare_slots: int = 0

    def params(self) -> Any:
        params = lib.llama_context_default_params()
        params.n_ctx = self.n_ctx
        params.n_batch = params.n_ubatch = self.n_batch
        params.n_seq_max = self.n_slots + self.n_spare_slots
        # llama.cpp keeps a sequence's last tokens in one pass with their snapshots.
        params.n_rs_seq = min(self.n_rollback, max(min(self.n_batch, self.n_ctx or self.n_batch) - 2, 0))
        params.n_outputs_max_per_seq = 0
        params.n_threads = params.n_threads_batch = self.n_threads
        params.flash_attn_type = _FLASH_ATTENTION[self.flash_attn]
        params.swa_full = self.swa_full
        params.kv_unified = True
        params.type_k = getattr(lib, f"GGML_TYPE_{self.cache_type_k.upper()}")
        params.type_v = getattr(lib, f"GGML_TYPE_{self.cache_type_v.upper()}")
        scaling = (self.rope_scaling or "unspecified").upper()
        params.rope_scaling_type = getattr(lib, f"LLAMA_ROPE_SCALING_TYPE_{scaling}")
        # llama.cpp takes 0 as the model's own value.
        params.rope_freq_base = self.rope_freq_base or 0
        params.rope_freq_scale = 1 / self.rope_scale if self.rope_scale else 0
        params.yarn_orig_ctx = self.yarn_orig_ctx or 0
        return params
