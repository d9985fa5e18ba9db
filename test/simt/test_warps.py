"""Lane masks, votes, reductions and shuffles, against models in plain Python."""

import math

import numpy as np
import pytest

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.data import assert_same_bits, assert_same_values, random_lanes
from support.kernels import block
from support.threads import run_threads

THREADS = 77
"""Two whole warps and a partial one."""
SHUFFLED = [
    pl.DataType[name] for name in ("INT32", "UINT32", "INT64", "UINT64", "FP16", "BF16", "FP32")
]


def warp_of(thread, active):
    return [other for other in range(THREADS) if other // 32 == thread // 32 and active[other]]


def mask_of(threads):
    return sum(1 << thread % 32 for thread in threads)


LANE_MASKS = ["lanemask_eq", "lanemask_lt", "lanemask_le", "lanemask_gt", "lanemask_ge"]


def test_lane_masks_are_signed_and_ignore_which_lanes_are_active():
    out = np.zeros((7, THREADS), np.int64)
    names = [*LANE_MASKS, "lane_id", "warp_size"]
    run_threads(
        block(*(f"out[{k}, i] = simt.{name}()" for k, name in enumerate(names))), THREADS, out=out
    )
    for thread in range(THREADS):
        lane = thread % 32
        lanes = [[lane], range(lane), range(lane + 1), range(lane + 1, 32), range(lane, 32)]
        masks = np.array(list(map(mask_of, lanes)), np.uint32).view(np.int32)
        assert out[:, thread].tolist() == [*masks, lane, 32]


def test_votes_count_only_the_active_lanes():
    rng = np.random.default_rng(0)
    active = rng.random(THREADS) < 0.7
    votes = rng.choice([0, 1, -(2**31), 256], (3, THREADS)).astype(np.int32)
    votes[1], votes[2] = active * 2, ~active
    out = np.full((3, 9, THREADS), -1, np.int64)
    body = """
        if active[i]:
            for k in pl.range(3):
                vote = votes[k, i]
                out[k, 0, i] = simt.warp_active_mask()
                out[k, 1, i] = simt.warp_ballot(vote)
                out[k, 2, i] = simt.warp_any(vote)
                out[k, 3, i] = simt.warp_all(predicate=vote)
                out[k, 4, i] = simt.warp_ballot(vote != 0)
                out[k, 5, i] = simt.warp_any(vote != 0)
                out[k, 6, i] = simt.warp_all(vote != 0)
                out[k, 7, i] = simt.warp_ballot(2)
                out[k, 8, i] = simt.warp_all(False)
    """
    run_threads(body, THREADS, active=active, votes=votes, out=out)
    assert (out[..., ~active] == -1).all()
    for k, thread in np.ndindex(3, THREADS):
        if active[thread]:
            warp = warp_of(thread, active)
            ayes = [other for other in warp if votes[k, other]]
            tally = [mask_of(ayes), bool(ayes), ayes == warp]
            assert out[k, :, thread].tolist() == [mask_of(warp), *tally, *tally, mask_of(warp), 0]


def tree_sum(lanes):
    """`lanes` has a NumPy scalar for each active lane."""
    for distance in (16, 8, 4, 2, 1):
        pairs = [[lanes[k] for k in (low, low + distance) if k in lanes] for low in range(distance)]
        with np.errstate(all="ignore"):
            lanes = {low: sum(pair[1:], pair[0]) for low, pair in enumerate(pairs) if pair}
    return lanes[0]


def extreme(pick, values):
    numbers = [value for value in values if value == value] or values
    return pick(numbers, key=lambda value: (value, math.copysign(1, value)))


@pytest.mark.parametrize("dtype", [pl.DT_INT32, pl.DT_UINT32, pl.DT_FP16, pl.DT_FP32], ids=str)
def test_reductions(dtype):
    rng = np.random.default_rng(1)
    values = np.stack([random_lanes(rng, dtype, THREADS) for _ in range(12)])
    if dtype.is_float():
        values[:4] = rng.normal(0, 100, (4, THREADS))
        values[4], values[5], values[6] = np.nan, -0.0, rng.choice([0.0, -0.0], THREADS)
    active = rng.random(values.shape) < rng.choice([0.1, 0.6, 1], (12, 1))
    out = np.zeros((12, THREADS, 3), values.dtype)
    body = """
        for k in pl.range(12):
            if active[k, i]:
                out[k, i, 0] = simt.warp_reduce_add(values[k, i])
                out[k, i, 1] = simt.warp_reduce_max(values[k, i])
                out[k, i, 2] = simt.warp_reduce_min(value=values[k, i])
    """
    run_threads(body, THREADS, values=values, active=active, out=out)
    expected = np.zeros_like(out)
    for k, thread in zip(*np.nonzero(active), strict=True):
        lanes = {other % 32: values[k, other] for other in warp_of(thread, active[k])}
        own = list(lanes.values())
        expected[k, thread] = tree_sum(lanes), extreme(max, own), extreme(min, own)
    assert_same_values(out, expected)


def source_of(kind, thread, control, width):
    place = thread % width
    moved = {"": control % width, "_up": place - control, "_down": place + control}
    source = moved.get(kind, place ^ control)
    source = thread - place + source if 0 <= source < width else thread
    return source if source < THREADS else thread


@pytest.mark.parametrize("dtype", SHUFFLED, ids=str)
def test_shuffles_copy_bits(dtype):
    rng = np.random.default_rng(2)
    values = random_lanes(rng, dtype, THREADS)
    controls = rng.integers(0, 32, THREADS).astype(np.int32)
    out = np.zeros((7, 4, THREADS), numpy_dtype(dtype))
    body = """
        value, control = values[i], controls[i]
        for k in pl.range(6):
            width: I32 = 1 << k
            delta: U32 = control
            out[k, 0, i] = simt.warp_shfl(value, control, width)
            out[k, 1, i] = simt.warp_shfl_up(value, delta, width)
            out[k, 2, i] = simt.warp_shfl_down(value, delta=delta, width=width)
            out[k, 3, i] = simt.warp_shfl_xor(value, control % width, width)
        out[6, 0, i] = simt.warp_shfl(value, src_lane=31)
        out[6, 1, i] = simt.warp_shfl_up(value, 1)
        out[6, 2, i] = simt.warp_shfl_down(value, 3, 8)
        out[6, 3, i] = simt.warp_shfl_xor(value, lane_mask=16)
    """
    run_threads(body, THREADS, values=values, controls=controls, out=out)
    constants = [(31, 32), (1, 32), (3, 8), (16, 32)]
    sources = np.zeros(out.shape, int)
    for k, column, thread in np.ndindex(out.shape):
        kind = ("", "_up", "_down", "_xor")[column]
        control, width = constants[column] if k == 6 else (controls[thread], 1 << k)
        control = control % width if kind == "_xor" else control
        sources[k, column, thread] = source_of(kind, thread, control, width)
    assert_same_bits(out, values[sources])
