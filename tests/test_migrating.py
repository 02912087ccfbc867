"""Holds the names in docs/migrating.md against the product, and against llama-cpp-python's source."""

import argparse
import ast
import importlib
import re
import tarfile
import warnings
from functools import partial
from pathlib import Path

import pytest
from llama_build.pinned import source_archive

import tokenloom
from tokenloom.testing import scripted_model, toy_vocab, writes
from tokenloom_chat.options import TemplateOptions, TurnOptions
from tokenloom_server import create_app

PAGE = (Path(__file__).parent.parent / "docs" / "migrating.md").read_text()


def rows_in(text):
    """Theirs, ours and a note, from the tables and from the lists of the same and the missing names."""
    tables = re.findall(r"^\| Theirs \| Ours \|\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    lists = re.findall(r"^\*\*(Same|Missing):\*\* (.*?`)\.(.*)", text, re.MULTILINE)
    rows = [(*line[2:-2].split(" | "), "") for table in tables for line in table.splitlines()]
    return rows + [(names, kind.lower(), note) for kind, names, note in lists]


ROWS = rows_in(PAGE)


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)


class Product:
    def __init__(self):
        self.registry = registry = tokenloom.Registry.discover()
        vocab = toy_vocab()
        self.model = scripted_model(vocab, writes(vocab, "a"))
        result = self.model.generate("x", max_tokens=1, logprobs=1)
        self.objects = {
            "tokenloom": tokenloom,
            "model": self.model,
            "vocab": vocab,
            "result": result,
            "event": result.events[0],
        }
        groups = [tokenloom.LoadOptions, tokenloom.kit.GenerateOptions, TemplateOptions, TurnOptions]
        groups += registry.all("request_options").values()
        self.keywords = {name: group for group in groups for name in group.model_fields}
        self.flags = set()
        for command in ("generate", "chat", "serve"):
            parser = argparse.ArgumentParser()
            importlib.import_module(registry.get("commands", command).module).add_arguments(parser, registry)
            self.flags |= {flag for action in parser._actions for flag in action.option_strings}
        with warnings.catch_warnings(action="ignore"):
            self.routes = set(create_app({"model": self.model}).openapi()["paths"])

    def has(self, name):
        """Raises for a keyword whose example value is wrong."""
        if name.startswith("--drafter "):
            self._check("drafter", name.split()[1])
        if name.startswith("-"):
            return name.split()[0] in self.flags
        if name.startswith("/"):
            return name in self.routes
        if name.startswith("tokenloom "):
            return name.split()[1] in self.registry.claims("commands")
        keyword, _, example = name.partition("=")
        if "." in keyword:
            owner, attribute = keyword.split(".")
            return hasattr(self.objects[owner], attribute)
        if example and keyword in self.keywords:
            self._check(keyword, ast.literal_eval(example))
        return keyword in self.keywords

    def _check(self, keyword, value):
        if keyword in ("samplers", "drafter", "grammar"):
            self.model.plan(**{keyword: value})
        else:
            self.keywords[keyword](**{keyword: value})


@pytest.fixture(scope="module")
def product():
    return Product()


@pytest.mark.parametrize(("theirs", "ours", "note"), ROWS, ids=[names_in(row[0])[0] for row in ROWS])
def test_a_row_is_true_of_the_product(product, theirs, ours, note):
    if ours == "missing":
        assert [name for name in names_in(theirs) if product.has(name)] == []
    else:
        names = names_in(theirs if ours == "same" else ours)
        assert names and [name for name in names if not product.has(name)] == []
    mentioned = [
        name for name in names_in(note) if re.match(r"-|\w+=|(tokenloom|model|result|event)\b", name)
    ]
    assert [name for name in mentioned if not product.has(name)] == []


@pytest.fixture(scope="module")
def their_source(tmp_path_factory):
    with tarfile.open(source_archive(tmp_path_factory.mktemp("source"))) as members:
        return members.extractfile(next(m for m in members if m.name.endswith("llama_cpp/llama.py"))).read()


@pytest.mark.parametrize("method", ["__init__", "create_completion", "create_chat_completion"])
def test_every_keyword_of_llama_cpp_python_has_a_row(their_source, method):
    (llama,) = [node for node in ast.parse(their_source).body if getattr(node, "name", "") == "Llama"]
    (function,) = [node for node in llama.body if getattr(node, "name", "") == method]
    keywords = {argument.arg for argument in [*function.args.args[1:], *function.args.kwonlyargs]}
    assert keywords - {name for theirs, _, _ in ROWS for name in names_in(theirs)} == set()


UNCHANGED = {"prompt", "messages", "split_mode", "logprobs", "grammar_triggers"}
KEYWORD_PART = (
    PAGE[PAGE.index("### `Llama(") : PAGE.index("### Classes")] + PAGE[PAGE.index("the following fields") :]
)
RENAMED = [
    (name, ours)
    for theirs, ours, _ in rows_in(KEYWORD_PART)
    if ours != "same"
    for name in names_in(theirs)
    if name.isidentifier() and name not in UNCHANGED
]


@pytest.mark.parametrize(("name", "ours"), RENAMED, ids=[name for name, _ in RENAMED])
def test_their_keyword_gets_an_error_that_names_ours(product, name, ours):
    expected = [each.partition("=")[0] for each in names_in(ours)] or ["tokenloom has none"]
    calls = [partial(product.model.generate, "x"), partial(tokenloom.load, "x.gguf")][: 1 + (name != "model")]
    for call in calls:
        with pytest.raises(tokenloom.OptionError) as refusal:
            call(**{name: 1})
        assert any(each in str(refusal.value).partition(": ")[2] for each in expected)


@pytest.mark.parametrize("name", ["seed", "draft_model", "temperature"])
def test_a_keyword_of_requests_is_sent_there_from_load(name):
    with pytest.raises(tokenloom.OptionError, match=f"{name}: give it to each request"):
        tokenloom.load("x.gguf", **{name: 1})
