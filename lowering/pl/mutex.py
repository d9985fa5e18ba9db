"""Automatic locks. The host runs ops in program order, so every lock is free when it is taken."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.context import FunctionContext, rules


@rules.on(pl.TileMutexOp)
def _uncontended(cx: FunctionContext, op: pl.TileMutexOp, tiles: object) -> None:
    """A slot's ids were checked when its group was made, so nothing is left to do."""
