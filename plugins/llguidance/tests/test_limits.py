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

def doubled(name, n):
    rules = "".join(f'{name}{i}: {name}{i + 1} {name}{i + 1}\\n' for i in range(n))
    return f'llg:lark:start: {name}0\\n{rules}{name}{n}: "a"'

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
        # Python 3.14 can write so deep a schema as JSON, so it reaches our own limit.
        ("nested(20_000)", "", "limit of 120" if sys.version_info >= (3, 14) else "nested too deeply"),
        ("nested(500)", "", "limit of 120"),
        ("'llg:json:' + '[' * 100_000", "", "nested too deeply"),
        ("'llg:regex:' + 'a?' * 100_000", "", "limit of 4000"),
        ("'llg:regex:' + 'a?' * 1_000", "aaa", "accepts"),
        ("{'pattern': 'a?' * 100_000}", "", "at /pattern"),
        ("'llg:lark:start: A\\nA: ' + '\"a\"? ' * 100_000", "", "limit of 4000"),
        ("'llg:lark:start: ' + '(' * 1000 + '\"a\"' + ')' * 1000", "", "line 1"),
        ("'llg:regex:' + r'\\pL|' * 2_000_000", "", "Unicode classes"),
        ("'llg:regex:x|(y(a{1000}){1000000})?'", "", "100000 characters in a row"),
        ("'llg:regex:(a{1000}|b){1000}[ab]{0,1000000000}'", "b" * 1000, "accepts"),
        ("{'pattern': '^a{1000000000}$'}", "", "at /pattern: the pattern is too long"),
        ("{'enum': ['ab' * 4_000_000]}", "", "at /enum/0: the string is too long"),
        ("{'properties': {'ab' * 4_000_000: {}}}", "", "at /properties: a key is too long"),
        ("doubled('T', 60)", "", "line 45, column 1: T43: it demands"),
        ("doubled('r', 3)", "a" * 8, "accepts"),
        ("'llg:lark:start: A ~ 100000\\nA: /a{100000}/'", "", "start: it demands"),
        ("'llg:lark:start: ' + '|'.join(f'\"{i}\"' for i in range(50_000))", "", "in a terminal"),
        ("'llg:lark:start: A\\nA: ' + '|'.join(f'\"{i}\"' for i in range(50_000))", "49999", "accepts"),
        ("'llg:regex:' + 'a' * 9_000_000", "", "limit of 8 MB"),
        ("{'enum': [f'value {i}' for i in range(20_000)]}", '"value 19999"', "accepts"),
    ],
)
def test_large_grammars_work_or_are_refused(grammar, text, outcome):
    run = subprocess.run([sys.executable, "-c", PROGRAM, grammar, text], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-500:]
    assert outcome in run.stdout
    assert len(run.stdout) < 600
