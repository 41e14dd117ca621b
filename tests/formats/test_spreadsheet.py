import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pi_mmdet import InputError
from pi_mmdet.io.spreadsheet import csv_text, parse_table

CLEAN = "item,voter,label\n007,Zo\u00eb,LS\nb,Al,\nc,Al,DS\n"
ROWS = [["007", "Zo\u00eb", "LS"], ["b", "Al", ""], ["c", "Al", "DS"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " ; ").replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Votes,,\nExported:,today,\n,,\n" + CLEAN.replace("\nb", "\n,,\n\nb") + ",,\n\x1a",
        "Votes, by voter\n" + CLEAN.replace(",", ";"),
        "".join(f"{index},{line},,\n" for index, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
        CLEAN.replace("007", '="007"').replace("b,Al,", "item,voter,label\nb,Al"),
    ],
)
def test_tables_as_people_save_them(text, encoding):
    table = parse_table(text.encode(encoding), "t")
    assert (list(table), table.to_numpy().tolist()) == (["item", "voter", "label"], ROWS)


def test_a_merged_cell_applies_to_all_its_rows(tmp_path):
    book = openpyxl.Workbook()
    rows = [
        ["People"],
        ["image", "label_id", "age"],
        ["a.jpg", 1, "adult"],
        [None, 2],
        [None, 3, "child"],
        ["b.jpg", 1],
    ]
    for row in rows:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A5", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "merged.xlsx")
    found = parse_table((tmp_path / "merged.xlsx").read_bytes(), "t").to_numpy().tolist()
    assert found == [["a.jpg", "1", "adult"], ["a.jpg", "2", "adult"], ["a.jpg", "3", "child"], ["b.jpg", "1", ""]]


def test_the_index_is_the_line_in_the_file():
    assert parse_table(b'Title\n\na,b\n1,"two\nlines"\n\n3,4\n', "t").index.tolist() == [4, 7]


def test_a_workbooks_table_is_found_and_its_formulas_are_not_run():
    rows = [["Title"], [], ["image", "id", "wet"], ["a", 12.0, True], ["b", 2**60, "=1+1"]]
    table = parse_table(workbook(notes=[["Read me"]], data=rows), "t")
    assert table.to_dict("index") == {
        4: {"image": "a", "id": "12", "wet": "true"},
        5: {"image": "b", "id": "1.15292150460685E+18", "wet": ""},
    }
    with pytest.raises(InputError, match="sheets train, val"):
        parse_table(workbook(train=rows, val=rows), "t")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,a\n1,2\n", "two columns are named 'a'"),
        (b'a,b\n1,"2\n3,4\n5,6\n', "line 2: a quote is never closed"),
        (b"a,,c\n1,2,3\n", "column 2 has values and no name"),
        (b"\xd0\xcf\x11\xe0\xa1", "Save it as xlsx"),
        (b"\x89PNG\0\0\0\1", "is not text"),
        (b",,\n\n", "is empty"),
    ],
)
def test_unclear_tables_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        parse_table(data, "t")


def test_written_text_cannot_run_as_a_formula():
    frame = pd.DataFrame({"=a": ["=1+1", "@x", "-LS", -0.5, None], "b": [-1 / 3, np.nan, 1e-300, 2, 3]})
    assert csv_text(frame) == "'=a,b\n'=1+1,-0.3333333333333333\n'@x,\n'-LS,1e-300\n-0.5,2.0\n,3.0\n"


cell = st.text("ab=+-@'\",;\t\r\n|\u00e9 1", max_size=6).map(str.strip)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(cell, cell, st.floats(allow_nan=False)), min_size=1, max_size=4))
def test_what_is_written_reads_back(rows):
    table = parse_table(csv_text(pd.DataFrame(rows, columns=["one", "two", "value"])).encode(), "t")
    assert [(one, two, float(value)) for one, two, value in table.to_numpy()] == rows
