"""Building an ONNX graph from single operators and from traced functions."""

import itertools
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


def tensor_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Nodes:
    def __init__(self) -> None:
        self.model = helper.make_model(helper.make_graph([], "polytome", [], []), opset_imports=[])
        self.graph, self._numbers = self.model.graph, itertools.count()

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{INNER}{next(self._numbers)}"
        self.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_several(self, operator: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [f"{INNER}{next(self._numbers)}" for _ in range(count)]
        self.graph.node.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def choice(
        self, condition: str, branches: Sequence[Callable[[], Sequence[str]]], like: Sequence[Any]
    ) -> list[str]:
        """Only the nodes that one of the two `branches` adds are run: the first if it is true."""
        graphs, types = [], [tensor_type(each.dtype) for each in like]
        for branch in branches:
            start = len(self.graph.node)
            results = zip([self.add("Identity", name) for name in branch()], types, strict=True)
            outputs = [helper.make_tensor_value_info(*each, None) for each in results]
            graphs.append(helper.make_graph(self.graph.node[start:], "branch", [], outputs))
            del self.graph.node[start:]
        return self.add_several(
            "If", len(like), condition, then_branch=graphs[0], else_branch=graphs[1]
        )

    def call(
        self, function: Callable[..., Sequence[Any]], inputs: Sequence[str], like: Sequence[Any]
    ) -> list[str]:
        """`like` are arrays of the inputs' types, and of their shapes but for the first side."""
        (batch,), prefix = jax.export.symbolic_shape(BATCH), f"{INNER}{next(self._numbers)}/"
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
