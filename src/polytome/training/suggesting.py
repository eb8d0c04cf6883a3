"""A fitted model's choice of items to label."""

import time

import numpy as np

from polytome.data.images import readable_mask
from polytome.data.table import Table
from polytome.decisions.places import Places
from polytome.decisions.suggestions import choose
from polytome.errors import note
from polytome.model.fitted import Model
from polytome.model.placing import places_of
from polytome.model.scoring import in_parts
from polytome.runtime.feature_cache import FeatureCache


def suggest(model: Model, table: Table, n: int) -> np.ndarray:
    """Never an item that cannot be read, or, unless rows must repeat, one that was trained on."""
    cache = FeatureCache(time.time()) if model.schema.reads_files else None
    places, parts = [], []
    for part in in_parts(model, table):
        values, remarks = model.schema.read(part)
        note(*(f"{why} It is left out." for why in remarks.unreadable.values()))
        usable = readable_mask(len(part), remarks.unreadable)
        if model.training.repeating_total is None:
            usable &= ~np.isin(model.fingerprints(values), model.training.fingerprints)
        scores = model.runner(condensed := model.runner.condensed(values, cache))
        places.append(places_of(model, condensed).take(np.flatnonzero(usable)))
        parts.append((usable, scores.probabilities.astype(np.float32), scores.novelty))
    usable, probabilities, gaps = map(np.concatenate, zip(*parts, strict=True))
    picks = choose(Places.joined(places), probabilities[usable], gaps[usable], n)
    return np.flatnonzero(usable)[picks]
