"""The softmax of each FP32 row."""

import numba
import numpy as np
import torch

import pypto_mlir.language as pl

from .common import (
    MATRIX,
    Job,
    close_to,
    example,
    matrix_shape,
    output,
    tensors,
    with_numba,
    workload,
)
from .rows import F32, map_rows, scratch_tiles

softmax_rows = example("softmax").softmax_rows


def in_registers(src, dst, rows, columns, _scratch):
    softmax_rows(src, dst, rows, columns)


def in_tiles(src, dst, rows, columns, scratch):
    tmp, column, _ = scratch
    pl.set_validshape(column, [rows, 1])
    pl.maximum(column, src, tmp, dim=0)
    pl.expand_sub(dst, src, column)
    pl.exp(dst, dst)
    pl.sum(column, dst, tmp, dim=0)
    pl.expand_div(dst, dst, column)


def tiled(body, height, width):
    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]):
        with pl.section_vector():
            map_rows(x, y, height, width, body, scratch_tiles(height, width))

    return kernel


def softmax_numba(x, y):
    for i in numba.prange(len(x)):
        peak, total = x[i, 0], np.float32(0)
        for j in range(x.shape[1]):
            peak = max(peak, x[i, j])
        for j in range(x.shape[1]):
            y[i, j] = np.exp(x[i, j] - peak)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total
    return y


def softmax(kernel, width, rng, scale):
    x = rng.normal(0, 3, matrix_shape(width, np.float32, scale)).astype(np.float32)
    y = output(x.shape, np.float32)
    tx, ty = tensors(x, y)

    def with_numpy():
        np.exp(np.subtract(x, x.max(axis=1, keepdims=True), out=y), out=y)
        return np.multiply(y, 1 / y.sum(axis=1, keepdims=True), out=y)

    peers = {"NumPy": with_numpy, "PyTorch": lambda: torch.softmax(tx, 1, out=ty)}
    peers |= with_numba(softmax_numba, x, y, fastmath=True)
    weights = np.exp(x.astype(np.float64))
    return Job(kernel, (x, y), peers, close_to(weights / weights.sum(axis=1, keepdims=True), 2e-5))


WORKLOADS = [
    workload("softmax, vector function", softmax, example("softmax").softmax, 1024),
    workload("softmax, tile ops", softmax, tiled(in_tiles, 8, 1024), 1024),
]
VARIANTS = [
    workload(f"softmax, {form}, rows of {width}", softmax, tiled(body, *tile), width)
    for form, body in (("vector function", in_registers), ("tile ops", in_tiles))
    for width, tile in ((128, (64, 128)), (777, (8, 1024)), (4096, (2, 4096)))
]
