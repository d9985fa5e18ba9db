"""Models that index take all of Vec memory, as bytes, and the address of their tile."""

import numpy as np

PATTERNS = {
    1: np.s_[0::2],
    2: np.s_[1::2],
    3: np.s_[0::4],
    4: np.s_[1::4],
    5: np.s_[2::4],
    6: np.s_[3::4],
    7: np.s_[:],
}


def gather(memory, address, offsets, size):
    """The `size` bytes at each byte offset, side by side."""
    pieces = [
        memory[start : start + size]
        if 0 <= start <= memory.size - size
        else np.zeros(size, np.uint8)
        for start in (address + offsets.astype(np.int64)).flat
    ]
    return np.array(pieces, np.uint8).reshape(len(offsets), offsets.shape[1] * size)


def scatter(memory, address, values, indices):
    for value, index in zip(values.flatten()[:, None], indices.flatten().tolist(), strict=True):
        if 0 <= (start := address + index * values.itemsize) < memory.size:
            memory[start : start + values.itemsize] = value.view(np.uint8)


def hits(row, threshold_bits, cmp_mode):
    threshold = np.array(threshold_bits).astype(f"u{row.itemsize}").view(row.dtype)
    with np.errstate(invalid="ignore"):
        return np.flatnonzero(row > threshold if cmp_mode else row == threshold)
