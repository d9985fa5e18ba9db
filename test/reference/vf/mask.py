import numpy as np

from reference.formats import bits


def active(mask, like):
    """For each lane of the register `like`, the bit of its first byte."""
    return mask[:: like.itemsize]


def from_lanes(truths):
    mask = np.zeros(256, bool)
    mask[:: 256 // len(truths)] = truths
    return mask


def zeroing(lanes, mask, old=None):
    """Inactive lanes become zero bits, or those of `old`."""
    inactive = 0 if old is None else bits(old)
    return np.where(active(mask, lanes), bits(lanes), inactive).view(lanes.dtype)


def create_mask(pattern, lanes):
    i = np.arange(lanes)
    if pattern.startswith("VL"):
        return from_lanes(i < int(pattern[2:]))
    truths = {"ALL": i >= 0, "ALLF": i < 0, "H": 2 * i < lanes, "Q": 4 * i < lanes}
    return from_lanes((truths | {"M3": i % 3 == 0, "M4": i % 4 == 0})[pattern])


def update_mask(count, lanes):
    return from_lanes(np.arange(lanes) < count % 2**32)


def mask_gen_with_reg_tensor(src, offset=0):
    rows = np.unpackbits(src.view(np.uint8), bitorder="little").reshape(-1, src.size)
    return rows[offset].astype(bool).repeat(src.itemsize)
