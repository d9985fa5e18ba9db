"""The positions of the largest 16-bit keys of each row, in any order."""

import numba
import numpy as np
import torch

from .common import Job, example, matrix_shape, output, with_numba, workload


def select_numba(x, out):
    """The kernel's own algorithm."""
    for i in numba.prange(len(x)):
        keys, counts = x[i], np.zeros(256, np.int32)
        for key in keys:
            counts[key >> 8] += 1
        high, ties = 255, out.shape[1]
        while counts[high] < ties:
            ties -= counts[high]
            high -= 1
        counts[:] = 0
        for key in keys:
            if key >> 8 == high:
                counts[key & 255] += 1
        low = 255
        while counts[low] < ties:
            ties -= counts[low]
            low -= 1
        threshold, found = high << 8 | low, 0
        for j in range(keys.size):
            if keys[j] >= threshold and (keys[j] > threshold or ties > 0):
                ties -= keys[j] == threshold
                out[i, found] = j
                found += 1
    return out


def top_k(width, k, rng, scale):
    x = rng.integers(0, 2**16, matrix_shape(width, np.uint16, scale), dtype=np.uint16)
    out = output((len(x), k), np.uint16)
    # NumPy's vectorised selection needs 32-bit keys, and PyTorch's needs signed ones.
    wide = x.astype(np.int32)
    tensor = torch.from_numpy(wide)
    results = torch.empty(out.shape, dtype=torch.int32), torch.empty(out.shape, dtype=torch.int64)
    peers = {
        "NumPy": lambda: np.argpartition(wide, -k, axis=1)[:, -k:],
        "PyTorch": lambda: torch.topk(tensor, k, sorted=False, out=results)[1],
    } | with_numba(select_numba, x, out)
    expected = np.sort(x)[:, -k:]

    def check(positions):
        assert np.diff(np.sort(positions)).all(), "a position is repeated"
        np.testing.assert_array_equal(np.sort(np.take_along_axis(x, positions, 1)), expected)

    return Job(example("top_k").top_k, (x, out), peers, check)


WORKLOADS = [workload("radix top-k", top_k, 8192, 128)]
VARIANTS = [
    workload("radix top-k, 2048 of 8192", top_k, 8192, 2048),
    workload("radix top-k, 16 of 1000", top_k, 1000, 16),
]
