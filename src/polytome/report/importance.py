"""Which columns a model relies on."""

import numpy as np
from scipy.special import rel_entr

from polytome.data.schema import Schema
from polytome.data.table import Table
from polytome.estimators.fitted import Fitted

_PREDICTIONS = 16_384
"""Shared among the columns, so that a wide table costs no more than a narrow one."""


def column_importance(fitted: Fitted, table: Table) -> dict[str, float]:
    """How far predictions move when one column is shuffled: the mean KL divergence, in nats.

    It reads no labels, so it is as valid on training rows as on others.
    """
    schema, random = fitted.schema, np.random.default_rng(0)
    assert isinstance(schema, Schema)
    size = int(np.clip(_PREDICTIONS // len(schema.columns), 8, 512))
    rows = schema.read(table.take(random.permutation(len(table))[:size]))
    arrays = (rows.numbers, rows.codes)
    original = fitted.runner(arrays).probabilities
    places = [(part, column) for part in (0, 1) for column in range(arrays[part].shape[1])]
    shifts, together = [], max(1, 512 // len(rows))
    for start in range(0, len(places), together):
        group = places[start : start + together]
        copies = [np.stack([array] * len(group)) for array in arrays]
        for index, (part, column) in enumerate(group):
            copies[part][index, :, column] = np.roll(arrays[part][:, column], 1)
        moved = fitted.runner([np.concatenate(copy) for copy in copies]).probabilities
        moved = np.maximum(moved.reshape(len(group), *original.shape), 1e-15)
        shifts += np.maximum(rel_entr(original, moved).sum(axis=2).mean(axis=1), 0).tolist()
    return dict(
        sorted(zip(fitted.layout.source_names, shifts, strict=True), key=lambda pair: -pair[1])
    )
