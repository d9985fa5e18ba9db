"""Bounds on the bytes of Vec memory that a kernel's tile ops can read.

An op follows a valid shape, which nothing holds within the declared one. So a tile's reach comes
from the most that any `pl.set_validshape` may give it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.effects import (
    ON_CHIP_MEMORY,
    TILE_DESCRIPTORS,
    values_read,
    values_written,
)
from pypto_mlir.dialects.pl.footprints import Elements, Mode, footprint
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.analysis.loops import upper_bound

_VEC = range(pl.SPACES[pl.MemorySpace.Vec].capacity)
_MONOTONIC = (pl.ElementwiseOp, pl.ReductionOp, pl.StoreOp, pl.StoreTileOp)
"""The ops whose footprints only grow with their valid shapes."""


def overlap(first: Collection[range], second: Collection[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in first for b in second)


class _Bound(int):
    """An upper bound, as a number of the footprint table."""

    def smin(self, other: int) -> "_Bound":
        return _Bound(min(self, other))

    def __mul__(self, other: int) -> "_Bound":
        return _Bound(int(self) * other)


class _Measure:
    def __init__(self, reach: "Reach", within_declared: SSAValue | None) -> None:
        self._reach, self._within_declared = reach, within_declared

    def valid_shape(self, tile: SSAValue) -> Sequence[_Bound]:
        is_known = tile is self._within_declared
        shape = pl.tile_type_of(tile).shape if is_known else self._reach.largest_shape(tile)
        return [_Bound(extent) for extent in shape]

    def number(self, value: SSAValue | int) -> _Bound:
        return _Bound(value if isinstance(value, int) else len(_VEC))


class Reach:
    """Where the tiles of a kernel lie, and how large their valid shapes can be."""

    def __init__(self, kernel: pl.KernelOp) -> None:
        ops = ops_in(kernel)
        self._flow = ValueFlow(ops)
        for op in ops:
            if isinstance(op, pl.GroupAccessOp | pl.SlotOp):
                self._flow.connect([op.group], [op.result])
        self._shapes = defaultdict[SSAValue, list[Sequence[int | None]]](list)
        for op in ops:
            if isinstance(op, pl.SetValidShapeOp):
                self._note_shape(op.target, [upper_bound(extent) for extent in op.shape])
            elif not (op.regions or isinstance(op, pl.GroupAccessOp)):
                for tile in filter(None, values_written(op, TILE_DESCRIPTORS)):
                    if tile not in op.results:
                        self._note_shape(tile, [None, None])

    def _note_shape(self, tile: SSAValue, shape: Sequence[int | None]) -> None:
        for origin in self._flow.origins(tile):
            self._shapes[origin].append(shape)

    def may_share_shape(self, first: SSAValue, second: SSAValue) -> bool:
        """Whether setting the valid shape of one tile or group may set that of the other."""
        return not self._flow.origins(first).isdisjoint(self._flow.origins(second))

    def has_declared_shape(self, tile: SSAValue) -> bool:
        spec = pl.tile_type_of(tile).data
        is_set = any(self._shapes[origin] for origin in self._flow.origins(tile))
        return bool(self._addresses(tile)) and not is_set and spec.initial_valid_shape == spec.shape

    def largest_shape(self, tile: SSAValue) -> list[int]:
        shapes = [shape for origin in self._flow.origins(tile) for shape in self._shapes[origin]]
        shapes.append(pl.tile_type_of(tile).data.initial_valid_shape)
        if not self._addresses(tile):
            shapes.append([None, None])
        return [
            max(len(_VEC) if shape[axis] is None else shape[axis] or 0 for shape in shapes)
            for axis in (0, 1)
        ]

    def _addresses(self, tile: SSAValue) -> list[int]:
        """Where a tile may start. There is no answer for a slice or another view."""
        makers: list[Any] = [origin.owner for origin in self._flow.origins(tile)]
        if not all(isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp) for op in makers):
            return []
        index = constant_int(tile.owner.index) if isinstance(tile.owner, pl.SlotOp) else None
        slots = slice(None) if index is None or index < 0 else slice(index, index + 1)
        return [address for op in makers for address in op.addresses[slots]]

    def bytes_of(self, tile: SSAValue, shape: Sequence[int]) -> list[range]:
        """The hull of a tile's first rows and columns, at each of its possible addresses."""
        spec, addresses = pl.tile_type_of(tile).data, self._addresses(tile)
        if not addresses or spec.effective_layout not in (pl.TensorLayout.ND, pl.TensorLayout.DN):
            return [_VEC]
        last = sum((extent - 1) * step for extent, step in zip(shape, spec.strides, strict=True))
        return [range(start, start + (last + 1) * spec.dtype.size) for start in addresses]

    def reads(
        self, op: Operation, within_declared: SSAValue | None = None
    ) -> dict[SSAValue | None, list[range]]:
        """What an op without regions may read, by operand.

        The caller may know of one tile that its valid shape is `within_declared`.
        """
        tiles = [
            tile
            for tile in values_read(op, ON_CHIP_MEMORY)
            if not (tile and isinstance(tile.type, pl.TileType))
            or tile.type.space is pl.MemorySpace.Vec
        ]
        if not (tiles and isinstance(op, _MONOTONIC)):
            return {tile: [_VEC] for tile in tiles}
        found = defaultdict[SSAValue | None, list[range]](list)
        for tile, mode, extent in footprint(op, _Measure(self, within_declared)):
            if mode is Mode.READ and tile in tiles:
                if isinstance(extent, Elements) and extent.pitch is None:
                    found[tile] += self.bytes_of(tile, [extent.rows, extent.columns])
                else:
                    found[tile].append(_VEC)
        return found
