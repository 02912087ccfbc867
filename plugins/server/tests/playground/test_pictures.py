import base64
import io

import pytest
from PIL import Image
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom

from .actions import answered, attach, bring, button, expect, field, png, ready, reload, send, shown

TEMPLATE = "{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}assistant:"


@pytest.fixture
def seeing(tmp_path):
    path = write_tiny_model(
        tmp_path / "model", "llama", {"tokenizer.chat_template": TEMPLATE}, AROUND_PICTURES
    )
    projector = write_tiny_projector(tmp_path / "projector", "idefics3")
    return tokenloom.load(path, mmproj=projector, n_threads=1, n_ctx=2048)


def test_pictures_are_chosen_pasted_and_dropped_and_stay_with_the_chat(visit, seeing):
    page = visit(seeing, defaults={"max_tokens": 3})
    attach(page)
    for kind in ("paste", "drop"):
        bring(page, kind, f"{kind}.png", png(), "image/png")
    expect(page.locator("#attached img")).to_have_count(3)
    button(page, "Remove paste.png").click()
    with page.expect_request("**/chat/completions") as sent:
        answered(page, lambda: page.click("#send"))
    assert [part["type"] for part in sent.value.post_data_json["messages"][0]["content"]].count(
        "image_url"
    ) == 2
    expect(page.locator(".failure, #attached img")).to_have_count(0)
    reload(page)
    expect(page.locator(".message.user img")).to_have_count(2)
    assert (
        page.locator(".message.user img").last.evaluate("async (img) => (await img.decode(), img.width)")
        == 20
    )


def test_a_chat_with_pictures_goes_on_with_a_model_that_cannot_see(visit, seeing, echo):
    page = visit({"seeing": seeing, "blind": echo}, defaults={"max_tokens": 3})
    attach(page)
    send(page, "look")
    page.select_option("#model", "blind")
    ready(page)
    send(page, "hi")
    body = answered(page, button(page, "Send without the earlier attachments").click)
    assert (body["messages"][0]["content"], body["messages"][-1]["content"]) == ("look", "hi")
    expect(page.locator("#prompt")).to_have_value("")

    reload(page)
    send(page, "more")
    expect(shown(page)).to_have_count(6)
    page.select_option("#model", "seeing")
    ready(page)
    field(page, "Include in requests").check()
    assert send(page, "again")["messages"][0]["content"][0]["type"] == "image_url"
    expect(shown(page)).to_have_count(8)


def test_a_large_photo_that_the_browser_cannot_read_is_left_to_the_server(visit, echo):
    page, data = visit(echo), bytes(4 * 2**20)
    attach(page, "IMG_1.HEIC", data, "application/octet-stream")
    expect(page.locator("#attached")).to_have_text("IMG_1.HEIC")
    url = send(page, "look")["messages"][0]["content"][0]["image_url"]["url"]
    assert base64.b64decode(url.partition(",")[2]) == data


def test_a_heic_photo_reaches_the_model(visit, seeing):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.new("RGB", (64, 64), "red")).save(photo := io.BytesIO())
    page = visit(seeing, defaults={"max_tokens": 3})
    attach(page, "IMG_1.HEIC", photo.getvalue(), "image/heic")
    send(page, "look")
    expect(page.locator(".user .file")).to_have_text("IMG_1.HEIC")
    expect(page.locator(".figures")).to_be_visible()
    expect(page.locator(".failure")).to_have_count(0)
