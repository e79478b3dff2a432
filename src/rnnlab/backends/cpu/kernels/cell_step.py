"""The stages of a cell's step, on some rows of one time step: the only code that is compiled for each cell.

A step alternates stages with the products by `weight_hh`: stage 0, product 0, stage 1, and so on to the last stage.
Stage 0 is skipped when product 0 multiplies `state[0]` itself. The backward pass runs them in reverse.
`rnnlab.compiler.schedule` decides what each stage loads, computes and stores.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from llvmlite import ir

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.functions import define_function
from rnnlab.backends.cpu.codegen.lowering import create_evaluator
from rnnlab.backends.cpu.codegen.matrix import Matrix
from rnnlab.backends.cpu.codegen.target import Target, get_host_target
from rnnlab.backends.cpu.codegen.values import F32, Floats, Int, Ints, Pointer, Value
from rnnlab.backends.cpu.runtime.allocator import CACHE_LINE_FLOATS
from rnnlab.backends.cpu.runtime.compiler import load_module
from rnnlab.cells import Cell
from rnnlab.compiler.ir import Op
from rnnlab.compiler.schedule import Array, Loop, Slot, Stage, schedule_cell
from rnnlab.compiler.tracer import TracedCell, trace_cell

_INTERLEAVE = 2  # registers per vector in a forward loop
_PREFETCH_ROWS = 3  # the saved values come from main memory, in an order that the processor can't predict


class StepArgs(NamedTuple):
    """Some rows of one time step. In the backward pass, `x`, `h`, `state` and `output` hold their gradients."""

    stage: Int
    row_count: Int
    hidden_size: Int
    x: Matrix  # (rows, gates * hidden_size): the input's projections, or a table of them
    token_ids: Ints  # for a table, each row's index in `x`
    token_stride: Int  # the distance between those indices; 0 if `x` is not a table
    h: Matrix  # (rows, recurrent_blocks * hidden_size): the results of all products
    state: Matrix  # (rows, states * hidden_size), updated in place
    output: Matrix  # (rows, hidden_size), or absent
    saved: Matrix  # (rows, get_saved_size(hidden_size)), or absent. Block k is the operand of product k.
    workspace: Matrix  # (rows, workspace_count * hidden_size). Block 0 is the next product's operand, or its gradient.
    parameters: Floats  # (parameter_rows, hidden_size), or null
    grad_parameters: Matrix  # (rows, parameter_rows * hidden_size): partial sums; absent in the forward pass


class CompiledCell(NamedTuple):
    """The addresses of a cell's two functions of a `StepArgs`, and the sizes of the buffers that they need."""

    forward: int
    backward: int
    saved_count: int  # values that the forward pass stores for each unit and token
    saved_uniform_count: int  # values that it stores once for each token
    workspace_count: int  # values that pass between the loops of one step, for each unit
    shares_gradient: bool  # whether `h` has the same gradient as `x`, so that both must be the same buffer

    def get_saved_size(self, hidden_size: int) -> int:
        """Return the number of floats that the forward pass stores for each token."""
        return self.saved_count * hidden_size + -(-self.saved_uniform_count // CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS


@functools.cache
def compile_cell(cell: Cell) -> CompiledCell:
    """Compile `cell` for this processor. Raise `UntraceableError` if it uses an unsupported operation."""
    traced = trace_cell(cell)
    schedule = schedule_cell(traced)
    get_address = load_module(get_host_target(), traced, functools.partial(write_cell, traced))
    return CompiledCell(
        forward=get_address("cell_forward"),
        backward=get_address("cell_backward"),
        saved_count=schedule.saved_blocks,
        saved_uniform_count=schedule.saved_elements,
        workspace_count=schedule.workspace_blocks,
        shares_gradient=schedule.shares_gradient,
    )


def write_cell(cell: TracedCell, module: ir.Module, target: Target) -> None:
    """Add the functions `cell_forward` and `cell_backward` to `module`."""
    schedule = schedule_cell(cell)

    def write_pass(builder: KernelBuilder, step: StepArgs, stages: list[Stage], is_backward: bool) -> None:
        for stage in stages:
            with builder.if_then(step.stage.equals(stage.number)), builder.loop(0, step.row_count) as row:
                _RowEmitter(cell, step, row, is_backward).emit_stage(stage)

    def cell_forward(builder: KernelBuilder, step: StepArgs) -> None:
        write_pass(builder, step, schedule.forward, is_backward=False)

    def cell_backward(builder: KernelBuilder, step: StepArgs) -> None:
        write_pass(builder, step, schedule.backward, is_backward=True)

    define_function(module, target, "cell_forward", cell_forward)
    define_function(module, target, "cell_backward", cell_backward)


class _RowEmitter:
    """Emits one stage for the row `row` of `step`."""

    def __init__(self, cell: TracedCell, step: StepArgs, row: Value, is_backward: bool) -> None:
        self._builder = builder = row.builder
        self._nodes = cell.nodes
        self._step = step
        self._has_products = bool(cell.h or cell.products)
        self._is_backward = is_backward
        x_row = builder.variable(row)
        with builder.if_then(step.token_stride > 0):
            x_row.value = step.token_ids[row * step.token_stride]
        # Where rows needn't be kept apart, they all use the first row's memory, which then stays in the cache.
        self._rows = {
            Array.X: step.x.at(x_row.value),
            Array.H: step.h.at(row),
            Array.STATE: step.state.at(row),
            Array.OUTPUT: step.output.at(row),
            Array.SAVED: step.saved.at(row),
            Array.WORKSPACE: step.workspace.at(row if cell.products else 0),
            Array.PARAMETERS: step.parameters,
            Array.GRAD_PARAMETERS: step.grad_parameters.at(0),
        }
        self._unit_count = step.hidden_size.convert("sitofp", F32)
        self._uniforms = {
            index: self._unit_count.broadcast() for index, node in enumerate(cell.nodes) if node.op is Op.HIDDEN_SIZE
        }
        self._evaluate_uniform = create_evaluator(builder, cell.nodes, self._uniforms)

    def emit_stage(self, stage: Stage) -> None:
        for node, slot in stage.uniform_loads.items():
            self._uniforms[node] = self._locate(slot)[0].broadcast()
        for loop in stage.loops:
            self._emit_loop(loop)
        for node, slot in stage.uniform_stores:
            vector = self._evaluate_uniform(node)
            with self._builder.if_then(self._step.saved.exists | (slot.array is not Array.SAVED)):
                self._locate(slot)[0] = vector.first_lane()

    def _emit_loop(self, loop: Loop) -> None:
        builder = self._builder
        uniforms = {node: self._evaluate_uniform(node) for node in sorted(loop.uniforms)}
        sums = {node: builder.variable(builder.zeros) for node in loop.means}
        size = self._step.hidden_size
        is_latency_bound = not (self._is_backward or uniforms or sums)  # the activations are long chains
        for unit, count in (
            builder.loop_interleaved(size, _INTERLEAVE) if is_latency_bound else builder.loop_vectors(0, size)
        ):
            loaded = {node: self._load(slot, unit, count) for node, slot in loop.loads.items()}
            evaluate = create_evaluator(builder, self._nodes, uniforms | loaded)
            for node, total in sums.items():
                term = evaluate(self._nodes[node].operands[0])
                total.value += builder.mask_lanes(term, count)
            self._store({slot: evaluate(node) for node, slot in loop.stores}, unit, count)
        for node, total in sums.items():
            self._uniforms[node] = (total.value.sum() / self._unit_count).broadcast()

    def _locate(self, slot: Slot, unit: Value | int = 0) -> Pointer:
        return self._rows[slot.array] + (self._step.hidden_size * slot.block + slot.element + unit)

    def _prefetch_saved(self, pointer: Pointer) -> None:
        if not self._has_products:  # a product prefetches them
            (pointer + self._step.saved.stride * _PREFETCH_ROWS).prefetch()

    def _load(self, slot: Slot, unit: Value, count: Value | None) -> Value:
        pointer = self._locate(slot, unit)
        if slot.array is Array.SAVED:
            self._prefetch_saved(pointer)
        vector = self._builder.variable(pointer.load(count))
        if self._is_backward and slot == Slot(Array.STATE, 0):  # the first state is also the output
            with self._builder.if_then(self._step.output.exists):
                vector.value += self._locate(Slot(Array.OUTPUT, 0), unit).load(count)
        return vector.value

    def _store(self, vectors: Mapping[Slot, Value], unit: Value, count: Value | None) -> None:
        optional_arrays = {Array.OUTPUT: self._step.output, Array.SAVED: self._step.saved}
        for slot, vector in vectors.items():
            if slot.array is Array.GRAD_PARAMETERS:
                self._locate(slot, unit).accumulate(vector, count)
            elif slot.array not in optional_arrays:
                self._locate(slot, unit).store(vector, count)
        for array, matrix in optional_arrays.items():
            with self._builder.if_then(matrix.exists):
                for slot in [slot for slot in vectors if slot.array is array]:
                    if array is Array.SAVED:
                        self._prefetch_saved(self._locate(slot, unit))
                    self._locate(slot, unit).store(vectors[slot], count)
