"""Replies, their tokens and their branches."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

import tokenloom
import tokenloom_server
from tokenloom.testing import scripted_model, toy_vocab

from .actions import (
    AWKWARD,
    PLAIN_TEMPLATE,
    answered,
    button,
    expect,
    field,
    last_reply,
    overflowing,
    reload,
    send,
    set_grammar,
    shown,
    unfold,
    with_plugin,
)

STATIC = Path(tokenloom_server.__file__).with_name("static")


def test_no_script_writes_markup():
    scripts = {path.name: path.read_text(encoding="utf-8") for path in STATIC.glob("*.js")}
    assert "main.js" in scripts
    assert [name for name, text in scripts.items() if re.search(r"HTML\b|document\.write", text)] == []


def test_the_real_model_fills_the_example_schema_and_each_token_is_explained(visit, model_file):
    page = visit({"small": lambda: tokenloom.load(model_file, n_ctx=512, n_threads=1)}, defaults={"seed": 1})
    page.locator("#drafter-section summary").click()
    page.select_option("#drafter", "longest_match")
    page.get_by_role("button", name="Extract a contact").click()
    page.keyboard.press("Enter")
    expect(last_reply(page)).to_have_attribute("aria-busy", "false", timeout=120_000)

    assert list(json.loads(page.text_content(".answer"))) == ["name", "age", "job", "employer", "email"]
    for origin in ("forced", "drafted"):
        count = page.locator(f".answer .{origin}").count()
        assert count > 0
        expect(page.locator(".figures")).to_contain_text(f"{count} {origin}")
    expect(page.locator(".figures")).to_contain_text(re.compile(r"\d tokens/s.*seed 1"))

    page.locator(".answer .sampled").first.click()
    expect(page.locator(".cut h4")).to_have_text(
        ["grammar", "end_loops", "top_k", "top_p", "min_p", "temperature"]
    )
    expect(page.locator(".counts").first).to_contain_text("49,152 →")
    page.locator(".answer .forced").first.click()
    expect(page.locator("#inspection")).to_contain_text("It has no alternatives")


def test_the_inspector_gives_the_right_probabilities_and_works_by_keyboard(visit, server_vocab):
    logits = np.full(server_vocab.size, -np.inf)
    for piece, chance in {"Hello": 0.5, " there": 0.3, " world": 0.15, " a": 0.05}.items():
        logits[server_vocab.tokenize(piece)] = np.log(chance)
    defaults = {"samplers": "top_k:2,greedy", "max_tokens": 3, "drafter": "none"}
    page = visit(scripted_model(server_vocab, lambda tokens: logits), defaults=defaults)
    set_grammar(page, "GBNF", "root ::= [^H]+")
    send(page, "Hi")
    expect(page.locator(".caution")).to_contain_text("Cut off by max_tokens")

    page.focus("#prompt")
    for key in ("Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".chances dd")).to_have_text(["30.0%", "100%", "50.0%"])
    rows = ["Hello50.0%cut by grammar", "·there (chosen)30.0%100%", "·world15.0%cut by greedy"]
    expect(page.locator(".alternatives tbody tr")).to_have_text([*rows, "·a5.0%cut by top_k"])
    expect(page.locator(".cut .hint")).to_contain_text(["50.0%", "10.0%", "33.3%"])
    expect(page.locator(".chips.removed")).to_have_text(["Hello50.0%", "·a10.0%", "·world33.3%"])

    for key, title in [("ArrowRight", "Token 2"), ("End", "Token 3"), ("ArrowRight", "Token 3")]:
        page.keyboard.press(key)
        expect(page.locator("#inspector-title")).to_have_text(title)
    button(page, "Previous token").click()
    page.keyboard.press("Escape")
    expect(page.locator("#inspector")).to_be_hidden()
    expect(page.locator(".answer .token").nth(1)).to_be_focused()


def test_text_stays_text_and_reasoning_stands_apart(visit, scripted):
    page = visit({AWKWARD: scripted(f"<think>\nHmm <b>so</b>\n</think>\n\n{AWKWARD}")})
    send(page, AWKWARD)
    for as_tokens in (True, False):
        page.set_checked("#show-tokens", as_tokens)
        assert shown(page).all_text_contents() == [AWKWARD, AWKWARD]
        expect(page.locator(".reasoning .text")).to_have_text("Hmm <b>so</b>")
        assert (page.locator("#messages .token").count() > 0) == as_tokens
    page.click("#show-chats")
    expect(page.locator("#chats span")).to_have_text(AWKWARD)
    assert page.locator("img").count() == 1
    assert page.locator("b").count() == 0


def test_edits_and_regenerations_branch_and_all_survives_a_reload(visit, echo, scripted):
    page = visit({"echo": echo, "other": scripted("Hello there")})
    page.locator("#system-section summary").click()
    page.fill("#system", "Be brief.")
    send(page, "one")
    send(page, "two")

    button(page.locator(".user").first, "Edit").click()
    field(page, "Edited message").fill("uno")
    body = answered(page, lambda: page.keyboard.press("Enter"))
    assert [tuple(turn.values()) for turn in body["messages"]] == [("system", "Be brief."), ("user", "uno")]
    page.select_option("#model", "other")
    expect(page.locator("#send")).to_be_enabled()
    answered(page, button(page, "Regenerate").click)
    expect(shown(page)).to_have_text(["uno", "Hello there"])
    button(last_reply(page), "Previous version").click()
    expect(button(last_reply(page), "Previous version")).to_be_focused()
    field(page, "top_k k").fill("7")
    page.fill("#prompt", "unsent")

    reload(page)
    expect(shown(page)).to_have_text(["uno", "You said uno"])
    expect(page.locator(".version")).to_have_text(["2 / 2", "1 / 2"])
    for label, value in {"Model": "other", "top_k k": "7", "Message": "unsent"}.items():
        expect(field(page, label)).to_have_value(value)
    page.locator(".answer .sampled").first.click()
    expect(page.locator(".alternatives .chosen")).to_contain_text("Y")

    button(page.locator(".user").first, "Previous version").click()
    expect(page.locator("#inspector")).to_be_hidden()
    button(last_reply(page), "Edit").click()
    field(page, "Edited message").fill("my words")
    button(page, "Save").click()
    turns = [message["content"] for message in send(page, "three")["messages"]]
    assert turns == ["Be brief.", "one", "You said one", "two", "my words", "three"]

    page.click("#new-chat")
    expect(shown(page)).to_have_count(0)
    page.click("#show-chats")
    page.locator("#chats .entry").click()
    expect(shown(page)).to_have_count(6)
    page.click("#show-chats")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete one").click()
    expect(page.locator("#chats")).to_have_text("None yet.")
    reload(page)
    expect(page.locator("#welcome")).to_be_visible()


def test_a_reply_streams_and_stop_keeps_what_came(visit, scripted):
    page = visit(scripted("Hello there " * 1000, pause=0.05), defaults={"drafter": "none"})
    page.fill("#prompt", "Hi")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("Hello there")
    with page.expect_event("requestfailed"):
        page.click("#stop")
    expect(page.locator("#send")).to_be_visible()
    expect(page.locator(".caution")).to_have_text("Stopped.")
    text = page.text_content(".answer")
    reload(page)
    assert page.text_content(".answer") == text

    button(page, "Regenerate").click()
    expect(page.locator("[aria-busy=true] .answer")).to_contain_text("Hello")
    reload(page)
    expect(page.locator(".version")).to_have_text("2 / 2")
    expect(page.locator(".outcome").last).to_have_text("Stopped.")


def test_failures_name_their_cause_and_can_be_retried(visit, scripted):
    allowed_draws = 1

    class Fragile(tokenloom.Sampler):
        def apply(self, candidates):
            nonlocal allowed_draws
            allowed_draws -= 1
            if allowed_draws < 0:
                raise RuntimeError("out of luck")

    registry = with_plugin(tokenloom_samplers=lambda: {"fragile": Fragile})
    page = visit(scripted("Hello there", pause=0.1, registry=registry), defaults={"samplers": "fragile"})
    send(page, "Hi")
    expect(page.locator(".answer")).to_have_text("Hello")
    expect(page.locator(".failure")).to_contain_text("the stage fragile failed: RuntimeError: out of luck")

    page.route("**/chat/completions", lambda route: route.abort(), times=1)
    answered(page, button(page, "Try again").click)
    expect(page.locator("#refusal")).to_contain_text("The server cannot be reached")

    page.route("**/chat/completions", lambda route: route.fulfill(body="data: {}\n\n"), times=1)
    answered(page, button(page, "Try again").click)
    expect(page.locator(".failure")).to_contain_text("The connection closed")

    allowed_draws = 10
    answered(page, button(page, "Try again").click)
    expect(page.locator(".answer")).to_have_text("Hello there")
    expect(page.locator(".version")).to_have_text("2 / 2")


def test_a_key_is_asked_for_and_the_copied_code_runs_without_holding_it(visit, echo):
    page = visit(echo, api_keys=["open-sesame"], ready=False)
    button(page, "Cancel").click()
    button(page, "Try again").click()
    page.fill("#key", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#key-refused")).to_be_visible()
    page.fill("#key", "open-sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#send")).to_be_enabled()
    reload(page)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    set_grammar(page, "JSON Schema", json.dumps({"const": AWKWARD}, indent=2))
    field(page, "top_k k").fill("1")
    page.fill("#prompt", AWKWARD)
    page.click("#show-code")
    environment = {**os.environ, "TOKENLOOM_API_KEY": "open-sesame"}

    def run_copied(language, program):
        field(page, language).check()
        page.click("#copy-code")
        code = page.evaluate("navigator.clipboard.readText()")
        assert "sesame" not in code
        return subprocess.run([program, "-c", code], env=environment, capture_output=True, check=True).stdout

    assert json.loads(run_copied("Python", sys.executable)) == AWKWARD
    if shutil.which("curl"):
        assert json.loads(json.loads(run_copied("curl", "sh"))["choices"][0]["message"]["content"]) == AWKWARD


def test_a_dark_phone_fits_and_can_switch_to_light(visit, echo):
    phone = {"viewport": {"width": 340, "height": 700}, "has_touch": True, "color_scheme": "dark"}
    page = visit({"a-long-model-name-" * 4: echo}, device=phone)

    send(page, "x" * 60)
    page.locator(".answer .token").first.tap()
    expect(page.locator("#inspector")).to_be_in_viewport(ratio=1)
    expect(page.locator(".token[aria-current]")).to_be_in_viewport()
    assert overflowing(page) == []
    button(page, "Settings").tap()
    expect(page.locator("#chain")).to_be_visible()
    assert overflowing(page) == []

    underline = "all => all.map(token => getComputedStyle(token).borderBottomStyle)"
    assert page.locator("#legend .token").evaluate_all(underline) == ["none", "solid", "dotted"]
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 29)")
    page.tap("#theme")
    reload(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_code_for_the_last_reply_gives_that_reply_again(visit, server_vocab):
    logits = np.full(server_vocab.size, -np.inf)
    logits[ord("a") : ord("z")] = 0
    page = visit(scripted_model(server_vocab, lambda tokens: logits), defaults={"max_tokens": 12})
    unfold(page)
    page.fill("#system", "Be brief.")
    for seed, is_random in [("", True), ("4294967295", True), ("12345678901234567891", False)]:
        field(page, "seed").fill(seed)
        field(page, "top_k k").fill("20")
        sent = send(page, "Hi")
        assert (str(sent["seed"]) != seed) == is_random
        field(page, "top_k k").fill("1")
        page.fill("#system", "Changed.")
        reload(page)
        page.click("#show-code")
        body = json.loads(shlex.split(page.text_content("#code"))[-1])
        assert body.items() <= sent.items()
        again = page.request.post(f"{page.url}v1/chat/completions", data=json.dumps(body)).json()
        assert again["choices"][0]["message"]["content"] == page.locator(".answer").last.text_content()
        expect(page.locator(".figures").last).to_contain_text(f"seed {sent['seed']}")
        page.keyboard.press("Escape")


def test_an_open_edit_outlives_the_token_switch_a_change_of_version_and_a_reload(visit, echo):
    page = visit(echo)
    send(page, "one")
    answered(page, button(page, "Regenerate").click)
    send(page, "two")
    button(page.locator(".user").last, "Edit").click()
    field(page, "Edited message").fill("half done")
    page.uncheck("#show-tokens")
    button(page, "Previous version").click()
    expect(field(page, "Edited message")).to_have_count(0)
    button(page, "Next version").click()
    expect(field(page, "Edited message")).to_have_value("half done")
    reload(page)
    expect(field(page, "Edited message")).to_have_value("half done")
    button(page, "Cancel").click()
    page.check("#show-tokens")
    expect(field(page, "Edited message")).to_have_count(0)


def test_keys_that_belong_to_an_input_method_cancel_and_send_nothing(visit, scripted):
    released = threading.Event()
    page = visit(scripted(lambda said: released.wait(60) and "Hello"))
    page.fill("#prompt", "Hi")
    page.click("#send")
    button(page.locator(".user"), "Edit").click()
    field(page, "Edited message").fill("にほん")
    for area in (field(page, "Edited message"), page.locator("#prompt")):
        for key in ("Escape", "Enter"):
            for sign in ({"isComposing": True}, {"keyCode": 229}):
                area.dispatch_event("keydown", {"key": key, **sign})
    released.set()
    expect(shown(page)).to_have_text(["Hi", "Hello"])
    expect(field(page, "Edited message")).to_have_value("にほん")
    field(page, "Edited message").press("Escape")
    expect(field(page, "Edited message")).to_have_count(0)


def test_what_a_ban_cut_is_not_laid_to_a_grammar(visit, scripted):
    texts = "Hello there", "Hello world"
    page = visit(scripted(*texts, vocab=toy_vocab(), template=PLAIN_TEMPLATE), defaults={"drafter": "none"})
    unfold(page)
    field(page, "ban_phrases").fill("there")
    for grammar in ("", "root ::= [a-zH ]+"):
        set_grammar(page, "GBNF", grammar)
        send(page, "Hi")
        fates = set()
        for token in last_reply(page).locator(".sampled").all():
            token.click()
            fates |= set(page.locator(".alternatives tbody tr:first-child .gone").all_text_contents())
        assert fates == {"cut by ban_phrases"}


def test_the_speed_leaves_out_the_tokens_of_the_prompts_pass(visit, scripted):
    opening = "a long opening " * 10
    # A model that may think has a choice at its first token.
    model = scripted(f"{opening}xyz", vocab=toy_vocab(), template=PLAIN_TEMPLATE)
    page = visit(model, defaults={"drafter": "none"})
    set_grammar(page, "GBNF", f'root ::= "{opening}" [x-z]')
    send(page, "Hi")
    expect(page.locator(".figures")).to_contain_text("forced")
    expect(page.locator(".figures")).not_to_contain_text("tokens/s")

    def take_two_seconds(route):
        body = re.sub(r'"decode_seconds":[^,]+', '"decode_seconds":2', route.fetch().text())
        route.fulfill(body=body)

    page.route("**/chat/completions", take_two_seconds)
    set_grammar(page, "GBNF", f'root ::= "{opening}" [x-z]{{3}}')
    send(page, "Hi")
    expect(last_reply(page).get_by_text("tokens/s")).to_have_text("1.0 tokens/s")


def test_a_double_click_on_send_sends_once_and_stops_nothing(visit, scripted):
    released = threading.Event()
    page = visit(scripted(lambda said: released.wait(60) and "Hello there"))
    page.fill("#prompt", "Hi")
    page.hover("#send")
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator("#stop")).to_be_visible()
    released.set()
    expect(shown(page)).to_have_text(["Hi", "Hello there"])
    expect(page.locator("#send")).to_be_visible()

    page.fill("#prompt", "Again")
    answered(page, page.locator("#send").dblclick)
    expect(shown(page)).to_have_text(["Hi", "Hello there", "Again", "Hello there"])


def test_no_token_boundary_falls_inside_a_flag_or_a_joined_emoji(visit, scripted):
    characters = ["🇳🇴", "🇸🇪", "👩\u200d👩\u200d👧", "👍🏽", "e\u0301", "!"]
    page = visit(scripted("".join(characters)))
    send(page, "Hi")
    tokens = page.locator(".answer .token").all_text_contents()
    assert len(tokens) >= len("".join(characters).encode())
    assert list(filter(None, tokens)) == characters


def test_right_to_left_text_is_laid_out_from_the_right(visit, echo):
    page, text = visit(echo), "שלום, עולם!"
    send(page, text)
    button(page.locator(".user"), "Edit").click()
    page.fill("#prompt", text)
    page.click("#show-chats")
    for part in ("#prompt", ".editor textarea", "#chats span", ".user .text"):
        expect(page.locator(part)).to_have_css("direction", "rtl")


def test_reasoning_streams_into_a_fold_and_goes_back_to_the_model(visit, scripted):
    page = visit(scripted("<think>\nthe world\n</think>\n\nHello there", pause=0.01))
    send(page, "Hi")
    thoughts = page.locator(".reasoning .text")
    expect(page.locator(".reasoning summary")).to_have_text(re.compile(r"Reasoning, \d+ tokens"))
    page.click(".reasoning summary")
    expect(thoughts).to_be_hidden()
    expect(page.locator(".answer")).to_have_text("Hello there")
    page.locator(".answer .token").first.press("Home")
    expect(thoughts).to_be_visible()
    turn = send(page, "More")["messages"][1]
    assert (turn["reasoning_content"].strip(), turn["content"]) == ("the world", "Hello there")
