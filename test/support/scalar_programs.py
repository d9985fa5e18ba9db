"""Small kernels that compute on scalars."""

import math

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.kernels import load

D = pl.DataType


def both_ways(expressions, left, right, result, pairs):
    """A row of results for each pair, computed at run time and then from typed constants."""
    stores = "".join(f"    out[row, {i}] = {e}\n" for i, e in enumerate(expressions))
    folded = "".join(
        f"    apply(out, {len(pairs) + row}, pl.const(PAIRS[{row}][0], L), "
        f"pl.const(PAIRS[{row}][1], R))\n"
        for row in range(len(pairs))
    )
    kernel = load(
        f"def apply(out, row, x, y):\n{stores}@pl.jit\n"
        "def kernel(out: pl.Tensor[[...], T], xs: pl.Tensor[[...], L], ys: pl.Tensor[[...], R]):\n"
        f"    for i in pl.range(xs.shape[0]): "
        f"apply(out, i, pl.astype(xs[i], L), pl.astype(ys[i], R))\n{folded}",
        L=left,
        R=right,
        T=result,
        PAIRS=pairs,
    ).kernel
    out = np.zeros((2 * len(pairs), len(expressions)), numpy_dtype(result))
    xs, ys = zip(*pairs, strict=True)
    types = [bool if dtype is D.BOOL else numpy_dtype(dtype) for dtype in (left, right)]
    kernel(out, np.array(xs, types[0]), np.array(ys, types[1]))
    return out[: len(pairs)], out[len(pairs) :]


def wrap(value, dtype):
    return np.array(int(value) % 2**64, np.uint64).astype(numpy_dtype(dtype)).item()


def run(body, n=0, dtype=D.INT64):
    out = np.zeros(8, numpy_dtype(dtype))
    header = "@pl.jit\ndef kernel(out: pl.Tensor[[8], T], n: pl.DT_INT64):\n    "
    load(header + body, T=dtype, math=math).kernel(out, n)
    return out.tolist()
