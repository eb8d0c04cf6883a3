"""Which columns a model relies on."""

import numpy as np
from scipy.special import rel_entr

from polytome.data.table import Table
from polytome.model.fitted import Model

_PREDICTIONS = 16_384
"""Shared among the columns, so that a wide table costs no more than a narrow one."""


def column_importance(model: Model, table: Table) -> dict[str, float]:
    """How far predictions move when one column is shuffled: the mean KL divergence, in nats.

    It reads no labels, so it is as valid on training rows as on others.
    """
    schema, random = model.schema, np.random.default_rng(0)
    size = int(np.clip(_PREDICTIONS // len(schema.columns), 8, 512))
    values = schema.read(table.take(random.permutation(len(table))[:size]))[0]
    original = model.runner(values).probabilities
    places = [
        (each.name, block, slice(end - each.width, end))
        for block, inputs in enumerate(schema.block_inputs)
        for each, end in zip(inputs, np.cumsum([each.width for each in inputs]), strict=True)
    ]
    shifts, together = dict[str, float](), max(1, 512 // len(original))
    for start in range(0, len(places), together):
        some = places[start : start + together]
        copies = [np.stack([array] * len(some)) for array in values]
        for index, (_, block, own) in enumerate(some):
            copies[block][index, :, own] = np.roll(values[block][:, own], 1, axis=0)
        moved = model.runner([np.concatenate(copy) for copy in copies]).probabilities
        moved = np.maximum(moved.reshape(len(some), *original.shape), 1e-15)
        divergences = np.maximum(rel_entr(original, moved).sum(axis=2).mean(axis=1), 0).tolist()
        shifts |= dict(zip((name for name, *_ in some), divergences, strict=True))
    return dict(sorted(shifts.items(), key=lambda pair: -pair[1]))
