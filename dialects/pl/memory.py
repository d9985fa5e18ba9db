"""Transfers between tensors and tiles, and access to single elements."""

import math
from abc import ABC
from typing import ClassVar, cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from pypto_mlir.dialects.base import Op, constant_int
from pypto_mlir.dialects.dtypes import NUMBERS, SCALAR_TYPES, STORABLE, DataType
from pypto_mlir.dialects.pl.pipes import PipedOp, PipeType
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import MemorySpace, TensorLayout, TensorType, TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import (
    InvalidFormat,
    InvalidShape,
    InvalidType,
    NotSupported,
    OutOfRange,
)


def check_plain_vec_tile(op: Op, tile: TileType) -> None:
    if tile.space is not MemorySpace.Vec:
        op.reject(f"on a {tile.space.name} tile is not supported; use a Vec tile", NotSupported)
    if (layout := tile.data.effective_layout) not in (TensorLayout.ND, TensorLayout.DN):
        op.reject(f"on a tile of layout {layout.name} is not supported; use ND or DN", NotSupported)


class TransferOp(PipedOp, ABC):
    """Copies the bits of a tile's valid region to or from a tensor.

    Tile rows run along tensor axis `order[0]` and columns along `order[1]`: by default, the last
    two. Nothing is clipped to the tensor's shape. Beyond its buffer a load reads zeros and a
    store writes nothing, and either warns. Leaving on-chip memory faults.
    """

    DTYPES: ClassVar = STORABLE
    WRITES_TENSOR: ClassVar[bool] = False
    COUNTS_TILES: ClassVar[bool] = False

    tile = operand_def(TileType)
    tensor = operand_def(TensorType)
    offsets = var_operand_def(i64)
    order = opt_prop_def(ArrayAttr[IntAttr])

    @property
    def runs_on(self) -> PipeType:
        return PipeType.MTE3 if self.WRITES_TENSOR else PipeType.MTE2

    @property
    def tensor_type(self) -> TensorType:
        return cast(TensorType, self.tensor.type)

    @property
    def axes(self) -> tuple[int, ...]:
        """The tensor axes of the tile's rows and columns. For one row of rank 1, (-1, 0)."""
        rank = len(self.tensor_type.shape)
        if self.order is None:
            return rank - 2, rank - 1
        return tuple(axis.data for axis in self.order)

    def verify_(self) -> None:
        tile, tensor = tile_type_of(self.tile), self.tensor_type
        check_plain_vec_tile(self, tile)
        InKernel(Core.VECTOR).verify(self)
        self.check_dtype(tile.dtype)
        if tile.dtype.width != tensor.dtype.width:
            self.reject(
                f"copies bits, but has a dtype mismatch: the tile holds {tile.dtype.keyword} and "
                f"the tensor {tensor.dtype.keyword}; give them elements of one width",
                InvalidType,
            )
        if tile.dtype.width < 8:
            self.reject("of 4-bit elements is not supported; move them as ui8", NotSupported)
        if tensor.data.layout not in (TensorLayout.ND, TensorLayout.DN):
            self.reject(f"on an {tensor.data.layout.name} tensor is not supported", NotSupported)
        self._check_offsets(len(tensor.shape))
        self._check_order(tile, len(tensor.shape))

    def _check_offsets(self, rank: int) -> None:
        if not rank:
            self.reject("needs a tensor of rank 1 or more", InvalidShape)
        if len(self.offsets) != rank:
            self.reject(
                f"has {len(self.offsets)} offsets for a tensor of rank {rank}; give one per axis",
                InvalidShape,
            )
        for offset in map(constant_int, self.offsets):
            if offset is not None and offset < 0:
                self.reject(f"has offset {offset}, but offsets must be non-negative", OutOfRange)

    def _check_order(self, tile: TileType, rank: int) -> None:
        axes = self.axes
        if self.order is not None and not (
            len(axes) == len(set(axes)) == 2 and all(0 <= axis < rank for axis in axes)
        ):
            self.reject(f"has order {list(axes)}; give two distinct axes below {rank}")
        transposing = axes[0] > axes[1]
        if transposing and self.WRITES_TENSOR:
            self.reject(f"has order {list(axes)}, but a store's order must be ascending")
        column_major = tile.data.effective_layout is TensorLayout.DN
        if transposing != column_major and 1 not in tile.shape:
            self.reject(
                "cannot change the layout: an ND tile takes an ascending order, and a DN tile a "
                "descending one",
                InvalidFormat,
            )


@irdl_op_definition
class LoadOp(TransferOp):
    """Fills a tile from a tensor, starting at element `offsets`.

    ```mlir
    pl.load %tile, %x[%row, %column]
    ```
    """

    name = "pl.load"


@irdl_op_definition
class LoadTileOp(TransferOp):
    """As `pl.load`, with the offsets of the tile's two axes counted in whole tiles."""

    name = "pl.load_tile"
    COUNTS_TILES: ClassVar = True


@irdl_op_definition
class StoreOp(TransferOp):
    """Writes a tile to a tensor, starting at element `offsets`.

    ```mlir
    pl.store %tile, %x[%row, %column]
    ```
    """

    name = "pl.store"
    WRITES_TENSOR: ClassVar = True


@irdl_op_definition
class StoreTileOp(TransferOp):
    """As `pl.store`, with the offsets of the tile's two axes counted in whole tiles."""

    name = "pl.store_tile"
    WRITES_TENSOR: ClassVar = True
    COUNTS_TILES: ClassVar = True


class ElementOp(PipedOp, ABC):
    """Accesses one element of a tensor or Vec tile, by a flat index or by one index per axis.

    The valid shape plays no part. Beyond a tensor a read gives zero and a write does nothing,
    and either warns. Leaving on-chip memory faults.
    """

    DTYPES: ClassVar = (*NUMBERS, DataType.BOOL)

    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.S

    @property
    def container_type(self) -> TensorType | TileType:
        return cast(TensorType | TileType, self.operands[0].type)

    def check_element(self, indices: tuple[SSAValue, ...], element: SSAValue) -> None:
        container = self.container_type
        self.check_dtype(container.dtype)
        self.check_type("element", element, SCALAR_TYPES[container.dtype])
        if len(indices) not in (1, len(container.shape)):
            self.reject(
                f"has {len(indices)} indices for rank {len(container.shape)}; give one per axis "
                "or one flat offset",
                InvalidShape,
            )
        if isinstance(container, TileType):
            if container.space is not MemorySpace.Vec:
                self.reject(f"reaches only Vec tiles and tensors, not {container.space.name}")
            InKernel(Core.VECTOR).verify(self)
            extents = [math.prod(container.shape)] if len(indices) == 1 else container.shape
            for index, extent in zip(map(constant_int, indices), extents, strict=True):
                if index is not None and not 0 <= index < extent:
                    self.reject(f"index {index} is out of range [0, {extent})", OutOfRange)


@irdl_op_definition
class GetValOp(ElementOp):
    """Reads one element.

    ```mlir
    %value = pl.getval %x[%index] : f16
    ```
    """

    name = "pl.getval"

    container = operand_def(TensorType | TileType)
    indices = var_operand_def(i64)
    result = result_def()

    def verify_(self) -> None:
        self.check_element(self.indices, self.result)


@irdl_op_definition
class SetValOp(ElementOp):
    """Writes one element.

    ```mlir
    pl.setval %x[%index], %value
    ```
    """

    name = "pl.setval"

    container = operand_def(TensorType | TileType)
    indices = var_operand_def(i64)
    value = operand_def()

    def verify_(self) -> None:
        self.check_element(self.indices, self.value)
