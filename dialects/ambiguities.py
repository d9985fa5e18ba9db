"""Marks on ops whose source text has another value in another of the vendor's releases.

    %rest = pl.mod %a, %b {ambiguous.integer_division} : i64

A mark is a discardable attribute, and does not change what the op means. The frontend leaves marks
when no release is pinned, and `check-portability` turns them into comparisons.
"""

from enum import Enum, auto
from functools import cache

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, Signedness, UnitAttr
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.dtypes import INTEGERS, DataType


@cache
def _type_with_sign(dtype: DataType) -> IntegerType:
    return IntegerType(dtype.width, Signedness.SIGNED if dtype.is_signed() else Signedness.UNSIGNED)


class Ambiguity(Enum):
    """Each member has the name of its row in the table of releases."""

    INTEGER_ELEMENT = auto()
    """On arithmetic or a comparison in 64 bits, which the other release does in the given dtype."""
    INTEGER_MERGE = auto()
    """On a `pl.get` of a variable that has the given dtype in the other release."""
    INTEGER_DIVISION = auto()
    """On a `pl.floordiv` or `pl.mod`, which the other release rounds toward zero."""
    TRUNCATE = auto()
    """On a `vf.truncate`, which the other release rounds to nearest even."""
    NARROW_SUM = auto()
    """On a `vf.reduce_sum` of 16-bit integers, which the other release wraps to 16 bits."""

    @property
    def attribute(self) -> str:
        return f"ambiguous.{self.name.lower()}"

    def mark(self, value: SSAValue, dtype: DataType | None = None) -> None:
        """Marks the op that makes `value`."""
        assert isinstance(value.owner, Operation)
        value.owner.attributes[self.attribute] = _type_with_sign(dtype) if dtype else UnitAttr()

    def dtype_on(self, op: Operation) -> DataType | None:
        """The dtype that the mark on `op` gives, if it gives one."""
        given = op.attributes.get(self.attribute)
        return next((dtype for dtype in INTEGERS if _type_with_sign(dtype) == given), None)


def toward_zero(builder: Builder, op: pl.FloorDivOp | pl.ModOp) -> SSAValue:
    """What a division of signed integers gives in C, built from what it gives in Python."""
    type_ = op.result.type
    zero, is_remainder = builder.constant(0, type_), isinstance(op, pl.ModOp)
    remainder = op.result if is_remainder else builder.value(pl.ModOp, op.lhs, op.rhs, to=type_)
    signs_differ = builder.compare("slt", builder.arith(arith.XOrIOp, op.lhs, op.rhs), zero)
    went_down = builder.arith(arith.AndIOp, signs_differ, builder.compare("ne", remainder, zero))
    excess = op.rhs if is_remainder else builder.constant(-1, type_)
    return builder.select(went_down, builder.arith(arith.SubiOp, op.result, excess), op.result)
