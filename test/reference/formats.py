"""The NumPy type of each dtype."""

import ml_dtypes
import numpy as np

_SPECIAL = {
    "BOOL": np.uint8,
    "FP16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP32": np.float32,
    "FP8E4M3FN": ml_dtypes.float8_e4m3fn,
    "FP8E5M2": ml_dtypes.float8_e5m2,
    "FP8E8M0": ml_dtypes.float8_e8m0fnu,
}


def numpy_dtype(dtype):
    """Types that NumPy lacks, or that pack two to a byte, are plain bytes."""
    if dtype.name in _SPECIAL:
        return np.dtype(_SPECIAL[dtype.name])
    return np.dtype(dtype.name.lower() if dtype.is_int() and dtype.width >= 8 else np.uint8)


def bits(lanes):
    return lanes.view(f"u{lanes.itemsize}")


def is_integer(lanes):
    return lanes.dtype.kind in "iu"
