"""MkDocs hooks that add the pages which live outside `docs/`, and list the packages' pages."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "examples/README.md": "examples.md",
}
_LINK = re.compile(r"\[([^\[\]]*)\]\(([\w./-]+)(#[\w.-]*)?\)")


def _mended(source: str) -> str:
    def mend(link: re.Match[str]) -> str:
        text, target, anchor = link.groups("")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
        if target in PAGES or target.startswith("docs/"):
            return f"[{text}]({PAGES.get(target, target.removeprefix('docs/'))}{anchor})"
        # The site holds no source files. A link to one that is missing stays, for MkDocs to report.
        return text if (ROOT / target).exists() else link[0]

    return _LINK.sub(mend, (ROOT / source).read_text(encoding="utf-8"))


def on_config(config: MkDocsConfig) -> None:
    reference = next(section["Reference"] for section in config.nav if "Reference" in section)
    pages = sorted(ROOT.glob("docs/reference/python/*.md"), key=lambda page: page.stem)
    reference.append({"Packages": [{page.stem: f"reference/python/{page.name}"} for page in pages]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for source, name in PAGES.items():
        files.append(File.generated(config, name, content=_mended(source)))
