"""Layer normalization."""

from collections.abc import Sequence
from dataclasses import dataclass

from rnnlab.backends.cpu.kernels.normalization import layer_norm_backward, layer_norm_forward
from rnnlab.backends.cpu.operations.base import Context, Gradient, Operation, check_shape, get_work
from rnnlab.backends.cpu.runtime.buffers import Buffer
from rnnlab.backends.cpu.runtime.plan import Argument


@dataclass(frozen=True)
class LayerNorm(Operation):
    """(inputs, weight, bias) → each row of the inputs, standardized, scaled and shifted."""

    epsilon: float

    def forward(self, ctx: Context) -> Sequence[Buffer]:
        inputs = ctx.get_input(0)
        check_shape("weight", ctx.get_input(1), inputs.columns)
        check_shape("bias", ctx.get_input(2), inputs.columns)
        ctx.saved = [ctx.plan.allocate(inputs.rows) for _ in range(2)]
        outputs = ctx.plan.allocate(*inputs.shape)
        ctx.plan.add_call(
            layer_norm_forward,
            get_work(inputs),
            args=_describe_args(ctx),
            bias=ctx.inputs[2],
            epsilon=self.epsilon,
            outputs=outputs,
        )
        return [outputs]

    def backward(self, ctx: Context, grad_outputs: Sequence[Buffer | None]) -> Sequence[Gradient]:
        grad_inputs, grad_weight, grad_bias = (ctx.plan.allocate(*ctx.get_input(index).shape) for index in range(3))
        ctx.plan.add_call(
            layer_norm_backward,
            get_work(grad_inputs),
            args=_describe_args(ctx),
            grad_outputs=grad_outputs[0],
            grad_inputs=grad_inputs,
            grad_weight=grad_weight,
            grad_bias=grad_bias,
        )
        return grad_inputs, grad_weight, grad_bias


def _describe_args(ctx: Context) -> dict[str, Argument]:
    inputs = ctx.get_input(0)
    return {
        "inputs": inputs,
        "weight": ctx.inputs[1],
        "row_count": inputs.rows,
        "column_count": inputs.columns,
        "means": ctx.saved[0],
        "inverse_stds": ctx.saved[1],
    }
