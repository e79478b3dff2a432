"""The fused backend on a CPU: kernels compiled for this processor. `Backend` documents each method."""

import functools
import logging
import math

import torch
from torch import Tensor
from torch.nn import Module

from rnnlab.backends.base import PoolingMode, RecurrentStack, Stepper, SvmProblem, SvmSolution, TensorFunction
from rnnlab.backends.cpu.codegen.target import get_bfloat16_target, get_host_target
from rnnlab.backends.cpu.dispatch import apply_operation
from rnnlab.backends.cpu.kernels.cell_step import compile_cell
from rnnlab.backends.cpu.kernels.svm import run_coordinate_descent
from rnnlab.backends.cpu.operations.attention import Attention, check_permutation
from rnnlab.backends.cpu.operations.dropout import Dropout, draw_seeds
from rnnlab.backends.cpu.operations.embedding import Embedding, check_ids, find_distinct_ids
from rnnlab.backends.cpu.operations.linear import Linear, OneHotProjection
from rnnlab.backends.cpu.operations.pooling import Pooling
from rnnlab.backends.cpu.operations.recurrent import Recurrent
from rnnlab.backends.cpu.recording.mode import get_active_trace, run_on_host
from rnnlab.backends.cpu.runtime.allocator import Arena
from rnnlab.backends.cpu.runtime.buffers import Buffer, get_capacity
from rnnlab.backends.cpu.runtime.plan import Plan
from rnnlab.backends.cpu.stepper import create_stepper, record_function
from rnnlab.backends.cpu.train_step import CpuTrainStep
from rnnlab.backends.packing import PackedLayout, TokenLookup
from rnnlab.backends.reference import ReferenceBackend
from rnnlab.backends.train_step import BatchT, LossFunction, TrainStep
from rnnlab.cells import Cell
from rnnlab.compiler.ir import UntraceableError
from rnnlab.config.schema import TrainerConfig

# Below these sizes, PyTorch's cheaper call outweighs the faster kernel.
_MAX_TORCH_TOKENS = 16
_MAX_TORCH_MULTIPLY_ADDS = 500_000

_SMALL_VOCABULARY_FRACTION = 0.1  # of the token count: such a table is projected whole

_get_recurrent = functools.lru_cache(256)(Recurrent)  # constructing and comparing one takes microseconds

logger = logging.getLogger(__name__)


class CpuBackend(ReferenceBackend):
    """Runs float32 models on the CPU."""

    name = "fused"

    def get_unsupported_reason(self, cell: Cell) -> str | None:
        return _try_compiling(cell)

    def run_recurrent(
        self,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        initial_state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        weights = self._flatten_weights(stack, inputs)
        operation = _create_recurrent(stack, layout.batch_size, return_outputs, isinstance(inputs, TokenLookup))
        if isinstance(inputs, TokenLookup):
            run_on_host(check_ids, inputs.ids, inputs.vocabulary_size)
            inputs = inputs.ids
        elif not inputs.is_floating_point():
            raise TypeError(f"inputs must be float32 features or a TokenLookup, got {inputs.dtype}")
        seeds = draw_seeds(stack.layer_count - 1) if stack.dropout else None
        outputs, final_state = apply_operation(
            operation, inputs, _get_offsets(layout, inputs), initial_state, seeds, *weights
        )
        return outputs, final_state

    def create_stepper(self, stack: RecurrentStack, lookup: TokenLookup, initial_state: Tensor) -> Stepper:
        with torch.no_grad():
            weights = self._flatten_weights(stack, lookup)
        operation = _create_recurrent(stack, batch_size=1, return_outputs=True, is_lookup=True)
        return create_stepper(operation, get_host_target(), weights, lookup.vocabulary_size, initial_state)

    def specialize_function(self, function: TensorFunction, model: Module, example: Tensor) -> TensorFunction:
        return record_function(function, get_host_target(), model, example)

    def embed(self, table: Tensor, ids: Tensor, *, sparse: bool = False, dropout: float = 0) -> Tensor | TokenLookup:
        token_capacity = get_capacity(ids.shape[0])
        if not torch.is_grad_enabled() and token_capacity <= _MAX_TORCH_TOKENS:
            return super().embed(table, ids, sparse=sparse, dropout=dropout)
        vocabulary_size = len(table)
        projects_tokens = ids.dim() == 1 and not dropout  # then each distinct token is projected once
        if projects_tokens and not sparse and vocabulary_size < _SMALL_VOCABULARY_FRACTION * token_capacity:
            return TokenLookup(ids, vocabulary_size, table)
        run_on_host(check_ids, ids, vocabulary_size)
        find_distinct = functools.partial(
            run_on_host,
            find_distinct_ids,
            ids,
            vocabulary_size,
            max_rows=min(vocabulary_size, token_capacity * math.prod(ids.shape[1:])),
        )
        if projects_tokens:
            distinct_ids, inverse = find_distinct()
            sparse_ids = (distinct_ids, run_on_host(_enumerate_rows, distinct_ids)) if sparse else (None, None)
            (rows,) = apply_operation(Embedding(), table, distinct_ids, *sparse_ids)
            return TokenLookup(inverse, distinct_ids.shape[0], rows)
        sparse_ids = find_distinct() if sparse and torch.is_grad_enabled() else (None, None)
        (embeddings,) = apply_operation(Embedding(), table, ids, *sparse_ids)
        return self.dropout(embeddings, dropout) if dropout else embeddings

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if inputs.dim() != 2:
            return self.linear(inputs.reshape(-1, inputs.shape[-1]), weight, bias).view(*inputs.shape[:-1], -1)
        if get_active_trace() is None and len(inputs) * weight.numel() < _MAX_TORCH_MULTIPLY_ADDS:
            return super().linear(inputs, weight, bias)
        return apply_operation(Linear(), inputs, weight, bias)[0]

    def dropout(self, inputs: Tensor, rate: float) -> Tensor:
        return apply_operation(Dropout(rate), inputs, draw_seeds(1))[0]

    def pool(self, inputs: Tensor, layout: PackedLayout, mode: PoolingMode) -> Tensor:
        return apply_operation(Pooling(mode, layout.batch_size), inputs, _get_offsets(layout, inputs))[0]

    def attend(
        self, queries: Tensor, query_layout: PackedLayout, keys: Tensor, key_layout: PackedLayout, key_rows: Tensor
    ) -> Tensor:
        run_on_host(check_permutation, key_rows, query_layout.batch_size, key_layout.batch_size)
        query_offsets = _get_offsets(query_layout, queries)
        return apply_operation(Attention(), queries, query_offsets, keys, _get_offsets(key_layout, keys), key_rows)[0]

    def run_svm_pass(self, problem: SvmProblem, solution: SvmSolution, row_order: Tensor) -> None:
        tensors = {"row_order": row_order, **problem._asdict(), **solution._asdict()}
        class_count = len(solution.bias)
        plan = Plan(get_host_target(), Arena())
        plan.add_call(
            run_coordinate_descent,
            len(problem.values) * class_count,
            row_count=len(row_order),
            class_count=class_count,
            **{name: Buffer.from_tensor(tensor) for name, tensor in tensors.items()},
        )
        plan.run()

    def create_train_step(
        self, model: Module, compute_loss: LossFunction[BatchT], config: TrainerConfig, capturable: bool = False
    ) -> TrainStep[BatchT]:
        target = get_bfloat16_target() if config.precision == "bf16" else get_host_target()
        if target is None:
            logger.warning("trainer.precision=bf16 needs bfloat16 instructions, which this CPU lacks. Using float32.")
        return CpuTrainStep(model, compute_loss, config, target or get_host_target())

    def _flatten_weights(self, stack: RecurrentStack, inputs: Tensor | TokenLookup) -> list[Tensor | None]:
        """Return the weights as `Recurrent` takes them. For a lookup, project each token of the table once."""
        layers = list(stack.weights)
        if isinstance(inputs, TokenLookup):
            for index, weights in enumerate(layers[: stack.direction_count]):
                if inputs.table is None:
                    (table,) = apply_operation(OneHotProjection(), weights.weight_ih, weights.bias_ih)
                else:
                    (table,) = apply_operation(Linear(), inputs.table, weights.weight_ih, weights.bias_ih)
                if table.shape[0] != inputs.vocabulary_size:
                    raise RuntimeError(f"expected a table of {inputs.vocabulary_size} tokens, got {table.shape[0]}")
                layers[index] = weights._replace(weight_ih=table, bias_ih=None)
        return [tensor for weights in layers for tensor in weights]


@functools.cache
def _try_compiling(cell: Cell) -> str | None:
    """Return why `cell` can't be compiled on this machine, or None if it can."""
    try:
        compile_cell(cell)
    except UntraceableError as error:
        return f"the cell can't be traced ({error})"
    except (RuntimeError, OSError) as error:
        return f"the kernels can't be compiled ({error})"
    return None


def _create_recurrent(stack: RecurrentStack, batch_size: int, return_outputs: bool, is_lookup: bool) -> Recurrent:
    sizes = (batch_size, stack.layer_count, stack.direction_count, stack.hidden_size)
    return _get_recurrent(stack.cell, *sizes, stack.dropout, return_outputs, is_lookup)


def _get_offsets(layout: PackedLayout, inputs: Tensor) -> Tensor:
    """Return the offsets of `layout`, after checking that `inputs` has a row for each of its tokens."""
    if not inputs.dim() or inputs.shape[0] != layout.token_count:
        raise RuntimeError(f"inputs: expected {layout.token_count} rows, got shape {tuple(inputs.shape)}")
    return run_on_host(_wrap_offsets, layout, max_rows=get_capacity(layout.token_count) + 1)


def _wrap_offsets(layout: PackedLayout) -> Tensor:
    return torch.from_numpy(layout.offsets)


def _enumerate_rows(tensor: Tensor) -> Tensor:
    return torch.arange(len(tensor))
