"""Running a fitted model over labelled items, as evaluating and certifying both do."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from polytome.data.labels import distinct_labels
from polytome.decisions.thresholds import Scores
from polytome.errors import counted, note
from polytome.model.fitted import Model
from polytome.model.predictions import Identities
from polytome.model.scoring import Scoring
from polytome.runtime.context import Progress
from polytome.training.copies import copy_chance, copy_radius, near_copies
from polytome.training.examples import Examples, Labelled
from polytome.training.splits import linked_groups

_MOST_COMPARED = 10_000
"""Among more rows than this, near copies of each other are not looked for."""
_FEW_COPIES = 0.02


class Scored(NamedTuple):
    examples: Examples
    scores: Scores
    identities: Identities
    units: np.ndarray
    """Items that count as one piece of evidence share a number, in every part."""

    def where(self, kept: np.ndarray) -> Scored:
        identities = Identities(*(array[kept] for array in self.identities))
        return Scored(
            self.examples.where(kept), self.scores.take(kept), identities, self.units[kept]
        )


class ScoredExamples:
    """Gives the readable examples a part at a time."""

    def __init__(self, model: Model, batches: Iterable[tuple[Any, ...]], progress: Progress | None):
        self._model = model
        self._labelled = Labelled(map(self._grouped, batches), model.schema.table, model.classes)
        self.scoring = Scoring(model, identify=True, remember=True, progress=progress)
        self.n_chosen = 0

    def _grouped(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        """The column that held the groups in training holds them here too."""
        X, y, weights, groups, chosen = (*batch, None, None, None)[:5]
        table, column = self._model.schema.table(X), self._model.training.group_column
        groups = table.match(column) if groups is None and column else groups
        return table, y, weights, groups, chosen

    def _parts(self) -> Iterator[Scored]:
        tagged = ((examples, examples.table) for examples in self._labelled)
        for examples, rows, predictions in self.scoring.tagged(tagged):
            note(*(f"{why} It is left out." for why in predictions.remarks.unreadable.values()))
            assert predictions.identities is not None
            ok, (fingerprints, places) = predictions.readable, predictions.identities
            own = Identities(fingerprints[ok], places[ok])
            part = examples.take(rows).where(ok)
            repeats = self._model.training.repeating_total is not None
            alone = part.places.astype(np.uint64) if repeats else own.fingerprints
            if ok.any():
                units = np.where(part.groups > 0, part.groups, alone)
                yield Scored(part, predictions.scores.take(ok), own, units)

    def _joining_copies(self, parts: list[Scored]) -> Iterator[Scored]:
        model, are_files = self._model, self._model.schema.reads_files
        each = ((p.identities.places, p.examples.labels, p.units) for p in parts)
        places, labels, units = map(np.concatenate, zip(*each, strict=True))
        radius = copy_radius(model.evidence.novelty, are_files)
        joined = linked_groups(units, near_copies(places, distinct_labels(labels)[1], radius))
        # Among few columns, some rows lie next to each other by chance.
        chance = copy_chance(model) * len(units) / len(model.predictor.novelty.references)
        if are_files or len(np.unique(joined)) < (1 - _FEW_COPIES - chance) * len(np.unique(units)):
            units = joined.astype(np.uint64)
        ends = np.cumsum([len(part.units) for part in parts])
        return (p._replace(units=own) for p, own in zip(parts, np.split(units, ends), strict=False))

    def __iter__(self) -> Iterator[Scored]:
        parts, first, n_items = self._parts(), list[Scored](), 0
        for part in parts:
            first.append(part)
            n_items += len(part.units)
            if n_items > _MOST_COMPARED and not self._model.schema.reads_files:
                break
        else:
            if first and self._model.training.repeating_total is None:
                first = list(self._joining_copies(first))
        yield from itertools.chain(first, parts)

    def fair(self, others: Callable[[Scored], object] | None = None) -> Iterator[Scored]:
        """Without the items that a model chose, which go to `others`."""
        for part in self:
            if (fair := part.examples.table.fair).all():
                yield part
                continue
            self.n_chosen += int((~fair).sum())
            if others is not None:
                others(part.where(~fair))
            if fair.any():
                yield part.where(fair)

    @property
    def chosen_notes(self) -> list[str]:
        said = (
            f"Left out {counted(self.n_chosen, 'item')} that a model chose, as for being doubtful"
        )
        return [f"{said}: only a fair sample can judge."] * bool(self.n_chosen)
