import datetime
import gzip
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from helpers import fruit_frame
from numpy.testing import assert_allclose, assert_array_equal

from polytome import InputError, limits
from polytome.data import files
from polytome.data.column_types import infer_schema, is_row_id
from polytome.data.files import read_table
from polytome.data.fingerprints import row_fingerprints
from polytome.data.options import ReadOptions
from polytome.data.schema import BLANK, OTHER
from polytome.data.table import as_table

FRAME = fruit_frame(40, seed=1)
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "european": FRAME.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=",").encode(),
    "bars": FRAME.to_csv(index=False, sep="|").encode(),
    "all quoted": FRAME.to_csv(index=False, quoting=1).encode(),
    "spaces": CLEAN.replace(",", ", ").encode(),
    "title": f"Harvest report, March\n\n{CLEAN}".encode(),
    "padded title": f"Harvest,,,,\nBy:,Line 2,,,\n,,,,\n{CLEAN}".encode(),
    "separator line": f"sep=,\n{CLEAN}".encode(),
    "empty rows": f"{HEADER}\n\n{BODY},,,,\n   \n".encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "index": FRAME.to_csv().encode(),
    "header case": f"Weight G , HUE,Grower,ripe,Label\n{BODY}".encode(),
    "repeated header": f"{CLEAN}{HEADER}\n".encode(),
    "missing marks": FRAME.to_csv(index=False, na_rep="n/a").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "other truth words": CLEAN.replace("True", "YES").replace("False", "no").encode(),
    "padding with NUL": CLEAN.replace("Côte", "Côte\0").encode(),
    "reversed": FRAME.iloc[:, ::-1].to_csv(index=False).encode(),
}


def assert_reads_as_clean(table):
    schema = infer_schema(as_table(FRAME))
    rows, expected = schema.read(table), schema.read(as_table(FRAME))
    assert_allclose(rows.numbers[:, :2], FRAME[["weight_g", "hue"]])
    assert_array_equal(row_fingerprints(rows), row_fingerprints(expected))
    ids = [name for name in table.columns if is_row_id(table, name)]
    kinds = sorted(column.kind for column in infer_schema(table, ids).columns)
    assert kinds == ["boolean", "category", "category", "number", "number"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_reads_as_a_clean_one(variant, tmp_path):
    (tmp_path / "t.csv").write_bytes(VARIANTS[variant])
    assert_reads_as_clean(read_table(tmp_path / "t.csv"))


def test_gzip_parquet_and_frames_read_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BATCH_CELLS", 20)
    (tmp_path / "t.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "t[1].parquet")
    for name in ("t.CSV.gz", "t[1].parquet"):
        assert_reads_as_clean(table := read_table(tmp_path / name))
        assert table.rows.tolist() == list(range(1, 41))
    for X in (
        frame,
        FRAME.convert_dtypes(),
        FRAME.astype({"grower": "category"}),
        FRAME.to_numpy(),
    ):
        assert_reads_as_clean(as_table(X))


def test_a_workbook_needs_a_sheet_named_only_when_several_hold_data(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (["Harvest"], [], list(FRAME), *FRAME.replace({np.nan: None}).to_numpy().tolist()):
        book.active.append(row)
    notes = book.create_sheet("Notes")
    book.save(path)
    assert_reads_as_clean(read_table(path))
    notes.append(["hello"])
    book.save(path)
    with pytest.raises(InputError, match=r"Notes.*--sheet"):
        read_table(path)
    assert_reads_as_clean(read_table(path, ReadOptions(sheet="Sheet")))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(
            ("cp1252", w)
            for w in (
                "café",
                "°C µm",
                "£5 €6",
                "città perché",
                "Tromsø blåbær",
                "Müller Peña",
                "m²",
            )
        ),
        *(("cp1250", w) for w in ("Łódź Kraków żółty", "jabłko", "Plzeň řepa", "Győr szőlő")),
        *(("cp1251", "лимон да нет"), ("cp1253", "λεμόνι μήλο"), ("cp1254", "kayısı")),
        *(("cp932", "レモン 重さ"), ("gb18030", "柠檬 橘子 重量"), ("cp949", "레몬 무게")),
        *(("cp950", "檸檬 橘子 重量"), ("mac_roman", "größe Äpfel süß"), ("utf-8", "°C ± Šárka")),
    ],
)
def test_legacy_encodings_are_detected(encoding, words, tmp_path):
    text = "size,name\n" + "".join(f"1.5,{word}\n" for word in words.split())
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t.csv").columns["name"].to_list() == words.split()


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1250", "Gdańsk"), ("cp1254", "İstanbul şeftali çilek ağaç")]
)
def test_an_encoding_that_could_be_either_is_refused(encoding, word, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(f"size,name\n1,{word}\n".encode(encoding))
    with pytest.raises(InputError, match="Say which with --encoding"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding=encoding)).columns["name"][0] == word


def test_a_workbook_with_a_cell_far_below_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SHEET_ROWS", 100)
    book = openpyxl.Workbook()
    book.active["A900000"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="101 is past the limit"):
        read_table(tmp_path / "t.xlsx")


def test_an_accent_deep_in_the_file_still_sets_the_encoding(tmp_path):
    (tmp_path / "t.csv").write_bytes(
        ("a,b\n" + "1,x\n" * 100_000 + "2,Müller Côte\n").encode("cp1252")
    )
    assert read_table(tmp_path / "t.csv").columns["b"][-1] == "Müller Côte"


def column_of(cells, tmp_path, **options):
    (tmp_path / "t.csv").write_text("x;y\n" + "".join(f"{cell};a\n" for cell in cells))
    table = read_table(tmp_path / "t.csv", ReadOptions(**options))
    schema = infer_schema(table)
    return schema.columns[0], schema.read(table)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234.5", "2"], {}, [1234.5, 2]),
        (["1.234,5", "2.000"], {}, [1234.5, 2000]),
        (["1 234,5", "−2"], {}, [1234.5, -2]),
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "5"], {"decimal": "point"}, [1234, 5]),
        (["1.234", "5"], {"decimal": "comma"}, [1234, 5]),
        (["$1,200.50", "($3.00)"], {}, [1200.5, -3]),
        (["12.5%", "50 %"], {}, [0.125, 0.5]),
        (["1e3", "?", "2"], {}, [1000, np.nan, 2]),
        (["1", "-999", "2"], {"missing": ("-999",)}, [1, np.nan, 2]),
        ([f"{n} kg" for n in range(12)], {}, range(12)),
        (["1970-01-02", "1970-01-03T12:00:00"], {}, [1, 2.5]),
        (["02/01/1970", "31/01/70"], {}, [1, 30]),
        (["01/02/1970", "01/31/1970"], {}, [1, 30]),
        (["01/02/1970", "01/03/1970"], {"date_order": "dmy"}, [31, 59]),
        (["2 Jan 1970", "February 1, 1970"], {}, [1, 31]),
    ],
)
def test_cells_give_the_right_value(cells, options, expected, tmp_path):
    assert_allclose(column_of(cells, tmp_path, **options)[1].numbers[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "5"], "row 1.*--decimal"),
        (["5", "1.234"], "row 2.*--decimal"),
        (["01/02/2024", "03/04/2024"], "--date-order"),
        (["1", "2", "about 3", "4"], "row 3, column 'x': 'about 3'.*--categorical"),
        (["1", "inf", "2"], "row 2.*finite"),
        (["1", "2;3", "4"], "row 2 has 3 cells"),
        (["1", '"2', "4"], "stray quote"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_by_name(cells, message, tmp_path):
    with pytest.raises(InputError, match=message):
        column_of(cells, tmp_path)


@pytest.mark.parametrize("cells", [["2", "4", "more"] * 9, ["01234", "90210"] * 9])
def test_levels_and_codes_are_categories(cells, tmp_path):
    assert column_of(cells, tmp_path)[0].vocabulary == tuple(sorted(set(cells)))


def test_none_is_a_value_beside_blanks_and_unseen_values_share_a_slot():
    schema = infer_schema(as_table(pd.DataFrame({"x": ["None", "", "7", "a"] * 3})))
    codes = schema.read(as_table(pd.DataFrame({"x": ["None", None, "N/A", 7.0, "new"]}))).codes
    assert codes[:, 0].tolist() == [3, BLANK, BLANK, 2, OTHER]


def test_typed_dates_equal_dates_in_text():
    schema = infer_schema(
        as_table(pl.DataFrame({"x": [datetime.date(1970, 1, d) for d in (2, 3)]}))
    )
    for X in (
        pd.DataFrame({"x": ["1970-01-05"]}),
        pd.DataFrame({"x": pd.to_datetime(["1970-01-05"])}),
    ):
        assert schema.read(as_table(X)).numbers.item() == 4


def test_names_that_differ_only_by_case_are_separate_columns():
    schema = infer_schema(as_table(pd.DataFrame({"Skew": [1, 2], "skew": [3, 4]})))
    assert schema.read(as_table(pd.DataFrame({"skew": [5], "Skew": [6]}))).numbers.tolist() == [
        [6, 5]
    ]
    with pytest.raises(InputError, match="lacks 'Skew'"):
        schema.read(as_table(pd.DataFrame({"skew": [5]})))


def test_ids_are_told_from_sorted_measurements(random):
    columns = {
        "counter": random.permutation(100) + 500,
        "sample_id": np.arange(100) * 37,
        "area": np.arange(100) * 37,
    }
    table = as_table(pd.DataFrame(columns))
    assert [is_row_id(table, name) for name in columns] == [True, True, False]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", BODY.encode(), "--header-row"),
        ("t.csv", b"a,a\n1,2\n", "more than one column"),
        ("t.csv", ",".join(f"c{n}" for n in range(limits.COLUMNS + 1)).encode(), "limit"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:200], "Cannot read"),
        ("t.xlsx", b"a,b\n", "Cannot read"),
        ("t.parquet", b"a,b\n", "Cannot read"),
        ("t.xls", b"", "not read"),
    ],
    ids=range(8),
)
def test_unusable_files_are_explained(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)
