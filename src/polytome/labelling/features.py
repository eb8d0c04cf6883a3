"""Where the pile's items lie, worked out a few at a time."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polytome.data.images import readable_mask
from polytome.data.table import Table
from polytome.decisions.places import Places
from polytome.errors import InputError
from polytome.estimators.photo_choices import PhotoChoices
from polytome.inputs.base import Input, LeftOut
from polytome.inputs.category import FEW_VALUES, Category
from polytome.inputs.column import Column
from polytome.inputs.recognition import ColumnChoices, infer_schema
from polytome.inputs.text import Text
from polytome.labelling.pile import Pile
from polytome.model.fitted import Model
from polytome.model.placing import places_of
from polytome.runtime.cache import compilation_cache
from polytome.runtime.context import FitContext
from polytome.runtime.feature_cache import FeatureCache
from polytome.runtime.sources import Features
from polytome.training.encoding import encode_table

_PHOTOS_STUDIED, _ROWS_STUDIED = 32, 20_000
_PHOTOS_AT_ONCE, _ROWS_AT_ONCE = 16, 2048
_WORDS_OF_TEXT = 2


class Described(NamedTuple):
    rows: np.ndarray
    places: Places
    prior: np.ndarray
    """The probabilities of the model that was given; with none, no columns."""

    @classmethod
    def joined(cls, parts: Sequence[Described]) -> Described:
        if len(parts) == 1:
            return parts[0]
        rows, places, priors = zip(*parts, strict=True)
        return cls(np.concatenate(rows), Places.joined(places), np.concatenate(priors))

    def take(self, some: np.ndarray) -> Described:
        return Described(self.rows[some], self.places.take(some), self.prior[some])


def _text_if_wordy(column: Column, found: Input | LeftOut) -> Input | LeftOut:
    """There are no labels yet to show whether the words matter."""
    if column.name in column.table.photos or not isinstance(found, Category | LeftOut):
        return found
    text = column.text.drop_nulls()
    is_varied = text.n_unique() > min(FEW_VALUES, len(text) // 2)
    is_wordy = text.str.count_matches(r"\p{Han}|\p{L}+").sum() >= _WORDS_OF_TEXT * len(text)
    return Text.recognise(column) if is_varied and is_wordy else found


class Describer:
    """By a model's own encoders, or else by those that a random sample of the pile gives."""

    def __init__(
        self, pile: Pile, order: np.ndarray, model: Model | None, text: Sequence[str] = ()
    ):
        self._model, has_photos = model, bool(pile.photo_columns)
        self._cache = FeatureCache(time.time()) if has_photos else None
        self.batch_size = _PHOTOS_AT_ONCE if has_photos else _ROWS_AT_ONCE
        if model is not None:
            self.schema = model.schema
            return
        sample = pile.table(order[: _PHOTOS_STUDIED if has_photos else _ROWS_STUDIED])
        # With no details, which take most of a photo's time and room.
        kinds = [PhotoChoices(classifier="gp").kind(sample, False, 0)] if has_photos else []
        choices = ColumnChoices(kinds=kinds, text=text)
        self.schema = infer_schema(sample, choices, _text_if_wordy)
        data = encode_table(sample, self.schema, choices, FitContext())
        self._encoders, self._layout = data.encoders, data.layout
        self._condensers = [encoder.condenser() for encoder in data.encoders]

    def _placed(self, values: Sequence[np.ndarray]) -> tuple[Places, np.ndarray]:
        if (model := self._model) is not None:
            condensed = model.runner.condensed(values, self._cache)
            return places_of(model, condensed), model.runner(condensed).probabilities
        with compilation_cache():
            blocks = zip(self._encoders, self._condensers, values, strict=True)
            parts = [e.encode(step(own, self._cache) if step else own) for e, step, own in blocks]
        found, n_terms = Features.side_by_side(parts), sum(self._layout.term_counts)
        vectors = found.vectors * self._layout.distance_weights[None]
        return Places.of(vectors, found.terms, found.amounts, n_terms), np.zeros((len(vectors), 0))

    def __call__(self, table: Table) -> tuple[list[Described], dict[int, str]]:
        """Also, by position in the pile, why an item cannot be read."""
        rows = table.rows - 1
        try:
            values, remarks = self.schema.read(table)
        except InputError as error:
            if len(table) == 1:
                return [], {int(rows[0]): str(error)}
            first, second = map(self, table.parts(-(-len(table) // 2)))
            return first[0] + second[0], first[1] | second[1]
        places, prior = self._placed(values)
        readable = np.flatnonzero(readable_mask(len(table), remarks.unreadable))
        problems = {int(rows[place]): why for place, why in remarks.unreadable.items()}
        return [Described(rows, places, prior.astype(np.float32)).take(readable)], problems
