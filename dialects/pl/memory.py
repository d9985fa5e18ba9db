"""Transfers between tensors and tiles, and access to single elements."""

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, UnitAttr, i64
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
from pypto_mlir.dialects.dtypes import FLOATS, NUMBERS, SCALAR_TYPES, STORABLE, DataType
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, SYNCHRONIZATION, Effects
from pypto_mlir.dialects.pl.accumulator import CopyingOp, STPhase
from pypto_mlir.dialects.pl.pipes import PipedOp, PipeType
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.tuning import L2HintAttr, check_l2_hint
from pypto_mlir.dialects.pl.types import (
    FRACTAL_ROWS,
    PLANAR_LAYOUTS,
    SCALE_LAYOUTS,
    MemorySpace,
    TensorLayout,
    TensorType,
    TileType,
    strip_width,
)
from pypto_mlir.dialects.pl.views import declared_strides
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import (
    InvalidFormat,
    InvalidShape,
    InvalidTile,
    InvalidType,
    NotSupported,
    OutOfRange,
)

MAX_FOLDED_LINES = 65535
ATOMIC_DTYPES = (DataType.INT8, DataType.INT16, DataType.INT32, *FLOATS)


def check_non_negative(op: Op, offsets: Sequence[SSAValue]) -> None:
    for offset in map(constant_int, offsets):
        if offset is not None and offset < 0:
            op.reject(f"has offset {offset}, but offsets must be non-negative", OutOfRange)


def check_vec_tile(op: Op, tile: TileType) -> None:
    if tile.space is not MemorySpace.Vec:
        op.reject(f"on a {tile.space.name} tile is not supported; use a Vec tile", NotSupported)


def check_plain_vec_tile(op: Op, tile: TileType) -> None:
    check_vec_tile(op, tile)
    if (layout := tile.data.effective_layout) not in (TensorLayout.ND, TensorLayout.DN):
        op.reject(f"on a tile of layout {layout.name} is not supported; use ND or DN", NotSupported)


class TransferOp(CopyingOp, ABC):
    """Copies the bits of a tile's valid region to or from a tensor.

    Tile rows run along tensor axis `order[0]` and columns along `order[1]`: by default, the last
    two. Nothing is clipped to the tensor's shape. Beyond its buffer a load reads zeros and a
    store writes nothing, and either warns. Leaving on-chip memory faults.

    Each row of an ND tile in Vec, and each column of a DN one, is a run of consecutive elements of
    the tensor, whatever its stride along that axis. A tensor of rank 1 is one row, or one column
    for a Vec tile of one column. For a Mat or Acc tile the runs lie along the higher of the two
    axes, unless the tensor holds scales.

    An NZ tensor pairs with an NZ tile. A store with `atomic` adds each element to the tensor, in
    the tensor's dtype and indivisibly.

    A vector core loads and stores Vec tiles; the cube core loads Mat tiles and stores Acc tiles.
    An NZ or ZN tile in Mat has the rest of a partly filled run of 32 bytes zeroed. A ZZ or NN tile
    reads MX scales: the tensor's last axis holds two neighbouring groups, and `order` names two of
    the others, by default the last.

    A store to an NCHW or NCDHW tensor is of a convolution's result. The rows of the Acc tile run
    through the pixels, from one row of the image on to the next, and its columns through the
    channels. It takes no option.

    `borrows` lets the copy be deferred or elided; see `pl-borrow-tiles`. `l2_cache_mode` advises
    the device's cache, and changes no result.
    """

    FOLLOWS_DEFERRED_COPIES: ClassVar = True
    DTYPES: ClassVar = STORABLE
    WRITES_TENSOR: ClassVar[bool] = False
    COUNTS_TILES: ClassVar[bool] = False

    tile = operand_def(TileType)
    tensor = operand_def(TensorType)
    offsets = var_operand_def(i64)
    order = opt_prop_def(ArrayAttr[IntAttr])
    atomic = opt_prop_def(UnitAttr)
    l2_cache_mode = opt_prop_def(L2HintAttr)
    borrows = opt_prop_def(UnitAttr)

    @property
    def runs_on(self) -> PipeType:
        if not self.WRITES_TENSOR:
            return PipeType.MTE2
        return PipeType.FIX if tile_type_of(self.tile).space is MemorySpace.Acc else PipeType.MTE3

    @property
    def counts_tiles(self) -> bool:
        return self.COUNTS_TILES

    @property
    def copies_rows(self) -> bool:
        """Whether it only moves whole bytes between the rows of a Vec tile and of a tensor."""
        tile = tile_type_of(self.tile)
        is_plain = tile.space is MemorySpace.Vec and tile.data.effective_layout is TensorLayout.ND
        return is_plain and not self.transposes and tile.dtype.width >= 8 and not self.atomic

    @property
    def reads_scales(self) -> bool:
        return tile_type_of(self.tile).data.effective_layout in SCALE_LAYOUTS

    @property
    def stores_pixels(self) -> bool:
        return self.WRITES_TENSOR and self.tensor_type.data.layout in PLANAR_LAYOUTS

    @property
    def tensor_type(self) -> TensorType:
        return cast(TensorType, self.tensor.type)

    @property
    def axes(self) -> tuple[int, ...]:
        """The tensor axes of the tile's rows and columns. At rank 1, the missing one is -1."""
        rank, tile = len(self.tensor_type.shape) - self.reads_scales, tile_type_of(self.tile)
        if self.stores_pixels:
            return rank - 1, 1
        if self.order is not None:
            order = tuple(axis.data for axis in self.order)
            return order if self.fold_axis is None else tuple(a for a in order if a != min(order))
        is_column = rank == tile.shape[1] == 1 and tile.space is MemorySpace.Vec
        return (0, -1) if is_column else (rank - 2, rank - 1)

    @property
    def fold_axis(self) -> int | None:
        """The outermost axis of an order of three, which `axes` leaves out."""
        order = [axis.data for axis in self.order or ()]
        return min(order) if len(order) == 3 else None

    @property
    def transposes(self) -> bool:
        return self.axes[0] > self.axes[1] >= 0

    @property
    def run_side(self) -> int | None:
        """The tile's axis along which the tensor's stride counts as 1, if there is one."""
        tile = tile_type_of(self.tile)
        if self.reads_scales or self.tensor_type.data.layout is TensorLayout.NZ:
            return None
        if tile.space is not MemorySpace.Vec:
            return 0 if self.transposes else 1
        if tile.data.effective_layout is not TensorLayout.DN:
            return 1
        # The language gives a wide DN tile no addressing in a tensor that is declared DN.
        return 0 if self.transposes or tile.shape[1] == 1 else None

    @property
    def _cube_space(self) -> MemorySpace:
        return MemorySpace.Acc if self.WRITES_TENSOR else MemorySpace.Mat

    def misplacement(self, core: Core) -> str | None:
        cores = {MemorySpace.Vec: Core.VECTOR, self._cube_space: Core.CUBE}
        return self.only_on(cores.get(tile_type_of(self.tile).space), core)

    def verify_(self) -> None:
        tile, tensor, cube_space = tile_type_of(self.tile), self.tensor_type, self._cube_space
        if tile.space not in (MemorySpace.Vec, cube_space):
            self.reject(
                f"takes a Vec or {cube_space.name} tile, not one in {tile.space.name}; go through "
                "one with pl.move",
                InvalidTile,
            )
        self.check_dtype(tile.dtype)
        if tile.space is MemorySpace.Acc:
            self.check_conversion(tile.dtype, tensor.dtype, is_store=True)
        else:
            self.check_no_conversion()
        if tile.space is not MemorySpace.Acc and tile.dtype.width != tensor.dtype.width:
            self.reject(
                f"copies bits, but has a dtype mismatch: the tile holds {tile.dtype.keyword} and "
                f"the tensor {tensor.dtype.keyword}; give them elements of one width",
                InvalidType,
            )
        if self.atomic:
            if not self.WRITES_TENSOR:
                self.reject("cannot be atomic; only a store can")
            if self.scales_columns:
                self.reject("cannot be atomic with a scale tile; use a scalar scale")
            self.check_dtype(tensor.dtype, ATOMIC_DTYPES)
        if self.l2_cache_mode:
            check_l2_hint(self, self.l2_cache_mode.data, tile.space, is_store=self.WRITES_TENSOR)
        self._check_offsets(len(tensor.shape))
        if self.fold_axis is not None:
            self._check_fold(tile, tensor)
        if self.stores_pixels:
            return self._check_pixels(tile, tensor.data.layout)
        if self.reads_scales:
            self._check_scales(tensor)
        self._check_order(len(tensor.shape) - self.reads_scales)
        if tensor.data.layout is TensorLayout.NZ:
            self._check_fractal(tile, len(tensor.shape))
        else:
            self._check_linear(tile, tensor.data.layout)
        if self.borrows and not self.copies_rows:
            self.reject("cannot borrow; only a plain copy of the rows of an ND tile in Vec can")

    def _check_offsets(self, rank: int) -> None:
        if not rank:
            self.reject("needs a tensor of rank 1 or more", InvalidShape)
        if len(self.offsets) != rank:
            self.reject(
                f"has {len(self.offsets)} offsets for a tensor of rank {rank}; give one per axis",
                InvalidShape,
            )
        check_non_negative(self, self.offsets)

    def _check_pixels(self, tile: TileType, layout: TensorLayout) -> None:
        where = f"to an {layout.name} tensor"
        if tile.space is not MemorySpace.Acc:
            self.reject(
                f"{where} takes an Acc tile, not one in {tile.space.name}; annotate the tensor "
                "without a layout, or view it with pl.make_tensor",
                InvalidTile,
            )
        if self.counts_tiles:
            self.reject(f"{where} is not supported; use pl.store", NotSupported)
        for option, is_given in {
            "order": self.order is not None,
            "atomic": self.atomic,
            "relu_pre_mode": self.relu,
            "scale": self.scale is not None,
            "phase": self.phase.data is not STPhase.Unspecified,
            "l2_cache_mode": self.l2_cache_mode,
            "borrows": self.borrows,
        }.items():
            if is_given:
                self.reject(f"{where} takes no {option}; leave it out")

    def _check_fold(self, tile: TileType, tensor: TensorType) -> None:
        order, last = [axis.data for axis in self.order or ()], len(tensor.shape) - 1
        if not isinstance(self, LoadOp) or tile.space is not MemorySpace.Mat:
            self.reject(f"has order {order}, but only pl.load into a Mat tile takes three axes")
        outer, inner, run = ascending = sorted(order)
        if not 0 <= outer < inner < run == last or order not in (ascending, ascending[::-1]):
            self.reject(
                f"has order {order}; give three distinct axes that ascend to the last one, {last}, "
                "or descend from it"
            )
        layout = TensorLayout.ZN if self.transposes else TensorLayout.NZ
        if tile.data.effective_layout is not layout or tensor.data.layout is TensorLayout.NZ:
            self.reject(
                f"with order {order} needs a tile of layout {layout.name} and an ND tensor",
                InvalidFormat,
            )
        if tile.dtype is not tensor.dtype or tile.dtype.width not in (8, 16, 32):
            self.reject(
                "with three axes needs one dtype of 8, 16 or 32 bits, but the tile holds "
                f"{tile.dtype.keyword} and the tensor {tensor.dtype.keyword}",
                InvalidType,
            )
        if constant_int(self.offsets[inner]) != 0:
            self.reject(f"folds all of axis {inner}, so its offset there must be the constant 0")
        if (strides := declared_strides(self.tensor)) and constant_int(strides[-1]) != 1:
            self.reject("with three axes needs the constant 1 as the tensor's last stride")
        if (lines := tile.shape[self.transposes]) > MAX_FOLDED_LINES:
            self.reject(
                f"folds {lines} rows into its tile, but at most {MAX_FOLDED_LINES} fit",
                InvalidShape,
            )

    def _check_scales(self, tensor: TensorType) -> None:
        if len(tensor.shape) < 3 or tensor.shape[-1] not in (2, None):
            self.reject(
                f"reads scales from a tensor of rank 3 or more with a last axis of 2, not {tensor}",
                InvalidShape,
            )
        if offset := constant_int(self.offsets[-1]):
            self.reject(f"reads scales in pairs, so its last offset is 0, not {offset}", OutOfRange)

    def _check_order(self, rank: int) -> None:
        axes = self.axes
        if self.order is not None and not (
            len(axes) == len(set(axes)) == 2 and all(0 <= axis < rank for axis in axes)
        ):
            self.reject(f"has order {list(axes)}; give two distinct axes below {rank}")
        if self.transposes and self.WRITES_TENSOR:
            self.reject(f"has order {list(axes)}, but a store's order must be ascending")

    def _check_linear(self, tile: TileType, declared: TensorLayout) -> None:
        if declared not in (TensorLayout.ND, TensorLayout.DN, *PLANAR_LAYOUTS):
            self.reject(f"takes an ND or NZ tensor, not {declared.name}", InvalidFormat)
        transposing = self.transposes
        if tile.space is not MemorySpace.Vec:
            layout = tile.data.effective_layout
            if layout is TensorLayout.ZN and not transposing:
                self.reject(
                    "into a ZN tile needs a descending order, such as [1, 0]; or use an NZ tile",
                    InvalidFormat,
                )
            if layout is TensorLayout.NZ and transposing and tile.dtype.width < 8:
                self.reject(
                    "cannot transpose 4-bit elements into an NZ tile; use a ZN tile", InvalidFormat
                )
            return
        fitting = (TensorLayout.DN,) if transposing else (TensorLayout.ND, declared)
        if tile.data.effective_layout not in fitting and 1 not in tile.shape:
            self.reject(
                "cannot change the layout: an ND tile takes an ascending order, a DN tile a "
                "descending one, and an NZ tile an NZ tensor; repack with pl.move",
                InvalidFormat,
            )

    def _check_fractal(self, tile: TileType, rank: int) -> None:
        spec, strip = tile.data, strip_width(self.tensor_type.dtype)
        if spec.effective_layout is not TensorLayout.NZ:
            self.reject(
                f"on an NZ tensor needs an NZ tile, not {spec.effective_layout.name}", InvalidFormat
            )
        if rank < 2 or self.axes != (rank - 2, rank - 1):
            self.reject("on an NZ tensor runs along its last two axes, in order", InvalidFormat)
        column = None if self.counts_tiles else constant_int(self.offsets[-1])
        for role, value, unit in (
            ("tile rows", spec.shape[0], FRACTAL_ROWS),
            ("valid rows", spec.initial_valid_shape[0], FRACTAL_ROWS),
            ("tile columns", spec.shape[1], strip),
            ("column offset", column or 0, strip >> self.tensor_type.data.counts_bytes),
        ):
            if value % unit:
                self.reject(
                    f"on an NZ tensor needs a multiple of {unit} for its {role}, not {value}",
                    InvalidShape,
                )


@irdl_op_definition
class LoadOp(TransferOp):
    """Fills a tile from a tensor, starting at element `offsets`.

    An ascending order `[a, g, b]`, where `b` is the last axis, folds two axes into the rows of an
    NZ tile in Mat. If axis `g` has `G` indices, row `r` is at `r // G` past the offset on `a`, and
    at `r % G` on `g`. The reverse order fills a ZN tile with the transpose.

    ```mlir
    pl.load %tile, %x[%row, %column]
    pl.load %mat, %q[%token, %c0, %column] order([0, 1, 2])
    ```
    """

    name = "pl.load"


@irdl_op_definition
class LoadTileOp(TransferOp):
    """Fills a tile like `pl.load`, with the offsets of its two axes counted in whole tiles."""

    name = "pl.load_tile"
    COUNTS_TILES: ClassVar = True


@irdl_op_definition
class StoreOp(TransferOp):
    """Writes a tile to a tensor, starting at element `offsets`.

    ```mlir
    pl.store %tile, %x[%row, %column]
    pl.store %acc, %y[%row, %column] scale(%factors) relu phase(final)
    ```
    """

    name = "pl.store"
    WRITES_TENSOR: ClassVar = True


@irdl_op_definition
class StoreTileOp(TransferOp):
    """Writes a tile like `pl.store`, with the offsets of its two axes counted in whole tiles."""

    name = "pl.store_tile"
    WRITES_TENSOR: ClassVar = True
    COUNTS_TILES: ClassVar = True


@irdl_op_definition
class InitOutputOp(PipedOp):
    """Sets `size` consecutive elements of a tensor's memory, from element `offset`, to `value`.

    It first fills Vec bytes 0 to 8191 with `value` on pipe V, and then stores from them on MTE3.
    Both steps hold mutex 0. With `direct` it uses no Vec memory, and a cube core can run it too.
    Elements beyond the buffer are not written, which warns.

    ```mlir
    pl.init_output %y, %offset, %size, %zero
    ```
    """

    name = "pl.init_output"
    FOLLOWS_DEFERRED_COPIES: ClassVar = True
    DTYPES: ClassVar = NUMBERS
    STAGING_BYTES: ClassVar = 8192
    STAGING_MUTEX: ClassVar = 0

    tensor = operand_def(TensorType)
    offset = operand_def(i64)
    size = operand_def(i64)
    value = operand_def()
    direct = opt_prop_def(UnitAttr)

    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.MTE3

    def misplacement(self, core: Core) -> str | None:
        return self.only_on(None if self.direct else Core.VECTOR, core)

    def effects(self) -> Effects:
        staging = [] if self.direct else [ON_CHIP_MEMORY.write(), *SYNCHRONIZATION.update()]
        return [*(super().effects() or ()), *staging]

    def verify_(self) -> None:
        tensor = cast(TensorType, self.tensor.type)
        self.check_dtype(tensor.dtype)
        self.check_type("value", self.value, SCALAR_TYPES[tensor.dtype])
        check_non_negative(self, [self.offset])
        if (size := constant_int(self.size)) is not None and size <= 0:
            self.reject(f"has size {size}, but the size must be positive", OutOfRange)
        count = math.prod(extent or 0 for extent in tensor.shape)
        if 0 < count < (end := (constant_int(self.offset) or 0) + (size or 1)):
            self.reject(f"ends at element {end}, which exceeds the tensor's {count}", OutOfRange)


class ElementOp(PipedOp, ABC):
    """Accesses one element of a tensor or Vec tile, by a flat index or by one index per axis.

    A flat index counts elements as they lie in memory. Indices per axis follow a view's strides.
    In a tile they are row-major, whatever its layout. At rank 1, `flat` says that the index ignores
    the stride.

    The valid shape plays no part. Beyond a tensor a read gives zero and a write does nothing,
    and either warns. Leaving on-chip memory faults.
    """

    FOLLOWS_DEFERRED_COPIES: ClassVar = True
    DTYPES: ClassVar = (*NUMBERS, DataType.BOOL)

    flat = opt_prop_def(UnitAttr)

    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.S

    @property
    def container_type(self) -> TensorType | TileType:
        return cast(TensorType | TileType, self.operands[0].type)

    def misplacement(self, core: Core) -> str | None:
        container = self.container_type
        is_in_vec = isinstance(container, TileType) and container.space is MemorySpace.Vec
        return self.only_on(Core.VECTOR if is_in_vec else None, core)

    def check_element(self, indices: tuple[SSAValue, ...], element: SSAValue) -> None:
        container = self.container_type
        self.check_dtype(container.dtype)
        self.check_type("element", element, SCALAR_TYPES[container.dtype])
        if len(indices) not in (1, 1 if self.flat else len(container.shape)):
            self.reject(
                f"has {len(indices)} indices for rank {len(container.shape)}; give one per axis "
                "or one flat offset",
                InvalidShape,
            )
        if isinstance(container, TileType):
            if container.space is not MemorySpace.Vec:
                self.reject(f"reaches only Vec tiles and tensors, not {container.space.name}")
            extents = [math.prod(container.shape)] if len(indices) == 1 else container.shape
            for index, extent in zip(map(constant_int, indices), extents, strict=True):
                if index is not None and not 0 <= index < extent:
                    self.reject(f"index {index} is out of range [0, {extent})", OutOfRange)


@irdl_op_definition
class GetValOp(ElementOp):
    """Reads one element of a tensor or a Vec tile.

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
    """Writes one element of a tensor or a Vec tile.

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
