"""Tile ops of several steps, each of them rounded."""

from abc import ABC
from typing import ClassVar

from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
)

from pypto_mlir.dialects.dtypes import (
    F16_F32,
    FLOATS,
    NUMBERS,
    SCALAR_TYPES,
    X16,
    X32,
    DataType,
)
from pypto_mlir.dialects.pl.arithmetic import (
    MULTIPLIABLE,
    RECTIFIABLE,
    UP_TO_32_BITS,
    ElementwiseOp,
    TilePairOp,
)
from pypto_mlir.dialects.pl.convert import RoundMode, RoundModeAttr, check_cast
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TileType


@irdl_op_definition
class AddReluOp(TilePairOp):
    """`lhs = lhs + rhs`, then `out = relu(lhs)`."""

    name = "pl.add_relu"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class SubReluOp(TilePairOp):
    """`lhs = lhs - rhs`, then `out = relu(lhs)`."""

    name = "pl.sub_relu"
    DTYPES: ClassVar = F16_F32


class FusedCastOp(ElementwiseOp, ABC):
    """Leaves its result in `lhs`, then casts that to `out`; to the same dtype, it copies."""

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)
    mode = prop_def(RoundModeAttr, default_value=RoundModeAttr(RoundMode.CAST_ROUND))

    def verify_(self) -> None:
        self.check_alike(self.lhs, self.rhs)
        check_cast(self, self.out, self.lhs, may_copy=True)


@irdl_op_definition
class AddReluCastOp(FusedCastOp):
    """`lhs = relu(lhs + rhs)`, then `out = cast(lhs)`."""

    name = "pl.add_relu_cast"
    DTYPES: ClassVar = F16_F32


@irdl_op_definition
class SubReluCastOp(FusedCastOp):
    """`lhs = relu(lhs - rhs)`, then `out = cast(lhs)`."""

    name = "pl.sub_relu_cast"
    DTYPES: ClassVar = F16_F32


@irdl_op_definition
class MulCastOp(FusedCastOp):
    """`lhs = lhs * rhs`, then `out = cast(lhs)`."""

    name = "pl.mul_cast"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class MulAddDstOp(TilePairOp):
    """`out = lhs * rhs + out`, rounded twice. The product is left in `lhs`."""

    name = "pl.mul_add_dst"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class FusedMulAddOp(TilePairOp):
    """`out = out * lhs + rhs`, rounded twice."""

    name = "pl.fused_mul_add"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class FusedMulAddReluOp(TilePairOp):
    """`out = relu(out * lhs + rhs)`, rounded twice."""

    name = "pl.fused_mul_add_relu"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class AddcOp(ElementwiseOp):
    """`out = (a + b) + c`."""

    name = "pl.addc"
    DTYPES: ClassVar = (*X16, *X32, *FLOATS)

    out = operand_def(TileType)
    a = operand_def(TileType)
    b = operand_def(TileType)
    c = operand_def(TileType)


@irdl_op_definition
class AxpyOp(ElementwiseOp):
    """`out = alpha * src + out`, rounded once. An FP16 `src` may have an FP32 `out`."""

    name = "pl.axpy"
    DTYPES: ClassVar = F16_F32

    out = operand_def(TileType)
    src = operand_def(TileType)
    alpha = operand_def()

    def verify_(self) -> None:
        self.check_alike(self.src)
        dtype = tile_type_of(self.src).dtype
        self.check_type("scalar", self.alpha, SCALAR_TYPES[dtype])
        self.check_tile("out", self.out, *dict.fromkeys((dtype, DataType.FP32)))


class PartialOp(ElementwiseOp, ABC):
    """Combines the sources where both are valid, and copies the one that is valid elsewhere.

    Where neither is, `out` keeps its value.
    """

    out = operand_def(TileType)
    src0 = operand_def(TileType)
    src1 = operand_def(TileType)


@irdl_op_definition
class PartAddOp(PartialOp):
    """The sum."""

    name = "pl.partadd"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class PartMulOp(PartialOp):
    """The product."""

    name = "pl.partmul"
    DTYPES: ClassVar = (*UP_TO_32_BITS, *FLOATS)


@irdl_op_definition
class PartMaxOp(PartialOp):
    """The larger. NaN wins."""

    name = "pl.partmax"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class PartMinOp(PartialOp):
    """The smaller. NaN wins."""

    name = "pl.partmin"
    DTYPES: ClassVar = NUMBERS
