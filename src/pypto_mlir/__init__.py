"""An MLIR compiler that runs PyPTO Pro kernels on any CPU. Importing it patches nothing."""

from pypto_mlir.errors import CompileError, Finding, KernelError, KernelWarning

__all__ = ["CompileError", "Finding", "KernelError", "KernelWarning"]
