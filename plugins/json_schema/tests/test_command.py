import json

import pytest

import tokenloom
from tokenloom.cli.main import main

SCHEMA = {
    "title": "Tags",
    "type": "array",
    "items": {"enum": ["a", "b"], "format": "colour"},
    "uniqueItems": True,
    "contains": {"const": "a"},
}


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *flags):
        (file := tmp_path / "schema.json").write_bytes(text.encode())
        return main(["schema", str(file), *flags]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("flags", [[], ["--engine", "gbnf"]])
def test_report(run, flags):
    status, out, _ = run("\ufeff" + json.dumps(SCHEMA, indent=2).replace("\n", "\r\n"), *flags)
    assert status == 0
    assert [line.split() for line in out.splitlines()] == [
        ["annotation", "/title"],
        ["mask", "/type"],
        ["mask", "/items"],
        ["mask", "/items/enum"],
        ["annotation", "/items/format"],
        ["guard", "/uniqueItems"],
        ["guard", "/contains"],
        ["guard", "/contains/const"],
    ]


def test_report_as_json(run):
    assert json.loads(run('{"type": "null"}', "--json")[1]) == [
        {"pointer": "/type", "by": "mask", "note": ""}
    ]


def test_gbnf_says_what_it_leaves_out(run):
    schema = {"properties": {'\nroot ::= "x"': SCHEMA}}
    _, out, err = run(json.dumps(schema), "--gbnf")
    grammar = tokenloom.compile_grammar(f"gbnf:llama:{out}", tokenloom.Vocab.from_pieces())
    assert [grammar.accepts(json.dumps({'\nroot ::= "x"': [tag]})) for tag in "ac"] == [True, False]
    assert "/uniqueItems" in err and "/uniqueItems" in out


@pytest.mark.parametrize("flags", [[], ["--gbnf"]])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"type": ', "line 1, column 10: malformed JSON"),
        ('{"type": 1}', "at /type: invalid schema"),
        ("[]", "invalid schema"),
        ("false", "unsatisfiable"),
    ],
)
def test_bad_files(run, text, words, flags):
    status, out, err = run(text, *flags)
    assert (status, out) == (2, "") and words in err
