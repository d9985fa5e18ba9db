"""Causal flash attention on a cube core and two vector cores per block, checked against NumPy.

For each tile of keys, the cube core sends half of the scores to each vector core. Those take a
running softmax and put the weights into Mat, the cube core multiplies them by the values, and the
vector cores add that to their rescaled output. Nothing in between touches global memory.
"""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

TILE, HEAD = 128, 128
HALF, LANES = TILE // 2, 64
SCORES_READY, WEIGHTS_READY, PRODUCT_READY = 0, 1, 2
F16, F32, Space, Pipe = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace, pl.PipeType
SCALE = HEAD**-0.5
LOWEST = -3.0e38  # Not every release takes an infinite constant.
BROADCAST, FIRST = pl.LoadDist.BRC, pl.StoreDist.FIRST_ELEMENT
PEAK, TOTAL, DECAY = 0, 1, 2  # The rows of the tile of statistics.


@pl.vector_function
def start_rows(statistics):
    everything = vf.create_mask(dtype=F32)
    peak, total = vf.full(LOWEST), vf.full(0.0)
    vf.store_align(statistics, peak, everything, [PEAK, 0])
    vf.store_align(statistics, total, everything, [TOTAL, 0])


@pl.vector_function
def softmax_step(scores, weights, statistics, visible):
    """Row `r` sees the first `visible + r` keys. The weights are written in the NZ layout."""
    words, halves = vf.create_mask(dtype=F32), vf.create_mask(dtype=F16)
    hidden = vf.full(LOWEST)
    for row in pl.range(HALF):
        even, odd = vf.load_align(scores, [row, 0], dist=pl.LoadDist.DINTLV_B32)
        count = visible + row
        even, odd = vf.muls(even, SCALE, words), vf.muls(odd, SCALE, words)
        even = vf.select(even, hidden, vf.update_mask((count + 1) // 2))
        odd = vf.select(odd, hidden, vf.update_mask(count // 2))
        old_peak = vf.load_align(statistics, [PEAK, row], dist=BROADCAST)
        peak = vf.max(even, odd, words)
        peak = vf.reduce_max(peak, words)
        peak = vf.full(peak, words)
        peak = vf.max(peak, old_peak, words)
        even, odd = vf.exp_sub(even, peak, words), vf.exp_sub(odd, peak, words)
        decay = vf.exp_sub(old_peak, peak, words)
        total = vf.load_align(statistics, [TOTAL, row], dist=BROADCAST)
        added = vf.add(even, odd, words)
        added = vf.reduce_sum(added, words)
        total = vf.mul_dst_add(decay, added, words)
        vf.store_align(statistics, peak, words, [PEAK, row], dist=FIRST)
        vf.store_align(statistics, total, words, [TOTAL, row], dist=FIRST)
        vf.store_align(statistics, decay, words, [DECAY, row], dist=FIRST)
        even_halves = vf.astype(even, words, dtype=F16)
        odd_halves = vf.astype(odd, words, dtype=F16, layout=pl.CastLayout.ONE)
        both = vf.or_(even_halves, odd_halves, halves)
        vf.store_align(
            weights,
            both,
            halves,
            data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY,
            block_stride=HALF,
            repeat_stride=1,
            post_update=True,
        )


@pl.vector_function
def accumulate(output, product, statistics, is_first):
    words = vf.create_mask(dtype=F32)
    for row in pl.range(HALF):
        decay = vf.load_align(statistics, [DECAY, row], dist=BROADCAST)
        for column in pl.range(0, HEAD, LANES):
            value = vf.load_align(product, [row, column])
            if not is_first:
                earlier = vf.load_align(output, [row, column])
                value = vf.mul_add_dst(earlier, decay, words)
            vf.store_align(output, value, words, [row, column])


@pl.vector_function
def normalize(result, output, statistics):
    words = vf.create_mask(dtype=F32)
    for row in pl.range(HALF):
        total = vf.load_align(statistics, [TOTAL, row], dist=BROADCAST)
        for column in pl.range(0, HEAD, LANES):
            value = vf.load_align(output, [row, column])
            value = vf.div(value, total, words)
            narrow = vf.astype(value, words, dtype=F16)
            lanes = vf.bit_cast(narrow, dtype=pl.DT_UINT32)
            vf.store_align(result, lanes, words, [row, column], dist=pl.StoreDist.PACK)


def tile(shape, dtype, space, layout, address, mutex_id):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex_id]).current()


@pl.jit
def attention(
    q: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    k: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    v: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
):
    """The tensors are [heads, length, HEAD], with the length a multiple of TILE."""
    q_staged = tile([TILE, HEAD], F16, Space.Mat, pl.NZ, 0x00000, 0)
    k_staged = tile([HEAD, TILE], F16, Space.Mat, pl.ZN, 0x08000, 1)
    v_staged = tile([TILE, HEAD], F16, Space.Mat, pl.NZ, 0x10000, 2)
    weights_staged = tile([TILE, TILE], F16, Space.Mat, pl.NZ, 0x18000, 3)
    queries = tile([TILE, HEAD], F16, Space.Left, pl.NZ, 0x0000, 4)
    weights_left = tile([TILE, TILE], F16, Space.Left, pl.NZ, 0x8000, 5)
    keys = tile([HEAD, TILE], F16, Space.Right, pl.ZN, 0x0000, 6)
    values = tile([TILE, HEAD], F16, Space.Right, pl.ZN, 0x8000, 7)
    all_scores = tile([TILE, TILE], F32, Space.Acc, pl.NZ, 0x00000, 8)
    all_products = tile([TILE, HEAD], F32, Space.Acc, pl.NZ, 0x10000, 9)
    scores = tile([HALF, TILE], F32, Space.Vec, pl.ND, 0x00000, 10)
    product = tile([HALF, HEAD], F32, Space.Vec, pl.ND, 0x08000, 11)
    output = tile([HALF, HEAD], F32, Space.Vec, pl.ND, 0x10000, 12)
    weights = tile([HALF, TILE], F16, Space.Vec, pl.NZ, 0x18000, 13)
    result = tile([HALF, HEAD], F16, Space.Vec, pl.ND, 0x1C000, 14)
    statistics = tile([3, HALF], F32, Space.Vec, pl.ND, 0x20000, 15)
    split = pl.AccToVecMode.DualModeSplitM

    tiles = q.shape[1] // TILE
    block = pl.get_block_idx() // pl.get_subblock_num()
    for job in pl.range(block, q.shape[0] * tiles, pl.get_block_num()):
        head, row = job // tiles, job % tiles * TILE
        with pl.section_cube():
            pl.load(q_staged, q, [head, row, 0])
            pl.move(queries, q_staged)
            for start in pl.range(0, row + 1, TILE):
                pl.load(k_staged, k, [head, start, 0], order=[2, 1])
                pl.move(keys, k_staged)
                pl.matmul(all_scores, queries, keys)
                pl.move(scores, all_scores, acc_to_vec_mode=split)
                pl.system.set_cross_core(pipe=Pipe.FIX, event_id=SCORES_READY)
                pl.load(v_staged, v, [head, start, 0])
                pl.move(values, v_staged)
                pl.system.wait_cross_core(pipe=Pipe.MTE1, event_id=WEIGHTS_READY)
                pl.move(weights_left, weights_staged)
                pl.matmul(all_products, weights_left, values)
                pl.move(product, all_products, acc_to_vec_mode=split)
                pl.system.set_cross_core(pipe=Pipe.FIX, event_id=PRODUCT_READY)
        with pl.section_vector():
            own_row = pl.get_subblock_idx() * HALF
            start_rows(statistics)
            for start in pl.range(0, row + 1, TILE):
                pl.system.wait_cross_core(pipe=Pipe.V, event_id=SCORES_READY)
                softmax_step(scores, weights, statistics, row + own_row + 1 - start)
                pl.insert(weights_staged, weights, [own_row, 0])
                pl.system.set_cross_core(pipe=Pipe.MTE3, event_id=WEIGHTS_READY)
                pl.system.wait_cross_core(pipe=Pipe.V, event_id=PRODUCT_READY)
                accumulate(output, product, statistics, start == 0)
            normalize(result, output, statistics)
            pl.store(out, result, [head, row + own_row, 0])


def reference(q, k, v):
    scores = q.astype(np.float64) @ k.swapaxes(1, 2) / np.sqrt(HEAD)
    scores[:, ~np.tri(q.shape[1], dtype=bool)] = -np.inf
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights @ v / weights.sum(axis=2, keepdims=True)


def main():
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 384, HEAD)).astype(np.float16)
    out = np.empty_like(q)
    attention[4](q, k, v, out)
    np.testing.assert_allclose(out, reference(q, k, v), rtol=2e-3, atol=1e-3)
    print("PASSED")


if __name__ == "__main__":
    main()
