import io
import sys

import pytest

from tokenloom.cli.main import main


def talk(monkeypatch, model, typed, *flags):
    def read(prompt):
        if isinstance(line := typed.pop(0), str):
            return line
        raise line

    monkeypatch.setattr("builtins.input", read)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    return main(["chat", "-m", str(model), "-t", "1", "--chat-template", "chatml", *flags])


def test_slips_at_the_prompt_neither_reach_the_model_nor_end_the_talk(monkeypatch, tiny_model, capsys):
    typed = ["/claer", KeyboardInterrupt, "hello", EOFError]
    assert talk(monkeypatch, tiny_model("llama"), typed, "--grammar", 'root ::= "ok"') == 0
    printed = capsys.readouterr()
    assert printed.out == "ok\n" and "no command /claer" in printed.err


def test_a_bad_grammar_is_refused_before_the_first_prompt(monkeypatch, tiny_model):
    assert talk(monkeypatch, tiny_model("llama"), typed := [EOFError], "--grammar", "root ::= (") == 2
    assert typed == [EOFError]


@pytest.mark.parametrize(("limit", "status"), [("2", 1), ("40", 0)])
def test_piped_input_fails_if_an_answer_is_cut_off_within_its_grammar(monkeypatch, tiny_model, limit, status):
    monkeypatch.setattr(sys, "stdin", io.StringIO("hello\n"))
    flags = ["-t", "1", "--chat-template", "chatml", "--grammar", "root ::= [0-9]{20}", "-n", limit]
    assert main(["chat", "-m", str(tiny_model("llama")), *flags]) == status
