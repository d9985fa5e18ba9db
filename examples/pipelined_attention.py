"""Flash attention as a pipeline of four stages, checked against NumPy.

A task is one tile of queries against one tile of keys. The device overlaps successive tasks, so the
data between two stages lives in a ring. `fwd_ids` make the later stage wait until a slot is full,
and `bwd_ids` make the earlier one wait until it is free again.
"""

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

TILE, HEAD = 64, 64  # A row of scores or of output fills one register.
HALF = TILE // 2
PRELOAD = 2  # The stages run 0, 1, 2 and 3 tasks behind the loop.
LIVE = PRELOAD + 1  # The tasks whose statistics are in use, from `softmax` to `accumulate`.
F16, F32 = pl.DT_FP16, pl.DT_FP32
SCALE = HEAD**-0.5
LOWEST = -3.0e38  # Not every release takes an infinite constant.
SPLIT = pl.AccToVecMode.DualModeSplitM
BROADCAST, FIRST = pl.LoadDist.BRC, pl.StoreDist.FIRST_ELEMENT
PEAK, TOTAL, DECAY = 0, 1, 2  # The rows of a tile of statistics.


@pl.vector_function
def softmax_step(weights, scores, statistics, earlier, is_first):
    words = vf.create_mask(dtype=F32)
    for row in pl.range(HALF):
        old_peak, total = vf.full(LOWEST), vf.full(0.0)
        if not is_first:
            old_peak = vf.load_align(earlier, [PEAK, row], dist=BROADCAST)
            total = vf.load_align(earlier, [TOTAL, row], dist=BROADCAST)
        value = vf.load_align(scores, [row, 0])
        value = vf.muls(value, SCALE, words)
        peak = vf.reduce_max(value, words)
        peak = vf.full(peak, words)
        peak = vf.max(peak, old_peak, words)
        value, decay = vf.exp_sub(value, peak, words), vf.exp_sub(old_peak, peak, words)
        added = vf.reduce_sum(value, words)
        total = vf.mul_dst_add(decay, added, words)
        vf.store_align(weights, value, words, [row, 0])
        vf.store_align(statistics, peak, words, [PEAK, row], dist=FIRST)
        vf.store_align(statistics, total, words, [TOTAL, row], dist=FIRST)
        vf.store_align(statistics, decay, words, [DECAY, row], dist=FIRST)


@pl.vector_function
def add_product(output, product, statistics, is_first, is_last):
    words = vf.create_mask(dtype=F32)
    for row in pl.range(HALF):
        value = vf.load_align(product, [row, 0])
        if not is_first:
            decay = vf.load_align(statistics, [DECAY, row], dist=BROADCAST)
            earlier = vf.load_align(output, [row, 0])
            value = vf.mul_add_dst(earlier, decay, words)
        if is_last:
            total = vf.load_align(statistics, [TOTAL, row], dist=BROADCAST)
            value = vf.div(value, total, words)
        vf.store_align(output, value, words, [row, 0])


@pl.pipeline.stage
def score(task, q, k, cube, scores):
    pl.load(cube.queries, q, [task.head, task.row, 0])
    pl.load(cube.keys, k, [task.head, task.start, 0], order=[2, 1])
    pl.move(cube.left, cube.queries)
    pl.move(cube.right, cube.keys)
    pl.matmul(cube.acc, cube.left, cube.right)
    slot = scores.next()
    pl.move(slot, cube.acc, acc_to_vec_mode=SPLIT)


@pl.pipeline.stage
def softmax(task, scores, weights, statistics, vector):
    source = scores.next()
    own, earlier = statistics[task.number % LIVE], statistics[(task.number + LIVE - 1) % LIVE]
    softmax_step(vector.wide, source, own, earlier, task.start == 0)
    pl.cast(vector.narrow, vector.wide)
    pl.move(vector.blocked, vector.narrow)
    slot = weights.next()
    pl.insert(slot, vector.blocked, [pl.get_subblock_idx() * HALF, 0])


@pl.pipeline.stage
def multiply(task, v, cube, weights, products):
    source = weights.next()
    pl.load(cube.values, v, [task.head, task.start, 0])
    pl.move(cube.left, source)
    pl.move(cube.right, cube.values)
    pl.matmul(cube.acc, cube.left, cube.right)
    slot = products.next()
    pl.move(slot, cube.acc, acc_to_vec_mode=SPLIT)


@pl.pipeline.stage
def accumulate(task, out, products, statistics, vector):
    source = products.next()
    is_last = task.start + TILE == out.shape[1]
    add_product(vector.output, source, statistics[task.number % LIVE], task.start == 0, is_last)
    if is_last:
        pl.store(out, vector.output, [task.head, task.row + pl.get_subblock_idx() * HALF, 0])


def tile(shape, dtype, space, layout, address, mutex_id):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex_id]).current()


@pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=PRELOAD))
def attention(
    q: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    k: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    v: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F32],
):
    """The tensors are [heads, length, HEAD], with the length a multiple of TILE."""
    half = pl.TileType(shape=[HALF, TILE], dtype=F32, target_memory=pl.MemorySpace.Vec)
    whole = pl.TileType(shape=[TILE, TILE], dtype=F16, target_memory=pl.MemorySpace.Mat)
    rows = pl.TileType(shape=[3, HALF], dtype=F32, target_memory=pl.MemorySpace.Vec)
    scores = pl.make_tile_group(
        type=half, addrs=0x0000, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=[2, 3]
    )
    products = pl.make_tile_group(
        type=half, addrs=0x4000, mutex_ids=[2, 3], fwd_ids=[4, 5], bwd_ids=[6, 7]
    )
    statistics = pl.make_tile_group(type=rows, addrs=0x8000, mutex_ids=[4, 5, 6])
    vector = pl.make_tuple(
        wide=tile([HALF, TILE], F32, pl.MemorySpace.Vec, pl.ND, 0x9000, 7),
        narrow=tile([HALF, TILE], F16, pl.MemorySpace.Vec, pl.ND, 0xB000, 8),
        blocked=tile([HALF, TILE], F16, pl.MemorySpace.Vec, pl.NZ, 0xC000, 9),
        output=tile([HALF, HEAD], F32, pl.MemorySpace.Vec, pl.ND, 0xD000, 10),
    )
    weights = pl.make_tile_group(
        type=whole, addrs=0x0000, mutex_ids=[11, 12], fwd_ids=[8, 9], bwd_ids=[10, 11]
    )
    cube = pl.make_tuple(
        queries=tile([TILE, HEAD], F16, pl.MemorySpace.Mat, pl.NZ, 0x4000, 13),
        keys=tile([HEAD, TILE], F16, pl.MemorySpace.Mat, pl.ZN, 0x6000, 14),
        values=tile([TILE, HEAD], F16, pl.MemorySpace.Mat, pl.NZ, 0x8000, 15),
        left=tile([TILE, TILE], F16, pl.MemorySpace.Left, pl.NZ, 0, 16),
        right=tile([TILE, TILE], F16, pl.MemorySpace.Right, pl.ZN, 0, 17),
        acc=tile([TILE, TILE], F32, pl.MemorySpace.Acc, pl.NZ, 0, 18),
    )

    # A stage sees the fields as they were for its own task.
    task = pl.struct("Task", number=0, head=0, row=0, start=0)
    tiles = q.shape[1] // TILE
    block = pl.get_block_idx() // pl.get_subblock_num()
    for job in pl.range(block, q.shape[0] * tiles, pl.get_block_num()):
        task.head, task.row = job // tiles, job % tiles * TILE
        for start in pl.range(0, k.shape[1], TILE):
            task.start = start
            with pl.section_cube():
                score(task, q, k, cube, scores)
            with pl.section_vector():
                softmax(task, scores, weights, statistics, vector)
            with pl.section_cube():
                multiply(task, v, cube, weights, products)
            with pl.section_vector():
                accumulate(task, out, products, statistics, vector)
            task.number += 1


def reference(q, k, v):
    scores = q.astype(np.float64) @ k.swapaxes(1, 2) / np.sqrt(HEAD)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights @ v / weights.sum(axis=2, keepdims=True)


def main():
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 256, HEAD)).astype(np.float16)
    out = np.empty(q.shape, np.float32)
    attention[3](q, k, v, out)
    np.testing.assert_allclose(out, reference(q, k, v), rtol=2e-3, atol=1e-3)
    print("PASSED")


if __name__ == "__main__":
    main()
