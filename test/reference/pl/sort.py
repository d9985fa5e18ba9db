"""Records are 64-bit words: the bits of a value below those of an index."""

import math

import numpy as np

from reference.formats import bits


def records(values, indices):
    return bits(values).astype(np.uint64) + indices.astype(np.uint64) * 2**32


def _demerit(record, dtype):
    value = float(np.array([record], np.uint64).view(dtype)[0])
    return (0, 0) if math.isnan(value) else (1, -value)


def sort32(values, indices):
    """Of one row."""
    unsorted = records(values, indices)
    groups = (unsorted[start : start + 32] for start in range(0, values.size, 32))
    return np.concatenate(
        [sorted(group, key=lambda r: (_demerit(r, values.dtype), r >> 32)) for group in groups]
    )


def merge(runs, dtype, exhausted=False):
    queues, merged = [list(run) for run in runs], []
    while (all if exhausted else any)(queues):
        merged.append(min(filter(None, queues), key=lambda q: _demerit(q[0], dtype)).pop(0))
    return np.array(merged, np.uint64)
