"""The plugin for `xdsl-opt`. Every run of that tool imports this, so it loads nothing else."""

import importlib
from functools import cache, partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.exceptions import DiagnosticException

from pypto_mlir.errors import CompileError
from pypto_mlir.passes.registry import REWRITES

_DIALECTS = ("vf", "pl", "simt", "check", "debug")
_PASSES = (*(entry.name for entry in REWRITES), "convert-to-vector-llvm", "host-pipeline")


def _dialect(name: str) -> Dialect:
    return getattr(importlib.import_module(f"pypto_mlir.dialects.{name}"), name.upper())


@cache
def _pass(name: str) -> type[ModulePass]:
    """The pass, made fit for IR from xDSL's own parser, verifier and `arith`."""
    from pypto_mlir.dialects.limits import deep_recursion
    from pypto_mlir.dialects.upstream import adopt_stock_ops
    from pypto_mlir.dialects.verification import verify_module
    from pypto_mlir.lowering.pass_manager import Pipeline
    from pypto_mlir.lowering.pipeline import PASSES

    base: Any = PASSES[name]

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        try:
            with deep_recursion():
                verify_module(op)
                adopt_stock_ops(op)
                Pipeline(base(**vars(self))).apply(ctx, op)
        except CompileError as error:
            raise DiagnosticException(str(error)) from None

    return type(base.__name__, (base,), {"apply": apply, "__doc__": base.__doc__})


UNIVERSE = Universe(
    all_dialects={name: partial(_dialect, name) for name in _DIALECTS},
    all_passes={name: partial(_pass, name) for name in _PASSES},
)
