import json
import platform
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from ..api.errors import Error
from ..llama.installation import check_fitting, describe_build, describe_device, list_devices
from ..request.registry import KINDS, Registry


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = (
        "With -m, it says which kernels the model runs on, whether it reasons, how it writes tool calls, "
        "whether speculative decoding and prefix caching are on, and what came of a typed request and a "
        "tool call. Exits with 1 if it finds a problem."
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    # This import starts llama.cpp. If that fails, the report must still say why.
    try:
        from .arguments import add_model_arguments
    except Error:
        parser.add_argument("-m", "--model")
    else:
        add_model_arguments(parser, required=False)


def run(arguments: Namespace, registry: Registry) -> int:
    problems = _plugin_problems(registry)
    report: dict[str, Any] = {
        "tokenloom": version("tokenloom-core"),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
    }
    devices = []
    try:
        report |= describe_build()
        devices = list_devices()
        check_fitting()
    except Error as error:
        # Plugins that need llama.cpp only repeat its fault.
        problems = [*(problem for problem in problems if not problem.endswith(str(error))), str(error)]
    report["plugins"] = [plugin.distribution for plugin in registry.plugins if not plugin.problem]
    findings = _check_model(arguments, registry, problems) if arguments.model else {}
    if arguments.json:
        report |= {"devices": list(map(asdict, devices)), **({"model": findings} if findings else {})}
        print(json.dumps(report | {"problems": problems}, indent=2))
    else:
        lines = [
            *report.items(),
            *(("device", describe_device(device)) for device in devices),
            *findings.items(),
        ]
        for title, said in lines + ([("PROBLEM", problem) for problem in problems] or [("problems", "none")]):
            print(f"{title:<13} {' '.join(said) if isinstance(said, list) else said}")
    return 1 if problems else 0


def _check_model(arguments: Namespace, registry: Registry, problems: list[str]) -> dict[str, str]:
    try:
        from .arguments import model_from

        model = model_from(arguments, registry)
    except Error as error:
        problems.append(f"model: {error}")
        return {}
    findings = {}
    with model:
        for title, (claim, *_) in registry.claims("model_checks").items():
            try:
                findings[title], is_problem = claim.value(model)
            except Exception as error:
                findings[title], is_problem = f"failed: {error}", True
            if is_problem:
                problems.append(f"{title}: {findings[title]}")
    return findings


def _plugin_problems(registry: Registry) -> list[str]:
    conflicts = [
        f"{name!r} is claimed by {' and '.join(claim.plugin.distribution for claim in claims)}: uninstall one"
        for kind in KINDS
        for name, claims in registry.claims(kind).items()
        if len(claims) > 1
    ]
    return [f"{p.distribution} is broken: {p.problem}" for p in registry.plugins if p.problem] + conflicts
