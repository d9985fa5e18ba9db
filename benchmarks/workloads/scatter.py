"""Stores whose lanes are not consecutive: scatters, sparse masks and strided blocks."""

import numba
import numpy as np

import pypto_mlir.language as pl
from pypto_mlir.language import vf

from .common import (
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
from .rows import F32, SCRATCH, map_rows

HEIGHT, WIDTH = 8, 1024
BLOCK_LANES = 8


@pl.vector_function
def scatter_rows(src, dst, rows, places):
    every = vf.create_mask(dtype=F32)
    for row in pl.range(rows):
        for column in pl.range(0, WIDTH, LANES):
            x = vf.load_align(src, row * WIDTH + column)
            index = vf.load_align(places, column)
            vf.scatter(dst + row * WIDTH, x, index, every)


def permute_tile(src, dst, rows, columns, places):
    scatter_rows(src, dst, rows, places)


@pl.jit
def permute(
    x: pl.Tensor[MATRIX, F32], order: pl.Tensor[[1, WIDTH], pl.DT_UINT32], y: pl.Tensor[MATRIX, F32]
):
    places = ring([1, WIDTH], pl.DT_UINT32, SCRATCH, [4]).current()
    with pl.section_vector():
        pl.load(places, order, [0, 0])
        map_rows(x, y, HEIGHT, WIDTH, permute_tile, places)


@pl.vector_function
def store_positive(src, dst, rows):
    every = vf.create_mask(dtype=F32)
    for start in pl.range(0, rows * WIDTH, LANES):
        x = vf.load_align(src, start)
        is_positive = vf.gt(x, 0.0, every)
        vf.store_align(dst + start, x, is_positive)


def keep_positive_tile(src, dst, rows, columns, unused):
    pl.expands(dst, 0.0)
    store_positive(src, dst, rows)


@pl.jit
def keep_positive(x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]):
    with pl.section_vector():
        map_rows(x, y, HEIGHT, WIDTH, keep_positive_tile, 0)


@pl.vector_function
def deal_blocks(src, dst, rows):
    every = vf.create_mask(dtype=F32)
    for row in pl.range(rows):
        for register in pl.range(WIDTH // LANES):
            x = vf.load_align(src, row * WIDTH + register * LANES)
            vf.store_align(
                dst + (row * WIDTH + register * BLOCK_LANES),
                x,
                every,
                block_stride=WIDTH // LANES,
                data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY,
            )


def transpose_blocks_tile(src, dst, rows, columns, unused):
    deal_blocks(src, dst, rows)


@pl.jit
def transpose_blocks(x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]):
    with pl.section_vector():
        map_rows(x, y, HEIGHT, WIDTH, transpose_blocks_tile, 0)


def permute_numba(x, order, y):
    for i in numba.prange(len(x)):
        for j in range(x.shape[1]):
            y[i, order[j]] = x[i, j]
    return y


def matrices(rng, scale):
    x = rng.normal(size=matrix_shape(WIDTH, np.float32, scale)).astype(np.float32)
    return x, output(x.shape, np.float32)


def permutation(kernel, rng, scale):
    (x, y), order = matrices(rng, scale), rng.permutation(WIDTH)
    tx, ty, indices = tensors(x, y, order)

    def with_numpy():
        y[:, order] = x
        return y

    peers = {"NumPy": with_numpy, "PyTorch": lambda: ty.index_copy_(1, indices, tx)}
    peers |= with_numba(permute_numba, x, order, y)
    arguments = x, order.astype(np.uint32)[None], y
    return Job(kernel, arguments, peers, close_to(x[:, np.argsort(order)]))


def sparse_mask(kernel, rng, scale):
    x, y = matrices(rng, scale)
    tx, ty = tensors(x, y)
    peers = {"NumPy": lambda: np.maximum(x, 0, out=y), "PyTorch": lambda: ty.copy_(tx).relu_()}
    return Job(kernel, (x, y), peers, close_to(np.where(x > 0, x, 0)))


def strided_blocks(kernel, rng, scale):
    x, y = matrices(rng, scale)
    turned = x.reshape(len(x), WIDTH // LANES, -1, BLOCK_LANES).swapaxes(1, 2)
    target = y.reshape(turned.shape)
    source, destination = tensors(turned, target)

    def with_numpy():
        np.copyto(target, turned)
        return y

    peers = {"NumPy": with_numpy, "PyTorch": lambda: destination.copy_(source)}
    return Job(kernel, (x, y), peers, close_to(turned.reshape(x.shape)))


WORKLOADS = []
VARIANTS = [
    workload("scatter, a permutation of each row", permutation, permute),
    workload("scatter, a store under a sparse mask", sparse_mask, keep_positive),
    workload("scatter, a store of strided blocks", strided_blocks, transpose_blocks),
]
