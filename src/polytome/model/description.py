"""A model's facts as JSON, the same for `inspect`, the service and an ONNX file."""

from typing import Any

import numpy as np

from polytome.decisions.costs import prices_by_name
from polytome.model.fitted import Model
from polytome.model.migrations import FORMAT_VERSION


def _policy(model: Model) -> dict[str, Any]:
    policy, promise, names = model.policy, model.promise, [str(name) for name in model.classes]

    def by_class(values: np.ndarray | None) -> dict[str, float | None] | None:
        if values is None:
            return None
        return {n: None if np.isnan(v) else v for n, v in zip(names, values.tolist(), strict=True)}

    return {
        "max_error": promise.max_error,
        "class_errors": {names[c]: error for c, error in policy.class_errors},
        "max_miss": None if promise.misses is None else policy.usual_miss,
        "class_misses": {names[c]: miss for c, miss in policy.class_misses},
        "promised_misses": by_class(promise.misses),
        "costs": None if policy.costs is None else prices_by_name(policy.costs, names),
        "class_mix": by_class(model.mix if policy.class_mix is None else policy.class_mix),
        **{n: getattr(policy, n) for n in ("coverage", "per_class_coverage", "unknown_rate")},
        "basis": model.evidence.basis,
        "accepts": not promise.accepts_nothing,
        "items": len(model.evidence),
        "independent_items": model.evidence.independent(),
    }


def describe(model: Model) -> dict[str, Any]:
    training = model.training
    inputs: dict[str, Any] = {}
    for column in model.schema.columns:
        column.describe(inputs)
    recorded = ("folds", "accuracy", "log_loss", "seed", "versions", "device")
    return {
        "model": model.settings.name,
        "format_version": FORMAT_VERSION,
        "classes": model.classes.tolist(),
        "class_counts": training.class_counts.tolist(),
        "target": model.target,
        **inputs,
        "left_out": dict(model.schema.left_out),
        "missing": list(model.schema.missing),
        "blend": dict(zip(training.families, model.predictor.blend.weights.tolist(), strict=True)),
        "policy": _policy(model),
        **{name: getattr(training, name) for name in recorded},
        "notes": list(model.notes),
    }
