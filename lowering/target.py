"""The CPU that code is generated for, as far as the lowering itself depends on it."""

import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pypto_mlir.errors import NotSupported

HOST = "host"

_X86_LEVELS = {
    "x86-64": frozenset[str](),
    "x86-64-v2": frozenset({"cx16"}),
    "x86-64-v3": frozenset({"cx16", "f16c"}),
    "x86-64-v4": frozenset({"cx16", "f16c", "avx512f", "avx512dq"}),
}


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
    if cpu != HOST and cpu not in _X86_LEVELS:
        raise NotSupported(f"unknown CPU '{cpu}'; use one of {', '.join([HOST, *_X86_LEVELS])}")
    features = host_features() if cpu == HOST else _X86_LEVELS[cpu]
    on_arm = cpu == HOST and platform.machine().lower() in ("arm64", "aarch64")
    return Target(
        cpu,
        on_arm or "f16c" in features,
        "avx512_vbmi2" in features,
        features >= {"avx512f", "avx512dq"},
        features >= {"avx512_vbmi2", "avx512_bitalg", "gfni"},
        16 if "cx16" in features else 8,
    )
