"""The memory estimate beside what the system saw loading take, each in a fresh process."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
from harness import MODEL, SMALL_MODEL, print_table

import tokenloom


def in_use() -> dict[str, int]:
    gpus = [device for device in tokenloom.list_devices() if device.kind == "gpu"]
    # CUDA reserves vast ranges of addresses, so the host's figure means something only without a GPU.
    return {gpu.name: -gpu.free_bytes for gpu in gpus} or {"Host": psutil.Process().memory_info().vms}


def measure(name: str, n_ctx: int) -> list[list[object]]:
    path = tokenloom.model_path(name)
    # One thread, as each further one maps a stack and a heap that it hardly touches.
    options = {"n_ctx": n_ctx, "n_threads": 1, "registry": tokenloom.Registry.discover()}
    estimates = {row.device: row.total for row in tokenloom.memory_use(path, **options)}
    before = in_use()
    with tokenloom.load(path, **options) as model:
        held = {row.device: row.total for row in tokenloom.memory_use(model)}
        taken = {device: used - before[device] for device, used in in_use().items()}
    return [
        [
            name,
            n_ctx,
            device,
            *(size >> 20 for size in (estimate, held[device], taken[device])),
            f"{ratio:.3f}",
        ]
        for device, estimate in estimates.items()
        if device in taken
        for ratio in [estimate / taken[device]]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[SMALL_MODEL, MODEL])
    rows = []
    for name in parser.parse_args().models:
        for n_ctx in (512, 4096, 32768):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                rows += pool.submit(measure, name, n_ctx).result()
    header = ["model", "n_ctx", "device", "estimate MiB", "llama.cpp's buffers", "taken", "estimate / taken"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
