"""PDFs and text files, on a model that cannot see."""

import io
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from .actions import (
    AWKWARD,
    PHONE,
    answered,
    attach,
    bring,
    button,
    expect,
    field,
    new_chat,
    open_chat,
    overflowing,
    png,
    reload,
    send,
    shown,
)

PDF = "application/pdf"


def pdf(text, padding=0):
    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(20, 150, text)
    canvas.setKeywords("x" * padding)
    canvas.save()
    return file.getvalue()


def scan():
    Image.linear_gradient("L").save(file := io.BytesIO(), "PDF")
    return file.getvalue()


def test_files_are_chosen_pasted_and_dropped_and_stay_with_the_chat(visit, heard):
    model, prompts = heard("Hello")
    page = visit(model, device=PHONE)
    attach(page, "bill.pdf", pdf("Total 3.50"), PDF)
    bring(page, "paste", "cells.png", png(), "image/png", text="1\t2")
    bring(page, "paste", "notes.md", "Café".encode(), "", text="notes.md")
    bring(page, "drop", AWKWARD, b"let x = 1", "video/mp2t")
    bring(page, "drop", "wrong.txt", b"wrong", "text/plain")
    button(page, "Remove wrong.txt").click()
    names = ["bill.pdf", "notes.md", AWKWARD]
    expect(page.locator("#attached .file")).to_have_text(names)
    reload(page)
    expect(page.locator("#attached .file")).to_have_text(names)

    send(page, "Sum?")
    for text in ("File: bill.pdf ---\nTotal 3.50\n", "File: notes.md ---\nCafé\n", "let x = 1"):
        assert text in prompts[-1]
    assert "wrong" not in prompts[-1]
    expect(page.locator("#attached .file, .attachments img")).to_have_count(0)
    assert overflowing(page) == []
    reload(page)
    new_chat(page)
    expect(page.locator(".file")).to_have_count(0)
    open_chat(page, "Sum?")
    expect(page.locator(".user .file")).to_have_text(names)


def test_a_file_stays_in_edits_and_later_turns_until_it_is_withheld(visit, heard):
    model, prompts = heard("Hello")
    page = visit(model)
    attach(page, "bill.pdf", pdf("Total 3.50"), PDF)
    send(page, "Sum?")
    button(page.locator(".user"), "Edit").click()
    field(page, "Edited message").fill("Tax?")
    answered(page, button(page, "Save and send").click)
    expect(page.locator(".user .file")).to_have_text("bill.pdf")
    send(page, "And?")
    assert "Total 3.50" in prompts[-1] and "Tax?" in prompts[-1] and "And?" in prompts[-1]
    field(page, "Include in requests").uncheck()
    send(page, "Now?")
    assert "Total 3.50" not in prompts[-1]


@pytest.mark.parametrize(
    ("language", "program"), [("Python", sys.executable), ("curl", "sh")], ids=["py", "sh"]
)
def test_copied_code_sends_a_file_that_is_too_long_for_an_argument(visit, heard, language, program):
    if language == "curl" and not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    model, prompts = heard("Hello")
    page = visit(model)
    attach(page, AWKWARD, pdf("Total 3.50", padding=200_000), PDF)
    page.click("#show-code")
    field(page, language).check()
    code = page.text_content("#code")
    assert len(code) > 2**17
    assert b"Hello" in subprocess.run([program], input=code.encode(), capture_output=True, check=True).stdout
    assert f"File: {AWKWARD} ---\nTotal 3.50\n" in prompts[-1]


@pytest.mark.parametrize("defaults", [{}, {"retries": 1}], ids=["streamed", "whole"])
def test_a_refused_file_stays_in_the_box_with_the_reason(visit, scripted, defaults):
    page = visit(scripted("Hello", n_ctx=256), defaults=defaults)
    page.fill("#prompt", "Sum?")
    for name, data, words in [
        ("scan.pdf", scan(), "scan.pdf: page 1 has no text, and this model cannot see"),
        ("book.txt", b"word " * 5000, "book.txt alone fills the context"),
        ("letter.txt", b"word " * 100, "too long"),
        ("old.txt", b"caf\xe9", "UTF-8"),
        ("empty.txt", b"", "empty.txt is empty"),
    ]:
        bring(page, "drop", name, data, "")
        page.click("#send")
        expect(page.locator("#refusal")).to_contain_text(words)
        expect(page.locator("#prompt")).to_have_value("Sum?")
        expect(page.locator("#attached .file")).to_have_text(name)
        expect(shown(page)).to_have_count(0)
        button(page, f"Remove {name}").click()
    answered(page, lambda: page.click("#send"))
    expect(shown(page)).to_have_text(["Sum?", "Hello"])


def test_a_file_that_no_request_could_hold_is_not_read(visit, echo, tmp_path):
    with (film := tmp_path / "film.mp4").open("wb") as file:
        file.truncate(49 * 2**20)
    page = visit(echo)
    page.set_input_files("#attachment-files", film)
    expect(page.locator("#notice")).to_contain_text("film.mp4 was not attached: it is larger than the limit")
    expect(page.locator("#attached")).to_be_empty()
