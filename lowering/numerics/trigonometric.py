"""Sines, cosines and tangents of FP32 lanes, in radians or in half turns. `name` says which."""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import f64

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import doubles, libm
from pypto_mlir.lowering.numerics.bitmasks import any_lane
from pypto_mlir.lowering.numerics.polynomials import mul_add, polynomial, split

_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
_HUGE = 2.0**22
"""Below this, a multiple of `_PI_HEAD` is exact."""
_PI_HEAD, _PI_REST = split(math.pi, 30)
_PI_REST += math.sin(math.pi)  # What FP64's own pi lacks.
_ALL_EVEN = 2.0**24


def _evaluate(name: str, turns: Val, angle_from: Callable[[Val], Val]) -> Val:
    """The function at `turns` half turns. `angle_from(n)` gives the radians beyond `n` of them."""

    def sine(phase: float) -> Val:
        rounded = (turns + phase if phase else turns) + doubles.ROUNDER
        whole = rounded - doubles.ROUNDER
        r = angle_from(whole - phase if phase else whole)
        # Adding zero makes an exact zero positive.
        return ((r * polynomial(r * r, _SINE_SERIES)).bits() ^ (rounded.bits() << 63)).view(f64) + 0

    if name == "tan":
        return doubles.narrow(sine(0) / sine(0.5) + 0)
    return doubles.narrow(sine(0.5 if name == "cos" else 0))


def _with_parity(name: str, result: Val, x: Val) -> Val:
    """The function of `x`, from that of `|x|`."""
    return result if name == "cos" else (result.bits() ^ (x.bits() & (1 << 31))).bitcast(x.type)


@support()
def of_radians(cx: FunctionContext, x: Val, *, name: str) -> Val:
    size = x.intrinsic("fabs")
    wide = doubles.widen(size)

    def angle_from(n: Val) -> Val:
        return mul_add(n, -_PI_REST, mul_add(n, -_PI_HEAD, wide))

    result = _evaluate(name, wide * (1 / math.pi), angle_from)
    is_huge = (size >= _HUGE) & (size < math.inf)

    def reduced_by_library() -> list[Val]:
        return [is_huge.select(libm.function(cx, is_huge.select(size, 0), name=name), result)]

    (result,) = cx.if_(cx.unlikely(any_lane(is_huge)), reduced_by_library, lambda: [result])
    return _with_parity(name, result, x)


@support()
def of_half_turns(cx: FunctionContext, x: Val, *, name: str) -> Val:
    """The function of `pi * x`, where `x` is reduced exactly."""
    size = x.intrinsic("fabs")
    turns = doubles.widen((size < _ALL_EVEN).select(size, size * 0))
    return _with_parity(name, _evaluate(name, turns, lambda n: (turns - n) * math.pi), x)
