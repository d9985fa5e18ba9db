"""Conversions, by searching a table of each format's exact values.

The models take any whole number of registers. Since NumPy lacks some dtypes, `astype` is told its
`source`.
"""

from functools import cache

import numpy as np

import pypto_mlir.language as pl
from reference.formats import bits, numpy_dtype
from reference.vf.mask import zeroing
from reference.vf.special import CTRL_AT_LAUNCH

FIVE = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC")
AWAY = ("ROUND", "HYBRID")
EXACT = (None,)
# The specification's table, written out so that the compiler's own is tested.
TABLE = {
    "FP32": {
        "FP16": (*FIVE, "ODD"),
        "BF16 INT16 INT32 INT64": FIVE,
        "FP8E4M3FN FP8E5M2": ("RINT",),
        "HF8": AWAY,
    },
    "FP16": {"FP32": EXACT, "BF16 INT4 INT8 UINT8 INT16 INT32": FIVE, "HF8": AWAY},
    "BF16": {"FP32 FP8E8M0": EXACT, "FP16 FP4E2M1 FP4E1M2 INT32": FIVE},
    "HF8": {"FP16 FP32": EXACT},
    "FP8E4M3FN FP8E5M2": {"FP32": EXACT},
    "FP8E8M0 FP4E2M1 FP4E1M2": {"BF16": EXACT},
    "INT4": {"INT16 FP16 BF16": EXACT},
    "INT8": {"INT16 INT32 FP16": EXACT},
    "UINT8": {"UINT16 UINT32 FP16": EXACT},
    "INT16": {"INT4 UINT8 INT32 UINT32 FP32": EXACT, "FP16": FIVE},
    "UINT16": {"UINT8 UINT32": EXACT},
    "INT32": {"UINT8 INT16 UINT16 INT64": EXACT, "FP32": FIVE},
    "UINT32": {"UINT8 INT16 UINT16": EXACT},
    "INT64": {"INT32": EXACT, "FP32": FIVE},
}
PAIRS = {
    (pl.DataType[source], pl.DataType[target]): modes
    for sources, row in TABLE.items()
    for targets, modes in row.items()
    for source in sources.split()
    for target in targets.split()
}

_FP4 = {pl.DT_FP4E2M1: [0, 0.5, 1, 1.5, 2, 3, 4, 6], pl.DT_FP4E1M2: np.arange(8) / 4}
_HF8_PREFIXES = {"11": (8, 3), "10": (4, 2), "01": (2, 1), "001": (1, 0)}


def _hf8_magnitude(code):
    text = f"{code:07b}"
    if text.startswith("0000"):
        return 2.0 ** (code - 23) if code else 0.0
    exponent, mantissa = 0, text[4:]
    for prefix, (least, digits) in _HF8_PREFIXES.items():
        if text.startswith(prefix):
            sign, rest = text[len(prefix)], text[len(prefix) + 1 :]
            exponent = (least + int("0" + rest[:digits], 2)) * (-1 if sign == "1" else 1)
            mantissa = rest[digits:]
    return (1 + int(mantissa, 2) / 2 ** len(mantissa)) * 2.0**exponent


def values_of(codes, dtype):
    """What lanes of `dtype` stand for, exactly. 4-bit codes are one to a byte."""
    if dtype is pl.DT_INT4:
        return np.array([*range(8), *range(-8, 0)])[codes]
    if dtype in _FP4:
        return np.concatenate([_FP4[dtype], np.negative(_FP4[dtype])])[codes]
    if dtype is pl.DT_HF8:
        half = np.array([np.inf if code == 0x6F else _hf8_magnitude(code) for code in range(128)])
        return np.concatenate([half, [np.nan], -half[1:]])[codes]
    with np.errstate(invalid="ignore"):
        return codes.view(numpy_dtype(dtype)).astype(np.int64 if dtype.is_int() else np.float64)


@cache
def ladder(dtype):
    """A format's magnitudes in order, and their codes. The last is the first one to overflow."""
    codes = np.arange(2 ** (dtype.width - 1), dtype=f"u{dtype.size}")
    values = values_of(codes, dtype)
    order = np.argsort(values)[: np.isfinite(values).sum() + 1]
    finite = values[order][np.isfinite(values[order])]
    beyond = 49152 if dtype is pl.DT_HF8 else 2 * finite[-1] - finite[-2]
    return np.append(finite, beyond), codes[order]


def _goes_up(mode, negative, exact, below, above, below_is_odd):
    """Whether a magnitude between two neighbours becomes the larger one."""
    under, over = exact - below, above - exact
    choices = {
        "RINT": (under > over) | (under == over) & below_is_odd,
        "ROUND": under >= over,
        "HYBRID": under >= over,
        "FLOOR": negative,
        "CEIL": ~negative,
        "TRUNC": False,
        "ODD": ~below_is_odd,
    }
    return (under > 0) & choices[mode]


def whole(values, mode):
    with np.errstate(invalid="ignore"):
        exact = np.abs(values)
        below = np.floor(exact)
        up = _goes_up(mode, np.signbit(values), exact, below, below + 1, below % 2 == 1)
        return np.copysign(below + up, values)


def _to_integer(values, dtype, mode, saturate):
    lowest = -(2 ** (dtype.width - 1)) if dtype.is_signed() else 0
    highest = lowest + 2**dtype.width - 1
    if values.dtype.kind == "f":
        values = whole(np.where(np.isnan(values), 0, values), mode)
        saturate = saturate | np.isinf(values)
        low = np.fmod(np.abs(np.where(np.isinf(values), 0, values)), 2.0**64).astype(np.uint64)
        low = np.where(values < 0, -low, low).view(np.int64)
        too_high = values >= float(highest + 1)
    else:
        low, too_high = values, values > highest
    result = np.where(
        saturate & too_high, highest, np.where(saturate & (values < lowest), lowest, low)
    )
    return (result % 16 if dtype is pl.DT_INT4 else result).astype(numpy_dtype(dtype))


def _integer_to_fp32(values, mode):
    """In Python's integers, because no float of NumPy's holds every INT64."""
    exact = np.abs(values.astype(object))
    step = np.array([2 ** max(number.bit_length() - 24, 0) for number in exact], object)
    below = exact // step * step
    up = _goes_up(mode, values < 0, exact, below, below + step, exact // step % 2 == 1)
    return (np.where(up, below + step, below).astype(float) * np.sign(values)).astype(np.float32)


def _to_narrow_float(values, dtype, mode, saturate, keep_nan):
    steps, codes = ladder(dtype)
    negative, is_nan, last = np.signbit(values), np.isnan(values), len(steps) - 2
    # Every finite magnitude past the ladder rounds as one just short of its end does.
    exact = np.minimum(np.abs(np.where(is_nan, 0, values)), np.nextafter(steps[-1], 0))
    rung = np.searchsorted(steps, exact, "right") - 1
    rung += _goes_up(mode, negative, exact, steps[rung], steps[rung + 1], rung % 2 == 1)
    if mode == "ODD":
        rung = np.minimum(rung, last)
    rung[np.isinf(values)] = last + 1
    if dtype in _FP4:
        saturate, keep_nan = True, False
    result, sign = codes[np.minimum(rung, last) if saturate else rung], 2 ** (dtype.width - 1)
    result[negative & ((result != 0) | (dtype is not pl.DT_HF8))] += sign
    nan = sign if dtype is pl.DT_HF8 else sign - 1
    result[is_nan] = 0 if saturate and not keep_nan else nan
    return result.view(numpy_dtype(dtype))


def convert(lanes, source, dtype, mode="RINT", saturate=False, keep_nan=False):
    """Lane by lane, with 4-bit codes one to a byte."""
    values = values_of(lanes, source)
    if dtype.is_int():
        return _to_integer(values, dtype, mode, saturate)
    if dtype is pl.DT_FP32:
        if source.is_int():
            return _integer_to_fp32(values, mode)
        with np.errstate(invalid="ignore"):
            return (whole(values, mode) if source is dtype else values).astype(np.float32)
    if dtype is pl.DT_FP8E8M0:
        exponents = np.frexp(np.clip(np.abs(values), 2.0**-127, 2.0**127))[1] + 126
        return np.where(np.isnan(values), 255, exponents).astype(np.uint8).view(numpy_dtype(dtype))
    return _to_narrow_float(values.astype(float), dtype, mode, saturate, keep_nan)


def _saturates(source, dtype, saturate, ctrl):
    if (source, dtype) == (pl.DT_INT16, pl.DT_UINT32):
        return True
    if dtype is pl.DT_BF16 and source is not pl.DT_FP32:
        return False
    if dtype is pl.DT_FP16 and source not in (pl.DT_FP32, pl.DT_BF16):
        return False
    if not ctrl >> 60 & 1:
        return saturate
    return not ctrl >> 59 & 1 if dtype.is_int() else saturate or not ctrl >> 48 & 1


def astype(
    src, mask, dtype, layout=0, round_mode=None, saturate=False, *, source, ctrl=CTRL_AT_LAUNCH
):
    """`layout` is a number, and `round_mode` a name such as "RINT"."""
    lanes, active = bits(src.view(numpy_dtype(source))), np.resize(mask, src.nbytes)[:: source.size]
    ratio = max(source.width, dtype.width) // min(source.width, dtype.width)
    if source.width < dtype.width:
        lanes, active = lanes[layout::ratio], active[layout::ratio]
    if source.width == 4:
        lanes, active = np.stack([lanes % 16, lanes // 16], 1).ravel(), active.repeat(2)
    mode = round_mode or ("ROUND" if dtype is pl.DT_HF8 else "RINT")
    keep_nan = dtype in (pl.DT_FP8E4M3FN, pl.DT_FP8E5M2) and bool(ctrl >> 50 & 1)
    saturate = _saturates(source, dtype, saturate, ctrl)
    converted = bits(convert(lanes, source, dtype, mode, saturate, keep_nan))
    if dtype.width == 4:
        converted, active = converted[::2] + 16 * converted[1::2], active[::2]
    result = np.zeros(src.nbytes // dtype.size, converted.dtype)
    places = slice(layout, None, ratio) if source.width > dtype.width else slice(None)
    result[places] = np.where(active, converted, 0)
    return result.view(numpy_dtype(dtype))


def muls_cast(src, scalar, mask, dtype, layout=0, *, ctrl=CTRL_AT_LAUNCH):
    with np.errstate(all="ignore"):
        product = src * np.float32(scalar)
    return astype(product, mask, dtype, layout, "ROUND", not ctrl >> 48 & 1, source=pl.DT_FP32)


def truncate(src, mask, round_mode="TRUNC"):
    rounding = {
        "RINT": np.rint,
        "ROUND": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
        "FLOOR": np.floor,
        "CEIL": np.ceil,
        "TRUNC": np.trunc,
    }[round_mode]
    with np.errstate(invalid="ignore"):
        whole_numbers = rounding(src.astype(np.float64)).astype(src.dtype)
    return zeroing(whole_numbers, np.resize(mask, src.nbytes))


def bit_cast(src, dtype):
    return src.view(numpy_dtype(dtype))
