import os
import subprocess
import sys

import pytest

from tokenloom import GrammarError, compile_grammar
from tokenloom.testing import toy_vocab

HERE = "☛"
LARK = [
    'start: g\ng: "Hello"\n  | ☛helo',
    'start: "helo" /helo/ helos // helo\n  | ("é😀" ☛helo)\nhelos: "x"',
    'start: A\nA: "a" ☛b\nb: "x"',
    'start: A\nA: "x" ☛A',
    'start: a\na: "x"\n?☛a: "y"',
    'start: A\nA: "x"\n☛A: "y"',
    'start: "éé" ☛) "b"',
    'start: "a" /x/ /x☛(/ "b"',
    'start: T\nT: "q"\n | /é\\/"b☛)/i',
    "start: /a/ /ab\ncd☛)e\nf/",
    "start: /a/ /ab\ncd☛)/",
    "start: /a☛\\bc/",
    'start: "a"{3,4} "a"☛{3,2}',
    'start: "a".."c" ☛"b".."aa"',
    'start: "a".."c" ☛"z".."a"',
    'start: "<foo>" ☛<foo>',
    'start: "a" ☛@foo',
    'start: %regex {"substring_chars": "é"} %json {} ☛)',
    'start: "a"\n%ignore ☛WS',
    'start: "a" ☛%json {"type": "foo"}',
    'start: %json {"title": "x"} %json {"const": "é"} ☛x',
    'start: %json {\n"type": "null"\n} ☛)',
]
REGEX = ["a/b/c☛)xyz", "ab\ncd☛)e", "é😀☛[a", "a\\/b☛(?=x)", "a\tb\r\n/\\d☛\\y", "a/☛\\bc", "☛*", "a\n☛{3,2}"]


@pytest.mark.parametrize(
    ("kind", "marked"), [*(("lark", text) for text in LARK), *(("regex", text) for text in REGEX)]
)
def test_an_error_points_at_the_mistake(kind, marked):
    lines = marked.partition(HERE)[0].split("\n")
    with pytest.raises(GrammarError) as caught:
        compile_grammar(f"llg:{kind}:{marked.replace(HERE, '')}", toy_vocab())
    assert (caught.value.line, caught.value.column) == (len(lines), len(lines[-1]) + 1)
    assert "^" not in caught.value.reason


DEEP = r"""
import os, tokenloom, tokenloom.testing
rules = "".join(f'r{i}: "a" r{i + 1}\n' for i in range(10_000))
try:
    tokenloom.compile_grammar(f"llg:lark:start: r0\n{rules}", tokenloom.testing.toy_vocab())
except tokenloom.GrammarError as error:
    print(error, "RUST_LIB_BACKTRACE" in os.environ)
"""


def test_a_mistake_deep_in_a_grammar_is_found_though_rust_is_asked_for_traces():
    # With the traces, the time grows with the square of the depth.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RUST_")}
    environment["RUST_BACKTRACE"] = "1"
    run = subprocess.run([sys.executable, "-c", DEEP], env=environment, capture_output=True, timeout=120)
    assert run.stdout == b'line 10001, column 12: unknown name: "r10000" False\n', run.stderr
