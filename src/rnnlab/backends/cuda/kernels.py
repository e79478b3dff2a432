"""Triton kernels for one recurrent layer on a packed batch. The grid is (groups of sequences, directions).

A program processes one sequence at a time and holds its whole hidden vector, so a cell may reduce over it. If
`RESIDENT`, it keeps `weight_hh` in registers and runs every step. Otherwise a launch runs one step, and cuBLAS computes
the products between launches, through the buffers `products` and `operands`.

`weight_hh` has MATRICES blocks: RECURRENT for the previous output, then one for each of INNER products within the cell.
With D directions and H units, the shapes are:

    x, grad_x       (tokens, D, GATES, H)         weights       (D, MATRICES, BLOCK, BLOCK)
    output          (tokens, D, H)                parameters    (D, PARAMETERS, H)
    saved           (tokens, D, SAVED, H)         states        (D, STATES, batch, H)
    grad_products   (tokens, D, MATRICES, H)      products      (D, batch, MATRICES, H)
    lengths         (batch,)                      operands      (D, batch, 1 + INNER, H)
    offsets         (time,), each step's first token

A nonzero `dense_length` is the length of every sequence, and replaces `lengths` and `offsets`.
"""

import triton
import triton.language as tl

from rnnlab.backends.cuda.vectors import (
    add_vectors,
    create_zeros,
    get_units,
    load_tiles,
    load_vectors,
    multiply_tiles,
    store_vectors,
)

# Triton would otherwise compile a variant for 1, for multiples of 16 and for other values of each.
RUNTIME_INTEGERS = ("dense_length", "batch_size", "start", "stop", "has_state", "has_saved", "has_grad_output")


@triton.jit
def get_position(offsets, dense_length, batch_size, row, length, step):
    """Return the index into (tokens, D) of `step` of sequence `row`. The reverse direction counts from the end."""
    direction = tl.program_id(1)
    time = tl.where(direction == 0, step, length - 1 - step).to(tl.int64)
    offset = tl.load(offsets + time, (dense_length == 0) & (step >= 0) & (step < length), time * batch_size)
    return (offset + row) * tl.num_programs(1) + direction


@triton.jit(do_not_specialize=RUNTIME_INTEGERS, do_not_specialize_on_alignment=("lengths", "offsets"))
def forward_kernel(
    x, weights, parameters, initial_state, final_state, output, saved, products, operands,
    lengths, offsets, dense_length, batch_size, start, stop, has_state, has_saved,
    CELL: tl.constexpr, GATES: tl.constexpr, RECURRENT: tl.constexpr, INNER: tl.constexpr,
    STATES: tl.constexpr, PARAMETERS: tl.constexpr, SAVED: tl.constexpr, HIDDEN: tl.constexpr, BLOCK: tl.constexpr,
    RESIDENT: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    """Run steps `start` to `stop - 1` of every sequence. Without `has_state`, the initial state is zero."""
    MATRICES: tl.constexpr = RECURRENT + INNER
    direction = tl.program_id(1)
    unit = get_units(BLOCK, CHUNK)
    mask = unit < HIDDEN
    cell_parameters = load_vectors(parameters + direction * PARAMETERS * HIDDEN + unit, HIDDEN, mask, PARAMETERS)
    if RESIDENT:
        tiles = load_tiles(weights, MATRICES, BLOCK, CHUNK)

    for row in range(tl.program_id(0), batch_size, tl.num_programs(0)):
        length = tl.load(lengths + row, dense_length == 0, dense_length).to(tl.int32)
        end = tl.minimum(stop, length)
        sequence = (direction * batch_size + row).to(tl.int64)
        state_index = (direction * STATES * batch_size + row).to(tl.int64) * HIDDEN + unit
        state = load_vectors(initial_state + state_index, batch_size * HIDDEN, mask & (has_state != 0), STATES)
        position = get_position(offsets, dense_length, batch_size, row, length, start)
        next_position = get_position(offsets, dense_length, batch_size, row, length, start + 1)
        step_x = load_vectors(x + position * GATES * HIDDEN + unit, HIDDEN, mask & (start < end), GATES)

        for step in range(start, end):
            # Loads are issued a step early, so that the recurrence hides their latency.
            next_x = load_vectors(x + next_position * GATES * HIDDEN + unit, HIDDEN, mask & (step + 1 < end), GATES)
            later_position = get_position(offsets, dense_length, batch_size, row, length, step + 2)
            if RESIDENT:
                step_products = ()
                for index in tl.static_range(RECURRENT):
                    step_products += (multiply_tiles(tiles, index, (state[0],), mask),)
                step_products += create_zeros(INNER, mask)
                for index in tl.static_range(INNER):
                    # The compiler removes the results that are unused, and those that the last call repeats.
                    operand = CELL(step_x, step_products, state, cell_parameters, mask, HIDDEN)[2][index]
                    product = multiply_tiles(tiles, RECURRENT + index, (operand,), mask)
                    step_products = add_vectors(step_products, (product,), RECURRENT + index)
            else:
                step_products = load_vectors(products + sequence * MATRICES * HIDDEN + unit, HIDDEN, mask, MATRICES)
            state, step_saved, inner_operands = CELL(step_x, step_products, state, cell_parameters, mask, HIDDEN)
            store_vectors(output + position * HIDDEN + unit, HIDDEN, (state[0],), mask)
            store_vectors(saved + position * SAVED * HIDDEN + unit, HIDDEN, step_saved, mask & (has_saved != 0))
            if not RESIDENT:
                step_operands = operands + sequence * (1 + INNER) * HIDDEN + unit
                store_vectors(step_operands, HIDDEN, (state[0],), mask)
                store_vectors(step_operands + HIDDEN, HIDDEN, inner_operands, mask)
            step_x = next_x
            position = next_position
            next_position = later_position

        store_vectors(final_state + state_index, batch_size * HIDDEN, state, mask)


@triton.jit(do_not_specialize=RUNTIME_INTEGERS, do_not_specialize_on_alignment=("lengths", "offsets"))
def backward_kernel(
    saved, weights, parameters, grad_output, grad_final_state, grad_initial_state, grad_x, grad_products,
    grad_parameters, products, operands,
    lengths, offsets, dense_length, batch_size, start, stop, has_state, has_grad_output,
    CELL: tl.constexpr, GATES: tl.constexpr, RECURRENT: tl.constexpr, INNER: tl.constexpr,
    STATES: tl.constexpr, PARAMETERS: tl.constexpr, SAVED: tl.constexpr, HIDDEN: tl.constexpr, BLOCK: tl.constexpr,
    RESIDENT: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    """Backpropagate through steps `stop - 1` down to `start`.

    Each block of `weights` is transposed, and `products` and `operands` hold gradients. `grad_products` is None if it
    equals `grad_x`. `grad_parameters` is (groups, D, PARAMETERS, H), the sum over each group of sequences.
    """
    MATRICES: tl.constexpr = RECURRENT + INNER
    direction = tl.program_id(1)
    unit = get_units(BLOCK, CHUNK)
    mask = unit < HIDDEN
    cell_parameters = load_vectors(parameters + direction * PARAMETERS * HIDDEN + unit, HIDDEN, mask, PARAMETERS)
    group_sums = grad_parameters + (tl.program_id(0) * tl.num_programs(1) + direction) * PARAMETERS * HIDDEN + unit
    if RESIDENT:
        tiles = load_tiles(weights, MATRICES, BLOCK, CHUNK)
        sums = create_zeros(PARAMETERS, mask)
    else:
        sums = load_vectors(group_sums, HIDDEN, mask, PARAMETERS)

    for row in range(tl.program_id(0), batch_size, tl.num_programs(0)):
        length = tl.load(lengths + row, dense_length == 0, dense_length).to(tl.int32)
        last = tl.minimum(stop, length) - 1
        sequence = (direction * batch_size + row).to(tl.int64)
        state_index = (direction * STATES * batch_size + row).to(tl.int64) * HIDDEN + unit
        grad_state = load_vectors(grad_final_state + state_index, batch_size * HIDDEN, mask & (has_state != 0), STATES)
        position = get_position(offsets, dense_length, batch_size, row, length, last)
        next_position = get_position(offsets, dense_length, batch_size, row, length, last - 1)
        load_mask = mask & (last >= start)
        step_saved = load_vectors(saved + position * SAVED * HIDDEN + unit, HIDDEN, load_mask, SAVED)
        step_grad = tl.load(grad_output + position * HIDDEN + unit, load_mask & (has_grad_output != 0), 0.0)

        for step in range(last, start - 1, -1):
            next_mask = mask & (step > start)
            next_saved = load_vectors(saved + next_position * SAVED * HIDDEN + unit, HIDDEN, next_mask, SAVED)
            next_grad = tl.load(grad_output + next_position * HIDDEN + unit, next_mask & (has_grad_output != 0), 0.0)
            later_position = get_position(offsets, dense_length, batch_size, row, length, step - 2)
            grad_state = add_vectors(grad_state, (step_grad,), 0)
            if RESIDENT:
                grad_operands = create_zeros(INNER, mask)
                for index in tl.static_range(INNER - 1, -1, -1):
                    grad_results = CELL(step_saved, grad_state, grad_operands, cell_parameters, mask, HIDDEN)[1]
                    product = multiply_tiles(tiles, RECURRENT + index, (grad_results[RECURRENT + index],), mask)
                    grad_operands = add_vectors(grad_operands, (product,), index)
            else:
                step_operands = operands + sequence * (1 + INNER) * HIDDEN + unit
                grad_state = add_vectors(grad_state, load_vectors(step_operands, HIDDEN, mask, 1), 0)
                grad_operands = load_vectors(step_operands + HIDDEN, HIDDEN, mask, INNER)
            step_grad_x, step_grad_products, grad_state, step_grad_parameters = CELL(
                step_saved, grad_state, grad_operands, cell_parameters, mask, HIDDEN
            )
            sums = add_vectors(sums, step_grad_parameters, 0)
            store_vectors(grad_x + position * GATES * HIDDEN + unit, HIDDEN, step_grad_x, mask)
            if grad_products is not None:
                token_grads = grad_products + position * MATRICES * HIDDEN + unit
                store_vectors(token_grads, HIDDEN, step_grad_products, mask)
            if not RESIDENT:
                store_vectors(products + sequence * MATRICES * HIDDEN + unit, HIDDEN, step_grad_products, mask)
            elif RECURRENT:
                product = multiply_tiles(tiles, 0, step_grad_products[:RECURRENT], mask)
                grad_state = add_vectors(grad_state, (product,), 0)
            step_saved = next_saved
            step_grad = next_grad
            position = next_position
            next_position = later_position

        store_vectors(grad_initial_state + state_index, batch_size * HIDDEN, grad_state, mask)

    store_vectors(group_sums, HIDDEN, sums, mask)
