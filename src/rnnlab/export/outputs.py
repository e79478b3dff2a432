"""The ONNX model's outputs for each type of target, and their expected values."""

import functools

from torch import Tensor

from rnnlab.export.base import Outputs
from rnnlab.export.graph import GraphBuilder, Shape
from rnnlab.tasks.targets.base import Target
from rnnlab.tasks.targets.label_sets import MultiLabelTarget
from rnnlab.tasks.targets.labels import LabelTarget
from rnnlab.tasks.targets.numbers import NumericTarget


@functools.singledispatch
def add_outputs(target: Target, graph: GraphBuilder, x: str, axes: Shape) -> None:
    """Declare the outputs, given the result `x` of the head: (*axes, target.output_size)."""
    graph.add_output("logits", x, [*axes, target.output_size])


@functools.singledispatch
def compute_outputs(target: Target, x: Tensor) -> Outputs:
    """Return the values that the outputs of `add_outputs` must have."""
    return {"logits": x.numpy()}


@add_outputs.register
def _add_label_outputs(target: LabelTarget, graph: GraphBuilder, x: str, axes: Shape) -> None:
    graph.add_output("logits", x, [*axes, target.output_size])
    graph.add_output("probabilities", graph.Softmax(x), [*axes, target.output_size])


@add_outputs.register
def _add_multilabel_outputs(target: MultiLabelTarget, graph: GraphBuilder, x: str, axes: Shape) -> None:
    graph.add_output("logits", x, [*axes, target.output_size])
    graph.add_output("probabilities", graph.Sigmoid(x), [*axes, target.output_size])


@add_outputs.register
def _add_numeric_outputs(target: NumericTarget, graph: GraphBuilder, x: str, axes: Shape) -> None:
    values = graph.Add(graph.Mul(x, target.std), target.mean)
    if target.output_size == 1:
        graph.add_output("prediction", graph.Squeeze(values, [-1]), axes)
    else:
        graph.add_output("prediction", values, [*axes, target.output_size])


@compute_outputs.register
def _compute_numeric_outputs(target: NumericTarget, x: Tensor) -> Outputs:
    return {"prediction": target.squeeze(target.decode(x))}
