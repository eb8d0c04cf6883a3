"""The training items that are most like an item. The user supplies them, as no model keeps them."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from polytome.data.images import readable_mask
from polytome.decisions.places import Places
from polytome.errors import InputError, note
from polytome.explain.item import Similar, shown_cells
from polytome.model.fitted import Model
from polytome.model.placing import places_of
from polytome.model.scoring import part_size
from polytome.runtime.context import Progress
from polytome.runtime.feature_cache import FeatureCache
from polytome.training.examples import Labelled

_SHOWN = 3


class Neighbours:
    """By novelty's distance, and for text by the terms too, which its short summary blurs."""

    def __init__(self, model: Model, batches: Iterable[tuple[Any, ...]], progress: Progress):
        self._model, schema, parts = model, model.schema, []
        self._examples = Labelled(batches, schema.table, model.classes).whole()
        cache = FeatureCache(time.time()) if schema.reads_files else None
        self.table = table = self._examples.table
        self._rows = np.zeros(0, int)
        for number, part in enumerate(table.parts(size := part_size(model))):
            values, remarks = schema.read(part)
            note(*remarks.unreadable.values())
            rows = np.flatnonzero(readable_mask(len(part), remarks.unreadable))
            parts.append(places_of(model, model.runner.condensed(values, cache)).take(rows))
            self._rows = np.append(self._rows, number * size + rows)
            progress("Reading the training data", number * size + len(part), len(table))
        if not len(self._rows):
            raise InputError("None of the training items can be read.")
        self._places = Places.joined(parts)

    def __call__(self, values: Sequence[np.ndarray]) -> list[Similar]:
        """For one item."""
        distances = np.sqrt(self._places.squared_distances(places_of(self._model, values))[:, 0])
        found = []
        for place in np.argsort(distances, kind="stable")[:_SHOWN]:
            examples = self._examples.take(self._rows[place : place + 1])
            table, position = examples.table, int(examples.places[0])
            facts = table.item_names[1].tolist()[0], examples.labels.tolist()[0], distances[place]
            found.append(Similar(position, *facts, *shown_cells(self._model, table)))
        return found
