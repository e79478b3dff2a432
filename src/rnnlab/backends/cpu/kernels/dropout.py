"""Dropout without a stored mask: whether an element is kept is a hash of its index and a seed."""

from rnnlab.backends.cpu.codegen.threads import ThreadGroup
from rnnlab.backends.cpu.codegen.values import I32, Float, Floats, Int, Ints, Value
from rnnlab.backends.cpu.runtime.kernel import Kernel


@Kernel
def apply_dropout(
    group: ThreadGroup,
    inputs: Floats,
    outputs: Floats,  # may be `inputs`
    row_count: Int,
    column_count: Int,
    seed: Ints,  # one integer
    rate: Float,
    scale: Float,
) -> None:
    """Zero a fraction `rate` of `inputs`, and multiply the rest by `scale`."""
    builder = group.builder
    with group.parallel_region() as partition:
        offset = seed[0].convert("trunc", I32).broadcast()
        key = (seed[0] >> 32).convert("trunc", I32).broadcast()
        for start, count in builder.loop_vectors(*partition.split(row_count * column_count, builder.lanes)):
            indices = start.convert("trunc", I32).broadcast() + builder.lane_indices
            bits = _fmix32(_fmix32(indices + offset) ^ key)
            uniform = (bits >> 8).convert("sitofp", builder.vector) * 2.0**-24
            factor = builder.select(uniform < rate.broadcast(), 0, scale.broadcast())
            (outputs + start).store((inputs + start).load(count) * factor, count)


def _fmix32(bits: Value) -> Value:
    """Apply MurmurHash3's finalizer."""
    bits = (bits ^ (bits >> 16)) * (0x85EBCA6B - 2**32)
    bits = (bits ^ (bits >> 13)) * (0xC2B2AE35 - 2**32)
    return bits ^ (bits >> 16)
