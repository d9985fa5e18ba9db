"""The only module that touches MLIR itself: lowered xDSL IR in, native code or its text out."""

import ctypes
import importlib
import importlib.util
import os
import resource
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.parsing import print_attribute
from pypto_mlir.errors import CodegenInner
from pypto_mlir.lowering.backend.line_tables import LineTables

# To be able to roll back, MLIR would record each op that follows each split of a block.
_TO_LLVM_DIALECT = (
    "builtin.module(convert-scf-to-cf{allow-pattern-rollback=false},convert-vector-to-llvm,"
    "convert-arith-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
)
OPTIMIZATION_LEVEL = 2

_lock = threading.Lock()


def _mlir(module: str) -> Any:
    """A module of MLIR's bindings. It is imported late, as many commands generate no code."""
    return importlib.import_module(f"mlir.{module}")


_text = lru_cache(maxsize=4096)(print_attribute)


def _entries(dictionary: dict[str, Attribute]) -> str:
    return ",".join(f"{name}={_text(value)}" for name, value in dictionary.items())


class _GenericPrinter:
    """A printer of MLIR's generic form that is several times faster than xDSL's."""

    def __init__(self) -> None:
        self._names: dict[SSAValue, str] = {}
        self.locations: dict[Operation, str] = {}
        self.lines: list[str] = []

    def _define(self, value: SSAValue) -> str:
        return self._names.setdefault(value, f"%{len(self._names)}")

    def op(self, op: Operation) -> None:
        location = self.locations.get(op, "")
        results = ",".join(map(self._define, op.results))
        operands = ",".join(self._names[operand] for operand in op.operands)
        assignment = f"{results}=" if results else ""
        self.lines.append(f'{assignment}"{op.name}"({operands})')
        if op.properties:
            self.lines.append(f"<{{{_entries(op.properties)}}}>")
        for index, region in enumerate(op.regions):
            self.lines.append(",{" if index else "({")
            for block in region.blocks:
                self._block(block, location)
            self.lines.append("})" if index == len(op.regions) - 1 else "}")
        if op.attributes:
            self.lines.append(f"{{{_entries(op.attributes)}}}")
        inputs, outputs = (",".join(_text(v.type) for v in vs) for vs in (op.operands, op.results))
        self.lines.append(f":({inputs})->({outputs}){location}")

    def _block(self, block: Block, location: str) -> None:
        # An argument with no location would get its place in this text.
        arguments = ",".join(
            f"{self._define(value)}:{_text(value.type)}{location}" for value in block.args
        )
        self.lines.append(f"^entry({arguments}):")
        for op in block.ops:
            self.op(op)


def _generic_text(module: ModuleOp, *, locations: bool) -> str:
    printer, tables = _GenericPrinter(), LineTables()
    with deep_recursion():
        for op in module.ops:
            if locations and isinstance(op, llvm.FuncOp) and op.body.blocks:
                printer.locations = tables.locations_in(op)
            printer.op(op)
    return "\n".join([*tables.definitions(), *printer.lines])


def _to_llvm_dialect(module: ModuleOp, *, locations: bool = False) -> Any:
    text = _generic_text(module, locations=locations)
    ir = _mlir("ir")
    context = ir.Context(load_on_create_dialects=[])  # Each is loaded when it is first used.
    context.enable_multithreading(False)
    try:
        parsed = ir.Module.parse(text, context)
        _mlir("passmanager").PassManager.parse(_TO_LLVM_DIALECT, context).run(parsed.operation)
    except ir.MLIRError as error:
        raise CodegenInner(f"MLIR refused the lowered module: {error}") from None
    return parsed


@contextmanager
def _refusals_raised(context: Any) -> Iterator[None]:
    """Raises MLIR's refusal to translate a module with its reason, which MLIR would only print."""
    reasons: list[str] = []

    def handle(diagnostic: Any) -> bool:
        reasons.append(diagnostic.message)
        return True

    handler = context.attach_diagnostic_handler(handle)
    try:
        yield
    except (RuntimeError, ValueError) as error:
        reason = "; ".join(reasons) or error
        raise CodegenInner(f"MLIR refused the lowered module: {reason}") from None
    finally:
        handler.detach()


def _check_imports(module: ModuleOp, imports: Mapping[str, int]) -> None:
    """Refuses a call of a function that the process lacks. LLVM would only print its name."""
    process = ctypes.CDLL(None)
    for function in module.ops:
        if isinstance(function, llvm.FuncOp) and not function.body.blocks:
            name = function.sym_name.data
            if not (name in imports or name.startswith("llvm.") or hasattr(process, name)):
                raise CodegenInner(f"this process has no function '{name}' for the kernel to call")


class NativeModule:
    """A lowered module, compiled by the ExecutionEngine. Its code lives as long as this object."""

    def __init__(self, module: ModuleOp, imports: Mapping[str, int]) -> None:
        """`imports` has the addresses of the functions that it calls besides libc's."""
        _check_imports(module, imports)
        with _lock:
            engine, parsed = _mlir("execution_engine").ExecutionEngine, _to_llvm_dialect(module)
            with _refusals_raised(parsed.context):
                self._engine = engine(parsed, opt_level=OPTIMIZATION_LEVEL)
            for name, address in imports.items():
                self._engine.raw_register_runtime(name, ctypes.c_void_p(address))

    def address(self, symbol: str) -> int:
        """The address of a function's wrapper, which takes pointers to its arguments and result."""
        with _lock:
            address = self._engine.raw_lookup(symbol)
        if not address:
            raise CodegenInner(f"the ExecutionEngine could not link '{symbol}'")
        return address

    def object_file(self) -> bytes:
        """The code as an object file for `LoadedObject`. Raises `OSError` if it cannot be had."""
        with _lock, _scratch_file() as file, _signal_handlers_kept():
            os.stat(path := f"/dev/fd/{file.fileno()}")  # LLVM would only print that it is missing.
            self._engine.dump_to_object_file(path)
            file.seek(0)  # On macOS, what is opened by that path shares this file's offset.
            return file.read()


def _scratch_file() -> IO[bytes]:
    """A temporary file, in memory wherever it can be: LLVM aborts the process if a write fails."""
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        raise OSError("the size of files is limited")
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("pypto"), "rb")
    return tempfile.TemporaryFile()


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Restores the signal handlers, which LLVM takes over for good when it first writes a file."""
    sigaction = ctypes.CDLL(None).sigaction
    saved = {int(number): ctypes.create_string_buffer(256) for number in signal.Signals}
    for number, action in saved.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in saved.items():
            sigaction(number, action, None)


def to_llvm_ir(module: ModuleOp, *, locations: bool = False) -> str:
    """The module as LLVM IR, before LLVM optimises it. `locations` adds line tables."""
    with _lock:
        parsed = _to_llvm_dialect(module, locations=locations)
        # The function below crashes on a module that it cannot translate; an engine says why.
        with _refusals_raised(parsed.context):
            _mlir("execution_engine").ExecutionEngine(parsed, opt_level=0)
        return _mlir("dialects.llvm").translate_module_to_llvmir(parsed.operation)
