"""The specification of a cell: its step function, and the weights and states that the step uses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor

Tensors = Sequence[Tensor]
Projection = Callable[[Tensor], Tensor]
Initializer = float | Callable[[Tensor], object]
StepFunction = Callable[..., Tensors]

ValueT = TypeVar("ValueT")  # a tensor, or its proxy during tracing


@dataclass(frozen=True, eq=False)
class Cell:
    """A step function with the declarations of `cell`, which describes each field."""

    step: StepFunction
    gates: int
    states: int
    recurrent_gates: int
    products: int
    parameters: Mapping[str, Initializer]
    gate_parameters: Mapping[str, tuple[Initializer, ...]]
    initial_state: tuple[float, ...]
    gate_biases: tuple[float, ...]

    def __post_init__(self) -> None:
        for name, minimum in (("gates", 1), ("states", 1), ("recurrent_gates", 0), ("products", 0)):
            value = getattr(self, name)
            if not isinstance(value, int) or value < minimum:
                raise ValueError(f"{name} ({value!r}) must be an integer of at least {minimum}")
        if len(self.initial_state) != self.states:
            raise ValueError(f"initial_state {self.initial_state} must have states={self.states} values")
        for name, values in [("gate_biases", self.gate_biases), *self.gate_parameters.items()]:
            if len(values) != self.gates:
                raise ValueError(f"{name} {values} must have gates={self.gates} values")
        names = [*self.parameters, *self.gate_parameters]
        for name in names:
            if name == "project" or names.count(name) > 1:
                raise ValueError(f"parameter name {name!r} must be unique, and can't be 'project'")

    @property
    def name(self) -> str:
        """Return the name of the step function."""
        return getattr(self.step, "__name__", "cell")

    @property
    def recurrent_blocks(self) -> int:
        """Return the number of (hidden, hidden) blocks in `weight_hh`. With none, there is no `weight_hh`."""
        return self.recurrent_gates + self.products

    @property
    def parameter_rows(self) -> int:
        """Return the number of (hidden,) vectors that the cell owns: `parameters`, then `gate_parameters`."""
        return len(self.parameters) + self.gates * len(self.gate_parameters)

    @property
    def initializers(self) -> list[Initializer]:
        """Return the initializer of each of the `parameter_rows` vectors."""
        return [*self.parameters.values(), *(value for values in self.gate_parameters.values() for value in values)]

    def count_parameters(self, input_size: int, hidden_size: int) -> int:
        """Return the number of trainable values in one direction of one layer."""
        per_unit = self.gates * (input_size + 1) + self.recurrent_blocks * (hidden_size + 1) + self.parameter_rows
        return per_unit * hidden_size

    def bind_arguments(self, rows: Sequence[ValueT], project: Callable[[ValueT], ValueT]) -> dict[str, object]:
        """Return the keyword arguments of `step`, given the `parameter_rows` vectors in `rows`."""
        remaining = iter(rows)
        arguments: dict[str, object] = {name: next(remaining) for name in self.parameters}
        for name in self.gate_parameters:
            arguments[name] = [next(remaining) for _ in range(self.gates)]
        if self.products:
            arguments["project"] = project
        return arguments

    def __deepcopy__(self, memo: object) -> "Cell":
        return self


def cell(
    gates: int,
    states: int = 1,
    *,
    recurrent_gates: int | None = None,
    products: int = 0,
    parameters: Mapping[str, Initializer] | None = None,
    gate_parameters: Mapping[str, Initializer | Sequence[Initializer]] | None = None,
    initial_state: Sequence[float] | None = None,
    gate_biases: Sequence[float] | None = None,
) -> Callable[[StepFunction], Cell]:
    """Declare `step(x, h, state, ...)` as a cell. It returns the new state, whose first tensor is the output.

    Args:
        gates: The length of `x`, the projections of the input. Each is (batch, hidden).
        states: The length of `state`. Each is (batch, hidden).
        recurrent_gates: The length of `h`, the projections of `state[0]`. The default is `gates - products`.
        products: The number of calls to the argument `project(value)`. Each call applies its own linear map.
        parameters: Trainable (hidden,) vectors, passed by name. Each maps to a number or an in-place initializer.
        gate_parameters: As `parameters`, but each is passed as a list with one vector per gate. It may map
            to one initializer per gate.
        initial_state: The value of each state before the first step. The default is zeros.
        gate_biases: What is added to each gate's initial input bias. The default is zeros.
    """

    def create_cell(step: StepFunction) -> Cell:
        return Cell(
            step=step,
            gates=gates,
            states=states,
            recurrent_gates=max(gates - products, 0) if recurrent_gates is None else recurrent_gates,
            products=products,
            parameters=dict(parameters or {}),
            gate_parameters={
                name: tuple(value) if isinstance(value, Sequence) else (value,) * gates
                for name, value in (gate_parameters or {}).items()
            },
            initial_state=tuple(map(float, initial_state or [0] * states)),
            gate_biases=tuple(map(float, gate_biases or [0] * gates)),
        )

    return create_cell
