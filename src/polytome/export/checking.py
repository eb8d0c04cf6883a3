"""Exporting, and running the result beside the model before it is written."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnxruntime

from polytome import gp, limits
from polytome.decisions.thresholds import DECISIONS
from polytome.errors import InputError
from polytome.export.graph import build_graph
from polytome.export.inputs import OUTPUTS, fed
from polytome.model.fitted import as_model
from polytome.model.lengthscales import gp_members
from polytome.runtime import atomic

TOLERANCE, BACKBONE_TOLERANCE = 1e-4, 1e-3
"""A backbone runs in float32, which each runtime rounds in its own way."""


@dataclass(frozen=True)
class Check:
    items: int
    largest_difference: float


def export_onnx(model: Any, path: str | Path) -> Check:
    """Write the model as one ONNX file, if ONNX Runtime gives the same answers from it."""
    model = as_model(model)
    members = gp_members(model.predictor.ensembles)
    if any(not isinstance(member.model, gp.PosteriorMean) for member in members):
        raise InputError(
            "This GP predicts through a Cholesky factor, which ONNX lacks. To export a GP, keep "
            "calibration, a named kernel, and the default likelihood and inference."
        )
    size = sum(array.nbytes for array in jax.tree.leaves(model.predictor))
    limits.refuse_past(limits.ONNX_BYTES, size, "Bytes of weights", "Use `polytome serve`.")
    content = build_graph(model).SerializeToString()
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, quiet, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    blocks = zip(model.predictor.encoders, model.schema.block_inputs, strict=True)
    probes = [encoder.probes(inputs, random) for encoder, inputs in blocks]
    arrays = [block[: min(map(len, probes))] for block in probes]
    feed = fed(model.schema, arrays)
    expected, largest = model.promise.thresholds.decide(model.runner(arrays)), 0.0
    tolerance = BACKBONE_TOLERANCE if model.layout.detail_sets else TOLERANCE
    for rows in (slice(None), slice(1)):
        probabilities, _, decisions = session.run(
            OUTPUTS[:3], {name: v[rows] for name, v in feed.items()}
        )
        largest = float(
            np.maximum(largest, np.abs(probabilities - expected.probabilities[rows]).max())
        )
        agree = (decisions == np.array(DECISIONS)[expected.decision[rows]]).all()
        if not (agree and largest <= tolerance):
            raise InputError(
                f"Nothing was written: ONNX Runtime's probabilities differ by {largest:.0e}"
                f"{'' if agree else ', and so do its decisions'}. Please report this."
            )
    with atomic.replacing(path) as file:
        file.write(content)
    return Check(len(arrays[0]), largest)
