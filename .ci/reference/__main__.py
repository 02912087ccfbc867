"""Writes `docs/reference/` from the source.

Run it through `make docs`. With `--check` it only says whether the pages are current.
"""

import sys

import command_page
import environment_page
import http_page
import limits_page
import options_page
import python_pages
from sources import ROOT

FOLDER = ROOT / "docs/reference"
NOTE = "<!-- `make docs` writes this page from the source. -->"


def main() -> None:
    pages = {
        "options.md": options_page.blocks(),
        "commands.md": command_page.blocks(),
        "http.md": http_page.blocks(),
        "environment.md": environment_page.blocks(),
        "limits.md": limits_page.blocks(),
        **python_pages.pages(),
    }
    new = {FOLDER / name: "\n\n".join(filter(None, [*blocks, NOTE])) + "\n" for name, blocks in pages.items()}
    old = {path: path.read_text(encoding="utf-8") for path in FOLDER.rglob("*.md")}
    stale = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    if stale and "--check" in sys.argv:
        sys.exit(f"out of date: {', '.join(str(path.relative_to(ROOT)) for path in stale)}; run make docs")
    for path in stale:
        if path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(new[path], encoding="utf-8")
        else:
            path.unlink()


if __name__ == "__main__":
    main()
