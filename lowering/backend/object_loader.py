"""The loader of cached object files. It uses LLVM's JIT linker and does not import MLIR."""

import weakref
from collections.abc import Mapping
from ctypes import Structure, byref, c_uint8, c_uint64, c_void_p

from pypto_mlir.lowering.libllvm import library

_WRAPPER_PREFIX = "_mlir_"
_CALLABLE = 0b101
"""`LLVMJITSymbolGenericFlagsExported` and `LLVMJITSymbolGenericFlagsCallable`."""


class _Symbol(Structure):
    """`LLVMOrcCSymbolMapPair`."""

    _fields_ = (
        ("name", c_void_p),
        ("address", c_uint64),
        ("flags", c_uint8),
        ("target_flags", c_uint8),
    )


def _check(error: int | None) -> None:
    if error:
        library().LLVMConsumeError(error)
        raise OSError("LLVM could not load an object file")


class LoadedObject:
    """An object file linked into this process, whose code lives as long as this object.

    Every failure is an `OSError`.
    """

    def __init__(self, data: bytes, imports: Mapping[str, int]) -> None:
        """`imports` has the addresses of the functions that it calls besides libc's."""
        llvm, self._jit = library(), c_void_p()
        _check(llvm.LLVMOrcCreateLLJIT(byref(self._jit), None))
        # Not at exit, when other threads and `atexit` functions may still run the code.
        weakref.finalize(self, llvm.LLVMOrcDisposeLLJIT, self._jit).atexit = False
        buffer = llvm.LLVMCreateMemoryBufferWithMemoryRangeCopy(data, len(data), b"kernel")
        dylib = llvm.LLVMOrcLLJITGetMainJITDylib(self._jit)
        symbols = [
            _Symbol(llvm.LLVMOrcLLJITMangleAndIntern(self._jit, name.encode()), address, _CALLABLE)
            for name, address in imports.items()
        ]
        if symbols:
            unit = llvm.LLVMOrcAbsoluteSymbols((_Symbol * len(symbols))(*symbols), len(symbols))
            _check(llvm.LLVMOrcJITDylibDefine(dylib, unit))
        _check(llvm.LLVMOrcLLJITAddObjectFile(self._jit, dylib, buffer))

    def address(self, symbol: str) -> int:
        """The address of a function's wrapper, as `NativeModule.address` gives it."""
        address, name = c_uint64(), (_WRAPPER_PREFIX + symbol).encode()
        _check(library().LLVMOrcLLJITLookup(self._jit, byref(address), name))
        return address.value
