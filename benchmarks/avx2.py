"""Holds every contender to AVX2 on a CPU that has more, as most people's CPUs would."""

from pypto_mlir.lowering import libllvm

MODEL = "znver3"
"""The CPU that both compilers tune for."""
_NEWER = ("avx512", "avx10", "avxvnni", "avxifma", "avxneconvert", "amx", "gfni", "evex")


def _features():
    listed = libllvm.library().LLVMGetHostCPUFeatures().decode().split(",")
    return ",".join(f"-{item[1:]}" if item[1:].startswith(_NEWER) else item for item in listed)


def environment():
    """The variables that hold the peers and libc, which read them when they are loaded."""
    return {
        "NUMBA_CPU_NAME": MODEL,
        "NUMBA_CPU_FEATURES": ",".join(f for f in _features().split(",") if f.startswith("+")),
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD",
    }


def hold_kernels():
    """Makes LLVM describe this host as such a CPU, so that `@pl.jit` takes its usual path."""
    llvm, features = libllvm.library(), _features().encode()
    llvm.LLVMGetHostCPUName, llvm.LLVMGetHostCPUFeatures = MODEL.encode, lambda: features
    libllvm.host_features.cache_clear()
