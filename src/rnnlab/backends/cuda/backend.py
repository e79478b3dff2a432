"""The fused backend on CUDA. Triton is imported on first use, because only some builds of torch include it."""

import functools
import subprocess

import torch
from torch import Tensor
from torch.nn import Module

from rnnlab.backends.base import RecurrentStack, Stepper
from rnnlab.backends.cuda.embedding import look_up_rows
from rnnlab.backends.cuda.graphs import GraphPool
from rnnlab.backends.cuda.optimizer import FusedOptimizer
from rnnlab.backends.cuda.schedule import Schedule, select_schedule
from rnnlab.backends.cuda.self_check import check_kernels
from rnnlab.backends.cuda.train_step import GraphTrainStep
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import ReferenceBackend, run_stack
from rnnlab.backends.train_step import BatchT, LossFunction, TrainStep, get_named_parameters
from rnnlab.cells import Cell
from rnnlab.compiler.ir import UntraceableError
from rnnlab.compiler.tracer import trace_cell
from rnnlab.config.schema import TrainerConfig

_MIN_TRITON_VERSION = "3.6"
_MIN_TORCH_VERSION = "2.11"
_MIN_COMPUTE_CAPABILITY = 80


class CudaBackend(ReferenceBackend):
    """Runs the recurrence in float32 on generated Triton kernels, also under autocast."""

    name = "fused"

    def __init__(self) -> None:
        self._checked_variants: set[tuple[Cell, int, int, torch.device]] = set()

    def get_unsupported_reason(self, cell: Cell) -> str | None:
        try:
            trace_cell(cell)
        except UntraceableError as error:
            return f"the cell can't be traced ({error})"
        return _get_unavailable_reason()

    def get_schedule(self, stack: RecurrentStack, batch_size: int) -> Schedule:
        """Return the schedule of every layer of `stack` for `batch_size` sequences."""
        properties = torch.cuda.get_device_properties(stack.weights[0].weight_ih.device)
        return select_schedule(
            matrix_count=stack.cell.recurrent_blocks,
            hidden_size=stack.hidden_size,
            batch_size=batch_size,
            direction_count=stack.direction_count,
            multiprocessor_count=properties.multi_processor_count,
        )

    def run_recurrent(
        self,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        initial_state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        weight = stack.weights[0].weight_ih
        variant = (stack.cell, stack.hidden_size, stack.direction_count, weight.device)
        with torch.cuda.device_of(weight), torch.autocast(weight.device.type, enabled=False):
            if variant not in self._checked_variants:
                check_kernels(self.run_kernels, stack)
                self._checked_variants.add(variant)
            return self.run_kernels(stack, inputs, layout, initial_state)

    def run_kernels(
        self, stack: RecurrentStack, inputs: Tensor | TokenLookup, layout: PackedLayout, initial_state: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Do what `run_recurrent` does, on the current device and without the self-check."""
        from rnnlab.backends.cuda.layer import run_layer
        from rnnlab.backends.cuda.recurrence import Recurrence

        schedule = self.get_schedule(stack, layout.batch_size)
        device = stack.weights[0].weight_ih.device
        recurrence = Recurrence(stack.cell, stack.hidden_size, stack.direction_count, layout, schedule, device)
        return run_stack(stack, inputs, layout, initial_state, run_layer=functools.partial(run_layer, recurrence))

    @torch.inference_mode(False)  # a capture allocates generator state, which later training graphs update in place
    def create_stepper(self, stack: RecurrentStack, lookup: TokenLookup, initial_state: Tensor) -> Stepper:
        state = initial_state.detach().clone()
        ids = torch.zeros(1, dtype=torch.int64, device=state.device)

        @torch.no_grad()
        def advance_state() -> Tensor:
            outputs, final_state = self.run_recurrent(stack, lookup._replace(ids=ids), PackedLayout.dense(1, 1), state)
            state.copy_(final_state)
            return outputs

        replay = GraphPool(state.device).capture(advance_state)
        state.copy_(initial_state.detach())

        def step(token: int) -> Tensor:
            ids.fill_(token)
            return replay().clone()

        return step

    def embed(self, table: Tensor, ids: Tensor, *, sparse: bool = False, dropout: float = 0) -> Tensor | TokenLookup:
        rows = look_up_rows(table, ids)
        embeddings = rows if ids.dim() == 1 else rows.sum(1)
        return self.dropout(embeddings, dropout) if dropout else embeddings

    def create_train_step(
        self, model: Module, compute_loss: LossFunction[BatchT], config: TrainerConfig, capturable: bool = False
    ) -> TrainStep[BatchT]:
        if capturable:
            return GraphTrainStep(model, compute_loss, config)
        return TrainStep(model, compute_loss, config, FusedOptimizer(get_named_parameters(model), config))


@functools.cache
def _get_unavailable_reason() -> str | None:
    """Return why Triton can't compile the kernels on this machine, or None if it can."""
    try:
        import triton
    except ImportError:
        return "Triton is not installed"
    for module, minimum in ((triton, _MIN_TRITON_VERSION), (torch, _MIN_TORCH_VERSION)):
        if torch.torch_version.TorchVersion(module.__version__) < minimum:
            return f"{module.__name__} {module.__version__} is older than {minimum}"
    try:
        target = triton.runtime.driver.active.get_current_target()  # builds Triton's launcher with the C compiler
    except (RuntimeError, OSError, AssertionError, subprocess.CalledProcessError) as error:
        return f"Triton can't start ({error})"
    if target.backend != "cuda" or target.arch < _MIN_COMPUTE_CAPABILITY:
        return f"the kernels need an NVIDIA GPU of compute capability 8.0 or higher, not {target.backend} {target.arch}"
    return None
