"""A model's facts as JSON, the same for `inspect`, the service and an ONNX file."""

import dataclasses
from typing import Any

from polytome.model.fitted import Model
from polytome.model.migrations import FORMAT_VERSION


def describe(model: Model) -> dict[str, Any]:
    training, names = model.training, [str(name) for name in model.classes]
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
        "policy": dataclasses.asdict(model.policy)
        | {
            "max_error": model.promise.max_error,
            "class_errors": {names[c]: error for c, error in model.policy.class_errors},
            "basis": model.evidence.basis,
            "items": len(model.evidence),
        },
        **{name: getattr(training, name) for name in recorded},
        "notes": list(model.notes),
    }
