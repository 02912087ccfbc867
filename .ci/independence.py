"""Installs core alone and with each plugin from their wheels, then removes each plugin from the whole set.

Run as `independence.py UV DIST`.
"""

import json
import os
import re
import sys
import tempfile
import tomllib
from pathlib import Path

from commands import MODEL, ROOT, require, run

import tokenloom

FILE = tokenloom.model_path(MODEL)
GENERATE = ["tokenloom", "generate", "-m", FILE, "-t", 1, "-p", "The sky is", "-n", 8]
LAZY = f"""
import tokenloom
model = tokenloom.load({str(FILE)!r}, n_threads=1)
anything = tokenloom.Grammar(model.vocab, lambda: tokenloom.kit.FreeMatcher(model.vocab))
model.generate("The sky is", grammar=anything, grammar_triggers="blue", max_tokens=4)
"""
TYPED = f"""
import tokenloom
scores = tokenloom.load({str(FILE)!r}, n_threads=1).score("The sky is", [" blue", " cheese"]).logprobs
assert scores[" blue"] > scores[" cheese"]
"""
PARTIAL = """
from tokenloom_json_schema.partial import partial_value
assert partial_value('["Ali') == ["Ali"]
"""
DOCUMENTS = """
import pypdfium2
from tokenloom_documents import read_document
pdf = pypdfium2.PdfDocument.new()
pdf.new_page(595, 842)
pdf.save("blank.pdf")
assert read_document("blank.pdf").text == ""
assert read_document(b"<html><table><tr><td>Tea<td>3.50").text == "Tea\\t3.50"
"""
VALUES = """
from tokenloom_values import Conventions, Values
assert Values("12.50", Conventions()).find("decimal")
"""
SERVER = f"""
import socket, subprocess, sys, time, urllib.request
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
server = subprocess.Popen(["tokenloom", "serve", "-m", {str(FILE)!r}, "-t", "1", "--port", str(port)])
while server.poll() is None:
    try:
        socket.create_connection(("127.0.0.1", port)).close()
        break
    except OSError:
        time.sleep(0.1)
else:
    sys.exit(server.returncode)
try:
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open
    assert b"<html" in fetch(f"http://127.0.0.1:{{port}}/").read()
    body, headers = b'{{"prompt": "1, 2, 3,", "max_tokens": 2}}', {{"Content-Type": "application/json"}}
    request = urllib.request.Request(f"http://127.0.0.1:{{port}}/v1/completions", body, headers)
    assert b"choices" in fetch(request).read()
finally:
    server.terminate()
    server.wait()
"""
# For each plugin, a command that works only if it does.
USES = {
    "tokenloom-batch": ["tokenloom", "batch", "rows.jsonl", "-o", "out.jsonl", "-m", FILE, "-t", 1, "-n", 4],
    "tokenloom-chat": [*GENERATE, "--chat"],
    "tokenloom-documents": ["python", "-c", DOCUMENTS],
    "tokenloom-extract": [
        *("tokenloom", "extract", "note.txt", "-o", "found.jsonl", "--overwrite", "-m", FILE, "-t", 1),
        *("-j", '{"type": "object", "properties": {"city": {"type": "string"}}}'),
    ],
    "tokenloom-gbnf": [*GENERATE, "--grammar", 'root ::= "yes" | "no"'],
    "tokenloom-hub": [*GENERATE, "-m", MODEL],
    "tokenloom-json-schema": ["python", "-c", PARTIAL],
    "tokenloom-lazy": ["python", "-c", LAZY],
    "tokenloom-llguidance": [*GENERATE, "--grammar", "llg:regex:[0-7]{3}"],
    "tokenloom-quantize": [
        "tokenloom",
        "quantize",
        "--dry-run",
        "--allow-requantize",
        FILE,
        "q.gguf",
        "Q4_0",
    ],
    "tokenloom-reasoning-budget": [*GENERATE, "--reasoning-budget", 4],
    "tokenloom-samplers": [*GENERATE, "--samplers", "top_a", "--token-healing"],
    "tokenloom-search": [*GENERATE, "--search", "beam:2"],
    "tokenloom-server": ["python", "-c", SERVER],
    "tokenloom-speculative": [*GENERATE, "--drafter", "longest_match"],
    "tokenloom-typed": ["python", "-c", TYPED],
    "tokenloom-values": ["python", "-c", VALUES],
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
NOT_IMPORTED += ["tokenloom_extract.routes", "tokenloom_extract.web.app"]
ENGINES = ["tokenloom-gbnf", "tokenloom-llguidance"]
# The first adds to the second where both are installed.
EXTENDS = [("tokenloom-extract", "tokenloom-server")]
PROJECTS = [
    tomllib.loads(path.read_text())["project"] for path in sorted(ROOT.glob("plugins/*/pyproject.toml"))
]
PLUGINS = {
    project["name"]: re.findall(r"tokenloom-[a-z-]+", " ".join(project["dependencies"]))
    for project in PROJECTS
}
# These have no hooks, so `tokenloom plugins` does not list them.
UNLISTED = {"tokenloom-native", *(project["name"] for project in PROJECTS if "entry-points" not in project)}


class Environment:
    def __init__(self, uv: Path, dist: Path, folder: Path) -> None:
        self._uv, self._folder = uv, folder
        run(uv, "venv", "--no-project", "--python", sys.executable, folder)
        # Pinning our names to their files keeps the installer from looking for them on an index.
        pins = [f"{wheel.name.split('-')[0]} @ {wheel.as_uri()}" for wheel in dist.glob("*.whl")]
        (folder / "pins.txt").write_text("\n".join(pins))
        (folder / "rows.jsonl").write_text('{"prompt": "The sky is"}\n')
        (folder / "note.txt").write_text("I fly to Paris.")

    def install(self, *names: str) -> None:
        pins = self._folder / "pins.txt"
        run(self._uv, "pip", "install", "--no-sources", "--python", self._folder, "--overrides", pins, *names)

    def uninstall(self, name: str) -> None:
        run(self._uv, "pip", "uninstall", "--python", self._folder, name)

    def run(self, program: str, *words: object, status: int = 0) -> str:
        path = os.pathsep.join([str(self._folder / "bin"), os.environ["PATH"]])
        done = run(program, *words, status=status, cwd=self._folder, env={**os.environ, "PATH": path})
        return done.stderr if status else done.stdout

    def plugins(self) -> dict[str, dict]:
        return {
            plugin["distribution"]: plugin
            for plugin in json.loads(self.run("tokenloom", "plugins", "--json"))
        }


def needs(name: str) -> set[str]:
    return {name}.union(*(needs(needed) for needed in PLUGINS.get(name, ())))


def check_alone(name: str, environment: Environment) -> None:
    environment.install(name)
    installed = environment.plugins().keys()
    require(installed == (needs(name) | {"tokenloom-core"}) - UNLISTED, f"{name} gave {installed}")
    environment.run("tokenloom", "doctor")
    package = name.removesuffix("-core").replace("-", "_")
    environment.run("python", "-c", IMPORT_EVERYTHING, package, *NOT_IMPORTED)
    if name in PLUGINS:
        environment.run(*USES[name])
    else:
        require(environment.run(*GENERATE).strip(), "core alone writes no text")
        for absent in ENGINES:
            refusal = environment.run(*USES[absent], status=2)
            require(
                absent in refusal or "docs/installing.md" in refusal,
                f"core alone does not say what to install: {refusal}",
            )
    print(f"{name} works with only its own dependencies", flush=True)


def check_removals(environment: Environment) -> None:
    environment.install(*PLUGINS)
    everything = environment.plugins()
    for name in PLUGINS:
        environment.uninstall(name)
        left = environment.plugins()
        apart = [other for other in everything if name not in needs(other) and (other, name) not in EXTENDS]
        changed = [other for other in apart if left[other] != everything[other]]
        require(name not in left and not changed, f"removing {name} changed {changed}")
        is_library = USES[name][-1] in (DOCUMENTS, LAZY, PARTIAL, TYPED, VALUES)
        environment.run(*USES[name], status=1 if is_library else 2)
        require(environment.run(*GENERATE).strip(), f"without {name}, no text is written")
        if any(name not in needs(engine) for engine in ENGINES):
            answer = environment.run(*GENERATE, "-j", '{"type": "boolean"}')
            require(answer.strip() in ("true", "false"), f"without {name}, a schema gave {answer!r}")
        environment.install(name)
        print(f"removing {name} removes only its feature", flush=True)


def main() -> None:
    uv, dist = (Path(word).absolute() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for name in ["tokenloom-core", *PLUGINS]:
            check_alone(name, Environment(uv, dist, Path(scratch, name)))
        check_removals(Environment(uv, dist, Path(scratch, "everything")))


if __name__ == "__main__":
    main()
