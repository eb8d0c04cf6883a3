"""Where a text file's table starts and ends."""

import gzip
import io
import itertools
import json
import os
import sys
import tempfile
import threading
from pathlib import Path

import pandas as pd
import pytest

from polytome.data import cells, files
from polytome.data.files import read_batches, read_table
from polytome.data.options import ReadOptions
from polytome.data.paths import read_labelled
from polytome.errors import InputError

HEADER = "weight,hue,grower,label\n"
ROWS = [
    [f"{100 + 7 * n}.5", str(20 + n), "AB"[n % 2], ("lime", "lemon")[n // 5]] for n in range(10)
]
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = HEADER + BODY
WEIGHT, HUE = "1320.0", "245"


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


def rows_of(table):
    return [list(row) for row in zip(*map(cells.as_text, table.columns.values()), strict=True)]


@pytest.mark.parametrize(
    "content",
    [CLEAN + "170.5,3", CLEAN + "17", CLEAN + '170.5,30,"A', HEADER + "1,2,A,\n" + BODY + "1,2\n"],
)
def test_a_file_that_is_cut_short_is_refused(read, content):
    with pytest.raises(InputError, match="cut short"):
        read(content)


def test_a_file_that_is_cut_inside_a_letter_is_refused(read):
    with pytest.raises(InputError, match="cut short"):
        read((CLEAN + "1,2,Cô").encode()[:-1], encoding="utf-8")


@pytest.mark.parametrize(
    ("end", "noted"), [("1,2,A\n3,4\n", False), ("1,2,A\n3,4", True), ("3,4\n", True)]
)
def test_a_writer_may_omit_the_empty_cells_that_end_a_row(read, end, noted):
    table = read(CLEAN + end)
    assert rows_of(table)[-1] == ["3", "4", "", ""]
    assert len(table.notes) == noted


def test_the_last_line_needs_no_line_break(read):
    table = read(CLEAN.rstrip())
    assert (rows_of(table), table.notes) == (ROWS, ())


@pytest.mark.parametrize("batch_cells", [4, 12, 500_000])
@pytest.mark.parametrize(
    "end",
    [
        f"{WEIGHT},{HUE},,Total\n",
        f"{WEIGHT},24.5,Grand Total:,\n",
        f"\n{WEIGHT},{HUE},,\n",
        f"{WEIGHT},{HUE},,Yhteensä\n",
        f'"$1,320.00",{HUE},,TOTAL\n',
        f"Total,{HUE},,\n",
        f"{WEIGHT},{HUE},,Total\n132,24.5,,Average\n",
    ],
)
def test_totals_are_left_out_with_a_note(read, monkeypatch, end, batch_cells):
    monkeypatch.setattr(files, "_BATCH_CELLS", batch_cells)
    table = read(CLEAN + end)
    assert rows_of(table) == ROWS
    assert "sums up the rows above it" in table.notes[0]


def test_totals_are_found_with_decimal_commas(read):
    text = CLEAN.replace(",", ";").replace(".", ",")
    assert len(read(text + "1.320,0;;;Summe\n")) == len(ROWS)


@pytest.mark.parametrize(
    "content",
    [
        "id,size,eclipse\n1,0.5,Partial\n2,0.9,Annular\n3,1.0,Total\n",
        CLEAN.replace("lime", "Total") + "5,6,A,Total\n",
        CLEAN + f"{WEIGHT},30,A,lime\n",
        "a,b,label\n" + "0,0,x\n" * 9,
    ],
)
def test_data_that_resembles_totals_is_kept(read, content):
    table = read(content)
    assert (len(table), table.notes) == (content.count("\n") - 1, ())


def test_totals_that_do_not_add_up_are_pointed_out(read):
    table = read(CLEAN + "9000,9000,,Total\n")
    assert len(table) == 11
    assert "not the sums" in table.notes[0]


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("name", ["{}", "Car {}"])
@pytest.mark.parametrize("first", [0, 2], ids=["numbers", "only text"])
def test_row_names_from_r_are_an_index(read, separator, name, first):
    names, rows = HEADER.strip().split(",")[first:], [row[first:] for row in ROWS]
    lines = [names, *([name.format(n), *row] for n, row in enumerate(rows, 1))]
    table = read("".join(separator.join(f'"{cell}"' for cell in line) + "\n" for line in lines))
    assert table.names == ["Unnamed: 0", *names]
    assert [row[1:] for row in rows_of(table)] == rows
    assert "row names" in table.notes[0]


def test_a_missing_name_is_not_taken_for_row_names(read):
    with pytest.raises(InputError, match="4 cells, but the header has 3"):
        read("weight,hue,grower\n" + BODY)


@pytest.mark.parametrize("units", ["g,°,,", "[g],[deg],[-],[-]", "kg/m3,1/min,text,class", "%,,-,"])
@pytest.mark.parametrize("options", [{}, {"header_row": 1}])
def test_a_row_of_units_is_left_out_with_a_note(read, units, options):
    table = read(f"{HEADER}{units}\n{BODY}" * 2, **options)
    assert (table.names, rows_of(table)) == (HEADER.strip().split(","), ROWS * 2)
    assert "holds units" in table.notes[0]


@pytest.mark.parametrize(
    "first", ["n/a,?,,", "pending,,A,lime", "pending,,C,orange", "<5,<1,,", "inf,,,", "low,3,,"]
)
def test_a_first_row_with_odd_cells_is_not_taken_for_units(read, first):
    assert rows_of(read(f"{HEADER}{first}\n{BODY}"))[0] == first.split(",")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        *itertools.product(
            ["a,,c", ",b,c", "a,b,"], ["red,big,x{parity}", "r{n},b{n},x{n}", "{n}.5,big,x{parity}"]
        ),
        *itertools.product(["a,", ",b"], ["r{n},x{parity}", "{n}.5,x{parity}"]),
    ],
)
def test_a_header_may_have_an_empty_name(read, header, row):
    names = header.split(",")
    rows = [row.format(n=n, parity=n % 2).split(",") for n in range(6)]
    table = read("\n".join(map(",".join, [names, *rows])))
    assert table.names == [name or f"Unnamed: {place}" for place, name in enumerate(names)]
    assert rows_of(table) == rows


@pytest.mark.parametrize(
    ("title", "width"), [("Harvest", 2), ("Harvest,", 2), ("By:,Ann", 3), ("By:,Ann,", 3)]
)
def test_a_title_over_text_columns_is_not_the_header(read, title, width):
    names = ["colour", "size", "label"][:width]
    body = [[f"{name}{n % 2}" for name in names] for n in range(6)]
    table = read("\n".join([title, *map(",".join, [names, *body])]))
    assert (table.names, rows_of(table)) == (names, body)


def test_text_columns_with_no_header_are_refused(read):
    with pytest.raises(InputError, match="no row names every column"):
        read("red,big,x\nred,small,y\nblue,big,x\n")


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8", "utf-16-le"])
def test_a_byte_order_mark_is_no_part_of_a_name(read, encoding):
    table = read(('\ufeff"weight"' + CLEAN[6:]).encode(encoding) * 2, encoding=encoding)
    assert (table.names[0], rows_of(table)) == ("weight", ROWS * 2)


@pytest.mark.parametrize("name", ["t.jsonl", "t.ndjson.gz", "t.json"])
def test_json_lines_keep_their_types_and_every_key(read, monkeypatch, name):
    monkeypatch.setattr(files, "_BATCH_CELLS", 4)
    records = [{"a": 1.111, "size": {"w": 2}}, {"a": "1,5", "size": {"w": 3}}, {"late": True}]
    text = "\n".join(map(json.dumps, records)).encode()
    table = read(gzip.compress(text) if name.endswith("gz") else text, name, decimal="comma")
    assert table.names == ["a", "size.w", "late"]
    assert cells.typed_numbers(table.columns["a"]).to_list() == [1.111, None, None]
    assert table.columns["size.w"].to_list() == [2, 3, None]
    assert rows_of(table) == [["1.111", "2", ""], ["1,5", "3", ""], ["", "", "True"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"a": 1}\n{"a": ', "line 2.*cut short"), ('[{"a": 1}]', "not an object"), ("\n", "empty")],
)
def test_broken_json_is_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "t.jsonl")


def saved(kind):
    frame, file = pd.read_csv(io.StringIO(CLEAN)), io.BytesIO()
    if kind in ("xlsx", "parquet"):
        (frame.to_excel if kind == "xlsx" else frame.to_parquet)(file, index=False)
        return file.getvalue()
    text = (frame.to_json(orient="records", lines=True) if kind == "jsonl" else CLEAN).encode()
    return gzip.compress(text) if kind == "gz" else text


@pytest.mark.parametrize("kind", ["csv", "gz", "jsonl", "xlsx", "parquet"])
def test_standard_input_is_read_and_leaves_nothing_behind(monkeypatch, tmp_path, kind):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved(kind))))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (table,) = read_batches(Path("-"))
    assert (table.title, rows_of(table)) == ("standard input", ROWS)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Needs named pipes.")
def test_a_pipe_is_copied_privately_and_can_be_read_again(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    opened = {}
    for _ in range(2):
        assert rows_of(next(read_labelled([pipe], ReadOptions(), True, opened))) == ROWS
    assert opened[pipe].path.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="device"):
        read_table(os.devnull)
