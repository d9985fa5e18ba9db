"""The sum of two FP16 matrices. Numba has no FP16 arithmetic on the CPU."""

import numpy as np
import torch

import pypto_mlir.language as pl

from .common import MATRIX, Job, ceil_div, close_to, matrix_shape, output, ring, tensors, workload

F16 = pl.DT_FP16


def rings(height, width):
    return (
        ring([height, width], F16, 0x00000, [0, 1]),
        ring([height, width], F16, 0x10000, [2, 3]),
        ring([height, width], F16, 0x20000, [4, 5]),
    )


def whole_tiles(height, width):
    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, F16], y: pl.Tensor[MATRIX, F16], z: pl.Tensor[MATRIX, F16]):
        xs, ys, zs = rings(height, width)
        with pl.section_vector():
            for i in pl.range(pl.get_block_idx(), x.shape[0] // height, pl.get_block_num()):
                for j in pl.range(x.shape[1] // width):
                    a, b, c = xs.next(), ys.next(), zs.next()
                    pl.load_tile(a, x, [i, j])
                    pl.load_tile(b, y, [i, j])
                    pl.add(c, a, b)
                    pl.store_tile(z, c, [i, j])

    return kernel


@pl.jit
def ragged_tiles(x: pl.Tensor[MATRIX, F16], y: pl.Tensor[MATRIX, F16], z: pl.Tensor[MATRIX, F16]):
    xs, ys, zs = rings(64, 128)
    height, width = x.shape
    across = ceil_div(width, 128)
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), ceil_div(height, 64) * across, pl.get_block_num()):
            row, column = i // across * 64, i % across * 128
            shape = [pl.min(64, height - row), pl.min(128, width - column)]
            a, b, c = xs.next(), ys.next(), zs.next()
            pl.set_validshape(a, shape)
            pl.set_validshape(b, shape)
            pl.set_validshape(c, shape)
            pl.load(a, x, [row, column])
            pl.load(b, y, [row, column])
            pl.add(c, a, b)
            pl.store(z, c, [row, column])


@pl.jit
def pipelined(x: pl.Tensor[MATRIX, F16], y: pl.Tensor[MATRIX, F16], z: pl.Tensor[MATRIX, F16]):
    """Each trip loads the tiles of the next one."""
    xs, ys, zs = rings(16, 512)
    count, step = x.shape[0] // 16, pl.get_block_num()
    with pl.section_vector():
        first = pl.get_block_idx()
        if first < count:
            pl.load_tile(xs.next(), x, [first, 0])
            pl.load_tile(ys.next(), y, [first, 0])
        for i in pl.range(first, count, step):
            a, b, c = xs.current(), ys.current(), zs.next()
            if i + step < count:
                pl.load_tile(xs.next(), x, [i + step, 0])
                pl.load_tile(ys.next(), y, [i + step, 0])
            pl.add(c, a, b)
            pl.store_tile(z, c, [i, 0])


def add(kernel, width, rng, scale):
    x, y = rng.normal(size=(2, *matrix_shape(width, np.float16, scale))).astype(np.float16)
    z = output(x.shape, np.float16)
    tx, ty, tz = tensors(x, y, z)
    peers = {"NumPy": lambda: np.add(x, y, out=z), "PyTorch": lambda: torch.add(tx, ty, out=tz)}
    return Job(kernel, (x, y, z), peers, close_to((x.astype(np.float64) + y).astype(np.float16)))


WORKLOADS = [workload("FP16 add", add, whole_tiles(64, 64), 512)]
VARIANTS = [
    workload("FP16 add, 128×128 tiles", add, whole_tiles(128, 128), 1024),
    workload("FP16 add, [1, 8192] tiles", add, whole_tiles(1, 8192), 16384),
    workload("FP16 add, 64×64 tiles on wide rows", add, whole_tiles(64, 64), 4096),
    workload("FP16 add, ragged edges", add, ragged_tiles, 1001),
    workload("FP16 add, pipelined loads", add, pipelined, 512),
]
