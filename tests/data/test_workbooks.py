import datetime
import zipfile

import openpyxl
import polars as pl
import pytest
import xlwt

from polytome import limits
from polytome.data import cells, files
from polytome.data.files import read_table
from polytome.data.options import ReadOptions
from polytome.errors import InputError, LimitError

FORMATS = ["xlsx", "xls", "ods"]


def write_xlsx(path, rows, merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for top, bottom, left, right in merges:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)


def write_xls(path, rows, merges):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet", cell_overwrite_ok=True)
    for top, row in enumerate(rows):
        for left, cell in enumerate(row):
            sheet.write(top, left, cell)
    for merge in merges:
        sheet.merge(*merge)
    book.save(path)


def write_ods(path, rows, merges):
    spans = {
        (top, left): f'table:number-rows-spanned="{bottom - top + 1}" '
        f'table:number-columns-spanned="{right - left + 1}"'
        for top, bottom, left, right in merges
    }

    def cell(place, value):
        start = f"<table:table-cell {spans.get(place, '')} "
        if value is None:
            return start + "/>"
        if not isinstance(value, str):
            return start + f'office:value-type="float" office:value="{value}"/>'
        if value.startswith("="):
            return start + f'table:formula="of:{value}"/>'
        return start + f'office:value-type="string"><text:p>{value}</text:p></table:table-cell>'

    lines = ("".join(cell((r, c), v) for c, v in enumerate(row)) for r, row in enumerate(rows))
    body = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


@pytest.fixture
def read(tmp_path):
    def read(rows, kind="xlsx", merges=(), edits=(), **options):
        path = tmp_path / f"t.{kind}"
        {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}[kind](path, rows, merges)
        for old, new in edits:
            with zipfile.ZipFile(path) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            assert any(old in content for content in members.values())
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content.replace(old, new))
        return read_table(path, ReadOptions(**options))

    return read


def values(table):
    return {name: column.to_list() for name, column in table.columns.items()}


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("margin", [0, 2])
def test_merged_cells_are_filled_but_a_merged_title_is_no_header(read, kind, margin):
    rows = [
        ["Harvest"],
        ["label", "size", None],
        [None, "low", "high"],
        ["lime", 1, 2],
        [None, 3, None],
        ["lemon", 5, None],
        [None, None, None],
        *[[None, 7, 8]] * 6,
    ]
    merges = [(0, 0, 0, 2), (1, 2, 0, 0), (1, 1, 1, 2), (3, 4, 0, 0), (4, 4, 1, 2)]
    merges += [(5, 6, 0, 0), (5, 6, 1, 2)]
    rows = [[None]] * margin + [[None] * margin + row for row in rows]
    assert values(read(rows, kind, [[n + margin for n in merge] for merge in merges])) == {
        "label": ["lime", "lime", "lemon", "lemon", *[None] * 6],
        "low": [1, 3, 5, 5, *[7] * 6],
        "high": [2, 3, 5, 5, *[8] * 6],
    }


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("batch_cells", [3, 1000])
def test_numbers_never_go_through_text(read, monkeypatch, kind, batch_cells):
    monkeypatch.setattr(files, "_BATCH_CELLS", batch_cells)
    rows = [[1.111, 1.111, 7], [None, "2,5", 8], [3, 3, 7]] * 4
    table = read([["a", "b", "label"], *rows], kind, decimal="comma")
    assert table.columns["a"].to_list() == [1.111, None, 3] * 4
    assert cells.typed_numbers(table.columns["b"]).to_list() == [1.111, None, 3] * 4
    assert cells.as_text(table.columns["b"])[1] == "2,5"
    assert cells.as_text(table.columns["label"]).to_list() == ["7", "8", "7"] * 4


@pytest.mark.parametrize("kind", ["xlsx", "ods"])
def test_formulas_that_were_never_calculated_are_pointed_out(read, kind):
    table = read([["a", "b", "c"], [1, 2, "x"], [2, "=A3*2", "y"], [3, "=A4*2", "x"]], kind)
    assert values(table)["b"] == [2, None, None]
    assert "2 formulas with no stored value" in table.notes[0]
    assert "line 3, in column 2" in table.notes[0]


@pytest.mark.parametrize(
    ("edits", "expected", "noted"),
    [
        ([(b"<v />", b"<v>4</v>")], 4, False),
        ([(b"<v />", b"<v>0</v>"), (b'fullCalcOnLoad="1"', b"")], 0, False),
        ([(b"<v />", b"<v>0</v>")], None, True),
        ([(b'r="B2"', b'r="B2" t="str"')], None, False),
    ],
    ids=["stored", "a true zero", "XlsxWriter's placeholder", "empty text"],
)
def test_a_formula_gives_its_stored_value(read, edits, expected, noted):
    table = read([["a", "b", "c"], [2, "=A2*2", "x"]], edits=edits)
    assert (values(table)["b"], len(table.notes)) == ([expected], noted)


def test_times_escapes_and_errors(read):
    row = {
        "took": datetime.timedelta(minutes=33, seconds=3),
        "long": datetime.timedelta(hours=30),
        "at": datetime.time(13, 42, 7),
        "when": datetime.datetime(2024, 8, 17, 13, 42),
        "error": "#N/A",
        "label": "lime_x000D_",
    }
    table = read([list(row), list(row.values())], edits=[(b"#N/A", b"#SPILL!")])
    text = [cells.as_text(column).item() for column in table.columns.values()]
    assert text == ["0:33:03", "1 day, 6:00:00", "13:42:07", "2024-08-17 13:42:00", "", "lime"]


@pytest.mark.parametrize("total", [28, "=SUM(A3:A9)"])
def test_units_and_totals_are_left_out(read, total):
    rows = [["weight", "label"], ["g", None], *([n, "lime"] for n in range(1, 8)), [total, "Total"]]
    weights = read(rows).columns["weight"]
    assert (weights.dtype, weights.to_list()) == (pl.Int64, [1, 2, 3, 4, 5, 6, 7])


def test_a_workbook_is_known_by_its_content(tmp_path):
    write_xlsx(tmp_path / "t.xls", [["a", "b"], [1, "x"]], ())
    assert values(read_table(tmp_path / "t.xls")) == {"a": [1], "b": ["x"]}


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("limit", ["SHEET_ROWS", "WORKBOOK_BYTES"])
def test_the_limits_hold(read, monkeypatch, kind, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(LimitError):
        read([["a", "b"], *[[1, "x"]] * 5], kind)


def test_a_small_file_with_a_cell_in_the_far_corner_is_refused(read):
    with pytest.raises(InputError, match="limit"):
        read([["a", "b"], [1, "x"]], edits=[(b'r="B2"', b'r="XFD1048576"')])
