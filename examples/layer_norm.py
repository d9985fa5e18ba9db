"""Layer norm of FP16 rows of any length up to 2048, computed in FP32 and checked against NumPy."""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, COLUMNS = 8, 2048
LANES = 64
EPSILON = 1e-5
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
Row = pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32]


@pl.vector_function
def normalize_rows(src, gain, bias, dst, rows, columns):
    everything = vf.create_mask(dtype=pl.DT_FP32)
    for row in pl.range(rows):
        total = vf.full(0.0)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            # Unpacking puts each FP16 value where widening looks for it, so the order is kept.
            half = vf.load_align(src, [row, column], dist=pl.LoadDist.UNPK_B16)
            total = vf.add(total, vf.astype(half, tail, dtype=pl.DT_FP32), everything)
        mean = vf.muls(vf.reduce_sum(total, everything), 1 / columns, everything)
        mean = vf.full(mean, everything)

        squares = vf.full(0.0)
        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            half = vf.load_align(src, [row, column], dist=pl.LoadDist.UNPK_B16)
            centered = vf.sub(vf.astype(half, tail, dtype=pl.DT_FP32), mean, tail)
            squares = vf.mul_add_dst(centered, centered, everything)
        variance = vf.muls(vf.reduce_sum(squares, everything), 1 / columns, everything)
        deviation = vf.full(vf.sqrt(vf.adds(variance, EPSILON, everything), everything), everything)

        for column in pl.range(0, columns, LANES):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            half = vf.load_align(src, [row, column], dist=pl.LoadDist.UNPK_B16)
            y = vf.div(vf.sub(vf.astype(half, tail, dtype=pl.DT_FP32), mean, tail), deviation, tail)
            y = vf.mul_dst_add(vf.load_align(gain, column), vf.load_align(bias, column), tail)
            half = vf.astype(y, tail, dtype=pl.DT_FP16)
            vf.store_align(dst, half, tail, [row, column], dist=pl.StoreDist.PACK_B32)


@pl.jit
def layer_norm(x: Matrix, gain: Row, bias: Row, y: Matrix):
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
            normalize_rows(src, constants[0], constants[1], dst, rows, width)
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
