"""A fitted classifier's facts as JSON, the same for `inspect`, the service and an ONNX file."""

import dataclasses
from typing import Any

from polytome.data.schema import Schema
from polytome.estimators.base import BaseClassifier
from polytome.estimators.model_file import FORMAT_VERSION


def describe(model: BaseClassifier) -> dict[str, Any]:
    fitted, training = model.fitted_, model.fitted_.training
    schema, names = fitted.schema, [str(name) for name in fitted.classes]
    if isinstance(schema, Schema):
        columns = [dataclasses.asdict(column) for column in schema.columns]
        inputs: dict[str, Any] = {"columns": columns, "left_out": dict(schema.left_out)}
    else:
        inputs = {"image": dataclasses.asdict(schema) | {"channels": "RGB", "rule": schema.rule}}
    return {
        "model": type(model).__name__,
        "format_version": FORMAT_VERSION,
        "classes": fitted.classes.tolist(),
        "class_counts": training.class_counts.tolist(),
        "target": fitted.target,
        **inputs,
        "blend": dict(zip(training.families, fitted.predictor.blend.weights.tolist(), strict=True)),
        "policy": dataclasses.asdict(fitted.policy)
        | {
            "max_error": fitted.promise.max_error,
            "class_errors": {names[c]: error for c, error in fitted.policy.class_errors},
            "basis": fitted.evidence.basis,
            "items": len(fitted.evidence),
        },
        **{
            n: getattr(training, n)
            for n in ("folds", "accuracy", "log_loss", "seed", "versions", "device")
        },
        "notes": [*training.notes, *fitted.promise.notes],
    }
