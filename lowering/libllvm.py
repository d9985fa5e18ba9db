"""LLVM's C API, which loads without MLIR and describes the host's CPU."""

import ctypes
import importlib.util
import os
from ctypes import byref, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

Signatures = dict[str, tuple[Any, ...]]
"""C functions, each with its result type and then its parameters'."""

TARGET = "AArch64" if os.uname().machine.lower() in ("arm64", "aarch64") else "X86"

_SIGNATURES: Signatures = {
    **{f"LLVMInitialize{TARGET}Target{part}": (None,) for part in ("Info", "", "MC")},
    "LLVMGetVersion": (None, c_void_p, c_void_p, c_void_p),
    "LLVMGetHostCPUName": (c_char_p,),
    "LLVMGetHostCPUFeatures": (c_char_p,),
    "LLVMConsumeError": (None, c_void_p),
    "LLVMCreateMemoryBufferWithMemoryRangeCopy": (c_void_p, c_char_p, c_size_t, c_char_p),
    "LLVMOrcCreateLLJIT": (c_void_p, c_void_p, c_void_p),
    "LLVMOrcDisposeLLJIT": (c_void_p, c_void_p),
    "LLVMOrcLLJITGetMainJITDylib": (c_void_p, c_void_p),
    "LLVMOrcLLJITAddObjectFile": (c_void_p, c_void_p, c_void_p, c_void_p),
    "LLVMOrcLLJITMangleAndIntern": (c_void_p, c_void_p, c_char_p),
    "LLVMOrcAbsoluteSymbols": (c_void_p, c_void_p, c_size_t),
    "LLVMOrcJITDylibDefine": (c_void_p, c_void_p, c_void_p),
    "LLVMOrcLLJITLookup": (c_void_p, c_void_p, c_void_p, c_char_p),
}


def bind(library: ctypes.CDLL, signatures: Signatures, into: Any = None) -> Any:
    """A namespace of typed functions. Raises `OSError` if the library lacks one."""
    functions = into or SimpleNamespace()
    for name, (result, *parameters) in signatures.items():
        try:
            function = library[name]
        except AttributeError as error:
            raise OSError(str(error)) from None
        function.restype, function.argtypes = result, parameters
        setattr(functions, name, function)
    return functions


@cache
def library() -> Any:
    """The library that MLIR itself uses. Calls keep the GIL, so no fork can come amid one."""
    package = importlib.util.find_spec("llvm")
    paths = Path(package.origin).parent.glob("lib/libLLVM.*") if package and package.origin else ()
    if (path := min(paths, default=None)) is None:
        raise OSError("libLLVM was not found")
    llvm = bind(ctypes.PyDLL(str(path)), _SIGNATURES)
    for part in ("Info", "", "MC"):
        getattr(llvm, f"LLVMInitialize{TARGET}Target{part}")()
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
