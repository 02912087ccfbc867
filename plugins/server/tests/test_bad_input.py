import json
import random

import pytest

HI = [{"role": "user", "content": "hi"}]


@pytest.fixture
def client(connect, scripted):
    return connect(scripted("Hello", n_ctx=256))


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_grammar_is_located_before_any_token(connect, scripted, stream):
    client = connect(model := scripted("Hello"))
    error = client.refusal(client.chat(stream=stream, grammar='root ::= "a"\nb ::= [z'))
    assert (error["code"], error["line"], error["column"]) == ("invalid_grammar", 2, 7)
    error = client.refusal(client.chat(stream=stream, json_schema={"type": "string", "pattern": "^[q-"}))
    assert error["pointer"] == "/pattern"
    deep = "root ::= " + "(" * 100_000 + '"k"' + ")" * 100_000
    assert "deep" in client.refusal(client.chat(stream=stream, grammar=deep))["message"]
    assert not model.backend.batches and client.said() == "Hello"


def test_a_schema_without_its_wrapper_is_enforced(client):
    assert client.said(response_format={"type": "json_schema", "json_schema": {"const": "yes"}}) == '"yes"'


def test_a_grammar_can_be_checked_alone(client):
    assert client.post("/grammar/check", json={"json_schema": {}}).json() == {"ok": True}
    assert client.refusal(client.post("/grammar/check", json={"grammar": "root ::= x"}))["column"] == 10
    assert client.refusal(client.post("/grammar/check", json={"grammar": ""}))["param"] == "grammar"


def test_what_cannot_be_honoured_is_refused_by_name(client):
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    for fields, param in [
        ({"temprature": 1}, "temprature"),
        ({"temperature": "hot"}, "temperature"),
        ({"lora": [{"id": 0, "scale": 1}]}, "lora"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"t_max_predict_ms": 100}, "t_max_predict_ms"),
        ({"response_format": {"type": "yaml"}}, "response_format"),
        ({"response_format": {"type": "json_schema", "properties": {"a": {}}}}, "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": "x"}}, "response_format"),
        ({"json_schema": False}, "json_schema"),
        ({"grammar": 'root ::= "a"', "json_schema": {}}, None),
        ({"grammar": 'root ::= "a"', "grammar_lazy": True}, "grammar_lazy"),
        ({"grammar_lazy": True, "grammar_triggers": [{"type": 2, "value": "a(b)"}]}, "grammar_triggers"),
        ({"reasoning_budget_end_tags": ["a", "b"]}, "reasoning_budget_end_tags"),
        ({"max_completion_tokens": -5}, "max_completion_tokens"),
        ({"n": 129}, "n"),
        ({"samplers": "top_k:many"}, "samplers"),
        ({"drafter": "a b"}, "drafter"),
        ({"tools": [{"name": "a b"}]}, "tools"),
        ({"top_logprobs": 101}, "top_logprobs"),
        ({"messages": picture}, "messages[0]"),
        ({"messages": None}, "messages"),
    ]:
        assert client.refusal(client.chat(**fields))["param"] == param, fields
    for fields in (
        {"suffix": "x"},
        {"best_of": 3},
        {"tools": [{"name": "f"}]},
    ):
        error = client.refusal(client.post("/v1/completions", json={"prompt": "a", **fields}))
        assert error["param"] == next(iter(fields))
    assert client.refusal(client.chat("long " * 500))["code"] == "context_length_exceeded"
    mixed = client.post("/completion", json={"prompt": [1, "long " * 10**5]})
    assert "its first" in client.refusal(mixed)["message"]


def test_bodies_as_tools_really_send_them(client):
    body = json.dumps({"messages": HI}, indent=1)
    for content in (body.encode("utf-8-sig"), body.replace("\n", "\r\n").encode() + b"\r\n\r\n"):
        form = {"content-type": "application/x-www-form-urlencoded"}
        assert client.post("/v1/chat/completions", content=content, headers=form).is_success
    for content in (
        b"",
        b"[]",
        b"{",
        b"[" * 10**6,
        body.encode("utf-16"),
        b'{"a": "\\ud800"}',
        b'{"a": NaN}',
    ):
        assert "the body" in client.refusal(client.post("/v1/chat/completions", content=content))["message"]


def test_no_value_of_any_field_is_a_server_error(client):
    described = client.get("/plugins").json()["options"].values()
    names = [name for group in described for name in group["properties"]]
    names += [
        "model",
        "messages",
        "prompt",
        "stream",
        "stream_options",
        "n",
        "n_probs",
        "top_logprobs",
        "response_format",
        "json_schema",
        "echo",
        "grammar_lazy",
        "reasoning_effort",
        "reasoning_format",
        "reasoning_budget_end_tags",
        "n_predict",
        "response_fields",
    ]
    values = [True, -2, 0, 3, 1.5, 10**30, "", "x", [], [[]], [1], ["x"], [{}], {}, {"type": []}, {"a": None}]
    rng = random.Random(0)
    for name in names:
        for value in rng.sample(values, 4):
            path, body = rng.choice(
                [("/v1/chat/completions", {"messages": HI}), ("/completion", {"prompt": "a"})]
            )
            response = client.post(path, json={**body, "max_tokens": 2, "drafter": "none", name: value})
            assert response.status_code in (200, 400, 404), (name, value, response.text)


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(client):
    assert (
        client.refusal(client.post("/tokenize", content=b" " * (2**24 + 1)), 413)["code"] == "body_too_large"
    )
    client.refusal(client.post("/tokenize", content=(b" " * 2**20 for _ in range(17))), 413)
    assert client.post("/tokenize", content=b"{}".ljust(2**24)).json() == {"tokens": []}


def test_unknown_routes_have_the_error_shape(client):
    assert "/v1/embeddings" in client.refusal(client.post("/v1/embeddings"), 404)["message"]
    client.refusal(client.get("/completion"), 405)
    client.refusal(client.get("/static/%2e%2e/app.py"), 404)


def test_foreign_hosts_and_origins_are_refused(client):
    port = client.base_url.port
    for host in ("localhost", f"LOCALHOST:{port}", f"[::1]:{port}"):
        assert client.get("/health", headers={"host": host, "origin": f"http://{host}"}).is_success
    for host in (
        "evil.test",
        f"localhost.evil.test:{port}",
        "127.0.0.1.evil.test",
        "192.0.2.1",
        "a@localhost",
        "",
    ):
        assert client.refusal(client.get("/health", headers={"host": host}), 403)["code"] == "foreign_host"
    for origin in ("http://evil.test", "null", "http://127.0.0.1:1"):
        response = client.post("/tokenize", json={}, headers={"origin": origin})
        assert client.refusal(response, 403)["code"] == "foreign_origin"
        assert "access-control-allow-origin" not in response.headers
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]


def test_the_operator_can_allow_a_host_and_an_origin(connect, scripted):
    client = connect(
        scripted(""), allow_hosts=["Box.test"], cors_origins=["https://App.test/"], api_keys=["k"]
    )
    asking = {"host": "box.test:80", "origin": "https://app.test", "access-control-request-method": "POST"}
    assert (
        client.options("/tokenize", headers=asking).headers["access-control-allow-origin"]
        == "https://app.test"
    )
    response = client.post("/tokenize", json={}, headers=asking | {"x-api-key": "k"})
    assert response.is_success and response.headers["access-control-allow-origin"] == "https://app.test"
    client.refusal(client.get("/health", headers={"origin": "https://other.test"}), 403)


def test_a_key_guards_all_but_health_and_the_page(connect, scripted):
    client = connect(scripted(""), api_keys=["one", "two"])
    for path in ("/v1/models", "/props", "/plugins", "/metrics", "/completion"):
        for given in (b"", b"Bearer on", b"Basic one", "Bearer é".encode()):
            client.refusal(client.get(path, headers={"authorization": given}), 401)
    assert client.get("/v1/models", headers={"authorization": "bearer two"}).is_success
    assert client.get("/health").is_success and client.get("/").is_success
