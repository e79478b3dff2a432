"""Layer normalization over the columns of a matrix."""

from typing import NamedTuple

from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import F32, Float, Floats, Int, Value
from rnnlab.backends.cpu.kernels.losses import compute_row_sum
from rnnlab.backends.cpu.runtime.kernel import Kernel, link_kernels


class LayerNormArgs(NamedTuple):
    """The inputs of both passes, and the statistics that the forward pass writes."""

    inputs: Matrix  # (row_count, column_count)
    weight: Floats
    row_count: Int
    column_count: Int
    means: Floats  # (row_count,)
    inverse_stds: Floats  # (row_count,)

    def normalize(self, row: Value, column: Value, count: Value | None) -> Value:
        """Return a vector of the inputs, standardized."""
        centered = self.inputs.at(row, column).load(count) - self.means[row].broadcast()
        return centered * self.inverse_stds[row].broadcast()


@Kernel
def layer_norm_forward(group: ThreadGroup, args: LayerNormArgs, bias: Floats, epsilon: Float, outputs: Matrix) -> None:
    """Write `outputs`, `means` and `inverse_stds`."""
    builder = group.builder
    size = args.column_count.convert("sitofp", F32)
    with group.parallel_region() as partition, builder.loop(*partition.split(args.row_count)) as row:
        args.means[row] = compute_row_sum(args.inputs.at(row), args.column_count, lambda x: x) / size
        mean = args.means[row].broadcast()
        variance = compute_row_sum(args.inputs.at(row), args.column_count, lambda x: (x - mean) * (x - mean)) / size
        args.inverse_stds[row] = 1 / builder.call("llvm.sqrt.f32", F32, variance + epsilon)
        for column, count in builder.loop_vectors(0, args.column_count):
            scaled = args.normalize(row, column, count) * (args.weight + column).load(count)
            outputs.at(row, column).store(scaled + (bias + column).load(count), count)


@Kernel
def layer_norm_backward(
    group: ThreadGroup,
    args: LayerNormArgs,
    grad_outputs: Matrix,
    grad_inputs: Matrix,
    grad_weight: Floats,
    grad_bias: Floats,
) -> None:
    """Write the three gradients."""
    builder = group.builder
    size = args.column_count.convert("sitofp", F32)

    def load_scaled_grad(row: Value, column: Value, count: Value | None) -> Value:
        return grad_outputs.at(row, column).load(count) * (args.weight + column).load(count)

    with group.parallel_region() as partition:
        with builder.loop(*partition.split(args.row_count)) as row:
            grad_sum = builder.variable(builder.zeros)
            projection_sum = builder.variable(builder.zeros)
            for column, count in builder.loop_vectors(0, args.column_count):
                grad = load_scaled_grad(row, column, count)
                grad_sum.value += grad
                projection_sum.value += grad * args.normalize(row, column, count)
            grad_mean = (grad_sum.value.sum() / size).broadcast()
            projection = (projection_sum.value.sum() / size).broadcast()
            for column, count in builder.loop_vectors(0, args.column_count):
                grad = (
                    load_scaled_grad(row, column, count) - grad_mean - projection * args.normalize(row, column, count)
                )
                grad_inputs.at(row, column).store(grad * args.inverse_stds[row].broadcast(), count)
        columns = partition.split(args.column_count, builder.lanes)
        for column, count in builder.loop_vectors(*columns):
            (grad_weight + column).store(builder.zeros, count)
            (grad_bias + column).store(builder.zeros, count)
        with builder.loop(0, args.row_count) as row:
            for column, count in builder.loop_vectors(*columns):
                grad = grad_outputs.at(row, column).load(count)
                (grad_weight + column).accumulate(grad * args.normalize(row, column, count), count)
                (grad_bias + column).accumulate(grad, count)


link_kernels(layer_norm_forward, layer_norm_backward)
