"""What the tests do to the page."""

import io

import pytest
from PIL import Image

import tokenloom

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True}
PLAIN_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}[assistant]\n\n"
AWKWARD = "<img src=x onerror=alert(1)> it's \"$HOME\" `id` \\n ''' é🙂"
BRING = """([way, name, bytes, type, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], name, {type}));
    if (text) data.setData("text/plain", text);
    const event = way === "drop"
        ? new DragEvent(way, {dataTransfer: data, bubbles: true})
        : new ClipboardEvent(way, {clipboardData: data, bubbles: true});
    document.getElementById("prompt").dispatchEvent(event);
}"""


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def last_reply(page):
    return page.locator(".message.assistant").last


def answered(page, action):
    """Does what starts a reply, waits for its end, and returns the request's body."""
    with page.expect_request("**/chat/completions") as request:
        action()
    expect(page.locator("#send")).to_be_visible()
    return request.value.post_data_json


def send(page, text):
    page.fill("#prompt", text)
    return answered(page, lambda: page.click("#send"))


def png():
    Image.new("RGB", (20, 20), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def attach(page, name="a.png", data=None, kind="image/png"):
    page.set_input_files("#attachment-files", {"name": name, "mimeType": kind, "buffer": data or png()})
    expect(button(page, f"Remove {name}")).to_be_visible()


def bring(page, way, name, data, kind, text=""):
    """`way` is "paste" or "drop". `text` comes beside the file."""
    page.evaluate(BRING, [way, name, list(data), kind, text])


def set_grammar(page, language, text):
    page.select_option("#grammar-kind", label=language)
    page.fill("#grammar", text)


def reload(page):
    page.reload()
    ready(page)


def ready(page):
    expect(page.locator("#send")).to_be_enabled()


def new_chat(page):
    page.click("#new-chat")
    expect(page.locator("#prompt")).to_be_focused()
    expect(page.locator("#welcome")).to_be_visible()
    ready(page)


def open_chat(page, title):
    page.click("#show-chats")
    page.locator("#chats .entry", has=page.get_by_text(title, exact=True)).click()
    expect(page.locator("#chats-dialog")).to_be_hidden()
    ready(page)


def unfold(page):
    page.locator("#settings details").evaluate_all("all => all.forEach(section => section.open = true)")


def overflowing(page):
    panes = page.locator("html, #bar, #settings, #scroller, #inspection, #extraction, #findings")
    return panes.evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id)")


def shown(page):
    return page.locator(".user .text, .answer")


def with_plugin(**hooks):
    plugin = type("Plugin", (), {name: staticmethod(tokenloom.hookimpl(f)) for name, f in hooks.items()})
    registry = tokenloom.Registry.discover()
    registry.register(plugin, "third-party")
    return registry
