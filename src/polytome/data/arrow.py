"""Arrow's columns as Polars' series, including the types that Polars refuses or misreads."""

import json
import re
import uuid
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from polytome.data import cells

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def _readable(kind: pa.DataType) -> pa.DataType:
    """The same values in a type that Polars takes. It knows no time zone such as +05:30."""
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal(kind) and kind.bit_width > 128:
        return pa.float64()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_readable(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_readable(kind.key_type), _readable(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_readable(kind.value_type))
    return kind


def _period_starts(ordinals: pa.ChunkedArray, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. It need not be installed where its file is read."""
    counted = pl.Series(ordinals)
    steps = counted.fill_null(0).to_numpy()
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in _MONTHS_IN:
        # A fiscal year is numbered by the year in which it ends.
        early = 11 - _MONTHS.index(end or "DEC")
        starts = (steps * _MONTHS_IN[unit] - early).astype("datetime64[M]")
    elif unit == "W":
        # Week 1 of those that end on a Sunday starts on 29 December 1969.
        starts = (steps * 7 - 10 + _WEEKDAYS.index(end or "SUN")).astype("datetime64[D]")
    elif unit == "B":
        starts = np.busday_offset(np.zeros(len(steps), "datetime64[D]"), steps)
    else:
        starts = steps.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")
    return pl.Series(starts.astype("datetime64[us]")).set(counted.is_null(), None)


def _intervals(ends: pa.ChunkedArray, closed: str) -> pl.Series:
    """Spelled as pandas does, so that a frame, its CSV and its Parquet hold the same category."""
    opening, closing = "[" if closed in ("left", "both") else "(", ")]"[closed in ("right", "both")]
    text = (e and f"{opening}{e['left']}, {e['right']}{closing}" for e in ends.to_pylist())
    return cells.text_series(text).cast(pl.Categorical)


def arrow_series(values: pa.Array | pa.ChunkedArray, metadata: Any = None) -> pl.Series:
    """`metadata` is the field's, which names an extension type that no library has registered."""
    values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    kind, metadata = values.type, metadata or {}
    if pa.types.is_dictionary(kind):
        parts = (
            cells.as_written(arrow_series(chunk.dictionary)).gather(pl.Series(chunk.indices))
            for chunk in values.chunks
        )
        return pl.concat([pl.Series(dtype=pl.String), *parts]).cast(pl.Categorical)
    extension = metadata.get(b"ARROW:extension:name", b"").decode()
    settings = metadata.get(b"ARROW:extension:metadata")
    if isinstance(kind, pa.BaseExtensionType):
        extension = kind.extension_name
        settings = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else None
        values = pa.chunked_array([chunk.storage for chunk in values.chunks], kind.storage_type)
    if extension == "pandas.period":
        return _period_starts(values, json.loads(settings or "")["freq"])
    if extension == "pandas.interval":
        return _intervals(values, json.loads(settings or "")["closed"])
    if extension == "arrow.uuid":
        return cells.text_series(each and uuid.UUID(bytes=each) for each in values.to_pylist())
    series = pl.Series(values.cast(_readable(values.type)))
    return series.cast(pl.Float64) if series.dtype.is_float() else series


def arrow_columns(data: pa.Table) -> list[pl.Series]:
    pairs = zip(data.columns, data.schema, strict=True)
    return [arrow_series(column, field.metadata) for column, field in pairs]


def stream_table(stream: Any) -> pa.Table | None:
    """None for a stream of single values, as one column gives."""
    rows = pa.chunked_array(stream)
    if not pa.types.is_struct(rows.type):
        return None
    return pa.Table.from_arrays(rows.flatten(), schema=pa.schema(list(rows.type)))
