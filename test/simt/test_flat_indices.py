"""A flat index divided into a row and a column, which the optimiser runs a row at a time."""

import numpy as np
import pytest

from support.kernels import kernel

COUNT = 300
CASTS = {"I64": (np.int64, "pl.DT_INT64"), "I32": (np.int32, "I32"), "U32": (np.uint32, "U32")}


@pytest.mark.parametrize("name", CASTS)
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_rows_and_columns_are_those_of_python(name, in_a_loop):
    dtype, spelling = CASTS[name]
    header = (
        f"for k in pl.range(thread, {COUNT}, pl.simt.block_dim().x):"
        if in_a_loop
        else f"k = thread\nif k < {COUNT}:"
    )
    divide = kernel(
        f"out: T[[3, {COUNT}], I64], seen: T[[7], I64], first: {spelling}, n: {spelling}",
        f"""thread = pl.simt.thread_idx().x
{header}
    i = first + pl.simt.cast(k, {spelling})
    out[0, k] = i // n
    if k % 3 != 1:
        out[1, k] = i % n
    out[2, k] = seen[i // n % 7]
""",
        decorator="pl.jit(mode='simt', max_threads=320)",
    )
    limits, seen = np.iinfo(dtype), np.arange(7) * 11
    starts = [0, 5, 99, limits.max - 100, limits.max // 2 - 40, limits.min, max(-70, limits.min)]
    for first in starts:
        for n in (1, 31, 32, 33, 100, limits.max // 2, limits.max, max(-40, limits.min) or 64):
            out = np.full((3, COUNT), -1)
            divide[1, 96 if in_a_loop else 320](out, seen, first, n)
            i = (dtype(first) + np.arange(COUNT, dtype=dtype)).tolist()
            assert out[0].tolist() == [value // n for value in i]
            assert out[1].tolist() == [-1 if k % 3 == 1 else v % n for k, v in enumerate(i)]
            assert out[2].tolist() == [value // n % 7 * 11 for value in i]
