"""The error function, its relatives and their inverses, on FP32 lanes. They call no library."""

import math

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import doubles
from pypto_mlir.lowering.numerics.elementary import bounded_expm1
from pypto_mlir.lowering.numerics.polynomials import at_most, mul_add, polynomial

_ERF_IS_ONE = 4.0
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


@support()
def erf(cx: FunctionContext, x: Val) -> Val:
    """`-expm1(ln(erfc(x)))`: one formula that is accurate both near 0 and near 1."""
    size = at_most(x.intrinsic("fabs"), _ERF_IS_ONE)
    logarithm = mul_add(size, polynomial(size, _ERF_SERIES), -size)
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
