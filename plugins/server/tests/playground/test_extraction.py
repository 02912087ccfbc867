"""The extraction view."""

import json
from importlib.metadata import entry_points

import pytest

import tokenloom

from .actions import PHONE, button, expect, overflowing

TEXT = "🙂 <b>Ingrid Halvorsen</b> owes 1234567890123456789."
SCHEMA = {"properties": {"debt": {"maximum": 1234567890123456789}, "phone": {"type": "string"}}}
FOUND = {
    "value": {"name": "Ingrid Halvorsen", "a/b": ["Halvorsen"], "debt": 1234567890123456789, "city": None},
    "spans": {"/name": [5, 21], "/a~1b/0": [12, 21], "/debt": [31, 50]},
    "confidence": {"/name": 0.9, "/a~1b/0": 0.25, "/debt": 1},
    "notes": {"/city": "nothing fitted"},
}


def test_values_are_marked_where_they_were_read(visit, echo):
    page = visit(echo, device=PHONE)
    page.route("**/v1/extract", lambda route: route.fulfill(body=json.dumps(FOUND)))
    button(page, "Extraction").click()
    page.fill("#extract-text", TEXT)
    page.fill("#extract-schema", '{\n"type": }')
    page.click("#extract")
    expect(page.locator("#extract-mistake")).to_contain_text("Line 2, column 9")

    page.fill("#extract-schema", json.dumps(SCHEMA))
    with page.expect_request(lambda request: request.method == "POST" and "extract" in request.url) as sent:
        page.click("#extract")
    assert sent.value.post_data_json == {
        "model": "test",
        "text": TEXT,
        "schema": SCHEMA,
    }
    expect(page.locator(".marked")).to_have_text(TEXT)
    expect(page.locator(".marked mark")).to_have_text(["Ingrid", "Halvorsen", "1234567890123456789"])
    rows = ["nameIngrid Halvorsen90.0%", "a~1b/0Halvorsen25.0%", "debt1234567890123456789100%"]
    absent = ["citynot foundnothing fitted", "phonenot found"]
    expect(page.locator("#findings tbody tr")).to_contain_text([*rows, *absent])
    page.locator("#findings tbody tr").first.focus()
    expect(page.locator("mark.lit")).to_have_text(["Ingrid", "Halvorsen"])
    assert overflowing(page) == []

    page.reload()
    expect(page.locator("#extract-text")).to_have_value(TEXT)
    button(page, "Back to chat").click()
    expect(page.locator("#prompt")).to_be_visible()


def test_a_refusal_shows_its_reason_and_the_values_that_were_found(visit, echo):
    page = visit(echo)
    refused = FOUND | {
        "error": {"message": "/city: nothing fitted"},
        "confidence": {"/city": 0.5, "/phone": 0.75, "/a~1b": 0.6},
    }
    page.route("**/v1/extract", lambda route: route.fulfill(status=422, body=json.dumps(refused)))
    button(page, "Extraction").click()
    page.fill("#extract-text", TEXT)
    page.fill("#extract-schema", json.dumps(SCHEMA))
    page.click("#extract")
    expect(page.locator("#extract-mistake")).to_have_text("/city: nothing fitted")
    rows = ["debt1234567890123456789", "citynot foundnothing fitted50.0%", "phonenot found75.0%", "a~1b60.0%"]
    expect(page.locator("#findings tbody tr")).to_contain_text(rows)


def test_the_plugins_own_answer_is_shown(visit, echo):
    pytest.importorskip("tokenloom_extract")
    page = visit(echo)
    button(page, "Extraction").click()
    page.fill("#extract-text", "🙂 owes 12")
    page.fill("#extract-schema", '{"type": "object", "properties": {"debt": {"type": "money"}}}')
    page.click("#extract")
    expect(page.locator("#extract-mistake")).to_contain_text("money")
    schema = {"type": "object", "properties": {"debt": {"type": "integer"}}, "required": ["debt"]}
    page.fill("#extract-schema", json.dumps(schema))
    page.click("#extract")
    expect(page.locator(".marked mark")).to_have_text("12")
    expect(page.locator("#findings tbody tr")).to_contain_text("debt12")


def ask(page, text, schema):
    page.fill("#extract-text", text)
    page.fill("#extract-schema", json.dumps(schema, indent=1))
    page.click("#extract")


@pytest.mark.parametrize("device", [None, PHONE])
def test_a_long_run_shows_progress_outlives_a_reload_and_scrolls_to_its_values(visit, echo, device):
    page, sent = visit(echo, device=device), []

    def answer_the_second(route):
        sent.extend([route.request.post_data] if route.request.method == "POST" else [])
        if len(sent) == 2:
            route.fulfill(body=json.dumps(FOUND | {"spans": {"/name": [1400, 1406]}}))

    page.route("**/v1/extract", answer_the_second)
    button(page, "Extraction").click()
    ask(page, "filler\n" * 200 + "Ingrid", SCHEMA)
    expect(page.locator("#extract-progress")).to_contain_text("Reading for")
    page.reload()
    expect(page.locator(".marked mark")).to_have_text("Ingrid")
    page.reload()
    expect(page.locator("#findings tbody")).to_contain_text("debt1234567890123456789")
    expect(page.locator(".marked mark")).not_to_be_in_viewport()
    page.locator("#findings tbody tr").first.click()
    expect(page.locator(".marked mark.lit")).to_be_in_viewport()
    assert sent == [sent[0], sent[0]]


def test_mistakes_are_placed_whole_and_in_the_views_own_terms(visit, echo):
    pytest.importorskip("tokenloom_extract")
    page = visit(echo, device={"viewport": {"width": 1000, "height": 500}})
    mistake = page.locator("#extract-mistake")
    button(page, "Extraction").click()
    ask(page, "A book", {"title": "Book", "properties": {"title": {"type": "object"}}})
    expect(mistake).to_contain_text("Line 4, column 3")
    expect(mistake).to_be_in_viewport(ratio=1)
    part = {"properties": {"title": {"type": "object"}}}
    parts = {"type": "array", "items": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/part"}]}}
    ask(page, "A book", {"$defs": {"part": part}, "properties": {"parts": parts}})
    expect(mistake).to_contain_text("Line 5, column 5")

    schema = {"properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]}
    ask(page, "No day", schema)
    expect(mistake).to_contain_text('take it out of "required"')
    ask(page, "Due 03/04/2026", schema)
    expect(mistake).to_contain_text("choose a Date order")
    page.get_by_label("Date order").select_option("Day first")
    page.click("#extract")
    expect(page.locator("#findings tbody tr")).to_contain_text("day2026-04-03")


def test_a_server_without_the_plugin_says_so(visit, scripted):
    registry = tokenloom.Registry()
    for entry in entry_points(group="tokenloom"):
        if entry.dist.name != "tokenloom-extract":
            registry.register(entry.load(), entry.name)
    page = visit(scripted("Hello", registry=registry))
    button(page, "Extraction").click()
    expect(page.locator("#extract-absent")).to_be_visible()
    expect(page.locator("#extract")).to_be_disabled()
