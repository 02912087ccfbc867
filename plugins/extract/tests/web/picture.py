"""Writes docs/review.png: made-up invoices are extracted with granite, and most are then reviewed."""

import datetime
import os
import random
import shutil
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

from playwright.sync_api import expect, sync_playwright
from pydantic import BaseModel
from reportlab.pdfgen.canvas import Canvas

from tokenloom_extract import extract_files
from tokenloom_extract.shapes import Shape
from tokenloom_extract.web.forms import cell_of

PICTURE = Path(__file__).resolve().parents[4] / "docs" / "review.png"
SELLERS = ["Alder & Finch Ltd", "Northgate Paper Co.", "Harbour Tea Traders", "Millbrook Joinery"]
BUYERS = ["Ingrid Halvorsen", "Tomas Okafor", "Mei Castellanos", "Ruth Lindqvist", "Omar Bell"]
GOODS = ["Oak shelf, 80 cm", "Green tea, 1 kg", "Linen paper A4", "Brass hinges", "Desk lamp", "Delivery"]


class Line(BaseModel):
    description: str
    quantity: int | None = None
    amount: Decimal | None = None


class Invoice(BaseModel):
    seller: str | None = None
    buyer: str | None = None
    number: str | None = None
    issued: datetime.date | None = None
    due: datetime.date | None = None
    total: Decimal | None = None
    lines: list[Line] = []


def made_up(path):
    chance = random.Random(path.name)
    issued = datetime.date(2026, chance.randint(1, 9), chance.randint(1, 28))
    lines = [
        Line(
            description=name,
            quantity=chance.randint(1, 9),
            amount=Decimal(chance.randint(900, 40000)).scaleb(-2),
        )
        for name in chance.sample(GOODS, 3)
    ]
    it = Invoice(
        seller=chance.choice(SELLERS),
        buyer=chance.choice(BUYERS),
        number=f"R-{chance.randint(1000, 9999)}",
        issued=issued,
        due=issued + datetime.timedelta(30),
        total=sum(line.amount for line in lines),
        lines=lines,
    )
    rows = [
        (370, "Helvetica-Bold", 17, it.seller, "", "Invoice"),
        (352, "Helvetica", 10, "14 Weavers Lane, Leeds", "", it.number),
        (305, "Helvetica", 10, "For the attention of", "Date", f"{it.issued:%d %B %Y}"),
        (288, "Helvetica", 10, it.buyer, "Pay by", f"{it.due:%d %B %Y}"),
        (235, "Helvetica-Bold", 10, "Description", "Quantity", "Amount"),
        *[
            (210 - 20 * n, "Helvetica", 10, *map(str, line.model_dump().values()))
            for n, line in enumerate(lines)
        ],
        (135, "Helvetica-Bold", 11, "", "Total", f"£{it.total}"),
        (50, "Helvetica", 9, "Thank you for your order.", "", ""),
    ]
    canvas = Canvas(str(path), pagesize=(520, 420))
    for y, font, size, left, middle, right in rows:
        canvas.setFont(font, size)
        canvas.drawString(40, y, left)
        canvas.drawRightString(360, y, middle)
        canvas.drawRightString(480, y, right)
    canvas.setLineWidth(0.4)
    canvas.lines([(40, y, 480, y) for y in (227, 155)])
    canvas.save()
    return it.model_dump(mode="json")


def confirm_some(page, right):
    url, secret = page.url.split("#")

    def ask(route, **fields):
        return page.request.post(f"{url}api/{route}", data=fields, headers={"X-Api-Key": secret}).json()

    for key, name, *_ in ask("list", only="all")["entries"][:5]:
        ask("confirm", key=key, form=cell_of(Shape(Invoice).root, right[name], {}))
        while ask("status", key="")["activity"] != "idle":
            page.wait_for_timeout(500)


def photograph(right):
    command = [Path(sys.executable).with_name("tokenloom"), "review", "invoices.xlsx", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run, sync_playwright() as driver:
        try:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page()
            page.goto(run.stdout.readline().split()[-1])
            confirm_some(page, right)
            address, page = page.url, browser.new_page(viewport={"width": 1280, "height": 760})
            page.goto(address)
            page.wait_for_selector(".page mark")
            expect(page.locator("#confirm")).to_have_css("opacity", "1")
            page.screenshot(path=PICTURE)
        finally:
            run.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        right = {name: made_up(Path(name)) for name in (f"invoice-{n}.pdf" for n in range(1, 9))}
        extract_files(list(right), "invoices.xlsx", "hf:ibm-granite/granite-4.0-350m", Invoice)
        photograph(right)
