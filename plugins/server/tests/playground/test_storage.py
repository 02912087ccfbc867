"""What the browser keeps: drafts, a chat that is open in two tabs, and what earlier releases stored."""

import json
import threading
from pathlib import Path

import pytest

from .actions import (
    answered,
    attach,
    button,
    expect,
    field,
    new_chat,
    open_chat,
    ready,
    reload,
    send,
    set_grammar,
    shown,
    unfold,
)

FIRST_RELEASE, SETTINGS_BY_CHAT = (
    json.loads(Path(__file__).with_name(f"stored_{name}.json").read_text(encoding="utf-8"))
    for name in ("by_first_release", "with_settings_by_chat")
)


@pytest.fixture
def watch(tab):
    """Opens a second tab on the chat that a page has."""

    def open_second(page):
        other = tab(page.url, ready=False)
        expect(other.locator("#elsewhere")).to_be_visible()
        return other

    return open_second


def take(page):
    button(page, "Continue here").click()
    expect(page.locator("#prompt")).to_be_focused()
    ready(page)


def delete(page, title):
    page.click("#show-chats")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, f"Delete {title}").click()


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_chat_moves_between_tabs_with_all_that_was_typed(visit, watch, echo, is_sent):
    one = visit(echo)
    if is_sent:
        send(one, "first")
    unfold(one)
    set_grammar(one, "GBNF", 'root ::= "mine"')
    field(one, "seed").fill("3")
    one.fill("#prompt", "a draft")
    attach(one)

    def has(page, draft, seed):
        for selector, value in {"#prompt": draft, "#grammar": 'root ::= "mine"'}.items():
            expect(page.locator(selector)).to_have_value(value)
        expect(field(page, "seed")).to_have_value(seed)
        expect(page.locator("#attached img")).to_be_visible()

    other = watch(one)
    expect(other.locator("#prompt")).to_be_hidden()
    expect(other.locator("#settings")).to_have_attribute("inert", "")
    expect(button(other, "Edit")).to_have_count(0)
    reload(one)
    has(one, "a draft", "3")

    take(other)
    has(other, "a draft", "3")
    expect(one.locator("#prompt")).to_be_hidden()
    other.fill("#prompt", "a draft, longer")
    unfold(other)
    field(other, "seed").fill("4")
    one.reload()
    expect(one.locator("#elsewhere")).to_be_visible()
    other.close()
    one.evaluate("dispatchEvent(new Event('focus'))")
    has(one, "a draft, longer", "4")


def test_a_second_tab_follows_a_reply_and_its_message_comes_after_it(visit, watch, scripted):
    released = threading.Event()
    one = visit(
        scripted(lambda said: released.wait(60) and ("Hello there " * 99 if said == "b" else "Hello"))
    )
    one.fill("#prompt", "a")
    one.click("#send")
    expect(shown(one)).to_have_count(2)
    other = watch(one)
    expect(other.locator(".assistant")).to_have_attribute("aria-busy", "true")
    released.set()
    expect(shown(other)).to_have_text(["a", "Hello"])

    released.clear()
    one.fill("#prompt", "b")
    one.click("#send")
    expect(shown(other)).to_have_count(4)
    take(other)
    released.set()
    expect(other.locator(".outcome .caution")).to_have_text("Stopped.")
    send(other, "c")
    one.reload()
    for page in (one, other):
        expect(shown(page)).to_have_text(["a", "Hello", "b", "", "c", "Hello"])
        expect(page.locator(".version")).to_have_count(0)


def test_a_chat_that_another_tab_has_cannot_be_deleted(visit, watch, echo):
    one = visit(echo)
    send(one, "a")
    one.fill("#prompt", "a draft")
    other = watch(one)
    delete(other, "a")
    expect(other.locator("#chats-problem")).to_contain_text("open in another tab")
    reload(one)
    expect(one.locator("#prompt")).to_have_value("a draft")
    expect(shown(one)).to_have_count(2)


def test_two_tabs_start_chats_of_their_own(visit, tab, echo):
    one = visit(echo)
    other = tab(one.url)
    for page, text in [(one, "mine"), (other, "yours")]:
        page.fill("#prompt", text)
    for page, text in [(one, "mine"), (other, "yours")]:
        reload(page)
        expect(page.locator("#prompt")).to_have_value(text)


def test_a_chat_whose_tab_crashed_opens(visit, echo):
    page = visit(echo)
    send(page, "a")
    page.evaluate("Storage.prototype.removeItem = () => {}")
    reload(page)
    send(page, "b")
    expect(shown(page)).to_have_count(4)


def test_an_unsent_picture_and_text_stay_with_their_chat(visit, echo):
    page = visit(echo)
    send(page, "sent")
    attach(page, "one.png")
    new_chat(page)
    expect(page.locator("#attached img")).to_have_count(0)
    attach(page, "two.png")
    page.fill("#prompt", "not yet")
    reload(page)
    expect(page.locator("#attached img")).to_have_attribute("alt", "two.png")
    for title, name, text in [("sent", "one.png", ""), ("Draft: not yet", "two.png", "not yet")]:
        open_chat(page, title)
        expect(page.locator("#attached img")).to_have_attribute("alt", name)
        expect(page.locator("#prompt")).to_have_value(text)

    button(page, "Remove two.png").click()
    page.fill("#prompt", "")
    new_chat(page)
    page.click("#show-chats")
    expect(page.locator("#chats span")).to_have_text(["sent"])


def test_a_new_chat_has_the_present_model_and_no_older_settings(visit, echo, scripted):
    page = visit({"echo": echo, "other": scripted("Hello")})
    send(page, "a")
    new_chat(page)
    field(page, "top_k k").fill("7")
    open_chat(page, "a")
    page.select_option("#model", "other")
    new_chat(page)
    reload(page)
    body = send(page, "b")
    assert (body["model"], body.get("samplers")) == ("other", None)
    open_chat(page, "Draft")
    expect(field(page, "top_k k")).to_have_value("7")


def test_a_release_with_settings_by_chat_opens_whole_and_its_blocked_chat_goes_on(visit, echo):
    page = visit(echo, stored=SETTINGS_BY_CHAT)
    reload(page)
    expect(shown(page)).to_have_text(["one", "You said one", "look", "", "hi", ""])
    expect(page.locator(".user img")).to_have_attribute("alt", "a.png")
    expect(page.locator(".failure").last).to_contain_text("left out of later requests")
    body = answered(page, lambda: page.click("#send"))
    drafts = "half\n\nthe other tab's"
    assert [turn["content"] for turn in body["messages"]] == ["one", "You said one", drafts]
    assert body["seed"] == 7
    open_chat(page, "Draft: never sent")
    body = answered(page, lambda: page.click("#send"))
    assert [turn["content"] for turn in body["messages"]] == ["Be brief.", "never sent"]


def test_what_the_first_release_stored_opens_whole(visit, echo):
    page = visit(echo, stored=FIRST_RELEASE)
    expect(shown(page)).to_have_text(["one", "Hello there", "two", "Hello there"])
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("#drafter")).to_be_visible()
    button(page, "Next version").click()
    expect(shown(page)).to_have_text(["uno", "Hello"])
    page.locator(".answer .token").click()
    expect(page.locator(".alternatives .chosen")).to_contain_text("Hello")

    open_chat(page, "think")
    expect(page.locator(".reply .text")).to_have_text(["Hm", "Hello"])
    expect(page.locator("#active-grammar")).to_be_hidden()
    open_chat(page, "one")
    body = answered(page, lambda: page.click("#send"))
    assert [turn["content"] for turn in body["messages"]] == ["Be brief.", "uno", "Hello", "unsent"]
    assert (body["grammar"], body["drafter"]) == ('root ::= "yes"', "ngram_simple:n=3")
    assert (body["max_tokens"], body["stop"]) == (9, ["END", "\n"])
    assert "top_k:k=2," in body["samplers"]
    page.select_option("#grammar-kind", label="Regex")
    expect(page.locator("#grammar")).to_have_value("a+")


def test_the_first_releases_settings_are_kept_if_no_chat_had_begun(visit, echo):
    page = visit(echo, stored={**FIRST_RELEASE, "chats": [], "messages": []})
    reload(page)
    body = answered(page, lambda: page.click("#send"))
    assert [turn["content"] for turn in body["messages"]] == ["Be brief.", "unsent"]
    assert body["grammar"] == 'root ::= "yes"'
