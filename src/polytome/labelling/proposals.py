"""What to show next: groups of similar items, or the items most worth labelling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polytome.decisions.suggestions import choose
from polytome.labelling.features import Described
from polytome.labelling.guesses import GuessRecipe, guess
from polytome.labelling.label_file import Records

_GROUPS, _SHOWN_OF_A_GROUP, _GROUPED = 8, 6, 1000


class Proposals(NamedTuple):
    rows: list[int]
    """In order of worth."""
    guesses: dict[int, tuple[str, float]]
    """Each with its probability."""


def groups(pool: Described, records: Records) -> list[list[int]]:
    """The most typical items of each cluster, the largest cluster first."""
    from sklearn.cluster import AgglomerativeClustering

    pool = pool.take(np.flatnonzero(~np.isin(pool.rows, list(records)))[:_GROUPED])
    if (count := min(_GROUPS, len(pool.rows) // 2)) < 2:
        return [pool.rows.tolist()] * bool(len(pool.rows))
    squared = pool.places.squared_distances(pool.places)
    # An item's distances to all the others place it, whether it has vectors or terms.
    owners = AgglomerativeClustering(count).fit_predict(np.sqrt(squared[:, :256]))
    found = []
    for owner in np.argsort(-np.bincount(owners), kind="stable"):
        own = np.flatnonzero(owners == owner)
        centre = own[np.sort(squared[np.ix_(own, own)])[:, :_SHOWN_OF_A_GROUP].sum(1).argmin()]
        found.append(pool.rows[own[np.argsort(squared[centre, own])[:_SHOWN_OF_A_GROUP]]].tolist())
    return found


def propose(
    pool: Described,
    records: Records,
    prior_classes: Sequence[str],
    n: int,
    wanted: Sequence[int] = (),
) -> Proposals:
    """`wanted` items get a guess even if they are not among the candidates."""
    random, recipe = np.random.default_rng(len(records)), GuessRecipe()
    labels = np.array(
        [records[r].label if r in records else "" for r in pool.rows.tolist()], object
    )
    known = random.permutation(np.flatnonzero(labels != ""))[: recipe.most_labels]
    is_open = ~np.isin(pool.rows, list(records))
    candidates = random.permutation(np.flatnonzero(is_open))[: recipe.most_candidates]
    others = pool.take(np.union1d(candidates, np.flatnonzero(is_open & np.isin(pool.rows, wanted))))
    if not len(others.rows) or not (len(known) or prior_classes):
        return Proposals([], {})
    classes, codes = np.unique(
        np.array([*labels[known], *prior_classes], object), return_inverse=True
    )
    spread = np.eye(len(classes), dtype=np.float32)[codes[len(known) :]]
    probabilities, gaps = others.prior @ spread, np.ones(len(others.rows))
    if len(known):
        own = pool.take(known)
        learned = own.places, codes[: len(known)], own.prior @ spread
        probabilities, gaps = guess(*learned, others.places, probabilities, recipe)
    if len(foreign := np.flatnonzero(~is_open & (labels == ""))[: recipe.most_labels]):
        # Or the page would keep asking about the kind of item that was turned down.
        squared = others.places.squared_distances(pool.places.take(foreign))
        gaps = np.minimum(gaps, np.sqrt(squared.min(axis=1)))
    picks = choose(others.places, probabilities, gaps, n)
    best = zip(
        classes[probabilities.argmax(axis=1)], probabilities.max(axis=1).tolist(), strict=True
    )
    guesses = dict(zip(others.rows.tolist(), best, strict=True)) if len(classes) > 1 else {}
    return Proposals(others.rows[picks].tolist(), guesses)
