"""Layer norm of FP16 rows of any length up to 2048, computed in FP32 and checked against NumPy."""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, COLUMNS = 8, 2048
LANES = 64
EPSILON = 1e-5


@pl.vector_function
def normalize_rows(src, gain, bias, dst, rows, columns, reciprocal):
    everything = vf.create_mask(dtype=pl.DT_FP32)
    for row in pl.range(rows):
        total = vf.full(0.0)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            # Unpacking puts each FP16 value where widening looks for it, so the order is kept.
            narrow = vf.load_align(src, [row, column], dist=pl.LoadDist.UNPK_B16)
            x = vf.astype(narrow, tail, dtype=pl.DT_FP32)
            total = vf.add(total, x, everything)
        total = vf.reduce_sum(total, everything)
        mean = vf.muls(total, reciprocal, everything)
        mean = vf.full(mean, everything)

        squares = vf.full(0.0)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            narrow = vf.load_align(src, [row, column], dist=pl.LoadDist.UNPK_B16)
            x = vf.astype(narrow, tail, dtype=pl.DT_FP32)
            centered = vf.sub(x, mean, tail)
            squares = vf.mul_add_dst(centered, centered, everything)
        squares = vf.reduce_sum(squares, everything)
        variance = vf.muls(squares, reciprocal, everything)
        variance = vf.adds(variance, EPSILON, everything)
        deviation = vf.sqrt(variance, everything)
        deviation = vf.full(deviation, everything)

        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            narrow = vf.load_align(src, [row, column], dist=pl.LoadDist.UNPK_B16)
            x = vf.astype(narrow, tail, dtype=pl.DT_FP32)
            centered = vf.sub(x, mean, tail)
            y = vf.div(centered, deviation, tail)
            factor, shift = vf.load_align(gain, column), vf.load_align(bias, column)
            y = vf.mul_dst_add(factor, shift, tail)
            narrow = vf.astype(y, tail, dtype=pl.DT_FP16)
            # PACK keeps the low half of each lane, which is where narrowing has put the value.
            words = vf.bit_cast(narrow, dtype=pl.DT_UINT32)
            vf.store_align(dst, words, tail, [row, column], dist=pl.StoreDist.PACK)


@pl.jit
def layer_norm(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    gain: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    bias: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
):
    data = pl.TileType(shape=[ROWS, COLUMNS], dtype=pl.DT_FP16)
    weights = pl.TileType(shape=[1, COLUMNS], dtype=pl.DT_FP32)
    inputs = pl.make_tile_group(type=data, addrs=0x00000, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=data, addrs=0x10000, mutex_ids=[2, 3])
    constants = pl.make_tile_group(type=weights, addrs=0x20000, mutex_ids=[4, 5])
    height, width = x.shape
    with pl.section_vector():
        pl.set_validshape(constants, [1, width])
        pl.load(constants[0], gain, [0, 0])
        pl.load(constants[1], bias, [0, 0])
        for start in pl.range(pl.get_block_idx() * ROWS, height, pl.get_block_num() * ROWS):
            rows = pl.min(ROWS, height - start)
            src, dst = inputs.next(), outputs.next()
            pl.set_validshape(src, [rows, width])
            pl.set_validshape(dst, [rows, width])
            pl.load(src, x, [start, 0])
            normalize_rows(src, constants[0], constants[1], dst, rows, width, 1 / width)
            pl.store(y, dst, [start, 0])


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, (45, 1001)).astype(np.float16)
    gain, bias = rng.normal(size=(2, 1, 1001)).astype(np.float32)
    y = np.empty_like(x)
    layer_norm[2](x, gain, bias, y)
    centered = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    expected = centered / np.sqrt(centered.var(axis=1, keepdims=True) + EPSILON) * gain + bias
    np.testing.assert_allclose(y, expected, rtol=1e-3, atol=1e-5)
    print("PASSED")


if __name__ == "__main__":
    main()
