"""MLIR's Python bindings: a whole lowered module in, native code or LLVM IR out."""

import ctypes
import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.errors import CodegenInner
from pypto_mlir.lowering.backend.generic_form import module_text
from pypto_mlir.lowering.backend.objects import OPTIMIZATION_LEVEL, TO_LLVM_DIALECT

_lock = threading.Lock()


def _mlir(module: str) -> Any:
    """A module of MLIR's bindings. It is imported late, as many commands generate no code."""
    return importlib.import_module(f"mlir.{module}")


def _to_llvm_dialect(module: ModuleOp, *, locations: bool = False) -> Any:
    text = module_text(module, locations=locations)
    ir = _mlir("ir")
    context = ir.Context(load_on_create_dialects=[])  # Each is loaded when it is first used.
    context.enable_multithreading(False)
    try:
        parsed = ir.Module.parse(text, context)
        _mlir("passmanager").PassManager.parse(TO_LLVM_DIALECT, context).run(parsed.operation)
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


def _check_imports(module: ModuleOp) -> None:
    """Refuses a call of a function that the process lacks. LLVM would only print its name."""
    process = ctypes.CDLL(None)
    for function in module.ops:
        if isinstance(function, llvm.FuncOp) and not function.body.blocks:
            name = function.sym_name.data
            if not (name.startswith("llvm.") or hasattr(process, name)):
                raise CodegenInner(f"this process has no function '{name}' for the kernel to call")


class NativeModule:
    """A lowered module, compiled by the ExecutionEngine. Its code lives as long as this object."""

    def __init__(self, module: ModuleOp) -> None:
        _check_imports(module)
        with _lock:
            engine, parsed = _mlir("execution_engine").ExecutionEngine, _to_llvm_dialect(module)
            with _refusals_raised(parsed.context):
                self._engine = engine(parsed, opt_level=OPTIMIZATION_LEVEL)

    def address(self, symbol: str) -> int:
        """The address of a function's wrapper, which takes pointers to its arguments and result."""
        with _lock:
            address = self._engine.raw_lookup(symbol)
        if not address:
            raise CodegenInner(f"the ExecutionEngine could not link '{symbol}'")
        return address


def to_llvm_ir(module: ModuleOp, *, locations: bool = False) -> str:
    """The module as LLVM IR, before LLVM optimises it. `locations` adds line tables."""
    with _lock:
        parsed = _to_llvm_dialect(module, locations=locations)
        # The function below crashes on a module that it cannot translate; an engine says why.
        with _refusals_raised(parsed.context):
            _mlir("execution_engine").ExecutionEngine(parsed, opt_level=0)
        return _mlir("dialects.llvm").translate_module_to_llvmir(parsed.operation)
