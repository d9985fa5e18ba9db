import numpy as np

from reference.vf.mask import zeroing

_EVERYTHING = np.ones(256, bool)


def full(src, mask=_EVERYTHING, pos="LOWEST", old=None):
    """`src` is a register, or a NumPy scalar of the result's dtype."""
    lane = np.atleast_1d(src)[[0 if pos == "LOWEST" else -1]]
    return zeroing(lane.repeat(256 // lane.itemsize), mask, old)


def move(src, mask=_EVERYTHING, old=None):
    if src.dtype == bool:
        return src & mask
    return zeroing(src, mask, src if old is None else old)


def move_merg(dst, src, mask):
    return np.where(mask, src, dst) if src.dtype == bool else zeroing(src, mask, dst)


move_acc = move_merg
