"""A 3x3 convolution as a matrix product, for images of any height, checked against NumPy.

It needs release 2026.12, which added the tiles of a convolution and `pl.img2col`.
"""

import numpy as np

import pypto_pro.language as pl

CHANNELS, FILTERS, WIDTH = 40, 48, 30
C0 = 16  # The FP16 channels in 32 bytes.
C1 = (CHANNELS + C0 - 1) // C0
BAND = 4  # The rows of the result that one product gives.
TILE_M, TILE_K = 128, 3 * 3 * C0


def buffers(shape, dtype, space, layout, address, ids):
    # With compact=1 a tail is packed to its valid shape, which is how the product reads it.
    tile = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=1)
    return pl.make_tile_group(type=tile, addrs=address, mutex_ids=ids)


@pl.jit
def convolution(
    x: pl.Tensor[[pl.DYNAMIC, CHANNELS, pl.DYNAMIC, WIDTH], pl.DT_FP16, pl.NCHW],
    w: pl.Tensor[[FILTERS, CHANNELS, 3, 3], pl.DT_FP16, pl.NCHW],
    y: pl.Tensor[[pl.DYNAMIC, FILTERS, pl.DYNAMIC, WIDTH], pl.DT_FP32, pl.NCHW],
):
    mat = pl.MemorySpace.Mat
    weights = buffers([C1, 3, 3, FILTERS, C0], pl.DT_FP16, mat, pl.FRACTAL_Z, 0x00000, [0])
    images = buffers([1, C1, BAND + 2, WIDTH, C0], pl.DT_FP16, mat, pl.NC1HWC0, 0x10000, [1, 2])
    lefts = buffers([TILE_M, TILE_K], pl.DT_FP16, pl.MemorySpace.Left, pl.NZ, 0, [3])
    rights = buffers([TILE_K, FILTERS], pl.DT_FP16, pl.MemorySpace.Right, pl.ZN, 0, [4, 5])
    sums = buffers([TILE_M, FILTERS], pl.DT_FP32, pl.MemorySpace.Acc, pl.NZ, 0, [6, 7])
    height = x.shape[2]
    bands = (height + BAND - 1) // BAND
    with pl.section_cube():
        # The channels that fill up the last block of 16 are loaded as zeros.
        filters = weights.next()
        pl.load(filters, w, [0, 0, 0, 0])
        for index in pl.range(pl.get_block_idx(), x.shape[0] * bands, pl.get_block_num()):
            sample, row = index // bands, index % bands * BAND
            rows = pl.min(BAND, height - row)
            # A band needs a row above and a row below: the image's own, or else padding.
            top, bottom = pl.max(1 - row, 0), pl.max(row + rows + 1 - height, 0)
            window = pl.Img2ColConfig(
                kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[top, bottom, 1, 1]
            )
            image, total = images.next(), sums.next()
            pl.set_validshape(image, [1, C1, rows + 2 - top - bottom, WIDTH, C0])
            pl.set_validshape(total, [rows * WIDTH, FILTERS])
            pl.load(image, x, [sample, 0, row - 1 + top, 0])
            for step in pl.range(0, C1 * TILE_K, TILE_K):
                left, right = lefts.next(), rights.next()
                pl.set_validshape(left, [rows * WIDTH, TILE_K])
                pl.img2col(left, image, config=window, pos_m=0, pos_k=step)
                pl.move(right, filters, [step, 0])
                if step == 0:
                    pl.matmul(total, left, right)
                else:
                    pl.matmul_acc(total, total, left, right)
            # The tile's rows run through the pixels, and its columns through the channels.
            pl.store(y, total, [sample, 0, row, 0])


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, CHANNELS, 23, WIDTH)).astype(np.float16)
    w = rng.normal(size=(FILTERS, CHANNELS, 3, 3)).astype(np.float16)
    y = np.empty((2, FILTERS, 23, WIDTH), np.float32)
    convolution[4](x, w, y)
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    np.testing.assert_allclose(y, np.einsum("nchwij,fcij->nfhw", windows, w), atol=1e-3)
    print("PASSED")


if __name__ == "__main__":
    main()
