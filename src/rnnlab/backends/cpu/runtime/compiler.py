"""Compile modules to machine code, cache it on disk, and load it."""

import contextlib
import functools
import gc
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
from llvmlite import ir

from rnnlab.backends.cpu.codegen.target import Target
from rnnlab.utils.filesystem import get_cache_directory, replace_atomically

ModuleWriter = Callable[[ir.Module, Target], object]

_PACKAGE_ROOT = Path(__file__).parents[3]
# The packages whose code decides what a kernel's instructions are.
SOURCE_PACKAGES = ("backends/cpu/codegen", "backends/cpu/kernels", "backends/cpu/runtime", "compiler")

_CHECKSUM_SIZE = 32
_LLVM_LOCK = threading.Lock()


def load_module(
    target: Target, key: object, write: ModuleWriter, functions: Iterable[Callable[..., object]] = ()
) -> Callable[[str], int]:
    """Compile what `write` adds to a module, or read it from the cache. Return a map from names to addresses.

    Args:
        target: The processor, which must be able to run the code.
        key: Its `repr` identifies the module, and holds all data that `write` reads.
        write: Adds the functions.
        functions: Python functions that `write` calls. The cache depends on their source files too.
    """
    sources = [_hash_file(Path(inspect.getfile(function))) for function in functions]
    identity = (key, sources, _hash_packages(), target, llvmlite.__version__, llvm.llvm_version_info)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    path = get_cache_directory() / "kernels" / f"{digest}.o"
    with _LLVM_LOCK:
        engine = _get_engine(target)
        machine_code = _read_cached(path)
        if machine_code is None:
            with _pause_garbage_collection():
                machine_code = compile_module(target, write, symbol_suffix=digest)
            _write_cached(path, machine_code)
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()

    def get_address(name: str) -> int:
        with _LLVM_LOCK:
            return int(engine.get_function_address(name + digest))

    return get_address


def compile_module(target: Target, write: ModuleWriter, symbol_suffix: str = "") -> bytes:
    """Return the object file of what `write` adds to a module. `symbol_suffix` makes its functions' names unique."""
    machine = target.create_machine()
    module = ir.Module()
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    write(module, target)
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    for function in parsed.functions:
        if not function.is_declaration:
            function.name += symbol_suffix
    _create_pass_manager().run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(parsed))


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Keep a module's many objects in the youngest generation. Older ones cause scans of all of torch's objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _create_pass_manager() -> llvm.ModulePassManager:
    """Return the few passes that kernels need, as they unroll and vectorize explicitly. -O1 is 5 times slower."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    return passes


@functools.cache
def _get_engine(target: Target) -> llvm.ExecutionEngine:
    """Return the engine that owns all loaded code. Raise `OSError` if the system forbids executable memory."""
    llvm.check_jit_execution()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.create_machine())


def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def _hash_packages() -> list[str]:
    return [_hash_file(path) for package in SOURCE_PACKAGES for path in sorted((_PACKAGE_ROOT / package).rglob("*.py"))]


def _read_cached(path: Path) -> bytes | None:
    """Return the machine code in `path` if its checksum matches. Corrupt code would crash the process."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        machine_code = content[_CHECKSUM_SIZE:]
        if content[:_CHECKSUM_SIZE] == _compute_checksum(path, machine_code):
            return machine_code
    return None


def _write_cached(path: Path, machine_code: bytes) -> None:
    with contextlib.suppress(OSError):  # an unwritable cache costs only time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(_compute_checksum(path, machine_code) + machine_code)


def _compute_checksum(path: Path, machine_code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + machine_code).digest()
