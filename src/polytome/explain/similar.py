"""The training items that are most like an item. The user supplies them, as no model keeps them."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from scipy import sparse

from polytome.data.images import readable_mask
from polytome.errors import InputError, note
from polytome.explain.item import Similar, shown_cells
from polytome.model.fitted import Model
from polytome.model.predictor import Predictor
from polytome.model.scoring import part_size
from polytome.runtime.context import Progress
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.sparse import as_matrix
from polytome.training.examples import Labelled

_SHOWN = 3
_TERM_WEIGHT = 2.0
"""Two texts with no term in common lie about three ordinary distances apart."""


@jax.jit
def _places(predictor: Predictor, *values: Any) -> tuple[Any, ...]:
    features = predictor.features(values)
    return predictor.novelty.places(features.vectors), features.terms, features.amounts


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
            parts.append([own[rows] for own in self._placed(model.runner.condensed(values, cache))])
            self._rows = np.append(self._rows, number * size + rows)
            progress("Reading the training data", number * size + len(part), len(table))
        if not len(self._rows):
            raise InputError("None of the training items can be read.")
        vectors, terms = zip(*parts, strict=True)
        self._vectors, self._terms = np.concatenate(vectors), sparse.vstack(terms, "csr")
        self._squares = (self._vectors**2).sum(axis=1) + (self._terms**2).sum(axis=1)

    def _placed(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, Any]:
        vectors, terms, amounts = self._model.runner.batched(_places, values)
        n_terms = sum(self._model.layout.term_counts) + 1
        return vectors, as_matrix(terms, _TERM_WEIGHT * amounts, n_terms)

    def __call__(self, values: Sequence[np.ndarray]) -> list[Similar]:
        """For one item."""
        (vector,), terms = self._placed(values)
        own = terms.toarray()[0]
        squares = self._squares - 2 * (self._vectors @ vector + self._terms @ own)
        distances = np.sqrt(np.maximum(squares + vector @ vector + own @ own, 0))
        found = []
        for place in np.argsort(distances, kind="stable")[:_SHOWN]:
            examples = self._examples.take(self._rows[place : place + 1])
            table, position = examples.table, int(examples.places[0])
            facts = table.item_names[1].tolist()[0], examples.labels.tolist()[0], distances[place]
            found.append(Similar(position, *facts, *shown_cells(self._model, table)))
        return found
