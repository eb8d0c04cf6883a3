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


def _condensed(nodes: Nodes, model: Model) -> tuple[list[str], list[np.ndarray]]:
    """Each block's values after any slow first step, with an example of them."""
    blocks, values = gathered(nodes, model.schema), list(model.schema.blank_values(1))
    for index, encoder in enumerate(model.predictor.encoders):
        if encoder.condenser() is not None:
            step, like = _on_device(encoder).condensed, values[index]
            (blocks[index],) = nodes.call(lambda v, step=step: [step(v)], [blocks[index]], [like])
            values[index] = np.zeros(jax.eval_shape(step, like).shape, np.float32)
    return blocks, values


def _members(nodes: Nodes, model: Model, blocks: Sequence[str], values: Sequence[Any]) -> list[str]:
    predictor = _on_device(dataclasses.replace(model.predictor, gaps=None))
    return nodes.call(lambda *v: predictor(*v)[:2], blocks, values)


def _complete(nodes: Nodes, scores: Sequence[str], like: Scores) -> list[str]:
    return nodes.call(Scores.complete, scores, like[:2])


def _with_gaps(
    nodes: Nodes,
    model: Model,
    gaps: Gaps,
    blocks: Sequence[str],
    values: Sequence[Any],
    like: Scores,
) -> list[str]:
    """As `Runner` does, only the rows that have gaps are drawn again."""
    encoders, add = _on_device(model.predictor.encoders), nodes.add
    zero, one, end = (nodes.constant([n]) for n in (0, 1, 2**62))
    (worst,) = nodes.call(lambda *v: [gaps.find(encoders, v).max(axis=1)], blocks, values)
    rows, n_rows = add("Squeeze", add("NonZero", worst), zero), add("Shape", worst)
    some = add("Greater", add("Shape", rows), zero)
    rest = gaps.fill(model.predictor.encoders, values)[1]

    def extended() -> list[str]:
        lacking = [add("Gather", block, rows) for block in blocks]
        filled = nodes.call(lambda *v: jax.tree.leaves(gaps.fill(encoders, v)), lacking, values)
        both = [add("Concat", *pair, axis=0) for pair in zip(blocks, filled, strict=False)]
        return both + filled[len(blocks) :]

    def unchanged() -> list[str]:
        return [*blocks, *(nodes.constant(each, each.dtype) for each in rest)]

    inputs = nodes.choice(some, (extended, unchanged), [*values, *rest])
    scores = _members(nodes, model, inputs[: len(blocks)], values)

    def combined() -> list[str]:
        each = [np.stack([array] * DRAWS, axis=1) for array in like[:2]]
        drawn = [
            add("Reshape", add("Slice", name, n_rows, end), nodes.constant([-1, *array.shape[1:]]))
            for name, array in zip(scores, each, strict=False)
        ]
        parts = nodes.call(gaps.combine, [*drawn, *inputs[len(blocks) :]], [*each, *rest])
        whole = _complete(nodes, [add("Slice", name, zero, n_rows) for name in scores], like)
        places = add("Unsqueeze", rows, one)
        return [add("ScatterND", a, places, b) for a, b in zip(whole, parts, strict=True)]

    return nodes.choice(some, (combined, lambda: _complete(nodes, scores, like)), like)


def _drop_unused_constants(graph: onnx.GraphProto) -> set[str]:
    """ONNX Runtime warns of each. Gives the names that the graph and its branches use."""
    used = {each.name for each in graph.output}
    for node in graph.node:
        branches = (_drop_unused_constants(a.g) for a in node.attribute if a.HasField("g"))
        used.update(node.input, *branches)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    return used


def build_graph(model: Model) -> onnx.ModelProto:
    nodes, predictor, n_classes = Nodes(), model.predictor, len(model.classes)
    blocks, values = _condensed(nodes, model)
    like = Scores.complete(np.ones((1, n_classes)), np.ones(1))
    if predictor.gaps is None:
        scores = _complete(nodes, _members(nodes, model, blocks, values), like)
    else:
        scores = _with_gaps(nodes, model, predictor.gaps, blocks, values, like)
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
    _drop_unused_constants(nodes.graph)
    proto, facts = nodes.model, describe(model)
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    kept = ("classes", "policy", "columns", "image", "photo_columns", "missing", "versions")
    metadata = {name: json.dumps(facts[name]) for name in kept if name in facts}
    for column in model.schema.columns:
        metadata |= column.port(model.schema.missing).metadata
    helper.set_model_props(proto, metadata)
    return proto
