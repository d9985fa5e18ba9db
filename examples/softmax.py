"""Row softmax for any number of rows and up to 1024 columns, checked against NumPy."""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, COLUMNS = 8, 1024
LANES = 64
LOWEST = -3.0e38  # Not every release takes an infinite constant.


@pl.vector_function
def softmax_rows(src, dst, rows, columns):
    everything = vf.create_mask(dtype=pl.DT_FP32)
    lowest = vf.full(LOWEST)
    for row in pl.range(rows):
        largest = vf.full(LOWEST)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            x = vf.load_align(src, [row, column])
            # Under `tail`, the maximum itself would zero what the other lanes have found so far.
            x = vf.select(x, lowest, tail)
            largest = vf.max(largest, x, everything)
        largest = vf.reduce_max(largest, everything)
        largest = vf.full(largest, everything)

        total = vf.full(0.0)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            x = vf.load_align(src, [row, column])
            weight = vf.exp_sub(x, largest, tail)
            total = vf.add(total, weight, everything)
            vf.store_align(dst, weight, tail, [row, column])
        total = vf.reduce_sum(total, everything)
        total = vf.full(total, everything)

        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            weight = vf.load_align(dst, [row, column])
            weight = vf.div(weight, total, tail)
            vf.store_align(dst, weight, tail, [row, column])


@pl.jit
def softmax(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
):
    tile = pl.TileType(shape=[ROWS, COLUMNS], dtype=pl.DT_FP32)
    inputs = pl.make_tile_group(type=tile, addrs=0x00000, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=tile, addrs=0x10000, mutex_ids=[2, 3])
    height, width = x.shape
    with pl.section_vector():
        for start in pl.range(pl.get_block_idx() * ROWS, height, pl.get_block_num() * ROWS):
            rows = pl.min(ROWS, height - start)
            src, dst = inputs.next(), outputs.next()
            pl.set_validshape(src, [rows, width])
            pl.set_validshape(dst, [rows, width])
            pl.load(src, x, [start, 0])
            softmax_rows(src, dst, rows, width)
            pl.store(y, dst, [start, 0])


def main():
    x = np.random.default_rng(0).normal(0, 4, (203, 777)).astype(np.float32)
    y = np.empty_like(x)
    softmax[4](x, y)
    weights = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    np.testing.assert_allclose(y, weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    print("PASSED")


if __name__ == "__main__":
    main()
