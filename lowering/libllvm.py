"""LLVM's C API, which loads without MLIR and describes the host's CPU."""

import ctypes
import importlib.util
import platform
from ctypes import byref, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "GetVersion": (None, c_void_p, c_void_p, c_void_p),
    "GetHostCPUName": (c_char_p,),
    "GetHostCPUFeatures": (c_char_p,),
    "ConsumeError": (None, c_void_p),
    "CreateMemoryBufferWithMemoryRangeCopy": (c_void_p, c_char_p, c_size_t, c_char_p),
    "OrcCreateLLJIT": (c_void_p, c_void_p, c_void_p),
    "OrcDisposeLLJIT": (c_void_p, c_void_p),
    "OrcLLJITGetMainJITDylib": (c_void_p, c_void_p),
    "OrcLLJITAddObjectFile": (c_void_p, c_void_p, c_void_p, c_void_p),
    "OrcLLJITMangleAndIntern": (c_void_p, c_void_p, c_char_p),
    "OrcAbsoluteSymbols": (c_void_p, c_void_p, c_size_t),
    "OrcJITDylibDefine": (c_void_p, c_void_p, c_void_p),
    "OrcLLJITLookup": (c_void_p, c_void_p, c_void_p, c_char_p),
}
"""The C functions that are used, each with its result type and then its parameters'."""


@cache
def library() -> ctypes.PyDLL:
    """The library that MLIR itself uses. Calls keep the GIL, so no fork can come amid one."""
    package = importlib.util.find_spec("llvm")
    paths = Path(package.origin).parent.glob("lib/libLLVM.*") if package and package.origin else ()
    if (path := min(paths, default=None)) is None:
        raise OSError("libLLVM was not found")
    llvm = ctypes.PyDLL(str(path))
    target = "AArch64" if platform.machine().lower() in ("arm64", "aarch64") else "X86"
    try:
        for name, (result, *parameters) in _SIGNATURES.items():
            function = getattr(llvm, f"LLVM{name}")
            function.restype, function.argtypes = result, parameters
        for part in ("TargetInfo", "Target", "TargetMC"):
            getattr(llvm, f"LLVMInitialize{target}{part}")()
    except AttributeError as error:
        raise OSError(str(error)) from None
    return llvm


@cache
def host_features() -> frozenset[str]:
    """The features that LLVM finds in this CPU. With none, the lowering's code runs on any."""
    try:
        listed = library().LLVMGetHostCPUFeatures().decode()
    except OSError:  # Another build of MLIR may have no libLLVM beside it.
        return frozenset()
    return frozenset(feature[1:] for feature in listed.split(",") if feature.startswith("+"))


@cache
def code_generator() -> str:
    """Names LLVM's version, and the CPU that it compiles for. Raises `OSError` without LLVM."""
    llvm, version = library(), (c_uint(), c_uint(), c_uint())
    llvm.LLVMGetVersion(*map(byref, version))
    features = sorted(host_features())
    return repr(([part.value for part in version], llvm.LLVMGetHostCPUName(), features))
