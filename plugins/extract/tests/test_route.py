import sys

import pytest

from tokenloom.testing import prefers, scripted_model, toy_vocab
from tokenloom_extract.plugin import tokenloom_routes

server = pytest.importorskip("tokenloom_server")
testclient = pytest.importorskip("fastapi.testclient")

DAY = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}
BODY = {"text": "😀 03/04/2026", "schema": DAY}


@pytest.fixture(scope="module")
def client():
    vocab = toy_vocab()
    app = server.create_app({"toy": scripted_model(vocab, prefers(vocab), n_ctx=4096)}, api_keys=["key"])
    with testclient.TestClient(app, "http://localhost", headers={"x-api-key": "key"}) as client:
        yield client


def test_the_reply_has_the_value_and_its_span_in_code_points(client):
    reply = client.post(
        "/v1/extract", json={**BODY, "model": "toy", "date_order": "DMY", "today": None}
    ).json()
    assert 0 <= reply.pop("confidence")["/day"] <= 1
    assert reply == {"value": {"day": "2026-04-03"}, "spans": {"/day": [2, 12]}, "notes": {}}
    assert list(client.post("/v1/extract", json=BODY).json()["notes"]) == ["/day"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ([], 400, "a JSON object"),
        ({"schema": DAY}, 400, "text: "),
        ({**BODY, "text": 5}, 400, "text: "),
        ({"text": "a"}, 400, "schema: "),
        ({**BODY, "schema": "shapes:Receipt"}, 400, "schema: "),
        ({**BODY, "schema": {"type": "object", "properties": {"a": {"$ref": "#/$defs/no"}}}}, 400, "no"),
        ({**BODY, "date_ordre": "DMY"}, 400, "did you mean 'date_order'"),
        ({**BODY, "shape": {}}, 400, "unknown option 'shape'"),
        ({**BODY, "text": " "}, 422, "/day"),
    ],
)
def test_a_bad_body_gets_its_cause(client, body, status, cause):
    reply = client.post("/v1/extract", json=body)
    assert (reply.status_code, cause in reply.json()["error"]["message"]) == (status, True), reply.text


def test_the_route_needs_the_key(client):
    assert client.post("/v1/extract", json=BODY, headers={"x-api-key": "wrong"}).status_code == 401


def test_without_the_server_there_are_no_routes(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenloom_server", None)
    assert tokenloom_routes() == {}
