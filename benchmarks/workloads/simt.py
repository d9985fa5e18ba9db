"""SIMT kernels: a gather, atomics, a tree through a tile, warp shuffles, and plain arithmetic."""

import math

import numba
import numpy as np
import torch

import pypto_mlir.language as pl
from pypto_mlir.language import simt

from .common import (
    BLOCKS,
    Job,
    ceil_div,
    close_to,
    matrix_shape,
    output,
    tensors,
    with_numba,
    workload,
)

F32, I32 = pl.DT_FP32, pl.DT_INT32
ROW, MATRIX = [pl.STATIC], [pl.STATIC, pl.STATIC]
THREADS, WARP = 256, 32
WARPS = THREADS // WARP
BINS = 256


def shared_row(dtype, length):
    return pl.make_tile(pl.TileType(shape=[1, length], dtype=dtype), addr=0)


def grid_stride(n):
    first = simt.block_idx().x * THREADS + simt.thread_idx().x
    return pl.range(first, n, simt.grid_dim().x * THREADS)


# An embedding lookup


@pl.jit(mode="simt", max_threads=THREADS)
def lookup(table: pl.Tensor[MATRIX, F32], ids: pl.Tensor[ROW, I32], out: pl.Tensor[MATRIX, F32]):
    token = simt.block_idx().x * WARPS + simt.thread_idx().y
    if token < ids.shape[0]:
        row = ids[token]
        for column in pl.range(simt.thread_idx().x, table.shape[1], WARP):
            out[token, column] = table[row, column]


@pl.jit(mode="simt", max_threads=THREADS)
def lookup_flat(
    table: pl.Tensor[MATRIX, F32], ids: pl.Tensor[ROW, I32], out: pl.Tensor[MATRIX, F32]
):
    i = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
    token, column = i // table.shape[1], i % table.shape[1]
    if token < ids.shape[0]:
        out[token, column] = table[ids[token], column]


def lookup_numba(table, ids, out):
    for token in numba.prange(len(ids)):
        row = table[ids[token]]
        for column in range(len(row)):
            out[token, column] = row[column]
    return out


def embedding(kernel, width, rng, scale):
    tokens, _ = shape = matrix_shape(width, np.float32, scale)
    table, out = rng.normal(size=shape).astype(np.float32), output(shape, np.float32)
    ids = rng.integers(tokens, size=tokens, dtype=np.int32)
    wide = ids.astype(np.int64)
    source, indices, target = tensors(table, wide, out)
    peers = {
        "NumPy": lambda: np.take(table, wide, axis=0, out=out, mode="clip"),
        "PyTorch": lambda: torch.index_select(source, 0, indices, out=target),
        **with_numba(lookup_numba, table, ids, out),
    }
    by_rows = ceil_div(tokens, WARPS), (WARP, WARPS)
    launch = by_rows if kernel is lookup else (ceil_div(out.size, THREADS), THREADS)
    return Job(kernel, (table, ids, out), peers, close_to(table[ids]), launch)


# A histogram


@pl.vector_function(mode="simt", max_threads=THREADS)
def count_in_tile(keys, totals, bins):
    thread = simt.thread_idx().x
    bins[0, thread] = 0
    simt.syncthreads()
    for i in grid_stride(keys.shape[0]):
        simt.atomic_add(bins, [0, keys[i]], 1)
    simt.syncthreads()
    simt.atomic_add(totals, [thread], bins[0, thread])


@pl.jit
def count(keys: pl.Tensor[ROW, I32], totals: pl.Tensor[[BINS], I32]):
    with pl.section_vector():
        count_in_tile[THREADS](keys, totals, shared_row(I32, BINS))


@pl.jit(mode="simt", max_threads=THREADS)
def count_in_tensor(keys: pl.Tensor[ROW, I32], totals: pl.Tensor[[BINS], I32]):
    for i in grid_stride(keys.shape[0]):
        simt.atomic_add(totals, [keys[i]], 1)


def count_numba(keys, parts):
    totals = np.zeros((parts, BINS), np.int32)
    for part in numba.prange(parts):
        own = totals[part]
        for key in keys[part * len(keys) // parts : (part + 1) * len(keys) // parts]:
            own[np.uint32(key)] += 1
    return totals.sum(axis=0)


def histogram(kernel, rng, scale):
    keys = rng.integers(BINS, size=math.prod(matrix_shape(1, np.int32, scale)), dtype=np.int32)
    (source,) = tensors(keys)
    peers = {
        "NumPy": lambda: np.bincount(keys, minlength=BINS),
        "PyTorch": lambda: torch.bincount(source, minlength=BINS),
        **with_numba(count_numba, keys, numba.get_num_threads()),
    }
    expected = np.count_nonzero(keys == np.arange(BINS)[:, None], axis=1)
    launch = BLOCKS if kernel is count else (BLOCKS, THREADS)
    arguments = keys, output(BINS, np.int32)
    return Job(kernel, arguments, peers, close_to(expected), launch, accumulates=True)


# A tree reduction


@pl.vector_function(mode="simt")
def block_sum(value, partial):
    thread = simt.thread_idx().x
    partial[0, thread] = value
    simt.syncthreads()
    half = THREADS // 2
    while half > 0:
        if thread < half:
            partial[0, thread] += partial[0, thread + half]
        simt.syncthreads()
        half //= 2
    return partial[0, 0]


@pl.vector_function(mode="simt", max_threads=THREADS)
def sum_threads(x, total, partial):
    own = 0.0
    for i in grid_stride(x.shape[0]):
        own += x[i]
    own = block_sum(own, partial)
    if simt.thread_idx().x == 0:
        simt.atomic_add(total, [0], own)


@pl.jit
def sum_all(x: pl.Tensor[ROW, F32], total: pl.Tensor[[1], F32]):
    with pl.section_vector():
        sum_threads[THREADS](x, total, shared_row(F32, THREADS))


@pl.vector_function(mode="simt", max_threads=THREADS)
def sum_rows_threads(x, totals, partial):
    for row in pl.range(simt.block_idx().x, x.shape[0], simt.grid_dim().x):
        own = 0.0
        for column in pl.range(simt.thread_idx().x, x.shape[1], THREADS):
            own += x[row, column]
        own = block_sum(own, partial)
        if simt.thread_idx().x == 0:
            totals[row] = own
        simt.syncthreads()


@pl.jit
def sum_rows(x: pl.Tensor[MATRIX, F32], totals: pl.Tensor[ROW, F32]):
    with pl.section_vector():
        sum_rows_threads[THREADS](x, totals, shared_row(F32, THREADS))


def sum_numba(x):
    total = np.float32(0)
    for i in numba.prange(len(x)):
        total += x[i]
    return total


def sum_rows_numba(x, totals):
    for row in numba.prange(len(x)):
        total = np.float32(0)
        for column in range(x.shape[1]):
            total += x[row, column]
        totals[row] = total
    return totals


def reduction(rng, scale):
    x = rng.random(math.prod(matrix_shape(1, np.float32, scale)), np.float32)
    (source,) = tensors(x)
    peers = {"NumPy": x.sum, "PyTorch": source.sum, **with_numba(sum_numba, x, fastmath=True)}
    check = close_to(x.sum(dtype=np.float64, keepdims=True), rtol=1e-4)
    return Job(sum_all, (x, output(1, np.float32)), peers, check, accumulates=True)


def row_sums(width, rng, scale):
    x = rng.random(matrix_shape(width, np.float32, scale), np.float32)
    source, target = tensors(x, totals := output(len(x), np.float32))
    peers = {
        "NumPy": lambda: x.sum(axis=1, out=totals),
        "PyTorch": lambda: torch.sum(source, 1, out=target),
        **with_numba(sum_rows_numba, x, totals, fastmath=True),
    }
    return Job(sum_rows, (x, totals), peers, close_to(x.sum(1, np.float64), rtol=1e-4))


# A softmax, with a warp for each row


@pl.jit(mode="simt", max_threads=THREADS)
def softmax_by_warps(x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]):
    row, lane = simt.block_idx().x * WARPS + simt.thread_idx().x // WARP, simt.lane_id()
    if row >= x.shape[0]:
        return
    largest = -3.0e38
    for column in pl.range(lane, x.shape[1], WARP):
        largest = simt.max(largest, x[row, column])
    for step in pl.range(5):
        largest = simt.max(largest, simt.warp_shfl_xor(largest, simt.cast(1 << step, I32)))
    total = 0.0
    for column in pl.range(lane, x.shape[1], WARP):
        weight = simt.exp(x[row, column] - largest)
        y[row, column] = weight
        total += weight
    for step in pl.range(5):
        total += simt.warp_shfl_xor(total, simt.cast(1 << step, I32))
    scale = 1.0 / total
    for column in pl.range(lane, x.shape[1], WARP):
        y[row, column] *= scale


def softmax_numba(x, y):
    for row in numba.prange(len(x)):
        largest, total = x[row].max(), np.float32(0)
        for column in range(x.shape[1]):
            y[row, column] = weight = np.exp(x[row, column] - largest)
            total += weight
        y[row] *= 1 / total
    return y


def softmax(width, rng, scale):
    x = rng.normal(0, 4, matrix_shape(width, np.float32, scale)).astype(np.float32)
    source, target = tensors(x, y := output(x.shape, np.float32))

    def with_numpy():
        np.exp(np.subtract(x, x.max(axis=1, keepdims=True), out=y), out=y)
        return np.divide(y, y.sum(axis=1, keepdims=True), out=y)

    peers = {
        "NumPy": with_numpy,
        "PyTorch": lambda: torch.softmax(source, 1, out=target),
        **with_numba(softmax_numba, x, y, fastmath=True),
    }
    weights = np.exp(x.astype(np.float64))
    check = close_to(weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    return Job(softmax_by_warps, (x, y), peers, check, (ceil_div(len(x), WARPS), THREADS))


# GELU


@pl.jit(mode="simt", max_threads=THREADS)
def gelu_by_threads(x: pl.Tensor[ROW, F32], y: pl.Tensor[ROW, F32]):
    i = simt.block_idx().x * simt.block_dim().x + simt.thread_idx().x
    if i < x.shape[0]:
        value = x[i]
        y[i] = 0.5 * value * (1.0 + simt.erf(value * math.sqrt(0.5)))


def gelu_numba(x, y):
    half, root = np.float32(0.5), np.float32(math.sqrt(0.5))
    for i in numba.prange(len(x)):
        y[i] = half * x[i] * (np.float32(1) + math.erf(x[i] * root))
    return y


def gelu(rng, scale):
    x = rng.normal(0, 2, math.prod(matrix_shape(1, np.float32, scale))).astype(np.float32)
    source, target = tensors(x, y := output(x.shape, np.float32))
    peers = {
        "PyTorch": lambda: torch.ops.aten.gelu.out(source, out=target),
        **with_numba(gelu_numba, x, y, fastmath=True),
    }
    expected = x * torch.special.ndtr(source.double()).numpy()
    check = close_to(expected, rtol=1e-5, atol=2e-6)
    return Job(gelu_by_threads, (x, y), peers, check, (ceil_div(len(x), THREADS), THREADS))


WORKLOADS = [
    workload("SIMT embedding lookup", embedding, lookup, 256, unit="SIMT"),
    workload("SIMT histogram", histogram, count, unit="SIMT"),
    workload("SIMT tree reduction", reduction, unit="SIMT"),
    workload("SIMT softmax", softmax, 1024, unit="SIMT"),
    workload("SIMT GELU", gelu, unit="SIMT"),
]
VARIANTS = [
    workload(
        "SIMT embedding lookup, a thread for each element", embedding, lookup_flat, 256, unit="SIMT"
    ),
    workload(
        "SIMT embedding lookup, the same on rows of 100", embedding, lookup_flat, 100, unit="SIMT"
    ),
    workload("SIMT histogram, atomics on the tensor", histogram, count_in_tensor, unit="SIMT"),
    workload("SIMT tree reduction, one for each row of 4096", row_sums, 4096, unit="SIMT"),
    workload("SIMT softmax, rows of 100", softmax, 100, unit="SIMT"),
]
