"""LLVM's C API, without MLIR: the host CPU, and loading the objects of `lowering.bridge`."""

import ctypes
import importlib.util
import platform
import weakref
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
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
    "OrcLLJITLookup": (c_void_p, c_void_p, c_void_p, c_char_p),
}
"""The result, then the parameters."""
_WRAPPER_PREFIX = "_mlir_"


@cache
def _llvm() -> ctypes.PyDLL:
    """The library that MLIR itself uses. Calls keep the GIL, so no fork can come amid one."""
    package = importlib.util.find_spec("llvm")
    paths = Path(package.origin).parent.glob("lib/libLLVM.*") if package and package.origin else ()
    if (path := min(paths, default=None)) is None:
        raise OSError("libLLVM was not found")
    library = ctypes.PyDLL(str(path))
    target = "AArch64" if platform.machine().lower() in ("arm64", "aarch64") else "X86"
    try:
        for name, (result, *parameters) in _SIGNATURES.items():
            function = getattr(library, f"LLVM{name}")
            function.restype, function.argtypes = result, parameters
        for part in ("TargetInfo", "Target", "TargetMC"):
            getattr(library, f"LLVMInitialize{target}{part}")()
    except AttributeError as error:
        raise OSError(str(error)) from None
    return library


@cache
def host_features() -> frozenset[str]:
    """The features that LLVM finds in this CPU. With none, the lowering's code runs on any."""
    try:
        listed = _llvm().LLVMGetHostCPUFeatures().decode()
    except OSError:  # Another build of MLIR may have no libLLVM beside it.
        return frozenset()
    return frozenset(feature[1:] for feature in listed.split(",") if feature.startswith("+"))


@cache
def code_generator() -> str:
    """Names LLVM's version, and the CPU that it compiles for. Raises `OSError` without LLVM."""
    llvm, version = _llvm(), (c_uint(), c_uint(), c_uint())
    llvm.LLVMGetVersion(*map(byref, version))
    features = sorted(host_features())
    return repr(([part.value for part in version], llvm.LLVMGetHostCPUName(), features))


def _check(error: int | None) -> None:
    if error:
        _llvm().LLVMConsumeError(error)
        raise OSError("LLVM could not load an object file")


class LoadedObject:
    """Its code lives as long as this object. Every failure is an `OSError`."""

    def __init__(self, data: bytes) -> None:
        llvm, self._jit = _llvm(), c_void_p()
        _check(llvm.LLVMOrcCreateLLJIT(byref(self._jit), None))
        # Not at exit, when other threads and `atexit` functions may still run the code.
        weakref.finalize(self, llvm.LLVMOrcDisposeLLJIT, self._jit).atexit = False
        buffer = llvm.LLVMCreateMemoryBufferWithMemoryRangeCopy(data, len(data), b"kernel")
        library = llvm.LLVMOrcLLJITGetMainJITDylib(self._jit)
        _check(llvm.LLVMOrcLLJITAddObjectFile(self._jit, library, buffer))

    def address(self, symbol: str) -> int:
        """As `bridge.NativeModule.address`."""
        address, name = c_uint64(), (_WRAPPER_PREFIX + symbol).encode()
        _check(_llvm().LLVMOrcLLJITLookup(self._jit, byref(address), name))
        return address.value
