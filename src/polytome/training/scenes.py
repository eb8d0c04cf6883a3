"""Photos of one item or one burst, which must share a fold or the estimates would flatter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

Vectors = Callable[[np.ndarray], np.ndarray]
"""Gives some photos' features, which may be on disk."""


class _Reach(NamedTuple):
    """A scene's photos are within both of these of each other."""

    distance: float
    """A cosine distance."""
    nearness: float
    """A share of the distance to other classes. Under a fixed camera all photos look alike, but
    then so do those of different classes."""


_ITEM, _SITTING = _Reach(0.6, 0.7), _Reach(0.7, 1.0)
_CROWDED = 0.1
"""If a photo's scene holds this share of its class, on average, the photos come from a few
sittings. Then a whole sitting is held out, as new photos will come from new ones."""
_RIVAL = 3
"""The distance to other classes is to this neighbour among them, as a few labels may be wrong."""
_FEWEST_SCENES = 5
_FEWEST_VIEWS = 15
_MOST_CLUSTERED = 2000


@dataclass(frozen=True)
class Scenes:
    scene: np.ndarray
    view: np.ndarray
    """For novelty. Where scenes had to be cut up, a finer cut, or ordinary photos look new."""
    lone_classes: list[int]
    """Classes whose photos are all one scene, and so were cut into parts."""
    are_sittings: bool = False


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // _MOST_CLUSTERED)]


def _cluster(
    unit: Vectors, rows: np.ndarray, rivals: np.ndarray, reach: _Reach
) -> tuple[np.ndarray, bool]:
    if len(rows) < 2:
        return np.zeros((2, len(rows)), int), False
    chosen = unit(_some(rows))
    to_rivals = np.sort(1 - chosen @ rivals.T, axis=1)[:, :_RIVAL].max(axis=1, initial=1e-6)
    limits = np.minimum(reach.nearness * np.sqrt(np.outer(to_rivals, to_rivals)), reach.distance)
    distances = np.maximum(1 - chosen @ chosen.T, 0) / limits
    tree = linkage(distances[np.triu_indices(len(chosen), 1)], "average")
    natural = fcluster(tree, 1, "distance")
    scenes = np.stack([natural, natural])
    if natural.max() < _FEWEST_SCENES:
        scenes = np.stack([fcluster(tree, n, "maxclust") for n in (_FEWEST_SCENES, _FEWEST_VIEWS)])
    if len(chosen) < len(rows):
        blocks = map(unit, np.array_split(rows, len(rows) // _MOST_CLUSTERED))
        scenes = scenes[:, np.concatenate([(block @ chosen.T).argmax(axis=1) for block in blocks])]
    return scenes, natural.max() == 1


def find_scenes(features: Vectors, labels: np.ndarray) -> Scenes:
    """Cluster each class by itself. One of few scenes is cut finer, so that each fold has some."""
    sampled = _some(np.argsort(labels, kind="stable"))
    sample = features(sampled)
    centre, deviations = sample.mean(axis=0), sample.std(axis=0)
    deviations += 0.1 * np.median(deviations) + 1e-3 * deviations.max() + 1e-9

    def unit(vectors: np.ndarray) -> np.ndarray:
        vectors = (vectors - centre) / deviations
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def scenes(reach: _Reach) -> Scenes:
        cuts, lone_classes = np.zeros((2, len(labels)), int), []
        for label in np.unique(labels):
            rows, rivals = np.flatnonzero(labels == label), units[labels[sampled] != label]
            numbers, lone = _cluster(lambda some: unit(features(some)), rows, rivals, reach)
            cuts[:, rows] = cuts.max() + 1 + numbers
            lone_classes += [int(label)] * bool(lone)
        return Scenes(cuts[0], cuts[1], lone_classes)

    units = unit(sample)
    items = scenes(_ITEM)
    companions = np.bincount(items.scene)[items.scene] - 1
    if (companions / np.bincount(labels)[labels]).mean() < _CROWDED:
        return items
    return Scenes(scenes(_SITTING).scene, items.view, items.lone_classes, are_sittings=True)
