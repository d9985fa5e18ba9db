import math

import numpy as np

from reference.formats import bits, is_integer
from reference.vf.mask import active, zeroing


def _in_low_lanes(values, dtype):
    result = np.zeros(256 // dtype.itemsize, dtype)
    result[: len(values)] = values
    return result


def tree_sum(lanes):
    """The first part is the largest power of two that leaves something for the second."""
    if lanes.size == 1:
        return lanes[0]
    split = 1 << (lanes.size - 1).bit_length() - 1
    with np.errstate(all="ignore"):
        return tree_sum(lanes[:split]) + tree_sum(lanes[split:])


def _sums(src, mask, count):
    lanes = zeroing(src, mask)
    if is_integer(src) and src.itemsize == 2:
        lanes = lanes.astype(f"{src.dtype.kind}4")
    return _in_low_lanes([tree_sum(run) for run in np.split(lanes, count)], lanes.dtype)


def reduce_sum(src, mask, datablock=False):
    return _sums(src, mask, 8 if datablock else 1)


def pair_reduce_sum(src, mask):
    return _sums(src, mask, src.size // 2)


def _extreme(sign):
    def rank(value):
        return (1, 0, 0) if math.isnan(value) else (0, sign * value, sign * math.copysign(1, value))

    def winner(lanes, chosen):
        if not chosen.any():
            limits = np.iinfo(lanes.dtype) if is_integer(lanes) else None
            lowest, highest = (limits.min, limits.max) if limits else (-np.inf, np.inf)
            return lanes.dtype.type(lowest if sign > 0 else highest), 0
        lane = max(np.flatnonzero(chosen), key=lambda lane: rank(lanes[lane].item()))
        return lanes[lane], lane

    def model(src, mask, datablock=False):
        chosen = active(mask, src)
        if datablock:
            winners = map(winner, np.split(src, 8), np.split(chosen, 8))
            return _in_low_lanes([value for value, _ in winners], src.dtype)
        value, lane = winner(src, chosen)
        result = _in_low_lanes([value], src.dtype)
        bits(result)[1] = lane
        return result

    return model


reduce_max = _extreme(1)
reduce_min = _extreme(-1)
