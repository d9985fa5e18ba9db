"""Integers as a kernel's author writes them: the rules in which the vendor's releases differ.

`scalars` has the arithmetic that all releases share, which is what an operation's own sums need.
The operators of the source text come through here. Without a pin they follow the newest release,
and mark the ops to which the older one may give another value.
"""

from dataclasses import replace
from typing import Any

from xdsl.dialects import arith
from xdsl.ir import BlockArgument, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.ambiguities import Ambiguity, toward_zero
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import INTEGERS, DataType
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.emission import emitter, in_simt_code
from pypto_mlir.frontend.values import Number, OlderType, Scalar
from pypto_mlir.releases import meanings
from pypto_mlir.releases.meanings import IntegerDivision, IntegerElement, IntegerMerge

ScalarType = tuple[DataType, OlderType | None]
"""The fields of a `Scalar`, less its SSA value."""

_CANNOT_OVERFLOW = ("&", "|", "^", "min", "max")


def _holds(outer: DataType, inner: DataType) -> bool:
    return outer.limits[0] <= inner.limits[0] and inner.limits[1] <= outer.limits[1]


def _keeps_own_dtype() -> bool:
    """In SIMT code an element does so under every release, since the builtins convert nothing."""
    meaning = portability.meaning_of(meanings.INTEGER_ELEMENT)
    return meaning is IntegerElement.OWN_DTYPE or in_simt_code()


def element(value: SSAValue, dtype: DataType) -> Scalar:
    """An element that was read from a tensor or a tile."""
    if not dtype.is_int() or dtype.width == 64:
        return Scalar(value, dtype)
    older = OlderType(dtype, is_element=True)
    if _keeps_own_dtype():
        return Scalar(value, dtype, older)
    wide = scalars.materialize(Scalar(value, dtype), DataType.INT64)
    return Scalar(wide, DataType.INT64, None if portability.is_pinned() else older)


def _older(value: Any) -> OlderType:
    return getattr(value, "older", None) or OlderType(scalars.dtype_of(value))


def _narrow_dtype(lhs: Any, rhs: Any) -> DataType | None:
    """The 32-bit dtype in which the older release combines an element with a scalar, if it does."""
    if not any(isinstance(v, Scalar) and v.older and v.older.is_element for v in (lhs, rhs)):
        return None
    dtype = scalars.promote(_older(lhs).dtype, _older(rhs).dtype)
    if not dtype.is_int() or dtype.width == 64:
        return None
    return dtype if dtype.width == 32 else DataType.INT32


def _operands(dtype: DataType | None, *values: Any) -> list[Any]:
    if dtype and _keeps_own_dtype():
        return [scalars.convert(value, dtype) for value in values]
    return list(values)


def _result(result: Any, dtype: DataType | None, is_same_in_32_bits: bool = False) -> Any:
    if not dtype or _keeps_own_dtype():
        return result
    if not is_same_in_32_bits:
        Ambiguity.INTEGER_ELEMENT.mark(result.ssa, dtype)
    if result.dtype is DataType.BOOL:
        return result
    return Scalar(result.ssa, result.dtype, OlderType(dtype, is_element=True))


def _all_fit(dtype: DataType | None, *values: Any) -> bool:
    return dtype is not None and all(_holds(dtype, _older(value).dtype) for value in values)


def binary(symbol: str, lhs: Any, rhs: Any) -> Number:
    dtype = None if symbol in ("/", "**") else _narrow_dtype(lhs, rhs)
    if (
        dtype
        and symbol in _CANNOT_OVERFLOW
        and in_simt_code()
        and _older(lhs).dtype is _older(rhs).dtype
    ):
        result: Any = scalars.binary(symbol, lhs, rhs)
        return replace(result, older=OlderType(result.dtype, is_element=True))
    result = scalars.binary(symbol, *_operands(dtype, lhs, rhs))
    if symbol in ("//", "%") and isinstance(result, Scalar) and result.dtype.is_signed():
        result = _rounded(result)
    return _result(result, dtype, symbol in _CANNOT_OVERFLOW and _all_fit(dtype, lhs, rhs))


def unary(symbol: str, value: Any) -> Number:
    dtype = None if symbol == "+" else _narrow_dtype(value, value)
    return _result(scalars.unary(symbol, *_operands(dtype, value)), dtype)


def compare(relation: str, lhs: Any, rhs: Any) -> bool | Scalar:
    dtype = _narrow_dtype(lhs, rhs)
    result = scalars.compare(relation, *_operands(dtype, lhs, rhs))
    return _result(result, dtype, _all_fit(dtype, lhs, rhs))


def _rounded(floored: Scalar) -> Scalar:
    """The result of a signed `//` or `%`, as the release rounds it."""
    op = floored.ssa.owner
    assert isinstance(op, pl.FloorDivOp | pl.ModOp)
    if all(_upper_bound(operand) is not None for operand in op.operands):
        return floored
    if portability.meaning_of(meanings.INTEGER_DIVISION) is IntegerDivision.TRUNCATED:
        return Scalar(toward_zero(emitter(), op), floored.dtype)
    if not portability.is_pinned():
        Ambiguity.INTEGER_DIVISION.mark(floored.ssa)
    return floored


def _upper_bound(value: SSAValue[Any], depth: int = 6) -> int | None:
    """The most that a signed integer can be, if a short look shows that it is not negative."""
    op: Any = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    highest = (1 << (value.type.bitwidth - 1)) - 1
    if (number := constant_int(value)) is not None:
        return number if number >= 0 else None
    if isinstance(op, pl.CoreIndexOp):
        return 1 << 16
    if isinstance(op, pl.DimOp) and isinstance(op.operands[0], BlockArgument):
        return 1 << 48  # No tensor is larger than the address space.
    if isinstance(op, pl.ConvertOp) and op.unsigned and op.dtype_of(op.source).is_int():
        bound = op.dtype_of(op.source).limits[1]
    elif depth and isinstance(op, pl.ForOp | arith.AddiOp | arith.MuliOp | pl.FloorDivOp):
        lhs, rhs = (_upper_bound(operand, depth - 1) for operand in op.operands[:2])
        if isinstance(op, pl.ForOp):
            return None if lhs is None else highest if rhs is None else rhs
        if lhs is None or rhs is None:
            return None
        bound = {arith.AddiOp: lhs + rhs, arith.MuliOp: lhs * rhs}.get(type(op), lhs)
    elif depth and isinstance(op, pl.ModOp):
        return _upper_bound(op.rhs, depth - 1)
    else:
        return None
    return bound if bound <= highest else None


def meet(first: ScalarType, second: ScalarType) -> ScalarType:
    """The type of a variable to which paths give these two."""
    dtypes = first[0], second[0]
    dtype = scalars.promote(*dtypes)
    if not all(found.is_int() for found in dtypes):
        return dtype, None
    if portability.meaning_of(meanings.INTEGER_MERGE) is IntegerMerge.LOSSLESS:
        dtype = next((d for d in INTEGERS if all(_holds(d, found) for found in dtypes)), dtype)
    types = [older or OlderType(own) for own, older in (first, second)]
    narrow = scalars.promote(types[0].dtype, types[1].dtype)
    is_element = any(found.is_element for found in types)
    if portability.is_pinned() or in_simt_code():
        return dtype, OlderType(dtype, is_element=True) if is_element else None
    if narrow is dtype:
        return dtype, None
    may_wrap = any(found.may_wrap or not _holds(narrow, found.dtype) for found in types)
    return dtype, OlderType(narrow, is_element, may_wrap)


def scalar(value: SSAValue, dtype: DataType, older: OlderType | None) -> Scalar:
    """A scalar of a type that may have come from `meet`, and then is read from a cell."""
    if older and older.may_wrap:
        Ambiguity.INTEGER_MERGE.mark(value, older.dtype)
        older = older._replace(may_wrap=False)
    return Scalar(value, dtype, older)
