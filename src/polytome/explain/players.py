"""What an explanation can take from an item, and what stands in its place."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polytome.data.table import Table
from polytome.errors import InputError
from polytome.inputs.base import Input, Pieces
from polytome.inputs.column import Column, Reading
from polytome.inputs.photo_features import PhotoEncoder
from polytome.inputs.schema import Values
from polytome.model.fitted import Model

PICTURE, COLOUR = "shapes and textures", "overall colour"
_MOST_ROWS, _FEWEST_SPARE_ROWS = 512, 10


class Players(NamedTuple):
    """Those of one block of values, or of one input in it."""

    names: Sequence[tuple[str, str | None]]
    """Each one's column, and which piece of it, if it is not the whole."""
    values: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From (versions, players) flags of what is kept, and each version's background row."""


class Background:
    """Rows whose cells stand in for an item's own: by default, those that fill blanks."""

    def __init__(self, model: Model, given: Table | None, spare: Table | None):
        """`spare` rows serve a model that holds none."""
        self._model, self._spare, gaps = model, spare, model.predictor.gaps
        self._blocks: Sequence[np.ndarray | None] = [None] * len(model.schema.blocks)
        self._weights = np.ones(1)
        if given is not None:
            if not len(given):
                raise InputError(
                    "background has no rows. Give some ordinary ones, or leave it out."
                )
            self._read(given)
        elif gaps is not None:
            self._blocks = gaps.donors
            self._weights = (
                gaps.shares / np.bincount(gaps.labels, None, len(gaps.shares)).clip(1)
            )[gaps.labels]

    def _read(self, table: Table) -> None:
        rows = np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS]
        schema, reading = (
            self._model.schema,
            Reading(table.take(rows).with_missing(self._model.schema.missing)),
        )
        blocks = schema.blocks_in(schema.locate(table))
        self._blocks = [None if each.inputs[0].is_file else each.read(reading) for each in blocks]
        self._weights = np.ones(len(rows))

    def blocks(self, needed: Sequence[int]) -> Sequence[Any]:
        """The same rows' values in each block, of which some are `needed`."""
        if any(self._blocks[index] is None for index in needed):
            if self._spare is None or len(self._spare) < _FEWEST_SPARE_ROWS:
                raise InputError(
                    "An explanation compares an item with ordinary rows, and there are too few. "
                    f"Give the training data too, or explain {_FEWEST_SPARE_ROWS} rows or more."
                )
            self._read(self._spare)
        return self._blocks

    def rows(self, most: int) -> np.ndarray:
        """Evenly spaced by weight, so that each class has its share and few rows count alike."""
        count = most if most < len(self._weights) else most - most % len(self._weights)
        running = np.cumsum(self._weights) / self._weights.sum()
        return np.searchsorted(running, (np.arange(count) + 0.5) / count)


def _cells(inputs: Sequence[Input], own: np.ndarray, others: np.ndarray) -> Players:
    owners = np.repeat(np.arange(len(inputs)), [each.width for each in inputs])
    names = [(each.name, None) for each in inputs]
    return Players(names, lambda kept, rows: np.where(kept[:, owners], own, others[rows]))


def _pieces(owner: Input, pieces: Pieces) -> Players:
    return Players([(owner.name, name) for name in pieces.names], lambda kept, _: pieces.read(kept))


def _photos(inputs: Sequence[Input], encoder: PhotoEncoder, own: np.ndarray) -> Players:
    """The training photos' mean features stand in, or for a convolutional network, their pixels."""
    kinds, usual = np.zeros(own.shape[2:], int), np.zeros(own.shape[2:], own.dtype)
    if encoder.keeps_pixels:
        side = math.isqrt(len(mean := encoder.scalings[0].mean) // 3)
        places = np.arange(own.shape[2]) * side // own.shape[2]
        usual[:] = (255 * mean).round().reshape(side, side, 3)[places][:, places]
    else:
        kinds[encoder.colour_entries()] = 1
        usual[:] = 0 if encoder.usual is None else encoder.usual
    present, kinds = np.unique(kinds, return_inverse=True)
    names = [(each.name, (PICTURE, COLOUR)[kind]) for each in inputs for kind in present]
    owners = np.add.outer(len(present) * np.arange(len(inputs)), kinds)
    return Players(names, lambda kept, _: np.where(kept[:, owners], own, usual))


def find_players(
    model: Model, item: Table, values: Values, background: Background
) -> list[list[Players]]:
    """By block. `values` are the one item's, with its photos as their encoder condenses them."""
    schema, found = model.schema, dict[int, list[Players]]()
    reading = Reading(item.with_missing(schema.missing))
    for index, block in enumerate(blocks := schema.blocks_in(schema.locate(item))):
        pairs = zip(block.inputs, block.names, strict=True)
        if isinstance(encoder := model.predictor.encoders[index], PhotoEncoder):
            found[index] = [_photos(block.inputs, encoder, values[index])]
        elif all(pieces := [each.pieces(Column(reading, name)) for each, name in pairs]):
            found[index] = list(map(_pieces, block.inputs, filter(None, pieces), strict=True))
    others = background.blocks([index for index in range(len(blocks)) if index not in found])
    return [
        found.get(index) or [_cells(block.inputs, values[index], others[index])]
        for index, block in enumerate(blocks)
    ]
