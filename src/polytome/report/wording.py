"""A model's facts as sentences, the same in every outlet."""

from collections import Counter

from polytome.data.schema import Schema
from polytome.decisions.bounds import CONFIDENCE
from polytome.decisions.policy import percent
from polytome.estimators.fitted import Fitted


def inputs_in_words(fitted: Fitted) -> str:
    counts, schema = fitted.training.class_counts, fitted.schema
    if not isinstance(schema, Schema):
        return f"{counts.sum():,} images of {len(counts)} classes. {schema.method} {schema.rule}"
    kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(c.kind for c in schema.columns).items())
    label = "" if fitted.target is None else f" in {fitted.target!r}"
    columns = f"{len(schema.columns)} columns ({kinds})"
    return f"{counts.sum():,} rows of {len(counts)} classes{label}, with {columns}."


def members_in_words(fitted: Fitted) -> str:
    predictor, parts = fitted.predictor, []
    weights = predictor.blend.weights
    for name, ensemble, weight in zip(
        fitted.training.families, predictor.ensembles, weights, strict=True
    ):
        count = len(ensemble.members())
        plural = "" if count == 1 else "es" if name.endswith("s") else "s"
        share = (
            f" (weight {weight / weights.sum():.0%})" if len(weights) > 1 and weights.any() else ""
        )
        parts.append(f"{count} {name}{plural}{share}")
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def promise_in_words(fitted: Fitted) -> str:
    promise, policy, evidence = fitted.promise, fitted.policy, fitted.evidence
    if not len(evidence):
        return "No promise: there were no held-out items. Calibrate on fresh ones to get one."
    limits = "".join(
        f" ({percent(error)} of those accepted as {str(fitted.classes[c])!r})"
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
