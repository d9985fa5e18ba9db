"""Elementwise arithmetic on tiles."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    traits_def,
)

from pypto_mlir.dialects.dtypes import (
    F16_F32,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SCALAR_TYPES,
    X8,
    X16,
    X32,
    X64,
    DataType,
    DTypes,
)
from pypto_mlir.dialects.pl.memory import check_plain_vec_tile
from pypto_mlir.dialects.pl.pipes import PipedOp
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import MemorySpace, TileType
from pypto_mlir.dialects.placement import Core, InKernel
from pypto_mlir.errors import InvalidShape, InvalidTile, InvalidType

MULTIPLIABLE: DTypes = (*X16, *X32, *X64, *FLOATS)
RECTIFIABLE: DTypes = (DataType.INT32, *F16_F32)
INTEGERS_TO_32_BITS: DTypes = (*X8, *X16, *X32)


class ElementwiseOp(PipedOp, ABC):
    """Computes each element in the valid region of `out` from the same element of the sources.

    Tiles are ND or DN in any mix, and each is addressed with its own pitch. All sources are read
    before `out` is written, however they overlap. Integers wrap, and floats round to nearest even
    after every step, whatever CTRL holds. No value faults; leaving on-chip memory does.
    """

    FOLLOWS_DEFERRED_COPIES: ClassVar = True
    CORE: ClassVar = Core.VECTOR
    traits = traits_def(InKernel())

    def verify_(self) -> None:
        self.check_alike(*self.operands)

    def check_tile(self, role: str, value: SSAValue, *allowed: DataType) -> None:
        """Checks a tile whose dtype does not follow that of the others."""
        tile = tile_type_of(value)
        check_plain_vec_tile(self, tile)
        if tile.dtype not in allowed:
            self.reject(
                f"needs {' or '.join(dtype.keyword for dtype in allowed)} for '{role}', "
                f"but got {tile.dtype.keyword}",
                InvalidType,
            )

    def check_alike(self, *operands: SSAValue) -> None:
        """Checks that tiles and scalars share one of `DTYPES`. The first is a tile."""
        dtype = tile_type_of(operands[0]).dtype
        self.check_dtype(dtype)
        for operand in operands:
            if not isinstance(tile := operand.type, TileType):
                self.check_type("scalar", operand, SCALAR_TYPES[dtype])
                continue
            check_plain_vec_tile(self, tile)
            if tile.dtype is not dtype:
                self.reject(
                    f"needs tiles of one dtype, but got {dtype.keyword} and "
                    f"{tile.dtype.keyword}; cast one of them",
                    InvalidType,
                )

    def check_tmp(self, tmp: SSAValue) -> None:
        if (space := tile_type_of(tmp).space) is not MemorySpace.Vec:
            self.reject(f"needs a Vec tile for 'tmp', but got a {space.name} tile", InvalidTile)

    @property
    def target(self) -> SSAValue:
        """The tile `out`, which is every member's first operand."""
        return self.operands[0]

    @property
    def sources(self) -> Sequence[SSAValue]:
        """The operands after `out`, without a `tmp` tile that the device leaves alone."""
        return self.operands[1:]


class TileUnaryOp(ElementwiseOp, ABC):
    """An elementwise op on one tile: `out = op(src)`."""

    out = operand_def(TileType)
    src = operand_def(TileType)


class TileBinaryOp(ElementwiseOp, ABC):
    """An elementwise op on a tile and a tile or a scalar: `out = lhs op rhs`."""

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def()


class TilePairOp(ElementwiseOp, ABC):
    """An elementwise op whose sources, `lhs` and `rhs`, are both tiles."""

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def(TileType)


@irdl_op_definition
class AddOp(TileBinaryOp):
    """The elementwise sum `lhs + rhs`.

    ```mlir
    pl.add %out, %lhs, %rhs
    ```
    """

    name = "pl.add"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class SubOp(TileBinaryOp):
    """The elementwise difference `lhs - rhs`."""

    name = "pl.sub"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class MulOp(TileBinaryOp):
    """The elementwise product `lhs * rhs`."""

    name = "pl.mul"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class DivOp(TileBinaryOp):
    """The elementwise quotient `lhs / rhs`.

    Integers truncate toward zero, and give 0 for a divisor of zero.
    """

    name = "pl.div"
    DTYPES: ClassVar = (*X16, *X32, *X64, *F16_F32)


@irdl_op_definition
class RemOp(TileBinaryOp):
    """The elementwise remainder of `lhs / rhs`, which has the sign of `rhs`, as in Python.

    A divisor of zero gives 0 for integers, and NaN for floats.
    """

    name = "pl.rem"
    DTYPES: ClassVar = DivOp.DTYPES


@irdl_op_definition
class MaximumOp(TileBinaryOp):
    """The elementwise maximum of `lhs` and `rhs`. NaN wins, and +0 is above -0."""

    name = "pl.maximum"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class MinimumOp(TileBinaryOp):
    """The elementwise minimum of `lhs` and `rhs`. NaN wins, and -0 is below +0."""

    name = "pl.minimum"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class AndOp(TileBinaryOp):
    """The bitwise and of `lhs` and `rhs`."""

    name = "pl.and"
    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class OrOp(TileBinaryOp):
    """The bitwise or of `lhs` and `rhs`."""

    name = "pl.or"
    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class XorOp(ElementwiseOp):
    """The bitwise exclusive or of `lhs` and `rhs`, a tile or a scalar. `tmp` is not touched."""

    name = "pl.xor"
    DTYPES: ClassVar = INTEGERS

    out = operand_def(TileType)
    lhs = operand_def(TileType)
    rhs = operand_def()
    tmp = operand_def(TileType)

    def verify_(self) -> None:
        self.check_alike(self.out, self.lhs, self.rhs)
        self.check_tmp(self.tmp)

    @property
    def sources(self) -> Sequence[SSAValue]:
        return self.operands[1:-1]


@irdl_op_definition
class NotOp(TileUnaryOp):
    """The bitwise complement of each element."""

    name = "pl.not"
    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class ShlOp(TileBinaryOp):
    """Shifts `lhs` left by `rhs` bits. A count outside `[0, width)` gives 0."""

    name = "pl.shl"
    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class ShrOp(TileBinaryOp):
    """Shifts `lhs` right by `rhs` bits, arithmetically if it is signed.

    A count outside `[0, width)` gives 0, or -1 for a negative value.
    """

    name = "pl.shr"
    DTYPES: ClassVar = INTEGERS


@irdl_op_definition
class NegOp(TileUnaryOp):
    """The elementwise negation `-src`."""

    name = "pl.neg"
    DTYPES: ClassVar = MULTIPLIABLE


@irdl_op_definition
class AbsOp(TileUnaryOp):
    """The absolute value of each element. The lowest integer stays as it is."""

    name = "pl.abs"
    DTYPES: ClassVar = (DataType.INT8, DataType.INT16, DataType.INT32, *F16_F32)


@irdl_op_definition
class ReluOp(TileUnaryOp):
    """The elementwise maximum of `src` and zero. NaN stays NaN."""

    name = "pl.relu"
    DTYPES: ClassVar = RECTIFIABLE


@irdl_op_definition
class ExpOp(TileUnaryOp):
    """The exponential of each element, within 2 ulp."""

    name = "pl.exp"
    DTYPES: ClassVar = F16_F32


@irdl_op_definition
class LogOp(TileUnaryOp):
    """The natural logarithm of each element, within 2 ulp."""

    name = "pl.log"
    DTYPES: ClassVar = F16_F32


@irdl_op_definition
class SqrtOp(TileUnaryOp):
    """The square root of each element."""

    name = "pl.sqrt"
    DTYPES: ClassVar = F16_F32


@irdl_op_definition
class RsqrtOp(TileUnaryOp):
    """The reciprocal square root `1 / sqrt(src)`, with both steps in FP32."""

    name = "pl.rsqrt"
    DTYPES: ClassVar = F16_F32


@irdl_op_definition
class RecipOp(TileUnaryOp):
    """The reciprocal `1 / src` of each element, as `pl.div` computes it."""

    name = "pl.recip"
    DTYPES: ClassVar = (DataType.INT16, DataType.INT32, *F16_F32)


class TileFillOp(ElementwiseOp, ABC):
    """Fills the valid region of a tile from one scalar."""

    out = operand_def(TileType)
    scalar = operand_def()

    def verify_(self) -> None:
        self.check_alike(self.out)
        self.check_type("scalar", self.scalar, SCALAR_TYPES[tile_type_of(self.out).dtype])


@irdl_op_definition
class ExpandsOp(TileFillOp):
    """Sets every valid element to `scalar`."""

    name = "pl.expands"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class FillIndexOp(TileFillOp):
    """Sets column `j` of a one-row tile to `scalar + j`."""

    name = "pl.fill_index"
    DTYPES: ClassVar = (*X16, *X32)

    def verify_(self) -> None:
        super().verify_()
        if (rows := tile_type_of(self.out).shape[0]) != 1:
            self.reject(f"needs a tile of one row, but got {rows} rows", InvalidShape)
