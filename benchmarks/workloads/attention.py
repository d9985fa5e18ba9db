"""Flash attention on FP16 heads. PyTorch works on FP32 copies."""

import numpy as np
import torch

import pypto_mlir.language as pl

from .common import Job, close_to, example, output, workload

flash = example("flash_attention")
tile = flash.tile
F16, F32, Space, Pipe = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace, pl.PipeType
SCORES_READY, WEIGHTS_READY, PRODUCT_READY = 0, 1, 2


def cube_side(q, k, v, head, row, size, scores, weights_staged, product):
    width, split = q.shape[2], pl.AccToVecMode.DualModeSplitM
    q_staged = tile([size, width], F16, Space.Mat, pl.NZ, 0x00000, 0)
    k_staged = tile([width, size], F16, Space.Mat, pl.ZN, 0x08000, 1)
    v_staged = tile([size, width], F16, Space.Mat, pl.NZ, 0x10000, 2)
    queries = tile([size, width], F16, Space.Left, pl.NZ, 0x0000, 4)
    weights = tile([size, size], F16, Space.Left, pl.NZ, 0x8000, 5)
    keys = tile([width, size], F16, Space.Right, pl.ZN, 0x0000, 6)
    values = tile([size, width], F16, Space.Right, pl.ZN, 0x8000, 7)
    all_scores = tile([size, size], F32, Space.Acc, pl.NZ, 0x00000, 8)
    all_products = tile([size, width], F32, Space.Acc, pl.NZ, 0x10000, 9)
    pl.load(q_staged, q, [head, row, 0])
    pl.move(queries, q_staged)
    for start in pl.range(0, k.shape[1], size):
        pl.load(k_staged, k, [head, start, 0], order=[2, 1])
        pl.move(keys, k_staged)
        pl.matmul(all_scores, queries, keys)
        pl.move(scores, all_scores, acc_to_vec_mode=split)
        pl.system.set_cross_core(pipe=Pipe.FIX, event_id=SCORES_READY)
        pl.load(v_staged, v, [head, start, 0])
        pl.move(values, v_staged)
        pl.system.wait_cross_core(pipe=Pipe.MTE1, event_id=WEIGHTS_READY)
        pl.move(weights, weights_staged)
        pl.matmul(all_products, weights, values)
        pl.move(product, all_products, acc_to_vec_mode=split)
        pl.system.set_cross_core(pipe=Pipe.FIX, event_id=PRODUCT_READY)


def per_row(rows, index):
    """A value for each row, seen both as a column and as a row."""
    address, mutex_id = 0x2C000 + index * 0x400, 20 + index
    return (
        tile([rows, 1], F32, Space.Vec, pl.DN, address, mutex_id),
        tile([1, rows], F32, Space.Vec, pl.ND, address, mutex_id),
    )


def vector_side(out, head, row, size, scores, weights_staged, product):
    width, half = out.shape[2], size // 2
    own_row = pl.get_subblock_idx() * half
    summed = tile([half, width], F32, Space.Vec, pl.ND, 0x10000, 12)
    weights = tile([half, size], F16, Space.Vec, pl.ND, 0x18000, 13)
    packed = tile([half, size], F16, Space.Vec, pl.NZ, 0x1C000, 14)
    result = tile([half, width], F16, Space.Vec, pl.ND, 0x20000, 15)
    tmp = tile([half, size], F32, Space.Vec, pl.ND, 0x24000, 16)
    (peak_column, peak), (total_column, total) = per_row(half, 0), per_row(half, 1)
    (decay_column, decay), (part_column, part) = per_row(half, 2), per_row(half, 3)
    pl.expands(peak, -1e30)
    pl.expands(total, 0.0)
    pl.expands(summed, 0.0)
    for _ in pl.range(0, out.shape[1], size):
        pl.system.wait_cross_core(pipe=Pipe.V, event_id=SCORES_READY)
        pl.mul(scores, scores, width**-0.5)
        pl.maximum(part_column, scores, tmp, dim=0)
        pl.maximum(part, part, peak)
        pl.sub(decay, peak, part)
        pl.exp(decay, decay)
        pl.move(peak, part)
        pl.expand_sub(scores, scores, peak_column)
        pl.exp(scores, scores)
        pl.sum(part_column, scores, tmp, dim=0)
        pl.fused_mul_add(total, decay, part)
        pl.cast(weights, scores)
        pl.move(packed, weights)
        pl.insert(weights_staged, packed, [own_row, 0])
        pl.system.set_cross_core(pipe=Pipe.MTE3, event_id=WEIGHTS_READY)
        pl.system.wait_cross_core(pipe=Pipe.V, event_id=PRODUCT_READY)
        pl.expand_mul(summed, summed, decay_column)
        pl.add(summed, summed, product)
    pl.expand_div(summed, summed, total_column)
    pl.cast(result, summed)
    pl.store(out, result, [head, row + own_row, 0])


def with_tile_ops(size, width):
    """Every query sees every key."""

    @pl.jit
    def kernel(
        q: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, width], F16],
        k: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, width], F16],
        v: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, width], F16],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, width], F16],
    ):
        weights_staged = tile([size, size], F16, Space.Mat, pl.NZ, 0x18000, 3)
        scores = tile([size // 2, size], F32, Space.Vec, pl.ND, 0x0000, 10)
        product = tile([size // 2, width], F32, Space.Vec, pl.ND, 0x8000, 11)
        tiles = q.shape[1] // size
        block = pl.get_block_idx() // pl.get_subblock_num()
        for job in pl.range(block, q.shape[0] * tiles, pl.get_block_num()):
            head, row = job // tiles, job % tiles * size
            with pl.section_cube():
                cube_side(q, k, v, head, row, size, scores, weights_staged, product)
            with pl.section_vector():
                vector_side(out, head, row, size, scores, weights_staged, product)

    return kernel


def attention(kernel, rng, scale, is_causal=True, head=128):
    length = 2048 if scale > 2 else 1024 if scale >= 1 else 128
    heads = max(int(min(scale, 10) * 2048) // length, 1)
    q, k, v = rng.normal(size=(3, heads, length, head)).astype(np.float16)
    wide = [torch.from_numpy(x).float()[None] for x in (q, k, v)]
    sdpa = torch.nn.functional.scaled_dot_product_attention
    expected = sdpa(*(x.double() for x in wide), is_causal=is_causal).numpy()
    peers = {"PyTorch": lambda: sdpa(*wide, is_causal=is_causal)}
    arguments = (q, k, v, output(q.shape, np.float16))
    return Job(kernel, arguments, peers, close_to(expected, atol=4e-3), blocks=16)


WORKLOADS = [workload("causal attention", attention, flash.attention, unit="cube")]
VARIANTS = [
    workload(
        f"attention, tile ops, tiles of {size}, heads of {head}",
        attention,
        with_tile_ops(size, head),
        unit="cube",
        is_causal=False,
        head=head,
    )
    for size, head in ((128, 128), (64, 64))
]
