import json
import platform
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import tokenloom_native

from ..registry import KINDS, Registry
from .devices import describe


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = "Exits with 1 if it finds a problem."
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: Namespace, registry: Registry) -> int:
    problems = _plugin_problems(registry)
    report: dict[str, Any] = {
        "tokenloom": version("tokenloom-core"),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
    }
    devices = []
    try:
        build, devices = tokenloom_native.describe_build(), tokenloom_native.list_devices()
        report["llama.cpp"] = f"{build.version}, commit {build.commit}, from {build.carrier}"
        report["library"] = str(build.library)
        report |= {f"{name} features": features for name, features in build.features.items()}
        report["kernels"] = tokenloom_native.select_kernels()
        # Fitting has a library of its own, which loads with its first name.
        _ = tokenloom_native.fit_memory
    except tokenloom_native.NativeError as error:
        problems.append(str(error))
    report["plugins"] = [plugin.distribution for plugin in registry.plugins if not plugin.problem]
    if arguments.json:
        print(json.dumps(report | {"devices": list(map(asdict, devices)), "problems": problems}, indent=2))
    else:
        lines = [*report.items(), *(("device", describe(device)) for device in devices)]
        for title, said in lines + ([("PROBLEM", problem) for problem in problems] or [("problems", "none")]):
            print(f"{title:<14}{' '.join(said) if isinstance(said, list) else said}")
    return 1 if problems else 0


def _plugin_problems(registry: Registry) -> list[str]:
    conflicts = [
        f"{name!r} is claimed by {' and '.join(claim.plugin.distribution for claim in claims)}: uninstall one"
        for kind in KINDS
        for name, claims in registry.claims(kind).items()
        if len(claims) > 1
    ]
    return [f"{p.distribution} is broken: {p.problem}" for p in registry.plugins if p.problem] + conflicts
