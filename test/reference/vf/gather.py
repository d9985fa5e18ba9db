"""A tile is the array of all elements from its pointer onwards."""

import numpy as np

from reference.formats import bits


def _active_lanes(tile, index, mask):
    """How many elements apart the register's lanes are, and the active ones."""
    width = max(tile.itemsize, index.itemsize)
    return width // tile.itemsize, np.flatnonzero(mask[::width])


def gather(src, index, mask=None, data_copy_mode="NORM"):
    index = bits(index)
    if mask is None:
        return src[index.astype(int) % src.size]
    result = np.zeros(256 // src.itemsize, src.dtype)
    if data_copy_mode == "DATA_BLOCK_LOAD":
        for block in np.flatnonzero(mask[:32:4]):
            result.reshape(8, -1)[block] = src[index[block] // src.itemsize :][: 32 // src.itemsize]
        return result
    step, lanes = _active_lanes(src, index, mask)
    result[lanes * step] = src[index[lanes]]
    return result.view(f"{src.dtype.kind}2") if src.itemsize == 1 else result


def scatter(tile, src, index, mask):
    """Gives the tile afterwards."""
    result = tile.copy()
    step, lanes = _active_lanes(tile, index, mask)
    for lane in lanes:
        bits(result)[bits(index)[lane]] = bits(src)[lane * step]
    return result
