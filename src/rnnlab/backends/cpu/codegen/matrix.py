"""A kernel's view of a row-major matrix."""

from typing import NamedTuple

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.values import Floats, Int, Pointer, Value

ABSENT_STRIDE = -1


class Matrix(NamedTuple):
    """Rows that lie `stride` floats apart. A stride of 0 repeats one row, and a negative one means no matrix."""

    data: Floats
    stride: Int

    @staticmethod
    def absent(builder: KernelBuilder) -> "Matrix":
        """Return no matrix."""
        return Matrix(Pointer.from_address(builder.constant(0)), builder.constant(ABSENT_STRIDE))

    @staticmethod
    def repeat_row(row: Pointer) -> "Matrix":
        """Return the matrix whose every row is `row`. It is absent if `row` is null."""
        return Matrix(row, row.builder.constant(0)).keep_if(row.exists)

    @staticmethod
    def select(condition: Value, then: "Matrix", otherwise: "Matrix") -> "Matrix":
        """Return `then` if `condition` holds, and `otherwise` if not."""
        builder = condition.builder
        data = builder.select_pointer(condition, then.data, otherwise.data)
        return Matrix(data, builder.select(condition, then.stride, otherwise.stride))

    @property
    def exists(self) -> Value:
        """Return whether the matrix is not absent."""
        return self.stride >= 0

    def at(self, row: Value | int, column: Value | int = 0) -> Pointer:
        """Return the address of an element."""
        return (self.data if row == 0 else self.data + self.stride * row) + column

    def offset(self, row: Value | int, column: Value | int = 0) -> "Matrix":
        """Return the submatrix that starts at an element."""
        return Matrix(self.at(row, column), self.stride)

    def keep_if(self, condition: Value) -> "Matrix":
        """Return this matrix if `condition` holds, and an absent one if not."""
        return Matrix(self.data, condition.builder.select(condition, self.stride, ABSENT_STRIDE))
