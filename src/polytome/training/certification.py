"""Turning estimated promises into certified ones, on fresh labelled items."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from polytome.data.labels import look_alikes, match_labels
from polytome.decisions.calibration import Blend, even_blend, fit_blend
from polytome.decisions.evidence import Evidence
from polytome.decisions.guards import moved_guards
from polytome.decisions.metrics import has_fallen
from polytome.decisions.mix import chances_to_keep, learned_mix, log_shift
from polytome.decisions.policy import Policy, percent
from polytome.decisions.promise import make_promise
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
    for part in scored.fair():
        own = part.examples.labels, part.examples.weights, part.identities.fingerprints, part.units
        scores.append(part.scores)
        parts.append((*own, overlap.add(part)))
    if not parts and scored.n_chosen:
        raise InputError(
            "These items were all chosen by a model, as for being doubtful, so they cannot certify "
            "one. Train on them, and calibrate on items that were picked at random."
        )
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
        notes += [
            f"These labels look alike: {listed(names)}. If they mean one class, correct them."
            for names in look_alikes([*model.classes, *strangers])[:5]
            if set(names) & set(map(str, strangers))
        ]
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


def _retuning(model: Model, fresh: _Fresh, mix: np.ndarray, tempering: np.ndarray) -> Blend:
    """A further one, for the model's present probabilities, without their class weights."""
    shift, sharpness = log_shift(mix, model.mix), 1.0
    if tempering.any():
        logits = log_softmax(_unweighted(model, fresh.scores.probabilities[tempering]) + shift, 1)
        labels, weights, units = (each[tempering] for each in fresh[1:])
        found = fit_blend(logits[None], labels, weights, None, len(np.unique(units)))
        # Never quite zero, which would lose the predictions themselves.
        sharpness = max(found.weights[0], 0.05)
    return Blend(np.array([sharpness]), sharpness * shift)


def _unweighted(model: Model, probabilities: np.ndarray) -> np.ndarray:
    class_weight = np.where(model.mix > 0, model.predictor.log_class_weight, 0)
    return np.log(probabilities + TINY) - class_weight


def _earlier_guards(model: Model, policy: Policy, retuned: Any) -> np.ndarray | None:
    if model.evidence.log_probabilities is None:
        return None
    unmixed = dataclasses.replace(policy, class_mix=None)
    levels = make_promise(model.evidence, unmixed, model.classes.tolist()).thresholds.guard
    return moved_guards(levels, model.mix, retuned)


def _fall(model: Model, fresh: _Fresh) -> list[str]:
    """In training's mix, so that a sample with more of the hard classes is no fall."""
    earlier, counts = model.training.accuracy, model.training.class_counts
    weights = chances_to_keep(fresh.labels, counts / counts.sum())
    right = fresh.scores.probabilities.argmax(axis=1) == fresh.labels
    accuracy, n = float(np.average(right, 0, weights)), weights.mean() * (fresh.units[-1] + 1)
    if earlier is None or not has_fallen(accuracy, n, earlier):
        return []
    return [
        f"Accuracy has fallen from {percent(earlier)} in training to {percent(accuracy)}. "
        "Refit with these items added, then calibrate on others."
    ]


def _mix_notes(model: Model, certified: Model) -> list[str]:
    notes, stated, mix = [], certified.policy.class_mix, certified.mix
    if np.abs(mix - (model.mix if stated is None else stated)).sum() > 2 * _NOTABLE_SHIFT:
        found = f"These items are {mix_in_words(model.classes, mix)}"
        notes.append(
            f"{found}, and the model now expects that mix. If the line's is another, state it "
            f"with {option('class_mix')}."
            if stated is None
            else f"{found}. They are weighted to the stated mix, so count as fewer."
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
    further = _retuning(model, fresh, mix, tempering)

    def retuned(probabilities: np.ndarray) -> np.ndarray:
        logits = further.log_probabilities(_unweighted(model, probabilities)[None])
        return softmax(logits + model.predictor.log_class_weight, axis=1)

    earlier, labels = fresh.scores.take(rows), fresh.labels[rows]
    scores = earlier._replace(probabilities=retuned(earlier.probabilities))
    evidence = dataclasses.replace(
        Evidence.of(scores, labels, True, fresh.units[rows], mix),
        earlier_guards=_earlier_guards(model, policy, retuned),
    )
    before = model.predictor.retuning or even_blend(1, len(mix))
    retuning = Blend(further.weights * before.weights, further.weights * before.bias + further.bias)
    certified = dataclasses.replace(
        model,
        predictor=dataclasses.replace(model.predictor, retuning=retuning),
        evidence=evidence,
        promise=make_promise(evidence, policy, model.classes.tolist()),
        training=dataclasses.replace(model.training, certifying=fingerprints),
    )
    weights = None if policy.class_mix is None else chances_to_keep(labels, policy.class_mix)

    def share(chosen: np.ndarray) -> float:
        return float(np.average(chosen, 0, weights))

    answers = certified.promise.thresholds.decide(scores)
    report = Certification(
        len(labels),
        int(tempering.sum()),
        share(answers.prediction == labels),
        share(model.promise.thresholds.decide(earlier).decision == ACCEPT),
        share(answers.decision == ACCEPT),
        (
            *notes,
            *scored.chosen_notes,
            *_mix_notes(model, certified),
            *_fall(model, fresh),
            *scored.scoring.remarks.notes,
        ),
    )
    note(*report.notes, *certified.promise.notes)
    return certified, report
