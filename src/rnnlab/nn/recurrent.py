"""Any cell, with the interface of torch.nn.GRU."""

import functools

import torch

from rnnlab.backends.registry import get_backend
from rnnlab.cells import Cell
from rnnlab.cells.registry import import_cell, validate_cell
from rnnlab.nn.interface import HiddenState, SequenceInput, find_fused_backend, record_fx_call, run_sequence
from rnnlab.nn.stack import StackedCells


class Recurrent(StackedCells):
    """Layers of `cell`: a built-in cell's name, `file.py:function`, `module:function`, or the cell itself.

    The other positional arguments, the inputs and the outputs are torch.nn.GRU's. With several states, `hx` and the
    final state are tuples, as torch.nn.LSTM's are. `StackedCells` describes `recurrent_dropout` and `residual`.
    """

    def __init__(
        self,
        cell: str | Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        recurrent_dropout: float = 0.0,
        residual: bool = False,
    ) -> None:
        for name, size in (("input_size", input_size), ("hidden_size", hidden_size), ("num_layers", num_layers)):
            if not isinstance(size, int) or size < 1:
                raise ValueError(f"{name} ({size!r}) must be an integer of at least 1")
        for name, rate in (("dropout", dropout), ("recurrent_dropout", recurrent_dropout)):
            if not 0 <= rate <= 1:
                raise ValueError(f"{name} ({rate}) must be between 0 and 1")
        if isinstance(cell, str):
            cell = import_cell(cell)
        elif not isinstance(cell, Cell):
            raise TypeError(f"cell must be a name or a function under @rnnlab.cells.cell(gates=N), got {cell!r}")
        validate_cell(cell, hidden_size)
        super().__init__(
            cell,
            input_size,
            hidden_size,
            num_layers,
            bias=bias,
            dropout=dropout,
            bidirectional=bidirectional,
            recurrent_dropout=recurrent_dropout,
            residual=residual,
            device=device,
            dtype=dtype,
        )
        self.batch_first = batch_first

    def forward(self, input: SequenceInput, hx: HiddenState | None = None) -> tuple[SequenceInput, HiddenState]:
        """Return the top layer's outputs, and the final state of every layer and direction."""
        if isinstance(input, torch.fx.Proxy):
            return record_fx_call(self, input, hx)
        stack = self.get_stack()
        run = functools.partial(self.run_packed, find_fused_backend(stack, input, hx) or get_backend("loop"))
        return run_sequence(run, stack, self.input_size, self.batch_first, input, hx)

    def flatten_parameters(self) -> None:
        """Do nothing. Programs written for torch.nn.GRU call this."""

    def extra_repr(self) -> str:
        options = ("batch_first", "dropout", "bidirectional", "recurrent_dropout", "residual")
        enabled = [f"{name}={getattr(self, name)}" for name in options if getattr(self, name)]
        sizes = f"{self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"
        return ", ".join([self.cell.name, sizes, *enabled, *([] if self.bias else ["bias=False"])])
