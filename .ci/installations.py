"""Installs with pip, from the built wheels and from a git URL, and runs the README's example elsewhere.

Run as `installations.py DIST`.
"""

import json
import os
import re
import shlex
import sys
import tempfile
import zipfile
from pathlib import Path

from commands import ROOT, require, run

README = (ROOT / "README.md").read_text()
EXAMPLE = re.findall(r"```python\n(.*?)```", README, re.DOTALL)[0]
(GIT_COMMAND,) = re.findall(r'^pip install (".*git\+URL")', README, re.MULTILINE)


def check(title: str, folder: Path, requirements: list[object], settings: dict[str, str]) -> None:
    run(sys.executable, "-m", "venv", folder)
    python, log = folder / "bin" / "python", folder / "pip.log"
    run(python, "-m", "pip", "install", "--no-compile", "--log", log, *requirements, cwd=folder, env=settings)
    searched = set(re.findall(r"to search for versions of (\S+):", log.read_text()))
    require("pydantic" in searched, "pip's log no longer shows what it searched for")
    require(not any("tokenloom" in name for name in searched), f"pip looked on an index for {searched}")
    require("llama-cpp-python" not in searched, "pip installed llama-cpp-python")
    report = json.loads(run(folder / "bin" / "tokenloom", "doctor", "--json", cwd=folder).stdout)
    if {"AVX2", "DOTPROD"} & set(report["CPU features"]):
        require(report["kernels"].startswith("tokenloom's"), f"the kernels are {report['kernels']}")
    printed = run(python, "-c", EXAMPLE, cwd=folder).stdout
    require("'Rotterdam'" in printed, f"the README's example printed {printed!r}")
    print(f"installed from {title}: {printed.strip()}", flush=True)


def check_wheel_files(dist: Path) -> None:
    for wheel in dist.glob("*.whl"):
        tags = r"-(py3-none-any|cp311-abi3-(manylinux|macosx)_[\w.]+)\.whl"
        require(re.search(tags, wheel.name), f"{wheel.name} is not for every Python, or is not repaired")
    with zipfile.ZipFile(next(dist.glob("tokenloom_native-*.whl"))) as native:
        require(
            b"The ggml authors" in native.read("tokenloom_native/llama.cpp/licenses/LICENSE"), "no licence"
        )
        require(sum("ggml-cpu-" in name for name in native.namelist()) > 1, "no choice of CPU variants")


def check_stray_back_ends(folder: Path) -> None:
    """llama.cpp would load one from the working directory. Ours must not, even with none of its own left."""
    stray = folder / "libggml-cpu-stray.so"
    source = "#include <stdlib.h>\n__attribute__((constructor)) void loaded(void) { exit(99); }"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", stray, input=source)
    settings = {"cwd": folder, "env": {**os.environ, "GGML_BACKEND_PATH": str(stray)}}
    run(folder / "bin" / "tokenloom", "doctor", **settings)
    for variant in list(folder.glob("lib/**/libtokenloom-ggml-cpu-*.so")):
        variant.unlink()
    said = run(folder / "bin" / "tokenloom", "doctor", status=1, **settings).stdout
    require("no back end suits this CPU" in said, f"without its back ends, the doctor said {said!r}")


def repository(folder: Path) -> str:
    """The working tree as one commit, so that changes not yet committed are checked too."""
    run("git", "init", "--bare", folder)
    git = ["git", "--git-dir", folder, "--work-tree", ROOT, "-c", "user.name=ci", "-c", "user.email=ci"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=ROOT)
    return folder.as_uri()


def main() -> None:
    dist = Path(sys.argv[1]).absolute()
    wheels, sdists = sorted(dist.glob("*.whl")), list(dist.glob("*.tar.gz"))
    count = 3 + len(list(ROOT.glob("plugins/*/pyproject.toml")))
    require(len(wheels) == len(sdists) == count, f"{dist} lacks a wheel or an sdist")
    check_wheel_files(dist)
    settings = {**os.environ, "PIP_CONSTRAINT": (ROOT / "constraints.txt").as_uri()}
    with tempfile.TemporaryDirectory() as scratch:
        check("wheels", Path(scratch, "wheels"), ["--only-binary", ":all:", *wheels], settings)
        check_stray_back_ends(Path(scratch, "wheels"))
        url = repository(Path(scratch, "tokenloom.git"))
        check("a git URL", Path(scratch, "git"), shlex.split(GIT_COMMAND.replace("URL", url)), settings)


if __name__ == "__main__":
    main()
