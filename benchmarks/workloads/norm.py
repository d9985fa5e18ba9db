"""RMS norm of FP32 rows, and layer norm of FP16 rows."""

import numba
import numpy as np
import torch

import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

from .common import (
    LANES,
    MATRIX,
    Job,
    close_to,
    example,
    matrix_shape,
    output,
    ring,
    tensors,
    with_numba,
    workload,
)
from .rows import F32, FREE, map_rows, scratch_tiles

EPSILON = 1e-5


@pl.vector_function
def normalize_rows(src, gain, dst, rows, columns, reciprocal):
    everything = vf.create_mask(dtype=F32)
    for row in pl.range(rows):
        squares = vf.full(0.0)
        for column in pl.range(0, columns, LANES):
            x = vf.load_align(src, [row, column])
            tail = vf.update_mask(columns - column, dtype=F32)
            square = vf.mul(x, x, tail)
            squares = vf.add(squares, square, everything)
        squares = vf.reduce_sum(squares, everything)
        mean = vf.muls(squares, reciprocal, everything)
        mean = vf.adds(mean, EPSILON, everything)
        root, one = vf.sqrt(mean, everything), vf.full(1.0)
        factor = vf.div(one, root, everything)
        factor = vf.full(factor, everything)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=F32)
            x = vf.load_align(src, [row, column])
            y = vf.mul(x, factor, tail)
            weight = vf.load_align(gain, column)
            y = vf.mul(y, weight, tail)
            vf.store_align(dst, y, tail, [row, column])


def in_registers(src, dst, rows, columns, extra):
    normalize_rows(src, extra[0], dst, rows, columns, 1 / columns)


def in_tiles(src, dst, rows, columns, extra):
    gain, (tmp, column, as_row) = extra
    pl.set_validshape(column, [rows, 1])
    pl.mul(dst, src, src)
    pl.sum(column, dst, tmp, dim=0)
    pl.div(as_row, as_row, columns)
    pl.add(as_row, as_row, EPSILON)
    pl.rsqrt(as_row, as_row)
    pl.expand_mul(dst, src, column)
    pl.expand_mul(dst, dst, gain, dim=1)


def tiled(body, height, width):
    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, F32], gain: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]):
        weights = ring([1, width], F32, FREE, [6]).current()
        with pl.section_vector():
            pl.set_validshape(weights, [1, x.shape[1]])
            pl.load(weights, gain, [0, 0])
            map_rows(x, y, height, width, body, (weights, scratch_tiles(height, width)))

    return kernel


def rms_numba(x, gain, y):
    for i in numba.prange(len(x)):
        squares = np.float32(0)
        for j in range(x.shape[1]):
            squares += x[i, j] * x[i, j]
        factor = np.float32(1 / np.sqrt(squares / x.shape[1] + EPSILON))
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] * factor * gain[j]
    return y


def rms_norm(kernel, width, rng, scale):
    x = rng.normal(size=matrix_shape(width, np.float32, scale)).astype(np.float32)
    gain, y = rng.normal(size=width).astype(np.float32), output(x.shape, np.float32)
    tx, tgain = tensors(x, gain)

    def with_numpy():
        np.multiply(x, (1 / np.sqrt(np.vecdot(x, x) / width + EPSILON))[:, None], out=y)
        return np.multiply(y, gain, out=y)

    peers = {"NumPy": with_numpy, "PyTorch": lambda: torch.rms_norm(tx, [width], tgain, EPSILON)}
    peers |= with_numba(rms_numba, x, gain, y, fastmath=True)
    expected = x / np.sqrt(np.mean(x.astype(np.float64) ** 2, 1, keepdims=True) + EPSILON) * gain
    return Job(kernel, (x, gain[None], y), peers, close_to(expected, 1e-5))


def layer_norm(width, rng, scale):
    x = rng.normal(3, 2, matrix_shape(width, np.float16, scale)).astype(np.float16)
    gain, bias = rng.normal(size=(2, width)).astype(np.float32)
    y, wide = output(x.shape, np.float16), output(x.shape, np.float32)
    tx, tgain, tbias = tensors(x, gain, bias)

    def with_numpy():
        np.copyto(wide, x)
        np.subtract(wide, wide.mean(axis=1, keepdims=True), out=wide)
        np.multiply(wide, (1 / np.sqrt(np.vecdot(wide, wide) / width + EPSILON))[:, None], out=wide)
        return np.add(np.multiply(wide, gain, out=wide), bias, out=y, casting="same_kind")

    peers = {
        "NumPy": with_numpy,
        "PyTorch": lambda: torch.layer_norm(tx, [width], tgain, tbias, EPSILON),
    }
    centered = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    expected = centered / np.sqrt(centered.var(axis=1, keepdims=True) + EPSILON) * gain + bias
    arguments = (x, gain[None], bias[None], y)
    return Job(example("layer_norm").layer_norm, arguments, peers, close_to(expected, 1e-3, 1e-4))


WORKLOADS = [
    workload("RMS norm", rms_norm, tiled(in_registers, 8, 1024), 1024),
    workload("FP16 layer norm", layer_norm, 2048),
]
VARIANTS = [
    workload("RMS norm, rows of 4096", rms_norm, tiled(in_registers, 1, 4096), 4096),
    workload("RMS norm, tile ops", rms_norm, tiled(in_tiles, 8, 1024), 1024),
    workload("RMS norm, tile ops, rows of 128", rms_norm, tiled(in_tiles, 64, 128), 128),
    workload("FP16 layer norm, rows of 1001", layer_norm, 1001),
]
