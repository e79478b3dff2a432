"""A digest of a cell's equations. A checkpoint stores it, so that an edited cell doesn't load the old weights."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from types import FunctionType

from rnnlab.cells import Cell
from rnnlab.compiler.ir import UntraceableError
from rnnlab.compiler.tracer import trace_cell


def compute_fingerprint(cell: Cell) -> str:
    """Return a digest of what `cell` computes from its weights.

    For a traceable cell it covers the graph, so comments, local names and the order of statements don't affect it.
    For any other it covers the source without comments. Stored digests must stay valid in later releases.
    """
    declaration = (cell.gates, cell.recurrent_gates, cell.products, cell.initial_state)
    parameter_names = (list(cell.parameters), list(cell.gate_parameters))
    try:
        traced = trace_cell(cell)
    except UntraceableError:
        return _hash_value((declaration, parameter_names, list(_describe_source(cell.step, set()))))
    digests: list[str] = []
    for node in traced.nodes:
        digests.append(_hash_value((node.op.value, float(node.value), [digests[index] for index in node.operands])))
    return _hash_value((declaration, parameter_names, [digests[index] for index in traced.new_state]))


def _hash_value(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _describe_source(value: object, visited: set[object]) -> Iterator[str]:
    """Yield the source of the function `value`, and the numbers and functions of its own file that it refers to."""
    if isinstance(value, int | float | str):
        yield repr(value)
    elif isinstance(value, FunctionType) and value not in visited:
        visited.add(value)
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
        except (OSError, SyntaxError):  # the function has no source file, or is a lambda inside an expression
            yield repr((value.__code__.co_names, value.__code__.co_varnames))
            return
        if isinstance(definition, ast.FunctionDef):
            statements = definition.body[1:] if ast.get_docstring(definition) else definition.body
            yield from map(ast.unparse, [definition.args, *statements])
        else:
            yield ast.unparse(definition)
        variables = inspect.getclosurevars(value)
        references = {**value.__globals__, **variables.nonlocals}
        for name in sorted({node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}):
            reference = references.get(name)
            if not isinstance(reference, FunctionType) or reference.__module__ == value.__module__:
                yield from _describe_source(reference, visited)
