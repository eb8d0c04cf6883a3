"""Sparse rows of one width: the numbers of the terms that each has, and their amounts."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array


def as_matrix(terms: np.ndarray, amounts: np.ndarray, n_terms: int) -> csr_array:
    """Without the padding, whose amounts are 0."""
    present = amounts != 0
    starts = np.append(0, present.sum(axis=1).cumsum()).astype(np.int32)
    return csr_array((amounts[present], terms[present], starts), (len(terms), n_terms))


def product(terms: Any, amounts: Any, table: Any) -> Any:
    """The rows times a (terms, outputs) table, on NumPy arrays or under JAX."""
    if isinstance(terms, np.ndarray):
        return as_matrix(terms, amounts, len(table)) @ np.asarray(table)
    rows = terms.__array_namespace__().take(table, terms, axis=0, mode="clip")
    return (rows.astype(amounts.dtype) * amounts[:, :, None]).sum(axis=1)
