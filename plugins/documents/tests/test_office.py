import datetime
import io
import zipfile

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tokenloom_documents import DocumentError, NeedsOcrError, limits, read_document


def rewritten(data, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    book.active.title = "Bill"
    for row in rows:
        book.active.append(row)
    return book


def test_word_in_order(saved):
    file = docx.Document()
    file.sections[0].header.paragraphs[0].text = "Acme"
    file.sections[0].footer.paragraphs[0].text = "IBAN 12"
    file.add_paragraph("Number:\t\t17\nDate")
    table = file.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Item"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Green\ntea"
    for row, text in enumerate(["Price", "3.50", "4.00"]):
        table.cell(row, 2).text = text
    file.add_paragraph("Thanks")
    assert read_document(saved(file)).text == (
        "Acme\n\nNumber:\t17\nDate\n\nItem\t\tPrice\nGreen tea\t\t3.50\n\t\t4.00\n\nThanks\n\nIBAN 12"
    )


def test_word_nested_table(saved):
    file = docx.Document()
    left, right = file.add_table(1, 2).rows[0].cells
    left.text = "Items"
    inner = right.add_table(2, 2)
    for cell, text in zip([*inner.rows[0].cells, *inner.rows[1].cells], "a1b2", strict=True):
        cell.text = text
    assert read_document(saved(file)).text == "Items\na\t1\nb\t2"


def test_word_controls_boxes_and_changes(saved):
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    markup = f"""<w:sdt {nsdecls("w")} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
      <w:sdtContent><w:p>
        <w:pPr><w:tabs><w:tab w:val="left" w:pos="99"/></w:tabs></w:pPr>
        <w:sdt><w:sdtContent><w:r><w:t xml:space="preserve">Due </w:t></w:r></w:sdtContent></w:sdt>
        <w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins><w:r><w:t>20</w:t></w:r></w:ins>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r><w:r><w:instrText>PAGE</w:instrText></w:r>
        <w:r><mc:AlternateContent>
          <mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent></w:r>
      </w:p></w:sdtContent></w:sdt>"""
    file = docx.Document()
    file.element.body.insert(0, parse_xml(markup))
    assert read_document(saved(file)).text == "Due 20\nBoxed"


def test_word_pictures_are_read_or_named(saved, receipt, without_ocr):
    file = docx.Document()
    file.add_picture(io.BytesIO(saved(receipt, "PNG")))
    with pytest.raises(NeedsOcrError):
        read_document(saved(file))
    file.add_paragraph("Hello")
    assert read_document(saved(file)).text == "Hello\n\n[Not read: image1.png]"


CELLS = [
    (0.1 + 0.2, "General", "0.3"),
    (1234.56 - 1234.5, "General", "0.06"),
    (1250, "#,##0", "1250"),
    (1.25, "0.000", "1.2500"),
    (-1.125, "General", "-1.1250"),
    (0.125, "General", "0.125"),
    (12.5, "#,##0.00", "12.50"),
    (12.3456, "0.00", "12.3456"),
    (-120, '"$"#,##0.00_);("$"#,##0.00)', "-120.00 $"),
    (5, "#,##0.00\\ [$€-407]", "5.00 €"),
    (5, "[$-407]0", "5"),
    (0.19, "0%", "19%"),
    (19, '0"%"', "19%"),
    (1067, "00000", "01067"),
    (1e-7, "General", "0.0000001"),
    (4000001123452, "General", "4000001123452"),
    (True, "General", "TRUE"),
    (datetime.date(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
    (datetime.datetime(2024, 2, 1, 9, 30), "dd/mm/yy hh:mm", "2024-02-01 09:30:00"),
    (datetime.time(9, 30), "hh:mm", "09:30:00"),
    (datetime.timedelta(hours=26, minutes=5), "[h]:mm", "26:05:00"),
    ("two\nlines", "General", "two lines"),
]


@pytest.mark.parametrize(("value", "number_format", "text"), CELLS)
def test_excel_cells(saved, value, number_format, text):
    book = workbook([value])
    book.active["A1"].number_format = number_format
    assert read_document(saved(book)).text == f"Sheet: Bill\n{text}"


def test_excel_sheets_and_columns(saved):
    book = workbook(["Tea", None, 3], [], [], [None, "Sum", 7])
    book.create_sheet("Notes")["A1"] = "Paid"
    data = rewritten(saved(book), b'ref="A1:C4"', b'ref="A1:A1"')
    assert read_document(data).text == "Sheet: Bill\nTea\t\t3\n\n\tSum\t7\n\nSheet: Notes\nPaid"


def test_excel_formulas(saved):
    data = saved(workbook([2, "=A1*2", "=A1*3"]))
    data = rewritten(data, b"<f>A1*2</f>", b"<f>A1*2</f><v>4</v>")
    assert read_document(data).text == "Sheet: Bill\n2\t4\t#UNCALCULATED"


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_CHARACTERS", "MAX_UNPACKED_BYTES", "MAX_MARKUP_BYTES"])
def test_excel_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(DocumentError, match=r"^a\.xlsx: .*limit of 20 "):
        read_document(saved(workbook(range(30))), name="a.xlsx")


def test_broken_files(saved):
    with pytest.raises(DocumentError, match=r"^a\.docx: the Word file is broken"):
        read_document(saved(docx.Document())[:2000], name="a.docx")
    with pytest.raises(DocumentError, match=r"^a\.xlsx: the Excel file is broken"):
        read_document(rewritten(saved(workbook([1])), b"</sheetData>", b""), name="a.xlsx")


def test_excel_formatting_far_below_the_data(saved):
    book = workbook(["Tea"])
    book.active["A1048576"].number_format = "0.00"
    assert read_document(saved(book)).text == "Sheet: Bill\nTea"
