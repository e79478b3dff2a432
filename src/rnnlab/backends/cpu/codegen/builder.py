"""A small language for kernels: Python that emits LLVM instructions when it runs.

`a * b + c` on values emits the arithmetic, and `with builder.loop(0, n) as index` emits a loop. A plain Python `for`
or `if` runs during code generation, so it unrolls or specializes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.codegen.values import (
    F32,
    I32,
    I64,
    POINTER,
    VOID,
    Pointer,
    PointerVariable,
    Value,
    Variable,
    is_floating_point,
)


class _Remainder(Value):
    """A count that is known to be below the number of lanes."""


class KernelBuilder:
    """Emits the body of one function."""

    def __init__(self, module: ir.Module, target: Target, name: str, parameter_types: Sequence[ir.Type]) -> None:
        self.module = module
        self.target = target
        self.lanes = target.lanes
        self.function = ir.Function(module, ir.FunctionType(VOID, parameter_types), name)
        self.ir = ir.IRBuilder(self.function.append_basic_block())

    @property
    def vector(self) -> ir.VectorType:
        """Return the type of `lanes` floats."""
        return ir.VectorType(F32, self.lanes)

    @property
    def int_vector(self) -> ir.VectorType:
        """Return the type of `lanes` 32-bit integers."""
        return ir.VectorType(I32, self.lanes)

    @property
    def zeros(self) -> Value:
        """Return a vector of zeros."""
        return self.constant(0, self.vector)

    @property
    def lane_indices(self) -> Value:
        """Return the integer vector 0, 1, 2 and so on."""
        return Value(self, self.int_vector(list(range(self.lanes))))

    def constant(self, value: Value | float, value_type: ir.Type = I64) -> Value:
        """Return a Python number as a constant of `value_type`, and a `Value` unchanged."""
        if isinstance(value, Value):
            return value
        number = float(value) if is_floating_point(value_type) else value
        return Value(self, value_type([number] * self.lanes if isinstance(value_type, ir.VectorType) else number))

    def variable(self, initial: Value) -> Variable:
        """Return a mutable value that starts as `initial`."""
        variable = Variable(self, self._allocate_on_stack(initial.ir.type), initial.ir.type)
        variable.value = initial
        return variable

    def allocate_floats(self, count: int) -> Pointer:
        """Return `count` uninitialized floats on the stack, aligned as a vector. `count` is a multiple of `lanes`."""
        return Pointer(self, self._allocate_on_stack(ir.ArrayType(self.vector, count // self.lanes)))

    def _allocate_on_stack(self, value_type: ir.Type) -> ir.Value:
        with self.ir.goto_entry_block():
            self.ir.position_at_start(self.function.entry_basic_block)
            stack_slot = self.ir.alloca(value_type)
        stack_slot.type = POINTER
        return stack_slot

    def pointer_variable(self, initial: Pointer) -> PointerVariable:
        """Return a mutable pointer that starts as `initial`."""
        return PointerVariable(self.variable(Value(self, initial.ir)))

    def select(self, condition: Value, then: Value | float, otherwise: Value | float) -> Value:
        """Return `then` where `condition` holds, and `otherwise` elsewhere."""
        value_type = next((choice.ir.type for choice in (then, otherwise) if isinstance(choice, Value)), I64)
        choices = (self.constant(choice, value_type).ir for choice in (then, otherwise))
        return Value(self, self.ir.select(condition.ir, *choices))

    def select_pointer(self, condition: Value, then: Pointer, otherwise: Pointer) -> Pointer:
        """Return `then` if `condition` holds, and `otherwise` if not."""
        return Pointer(self, self.ir.select(condition.ir, then.ir, otherwise.ir), then.element_type)

    def call(self, name: str, result_type: ir.Type, *arguments: Value | Pointer) -> Value:
        """Call the LLVM intrinsic `name`."""
        signature = ir.FunctionType(result_type, [argument.ir.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Value(self, self.ir.call(function, [argument.ir for argument in arguments]))

    @contextmanager
    def if_then(self, condition: Value) -> Iterator[None]:
        """Emit a body that runs if `condition` holds."""
        with self.ir.if_then(condition.ir):
            yield

    def branch(self, condition: Value) -> Iterator[bool]:
        """Emit the body of `for holds in builder.branch(condition)` twice, once for each outcome."""
        with self.ir.if_else(condition.ir) as blocks:
            for holds, block in zip((True, False), blocks, strict=True):
                with block:
                    yield holds

    def switch(self, value: Value, cases: Iterable[int]) -> Iterator[int]:
        """Emit the body of `for case in builder.switch(value, cases)` for each case. Other values skip it."""
        exit_block = self.ir.append_basic_block()
        instruction = self.ir.switch(value.ir, exit_block)
        for case in cases:
            self.ir.position_at_end(self.ir.append_basic_block())
            instruction.add_case(case, self.ir.block)
            yield case
            self.ir.branch(exit_block)
        self.ir.position_at_end(exit_block)

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Emit a loop that runs while `condition()` holds."""
        header, body, exit_block = (self.ir.append_basic_block() for _ in range(3))
        self.ir.branch(header)
        self.ir.position_at_end(header)
        self.ir.cbranch(condition().ir, body, exit_block)
        self.ir.position_at_end(body)
        yield
        self.ir.branch(header)
        self.ir.position_at_end(exit_block)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Emit a loop over `range(start, stop, step)`."""
        index = self.variable(self.constant(start))
        with self.loop_while(lambda: index.value < stop):
            yield index.value
            index.value += step

    @contextmanager
    def loop_blocks(self, start: Value | int, stop: Value, size: Value | int) -> Iterator[tuple[Value, Value]]:
        """Emit a loop over the start and the length of each block of `size`. The last block may be shorter."""
        with self.loop(start, stop, size) as block_start:
            yield block_start, (stop - block_start).minimum(size)

    def loop_vectors(self, start: Value | int, stop: Value) -> Iterator[tuple[Value, Value | None]]:
        """Emit the body of `for index, count in ...` twice: for whole vectors, then for the last `count` floats."""
        remainder_start = stop - (stop - start) % self.lanes
        with self.loop(start, remainder_start, self.lanes) as index:
            yield index, None
        with self.if_then(remainder_start < stop):
            yield remainder_start, _Remainder(self, (stop - remainder_start).ir)

    def loop_interleaved(self, stop: Value, register_count: int) -> Iterator[tuple[Value, Value | None]]:
        """Emit `loop_vectors`, after a loop whose vectors span several registers and so have independent chains."""
        lanes = self.lanes
        wide_stop = stop - stop % (lanes * register_count)
        self.lanes *= register_count
        with self.loop(0, wide_stop, self.lanes) as index:
            yield index, None
        self.lanes = lanes
        yield from self.loop_vectors(wide_stop, stop)

    def get_lane_mask(self, count: Value) -> Value:
        """Return the mask of the first `count` lanes."""
        return self.lane_indices < count.minimum(self.lanes).convert("trunc", I32).broadcast()

    def mask_lanes(self, vector: Value, count: Value | None, fill: float = 0) -> Value:
        """Return `vector`, with `fill` in the lanes from `count` on if that is given."""
        return vector if count is None else self.select(self.get_lane_mask(count), vector, fill)

    def branch_on_count(self, count: Value) -> Iterator[Value | None]:
        """Yield `count`. Only AVX-512 masks cheaply, so other targets branch, and yield None for a whole vector."""
        needs_branch = self.target.lanes < 16 and not isinstance(count, _Remainder)
        for is_full in self.branch(count >= self.lanes) if needs_branch else [False]:
            yield None if is_full else count
