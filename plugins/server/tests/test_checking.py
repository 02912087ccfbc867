"""`/chat/check` judges a request as `/v1/chat/completions` does."""

import pytest

MESSAGES = [{"role": "user", "content": "hi"}]


@pytest.mark.parametrize(
    "fields",
    [
        {"grammar": "root ::= missing"},
        {"grammar": 'root ::= "a"', "grammar_root": "other"},
        {"grammar": 'root ::= "a"', "close_json": True},
        {"json_schema": {"vendor": "string"}},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"maxLenght": 3}}}},
        {"grammar_triggers": ["word"]},
        {"logit_bias": {"99999": 1}},
        {"reasoning_budget": -5},
        {"retries": 1, "stream": True},
        {"retries": -1},
        {"messages": [{"role": "user", "content": "x" * 300}]},
    ],
)
def test_a_refusal_is_the_requests_own(connect, scripted, fields):
    client, body = connect(scripted("Hello", n_ctx=256)), {"messages": MESSAGES, **fields}
    checked, sent = (client.post(route, json=body) for route in ("/chat/check", "/v1/chat/completions"))
    assert client.refusal(checked) == client.refusal(sent)


def test_a_good_request_names_the_options_in_force(connect, scripted):
    client = connect(
        scripted("Hello"), defaults={"max_tokens": 5, "grammar": 'a ::= "x"', "grammar_root": "a"}
    )
    verdict = client.post("/chat/check", json={"messages": MESSAGES, "json_schema": {}, "retries": 2}).json()
    assert verdict["ok"] is True
    assert {"max_tokens", "grammar", "retries", "grammar_root"} - set(verdict["options"]) == {"grammar_root"}


def test_a_response_format_is_listed_and_gets_only_its_own_keys(connect, scripted):
    schema = {"type": "object", "properties": {"to": {"enum": ["Paris"]}}, "required": ["to"]}
    form = {"type": "json_schema", "json_schema": {"name": "trip", "strict": True, "schema": schema}}
    client = connect(scripted('{"to": "Paris", "name": "Paris"}'))
    body = {"messages": MESSAGES, "response_format": form}
    assert "Fields:\n- to\n" in client.post("/apply-template", json=body).json()["prompt"]
    (choice,) = client.post("/v1/chat/completions", json=body).json()["choices"]
    assert choice["message"]["content"] == '{"to": "Paris"}'
    assert client.refusal(client.post("/grammar/check", json={"json_schema": {"Properties": {}}}))
