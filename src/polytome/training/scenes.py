"""Look-alike photos, which must share a fold or the estimates would flatter the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

Vectors = Callable[[np.ndarray], np.ndarray]
"""Gives some photos' features, which may be on disk."""

_SCENE_DISTANCE = 0.2
"""The mean cosine distance within a scene, between a backbone's features."""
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


def _cluster(features: Vectors, rows: np.ndarray) -> tuple[np.ndarray, bool]:
    def unit(some: np.ndarray) -> np.ndarray:
        vectors = features(some)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    if len(rows) < 2:
        return np.zeros((2, len(rows)), int), False
    chosen = unit(rows[:: -(-len(rows) // _MOST_CLUSTERED)])
    distances = np.maximum(1 - chosen @ chosen.T, 0)[np.triu_indices(len(chosen), 1)]
    tree = linkage(distances, "average")
    natural = fcluster(tree, _SCENE_DISTANCE, "distance")
    enough = natural.max() >= _FEWEST_SCENES
    counts = (natural.max(),) * 2 if enough else (_FEWEST_SCENES, _FEWEST_VIEWS)
    scenes, lone = np.stack([fcluster(tree, n, "maxclust") for n in counts]), natural.max() == 1
    if len(chosen) < len(rows):
        blocks = map(unit, np.array_split(rows, len(rows) // _MOST_CLUSTERED))
        scenes = scenes[:, np.concatenate([(block @ chosen.T).argmax(axis=1) for block in blocks])]
    return scenes, lone


def find_scenes(features: Vectors, labels: np.ndarray) -> Scenes:
    """Cluster each class by itself. One of few scenes is cut finer, so that each fold has some."""
    cuts, lone_classes = np.zeros((2, len(labels)), int), []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        numbers, lone = _cluster(features, rows)
        cuts[:, rows] = cuts.max() + 1 + numbers
        lone_classes += [int(label)] * bool(lone)
    return Scenes(cuts[0], cuts[1], lone_classes)
