"""The prediction function, traced to ONNX and given named inputs and outputs."""

import json

import jax
import jax2onnx
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from polytome.decisions.policy import DECISIONS
from polytome.export.inputs import BATCH, INNER, OUTPUTS, declared, gathering
from polytome.model.description import describe
from polytome.model.fitted import Model

_OPSET = 21


def _traced(model: Model) -> onnx.ModelProto:
    with jax.enable_x64(True):
        predictor, thresholds = jax.device_put((model.predictor, model.promise.thresholds))

        def function(*values: jax.Array) -> tuple[jax.Array, ...]:
            return predictor(thresholds, *values)[: len(OUTPUTS)]

        (batch,) = jax.export.symbolic_shape(BATCH)
        blanks = model.schema.blank_values(0)
        shapes = [jax.ShapeDtypeStruct((batch, *each.shape[1:]), each.dtype) for each in blanks]
        proto = jax2onnx.to_onnx(function, shapes, model_name="polytome", opset=_OPSET)
    return onnx.compose.add_prefix(proto, INNER, rename_functions=False)


def build_graph(model: Model) -> onnx.ModelProto:
    graph = (proto := _traced(model)).graph
    blocks, results = ([value.name for value in values] for values in (graph.input, graph.output))
    decisions = numpy_helper.from_array(np.array(DECISIONS, object), f"{INNER}decisions")
    graph.initializer.append(decisions)
    after = [
        helper.make_node("Identity", results[:1], OUTPUTS[:1]),
        helper.make_node("Identity", results[1:2], OUTPUTS[1:2]),
        helper.make_node("Gather", [decisions.name, results[2]], OUTPUTS[2:]),
    ]
    outputs = [
        helper.make_tensor_value_info(OUTPUTS[0], TensorProto.DOUBLE, [BATCH, len(model.classes)]),
        helper.make_tensor_value_info(OUTPUTS[1], TensorProto.DOUBLE, [BATCH]),
        helper.make_tensor_value_info(OUTPUTS[2], TensorProto.STRING, [BATCH]),
    ]
    for field, values in (
        (graph.node, [*gathering(model.schema, blocks), *graph.node, *after]),
        (graph.input, declared(model.schema)),
        (graph.output, outputs),
    ):
        del field[:]
        field.extend(values)
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    facts = describe(model)
    kept = ("classes", "policy", "columns", "image", "missing", "versions")
    helper.set_model_props(proto, {name: json.dumps(facts[name]) for name in kept if name in facts})
    return proto
