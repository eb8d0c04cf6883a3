"""Which labelled items are not new to a model."""

from collections import Counter

import numpy as np
from scipy.special import bdtr, bdtrc

from polytome.data.fingerprints import MOST_REMEMBERED
from polytome.errors import counted, option
from polytome.model.fitted import Model
from polytome.training.copies import close_pairs, copy_chance, copy_radius
from polytome.training.fresh import Scored

_CERTAIN = 1e-3
_TOLERATED = 0.05
_CROWDING = 4
"""Fresh items lie near training's that much more often if their mix favours a tight class."""
KINDS = {
    "trained": "were trained on",
    "groups": "belong to groups that were trained on",
    "copies": "are near copies of training items",
}


def _among(digests: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    if known is None or not len(known):
        return np.zeros(len(digests), bool)
    return known[np.minimum(np.searchsorted(known, digests), len(known) - 1)] == digests


class Overlap:
    """Fed with `add`, a part at a time."""

    def __init__(self, model: Model):
        self._model, self._training, novelty = model, model.training, model.predictor.novelty
        self._radius = copy_radius(model.evidence.novelty, model.schema.reads_files)
        places = model.training.places
        self._places = novelty.references / novelty.typical if places is None else places
        self._repeats, self._total = Counter[int](), 0
        self.counts, self.n_items, self._grouped = Counter[str](), 0, False

    def add(self, part: Scored) -> np.ndarray:
        """Returns each item's position in `KINDS`, or -1."""
        training, (fingerprints, places) = self._training, part.identities
        self.n_items += len(fingerprints)
        self._grouped |= bool(part.examples.groups.any())
        found = dict.fromkeys(KINDS, np.zeros(len(fingerprints), bool))
        if training.repeating_total is None:
            found["trained"] = _among(fingerprints, training.fingerprints)
            found["copies"] = (part.scores.novelty < self._radius) & (part.scores.sway == 0)
            if self._model.schema.reads_files:
                found["copies"][close_pairs(places, self._places, self._radius)[0]] = True
            self.counts["certifying"] += int(_among(fingerprints, training.certifying).sum())
        else:
            self._repeats.update(fingerprints.tolist())
            self._total = (self._total + int(fingerprints.sum())) % 2**64
        found["groups"] = _among(part.examples.groups, training.groups)
        kinds = np.select(list(found.values()), list(range(len(KINDS))), -1)
        self.counts.update({kind: int((kinds == n).sum()) for n, kind in enumerate(KINDS)})
        return kinds

    @property
    def _found(self) -> list[str]:
        """Among few columns, a row now and then lies next to a training row by chance."""
        real = self._model.schema.reads_files or self._has_many_copies
        return [kind for kind in KINDS if self.counts[kind] and (real or kind != "copies")]

    def old(self, kinds: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
        """Once all are added: the items that are no evidence about new ones."""
        known = self._training.fingerprints
        old = np.isin(kinds, [*map(list(KINDS).index, self._found)])
        # Huge data is remembered in part, so if any item is recognised, others may be old too.
        partly = self.counts["trained"] > 0 and len(known) >= MOST_REMEMBERED
        return old | partly & (fingerprints > known[-1])

    def _holds_the_training_rows(self) -> bool:
        """Where rows must repeat, no one row can be told. But a fresh sample would have more of
        some rows than training had, and fewer of others."""
        training, n = self._training, self.n_items
        if training.repeats is None or self._total == training.repeating_total:
            return self._total == training.repeating_total
        theirs = training.repeats
        ours = np.array([self._repeats[each] for each in training.fingerprints.tolist()])
        if (ours >= theirs).all():
            return bool(np.prod(bdtrc(theirs - 1, n, theirs / theirs.sum())) < _CERTAIN)
        within = ours.sum() == n and (ours <= theirs).all()
        return bool(
            within and np.prod(bdtr(np.minimum(theirs, n), n, theirs / theirs.sum())) < _CERTAIN
        )

    @property
    def _has_many_copies(self) -> bool:
        more_kept = len(self._places) / len(self._model.predictor.novelty.references)
        chance = min(_CROWDING * copy_chance(self._model) * more_kept, 0.5)
        return bool(bdtrc(self.counts["copies"] - 1, self.n_items, chance) < _CERTAIN)

    def _hides_more_copies(self) -> bool:
        """Near copies can be told only of the items whose places the model keeps."""
        hidden = self.counts["copies"] * (self._training.class_counts.sum() / len(self._places) - 1)
        return self._has_many_copies and hidden > _TOLERATED * self.n_items

    @property
    def inseparable(self) -> str:
        """A sentence, if old items are among these but cannot be picked out."""
        if self._repeats and self._holds_the_training_rows():
            return "These items repeat the training rows, in the same numbers."
        if self._hides_more_copies():
            return (
                f"{self.counts['copies']:,} of these items are near copies of the "
                f"{len(self._places):,} training items that the model can check, so more of them "
                "must be copies of the others."
            )
        return ""

    @property
    def certified_the_model(self) -> int:
        own = self._training.certifying
        if self._repeats and own is not None:
            return self.n_items * (int(own.sum()) == self._total)
        return self.counts["certifying"]

    def sentences(self, ending: str) -> list[str]:
        whole = counted(self.n_items, "item")
        said = [
            f"{self.counts[kind]:,} of these {whole} {KINDS[kind]}, {ending}"
            for kind in self._found
        ]
        if self._training.groups is not None and not (
            self._grouped or self._model.schema.reads_files
        ):
            said.append(
                "Training had groups, but these items have none, so each counts as separate "
                f"evidence. If some are related, say so with {option('groups')}."
            )
        return said
