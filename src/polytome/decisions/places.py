"""Items as points, between which distances can be measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from polytome.runtime.sparse import as_matrix

_TERM_WEIGHT = 2.0
"""Two texts with no term in common lie about three ordinary distances apart."""


@dataclass(frozen=True)
class Places:
    vectors: np.ndarray
    terms: Any
    """Sparse. A text's short summary among the vectors blurs these."""
    squares: np.ndarray

    @classmethod
    def of(
        cls, vectors: np.ndarray, terms: np.ndarray, amounts: np.ndarray, n_terms: int
    ) -> Places:
        vectors = np.asarray(vectors, np.float32)
        matrix = as_matrix(terms, _TERM_WEIGHT * amounts, n_terms + 1).astype(np.float32)
        return cls(vectors, matrix, (vectors**2).sum(axis=1) + (matrix**2).sum(axis=1))

    @classmethod
    def joined(cls, parts: Sequence[Places]) -> Places:
        vectors, terms, squares = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.concatenate(vectors), sparse.vstack(terms, "csr"), np.concatenate(squares))

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: np.ndarray | slice) -> Places:
        return Places(self.vectors[rows], self.terms[rows], self.squares[rows])

    def squared_distances(self, others: Places) -> np.ndarray:
        found = self.vectors @ others.vectors.T
        if self.terms.nnz:
            found += (self.terms @ others.terms.T).toarray()
        found *= -2
        found += self.squares[:, None]
        found += others.squares[None]
        return np.maximum(found, 0, out=found)
