"""Helpers for the kernels and the data of convolutions."""

import numpy as np

from reference.formats import numpy_dtype

PRELUDE = """
def group(shape, dtype, space, layout, addr, ids):
    type_ = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=1)
    return pl.make_tile_group(type=type_, addrs=addr, mutex_ids=ids)

def slot(shape, dtype, space, layout, addr, mutex_id):
    type_ = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=type_, addrs=addr, mutex_ids=[mutex_id]).next()

def times_identity(left, eye, dtype):
    staged = slot([32, 32], eye.dtype, Space.Mat, pl.NZ, 0x70000, 29)
    right = slot([32, 32], eye.dtype, Space.Right, pl.ZN, 0, 30)
    total = slot([left.shape[0], 32], dtype, Space.Acc, pl.NZ, 0, 31)
    pl.load(staged, eye, [0, 0])
    pl.move(right, staged)
    pl.set_validshape(total, [left.valid_shape[0], 32])
    pl.matmul(total, left, right)
    return total
"""


def whole_numbers(dtype, *shape):
    """Values so small that every dtype holds them, and that their products add up exactly."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(numpy_dtype(dtype))
