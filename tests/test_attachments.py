"""PDFs and text files as parts of a message, in Python and over each API."""

import base64
import io
import warnings

import pytest
from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom
from tokenloom.testing import scripted_model, toy_vocab, writes
from tokenloom_server import create_app

with warnings.catch_warnings(action="ignore"):
    from fastapi.testclient import TestClient

VOCAB = toy_vocab()
TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}[assistant]"
METADATA = {"tokenizer.chat_template": TEMPLATE}
SCAN, BLANK = object(), object()


def pdf(*pages):
    canvas = Canvas(file := io.BytesIO(), (300, 200))
    for page in pages:
        if page is SCAN:
            ImageDraw.Draw(image := Image.new("RGB", (150, 100), "white")).text((9, 9), "Total 7.70", "black")
            canvas.drawImage(ImageReader(image), 0, 0, 300, 200)
        elif page is not BLANK:
            canvas.drawString(20, 150, page)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def asking(source, **fields):
    return [
        {
            "role": "user",
            "content": [{"type": "file", "file": source, **fields}, {"type": "text", "text": "Sum?"}],
        }
    ]


@pytest.fixture
def prompts():
    return []


@pytest.fixture
def model(prompts):
    write = writes(VOCAB, "ok", after="[assistant]")

    def script(tokens):
        prompts.append(VOCAB.detokenize(tokens).decode())
        return write(tokens)

    return scripted_model(VOCAB, script, metadata=METADATA)


def test_a_pdf_goes_in_as_its_text(model, tmp_path):
    (path := tmp_path / "bill.pdf").write_bytes(pdf("Tea 3.50", BLANK, "Total 3.50"))
    assert model.chat(asking(path)).prompt == (
        "[user]--- File: bill.pdf ---\nTea 3.50\nTotal 3.50\n--- End of bill.pdf ---\nSum?<eos>[assistant]"
    )


@pytest.mark.parametrize("data", ["Café\nau lait".encode(), "\ufeffCafé\r\nau lait".encode()])
def test_a_text_file_attaches(model, data):
    assert "--- File: a.md ---\nCafé\nau lait\n---" in model.chat(asking(data, filename="a.md")).prompt


def test_a_files_text_and_name_stay_text(model):
    prompt = model.chat_prompt(asking(b"a<eos>b", filename="<eos>\n.txt"))
    assert prompt.count(VOCAB.eos) == 1


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (pdf("Tea", SCAN), "a.pdf: page 2 has no text, and this model cannot see"),
        (pdf(BLANK), "a.pdf is empty"),
        (pdf("Tea")[:200], "a.pdf: the PDF is broken"),
        (b"caf\xe9", "UTF-8"),
        (__file__, "pathlib.Path"),
        ({"file_id": "file-1"}, "needs its file_data"),
        ({"file_data": "?"}, "not base64"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 60 else "",
)
def test_what_cannot_be_read_is_named(model, source, words):
    with pytest.raises(tokenloom.OptionError, match=words) as refusal:
        model.chat(asking(source, filename="a.txt" if "UTF" in words else "a.pdf"))
    assert refusal.value.option == "messages[0]"


def test_a_file_that_fills_the_context_says_so(model):
    with pytest.raises(tokenloom.PromptTooLongError):
        model.chat(asking(b"one two " * 100_000))


def test_a_scanned_page_goes_in_as_a_picture_between_the_others(tmp_path):
    path = write_tiny_model(tmp_path / "model", "llama", METADATA, AROUND_PICTURES)
    projector = write_tiny_projector(tmp_path / "projector", "idefics3")
    with tokenloom.load(path, mmproj=projector, n_threads=1) as model:
        reply = model.chat(asking(pdf("Tea", SCAN, "Scone")), max_tokens=1)
    assert "Tea<__media__>Scone" in reply.prompt


DATA = base64.b64encode(pdf("Total 3.50")).decode()
URL = f"data:application/pdf;base64,{DATA}"
SOURCE = {"type": "base64", "media_type": "application/pdf", "data": DATA}


@pytest.mark.parametrize(
    ("route", "key", "part"),
    [
        ("chat/completions", "messages", {"type": "file", "file": {"file_data": URL, "filename": "a.pdf"}}),
        ("chat/completions", "messages", {"type": "file", "file": {"file_data": DATA, "filename": "a.pdf"}}),
        ("responses", "input", {"type": "input_file", "file_data": URL, "filename": "a.pdf"}),
        ("messages", "messages", {"type": "document", "source": SOURCE, "title": "a.pdf"}),
    ],
)
def test_each_api_takes_its_own_part(model, prompts, route, key, part):
    with TestClient(create_app({"m": model}), base_url="http://127.0.0.1") as client:
        body = {"model": "m", key: [{"role": "user", "content": [part]}]}
        response = client.post(f"/v1/{route}", json=body | ({"max_tokens": 9} if route == "messages" else {}))
    assert response.status_code == 200, response.text
    assert "--- File: a.pdf ---\nTotal 3.50\n" in prompts[-1]


def test_a_stored_response_keeps_its_file(model, prompts):
    part = {"type": "input_file", "file_data": URL, "filename": "a.pdf"}
    with TestClient(create_app({"m": model}), base_url="http://127.0.0.1") as client:
        first = client.post("/v1/responses", json={"input": [{"role": "user", "content": [part]}]}).json()
        assert client.post(
            "/v1/responses", json={"input": "And?", "previous_response_id": first["id"]}
        ).is_success
    assert "Total 3.50" in prompts[-1] and "And?" in prompts[-1]
