"""The CPU that code is generated for, as far as the lowering itself depends on it."""

import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pypto_mlir.errors import NotSupported, suggestion

HOST = "host"

_V2 = frozenset({"cx16", "sse4_2"})
_V3 = _V2 | {"avx2", "f16c"}
_V4 = _V3 | {"avx512f", "avx512dq"}
_BIT_MATRICES = frozenset({"avx512_vbmi2", "avx512_bitalg", "gfni"})
_X86_LEVELS = {"x86-64": frozenset[str](), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}
_X86_MODELS = {
    frozenset[str](): "generic",
    _V2: "nehalem westmere sandybridge ivybridge",
    _V3: "haswell broadwell skylake alderlake raptorlake meteorlake znver1 znver2 znver3",
    _V4: "skylake-avx512 cascadelake cooperlake",
    _V4 | _BIT_MATRICES: "icelake-client icelake-server tigerlake sapphirerapids emeraldrapids "
    "graniterapids znver4 znver5",
}
_X86_CPUS = _X86_LEVELS | {
    name: features for features, names in _X86_MODELS.items() for name in names.split()
}
"""By LLVM's names. LLVM knows the rest of their features."""


@dataclass(frozen=True)
class Target:
    cpu: str
    converts_half: bool
    """Has instructions between FP16 and FP32. Otherwise LLVM calls helpers that the JIT lacks."""
    compresses_bytes: bool
    """Can pack the chosen bytes of a vector together in one instruction."""
    has_wide_vectors: bool
    """Has 32 vector registers of 64 bytes."""
    transposes_bits: bool
    """Compresses bytes, and can also transpose and count the bits of a vector's bytes."""
    atomic_bytes: int
    """The most that one compare-and-swap replaces."""


def host_features() -> frozenset[str]:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return frozenset()
    return frozenset(next((line for line in lines if line.startswith("flags")), "").split())


@cache
def target_named(cpu: str) -> Target:
    cpu, machine = HOST if cpu == "native" else cpu, platform.machine().lower()
    if cpu != HOST and cpu not in _X86_CPUS:
        raise NotSupported(
            f"unknown CPU '{cpu}'; use {', '.join([HOST, *_X86_LEVELS])} or a model such as "
            f"skylake or znver4{suggestion(cpu, _X86_CPUS)}"
        )
    if cpu != HOST and machine not in ("x86_64", "amd64"):
        raise NotSupported(f"compiling for '{cpu}' on {machine} is not supported; use {HOST}")
    features = host_features() if cpu == HOST else _X86_CPUS[cpu]
    on_arm = machine in ("arm64", "aarch64")
    return Target(
        cpu,
        on_arm or "f16c" in features,
        "avx512_vbmi2" in features,
        features >= {"avx512f", "avx512dq"},
        features >= _BIT_MATRICES,
        16 if "cx16" in features else 8,
    )


def check_runs_here(cpu: str) -> None:
    """An instruction that the CPU lacks would end the process."""
    usable = [HOST, *(name for name, needed in _X86_LEVELS.items() if needed <= host_features())]
    if target_named(cpu).cpu not in usable:
        raise NotSupported(f"code for '{cpu}' may not run on this CPU; use {', '.join(usable)}")
