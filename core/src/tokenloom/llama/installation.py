"""What is installed of llama.cpp, and what it can run on."""

from typing import Any

import tokenloom_native

from ..api.native import native_errors
from .kernels import describe_kernels


def list_devices() -> "list[tokenloom_native.Device]":
    """The CPU and the GPUs that this llama.cpp can use, each with its `name`, `kind` and `free_bytes`."""
    with native_errors():
        return tokenloom_native.list_devices()


def describe_device(device: "tokenloom_native.Device") -> str:
    memory = f"{device.free_bytes >> 20} of {device.total_bytes >> 20} MiB free"
    return f"{device.name}: {device.description} ({device.kind}, {memory})"


def describe_build() -> dict[str, Any]:
    with native_errors():
        build = tokenloom_native.describe_build()
        return {
            "llama.cpp": f"{build.version}, commit {build.commit}, from {build.carrier}",
            "library": str(build.library),
            **{f"{name} features": features for name, features in build.features.items()},
            "kernels": describe_kernels(),
            "sampling": tokenloom_native.select_kernels(),
        }


def check_fitting() -> None:
    """Fitting has a library of its own, which loads with its first name."""
    with native_errors():
        _ = tokenloom_native.fit_memory
