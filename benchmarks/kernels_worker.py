"""One engine's forward passes, in a process of its own. Run as `kernels_worker.py ENGINE MODEL`."""

import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any

import psutil
from workers import serve

THREADS, N_CTX, N_BATCH = 2, 4096, 512

Decode = Callable[[list[int], int, list[bool]], None]
"""Feeds tokens from a position on, in place of what the cache holds there."""


def tokenloom_engine(variant: str) -> Callable[[str], Decode]:
    import tokenloom

    def load(path: str) -> Decode:
        model = tokenloom.load(path, n_ctx=N_CTX, n_threads=THREADS, kernels=variant or "auto")

        def decode(tokens: list[int], start: int, wanted: list[bool]) -> None:
            model.backend.truncate(0, start)
            model.backend.decode(tokens, [0] * len(tokens), [*range(start, start + len(tokens))], wanted)

        return decode

    return load


def ik_engine(variant: str) -> Callable[[str], Decode]:
    """`repacked` is its option `--run-time-repack`, which is off by default."""
    from ik_llama_cpp import _ctypes_api as api

    def load(path: str) -> Decode:
        api.llama_backend_init()
        model_params, params = api.llama_model_default_params(), api.llama_context_default_params()
        model_params.repack_tensors, model_params.use_mmap = bool(variant), not variant
        params.n_ctx, params.n_threads, params.n_threads_batch = N_CTX, THREADS, THREADS
        context = api.llama_init_from_model(
            api.llama_model_load_from_file(path.encode(), model_params), params
        )
        batch = api.llama_batch_init(N_BATCH, 0, 1)

        def decode(tokens: list[int], start: int, wanted: list[bool]) -> None:
            api._lib.llama_kv_cache_seq_rm(ctypes.c_void_p(context), 0, start, -1)
            batch.n_tokens = len(tokens)
            for i, token in enumerate(tokens):
                batch.token[i], batch.pos[i], batch.logits[i] = token, start + i, wanted[i]
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
            if api.llama_decode(context, batch):
                raise RuntimeError("ik_llama.cpp refused the batch")

        return decode

    return load


def main() -> None:
    name, _, variant = sys.argv[1].partition(":")
    load = {"tokenloom": tokenloom_engine, "ik": ik_engine}[name](variant)
    loaded: list[Decode] = []

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        began = time.perf_counter()
        if request.get("load"):
            loaded.append(load(sys.argv[2]))
        tokens = request.get("tokens", [])
        wanted = [request.get("all_logits", False)] * (len(tokens) - 1) + [True]
        for at in range(0, len(tokens), N_BATCH):
            loaded[0](tokens[at : at + N_BATCH], request["start"] + at, wanted[at : at + N_BATCH])
        return {
            "seconds": time.perf_counter() - began,
            "resident_mb": psutil.Process().memory_info().rss >> 20,
        }

    serve(answer)


if __name__ == "__main__":
    main()
