import base64
import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from reportlab.pdfgen.canvas import Canvas

from tokenloom.testing import prefers, scripted_model, toy_vocab
from tokenloom_batch import DocumentFile
from tokenloom_extract.plugin import tokenloom_routes

server = pytest.importorskip("tokenloom_server")
testclient = pytest.importorskip("fastapi.testclient")

DAY = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}
BODY = {"text": "😀 03/04/2026", "schema": DAY}


def with_file(data, name="a.pdf", start=""):
    return {"file": {"filename": name, "file_data": start + base64.b64encode(data).decode()}, "schema": DAY}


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
    spans = {"/day": [2, 12]}
    assert reply == {
        "value": {"day": "2026-04-03"},
        "spans": spans,
        "places": {},
        "notes": {},
        "text": BODY["text"],
    }


def test_a_refusal_has_the_values_and_an_ambiguous_one_its_readings(client):
    reply = client.post("/v1/extract", json=BODY)
    error = reply.json()["error"]
    assert (reply.status_code, reply.json()["value"], error["pointer"]) == (422, {"day": None}, "/day")
    assert (error["code"], error["option"]) == ("ambiguous_value", "date_order")
    assert sorted(error["readings"]) == ["2026-03-04", "2026-04-03"]
    missing = client.post("/v1/extract", json={**BODY, "text": "none"}).json()
    assert (missing["error"]["code"], missing["text"], list(missing["notes"])) == (
        "refused_value",
        "none",
        ["/day"],
    )


def test_an_error_names_what_is_missing_and_the_field_that_cannot_be_extracted(client):
    def error_for(**body):
        return client.post("/v1/extract", json=BODY | body).json()["error"]

    assert (error_for(text="none")["missing"], error_for()["missing"]) == (["/day"], [])
    unsupported = error_for(schema={"properties": {"a": {"type": "object"}}})
    invalid = error_for(schema={"properties": {"a": {"type": 5}}})
    assert (unsupported["code"], unsupported["field"]) == ("invalid_grammar", "/a")
    assert (invalid["pointer"], "field" in invalid) == ("/properties/a/type", False)


@pytest.mark.parametrize("start", ["", "data:application/pdf;base64,"])
def test_a_document_gives_its_text_and_places(client, start):
    canvas = Canvas(io.BytesIO())
    canvas.drawString(72, 700, "2026-04-03")
    reply = client.post("/v1/extract", json=with_file(canvas.getpdfdata(), start=start)).json()
    assert (reply["value"], reply["text"].strip()) == ({"day": "2026-04-03"}, "2026-04-03")
    assert (reply["places"]["/day"]["page"], round(reply["places"]["/day"]["box"][0] / 10)) == (1, 7)


def test_few_documents_are_read_at_once_and_none_holds_up_a_text(client, monkeypatch):
    read, begun, go_on = DocumentFile.read, [], threading.Event()
    monkeypatch.setattr(
        DocumentFile, "read", lambda file: (begun.append(file), go_on.wait(60), read(file))[2]
    )
    with ThreadPoolExecutor(4) as pool:
        replies = [
            pool.submit(client.post, "/v1/extract", json=with_file(b"2026-04-03", "a.txt")) for _ in "1234"
        ]
        while len(begun) < 2 and not replies[0].done():
            time.sleep(0.01)
        status = client.post("/v1/extract", json={**BODY, "date_order": "DMY"}).status_code
        at_once = len(begun)
        go_on.set()
    assert (status, at_once, [each.result().status_code for each in replies]) == (200, 2, [200] * 4)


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
        ({**BODY, **with_file(b"a")}, 400, "either a text or a file"),
        (with_file(b"%PDF-1.4 torn"), 400, "a.pdf: the PDF is broken"),
        (with_file(rb"{\rtf1 a}", "a.doc"), 400, "a.doc: it is RTF"),
        ({"schema": DAY, "file": {"file_data": "invoices/a.pdf"}}, 400, "base64"),
        ({"schema": DAY, "file": {"file_data": "data:text/plain,a"}}, 400, "base64"),
        ({"schema": DAY, "file": "a.pdf"}, 400, "file"),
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
