"""The review page in a real browser."""

import shutil

import pytest
from reportlab.pdfgen.canvas import Canvas

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True}
BUYER = "<i>buyer"
ORDER = "🙂 <img src=x> Order for Ann Marie Lee, of 4 March 2026.\nTotal: $1,200.50 for green tea"
WHERE = """(word) => {
    const walker = document.createTreeWalker(document.querySelector(".marked"), NodeFilter.SHOW_TEXT);
    while (!walker.nextNode().data.includes(word));
    const [range, node] = [new Range(), walker.currentNode];
    range.setStart(node, node.data.indexOf(word));
    range.setEnd(node, node.data.indexOf(word) + word.length);
    const { x, y, width, height } = range.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
}"""
ENTER_AT_THE_NEXT = """() => new MutationObserver((_, observer) => {
    observer.disconnect();
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
}).observe(document.getElementById("name"), {childList: true})"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture
def visit(browser, served):
    """Gives a review and its page. A script error or a CSP report fails the test."""
    windows, faults = [], []

    def open_page(*texts, device=None, **inputs):
        review, address = served(*texts, **inputs)
        windows.append(window := browser.new_context(**device or {}))
        window.on("weberror", lambda event: faults.append(event.error.stack))
        window.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        (page := window.new_page()).goto(address)
        expect(page.locator("#desk")).to_be_visible()
        return review, page

    yield open_page
    for window in windows:
        window.close()
    assert faults == []


def field(page, name):
    return page.locator(".entry").get_by_label(name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def enter(page):
    expect(page.locator("#confirm")).to_be_enabled()
    press(page, "Enter")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def saved(review, page):
    """The only document's value, and the words that its spans name."""
    expect(page.locator("#finished")).to_be_visible()
    record = review.record(review.entries()[0].key)
    assert record["reviewed"]
    return record["value"], {at: record["text"][start:end] for at, (start, end) in record["spans"].items()}


def test_values_are_selected_typed_and_chosen_and_keep_their_digits(visit):
    review, page = visit(ORDER)
    expect(page.locator(".marked")).to_have_text(ORDER)
    expect(page.locator("#name")).to_contain_text("<b>0")
    expect(page.locator(".field.active.doubtful")).to_contain_text(BUYER)
    drag(page, page.evaluate(WHERE, "ee"), page.evaluate(WHERE, "nn"))
    expect(field(page, BUYER)).to_have_value("Ann Marie Lee")
    field(page, "day").fill("03/04/2026")
    enter(page)
    expect(page.locator(".field .problem")).to_contain_text("may be")
    page.mouse.click(*page.evaluate(WHERE, "4"))
    page.keyboard.down("Shift")
    page.mouse.click(*page.evaluate(WHERE, "02"))
    page.keyboard.up("Shift")
    field(page, "paid").select_option("No")
    field(page, "kind").select_option("refund")
    for item in ("coffee", "tea", ""):
        button(page, "Add to lines").click()
        page.keyboard.type(item)
    button(page, "Add to lines 2 tags").click()
    page.mouse.click(*page.evaluate(WHERE, "green"))
    button(page, "Remove lines 1").click()
    enter(page)
    value, words = saved(review, page)
    assert value == {
        BUYER: "Ann Marie Lee",
        "day": "2026-03-04",
        "total": "0.12345678901234567890",
        "serial": 2**64 + 1,
        "rate": 1.125,
        "paid": False,
        "kind": "refund",
        "lines": [{"item": "tea", "tags": ["green"]}],
    }
    assert words == {f"/{BUYER}": "Ann Marie Lee", "/day": "4 March 2026", "/lines/0/tags/0": "green"}


def test_by_keyboard_alone(visit):
    review, page = visit(ORDER)
    press(page, "Control+e")
    expect(page.locator("#cursor div")).to_be_visible()
    press(page, "Shift+ArrowRight", "Enter", "ArrowDown", "Tab")
    press(page, "Control+e", "Home", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight", "Enter")
    press(page, "ArrowDown", *"98765432109876543210", "Tab", "Delete", "Tab", "y", "Control+i")
    press(page, "Control+e", "g", "r", "Enter", "End", "Shift+Enter", "x", "Control+i", "z", "Control+d")
    press(page, "Control+z")
    expect(field(page, "lines 2 item")).to_have_value("z")
    press(page, "Control+y", "Control+g")
    expect(page.locator("#confirm")).to_be_enabled()
    page.locator(":focus").dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(page.locator("#confirm")).to_be_enabled()
    enter(page)
    value, words = saved(review, page)
    assert value == {
        BUYER: "Ann Marie",
        "total": "1200.50",
        "serial": 98765432109876543210,
        "paid": True,
        "lines": [{"item": "green\nx", "tags": []}],
    }
    assert words == {f"/{BUYER}": "Ann Marie", "/total": "1,200.50"}


def test_by_touch_on_a_phone(visit):
    review, page = visit(ORDER, device=PHONE)
    for word in ("Marie", "Lee"):
        page.touchscreen.tap(*page.evaluate(WHERE, word))
    expect(field(page, BUYER)).to_have_value("Marie Lee")
    page.locator(".caption", has_text="total").tap()
    button(page, "Clear total").tap()
    wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.id)"
    assert page.locator("html, #bar, #viewer, #fields, #panel").evaluate_all(wide) == []
    expect(page.locator("#confirm")).to_be_in_viewport(ratio=1)
    page.locator("#confirm").tap()
    value, words = saved(review, page)
    assert "total" not in value and words == {f"/{BUYER}": "Marie Lee"}


def test_words_are_selected_on_any_page_of_a_pdf(visit, tmp_path):
    canvas = Canvas(str(tmp_path / "order.pdf"), pagesize=(400, 300))
    for line in ("Order for Ann", "Beatrix Potter pays"):
        canvas.drawString(100, 200, line)
        canvas.showPage()
    canvas.save()
    review, page = visit(inputs="order.pdf")
    expect(page.locator(".page").first.locator("mark.doubtful.lit")).to_be_visible()
    second = page.get_by_alt_text("Page 2")
    second.scroll_into_view_if_needed()
    expect(second).to_have_js_property("naturalWidth", 2000)
    x, y, width, _ = second.bounding_box().values()
    drag(page, *((x + left * width / 400, y + 96 * width / 400) for left in (110, 160)))
    expect(page.locator(".page").last.locator("mark.lit")).to_be_visible()
    button(page, "Show text").click()
    expect(page.locator(".marked mark")).to_have_text("Beatrix Potter")
    enter(page)
    assert saved(review, page)[1] == {f"/{BUYER}": "Beatrix Potter"}


def test_a_draft_outlives_a_reload_a_new_reading_and_a_failed_save(visit, monkeypatch):
    review, page = visit(ORDER)
    field(page, BUYER).fill("Mine")
    record, status = review.record, review.status
    monkeypatch.setattr(review, "record", lambda key: record(key) | {"value": {BUYER: "Newer"}})
    monkeypatch.setattr(review, "status", lambda: status() | {"version": 99})
    expect(page.locator("#newer")).to_contain_text("reads this document differently")
    expect(field(page, BUYER)).to_have_value("Mine")
    button(page, "Show it").click()
    expect(field(page, BUYER)).to_have_value("Newer")
    button(page, "Undo").click()
    page.route("**/confirm", lambda route: route.abort(), times=1)
    enter(page)
    expect(page.locator("#failure")).to_contain_text("Not saved")
    page.reload()
    expect(field(page, BUYER)).to_have_value("Mine")
    enter(page)
    expect(page.locator("#finished")).to_be_visible()
    assert record(review.entries()[0].key)["value"][BUYER] == "Mine"
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_conflict_shows_both_versions_and_either_can_be_kept(visit):
    review, page = visit(ORDER)
    (other := page.context.new_page()).goto(page.url)
    field(other, BUYER).fill("Theirs")
    field(page, BUYER).fill("Mine")
    enter(other)
    saved(review, other)
    page.reload()
    expect(field(page, BUYER)).to_have_value("Mine")
    enter(page)
    expect(page.locator("#versions tr").last).to_have_text(f"{BUYER}MineTheirs")
    button(page, "Save mine").click()
    assert saved(review, page)[0][BUYER] == "Mine"

    press(page, "Control+b")
    field(page, BUYER).fill("Late")
    review.confirm(review.entries()[0].key, {BUYER: "Early"}, {}, 2)
    enter(page)
    button(page, "Keep the saved one").click()
    expect(field(page, BUYER)).to_have_value("Early")
    expect(page.locator("#state")).to_have_text("Reviewed")


def test_one_enter_confirms_one_document_and_any_can_be_opened_again(visit):
    review, page = visit(*(f"Order for Name{number}" for number in range(130)))
    first = field(page, BUYER).input_value()
    press(page, "Control+j")
    expect(field(page, BUYER)).not_to_have_value(first)
    field(page, BUYER).fill("Second")
    page.evaluate(ENTER_AT_THE_NEXT)
    enter(page)
    expect(field(page, BUYER)).not_to_have_value("Second")
    expect(page.locator("#confirm")).to_be_enabled()
    assert review.status()["reviewed"] == 1 and field(page, BUYER).input_value() != first
    press(page, "Control+b")
    expect(page.locator("#state")).to_have_text("Reviewed")
    field(page, BUYER).fill("Changed")
    enter(page)
    expect(field(page, BUYER)).not_to_have_value("Changed")

    press(page, "Control+k")
    expect(page.locator("#listed")).to_have_text("100 of 130")
    button(page, "Show more").click()
    expect(page.locator("#entries button")).to_have_count(130)
    page.select_option("#only", "Reviewed")
    expect(page.locator("#listed")).to_have_text("1 of 1")
    page.press("#find", "Enter")
    expect(field(page, BUYER)).to_have_value("Changed")


def test_accuracy_and_activity_are_shown(visit):
    review, page = visit(ORDER, device=PHONE)
    figures = {"f1": 0.81, "precision": 0.9, "precision_interval": [0.8, 0.95]}
    figures |= {"recall": None, "recall_interval": None}
    whole = {"documents": 20, "wanted_precision": 0.98, "unchecked": 0.4, "fields": {BUYER: figures}}
    review.loop.status |= {
        "activity": "reading",
        "reread": [3, 1200],
        "accuracy": figures | whole,
        "history": [{"reviewed": count, "f1": f1} for count, f1 in [(1, None), (5, 0.5), (20, 0.81)]],
        "not_found": [{"key": review.next(), "pointer": "/day", "value": "2026-01-02"}],
    }
    expect(page.locator("#activity")).to_have_text("Reading again: 3 of 1,200")
    button(page, "Accuracy 81%").click()
    expect(page.locator("#accuracy tr").last).to_have_text(f"{BUYER}81%90% 80% to 95%–")
    for shown in ("40%can go unchecked", "50% after 5", "day 2026-01-02"):
        expect(page.locator("#accuracy")).to_contain_text(shown)
