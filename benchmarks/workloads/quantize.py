"""BF16 to FP8 (E4M3), with one scale per 128 values."""

import ml_dtypes
import numba
import numpy as np
import torch

import pypto_mlir.language as pl

from .common import MATRIX, Job, example, matrix_shape, output, ring, tensors, with_numba, workload
from .rows import F32, FREE, scratch_tiles

BLOCK, ROWS = 128, 64
FP8, FP8_MAX, LEAST_PEAK = pl.DT_FP8E4M3FN, 448.0, 1e-4


@pl.jit
def as_tile_ops(
    x: pl.Tensor[MATRIX, pl.DT_UINT16],
    y: pl.Tensor[MATRIX, FP8],
    scale: pl.Tensor[[pl.DYNAMIC], F32],
    step: pl.DT_FP32,
):
    inputs = ring([ROWS, BLOCK], pl.DT_BF16, 0x0000, [0, 1])
    outputs = ring([ROWS, BLOCK], FP8, 0x8000, [2, 3])
    wide = ring([ROWS, BLOCK], F32, 0x10000, [6]).current()
    magnitudes = ring([ROWS, BLOCK], F32, FREE, [7]).current()
    tmp, column, as_row = scratch_tiles(ROWS, BLOCK)
    with pl.section_vector():
        for start in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            src, codes = inputs.next(), outputs.next()
            pl.load(src, x, [start, 0])
            pl.cast(wide, src)
            pl.abs(magnitudes, wide)
            pl.maximum(column, magnitudes, tmp, dim=0)
            pl.maximum(as_row, as_row, LEAST_PEAK)
            pl.mul(as_row, as_row, step)
            pl.expand_div(wide, wide, column)
            pl.cast(codes, wide, mode=pl.RoundMode.CAST_RINT)
            pl.store(y, codes, [start, 0])
            pl.store(scale, as_row, [start])


def quantize_numba(x, codes, scales):
    """Numba has neither type, so this works on the bits, in a form that it can vectorise."""
    for i in numba.prange(len(x)):
        peak = np.uint16(0)
        for j in range(x.shape[1]):
            peak = max(peak, np.uint16(x[i, j] & 0x7FFF))
        largest = max(np.uint32(peak << 16).view(np.float32), np.float32(LEAST_PEAK))
        scale = largest * np.float32(1 / FP8_MAX)
        scales[i] = scale
        for j in range(x.shape[1]):
            value = np.float32(np.uint32((x[i, j] & 0x7FFF) << 16).view(np.float32) / scale)
            bits = value.view(np.int32)
            normal = np.int32(np.int32(bits + (bits >> 20 & 1) + (0x7FFFF - (120 << 23))) >> 20)
            subnormal = np.float32(value + np.float32(2**14)).view(np.int32)
            code = subnormal if value < np.float32(2**-6) else normal
            codes[i, j] = np.uint8(code) | np.uint8(x[i, j] >> 8 & 0x80)
    return codes


def quantize(kernel, rng, scale):
    x = rng.normal(0, 9, matrix_shape(BLOCK, np.uint16, scale)).astype(ml_dtypes.bfloat16)
    bits, codes = x.view(np.uint16), output(x.shape, np.uint8)
    scales, wide = output(len(x), np.float32), output(x.shape, np.float32)
    tbits, tcodes, tscales, twide = tensors(bits, codes, scales, wide)
    tx, tfp8 = tbits.view(torch.bfloat16), tcodes.view(torch.float8_e4m3fn)

    def with_numpy():
        np.copyto(wide, x)
        np.multiply(np.maximum(np.abs(wide).max(axis=1), LEAST_PEAK), 1 / FP8_MAX, out=scales)
        np.divide(wide, scales[:, None], out=wide)
        np.copyto(codes.view(ml_dtypes.float8_e4m3fn), wide, casting="unsafe")
        return codes

    def with_torch():
        torch.amax(twide.copy_(tx).abs(), 1, out=tscales).clamp_(min=LEAST_PEAK).mul_(1 / FP8_MAX)
        tfp8.copy_(twide.div_(tscales[:, None]))
        return codes

    expected = with_numpy().copy(), scales.copy()

    def check(result):
        np.testing.assert_array_equal(result, expected[0])
        np.testing.assert_array_equal(scales, expected[1])
        scales.fill(0)

    peers = {"NumPy": with_numpy, "PyTorch": with_torch}
    peers |= with_numba(quantize_numba, bits, codes, scales)
    scales.fill(0)
    return Job(kernel, (bits, codes, scales, 1 / FP8_MAX), peers, check, result=1)


WORKLOADS = [workload("BF16 to FP8", quantize, example("quantize_fp8").quantize)]
VARIANTS = [workload("BF16 to FP8, tile ops", quantize, as_tile_ops)]
