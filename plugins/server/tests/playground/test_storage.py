"""What the browser keeps: with two tabs open, and from the first release."""

import json
from pathlib import Path

import pytest

from .actions import answered, button, expect, field, open_chat, reload, send, set_grammar, shown, unfold

FIRST_RELEASE = json.loads(
    Path(__file__).with_name("stored_by_first_release.json").read_text(encoding="utf-8")
)


@pytest.mark.parametrize("is_sent", [False, True])
def test_typing_in_one_tab_leaves_the_work_of_another(visit, tab, echo, until, is_sent):
    one = visit(echo)
    if is_sent:
        send(one, "first")
    other = tab(one.url)
    unfold(one)
    set_grammar(one, "GBNF", 'root ::= "mine"')
    one.fill("#system", "Be brief.")
    field(one, "max_tokens").fill("9")
    one.fill("#prompt", "a draft")
    # Each tab's process hears of the other's writes a moment later.
    until(lambda: "a draft" in other.evaluate("JSON.stringify(localStorage)"))
    other.fill("#prompt", "x")
    unfold(other)
    field(other, "seed").fill("3")

    work = {"Grammar text": 'root ::= "mine"', "System prompt": "Be brief.", "max_tokens": "9"}
    until(lambda: "seed" in one.evaluate("JSON.stringify(localStorage)"))
    reload(one)
    for page, own in [(one, {"Message": "a draft"}), (tab(one.url), {"seed": "3"})]:
        for label, value in (work | own).items():
            expect(page.get_by_role("textbox", name=label, exact=True)).to_have_value(value)


def test_a_chat_that_one_tab_deletes_is_kept_if_another_goes_on(visit, tab, echo):
    one = visit(echo)
    field(one, "top_k k").fill("7")
    send(one, "a")
    other = tab(one.url)
    one.click("#show-chats")
    one.once("dialog", lambda dialog: dialog.accept())
    button(one, "Delete a").click()
    expect(one.locator("#chats")).to_have_text("None yet.")

    send(other, "b")
    expect(other.locator("#notice")).to_contain_text("Another tab deleted this chat")
    send(other, "c")
    reload(other)
    expect(shown(other)).to_have_text([text for said in "abc" for text in (said, f"You said {said}")])
    expect(field(other, "top_k k")).to_have_value("7")


def test_trying_again_in_one_tab_leaves_the_later_turns_of_another(visit, tab, echo):
    one = visit(echo)
    one.route("**/chat/completions", lambda route: route.abort(), times=1)
    send(one, "a")
    other = tab(one.url)
    send(one, "b")
    answered(other, button(other, "Try again").click)
    expect(shown(other)).to_have_text(["a", "You said a"])
    expect(one.locator(".version")).to_have_text("1 / 2")

    for page in (one, other):
        reload(page)
    button(other, "Previous version").click()
    for page in (one, other):
        expect(shown(page)).to_have_text(["a", "", "b", "You said b"])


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
