"""Matrix products on the cube core."""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    traits_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import F4, FLOATS, DataType, DTypes
from pypto_mlir.dialects.effects import SPECIAL_REGISTERS, Effects
from pypto_mlir.dialects.pl.pipes import PipedOp, PipeType
from pypto_mlir.dialects.pl.tiles import (
    GroupAccessOp,
    MakeTileGroupOp,
    MakeTileOp,
    SlotOp,
    tile_type_of,
)
from pypto_mlir.dialects.pl.types import SPACES, MemorySpace, TileType
from pypto_mlir.dialects.pl.views import SliceOp
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidTile, InvalidType

MAX_PRODUCT_EXTENT = 4095
MX_GROUP = 32
"""The steps of K that share one scale."""
SCALE_ADDRESS_SHIFT = 4

_FP8: DTypes = (DataType.FP8E4M3FN, DataType.FP8E5M2)


class AccPhase(Enum):
    Unspecified = auto()
    Partial = auto()
    Final = auto()


@irdl_attr_definition
class AccPhaseAttr(KeywordAttr[AccPhase]):
    name = "pl.acc_phase"


class ProductOp(PipedOp, ABC):
    """A matmul of `lhs`, which is `m` by `k`, and `rhs`, which is `k` by `n`.

    `dst(i, j) = init + sum over t < k of lhs(i, t) * rhs(t, j)` for `i < m` and `j < n`. `m` and
    `k` are the valid shape of `lhs`, and `n` the valid columns of `rhs`; unless each is in 1..4095
    the op faults. The tiles are addressed at packed pitches, the extent rounded up to 16, whatever
    `compact` says. INT8 gives exact INT32 sums; floats are summed in FP32, in a fixed order. The
    two FP8 types may be mixed, and `pl.enable_hf32` rounds FP32 operands. `phase` orders pipes on
    the device and changes no value.
    """

    DTYPES: ClassVar = (*FLOATS, *_FP8, DataType.HF8, DataType.INT8)

    phase = prop_def(AccPhaseAttr, default_value=AccPhaseAttr(AccPhase.Unspecified))

    CORE: ClassVar = Core.CUBE
    traits = traits_def(InKernel())

    @property
    def runs_on(self) -> PipeType:
        return PipeType.M

    @property
    def tiles(self) -> dict[str, SSAValue]:
        """The operands that are present, by name."""
        names = (name for name, _ in self.get_irdl_definition().operands)
        return dict(zip(names, self.operands, strict=False))

    def effects(self) -> Effects:
        """Whether FP32 operands are rounded is the core's state."""
        return [*(super().effects() or ()), SPECIAL_REGISTERS.read()]

    def verify_(self) -> None:
        lhs, rhs = (tile_type_of(self.tiles[role]) for role in ("lhs", "rhs"))
        (m, k), n = lhs.shape, rhs.shape[1]
        result = DataType.INT32 if lhs.dtype is DataType.INT8 else DataType.FP32
        self._check_tile("lhs", MemorySpace.Left)
        self._check_tile("rhs", MemorySpace.Right, (k, n))
        self.check_dtype(lhs.dtype)
        if rhs.dtype not in next((pair for pair in (_FP8, F4) if lhs.dtype in pair), (lhs.dtype,)):
            self.reject(
                f"cannot multiply {lhs.dtype.keyword} by {rhs.dtype.keyword}; give both one dtype",
                InvalidType,
            )
        self._check_tile("dst", MemorySpace.Acc, (m, n), result)
        self._check_tile("acc", MemorySpace.Acc, (m, n), result)
        self._check_tile("bias", MemorySpace.Bias, (1, n), result)

    def _check_tile(
        self,
        role: str,
        space: MemorySpace,
        shape: tuple[int, int] | None = None,
        dtype: DataType | None = None,
    ) -> None:
        if (value := self.tiles.get(role)) is None:
            return
        tile, layout = tile_type_of(value), SPACES[space].default_layout
        if tile.space is not space:
            self.reject(
                f"needs its {role} in {space.name}, but it is in {tile.space.name}", InvalidTile
            )
        if (found := tile.data.effective_layout) is not layout:
            self.reject(
                f"needs its {role} in layout {layout.name}, not {found.name}", InvalidFormat
            )
        if shape and tile.shape != shape:
            hint = "; a slice keeps its tile's declared shape, which pl.reinterpret can change"
            self.reject(
                f"needs its {role} to have shape {list(shape)}, not {list(tile.shape)}"
                f"{hint if isinstance(value.owner, SliceOp) else ''}",
                InvalidShape,
            )
        if dtype and tile.dtype is not dtype:
            self.reject(
                f"needs its {role} to hold {dtype.keyword}, not {tile.dtype.keyword}", InvalidType
            )


@irdl_op_definition
class MatmulOp(ProductOp):
    """The matrix product of `lhs` and `rhs`, added to a row of biases if there is one.

    ```mlir
    pl.matmul %dst, %lhs, %rhs bias(%bias)
    ```
    """

    name = "pl.matmul"

    dst = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)
    bias = opt_operand_def(TileType)


@irdl_op_definition
class MatmulAccOp(ProductOp):
    """The matrix product of `lhs` and `rhs`, added to `acc`, which is usually `dst` itself."""

    name = "pl.matmul_acc"

    dst = operand_def(TileType)
    acc = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)


def _possible_addresses(tile: SSAValue) -> set[int] | None:
    source = tile.owner
    if isinstance(source, MakeTileOp):
        return {source.addr.data}
    group = getattr(source, "group", None)
    if isinstance(group, SSAValue) and isinstance(group.owner, MakeTileGroupOp):
        return {address.data for address in group.owner.addrs}
    return None


def _rotating_addresses(tile: SSAValue) -> list[int]:
    """The slots of a tile's group, if only the run tells which one the tile is."""
    source = tile.owner
    if isinstance(source, SlotOp) and constant_int(source.index) is not None:
        return []
    group = source.group.owner if isinstance(source, SlotOp | GroupAccessOp) else None
    return group.addresses if isinstance(group, MakeTileGroupOp) else []


class ScaledProductOp(ProductOp, ABC):
    """An MX matmul, in which every 32 steps of K have a power-of-two scale on each side.

    K is a multiple of 64, and the op faults unless `k` is one too. As on the device, the scales are
    read at a sixteenth of their operand's address. The scale code 255 makes the result NaN.
    """

    DTYPES: ClassVar = (*_FP8, *F4)

    @property
    def has_misplaced_slot(self) -> bool:
        """Whether an operand and its scales rotate through groups that disagree in a slot."""
        for side in ("lhs", "rhs"):
            data, scales = (
                _rotating_addresses(self.tiles[role]) for role in (side, f"{side}_scale")
            )
            needed = [address >> SCALE_ADDRESS_SHIFT for address in data]
            if len(needed) == len(scales) and needed != scales:
                return True
        return False

    def verify_(self) -> None:
        super().verify_()
        if (k := tile_type_of(self.tiles["lhs"]).shape[1]) % (2 * MX_GROUP):
            self.reject(f"needs K to be a multiple of 64, not {k}", InvalidShape)
        for side, space in (("lhs", MemorySpace.ScaleLeft), ("rhs", MemorySpace.ScaleRight)):
            self._check_tile(f"{side}_scale", space, dtype=DataType.FP8E8M0)
            data, scales = (
                _possible_addresses(self.tiles[role]) for role in (side, f"{side}_scale")
            )
            if (
                data
                and scales
                and not scales & {address >> SCALE_ADDRESS_SHIFT for address in data}
            ):
                self.reject(
                    f"reads the scales of its {side} at addr({side}) >> 4, which is "
                    f"{min(data) >> SCALE_ADDRESS_SHIFT:#x}, but the scale tile is at "
                    f"{min(scales):#x}",
                    InvalidTile,
                )


@irdl_op_definition
class MatmulMxOp(ScaledProductOp):
    """The matrix product of `lhs` and `rhs` under their MX scales, plus a row of unscaled biases.

    ```mlir
    pl.matmul_mx %dst, %lhs, %rhs, %lhs_scale, %rhs_scale bias(%bias)
    ```
    """

    name = "pl.matmul_mx"

    dst = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)
    lhs_scale = operand_def(TileType)
    rhs_scale = operand_def(TileType)
    bias = opt_operand_def(TileType)


@irdl_op_definition
class MatmulMxAccOp(ScaledProductOp):
    """The matrix product of `lhs` and `rhs` under their MX scales, added to `acc`."""

    name = "pl.matmul_mx_acc"

    dst = operand_def(TileType)
    acc = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)
    lhs_scale = operand_def(TileType)
    rhs_scale = operand_def(TileType)
