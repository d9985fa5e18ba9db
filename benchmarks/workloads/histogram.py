"""The frequency of each byte value."""

import numba
import numpy as np
import torch

import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

from .common import LANES, MATRIX, Job, close_to, matrix_shape, ring, with_numba, workload

FREQUENCY = pl.HistType.FREQUENCY
U8, U16, I32 = pl.DT_UINT8, pl.DT_UINT16, pl.DT_INT32


@pl.vector_function
def count_bytes(data, bins, totals, rows):
    """A tile cannot overflow the 16-bit bins, which are then added to 32-bit totals."""
    bytes_mask, halves = vf.create_mask(dtype=U8), vf.create_mask(dtype=U16)
    low, high = vf.full(0, dtype=U16), vf.full(0, dtype=U16)
    for row in pl.range(rows):
        values = vf.load_align(data, row * 256)
        low = vf.histograms(values, bytes_mask, bin_type=pl.BinType.BIN0, hist_type=FREQUENCY)
        high = vf.histograms(values, bytes_mask, bin_type=pl.BinType.BIN1, hist_type=FREQUENCY)
    vf.store_align(bins, low, halves, 0)
    vf.store_align(bins, high, halves, 128)
    vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
    words = vf.create_mask(dtype=I32)
    for start in pl.range(0, 256, LANES):
        counts = vf.load_align(bins, start, dist=pl.LoadDist.UNPK_B16)
        total = vf.load_align(totals, start)
        total = vf.add(total, vf.bit_cast(counts, dtype=I32), words)
        vf.store_align(totals, total, words, start)


def counting(height):
    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, U8], counts: pl.Tensor[[1, 256], I32]):
        inputs = ring([height, 256], U8, 0, [0, 1])
        bins = ring([1, 256], U16, 0x10000, [2]).current()
        totals = ring([1, 256], I32, 0x10200, [3]).current()
        with pl.section_vector():
            pl.expands(totals, 0)
            for row in pl.range(
                pl.get_block_idx() * height, x.shape[0], pl.get_block_num() * height
            ):
                data, rows = inputs.next(), pl.min(height, x.shape[0] - row)
                pl.set_validshape(data, [rows, 256])
                pl.load(data, x, [row, 0])
                count_bytes(data, bins, totals, rows)
            pl.store(counts, totals, [0, 0], atomic=pl.AtomicType.AtomicAdd)

    return kernel


def count_numba(parts, counts):
    for part in numba.prange(len(parts)):
        table = np.zeros(256, np.uint32)
        for value in parts[part]:
            table[value] += 1
        counts[part] = table
    return counts.sum(axis=0)


def count_numba_in_tables(parts, counts):
    for part in numba.prange(len(parts)):
        tables, x = np.zeros((8, 264), np.uint32), parts[part]
        for i in range(x.size // 8):
            for k in range(8):
                tables[k, x[8 * i + k]] += 1
        counts[part] = tables.sum(axis=0)[:256]
    return counts.sum(axis=0)


def histogram(kernel, rng, scale, values=(0, 256), loop=count_numba):
    x = rng.integers(*values, matrix_shape(256, np.uint8, scale), dtype=np.uint8)
    flat, tensor = x.ravel(), torch.from_numpy(x.ravel())
    parts = np.gcd(numba.get_num_threads(), len(x))
    peers = {
        "NumPy": lambda: np.bincount(flat, minlength=256),
        "PyTorch": lambda: torch.bincount(tensor, minlength=256),
    } | with_numba(loop, x.reshape(parts, -1), np.empty((parts, 256), np.uint32))
    expected = np.diff(np.searchsorted(np.sort(flat, kind="stable"), np.arange(257)))
    return Job(
        kernel, (x, np.ones((1, 256), np.int32)), peers, close_to(expected), accumulates=True
    )


_LARGE_TILES = counting(128)
WORKLOADS = [
    workload("histogram, random bytes", histogram, _LARGE_TILES),
    workload("histogram, constant bytes", histogram, _LARGE_TILES, values=(7, 8)),
]
VARIANTS = [
    workload("histogram, 4 KiB tiles", histogram, counting(16)),
    workload("histogram, Numba in 8 tables", histogram, _LARGE_TILES, loop=count_numba_in_tables),
]
