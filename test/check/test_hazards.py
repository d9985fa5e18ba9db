"""Loads and stores of one vector function that overlap with no barrier between them."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.checked_cases import VectorCases, lines_of

U8, U16, U32 = pl.DT_UINT8, pl.DT_UINT16, pl.DT_UINT32
TILES = {
    "t": ([1, 1024], U8, 1024),
    "halves": ([1, 512], U16, 1024),
    "words": ([1, 256], U32, 1024),
    "out": ([1, 1024], U8, 4096),
}
"""The first three are the same bytes."""


def mode_of(finding):
    assert (finding.kind, finding.severity) == ("mem-bar", "error")
    return re.search(r"MemBarMode\.(\w+)", finding.fix)[1]


BARRIER = """
if m == 1:
    vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
if m == 2:
    vf.mem_bar(mode=pl.MemBarMode.VLD_VST)
if m == 3:
    vf.mem_bar(mode=pl.MemBarMode.VST_VST)
if m == 4:
    vf.mem_bar(mode=pl.MemBarMode.VV_ALL)
if m == 5:
    vf.mem_bar(mode=pl.MemBarMode.VS_ALL)
"""
MODES = [None, "VST_VLD", "VLD_VST", "VST_VST", "VV_ALL", "VS_ALL"]
STORE, LOAD = "vf.store_align(t, x, everything)", "y = vf.load_align(t, n)"
COPY = "\nvf.store_align(out, y, everything)"

ORDER = VectorCases(
    TILES,
    {
        "VST_VLD": STORE + BARRIER + LOAD + COPY,
        "VLD_VST": LOAD + BARRIER + STORE + COPY,
        "VST_VST": STORE + BARRIER + "vf.store_align(halves, x, everything, n // 2)",
        "in place": """
            for i in pl.range(4):
                y = vf.adds(vf.load_align(t, i * n), 1, everything)
                vf.store_align(t, y, everything, i * n)
        """,
        "accumulate": """
            for i in pl.range(4):
                vf.store_align(t, vf.adds(vf.load_align(t), 1, everything), everything)
                vf.mem_bar()
        """,
        "through a barrier": """
            vf.store_align(out, vf.load_align(t), everything)
            if m == 1:
                vf.mem_bar()
            vf.store_align(t, vf.load_align(out), everything)
        """,
        "twice": """
            for i in pl.range(3):
                y = vf.select(vf.full(i, dtype=pl.DT_UINT8), x, vf.update_mask(n, pl.DT_UINT8))
                vf.store_align(t, y, vf.update_mask(m, pl.DT_UINT8))
        """,
        "scatter twice": """
            places = vf.muls(vf.arange(0, pl.DT_UINT32), 2, everything)
            vf.scatter(words, places, places, everything)
            vf.scatter(words, vf.mins(places, n, everything), places, everything)
        """,
        "rows": """
            for i in pl.range(4):
                vf.store_align(t, vf.adds(x, i, everything), vf.update_mask(n, pl.DT_UINT8), i * 64)
        """,
    },
    before="x = vf.arange(0, pl.DT_UINT8)",
)


@pytest.mark.parametrize("needed", MODES[1:4])
def test_only_the_right_barrier_orders_two_accesses(needed):
    for number, given in enumerate(MODES):
        findings = ORDER(needed, 224, number)
        assert list(map(mode_of, findings)) == ([] if given in (needed, "VV_ALL") else [needed])
    assert not ORDER(needed, 256)


def test_a_finding_names_both_lines_and_the_shared_bytes():
    (finding,) = ORDER("VST_VLD", 224)
    assert lines_of(finding) == [LOAD, STORE]
    assert (finding.tile, finding.pipe) == ("t", "V")
    assert finding.byte_range == range(1024 + 224, 1024 + 256)


def test_a_store_waits_for_the_load_that_it_is_computed_from():
    assert not ORDER("in place", 256)
    assert not ORDER("accumulate")
    (finding,) = ORDER("in place", 0)
    assert (mode_of(finding), finding.iteration, finding.count) == ("VST_VLD", (1,), 3)


def test_order_passes_through_registers_and_barriers():
    assert not ORDER("through a barrier", m=1)
    assert list(map(mode_of, ORDER("through a barrier"))) == ["VST_VLD"]


def test_one_store_may_overlap_itself_in_a_loop():
    assert not ORDER("rows", 64)
    (finding,) = ORDER("rows", 65)
    assert (mode_of(finding), finding.byte_range) == ("VST_VST", range(1088, 1089))
    assert finding.position == finding.other_position


def test_stores_of_the_same_values_need_no_barrier():
    assert not ORDER("twice", 0, 256)
    (finding,) = ORDER("twice", 1, 256)
    assert (mode_of(finding), finding.iteration, finding.count) == ("VST_VST", (1,), 2)
    assert not ORDER("scatter twice", 126)
    assert [f.byte_range for f in ORDER("scatter twice", 125)] == [range(1528, 1532)]


DROPPED = {
    "y = vf.load_align(t)\nhead = vf.update_mask(n, pl.DT_UINT8)\n"
    "vf.store_align(out, vf.adds(y, 1, everything), head)": 64,
    "y = vf.load_align(words)\nfew = vf.update_mask(3)\n"
    "vf.store_align(out, vf.reduce_sum(y, b32), everything)\n"
    "vf.store_align(out, y, few, 256)": 16,
    "y = vf.load_align(halves, dist=pl.LoadDist.UNPK)\n"
    "vf.store_align(out, vf.astype(y, everything, dtype=pl.DT_UINT32), b32)": 32,
    "y, z = vf.load_align(halves, dist=pl.LoadDist.DINTLV_B16)\n"
    "vf.store_align(out, vf.add(y, z, everything), b16)": 16,
    "vf.store(out, vf.load(words), n)": 16,
    "total = vf.full(0, dtype=U32)\nfor i in pl.range(m + 2):\n"
    "    total = vf.add(total, vf.load_align(words), everything)\n"
    "vf.store_align(out, vf.reduce_sum(total, vf.update_mask(n)), everything)": 16,
    "y = vf.load_align(words)\nlow, high = vf.interleave(y, y)\nvf.store_align(out, low, b32)": 32,
    "y = vf.load_align(words)\neven, odd = vf.de_interleave(y, vf.full(0, dtype=U32))\n"
    "vf.store_align(out, even, b32)": 8,
    "vf.store_align(out, vf.unpack(vf.load_align(halves), dtype=U32), b32)": 32,
    "vf.store_align(out, vf.pack(vf.load_align(words), dtype=pl.DT_UINT16), b16)": 16,
    "y = vf.gather(words, vf.arange(0, U32), everything)\nvf.store_align(out, y, b32)": 16,
}
"""Ways to use `n` lanes of a load, and how many of those lanes lie in its first 64 bytes."""
FIRST_LANE = "vf.store_align(out, vf.full(vf.load(words + n), everything), everything)"
PREFETCH = """
    y = vf.full(0, dtype=U32)
    for i in pl.range(2):
        vf.store_align(out, y, vf.update_mask(i * n), i * 256)
        if i == 0:
            y = vf.load_align(words)
"""
GARBAGE = VectorCases(
    TILES,
    {use: use for use in (*DROPPED, FIRST_LANE, PREFETCH)},
    before="""
        b16, b32 = vf.update_mask(n, pl.DT_UINT16), vf.update_mask(n)
        vf.store_align(t, vf.full(0), everything, 64)
    """,
)


@pytest.mark.parametrize(("use", "most"), [*DROPPED.items(), (FIRST_LANE, 15)])
def test_loaded_lanes_that_are_dropped_do_not_count(use, most):
    assert not GARBAGE(use, most)
    assert [finding.byte_range.start for finding in GARBAGE(use, most + 1)] == [1024 + 64]


def test_a_mask_of_one_trip_says_nothing_of_the_lanes_that_the_next_one_uses():
    assert [mode_of(finding) for finding in GARBAGE(PREFETCH, 17)] == ["VST_VLD"]


def runs(starts, size):
    return {start + byte for start in starts for byte in range(size)}


def first(count):
    return set(range(count))


def with_dist(call, enum, **sizes):
    return {f"{call}, dist=pl.{enum}.{name})": first(size) for name, size in sizes.items()}


BLOCKS = "data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride"
LOADS = {
    **with_dist("y = vf.load_align(halves", "LoadDist", NORM=256, BRC=2, US=128, DS=512, E2B=16),
    **with_dist("y = vf.load_align(t", "LoadDist", UNPK=128, UNPK4=64, BLK=32, BRC_B32=4),
    "y, z = vf.load_align(t, dist=pl.LoadDist.DINTLV_B16)": first(512),
    **with_dist("three = vf.load_align(t", "LoadDist", NORM=32, US=16, DS=64),
    "y = vf.load(t + 3)": runs([3], 256),
    f"y = vf.load_align(t, vf.update_mask(9), {BLOCKS}=3)": runs([0, 96], 32),
    "y = vf.gather(words, spread, three)": runs([0, 20, 40], 4),
    "y = vf.gather(halves, spread, three)": runs([0, 10, 20], 2),
    "y = vf.gather(t, vf.muls(spread, 32, three), three, "
    "data_copy_mode=pl.DataCopyMode.DATA_BLOCK_LOAD)": runs([0, 160, 320], 32),
}
STORES = {
    **with_dist("vf.store_align(t, x, three", "StoreDist", NORM=12, PACK=6, PACK4=3),
    **with_dist("vf.store_align(t, x, three", "StoreDist", FIRST_ELEMENT=4),
    "vf.store_align(t, x, three, dist=pl.StoreDist.NORM_B16)": runs([0, 4, 8], 2),
    "vf.store_align(t, x, x, three, dist=pl.StoreDist.INTLV)": first(512),
    **with_dist("vf.store_align(t, three", "StoreDist", NORM=32, PACK=16),
    f"vf.store_align(t, x, vf.update_mask(9), {BLOCKS}=3)": first(32) | runs([96], 4),
    f"vf.store_align(t, x, everything, {BLOCKS}=0)": first(32),
    "vf.store(words + 1, x, 5)": runs([4], 20),
    "vf.store_unalign(words + 3, x, u, 2, post_update=True)\n"
    "vf.store_unalign_post(words + 3, u, 0)": runs([12], 8),
    "vf.store_unalign(words, three, u)\nvf.store_unalign_post(words, u, 0)": first(8),
    "vf.clear_spr()\nfor i in pl.range(2):\n"
    "    vf.squeeze_store_unalign(t, vf.squeeze(x, three), u)\n"
    "vf.squeeze_store_unalign_post(t, u)": first(24),
    "vf.scatter(words, x, spread, three)": runs([0, 20, 40], 4),
    "vf.scatter(words, x, vf.full(7, dtype=pl.DT_UINT32), everything)": runs([28], 4),
}
FORMS = VectorCases(
    TILES,
    {form: form for form in LOADS | STORES},
    before="""
        x, three, u = vf.arange(0, pl.DT_UINT32), vf.update_mask(3), vf.unalign_reg_for_store()
        spread = vf.muls(x, 5, everything)
    """,
    after="vf.store_align(t, vf.full(-2), everything, n, dist=pl.StoreDist.FIRST_ELEMENT_B8)",
)


@pytest.mark.parametrize("form", LOADS | STORES)
def test_the_exact_bytes_of_each_form(form):
    """A store of one byte follows, on either side of each edge."""
    touched, mode = (LOADS | STORES)[form], "VLD_VST" if form in LOADS else "VST_VST"
    edges = touched ^ {byte + 1 for byte in touched}
    for byte in {edge - side for edge in edges for side in (0, 1)} - {-1}:
        found = [(mode_of(finding), finding.byte_range) for finding in FORMS(form, byte)]
        assert found == [(mode, range(1024 + byte, 1025 + byte))] * (byte in touched), byte


SCRIPT = VectorCases(
    TILES,
    {
        "run": """
            for i in pl.range(14):
                step = ((n >> i % 7 * 8) if i < 7 else (m >> i % 7 * 8)) & 255
                kind, start = step >> 5, (step & 7) * 32
                count, x = (step >> 3 & 3) * 16 + 16, vf.full(i + 1, dtype=pl.DT_UINT8)
                if kind < 2:
                    y = vf.load_align(t, start, dist=pl.LoadDist.UNPK4)
                elif kind < 4:
                    vf.store(t + start, x, count)
                elif kind == 4:
                    vf.store_align(t, x, vf.update_mask(count // 4), start)
                elif kind == 5:
                    vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
                elif kind == 6:
                    vf.mem_bar(mode=pl.MemBarMode.VLD_VST)
                else:
                    vf.mem_bar(mode=pl.MemBarMode.VST_VST)
        """
    },
)


def unordered_pairs(steps):
    """The mode and the two ops of each hazard, by comparing every two steps of a script."""
    kinds = [step >> 5 for step in steps]

    def access(step):
        start, count = (step & 7) * 32, (step >> 3 & 3) * 16 + 16
        return [
            *[("vf.load_align", "VLD", runs([start], 64))] * 2,
            *[("vf.store_unalign", "VST", runs([start], count))] * 2,
            ("vf.store_align", "VST", set(range(start, start + count, 4))),
        ][step >> 5]

    for i, j in itertools.combinations([k for k, kind in enumerate(kinds) if kind < 5], 2):
        (earlier, before, old), (later, after, new) = access(steps[i]), access(steps[j])
        mode = f"{before}_{after}"
        if mode in MODES and old & new and MODES.index(mode) + 4 not in kinds[i:j]:
            yield mode, later, earlier


def test_random_scripts_against_a_comparison_of_all_pairs():
    rng = np.random.default_rng(0)
    for _ in range(250):
        steps = rng.integers(0, 256, 14).tolist()
        n, m = (int.from_bytes(bytes(half), "little") for half in (steps[:7], steps[7:]))
        found = {(mode_of(f), *re.findall(r"vf\.\w+", f.message)[:2]) for f in SCRIPT("run", n, m)}
        assert found == set(unordered_pairs(steps)), steps


STEPS = (64, 64, 64, 64, 0, 32, 128, -64)
SWEEP = VectorCases(
    {"t": ([1, 2048], U8, 1024)},
    {
        "run": """
            for i in pl.range(6):
                odd, even = vf.full(2 * i + 1, dtype=U8), vf.full(2 * i + 2, dtype=U8)
                a = vf.load_align(t, start0 + i * step0, dist=pl.LoadDist.UNPK4)
                vf.store(t + (start1 + i * step1), vf.select(odd, a, everything), 64)
                vf.store_align(t, even, vf.update_mask(64, U8), start2 + i * step2)
                b = vf.load_align(t, start3 + i * step3, dist=pl.LoadDist.UNPK4)
                odd = vf.adds(odd, 100, everything)
                vf.store_align(t, odd, vf.update_mask(m >> 8), start4 + i * step4)
                if m >> i & 1 == 1:
                    vf.mem_bar(mode=pl.MemBarMode.VV_ALL)
        """
    },
    before="\n".join(
        f"start{k}, step{k} = (n >> {12 * k} & 63) * 32, ((n >> {12 * k + 6} & 7) - 2) * 32"
        for k in range(5)
    ),
)
SITES = (
    "a = vf.load",
    "vf.store(",
    "vf.store_align(t, even",
    "b = vf.load",
    "vf.store_align(t, odd",
)


def sweep_hazards(starts, steps, barriers, lanes):
    """How often each site meets unfinished bytes of each other one. Store 1 follows load 0."""
    found, pending, is_excused = Counter(), [set() for _ in SITES], False
    for trip in range(6):
        for site, (start, step) in enumerate(zip(starts, steps, strict=True)):
            first = start + trip * step
            touched = set(range(first, first + 4 * lanes, 4)) if site == 4 else runs([first], 64)
            others = (1, 2, 4) if site in (0, 3) else (0, 1, 2, 3, 4)
            if site == 1:  # The barrier that load 0 is told to get would serve this store too.
                others = (3,) if is_excused else (1, 2, 3, 4)
            met = [(site, other) for other in others if touched & pending[other]]
            found.update(met)
            is_excused |= site == 0 and bool(met)
            pending[site] |= touched
        if barriers >> trip & 1:
            pending, is_excused = [set() for _ in SITES], False
    return found


def test_random_sweeps_against_sets_of_bytes():
    """Sites that walk through one tile, often in step, so that most accesses are under a lease."""
    rng = np.random.default_rng(0)
    for _ in range(1000):
        starts, steps = rng.integers(10, 36, 5), rng.choice(STEPS, 5)
        starts[1] = rng.choice([starts[0], starts[1]])
        barriers, lanes = int(rng.integers(64) & rng.integers(64)), int(rng.choice([0, 1, 16]))
        n = sum(int(starts[k] + (steps[k] // 32 + 2) * 64) << 12 * k for k in range(5))
        found = {
            tuple(
                [line.startswith(site) for site in SITES].index(True) for line in lines_of(f)
            ): f.count
            for f in SWEEP("run", n, barriers | lanes << 8)
        }
        assert found == sweep_hazards(32 * starts, steps, barriers, lanes), (n, barriers, lanes)
