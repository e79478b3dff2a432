"""One pass of dual coordinate descent for linear SVMs with squared hinge loss (Hsieh et al., 2008).

Each class is trained against the rest, and each lane of a vector is one class.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import I64, Floats, Int, Int32s, Ints, Value
from rnnlab.backends.cpu.runtime.kernel import Kernel


@Kernel
def run_coordinate_descent(
    group: ThreadGroup,
    row_order: Ints,
    row_count: Int,
    class_count: Int,
    row_offsets: Ints,
    feature_indices: Int32s,
    values: Floats,
    signs: Floats,
    diagonal_terms: Floats,
    feature_scales: Floats,
    weights: Floats,
    bias: Floats,
    duals: Floats,
) -> None:
    """Visit the rows in `row_order`. The arrays are the fields of `SvmProblem` and `SvmSolution`."""
    builder = group.builder

    @contextmanager
    def loop_features(row: Value, first_class: Value) -> Iterator[tuple[Value, Value]]:
        with builder.loop(row_offsets[row], row_offsets[row + 1]) as entry:
            yield values[entry].broadcast(), feature_indices[entry].convert("sext", I64) * class_count + first_class

    with group.parallel_region() as partition:
        for first_class, count in builder.loop_vectors(*partition.split(class_count, builder.lanes)):
            with builder.loop(0, row_count) as visit:
                row = row_order[visit]
                score = builder.variable((bias + first_class).load(count))
                hessian = builder.variable(builder.zeros + 1)
                with loop_features(row, first_class) as (value, index):
                    score.value += value * (weights + index).load(count)
                    hessian.value += value * value * (feature_scales + index).load(count)
                sign = (signs + (row * class_count + first_class)).load(count)
                diagonal = diagonal_terms[row].broadcast()
                row_duals = duals + (row * class_count + first_class)
                old_dual = row_duals.load(count)
                gradient = sign * score.value - 1 + diagonal * old_dual
                new_dual = (old_dual - gradient / (hessian.value + diagonal)).maximum(0)
                row_duals.store(new_dual, count)
                change = (new_dual - old_dual) * sign
                (bias + first_class).accumulate(change, count)
                with loop_features(row, first_class) as (value, index):
                    (weights + index).accumulate(change * value * (feature_scales + index).load(count), count)
