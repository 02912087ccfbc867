"""One engine's generation, in a process of its own. Run as `generation_worker.py ENGINE MODEL`."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from workers import serve

THREADS, N_CTX = 2, 2048
MOST_DRAFTED = 63
SAMPLING = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 1}

Request = dict[str, Any]
Engine = Callable[[Request], dict[str, Any]]


def tokenloom_engine(path: str, variant: str) -> Engine:
    import tokenloom
    from tokenloom_speculative.base import Follower

    model = tokenloom.load(path, n_ctx=N_CTX, n_threads=THREADS)

    class Knowing(tokenloom.Drafter):
        """The ceiling of `auto`: it has the answer, and drafts as far."""

        answer: list[int]

        def start(self, context: tokenloom.DraftContext) -> tokenloom.DraftState:
            history, through_grammar = context.sequence.history, Follower(context).through_grammar

            def draft(room: tokenloom.DraftRoom) -> tokenloom.Draft:
                # With ggml's kernels, rounding can lead the model off its earlier answer.
                rest = self.answer[len(history) :] if history == self.answer[: len(history)] else []
                return through_grammar(rest, min(room.limit, MOST_DRAFTED))

            return SimpleNamespace(draft=draft)

    def run(request: Request) -> dict[str, Any]:
        options = {name: request[name] for name in ("max_tokens", "temperature")}
        generate = partial(
            model.generate, request["prompt"], grammar=request["schema"], **options, **SAMPLING
        )
        drafter = Knowing(answer=generate().tokens) if variant == "ceiling" else variant or "auto"
        model.clear_cache()
        began = time.perf_counter()
        result = generate(drafter=drafter)
        stats = result.stats
        return {
            "total": time.perf_counter() - began,
            "decode": stats.decode_seconds,
            "tokens": stats.output_tokens,
            "text": result.text,
            "own": stats.decode_seconds - stats.model_seconds,
            **stats.model_dump(include={"forced", "drafted", "accepted", "passes"}),
        }

    return run


def xllamacpp_engine(path: str, variant: str) -> Engine:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.n_ctx, params.n_parallel, params.cache_ram_mib, params.verbosity = N_CTX, 1, 0, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = THREADS
    if variant:
        # This drafter keeps no table between requests, so there is none to clear.
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    if variant == "ngram-3-8":
        params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = 3, 8
    server = xllamacpp.Server(params)

    def run(request: Request) -> dict[str, Any]:
        body = {"prompt": request["prompt"], "n_predict": request["max_tokens"], "cache_prompt": False}
        if request["schema"]:
            body["json_schema"] = request["schema"]
        began = time.perf_counter()
        reply = server.handle_completions({**body, "temperature": request["temperature"], **SAMPLING})
        total, timings = time.perf_counter() - began, reply["timings"]
        (choice,) = reply["choices"]
        return {
            "total": total,
            "decode": timings["predicted_ms"] / 1000,
            # Its count includes the end token.
            "tokens": timings["predicted_n"] - (choice["finish_reason"] == "stop"),
            "text": choice["text"],
            "drafted": timings.get("draft_n", 0),
            "accepted": timings.get("draft_n_accepted", 0),
        }

    return run


def llama_cpp_python_engine(path: str, variant: str) -> Engine:
    import llama_cpp
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    # Its documentation advises two draft tokens on a CPU.
    lookup = LlamaPromptLookupDecoding(num_pred_tokens=2) if variant else None
    model = llama_cpp.Llama(
        path,
        n_ctx=N_CTX,
        n_threads=THREADS,
        n_threads_batch=THREADS,
        n_gpu_layers=-1,
        flash_attn=True,
        draft_model=lookup,
        logits_all=bool(variant),
        verbose=False,
    )
    evaluate = model.eval
    pass_ends: list[float] = []

    def timed_evaluate(*arguments: Any, **keywords: Any) -> None:
        evaluate(*arguments, **keywords)
        pass_ends.append(time.perf_counter())

    model.eval = timed_evaluate

    def run(request: Request) -> dict[str, Any]:
        model.reset()
        pass_ends.clear()
        began = time.perf_counter()
        schema = request["schema"]
        reply = model.create_completion(
            request["prompt"],
            grammar=llama_cpp.LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False)
            if schema
            else None,
            max_tokens=request["max_tokens"],
            temperature=request["temperature"],
            repeat_penalty=1.0,
            **SAMPLING,
        )
        ended = time.perf_counter()
        return {
            "total": ended - began,
            "decode": ended - pass_ends[0],
            "tokens": reply["usage"]["completion_tokens"],
            "text": reply["choices"][0]["text"],
        }

    return run


ENGINES = {
    "tokenloom": tokenloom_engine,
    "xllamacpp": xllamacpp_engine,
    "llama-cpp-python": llama_cpp_python_engine,
}


def main() -> None:
    name, _, variant = sys.argv[1].partition(":")
    serve(ENGINES[name](sys.argv[2], variant))


if __name__ == "__main__":
    main()
