"""The values of a kernel: scalars, vectors and pointers, whose Python operators emit LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from llvmlite import ir

if TYPE_CHECKING:
    from rnnlab.backends.cpu.codegen.builder import KernelBuilder

I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
F64 = ir.DoubleType()
VOID = ir.VoidType()
POINTER = ir.PointerType()


class _BFloat16Type(ir.Type):  # type: ignore[misc]
    """LLVM's `bfloat`, for which llvmlite has no class."""

    def _to_string(self) -> str:
        return "bfloat"


BF16 = _BFloat16Type()


def is_floating_point(value_type: ir.Type) -> bool:
    """Return whether `value_type` is a floating-point scalar or vector."""
    return getattr(value_type, "element", value_type) in (F32, F64)


def _create_arithmetic(
    int_instruction: str, float_instruction: str = "", reflected: bool = False
) -> Callable[[Value, Value | float], Value]:
    def emit(a: Value, b: Value | float) -> Value:
        builder = a.builder
        operands = [a.ir, builder.constant(b, a.ir.type).ir]
        if reflected:
            operands.reverse()
        if is_floating_point(a.ir.type):  # "contract" allows fused multiply-adds
            return Value(builder, getattr(builder.ir, float_instruction)(*operands, flags=["contract"]))
        return Value(builder, getattr(builder.ir, int_instruction)(*operands))

    return emit


def _create_comparison(operator: str) -> Callable[[Value, Value | float], Value]:
    def emit(a: Value, b: Value | float) -> Value:
        builder = a.builder
        compare = builder.ir.fcmp_ordered if is_floating_point(a.ir.type) else builder.ir.icmp_signed
        return Value(builder, compare(operator, a.ir, builder.constant(b, a.ir.type).ir))

    return emit


class Value:
    """A scalar or vector that exists when the kernel runs. Integer division and shifts are unsigned."""

    def __init__(self, builder: KernelBuilder, instruction: ir.Value) -> None:
        self.builder = builder
        self.ir = instruction

    __add__ = __radd__ = _create_arithmetic("add", "fadd")
    __mul__ = __rmul__ = _create_arithmetic("mul", "fmul")
    __sub__ = _create_arithmetic("sub", "fsub")
    __rsub__ = _create_arithmetic("sub", "fsub", reflected=True)
    __truediv__ = _create_arithmetic("", "fdiv")
    __rtruediv__ = _create_arithmetic("", "fdiv", reflected=True)
    __floordiv__ = _create_arithmetic("udiv")
    __mod__ = _create_arithmetic("urem")
    __and__ = _create_arithmetic("and_")
    __or__ = _create_arithmetic("or_")
    __xor__ = _create_arithmetic("xor")
    __lshift__ = _create_arithmetic("shl")
    __rshift__ = _create_arithmetic("lshr")
    __lt__ = _create_comparison("<")
    __le__ = _create_comparison("<=")
    __gt__ = _create_comparison(">")
    __ge__ = _create_comparison(">=")
    equals = _create_comparison("==")

    def __invert__(self) -> Value:
        return Value(self.builder, self.builder.ir.not_(self.ir))

    def minimum(self, limit: Value | float) -> Value:
        """Return the smaller of this value and `limit`. A NaN in this value is propagated."""
        return self.builder.select(self > limit, limit, self)

    def maximum(self, limit: Value | float) -> Value:
        """Return the larger of this value and `limit`. A NaN in this value is propagated."""
        return self.builder.select(self < limit, limit, self)

    def ceil_divide(self, divisor: Value | int) -> Value:
        """Return this integer divided by `divisor`, rounded up."""
        return (self + (divisor - 1)) // divisor

    def convert(self, instruction: str, result_type: ir.Type) -> Value:
        """Apply the LLVM conversion `instruction`, such as `trunc` or `bitcast`."""
        return Value(self.builder, getattr(self.builder.ir, instruction)(self.ir, result_type))

    def broadcast(self) -> Value:
        """Return a vector with this scalar in every lane."""
        builder = self.builder
        vector_type = ir.VectorType(self.ir.type, builder.lanes)
        first_lane = builder.ir.insert_element(vector_type(ir.Undefined), self.ir, I32(0))
        return Value(builder, builder.ir.shuffle_vector(first_lane, first_lane, builder.int_vector(None)))

    def sum(self) -> Value:
        """Return the sum of this vector's lanes."""
        builder = self.builder
        total = builder.call(f"llvm.vector.reduce.fadd.v{builder.lanes}f32", F32, builder.constant(0, F32), self)
        total.ir.fastmath.add("reassoc")
        return total

    def max(self) -> Value:
        """Return the largest of this vector's lanes. The result is unspecified if one is a NaN."""
        largest = self.builder.call(f"llvm.vector.reduce.fmax.v{self.builder.lanes}f32", F32, self)
        largest.ir.fastmath.add("nnan")
        return largest

    def first_lane(self) -> Value:
        """Return lane 0 of this vector."""
        return Value(self.builder, self.builder.ir.extract_element(self.ir, I32(0)))


class Pointer:
    """An array. `pointer[index]` is one element, and `pointer.load()` is a vector of them."""

    def __init__(self, builder: KernelBuilder, instruction: ir.Value, element_type: ir.Type = F32) -> None:
        self.builder = builder
        self.ir = instruction
        self.element_type = element_type

    def __add__(self, offset: Value | int) -> Pointer:
        builder = self.builder
        if offset == 0:
            return Pointer(builder, self.ir, self.element_type)
        address = builder.ir.gep(self.ir, [builder.constant(offset).ir], source_etype=self.element_type)
        return Pointer(builder, address, self.element_type)

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self.builder, self.builder.ir.load((self + index).ir, typ=self.element_type))

    def __setitem__(self, index: Value | int, value: Value | float) -> None:
        self.builder.ir.store(self.builder.constant(value, self.element_type).ir, (self + index).ir)

    @staticmethod
    def from_address(address: Value, element_type: ir.Type = F32) -> Pointer:
        """Return the pointer whose integer value is `address`."""
        return Pointer(address.builder, address.convert("inttoptr", POINTER).ir, element_type)

    @property
    def exists(self) -> Value:
        """Return whether this pointer is not null."""
        return Value(self.builder, self.builder.ir.ptrtoint(self.ir, I64)) > 0

    def offset_if_exists(self, offset: Value) -> Pointer:
        """Return this pointer plus `offset`, or null if this pointer is null."""
        return self + self.builder.select(self.exists, offset, 0)

    def load(self, count: Value | None = None) -> Value:
        """Load a vector. With `count`, read at most that many floats, and set the other lanes to zero."""
        if count is None:
            return self._load_lanes(None)
        loaded = self.builder.variable(self.builder.zeros)
        for lane_count in self.builder.branch_on_count(count):
            loaded.value = self._load_lanes(lane_count)
        return loaded.value

    def _load_lanes(self, count: Value | None) -> Value:
        """Emit `load` for a `count` that `branch_on_count` has yielded."""
        builder = self.builder
        if count is None:
            return Value(builder, builder.ir.load(self.ir, typ=builder.vector, align=4))
        intrinsic = f"llvm.masked.load.v{builder.lanes}f32.p0"
        mask = builder.get_lane_mask(count)
        return builder.call(intrinsic, builder.vector, self, builder.constant(4, I32), mask, builder.zeros)

    def store(self, vector: Value, count: Value | None = None) -> None:
        """Store `vector`. With `count`, which is not negative, write at most that many floats."""
        for lane_count in [None] if count is None else self.builder.branch_on_count(count):
            self._store_lanes(vector, lane_count)

    def _store_lanes(self, vector: Value, count: Value | None) -> None:
        """Emit `store` for a `count` that `branch_on_count` has yielded."""
        builder = self.builder
        if count is None:
            builder.ir.store(vector.ir, self.ir, align=4)
        elif builder.target.lanes == 16:
            intrinsic = f"llvm.masked.store.v{builder.lanes}f32.p0"
            builder.call(intrinsic, VOID, vector, self, builder.constant(4, I32), builder.get_lane_mask(count))
        else:
            self._store_pieces(vector, count)

    def _store_pieces(self, vector: Value, count: Value) -> None:
        """Store a piece of `vector` for each set bit of `count`. AVX2's masked store is slow on AMD's processors."""
        builder = self.builder
        size = builder.lanes
        while size := size // 2:
            halves = [ir.VectorType(I32, size)(list(range(start, start + size))) for start in (0, size)]
            low, high = (Value(builder, builder.ir.shuffle_vector(vector.ir, vector.ir, half)) for half in halves)
            is_stored = (count & size) > 0
            with builder.if_then(is_stored):
                builder.ir.store(low.ir, (self + (count & -2 * size)).ir, align=4)
            vector = builder.select(is_stored, high, low)

    def accumulate(self, vector: Value, count: Value | None = None) -> None:
        """Add `vector` to the stored floats."""
        self.store(self.load(count) + vector, count)

    def prefetch(self, level: int = 2) -> None:
        """Request the line into the cache of `level`, without waiting for it. The address need not be valid."""
        read_access, locality, data_cache = (self.builder.constant(flag, I32) for flag in (0, 4 - level, 1))
        self.builder.call("llvm.prefetch.p0", VOID, self, read_access, locality, data_cache)


class Variable(Pointer):
    """A mutable value. LLVM keeps it in a register."""

    @property
    def value(self) -> Value:
        """Return the current value."""
        return Value(self.builder, self.builder.ir.load(self.ir, typ=self.element_type))

    @value.setter
    def value(self, new_value: Value) -> None:
        self.builder.ir.store(new_value.ir, self.ir)


class PointerVariable:
    """A mutable pointer to floats."""

    def __init__(self, address: Variable) -> None:
        self._address = address

    @property
    def pointer(self) -> Pointer:
        """Return the current pointer."""
        return Pointer(self._address.builder, self._address.value.ir)

    def advance(self, offset: Value | int) -> None:
        """Add `offset` floats. The result is opaque to LLVM, which would rewrite several pointers as one slow chain."""
        builder = self._address.builder
        signature = ir.FunctionType(POINTER, [POINTER])
        self._address.value = Value(builder, builder.ir.asm(signature, "", "=r,0", [(self.pointer + offset).ir], False))


# The types of a kernel's parameters. An array's metadata is its torch dtype.
Int = Annotated[Value, "int"]
Float = Annotated[Value, "float"]
Floats = Annotated[Pointer, "float32"]
Ints = Annotated[Pointer, "int64"]
Int32s = Annotated[Pointer, "int32"]
