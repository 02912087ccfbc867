import datetime
from decimal import Decimal

import pytest
from pydantic import create_model

import tokenloom
from tokenloom_documents import Document
from tokenloom_extract import ExtractOptions
from tokenloom_extract.learning.fields import fields_of
from tokenloom_extract.learning.locating import locate
from tokenloom_extract.learning.reviewed import tidied
from tokenloom_extract.learning.words import Words
from tokenloom_extract.page.source import Source
from tokenloom_extract.shapes import Shape


def located(text, kinds, values, spans=None):
    """The text with brackets around the places of each value."""
    root = Shape(create_model("Shape", **{name: (kind | None, None) for name, kind in kinds.items()})).root
    source = Source(Document(text), ExtractOptions())
    dues = locate(Words(source), fields_of(root), tidied(root, values, source, ExtractOptions()), spans or {})
    shown = {}
    for due in dues:
        marked = text
        for start, end in sorted((span for parts in due.places for span in parts), reverse=True):
            marked = f"{marked[:start]}[{marked[start:end]}]{marked[end:]}"
        shown[tokenloom.kit.json_pointer(due.path)] = marked
    return shown


@pytest.mark.parametrize(
    ("kind", "value", "marked"),
    [
        (Decimal, 1200.5, "Summe [1.200,50] EUR"),
        (Decimal, "1200.5", "pay $[1,200.50] by May"),
        (Decimal, "1.200,50", "Summe [1.200,50] EUR"),
        (float, Decimal("7.00"), "[7] now and [7.00] later, not 17"),
        (int, 3, "send [three] boxes"),
        (datetime.date, "2026-03-04", "am [4. März 2026] fällig"),
        (datetime.date, datetime.date(2026, 3, 4), "on [03/04/2026]"),
        (datetime.date, datetime.datetime(2026, 3, 4), "on [4 March 2026]"),
        (datetime.date, "4 March 2026", "on [4 March 2026]"),
        (datetime.time, "18:49", "at [6:49 pm]"),
        (str, "acme ltd.", "from [ACME Ltd.] today"),
        (str, "Ann", "Annual fee of [Ann]"),
        (str, 4471, "order [4471]"),
        (str, "€", "12 [€] only"),
        (str, "Müller", "Herr [Mu\u0308ller]"),
        (str, "12 High St, Leeds", "Shop\n[12 High St\nLeeds]\nTotal"),
        (str, "Oak shelf wide", "what\tcost\n[Oak shelf]\t12.00\n[wide]\nend"),
        (str, "SENG HUAT HARDWARE", "[SENG HUAT HARDVVARE]\nNo 27\nJohor"),
        (str, "東京", "明日[東京]へ行く"),
        (str, "Bergen", "from Oslo"),
        (Decimal, "12.5", "only 112.5"),
    ],
)
def test_a_value_is_found_as_the_text_spells_it(kind, value, marked):
    text = marked.replace("[", "").replace("]", "")
    assert located(text, {"x": kind}, {"x": value}) == {"/x": marked}


def test_a_value_is_not_sought_inside_another():
    found = located(
        "Paris Hilton in Paris", {"who": str, "city": str}, {"who": "Paris Hilton", "city": "Paris"}
    )
    assert found == {"/who": "[Paris Hilton] in Paris", "/city": "Paris Hilton in [Paris]"}


def test_a_selected_span_decides():
    assert located("9.50 cash 9.50", {"x": Decimal}, {"x": 9.5}, {"/x": (10, 14)}) == {
        "/x": "9.50 cash [9.50]"
    }
    assert located("from Osl0", {"x": str}, {"x": "Oslo"}, {"/x": (5, 9)}) == {"/x": "from [Osl0]"}


def test_equal_values_of_a_table_each_stay_in_their_row():
    line = create_model("Line", name=(str, ...), count=(int, ...))
    values = {"lines": [{"name": name, "count": 2} for name in ("Tea", "Jam", "Tea")]}
    assert list(located("Tea\t2\nJam\t2\nTea\t2", {"lines": list[line]}, values).values()) == [
        "[Tea]\t2\nJam\t2\nTea\t2",
        "Tea\t2\n[Jam]\t2\nTea\t2",
        "Tea\t2\nJam\t2\n[Tea]\t2",
        "Tea\t[2]\nJam\t2\nTea\t2",
        "Tea\t2\nJam\t[2]\nTea\t2",
        "Tea\t2\nJam\t2\nTea\t[2]",
    ]


def test_a_reviewed_date_with_two_readings_is_refused():
    with pytest.raises(tokenloom.OptionError, match=r"/x: '03/04/2026' may be .* date_order"):
        located("on 03/04/2026", {"x": datetime.date}, {"x": "03/04/2026"})
