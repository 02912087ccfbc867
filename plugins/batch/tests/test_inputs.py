import datetime
import io
import json
import logging
import sys
from pathlib import Path

import openpyxl
import pytest

import tokenloom
from tokenloom_batch import Reading, progress, run_job, run_task


class Echo:
    """Another kind of job, whose record is its row."""

    reading = Reading("text", ("text",))

    def settings(self, registry):
        return {"task": "echo"}

    def files(self, registry):
        return []

    def start(self, model):
        return lambda rows: (row if isinstance(row, tokenloom.Error) else {"got": row} for row in rows)


@pytest.fixture
def read(desk, monkeypatch):
    """Writes files, and gives the records for them or for the named inputs."""
    monkeypatch.chdir(desk.folder)

    def run(files, *inputs, **options):
        for name, data in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
        desk.summary = run_task(Echo(), inputs or list(files), desk.output, desk.model(), **options)
        return desk.read()

    return run


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.csv", 'id,text\n1,"é, ""b""\nc"\n2,\n', {}),
        ("a.CSV", '\ufeff\r\n id ;text;\r\n1;"é, ""b""\nc";\r\n;;\r\n2\r\n', {}),
        ("a.csv", 'id, text\n1, "é, ""b""\nc"\n2, ', {}),
        ("a.tsv", 'id\ttext\r1\t"é, ""b""\nc"\r2\t\r', {}),
        ("a.tsv", 'sep=;\nid;text\n1;"é, ""b""\nc"\n2;\n', {}),
        ("a.csv", 'Notes, all\nid,text\n1,"é, ""b""\nc"\n2,\n', {"header_line": 2}),
        ("a.csv", 'id,text\n1,"é, ""b""\nc"\n2,\n'.encode("cp1252"), {"encoding": "cp1252"}),
        ("a.txt", 'id:text\n1:"é, ""b""\nc"\n2:\n', {"input_format": "csv", "delimiter": ":"}),
        ("a.txt", '{"id": "1", "text": "é, \\"b\\"\\nc"}\n{"id": "2", "text": ""}', {}),
    ],
)
def test_tables_as_people_save_them(read, name, data, options):
    records = read({name: data}, **options)
    assert [record["got"] for record in records] == [
        {"id": "1", "text": 'é, "b"\nc'},
        {"id": "2", "text": ""},
    ]
    assert "file" not in records[0]


def test_a_header_in_capitals_and_a_table_without_quoting(read):
    (record,) = read({"a.tsv": 'ID\tText\n7\t"Hi," she said\n'}, quotes=False)
    assert (record["id"], record["got"]["text"]) == ("7", '"Hi," she said')


def test_a_bad_row_of_a_table_spoils_only_itself(read):
    records = read({"a.csv": b'id,text\n1,"two\nlines"\n2,one,more\n3,caf\xe9\n4,fine\n'})
    assert [record["line"] for record in records] == [2, 4, 5, 6]
    assert "more cells" in records[1]["error"]
    assert "--encoding" in records[2]["error"]
    assert records[3]["got"] == {"id": "4", "text": "fine"}


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ("id,texts\n1,a\n", {}, "a.csv, line 1: unknown column 'text' .did you mean 'texts'"),
        ("Report\ntext\na\n", {}, "--header-line"),
        ("text,text\na,b\n", {}, "two columns named 'text'"),
        ('id,text\n1,a\n2,"open\n3,b\n', {}, "a.csv, line 3: the row cannot be read"),
        ("id,text\n".encode("utf-16"), {}, "not UTF-8"),
        ("id,text\n", {"encoding": "utf-16"}, "not in the encoding"),
        ("id,text\n", {"encoding": "hex"}, "unknown text encoding"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_whole(desk, read, data, options, cause):
    with pytest.raises(tokenloom.OptionError, match=cause):
        read({"a.csv": data}, **options)
    assert desk.names() == ["a.csv"]


def test_folders_files_and_stdin_make_one_job(desk, read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b'{"text": "piped"}')))
    files = {"d/b.txt": "\ufeffb\r\n", "d/a/c.csv": "text\nc\n", "d/.hidden": "", "d/z.bin": b"\x89\0"}
    records = read({**files, "mail.eml": "{ hi }"}, "d", "-", "mail.eml")
    assert [(each["file"], each["line"], each.get("got")) for each in records] == [
        ("d/a/c.csv", 2, {"text": "c"}),
        ("d/b.txt", 1, {"text": "b"}),
        ("d/z.bin", 1, None),
        ("-", 1, {"text": "piped"}),
        ("mail.eml", 1, {"text": "{ hi }"}),
    ]
    assert desk.summary.first_error.startswith("d/z.bin: the file is not UTF-8 text")
    assert desk.names() == ["d", "mail.eml", "out.jsonl"]


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_documents_are_read_or_refused_by_name_and_clutter_is_skipped(read):
    files = {
        "d/a.html": "<p>Caf&eacute;</p>",
        "d/b.eml": "Content-Transfer-Encoding: quoted-printable\n\nCaf=C3=A9",
        "d/c.csv": workbook(Bill=[["Total", 7]]),
        "d/d.txt": r"{\rtf1 hi}",
        "d/e.xlsx": workbook(Rows=[["text"], ["a"]])[:-40],
    }
    clutter = ["Desktop.ini", "Thumbs.db", "a.txt~", "~$a.docx", "a.bak", "__MACOSX/a.txt"]
    *good, rich, torn = read(files | {f"d/{name}": "clutter" for name in clutter}, "d")
    assert [each["got"]["text"] for each in good] == ["Café", "Café", "Sheet: Bill\nTotal\t7"]
    assert "d/d.txt: it is RTF" in rich["error"] and "d/e.xlsx: the Excel file is broken" in torn["error"]
    markup, named = read({}, "d/a.html", "d/a.bak", input_format="text", overwrite=True)
    assert (markup["got"]["text"], named["got"]["text"]) == (files["d/a.html"], "clutter")


def test_a_document_may_come_through_stdin(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(workbook(Bill=[["Total"]]))))
    assert read({}, "-")[0]["got"] == {"text": "Sheet: Bill\nTotal"}


def test_a_workbook_with_the_column_is_a_table(read, caplog):
    rows = [["ID", "Text", "due"], [7, "two\nlines", datetime.date(2026, 3, 4)], [], [8.5, "b"]]
    first, second, more = read(
        {"a.xlsx": workbook(May=rows, Empty=[], June=[["text"], ["c"]], Notes=[["x"]])}
    )
    assert (first["line"], first["id"], first["got"]["text"], first["got"]["due"]) == (
        2,
        "7",
        "two\nlines",
        "2026-03-04",
    )
    assert (second["line"], second["id"], more["file"], more["got"]) == (
        4,
        "8.5",
        "a.xlsx#June",
        {"text": "c"},
    )
    assert len(caplog.messages) == 1 and "the sheet Notes is skipped" in caplog.text


@pytest.mark.parametrize("name", ["a.txt", "a.xlsx"])
def test_a_header_under_a_title_is_pointed_out(read, caplog, name):
    data = workbook(A=[["May"], ["id", "text"], [1, "a"]]) if name == "a.xlsx" else "May\nid\ttext\n1\ta"
    assert read({name: data})[0]["line"] == 1
    assert f"{name} is read as one text; --header-line 2" in caplog.text
    assert read({}, name, header_line=2, overwrite=True)[0]["got"] == {"id": "1", "text": "a"}


@pytest.mark.parametrize(
    ("name", "data", "texts"),
    [
        ("a.txt", "id\tText\r\n1\ta, b\r\n2\tc\r\n", ["a, b", "c"]),
        ("a.txt", "id;text\n1;a\n2;b", ["a", "b"]),
        ("a.txt", "Pos\tText\nThanks\nBye", ["Pos\tText\nThanks\nBye"]),
        ("a.csv", 'text\nSumme 84,20\n"a, b"\nc, d; e\n', ["Summe 84,20", "a, b", "c, d; e"]),
        ("a.jsonl", '{"Text": "a"}\n{"TEXT": "b", "text": "c"}', ["a", "c"]),
    ],
)
def test_tables_that_do_not_look_like_one(read, name, data, texts):
    assert [record["got"]["text"] for record in read({name: data})] == texts


def test_an_encoding_leaves_utf8_files_whole(read):
    texts = {"txt": "Café", "csv": "text\nCafé", "jsonl": '{"text": "Café"}', "html": "<p>Café"}
    codecs = ("cp1252", "utf-8", "utf-8-sig")
    files = {f"d/{codec}.{suffix}": text.encode(codec) for suffix, text in texts.items() for codec in codecs}
    files["d/odd.txt"] = "Ã©¤¦§\x07 ĳ🙂ǅ".encode()
    found = [record["got"]["text"] for record in read(files, "d", encoding="cp1252")]
    assert sorted(found) == ["Café"] * 12 + [files["d/odd.txt"].decode()]


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.xlsx"])
def test_json_lines_never_go_under_a_tables_name(desk, name):
    desk.output = desk.folder / name
    with pytest.raises(tokenloom.OptionError, match=r"name the output out\.jsonl"):
        desk.run([{"prompt": "a"}])
    assert desk.names() == ["in.jsonl"]


@pytest.mark.parametrize(("shown", "lines"), [(None, 2), (False, 0)])
def test_progress_shows_as_lines_off_a_terminal(read, monkeypatch, capsys, shown, lines):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    read({"a.csv": "text\na\nb"}, progress=shown)
    starts = [line[:22] for line in capsys.readouterr().err.splitlines()]
    assert starts == ["tokenloom: 1 of 2 rows", "tokenloom: 2 of 2 rows"][:lines]


def test_an_edited_file_is_not_a_dropped_row(desk, read):
    read({"d/a.txt": "a", "d/b.txt": "b"}, "d")
    assert len(read({"d/a.txt": "A", "d/b.txt": "B"}, "d", update=True)) == 2
    with pytest.raises(tokenloom.OptionError, match="drop 2 of the 2"):
        read({"e/a.txt": "c", "e/b.txt": "d"}, "e", update=True)


def test_an_update_runs_only_a_folders_new_files(desk, read):
    read({"d/b.txt": "b", "d/c.txt": "c"}, "d")
    Path("d/c.txt").rename("d/e.txt")
    with pytest.raises(tokenloom.OptionError, match=r"changed at d/e\.txt"):
        read({}, "d")
    records = read({"d/a.txt": "a"}, "d", update=True)
    assert [record["file"] for record in records] == ["d/a.txt", "d/b.txt", "d/e.txt"]
    assert desk.summary.reused == 2
    assert read({}, "./d/") == records


def test_no_output_goes_into_an_input_folder(read):
    with pytest.raises(tokenloom.OptionError, match="outside the folder"):
        read({"a.txt": "a"}, ".")
    with pytest.raises(tokenloom.OptionError, match="which the job reads"):
        read({}, "a.txt", also_writes=["a.txt"])


def test_batch_takes_a_text_as_its_prompt_and_cells_as_settings(desk):
    (desk.folder / "a.txt").write_text("one")
    (desk.folder / "b.csv").write_text("prompt,max_tokens\none,\none,1\n")
    inputs = [desk.folder / "a.txt", desk.folder / "b.csv"]
    run_job(inputs, desk.output, desk.model(), max_tokens=3, ignore_eos=True)
    text, empty, short = desk.read()
    assert text["tokens"] == empty["tokens"]
    assert (len(text["tokens"]), len(short["tokens"])) == (3, 1)


def test_doubtful_rows_are_named_once_and_events_come_only_when_asked(desk, caplog):
    rows = [{"prompt": str(number)} for number in range(7)]
    options = {"grammar": {"type": "boolean"}, "confidence_threshold": 1, "max_tokens": 9}
    with caplog.at_level(logging.WARNING):
        records = desk.run(rows, **options)
    assert caplog.messages == []
    assert [(record["doubtful"], "events" in record) for record in records] == [([""], False)] * 7
    assert "7 with doubtful values (line 1; line 2; line 3; line 4; line 5; ...)" in str(desk.summary)
    assert desk.fresh(**options, logprobs=0)[0]["events"]


def test_a_row_cannot_give_a_search_a_file(desk):
    class Guided(tokenloom.Search):
        rubric: Path

    class Plugin:
        tokenloom_searches = tokenloom.hookimpl(lambda self: {"guided": Guided})

    registry = tokenloom.Registry.discover()
    registry.register(Plugin(), "guided")
    model = desk.model(registry=registry)
    (record,) = desk.run(
        [json.dumps({"prompt": "a", "settings": {"search": "guided:rubric.txt"}})], model=model
    )
    assert "only the operator" in record["error"]


@pytest.mark.parametrize("name", ["search", "Search", "prediction"])
def test_a_column_with_a_usual_name_is_data(desk, name):
    (record,) = desk.run([json.dumps({"prompt": "a", name: "red shoes"})])
    assert "error" not in record
    (record,) = desk.fresh(keep=name)
    assert (record["row"], "error" in record) == ({name: "red shoes"}, False)
