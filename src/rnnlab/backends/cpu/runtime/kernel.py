"""Kernels, which are compiled on first use."""

import functools

from llvmlite import ir

from rnnlab.backends.cpu.codegen.functions import FunctionBody
from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.codegen.threads import define_kernel
from rnnlab.backends.cpu.runtime.compiler import load_module


class Kernel:
    """Decorates `body(group, ...)`, whose other parameters are annotated with the types of `codegen.values`.

    A body that is a closure needs a `key`, whose `repr` holds all data that the closure reads.
    """

    def __init__(self, body: FunctionBody, key: object = None) -> None:
        self.body = body
        self.name = body.__name__
        self.key = key
        self.library: tuple[Kernel, ...] = (self,)


def link_kernels(*kernels: Kernel) -> None:
    """Compile `kernels` as one module, so that the subroutines that they share are compiled once."""
    for kernel in kernels:
        kernel.library = kernels


def write_library(kernels: tuple[Kernel, ...], module: ir.Module, target: Target) -> None:
    """Add `kernels` to `module`."""
    for kernel in kernels:
        define_kernel(module, target, kernel.name, kernel.body)


@functools.cache
def load_library(kernels: tuple[Kernel, ...], target: Target) -> dict[Kernel, int]:
    """Return the address of each of `kernels`."""
    key = [(kernel.name, kernel.key) for kernel in kernels]
    write = functools.partial(write_library, kernels)
    get_address = load_module(target, key, write, [kernel.body for kernel in kernels])
    return {kernel: get_address(kernel.name) for kernel in kernels}
