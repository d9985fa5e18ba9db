"""Room for the mutable part of a tile, group or tensor, which all references to it share."""

from collections.abc import Iterator

from xdsl.dialects import llvm, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import FunctionContext


def _carried(made: SSAValue) -> Iterator[SSAValue]:
    """The values through which what an op made on an earlier trip of a loop may still be alive."""
    is_group = isinstance(made.type, pl.TileGroupType)
    users = (use.operation for use in made.uses)
    if not is_group and not any(op.name.startswith(("scf.", "arith.")) for op in users):
        return
    inner = made.owner
    assert not isinstance(inner, Block)
    for op in (inner, *ancestors(inner)):
        if op.parent and isinstance(op.parent_op(), scf.ForOp | scf.WhileOp):
            for value in op.parent.args:
                is_tiles = isinstance(value.type, pl.TileType | pl.TileGroupType)
                if value.type == made.type or (is_group and is_tiles):
                    yield value


def fresh_state(cx: FunctionContext, size: int, made: SSAValue | None) -> Val:
    """`size` bytes for the result of an op, apart from those of every value that is still alive.

    A loop that carries n references needs n + 1 places, of which one is always free.
    """
    carried = _carried(made) if made else ()
    held = [part for part in cx.parts(carried) if part.type == POINTER]
    pool = cx.stack(size * (len(held) + 1))
    if not held:
        return pool
    base, *addresses = (cx.value(llvm.PtrToIntOp, [pointer], i64) for pointer in (pool, *held))

    def consider(place: Val, chosen: Val) -> list[Val]:
        free = place.eq(place)
        for address in addresses:
            free &= (address - base - place).compare("uge", size)
        return [free.select(place, chosen)]

    return pool.at(cx.for_(size, size * (len(held) + 1), size, consider, [cx.constant(0)])[0])
