"""Turn annotated Python functions into compiled functions, and emit calls to them."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Concatenate, NamedTuple, ParamSpec, get_type_hints

from llvmlite import ir

from rnnlab.backends.cpu.codegen.builder import KernelBuilder
from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.backends.cpu.codegen.values import F32, I32, I64, POINTER, VOID, Pointer, Value

ParametersT = ParamSpec("ParametersT")
FunctionBody = Callable[..., None]

SCALAR_TYPES = {"int": I64, "float": F32}
ELEMENT_TYPES = {"float32": F32, "int64": I64, "int32": I32}


class Parameter(NamedTuple):
    """A scalar or an array, whose `kind` is a key of `SCALAR_TYPES` or `ELEMENT_TYPES`, or a named tuple's class."""

    name: str
    kind: str | type


@functools.cache
def get_parameters(owner: Callable[..., object]) -> tuple[Parameter, ...]:
    """Return the fields of the named tuple `owner`, or the parameters of the function `owner` after its first."""
    hints = get_type_hints(owner, include_extras=True)
    names = getattr(owner, "_fields", None) or list(inspect.signature(owner).parameters)[1:]
    return tuple(Parameter(name, getattr(hints[name], "__metadata__", [hints[name]])[0]) for name in names)


def get_machine_types(owner: Callable[..., object]) -> Iterator[ir.Type]:
    """Yield the type of each machine argument of `owner`. A named tuple is passed field by field."""
    for _, kind in get_parameters(owner):
        if isinstance(kind, str):
            yield SCALAR_TYPES.get(kind, POINTER)
        else:
            yield from get_machine_types(kind)


def wrap_arguments(
    builder: KernelBuilder, owner: Callable[..., object], machine_arguments: Iterator[ir.Value]
) -> Iterator[object]:
    """Yield `machine_arguments` as the values, pointers and named tuples that `owner` declares."""
    for _, kind in get_parameters(owner):
        if not isinstance(kind, str):
            yield kind(*wrap_arguments(builder, kind, machine_arguments))
        elif kind in SCALAR_TYPES:
            yield Value(builder, next(machine_arguments))
        else:
            yield Pointer(builder, next(machine_arguments), ELEMENT_TYPES[kind])


def define_function(module: ir.Module, target: Target, name: str, body: FunctionBody) -> ir.Function:
    """Add the function `name` to `module`, with the parameters and the instructions of `body`."""
    builder = KernelBuilder(module, target, name, list(get_machine_types(body)))
    body(builder, *wrap_arguments(builder, body, iter(builder.function.args)))
    builder.ir.ret_void()
    return builder.function


def _flatten_arguments(arguments: Iterable[object]) -> Iterator[ir.Value]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _flatten_arguments(argument)
        else:
            assert isinstance(argument, Value | Pointer)
            yield argument.ir


def subroutine(
    body: Callable[Concatenate[KernelBuilder, ParametersT], None],
) -> Callable[Concatenate[KernelBuilder, ParametersT], None]:
    """Compile `body` once per module and emit calls to it. A plain Python function is inlined at each call."""

    @functools.wraps(body)
    def emit_call(builder: KernelBuilder, /, *args: ParametersT.args, **kwargs: ParametersT.kwargs) -> None:
        function = builder.module.globals.get(body.__name__)
        if function is None:
            function = define_function(builder.module, builder.target, body.__name__, body)
            function.linkage = "internal"
            function.attributes.add("noinline")
        arguments = inspect.signature(body).bind(builder, *args, **kwargs).args[1:]
        builder.ir.call(function, list(_flatten_arguments(arguments)))

    return emit_call


def call_address(address: Value, *arguments: object) -> None:
    """Emit a call to a function that was compiled separately, such as a cell's step."""
    machine_arguments = list(_flatten_arguments(arguments))
    signature = ir.FunctionType(VOID, [argument.type for argument in machine_arguments])
    address.builder.ir.call(address.convert("inttoptr", signature.as_pointer()).ir, machine_arguments)
