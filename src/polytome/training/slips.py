"""Training rows with a stray extreme that says nothing of their class, and so is likely a slip."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polytome.training import recipes
from polytome.training.donors import are_telling
from polytome.training.encoding import EncodedTable


class Slips:
    def __init__(self, data: EncodedTable, labels: np.ndarray):
        pairs = enumerate(zip(data.encoders, data.blocks, strict=True))
        self._encoders, self._columns = data.encoders, {}
        for index, (encoder, block) in pairs:
            if block is not None and (strays := encoder.strays(block)) is not None:
                self._columns[index] = ~are_telling(strays, labels)
        self.rows = self._among(data.blocks, len(labels))

    def _among(self, blocks: Sequence[np.ndarray | None], n_rows: int) -> np.ndarray:
        rows = np.zeros(n_rows, bool)
        for index, columns in self._columns.items():
            block: Any = blocks[index]
            rows |= (self._encoders[index].strays(block) & columns).any(axis=1)
        return rows

    def lightened(self, weights: np.ndarray, blocks: Sequence[np.ndarray | None]) -> np.ndarray:
        """A few such rows would tilt a linear model, and blunt the blend."""
        return weights * np.where(self._among(blocks, len(weights)), recipes.SLIP_WEIGHT, 1)
