import io

from PIL import Image
from tiny_models import AROUND_PICTURES, write_tiny_model, write_tiny_projector

import tokenloom

from .actions import answered, button, expect, reload

TEMPLATE = "{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}assistant:"
BRING = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `${kind}.png`, {type: "image/png"}));
    const event = kind === "drop"
        ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
        : new ClipboardEvent(kind, {clipboardData: data, bubbles: true});
    document.getElementById("prompt").dispatchEvent(event);
}"""


def test_pictures_are_chosen_pasted_and_dropped_and_stay_with_the_chat(visit, tmp_path):
    path = write_tiny_model(
        tmp_path / "model", "llama", {"tokenizer.chat_template": TEMPLATE}, AROUND_PICTURES
    )
    projector = write_tiny_projector(tmp_path / "projector", "idefics3")
    model = tokenloom.load(path, mmproj=projector, n_threads=1, n_ctx=2048)
    page = visit(model, defaults={"max_tokens": 3})
    Image.new("RGB", (20, 20), "red").save(file := io.BytesIO(), "PNG")
    page.set_input_files(
        "#picture-files", {"name": "a.png", "mimeType": "image/png", "buffer": file.getvalue()}
    )
    for kind in ("paste", "drop"):
        page.evaluate(BRING, [kind, list(file.getvalue())])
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
