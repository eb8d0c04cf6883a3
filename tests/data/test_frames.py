"""Frames, arrays and Parquet files, whose cells come typed."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from polytome import MLPClassifier
from polytome.data import cells
from polytome.data.files import read_table
from polytome.data.frames import as_table
from polytome.errors import InputError, LimitError


def values(table):
    return {name: column.to_list() for name, column in table.columns.items()}


@pytest.fixture(params=["pandas", "arrow", "parquet"])
def through(request, tmp_path):
    """The cells that a pandas column gives, by each of the ways in which it can arrive."""

    def through(column):
        frame = pd.DataFrame({"x": column})
        if request.param != "parquet":
            return as_table(frame if request.param == "pandas" else pa.table(frame)).columns["x"]
        frame.to_parquet(tmp_path / "t.parquet")
        return read_table(tmp_path / "t.parquet").columns["x"]

    return through


class Stream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


@pytest.mark.parametrize("form", [pa.table, pa.Table.to_reader, Stream])
def test_arrow_columns_keep_their_names(form):
    data = {"b": [1, None], "a": ["x", "y"]}
    table = as_table(form(pa.table(data)))
    assert (table.named, values(table), len(table)) == (True, data, 2)


@pytest.mark.parametrize("column", [pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]])])
def test_one_column_is_not_a_table(column):
    with pytest.raises(InputError, match="Expected a 2D array"):
        as_table(column)


def test_a_record_array_keeps_its_names():
    records = np.array([(1.5, "x")], [("b", float), ("a", "U1")])
    assert values(as_table(records)) == {"b": [1.5], "a": ["x"]}


@pytest.mark.parametrize("dtype", [float, int, bool, str, object, "datetime64[D]"])
def test_masked_cells_are_blank(dtype):
    X = np.ma.array(np.arange(4).reshape(2, 2).astype(dtype), mask=[[0, 1], [0, 0]])
    blanks = [column.is_null().to_list() for column in as_table(X).columns.values()]
    assert blanks == [[False, False], [True, False]]


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_a_sparse_matrix_is_read_within_a_limit(form):
    assert values(as_table(form(np.eye(2)))) == {"x0": [1, 0], "x1": [0, 1]}
    with pytest.raises(LimitError, match="sparse"):
        as_table(form((10**6, 10**4)))


def test_a_pipeline_may_encode_categories_itself():
    y = np.repeat(["a", "b", "c"], 30)
    model = make_pipeline(OneHotEncoder(), MLPClassifier((16,), folds=2, random_state=0))
    assert model.fit(y[:, None], y).score(y[:, None], y) == 1


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *(("Int64", 2**60 + 1), ("Float32", 1.5), ("boolean", True), ("string[python]", "a")),
        *(("str", "a"), ("int8[pyarrow]", 7), ("double[pyarrow]", 1.111), ("bool[pyarrow]", False)),
        ("date32[pyarrow]", datetime.date(2024, 8, 17)),
        ("duration[s][pyarrow]", datetime.timedelta(seconds=1983)),
        ("time64[us][pyarrow]", datetime.time(13, 42)),
        (pd.ArrowDtype(pa.decimal128(4, 3)), decimal.Decimal("1.111")),
    ],
)
def test_nullable_columns_keep_their_values_and_blanks(through, dtype, value):
    assert through(pd.array([value, None], dtype)).to_list() == [value, None]


@pytest.mark.parametrize("zone", ["+05:30", "Asia/Kolkata"])
def test_a_time_zone_gives_the_right_instant(through, zone):
    times = pd.to_datetime(["2024-08-17 05:30", None]).tz_localize(zone)
    assert through(times).to_list() == [datetime.datetime(2024, 8, 17, tzinfo=datetime.UTC), None]


def test_a_time_zone_may_lie_deep_in_an_unused_column(tmp_path):
    kind = pa.list_(pa.struct({"at": pa.timestamp("ms", "+05:30")}))
    pq.write_table(pa.table({"log": pa.array([[{"at": 0}]], kind), "x": [1]}), tmp_path / "t.pq")
    assert read_table(tmp_path / "t.pq").columns["x"].to_list() == [1]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "15min", "s", "ms"]
)
def test_a_period_is_its_start(through, frequency):
    periods = pd.PeriodIndex(["2024-08-17 13:42:07", "1965-02-01", None], freq=frequency)
    assert through(periods).to_list() == [*periods[:2].start_time, None]


@pytest.mark.parametrize("closed", ["left", "right", "both", "neither"])
def test_an_interval_is_a_category_spelled_as_in_a_csv(through, closed):
    intervals = pd.arrays.IntervalArray.from_tuples([(0.5, 2), None], closed=closed)
    column = through(intervals)
    assert (column.dtype, column.to_list()) == (pl.Categorical, [str(intervals[0]), None])


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table])
def test_categories_of_any_type_are_categories(form):
    frame = pd.DataFrame({"bin": pd.cut([1, 9], [0, 2]), "code": pd.Categorical([7, None])})
    table = as_table(form(frame))
    assert values(table) == {"bin": ["(0, 2]", None], "code": ["7", None]}
    assert {column.dtype for column in table.columns.values()} == {pl.Categorical()}


def test_pandas_types_are_read_by_a_program_without_pandas(tmp_path):
    frame = pd.DataFrame({"p": pd.PeriodIndex(["2024-08"], freq="M"), "i": pd.interval_range(0, 1)})
    frame.to_parquet(tmp_path / "t.parquet")
    code = (
        "import sys; sys.modules['pandas'] = None; from polytome.data.files import read_table; "
        "print(*(column[0] for column in read_table(sys.argv[1]).columns.values()))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "t.parquet"])
    assert output.strip() == b"2024-08-01 00:00:00 (0, 1]"


def test_a_pandas_index_is_not_the_last_column(tmp_path):
    pd.DataFrame({"x": [1, 2], "label": ["a", "b"]}, ["p", "q"]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").names[1:] == ["x", "label"]


def test_files_whose_types_differ_are_joined(tmp_path):
    parts = [
        {"a": [1], "b": [1.111], "c": pl.Series(["x"], dtype=pl.Categorical)},
        {"c": ["y"], "a": [2.5], "b": ["2,5"]},
        {"a": [None], "b": [None], "c": [None]},
    ]
    for number, part in enumerate(parts):
        pl.DataFrame(part).write_parquet(tmp_path / f"part-{number}.parquet")
    pl.DataFrame(parts[0]).clear().write_parquet(tmp_path / "part-9.parquet")
    columns = read_table(tmp_path).columns
    assert columns["a"].to_list() == [1, 2.5, None]
    assert cells.typed_numbers(columns["b"]).to_list() == [1.111, None, None]
    assert cells.as_text(columns["c"]).to_list() == ["x", "y", ""]


@pytest.mark.parametrize("given", [".", "table", "table/data"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_not_read_with_its_deleted_rows(tmp_path, log, kind, given):
    for path in (tmp_path / "table" / log, data := tmp_path / "table/data/part-0.parquet"):
        path.parent.mkdir(parents=True)
        path.touch()
    pl.DataFrame({"x": [1]}).write_parquet(data)
    with pytest.raises(InputError, match=f"{kind} table.*deleted"):
        read_table(tmp_path / given)
