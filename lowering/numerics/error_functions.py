"""The error function, its relatives and their inverses, on FP32 lanes. They call no library."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import f32

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import avx512, doubles
from pypto_mlir.lowering.numerics.elementary import bounded_expm1
from pypto_mlir.lowering.numerics.polynomials import at_most, mul_add, polynomial
from pypto_mlir.lowering.numerics.rounding import ROUNDER

_ERF_IS_ONE = 4.0
_PIECE, _PIECE_DEGREE = 17 / 64, 5
_ERF_SERIES = (
    -0.12837917,
    -0.6366194,
    -0.10277783,
    0.019153064,
    0.00016039664,
    -0.0016670281,
    0.00063283724,
    -0.00011764138,
    9.256278e-06,
)
"""The polynomial of `1 + ln(erfc(x)) / x` on [0, 4] that gives `erf` the least relative error."""
_ERFCX_SERIES = (
    0.1880631945959,
    0.1880631708667,
    0.1776163661395,
    0.1566994867617,
    0.1272761730084,
    0.09176242969205,
    0.05633100440115,
    0.03851191158113,
    -0.04488882060849,
    0.09615230074155,
    -0.1363082956305,
    0.07557336359606,
    -0.01485228557065,
)
"""The minimax polynomial of `erfcx(x) / t` in `t = 3 / (3 + x)`, to a relative 5e-10 for x >= 0."""
_HALF_ROOT_PI = math.sqrt(math.pi) / 2
_ERFINV_SERIES = [
    factor * _HALF_ROOT_PI ** (2 * k + 1)
    for k, factor in enumerate((1, 1 / 3, 7 / 30, 127 / 630, 4369 / 22680))
]
"""The Maclaurin series of `erfinv(p) / p`, in `p**2`."""
_ERFINV_SERIES_REACH = 0.15
_NEWTON_STEPS = 4


@cache
def _erf_pieces() -> list[list[int]]:
    """By power, the FP32 bits of the coefficients of `erf` around each multiple of `_PIECE`."""
    exact = np.vectorize(math.erf)

    def fit(function: Callable[..., Any], degree: int, start: float) -> Any:
        series = np.polynomial.Chebyshev.interpolate(function, degree, [start, _PIECE / 2])
        return series.convert(kind=np.polynomial.Polynomial).coef

    pieces = [[0, *fit(lambda t: exact(t) / t, _PIECE_DEGREE - 1, 0)]]
    for k in range(1, avx512.LANES):
        pieces.append(fit(lambda t, k=k: exact(k * _PIECE + t), _PIECE_DEGREE, -_PIECE / 2))
    return np.array(pieces, np.float32).T.view(np.uint32).tolist()


def _piecewise_erf(size: Val) -> Val:
    """Takes 60% of the time of a single formula, where a register holds a table of 16 entries."""
    if size.lanes is None:
        return _piecewise_erf(size.splat(avx512.LANES)).lane(0)
    rounded = mul_add(size, 1 / _PIECE, ROUNDER)
    coefficients = [avx512.look_up(row, rounded.bits()).view(f32) for row in _erf_pieces()]
    return polynomial(mul_add(rounded - ROUNDER, -_PIECE, size), coefficients)


@support()
def erf(cx: FunctionContext, x: Val) -> Val:
    size = at_most(x.intrinsic("fabs"), _ERF_IS_ONE)
    if cx.target.has_wide_vectors:
        return _piecewise_erf(size).intrinsic("copysign", x)
    # `-expm1(ln(erfc(x)))` is accurate both near 0 and near 1. Halves that are evaluated side by
    # side shorten the chain of dependent instructions, which sets the speed.
    square = size * size
    low, high = polynomial(size, _ERF_SERIES[:4]), polynomial(size, _ERF_SERIES[4:])
    logarithm = mul_add(size, mul_add(high, square * square, low), -size)
    return bounded_expm1(logarithm).intrinsic("copysign", x)


def _scaled_tail(x: Val) -> Val:
    """`erfcx(|x|)`, in FP64."""
    t = x.like(3) / (x.intrinsic("fabs") + 3)
    return t * polynomial(t, _ERFCX_SERIES)


def _erfc(x: Val) -> Val:
    tail = doubles.exp(-x * x) * _scaled_tail(x)
    return (x < 0).select(2 - tail, tail)


@support()
def erfc(cx: FunctionContext, x: Val) -> Val:
    return doubles.narrow(_erfc(doubles.widen(x)))


@support()
def normcdf(cx: FunctionContext, x: Val) -> Val:
    return doubles.narrow(_erfc(doubles.widen(x) * -math.sqrt(0.5)) * 0.5)


@support()
def erfcx(cx: FunctionContext, x: Val) -> Val:
    x = doubles.widen(x)
    tail = _scaled_tail(x)
    return doubles.narrow((x < 0).select(doubles.exp(x * x) * 2 - tail, tail))


@support(shared=True)
def _inverse(cx: FunctionContext, p: Val, tail: Val) -> Val:
    """`erfinv(p)` in FP64. `tail` is `1 - |p|`, with the bits that `p` has no room for."""
    target = doubles.log(tail)

    def improve(_: Val, x: Val) -> list[Val]:
        scaled = _scaled_tail(x)
        return [x + (doubles.log(scaled) - x * x - target) * scaled * _HALF_ROOT_PI]

    # Newton's method on `ln(erfc(x))`, which is concave, closes in on the root from above.
    (root,) = cx.for_(0, _NEWTON_STEPS, 1, improve, [(-target).intrinsic("sqrt")], plain=True)
    root = (tail > 0).select(root, tail.eq(0).select(root.like(math.inf), math.nan))
    is_central = p.intrinsic("fabs") < _ERFINV_SERIES_REACH
    return is_central.select(p * polynomial(p * p, _ERFINV_SERIES), root.intrinsic("copysign", p))


def _tail_of(q: Val) -> Val:
    return (q > 1).select(2 - q, q)


def erfinv(cx: FunctionContext, p: Val) -> Val:
    p = doubles.widen(p)
    return doubles.narrow(_inverse(cx, p, 1 - p.intrinsic("fabs")))


def erfcinv(cx: FunctionContext, q: Val) -> Val:
    q = doubles.widen(q)
    return doubles.narrow(_inverse(cx, 1 - q, _tail_of(q)))


def normcdfinv(cx: FunctionContext, p: Val) -> Val:
    q = doubles.widen(p) * 2
    return doubles.narrow(_inverse(cx, q - 1, _tail_of(q)) * math.sqrt(2))
