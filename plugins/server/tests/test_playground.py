"""The playground in a real browser, against the real server."""

import enum
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest

import tokenloom
import tokenloom_server
from tokenloom import option
from tokenloom.testing import scripted_model, toy_vocab

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

STATIC = Path(tokenloom_server.__file__).with_name("static")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PLAIN_TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}[assistant]\n\n"
AWKWARD = "<img src=x onerror=alert(1)> it's \"$HOME\" `id` \\n ''' é🙂"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture(scope="module")
def desktop(browser):
    """A tab costs far less than a window, so the tests share one that a blank tab keeps open."""
    window = browser.new_context(reduced_motion="reduce")
    window.new_page()
    return window


@pytest.fixture
def visit(browser, desktop, serve):
    """Opens the page of a new server. A script error, a CSP report or a foreign request fails the test."""
    pages, faults = [], []

    def open_page(models, *, device=None, ready=True, **server):
        url = serve(models, **server)
        page = browser.new_page(**device) if device else desktop.new_page()
        pages.append(page)
        # An earlier test's server may have had the same port.
        storage = {"origin": url, "storageTypes": "local_storage,indexeddb"}
        page.context.new_cdp_session(page).send("Storage.clearDataForOrigin", storage)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        if ready:
            expect(page.locator("#send")).to_be_enabled()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def echo(scripted):
    return scripted(lambda said: f"You said {said}")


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


def set_grammar(page, language, text):
    page.select_option("#grammar-kind", label=language)
    page.fill("#grammar", text)


def reload(page):
    page.reload()
    expect(page.locator("#send")).to_be_enabled()


def shown(page):
    return page.locator(".user .text, .answer")


def with_plugin(**hooks):
    plugin = type("Plugin", (), {name: staticmethod(tokenloom.hookimpl(f)) for name, f in hooks.items()})
    registry = tokenloom.Registry.discover()
    registry.register(plugin, "third-party")
    return registry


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
    expect(page.locator(".cut h4")).to_have_text(["grammar", "top_k", "top_p", "min_p", "temperature"])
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
    for key in ("Shift+Tab", "Enter"):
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


def test_reasoning_stands_apart_without_the_reasoning_plugin(visit, scripted):
    registry = tokenloom.Registry()
    for entry in entry_points(group="tokenloom"):
        if entry.dist.name != "tokenloom-reasoning-budget":
            registry.register(entry.load(), entry.name)
    assert "reasoning_budget" not in registry.claims("samplers")
    parts = ["<think>\nthe world is é 🙂\n</think>\n\n", "Hello there\n\n the world"]
    for pause in (0, 0.02):
        page = visit(scripted("".join(parts), pause=pause, registry=registry))
        send(page, "Hi")
        assert page.locator(".reply .text").all_text_contents() == parts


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


def test_a_grammar_mistake_is_shown_in_its_place(visit, echo):
    page = visit(echo)
    for language, text, place, rest in [
        ("GBNF", 'root ::= a\r\n\r\na ::= "🙂" missing', "Line 3, column 11", "missing"),
        ("Regex", "ab[z-a]", "Line 1, column 4", "z-a]"),
        ("Lark", 'start: A\nA: "x" ]', "Line 2, column 8", "]"),
        ("JSON Schema", '{\n  "type": "object",\n}', "Line 3, column 1", "}"),
        ("JSON Schema", "null", "Line 1, column 1", "null"),
        ("JSON Schema", '{"properties": {\n "a/b": {"type": "text"}}}', "Line 2, column 10", '"type": "t'),
    ]:
        set_grammar(page, language, text)
        expect(page.locator("#grammar-status")).to_contain_text(place)
        button(page, place).click()
        assert page.evaluate("grammar.value.slice(grammar.selectionStart)").startswith(rest)

    send(page, "Hi")
    expect(page.locator(".failure")).to_contain_text("/properties/a~1b")
    page.fill("#grammar", "{")
    button(page, "Try again").click()
    expect(page.locator("#notice")).to_contain_text("The schema is not valid JSON")

    # A browser's own JSON would put the key "1" first, and round the number.
    page.fill("#grammar", '{"properties": {"z": {"const": 9007199254740993}, "1": {"type": "null"}}}')
    properties = send(page, "Hi")["json_schema"]["properties"]
    assert list(properties.items()) == [("z", {"const": 9007199254740993}), ("1", {"type": "null"})]


def test_the_check_starts_from_the_chosen_rule(visit, echo):
    page = visit(echo)
    set_grammar(page, "GBNF", 'answer ::= "yes"')
    expect(page.locator(".mistake")).to_contain_text("root")
    page.locator("#options-section > summary").click()
    field(page, "grammar_root").fill("answer")
    expect(page.locator("#grammar-status")).to_have_text("Valid")
    send(page, "Hi")
    expect(page.locator(".answer")).to_have_text("yes")


def test_every_example_is_valid_and_none_replaces_own_text_unasked(visit, echo):
    page = visit(echo)
    titles = page.locator("#starters strong").all_text_contents()
    assert len(titles) == 4
    for title in titles:
        page.select_option("#grammar-example", title)
        expect(page.locator("#grammar-status")).to_have_text("Valid")
    page.fill("#grammar", 'start: "mine"')
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.select_option("#grammar-example", titles[-1])
    expect(page.locator("#grammar")).to_have_value('start: "mine"')


def test_a_third_partys_sampler_and_option_get_editors(visit, scripted):
    started = []

    class Mood(enum.Enum):
        CALM = "calm"
        WILD = "wild"

    class Spice(tokenloom.Sampler):
        """Adds some heat."""

        heat: float = option(0.5, "how much", gt=0, le=1)
        mood: Mood = Mood.CALM
        fresh: bool = True
        label: str | None = None
        herbs: tuple[str, ...] = ("dill", "\n")
        weights: dict[str, int] = option({}, "by herb")

        def start(self, context):
            started.append(self)

    class Garnish(tokenloom.RequestOptions):
        sprigs: int = option(1, "on top")

        def configure(self, plan):
            pass

    registry = with_plugin(
        tokenloom_samplers=lambda: {"spice": Spice}, tokenloom_request_options=lambda: {"garnish": Garnish}
    )
    page = visit(scripted("Hello", registry=registry))
    page.select_option("#new-stage", "spice")
    page.click("#add-stage")
    expect(page.locator(".stage").last).to_contain_text(re.compile("Adds some heat.*how much"))
    send(page, "Hi")
    assert started.pop() == Spice()

    page.fill("#prompt", "Again")
    for text, problem in {"2": "at most 1", "0": "above 0", "0,5": "a number"}.items():
        field(page, "spice heat").fill(text)
        page.click("#send")
        expect(page.locator("#notice")).to_contain_text(f"spice: heat must be {problem}")
        expect(field(page, "spice heat")).to_be_focused()
    expect(page.locator("#prompt")).to_have_value("Again")

    typed = {"heat": " .25 ", "label": 'a,b:c="d"', "herbs": 'x, y\n\n"\\n"\n', "weights": '{"x": 2}'}
    for name, text in typed.items():
        field(page, f"spice {name}").fill(text)
    field(page, "spice mood").select_option("wild")
    field(page, "spice fresh").select_option("false")
    page.locator("#options-section > summary").click()
    page.get_by_text("garnish", exact=True).click()
    field(page, "sprigs").fill("3")
    assert send(page, "Again")["sprigs"] == 3
    assert started.pop() == Spice(
        heat=0.25, mood=Mood.WILD, fresh=False, label='a,b:c="d"', herbs=("x, y", "\n"), weights={"x": 2}
    )


def test_the_chain_starts_as_the_servers_and_is_sent_once_changed(visit, scripted):
    # With thought markers in the vocabulary, the trace would open with their mask.
    model = scripted("Hello", vocab=toy_vocab(), template=PLAIN_TEMPLATE)
    page = visit(model, defaults={"samplers": "top_k:20,min_p,temperature", "temperature": 0.5})
    expect(page.locator(".stage .name")).to_have_text(["top_k", "min_p", "temperature"])
    expect(field(page, "temperature temperature")).to_have_value("0.5")
    assert "samplers" not in send(page, "a")

    button(page, "Move temperature up").click()
    page.keyboard.press("Enter")
    field(page, "Use min_p").uncheck()
    assert send(page, "b")["samplers"] == "temperature:temperature=0.5,top_k:k=20"
    last_reply(page).locator(".sampled").first.click()
    expect(page.locator(".cut h4")).to_have_text(["temperature", "top_k"])

    for name in ("temperature", "top_k"):
        button(page, f"Remove {name}").click()
    send(page, "c")
    last_reply(page).locator(".sampled").first.click()
    expect(page.locator(".cuts")).to_contain_text("No stage was active")

    page.click("#reset-chain")
    page.locator("#options-section > summary").click()
    page.uncheck("#trace")
    assert send(page, "d").keys().isdisjoint({"samplers", "trace"})
    last_reply(page).locator(".sampled").first.click()
    expect(page.locator("#inspection")).to_contain_text("Turn on “Trace each token”")


def test_every_installed_stage_and_a_drafter_are_sent_as_the_server_reads_them(visit, echo):
    page = visit(echo, defaults={"logit_bias": {"7": False}})
    names = page.locator("#new-stage option").all_text_contents()[1:]
    assert set(names) == set(echo.registry.claims("samplers"))
    page.evaluate(
        """names => names.forEach(name => {
            const picker = document.getElementById("new-stage");
            picker.value = name;
            picker.dispatchEvent(new Event("change"));
            document.getElementById("add-stage").click();
        })""",
        names,
    )
    page.click("#show-code")
    expect(page.locator("#notice")).to_contain_text("ban_phrases: phrases needs a value")
    page.keyboard.type("very good")
    page.locator("#drafter-section summary").click()
    page.select_option("#drafter", "ngram_map")
    field(page, "ngram_map key_only").select_option("false")
    body = send(page, "Hi")

    given = {"ban_phrases": {"phrases": ["very good"]}}
    added = [echo.registry.get("samplers", name)(**given.get(name, {})) for name in names]
    served = echo.plan(logit_bias={"7": False}).samplers
    stages = tokenloom.parse_samplers(body["samplers"], echo.registry)
    assert [(type(s), dict(s)) for s in stages] == [(type(s), dict(s)) for s in [*served, *added]]
    assert body["drafter"] == "ngram_map:key_only=false"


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
    expect(page.locator(".failure")).to_contain_text("The server cannot be reached")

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

    def overflowing():
        panes = page.locator("html, #bar, #settings, #scroller, #inspection")
        return panes.evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id)")

    send(page, "x" * 60)
    page.locator(".answer .token").first.tap()
    expect(page.locator("#inspector")).to_be_in_viewport(ratio=1)
    expect(page.locator(".token[aria-current]")).to_be_in_viewport()
    assert overflowing() == []
    button(page, "Settings").tap()
    expect(page.locator("#chain")).to_be_visible()
    assert overflowing() == []

    underline = "all => all.map(token => getComputedStyle(token).borderBottomStyle)"
    assert page.locator("#legend .token").evaluate_all(underline) == ["none", "solid", "dotted"]
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 29)")
    page.tap("#theme")
    reload(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
