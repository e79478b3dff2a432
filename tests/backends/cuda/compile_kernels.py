"""Compile kernels without a GPU. Each argument is `cell,hidden_size,compute_capability`; prints a JSON line for each.

It is a program because a process that has imported Triton for its interpreter can't compile.
"""

import json
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from rnnlab import cells
from rnnlab.backends.cuda import kernels
from rnnlab.backends.cuda.codegen import generate_cell_functions
from rnnlab.backends.cuda.recurrence import get_compile_arguments
from rnnlab.backends.cuda.schedule import select_schedule
from tests.helpers.cuda import every_operation


def get_argument_type(name):
    if name in kernels.RUNTIME_INTEGERS:
        return "i32"
    return "*i64" if name in ("lengths", "offsets") else "*fp32"


def compile_kernel(kernel, arguments, compute_capability):
    constants = {name: value for name, value in arguments.items() if name in kernel.arg_names}
    options = {name: value for name, value in arguments.items() if name not in constants}
    signature = {name: "constexpr" if name in constants else get_argument_type(name) for name in kernel.arg_names}
    pointers = [index for index, name in enumerate(kernel.arg_names) if signature[name].startswith("*")]
    alignments = {(index,): [["tt.divisibility", 16]] for index in pointers}
    source = ASTSource(kernel, signature, constants, alignments)
    return triton.compile(source, target=GPUTarget("cuda", compute_capability, 32), options=options)


def compile_case(case):
    """Return whether the schedule is resident, and how many warp shuffles each pass has."""
    name, hidden_size, compute_capability = case.split(",")
    cell = cells.BUILT_IN.get(name, every_operation)
    schedule = select_schedule(cell.recurrent_blocks, int(hidden_size), 8, 1, 108)
    arguments = get_compile_arguments(cell, int(hidden_size), schedule)
    functions = generate_cell_functions(cell)
    passes = [(kernels.forward_kernel, functions.forward), (kernels.backward_kernel, functions.backward)]
    binaries = [
        compile_kernel(kernel, {**arguments, "CELL": function}, int(compute_capability)) for kernel, function in passes
    ]
    return {
        "is_resident": schedule.is_resident,
        "shuffles": [binary.asm["ptx"].count("shfl.sync") for binary in binaries],
    }


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(json.dumps(compile_case(argument)), flush=True)
