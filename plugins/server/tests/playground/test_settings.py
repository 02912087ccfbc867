"""The settings: what is shown is what is sent, and the server judges them before they are."""

import enum
import re

import pytest

import tokenloom
from tokenloom import option
from tokenloom.testing import toy_vocab

from .actions import (
    PHONE,
    PLAIN_TEMPLATE,
    answered,
    button,
    expect,
    field,
    last_reply,
    new_chat,
    open_chat,
    send,
    set_grammar,
    shown,
    unfold,
    with_plugin,
)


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

    page.fill("#prompt", "Hi")
    page.click("#send")
    expect(page.locator("#notice")).to_contain_text("/properties/a~1b")
    page.fill("#grammar", "{")
    page.click("#send")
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
    # No request could run all the stages at once. Without a verdict the page sends it nonetheless.
    page.route("**/chat/check", lambda route: route.abort())
    body = send(page, "Hi")

    given = {"ban_phrases": {"phrases": ["very good"]}}
    added = [echo.registry.get("samplers", name)(**given.get(name, {})) for name in names]
    served = echo.plan(logit_bias={"7": False}).samplers
    stages = tokenloom.kit.parse_samplers(body["samplers"], echo.registry)
    assert [(type(s), dict(s)) for s in stages] == [(type(s), dict(s)) for s in [*served, *added]]
    assert body["drafter"] == "ngram_map:key_only=false"


def test_settings_belong_to_their_chat_and_a_phone_shows_the_active_grammar(visit, echo):
    page = visit(echo, device=PHONE)
    chip = page.locator("#active-grammar")
    send(page, "plain")
    new_chat(page)
    page.get_by_role("button", name="Name a hex colour").click()
    expect(chip).to_have_text("Regex")
    new_chat(page)
    expect(chip).to_be_hidden()
    page.get_by_role("button", name="Name a hex colour").click()
    assert "grammar" in send(page, "colour")
    expect(chip).to_be_in_viewport(ratio=1)

    open_chat(page, "plain")
    expect(chip).to_be_hidden()
    assert "grammar" not in send(page, "more")
    open_chat(page, "colour")
    expect(chip).to_have_text("Regex")
    new_chat(page)
    assert "grammar" not in send(page, "third")
    open_chat(page, "colour")
    button(page, "Switch the grammar off").click()
    assert "grammar" not in send(page, "free")


def test_the_servers_grammar_and_defaults_are_named(visit, echo):
    defaults = {"grammar": 'top ::= "yes"', "grammar_root": "top", "max_tokens": 9, "reasoning_budget": 5}
    page = visit(echo, defaults=defaults)
    unfold(page)
    page.select_option("#grammar-kind", label="GBNF")
    expect(page.locator("#active-grammar")).to_have_text("Server's grammar")
    expect(page.locator("#grammar-status")).to_contain_text(re.compile("follow the server's.*yes"))
    for name, hint in {
        "max_tokens": "until the context is full if -1. This server's default: 9",
        "reasoning_budget": "is unlimited. This server's default: 5",
    }.items():
        expect(page.locator(".field", has=field(page, name))).to_contain_text(hint)
    send(page, "Hi")
    expect(page.locator(".answer.code")).to_have_text("yes")

    expect(field(page, "grammar_root")).to_have_attribute("placeholder", "top")
    page.fill("#grammar", 'root ::= "no"')
    expect(field(page, "grammar_root")).to_have_attribute("placeholder", "")


def test_a_grammar_is_valid_only_while_the_whole_request_is(visit, echo):
    page = visit(echo)
    status = page.locator("#grammar-status")
    unfold(page)
    set_grammar(page, "GBNF", 'answer ::= "yes"')
    field(page, "grammar_root").fill("answer")
    expect(status).to_have_text("Valid")
    field(page, "close_json").select_option("true")
    expect(status).to_contain_text(re.compile("Cannot be used yet.*close_json"))
    page.click("#reset-options")
    expect(page.locator(".mistake")).to_contain_text("root")


def test_a_large_integer_in_a_schema_stays_exact(visit, echo):
    page = visit(echo)
    set_grammar(page, "JSON Schema", '{"const": 1234567890123456789}')
    assert send(page, "Hi")["json_schema"] == {"const": 1234567890123456789}
    page.click("#show-code")
    expect(page.locator("#code")).to_contain_text("1234567890123456789")
    page.keyboard.press("Escape")
    set_grammar(page, "gbnf:json_schema:", '{"const": 1234567890123456789}')
    answered(page, button(page, "Regenerate").click)
    expect(page.locator(".answer")).to_have_text("1234567890123456789")


def test_retries_work_and_confidence_is_shown(visit, scripted):
    page = visit(scripted('{"a": "Hello"}'))
    unfold(page)
    set_grammar(page, "JSON Schema", '{"properties": {"a": {"type": "string"}}, "required": ["a"]}')
    field(page, "confidence").select_option("true")
    for retries in ("", "2"):
        field(page, "retries").fill(retries)
        assert send(page, "Hi")["stream"] == (not retries)
        expect(last_reply(page).locator(".answer")).to_have_text('{"a": "Hello"}')
        expect(last_reply(page).locator(".confidence tbody tr").first).to_have_text(re.compile(r"/a.*%.*%"))


def test_a_search_and_a_prediction_can_be_asked_for(visit, echo):
    pytest.importorskip("tokenloom_search")
    page = visit(echo)
    unfold(page)
    expect(page.locator(".field", has=field(page, "search"))).to_contain_text(re.compile("Installed:.*beam"))
    for name, text in {"search": "best_of:2", "prediction": "You said Hi"}.items():
        field(page, name).fill(text)
        assert send(page, "Hi")[name] == text
        expect(page.locator(".answer").last).to_have_text("You said Hi")
        field(page, name).fill("")


def test_stops_and_triggers_are_sent_as_typed(visit, scripted):
    page = visit(scripted("Hello there world"), defaults={"stop": ["world"]})
    unfold(page)
    for stop, reply in {"": "Hello there ", " ": "Hello"}.items():
        field(page, "stop").fill(stop)
        send(page, "Hi")
        assert page.locator(".answer").last.text_content() == reply
    field(page, "stop").fill("\n".join([r"\n", r"\nUser:\t", r'"\\n"', r"\d\\n"]))
    assert send(page, "Hi")["stop"] == ["\n", "\nUser:\t", r"\n", r"\d\\n"]
    field(page, "stop").fill("[]")
    assert send(page, "Hi")["stop"] == []
    set_grammar(page, "GBNF", 'root ::= "there!"')
    field(page, "grammar_triggers").fill("there")
    assert send(page, "Hi")["grammar_triggers"] == ["there"]
    expect(page.locator(".answer").last).to_have_text("Hello there!")


def test_bad_options_are_refused_in_place_before_anything_is_sent(visit, echo):
    page = visit(echo)
    unfold(page)
    page.select_option("#drafter", "ngram_simple")
    page.fill("#prompt", "Hi")
    for name, text, words in [
        ("stop", '""', "stop cannot hold an empty text"),
        ("ban_phrases", 'a\n""', "ban_phrases cannot hold an empty text"),
        ("reasoning_budget", "-5", "expected a number of tokens"),
        ("search", "nowhere", "unknown search"),
        ("ngram_simple n", "0", "n must be at least 1"),
    ]:
        field(page, name).fill(text)
        expect(page.locator("#objection")).to_contain_text(words)
        page.click("#send")
        expect(page.locator("#notice")).to_contain_text(words)
        field(page, name).fill("")
    expect(shown(page)).to_have_count(0)
    expect(page.locator("#prompt")).to_have_value("Hi")


def test_a_refusal_that_names_no_field_marks_the_one_that_causes_it(visit, scripted):
    page = visit(scripted("Hello", n_ctx=256))
    marked = page.locator("#settings [aria-invalid=true]")
    unfold(page)
    field(page, "max_tokens").fill("9")
    field(page, "seed").fill("3")

    def is_marked_until(label, undo):
        expect(marked).to_have_accessible_name(label)
        page.click("#objection")
        expect(marked).to_be_focused()
        expect(page.locator("#notice")).to_be_visible()
        undo()
        expect(page.locator("#notice")).to_be_hidden()
        expect(marked).to_have_count(0)

    for name, text in [("grammar_root", "top"), ("grammar_triggers", "go"), ("System prompt", "x" * 300)]:
        field(page, name).fill(text)
        is_marked_until(name, field(page, name).clear)
    page.select_option("#drafter", "mtp")
    is_marked_until("Drafter", lambda: page.select_option("#drafter", "none"))
    page.select_option("#new-stage", "mirostat")
    page.click("#add-stage")
    button(page, "Move mirostat up").click()
    is_marked_until("mirostat", button(page, "Remove mirostat").click)

    set_grammar(page, "GBNF", 'top ::= "yes"')
    field(page, "grammar_root").fill("top")
    field(page, "close_json").select_option("true")
    is_marked_until("close_json", lambda: field(page, "close_json").select_option(""))
    page.click("#reset-options")
    is_marked_until("Grammar text", button(page, "Switch the grammar off").click)


def test_a_drafter_keeps_its_options_and_a_double_click_removes_one_stage(visit, echo):
    page = visit(echo, defaults={"samplers": "top_k,min_p,temperature"})
    unfold(page)
    page.select_option("#drafter", "ngram_simple")
    field(page, "ngram_simple n").fill("3")
    for name in ("none", "ngram_simple"):
        page.select_option("#drafter", name)
    button(page, "Remove top_k").dblclick()
    expect(page.locator(".stage .name")).to_have_text(["min_p", "temperature"])
    assert send(page, "Hi")["drafter"] == "ngram_simple:n=3"
