"""Descriptors: the mutable part of a tile, a group or a tensor, which all references share."""

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Block, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext


class TileDescriptor(abi.Record):
    """A tile's valid shape, and a bit for each of its mutex ids.

    The up to six extents of a convolution's tile share the first two words; see `shape_words`.
    Above the ids, from bit `CUT_PITCH_SHIFT`, a slice has the pitch of the tile it is cut from.
    """

    rows = abi.Word()
    columns = abi.Word()
    mutex_ids = abi.Word()

    def extents(self, rank: int) -> list[Val]:
        """The inverse of `shape_words`."""
        words = [self.rows.load(), self.columns.load()]
        if rank == len(words):
            return words
        fields = (words[axis % 2] >> (axis // 2 * _EXTENT_BITS) for axis in range(rank))
        return [field & ((1 << _EXTENT_BITS) - 1) for field in fields]


CUT_PITCH_SHIFT = 32
_EXTENT_BITS = 16
"""Enough for any axis of a convolution's tile, since Mat holds 2**14 runs."""


def shape_words(extents: Sequence[Any]) -> list[Any]:
    """The two words for a valid shape: one has its even axes, and the other its odd ones."""
    words = list(extents[:2])
    for axis, extent in enumerate(extents[2:], 2):
        words[axis % 2] |= extent << (axis // 2 * _EXTENT_BITS)
    return words


class Slot(abi.Record):
    address = abi.Word()
    tile = abi.Nested(TileDescriptor)


class GroupDescriptor(abi.Record):
    """A group's cursor. Its slots follow."""

    cursor = abi.Word()

    @classmethod
    def size(cls, depth: int) -> int:
        return cls.SIZE + depth * Slot.SIZE

    def slot(self, index: Operand) -> Slot:
        return Slot.item(self.ptr.at(self.SIZE), index)


class TensorDescriptor(abi.Record):
    """The steps that `pl.set_stride` has given to a tensor's transfers, if it has run."""

    is_set = abi.Word()
    row_step = abi.Word()
    column_step = abi.Word()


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


def allocate_descriptor(cx: FunctionContext, size: int, made: SSAValue | None) -> Val:
    """Stack memory for the descriptor of `made`, apart from that of every value still alive.

    A loop that carries n references needs n + 1 places, of which one is always free.
    """
    carried = _carried(made) if made else ()
    held = [part for part in cx.parts(carried) if part.type == POINTER]
    pool = cx.stack(size * (len(held) + 1))
    if not held:
        return pool
    base, *addresses = map(address_of, (pool, *held))

    def consider(place: Val, chosen: Val) -> list[Val]:
        free = place.eq(place)
        for address in addresses:
            free &= (address - base - place).compare("uge", size)
        return [free.select(place, chosen)]

    return pool.at(cx.for_(size, size * (len(held) + 1), size, consider, [cx.constant(0)])[0])
