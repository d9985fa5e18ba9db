"""Quantises BF16 to FP8 (E4M3) with one scale per 128 values, checked against NumPy.

NumPy has neither type, so both cross as raw bits.
"""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

BLOCK, ROWS = 128, 64
FP8, FP8_MAX = pl.DT_FP8E4M3FN, 448.0
Layout = pl.CastLayout


@pl.vector_function
def quantize_blocks(src, codes, scales, rows, step):
    halves, words = vf.create_mask(dtype=pl.DT_BF16), vf.create_mask(dtype=pl.DT_FP32)
    stream = vf.unalign_reg_for_store()
    for _ in pl.range(rows):
        x = vf.load_align(src, BLOCK, dtype=pl.DT_BF16, post_update=True)
        even = vf.astype(x, halves, dtype=pl.DT_FP32, layout=Layout.ZERO)
        odd = vf.astype(x, halves, dtype=pl.DT_FP32, layout=Layout.ONE)
        even_size, odd_size = vf.abs(even, words), vf.abs(odd, words)
        peak = vf.max(even_size, odd_size, words)
        peak = vf.reduce_max(peak, words)
        peak = vf.full(peak, words)
        peak = vf.maxs(peak, 1e-4, words)
        scale = vf.muls(peak, step, words)
        vf.store_unalign(scales, scale, stream, 1, post_update=True)

        # Each code lands in the low byte of the 16-bit lane that its value came from.
        saturate = pl.SaturateMode.ON
        even, odd = vf.div(even, scale, words), vf.div(odd, scale, words)
        even_codes = vf.astype(even, words, dtype=FP8, saturate=saturate)
        odd_codes = vf.astype(odd, words, dtype=FP8, layout=Layout.TWO, saturate=saturate)
        both = vf.or_(even_codes, odd_codes, vf.create_mask(dtype=FP8))
        lanes = vf.bit_cast(both, dtype=pl.DT_UINT16)
        vf.store_align(codes, lanes, halves, BLOCK, dist=pl.StoreDist.PACK, post_update=True)
    vf.store_unalign_post(scales, stream, 0, post_update=True)


@pl.jit
def quantize(
    x: pl.Tensor[[pl.DYNAMIC, BLOCK], pl.DT_UINT16],
    y: pl.Tensor[[pl.DYNAMIC, BLOCK], FP8],
    scale: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    step: pl.DT_FP32,
):
    """`step` is `1 / FP8_MAX`. As a constant, one release would round it to six decimals."""
    inputs = pl.make_tile_group(
        type=pl.TileType(shape=[ROWS, BLOCK], dtype=pl.DT_BF16), addrs=0, mutex_ids=[0, 1]
    )
    outputs = pl.make_tile_group(
        type=pl.TileType(shape=[ROWS, BLOCK], dtype=FP8), addrs=0x8000, mutex_ids=[2, 3]
    )
    factors = pl.make_tile_group(
        type=pl.TileType(shape=[1, ROWS], dtype=pl.DT_FP32), addrs=0xC000, mutex_ids=[4, 5]
    )
    with pl.section_vector():
        for start in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            rows = pl.min(ROWS, x.shape[0] - start)
            src, codes, scales = inputs.next(), outputs.next(), factors.next()
            pl.set_validshape(src, [rows, BLOCK])
            pl.set_validshape(codes, [rows, BLOCK])
            pl.set_validshape(scales, [1, rows])
            pl.load(src, x, [start, 0])
            quantize_blocks(src, codes, scales, rows, step)
            pl.store(y, codes, [start, 0])
            pl.store(scale, scales, [start])


def decode_fp8(codes):
    exponent, mantissa = (codes >> 3 & 15).astype(int), (codes & 7) / 8
    magnitude = np.where(exponent > 0, 1 + mantissa, mantissa) * 2.0 ** (
        np.maximum(exponent, 1) - 7
    )
    return np.where(codes & 0x80, -magnitude, magnitude)


def main():
    bits = np.random.default_rng(0).normal(0, 9, (300, BLOCK)).astype(np.float32).view(np.uint32)
    x = (bits & 0xFFFF0000).view(np.float32)
    codes, scale = np.empty(x.shape, np.uint8), np.empty(len(x), np.float32)
    quantize[2]((bits >> 16).astype(np.uint16), codes, scale, 1 / FP8_MAX)

    np.testing.assert_array_equal(scale, np.abs(x).max(axis=1) * np.float32(1 / FP8_MAX))
    scaled = x / scale[:, None]
    finite_values = decode_fp8(np.r_[0:0x7F, 0x80:0xFF])
    least_error = np.abs(scaled[..., None] - finite_values).min(axis=-1)
    np.testing.assert_array_equal(np.abs(decode_fp8(codes) - scaled), least_error)
    print("PASSED")


if __name__ == "__main__":
    main()
