"""The router of a mixture of experts, checked against NumPy: tiles, registers and threads together.

A vector function turns each token's logits into sigmoid scores. A warp then picks the token's two
best experts, and counts it towards their load. It needs release 2026.12, for `mode="simt"`.
"""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf
from pypto_pro.language import simt

TOKENS, EXPERTS, CHOICES = 1003, 64, 2
ROWS, WARP = 8, 32


@pl.vector_function
def sigmoid_rows(logits, scores, rows):
    every = vf.create_mask(dtype=pl.DT_FP32)
    one = vf.full(1.0)
    for row in pl.range(rows):
        x = vf.load_align(logits, row * EXPERTS)
        x = vf.neg(x, every)
        x = vf.exp(x, every)
        x = vf.add(x, one, every)
        x = vf.div(one, x, every)
        vf.store_align(scores + row * EXPERTS, x, every)


@pl.vector_function(mode="simt", max_threads=ROWS * WARP)
def choose_experts(scores, first_token, chosen, weights, load):
    row, lane = simt.thread_idx().y, simt.lane_id()
    if row >= scores.valid_shape[0]:
        return
    low, high = scores[row, lane], scores[row, lane + WARP]
    for choice in pl.range(CHOICES):
        own = simt.max(low, high)
        best = simt.warp_reduce_max(own)
        # Of several lanes with the best score, the first takes it.
        has_best = simt.warp_ballot(own == best)
        if own == best and (has_best & simt.lanemask_lt()) == 0:
            expert = lane if low == best else lane + WARP
            chosen[first_token + row, choice] = expert
            weights[first_token + row, choice] = best
            simt.atomic_add(load, [expert], 1)
            if low == best:
                low = -1.0
            else:
                high = -1.0


@pl.jit
def route(
    logits: pl.Tensor[[TOKENS, EXPERTS], pl.DT_FP32],
    chosen: pl.Tensor[[TOKENS, CHOICES], pl.DT_INT32],
    weights: pl.Tensor[[TOKENS, CHOICES], pl.DT_FP32],
    load: pl.Tensor[[EXPERTS], pl.DT_INT32],
):
    tile = pl.TileType(shape=[ROWS, EXPERTS], dtype=pl.DT_FP32)
    inputs = pl.make_tile_group(type=tile, addrs=0x0000, mutex_ids=[0, 1])
    scores = pl.make_tile(tile, addr=0x1000)
    with pl.section_vector():
        for start in pl.range(pl.get_block_idx() * ROWS, TOKENS, pl.get_block_num() * ROWS):
            rows, src = pl.min(ROWS, TOKENS - start), inputs.next()
            pl.set_validshape(src, [rows, EXPERTS])
            pl.set_validshape(scores, [rows, EXPERTS])
            pl.load(src, logits, [start, 0])
            sigmoid_rows(src, scores, rows)
            # Both run on pipe V, so the threads need no sync to see the scores.
            choose_experts[WARP, ROWS](scores, start, chosen, weights, load)


def main():
    rng = np.random.default_rng(0)
    steps = np.tile(np.linspace(-4, 4, EXPERTS, dtype=np.float32), (TOKENS, 1))
    logits = np.ascontiguousarray(rng.permuted(steps, axis=1))
    chosen = np.empty((TOKENS, CHOICES), np.int32)
    weights, load = np.empty(chosen.shape, np.float32), np.zeros(EXPERTS, np.int32)
    route[4](logits, chosen, weights, load)

    best = np.argsort(-logits, axis=1)[:, :CHOICES]
    np.testing.assert_array_equal(chosen, best)
    expected = 1 / (1 + np.exp(-np.take_along_axis(logits, best, axis=1)))
    np.testing.assert_allclose(weights, expected, rtol=1e-6)
    np.testing.assert_array_equal(load, np.bincount(best.ravel(), minlength=EXPERTS))
    print("PASSED")


if __name__ == "__main__":
    main()
