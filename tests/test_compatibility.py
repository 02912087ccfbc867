"""`make compatibility` must be able to fail, and must let code move."""

import importlib
from pathlib import Path

import pytest

SOURCE = """
from typing import NamedTuple

def load(path, size=1, *, lazy=False): ...

class Base:
    def close(self): ...

class Model(Base):
    def __init__(self):
        self.vocab = None

class Pair(NamedTuple):
    left: int
    right: int
"""
STUB = "from .a import load as load\nfrom .a import Model as Model\nfrom .a import Pair as Pair\n"


@pytest.fixture
def breaks_after(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / ".ci")
    compatibility = importlib.import_module("compatibility")

    def stubs(version, old, new):
        package = tmp_path / version / "core/src/toy"
        package.mkdir(parents=True)
        for name, text in {"__init__.py": "", "__init__.pyi": STUB, "a.py": SOURCE, "b.py": SOURCE}.items():
            (package / name).write_text(text.replace(old, new))
        return compatibility.stubs_of(tmp_path / version)

    return lambda old, new: list(compatibility.breaks(stubs("old", "", ""), stubs("new", old, new)))


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("from .a import load as load\n", "", "toy.load: Public object was removed"),
        ("lazy=False", "late=False", "toy.load (lazy): Parameter was removed"),
        ("size=1", "size=2", "toy.load (size): Parameter default was changed"),
        ("size=1, *", "*, size=1", "toy.load (size): Parameter kind was changed"),
        ("lazy=False", "lazy=False, more", "toy.load (more): Parameter was added as required"),
        ("Model(Base)", "Model", "toy.Model.close: Public object was removed"),
        ("self.vocab", "self._vocab", "toy.Model.vocab: Public object was removed"),
        ("left: int", "first: int", "toy.Pair.left: Public object was removed"),
    ],
)
def test_a_break_is_named(breaks_after, old, new, told):
    assert told in breaks_after(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from .a ", "from .b "),
        ("lazy=False", "lazy=False, more=0"),
        ("class Pair(NamedTuple):", "Pair = Two\nclass Two(NamedTuple):"),
    ],
)
def test_moving_renaming_and_adding_break_nothing(breaks_after, old, new):
    assert breaks_after(old, new) == []
