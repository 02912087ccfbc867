import pytest

from tokenloom_values import Conventions, Values


def found(text, kind="decimal", **conventions):
    mentions = Values(text, Conventions(**conventions)).find(kind)
    return [(text[mention.start : mention.end], mention.value) for mention in mentions]


WHOLE = {
    "1.234,50": "1234.50", "1,234,567": "1234567", "1 234,50": "1234.50", "1\u2009234,56": "1234.56",
    "1 250 000": "1250000", "12,34,567.50": "1234567.50", "1’234.50": "1234.50", "100,0000": "100.0000",
    "0.025": "0.025", "1,0000": "1.0000", ".5": "0.5", "12,-": "12", "12.-": "12", "1.200,–": "1200",
    "12€50": "12.50", "١٢٣٫٥": "123.5", "१२३.५": "123.5", "２，５００.５": "2500.5",
    "-$0.125": "-0.125", "(120.00)": "-120.00", "($1,234.50)": "-1234.50", "(1 234,50 €)": "-1234.50",
    "63.40-": "-63.40", "–45.00": "-45.00", "−7": "-7", "-€ 12,50": "-12.50", "-USD 45.00": "-45.00",
    "minus 5": "-5", "minus five": "-5", "($2.5 million)": "-2500000",
    "2.5 million": "2500000", "450k": "450000", "1.2M": "1200000", "3bn": "3000000000",
    "2,5 Millionen": "2500000", "1,2 млн": "1200000", "3 लाख": "300000", "5 lakh 20 thousand": "520000",
    "2 dozen": "24", "1.5e6": "1500000", "2E-3": "0.002", "3×10⁸": "300000000",
    "2½": "2.5", "2 ½": "2.5", "2 1/2": "2.5", "¾": "0.75", "1½ million": "1500000",
    "3万": "30000", "三": "3", "二百零五": "205", "十五": "15", "1億2000万": "120000000", "3만 5천": "35000",
    "two hundred and five": "205", "twenty-one": "21", "half a million": "500000", "a thousand": "1000",
    "two and a half million": "2500000", "a million and a half": "1500000", "two point five": "2.5",
    "दो सौ पचास": "250", "पाँच लाख": "500000", "двадцать пять": "25", "treinta y cinco": "35",
    "1234567890123456789012345678901.25": "1234567890123456789012345678901.25",
}  # fmt: skip


@pytest.mark.parametrize("phrase", WHOLE)
@pytest.mark.parametrize("frame", ["{}", "is {} ok", "a\t{}\r\nb"])
def test_a_phrase_is_read_whole(frame, phrase):
    assert found(frame.format(phrase)) == [(phrase, WHOLE[phrase])]


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ("价格：3万", [("3万", "30000")]),
        ("€1.210,50", [("1.210,50", "1210.50")]),
        ("$2.5 million", [("2.5 million", "2500000")]),
        ("€5m for 5 m", [("5m", "5000000"), ("5", "5")]),
        ("$-5", [("-5", "-5")]),
        ("x\r\n\u200f-\u200e5\u200f\r\n6", [("-\u200e5", "-5"), ("6", "6")]),
        ("120 000,00 €", [("120 000,00", "120000.00")]),
        ("Tea 2 150.00", [("2", "2"), ("2 150.00", "2150.00"), ("150.00", "150.00")]),
    ],
)
def test_spans(text, mentions):
    assert found(text) == mentions


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("3-5", "3 5"),
        ("5€-10€ or $5-$10", "5 10 5 10"),
        ("$2-3 million", "2000000 3000000"),
        ("Tea - 4.50", "4.50"),
        ("KX-4471", "4471"),
        ("- 4 apples", "4"),
        ("10 minus 5", "10 5"),
        ("5- and 6-year", "5 6"),
        ("(2) call (555) 123", "2 555 123"),
        ("Loss\t(380)\nTax\t(1,200.00)\nCall (555) 123", "-380 -1200.00 555 123"),
        ("5Unit(s) 2x x2 RM16.30 4.50A 6.40SR 19%", "5 2 2 16.30 4.50 6.40 19"),
        ("4.50/100g", "4.50"),
        ("2 tys. zł", "2000"),
        ("1234,56 i 12 345,60", "1234.56 12345.60"),
        ("2x4.50", "2 4.50"),
        ("Milk $4.50T\nEggs 2.10 B", "4.50 2.10"),
        ("Tea\t2\t150.00", "2 150.00"),
        ("Tea 2\n150.00", "2 150.00"),
        ("Tea 2 150.00 300.00", "2 150.00 300.00"),
        ("Tea 2 150.00\nTotal 1,300.00", "2 150.00 1300.00"),
        ("Desk 2 150.00\nTotal 3 000.00", "2150.00 3000.00"),
        ("1.250,00 and 2.500", "1250.00 2500"),
        ("1,250.00 and 2.500", "1250.00 2.500"),
        ("$1,250", "1250"),
        ("25/12/2018 120.00", "120.00"),
        ("between five and ten", "5 10"),
        ("payable in 30 days", "30"),
        ("born in 1965", "1965"),
        ("Die Kosten betragen insgesamt 2 Billionen Euro", "2000000000000"),
        ("We would like to order 5 bin bags for the office", "5"),
    ],
)
def test_context(text, values):
    assert [value for _, value in found(text)] == values.split()


@pytest.mark.parametrize("kind", ["integer", "number", "decimal"])
@pytest.mark.parametrize(
    "text",
    [
        *[
            "1.2.3",
            "1,2,3",
            "192.168.0.1",
            "1TB100A4",
            "DE123",
            "201/113/40209",
            "555-123-4567",
            "2024-13-01",
        ],
        *[
            "14 March 2026",
            "05.03.2018",
            "12:30",
            "8.30 pm",
            "March 3-5, 2027",
            "2027年3月4日",
            "3:1",
            "2^10",
        ],
        *[
            "two thirds",
            "twenty-first",
            "several million",
            "nineteen eighty-four",
            "三万五",
            "十点十",
            "साढ़े तीन",
        ],
        *["I did it once", "9" * 500, "Page 1/1", ""],
    ],
)
def test_no_part_is_a_number(kind, text):
    assert found(text, kind) == []


@pytest.mark.parametrize(
    ("kind", "text", "conventions", "reading"),
    [
        ("decimal", "is 1,250 ok", {}, ("1.250", "1250", "decimal_mark")),
        ("decimal", "1,250", {"decimal_mark": ","}, ("1.250", None, None)),
        ("decimal", "1.250 and 3.50", {"decimal_mark": ","}, ("1250", None, None)),
        ("decimal", "1.250 and 3.50 and 4,50", {}, ("1.250", "1250", "decimal_mark")),
        ("integer", "Sold 1.250 units", {}, (1250, 1.25, "decimal_mark")),
        ("integer", "They sold 1,250 units in the first week of the year", {}, (1250, None, None)),
        ("number", "3.14159", {}, (3.14159, None, None)),
    ],
)
def test_two_readings(kind, text, conventions, reading):
    first = Values(text, Conventions(**conventions)).find(kind)[0]
    assert {first.value, first.rival} == set(reading[:2]) and first.option == reading[2]
    assert kind != "integer" or type(first.value) is int


def test_an_integer_has_no_fraction():
    assert found("2.5 and 3.00 and a", "integer") == [("3.00", 3)]


@pytest.mark.parametrize(
    ("text", "value"),
    [("100.00 CR", "-100.00"), ("Discount\t- 2,00", "-2.00"), ("(380)", "380"), ("5m", "5")],
)
def test_a_doubt_is_noted(text, value):
    (mention,) = Values(text, Conventions()).find("decimal")
    assert mention.value == value and mention.note
