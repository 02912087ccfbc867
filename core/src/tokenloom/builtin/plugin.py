from __future__ import annotations

from collections.abc import Callable

import tokenloom


@tokenloom.hookimpl
def tokenloom_samplers() -> dict[str, type[tokenloom.Sampler]]:
    from ..llama import cuts, logit_bias, samplers, sampling_options

    return {
        "default": sampling_options.DefaultChain,
        "greedy": cuts.Greedy,
        "top_k": cuts.TopK,
        "top_p": cuts.TopP,
        "nucleus": cuts.TopP,
        "min_p": cuts.MinP,
        "temperature": samplers.Temperature,
        "temp": samplers.Temperature,
        "dynatemp": samplers.Temperature,
        "typical": samplers.Typical,
        "typical_p": samplers.Typical,
        "typ_p": samplers.Typical,
        "typ": samplers.Typical,
        "top_n_sigma": samplers.TopNSigma,
        "xtc": samplers.Xtc,
        "penalties": samplers.Penalties,
        "dry": samplers.Dry,
        "mirostat": samplers.Mirostat,
        "mirostat_v2": samplers.MirostatV2,
        "adaptive_p": samplers.AdaptiveP,
        "infill": samplers.Infill,
        "logit_bias": logit_bias.LogitBias,
    }


@tokenloom.hookimpl
def tokenloom_request_options() -> dict[str, type[tokenloom.RequestOptions]]:
    from ..llama.sampling_options import SamplingOptions

    return {"sampling": SamplingOptions}


@tokenloom.hookimpl
def tokenloom_model_checks() -> dict[str, Callable[[tokenloom.Model], tokenloom.Finding]]:
    from . import checks

    return {
        "model": checks.identity,
        "model kernels": checks.kernels,
        "drafts": checks.drafts,
        "prefix reuse": checks.prefix_reuse,
    }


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
