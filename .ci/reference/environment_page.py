"""`environment.md`, from the `Environment:` sections that end modules' docstrings."""

import ast
import re
from collections.abc import Iterator

from markup import code, prose, table
from sources import PACKAGES, ROOT, modules

_ENTRY = re.compile(r"^    (\S[^:\n]*): (.*(?:\n     .*)*)", re.MULTILINE)


def blocks() -> Iterator[str]:
    yield "# Environment variables"
    for title, packages in (("When it runs", PACKAGES), ("When it is built", [ROOT / "native/llama_build"])):
        rows = [
            (code(name), code(package.name), prose(meaning))
            for package in packages
            for _, tree in modules(package)
            for name, meaning in _ENTRY.findall(
                f"\n{ast.get_docstring(tree)}".partition("\nEnvironment:\n")[2]
            )
        ]
        yield from (f"## {title}", table(("Variable", "Read by", "Meaning"), sorted(rows)))
