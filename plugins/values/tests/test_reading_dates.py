from datetime import date

import pytest

import tokenloom
from tokenloom_values import Conventions, Values


def find(kind, text, **conventions):
    return Values(text, Conventions(**conventions)).find(kind)


WHOLE = {
    "date": {
        "25/12/2018": "2018-12-25", "12/25/18": "2018-12-25", "25/12/18": "2018-12-25",
        "20260403": "2026-04-03",
        "2026-04-03": "2026-04-03", "05.03.2018": "2018-03-05", "4. 3. 2026": "2026-03-04",
        "05 MAR 2018": "2018-03-05", "05-Mar-18": "2018-03-05", "05MAR2018": "2018-03-05",
        "March 3rd, 2027": "2027-03-03", "3rd of March, 2027": "2027-03-03", "2027 August 3": "2027-08-03",
        "3 Aug '27": "2027-08-03", "August 3 , 2014": "2014-08-03", "5 May 65": "1965-05-05",
        "14 March\n2019": "2019-03-14", "March 14,\r\n2019": "2019-03-14", "3. März 2026": "2026-03-03",
        "3 mars 2026": "2026-03-03", "19 april 2014": "2014-04-19", "4 marca 2026": "2026-03-04",
        "4 марта 2026": "2026-03-04", "४ मार्च २०२६": "2026-03-04", "4 de marzo de 2026": "2026-03-04",
        "2027年3月4日": "2027-03-04", "二〇二六年三月四日": "2026-03-04", "14 March": "2020-03-14",
        "tomorrow": "2020-01-02", "the day after tomorrow": "2020-01-03", "in 3 days": "2020-01-04",
        "two weeks ago": "2019-12-18",
    },
    "time": {
        "8:13 PM": "20:13:00", "3:30\u202fPM": "15:30:00", "8.30 p.m.": "20:30:00", "12 am": "00:00:00",
        "noon": "12:00:00", "15h30": "15:30:00", "15:39 Uhr": "15:39:00", "7 in the evening": "19:00:00",
        "10:00 UTC+2": "10:00:00+02:00", "10:00 -0500": "10:00:00-05:00", "10:00 EST": "10:00:00-05:00",
        "10:00 GMT+5:30": "10:00:00+05:30", "下午3:07": "15:07:00", "Seven PM": "19:00:00",
        "half past three in the afternoon": "15:30:00", "quarter to 12 am": "23:45:00",
    },
    "date-time": {
        "25/12/2018 8:13:39 PM": "2018-12-25T20:13:39", "2026-03-04T09:00-05:00": "2026-03-04T09:00:00-05:00",
        "2026-03-04T09:00:00.5Z": "2026-03-04T09:00:00.500000+00:00", "3 March 2027": "2027-03-03T00:00:00",
        "5pm on 3 March 2027": "2027-03-03T17:00:00", "tomorrow at 5pm": "2020-01-02T17:00:00",
        "3 mars 2026 à 15h30": "2026-03-03T15:30:00",
    },
}  # fmt: skip


@pytest.mark.parametrize(("kind", "phrase"), [(kind, phrase) for kind in WHOLE for phrase in WHOLE[kind]])
@pytest.mark.parametrize(("before", "after"), [("", ""), ("is ", " ok"), ("7\t", "\t12.50")])
def test_a_phrase_is_read_whole(kind, phrase, before, after):
    whole = (len(before), len(before + phrase), WHOLE[kind][phrase], None, None, None)
    assert find(kind, before + phrase + after, today="2020-01-01") == [whole]


@pytest.mark.parametrize(
    ("kind", "text", "values"),
    [
        ("date", "Room 4 May 18, 2027", "2027-05-18"),
        ("date", "5 March, 14 guests", "2020-03-05"),
        ("date", "on 5 March 14 guests came", "2020-03-05"),
        ("date", "born 5 May 65 near Leeds", "1965-05-05"),
        ("date", "MAR 05,2018", "2018-03-05"),
        ("date", "3 days from now", "2020-01-04"),
        ("time", "8:00 tonight", "20:00:00"),
        ("time", "10:00,11:00", "10:00:00 11:00:00"),
        ("time", "10:00 -11:00", "10:00:00 11:00:00"),
        ("date", "Jan 15 Feb 16", "2020-01-15 2020-02-16"),
        ("date", "March 3-5, 2027", "2027-03-03 2027-03-05"),
        ("date", "3 to 5 March 2027", "2027-03-03 2027-03-05"),
        ("date", "03.-05.03.2027", "2027-03-03 2027-03-05"),
        ("date", "Dec 30 - Jan 2, 2027", "2026-12-30 2027-01-02"),
        ("date", "01.10.-31.10.2018", "2018-10-01 2018-10-31"),
        ("date", "01.10.2018-31.10.2018", "2018-10-01 2018-10-31"),
        ("date", "01/13/2018-01/14/2018", "2018-01-13 2018-01-14"),
        ("date", "Wir liefern die bestellte Ware übermorgen", "2020-01-03"),
        ("date", "Rachunek został wystawiony 4 listopada 2026", "2026-11-04"),
        ("time", "2:30-4:00 pm", "14:30:00 16:00:00"),
        ("time", "11-1pm", "11:00:00 13:00:00"),
        ("time", "09:00-11:00", "09:00:00 11:00:00"),
        ("time", "09:00:00-11:00:00", "09:00:00 11:00:00"),
        ("time", "9:00 to 11:00 CET", "09:00:00+01:00 11:00:00+01:00"),
        ("time", "12:30 GST 6%", "12:30:00"),
        ("date-time", "3 May 2027, 2:30-4:00 pm", "2027-05-03T14:30:00 2027-05-03T16:00:00"),
        ("date-time", "2027-05-03 09:00-11:00", "2027-05-03T09:00:00 2027-05-03T11:00:00"),
        ("date-time", "Date: 25/12/2018 Time: 12:30", "2018-12-25T12:30:00"),
        ("date-time", "9:00 3 May 2027\n10:00 4 May 2027", "2027-05-03T09:00:00 2027-05-04T10:00:00"),
    ],
)
def test_context(kind, text, values):
    assert [mention.value for mention in find(kind, text, today="2020-01-01")] == values.split()


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *[("date", text) for text in ["31/02/2026 or 12 apples at 3.50", "2024-13-01", "2 and 12", "1.2.3"]],
        *[
            ("date", text)
            for text in ["2 out", "3 set", "5 ago", "31 February 2026", "March 2026", "v1.2.10"]
        ],
        *[("date", text) for text in ["5 may be enough", "a week from tomorrow", "10.1.12.13", "14\tMarch"]],
        *[("time", text) for text in ["25:00", "10:61", "3.50", "5 apples", "3:1", "2 amps"]],
        *[("time", text) for text in ["ten past six pm", "six forty-five pm", "third quarter to 12 million"]],
        ("time", "f\u0131ve pm"),
        ("date-time", "3 May 2027 25:00"),
    ],
)
def test_what_is_no_value(kind, text):
    assert find(kind, text) == []


@pytest.mark.parametrize(
    ("text", "conventions", "value"),
    [
        ("Invoice 04/25/2026, due 05/06/2026", {}, "2026-05-06"),
        ("Invoice 25/04/2026, due 05/06/2026", {}, "2026-06-05"),
        ("Invoice 04.25.2026, due 05.06.2026", {}, "2026-05-06"),
        ("Invoice 25/04/2026, due 05/06/2026", {"date_order": "MDY"}, "2026-05-06"),
        ("26.04.03", {"date_order": "YMD"}, "2026-04-03"),
        ("2026-04-03", {"date_order": "DMY"}, "2026-04-03"),
        ("05/03/2018", {"languages": ["fr"]}, "2018-03-05"),
        ("Facture du 05/03/2018, payable à réception, merci", {}, "2018-03-05"),
        ("Mon 05/03/2018", {}, "2018-03-05"),
        ("05/03/2018 (Thursday)", {}, "2018-05-03"),
        *[(f"05/03/2018 {price}", {}, "2018-03-05") for price in ["RM16.30", "£3", "₹3", "CHF 3"]],
    ],
)
def test_evidence_decides_the_order(text, conventions, value):
    assert find("date", text, **conventions)[-1][2:] == (value, None, None, None)


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "$3.00",
        "£3 or $4",
        "PEN 2.50",
        "04/25/2018 25/04/2018",
        "25.04.2018",
        "is when we sent you the invoice",
    ],
)
def test_without_evidence_two_readings_remain(rest):
    assert find("date", f"05/03/2018 {rest}")[0][2:5] == ("2018-03-05", "2018-05-03", "date_order")
    assert find("date-time", f"05/03/2018 9:00 {rest}")[0].rival == "2018-05-03T09:00:00"


def test_a_month_may_depend_on_the_language():
    assert find("date", "4 listopada 2026")[0][2:5] == ("2026-10-04", "2026-11-04", "languages")


@pytest.mark.parametrize(
    ("kind", "text", "conventions", "value", "reason"),
    [
        ("date", "25/04/2026", {"date_order": "MDY"}, "2026-04-25", "no date in the order MDY"),
        ("date", "Sent 2 May 2019, due 14 June", {}, "2019-06-14", "other dates"),
        ("date", "Sent 20 Dec 2019, due 5 January", {}, "2020-01-05", "other dates"),
        ("date", "Sent 5 Jan 2020 for 20 December", {}, "2019-12-20", "other dates"),
        ("date", "1 May 2001, 1 May 2011, 14 June", {}, f"{date.today().year}-06-14", "present day"),
        ("date", "05/03/2018 €3", {}, "2018-03-05", "euros"),
        ("time", "10:00 IST", {}, "10:00:00", "no single offset"),
    ],
)
def test_an_assumption_is_noted(kind, text, conventions, value, reason):
    last = find(kind, text, **conventions)[-1]
    assert last.value == value and reason in last.note


def test_unknown_names_are_refused():
    with pytest.raises(tokenloom.OptionError, match="xx") as error:
        Conventions(languages=["de", "xx"])
    assert error.value.option == "languages"
    with pytest.raises(ValueError, match="duration"):
        find("duration", "")
