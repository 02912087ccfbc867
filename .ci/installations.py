"""Installs with pip, from the built wheels and from a git URL, and runs the README's example elsewhere.

Run as `installations.py DIST LLAMA_WHEELS`.
"""

import os
import re
import shlex
import sys
import tempfile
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
    run(folder / "bin" / "tokenloom", "doctor", cwd=folder)
    printed = run(python, "-c", EXAMPLE, cwd=folder).stdout
    require("'Rotterdam'" in printed, f"the README's example printed {printed!r}")
    print(f"installed from {title}: {printed.strip()}", flush=True)


def repository(folder: Path) -> str:
    """The working tree as one commit, so that changes not yet committed are checked too."""
    run("git", "init", "--bare", folder)
    git = ["git", "--git-dir", folder, "--work-tree", ROOT, "-c", "user.name=ci", "-c", "user.email=ci"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=ROOT)
    return folder.as_uri()


def main() -> None:
    dist, llama_wheels = (Path(word).absolute() for word in sys.argv[1:])
    wheels, sdists = sorted(dist.glob("*.whl")), list(dist.glob("*.tar.gz"))
    count = 3 + len(list(ROOT.glob("plugins/*/pyproject.toml")))
    require(len(wheels) == len(sdists) == count, f"{dist} lacks a wheel or an sdist")
    settings = {
        **os.environ,
        "PIP_FIND_LINKS": llama_wheels.as_uri(),
        "PIP_CONSTRAINT": (ROOT / "constraints.txt").as_uri(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        check("wheels", Path(scratch, "wheels"), [*wheels], settings)
        url = repository(Path(scratch, "tokenloom.git"))
        check("a git URL", Path(scratch, "git"), shlex.split(GIT_COMMAND.replace("URL", url)), settings)


if __name__ == "__main__":
    main()
