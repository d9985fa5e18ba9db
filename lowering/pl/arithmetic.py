"""Elementwise arithmetic on tiles."""

import operator
from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics import lanes, transcendental
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes
from pypto_mlir.lowering.pl.elementwise import Counter, Loop, map_elements, single_loop
from pypto_mlir.lowering.pl.scalar import float_divmod
from pypto_mlir.lowering.pl.tiles import valid_shape


def _divide(of: Lanes, lhs: Val, rhs: Val) -> Val:
    quotient = transcendental.divide(of, lhs, rhs)
    return rhs.eq(0).select(0, quotient) if of.dtype.is_int() else quotient


def _reciprocal(of: Lanes, value: Val) -> Val:
    if of.dtype.is_int():
        return _divide(of, value.like(1), value)
    return lanes.numeric(lambda real: real.like(1) / real)(of, value)


def _remainder(of: Lanes, lhs: Val, rhs: Val) -> Val:
    if of.dtype.is_float():
        return of.stored(float_divmod(of.numeric(lhs), of.numeric(rhs))[1])
    rest = rhs.eq(0).select(0, lhs - transcendental.divide(of, lhs, rhs) * rhs)
    if of.dtype.is_unsigned():
        return rest
    return (rest.ne(0) & ((rest ^ rhs) < 0)).select(rest + rhs, rest)


def _shift_left(of: Lanes, value: Val, count: Val) -> Val:
    return count.compare("ult", value.width).select(lanes.shift_left(of, value, count), 0)


def _shift_right(of: Lanes, value: Val, count: Val) -> Val:
    beyond = value >> (value.width - 1) if of.dtype.is_signed() else 0
    return count.compare("ult", value.width).select(lanes.shift_right(of, value, count), beyond)


def unchanged(of: Lanes, value: Val) -> Val:
    return value


_ARITHMETIC: dict[type[pl.ElementwiseOp], LaneFunction] = {
    pl.AddOp: lanes.add,
    pl.SubOp: lanes.subtract,
    pl.MulOp: lanes.multiply,
    pl.DivOp: _divide,
    pl.RemOp: _remainder,
    pl.MaximumOp: lanes.maximum,
    pl.MinimumOp: lanes.minimum,
    pl.ExpOp: transcendental.exp,
    pl.LogOp: transcendental.log,
    pl.SqrtOp: transcendental.sqrt,
    pl.RsqrtOp: lanes.numeric(lambda value: value.like(1) / value.intrinsic("sqrt")),
    pl.RecipOp: _reciprocal,
}
_FUNCTIONS: dict[type[pl.ElementwiseOp], LaneFunction] = {
    **{cls: lanes.canonical(function) for cls, function in _ARITHMETIC.items()},
    pl.AndOp: lanes.bitwise(operator.and_),
    pl.OrOp: lanes.bitwise(operator.or_),
    pl.XorOp: lanes.bitwise(operator.xor),
    pl.NotOp: lanes.bitwise(operator.invert),
    pl.ShlOp: _shift_left,
    pl.ShrOp: _shift_right,
    pl.NegOp: lanes.negate,
    pl.AbsOp: lanes.absolute,
    pl.ReluOp: lanes.relu,
    pl.ExpandsOp: unchanged,
}
BODIES = {cls: LoopBody(cls.name, function) for cls, function in _FUNCTIONS.items()}


@single_loop(*BODIES)
def _elementwise(cx: FunctionContext, op: pl.ElementwiseOp) -> Loop:
    return Loop.of(BODIES[type(op)], valid_shape(cx, op.target), op.target, *op.sources)


@rules.on(pl.FillIndexOp)
def _fill_index(cx: FunctionContext, op: pl.FillIndexOp, _: Any, start: Val) -> None:
    rows, columns = valid_shape(cx, op.out)
    map_elements(cx, LoopBody(op.name, unchanged), [rows.smin(1), columns], op.out, Counter(start))
