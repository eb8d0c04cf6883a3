"""Turning estimated promises into certified ones, on fresh labelled items."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from polytome.data.labels import match_labels
from polytome.decisions.calibration import Blend, even_blend, fit_blend
from polytome.decisions.evidence import Evidence
from polytome.decisions.metrics import has_fallen
from polytome.decisions.mix import chances_to_keep, learned_mix, log_shift
from polytome.decisions.policy import percent
from polytome.decisions.promise import Promise, make_promise
from polytome.decisions.thresholds import ACCEPT, TINY, Scores
from polytome.errors import InputError, listed, note, option
from polytome.model.fitted import Model
from polytome.model.wording import mix_in_words
from polytome.runtime.context import Progress
from polytome.training.fresh import ScoredExamples
from polytome.training.overlap import Overlap
from polytome.training.recipes import ITEMS_TO_RETEMPER, TEMPERING_SHARE
from polytome.training.splits import linked_groups
from polytome.training.weights import normalised

_NOTABLE_SHIFT = 0.05


@dataclass(frozen=True)
class Certification:
    """What `calibrate` did. The shares and the accuracy are those of the certifying items."""

    certifying_items: int
    tempering_items: int
    accuracy: float
    accepted_before: float
    accepted_after: float
    notes: tuple[str, ...]


class _Fresh(NamedTuple):
    """In a random order, with related items together."""

    scores: Scores
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    """Numbered from 0."""


def _fresh_items(model: Model, scored: ScoredExamples) -> tuple[_Fresh, np.ndarray, list[str]]:
    """Also all the items' fingerprints, and notes."""
    overlap, scores, parts = Overlap(model), [], []
    for part in scored:
        own = part.examples.labels, part.examples.weights, part.identities.fingerprints, part.units
        scores.append(part.scores)
        parts.append((*own, overlap.add(part)))
    if not parts:
        raise InputError("None of the items can be read, so there is nothing to calibrate on.")
    values, weights, fingerprints, units, kinds = map(np.concatenate, zip(*parts, strict=True))
    labels, notes = match_labels(values, model.classes), overlap.sentences("and so are left out.")
    rows = np.flatnonzero(~overlap.old(kinds, fingerprints) & (normalised(weights) > 0))
    if (cause := overlap.inseparable) and len(rows):
        raise InputError(f"{cause} Calibrate on fresh items alone.")
    if not len(rows):
        renaming = " If new groups reuse old names, rename them." * bool(overlap.counts["groups"])
        cause = " ".join(overlap.sentences("and cannot certify it.")[:1])
        raise InputError(f"No item is new to the model. {cause} Label fresh items.{renaming}")
    if not (labels[rows] >= 0).any():
        raise InputError(
            "No item has a class that the model knows. Calibrate on fresh items of "
            f"{listed(model.classes)}."
        )
    if len(strangers := np.unique(values[labels < 0])):
        notes.append(
            f"The model lacks {listed(strangers)}, so those items count as errors. "
            "Refit with them to add the class."
        )
    repeats = [fingerprints[rows]] * (model.training.repeating_total is None)
    units = linked_groups(units[rows], *repeats)
    units = np.random.default_rng(model.training.seed).permutation(units.max() + 1)[units]
    rows, units = rows[np.argsort(units, kind="stable")], np.sort(units)
    fresh = _Fresh(Scores.joined(scores).take(rows), labels[rows], normalised(weights[rows]), units)
    return fresh, np.sort(fingerprints), notes


def _line_mix(model: Model, fresh: _Fresh) -> np.ndarray:
    known, n_classes = fresh.labels >= 0, len(model.classes)
    totals = np.bincount(fresh.labels[known], fresh.weights[known], n_classes)
    # Related items, and uneven weights, tell less about the mix than their number.
    by_unit = np.bincount(fresh.units[known], fresh.weights[known])
    return learned_mix(totals * by_unit.sum() / (by_unit @ by_unit), model.mix) * (model.mix > 0)


def _retuned(
    model: Model, fresh: _Fresh, mix: np.ndarray, tempering: np.ndarray
) -> tuple[Blend, Scores]:
    """The model's new `retuning`, and the scores that it gives the items."""
    class_weight, shift = model.predictor.log_class_weight, log_shift(mix, model.mix)
    logits = np.log(fresh.scores.probabilities + TINY) - np.where(model.mix > 0, class_weight, 0)
    logits, sharpness = log_softmax(logits + shift, axis=1), 1.0
    if tempering.any():
        labels, weights, units = (each[tempering] for each in fresh[1:])
        found = fit_blend(logits[None, tempering], labels, weights, None, len(np.unique(units)))
        # Never quite zero, which would lose the predictions themselves.
        sharpness = max(found.weights[0], 0.05)
    weights, bias = model.predictor.retuning or even_blend(1, len(mix))
    probabilities = softmax(sharpness * logits + class_weight, axis=1)
    retuning = Blend(sharpness * weights, sharpness * (bias + shift))
    return retuning, fresh.scores._replace(probabilities=probabilities)


def _advice(model: Model, certified: Model, accuracy: float) -> list[str]:
    notes, stated, mix = [], certified.policy.class_mix, certified.mix
    if np.abs(mix - (model.mix if stated is None else stated)).sum() > 2 * _NOTABLE_SHIFT:
        found = f"These items are {mix_in_words(model.classes, mix)}"
        notes.append(
            f"{found}, and the model now expects that mix. If the line's is another, state it "
            f"with {option('class_mix')}."
            if stated is None
            else f"{found}. They are weighted to the stated mix, so count as fewer."
        )
    earlier = model.training.accuracy
    if earlier is not None and has_fallen(accuracy, certified.evidence.independent(), earlier):
        notes.append(
            f"Accuracy has fallen from {percent(earlier)} in training to {percent(accuracy)}. "
            "Refit with these items added, then calibrate on others."
        )
    return notes


def certify(
    model: Model,
    batches: Iterable[tuple[Any, ...]],
    progress: Progress | None = None,
    **settings: Any,
) -> tuple[Model, Certification]:
    """`batches` are as `Labelled` takes them, and `settings` change the policy."""
    policy, scored = model.policy_with(**settings), ScoredExamples(model, batches, progress)
    fresh, fingerprints, notes = _fresh_items(model, scored)
    n_units, mix = fresh.units[-1] + 1, _line_mix(model, fresh)
    rows = fresh.units >= round(TEMPERING_SHARE * n_units) * (n_units >= ITEMS_TO_RETEMPER)
    tempering = ~rows & (fresh.labels >= 0)
    retuning, scores = _retuned(model, fresh, mix, tempering)
    scores, labels = scores.take(rows), fresh.labels[rows]
    evidence = Evidence.of(scores, labels, True, fresh.units[rows], mix)
    certified = dataclasses.replace(
        model,
        predictor=dataclasses.replace(model.predictor, retuning=retuning),
        evidence=evidence,
        promise=make_promise(evidence, policy, model.classes.tolist()),
        training=dataclasses.replace(model.training, certifying=fingerprints),
    )
    weights = None if policy.class_mix is None else chances_to_keep(labels, policy.class_mix)

    def accepted(promise: Promise, some: Scores) -> float:
        return float(np.average(promise.thresholds.decide(some).decision == ACCEPT, 0, weights))

    right = certified.promise.thresholds.decide(scores).prediction == labels
    report = Certification(
        len(labels),
        int(tempering.sum()),
        float(np.average(right, 0, weights)),
        accepted(model.promise, fresh.scores.take(rows)),
        accepted(certified.promise, scores),
        (*notes, *_advice(model, certified, evidence.accuracy), *scored.scoring.remarks.notes),
    )
    note(*report.notes, *certified.promise.notes)
    return certified, report
