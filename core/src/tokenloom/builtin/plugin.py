from __future__ import annotations

from collections.abc import Callable

import tokenloom


@tokenloom.hookimpl
def tokenloom_samplers() -> dict[str, type[tokenloom.Sampler]]:
    from . import cuts, llama_samplers, logit_bias

    return {
        "greedy": cuts.Greedy,
        "top_k": cuts.TopK,
        "top_p": cuts.TopP,
        "nucleus": cuts.TopP,
        "min_p": cuts.MinP,
        "temperature": llama_samplers.Temperature,
        "temp": llama_samplers.Temperature,
        "dynatemp": llama_samplers.Temperature,
        "typical": llama_samplers.Typical,
        "typical_p": llama_samplers.Typical,
        "typ_p": llama_samplers.Typical,
        "typ": llama_samplers.Typical,
        "top_n_sigma": llama_samplers.TopNSigma,
        "xtc": llama_samplers.Xtc,
        "penalties": llama_samplers.Penalties,
        "dry": llama_samplers.Dry,
        "mirostat": llama_samplers.Mirostat,
        "mirostat_v2": llama_samplers.MirostatV2,
        "adaptive_p": llama_samplers.AdaptiveP,
        "infill": llama_samplers.Infill,
        "logit_bias": logit_bias.LogitBias,
    }


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from .sampling_options import SamplingOptions

    return {"sampling": SamplingOptions}


@tokenloom.hookimpl
def tokenloom_model_checks() -> dict[str, Callable[[tokenloom.Model], tokenloom.Finding]]:
    from . import checks

    return {"model": checks.identity, "drafts": checks.drafts, "prefix reuse": checks.prefix_reuse}


@tokenloom.hookimpl
def tokenloom_commands() -> dict[str, tokenloom.Command]:
    summaries = {
        "generate": "continue a prompt",
        "check": "test a text against a grammar, with no model",
        "plugins": "list the installed plugins and what they provide",
        "fit": "find the context size and GPU layers that the free memory allows",
        "devices": "list the devices that llama.cpp can use",
        "doctor": "check the installation: llama.cpp's build, devices, plugins and, with -m, a model",
    }
    return {name: tokenloom.Command(summary, f"tokenloom.cli.{name}") for name, summary in summaries.items()}
