from dataclasses import dataclass

import pytest
from pydantic import BaseModel, ConfigDict

import tokenloom
from tokenloom import GrammarError, compile_grammar
from tokenloom.testing import toy_vocab

VOCAB = toy_vocab()


@dataclass
class Point:
    x: int


class Shape(BaseModel):
    points: list[Point]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    x: int


def test_a_class_takes_only_its_own_keys_unless_it_allows_others():
    shape = compile_grammar(Shape, VOCAB)
    assert shape.parse('{"points": [{"x": 1}]}') == Shape(points=[Point(1)])
    assert shape.accepts('{"points": [{"x": 1}]}')
    assert not shape.accepts('{"points": [], "more": 1}')
    assert not shape.accepts('{"points": [{"x": 1, "y": 2}]}')
    assert compile_grammar(Open, VOCAB).accepts('{"x": 1, "y": 2}')


def test_a_grammar_is_compiled_once():
    assert compile_grammar('root::="a"', VOCAB) is compile_grammar('root::="a"', VOCAB)
    assert compile_grammar(Shape, VOCAB) is not compile_grammar(Shape, VOCAB, layout="line")


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        (tokenloom.Vocab, "has no JSON Schema"),
        ({"const": {1, 2}}, "not JSON"),
        ({"const": float("nan")}, "not JSON"),
        ('root ::= "\ud800"', "line 1, column 11: this is not valid Unicode"),
        ("", "root"),
    ],
    ids=["type", "set", "nan", "surrogate", "empty"],
)
def test_what_is_no_grammar(grammar, cause):
    with pytest.raises(GrammarError, match=cause):
        compile_grammar(grammar, VOCAB)


def test_a_root_rule_is_not_ignored_by_an_engine_that_has_none():
    with pytest.raises(tokenloom.OptionError, match="root rule cannot be named"):
        compile_grammar("llg:regex:a", VOCAB, root="start")
