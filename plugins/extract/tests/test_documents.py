"""Documents, forms and tables. The scripted model copies by a row's headers, and knows nothing else."""

import io
import random
import re
from datetime import date
from decimal import Decimal
from importlib.util import find_spec

import pytest
from PIL import Image, ImageDraw, ImageFont
from pydantic import BaseModel, create_model
from reportlab.pdfgen.canvas import Canvas
from scripted_extraction import VOCAB, answering, model_of, quoted

import tokenloom
from tokenloom.testing import random_logits
from tokenloom_documents import Document, NeedsOcrError, ocr
from tokenloom_extract import ExtractionError, extract, extract_many
from tokenloom_extract.page.source import Source
from tokenloom_extract.shapes import Shape
from tokenloom_extract.weighing.roles import roles_of
from tokenloom_values import Conventions

HEADER = ("Item", "Qty", "Price", "Sum")
FIELDS = {"Item": "description", "Qty": "quantity", "Sum": "amount"}


class Line(BaseModel):
    description: str
    quantity: int
    amount: Decimal


class Invoice(BaseModel):
    total: Decimal | None = None
    lines: list[Line]


def by_headers(text):
    """A row is shown with each cell after its header. Of a whole page, it takes the first item."""
    if cells := {FIELDS[name]: cell for name, cell in re.findall(r"(\w+): (.*)", text) if name in FIELDS}:
        return cells
    first = re.search(r"^(\w[^\t\n]*)\t(\d+)\t[\d.]+\t([\d.]+)$", text, re.MULTILINE)
    return {"lines": [dict(zip(FIELDS.values(), first.groups(), strict=True))] if first else []}


def pdf_of(*pages):
    canvas = Canvas(file := io.BytesIO(), pagesize=(600, 800))
    for rows in pages:
        for number, row in enumerate(rows):
            for column, cell in enumerate(row):
                draw = canvas.drawRightString if column else canvas.drawString
                draw((50, 300, 400, 500)[column], 750 - 14 * number, cell)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def test_a_table_goes_over_wrapped_lines_and_a_page_break(tmp_path):
    first = [
        ("Alder Print",),
        HEADER,
        ("Posters in full colour,", "4", "12.50", "50.00"),
        ("with matt finish",),
        ("Cards", "2", "3.25", "6.50"),
        ("Carried forward", "", "", "56.50"),
        ("Page: 1 / 2",),
    ]
    second = [
        HEADER,
        ("Refund of ink", "1", "(20.00)", "(20.00)"),
        ("Total", "", "", "36.50"),
        ("Page: 2 / 2",),
    ]
    (path := tmp_path / "a.pdf").write_bytes(pdf_of(first, second))
    found = extract(answering(by_headers, {"total": "36.50"}), path, Invoice)
    assert [(each.description, each.quantity, str(each.amount)) for each in found.value.lines] == [
        ("Posters in full colour,\nwith matt finish", 4, "50.00"),
        ("Cards", 2, "6.50"),
        ("Refund of ink", 1, "-20.00"),
    ]
    assert quoted(found, found.text)["/total"] == "36.50"
    total, wrapped = found.places["/total"], found.places["/lines/0/description"]
    assert (total.page, round(total.box.right), total.box.top < 78 < total.box.bottom) == (2, 500, True)
    assert (wrapped.page, wrapped.box.right < 200, wrapped.box.bottom - wrapped.box.top > 20) == (
        1,
        True,
        True,
    )


def table_of(count):
    rows = [
        (f"Part {'abcdefghij'[number % 10] * 3}", 2 + number % 7, 3.25 + number) for number in range(count)
    ]
    lines = [f"{name}\t{units}\t{price:.2f}\t{units * price:.2f}" for name, units, price in rows]
    total = sum(units * price for _, units, price in rows)
    text = "\n".join(["\t".join(HEADER), *lines, f"Total\t\t\t{total:.2f}"])
    return text, [(name, units, Decimal(f"{units * price:.2f}")) for name, units, price in rows]


def test_a_long_table_takes_passes_in_proportion_to_its_rows():
    passes = {}
    for count in (30, 90):
        (text, rows), model = table_of(count), answering(by_headers, n_ctx=4096, n_slots=8)
        found = extract(model, text, Invoice)
        assert [tuple(dict(each).values()) for each in found.value.lines] == rows
        passes[count] = len(model.backend.batches)
    assert passes[90] < 3.2 * passes[30]


def test_an_empty_cell_stays_empty():
    text = "Day\tOut\tIn\tLeft\nRent\t400.00\t\t100.00\nWages\t\t900.00\t1000.00\nFood\t55.00\t\t945.00"
    entry = create_model("Entry", what=(str, ...), out=(Decimal | None, None))

    def answer(row):
        cells = dict(re.findall(r"(\w+): (.*)", row))
        first = {"entries": [{"what": "Rent", "out": "400.00"}]}
        return {"what": cells["Day"], "out": cells.get("Out")} if cells else first

    found = extract(answering(answer), text, create_model("Book", entries=(list[entry], ...)))
    assert [(each.what, each.out) for each in found.value.entries] == [
        ("Rent", 400),
        ("Wages", None),
        ("Food", 55),
    ]


def test_an_address_comes_whole_from_its_own_column():
    text = "Alder Print\tQuill Books\n12 Mill Lane\t4 Kiln Road\nLeeds LS1 4AB\tYork YO1 7HH\n"
    text += "Tel 555 0100\tTel 555 0199"
    kinds = {"4 Kiln Road": "address", "York YO1 7HH": "address"}
    kinds |= dict.fromkeys(["Quill Books", "Tel 555 0199"], "other")
    shape = create_model("Letter", address=(str, ...))
    found = extract(
        answering({"address": "York YO1 7HH", "kinds": kinds}, {"address": "4 Kiln Road"}), text, shape
    )
    assert found.value.address == "4 Kiln Road\nYork YO1 7HH"


def test_lists_compete_for_a_name():
    names = ["Oslo", "Ann Berg", "Lima"]
    kinds = {"Oslo": "city", "Lima": "city", "Ann Berg": "pilot"}
    model = answering({"cities": names, "pilots": names, "rivers": names, "kinds": kinds})
    shape = create_model("Names", **dict.fromkeys(["cities", "pilots", "rivers"], (list[str], ...)))
    found = extract(model, "From Oslo, Ann Berg flew to Lima.", shape)
    assert dict(found.value) == {"cities": ["Oslo", "Lima"], "pilots": ["Ann Berg"], "rivers": []}
    assert found.confidence["/rivers"] > 0.5


RECEIPT = "Deli\nSoup 2 4.50 9.00\nTea 2.50\nNet 11.50\nVAT 2.30\nTo pay 13.80\nCash 20.00\nChange 6.20"


def test_the_sums_of_a_page_are_found():
    sums = Source(Document(RECEIPT), Conventions()).sums
    assert [number.cents for number in sums.first_run] == [900, 250]
    assert {line: number.cents for line, number in sums.products.items()} == {1: 900}
    having = {
        name: {cents for cents, traits in sums.of.items() if traits.get(name)}
        for name in ("final sum", "tendered")
    }
    assert having == {"final sum": {1380}, "tendered": {2000}}


def test_the_page_tells_a_total_where_the_model_cannot():
    model = answering(*({"total": each} for each in ("11.50", "13.80", "20.00")))
    assert extract(model, RECEIPT, create_model("Slip", total=(Decimal, ...))).value.total == Decimal("13.80")


@pytest.mark.parametrize(
    ("fields", "roles"),
    [
        ("totalAmount invoice_no net_amount amount_due tip", ["total", "number", "subtotal", None, None]),
        ("date number home_address email_address", [None, None, "address", None]),
        ("invoice_date vendor_name bill_to", ["date", "issuer", "recipient"]),
    ],
)
def test_roles_go_by_whole_names(fields, roles):
    root = Shape({"properties": {name: {"type": "string"} for name in fields.split()}}).root
    assert [roles_of(root).get(node) for node in root.members.values()] == roles


def photo():
    image = Image.new("RGB", (600, 120), "white")
    ImageDraw.Draw(image).text((30, 30), "Total 48.20", "black", ImageFont.load_default(48))
    return image


@pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the ocr extra")
def test_a_photo_gives_places():
    found = extract(answering({"total": "48.20", "lines": []}), photo(), Invoice)
    assert found.value.total == Decimal("48.20") and 100 < found.places["/total"].box.left < 200


def test_a_file_that_cannot_be_read_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    sources = [photo(), tmp_path / "none.pdf", b"%PDF-1.4 torn", b"Total 48.20"]
    scan, missing, torn, good = extract_many(answering({"total": "48.20", "lines": []}), sources, Invoice)
    assert isinstance(scan, NeedsOcrError) and "none.pdf" in str(missing) and "broken" in str(torn)
    assert isinstance(torn, tokenloom.OptionError) and good.value.total == Decimal("48.20")


def test_a_long_document_is_done_before_the_next_begins():
    taken = []
    texts = (taken.append(number) or "word " * 300 for number in range(3))
    next(
        extract_many(
            answering({"total": None}, n_slots=8), texts, create_model("One", total=(int | None, None))
        )
    )
    assert taken == [0]


@pytest.mark.parametrize("seed", range(12))
def test_any_model_and_any_page_give_values_of_the_text_or_a_refusal(seed):
    chance = random.Random(seed)
    bits = [
        "Net",
        "a,",
        "Ltd",
        "3",
        "4.50",
        "9.00",
        "(1.250)",
        "1e99",
        "0.00",
        "19%",
        "14.03.2026",
        "9:30",
        "東",
    ]
    gaps = [" ", " ", "\t", "\t\t", "  ", " | ", "\n", "\n", "\r\n", "\n\n", "\f", "\u2028", ":", "\xa0"]
    text = "".join(chance.choice(bits) + chance.choice(gaps) for _ in range(chance.choice([3, 40, 80])))
    kinds = {
        "number": str,
        "date": str,
        "total": float,
        "tax": str,
        "vendor": str,
        "address": str,
        "due": date,
    }
    fields = {name: (kind, ...) for name, kind in kinds.items()}
    shape = create_model("Invoice", **fields, lines=(list[Line], ...), sums=(list[Decimal], ...))
    (outcome,) = extract_many(model_of(random_logits(VOCAB, seed)), [text], shape, piece_tokens=200)
    found = outcome.found if isinstance(outcome, ExtractionError) else outcome
    assert found.spans and all(0 <= each <= 1 for each in found.confidence.values())
    for name, kind in kinds.items():
        if kind is str and (value := dict(found.value)[name]):
            assert all(line in quoted(found, text)[f"/{name}"] for line in value.split("\n"))
