import argparse
import os
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from tokenloom.cli.main import main

ROOT = Path(__file__).parent.parent
MCP_SERVER = """
from mcp.server import MCPServer

server = MCPServer("clock", log_level="CRITICAL")
server.add_tool(lambda: "noon", name="time")
server.run()
"""
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


# The examples of the released manual, page by page. Those that today's still has are run once.
RELEASED = sorted(ROOT.glob("tests/released_manual/*.md"))
RUNNABLE = list(
    {tuple(found): page for page in RELEASED + PAGES if (found := blocks(page, "python"))}.values()
)


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "server.py").write_text(MCP_SERVER)
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    if page == ROOT / "docs/tutorial.md":
        # The last is free text, in which another CPU may round a near tie the other way.
        *results, _ = blocks(page, "text")
        *lines, story = capsys.readouterr().out.splitlines()
        assert lines == "".join(results).splitlines() and story and "e" not in story


def test_the_tutorial_is_the_example_plugin():
    shown = blocks("docs/plugins.md", "(?:python|toml)")
    for name in ("my_top_a.py", "pyproject.toml", "test_top_a.py"):
        assert (ROOT / "examples" / "top_a" / name).read_text() in shown


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    names = re.findall(r"^::: (.*)", page.read_text(), re.MULTILINE)
    return {*names, *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


LINKING = [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/reference/**/*.md"))]


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+\.(?:md|png|py)|(?=#))#?([\w.-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_shown_commands_parse(page, monkeypatch):
    """A line with a placeholder such as `...` or `[--json]` is a synopsis, and no command."""
    parse = argparse.ArgumentParser.parse_args

    def parse_only(parser, words):
        parse(parser, words)
        return argparse.Namespace(run=lambda *_: 0)

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_only)
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"^tokenloom ([^\n']*(?:'[^']*'[^\n']*)*)", script, re.MULTILINE):
        words = list(takewhile(lambda word: word not in "<>|", shlex.split(line, comments=True)))
        if not any(word == "..." or word.startswith(("[-", "(")) for word in words):
            assert main(words) == 0, line
