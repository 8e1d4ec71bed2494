"""Tables, however they were saved."""

import pytest

from tightcut import InputError
from tightcut.instances.tables import csv_bytes, decimal_mark, find_table, number_text, unguarded


def rows(text):
    return list(find_table(text, lambda columns: {"a", "bc"} <= set(columns)).rows)


@pytest.mark.parametrize(
    "text",
    [
        "a,b_c\n1,2\n",
        "Report, May\n\nA;B C\r\n1;2\r\n;\r\n",
        "sep=;\na;bc;;\n1;2;;\n",
        '"a"\t"b.c"\r"1"\t"2"',
        "# a bc\n  1   2\n# the end",
        "| a | bc |\n|---|---:|\n| 1 | 2 |\n",
        "a|bc\n1|2\na|bc\n",
    ],
)
def test_spellings_of_one_table(text):
    assert [[cell for cell in cells if cell] for _, cells in rows(text)] == [["1", "2"]]


def test_rows_keep_their_lines_and_their_text():
    text = 'title\na,bc,d\n\n"x\ny",2,3\n#7,2,3\n# no row,2,3\n4\n'
    assert rows(text) == [(4, ["x\ny", "2", "3"]), (6, ["#7", "2", "3"]), (8, ["4", "", ""])]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?", "#WERT!", "#NV", "########"])
def test_a_spreadsheet_error_is_no_comment(cell):
    assert rows(f"a,bc\n{cell},2\n######\n#remark, more\n") == [(2, [cell, "2"])]


def test_written_names_stay_text_and_come_back():
    names = ["=1+1", "-x", "#a", "@b", "x;=1", "'plain", 'a,"b"']
    text = csv_bytes([("a", "bc"), *((name, -1) for name in names)]).decode()
    assert {"'=1+1,-1", "x;'=1,-1"} <= set(text.splitlines())
    assert [unguarded(cells[0]) for _, cells in rows(text)] == names


def test_no_header():
    assert find_table("1,2\n3,4", lambda columns: "a" in columns) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,bc\n1,2,5", "line 2: 3 cells under 2"),
        ('a,bc\n1,"2\n3,4\n', "line 2: a quote is not closed"),
        ('a,bc\n1,"2\n' + "3,4\n" * 50_000, "line 2: .* quote"),
    ],
    ids=["extra cell", "open quote", "open quote in a long file"],
)
def test_broken_rows(text, words):
    with pytest.raises(InputError, match=words):
        rows(text)


@pytest.mark.parametrize(
    ("cell", "delimiter", "mark", "text"),
    [
        ("1,5", ";", None, "1.5"),
        ("0,125", ",", None, "0.125"),
        ("1,234", ";", None, "1.234"),
        ("1,234", ";", ".", "1234"),
        ("1.234", ";", None, "1.234"),
        ("1.234", ",", None, "1.234"),
        ("1.234", ";", ",", "1234"),
        ("1.234,5", ";", None, "1234.5"),
        ("1,234.5", ",", None, "1234.5"),
        ("1.234.567", ";", None, "1234567"),
        ("1\u00a0234,5", ";", None, "1234.5"),
        ("1'234", ";", None, "1234"),
        ("1,5E+03", ";", None, "1.5E+03"),
        ("1,2,3", ";", None, "1,2,3"),
    ],
)
def test_numbers(cell, delimiter, mark, text):
    assert number_text(cell, delimiter, mark) == text


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ","), ("1.234", ";")])
def test_ambiguous_numbers(cell, delimiter):
    with pytest.raises(InputError, match="decimal or thousands; write 1234 or"):
        number_text(cell, delimiter, strict=True)


def test_the_decimal_mark():
    assert decimal_mark(["7", "1.234", "2,5", "01.02.2024"]) == ","
    assert decimal_mark(["1,234", "1,234,567"]) == "."
    assert decimal_mark(["1,234"]) is decimal_mark(["1,5", "1.5"]) is None
