"""`simt.cast` of one number, in exact arithmetic. Modes are named without their `CAST_`."""

import math
from fractions import Fraction

FORMATS = {"FP16": (11, -14, 15), "BF16": (8, -126, 127), "FP32": (24, -126, 127)}
"""The bits of precision, and the least and the greatest exponent."""


def to_whole(value, mode):
    below, above = math.floor(value), math.ceil(value)
    inward, outward = sorted((below, above), key=abs)
    return {
        "RINT": round(value),
        "ROUND": outward if 2 * abs(value - inward) >= 1 else inward,
        "FLOOR": below,
        "CEIL": above,
        "TRUNC": inward,
        "ODD": below if below % 2 else above,
    }[mode]


def to_float(value, name, mode="RINT"):
    """An int, a float or a fraction whose denominator is a power of two, in the named format."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    precision, least, greatest = FORMATS[name]
    exact = Fraction(value)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, least) - precision + 1)
    size = abs(to_whole(exact / unit, mode) * unit)
    if size > (largest := (2 - 2.0 ** (1 - precision)) * 2.0**greatest):
        overflows = mode in ("RINT", "ROUND", "CEIL" if value > 0 else "FLOOR")
        size = math.inf if overflows else largest
    return math.copysign(size, value)


def to_integer(value, dtype, mode):
    if math.isnan(value):
        return 0
    lowest = -(2 ** (dtype.width - 1)) if dtype.is_signed() else 0
    whole = to_whole(Fraction(value), mode) if math.isfinite(value) else value
    return min(max(whole, lowest), lowest + 2**dtype.width - 1)


def wrap(value, dtype):
    value %= 2**dtype.width
    return value - 2**dtype.width if dtype.is_signed() and value >> (dtype.width - 1) else value


def cast(value, source, target, mode):
    if target.is_int():
        if source.is_int():
            return wrap(value, target)
        return to_integer(value, target, "TRUNC" if mode == "NONE" else mode)
    mode = "RINT" if mode == "NONE" else mode
    if source.width == 64:
        first = "RINT" if (source.name, target.name) == ("UINT64", "BF16") else mode
        value = to_float(value, "FP32", first)
    return to_float(value, target.name, mode)
