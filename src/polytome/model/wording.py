"""A model's facts as sentences, the same in every outlet."""

from collections import Counter

import numpy as np

from polytome.decisions.bounds import CONFIDENCE
from polytome.decisions.policy import percent
from polytome.errors import counted, listed
from polytome.model.fitted import Model

_CLASSES_NAMED = 5


def inputs_in_words(model: Model) -> str:
    counts, columns = model.training.class_counts, model.schema.columns
    files = next((f" {each.in_words()}" for each in columns if each.is_file), "")
    kinds = Counter(each.kind for each in columns if not files or len(columns) > 1)
    listing = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    label = "" if model.target is None or not kinds else f" in {model.target!r}"
    having = f", with {counted(kinds.total(), 'column')} ({listing})" if kinds else ""
    items = counted(int(counts.sum()), "row" if kinds else "image")
    return f"{items} of {len(counts)} classes{label}{having}.{files}"


def estimate_in_words(model: Model) -> str:
    if (accuracy := model.training.accuracy) is None:
        return "No item was held out, so its accuracy is not estimated."
    loss = model.training.log_loss
    return f"Estimated from folds: accuracy {percent(accuracy)}, log loss {loss:.4f}."


def column_rows(model: Model) -> list[tuple[str, str, str]]:
    """Each column's name, kind and conventions, and then those that were left out."""
    used = [
        (each.name, each.kind, "" if each.is_file else each.in_words())
        for each in model.schema.columns
    ]
    return used + [(name, "left out", reason) for name, reason in model.schema.left_out]


def members_in_words(model: Model) -> str:
    predictor, parts = model.predictor, []
    weights = predictor.blend.weights
    for name, ensemble, weight in zip(
        model.training.families, predictor.ensembles, weights, strict=True
    ):
        share = (
            f" (weight {weight / weights.sum():.0%})" if len(weights) > 1 and weights.any() else ""
        )
        parts.append(f"{counted(len(ensemble.members()), name)}{share}")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def mix_in_words(classes: np.ndarray, mix: np.ndarray) -> str:
    commonest = np.argsort(-mix, kind="stable")[:_CLASSES_NAMED]
    parts = [f"{percent(mix[c])} {str(classes[c])!r}" for c in commonest]
    return ", ".join(parts + ["..."] * (len(mix) > len(parts)))


def _misses_in_words(model: Model) -> list[str]:
    misses, parts = model.promise.misses, []
    for limit in () if misses is None else np.unique(misses[misses < 1]):
        own = misses == limit
        whose = (
            f"each of {listed(model.classes[own])}" if own.sum() > 1 else listed(model.classes[own])
        )
        if own.sum() > max((~own).sum(), 1):
            whose = "each class" + f" but {listed(model.classes[~own])}" * (not own.all())
        parts.append(
            f"at most {percent(limit)} of the items of {whose} are accepted as another class"
        )
    return parts


def limits_in_words(model: Model) -> list[str]:
    """Those that hold together, at the stated confidence."""
    promise, named = model.promise, model.policy.class_errors
    limits = [
        f"at most {percent(error)} of the items accepted as {str(model.classes[c])!r} are wrong"
        for c, error in named
    ]
    if promise.max_error < 1 and len(named) < len(model.classes):
        others = "other " * bool(named)
        limits.append(f"at most {percent(promise.max_error)} of {others}accepted items are wrong")
    return limits + _misses_in_words(model)


def coverage_in_words(model: Model) -> str:
    scope = " for each class" if model.policy.per_class_coverage else ""
    rate = percent(model.policy.coverage)
    return f"The candidates hold the true class at least {rate} of the time{scope}."


def promise_in_words(model: Model) -> str:
    policy, evidence, limits = model.policy, model.evidence, limits_in_words(model)
    if not len(evidence):
        return "No promise: there were no held-out items. Calibrate on fresh ones to get one."
    source = f"{'on' if evidence.certified else 'from'} {len(evidence):,} "
    source += "fresh items" if evidence.certified else "out-of-fold items"
    if (independent := evidence.independent()) < len(evidence):
        source += f" that count as {independent:,}"
    if model.promise.accepts_nothing:
        said = [f"No promise can be made {source}, so nothing is accepted."]
    elif limits:
        basis = f"{evidence.basis} {source}, at {CONFIDENCE:.0%} confidence"
        said = [f"Promise, {basis}: {'; '.join(limits)}."]
    else:
        said = ["No limit on mistakes was asked for."]
    if policy.costs is not None:
        what = "class and each decision is" if policy.prices_a_look else "class is"
        said.append(f"Each {what} chosen for the lowest expected cost.")
    if policy.class_mix is not None:
        said.append(f"The line is taken to be {mix_in_words(model.classes, policy.class_mix)}.")
    return " ".join([*said, coverage_in_words(model)])
