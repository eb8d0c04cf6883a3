"""A model's facts as sentences, the same in every outlet."""

from collections import Counter

from polytome.decisions.bounds import CONFIDENCE
from polytome.decisions.policy import percent
from polytome.errors import counted
from polytome.model.fitted import Model


def inputs_in_words(model: Model) -> str:
    counts, columns = model.training.class_counts, model.schema.columns
    files = "".join(f" {each.in_words()}" for each in columns if each.is_file)
    kinds = Counter(each.kind for each in columns if not each.is_file)
    listing = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    label = "" if model.target is None or not kinds else f" in {model.target!r}"
    having = f", with {counted(kinds.total(), 'column')} ({listing})" if kinds else ""
    items = counted(int(counts.sum()), "image" if files else "row")
    return f"{items} of {len(counts)} classes{label}{having}.{files}"


def estimate_in_words(model: Model) -> str:
    if (accuracy := model.training.accuracy) is None:
        return "No item was held out, so its accuracy is not estimated."
    loss = model.training.log_loss
    return f"Estimated from folds: accuracy {percent(accuracy)}, log loss {loss:.4f}."


def column_rows(model: Model) -> list[tuple[str, str, str]]:
    """Each column's name, kind and conventions, and then those that were left out."""
    used = [(each.name, each.kind, each.in_words()) for each in model.schema.columns]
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


def promise_in_words(model: Model) -> str:
    promise, policy, evidence = model.promise, model.policy, model.evidence
    if not len(evidence):
        return "No promise: there were no held-out items. Calibrate on fresh ones to get one."
    limits = "".join(
        f" ({percent(error)} of those accepted as {str(model.classes[c])!r})"
        for c, error in policy.class_errors
    )
    accepted = (
        f"at most {percent(promise.max_error)} of accepted items are wrong{limits}, "
        f"at {CONFIDENCE:.0%} confidence"
    )
    if (promise.thresholds.accept > 1).all():
        accepted = f"nothing is accepted, as {percent(promise.max_error)} error cannot be promised"
    scope = " for each class" if policy.per_class_coverage else ""
    source = "on {:,} fresh items" if evidence.certified else "from {:,} out-of-fold items"
    return (
        f"Promise, {evidence.basis} {source.format(len(evidence))}: {accepted}; "
        f"the candidates hold the true class "
        f"at least {percent(policy.coverage)} of the time{scope}."
    )
