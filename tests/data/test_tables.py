import gzip
import unicodedata

import numpy as np
import openpyxl
import polars as pl
import pytest
from helpers import fruit_frame
from numpy.testing import assert_allclose, assert_array_equal

from polytome import InputError, limits
from polytome.data import files
from polytome.data.files import read_table
from polytome.data.fingerprints import fingerprints
from polytome.data.frames import as_table
from polytome.data.options import ReadOptions
from polytome.inputs.recognition import infer_schema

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
    rows, expected = schema.read(table)[0], schema.read(as_table(FRAME))[0]
    assert_allclose(rows[0][:, :2], FRAME[["weight_g", "hue"]])
    assert_array_equal(fingerprints(rows), fingerprints(expected))
    kinds = sorted(column.kind for column in infer_schema(table).columns)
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
    with pytest.raises(InputError, match=r"Notes.*sheet="):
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
    with pytest.raises(InputError, match=r"Say which with .*encoding="):
        read_table(path)
    assert read_table(path, ReadOptions(encoding=encoding)).columns["name"][0] == word


def test_a_workbook_with_a_cell_far_below_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SHEET_ROWS", 100)
    book = openpyxl.Workbook()
    book.active["A900000"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="900,000 is past the limit"):
        read_table(tmp_path / "t.xlsx")


def test_an_accent_deep_in_the_file_still_sets_the_encoding(tmp_path):
    (tmp_path / "t.csv").write_bytes(
        ("a,b\n" + "1,x\n" * 100_000 + "2,Müller Côte\n").encode("cp1252")
    )
    assert read_table(tmp_path / "t.csv").columns["b"][-1] == "Müller Côte"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", BODY.encode(), "header_row="),
        ("t.csv", b"a,a\n1,2\n", "more than one column"),
        ("t.csv", ",".join(f"c{n}" for n in range(limits.COLUMNS + 1)).encode(), "limit"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:200], "Cannot read"),
        ("t.xlsx", b"a,b\n", "Cannot read"),
        ("t.parquet", b"a,b\n", "Cannot read"),
        ("t.numbers", b"", "not read"),
    ],
    ids=range(8),
)
def test_unusable_files_are_explained(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)
