"""From lowered IR, as text, to an object file for this host, through MLIR's and LLVM's C APIs.

Unlike the Python bindings, these run without the GIL, so several threads can compile at once.
"""

import ctypes
import importlib.util
import os
import threading
from contextlib import ExitStack
from ctypes import CFUNCTYPE, Structure, byref, c_bool, c_char_p, c_int, c_int8, c_size_t, c_void_p
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

from pypto_mlir.errors import CodegenInner
from pypto_mlir.lowering import libllvm

# To be able to roll back, MLIR would record each op that follows each split of a block.
TO_LLVM_DIALECT = (
    "builtin.module(convert-scf-to-cf{allow-pattern-rollback=false},convert-vector-to-llvm,"
    "convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
)
# The pass for vectors also folds every op, which takes three times as long as converting does.
_QUICKLY_TO_LLVM_DIALECT = (
    "builtin.module(convert-scf-to-cf{allow-pattern-rollback=false},"
    "convert-to-llvm{allow-pattern-rollback=false},reconcile-unrealized-casts)"
)
_CONVERSIONS = (
    "ConvertToLLVMPass",
    "SCFToControlFlowPass",
    "ConvertVectorToLLVMPass",
    "ArithToLLVMConversionPass",
    "ConvertControlFlowToLLVMPass",
    "UBToLLVMConversionPass",
    "ReconcileUnrealizedCastsPass",
)
"""The same passes, as the C API names them."""
OPTIMIZATION_LEVEL = 2


class _Settings(NamedTuple):
    conversion: str
    passes: str
    code_generation_level: int


class Effort(Enum):
    """How hard LLVM works on some code."""

    LEAST = _Settings(
        _QUICKLY_TO_LLVM_DIALECT,
        "always-inline,function(lower-expect,simplifycfg),globaldce",
        0,
    )
    """For cold code, and for a baseline. It takes about a fifth of the time of `FULL`."""
    LIGHT = _Settings(
        _QUICKLY_TO_LLVM_DIALECT,
        "function(lower-expect,simplifycfg,early-cse),ipsccp,cgscc(inline),globaldce,"
        "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
        "loop-mssa(loop-rotate,licm))",
        OPTIMIZATION_LEVEL,
    )
    """For code that mostly branches and calls, which gains little from the loop optimisers."""
    FULL = _Settings(TO_LLVM_DIALECT, f"default<O{OPTIMIZATION_LEVEL}>", OPTIMIZATION_LEVEL)


class _StringRef(Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))

    @staticmethod
    def of(data: bytes) -> "_StringRef":
        """It is valid for as long as `data` lives."""
        return _StringRef(ctypes.cast(c_char_p(data), c_void_p), len(data))


_TextCallback = CFUNCTYPE(None, _StringRef, c_void_p)
_DiagnosticHandler = CFUNCTYPE(c_int8, c_void_p, c_void_p)
_P = c_void_p

_QUICK: libllvm.Signatures = {
    **{f"mlirRegisterConversion{name}": (None,) for name in _CONVERSIONS},
    "mlirDialectRegistryCreate": (_P,),
    "mlirRegisterAllDialects": (None, _P),
    "mlirRegisterAllLLVMTranslations": (None, _P),
    "mlirContextCreateWithRegistry": (_P, _P, c_bool),
    "mlirContextDestroy": (None, _P),
    "mlirContextAttachDiagnosticHandler": (None, _P, _DiagnosticHandler, _P, _P),
    "mlirDiagnosticPrint": (None, _P, _TextCallback, _P),
    "mlirModuleGetOperation": (_P, _P),
    "mlirModuleDestroy": (None, _P),
    "mlirPassManagerCreate": (_P, _P),
    "mlirPassManagerDestroy": (None, _P),
    "mlirPassManagerEnableVerifier": (None, _P, c_bool),
    "mlirPassManagerGetAsOpPassManager": (_P, _P),
    "mlirParsePassPipeline": (c_int8, _P, _StringRef, _TextCallback, _P),
    f"LLVMInitialize{libllvm.TARGET}AsmPrinter": (None,),
    "LLVMContextCreate": (_P,),
    "LLVMContextDispose": (None, _P),
    "LLVMContextSetDiscardValueNames": (None, _P, c_int),
    "LLVMGetDefaultTargetTriple": (c_char_p,),
    "LLVMGetTargetFromTriple": (c_int, c_char_p, _P, _P),
    "LLVMCreateTargetMachine": (_P, _P, c_char_p, c_char_p, c_char_p, c_int, c_int, c_int),
    "LLVMDisposeTargetMachine": (None, _P),
    "LLVMCreateTargetDataLayout": (_P, _P),
    "LLVMDisposeTargetData": (None, _P),
    "LLVMSetModuleDataLayout": (None, _P, _P),
    "LLVMSetTarget": (None, _P, c_char_p),
    "LLVMCreatePassBuilderOptions": (_P,),
    "LLVMPassBuilderOptionsSetSLPVectorization": (None, _P, c_int),
    "LLVMGetErrorMessage": (c_char_p, _P),
    "LLVMGetBufferStart": (_P, _P),
    "LLVMGetBufferSize": (c_size_t, _P),
    "LLVMDisposeMemoryBuffer": (None, _P),
}
"""The functions that keep the GIL, since getting it back would take longer than they do."""
_SLOW: libllvm.Signatures = {
    "mlirModuleCreateParse": (_P, _P, _StringRef),
    "mlirPassManagerRunOnOp": (c_int8, _P, _P),
    "mlirTranslateModuleToLLVMIR": (_P, _P, _P),
    "LLVMRunPasses": (_P, _P, c_char_p, _P, _P),
    "LLVMTargetMachineEmitToMemoryBuffer": (c_int, _P, _P, c_int, _P, _P),
}
_POSITION_INDEPENDENT, _SMALL_CODE_MODEL, _OBJECT_FILE = 2, 3, 1
_SESSION_BYTES = 4 << 20
"""The text after which a session ends, since an MLIR context never frees an attribute."""


@cache
def library_path() -> str | None:
    """The file of MLIR's C API, if the bindings have one."""
    package = importlib.util.find_spec("mlir")
    for folder in (package and package.submodule_search_locations) or ():
        for suffix in ("so", "dylib"):
            if os.path.exists(path := f"{folder}/_mlir_libs/libMLIRPythonCAPI.{suffix}"):
                return path
    return None


class _Compiler:
    """The libraries, and what all compilations share."""

    def __init__(self) -> None:
        path, llvm = library_path(), libllvm.library()
        assert path
        # `ctypes` would keep the GIL while the dynamic linker works, and have it bind every call.
        dlopen = libllvm.bind(ctypes.CDLL(None), {"dlopen": (_P, c_char_p, c_int)}).dlopen
        handle = dlopen(os.fsencode(path), os.RTLD_LAZY | os.RTLD_LOCAL)
        quick = libllvm.bind(ctypes.PyDLL(path, handle=handle), _QUICK)
        self.c: Any = libllvm.bind(ctypes.CDLL(path, handle=handle), _SLOW, into=quick)
        for name in _CONVERSIONS:
            getattr(self.c, f"mlirRegisterConversion{name}")()
        getattr(self.c, f"LLVMInitialize{libllvm.TARGET}AsmPrinter")()
        self.dialects = self.c.mlirDialectRegistryCreate()
        self.c.mlirRegisterAllDialects(self.dialects)
        self.triple, self.target = self.c.LLVMGetDefaultTargetTriple(), c_void_p()
        self.c.LLVMGetTargetFromTriple(self.triple, byref(self.target), byref(c_char_p()))
        self.cpu = llvm.LLVMGetHostCPUName(), llvm.LLVMGetHostCPUFeatures()
        self.options = self.c.LLVMCreatePassBuilderOptions()
        self.c.LLVMPassBuilderOptionsSetSLPVectorization(self.options, True)
        self._idle = [_Session(self)]

    def compile(self, text: bytes, effort: Effort) -> bytes:
        try:
            session = self._idle.pop()
        except IndexError:
            session = _Session(self)
        with ExitStack() as unless_kept:
            unless_kept.push(session.owned)
            file = session.compile(text, effort)
            if session.text_bytes < _SESSION_BYTES:
                unless_kept.pop_all()
                self._idle.append(session)
        return file


class _Session:
    """An MLIR context and target machines, for one thread at a time.

    Making them takes as long as compiling a few hundred ops.
    """

    def __init__(self, compiler: _Compiler) -> None:
        self._compiler, c = compiler, compiler.c
        self.owned, self.text_bytes = ExitStack(), 0
        self._machines: dict[int, int] = {}
        self._reasons = reasons = list[bytes]()
        self._note = note = _TextCallback(
            lambda part, _: reasons.append(ctypes.string_at(part.data, part.length))
        )

        def handle(diagnostic: int, _: int) -> bool:
            c.mlirDiagnosticPrint(diagnostic, note, None)
            return True

        self._handler = _DiagnosticHandler(handle)
        self._context = c.mlirContextCreateWithRegistry(compiler.dialects, False)
        self.owned.callback(c.mlirContextDestroy, self._context)
        c.mlirRegisterAllLLVMTranslations(self._context)
        c.mlirContextAttachDiagnosticHandler(self._context, self._handler, None, None)

    def _machine(self, level: int) -> int:
        if level not in self._machines:
            host, model = self._compiler, (_POSITION_INDEPENDENT, _SMALL_CODE_MODEL)
            self._machines[level] = host.c.LLVMCreateTargetMachine(
                host.target, host.triple, *host.cpu, level, *model
            )
            self.owned.callback(host.c.LLVMDisposeTargetMachine, self._machines[level])
        return self._machines[level]

    def _checked(self, result: int | None) -> int:
        if not result:
            reason = b"".join(self._reasons).decode(errors="replace")
            raise CodegenInner(f"MLIR refused the lowered module: {reason}")
        return result

    def translate(self, text: bytes, pipeline: bytes, llvm_context: int) -> int:
        """The LLVM module for a text, which its context owns."""
        c, context, checked = self._compiler.c, self._context, self._checked
        self.text_bytes += len(text)
        self._reasons.clear()
        with ExitStack() as owned:
            module = checked(c.mlirModuleCreateParse(context, _StringRef.of(text)))
            owned.callback(c.mlirModuleDestroy, module)
            owned.callback(c.mlirPassManagerDestroy, manager := c.mlirPassManagerCreate(context))
            # The parser has verified the input, and the translation verifies its output.
            c.mlirPassManagerEnableVerifier(manager, False)
            passes = c.mlirPassManagerGetAsOpPassManager(manager)
            checked(c.mlirParsePassPipeline(passes, _StringRef.of(pipeline), self._note, None))
            checked(c.mlirPassManagerRunOnOp(manager, op := c.mlirModuleGetOperation(module)))
            return checked(c.mlirTranslateModuleToLLVMIR(op, llvm_context))

    def compile(self, text: bytes, effort: Effort) -> bytes:
        c, (conversion, passes, level) = self._compiler.c, effort.value
        machine = self._machine(level)
        with ExitStack() as owned:
            owned.callback(c.LLVMDisposeTargetData, layout := c.LLVMCreateTargetDataLayout(machine))
            owned.callback(c.LLVMContextDispose, context := c.LLVMContextCreate())
            c.LLVMContextSetDiscardValueNames(context, True)
            module = self.translate(text, conversion.encode(), context)
            c.LLVMSetTarget(module, self._compiler.triple)
            c.LLVMSetModuleDataLayout(module, layout)
            if error := c.LLVMRunPasses(module, passes.encode(), machine, self._compiler.options):
                raise CodegenInner(f"LLVM failed: {c.LLVMGetErrorMessage(error).decode()}")
            message, buffer = c_char_p(), c_void_p()
            if c.LLVMTargetMachineEmitToMemoryBuffer(
                machine, module, _OBJECT_FILE, byref(message), byref(buffer)
            ):
                raise CodegenInner(f"LLVM failed: {(message.value or b'').decode()}")
            owned.callback(c.LLVMDisposeMemoryBuffer, buffer)
            return ctypes.string_at(c.LLVMGetBufferStart(buffer), c.LLVMGetBufferSize(buffer))


_loading = threading.Lock()
_compiler = cache(_Compiler)


def load_compiler() -> _Compiler:
    """Loads MLIR, unless that has been done. It takes as long as a small kernel's compilation."""
    with _loading:
        return _compiler()


def is_loaded() -> bool:
    return bool(_compiler.cache_info().currsize)


def compile_text(text: bytes, effort: Effort) -> bytes:
    """An object file for `LoadedObjects`."""
    return load_compiler().compile(text, effort)
