"""Scalars: the ops of `arith` that have no undefined behaviour, and `pl`'s checked ops."""

import math
from functools import cache
from typing import Any

from xdsl.dialects import arith, llvm
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, VectorType, f32, i1, i64
from xdsl.ir import Attribute, Operation

from pypto_mlir.dialects import pl, upstream
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.nans import fenced
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.lowering.numerics import half_floats

_INTEGER_OPS = "addi subi muli andi ori xori minsi maxsi minui maxui cmpi extsi extui trunci"
_FLOAT_OPS = "addf subf mulf divf negf minimumf maximumf cmpf"
TOTAL_OPS = tuple(f"arith.{name}" for name in f"{_INTEGER_OPS} {_FLOAT_OPS}".split())
"""Upstream ops that are defined for every input, and so may stand in runnable IR."""


@cache
def _predicate(number: int) -> dict[str, Attribute]:
    return {"predicate": IntegerAttr(number, i64)}


@rules.on(*TOTAL_OPS)
def _copy_op(cx: FunctionContext, op: Operation, *operands: Val) -> Val:
    type_, dtype = op.operands[0].type, scalar_dtype(op.operands[0].type)
    if not (dtype or isinstance(type_, IndexType | VectorType)):
        raise NotSupported(f"'{op.name}' takes scalars, not {type_}")
    if operands[0].is_float != op.name.endswith("f") or dtype in (DataType.FP16, DataType.BF16):
        raise NotSupported(f"'{op.name}' cannot be run on {type_}; use pl.convert")
    # Overflow and fast-math flags are dropped: they would make some inputs poison.
    predicate: Any = op.properties.get("predicate")
    properties = None if predicate is None else _predicate(predicate.value.data)
    (result_type,) = part_types(op.results[0].type)
    return cx.value(type(op), operands, result_type, properties)


@rules.on(arith.ConstantOp)
def _constant(cx: FunctionContext, op: arith.ConstantOp) -> Val:
    dtype, (type_,) = scalar_dtype(op.result.type), part_types(op.result.type)
    if isinstance(op.value, IntegerAttr):
        return cx.constant(op.value.value.data, type_)
    if dtype and isinstance(op.value, FloatAttr):
        return half_floats.narrow(cx, cx.constant(op.value.value.data, f32), dtype)
    raise NotSupported(f"a constant of type {op.result.type} cannot be run")


@rules.on(pl.ConvertOp)
def _convert(cx: FunctionContext, op: pl.ConvertOp, value: Val) -> Val:
    source, target = op.dtype_of(op.source), op.dtype_of(op.result)
    if source.is_float():
        value = half_floats.widen(cx, value, source)
        value = fenced(value) if target.is_float() else value
    if target is DataType.BOOL:
        return value.ne(0)
    if not target.is_float():
        if source.is_float():
            wide = shaped(i64, value.lanes)
            signed = cx.intrinsic("fptosi.sat", [value], wide)
            if target is DataType.UINT64:
                return (value < 0).select(signed, cx.intrinsic("fptoui.sat", [value], wide))
            value = signed
        return value.resize(target.width, signed=source.is_signed())
    if not source.is_float():
        value = _integer_to_f32(cx, value, source.is_signed(), to_odd=target is DataType.BF16)
    return half_floats.narrow(cx, value, target)


def _integer_to_f32(cx: FunctionContext, value: Val, signed: bool, *, to_odd: bool) -> Val:
    """Converts an integer to FP32. Rounding `to_odd` lets a later narrowing round only once."""
    if to_odd:
        value = value.resize(64, signed=signed)
        magnitude = value.smax(-value) if signed else value
        leading = cx.intrinsic("ctlz", [magnitude, cx.constant(0, i1)], value.type)
        dropped = (value.like(1) << (41 - leading).smax(0)) - 1
        value = (value | ((value & dropped) + dropped)) & ~dropped
    return value.cast(upstream.SIToFPOp if signed else upstream.UIToFPOp, f32)


def float_divmod(lhs: Val, rhs: Val) -> tuple[Val, Val]:
    """Floor division and remainder as in CPython: the quotient comes from the exact remainder."""
    remainder = lhs.apply(llvm.FRemOp, rhs)
    quotient = (lhs - remainder) / rhs
    adjust = remainder.ne(0) & ((rhs < 0) ^ (remainder < 0))
    quotient = adjust.select(quotient - 1, quotient)
    floor = quotient.intrinsic("floor")
    floor = (quotient - floor > 0.5).select(floor + 1, floor)
    zero, plain = lhs.like(0), lhs / rhs
    floor = quotient.eq(0).select(zero.intrinsic("copysign", plain), floor)
    remainder = adjust.select(remainder + rhs, remainder)
    return rhs.eq(0).select(plain, floor), remainder.intrinsic("copysign", rhs)


@rules.on(pl.FloorDivOp, pl.ModOp)
def _divide(cx: FunctionContext, op: pl.CheckedBinaryOp, lhs: Val, rhs: Val) -> Val:
    wants_remainder = isinstance(op, pl.ModOp)
    if lhs.is_float:
        return float_divmod(lhs, rhs)[wants_remainder]
    cx.require(rhs.ne(0), "integer division by zero")
    return divide_integers(
        lhs, rhs, unsigned=op.unsigned is not None, wants_remainder=wants_remainder
    )


def divide_integers(lhs: Val, rhs: Val, *, unsigned: bool, wants_remainder: bool = False) -> Val:
    """The floored quotient, or the remainder, for a divisor that is not 0."""
    if unsigned:
        return lhs.apply(arith.RemUIOp if wants_remainder else arith.DivUIOp, rhs)
    if rhs.known and rhs.known > 0 and rhs.known.bit_count() == 1:
        return lhs & (rhs - 1) if wants_remainder else lhs >> (rhs.known.bit_length() - 1)
    # The most negative number divided by -1 traps on x86, so that divisor is taken apart.
    by_minus_one = rhs.eq(-1)
    divisor = by_minus_one.select(1, rhs)
    remainder = lhs.apply(arith.RemSIOp, divisor)
    adjust = remainder.ne(0) & ((remainder ^ rhs) < 0)
    if wants_remainder:
        return adjust.select(remainder + rhs, remainder)
    return by_minus_one.select(-lhs, lhs.apply(arith.DivSIOp, divisor) - adjust.resize(lhs.width))


def _float_power(op: pl.PowOp, base: Val, exponent: Val) -> Val:
    """LLVM replaces some powers with other ops when it optimises, and their last bits differ.

    So the usual ones are replaced here, and the rest hidden from it.
    """
    literal = op.rhs.owner.value if isinstance(op.rhs.owner, arith.ConstantOp) else None
    match literal.value.data if isinstance(literal, FloatAttr) else None:
        case 2:
            return base * base
        case -1:
            return base.like(1) / base
        case 0.5:
            return base.eq(-math.inf).select(math.inf, base.intrinsic("sqrt").intrinsic("fabs"))
        case _:
            return fenced(base).intrinsic("pow", fenced(exponent))


@rules.on(pl.PowOp)
def _power(cx: FunctionContext, op: pl.PowOp, base: Val, exponent: Val) -> Val:
    if base.is_float:
        return _float_power(op, base, exponent)
    if not op.unsigned:
        cx.require(
            exponent >= 0,
            "an integer has no power with the negative exponent {0}; make the base a float",
            exponent.resize(64, signed=True),
        )

    def square(result: Val, factor: Val, bits: Val) -> list[Val]:
        return [(bits & 1).ne(0).select(result * factor, result), factor * factor, bits.lshr(1)]

    return cx.while_(
        lambda *state: (state[2].ne(0), state), square, [base.like(1), base, exponent]
    )[0]


@rules.on(pl.LShiftOp, pl.RShiftOp)
def _shift(cx: FunctionContext, op: pl.CheckedBinaryOp, lhs: Val, rhs: Val) -> Val:
    cx.require(
        rhs.compare("ult", lhs.width),
        f"shift count {{0}} is out of range; a {lhs.width}-bit scalar takes 0 to {lhs.width - 1}",
        rhs.resize(64, signed=not op.unsigned),
    )
    count = rhs & (lhs.width - 1)
    if isinstance(op, pl.LShiftOp):
        return lhs << count
    return lhs.lshr(count) if op.unsigned else lhs >> count


@rules.on(pl.FloorOp, pl.CeilOp)
def _round(cx: FunctionContext, op: pl.RoundingOp, value: Val) -> Val:
    return value.intrinsic("floor" if isinstance(op, pl.FloorOp) else "ceil")


@rules.on(pl.CheckIndexOp)
def _check_index(cx: FunctionContext, op: pl.CheckIndexOp, index: Val, length: Val) -> None:
    cx.require(
        index.compare("ult", length), "index {0} is out of range for {1} items", index, length
    )
