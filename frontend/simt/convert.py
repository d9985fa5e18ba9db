"""Changing the dtype of a thread's value."""

import math
from fractions import Fraction
from typing import Any

from xdsl.ir import Attribute

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import FLOATS, SCALAR_TYPES, X64, DataType, integer
from pypto_mlir.dialects.pl import RoundMode
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt.operands import operand, simt_operation
from pypto_mlir.frontend.values import Constant, Number, Scalar, to_host

__all__ = ["bitcast", "cast"]

_TO_WHOLE = {
    RoundMode.CAST_RINT: round,
    RoundMode.CAST_ROUND: lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2)),
    RoundMode.CAST_FLOOR: math.floor,
    RoundMode.CAST_CEIL: math.ceil,
    RoundMode.CAST_TRUNC: math.trunc,
}


@simt_operation()
def cast(
    value: Number, dtype: DataType, *, mode: RoundMode = RoundMode.CAST_NONE
) -> Scalar | Constant:
    """Converts a number to `dtype`. `cast(1, pl.DT_UINT32)` is a typed constant.

    Integers wrap into integers, and floats are clamped. With no mode a float is truncated to an
    integer, and a float result is the nearest. Most casts from or to FP16 and BF16 need a mode.
    """
    source = scalars.dtype_of(value)
    if mode in simt.CASTS.get((source, dtype), ()):
        if source is dtype or (source.is_int() and dtype.is_int()):
            return scalars.convert(value, dtype)
        folded = None if isinstance(value, Scalar) else _fold(value, source, dtype, mode)
        if folded is not None:
            return folded
    unsigned = (source if source.is_int() else dtype).is_unsigned()
    ssa = scalars.materialize(value, source)
    to = _scalar_type("cast", dtype)
    return Scalar(emitter().value(simt.CastOp, ssa, mode=mode, unsigned=unsigned, to=to), dtype)


def _fold(value: Any, source: DataType, target: DataType, mode: RoundMode) -> Constant | None:
    """The cast of a constant, unless it rounds to a float in a mode that `scalars` lacks."""
    number = to_host(scalars.convert(scalars.as_compiled([value])[0], source))
    rounding = simt.rounding_of(mode, target)
    if target.is_int():
        lowest, highest = target.limits
        clamped = 0 if math.isnan(number) else min(max(number, lowest), highest)
        return Constant(_TO_WHOLE[rounding](Fraction(clamped)), target)
    single = scalars.fold_conversion(number, DataType.FP32).value if source in X64 else number
    nearest = scalars.fold_conversion(single, target)
    return nearest if rounding is RoundMode.CAST_RINT or nearest.value == number else None


@simt_operation()
def bitcast(value: Number, dtype: DataType) -> Scalar:
    """The same bits as `dtype`: a float as an integer of its width, or the reverse."""
    source = scalars.dtype_of(value)
    if isinstance(value, int) and source.is_int() and dtype in FLOATS:
        source = integer(dtype.width, signed=value < 0)
    ssa = operand("bitcast", source, value=value).ssa
    return Scalar(emitter().value(simt.BitcastOp, ssa, to=_scalar_type("bitcast", dtype)), dtype)


def _scalar_type(name: str, dtype: DataType) -> Attribute:
    if dtype not in SCALAR_TYPES:
        raise InvalidType(f"pl.simt.{name} cannot give {dtype!r}, which has no scalars")
    return SCALAR_TYPES[dtype]
