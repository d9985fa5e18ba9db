"""A whole tensor over its root mean square, in two phases with a barrier across the blocks."""

import numba
import numpy as np
import torch

import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

from .common import (
    BLOCKS,
    LANES,
    MATRIX,
    Job,
    close_to,
    matrix_shape,
    output,
    ring,
    tensors,
    with_numba,
    workload,
)

F32 = pl.DT_FP32
HEIGHT, WIDTH = 8, 1024


@pl.vector_function
def add_squares(src, sums, rows):
    everything, total = vf.create_mask(dtype=F32), vf.load_align(sums, 0)
    for start in pl.range(0, rows * WIDTH, LANES):
        x = vf.load_align(src, start)
        square = vf.mul(x, x, everything)
        total = vf.add(total, square, everything)
    vf.store_align(sums, total, everything, 0)


@pl.vector_function
def find_factor(partials, factor, blocks, reciprocal):
    everything, total = vf.create_mask(dtype=F32), vf.full(0.0)
    for block in pl.range(blocks):
        part = vf.load_align(partials, block * LANES)
        total = vf.add(total, part, everything)
    total = vf.reduce_sum(total, everything)
    mean = vf.muls(total, reciprocal, everything)
    root, one = vf.sqrt(mean, everything), vf.full(1.0)
    result = vf.div(one, root, everything)
    result = vf.full(result, everything)
    vf.store_align(factor, result, everything, 0)


@pl.vector_function
def scale_rows(src, factor, dst, rows):
    everything, by = vf.create_mask(dtype=F32), vf.load_align(factor, 0)
    for start in pl.range(0, rows * WIDTH, LANES):
        x = vf.load_align(src, start)
        y = vf.mul(x, by, everything)
        vf.store_align(dst, y, everything, start)


def load_rows(inputs, x, start):
    src, rows = inputs.next(), pl.min(HEIGHT, x.shape[0] - start)
    pl.set_validshape(src, [rows, WIDTH])
    pl.load(src, x, [start, 0])
    return src, rows


@pl.jit
def normalize(
    x: pl.Tensor[MATRIX, F32], workspace: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]
):
    inputs = ring([HEIGHT, WIDTH], F32, 0x00000, [0, 1])
    outputs = ring([HEIGHT, WIDTH], F32, 0x10000, [2, 3])
    sums = ring([1, LANES], F32, 0x20000, [4]).current()
    factor = ring([1, LANES], F32, 0x20100, [5]).current()
    partials = ring([BLOCKS, LANES], F32, 0x20200, [6]).current()
    with pl.section_vector():
        block, blocks = pl.get_block_idx(), pl.get_block_num()
        pl.expands(sums, 0.0)
        for start in pl.range(block * HEIGHT, x.shape[0], blocks * HEIGHT):
            src, rows = load_rows(inputs, x, start)
            add_squares(src, sums, rows)
        pl.store(workspace, sums, [block, 0])
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        pl.load(partials, workspace, [0, 0])
        find_factor(partials, factor, blocks, 1 / (x.shape[0] * WIDTH))
        for start in pl.range(block * HEIGHT, x.shape[0], blocks * HEIGHT):
            src, rows = load_rows(inputs, x, start)
            dst = outputs.next()
            pl.set_validshape(dst, [rows, WIDTH])
            scale_rows(src, factor, dst, rows)
            pl.store(y, dst, [start, 0])


def normalize_numba(x, y):
    total = 0.0
    for i in numba.prange(len(x)):
        squares = np.float32(0)
        for j in range(x.shape[1]):
            squares += x[i, j] * x[i, j]
        total += squares
    factor = np.float32(1 / np.sqrt(total / x.size))
    for i in numba.prange(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] * factor
    return y


def global_norm(kernel, rng, scale):
    x = rng.normal(size=matrix_shape(WIDTH, np.float32, scale)).astype(np.float32)
    y, workspace = output(x.shape, np.float32), output((BLOCKS, LANES), np.float32)
    tx, ty = tensors(x, y)
    peers = {
        "NumPy": lambda: np.multiply(x, 1 / np.sqrt(np.vecdot(x, x).sum() / x.size), out=y),
        "PyTorch": lambda: torch.mul(tx, x.size**0.5 / tx.norm(dim=1).norm(), out=ty),
    } | with_numba(normalize_numba, x, y, fastmath=True)
    expected = x / np.sqrt(np.mean(x.astype(np.float64) ** 2))
    return Job(kernel, (x, workspace, y), peers, close_to(expected, 1e-4))


WORKLOADS = []
VARIANTS = [workload("global norm, with sync_all", global_norm, normalize)]
