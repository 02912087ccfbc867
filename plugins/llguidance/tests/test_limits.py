"""Inputs that kill the process in plain llguidance. Each runs in a process of its own, under a memory cap."""

import subprocess
import sys

import pytest

PROGRAM = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
import tokenloom, tokenloom_llguidance.plugin
registry = tokenloom.Registry()
registry.register(tokenloom_llguidance.plugin, "llguidance")

def linked(n):
    link = lambda i: {"type": "object", "properties": {"x": {"$ref": f"#/$defs/d{i + 1}"}}}
    return {"$ref": "#/$defs/d0", "$defs": {f"d{i}": link(i) for i in range(n)} | {f"d{n}": {"type": "null"}}}

def chained(name, n):
    rules = "".join(f'{name}{i}: "a" {name}{i + 1}?\\n' for i in range(n))
    return f'llg:lark:start: {name}0\\n{rules}{name}{n}: "b"'

def nested(n):
    schema = {}
    for _ in range(n):
        schema = {"items": schema}
    return schema

try:
    vocab = tokenloom.Vocab.from_pieces()
    matcher = tokenloom.compile_grammar(eval(sys.argv[1]), vocab, registry=registry).matcher()
    matcher.consume_text(sys.argv[2])
    matcher.copy().mask()
    print("accepts" if matcher.is_accepting() else "refuses")
except tokenloom.GrammarError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("grammar", "text", "outcome"),
    [
        ("linked(1500)", '{"x": {"x": {}}}', "accepts"),
        ("linked(30_000)", "", "limit of 50000"),
        ("'llg:lark:start: %json ' + json.dumps(linked(1500))", "{}", "accepts"),
        ("chained('r', 10_000)", "aaa", "accepts"),
        ("chained('T', 10_000)", "aaa", "accepts"),
        ("nested(20_000)", "", "nested too deeply"),
        ("nested(500)", "", "limit of 120"),
        ("'llg:json:' + '[' * 100_000", "", "nested too deeply"),
        ("'llg:regex:' + 'a?' * 100_000", "", "limit of 4000"),
        ("'llg:regex:' + 'a?' * 1_000", "aaa", "accepts"),
        ("{'pattern': 'a?' * 100_000}", "", "at /pattern"),
        ("'llg:lark:start: A\\nA: ' + '\"a\"? ' * 100_000", "", "limit of 4000"),
        ("'llg:lark:start: ' + '(' * 1000 + '\"a\"' + ')' * 1000", "", "line 1"),
        ("'llg:regex:' + 'a' * 9_000_000", "", "limit of 8 MB"),
        ("{'enum': [f'value {i}' for i in range(20_000)]}", '"value 19999"', "accepts"),
    ],
)
def test_large_grammars_work_or_are_refused(grammar, text, outcome):
    run = subprocess.run([sys.executable, "-c", PROGRAM, grammar, text], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-500:]
    assert outcome in run.stdout
    assert len(run.stdout) < 600
