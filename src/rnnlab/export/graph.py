"""Build an ONNX graph by calls: `graph.Add(x, 1.0)` adds a node, and returns the name of its output."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper
from torch import Tensor

FLOAT = onnx.TensorProto.FLOAT
INT32 = onnx.TensorProto.INT32
INT64 = onnx.TensorProto.INT64

Operand = str | Tensor | ArrayLike  # the name of a value, or a constant
Shape = Sequence[int | str | None]  # a string names a dynamic axis

_OPSET = 17
_IR_VERSION = 8


class Operator(Protocol):
    def __call__(self, *inputs: Operand, **attributes: object) -> str: ...


class GraphBuilder:
    """Each ONNX operator with one output is a method. A builder with a `parent` builds a subgraph."""

    def __init__(self, parent: GraphBuilder | None = None) -> None:
        self.proto = onnx.GraphProto(name="body" if parent else "rnnlab")
        self._root: GraphBuilder = parent._root if parent else self
        self._counter = itertools.count()
        self._tensor_names: dict[Tensor, str] = {}  # by identity, so that tied weights are stored once

    def __getattr__(self, operator: str) -> Operator:
        return lambda *inputs, **attributes: self.add_node(operator, inputs, 1, **attributes)[0]

    def add_node(self, operator: str, inputs: Sequence[Operand], output_count: int, **attributes: object) -> list[str]:
        """Add a node, and return the names of its outputs."""
        names = [self.create_name() for _ in range(output_count)]
        node = helper.make_node(operator, [self._to_name(operand) for operand in inputs], names)
        node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        self.proto.node.append(node)
        return names

    def add_input(self, name: str, dtype: DTypeLike, shape: Shape, default: ArrayLike | None = None) -> str:
        """Declare an input, which is optional if it has a `default`, and return the name of its value."""
        tensor_type = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        if default is None:
            self.proto.input.append(helper.make_value_info(name, tensor_type))
            return name
        # An initializer of the same name would also be a default, but onnxruntime warns of that on every load.
        self.proto.input.append(helper.make_value_info(name, helper.make_optional_type_proto(tensor_type)))
        given, absent = GraphBuilder(self), GraphBuilder(self)
        given.proto.output.append(helper.make_value_info(given.OptionalGetElement(name), tensor_type))
        absent.proto.output.append(helper.make_value_info(absent.Identity(np.asarray(default, dtype)), tensor_type))
        return self.If(self.OptionalHasElement(name), then_branch=given.proto, else_branch=absent.proto)

    def add_output(self, name: str, value: str, shape: Shape) -> None:
        """Declare the float32 `value` as the output `name`."""
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def add_indices(self, x: str, axis: int) -> str:
        """Return 0, 1, ... up to the size of `x` along `axis`."""
        return self.Range(0, self.Gather(self.Shape(x), axis), 1)

    def create_name(self) -> str:
        """Return a name that no value in the model has."""
        return f"v{next(self._root._counter)}"

    def to_model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="rnnlab")

    def _to_name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, Tensor):
            return self._add_constant(operand)
        if operand not in self._root._tensor_names:
            self._root._tensor_names[operand] = self._add_constant(operand.detach().numpy())
        return self._root._tensor_names[operand]

    def _add_constant(self, value: ArrayLike) -> str:
        """Store `value`; Python's floats become float32, and its integers int64 on every platform."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        elif array.dtype.kind == "i" and not isinstance(value, np.ndarray):
            array = array.astype(np.int64)
        name = self.create_name()
        self._root.proto.initializer.append(numpy_helper.from_array(array, name))
        return name
