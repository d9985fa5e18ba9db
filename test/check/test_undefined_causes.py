"""Data that is not what its author takes it for, and findings that name the cause of that."""

import numpy as np
import pytest

from pypto_mlir import KernelError
from support.checked_cases import TensorCases, findings_of, lines_of
from support.kernels import kernel, line_of
from support.undefined_cases import HELPERS, calls_in

_FUNCTIONS = """
@pl.vector_function
def move_new(src, dst, moved, stored):
    copy = vf.move(vf.load_align(src), vf.update_mask(moved))
    vf.store_align(dst, copy, vf.update_mask(stored))

@pl.vector_function
def move_over(src, dst, is_alike, trips):
    if is_alike:
        kept = vf.full(0.0)
    else:
        kept = vf.full(0, dtype=I32)
    for _ in pl.range(trips):
        kept = vf.move(vf.load_align(src), vf.update_mask(32))
        vf.store_align(dst, kept, vf.create_mask())
        vf.mem_bar(mode=pl.MemBarMode.VV_ALL)

@pl.vector_function
def move_look_alikes(src, dst):
    everything, low = vf.create_mask(), vf.update_mask(32)
    whole = vf.move(vf.load_align(src), everything)
    part = vf.move(whole, low)
    mask = vf.move(everything, low)
    vf.store_align(dst, vf.select(part, whole, mask), everything)

@pl.vector_function
def own_scalar(dst, value):
    value = vf.full(value, dtype=F32)
    vf.store_align(dst, value, vf.create_mask())

@pl.vector_function
def own_register(dst, value):
    lanes = vf.full(value, dtype=F32)
    lanes = vf.full(lanes, vf.create_mask())
    vf.store_align(dst, lanes, vf.create_mask())

@pl.vector_function
def scatter_to(dst, src, limit, count):
    numbers = vf.bit_cast(vf.arange(0, I32), dtype=U32)
    index = vf.mins(numbers, limit, vf.create_mask())
    vf.scatter(dst, vf.load_align(src), index, vf.update_mask(count))

@pl.vector_function
def scatter_often(dst, last):
    everything = vf.create_mask()
    numbers = vf.bit_cast(vf.arange(0, I32), dtype=U32)
    for trip in pl.range(3):
        own = vf.adds(numbers, 4 * trip, everything)
        index = vf.select(own, vf.full(12, dtype=U32), vf.lt(numbers, 4, everything))
        vf.scatter(dst, vf.full(pl.min(trip, last), dtype=F32), index, vf.update_mask(5))

@pl.vector_function
def pack_words(dst, src):
    words = vf.create_mask(dtype=F32)
    narrow = vf.astype(vf.load_align(src), words, dtype=F16)
    vf.store_align(dst, narrow, words, dist=pl.StoreDist.PACK_B32)

@pl.vector_function
def pack_halves(dst, src):
    words = vf.create_mask(dtype=F32)
    narrow = vf.astype(vf.load_align(src), words, dtype=F16)
    vf.store_align(dst, narrow, words, dist=pl.StoreDist.PACK)

@pl.vector_function
def pack_counted(dst, src, count):
    narrow = vf.astype(vf.load_align(src), vf.create_mask(dtype=F32), dtype=F16)
    vf.store_align(dst, narrow, vf.update_mask(count, dtype=F16), dist=pl.StoreDist.PACK_B32)

@pl.vector_function
def pack_doubled(dst, src, count):
    narrow = vf.astype(vf.load_align(src), vf.create_mask(dtype=F32), dtype=F16)
    vf.store_align(dst, narrow, vf.update_mask(2 * count, dtype=F16), dist=pl.StoreDist.PACK_B32)

@pl.vector_function
def fill_at(dst, start):
    vf.store_align(dst + start, vf.full(1.0), vf.update_mask(3))

@pl.vector_function
def fill_first(dst, count):
    vf.store_align(dst, vf.full(1.0), vf.update_mask(count))
"""

CASES = TensorCases(
    {
        "stray rows": """
            load(a, x, 4, 64, 14)
            pl.sum(column, a, b, dim=0)
            store(y, a, 4, 64)
            steer(column[n, 0])
        """,
        "stray columns": """
            load(a, x, 2, 64, 0, 3)
            steer(a[1, n])
        """,
        "stray view": """
            load(a, pl.make_tensor(x, [32, 64]), 2, 64, 15)
            steer(a[n, 0])
        """,
        "stray element": """
            value = x[n, 0]
            y[0, 0] = value
            if not fixed:
                steer(value)
        """,
        "move": """
            load(a, x, 1, 64)
            move_new(a, b, 32, 32 if fixed else 33)
            store(y, b, 1, 32 if fixed else 33)
        """,
        "move over": """
            load(a, x, 1, 64)
            move_over(a, b, fixed, n)
            store(y, b, 1, 64)
        """,
        "move look-alikes": """
            load(a, x, 1, 64)
            move_look_alikes(a, b)
            move_new(a, a, 64, 64)
            pl.add(b[:1, :], a, b)
            store(y, b, 1, 64)
        """,
        "full": """
            own_register(b, n)  # fix
            own_scalar(b, n)  # fault
            store(y, b, 1, 64)
        """,
        "scatter": """
            load(a, x, 1, 64)
            if fixed:
                pl.expands(a, 2.0)
            scatter_to(b, a, 40, 64)
            store(y, b, 1, n)
        """,
        "scatter few": """
            load(a, x, 1, 64)
            scatter_to(b, a, 40, 41)
            store(y, b, 1, n)
        """,
        "scatter often": """
            scatter_often(b, n)
            store(y, b, 1, 12 if fixed else 13)
        """,
        "sorted groups": """
            numbers = tile([1, 64], U32, addr=0x8000)
            records = tile([1, 128], F32, addr=0x8200)
            load(a, x, 1, 40)
            pl.set_validshape(a, [1, 64])
            pl.fill_index(numbers, 0)
            pl.sort32(records, a, numbers)
            pl.system.bar_all()
            y[0, 0] = records[0, 63 if fixed else 64]
        """,
        "misplaced": "fill_at(b, n)",
        "hits": """
            bits, counts = tile([1, 8], U32, addr=0x8000), tile([1, 8], I32, addr=0x8100)
            hits = tile([1, 64], I32, addr=0x8200)
            load(a, x, 1, 64)
            pl.expands(bits, 0x42700000)  # 60.0
            pl.gather(hits, a, bits, counts, b, cmp_mode=4)
            pl.system.bar_all()
            y[0, hits[0, counts[0, 0] // 4 - (1 if fixed else 0)] & 63] = 1.0
        """,
        "init_output": """
            load(a, x, 1, 64)
            load(high, x, 1, 64)
            pl.init_output(h, size=8)
            pl.system.bar_all()
            store(y, high, 1, 64)
            load(a, x, 1, 64)  # fix
            store(y, a, 1 - n, 64)
            steer(a[0, 0] if n else 0.0)
        """,
        "pack": """
            load(a, x, 1, 64)
            if n:
                load(halves, h, 1, 64)
            pack_words(halves, a)  # fix
            pack_halves(halves, a)  # fault
            store(h, halves, 1, 64)
        """,
        "pack counted": """
            load(a, x, 1, 64)
            if n:
                load(halves, h, 1, 64)
            pack_doubled(halves, a, n + 10)  # fix
            pack_counted(halves, a, 128 if fixed else 64)
            store(h, halves, 1, 64)
        """,
        "short store": """
            fill_first(b, 48 if fixed else 40)
            store(y, b, 1, 48)
        """,
        "workspace": """
            load(a, x, 2, 40)
            store(y, a, 2, 48)
            if fixed:
                y[1, n] = 0.0
            pl.system.bar_all()
            load(b, y, 1, 56, 1, 8)
            steer(b[0, n - 8])
            steer(y[1, n])
        """,
        "struct": """
            a[0, 1] = 2.0  # fix
            job = pl.struct("Job", gain=0.0, other=0.0)
            jobs = pl.struct_array(2, "Job", gain=0.0, other=0.0)
            job.gain = a[0, 1]
            jobs[n].gain = job.gain
            latest = jobs[1 - n]
            for k in pl.range(2):
                steer(latest.gain if k == 0 else 0.0)
                latest = jobs[n]
            job.gain = 2.0
            steer(job.gain + jobs[1 - n].gain + jobs[n].other)
            steer(latest.gain)
        """,
        "array": """
            a[0, 1] = 2.0  # fix
            values = pl.array(2, dtype=F32)
            values[n] = a[0, 1]
            values[1 - n] = 2.0
            steer(values[1 - n])
            steer(values[n])
        """,
        "ssbuf": """
            a[0, 1] = 2.0  # fix
            sent = pl.struct("Job", gain=0.0, other=0.0)
            got = pl.struct("Job", gain=0.0, other=0.0)
            sent.gain = a[0, 1]
            pl.ssbuf_store(sent, 64)
            pl.ssbuf_load(got, 64)
            steer(got.other)
            steer(got.gain)
        """,
        "empty ssbuf": """
            note = pl.struct("Note", gain=0.0)
            pl.ssbuf_store(note, 64 if fixed else 128)
            pl.ssbuf_load(note, 64)
            steer(note.gain)
        """,
    },
    "vector",
    before="""
        a, b = tile([4, 64], F32), tile([4, 64], F32, addr=1024)
        column, halves = tile([8, 1], F32, addr=2048), tile([1, 64], F16, addr=3072)
        high = tile([1, 64], F32, addr=0x2000)
    """,
    prelude=HELPERS + _FUNCTIONS,
)


def summary(findings):
    return [(finding.kind, finding.severity) for finding in findings]


@pytest.mark.parametrize(
    ("case", "inside", "outside"),
    [("stray rows", 1, 2), ("stray columns", 60, 61), ("stray view", 0, 1)],
)
def test_a_load_that_strays_is_an_error_only_if_that_data_steers(case, inside, outside):
    assert summary(CASES(case, inside)) == [("bounds", "warning")]
    error, warning = findings = CASES(case, outside)
    assert summary(findings) == [("undefined", "error"), ("bounds", "warning")]
    assert error.message.endswith("and that data reaches a branch or a loop")
    assert lines_of(error) == [*lines_of(warning), "if value > 1.0:"]


def test_an_element_that_strays():
    assert CASES("stray element", 15) == []
    assert summary(CASES("stray element", 16, fixed=True)) == [("bounds", "warning")]
    error, _ = CASES("stray element", 16)
    assert (error.severity, lines_of(error)[0]) == ("error", "value = x[n, 0]")


@pytest.mark.parametrize(("case", "n"), [("move", 0), ("move over", 1), ("move over", 2)])
def test_an_inactive_lane_of_a_move_into_a_new_name(case, n):
    (finding,) = CASES.faulty(case, n)
    assert (finding.severity, calls_in(finding)) == ("error", ["vf.move", "pl.store"])
    assert finding.message.endswith("such a lane reaches global memory")


def test_moves_whose_lanes_are_all_defined():
    assert CASES("move look-alikes") == []


def test_a_broadcast_into_the_name_of_its_scalar():
    (finding,) = CASES.faulty("full", 3)
    assert (finding.severity, lines_of(finding)) == ("error", ["value = vf.full(value, dtype=F32)"])
    assert (CASES.y[0] == 3).all()


def test_an_element_that_a_scatter_gives_different_values():
    (finding,) = CASES.faulty("scatter", 41)
    assert (finding.severity, calls_in(finding)) == ("error", ["vf.scatter", "pl.store"])
    assert "the same index but different values" in finding.message


def test_scatters_whose_elements_are_certain():
    assert CASES("scatter", 40) == []  # The element that the surplus goes to is not stored.
    assert CASES("scatter few", 41) == []
    assert summary(CASES("scatter few", 42)) == [("undefined", "warning")]


@pytest.mark.parametrize("last", [1, 2], ids=["the last two agree", "all differ"])
def test_scatters_need_no_barrier_for_a_dump_element_until_it_is_used(last):
    (finding,) = CASES.faulty("scatter often", last)
    assert (finding.kind, finding.severity, len(finding.byte_range)) == ("mem-bar", "error", 4)
    assert "an earlier vf.scatter writes" in finding.message
    assert CASES("scatter often", 0) == []


def test_garbage_spoils_only_its_own_group_of_a_sort():
    (finding,) = CASES.faulty("sorted groups")
    assert (finding.severity, calls_in(finding)[0]) == ("error", "pl.sort32")


@pytest.mark.parametrize("start", [1, -(2**20), 2**40])
def test_a_masked_store_over_undefined_bytes_faults_at_its_own_line(start):
    with pytest.raises(KernelError, match="misaligned or outside") as caught:
        CASES("misplaced", start)
    assert line_of(caught.value).startswith("vf.store_align(dst + start")


def test_a_comparing_gather_writes_only_its_hits():
    (finding,) = CASES.faulty("hits")
    assert finding.severity == "error"
    assert "never-written data from 'hits'" in finding.message


@pytest.mark.parametrize(("n", "sink"), [(0, "global memory"), (1, "a branch or a loop")])
def test_a_tile_that_init_output_has_overwritten(n, sink):
    (finding,) = CASES.faulty("init_output", n)
    assert (finding.severity, calls_in(finding)[0]) == ("warning", "pl.init_output")
    assert finding.message.endswith(sink)


@pytest.mark.parametrize(
    ("case", "phrase", "fix"),
    [
        ("pack", "16-bit lane, but the width of its mask is b32", "PACK_B32"),
        ("pack counted", "a mask of the wrong width", "DT_UINT32"),
    ],
)
@pytest.mark.parametrize("was_written", [0, 1])
def test_a_store_under_a_mask_of_the_wrong_width(case, phrase, fix, was_written):
    (finding,) = CASES.faulty(case, was_written)
    assert (finding.severity, calls_in(finding)) == ("warning", ["vf.store_align"])
    assert phrase in finding.message
    assert fix in finding.fix


def test_bytes_that_a_masked_store_has_skipped():
    (finding,) = CASES.faulty("short store")
    assert calls_in(finding) == ["pl.store", "vf.store_align"]
    assert finding.byte_range == range(160, 192)
    assert "skipped those bytes" in finding.other_note


@pytest.mark.parametrize(
    ("column", "is_garbage"), [(39, False), (40, True), (47, True), (48, False)]
)
def test_garbage_is_followed_through_a_workspace(column, is_garbage):
    assert summary(CASES("workspace", column, fixed=True)) == [("undefined", "warning")]
    *errors, warning = CASES("workspace", column)
    assert [lines_of(error)[0] for error in errors] == lines_of(warning) * 2 * is_garbage


@pytest.mark.parametrize("case", ["struct", "array", "ssbuf"])
@pytest.mark.parametrize("n", [0, 1])
def test_garbage_is_followed_through_variables(case, n):
    (finding,) = CASES.faulty(case, n)
    assert (finding.severity, finding.count) == ("error", 1)
    assert lines_of(finding)[1].endswith("= a[0, 1]")


def test_ssbuf_starts_undefined():
    (finding,) = CASES.faulty("empty ssbuf")
    assert finding.message.endswith("never-written data from the scalar buffer")
    assert lines_of(finding) == ["if value > 1.0:", "pl.ssbuf_load(note, 64)"]


SORTS = kernel(
    "x: T[[1, 256], F32], order: T[[1, 256], U32], y: T[[1, 1], U32], stage: I64, probe: I64",
    """
    keys, numbers = tile([1, 256], F32), tile([1, 256], U32, addr=1024)
    groups, quarters = tile([1, 512], F32, addr=2048), tile([1, 512], F32, addr=4096)
    whole, spare = tile([1, 512], F32, addr=6144), tile([1, 512], F32, addr=8192)
    load(keys, x, 1, 256)
    load(numbers, order, 1, 200)
    pl.set_validshape(numbers, [1, 256])
    pl.sort32(groups, keys, numbers)
    pl.mrgsort(quarters, groups, block_len=64)
    pl.mrgsort2(quarters[:, :256], quarters[:, 256:], whole, spare)
    pl.system.bar_all()
    y[0, 0] = tile([3, 512], U32, addr=2048)[stage, probe]
    """,
    HELPERS,
    "pl.jit(sanitizer=True)",
)


@pytest.mark.filterwarnings("ignore:.*portability")
@pytest.mark.parametrize(("stage", "run"), [(0, 32), (1, 128), (2, 256)])
def test_undefined_indices_go_with_their_records(stage, run):
    x = np.random.default_rng(0).permutation(256).astype(np.float32)[None]
    order, y = np.arange(256, dtype=np.uint32)[None], np.zeros((1, 1), np.uint32)
    sources = np.argsort(-x.reshape(-1, run)) + np.arange(0, 256, run)[:, None]

    def is_reported(word):
        findings = findings_of(SORTS, x, order, y, stage, word)
        return any(finding.kind == "undefined" for finding in findings)

    expected = 2 * np.flatnonzero(sources.ravel() >= 200) + 1
    assert list(filter(is_reported, range(512))) == expected.tolist()
