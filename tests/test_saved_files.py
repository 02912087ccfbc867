"""Files as people save them give the clean file's result, or a message that names the cause."""

import json

import pytest

from tokenloom.cli.main import main
from tokenloom.testing import random_logits, scripted_model, toy_vocab

SCHEMA = {"type": "object", "properties": {"café": {"enum": [1, 2]}}, "required": ["café"]}
TOOLS = [{"name": "brew", "description": "Du café", "parameters": SCHEMA}]
FILES = {
    "prompt": "Q: café?\n\nA: oui\nQ: thé?\nA:\n",
    "gbnf": '# drinks\nroot ::= word (\n  "!" | "?"\n)\nword ::= "café"\n  | "thé"\n',
    "regex": "llg:regex:(café|thé)!\n",
    "lark": '%llguidance {}\nstart: WORD "!"\nWORD: "café"\n  | "thé"\n',
    "schema": json.dumps(SCHEMA, indent=2, ensure_ascii=False) + "\n",
    "tools": json.dumps(TOOLS, indent=2, ensure_ascii=False) + "\n",
    "template": "{% for m in messages -%}\n{{ m.role }} é {{ m.content -}}\n{% endfor %}\n",
}
MODEL = ["-m", "scripted", "-n", "12", "--seed", "1"]
COMMANDS = [
    ("prompt", ["generate", *MODEL, "-f"]),
    ("prompt", ["generate", *MODEL, "--chat", "-f"]),
    ("prompt", ["trace", *MODEL, "-f"]),
    ("prompt", ["choose", "yes", "no", "-m", "scripted", "-f"]),
    *((kind, ["check", "café!", "--grammar-file"]) for kind in ("gbnf", "regex", "lark")),
    *((kind, ["generate", *MODEL, "-p", ">", "--grammar-file"]) for kind in ("gbnf", "regex", "lark")),
    ("schema", ["check", '{"café": 1}', "--json-schema-file"]),
    ("schema", ["generate", *MODEL, "-p", ">", "--json-schema-file"]),
    ("schema", ["schema"]),
    ("schema", ["schema", "--gbnf"]),
    ("template", ["template"]),
    ("tools", ["template", "--chat-template", "chatml", "--tools"]),
]
HARMLESS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed": lambda text: text.replace("\n", "\r\n", 1),
    "bom": lambda text: "\ufeff" + text,
    "no last line end": lambda text: text[:-1],
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "blank lines after": lambda text: text + "\n  \n\n",
    "all at once": lambda text: "\ufeff" + (text + "\n").replace("\n", " \r\n"),
}
REFUSED = [
    *((encoding, "not UTF-8") for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
    ("", "is empty|holds no Jinja|JSON"),
]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command on a file. The model's output depends on every token of its prompt."""
    vocab = toy_vocab()
    template = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    monkeypatch.setattr(
        "tokenloom.cli.arguments.load",
        lambda *_, **__: scripted_model(
            vocab, random_logits(vocab), metadata={"tokenizer.chat_template": template}
        ),
    )

    def run(words, data, name="file"):
        (file := tmp_path / name).write_bytes(data)
        return main([*words, str(file)]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(("kind", "words"), COMMANDS)
def test_every_way_of_saving(run, kind, words):
    text = FILES[kind]
    clean = run(words, text.encode())[:2]
    assert clean[0] == 0 and clean[1].strip()
    assert run(words, text.encode(), "données 弓 (copy 2).TXT")[:2] == clean
    for name, change in HARMLESS.items():
        assert run(words, change(text).encode())[:2] == clean, name
    for encoding, causes in REFUSED:
        status, out, err = run(words, text.encode(encoding) if encoding else b"")
        assert (status, out) == (2, ""), encoding
        assert any(cause in err for cause in causes.split("|")), err


def test_utf_16_with_no_mark_and_only_ascii_is_refused(run):
    status, _, err = run(COMMANDS[0][1], "Hello".encode("utf-16-le"))
    assert (status, "UTF-16" in err) == (2, True)


def test_dropping_a_prompts_blanks_is_said_and_can_be_avoided(run, capsys, caplog):
    def typed(prompt):
        main(["generate", *MODEL, "-p", prompt])
        return capsys.readouterr().out

    assert run(["generate", *MODEL, "-f"], b"  a\n\nb\r\n")[1] == typed("  a\n\nb")
    assert not caplog.text
    assert run(["generate", *MODEL, "-f"], b"\n  a \n\nb\n\n")[1] == typed("  a\n\nb")
    assert "dropped the blanks" in caplog.text
    assert run(["generate", *MODEL, "-bf"], b"a \r\n\n")[1] == typed("a \r\n\n") != typed("a")


def test_check_can_keep_a_texts_line_ends(run):
    words = ["check", "--grammar", r'root ::= "a\r\n"']
    assert (run([*words, "-bf"], b"a\r\n")[0], run([*words, "-f"], b"a\r\n")[0]) == (0, 1)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("{% for m in messages %}\n{{ m.content }}\n{% endfor %}\nA:\n", None),
        ("{% for m in messages %}\n{{ m.content }} \n{% endfor %}\nA:\n", 2),
        ("{% for m in messages %} \n{{ m.content }}\n{% endfor %}\nA:\n", 1),
        ("{% for m in messages %}\n{{ m.content }}\n{% endfor %}\nA:\n\n", 4),
        ("\n{{ messages[0].content }}", 1),
        ("{{ messages[0].content }} \n", 1),
    ],
)
def test_blanks_that_a_template_renders_are_named(run, caplog, source, line):
    assert run(["template"], source.encode())[0] == 0
    assert f"line {line}: trailing blanks" in caplog.text if line else not caplog.text
