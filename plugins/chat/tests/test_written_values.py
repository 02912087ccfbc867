"""A call's dates and amounts mean what the model wrote, in every format."""

from decimal import Decimal

import pytest

pytest.importorskip("tokenloom_typed")

PARAMETERS = {
    "type": "object",
    "properties": {"day": {"type": "string", "format": "date"}, "sum": {"type": "number"}},
    "required": ["day", "sum"],
}
TOOLS = [{"type": "function", "function": {"name": "pay", "parameters": PARAMETERS}}]
CALLS = {
    "json": '<tool_call>\n{{"name": "pay", "arguments": {{"day": "{}", "sum": {}}}}}\n</tool_call>',
    "tag": '<|tool|>pay<args>{{"day": "{}", "sum": {}}}</args>',
    "xml": "<tool_call>\n<function=pay>\n<parameter=day>\n{}\n</parameter>\n"
    "<parameter=sum>\n{}\n</parameter>\n</function>\n</tool_call>",
}
STEPS = [("14 March 2026", "1,250.50"), ("2026-03-14", "1,250.50"), ("2026-03-14", "1250.50")]


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("template", CALLS)
def test_arguments_are_converted(writer, template, choice):
    model = writer(template, [CALLS[template].format(*step) for step in STEPS])
    messages = [{"role": "user", "content": "Pay $1,250.50 on 14 March 2026."}]
    stream = model.chat(messages, tools=TOOLS, tool_choice=choice, temperature=0, max_tokens=200, stream=True)
    assert "March" not in "".join(delta.call.arguments for delta in stream if delta.call)
    assert [call.arguments for call in stream.reply.tool_calls] == [{"day": "2026-03-14", "sum": 1250.5}]


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("template", ["json", "tag"])
def test_a_functions_decimal_gets_an_amount_and_its_text_stays(writer, template, choice):
    def pay(day: str, sum: Decimal):
        """Pays."""

    model = writer(template, [CALLS[template].format("$5", sum) for sum in ('"$1,250.50"', '"1250.50"')])
    messages = [{"role": "user", "content": "Pay."}]
    reply = model.chat(messages, tools=[pay], tool_choice=choice, temperature=0, max_tokens=200)
    assert [call.arguments for call in reply.tool_calls] == [{"day": "$5", "sum": "1250.50"}]
