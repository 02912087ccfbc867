"""Checks that what was written for the release in `released/` still works. It needs no git history."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import griffe
from commands import ROOT, require, run
from public_api import stubs_of

RELEASED = ROOT / ".ci/released"
# They take the loop's private objects, so only `Model` can call them.
EXEMPT = {"tokenloom.Stream.__init__", "tokenloom.AsyncStream.__init__"}


def breaks(released: Mapping[str, str], present: Mapping[str, str]) -> Iterator[str]:
    for name, stub in released.items():
        old, new = (griffe.visit(name, Path(name), text) for text in (stub, present.get(name, "")))
        for breakage in griffe.find_breaking_changes(old, new):
            parameter = breakage.old_value or breakage.new_value
            detail = f" ({parameter.name})" if isinstance(parameter, griffe.Parameter) else ""
            if breakage.obj.path not in EXEMPT:
                yield f"{breakage.obj.path}{detail}: {breakage.kind.value}"


def run_released_plugins() -> None:
    with tempfile.TemporaryDirectory() as site:
        projects = [path.parent for path in RELEASED.glob("*/pyproject.toml")]
        offline = ["--no-deps", "--no-index", "--no-build-isolation"]
        run(sys.executable, "-m", "pip", "install", *offline, "--target", site, *projects)
        path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
        tests = sorted(RELEASED.glob("*/test_*.py"))
        done = run(sys.executable, "-m", "pytest", "-q", *tests, env={**os.environ, "PYTHONPATH": path})
    print(f"the released plugins and backend: {done.stdout.splitlines()[-1]}")


def main() -> None:
    released = {path.stem: path.read_text() for path in sorted(RELEASED.glob("api/*.txt"))}
    found = list(breaks(released, stubs_of(ROOT)))
    require(released and not found, "\n".join(["The released API is broken:", *found]))
    print(f"the released API of {len(released)} modules is whole", flush=True)
    run_released_plugins()


if __name__ == "__main__":
    main()
