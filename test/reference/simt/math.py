"""SIMT's scalar functions: the approximate ones in double precision, and the others exactly."""

import math
import operator
from fractions import Fraction
from functools import cache, reduce
from statistics import NormalDist

import mpmath
import numpy as np

from reference.formats import numpy_dtype
from reference.simt.convert import FORMATS, to_float, to_whole, wrap

INF, NAN = math.inf, math.nan


def each(function):
    """Lifts a function of Python's numbers to arrays. A NaN operand gives NaN."""
    return np.vectorize(lambda *x: NAN if math.isnan(x[-1]) else function(*x), otypes=[float])


def _half_turns(x, phase):
    """`sin(pi * (x + phase))`, reduced exactly."""
    if math.isinf(x):
        return NAN
    whole = round(turns := Fraction(x) + Fraction(phase))
    if turns == whole:
        return 0.0 if phase else math.copysign(0, x)
    return math.sin(math.pi * float(turns - whole)) * (-1 if whole % 2 else 1)


def _tanpi(x):
    sine, cosine = _half_turns(x, 0), _half_turns(x, 0.5)
    return sine if sine == 0 else np.float64(sine) / cosine


def _erfcx(x):
    if abs(x) < 25:
        return math.exp(x * x) * math.erfc(x)
    t = 0.5 / (x * x)
    return INF if x < 0 else (1 - t + 3 * t**2 - 15 * t**3) / (x * math.sqrt(math.pi))


def _normcdfinv(p):
    return NormalDist().inv_cdf(p) if 0 < p < 1 else {0: -INF, 1: INF}.get(p, NAN)


def _erfinv(p):
    return p * math.sqrt(math.pi) / 2 if abs(p) < 1e-6 else _normcdfinv((1 + p) / 2) / math.sqrt(2)


def _is_pole(x):
    return x <= 0 and (x == -INF or x.is_integer())


def _tgamma(x):
    if _is_pole(x):
        return NAN if x else math.copysign(INF, x)
    return INF if x > 100 else math.gamma(x)


def _bessel_j(order, x):
    if order < 0:
        return NAN
    value = 0.0 if math.isinf(x) else float(mpmath.besselj(int(order), abs(x)))
    return value * math.copysign(1, x) if order % 2 else value


def _bessel_y(order, x):
    if order < 0 or x < 0:
        return NAN
    if x in (0, INF):
        return 0.0 if x else -INF
    return float(mpmath.bessely(int(order), x))


def _bessel_i(order, x):
    value = INF if abs(x) > 200 else float(mpmath.besseli(order, abs(x)))
    return math.copysign(value, x) if order else value


def _norm(*parts):
    return reduce(np.hypot, parts)


APPROXIMATE = {
    **{
        name: getattr(np, name)
        for names in (
            "sqrt cbrt pow exp exp2 expm1 log log2 log10 log1p sin cos tan",
            "asin acos atan atan2 sinh cosh tanh asinh acosh atanh",
        )
        for name in names.split()
    },
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rcp": lambda x: 1 / x,
    "exp10": lambda x: 10**x,
    "sinpi": each(lambda x: _half_turns(x, 0)),
    "cospi": each(lambda x: _half_turns(x, 0.5)),
    "tanpi": each(_tanpi),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _norm(*parts)),
    "erf": each(math.erf),
    "erfc": each(math.erfc),
    "erfcx": each(_erfcx),
    "normcdf": each(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "erfinv": each(_erfinv),
    "erfcinv": each(lambda q: 0 - _normcdfinv(q / 2) / math.sqrt(2)),
    "normcdfinv": each(_normcdfinv),
    "tgamma": each(_tgamma),
    "lgamma": each(lambda x: INF if _is_pole(x) else math.lgamma(x)),
}
BESSEL = {
    "j0": each(cache(lambda x: _bessel_j(0, x))),
    "j1": each(lambda x: _bessel_j(1, x)),
    "jn": each(_bessel_j),
    "y0": each(cache(lambda x: _bessel_y(0, x))),
    "y1": each(cache(lambda x: _bessel_y(1, x))),
    "yn": each(cache(_bessel_y)),
    "cyl_bessel_i0": each(cache(lambda x: _bessel_i(0, x))),
    "cyl_bessel_i1": each(lambda x: _bessel_i(1, x)),
}
"""The approximate functions whose models are slow."""
APPROXIMATE |= BESSEL


def approximate(name, *operands):
    with np.errstate(all="ignore"):
        return APPROXIMATE[name](*(operand.astype(float) for operand in operands))


def errors_in_ulp(actual, exact, dtype):
    """Each result's distance from the exact value, in steps of `dtype` at the size of that.

    A NaN, an infinity or an exact zero that is wrong, if only in its sign, is infinitely far.
    """
    precision, least, greatest = FORMATS[dtype.name]
    with np.errstate(all="ignore"):
        actual, beyond = actual.astype(float), 2.0 ** (greatest + 1)
        exponent = np.clip(np.frexp(np.clip(exact, -beyond, beyond))[1] - 1, least, greatest)
        distance = abs(np.clip(actual, -beyond, beyond) - np.clip(exact, -beyond, beyond))
        errors = distance / 2.0 ** (exponent - precision + 1)
    is_special = (exact == 0) | np.isinf(exact)
    is_wrong = (np.signbit(actual) != np.signbit(exact)) | (is_special & (actual != exact))
    errors[is_wrong | np.isnan(actual)] = INF
    return np.where(np.isnan(exact), np.where(np.isnan(actual), 0, INF), errors)


def _to_whole(mode):
    return lambda _, x: math.copysign(to_whole(Fraction(x), mode), x) if math.isfinite(x) else x


def _fma(dtype, lhs, rhs, addend):
    if not all(map(math.isfinite, (lhs, rhs, addend))):
        return lhs * rhs + addend
    exact = Fraction(lhs) * Fraction(rhs) + Fraction(addend)
    return to_float(exact, dtype.name) if exact else lhs * rhs + addend


def _extreme(pick, *, keeps_nan=False):
    def model(_, *operands):
        numbers = [x for x in operands if x == x]
        if len(numbers) < (2 if keeps_nan else 1):
            return NAN
        return pick(numbers, key=lambda x: (x, math.copysign(1, x)))

    return model


def _unordered(relation):
    return lambda _, lhs, rhs: lhs != lhs or rhs != rhs or relation(lhs, rhs)


def _remainder(function):
    return lambda _, lhs, rhs: NAN if math.isinf(lhs) or rhs == 0 else function(lhs, rhs)


def _logb(_, x):
    return -INF if x == 0 else math.frexp(x)[1] - 1 if math.isfinite(x) else abs(x)


def _scale(dtype, x, exponent):
    return to_float(math.ldexp(x, min(max(exponent, -500), 500)), dtype.name)


def _digits(dtype, x):
    return f"{x % 2**dtype.width:0{dtype.width}b}"


def _low_24_bits(dtype, x):
    return (x + 2**23) % 2**24 - 2**23 if dtype.is_signed() else x % 2**24


def _byte_perm(_, lhs, rhs, selector):
    source = (rhs << 32 | lhs).to_bytes(8, "little")
    return int.from_bytes([source[selector >> 4 * k & 7] for k in range(4)], "little")


EXACT = {
    **{name: _to_whole(name.upper()) for name in ("floor", "ceil", "trunc", "rint", "round")},
    "fma": _fma,
    "fma_relu": lambda *arguments: 0.0 if (x := _fma(*arguments)) <= 0 else x,
    "abs": lambda _, x: abs(x),
    "min": _extreme(min),
    "max": _extreme(max),
    "min_nan": _extreme(min, keeps_nan=True),
    "max_nan": _extreme(max, keeps_nan=True),
    "isnan": lambda _, x: math.isnan(x),
    "isinf": lambda _, x: math.isinf(x),
    "isfinite": lambda _, x: math.isfinite(x),
    **{f"{name}u": _unordered(getattr(operator, name)) for name in ("eq", "lt", "le", "gt", "ge")},
    "fmod": _remainder(math.fmod),
    "remainder": _remainder(math.remainder),
    "fdim": lambda dtype, lhs, rhs: 0.0 if lhs <= rhs else _fma(dtype, 1.0, lhs, -rhs),
    "copysign": lambda _, magnitude, sign: math.copysign(magnitude, sign),
    "nextafter": lambda _, x, to: to if x == to else np.nextafter(np.float32(x), np.float32(to)),
    "logb": _logb,
    "ilogb": lambda _, x: min(_logb(_, x), 2**31 - 1) if abs(x) > 0 else -(2**31),
    "ldexp": _scale,
    "scalbn": _scale,
    "signbit": lambda _, x: int(math.copysign(1, x) < 0),
    "saturate": lambda _, x: min(x, 1.0) if x > 0 else 0.0,
    "popcount": lambda _, x: x.bit_count(),
    "clz": lambda dtype, x: (_digits(dtype, x) + "1").index("1"),
    "ffs": lambda dtype, x: _digits(dtype, x)[::-1].find("1") + 1,
    "brev": lambda dtype, x: int(_digits(dtype, x)[::-1], 2),
    "mul_hi": lambda dtype, lhs, rhs: lhs * rhs >> dtype.width,
    "mul_i32_to_i64": lambda _, lhs, rhs: lhs * rhs,
    "mul24": lambda dtype, lhs, rhs: _low_24_bits(dtype, lhs) * _low_24_bits(dtype, rhs),
    "hadd": lambda _, lhs, rhs: (lhs + rhs) // 2,
    "rhadd": lambda _, lhs, rhs: (lhs + rhs + 1) // 2,
    "sad": lambda _, lhs, rhs, addend: abs(lhs - rhs) + addend,
    "byte_perm": _byte_perm,
}
"""Each takes the dtype that it is generic in, and Python's numbers. Integer results then wrap."""


def numbers_of(array):
    with np.errstate(invalid="ignore"):
        return (array if array.dtype.kind in "iu" else array.astype(float)).tolist()


def exact(name, dtype, result, *operands):
    with np.errstate(all="ignore"):
        values = [EXACT[name](dtype, *x) for x in zip(*map(numbers_of, operands), strict=True)]
    return np.array(
        [wrap(x, result) if result.is_int() else x for x in values],
        "?" if result.name == "BOOL" else numpy_dtype(result),
    )
