import pytest

from tokenloom_documents import DocumentError, read_document

PAGES = [
    (
        "<title>T</title><style>p{}</style><p>One <b>t</b>wo\n  three<script>x</script><p>4",
        "One two three\n\n4",
    ),
    ("<div>a<br>b</div><ul><li>c<li>d</ul>e<!-- no -->f", "a\nb\nc\nd\nef"),
    ("a<span hidden>b</span><div style='display: none'>c</div>d", "ad"),
    ("<p>1&nbsp;234,56 &euro;</p><p>&nbsp;</p>12<sup>50</sup>", "1\xa0234,56 €\n\n12 50"),
    ("<table><tr><th>A<th>B<th>C<tr><td><td>x<br>y<td><p>z</table>after", "A\tB\tC\n\tx y\tz\n\nafter"),
    ("<table><tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>d<td>e<td>f</table>", "a\tb\t\tc\n\td\te\tf"),
    (
        "<table><tr><td>Menu<td>Bill<table><tr><td>a<td>1<tr><td>b<td>2</table>Thanks</table>",
        "Menu\nBill\n\na\t1\nb\t2\n\nThanks",
    ),
    ("<table><caption>Bill</caption><form><tbody><tr><td>a<td>1</tbody></form></table>", "Bill\na\t1"),
    ("<pre>Green tea   3.50\nMilk<br>x</pre>", "Green tea\t3.50\nMilk\nx"),
    (
        "To <input value=Ada><select><option>a<option selected>b</select><input type=hidden value=c>",
        "To Ada b",
    ),
    ("<html><body>a</body></html><p>footer", "a\n\nfooter"),
    ("<font>" * 1500 + "deep", "deep"),
    ("", ""),
]


@pytest.mark.parametrize(("markup", "text"), PAGES, ids=range(len(PAGES)))
def test_text(markup, text):
    assert read_document(markup.encode(), name="a.html").text == text


@pytest.mark.parametrize(
    "data",
    [
        "<p>Café €".encode(),
        "<p>Café €".encode("utf-16"),
        "<meta charset=iso-8859-1><p>Café €".encode("cp1252"),
        "<meta charset=iso-8859-1><p>Café €".encode("utf-8-sig"),
        '<?xml version="1.0" encoding="iso-8859-15"?><html><p>Café €'.encode("iso-8859-15"),
    ],
)
def test_the_declared_charset(data):
    assert read_document(data, name="a.HTM").text == "Café €"


@pytest.mark.parametrize("opening", ["<div>", "<table><tr><td>"])
@pytest.mark.parametrize("depth", [600, 5000])
def test_deep_nesting_loses_nothing_in_silence(opening, depth):
    try:
        assert read_document(f"<html>{opening * depth}end".encode()).text == "end"
    except DocumentError as error:
        assert "nested too deeply" in str(error)
