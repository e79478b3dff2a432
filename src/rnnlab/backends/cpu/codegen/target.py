"""The processor that kernels are compiled for."""

import functools
import os
import sys
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

_OLDER_X86_FEATURES = {"avx2": "+avx2,+fma", "sse": "+sse2"}


@dataclass(frozen=True)
class Target:
    """An LLVM target: its triple, processor name and comma-separated features."""

    triple: str
    cpu: str
    features: str
    uses_bfloat16: bool = False  # whether products round their operands to bfloat16

    @property
    def is_x86(self) -> bool:
        """Return whether this is x86-64. The other supported architecture is AArch64."""
        return self.triple.startswith("x86_64")

    @functools.cached_property
    def lanes(self) -> int:
        """Return the number of floats in a vector register."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx2" in features else 4

    @property
    def tile_vectors(self) -> int:
        """Return the width in vectors of a six-row accumulator tile that fits the 16 or 32 registers."""
        return 2 if self.is_x86 and self.lanes < 16 else 4

    @property
    def bfloat16_dot_intrinsic(self) -> str | None:
        """Return the processor's dot product of bfloat16 pairs. Without one, `uses_bfloat16` emulates it."""
        features = self.features.split(",")
        if self.is_x86:
            return "llvm.x86.avx512bf16.dpbf16ps.512" if "+avx512bf16" in features else None
        return "llvm.aarch64.neon.bfdot.v4f32.v8bf16" if "+bf16" in features else None

    def create_machine(self) -> llvm.TargetMachine:
        """Return LLVM's code generator for this target."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, self.features, opt=2, jit=True)


@functools.cache
def get_host_target() -> Target:
    """Return this processor or, with RNNLAB_VECTORS set, an older x86 whose code it can run."""
    triple = llvm.get_process_triple()
    if not triple.startswith(("x86_64", "aarch64", "arm64")):
        raise RuntimeError(f"there are no kernels for {triple}")
    if not triple.startswith("x86_64"):
        has_bfloat16 = sys.platform == "linux" and llvm.get_host_cpu_features().get("bf16")
        return Target(triple, "generic", "+neon,+bf16" if has_bfloat16 else "+neon")
    if vectors := os.environ.get("RNNLAB_VECTORS"):
        if vectors not in _OLDER_X86_FEATURES:
            raise RuntimeError(f"RNNLAB_VECTORS ({vectors}) must be one of {', '.join(_OLDER_X86_FEATURES)}")
        return Target(triple, "x86-64", _OLDER_X86_FEATURES[vectors])
    return Target(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def get_bfloat16_target() -> Target | None:
    """Return this processor with bfloat16 products, if it has them or RNNLAB_EMULATE_BF16 is set."""
    target = get_host_target()
    if target.bfloat16_dot_intrinsic or os.environ.get("RNNLAB_EMULATE_BF16"):
        return replace(target, uses_bfloat16=True)
    return None
