"""Flash attention as a pipeline of four stages, and what becomes of it with less sync or memory."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.checked_cases import findings_of, lines_of
from support.kernels import load

TILE, HEAD, HALF = 64, 64, 32

SOURCE = """
F16, F32, Space = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace
BROADCAST, FIRST = pl.LoadDist.BRC, pl.StoreDist.FIRST_ELEMENT
SPLIT = pl.AccToVecMode.DualModeSplitM

@pl.vector_function
def softmax_step(scores, weights, running, kept, is_first):
    words = vf.create_mask(dtype=F32)
    for row in pl.range(HALF):
        old_peak, total = vf.full(-3.0e38), vf.full(0.0)
        if not is_first:
            old_peak = vf.load_align(running, [0, row], dist=BROADCAST)
            total = vf.load_align(running, [1, row], dist=BROADCAST)
        score = vf.load_align(scores, [row, 0])
        score = vf.muls(score, 0.125, words)
        peak = vf.reduce_max(score, words)
        peak = vf.full(peak, words)
        peak = vf.max(peak, old_peak, words)
        weight, decay = vf.exp_sub(score, peak, words), vf.exp_sub(old_peak, peak, words)
        added = vf.reduce_sum(weight, words)
        total = vf.mul_dst_add(decay, added, words)
        vf.store_align(weights, weight, words, [row, 0])
        vf.store_align(running, peak, words, [0, row], dist=FIRST)
        vf.store_align(running, total, words, [1, row], dist=FIRST)
        vf.store_align(kept, decay, words, [0, row], dist=FIRST)
        vf.store_align(kept, total, words, [1, row], dist=FIRST)

@pl.vector_function
def accumulate(output, product, kept, is_first, is_last):
    words = vf.create_mask(dtype=F32)
    for row in pl.range(HALF):
        value = vf.load_align(product, [row, 0])
        if not is_first:
            decay = vf.load_align(kept, [0, row], dist=BROADCAST)
            earlier = vf.load_align(output, [row, 0])
            value = vf.mul_add_dst(earlier, decay, words)
        if is_last:
            total = vf.load_align(kept, [1, row], dist=BROADCAST)
            value = vf.div(value, total, words)
        vf.store_align(output, value, words, [row, 0])

def multiply(own, lhs, rhs, results):
    left, right, acc = own.lefts.next(), own.rights.next(), own.accs.next()
    pl.move(left, lhs)
    pl.move(right, rhs)
    pl.matmul(acc, left, right)
    result = results.next()
    pl.move(result, acc, acc_to_vec_mode=SPLIT)

@pl.pipeline.stage
def score(job, q, k, own, scores):
    queries, keys = own.queries.current(), own.keys.next()
    if job.start == 0:
        pl.load(queries, q, [job.head, job.row, 0])
    pl.load(keys, k, [job.head, job.start, 0], order=[2, 1])
    multiply(own, queries, keys, scores)

@pl.pipeline.stage
def weigh(job, own, scores, weights):
    source = scores.next()
    target = weights.next()
    softmax_step(source, own.wide, own.running, own.kept[job.slot], job.start == 0)
    pl.cast(own.narrow, own.wide)
    pl.move(own.packed, own.narrow)
    pl.insert(target, own.packed, [pl.get_subblock_idx() * HALF, 0])

@pl.pipeline.stage
def mix(job, v, own, weights, products):
    values = own.values.next()
    source = weights.next()
    pl.load(values, v, [job.head, job.start, 0])
    multiply(own, source, values, products)

@pl.pipeline.stage
def update(job, out, own, products):
    product = products.next()
    is_last = job.start + TILE == out.shape[1]
    accumulate(own.output, product, own.kept[job.slot], job.start == 0, is_last)
    if is_last:
        pl.store(out, own.output, [job.head, job.row + pl.get_subblock_idx() * HALF, 0])

def ring(shape, dtype, space, address, ids, layout=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids)

@pl.jit(sanitizer=True, pipeline=pl.pipeline.PipelineConfig(preload={preload}))
def attention(
    q: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    k: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    v: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F16],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, HEAD], F32],
    kept_slots: pl.DT_INT64,
):
    half = pl.TileType(shape=[HALF, TILE], dtype=F32, target_memory=pl.MemorySpace.Vec)
    whole = pl.TileType(shape=[TILE, TILE], dtype=F16, target_memory=pl.MemorySpace.Mat)
    scores = pl.make_tile_group(type=half, addrs=0, mutex_ids=[0, 1], {scores})
    weights = pl.make_tile_group(type=whole, addrs=0, mutex_ids=[2, 3], {weights})
    products = pl.make_tile_group(type=half, addrs=0x4000, mutex_ids=[4, 5], {products})
    own = pl.make_tuple(
        queries=ring([TILE, HEAD], F16, Space.Mat, 0x4000, [6]),
        keys=ring([HEAD, TILE], F16, Space.Mat, 0x8000, [7, 8], pl.ZN),
        values=ring([TILE, HEAD], F16, Space.Mat, 0xC000, [9, 10]),
        lefts=ring([TILE, TILE], F16, Space.Left, 0, [11, 12]),
        rights=ring([TILE, TILE], F16, Space.Right, 0, [13, 14]),
        accs=ring([TILE, TILE], F32, Space.Acc, 0, [15, 16, 17]),
        wide=ring([HALF, TILE], F32, Space.Vec, 0x8000, [18])[0],
        narrow=ring([HALF, TILE], F16, Space.Vec, 0xA000, [19])[0],
        packed=ring([HALF, TILE], F16, Space.Vec, 0xB000, [20], pl.NZ)[0],
        output=ring([HALF, HEAD], F32, Space.Vec, 0xC000, [21])[0],
        running=ring([2, HALF], F32, Space.Vec, 0xE000, [22])[0],
        kept=ring([2, HALF], F32, Space.Vec, 0xF000, [23, 24, 25]),
    )
    job = pl.struct("Job", head=0, row=0, start=0, slot=0)
    tiles, task = q.shape[1] // TILE, 0
    block = pl.get_block_idx() // pl.get_subblock_num()
    for number in pl.range(block, q.shape[0] * tiles, pl.get_block_num()):
        job.head, job.row = number // tiles, number % tiles * TILE
        for start in pl.range(0, k.shape[1], TILE):
            job.start, job.slot = start, task % kept_slots
            with pl.section_cube():
                score(job, q, k, own, scores)
            with pl.section_vector():
                weigh(job, own, scores, weights)
            with pl.section_cube():
                mix(job, v, own, weights, products)
            with pl.section_vector():
                update(job, out, own, products)
            task += 1
"""

IDS = {
    "scores": {"fwd_ids": [0, 1], "bwd_ids": [2, 3]},
    "weights": {"fwd_ids": [4, 5], "bwd_ids": [6, 7]},
    "products": {"fwd_ids": [8, 9], "bwd_ids": [10, 11]},
}
ACCESSES = {
    "scores": {"pl.move(result", "score = vf.load_align(scores"},
    "weights": {"pl.insert(target", "pl.move(left"},
    "products": {"pl.move(result", "value = vf.load_align(product"},
}


def attention(preload, *dropped):
    """`dropped` names lists of ids, as in "scores.bwd_ids"."""
    options = {
        group: ", ".join(f"{k}={v}" for k, v in lists.items() if f"{group}.{k}" not in dropped)
        for group, lists in IDS.items()
    }
    text = SOURCE.format(preload=preload, **options)
    return load(text, pl=pl, TILE=TILE, HEAD=HEAD, HALF=HALF).attention


def launch(kernel, kept_slots=3):
    """The findings, and whether the result is attention."""
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 3 * TILE, HEAD)).astype(np.float16)
    out = np.zeros(q.shape, np.float32)
    findings = findings_of(kernel[2], q, k, v, out, kept_slots)
    weights = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) / 8)
    return findings, np.allclose(out, weights @ v / weights.sum(axis=2, keepdims=True), atol=2e-3)


@pytest.mark.parametrize(
    ("preload", "dropped"),
    # With a preload of 1, each stage has waited by then for one that follows the slot's reader.
    [(1, [f"{group}.bwd_ids" for group in IDS]), (2, [])],
)
def test_it_is_clean_with_a_slot_of_state_for_each_live_task(preload, dropped):
    kernel = attention(preload, *dropped)
    assert launch(kernel, kept_slots=preload + 1) == ([], True)
    findings, is_right = launch(kernel, kept_slots=preload)
    assert not is_right
    assert {lines_of(finding)[0].split(" = ")[0] for finding in findings} == {"decay", "total"}
    assert findings[0].iteration == (0, 1)
    for finding in findings:
        assert finding.kind == "pipeline"
        assert lines_of(finding)[1].startswith("vf.store_align(kept")
        assert f"at least {preload + 1} slots" in finding.fix


@pytest.mark.parametrize("dropped", [["weights.fwd_ids"], ["scores.bwd_ids", "products.bwd_ids"]])
def test_missing_ids_are_named_at_both_lines(dropped):
    findings, is_right = launch(attention(2, *dropped))
    assert is_right, "the host's order hides them"
    assert {finding.kind for finding in findings} == {"core-race"}
    assert all("fwd_ids" in finding.fix and "bwd_ids" in finding.fix for finding in findings)
    found = {frozenset(line.split(",")[0] for line in lines_of(finding)) for finding in findings}
    assert found == {frozenset(ACCESSES[name.split(".")[0]]) for name in dropped}
