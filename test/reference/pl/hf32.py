"""Rounding to HF32: 11 significant bits, in the exponent range of FP32."""

import numpy as np


def rounded(values, ties_away=False):
    with np.errstate(over="ignore", invalid="ignore"):
        wide = np.asarray(values, np.float32).astype(np.float64)
        unit = np.ldexp(1.0, np.maximum(np.frexp(wide)[1], -125) - 11)
        units = (
            np.trunc(wide / unit + np.copysign(0.5, wide)) if ties_away else np.rint(wide / unit)
        )
        return (units * unit).astype(np.float32)
