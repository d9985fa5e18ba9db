"""The Bessel functions of FP32 lanes that the C library lacks, or could take seconds over."""

import math
from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import f64, i64

from pypto_mlir.dialects import upstream
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import doubles, libm
from pypto_mlir.lowering.numerics.polynomials import at_least, at_most, polynomial

_MODIFIED_OVERFLOWS = 96.0
_MODIFIED_TERMS = 88
_LIBRARY_ORDERS = 1 << 15
"""The library takes a step for each order, and an inactive lane may hold any."""
_TURNING_WIDTH = 40
"""How many cube roots of the order the argument must be away from it for Debye's expansions."""


@support(shared=True)
def modified(cx: FunctionContext, x: Val, *, order: int) -> Val:
    """I of order 0 or 1, by its power series, in which nothing cancels."""
    half = doubles.widen(at_most(x.intrinsic("fabs"), _MODIFIED_OVERFLOWS)) * 0.5

    def add_term(step: Val, total: Val) -> list[Val]:
        k = (_MODIFIED_TERMS - step).cast(upstream.SIToFPOp, f64)
        return [total * (half * half * (k.like(1) / (k * (k + order)))) + 1]

    (total,) = cx.for_(0, _MODIFIED_TERMS, 1, add_term, [half.like(1)], plain=True)
    return doubles.narrow(total * half).intrinsic("copysign", x) if order else doubles.narrow(total)


def _debye_terms(order: Val, ratio: Val, square: Val) -> tuple[Val, Val]:
    """The even and the odd terms of Debye's series, up to the second, in `ratio` and its square."""
    even = square * polynomial(square, (81, -462, 385)) / (order * order * 1152) + 1
    return even, ratio * polynomial(square, (3, -5)) / (order * 24)


def _decaying(cx: FunctionContext, x: Val, order: Val) -> Val:
    """J, where `x` is well below the order."""
    s = ((order - x) * (order + x)).intrinsic("sqrt")
    ratio = order / s
    even, odd = _debye_terms(order, ratio, ratio * ratio)
    exponent = s - order * libm.call(cx, "atanh", at_most(s / order, 1))
    return libm.call(cx, "exp", exponent) / (s * math.tau).intrinsic("sqrt") * (even + odd)


def _oscillating(cx: FunctionContext, x: Val, order: Val, *, lag: float) -> Val:
    """J, or with a `lag` of a quarter turn Y, where `x` is well above the order."""
    s = ((x - order) * (x + order)).intrinsic("sqrt")
    ratio = order / s
    even, odd = _debye_terms(order, ratio, -ratio * ratio)
    # The phase is `x + shift`. That sum would lose the shift's bits, so it is never formed.
    shift = order * (libm.call(cx, "atan", ratio) - order / (x + s))
    shift -= (libm.call(cx, "fmod", order, order.like(4)) + 0.5) * (math.pi / 2) + lag
    cos_x, sin_x, cos, sin = (libm.call(cx, f, v) for v in (x, shift) for f in ("cos", "sin"))
    wave = (cos_x * cos - sin_x * sin) * even + (sin_x * cos + cos_x * sin) * odd
    return wave / (s * (math.pi / 2)).intrinsic("sqrt")


def _of_high_order(cx: FunctionContext, name: str, order: Val, x: Val) -> Val:
    """`jn` or `yn` for finite `x >= 0`, by Debye's expansions.

    They fail where `x` is near the order. There the recurrence leads over from orders at which
    they hold, in the direction in which it is stable.
    """
    n = order.cast(upstream.SIToFPOp, f64)
    width = libm.call(cx, "cbrt", n) * _TURNING_WIDTH

    def recur(expansion: Callable[[Val], Val], direction: int) -> list[Val]:
        steps = at_least(width + (n - x) * direction, 0).cast(upstream.FPToSIOp, i64)
        first = n - steps.cast(upstream.SIToFPOp, f64) * direction

        def step(_: Val, k: Val, previous: Val, current: Val) -> list[Val]:
            return [k + direction, current, k * 2 / x * current - previous]

        start = [first, expansion(first - direction), expansion(first)]
        return [cx.for_(0, steps, 1, step, start, plain=True)[2]]

    if name == "jn":
        return cx.if_(
            x > n + width,
            lambda: [_oscillating(cx, x, n, lag=0)],
            lambda: recur(partial(_decaying, cx, x), -1),
        )[0]
    return cx.if_(
        x < n - width,
        lambda: [x.like(-math.inf)],
        lambda: recur(partial(_oscillating, cx, x, lag=math.pi / 2), 1),
    )[0]


@support(shared=True)
def of_order(cx: FunctionContext, orders: Val, values: Val, *, name: str) -> Val:
    """`jn` or `yn`, as `name` says. A negative order gives NaN."""

    def one(order: Val, x: Val) -> Val:
        size = x.intrinsic("fabs")
        (result,) = cx.if_(
            (order > _LIBRARY_ORDERS) & (size < math.inf),
            lambda: [_of_high_order(cx, name, order, size)],
            lambda: [libm.call(cx, name, order.smax(0), size)],
        )
        if name == "jn":
            result = ((x.bits() < 0) & (order & 1).ne(0)).select(-result, result)
        return (order < 0 if name == "jn" else (order < 0) | (x < 0)).select(math.nan, result)

    return libm.each_lane(cx, one, orders, values)
