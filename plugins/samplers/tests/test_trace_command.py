import json

from tokenloom.cli.main import main


def test_trace_as_a_table_and_as_json(model_file, capsys):
    words = ["trace", "-m", str(model_file), "-c", "256", "-t", "1", "-n", "1", "--seed", "0"]
    words += ["-p", "The capital of France is", "--grammar", "llg:regex: [A-Z][a-z]+"]
    assert main(words) == 0
    out = capsys.readouterr().out
    assert "' Paris' (token" in out and "grammar" in out and "top_k" in out
    assert main([*words, "--json"]) == 0
    (event,) = json.loads(capsys.readouterr().out)["events"]
    assert [cut["stage"] for cut in event["trace"]] == ["grammar", "top_k", "top_p", "min_p", "temperature"]
