"""A chain of shifts and logic: swap the bytes of each half word, then xor with the input."""

import numba
import numpy as np
import torch

import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

from .common import (
    LANES,
    MATRIX,
    Job,
    ceil_div,
    close_to,
    matrix_shape,
    output,
    ring,
    tensors,
    with_numba,
    workload,
)

FIELD = 0x00FF00FF
I32 = pl.DT_INT32


@pl.vector_function
def mix(x, field, mask, result):
    high = vf.shift_right(x, 8, mask)
    high = vf.and_(high, field, mask)
    low = vf.and_(x, field, mask)
    low = vf.shift_left(low, 8, mask)
    swapped = vf.or_(high, low, mask)
    result = vf.xor(swapped, x, mask)


@pl.vector_function
def mix_whole(src, dst, rows, columns):
    mask, field, y = vf.create_mask(dtype=I32), vf.full(FIELD, dtype=I32), vf.full(0, dtype=I32)
    for i in pl.range(0, src.shape[0] * src.shape[1], LANES):
        x = vf.load_align(src, i)
        mix(x, field, mask, y)
        vf.store_align(dst, y, mask, i)


@pl.vector_function
def mix_with_tails(src, dst, rows, columns):
    field, y = vf.full(FIELD, dtype=I32), vf.full(0, dtype=I32)
    for row in pl.range(rows):
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.load_align(src, [row, column])
            mix(x, field, tail, y)
            vf.store_align(dst, y, tail, [row, column])


@pl.vector_function
def mix_with_cursors(src, dst, rows, columns):
    mask, field, y = vf.create_mask(dtype=I32), vf.full(FIELD, dtype=I32), vf.full(0, dtype=I32)
    for _ in pl.range(rows * columns // LANES):
        x = vf.load_align(src, LANES, post_update=True)
        mix(x, field, mask, y)
        vf.store_align(dst, y, mask, LANES, post_update=True)


def whole_tiles(height, width, body=mix_whole, in_place=False):
    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, I32], y: pl.Tensor[MATRIX, I32]):
        inputs = ring([height, width], I32, 0x00000, [0, 1])
        outputs = ring([height, width], I32, 0x10000, [2, 3])
        across = x.shape[1] // width
        with pl.section_vector():
            for i in pl.range(
                pl.get_block_idx(), x.shape[0] // height * across, pl.get_block_num()
            ):
                src = inputs.next()
                dst = src if in_place else outputs.next()
                pl.load_tile(src, x, [i // across, i % across])
                body(src, dst, height, width)
                pl.store_tile(y, dst, [i // across, i % across])

    return kernel


def ragged_tiles(height, width):
    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, I32], y: pl.Tensor[MATRIX, I32]):
        inputs = ring([height, width], I32, 0x00000, [0, 1])
        outputs = ring([height, width], I32, 0x10000, [2, 3])
        share = ceil_div(x.shape[0], pl.get_block_num())
        with pl.section_vector():
            end = pl.min((pl.get_block_idx() + 1) * share, x.shape[0])
            for row in pl.range(pl.get_block_idx() * share, end, height):
                for column in pl.range(0, x.shape[1], width):
                    rows, columns = pl.min(height, end - row), pl.min(width, x.shape[1] - column)
                    src, dst = inputs.next(), outputs.next()
                    pl.set_validshape(src, [rows, columns])
                    pl.set_validshape(dst, [rows, columns])
                    pl.load(src, x, [row, column])
                    mix_with_tails(src, dst, rows, columns)
                    pl.store(y, dst, [row, column])

    return kernel


@pl.jit
def as_tile_ops(x: pl.Tensor[MATRIX, I32], y: pl.Tensor[MATRIX, I32]):
    """Not every release has `or_` for tiles. The two fields share no bit, so `xor` joins them."""
    shape = [16, 256]
    inputs, outputs = ring(shape, I32, 0x0000, [0, 1]), ring(shape, I32, 0x8000, [2, 3])
    scratch = ring(shape, I32, 0x10000, [4, 5, 6, 7])
    eights, high, low, tmp = scratch[0], scratch[1], scratch[2], scratch[3]
    with pl.section_vector():
        pl.expands(eights, 8)
        for i in pl.range(pl.get_block_idx(), x.shape[0] // 16, pl.get_block_num()):
            src, dst = inputs.next(), outputs.next()
            pl.load_tile(src, x, [i, 0])
            pl.shr(high, src, eights)
            pl.and_(high, high, FIELD)
            pl.and_(low, src, FIELD)
            pl.shl(low, low, eights)
            pl.xor(high, high, low, tmp)
            pl.xor(dst, high, src, tmp)
            pl.store_tile(y, dst, [i, 0])


def mix_numba(x, y):
    field = np.int32(FIELD)
    for i in numba.prange(x.size):
        y[i] = np.int32(np.int32(x[i] >> 8) & field | np.int32((x[i] & field) << 8)) ^ x[i]
    return y


def mix_numba_in_place(x):
    field = np.int32(FIELD)
    for i in numba.prange(x.size):
        x[i] ^= np.int32(np.int32(x[i] >> 8) & field | np.int32((x[i] & field) << 8))
    return x


def with_library(lib, x, y, high, low):
    def run():
        lib.bitwise_and(lib.bitwise_right_shift(x, 8, out=high), FIELD, out=high)
        lib.bitwise_left_shift(lib.bitwise_and(x, FIELD, out=low), 8, out=low)
        return lib.bitwise_xor(lib.bitwise_or(high, low, out=high), x, out=y)

    return run


def chain(kernel, width, rng, scale, in_place=False, **options):
    original = rng.integers(-(2**31), 2**31, matrix_shape(width, np.int32, scale), dtype=np.int32)
    x, spare = original.copy(), output(original.shape, np.int32)
    y = x if in_place else output(x.shape, np.int32)
    arrays = (x, y, np.empty_like(x) if in_place else y, spare)
    peers = {"NumPy": with_library(np, *arrays), "PyTorch": with_library(torch, *tensors(*arrays))}
    if in_place:
        peers |= with_numba(mix_numba_in_place, x.ravel())
        options["reset"] = lambda: np.copyto(x, original)
    else:
        peers |= with_numba(mix_numba, x.ravel(), y.ravel())
    expected = original.view(np.uint16).byteswap().view(np.int32) ^ original
    return Job(kernel, (x, y), peers, close_to(expected), **options)


WORKLOADS = [workload("bit chain", chain, whole_tiles(16, 256), 256)]
VARIANTS = [
    workload("bit chain, 64 blocks", chain, whole_tiles(8, 256), 256, blocks=64),
    workload("bit chain, [1, 8192] tiles", chain, whole_tiles(1, 8192), 32768),
    workload("bit chain, [1, 512] tiles", chain, whole_tiles(1, 512), 32768),
    workload("bit chain, 64×64 tiles on wide rows", chain, whole_tiles(64, 64), 2048),
    workload("bit chain, in place", chain, whole_tiles(16, 256, in_place=True), 256, in_place=True),
    workload("bit chain, masked tails", chain, ragged_tiles(8, 512), 1000),
    workload("bit chain, cursors", chain, whole_tiles(16, 256, mix_with_cursors), 256),
    workload("bit chain, tile ops", chain, as_tile_ops, 256),
]
