"""A tiled, double-buffered FP16 matrix product for any shapes, checked against NumPy."""

import numpy as np

import pypto_pro.language as pl

TILE_M, TILE_K, TILE_N = 128, 128, 128
FULL, PACKED = 0, 1  # The values of `compact`, whose default differs between releases.
Space = pl.MemorySpace


def double_buffer(shape, dtype, space, address, first_id, compact):
    tile = pl.TileType(shape=shape, dtype=dtype, target_memory=space, compact=compact)
    return pl.make_tile_group(type=tile, addrs=address, mutex_ids=[first_id, first_id + 1])


@pl.jit
def matmul(
    a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    c: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
):
    (height, depth), width = a.shape, b.shape[1]
    a_staged = double_buffer([TILE_M, TILE_K], pl.DT_FP16, Space.Mat, 0x00000, 0, FULL)
    b_staged = double_buffer([TILE_K, TILE_N], pl.DT_FP16, Space.Mat, 0x10000, 2, FULL)
    # A packed tail is laid out by its valid shape, which is how the product reads it.
    lefts = double_buffer([TILE_M, TILE_K], pl.DT_FP16, Space.Left, 0, 4, PACKED)
    rights = double_buffer([TILE_K, TILE_N], pl.DT_FP16, Space.Right, 0, 6, PACKED)
    sums = double_buffer([TILE_M, TILE_N], pl.DT_FP32, Space.Acc, 0, 8, PACKED)
    across = (width + TILE_N - 1) // TILE_N
    count = (height + TILE_M - 1) // TILE_M * across
    with pl.section_cube():
        for index in pl.range(pl.get_block_idx(), count, pl.get_block_num()):
            row, column = index // across * TILE_M, index % across * TILE_N
            m, n = pl.min(TILE_M, height - row), pl.min(TILE_N, width - column)
            total = sums.next()
            pl.set_validshape(total, [m, n])
            for step in pl.range(0, depth, TILE_K):
                k = pl.min(TILE_K, depth - step)
                a_tile, b_tile = a_staged.next(), b_staged.next()
                left, right = lefts.next(), rights.next()
                pl.set_validshape(a_tile, [m, k])
                pl.set_validshape(b_tile, [k, n])
                pl.set_validshape(left, [m, k])
                pl.set_validshape(right, [k, n])
                pl.load(a_tile, a, [row, step])
                pl.load(b_tile, b, [step, column])
                pl.move(left, a_tile)
                pl.move(right, b_tile)
                if step == 0:
                    pl.matmul(total, left, right)
                else:
                    pl.matmul_acc(total, total, left, right)
            pl.store(c, total, [row, column])


def main():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(300, 333)).astype(np.float16)
    b = rng.normal(size=(333, 201)).astype(np.float16)
    c = np.empty((300, 201), np.float32)
    matmul[4](a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)
    print("PASSED")


if __name__ == "__main__":
    main()
