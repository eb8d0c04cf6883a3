"""What a fit keeps beside its members: the held-out evidence, and the facts about training."""

import dataclasses
import importlib.metadata
from dataclasses import dataclass

import numpy as np

from polytome.data.fingerprints import Census
from polytome.decisions.evidence import Evidence
from polytome.decisions.thresholds import Scores
from polytome.inputs.recognition import GROUPS
from polytome.model.fitted import Training
from polytome.model.lengthscales import feature_shares
from polytome.model.novelty import Novelty
from polytome.training import recipes
from polytome.training.blending import Blended
from polytome.training.copies import copy_radius, near_copies
from polytome.training.encoding import EncodedTable
from polytome.training.examples import Examples
from polytome.training.splits import Relations, Split, linked_groups
from polytome.version import __version__


@dataclass(frozen=True)
class OutOfFold:
    """Predictions for training items by members that never saw them. Not saved with a model."""

    rows: np.ndarray
    """Positions in the training data. A lone holdout, or a class of one, leaves some out."""
    labels: np.ndarray
    probabilities: np.ndarray
    novelty: np.ndarray
    units: np.ndarray
    """Items that count as one piece of evidence share a number."""
    chosen: OutOfFold | None = None
    """Those of the items that a model chose, which are in none of the arrays above."""

    def _take(self, kept: np.ndarray) -> OutOfFold:
        arrays = self.rows, self.labels, self.probabilities, self.novelty, self.units
        return OutOfFold(*(array[kept] for array in arrays))

    def judged_by(self, fair: np.ndarray) -> OutOfFold:
        if fair.all():
            return self
        return dataclasses.replace(self._take(fair), chosen=self._take(~fair))

    @property
    def scores(self) -> Scores:
        return Scores.complete(self.probabilities, self.novelty)


def evidence_units(
    data: EncodedTable,
    labels: np.ndarray,
    relations: Relations,
    scored: np.ndarray,
    novelty: Novelty,
    distances: np.ndarray,
) -> np.ndarray:
    """Photos of one scene are kept in one fold, but only near copies are the same evidence."""
    if not (data.schema.reads_files and len(scored)):
        return relations.units[scored]
    places, radius = novelty.places(data.features.vectors[scored]), copy_radius(distances, True)
    return linked_groups(relations.units[scored], near_copies(places, labels[scored], radius))


def shuffled_evidence(held: OutOfFold, views: np.ndarray, mix: np.ndarray, seed: int) -> Evidence:
    # Shuffled, so that the model file does not hold the training file's labels in order.
    random = np.random.default_rng(seed)
    order, numbers = (
        random.permutation(len(views)),
        random.permutation(held.units.max(initial=0) + 1),
    )
    evidence = Evidence.of(
        held.scores.take(order), held.labels[order], False, numbers[held.units[order]], mix
    )
    return dataclasses.replace(evidence, n_groups=len(np.unique(views)))


def training_record(
    data: EncodedTable,
    split: Split,
    blended: Blended,
    evidence: Evidence,
    census: Census,
    notes: list[str],
    seed: int,
) -> Training:
    versions = {name: importlib.metadata.version(name) for name in ("jax", "numpy", "scikit-learn")}
    shares = {}
    # An input that is read as several sets of features cannot be shuffled to weigh them.
    if not set(data.layout.origin_names) <= {each.name for each in data.schema.columns}:
        shares = feature_shares(blended.ensembles, data.layout, data.features.vectors[:4096])
    return Training(
        seed=seed,
        versions={"polytome": __version__, **versions},
        device=blended.device,
        class_counts=census.class_counts,
        folds=len(split.folds),
        families=blended.pruned().names,
        accuracy=evidence.accuracy if len(evidence) else None,
        log_loss=evidence.log_loss if len(evidence) else None,
        feature_shares=shares,
        curves=blended.curves,
        notes=(*notes, *blended.notes),
        repeating_total=census.total if data.must_repeat else None,
        fingerprints=census.fingerprints.smallest(),
    )


def remembering(
    training: Training, examples: Examples, data: EncodedTable, census: Census, novelty: Novelty
) -> Training:
    """With what tells training's items, their groups and their near copies from fresh ones."""
    groups, counts, places = census.groups.smallest(), census.repeats, None
    if data.schema.reads_files and len(examples) > len(novelty.references):
        rows = np.random.default_rng(0).permutation(len(examples))[: recipes.PHOTOS_REMEMBERED]
        places = novelty.places(data.features.vectors[rows]).astype(np.float16)
    return dataclasses.replace(
        training,
        repeats=None
        if counts is None
        else np.array([counts[f] for f in training.fingerprints.tolist()]),
        groups=groups if len(groups) else None,
        group_column=next((n for n, job in examples.set_aside.items() if job == GROUPS), None),
        places=places,
    )
