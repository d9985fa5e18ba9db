"""Scalar arithmetic: promotion, constant folding, and the ops for the rest."""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.errors import InvalidType, InvalidVal, OutOfRange
from pypto_mlir.frontend import float_constants
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.register_advice import FOR_CONDITIONS
from pypto_mlir.frontend.values import (
    Constant,
    Dynamic,
    Number,
    Range,
    RegisterValue,
    Scalar,
    describe,
    on_host,
    to_host,
)

_MAX_FOLDED_BITS = 4096
"""The widest integer to fold: far above 64 bits, and far below what takes Python long."""


def dtype_of(value: Any) -> DataType:
    """A scalar's dtype. Literals are BOOL, INT64 (UINT64 from 2**63) and FP32."""
    match value:
        case Scalar() | Constant():
            return value.dtype
        case bool():
            return DataType.BOOL
        case float():
            return DataType.FP32
        case int() if -(1 << 63) <= value < (1 << 64):
            return DataType.INT64 if value < (1 << 63) else DataType.UINT64
        case int():
            raise OutOfRange(f"{describe(value)} is out of range: integers have 64 bits")
    check_not_host_data(value)
    raise InvalidType(f"expected a scalar, but got {describe(value)}")


def check_not_host_data(value: Any) -> None:
    if isinstance(value, dict | set | str):
        raise InvalidType(f"Unsupported closure variable type: {type(value).__name__}")


def check_has_scalars(dtype: DataType) -> None:
    """Refuses to read or write an element of this dtype, if no scalar can hold one."""
    if dtype not in SCALAR_TYPES:
        raise InvalidType(f"{dtype!r} is a storage type, whose elements cannot be scalars")


def promote(lhs: DataType, rhs: DataType) -> DataType:
    """The common type to which two scalars are promoted."""
    if lhs is rhs:
        return lhs
    if lhs.is_float() and rhs.is_float():
        return rhs if rhs.width > lhs.width else lhs
    if lhs.is_float() or rhs.is_float():
        return DataType.FP32
    lhs, rhs = (DataType.INT64 if dtype is DataType.BOOL else dtype for dtype in (lhs, rhs))
    return rhs if rhs.width > lhs.width else lhs


def _round(value: int | float, dtype: DataType) -> float:
    """The nearest FP16, BF16 or FP32 value. A float becomes FP32 before anything narrower."""
    if isinstance(value, int):
        # Round to the target's precision first, exactly; the steps below then change nothing.
        dropped = max(abs(value).bit_length() - (8 if dtype is DataType.BF16 else 24), 0)
        quotient, rest = divmod(value, 1 << dropped)
        unit, is_odd = 1 << dropped, quotient % 2 == 1
        if 2 * rest > unit or (2 * rest == unit and is_odd):
            quotient += 1
        value = float(quotient << dropped)
    with np.errstate(over="ignore"):
        single = np.float32(value)
        if dtype is DataType.FP16:
            return float(single.astype(np.float16))
    if dtype is DataType.FP32 or math.isnan(single):
        return float(single)
    bits = int(single.view(np.uint32))
    return struct.unpack(
        "<f", struct.pack("<I", (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000)
    )[0]


def fold_conversion(value: int | float, dtype: DataType) -> Constant:
    """Converts a number at compile time, exactly as `pl.convert` does at run time."""
    if dtype is DataType.BOOL:
        return Constant(bool(value), dtype)
    if dtype.is_float():
        return Constant(_round(value, dtype), dtype)
    if isinstance(value, float):
        highest = (DataType.UINT64 if dtype is DataType.UINT64 else DataType.INT64).limits[1]
        value = 0 if math.isnan(value) else int(min(max(value, -(1 << 63)), highest))
    return Constant(dtype.wrap(value), dtype)


def convert(value: Any, dtype: DataType) -> Scalar | Constant:
    """Converts a scalar to a dtype as C does. A constant stays constant."""
    source = dtype_of(value)
    if dtype not in SCALAR_TYPES:
        raise InvalidType(f"{dtype!r} is a storage type, and has no scalars")
    if not isinstance(value, Scalar):
        return fold_conversion(to_host(value), dtype)
    if SCALAR_TYPES[source] == SCALAR_TYPES[dtype]:
        return Scalar(value.ssa, dtype)
    unsigned = (dtype if source.is_float() else source).is_unsigned()
    result = emitter().value(pl.ConvertOp, value.ssa, unsigned=unsigned, to=SCALAR_TYPES[dtype])
    return Scalar(result, dtype)


def as_compiled(values: Sequence[Any]) -> list[Any]:
    """Scalars as they enter the IR: float constants get the value that the release gives them."""
    result = list(values)
    places: dict[DataType | None, list[int]] = {}
    for place, value in enumerate(values):
        if isinstance(to_host(value), float):
            places.setdefault(getattr(value, "dtype", None), []).append(place)
    for dtype, chosen in places.items():
        narrow = partial(_round, dtype=dtype) if dtype else float
        numbers = float_constants.as_compiled((to_host(values[k]) for k in chosen), narrow)
        for place, number in zip(chosen, numbers, strict=True):
            result[place] = Constant(number, dtype) if dtype else number
    return result


def materialize(value: Any, dtype: DataType, *, exactly: bool = False) -> SSAValue:
    """The SSA value of a scalar, converted to `dtype`. With `exactly`, no release rounds it."""
    converted = convert(value if exactly else as_compiled([value])[0], dtype)
    if isinstance(converted, Scalar):
        return converted.ssa
    if not dtype.is_float():
        return emitter().constant(converted.value, SCALAR_TYPES[dtype])
    single = Scalar(emitter().constant(converted.value, f32), DataType.FP32)
    return materialize(single, dtype)


def check_fits(value: Any, dtype: DataType) -> None:
    """Refuses a constant that an integer dtype cannot hold."""
    number = to_host(value)
    if isinstance(value, Scalar) or dtype_of(value) is dtype or dtype.is_float():
        return
    if isinstance(number, float) and not number.is_integer():
        raise InvalidVal(f"the constant {number} is not a whole number, as {dtype!r} needs")
    lowest, highest = dtype.limits
    if not lowest <= number <= highest:
        raise OutOfRange(
            f"the constant {number} is out of range for {dtype!r}, [{lowest}, {highest}]"
        )


def tile_scalar(value: Any, dtype: DataType) -> SSAValue:
    """A scalar that is converted to an element of a tile op. Only an integer constant must fit."""
    return materialize(value, dtype) if dtype_of(value).is_float() else lane_scalar(value, dtype)


def lane_scalar(value: Any, dtype: DataType) -> SSAValue:
    """A scalar operand of an op on registers of `dtype`."""
    if dtype in SCALAR_TYPES:
        check_fits(value, dtype)
    return materialize(value, dtype)


def index(value: Any, role: str) -> SSAValue:
    """An integer scalar as `i64`."""
    if not isinstance(value, Number) or not dtype_of(value).is_int():
        raise InvalidType(f"{role} must be an integer scalar, but got {describe(value)}")
    if isinstance(value, Scalar) and value.dtype is DataType.UINT64:
        # From 2**63 it would turn negative; keep it large instead.
        value = binary("min", value, DataType.INT64.limits[1])
    elif not isinstance(value, Scalar) and to_host(value) >= (1 << 63):
        raise OutOfRange(f"{role} is {to_host(value)}, which is out of range for a 64-bit integer")
    return materialize(value, DataType.INT64)


def indices(values: Any, role: str) -> list[SSAValue]:
    if not isinstance(values, tuple):
        raise InvalidType(f"{role} must be a list of integers, but got {describe(values)}")
    return [index(value, f"each of {role}") for value in values]


def range_bounds(value: Range) -> list[SSAValue]:
    roles = (f"the {role} of pl.range" for role in ("start", "stop", "step"))
    return list(map(index, value.bounds, roles))


def truth(value: Any) -> bool | Scalar:
    """A condition: Python's truth for a compile-time value, `!= 0` for a scalar."""
    if isinstance(value, Scalar):
        return Scalar(materialize(value, DataType.BOOL), DataType.BOOL)
    if isinstance(value, Dynamic):
        advice = FOR_CONDITIONS if isinstance(value, RegisterValue) else ""
        raise InvalidType(f"a condition must be a scalar, but got {describe(value)}{advice}")
    return on_host(bool, value)


class _Operator(NamedTuple):
    fold: Callable[[Any, Any], Any]
    signed: type[Operation] | None
    floating: type[Operation] | None = None
    unsigned: type[Operation] | None = None


def _extreme(pick: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    def fold(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return pick(lhs, rhs)
        if math.isnan(lhs) or math.isnan(rhs):
            return math.nan
        return float(pick(lhs, rhs, key=lambda value: (value, math.copysign(1, value))))

    return fold


def _fold_power(base: Any, exponent: Any) -> float:
    power = float(base) ** exponent
    return power if isinstance(power, float) else math.nan


_OPERATORS = {
    "+": _Operator(operator.add, arith.AddiOp, arith.AddfOp),
    "-": _Operator(operator.sub, arith.SubiOp, arith.SubfOp),
    "*": _Operator(operator.mul, arith.MuliOp, arith.MulfOp),
    "/": _Operator(operator.truediv, None, arith.DivfOp),
    "//": _Operator(operator.floordiv, pl.FloorDivOp, pl.FloorDivOp),
    "%": _Operator(operator.mod, pl.ModOp, pl.ModOp),
    "**": _Operator(_fold_power, pl.PowOp, pl.PowOp),
    "&": _Operator(operator.and_, arith.AndIOp),
    "|": _Operator(operator.or_, arith.OrIOp),
    "^": _Operator(operator.xor, arith.XOrIOp),
    "<<": _Operator(operator.lshift, pl.LShiftOp),
    ">>": _Operator(operator.rshift, pl.RShiftOp),
    "min": _Operator(_extreme(min), arith.MinSIOp, arith.MinimumfOp, arith.MinUIOp),
    "max": _Operator(_extreme(max), arith.MaxSIOp, arith.MaximumfOp, arith.MaxUIOp),
}


def _is_literal(value: Any) -> bool:
    return isinstance(value, int | float)


def is_float(value: Any) -> bool:
    """Whether a scalar is a float. Unlike `dtype_of`, it takes an integer of any size."""
    return not isinstance(value, int) and dtype_of(value).is_float()


def operand_dtype(lhs: Any, rhs: Any) -> DataType:
    """The type in which an operator combines two scalars."""
    dtype = promote(dtype_of(lhs), dtype_of(rhs))
    return DataType.INT64 if dtype is DataType.BOOL else dtype


def _working(dtype: DataType) -> DataType:
    """16-bit floats are computed in FP32, which is wide enough to round only once."""
    return DataType.FP32 if dtype.is_float() else dtype


def _operand(value: Any, dtype: DataType) -> SSAValue:
    return materialize(
        value if dtype is _working(dtype) else convert(value, dtype), _working(dtype)
    )


def _fold(symbol: str, lhs: Any, rhs: Any, width: int) -> Any:
    """Folds a binary operator, or gives None where Python would raise, so that the run faults."""
    if symbol in ("<<", ">>") and not 0 <= rhs < width:
        return None
    try:
        return _OPERATORS[symbol].fold(+lhs, +rhs)
    except ArithmeticError:
        return None


def binary(symbol: str, lhs: Any, rhs: Any) -> Number:
    if symbol == "**" and (power := _simple_power(lhs, rhs)) is not None:
        return power
    ops = _OPERATORS[symbol]
    if not ops.floating and (is_float(lhs) or is_float(rhs)):
        raise InvalidType(f"'{symbol}' takes integers, but got {describe(lhs)} and {describe(rhs)}")
    if _is_literal(lhs) and _is_literal(rhs):
        folded = _fold(symbol, lhs, rhs, _MAX_FOLDED_BITS)
        if isinstance(folded, float) or (
            folded is not None and folded.bit_length() <= _MAX_FOLDED_BITS
        ):
            return folded
    dtype = operand_dtype(lhs, rhs)
    if not ops.signed and not dtype.is_float():
        dtype = DataType.FP32
    if not isinstance(lhs, Scalar) and not isinstance(rhs, Scalar):
        left, right = (to_host(convert(value, dtype)) for value in (lhs, rhs))
        folded = _fold(symbol, left, right, dtype.width)
        if folded is not None:
            return fold_conversion(folded, dtype)
    operands = _operand(lhs, dtype), _operand(rhs, dtype)
    if dtype.is_float():
        cls = ops.floating
    else:
        cls = ops.unsigned if dtype.is_unsigned() and ops.unsigned else ops.signed
    assert cls is not None
    if issubclass(cls, Op):
        result = emitter().value(cls, *operands, unsigned=dtype.is_unsigned(), to=operands[0].type)
    else:
        result = emitter().arith(cls, *operands)
    return convert(Scalar(result, _working(dtype)), dtype)


def _simple_power(base: Any, exponent: Any) -> Number | None:
    """A power that folds, or is a few multiplications. The others need an op."""
    exponent = to_host(exponent)
    if _is_literal(base) and _is_literal(exponent):
        if isinstance(base, int) and (abs(base).bit_length() - 1) * exponent > _MAX_FOLDED_BITS:
            raise OutOfRange("this power is out of range: integers have 64 bits")
        try:
            return base**exponent if isinstance(base**exponent, int | float) else math.nan
        except ArithmeticError as error:
            raise InvalidVal(f"this power cannot be computed: {error}") from None
    if not isinstance(exponent, int):
        return None
    if exponent < 0:  # As in Python, the result is a float.
        return binary("**", base, convert(exponent, dtype_of(base if is_float(base) else 0.0)))
    if exponent.bit_length() > _MAX_FOLDED_BITS:
        raise OutOfRange("this exponent is out of range: integers have 64 bits")
    result: Number = convert(1, operand_dtype(base, base))
    for bit in f"{exponent:b}":
        result = binary("*", result, result)
        result = binary("*", result, base) if bit == "1" else result
    return result


def unary(symbol: str, value: Any) -> Number:
    if symbol == "~":
        if isinstance(value, int):
            return ~int(value)
        return binary("^", value, convert(-1, operand_dtype(value, value)))
    if _is_literal(value):
        return -value if symbol == "-" else value
    dtype = operand_dtype(value, value)
    if symbol == "+":
        return value
    return binary("-", convert(-0.0 if dtype.is_float() else 0, dtype), value)


def negate(value: Any) -> bool | Scalar:
    condition = truth(value)
    if isinstance(condition, bool):
        return not condition
    return Scalar(emitter().negate(condition.ssa), DataType.BOOL)


def compare(relation: str, lhs: Any, rhs: Any) -> bool | Scalar:
    """Compares two scalars by the relation `eq`, `ne`, `lt`, `le`, `gt` or `ge`."""
    if _is_literal(lhs) and _is_literal(rhs):
        return getattr(operator, relation)(lhs, rhs)
    dtype = operand_dtype(lhs, rhs)
    if not isinstance(lhs, Scalar) and not isinstance(rhs, Scalar):
        return getattr(operator, relation)(*(to_host(convert(v, dtype)) for v in (lhs, rhs)))
    if dtype.is_float():
        prefix = "u" if relation == "ne" else "o"
    elif relation in ("eq", "ne"):
        prefix = ""
    else:
        prefix = "s" if dtype.is_signed() else "u"
    result = emitter().compare(prefix + relation, _operand(lhs, dtype), _operand(rhs, dtype))
    return Scalar(result, DataType.BOOL)
