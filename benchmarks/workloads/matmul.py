"""Products of narrow matrices. The peers convert them to FP32, in their time, and call BLAS."""

import ml_dtypes
import numpy as np
import torch

import pypto_mlir.language as pl

from .common import MATRIX, Job, ceil_div, close_to, example, output, ring, tensors, workload

Space = pl.MemorySpace
PACKED = 1


def tiled(tile_m, tile_k, tile_n, dtype=pl.DT_FP16, transposed=False, b_layout=pl.NZ):
    """With `transposed`, `b` is stored as [N, K], as the weights of a linear layer are."""
    slots = 2 if max(tile_m, tile_n) * tile_k <= 128 * 128 else 1
    left_ids, right_ids = [4, 5][:slots], [6, 7][:slots]
    sum_dtype = pl.DT_INT32 if dtype is pl.DT_INT8 else pl.DT_FP32

    @pl.jit
    def kernel(
        a: pl.Tensor[MATRIX, dtype], b: pl.Tensor[MATRIX, dtype], c: pl.Tensor[MATRIX, sum_dtype]
    ):
        (height, width), depth = c.shape, a.shape[1]
        a_staged = ring([tile_m, tile_k], dtype, 0x00000, [0, 1], Space.Mat)
        b_staged = ring([tile_k, tile_n], dtype, 0x40000, [2, 3], Space.Mat, b_layout)
        lefts = ring([tile_m, tile_k], dtype, 0, left_ids, Space.Left, pl.NZ, PACKED)
        rights = ring([tile_k, tile_n], dtype, 0, right_ids, Space.Right, pl.ZN, PACKED)
        total = ring([tile_m, tile_n], sum_dtype, 0, [8], Space.Acc, pl.NZ, PACKED).current()
        across = ceil_div(width, tile_n)
        with pl.section_cube():
            for i in pl.range(
                pl.get_block_idx(), ceil_div(height, tile_m) * across, pl.get_block_num()
            ):
                row, column = i // across * tile_m, i % across * tile_n
                m, n = pl.min(tile_m, height - row), pl.min(tile_n, width - column)
                pl.set_validshape(total, [m, n])
                pl.set_validshape(a_staged, [m, tile_k])
                pl.set_validshape(lefts, [m, tile_k])
                pl.set_validshape(b_staged, [tile_k, n])
                pl.set_validshape(rights, [tile_k, n])
                for step in pl.range(0, depth, tile_k):
                    a_tile, b_tile = a_staged.next(), b_staged.next()
                    left, right = lefts.next(), rights.next()
                    pl.load(a_tile, a, [row, step])
                    if transposed:
                        pl.load(b_tile, b, [column, step], order=[1, 0])
                    else:
                        pl.load(b_tile, b, [step, column])
                    pl.move(left, a_tile)
                    pl.move(right, b_tile)
                    if step == 0:
                        pl.matmul(total, left, right)
                    else:
                        pl.matmul_acc(total, total, left, right)
                pl.store(c, total, [row, column])

    return kernel


def split_k(edge, parts=2):

    @pl.jit
    def kernel(
        a: pl.Tensor[MATRIX, pl.DT_FP16],
        b: pl.Tensor[MATRIX, pl.DT_FP16],
        c: pl.Tensor[MATRIX, pl.DT_FP32],
    ):
        shape, share, across = [edge, edge], a.shape[1] // edge // parts, c.shape[1] // edge
        staged = ring(shape, pl.DT_FP16, 0, [0, 1, 2, 3], Space.Mat)
        lefts = ring(shape, pl.DT_FP16, 0, [4, 5], Space.Left)
        rights = ring(shape, pl.DT_FP16, 0, [6, 7], Space.Right)
        total = ring(shape, pl.DT_FP32, 0, [8], Space.Acc).current()
        with pl.section_cube():
            for job in pl.range(
                pl.get_block_idx(), c.shape[0] // edge * across * parts, pl.get_block_num()
            ):
                i, j, first = job // parts // across, job // parts % across, job % parts * share
                for k in pl.range(first, first + share):
                    a_tile, b_tile = staged.next(), staged.next()
                    left, right = lefts.next(), rights.next()
                    pl.load_tile(a_tile, a, [i, k])
                    pl.load_tile(b_tile, b, [k, j])
                    pl.move(left, a_tile)
                    pl.move(right, b_tile)
                    if k == first:
                        pl.matmul(total, left, right)
                    else:
                        pl.matmul_acc(total, total, left, right)
                pl.store_tile(c, total, [i, j], atomic=pl.AtomicType.AtomicAdd)

    return kernel


def _edge(scale):
    return 256 * round(2 * min(scale, 10) ** 0.5)


def _as_tensor(array):
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def matmul(kernel, rng, scale, dtype=np.float16, transposed=False, accumulates=False):
    narrow = rng.normal(size=(2, _edge(scale), _edge(scale))).astype(dtype)
    wide, c = narrow.astype(np.float32), output(narrow.shape[1:], np.float32)
    a, b = wide[0], wide[1].T if transposed else wide[1]
    source, (target, ta, tb, tc) = _as_tensor(narrow), tensors(wide, a, b, c)

    def converting(multiply):
        def run():
            target.copy_(source)  # Many times faster than NumPy's `astype`.
            return multiply()

        return run

    peers = {
        "NumPy": converting(lambda: np.matmul(a, b, out=c)),
        "PyTorch": converting(lambda: torch.matmul(ta, tb, out=tc)),
    }
    check = close_to(a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)
    return Job(kernel, (*narrow, c), peers, check, blocks=32, accumulates=accumulates)


def integer_matmul(kernel, rng, scale):
    """The values are small enough for FP32 to sum them exactly."""
    narrow = rng.integers(-100, 100, (2, _edge(scale), _edge(scale)), np.int8)
    wide, c = narrow.astype(np.float32), output(narrow.shape[1:], np.int32)
    source, target, total, tc = tensors(narrow, wide, output(c.shape, np.float32), c)

    def through_floats():
        target.copy_(source)
        np.matmul(*wide, out=total.numpy())
        return tc.copy_(total)

    expected, peers = np.matmul(*wide.astype(np.float64)), {"NumPy": through_floats}
    if np.array_equal(torch._int_mm(*source), expected):  # Without VNNI, its sums saturate.
        peers["PyTorch"] = lambda: torch._int_mm(*source, out=tc)
    return Job(kernel, (*narrow, c), peers, close_to(expected), blocks=32)


def _variant(name, kernel, **options):
    return workload(f"matmul, {name}", matmul, kernel, unit="cube", **options)


WORKLOADS = [workload("FP16 matmul", matmul, example("matmul").matmul, unit="cube")]
VARIANTS = [
    _variant("32×32×32 tiles", tiled(32, 32, 32)),
    _variant("64×64×64 tiles", tiled(64, 64, 64)),
    _variant("128×32×128 tiles", tiled(128, 32, 128)),
    _variant("128×256×128 tiles", tiled(128, 256, 128)),
    _variant("256×64×256 tiles", tiled(256, 64, 256)),
    _variant(
        "transposed B", tiled(128, 128, 128, transposed=True, b_layout=pl.ZN), transposed=True
    ),
    _variant("transposed B into NZ", tiled(128, 128, 128, transposed=True), transposed=True),
    _variant("split K, atomic sums", split_k(128), accumulates=True),
    _variant("BF16", tiled(128, 128, 128, pl.DT_BF16), dtype=ml_dtypes.bfloat16),
    workload("matmul, INT8", integer_matmul, tiled(128, 128, 128, pl.DT_INT8), unit="cube"),
]
