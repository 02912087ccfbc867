"""Installs core alone from its wheel, then core with each plugin, and uses what was installed.

Run as `independence.py UV DIST`.
"""

import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import tokenloom

ROOT = Path(__file__).parent.parent
MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
BOOLEAN = '{"type": "boolean"}'

# For each distribution, flags that work only if it does.
USES = {
    "tokenloom-core": [],
    "tokenloom-batch": [],
    "tokenloom-chat": ["--chat"],
    "tokenloom-gbnf": ["--grammar", 'root ::= "yes" | "no"'],
    "tokenloom-hub": ["-m", MODEL],
    "tokenloom-json-schema": [],
    "tokenloom-lazy": [],
    "tokenloom-llguidance": ["-j", BOOLEAN],
    "tokenloom-quantize": [],
    "tokenloom-reasoning-budget": ["--reasoning-budget", "4"],
    "tokenloom-samplers": ["--samplers", "top_a", "--token-healing"],
    "tokenloom-server": [],
    "tokenloom-speculative": ["--drafter", "longest_match"],
    "tokenloom-typed": [],
}
IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
    if module.name not in sys.argv[2:]:
        importlib.import_module(module.name)
"""
# These need an extra, or run when imported.
NOT_IMPORTED = ["tokenloom.__main__", "tokenloom.testing.conformance"]


def run(*command: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def check(name: str, uv: str, dist: Path, model: Path, folder: Path) -> None:
    python, command = folder / "bin" / "python", folder / "bin" / "tokenloom"
    # Pinning our names to their files keeps the installer from looking for them on an index.
    pins = folder.with_suffix(".txt")
    wheels = dist.resolve().glob("*.whl")
    pins.write_text("".join(f"{wheel.name.split('-')[0]} @ {wheel.as_uri()}\n" for wheel in wheels))
    run(uv, "venv", "--no-project", "--python", sys.executable, folder)
    run(uv, "pip", "install", "--no-sources", "--python", python, "--overrides", pins, name)

    plugins = json.loads(run(command, "plugins", "--json").stdout)
    if name not in [plugin["distribution"] for plugin in plugins] or any(p["problem"] for p in plugins):
        sys.exit(f"{name} does not load: {plugins}")
    run(python, "-c", IMPORT_EVERYTHING, name.removesuffix("-core").replace("-", "_"), *NOT_IMPORTED)
    generate = [command, "generate", "-m", model, "-p", "The sky is", "-n", 8]
    run(*generate, *USES[name])
    if name == "tokenloom-core":
        refusal = run(*generate, "--grammar", "llg:regex:a", status=2).stderr
        if "install tokenloom-llguidance" not in refusal:
            sys.exit(f"core alone does not say what to install: {refusal}")
    print(f"{name} works with only its own dependencies", flush=True)


def main() -> None:
    uv, dist = sys.argv[1:]
    projects = [ROOT / "core" / "pyproject.toml", *sorted(ROOT.glob("plugins/*/pyproject.toml"))]
    model = tokenloom.model_path(MODEL)
    with tempfile.TemporaryDirectory() as scratch:
        for project in projects:
            name = tomllib.loads(project.read_text())["project"]["name"]
            check(name, uv, Path(dist), model, Path(scratch, name))


if __name__ == "__main__":
    main()
