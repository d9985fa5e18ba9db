"""Other views of the same bytes: pointers, strided tensors, slices and reinterpreted tiles."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import UnitAttr, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.effects import MAY_FAULT, TENSOR_DESCRIPTORS, TILE_DESCRIPTORS, Effects
from pypto_mlir.dialects.pl.pipes import OnTwoAxes
from pypto_mlir.dialects.pl.tiles import MakeTileOp, tile_type_of
from pypto_mlir.dialects.pl.types import (
    MemorySpace,
    PtrType,
    TensorLayout,
    TensorType,
    TileGroupType,
    TileType,
)
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidTile, InvalidType, OutOfRange


class GlobalViewOp(Op, ABC):
    """Gives a view of the buffer behind its first operand, and never of anything beyond it."""


@irdl_op_definition
class MakePtrOp(GlobalViewOp):
    """The address of a tensor or pointer, as a pointer to any dtype.

    ```mlir
    %bytes = pl.make_ptr %x : !pl.ptr<ui8>
    ```
    """

    name = "pl.make_ptr"

    source = operand_def(PtrType | TensorType)
    result = result_def(PtrType)

    traits = traits_def(InKernel(), Pure())


@irdl_op_definition
class AddPtrOp(GlobalViewOp):
    """A pointer advanced by a number of its own elements. It may leave its buffer and come back.

    ```mlir
    %next = pl.addptr %p, %count : !pl.ptr<f32>
    ```
    """

    name = "pl.addptr"

    source = operand_def(PtrType)
    offset = operand_def(i64)
    result = result_def(PtrType)

    traits = traits_def(InKernel(), Pure())

    def verify_(self) -> None:
        self.check_type("result", self.result, self.source.type)
        if (dtype := self.result.type.dtype).width < 8:
            self.reject(
                f"cannot step by the sub-byte type {dtype.keyword}; advance a ui8 pointer instead",
                InvalidType,
            )


@irdl_op_definition
class IsNullOp(Op):
    """Whether the argument that a pointer comes from is `None`.

    ```mlir
    %absent = pl.is_null %p : i1
    ```
    """

    name = "pl.is_null"

    pointer = operand_def(PtrType)
    result = result_def(i1)

    traits = traits_def(InKernel(), Pure())


class TensorMakingOp(GlobalViewOp, ABC):
    """Gives a new tensor, with an extent for each `?` of its type. `pl.set_stride` starts anew."""

    traits = traits_def(InKernel())

    def check_extents(self, extents: Sequence[SSAValue], type_: TensorType) -> None:
        if len(extents) != type_.shape.count(None):
            self.reject(
                f"has {len(extents)} extents for {type_}; give one for each '?'", InvalidShape
            )

    def effects(self) -> Effects:
        return [TENSOR_DESCRIPTORS.allocate(self.results[0])]


@irdl_op_definition
class MakeTensorOp(TensorMakingOp):
    """A tensor at the address of a pointer or tensor.

    The first list has an extent for each `?` of the result. The second has a stride in elements
    for each axis, or is empty for dense row-major storage.

    ```mlir
    %view = pl.make_tensor %p[%rows][%pitch, %c1] : !pl.tensor<?x64xf16>
    ```
    """

    name = "pl.make_tensor"

    source = operand_def(PtrType | TensorType)
    extents = var_operand_def(i64)
    strides = var_operand_def(i64)
    result = result_def(TensorType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        shape, dtype = self.result.type.shape, self.result.type.dtype
        self.check_extents(self.extents, self.result.type)
        if len(self.strides) not in (0, len(shape)):
            self.reject(
                f"has {len(self.strides)} strides for rank {len(shape)}; give one per axis",
                InvalidShape,
            )
        if dtype.width < 8 and self.strides and constant_int(self.strides[-1]) != 1:
            self.reject(f"of the sub-byte type {dtype.keyword} needs the constant 1 as last stride")


@irdl_op_definition
class TensorViewOp(TensorMakingOp):
    """A window on a tensor, with its strides. It need not lie within the tensor's shape.

    The first list has an offset for each axis or, with `flat`, one that counts elements as they
    lie in memory. The second has an extent for each `?` of the result.

    ```mlir
    %window = pl.tensor_view %x[%row, %column][%rows] : !pl.tensor<?x8xf32>
    ```
    """

    name = "pl.tensor_view"

    source = operand_def(TensorType)
    offsets = var_operand_def(i64)
    extents = var_operand_def(i64)
    flat = opt_prop_def(UnitAttr)
    result = result_def(TensorType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        source, result = cast(TensorType, self.source.type).data, self.result.type
        rank = len(source.shape)
        if source.dtype.width < 8:
            self.reject(
                f"does not take the sub-byte type {source.dtype.keyword}; view its bytes as ui8",
                InvalidType,
            )
        if source.layout is TensorLayout.NZ:
            self.reject("needs strides, which an NZ tensor lacks; load at offsets", InvalidFormat)
        if len(result.shape) != rank:
            self.reject(
                f"has a shape of rank {len(result.shape)} for a tensor of rank {rank}; give one "
                "extent per axis",
                InvalidShape,
            )
        if len(self.offsets) != (1 if self.flat else rank):
            self.reject(
                f"has {len(self.offsets)} offsets for a tensor of rank {rank}; give one per axis, "
                "or one flat offset",
                InvalidShape,
            )
        self.check_type("result", self.result, TensorType(source._replace(shape=result.shape)))
        self.check_extents(self.extents, result)


def declared_strides(tensor: SSAValue) -> Sequence[SSAValue]:
    """The strides that a view is known to have been made with. A dense tensor has none."""
    owner = tensor.owner
    while isinstance(owner, GlobalViewOp) and not isinstance(owner, MakeTensorOp):
        owner = owner.operands[0].owner
    return owner.strides if isinstance(owner, MakeTensorOp) else ()


@irdl_op_definition
class SetStrideOp(Op):
    """Sets the elements between a tile's rows, and its columns, in later transfers of a tensor.

    Where a transfer starts does not change. The steps belong to this core and to every reference
    to the tensor, but not to views made of it.

    ```mlir
    pl.set_stride %x[%row_step, %column_step]
    ```
    """

    name = "pl.set_stride"

    tensor = operand_def(TensorType)
    steps = var_operand_def(i64)

    traits = traits_def(InKernel())

    def verify_(self) -> None:
        if len(self.steps) != 2:
            self.reject(
                f"takes [row_stride, col_stride], not {len(self.steps)} values", InvalidShape
            )
        if cast(TensorType, self.tensor.type).data.layout is TensorLayout.NZ:
            self.reject("cannot change the steps of an NZ tensor; use an ND one", InvalidFormat)

    def effects(self) -> Effects:
        return [TENSOR_DESCRIPTORS.write(self.tensor)]


class TileViewOp(Op, ABC):
    """Gives another tile or group on the bytes of its first operand, with the same mutex ids."""

    traits = traits_def(InKernel(), OnTwoAxes())


@irdl_op_definition
class SliceOp(TileViewOp):
    """The part of a tile from `[row, column]` up to, but not including, another.

    The slice keeps the tile's type, and starts where that element lies at the declared pitch. Its
    valid shape is what lies inside the tile's at this moment, and is its own from then on. It does
    not pack the slice: unless `compact` is 0, the slice has the pitch that the tile has now or, in
    Acc, that of the last product that wrote its address.

    It takes an ND, DN or NZ tile in Vec, an ND, NZ or ZN tile in Mat, or an Acc tile. A slice of an
    NZ or ZN tile starts at the corner of a block, and one of 4-bit elements at a whole byte.

    ```mlir
    %part = pl.slice %tile[%r0, %c0][%r1, %c1] : !pl.tile<16x32xf32, vec>
    ```
    """

    name = "pl.slice"
    LAYOUTS: ClassVar = {
        MemorySpace.Vec: (TensorLayout.ND, TensorLayout.DN, TensorLayout.NZ),
        MemorySpace.Mat: (TensorLayout.ND, TensorLayout.NZ, TensorLayout.ZN),
        MemorySpace.Acc: (TensorLayout.NZ,),
    }

    source = operand_def(TileType)
    starts = var_operand_def(i64)
    stops = var_operand_def(i64)
    result = result_def(TileType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def constant_offset(self) -> int | None:
        """The bits from the tile's first element to the slice's, if they are known."""
        spec, (row, column) = self.result.type.data, map(constant_int, self.starts)
        if row is None or column is None:
            return None
        return spec.position(row, column) * spec.dtype.width

    def verify_(self) -> None:
        self.check_type("result", self.result, self.source.type)
        tile = self.result.type
        if not (layouts := self.LAYOUTS.get(tile.space)):
            self.reject(
                f"takes a Vec, Mat or Acc tile, not one in {tile.space.name}; slice the Mat tile "
                "that it is filled from",
                InvalidTile,
            )
        if (layout := tile.data.effective_layout) not in layouts:
            self.reject(
                f"takes a {tile.space.name} tile of layout "
                f"{' or '.join(known.name for known in layouts)}, not {layout.name}",
                InvalidTile,
            )
        if (len(self.starts), len(self.stops)) != (2, 2):
            self.reject("takes two starts and two stops", InvalidShape)
        starts, stops = map(constant_int, self.starts), map(constant_int, self.stops)
        for start, stop, extent in zip(starts, stops, tile.shape, strict=True):
            if (lowest := min(start or 0, stop or 0)) < 0:
                self.reject(f"has the bound {lowest}, but bounds must be non-negative", OutOfRange)
            if (start or 0) >= extent:
                self.reject(f"starts at {start}, which is out of range [0, {extent})", OutOfRange)
            if start is not None and stop is not None and stop <= start:
                self.reject(f"has the empty range {start}:{stop}; stop after the start", OutOfRange)
        for axis, start, unit in zip(("row", "column"), self.starts, tile.data.grain, strict=True):
            if (index := constant_int(start) or 0) % unit:
                self.reject(
                    f"starts at {axis} {index}, which is not aligned to the blocks of this "
                    f"{layout.name} tile; start at a multiple of {unit}",
                    InvalidTile,
                )
        if (self.constant_offset or 0) % 8:
            self.reject("starts in the middle of a byte; start at an even element", InvalidTile)

    def effects(self) -> Effects:
        effects = [TILE_DESCRIPTORS.read(self.source), TILE_DESCRIPTORS.allocate(self.result)]
        may_split_a_byte = self.result.type.dtype.width < 8
        return [*effects, MAY_FAULT] if may_split_a_byte else effects


def _constant_address(tile: SSAValue) -> int | None:
    offset, owner = 0, tile.owner
    while isinstance(owner, TileViewOp):
        bits = owner.constant_offset if isinstance(owner, SliceOp) else 0
        if bits is None:
            return None
        offset, owner = offset + bits // 8, owner.operands[0].owner
    if isinstance(owner, MakeTileOp):
        return owner.addr.data + offset
    # A slot's address is not known, but it is aligned to every element.
    return (
        offset
        if isinstance(owner, Op) and TileGroupType in map(type, owner.operand_types)
        else None
    )


@irdl_op_definition
class ReinterpretOp(TileViewOp):
    """A tile, or each slot of a group, seen with another dtype, shape or layout.

    The view starts with the valid shape of its own type, and may reach past the original's end. A
    group shares its cursor with the view.

    ```mlir
    %halves = pl.reinterpret %tile : !pl.tile<16x64xf16, vec>
    ```
    """

    name = "pl.reinterpret"

    source = operand_def(TileType | TileGroupType)
    result = result_def(TileType | TileGroupType)

    def verify_(self) -> None:
        old, new = tile_type_of(self.source), tile_type_of(self.result)
        depths = {getattr(value.type, "depth", None) for value in (self.source, self.result)}
        if len(depths) > 1 or old.space is not new.space:
            self.reject(
                f"cannot turn {self.source.type} into {self.result.type}; keep the memory space, "
                "and the depth of a group",
                InvalidType,
            )
        if (_constant_address(self.source) or 0) % new.dtype.size:
            self.reject(
                f"has an address that is not aligned to the {new.dtype.size} bytes of "
                f"{new.dtype.keyword}; start the slice at a multiple of them",
                InvalidTile,
            )

    def effects(self) -> Effects:
        return [TILE_DESCRIPTORS.allocate(self.result)]
