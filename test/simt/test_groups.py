"""Cooperative groups, against models in which a group is a list of threads."""

import math

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.data import assert_same_bits, random_lanes
from support.kernels import block, suite
from support.threads import run_threads

SHUFFLED = [
    pl.DataType[name] for name in ("INT32", "UINT32", "INT64", "UINT64", "FP16", "BF16", "FP32")
]


def stores(*expressions, place="i"):
    return block(*(f"out[{place}, {k}] = {text}" for k, text in enumerate(expressions)))


def coordinates(number, sizes):
    x, y, _ = sizes
    return [number % x, number // x % y, number // (x * y)]


def test_blocks_and_grids():
    grid, shape = (3, 2, 4), (5, 3, 3)
    blocks, threads = math.prod(grid), math.prod(shape)
    tuples = ["b.thread_index", "b.group_index", "b.group_dim", "g.block_index", "g.group_dim"]
    out = np.zeros((blocks * threads, 23), np.int64)
    marks = np.zeros(blocks * threads, np.int32)
    body = block(
        """
        b, g = simt.this_thread_block(), simt.this_grid()
        rank = g.thread_rank()
        marks[rank] = rank
        b.sync()
        beside = marks[rank - b.thread_rank() + (b.thread_rank() + 33) % b.size()]
        g.sync()
        far = marks[g.size() - 1 - rank]
        """,
        stores(
            *(f"{name}().{axis}" for name in tuples for axis in "xyz"),
            *("b.size()", "g.size()", "g.block_rank()", "g.num_blocks()", "g.is_valid()"),
            *("beside", "far", "(rank - g.size()) >> 32"),
            place="rank",
        ),
    )
    run_threads(body, shape, grid=grid, marks=marks, out=out)
    for rank, row in enumerate(out.tolist()):
        number, thread = divmod(rank, threads)
        place = coordinates(number, grid)
        assert row[:15] == [*coordinates(thread, shape), *place, *shape, *place, *grid]
        assert row[15:20] == [threads, len(out), number, blocks, True]
        assert row[20:] == [rank - thread + (thread + 33) % threads, len(out) - 1 - rank, 2**32 - 1]


METHODS = (
    *("g.thread_rank()", "g.size()", "g.meta_group_rank()", "g.meta_group_size()"),
    *("g.ballot(votes[i])", "g.any(votes[i] != 0)", "g.all(votes[i])", "g.all(True)"),
    *("g.shfl(i, 35)", "g.shfl(i, g.size() - 1)", "g.shfl(i, (1 << 64) - 1)"),
    *("g.shfl_up(i, 2)", "g.shfl_down(i, i % 3)", "g.shfl_down(i, (1 << 64) - 1)"),
)


def methods_of(thread, members, meta, votes):
    """What `METHODS` give a thread."""
    rank, size = members.index(thread), len(members)
    ayes = [k for k, member in enumerate(members) if votes[member]]
    moved = (rank - 2, rank + thread % 3, size)
    return [
        *(rank, size, *meta),
        *(sum(1 << k for k in ayes), bool(ayes), len(ayes) == size, 1),
        *(members[k % size] for k in (35, size - 1, 2**64 - 1)),
        *(members[k] if 0 <= k < size else thread for k in moved),
    ]


def random_votes(count):
    return np.random.default_rng(0).choice([0, 1, 1 << 40, -1, 7], count).astype(np.int64)


def run_of(thread, size):
    return list(range(thread - thread % size, thread - thread % size + size))


def test_segments_of_every_size():
    votes, out = random_votes(96), np.zeros((8, 96, len(METHODS) + 1), np.int64)
    body = block(
        "whole = simt.this_thread_block()",
        suite(
            "for k in pl.range(8)",
            """
            if k < 6:
                g = simt.tiled_partition(whole, 1 << k)
            elif k == 6:
                g = simt.tiled_partition(simt.tiled_partition(whole, 16), 4)
            else:
                g = simt.tiled_partition(simt.tiled_partition(whole, simt.warp_size()), k + 1)
            g.sync()
            """,
            stores(*METHODS, "g.shfl_xor(i, 3)", place="k, i"),
        ),
    )
    run_threads(body, 96, votes=votes, out=out)
    shapes = [*((96, 1 << k) for k in range(6)), (16, 4), (32, 8)]
    for (parent, size), rows in zip(shapes, out.tolist(), strict=True):
        for thread, row in enumerate(rows):
            meta = thread % parent // size, parent // size
            assert row[:-1] == methods_of(thread, run_of(thread, size), meta, votes)
            assert size < 4 or row[-1] == thread ^ 3


@pytest.mark.parametrize("parent", ["coalesced_threads()", "tiled_partition(whole, 8)"])
def test_subsets(parent):
    """The last warp is partial, and so is its last segment."""
    threads, rng = 75, np.random.default_rng(3)
    is_segment = parent.startswith("tiled")
    votes, active = random_votes(threads), (rng.random(threads) < 0.6) | is_segment
    sides = rng.integers(0, 2, threads).astype(np.uint32) << 31
    sides[32:64], sides[72:] = 5, 0
    out = np.zeros((2, threads, len(METHODS)), np.int64)
    body = suite(
        "if active[i]",
        f"whole = simt.this_thread_block()\ng = simt.{parent}",
        "" if is_segment else stores(*METHODS, place="0, i"),
        "g = simt.binary_partition(g, sides[i])\ng.sync()",
        stores(*METHODS, place="1, i"),
    )
    run_threads(body, threads, votes=votes, active=active, sides=sides, out=out)
    for thread in np.flatnonzero(active).tolist():
        members = [k for k in run_of(thread, 8 if is_segment else 32) if k < threads and active[k]]
        if not is_segment:
            assert out[0, thread].tolist() == methods_of(thread, members, (0, 1), votes)
        own = [k for k in members if bool(sides[k]) == bool(sides[thread])]
        meta = (0, 1) if own == members else (bool(sides[thread]), 2)
        assert out[1, thread].tolist() == methods_of(thread, own, meta, votes)


def test_members_are_fixed_when_the_group_is_made():
    out = np.zeros((32, 4), np.int64)
    body = block(
        "g = simt.coalesced_threads()",
        suite("if i >= 30", stores("g.size()", "g.thread_rank()", "g.ballot(1)", "g.all(1)")),
    )
    run_threads(body, 32, out=out)
    assert out[30:].tolist() == [[32, 30, 3 << 30, 0], [32, 31, 3 << 30, 0]]


def test_shuffles_copy_the_bits_of_each_dtype():
    rng = np.random.default_rng(4)
    arrays = {str(dtype): np.tile(random_lanes(rng, dtype, 32), (5, 1)) for dtype in SHUFFLED}
    moves = [("shfl", 5), ("shfl_up", 1), ("shfl_down", 7), ("shfl_xor", 6)]
    lines = (
        f"{name}[{row}, i] = g.{method}({name}[0, i], {control})"
        for name in arrays
        for row, (method, control) in enumerate(moves, 1)
    )
    run_threads(
        block("g = simt.tiled_partition(simt.this_thread_block(), 8)", *lines), 32, **arrays
    )
    i = np.arange(32)
    sources = np.stack([i, i // 8 * 8 + 5, i - (i % 8 > 0), i + 7 * (i % 8 == 0), i ^ 6])
    for array in arrays.values():
        assert_same_bits(array, array[0][sources])
