"""An INT8 layer: product, bias, ReLU and requantisation per column, checked against NumPy.

It needs release 2026.12, the first whose stores take both a tile of scales and a ReLU.
"""

import numpy as np

import pypto_pro.language as pl

ROWS, K, N = 64, 256, 128
Space = pl.MemorySpace
SIGNED_OUTPUT = 1 << 46


def tile(shape, dtype, space, layout, address, mutex_id):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=0)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex_id]).current()


@pl.jit
def layer(
    x: pl.Tensor[[pl.DYNAMIC, K], pl.DT_INT8],
    weights: pl.Tensor[[N, K], pl.DT_INT8],
    bias: pl.Tensor[[1, N], pl.DT_INT32],
    scales: pl.Tensor[[1, N], pl.DT_INT64],
    y: pl.Tensor[[pl.DYNAMIC, N], pl.DT_INT8],
):
    x_staged = tile([ROWS, K], pl.DT_INT8, Space.Mat, pl.NZ, 0x0000, 0)
    weights_staged = tile([K, N], pl.DT_INT8, Space.Mat, pl.ZN, 0x4000, 1)
    bias_staged = tile([1, N], pl.DT_INT32, Space.Mat, pl.NZ, 0xC000, 2)
    scales_staged = tile([1, N], pl.DT_INT64, Space.Mat, pl.ND, 0xD000, 3)
    left = tile([ROWS, K], pl.DT_INT8, Space.Left, pl.NZ, 0, 4)
    right = tile([K, N], pl.DT_INT8, Space.Right, pl.ZN, 0, 5)
    biases = tile([1, N], pl.DT_INT32, Space.Bias, pl.ND, 0, 6)
    factors = tile([1, N], pl.DT_INT64, Space.Scaling, pl.ND, 0, 7)
    total = tile([ROWS, N], pl.DT_INT32, Space.Acc, pl.NZ, 0, 8)
    with pl.section_cube():
        pl.load(weights_staged, weights, [0, 0], order=[1, 0])
        pl.load(bias_staged, bias, [0, 0])
        pl.load(scales_staged, scales, [0, 0])
        pl.move(right, weights_staged)
        pl.move(biases, bias_staged)
        pl.move(factors, scales_staged)
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            # A tail is multiplied as a full tile, and only the store leaves out the junk rows.
            rows = pl.min(ROWS, x.shape[0] - row)
            pl.set_validshape(x_staged, [rows, K])
            pl.set_validshape(total, [rows, N])
            pl.load(x_staged, x, [row, 0])
            pl.move(left, x_staged)
            pl.matmul(total, left, right, biases)
            pl.store(y, total, [row, 0], relu_pre_mode=pl.ReluPreMode.NormalRelu, scale=factors)


def main():
    rng = np.random.default_rng(0)
    x, weights = (rng.integers(-128, 128, (rows, K), dtype=np.int8) for rows in (150, N))
    bias = rng.integers(-50000, 50000, (1, N), dtype=np.int32)
    # The device reads ten bits of a scale's mantissa.
    scale_bits = rng.uniform(2e-4, 2e-3, (1, N)).astype(np.float32).view(np.uint32) & 0xFFFFE000
    y = np.empty((150, N), np.int8)
    layer[2](x, weights, bias, scale_bits.astype(np.int64) | SIGNED_OUTPUT, y)
    sums = np.maximum(x.astype(np.int32) @ weights.T + bias, 0)
    expected = np.rint(sums.astype(np.float32) * scale_bits.view(np.float32)).clip(max=127)
    np.testing.assert_array_equal(y, expected)
    print("PASSED")


if __name__ == "__main__":
    main()
