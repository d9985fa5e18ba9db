"""An MLIR compiler that runs PyPTO Pro kernels on any CPU. Importing it patches nothing.

The compiler itself is loaded when one of its names is first used; see docs/embedding.md.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pypto_mlir.errors import (
    CompileError,
    Diagnostic,
    Finding,
    KernelError,
    KernelWarning,
    Position,
)

if TYPE_CHECKING:
    from pypto_mlir.api import (
        CompiledKernel,
        Report,
        Stage,
        compile,
        new_context,
        parse,
        stages,
        to_assembly,
        to_header,
        to_llvm_ir,
        to_object,
        to_text,
        transform,
        translate,
        verify,
    )
    from pypto_mlir.lowering.pass_manager import Pipeline
    from pypto_mlir.runtime.debug.recorded.recording import record
    from pypto_mlir.runtime.profiling.session import profile

__all__ = [
    "CompileError",
    "CompiledKernel",
    "Diagnostic",
    "Finding",
    "KernelError",
    "KernelWarning",
    "Pipeline",
    "Position",
    "Report",
    "Stage",
    "compile",
    "new_context",
    "parse",
    "profile",
    "record",
    "stages",
    "to_assembly",
    "to_header",
    "to_llvm_ir",
    "to_object",
    "to_text",
    "transform",
    "translate",
    "verify",
]

_ELSEWHERE = {
    "Pipeline": "lowering.pass_manager",
    "profile": "runtime.profiling.session",
    "record": "runtime.debug.recorded.recording",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.api")
    if name in _ELSEWHERE:
        # Under the lock, since a child forked during this long import could never finish it.
        home = home.compiling(importlib.import_module)(f"{__name__}.{_ELSEWHERE[name]}")
    globals()[name] = value = getattr(home, name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
