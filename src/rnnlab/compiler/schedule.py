"""Divide a cell's step into loops over the hidden units.

A product with `weight_hh` needs all rows of its operand, so it ends a stage. A mean needs all units of its operand, so
it ends a loop. A value that a later loop needs is recomputed there if that is cheap, and otherwise spilled to memory.
"""

import enum
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rnnlab.compiler.ir import Op, find_dependencies
from rnnlab.compiler.tracer import TracedCell

_ARITHMETIC_OPS = (Op.ADD, Op.SUB, Op.MUL)
_MAX_RECOMPUTE_COST = 3  # loads and operations; a spill costs one store and one load


class Array(enum.Enum):
    """The arrays of one step. In the backward pass, `X`, `H`, `STATE` and `OUTPUT` hold their gradients."""

    X = enum.auto()
    H = enum.auto()
    STATE = enum.auto()
    OUTPUT = enum.auto()
    SAVED = enum.auto()
    WORKSPACE = enum.auto()  # block 0 is the next product's operand, or its gradient; the others hold spills
    PARAMETERS = enum.auto()
    GRAD_PARAMETERS = enum.auto()


class Slot(NamedTuple):
    """Block `block` of one row of `array`: a value for each unit. A uniform value has the one element `element`."""

    array: Array
    block: int
    element: int = 0


class Store(NamedTuple):
    node: int
    slot: Slot


@dataclass
class Loop:
    """One loop over the units of a row. It performs all its loads before its stores."""

    loads: dict[int, Slot] = field(default_factory=dict)
    stores: list[Store] = field(default_factory=list)
    means: list[int] = field(default_factory=list)  # the MEAN nodes whose operands it sums
    uniforms: set[int] = field(default_factory=set)  # the uniform nodes that it reads; they are computed before it


@dataclass
class Stage:
    """What runs on each row between two products: `uniform_loads`, then `loops`, then `uniform_stores`."""

    number: int
    uniform_loads: dict[int, Slot] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    uniform_stores: list[Store] = field(default_factory=list)


class CellSchedule(NamedTuple):
    """The stages of both passes, each in the order in which they run, and the sizes of their arrays."""

    forward: list[Stage]
    backward: list[Stage]
    saved_blocks: int
    saved_elements: int  # uniform values, which follow the blocks
    workspace_blocks: int
    shares_gradient: bool  # whether `H` has the same gradient as `X`, so that one array serves as both


class _Source(NamedTuple):
    slot: Slot
    stage_index: int = 0  # the first stage in which it can be loaded, in the order in which they run


_OPERAND_SLOT = Slot(Array.WORKSPACE, 0)


@functools.cache
def schedule_cell(cell: TracedCell) -> CellSchedule:
    """Return the loops of the forward and backward pass of `cell`."""
    operand_count = bool(cell.h) + len(cell.products)
    uniforms = [node for node in cell.saved[operand_count:] if node in cell.uniform_nodes]
    blocks = [*cell.saved[:operand_count], *(node for node in cell.saved[operand_count:] if node not in uniforms)]
    saved = [Store(node, Slot(Array.SAVED, block)) for block, node in enumerate(blocks)]
    saved_uniforms = [Store(node, Slot(Array.SAVED, len(blocks), element)) for element, node in enumerate(uniforms)]
    stage_numbers = range(bool(cell.h), operand_count + 1)  # stage 0 only computes the first product's operand
    shares_gradient = cell.grad_x == (*cell.grad_h, *(product.grad_result for product in cell.products))

    forward = _create_forward_scheduler(cell)
    forward_stages = forward.schedule(stage_numbers, saved, saved_uniforms)
    backward = _create_backward_scheduler(cell, [*saved, *saved_uniforms], shares_gradient)
    backward_stages = backward.schedule(stage_numbers[::-1])
    workspace_blocks = max(forward.workspace_blocks, backward.workspace_blocks)
    return CellSchedule(forward_stages, backward_stages, len(blocks), len(uniforms), workspace_blocks, shares_gradient)


def _assign_slots(array: Array, nodes: Iterable[int]) -> list[Store]:
    return [Store(node, Slot(array, block)) for block, node in enumerate(nodes)]


def _create_forward_scheduler(cell: TracedCell) -> "_Scheduler":
    inputs = {Array.X: cell.x, Array.H: cell.h, Array.STATE: cell.state, Array.PARAMETERS: cell.parameters}
    sources = {node: _Source(slot) for array, nodes in inputs.items() for node, slot in _assign_slots(array, nodes)}
    stage_stores = []
    for index, product in enumerate(cell.products):
        stage_stores.append([Store(product.operand, _OPERAND_SLOT)])
        sources[product.result] = _Source(Slot(Array.H, len(cell.h) + index), index + 1)
    state_stores = _assign_slots(Array.STATE, cell.new_state)
    changed_states = [store for store, node in zip(state_stores, cell.state, strict=True) if store.node != node]
    stage_stores.append([*changed_states, Store(cell.new_state[0], Slot(Array.OUTPUT, 0))])
    return _Scheduler(cell, sources, stage_stores)


def _create_backward_scheduler(cell: TracedCell, saved: Sequence[Store], shares_gradient: bool) -> "_Scheduler":
    inputs = [*_assign_slots(Array.STATE, cell.grad_new_state), *_assign_slots(Array.PARAMETERS, cell.parameters)]
    sources = {node: _Source(slot) for node, slot in [*saved, *inputs]}
    stage_stores = []
    for index, product in reversed(list(enumerate(cell.products))):
        stage_stores.append([Store(product.grad_result, Slot(Array.H, len(cell.h) + index))])
        sources[product.grad_operand] = _Source(_OPERAND_SLOT, len(stage_stores))
    grad_x = [] if shares_gradient else _assign_slots(Array.X, cell.grad_x)
    stage_stores.append([*_assign_slots(Array.STATE, cell.grad_state), *_assign_slots(Array.H, cell.grad_h), *grad_x])
    return _Scheduler(cell, sources, stage_stores, _assign_slots(Array.GRAD_PARAMETERS, cell.grad_parameters))


class _Scheduler:
    """Schedules one pass. `stage_stores` end each stage; `early_stores` go in the first loop that can compute them."""

    def __init__(
        self,
        cell: TracedCell,
        sources: Mapping[int, _Source],
        stage_stores: Sequence[Sequence[Store]],
        early_stores: Sequence[Store] = (),
    ) -> None:
        self.workspace_blocks = 1 if cell.products else 0
        self._nodes = cell.nodes
        self._uniform_nodes = set(cell.uniform_nodes)
        self._sources = sources
        self._stage_stores = stage_stores
        self._early_stores = early_stores
        self._slots: dict[int, Slot] = {}  # the nodes that the current stage can load
        self._first_loops: dict[int, Loop] = {}  # where each node is first in a register

    def schedule(
        self, stage_numbers: Sequence[int], saved: Sequence[Store] = (), saved_uniforms: Sequence[Store] = ()
    ) -> list[Stage]:
        """Return the stages. Each of `saved` is stored by the first loop that has it."""
        stages = self._create_loops(stage_numbers, [*saved, *saved_uniforms])
        for stage_index, stage in enumerate(stages):
            for node, source in self._sources.items():
                if source.stage_index == stage_index:
                    self._slots[node] = source.slot
            for loop in stage.loops:
                for node in [*(store.node for store in loop.stores), *self._get_operands(loop.means)]:
                    self._provide_node(node, loop)
            self._release_operand_slot(stage, stage_index)
        for store in saved:
            loop = self._first_loops.get(store.node, stages[-1].loops[-1])
            self._provide_node(store.node, loop)
            loop.stores.append(store)
        stages[-1].uniform_stores += saved_uniforms
        self._connect_uniforms(stages)
        return stages

    def _create_loops(self, stage_numbers: Sequence[int], saved: Sequence[Store]) -> list[Stage]:
        """Return the stages, with the stores and means of each loop."""
        stores = [*(store for stores in self._stage_stores for store in stores), *self._early_stores, *saved]
        ready_times: dict[int, tuple[int, int]] = {}  # the first stage and loop in which each node can be computed
        stages = [Stage(number, loops=[Loop()]) for number in stage_numbers]
        for node in sorted(find_dependencies(self._nodes, (store.node for store in stores), self._sources)):
            if node in self._sources:
                ready_times[node] = (self._sources[node].stage_index, 0)
                continue
            stage_index, loop_index = max(
                (ready_times[operand] for operand in self._get_operands([node])), default=(0, 0)
            )
            if self._nodes[node].op is Op.MEAN:
                loops = stages[stage_index].loops
                loops[loop_index].means.append(node)
                loop_index += 1
                if loop_index == len(loops):
                    loops.append(Loop())
            ready_times[node] = (stage_index, loop_index)
        for store in self._early_stores:
            stage_index, loop_index = ready_times[store.node]
            stages[stage_index].loops[loop_index].stores.append(store)
        for stage, final_stores in zip(stages, self._stage_stores, strict=True):
            stage.loops[-1].stores += final_stores
        return stages

    def _get_operands(self, nodes: Iterable[int]) -> list[int]:
        return [operand for node in nodes for operand in self._nodes[node].operands]

    def _provide_node(self, node: int, loop: Loop) -> None:
        """Make `node` available in `loop`, by loading it or by computing it from its operands."""
        if node in self._uniform_nodes:
            loop.uniforms.add(node)
            return
        first_loop = self._first_loops.get(node)
        if first_loop is loop:
            return
        if first_loop is not None and self._get_cost(node) > _MAX_RECOMPUTE_COST:
            self._slots[node] = self._allocate_spill()
            first_loop.stores.append(Store(node, self._slots[node]))
        self._first_loops.setdefault(node, loop)
        if node in self._slots:
            loop.loads[node] = self._slots[node]
        else:
            for operand in self._nodes[node].operands:
                self._provide_node(operand, loop)

    def _get_cost(self, node: int, depth: int = 0) -> float:
        """Return the number of loads and arithmetic operations that would give `node` in a later loop."""
        if node in self._uniform_nodes:
            return 0
        if node in self._slots:
            return 1
        if self._nodes[node].op not in _ARITHMETIC_OPS or depth == _MAX_RECOMPUTE_COST:
            return math.inf
        return 1 + sum(self._get_cost(operand, depth + 1) for operand in self._nodes[node].operands)

    def _allocate_spill(self) -> Slot:
        self.workspace_blocks += 1
        return Slot(Array.WORKSPACE, self.workspace_blocks - 1)

    def _release_operand_slot(self, stage: Stage, stage_index: int) -> None:
        """Make later stages spill the gradient of a product's operand, which the next product overwrites."""
        for node, source in self._sources.items():
            if source == _Source(_OPERAND_SLOT, stage_index):
                self._provide_node(node, self._first_loops.get(node, stage.loops[0]))
                del self._slots[node]

    def _connect_uniforms(self, stages: Sequence[Stage]) -> None:
        """Load each uniform source, and each mean of an earlier stage, at the start of the stages that read it."""
        slots = {node: source.slot for node, source in self._sources.items() if node in self._uniform_nodes}
        mean_stages = {node: stage for stage in stages for loop in stage.loops for node in loop.means}
        leaves = {*slots, *mean_stages}
        for stage in stages:
            read = [node for loop in stage.loops for node in loop.uniforms]
            read += [store.node for store in stage.uniform_stores]
            for node in sorted(find_dependencies(self._nodes, read, leaves) & leaves):
                if mean_stages.get(node) is stage:
                    continue
                if node not in slots:
                    slots[node] = self._allocate_spill()
                    mean_stages[node].uniform_stores.append(Store(node, slots[node]))
                stage.uniform_loads[node] = slots[node]
