"""Building an ONNX graph from single operators and from traced functions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 21
BATCH = "batch"
INNER = "polytome/"
"""Starts every inner name, so that none can clash with a column's."""


class Nodes:
    def __init__(self) -> None:
        self.model = helper.make_model(helper.make_graph([], "polytome", [], []), opset_imports=[])
        self.graph = self.model.graph

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{INNER}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def call(
        self, function: Callable[..., Sequence[Any]], inputs: Sequence[str], like: Sequence[Any]
    ) -> list[str]:
        """`like` are arrays of the inputs' types, and of their shapes but for the first side."""
        (batch,), prefix = jax.export.symbolic_shape(BATCH), f"{INNER}{len(self.graph.node)}/"
        shapes = [jax.ShapeDtypeStruct((batch, *each.shape[1:]), each.dtype) for each in like]
        with jax.enable_x64(True):
            proto = jax2onnx.to_onnx(function, shapes, model_name="polytome", opset=OPSET)
        graph = onnx.compose.add_prefix(proto, prefix, rename_functions=False).graph
        for name, value in zip(inputs, graph.input, strict=True):
            self.add("Identity", name, output=value.name)
        # Its value_info is left behind, as each function's batch has a size of its own.
        self.graph.node.extend(graph.node)
        self.graph.initializer.extend(graph.initializer)
        self.model.functions.extend(f for f in proto.functions if f not in self.model.functions)
        known = self.model.opset_import
        known.extend(each for each in proto.opset_import if each not in known)
        self.model.ir_version = proto.ir_version
        return [value.name for value in graph.output]
