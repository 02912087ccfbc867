"""Where the packages and their modules are."""

import ast
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = [
    path.parent
    for project in ("core", "plugins/*", "native")
    for path in sorted(ROOT.glob(f"{project}/src/*/__init__.py"))
]


def modules(package: Path) -> Iterator[tuple[str, ast.Module]]:
    for path in sorted(package.rglob("*.py")):
        parts = path.relative_to(package.parent).with_suffix("").parts
        # Not the llama.cpp that a build leaves in the native package.
        if all(map(str.isidentifier, parts)):
            yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_bytes())
