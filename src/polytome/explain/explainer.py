"""From items to their explanations."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from polytome.data.images import Images
from polytome.data.labels import label_values, match_labels
from polytome.data.table import Table
from polytome.decisions.thresholds import DECISIONS, UNSURE
from polytome.errors import InputError, listed, note
from polytome.explain.explanation import Explanation
from polytome.explain.heat import heat_maps, over_frame
from polytome.explain.item import Item, shown_cells
from polytome.explain.players import Background, find_players
from polytome.explain.shapley import shapley_values
from polytome.explain.similar import Neighbours
from polytome.inputs.photo import Photo
from polytome.inputs.photo_features import PhotoEncoder
from polytome.inputs.remarks import Remarks
from polytome.model.fitted import Model
from polytome.model.posterior import has_variances
from polytome.model.scoring import part_size
from polytome.runtime.context import Progress, no_progress

_PAIRS = 4, 64
_BATCHES_AN_ITEM, _FEWEST_VERSIONS = 8, 256
"""A slower model has smaller batches, and so gets fewer walks."""
_CELLS_AT_ONCE = 2**22
_ITEMS_READ_TOGETHER = 256


def _largest_first(sizes: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    return sorted(sizes, key=lambda pair: -abs(pair[1]))


def class_numbers(model: Model, toward: Any, n_items: int) -> np.ndarray:
    """From one class, or one for each item."""
    given = [toward] * n_items if np.ndim(toward) == 0 else list(toward)
    if len(given) != n_items:
        raise InputError(
            f"toward lists {len(given):,}, and X has {n_items:,}. Give one class, or one each."
        )
    labels, present = label_values(given, model.classes, ())
    if not present.all() or ((numbers := match_labels(labels, model.classes)) < 0).any():
        raise InputError(f"toward must name the model's classes: {listed(model.classes, 20)}.")
    return numbers


class Explainer:
    def __init__(
        self,
        model: Model,
        training: Iterable[tuple[Any, ...]] | None = None,
        background: Table | None = None,
        progress: Progress = no_progress,
    ):
        """`training` holds (X, y) batches, among which similar items are found."""
        self._model, self._background, self._progress = model, background, progress
        self._neighbours = None if training is None else Neighbours(model, training, progress)
        self.remarks = Remarks()

    def _credits(
        self, item: Table, values: Any, target: int, whole: float, background: Background
    ) -> tuple[list[tuple[str, str | None, float]], float]:
        """Each player's column, piece and contribution; and the base."""
        model = self._model
        blocks = find_players(model, item, values, background)
        names = [name for block in blocks for players in block for name in players.names]
        versions = max(_BATCHES_AN_ITEM * model.runner.batch_sizes[-1], _FEWEST_VERSIONS)
        pairs = int(np.clip(versions // max(2 * len(names), 1), *_PAIRS))
        # With two players and nothing to swap, one pair of walks is exact.
        rows = background.rows(1 if len(names) <= 2 and all(n for _, n in names) else pairs)
        ends = np.cumsum([len(players.names) for block in blocks for players in block])
        only_photos = all(each.is_file for each in model.schema.columns)

        def game(kept: np.ndarray, walks: np.ndarray) -> np.ndarray:
            flags = iter(np.split(kept, ends[:-1], axis=1))
            own = [np.hstack([p.values(next(flags), rows[walks]) for p in b]) for b in blocks]
            chances = model.promise.thresholds.probabilities(model.runner(own))[:, target]
            # An average of photos is no ordinary photo, and with nothing else the answer is known.
            return np.where(only_photos & ~kept.any(axis=1), model.mix[target], chances)

        at_once = max(_CELLS_AT_ONCE // sum(block.size for block in values), 16)
        sizes, base = shapley_values(game, whole, len(names), len(rows), at_once)
        return [(*name, size) for name, size in zip(names, sizes.tolist(), strict=True)], base

    def _item(self, item: Table, read: Any, target: int | None, background: Background) -> Item:
        model, schema = self._model, self._model.schema
        values = list(model.runner.condensed(read))
        answers = model.promise.thresholds.decide(scores := model.runner(values))
        target = int(answers.prediction[0]) if target is None else target
        probability, share = float(answers.probabilities[0, target]), None
        if answers.decision[0] == UNSURE and not scores.sway[0] and has_variances(model.predictor):
            share = float(model.epistemic_shares(values)[0])
        similar = [] if self._neighbours is None else self._neighbours(values)
        for index, encoder in enumerate(model.predictor.encoders):
            if isinstance(encoder, PhotoEncoder) and not encoder.keeps_pixels:
                values[index] = np.asarray(encoder.condensed(values[index]))
        credits, base = self._credits(item, values, target, probability, background)
        totals = dict.fromkeys((each.name for each in schema.columns), 0.0)
        parts = {name: list[Any]() for name in totals.keys() - {c for c, p, _ in credits if not p}}
        for column, piece, size in credits:
            totals[column] += size
            parts.get(column, []).append((piece, size))
        cells, photos = shown_cells(model, item)
        views = [each for each in schema.columns if isinstance(each, Photo)]
        heats = {
            each.name: over_frame(heat, each.format, Images([photos[each.name]]).sizes(True)[0])
            for each, heat in zip(
                views, heat_maps(model, target, read) if views else (), strict=True
            )
        }
        classes = model.classes.tolist()
        return Item(
            name=item.item_names[1].tolist()[0],
            prediction=classes[answers.prediction[0]],
            decision=DECISIONS[answers.decision[0]],
            reason=model.reasons[answers.reason[0]],
            toward=classes[target],
            probability=probability,
            base=base,
            contributions=dict(_largest_first(totals.items())),
            values=cells,
            parts={column: _largest_first(own) for column, own in parts.items()},
            photos=photos,
            heat_maps=heats,
            similar=similar,
            epistemic_share=share,
        )

    def work(
        self, table: Table, targets: Sequence[int] | None = None, spare: Table | None = None
    ) -> Iterator[Callable[[], Item] | str]:
        """For each item in order, a function that explains it, or why it cannot be read.

        `spare` rows are the background for a model that holds none.
        """
        model, table = self._model, self._model.schema.with_photos(table)
        if spare is None:
            spare = table if self._neighbours is None else self._neighbours.table
        background = Background(model, self._background, spare)
        wanted = itertools.repeat(None) if targets is None else map(int, targets)
        for part in table.parts(min(part_size(model), _ITEMS_READ_TOGETHER)):
            values, remarks = model.schema.read(part)
            self.remarks.add(remarks)
            for row, target in zip(range(len(part)), wanted, strict=False):
                own = slice(row, row + 1)
                read = [block[own] for block in values]
                work = functools.partial(self._item, part.take(own), read, target, background)
                yield remarks.unreadable.get(row) or work

    def __call__(self, table: Table, toward: Any = None) -> Explanation:
        targets = None if toward is None else class_numbers(self._model, toward, len(table))
        items = list[Item]()
        for work in self.work(table, targets):  # type: ignore[arg-type]
            if isinstance(work, str):
                raise InputError(work)
            items.append(work())
            self._progress("Explaining", len(items), len(table))
        note(*self.remarks.notes)
        return Explanation(self._model, items, table.item_names[0])
