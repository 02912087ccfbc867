import json
import subprocess
import sys

import pytest

from tokenloom.cli.main import main

SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}


@pytest.fixture
def run(capsys):
    def run(*words):
        status = main(list(map(str, words)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def generate(run, model_file):
    return lambda *words: run("generate", "-m", model_file, "-c", 256, "-t", 1, *words)


def test_the_result_goes_to_stdout_and_the_figures_to_stderr(generate):
    status, out, err = generate("-p", "The capital of France is", "-n", 1, "--temp", 0)
    assert (status, out) == (0, " Paris\n")
    assert "1 tokens" in err and "incomplete" in err


def test_output_that_is_cut_off_within_its_grammar_exits_1(generate):
    schema = '{"type": "string", "minLength": 99}'
    for flags in ([], ["--json"]):
        status, _, err = generate("-p", "A name:", "-j", schema, "-n", 4, *flags)
        assert status == 1 and "incomplete: cut by the length limit" in err


def test_chat_with_a_schema_as_json(generate):
    status, out, _ = generate(
        "--chat", "-p", "Is water wet?", "-j", json.dumps(SCHEMA), "--json", "--seed", 1
    )
    result = json.loads(out)
    assert (status, result["complete"], result["finish_reason"]) == (0, True, "stop")
    assert result["value"] == json.loads(result["text"])
    assert result["stats"]["forced"] > 0 and result["stats"]["prompt_tokens"] > 20


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--top-p", "2"], "top_p"),
        (["--samplers", "tpo_k"], "did you mean 'top_k'"),
        (["--grammar", "root ::= x"], "line 1, column 10: undefined rule 'x'"),
        (["-j", "{"], "malformed JSON"),
        (["--grammar-file", "absent.gbnf"], "cannot read absent.gbnf"),
        (["-m", "absent.gguf"], "absent.gguf"),
    ],
)
def test_bad_input_exits_2_with_one_line(generate, words, cause):
    status, out, err = generate("-p", "Hi", *words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    ("flag", "grammar", "text", "status", "shown"),
    [
        ("--grammar", 'root ::= "yes" | "no"', "no", 0, "matches"),
        ("--grammar", 'root ::= "é\\n" [a-f]+', "é\nabz", 1, "line 2, column 3: found 'z', expected 'a'-'f'"),
        ("--grammar", "llg:regex:[0-9]{4}", "123", 1, "found the end of the text"),
        ("-j", json.dumps(SCHEMA), '{\n  "ok" : true\n}', 0, "matches"),
        ("-j", json.dumps(SCHEMA), '{"ok": 1}', 1, "column 8"),
        ("--grammar", "root ::= (", "", 2, "never closed"),
    ],
)
def test_check(run, flag, grammar, text, status, shown):
    got, out, err = run("check", flag, grammar, text)
    assert got == status
    assert shown in out + err


@pytest.mark.parametrize(
    ("flag", "clean", "text"),
    [
        ("--grammar-file", 'root ::= word\nword ::= "yes"', "yes"),
        ("--grammar-file", "llg:regex:yes", "yes"),
        ("--json-schema-file", json.dumps(SCHEMA, indent=2), '{"ok": true}'),
    ],
)
def test_files_as_editors_save_them(run, tmp_path, flag, clean, text):
    file = tmp_path / "grämmar"
    file.write_bytes(f"\ufeff\n{clean} \n  \n\n".replace("\n", "\r\n").encode())
    assert run("check", flag, file, text)[0] == 0
    file.write_text(clean, encoding="utf-16")
    status, _, err = run("check", flag, file, text)
    assert (status, "not UTF-8" in err) == (2, True)


def test_plugins_lists_distributions_versions_and_options(run):
    plugins = {plugin["distribution"]: plugin for plugin in json.loads(run("plugins", "--json")[1])}
    assert plugins["tokenloom-core"]["provides"]["samplers"]["top_k"]["options"] == {"k": {"default": 40}}
    assert "llg" in plugins["tokenloom-llguidance"]["provides"]["grammar_engines"]
    assert not any(plugin["problem"] for plugin in plugins.values())
    assert f"tokenloom-hub {plugins['tokenloom-hub']['version']}" in run("plugins")[1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tokenloom", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "generate" in done.stdout and "pluggy" in imported
    assert imported.isdisjoint({"numpy", "pydantic", "llguidance", "jinja2", "huggingface_hub", "llama_cpp"})
