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
    INTEGERS_TO_32_BITS,
    MULTIPLIABLE,
    RECTIFIABLE,
    ElementwiseOp,
    TilePairOp,
)
from pypto_mlir.dialects.pl.convert import RoundMode, RoundModeAttr, check_cast
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TileType


@irdl_op_definition
class AddReluOp(TilePairOp):
    """A rectified sum: `lhs = lhs + rhs`, then `out = relu(lhs)`."""

    name = "pl.add_relu"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class SubReluOp(TilePairOp):
    """A rectified difference: `lhs = lhs - rhs`, then `out = relu(lhs)`."""

    name = "pl.sub_relu"
    DTYPES: ClassVar = F16_F32


class FusedCastOp(ElementwiseOp, ABC):
    """Arithmetic that leaves its result in `lhs`, and then casts that to `out`.

    A cast to the same dtype copies.
    """

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)
    mode = prop_def(RoundModeAttr, default_value=RoundModeAttr(RoundMode.CAST_ROUND))

    def verify_(self) -> None:
        self.check_alike(self.lhs, self.rhs)
        check_cast(self, self.out, self.lhs, may_copy=True)


@irdl_op_definition
class AddReluCastOp(FusedCastOp):
    """A rectified sum and a cast: `lhs = relu(lhs + rhs)`, then `out = cast(lhs)`."""

    name = "pl.add_relu_cast"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class SubReluCastOp(FusedCastOp):
    """A rectified difference and a cast: `lhs = relu(lhs - rhs)`, then `out = cast(lhs)`."""

    name = "pl.sub_relu_cast"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class MulCastOp(FusedCastOp):
    """A product and a cast: `lhs = lhs * rhs`, then `out = cast(lhs)`."""

    name = "pl.mul_cast"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class MulAddDstOp(TilePairOp):
    """A multiply-accumulate, rounded twice: `out = lhs * rhs + out`.

    The product is left in `lhs`.
    """

    name = "pl.mul_add_dst"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class FusedMulAddOp(TilePairOp):
    """A multiply-add in place, rounded twice: `out = out * lhs + rhs`."""

    name = "pl.fused_mul_add"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class FusedMulAddReluOp(TilePairOp):
    """A rectified multiply-add in place, rounded twice: `out = relu(out * lhs + rhs)`."""

    name = "pl.fused_mul_add_relu"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class AddcOp(ElementwiseOp):
    """The sum of three tiles: `out = (a + b) + c`."""

    name = "pl.addc"
    DTYPES: ClassVar = (*X16, *X32, *FLOATS)

    out = operand_def(TileType)
    a = operand_def(TileType)
    b = operand_def(TileType)
    c = operand_def(TileType)


@irdl_op_definition
class AxpyOp(ElementwiseOp):
    """A scaled accumulation, rounded once: `out = alpha * src + out`.

    An FP16 `src` may have an FP32 `out`.
    """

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
    """The sum of two tiles whose valid shapes may differ."""

    name = "pl.partadd"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class PartMulOp(PartialOp):
    """The product of two tiles whose valid shapes may differ."""

    name = "pl.partmul"
    DTYPES: ClassVar = (*INTEGERS_TO_32_BITS, *FLOATS)


@irdl_op_definition
class PartMaxOp(PartialOp):
    """The maximum of two tiles whose valid shapes may differ. NaN wins."""

    name = "pl.partmax"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class PartMinOp(PartialOp):
    """The minimum of two tiles whose valid shapes may differ. NaN wins."""

    name = "pl.partmin"
    DTYPES: ClassVar = NUMBERS
