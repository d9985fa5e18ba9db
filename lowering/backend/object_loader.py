"""The loader of object files. It uses LLVM's JIT linker and does not import MLIR."""

import weakref
from collections.abc import Mapping, Sequence
from ctypes import Structure, byref, c_uint8, c_uint64, c_void_p

from pypto_mlir.lowering.libllvm import library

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


class LoadedObjects:
    """Object files that are linked to each other and into this process.

    Their code lives as long as this object. Every failure is an `OSError`.
    """

    def __init__(self, files: Sequence[bytes], imports: Mapping[str, int]) -> None:
        """`imports` has the addresses of the functions that they call besides libc's."""
        llvm, self._jit = library(), c_void_p()
        _check(llvm.LLVMOrcCreateLLJIT(byref(self._jit), None))
        # Not at exit, when other threads and `atexit` functions may still run the code.
        weakref.finalize(self, llvm.LLVMOrcDisposeLLJIT, self._jit).atexit = False
        dylib = llvm.LLVMOrcLLJITGetMainJITDylib(self._jit)
        symbols = [
            _Symbol(llvm.LLVMOrcLLJITMangleAndIntern(self._jit, name.encode()), address, _CALLABLE)
            for name, address in imports.items()
        ]
        if symbols:
            unit = llvm.LLVMOrcAbsoluteSymbols((_Symbol * len(symbols))(*symbols), len(symbols))
            _check(llvm.LLVMOrcJITDylibDefine(dylib, unit))
        for data in files:
            buffer = llvm.LLVMCreateMemoryBufferWithMemoryRangeCopy(data, len(data), b"kernel")
            _check(llvm.LLVMOrcLLJITAddObjectFile(self._jit, dylib, buffer))

    def address(self, symbol: str) -> int:
        address = c_uint64()
        _check(library().LLVMOrcLLJITLookup(self._jit, byref(address), symbol.encode()))
        return address.value
