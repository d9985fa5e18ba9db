"""Counts the byte values of an array, and checks the counts against NumPy."""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS = 64  # Each row of 256 bytes fills one register.
FREQUENCY = pl.HistType.FREQUENCY


@pl.vector_function
def count_rows(data, bins, rows):
    bytes_mask = vf.create_mask(dtype=pl.DT_UINT8)
    bins_mask = vf.create_mask(dtype=pl.DT_UINT16)
    low = vf.load_align(bins, 0)
    high = vf.load_align(bins, 128)
    for row in pl.range(rows):
        values = vf.load_align(data, row * 256)
        low = vf.histograms(values, bytes_mask, bin_type=pl.BinType.BIN0, hist_type=FREQUENCY)
        high = vf.histograms(values, bytes_mask, bin_type=pl.BinType.BIN1, hist_type=FREQUENCY)
    vf.store_align(bins, low, bins_mask, 0)
    vf.store_align(bins, high, bins_mask, 128)


@pl.jit
def histogram(
    x: pl.Tensor[[pl.DYNAMIC, 256], pl.DT_UINT8],
    counts: pl.Tensor[[1, 256], pl.DT_UINT16],
):
    """Adds the frequency of each byte value in `x` to `counts`."""
    data_type = pl.TileType(shape=[ROWS, 256], dtype=pl.DT_UINT8)
    bins_type = pl.TileType(shape=[1, 256], dtype=pl.DT_UINT16)
    buffers = pl.make_tile_group(type=data_type, addrs=0x0000, mutex_ids=[0, 1])
    bins = pl.make_tile_group(type=bins_type, addrs=0x8000, mutex_ids=[2]).current()
    with pl.section_vector():
        pl.load(bins, counts, [0, 0])
        for start in pl.range(0, x.shape[0], ROWS):
            rows = pl.min(ROWS, x.shape[0] - start)
            data = buffers.next()
            pl.set_validshape(data, [rows, 256])
            pl.load(data, x, [start, 0])
            count_rows(data, bins, rows)
        pl.store(counts, bins, [0, 0])


def main():
    x = np.random.default_rng(0).integers(0, 256, (1000, 256), dtype=np.uint8)
    counts = np.zeros((1, 256), np.uint16)
    histogram[1](x, counts)  # A plain call would start every core in release 2026.12.
    np.testing.assert_array_equal(counts[0], np.bincount(x.ravel(), minlength=256))
    print(f"counted {x.size} bytes; the commonest is {counts.argmax()}, {counts.max()} times")
    print("PASSED")


if __name__ == "__main__":
    main()
