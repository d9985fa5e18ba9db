import ml_dtypes
import numpy as np

from reference.formats import is_integer


def fillpad(src, shape, pad):
    if is_integer(src):
        lowest, highest = np.iinfo(src.dtype).min, np.iinfo(src.dtype).max
    elif np.isinf(np.array(np.inf).astype(src.dtype)):
        lowest, highest = -np.inf, np.inf
    else:
        lowest, highest = ml_dtypes.finfo(src.dtype).min, ml_dtypes.finfo(src.dtype).max
    result = np.full(shape, {"zero": 0, "min": lowest, "max": highest}[pad], src.dtype)
    result[: src.shape[0], : src.shape[1]] = src
    return result
