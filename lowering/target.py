"""The CPU that code is generated for, as far as the lowering itself depends on it."""

import math
import platform
from dataclasses import dataclass
from functools import cache

from pypto_mlir.errors import NotSupported, suggestion
from pypto_mlir.lowering.libllvm import host_features

HOST = "host"

# Features are spelled as LLVM spells them. The levels are those of the x86-64 psABI.
_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_BYTE_COMPRESSION = _V4 | {"avx512vbmi2"}
_BIT_MATRICES = _BYTE_COMPRESSION | {"avx512bitalg", "avx512vbmi", "gfni"}
_X86_LEVELS = {"x86-64": frozenset[str](), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}
_X86_MODELS = {
    frozenset[str](): "generic",
    _V2: "nehalem westmere sandybridge ivybridge",
    _V3: "haswell broadwell skylake alderlake raptorlake meteorlake znver1 znver2 znver3",
    _V4: "skylake-avx512 cascadelake cooperlake",
    _BIT_MATRICES: "icelake-client icelake-server tigerlake sapphirerapids emeraldrapids "
    "graniterapids znver4 znver5",
}
_X86_CPUS = _X86_LEVELS | {
    name: features for features, names in _X86_MODELS.items() for name in names.split()
}
"""The features that the lowering asks about, by LLVM's name of each CPU."""


@dataclass(frozen=True)
class Target:
    cpu: str
    converts_half: bool
    """Whether it converts FP16 in hardware. Otherwise LLVM calls helpers that the JIT lacks."""
    fuses: bool
    """Whether it has a fused multiply-add. Otherwise LLVM calls `fmaf` for each lane."""
    compresses_bytes: bool
    """Whether one instruction packs the chosen bytes of a vector together."""
    has_wide_vectors: bool
    """Whether it has AVX-512's 32 vector registers of 64 bytes."""
    transposes_bits: bool
    """Whether it compresses bytes, and can also transpose and count their bits (GFNI)."""
    atomic_bytes: int
    """The most that one compare-and-swap replaces."""
    narrowest_masked_bytes: float
    """The size from which it loads and stores elements under a mask. LLVM scalarises the others."""


def host_is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def missing_features(cpu: str) -> frozenset[str]:
    """The features of an x86 CPU that the lowering counts on and that this host lacks."""
    return _X86_CPUS[cpu] - host_features()


@cache
def target_named(cpu: str) -> Target:
    cpu, machine = HOST if cpu == "native" else cpu, platform.machine().lower()
    if cpu != HOST and cpu not in _X86_CPUS:
        raise NotSupported(
            f"unknown CPU '{cpu}'; use {', '.join([HOST, *_X86_LEVELS])} or a model such as "
            f"skylake or znver4{suggestion(cpu, _X86_CPUS)}"
        )
    if cpu != HOST and not host_is_x86():
        raise NotSupported(f"compiling for '{cpu}' on {machine} is not supported; use {HOST}")
    features = host_features() if cpu == HOST else _X86_CPUS[cpu]
    on_arm = machine in ("arm64", "aarch64")
    return Target(
        cpu,
        on_arm or "f16c" in features,
        on_arm or "fma" in features,
        features >= _BYTE_COMPRESSION,
        features >= _V4,
        features >= _BIT_MATRICES,
        16 if "cx16" in features else 8,
        1 if features >= _V4 else 4 if "avx2" in features else math.inf,
    )


def check_runs_here(cpu: str) -> None:
    """Refuses a CPU that this host may not equal: a missing instruction would end the process."""
    usable = [HOST, *(level for level in _X86_LEVELS if not missing_features(level))]
    if target_named(cpu).cpu not in usable:
        raise NotSupported(f"code for '{cpu}' may not run on this CPU; use {', '.join(usable)}")
