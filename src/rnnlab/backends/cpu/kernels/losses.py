"""Softmax cross-entropy for each row, and the sum of an array."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rnnlab.backends.cpu.codegen.lowering import emit_log, emit_saturating_exp
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import F32, I32, Float, Floats, Int, Ints, Pointer, Value
from rnnlab.backends.cpu.runtime.kernel import Kernel, link_kernels


class CrossEntropyArgs(NamedTuple):
    """The inputs of both passes. A target is a class id or `ignore_index`."""

    logits: Matrix  # (row_count, class_count)
    targets: Ints
    row_count: Int
    class_count: Int
    ignore_index: Int
    label_smoothing: Float
    maxima: Floats  # (row_count,): each row's largest logit
    log_sums: Floats  # (row_count,): the logarithm of each row's sum of exp(logit - maximum)


def compute_row_sum(row: Pointer, size: Value, transform: Callable[[Value], Value]) -> Value:
    """Return the sum of `transform` over the `size` floats of `row`."""
    builder = size.builder
    total = builder.variable(builder.zeros)
    for column, count in builder.loop_vectors(0, size):
        total.value += builder.mask_lanes(transform((row + column).load(count)), count)
    return total.value.sum()


def compute_row_maximum(row: Pointer, size: Value) -> Value:
    """Return the largest of the `size` floats of `row`, apart from NaNs."""
    builder = size.builder
    largest = builder.variable(builder.constant(-math.inf, builder.vector))
    for column, count in builder.loop_vectors(0, size):
        largest.value = largest.value.maximum(builder.mask_lanes((row + column).load(count), count, -math.inf))
    return largest.value.max()


@Kernel
def cross_entropy_forward(
    group: ThreadGroup, args: CrossEntropyArgs, losses: Floats, unsmoothed_losses: Floats
) -> None:
    """Write each row's loss with and without label smoothing, and `maxima` and `log_sums`."""
    builder = group.builder
    with group.parallel_region() as partition:
        rows = partition.split(args.row_count)
        with builder.loop(*rows) as row:
            maximum = compute_row_maximum(args.logits.at(row), args.class_count)
            shift = maximum.broadcast()
            args.maxima[row] = maximum
            args.log_sums[row] = compute_row_sum(
                args.logits.at(row), args.class_count, lambda logits: emit_saturating_exp(logits - shift)
            )
        for row, count in builder.loop_vectors(*rows):
            (args.log_sums + row).store(emit_log((args.log_sums + row).load(count)), count)
        with builder.loop(*rows) as row:
            is_ignored = args.targets[row].equals(args.ignore_index)
            target_logit = args.logits.at(row)[builder.select(is_ignored, 0, args.targets[row])]
            loss = builder.variable(args.log_sums[row] - (target_logit - args.maxima[row]))
            unsmoothed_losses[row] = builder.select(is_ignored, 0, loss.value)
            with builder.if_then(args.label_smoothing > 0):
                shift = args.maxima[row].broadcast()
                total = compute_row_sum(args.logits.at(row), args.class_count, lambda logits: logits - shift)
                uniform_loss = args.log_sums[row] - total / args.class_count.convert("sitofp", F32)
                loss.value += args.label_smoothing * (uniform_loss - loss.value)
            losses[row] = builder.select(is_ignored, 0, loss.value)


@Kernel
def cross_entropy_backward(
    group: ThreadGroup, args: CrossEntropyArgs, grad_losses: Floats, grad_logits: Matrix
) -> None:
    """Write `grad_logits`, given the gradient of each row's smoothed loss."""
    builder = group.builder
    with group.parallel_region() as partition, builder.loop(*partition.split(args.row_count)) as row:
        scale = builder.select(args.targets[row].equals(args.ignore_index), 0, grad_losses[row]).broadcast()
        target = args.targets[row].convert("trunc", I32).broadcast()
        other_weight = args.label_smoothing / args.class_count.convert("sitofp", F32)
        target_weight = 1 - args.label_smoothing + other_weight
        maximum = args.maxima[row].broadcast()
        log_sum = args.log_sums[row].broadcast()
        for column, count in builder.loop_vectors(0, args.class_count):
            probabilities = emit_saturating_exp(args.logits.at(row, column).load(count) - maximum - log_sum)
            is_target = (column.convert("trunc", I32).broadcast() + builder.lane_indices).equals(target)
            weights = builder.select(is_target, target_weight.broadcast(), other_weight.broadcast())
            grad_logits.at(row, column).store((probabilities - weights) * scale, count)


class SumArgs(NamedTuple):
    """`total[0]` is the sum of `values` over a divisor. In the backward pass, both hold their gradients."""

    values: Floats
    row_count: Int
    column_count: Int
    total: Floats
    divisor: Floats  # one float, or null for 1
    is_mean: Int  # whether to divide by the number of values too

    def compute_divisor(self) -> Value:
        """Return what the sum is divided by."""
        builder = self.row_count.builder
        size = builder.select(self.is_mean > 0, self.row_count * self.column_count, 1)
        divisor = builder.variable(size.convert("sitofp", F32))
        with builder.if_then(self.divisor.exists):
            divisor.value *= self.divisor[0]
        return divisor.value


@Kernel
def sum_forward(group: ThreadGroup, args: SumArgs) -> None:
    """Write `total`. It must run as one partition."""
    with group.parallel_region():
        size = args.row_count * args.column_count
        args.total[0] = compute_row_sum(args.values, size, lambda values: values) / args.compute_divisor()


@Kernel
def sum_backward(group: ThreadGroup, args: SumArgs) -> None:
    """Write the gradient of `values`."""
    builder = group.builder
    with group.parallel_region() as partition:
        grad = (args.total[0] / args.compute_divisor()).broadcast()
        for index, count in builder.loop_vectors(*partition.split(args.row_count * args.column_count, builder.lanes)):
            (args.values + index).store(grad, count)


link_kernels(cross_entropy_forward, cross_entropy_backward, sum_forward, sum_backward)
