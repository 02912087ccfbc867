import os
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MCP_SERVER = """
from mcp.server import MCPServer

server = MCPServer("clock", log_level="CRITICAL")
server.add_tool(lambda: "noon", name="time")
server.run()
"""
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


RUNNABLE = [page for page in PAGES if blocks(page, "python")]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "server.py").write_text(MCP_SERVER)
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)


def test_the_tutorial_is_the_example_plugin():
    shown = blocks("docs/plugins.md", "(?:python|toml)")
    for name in ("my_top_a.py", "pyproject.toml", "test_top_a.py"):
        assert (ROOT / "examples" / "top_a" / name).read_text() in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.(?:md|png|svg))", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
