"""`pl-forward-stores`: destination passing, so that a result goes straight to its tensor."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import (
    ON_CHIP_MEMORY,
    TILE_DESCRIPTORS,
    values_read,
    values_written,
)
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.faults import Guard, can_hoist, guards_of, hoist

_SEARCH_DISTANCE = 64
"""The ops searched on either side of a store."""


_Destinations = dict[Operation, dict[SSAValue, SSAValue]]
"""For each op that may write early, the destination of each of its tiles."""


@dataclass(frozen=True)
class ForwardStoresPass(ModulePass):
    """Destination passing: let the op that computes a tile write the tensor that it is stored to.

    A `pl.expect_store` gives the destination, and a `pl.compute_into` around the op takes it. The
    store stays, and does nothing if it finds its work done. No op between the two may read a
    tensor, fault or set a stride, and the next op on the tile must not read it. Where a fault
    depends on a valid shape, a divisor or an id, a `pl.guard_store` rules it out at run time. Only
    stores marked `borrows` are forwarded, so run it after `pl-borrow-tiles`.
    """

    name = "pl-forward-stores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        destinations: _Destinations = defaultdict(dict)
        for store in [s for s in ops_in(op) if isinstance(s, pl.StoreOp | pl.StoreTileOp)]:
            if store.borrows and not _is_used_again(store):
                _pass_destination(store, destinations)
        for producer, by_tile in destinations.items():
            wrapper = pl.ComputeIntoOp.create(
                operands=list(by_tile.values()), regions=[Region(Block())]
            )
            Builder.before(producer).insert(wrapper)
            producer.detach()
            wrapper.body.block.add_op(producer)


def _neighbours(op: Operation, direction: str) -> Iterator[Operation]:
    for _ in range(_SEARCH_DISTANCE):
        if (op := getattr(op, direction)) is None:
            return
        yield op


def _is_used_again(store: pl.TransferOp) -> bool:
    """Whether the next op on the tile reads it, for which it had better be in the CPU's cache."""
    later = (inner for op in _neighbours(store, "next_op") for inner in ops_in(op))
    users = (op for op in later if isinstance(op, pl.PipedOp) and store.tile in op.operands)
    return (user := next(users, None)) is not None and store.tile in values_read(
        user, ON_CHIP_MEMORY
    )


def _can_write_early(op: Operation, tile: SSAValue) -> bool:
    if isinstance(op, pl.CallOp):
        return op.borrows is not None and tile in values_written(op, ON_CHIP_MEMORY)
    return isinstance(op, pl.ElementwiseOp) and op.target is tile


def _reads_shape_of(op: Operation, types: set[pl.TileType]) -> bool:
    """Whether `op` may read the valid shape of a tile of one of these types."""
    tiles = values_read(op, TILE_DESCRIPTORS) if types else []
    return any(tile is None or tile.type in types for tile in tiles)


def _pass_destination(store: pl.TransferOp, destinations: _Destinations) -> None:
    """Puts a `pl.expect_store` before the store's producer, hoisting the ops that it depends on."""
    needed, hoisted, guards = set(store.operands), list[Operation](), list[Guard]()
    reshaped = set[pl.TileType]()
    for op in _neighbours(store, "prev_op"):
        if isinstance(op, pl.SetValidShapeOp):
            if (type_ := pl.tile_type_of(op.target)) in {value.type for value in needed}:
                reshaped.add(type_)
                needed.update(op.operands)
                hoisted.append(op)
        elif needed & set(op.results) and can_hoist(op):
            guards += guards_of(op) or ()
            needed.update(op.operands)
            hoisted.append(op)
        elif needed & set(op.results) or _reads_shape_of(op, reshaped):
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
    if not _can_write_early(op, store.tile) or store.tile in destinations.get(op, ()):
        return
    replaced: dict[SSAValue, SSAValue] = {}
    for helper in reversed(hoisted):
        replaced.update(zip(helper.results, hoist(helper, op), strict=True))
    builder = Builder(InsertPoint.before(op), store.location)
    destination = destinations[op][store.tile] = builder.value(
        pl.ExpectStoreOp,
        store.tile,
        store.tensor,
        store.offsets,
        order=store.order,
        in_tiles=store.counts_tiles,
        borrows=True,
        to=pl.DestinationType(),
    )
    for guard in dict.fromkeys(guards):
        condition = guard._replace(value=replaced.get(guard.value, guard.value)).emit(builder)
        builder.op(pl.GuardStoreOp, destination, condition)
