"""The lane function of each of SIMT's scalar functions, by name."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import VFRoundMode
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.nans import fenced
from pypto_mlir.lowering.numerics import (
    bessel,
    elementary,
    error_functions,
    float_parts,
    integer_functions,
    lanes,
    libm,
    transcendental,
    trigonometric,
)
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes, numeric
from pypto_mlir.lowering.numerics.polynomials import at_most
from pypto_mlir.lowering.numerics.rounding import round_to_whole

_IN_LIBRARY = "asin acos atan atan2 sinh cosh asinh acosh atanh tgamma lgamma j0 j1 y0 y1"


def _approximate(function: Callable[..., Val], **options: Any) -> LaneFunction:
    """Lifts a function of a context and FP32 lanes to every float dtype.

    The fences hide constants. LLVM would fold their multiply-adds with other roundings than the
    CPU's, and equal arguments must give equal bits.
    """

    def lifted(of: Lanes, *operands: Val) -> Val:
        values = (fenced(v) if v.is_float else v for v in map(of.numeric, operands))
        return of.stored(function(of.cx, *values, **options))

    return lifted


def _with_base(function: LaneFunction, base: float) -> LaneFunction:
    return _approximate(lambda cx, x: function(Lanes(cx, DataType.FP32), x, base=base))


def _test(function: Callable[..., Val]) -> LaneFunction:
    """Lifts a predicate of FP32 lanes to every float dtype."""
    return lambda of, *operands: function(*map(of.numeric, operands))


def _unordered(predicate: str) -> LaneFunction:
    return _test(lambda lhs, rhs: lhs.compare(predicate, rhs))


def _to_whole(mode: VFRoundMode, intrinsic: str) -> LaneFunction:
    def rounded(of: Lanes, value: Val) -> Val:
        x = of.numeric(value)
        # Every CPU with a fused multiply-add also has an instruction for this.
        return of.stored(x.intrinsic(intrinsic) if of.cx.target.fuses else round_to_whole(x, mode))

    return rounded


def _fma_relu(of: Lanes, *operands: Val) -> Val:
    return lanes.relu(of, lanes.multiply_add(of, *operands))


LANE_FUNCTIONS: dict[str, LaneFunction] = {
    "sqrt": transcendental.sqrt,
    "rsqrt": numeric(lambda x: x.like(1) / x.intrinsic("sqrt")),
    "rcp": numeric(lambda x: x.like(1) / x),
    "exp": _with_base(transcendental.exp, math.e),
    "exp2": _with_base(transcendental.exp, 2),
    "exp10": _with_base(transcendental.exp, 10),
    "log": _with_base(transcendental.log, math.e),
    "log2": _with_base(transcendental.log, 2),
    "log10": _with_base(transcendental.log, 10),
    "expm1": _approximate(elementary.expm1),
    "log1p": _approximate(elementary.log1p),
    "tanh": _approximate(elementary.tanh),
    "pow": _approximate(elementary.power),
    "cbrt": _approximate(elementary.cube_root),
    "rcbrt": _approximate(elementary.cube_root, reciprocal=True),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _approximate(elementary.norm)),
    **dict.fromkeys(
        ("rhypot", "rnorm3d", "rnorm4d"), _approximate(elementary.norm, reciprocal=True)
    ),
    **{
        name + suffix: _approximate(function, name=name)
        for suffix, function in (
            ("", trigonometric.of_radians),
            ("pi", trigonometric.of_half_turns),
        )
        for name in ("sin", "cos", "tan")
    },
    "erf": _approximate(error_functions.erf),
    "erfc": _approximate(error_functions.erfc),
    "erfcx": _approximate(error_functions.erfcx),
    "normcdf": _approximate(error_functions.normcdf),
    "erfinv": _approximate(error_functions.erfinv),
    "erfcinv": _approximate(error_functions.erfcinv),
    "normcdfinv": _approximate(error_functions.normcdfinv),
    "cyl_bessel_i0": _approximate(bessel.modified, order=0),
    "cyl_bessel_i1": _approximate(bessel.modified, order=1),
    "jn": _approximate(bessel.of_order, name="jn"),
    "yn": _approximate(bessel.of_order, name="yn"),
    **{
        name: _approximate(libm.function, name=name)
        for name in (*_IN_LIBRARY.split(), "fmod", "remainder")
    },
    "floor": _to_whole(VFRoundMode.CAST_FLOOR, "floor"),
    "ceil": _to_whole(VFRoundMode.CAST_CEIL, "ceil"),
    "trunc": _to_whole(VFRoundMode.CAST_TRUNC, "trunc"),
    "rint": _to_whole(VFRoundMode.CAST_RINT, "roundeven"),
    "round": _to_whole(VFRoundMode.CAST_ROUND, "round"),
    "fma": lanes.multiply_add,
    "fma_relu": _fma_relu,
    "abs": lanes.absolute,
    "min": lanes.minimum_number,
    "max": lanes.maximum_number,
    "min_nan": lanes.minimum,
    "max_nan": lanes.maximum,
    "isnan": _test(lambda x: x.compare("uno", x)),
    "isinf": _test(lambda x: x.intrinsic("fabs").eq(math.inf)),
    "isfinite": _test(lambda x: x.intrinsic("fabs") < math.inf),
    **{f"{relation}u": _unordered(f"u{relation}") for relation in ("eq", "lt", "le", "gt", "ge")},
    "fdim": numeric(lambda lhs, rhs: (lhs <= rhs).select(0, lhs - rhs)),
    "saturate": numeric(lambda x: (x > 0).select(at_most(x, 1), 0)),
    "copysign": numeric(float_parts.copysign),
    "signbit": numeric(lambda x: x.bits().lshr(31)),
    "nextafter": numeric(float_parts.nextafter),
    "logb": numeric(float_parts.logb),
    "ilogb": numeric(float_parts.ilogb),
    **dict.fromkeys(("ldexp", "scalbn"), numeric(float_parts.scale)),
    "popcount": numeric(lambda x: x.intrinsic("ctpop").resize(32)),
    "brev": numeric(lambda x: x.intrinsic("bitreverse")),
    "clz": integer_functions.leading_zeros,
    "ffs": integer_functions.first_set,
    "mul_hi": integer_functions.high_product,
    "mul_i32_to_i64": integer_functions.whole_product,
    "mul24": integer_functions.product_of_24_bits,
    "hadd": integer_functions.average,
    "rhadd": partial(integer_functions.average, round_up=True),
    "sad": integer_functions.add_distance,
    "byte_perm": integer_functions.permute_bytes,
}
