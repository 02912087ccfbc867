"""Many templates print no ids, so a result's place is all that ties it to its call."""

import re

import pytest

from tokenloom_chat import ChatTemplate


def calls(*names):
    return {"role": "assistant", "tool_calls": [{"id": name, "name": f"call_{name}"} for name in names]}


def result(text, **keys):
    return {"role": "tool", "content": f"said_{text}", **keys}


A, B, C = (result(name, tool_call_id=name) for name in "abc")
STRAY = result("x", tool_call_id="x")


@pytest.mark.parametrize(
    ("messages", "order"),
    [
        ([calls(*"abc"), C, A, B], "abcabc"),
        ([calls(*"ab"), B, {"role": "user", "content": "said_u"}, A], "abaub"),
        ([calls(*"abc"), result("b"), result("c"), A], "abcabc"),
        ([calls(*"ab"), result("b"), result("a", name="call_a")], "abab"),
        ([calls("a"), calls("b"), B, A], "abab"),
        ([calls(*"ab"), B, A, calls(*"ba"), A, B], "ababbaba"),
        ([calls(*"ab"), B], "bab"),
        ([calls(*"ab"), STRAY, B], "abxb"),
        ([calls(*"ab"), STRAY, B, A], "ababx"),
        ([calls(*"ab"), B, {"role": "assistant", "content": "said_u"}, A], "abbua"),
    ],
)
def test_results_come_in_the_order_of_their_calls(templates, messages, order):
    prompt = ChatTemplate(templates["json"]).apply([{"role": "user", "content": "Hi"}, *messages]).prompt
    assert "".join(re.findall(r"(?:call|said)_(\w)", prompt)) == order
