"""The prediction function, traced to ONNX and given named inputs and outputs."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import onnx
from onnx import TensorProto, helper

from polytome.decisions.thresholds import DECISIONS, Scores
from polytome.export.inputs import OUTPUTS, declared, gathered
from polytome.export.nodes import BATCH, Nodes
from polytome.model.description import describe
from polytome.model.fitted import Model
from polytome.model.gaps import DRAWS, Gaps


def _on_device(tree: Any) -> Any:
    with jax.enable_x64(True):
        return jax.device_put(tree)


def _members(nodes: Nodes, model: Model, blocks: Sequence[str]) -> list[str]:
    predictor = _on_device(dataclasses.replace(model.predictor, gaps=None))
    return nodes.call(
        lambda *v: Scores.complete(*predictor(*v)[:2]), blocks, model.schema.blank_values(1)
    )


def _with_gaps(
    nodes: Nodes, model: Model, gaps: Gaps, blocks: Sequence[str], like: Scores
) -> list[str]:
    """As `Runner` does, only the rows that have gaps are drawn again."""
    encoders, values, add = (
        _on_device(model.predictor.encoders),
        model.schema.blank_values(1),
        nodes.add,
    )
    zero, one, draws = (nodes.constant([n]) for n in (0, 1, DRAWS))
    (worst,) = nodes.call(lambda *v: [gaps.find(encoders, v).max(axis=1)], blocks, values)
    rows = add("Squeeze", add("NonZero", worst), zero)
    n_rows, n_lacking = add("Shape", worst), add("Shape", rows)
    # A traced function fails on no rows, so each is given a spare one, whose result is dropped.
    padded = add("Concat", rows, zero, axis=0)
    lacking = [add("Gather", block, padded) for block in blocks]
    filled = nodes.call(lambda *v: jax.tree.leaves(gaps.fill(encoders, v)), lacking, values)
    drawn = (
        add("Slice", each, zero, add("Mul", n_lacking, draws)) for each in filled[: len(blocks)]
    )
    both = [add("Concat", *pair, axis=0) for pair in zip(blocks, drawn, strict=True)]
    scores, end = _members(nodes, model, both), nodes.constant([2**62])

    def by_item(name: str, *sides: int) -> str:
        spare = add("Gather", name, nodes.constant([0] * DRAWS))
        joined = add("Concat", add("Slice", name, n_rows, end), spare, axis=0)
        return add("Reshape", joined, nodes.constant([-1, DRAWS, *sides]))

    inputs = by_item(scores[0], len(model.classes)), by_item(scores[1]), *filled[len(blocks) :]
    each = (np.stack([array] * DRAWS, axis=1) for array in like[:2])
    combined = nodes.call(
        gaps.combine, inputs, [*each, *gaps.fill(model.predictor.encoders, values)[1]]
    )
    places = add("Unsqueeze", rows, one)
    return [
        add(
            "ScatterND",
            add("Slice", whole, zero, n_rows),
            places,
            add("Slice", part, zero, n_lacking),
        )
        for whole, part in zip(scores, combined, strict=True)
    ]


def build_graph(model: Model) -> onnx.ModelProto:
    nodes, predictor, n_classes = Nodes(), model.predictor, len(model.classes)
    blocks, like = (
        gathered(nodes, model.schema),
        Scores.complete(np.ones((1, n_classes)), np.ones(1)),
    )
    if predictor.gaps is None:
        scores = _members(nodes, model, blocks)
    else:
        scores = _with_gaps(nodes, model, predictor.gaps, blocks, like)
    thresholds = _on_device(model.promise.thresholds)

    def decide(probabilities: Any, *rest: Any) -> list[Any]:
        answers = thresholds.decide(Scores(predictor.finished(probabilities), *rest))
        return [getattr(answers, name) for name in OUTPUTS]

    words = {"decision": DECISIONS, "prediction": model.classes.tolist(), "reason": model.reasons}
    for name, result in zip(OUTPUTS, nodes.call(decide, scores, like), strict=True):
        shape: list[str | int] = [BATCH, n_classes] if name == "probabilities" else [BATCH]
        if name in words:
            text = [str(each).encode(errors="backslashreplace") for each in words[name]]
            nodes.add("Gather", nodes.constant(text, object), result, output=name)
        else:
            nodes.add("Identity", result, output=name)
        kind = TensorProto.STRING if name in words else TensorProto.DOUBLE
        nodes.graph.output.append(helper.make_tensor_value_info(name, kind, shape))
    nodes.graph.input.extend(declared(model.schema))
    proto, facts = nodes.model, describe(model)
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    kept = ("classes", "policy", "columns", "image", "missing", "versions")
    helper.set_model_props(proto, {name: json.dumps(facts[name]) for name in kept if name in facts})
    return proto
