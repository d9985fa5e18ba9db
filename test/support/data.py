"""Dtype lists, test data, and comparisons of results."""

import numpy as np
from hypothesis import strategies as st

import pypto_mlir.language as pl
from reference.formats import numpy_dtype

# The specification's dtype lists, written out here so that the compiler's own tables are tested.
U8 = pl.DT_UINT8
INTEGERS = [pl.DataType[f"{u}INT{width}"] for width in (8, 16, 32, 64) for u in ("", "U")]
FLOATS = [pl.DT_FP16, pl.DT_BF16, pl.DT_FP32]
NUMBERS = [*INTEGERS, *FLOATS]
FLOAT8 = [pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP8E8M0, pl.DT_HF8]
ANY_DTYPE = [*NUMBERS, *FLOAT8, pl.DT_FP4E2M1, pl.DT_FP4E1M2, pl.DT_FP4, pl.DT_INT4, pl.DT_BOOL]

WILD = [-(2**63), -(2**62), -(2**32), -1000, -1, 0, 1000, 2**31, 2**56, 2**61, 2**62, 2**63 - 1]

generators = st.integers(0, 2**32).map(np.random.default_rng)
"""Seeded generators. Registers have too many lanes for hypothesis to draw them one by one."""


def numbers(*shape, dtype=np.int32):
    """1, 2, 3 and so on, so that no element looks unwritten."""
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def unpack(pairs):
    """4-bit elements, one to a byte."""
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def random_lanes(rng, dtype, count=None):
    """Random bits, with zeros, extremes, small numbers and repeats mixed in."""
    count = count or 256 // dtype.size
    unsigned = np.dtype(f"u{dtype.size}")
    bits = rng.integers(0, 256, count * dtype.size, np.uint8).view(unsigned)
    top = 1 << 8 * dtype.size - 1
    edges = np.array([0, 1, top - 1, top, top + 1, 2 * top - 1], unsigned)
    plain = rng.integers(-9, 70, count) / (4 if dtype.is_float() else 1)
    with np.errstate(all="ignore"):
        if dtype.is_float() and dtype.size > 1:
            plain[::13] = rng.choice([np.inf, -np.inf, np.nan], plain[::13].size)
        plain = plain if dtype.is_float() else plain.astype(np.int64)
        plain = plain.astype(numpy_dtype(dtype)).view(unsigned)
    choices = [bits, bits, plain, rng.choice(edges, count)]
    return np.choose(rng.integers(0, 4, count), choices).view(numpy_dtype(dtype))


def random_mask(rng):
    """256 bits as booleans: now and then all set or all clear."""
    return rng.random(256) < rng.choice([0, 0.2, 0.5, 0.8, 0.8, 1])


def assert_same_bits(actual, expected):
    unsigned = f"u{expected.dtype.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned), expected.view(unsigned))


def assert_same_values(actual, expected):
    """The same bits, except that any NaN stands for any other."""
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    assert_same_bits(actual[~both_nan], expected[~both_nan])


def assert_within_2_ulp(actual, expected):
    """Zeros, infinities and NaN must be exact."""
    plain = np.isfinite(expected) & (expected != 0)
    assert_same_values(actual[~plain], expected[~plain])
    np.testing.assert_array_max_ulp(actual[plain], expected[plain], 2)
