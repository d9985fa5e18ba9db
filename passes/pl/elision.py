"""`pl-borrow-tiles` and `pl-forward-stores`: working on tensors instead of on copies of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.placement import Core
from pypto_mlir.passes.analysis.accesses import accesses_of
from pypto_mlir.passes.analysis.faults import Guard, guards_of, hoist, is_speculatable
from pypto_mlir.passes.pl.polls import waits_for_other_blocks

_SMALLEST_BYTES = 1024
"""A smaller tile is copied in less time than its loan takes to record."""
_FARTHEST = 64
"""The ops searched on either side of a store."""

_FOLLOW_LOANS = (
    pl.ElementwiseOp,
    pl.ReductionOp,
    pl.TransferOp,
    pl.TileCopyOp,
    pl.ElementOp,
    pl.InitOutputOp,
)
"""Their lowering knows the exact bytes that they touch."""


@dataclass(frozen=True)
class BorrowTilesPass(ModulePass):
    """Let a load lend the tensor's bytes to its tile, instead of copying them.

    Such a transfer is marked `borrows`. Ops then read the tensor, and the copy is made only when
    something is about to change the tensor or part of the tile, which is tested at run time. An op
    that may touch any byte gets a `pl.recall_tiles` before it.

    It leaves alone kernels whose cores wait for each other, and kernels with one block's worth of
    straight-line code, where compiling would cost more than copying. Run it last.
    """

    name = "pl-borrow-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = {f.sym_name.data: f for f in op.ops if isinstance(f, pl.VectorFunctionOp)}
        foreseeable = {name for name, function in functions.items() if accesses_of(function)}
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp) and _gains(kernel):
                for inner in list(kernel.walk()):
                    _mark(inner, foreseeable)


def _can_borrow(op: Operation) -> bool:
    if not isinstance(op, pl.TransferOp) or not op.copies_rows:
        return False
    tile = pl.tile_type_of(op.tile)
    return math.prod(tile.shape) * tile.dtype.size >= _SMALLEST_BYTES


def _gains(kernel: pl.KernelOp) -> bool:
    ops = list(kernel.walk())
    if kernel.cores != [Core.VECTOR] or any(map(waits_for_other_blocks, ops)):
        return False
    has_blocks = any(isinstance(op, pl.GetBlockIdxOp) for op in ops)
    return any(
        has_blocks or any(isinstance(outer, scf.ForOp | scf.WhileOp) for outer in ancestors(op))
        for op in filter(_can_borrow, ops)
    )


def _mark(op: Operation, foreseeable: set[str]) -> None:
    if _can_borrow(op) or (isinstance(op, pl.CallOp) and op.callee.string_value() in foreseeable):
        op.properties["borrows"] = UnitAttr()
    elif isinstance(op, pl.PipedOp) and not isinstance(op, _FOLLOW_LOANS):
        Builder.before(op).op(pl.RecallTilesOp)


@dataclass(frozen=True)
class ForwardStoresPass(ModulePass):
    """Announce a store before the op that computes its tile, so that the op can write the tensor.

    The store stays, and does nothing if it finds its work done. No op between the two may read a
    tensor or fault, and no later op of the block may use the tile. Where a fault depends on a valid
    shape, a divisor or an id, a `pl.guard_store` rules it out at run time. Run it after
    `pl-borrow-tiles`.
    """

    name = "pl-forward-stores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for store in [s for s in op.walk() if isinstance(s, pl.StoreOp | pl.StoreTileOp)]:
            if store.borrows and not _is_used_again(store):
                _announce(store)


def _neighbours(op: Operation, direction: str) -> Iterator[Operation]:
    for _ in range(_FARTHEST):
        if (op := getattr(op, direction)) is None:
            return
        yield op


def _is_used_again(store: pl.TransferOp) -> bool:
    later = (inner for op in _neighbours(store, "next_op") for inner in op.walk())
    users = (op for op in later if isinstance(op, pl.PipedOp) and store.tile in op.operands)
    return not isinstance(next(users, None), pl.LoadOp | pl.LoadTileOp | None)


def _computes(op: Operation, tile: SSAValue) -> bool:
    if isinstance(op, pl.CallOp):
        return op.borrows is not None
    return isinstance(op, pl.ElementwiseOp) and op.operands[0] is tile


def _reads_shapes(op: Operation) -> set[pl.TileType]:
    if not isinstance(op, pl.PipedOp | pl.ValidShapeOp) or (
        isinstance(op, pl.CallOp) and op.borrows
    ):
        return set()
    return {value.type for value in op.operands if isinstance(value.type, pl.TileType)}


def _announce(store: pl.TransferOp) -> None:
    """What the announcement and its guards are made from moves up with them."""
    needed, lifted, guards = set(store.operands), list[Operation](), list[Guard]()
    reshaped = set[pl.TileType]()
    for op in _neighbours(store, "prev_op"):
        if isinstance(op, pl.SetValidShapeOp):
            if (type_ := pl.tile_type_of(op.target)) in {value.type for value in needed}:
                reshaped.add(type_)
                needed.update(op.operands)
                lifted.append(op)
        elif needed & set(op.results) and (is_speculatable(op) or isinstance(op, pl.ScalarOp)):
            guards += guards_of(op) or ()
            needed.update(op.operands)
            lifted.append(op)
        elif needed & set(op.results) or reshaped & _reads_shapes(op):
            return
        elif isinstance(op, pl.PipedOp) and store.tile in op.operands:
            break
        elif (required := guards_of(op)) is None:
            return
        else:
            guards += required
            needed.update(guard.value for guard in required)
    else:
        return
    if not _computes(op, store.tile) or _is_announced(op, store.tile):
        return
    replaced: dict[SSAValue, SSAValue] = {}
    for helper in reversed(lifted):
        replaced.update(zip(helper.results, hoist(helper, op), strict=True))
    builder = Builder(InsertPoint.before(op), store.location)
    builder.op(
        pl.ExpectStoreOp,
        store.tile,
        store.tensor,
        store.offsets,
        order=store.order,
        in_tiles=store.counts_tiles,
        borrows=True,
    )
    for guard in dict.fromkeys(guards):
        condition = guard._replace(value=replaced.get(guard.value, guard.value)).emit(builder)
        builder.op(pl.GuardStoreOp, store.tile, condition)


def _is_announced(producer: Operation, tile: SSAValue) -> bool:
    before = takewhile(
        lambda op: isinstance(op, pl.ExpectStoreOp) or not isinstance(op, pl.PipedOp),
        _neighbours(producer, "prev_op"),
    )
    return any(isinstance(op, pl.ExpectStoreOp) and op.tile is tile for op in before)
