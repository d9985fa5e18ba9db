"""The ops that the copy elision passes insert."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.elision import memory
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.pl.memory import plan_copy, tensor_matrix
from pypto_mlir.lowering.pl.tiles import tile_matrix, valid_shape


@rules.on(pl.ExpectStoreOp)
def _expect_store(
    cx: FunctionContext,
    op: pl.ExpectStoreOp,
    _tile: Any,
    _tensor: Any,
    offsets: list[Val],
    _scale: Any,
) -> list[Copy]:
    """A destination is the copy that the store would make."""
    sides = tile_matrix(cx, op.tile), tensor_matrix(cx, op, offsets)
    return [plan_copy(cx, *sides, *valid_shape(cx, op.tile)) for _ in op.results]


@rules.on(pl.GuardStoreOp)
def _guard_store(cx: FunctionContext, op: pl.GuardStoreOp, copy: Any, condition: Val) -> None:
    if isinstance(copy, Copy):
        copy.withdraw_unless(condition)


@rules.on(pl.ComputeIntoOp)
def _compute_into(cx: FunctionContext, op: pl.ComputeIntoOp, _: list[Copy]) -> None:
    """The rule of the op inside finds its destinations with `pl.destination_of`."""
    cx.lower_ops([op.producer])


@rules.on(pl.RecallTilesOp)
def _recall_tiles(cx: FunctionContext, op: pl.RecallTilesOp) -> None:
    memory.materialize_all(cx)
