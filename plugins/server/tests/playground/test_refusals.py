"""A message that the server does not take stays where it was typed, and the chat goes on."""

import re

import pytest

from .actions import answered, attach, button, expect, field, last_reply, ready, reload, send, shown, unfold

SVG = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
FILES = {
    "for a model that cannot see": ([("a.png", None, "image/png")], "takes no pictures"),
    "text": ([("a.png", b"words", "image/png")], "picture"),
    "svg": ([("a.svg", SVG, "image/svg+xml")], "picture"),
    "too many bytes": ([(f"{n}.png", bytes(3 * 10**6), "image/png") for n in range(6)], "larger than"),
}


def is_refused(page, text, words):
    page.fill("#prompt", text)
    page.click("#send")
    expect(page.locator("#refusal")).to_contain_text(words)
    expect(page.locator("#prompt")).to_have_value(text)
    expect(shown(page)).to_have_count(0)


def goes_on(page):
    assert send(page, "hi")["messages"] == [{"role": "user", "content": "hi"}]
    expect(page.locator(".answer")).to_have_text("You said hi")
    expect(page.locator(".failure")).to_have_count(0)


@pytest.mark.parametrize("case", FILES)
def test_a_refused_attachment_can_be_removed(visit, echo, case, monkeypatch):
    monkeypatch.setattr("tokenloom_server.uploads.MAX_BODY_BYTES", 16 * 2**20)
    page, (files, words) = visit(echo), FILES[case]
    for file in files:
        attach(page, *file)
    is_refused(page, "look", words)
    for name, *_ in files:
        button(page, f"Remove {name}").click()
    expect(page.locator("#refusal")).to_be_empty()
    goes_on(page)


@pytest.mark.parametrize("defaults", [{}, {"retries": 1}])
def test_a_long_message_stays_whether_the_server_is_down_or_refuses_it(visit, scripted, defaults):
    page, text = visit(scripted(lambda said: f"You said {said}", n_ctx=256), defaults=defaults), "x" * 20_000
    page.route("**/chat/*", lambda route: route.abort())
    is_refused(page, text, "cannot be reached")
    page.unroute("**/chat/*")
    reload(page)
    expect(page.locator("#prompt")).to_have_value(text)
    is_refused(page, text, re.compile("too long.*Shorten", re.DOTALL))
    goes_on(page)


def test_a_refused_edit_stays_open(visit, scripted):
    page = visit(scripted("Hello", n_ctx=256))
    send(page, "Hi")
    button(page.locator(".user"), "Edit").click()
    field(page, "Edited message").fill("x" * 300)
    button(page, "Save and send").click()
    expect(page.locator("#refusal")).to_contain_text("too long")
    expect(field(page, "Edited message")).to_have_value("x" * 300)
    button(page, "Cancel").click()
    expect(shown(page)).to_have_text(["Hi", "Hello"])


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_asked_again(visit, echo, status):
    page = visit(echo)
    page.route(
        "**/chat/completions", lambda route: route.fulfill(status=status, headers={"Retry-After": "1"})
    )
    page.fill("#prompt", "hi")
    page.click("#send")
    expect(page.locator("#waiting")).to_contain_text("busy")
    page.unroute("**/chat/completions")
    expect(shown(page)).to_have_text(["hi", "You said hi"])
    expect(page.locator("#waiting")).to_be_hidden()


@pytest.mark.parametrize("path", ["check", "completions"])
def test_a_server_that_hangs_is_shown_and_can_be_stopped(visit, echo, path):
    page = visit(echo)
    with page.expect_request(f"**/chat/{path}"):
        page.route(f"**/chat/{path}", lambda route: None, times=1)
        field(page, "top_k k").fill("3")
        page.fill("#prompt", "first")
        page.click("#send")
    expect(page.locator("#waiting")).to_contain_text("Waiting for the server")
    page.click("#stop")
    expect(page.locator("#send")).to_be_visible()
    expect(page.locator("#prompt")).to_have_value("first")
    goes_on(page)
    expect(page.locator("#waiting")).to_be_hidden()


def test_a_server_that_is_down_is_named_until_it_is_back(visit, echo):
    page = visit(echo)
    page.route("**/chat/check", lambda route: route.abort())
    unfold(page)
    field(page, "seed").fill("1")
    expect(page.locator("#objection")).to_contain_text("cannot be reached")
    page.unroute("**/chat/check")
    expect(page.locator("#objection")).to_be_hidden()


@pytest.mark.parametrize("any_model_name", [False, True])
def test_a_server_that_came_back_with_another_model_is_followed(visit, serve, echo, scripted, any_model_name):
    page = visit({"old": scripted("Hello")})
    send(page, "a")
    url = serve({"new": echo}, any_model_name=any_model_name)

    def forward(route):
        request = route.request
        address = request.url.replace(page.url, f"{url}/")
        route.fulfill(response=page.request.fetch(address, method=request.method, data=request.post_data))

    page.route(re.compile("/(v1|chat|plugins)"), forward)
    send(page, "b")
    expect(page.locator("#notice")).to_contain_text("no old now, so new is chosen")
    ready(page)
    expect(page.locator("#model")).to_have_value("new")
    if not any_model_name:
        answered(page, lambda: page.click("#send"))
    expect(shown(page)).to_have_text(["a", "Hello", "b", "You said b"])
    expect(last_reply(page).locator("h2")).to_have_text("new")
