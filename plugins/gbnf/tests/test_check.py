"""GBNF as a user meets it: through `tokenloom check`, and with a real model."""

import re

import pytest

import tokenloom
from tokenloom.cli.main import main
from tokenloom_gbnf import plugin


@pytest.fixture
def check(capsys):
    def run(grammar, *arguments):
        status = main(["check", "--grammar", grammar, *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("body", "text", "report"),
    [
        ('[0-9]+ ("," [0-9]+)*', "1,2x", "line 1, column 4: found 'x', expected ',', '0'-'9' or the end of"),
        (
            '"a\\nb" [xy]',
            "a\nb",
            "line 2, column 2: found the end of the text, expected 'x' or 'y'\n  b\n   ^",
        ),
        ('"🦊" [α-γ]', "🦊δ", "column 2: found 'δ', expected 'α', 'β' or 'γ'\n  🦊δ\n    ^"),
        (
            '"\\t" [^\\x00-\\x7e]',
            "\t\x1b",
            "expected '\\x7f' or one of many non-ASCII characters\n  \\t\\x1b\n    ^",
        ),
    ],
)
def test_a_mismatch_shows_the_place_and_what_could_come(check, body, text, report):
    status, out, _ = check(f"root ::= {body}", text)
    assert status == 1
    assert report in out


def test_a_match_with_an_unused_rule(check):
    warning = "tokenloom: warning: line 2, column 1: the rule 'spare' is never used\n"
    assert check('root ::= "a"\nspare ::= "b"', "a") == (0, "matches\n", warning)


def test_a_bad_grammar(check):
    status, out, err = check("root ::= oops", "a")
    assert (status, out) == (2, "")
    assert "line 1, column 10: undefined rule 'oops'" in err


def test_a_fault_inside_a_models_token_is_placed_at_its_character(check, model_file):
    grammar = 'root ::= <|im_start|> "informal"'
    assert check(grammar, "-m", model_file, "<|im_start|>informal")[0] == 0
    assert (
        "column 20: found 't', expected 'l'" in check(grammar, "-m", model_file, "<|im_start|>information")[1]
    )
    assert "column 1: found 'i', expected <|im_start|>" in check(grammar, "-m", model_file, "informal")[1]


def test_an_engine_that_is_not_installed_is_named():
    registry = tokenloom.Registry()
    registry.register(plugin, "gbnf")
    for text in ("llg:regex:[0-7]{3}", '%llguidance {}\nstart: "a"'):
        with pytest.raises(
            tokenloom.Error, match=r"unknown grammar engine .llg.|install tokenloom-llguidance"
        ):
            tokenloom.compile_grammar(text, tokenloom.Vocab.from_pieces(), registry=registry)


def test_a_real_model_keeps_to_the_grammar(model):
    grammar = 'root ::= " The three numbers are " [1-9] (", " [1-9]){2} "."'
    result = model.generate("Pick numbers.", grammar=grammar, samplers="greedy", max_tokens=40)
    assert re.fullmatch(r" The three numbers are [1-9](, [1-9]){2}\.", result.text)
    assert result.complete and result.stats.forced >= 4
