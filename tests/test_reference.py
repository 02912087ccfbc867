"""The committed reference is whole. What it should hold is found here in other ways than its generator's."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

import tokenloom
from tokenloom.request.planning import request_keywords
from tokenloom_chat import Chat
from tokenloom_extract import ExtractOptions

ROOT = Path(__file__).parent.parent
PACKAGES = sorted(
    path.parent for part in ("core", "native", "plugins/*") for path in ROOT.glob(f"{part}/src/*/__init__.py")
)
SOURCE = "\n".join(
    path.read_text() for folder in (*PACKAGES, ROOT / "native/llama_build") for path in folder.rglob("*.py")
)
MODULES = [
    *(package.name for package in PACKAGES if (package / "__init__.pyi").exists()),
    "tokenloom.kit",
    "tokenloom.testing",
    "tokenloom.testing.conformance",
    "tokenloom.cli.arguments",
    "tokenloom_chat.peg",
]
REGISTRY = tokenloom.Registry.discover()


def missing(names, page, form):
    text = (ROOT / "docs/reference" / page).read_text()
    assert names
    return sorted(name for name in names if form.format(name) not in text)


def public(name):
    module = importlib.import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == name]
    things = {key: getattr(module, key) for key in getattr(module, "__all__", own) if key[0] != "_"}
    return {key: thing for key, thing in things.items() if not inspect.ismodule(thing)}


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_is_listed_and_has_an_entry(module):
    names = [f"{module}.{name}" for name in public(module)]
    assert missing(names, "python.md", "#{})") == []
    assert missing(names, f"python/{module}.md", "::: {}\n") == []


def test_every_option_is_listed():
    groups = [*Chat.option_groups.values(), tokenloom.LoadOptions, ExtractOptions]
    names = [*request_keywords(REGISTRY), *(name for group in groups for name in group.model_fields)]
    assert missing(names, "options.md", "\n| `{}`") == []


@pytest.mark.parametrize("kind", ["samplers", "drafters", "searches"])
def test_every_sampler_drafter_and_search_is_listed(kind):
    headings = re.findall("^### (.*)", (ROOT / "docs/reference/options.md").read_text(), re.MULTILINE)
    assert [name for name in REGISTRY.all(kind) if f"`{name}`" not in "".join(headings)] == []


def test_every_command_is_listed():
    assert missing(REGISTRY.all("commands"), "commands.md", "## tokenloom {}\n") == []


def test_every_variable_is_listed():
    assert missing(set(re.findall(r'"(TOKENLOOM_[A-Z_]+)"', SOURCE)), "environment.md", "\n| `{}`") == []


def test_every_route_is_listed():
    routes = re.findall(r'@\w+\.(get|post|put|patch|delete)\("([^"]+)"', SOURCE)
    text = (ROOT / "docs/reference/http.md").read_text()
    listed = re.findall(r"(?:### |`)([A-Z]+ /[^`\s]*)", text)
    assert routes
    assert {f"{method.upper()} {path.replace(':path', '')}" for method, path in routes} - set(listed) == set()


def test_a_limit_stands_with_its_value():
    text = (ROOT / "docs/reference/limits.md").read_text()
    assert "the grammar is larger than the limit of **8** MB" in text
    assert "a picture of *width*x*height* is larger than the limit of **64** megapixels" in text
    assert "more than the limit of **200** scanned pages" in text
    assert "| `MAX_BREADTH` | 256 |" in text


def is_undocumented(thing):
    """By its source, as dataclasses and named tuples make up a `__doc__`."""
    if not (inspect.isclass(thing) or inspect.isfunction(inspect.unwrap(thing))):
        return False
    return thing.__module__.startswith("tokenloom") and not ast.get_docstring(
        ast.parse(inspect.getsource(thing)).body[0]
    )


@pytest.mark.parametrize("module", MODULES)
def test_every_public_class_and_function_has_a_docstring(module):
    assert [name for name, thing in public(module).items() if is_undocumented(thing)] == []
