"""The items that are most worth labelling: doubtful, unlike each other, or of an unseen kind."""

from dataclasses import dataclass

import numpy as np

from polytome.decisions.places import Places


@dataclass(frozen=True)
class SuggestionRecipe:
    explorers: int = 4
    """One item in so many is picked to find new classes, whatever the model says of it."""
    shortlist: int = 512
    shortlisted_each: int = 8
    """The choice is among the most doubtful, and the farthest from any label."""
    companions: int = 2
    """An unseen class has several items close together. A spoilt frame or a typo is alone."""
    compared: int = 4096
    reach: float = 0.5
    """A pick lowers the worth of items within about this share of the usual squared gap."""


def _shortlist(scores: np.ndarray, n: int, recipe: SuggestionRecipe) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: max(recipe.shortlist, recipe.shortlisted_each * n)]


def _explorers(places: Places, gaps: np.ndarray, n: int, recipe: SuggestionRecipe) -> list[int]:
    rows, picks = _shortlist(gaps, n, recipe), list[int]()
    own, gaps = places.take(rows), gaps[rows] ** 2
    squared = own.squared_distances(own.take(slice(recipe.compared)))
    rank = min(recipe.companions, squared.shape[1] - 1)
    spread = np.partition(squared, rank, axis=1)[:, rank]
    for _ in range(min(n, len(rows))):
        picks.append(pick := int((gaps - spread).argmax()))
        gaps = np.minimum(gaps, own.squared_distances(own.take(slice(pick, pick + 1)))[:, 0])
        gaps[pick] = -np.inf
    return rows[picks].tolist()


def choose(
    places: Places,
    probabilities: np.ndarray,
    gaps: np.ndarray,
    n: int,
    recipe: SuggestionRecipe = SuggestionRecipe(),
) -> np.ndarray:
    """Positions, in order of worth. `gaps` are the distances to the nearest labelled items."""
    if not (n := min(n, len(places))):
        return np.zeros(0, int)
    explorers = _explorers(places, gaps, -(-n // recipe.explorers), recipe)[::-1]
    second, first = np.partition(np.pad(probabilities, ((0, 0), (1, 0))), -2, axis=1)[:, -2:].T
    doubt = (second + 1e-9) / (first + 1e-9)
    rows = np.union1d(_shortlist(doubt, n, recipe), explorers)
    own, worth = places.take(rows), doubt[rows].astype(float)
    reach = recipe.reach * np.median(gaps) ** 2 + 1e-12
    picks, waiting = list[int](), np.searchsorted(rows, explorers).tolist()
    while len(picks) < n:
        explores = len(picks) % recipe.explorers == 1 and waiting
        pick = waiting.pop() if explores else int(worth.argmax())
        if worth[pick] < 0:
            continue
        picks.append(pick)
        squared = own.squared_distances(own.take(slice(pick, pick + 1)))[:, 0]
        worth = np.where(worth < 0, worth, worth * -np.expm1(-squared / reach))
        worth[pick] = -1
    return rows[picks]
