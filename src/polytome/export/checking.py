"""Exporting, and running the result beside the model before it is written."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import onnxruntime
from sklearn.utils.validation import check_is_fitted

from polytome import atomic, gp, limits
from polytome.data.schema import Schema
from polytome.decisions.policy import DECISIONS
from polytome.errors import InputError
from polytome.estimators.base import BaseClassifier
from polytome.estimators.fitted import Fitted
from polytome.estimators.gp_member import GPMember
from polytome.export.graph import OUTPUTS, build_graph, input_names

TOLERANCE = 1e-4
_ROWS, _IMAGES = 200, 6


@dataclass(frozen=True)
class Check:
    items: int
    largest_difference: float


def _probes(fitted: Fitted) -> tuple[tuple[np.ndarray, ...], dict[str, np.ndarray]]:
    """Inputs as the model and as the graph take them, with blanks and unseen categories."""
    random, schema = np.random.default_rng(0), fitted.schema
    if not isinstance(schema, Schema):
        blocks = random.integers(0, 256, (_IMAGES, 4, 4, 3), np.uint8)
        places = np.arange(schema.size) * 4 // schema.size
        pixels = np.ascontiguousarray(blocks[:, places][:, :, places])
        return (pixels,), {"image": pixels}
    encoder, names = fitted.predictor.encoder, input_names(schema)
    near = random.choice(encoder.donors, _ROWS) + random.normal(
        0, 0.3, (_ROWS, len(schema.numbers))
    )
    numbers = near * encoder.scale + encoder.centre
    numbers[random.random(numbers.shape) < 0.05] = np.nan
    codes = random.integers(
        [c.n_codes for c in schema.categories], size=(_ROWS, len(schema.categories))
    )
    feed = {names[c.name]: v.copy() for c, v in zip(schema.numbers, numbers.T, strict=True)}
    for column, values in zip(schema.categories, codes.T, strict=True):
        feed[names[column.name]] = np.array(["\tunseen", "", *column.vocabulary], object)[values]
    return (numbers, codes.astype(np.int32)), feed


def export_onnx(model: BaseClassifier, path: str | Path) -> Check:
    """Write the model as one ONNX file, if ONNX Runtime gives the same answers from it."""
    check_is_fitted(model)
    stacks = [stack for each in model.fitted_.predictor.ensembles for stack in each.stacks]
    if any(isinstance(s, GPMember) and not isinstance(s.model, gp.PosteriorMean) for s in stacks):
        raise InputError(
            "This GP predicts through a Cholesky factor, which ONNX lacks. To export a GP, keep "
            "calibration, a named kernel, and the default likelihood and inference."
        )
    size = sum(array.nbytes for array in jax.tree.leaves(model.fitted_.predictor))
    limits.refuse_past(limits.ONNX_BYTES, size, "Bytes of weights", "Use `polytome serve`.")
    content = build_graph(model).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    arrays, feed = _probes(model.fitted_)
    expected, largest = model.fitted_.runner(arrays), 0.0
    for rows in (slice(None), slice(1)):
        probabilities, _, decisions = session.run(
            OUTPUTS, {name: v[rows] for name, v in feed.items()}
        )
        largest = float(
            np.maximum(largest, np.abs(probabilities - expected.probabilities[rows]).max())
        )
        agree = (decisions == np.array(DECISIONS)[expected.decision[rows]]).all()
        if not (agree and largest <= TOLERANCE):
            raise InputError(
                f"Nothing was written: ONNX Runtime's probabilities differ by {largest:.0e}"
                f"{'' if agree else ', and so do its decisions'}. Please report this."
            )
    with atomic.replacing(path) as file:
        file.write(content)
    return Check(len(arrays[0]), largest)
