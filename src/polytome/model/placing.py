"""Where a model sees items to lie, by novelty's distance."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from polytome.decisions.places import Places
from polytome.model.fitted import Model
from polytome.model.predictor import Predictor


@jax.jit
def _places(predictor: Predictor, *values: Any) -> tuple[Any, ...]:
    features = predictor.features(values)
    return predictor.novelty.places(features.vectors), features.terms, features.amounts


def places_of(model: Model, condensed: Sequence[np.ndarray]) -> Places:
    vectors, terms, amounts = model.runner.batched(_places, condensed)
    return Places.of(vectors, terms, amounts, sum(model.layout.term_counts))
