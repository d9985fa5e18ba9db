"""Making tiles and tile groups, and their valid shapes."""

from abc import ABC
from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.effects import MAY_FAULT, TILE_DESCRIPTORS, Effects
from pypto_mlir.dialects.pl.types import SPACES, MemorySpace, TensorType, TileGroupType, TileType
from pypto_mlir.dialects.placement import Core, InKernel, core_of
from pypto_mlir.errors import InvalidShape, InvalidTile, OutOfRange

MUTEX_COUNT = 32


def tile_type_of(value: SSAValue) -> TileType:
    """The type of a tile, or of the slots of a group."""
    return value.type.tile if isinstance(value.type, TileGroupType) else cast(TileType, value.type)


def _check_address(op: Op, tile: TileType, address: int) -> None:
    capacity, alignment, _ = SPACES[tile.space]
    if address < 0 or address % alignment:
        op.reject(
            f"has address {address:#x}, which is not {alignment}-byte aligned; a {tile.space.name} "
            f"tile starts at a non-negative multiple of {alignment}",
            InvalidTile,
        )
    if address + tile.data.footprint > capacity:
        op.reject(
            f"places {tile.data.footprint} bytes at {address:#x}, which exceeds the capacity of "
            f"{tile.space.name}, {capacity} bytes; lower the address or shrink the tile",
            OutOfRange,
        )


@irdl_op_definition
class MakeTileOp(Op):
    """A tile at a byte address of its space. It has no mutex ids, and may overlap any other.

    ```mlir
    %tile = pl.make_tile addr(256) : !pl.tile<1x128xui16, vec>
    ```
    """

    name = "pl.make_tile"

    addr = prop_def(IntAttr)
    result = result_def(TileType)

    traits = traits_def(InKernel())

    @property
    def addresses(self) -> list[int]:
        return [self.addr.data]

    def verify_(self) -> None:
        _check_address(self, self.result.type, self.addr.data)

    def effects(self) -> Effects:
        return [TILE_DESCRIPTORS.allocate(self.result)]


@irdl_op_definition
class MakeTileGroupOp(Op):
    """A ring of tiles, with one address and optionally a list of mutex ids for each slot.

    The cursor starts on the last slot.

    ```mlir
    %ring = pl.make_tile_group addrs([0, 256]) mutex_ids([[0], [1]])
        : !pl.tile_group<2, !pl.tile<1x128xui16, vec>>
    ```
    """

    name = "pl.make_tile_group"

    addrs = prop_def(ArrayAttr[IntAttr])
    mutex_ids = opt_prop_def(ArrayAttr[ArrayAttr[IntAttr]])
    result = result_def(TileGroupType)

    traits = traits_def(InKernel())

    @property
    def addresses(self) -> list[int]:
        return [address.data for address in self.addrs]

    def verify_(self) -> None:
        depth = self.result.type.depth.data
        for role, entries in (("addrs", self.addrs), ("mutex_ids", self.mutex_ids)):
            if entries is not None and len(entries) != depth:
                self.reject(
                    f"has depth {depth} but {len(entries)} entries in {role}; give one per slot"
                )
        for address in self.addrs:
            _check_address(self, self.result.type.tile, address.data)
        if self.mutex_ids is not None:
            self._check_mutex_ids([[id_.data for id_ in slot] for slot in self.mutex_ids])

    def _check_mutex_ids(self, slots: Sequence[list[int]]) -> None:
        for ids in slots:
            if not ids:
                self.reject("needs at least one mutex id for every slot, or no list of ids")
            if len(set(ids)) != len(ids):
                self.reject(f"repeats a mutex id within the slot {ids}")
            if not all(0 <= id_ < MUTEX_COUNT for id_ in ids):
                self.reject(f"has mutex ids {ids}, but an id is in [0, 31]", OutOfRange)

    def effects(self) -> Effects:
        return [TILE_DESCRIPTORS.allocate(self.result)]


class GroupAccessOp(Op, ABC):
    """Picks a slot of a group. The tile stays on that slot when the cursor moves on."""

    group = operand_def(TileGroupType)
    result = result_def(TileType)

    traits = traits_def(InKernel())

    @property
    def depth(self) -> int:
        return cast(TileGroupType, self.group.type).depth.data

    def verify_(self) -> None:
        self.check_type("result", self.result, tile_type_of(self.group))

    def effects(self) -> Effects:
        return [TILE_DESCRIPTORS.read(self.group)]


@irdl_op_definition
class NextOp(GroupAccessOp):
    """Advances a group's cursor round the ring, and gives the slot that it reaches."""

    name = "pl.next"

    def effects(self) -> Effects:
        return TILE_DESCRIPTORS.update(self.group)


@irdl_op_definition
class CurrentOp(GroupAccessOp):
    """The slot under a group's cursor."""

    name = "pl.current"


@irdl_op_definition
class PreviousOp(GroupAccessOp):
    """The slot before a group's cursor."""

    name = "pl.previous"


@irdl_op_definition
class SlotOp(Op):
    """The slot of a group that has the given number, whatever the cursor.

    A number outside the ring faults.
    """

    name = "pl.slot"

    group = operand_def(TileGroupType)
    index = operand_def(i64)
    result = result_def(TileType)

    traits = traits_def(InKernel())

    @property
    def depth(self) -> int:
        return cast(TileGroupType, self.group.type).depth.data

    def verify_(self) -> None:
        self.check_type("result", self.result, tile_type_of(self.group))
        depth = self.depth
        if (index := constant_int(self.index)) is not None and not 0 <= index < depth:
            self.reject(
                f"index {index} is out of range; the slots are 0 to {depth - 1}", OutOfRange
            )

    def effects(self) -> Effects:
        """A pass may have made the index constant since the verifier saw it."""
        index = constant_int(self.index)
        return [] if index is not None and 0 <= index < self.depth else [MAY_FAULT]


@irdl_op_definition
class SetValidShapeOp(Op):
    """Sets the rows and columns that later ops on a tile, or on every slot of a group, cover.

    The values are stored as given. An extent of zero or less makes those ops do nothing. A tile of
    a convolution takes one for each axis, and faults unless it is from 1 to the declared extent.

    ```mlir
    pl.set_validshape %tile[%rows, %columns]
    ```
    """

    name = "pl.set_validshape"

    target = operand_def(TileType | TileGroupType)
    shape = var_operand_def(i64)

    traits = traits_def(InKernel())

    def verify_(self) -> None:
        tile = tile_type_of(self.target)
        if tile.data.is_conv:
            return self._check_each_axis(tile.shape)
        if len(self.shape) != 2:
            self.reject(f"takes [rows, columns], not {len(self.shape)} values", InvalidShape)
        # The cube core describes a Vec tile before it is split between the two vector cores.
        factor = 2 if tile.space is MemorySpace.Vec and core_of(self) is Core.CUBE else 1
        for axis, extent, declared in zip(("rows", "columns"), self.shape, tile.shape, strict=True):
            if (value := constant_int(extent)) is not None and value > factor * declared:
                self.reject(
                    f"asks for {value} {axis}, which exceeds the tile's {declared}", InvalidShape
                )

    def _check_each_axis(self, declared: Sequence[int]) -> None:
        if len(self.shape) != len(declared):
            self.reject(
                f"has {len(self.shape)} values for a tile of {list(declared)}; give one per axis",
                InvalidShape,
            )
        for axis, value in enumerate(map(constant_int, self.shape)):
            if value is not None and not 1 <= value <= declared[axis]:
                self.reject(
                    f"asks for {value} on axis {axis}, which is out of range [1, {declared[axis]}]",
                    InvalidShape,
                )

    def effects(self) -> Effects:
        faults = [MAY_FAULT] if tile_type_of(self.target).data.is_conv else []
        return [TILE_DESCRIPTORS.write(self.target), *faults]


class ExtentOp(Op, ABC):
    """Gives one extent of the shape of a tile or a tensor."""

    axis = prop_def(IntAttr)
    result = result_def(i64)

    def check_axis(self, rank: int) -> None:
        if not 0 <= self.axis.data < rank:
            self.reject(f"axis {self.axis.data} is out of range for rank {rank}", OutOfRange)


@irdl_op_definition
class ValidShapeOp(ExtentOp):
    """A tile's current valid extent along one axis.

    ```mlir
    %rows = pl.valid_shape %tile axis(0) : i64
    ```
    """

    name = "pl.valid_shape"

    tile = operand_def(TileType)

    def verify_(self) -> None:
        self.check_axis(len(tile_type_of(self.tile).shape))

    def effects(self) -> Effects:
        return [TILE_DESCRIPTORS.read(self.tile)]


@irdl_op_definition
class DimOp(ExtentOp):
    """A tensor's extent along one axis.

    ```mlir
    %rows = pl.dim %x axis(0) : i64
    ```
    """

    name = "pl.dim"

    tensor = operand_def(TensorType)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        self.check_axis(len(cast(TensorType, self.tensor.type).shape))
