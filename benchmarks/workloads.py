"""Kernels written as for the device, each beside the same job in NumPy, PyTorch and Numba."""

import runpy
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import torch

import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

MATRIX = [pl.DYNAMIC, pl.DYNAMIC]
FREQUENCY = pl.HistType.FREQUENCY


class Workload(NamedTuple):
    name: str
    expected: np.ndarray
    contenders: dict[str, Callable[[], object]]
    """Each does the job and returns its result. The first is ours."""
    tolerance: float = 0


def example(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parent.parent / f"examples/{name}.py"))


def launching(kernel, *arguments):
    def run():
        kernel(*arguments)
        return arguments[-1]

    return run


@pl.vector_function
def count_bytes(data, bins, first):
    bytes_mask = vf.create_mask(dtype=pl.DT_UINT8)
    bins_mask = vf.create_mask(dtype=pl.DT_UINT16)
    low, high = vf.full(0, dtype=pl.DT_UINT16), vf.full(0, dtype=pl.DT_UINT16)
    if not first:
        low = vf.load_align(bins, 0)
        high = vf.load_align(bins, 128)
    for row in pl.range(128):
        values = vf.load_align(data, row * 256)
        low = vf.histograms(values, bytes_mask, bin_type=pl.BinType.BIN0, hist_type=FREQUENCY)
        high = vf.histograms(values, bytes_mask, bin_type=pl.BinType.BIN1, hist_type=FREQUENCY)
    vf.store_align(bins, low, bins_mask, 0)
    vf.store_align(bins, high, bins_mask, 128)


@pl.jit
def histogram_kernel(x: pl.Tensor[MATRIX, pl.DT_UINT8], counts: pl.Tensor[[1, 256], pl.DT_UINT16]):
    buffers = pl.make_tile_group(
        type=pl.TileType([128, 256], pl.DT_UINT8), addrs=0, mutex_ids=[0, 1]
    )
    bins = pl.make_tile_group(
        type=pl.TileType([1, 256], pl.DT_UINT16), addrs=0x10000, mutex_ids=[2]
    ).current()
    with pl.section_vector():
        for i in pl.range(x.shape[0] // 128):
            data = buffers.next()
            pl.load_tile(data, x, [i, 0])
            count_bytes(data, bins, i == 0)
        pl.store(counts, bins, [0, 0])


@numba.njit
def histogram_numba(x, counts):
    counts[:] = 0
    for value in x:
        counts[value] += 1
    return counts


def histogram(rng):
    x = rng.integers(0, 256, (2048, 256), dtype=np.uint8)
    flat, counts = x.ravel(), np.zeros(256, np.uint32)
    tensor = torch.from_numpy(flat)
    return Workload(
        "byte histogram, 512 KiB",
        np.bincount(flat, minlength=256),
        {
            "pypto-mlir": launching(histogram_kernel, x, np.zeros((1, 256), np.uint16)),
            "NumPy": lambda: np.bincount(flat, minlength=256),
            "PyTorch": lambda: torch.bincount(tensor, minlength=256),
            "Numba": lambda: histogram_numba(flat, counts),
        },
    )


@pl.vector_function
def mix_bits(src, dst):
    mask = vf.create_mask(dtype=pl.DT_INT32)
    field = vf.full(0x00FF00FF, dtype=pl.DT_INT32)
    for i in pl.range(0, 4096, 64):
        x = vf.load_align(src, i)
        high = vf.and_(vf.shift_right(x, 8, mask), field, mask)
        low = vf.shift_left(vf.and_(x, field, mask), 8, mask)
        vf.store_align(dst, vf.xor(vf.or_(high, low, mask), x, mask), mask, i)


@pl.jit
def bits_kernel(x: pl.Tensor[MATRIX, pl.DT_INT32], y: pl.Tensor[MATRIX, pl.DT_INT32]):
    tile = pl.TileType([16, 256], pl.DT_INT32)
    inputs = pl.make_tile_group(type=tile, addrs=0, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=tile, addrs=0x8000, mutex_ids=[2, 3])
    with pl.section_vector():
        for i in pl.range(x.shape[0] // 16):
            src, dst = inputs.next(), outputs.next()
            pl.load_tile(src, x, [i, 0])
            mix_bits(src, dst)
            pl.store_tile(y, dst, [i, 0])


@numba.njit
def bits_numba(x, y):
    field = np.int32(0x00FF00FF)
    for i in range(x.size):
        y[i] = np.int32(np.int32(x[i] >> 8) & field | np.int32((x[i] & field) << 8)) ^ x[i]
    return y


def bit_chain(rng):
    x = rng.integers(-(2**31), 2**31, (512, 256), dtype=np.int32)
    y, spare = np.empty_like(x), np.empty_like(x)

    def with_library(lib, right_shift, left_shift, x, y, spare):
        def run():
            lib.bitwise_and(right_shift(x, 8, out=y), 0x00FF00FF, out=y)
            left_shift(lib.bitwise_and(x, 0x00FF00FF, out=spare), 8, out=spare)
            return lib.bitwise_xor(lib.bitwise_or(y, spare, out=y), x, out=y)

        return run

    tensors = map(torch.from_numpy, (x, y, spare))
    flat_x, flat_y = x.ravel(), y.ravel()
    return Workload(
        "shift/logic chain, 512 KiB",
        x.view(np.uint16).byteswap().view(np.int32) ^ x,
        {
            "pypto-mlir": launching(bits_kernel, x, y),
            "NumPy": with_library(np, np.right_shift, np.left_shift, x, y, spare),
            "PyTorch": with_library(
                torch, torch.bitwise_right_shift, torch.bitwise_left_shift, *tensors
            ),
            "Numba": lambda: bits_numba(flat_x, flat_y),
        },
    )


@pl.jit
def add_kernel(
    x: pl.Tensor[MATRIX, pl.DT_FP16],
    y: pl.Tensor[MATRIX, pl.DT_FP16],
    z: pl.Tensor[MATRIX, pl.DT_FP16],
):
    tile = pl.TileType([64, 64], pl.DT_FP16)
    xs = pl.make_tile_group(type=tile, addrs=0x0000, mutex_ids=[0, 1])
    ys = pl.make_tile_group(type=tile, addrs=0x4000, mutex_ids=[2, 3])
    zs = pl.make_tile_group(type=tile, addrs=0x8000, mutex_ids=[4, 5])
    with pl.section_vector():
        for i in pl.range(x.shape[0] // 64):
            for j in pl.range(x.shape[1] // 64):
                a, b, c = xs.next(), ys.next(), zs.next()
                pl.load_tile(a, x, [i, j])
                pl.load_tile(b, y, [i, j])
                pl.add(c, a, b)
                pl.store_tile(z, c, [i, j])


def fp16_add(rng):
    """Numba has no FP16 arithmetic on the CPU."""
    x, y = rng.normal(size=(2, 512, 512)).astype(np.float16)
    z = np.empty_like(x)
    tx, ty, tz = map(torch.from_numpy, (x, y, z))
    return Workload(
        "FP16 add, 512 x 512",
        (x.astype(np.float32) + y).astype(np.float16),
        {
            "pypto-mlir": launching(add_kernel, x, y, z),
            "NumPy": lambda: np.add(x, y, out=z),
            "PyTorch": lambda: torch.add(tx, ty, out=tz),
        },
    )


def matmul(rng):
    """The peers multiply FP32 copies, with BLAS."""
    a, b = rng.normal(size=(2, 1024, 1024)).astype(np.float16)
    wide_a, wide_b, c = a.astype(np.float32), b.astype(np.float32), np.empty(a.shape, np.float32)
    ta, tb, tc = map(torch.from_numpy, (wide_a, wide_b, c))
    return Workload(
        "FP16 matmul, 1024³",
        a.astype(np.float64) @ b.astype(np.float64),
        {
            "pypto-mlir": launching(example("matmul").matmul[32], a, b, c),
            "NumPy": lambda: np.matmul(wide_a, wide_b, out=c),
            "PyTorch": lambda: torch.matmul(ta, tb, out=tc),
        },
        tolerance=1e-3,
    )


def attention(rng):
    """PyTorch works on FP32 copies."""
    flash = example("flash_attention")
    q, k, v = rng.normal(size=(3, 2, 1024, 128)).astype(np.float16)
    tensors = [torch.from_numpy(x).float()[None] for x in (q, k, v)]
    peer = torch.nn.functional.scaled_dot_product_attention
    return Workload(
        "causal attention, 2 x 1024 x 128",
        flash.reference(q, k, v),
        {
            "pypto-mlir": launching(flash.attention[16], q, k, v, np.empty_like(q)),
            "PyTorch": lambda: peer(*tensors, is_causal=True),
        },
        tolerance=4e-3,
    )


WORKLOADS = [histogram, bit_chain, fp16_add, matmul, attention]
