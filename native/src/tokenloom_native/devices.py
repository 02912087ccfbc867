from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._runtime import ffi, lib, text_of
from .errors import NativeError

_KINDS = {
    lib.GGML_BACKEND_DEVICE_TYPE_CPU: "cpu",
    lib.GGML_BACKEND_DEVICE_TYPE_GPU: "gpu",
    lib.GGML_BACKEND_DEVICE_TYPE_IGPU: "gpu",
}


@dataclass(frozen=True)
class Device:
    """Something that llama.cpp can compute on."""

    name: str
    """As the load option `devices` takes it."""
    description: str
    kind: str
    """`cpu`, `gpu` or `accelerator`."""
    free_bytes: int
    total_bytes: int


def list_devices() -> list[Device]:
    """The devices that this build of llama.cpp can compute on."""
    return [_describe(lib.ggml_backend_dev_get(i)) for i in range(lib.ggml_backend_dev_count())]


def has_gpu() -> bool:
    """Unlike listing the devices, which asks each for its free memory, this wakes none."""
    handles = map(lib.ggml_backend_dev_get, range(lib.ggml_backend_dev_count()))
    return any(_KINDS.get(lib.ggml_backend_dev_type(handle)) == "gpu" for handle in handles)


def gpu_handles(names: Sequence[str]) -> list[Any]:
    gpus = {device.name: i for i, device in enumerate(list_devices()) if device.kind == "gpu"}
    for name in names:
        if name not in gpus:
            raise NativeError(f"no GPU is named {name!r}; found: {', '.join(gpus) or 'none'}")
    return [lib.ggml_backend_dev_get(gpus[name]) for name in names]


def buffer_type(device: str) -> Any:
    if device == "CPU":
        return lib.ggml_backend_cpu_buffer_type()
    return lib.ggml_backend_dev_buffer_type(*gpu_handles([device]))


def _describe(handle: Any) -> Device:
    free, total = ffi.new("size_t *"), ffi.new("size_t *")
    lib.ggml_backend_dev_memory(handle, free, total)
    return Device(
        name=text_of(lib.ggml_backend_dev_name(handle)),
        description=text_of(lib.ggml_backend_dev_description(handle)),
        kind=_KINDS.get(lib.ggml_backend_dev_type(handle), "accelerator"),
        free_bytes=free[0],
        total_bytes=total[0],
    )
