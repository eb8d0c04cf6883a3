"""A wide sparse matrix, as a table whose one column holds each row's entries."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from polytome.data.table import Table
from polytome.errors import InputError

WIDEST_MADE_DENSE = 1000
COLUMN = "entries"


def is_wide_sparse(X: Any) -> bool:
    return sparse.issparse(X) and X.ndim == 2 and X.shape[1] > WIDEST_MADE_DENSE


def as_sparse_table(X: Any) -> Table:
    """From any matrix of numbers. NaN is no entry, as 0 is."""
    import pyarrow as pa

    try:
        matrix = sparse.csr_array(X if sparse.issparse(X) else np.asarray(X, float), copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a matrix of numbers, as in training: {error}") from error
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise InputError("X must be a matrix of real numbers, with a row for each item.")
    matrix.sum_duplicates()
    matrix.data = np.nan_to_num(matrix.data.astype(float), posinf=1e100, neginf=-1e100)
    matrix.eliminate_zeros()
    entries = pa.StructArray.from_arrays([matrix.indices.astype("i8"), matrix.data], ["at", "is"])
    cells = pl.Series(pa.LargeListArray.from_arrays(matrix.indptr.astype("i8"), entries))
    rows = np.arange(1, len(cells) + 1)
    return Table({COLUMN: cells}, rows, sparse_width=matrix.shape[1])
