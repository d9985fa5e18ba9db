"""Mistakes of SIMT threads: indices, barriers, shuffles, segments, tiles and undefined data."""

import re
from functools import cache, cached_property

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import KernelError, Pipeline
from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.atomics import atomic_add
from pypto_mlir.lowering.emit.builder import pointer_to
from pypto_mlir.lowering.instrumentation import Client, subscribe_all
from pypto_mlir.lowering.simt.observer import ThreadObserver
from pypto_mlir.runtime.launch.executable import Executable
from support.checked_cases import Cases, findings_of, lines_of
from support.kernels import block, kernel, suite

THREADS = 80
"""Two warps and a half."""
TENSORS = "x: T[[4, 128], I32], y: T[[4, 128], I32]"
START = "tid, lane = simt.linear_thread_idx(), simt.lane_id()\nb = simt.block_idx().x"


def thread_function(header, *pieces):
    body = block(START, *pieces).replace("simt.", "pl.simt.")
    return suite(f'@pl.vector_function(mode="simt", max_threads=128)\ndef {header}', body)


class ThreadCases(Cases):
    """Cases in one entry. `t` is a tile of 2 by 128, and `view` claims more than `x` has."""

    def __init__(self, cases, first="", last="", **text):
        super().__init__(cases, **text)
        self.first, self.last = first, last

    @cached_property
    def kernel(self):
        call = "work(case, fixed, n, x, y, t, view)"
        body = block(
            "t, view = tile([2, 128], I32), pl.make_tensor(x, [5, 128])",
            self.first,
            "pl.system.bar_all()",
            call.replace("(", f"[{THREADS}]("),
            "pl.system.bar_all()",
            self.last,
        )
        body = suite("with pl.section_vector()", body)
        return self._kernel(TENSORS, body, thread_function(call, *self.pieces))

    def __call__(self, case, n=0, *, fixed=False, blocks=1):
        self.x, self.y = tensors()
        return findings_of(self.kernel[blocks], self.names.index(case), fixed, n, self.x, self.y)


def tensors():
    return np.arange(512, dtype=np.int32).reshape(4, 128), np.zeros((4, 128), np.int32)


def launch_of(module, pipeline):
    (op,) = (op for op in module.ops if isinstance(op, pl.KernelOp))
    return Executable(module, op, pipeline).launch


def summary(findings):
    """The kind, the severity and the lines of each finding."""
    return [
        (f.kind, f.severity, *(line.replace("pl.simt.", "simt.") for line in lines_of(f)))
        for f in findings
    ]


# Indices

INDICES = ThreadCases(
    {
        "ascending": "y[b, tid] = x[1, tid + n * b]",
        "descending": "y[b, tid] = x[1, n - 2 * tid]",
        "guarded": "if tid >= 3 and tid < n:\n    y[0, tid] = x[1, 16 * tid - 48]",
        "uniform": "y[0, tid] = x[n, 0]",
        "from data": "y[0, tid] = x[1, x[0, tid] * n]",
        "store": "t[0, tid + n] = 1",
        "atomic": "simt.atomic_add(y, [tid + n, 0], 1) if tid < 4 else simt.atomic_add(y[0, 1], 1)",
        "view": "y[0, tid] = view[n, tid]",
    }
)


@pytest.mark.parametrize(
    ("case", "fits", "strays", "message"),
    [
        ("ascending", 48, 49, "thread 79 of block 1 reads 'x' at index 128 on axis 1"),
        ("ascending", 0, -1, "thread 0 of block 1 reads 'x' at index -1 on axis 1"),
        ("guarded", 11, 12, "thread 11 of block 0 reads 'x' at index 128 on axis 1"),
        ("uniform", 3, 4, "thread 0 of block 0 reads 'x' at index 4 on axis 0, whose extent is 4"),
        ("from data", 1, 2, "thread 64 of block 0 reads 'x' at index 128 on axis 1"),
        ("from data", 0, 1 << 32, f"thread 1 of block 0 reads 'x' at index {1 << 32} on axis 1"),
        ("store", 48, 100, "thread 28 of block 0 writes 't' at index 128 on axis 1"),
        ("atomic", 0, 1, "thread 3 of block 0 updates 'y' at index 4 on axis 0"),
        ("view", 3, 4, "thread 0 of block 0 reads 'view' inside its shape, but at element 512"),
        ("view", 3, 5, "thread 0 of block 0 reads 'view' at index 5 on axis 0"),
    ],
)
def test_an_index_outside_its_own_axis(case, fits, strays, message):
    blocks = 2 if case == "ascending" else 1
    assert INDICES(case, fits, blocks=blocks) == []
    (finding,) = INDICES(case, strays, blocks=blocks)
    assert (finding.kind, finding.severity, finding.pipe) == ("bounds", "error", "V")
    assert message in finding.message
    assert f"{finding.tile}[" in lines_of(finding)[0] or case == "atomic"


def test_descending_indices_leave_at_either_end():
    (finding,) = INDICES("descending", 127)
    assert "thread 64 of block 0 reads 'x' at index -1 " in finding.message
    (finding,) = INDICES("descending", 158)
    assert "thread 0 of block 0 reads 'x' at index 158 " in finding.message


# Barriers and groups

SYNC = "simt.syncthreads()"
BARRIERS = ThreadCases(
    {
        "return": f"if tid >= n:\n    return\n{SYNC}",
        "branch": f"if tid != n:\n    {SYNC}",
        "two lines": f"if tid < n:\n    {SYNC}\nelse:\n    simt.this_thread_block().sync()",
        "trips": f"for _ in pl.range(tid, n, 96):\n    {SYNC}",
        "and a race": f"t[0, tid] = tid\nif tid < n:\n    {SYNC}\ny[0, tid] = t[0, tid // 2]",
        "in one block": f"if b == 0 or tid >= n:\n    {SYNC}\n{SYNC}  # all",
        "segment": """
            group = simt.tiled_partition(simt.this_thread_block(), 8)
            if tid < n:
                group.sync()
        """,
        "subset": """
            if tid % 2 == 0:
                group = simt.coalesced_threads()
                if tid != n:
                    y[0, tid] = group.any(tid > 4)
        """,
        "partial warp": """
            group = simt.tiled_partition(simt.this_thread_block(), 32)
            group.sync()
            y[0, tid] = group.shfl(lane, n)
        """,
    }
)


@pytest.mark.parametrize(
    ("case", "fits", "misses", "threads"),
    [
        ("return", THREADS, 64, (0, 64, "has ended without coming to it")),
        ("return", 0, 70, (0, 70, "has branched round it or returned")),
        ("branch", THREADS, 0, (1, 0, "has branched round it or returned")),
        ("trips", 192, 128, (0, 32, "has ended without coming to it")),
        ("two lines", 0, 32, (0, 32, "waits at another")),
    ],
)
def test_a_barrier_that_some_threads_miss(case, fits, misses, threads):
    assert BARRIERS(case, fits) == []
    (finding,) = BARRIERS(case, misses)
    waiter, missing, why = threads
    assert finding.message == (
        f"thread {waiter} of block 0 waits at this barrier, but thread {missing} of block 0 {why}"
    )
    other = ["simt.this_thread_block().sync()"] if case == "two lines" else []
    assert summary([finding]) == [("sync", "error", SYNC, *other)]


def test_a_missed_barrier_comes_before_the_races_that_it_causes():
    assert BARRIERS("and a race", THREADS) == []
    assert [finding.kind for finding in BARRIERS("and a race", 32)] == ["sync", "race"]


def test_a_block_reports_only_the_first_barrier_that_is_missed():
    (finding,) = BARRIERS("in one block", 32, blocks=3)
    assert "thread 0 of block 1 waits at this barrier, but thread 32 of block 1" in finding.message
    assert summary([finding]) == [("sync", "error", f"{SYNC}  # all", SYNC)]
    assert finding.count == 2


@pytest.mark.parametrize(
    ("case", "fits", "misses", "threads"),
    [("segment", 40, 43, (40, 43)), ("subset", 35, 36, (32, 36))],
)
def test_a_method_that_a_member_misses(case, fits, misses, threads):
    assert BARRIERS(case, fits) == []
    (finding,) = BARRIERS(case, misses)
    assert (finding.kind, finding.severity) == ("sync", "error")
    assert "group." in lines_of(finding)[0]
    assert finding.message.startswith(f"thread {threads[0]} of block 0 runs a group's")
    assert f"but thread {threads[1]} of block 0, a member of its group" in finding.message


def test_missing_lanes_are_no_members_but_give_no_value():
    assert BARRIERS("partial warp", 15) == []
    warning, error = sorted(BARRIERS("partial warp", 16), key=lambda f: f.severity, reverse=True)
    assert "thread 64 of block 0 gets an undefined value" in warning.message
    assert "lane 16 of its warp has no thread" in warning.message
    assert (error.kind, error.severity) == ("undefined", "error")


@cache
def grid_kernel():
    body = """
        b, grid = pl.simt.block_idx().x, pl.simt.this_grid()
        grid.sync()  # first
        if b == leaver:
            return
        if b == strayer:
            grid.sync()  # aside
        else:
            grid.sync()
    """
    return kernel(
        "leaver: I64, strayer: I64", body, "", 'pl.jit(mode="simt", max_threads=64, sanitizer=True)'
    )


@pytest.mark.parametrize("leaver", [0, 2])
def test_a_block_that_ends_before_a_barrier_of_the_grid(leaver):
    assert findings_of(grid_kernel()[3, 40], -1, -1) == []
    with pytest.raises(KernelError, match="deadlock") as caught:
        grid_kernel()[3, 40](leaver, -1)
    (finding,) = caught.value.findings
    assert summary([finding]) == [("sync", "error", "grid.sync()")]
    assert f"but thread 0 of block {leaver} has ended" in finding.message


def test_a_block_at_another_barrier_of_the_grid():
    (finding,) = findings_of(grid_kernel()[2, 40], -1, 1)
    assert sorted(lines_of(finding)) == ["grid.sync()", "grid.sync()  # aside"]
    assert "of block 0" in finding.message
    assert "of block 1" in finding.message


# Shuffles and segments

SHUFFLES = ThreadCases(
    {
        "inactive": "if tid < n:\n    y[0, tid] = simt.warp_shfl_xor(lane, 1)",
        "dropped": """
            other = simt.warp_shfl_down(lane, 4)
            y[0, tid] = lane + other if tid + 4 < n else lane
        """,
        "picked": "other = simt.warp_shfl_down(lane, 4)\nif tid == n:\n    y[0, 0] = other",
        "kept": """
            other = simt.warp_shfl_down(lane, 4)
            if tid == n:
                t[0, 0] = other
        """,
        "partner": "y[0, tid] = simt.tiled_partition(simt.this_thread_block(), 8).shfl_xor(k, n)",
        "width": "y[0, tid] = simt.warp_shfl(lane, 0, k if tid == 37 else simt.cast(8, I32))",
        "delta": "y[0, tid] = simt.warp_shfl_up(lane, simt.cast(n, U32))",
        "mask": "y[0, tid] = simt.warp_shfl_xor(lane, k, 8)",
        "source": "y[0, tid] = simt.warp_shfl(lane, lane + k, 16)",
        "size": "y[0, tid] = simt.tiled_partition(simt.this_thread_block(), n).thread_rank()",
        "nested": """
            parent = simt.tiled_partition(simt.this_thread_block(), 4)
            y[0, tid] = simt.tiled_partition(parent, n).thread_rank()
        """,
    },
    first="t[0, 0] = 0",
    last="y[3, 0] = t[0, 0]",
    before="k = simt.cast(n, I32)",
)


def test_a_shuffle_from_an_inactive_lane():
    assert SHUFFLES("inactive", 38) == []
    error, warning = SHUFFLES("inactive", 37)
    line = "y[0, tid] = simt.warp_shfl_xor(lane, 1)"
    assert summary([warning]) == [("undefined", "warning", line)]
    assert warning.message == (
        "thread 36 of block 0 gets an undefined value from simt.warp_shfl_xor, since lane 5 of its "
        "warp is not active"
    )
    assert error.severity == "error"
    assert error.message.startswith("thread 36 of block 0 uses a value that simt.warp_shfl_xor")
    assert "reaches global memory" in error.message


@pytest.mark.parametrize("case", ["picked", "kept"])
def test_the_error_of_a_shuffle_names_the_thread_that_uses_the_value(case):
    error, warning = SHUFFLES(case, 78)
    assert warning.message.startswith("thread 76 of block 0 gets")
    assert error.message.startswith("thread 78 of block 0 uses")


def test_a_value_from_a_missing_lane_is_an_error_only_if_it_is_used():
    (warning,) = SHUFFLES("dropped", THREADS)
    assert warning.severity == "warning"
    assert "thread 76 of block 0" in warning.message
    assert "lane 16 of its warp has no thread" in warning.message
    error, _ = SHUFFLES("dropped", THREADS + 1)
    assert summary([error])[0][:3] == ("undefined", "error", "other = simt.warp_shfl_down(lane, 4)")


@pytest.mark.parametrize(
    ("case", "fits", "wrong", "thread", "message"),
    [
        ("width", 32, 12, 37, "simt.warp_shfl the width 12"),
        ("width", 1, 0, 37, "simt.warp_shfl the width 0"),
        ("width", 16, 64, 37, "simt.warp_shfl the width 64"),
        ("delta", 31, 32, 0, "simt.warp_shfl_up the control 32, which is outside 0 to 31"),
        ("mask", 7, 8, 0, "simt.warp_shfl_xor the control 8, which is outside 0 to 7"),
        ("mask", 0, -1, 0, "simt.warp_shfl_xor the control -1, which is outside 0 to 7"),
        ("source", 0, 1, 31, "simt.warp_shfl the control 32, which is outside 0 to 31"),
        ("partner", 7, 8, 0, "a group's shfl_xor the control 8, which is outside 0 to 7"),
        ("size", 16, 5, 0, "simt.tiled_partition the size 5"),
        ("size", 1, (1 << 32) + 4, 0, f"simt.tiled_partition the size {(1 << 32) + 4}"),
        ("size", 8, 32, 0, "the size 32, which does not divide the 80 threads of the parent"),
        ("nested", 4, 8, 0, "the size 8, which does not divide the 4 threads of the parent"),
    ],
)
def test_a_control_or_a_size_out_of_range(case, fits, wrong, thread, message):
    assert SHUFFLES(case, fits) == []
    (finding,) = SHUFFLES(case, wrong)
    severity = "warning" if case in ("source", "partner") else "error"
    assert (finding.kind, finding.severity) == ("integer-trap", severity)
    assert finding.message.startswith(f"thread {thread} of block 0 gives ")
    assert finding.message.endswith(message)


# The limit of Vec memory

LIMIT = 216 * 1024


@pytest.mark.parametrize(
    ("declaration", "excess"),
    [
        ("high = tile([1, 64], I32, addr={})", 0),
        ("high = pl.make_tile_group(type=ROW, addrs=[0, {}], mutex_ids=[0, 1])[0]", 32),
        ("high = tile([1, 64], I32, addr={})", 32),
    ],
)
def test_a_tile_under_the_cache_of_the_threads(declaration, excess):
    declaration = declaration.format(LIMIT - 256 + excess)
    body = suite("with pl.section_vector()", declaration, "pl.expands(high, 0)", "work[32](y)")
    prelude = "ROW = pl.TileType(shape=[1, 64], dtype=I32, target_memory=Space.Vec)\n"
    prelude += thread_function("work(y)", "y[0, tid] = 1")
    findings = findings_of(kernel(TENSORS, body, prelude, "pl.jit(sanitizer=True)"), *tensors())
    assert len(findings) == bool(excess)
    for finding in findings:
        assert (finding.kind, finding.severity) == ("bounds", "error")
        assert f"'high' ends at byte {LIMIT + 32} " in finding.message
        assert lines_of(finding)[1] == "work[32](y)"
        assert finding.byte_range == range(LIMIT, LIMIT + 32)


# Undefined data

UNDEFINED = ThreadCases(
    {
        "nothing": "t[1, tid] = 1",
        "backwards": "t[1, 79 - tid] = 1",
        "gap": "if tid != n:\n    t[1, tid] = 1",
        "copy": "t[1, tid] = t[0, tid + n] + 1",
        "exchange": "simt.atomic_exch(t, [1, tid], 1)",
        "histogram": f"""
            t[1, tid] = 0  # fix
            {SYNC}
            simt.atomic_add(t, [1, x[0, tid] % 8], 1)
        """,
    },
    first="pl.expands(t[:1, :64], 0)",
    last="pl.store(y, t[1:, :80], [1, 0])",
)
STORE = "pl.store(y, t[1:, :80], [1, 0])"


@pytest.mark.parametrize("case", ["nothing", "backwards", "exchange"])
def test_what_threads_write_is_defined(case):
    assert UNDEFINED(case) == []
    assert (UNDEFINED.y[1, :THREADS] == 1).all()


def test_what_they_skip_is_not():
    assert UNDEFINED("gap", THREADS) == []
    (finding,) = UNDEFINED("gap", 41)
    assert summary([finding]) == [("undefined", "warning", STORE)]
    assert finding.byte_range == range(41 * 4, 42 * 4)


def test_threads_pass_undefined_data_on():
    (finding,) = UNDEFINED("copy")
    assert summary([finding]) == [("undefined", "warning", STORE, "t[1, tid] = t[0, tid + n] + 1")]
    assert finding.byte_range == range(64 * 4, THREADS * 4)


def test_a_histogram_that_nobody_has_cleared():
    (finding,) = [f for f in UNDEFINED.faulty("histogram") if f.severity == "error"]
    line = "simt.atomic_add(t, [1, x[0, tid] % 8], 1)"
    assert summary([finding]) == [("undefined", "error", line, STORE)]
    assert re.match(r"simt.atomic_add in thread \d+ of block 0 updates a never-", finding.message)


READ = "v = t[0, tid]"
USES = ThreadCases(
    {
        "store": "if tid < n:\n    y[0, tid] = v * 2",
        "choice": "y[0, tid] = v if tid < n else 0",
        "product": "y[0, tid] = v * (1 - min(tid // n, 1))",
        "sum": """
            total = 0
            for i in pl.range(n):
                total += t[0, i]
            y[0, tid] = total
        """,
        "reduction": "y[0, tid] = simt.warp_reduce_add(v if tid < n else lane)",
        "shuffle": "other = simt.warp_shfl_xor(v, 1)\nif tid < n:\n    y[0, tid] = other",
        "branch within the tile": f"""
            if v != 12345:
                t[0, tid] = 5
            {SYNC}
            if tid < n:
                y[0, tid] = t[0, tid]
        """,
        "index": "if tid < n:\n    y[0, tid] = x[0, v & 63]",
        "branch": "if v >= 0 and tid < n:\n    y[0, tid] = 1",
        "loop": "if tid < n:\n    while v > 9:\n        v = v // 2",
        "break": "if tid < n:\n    while True:\n        if v <= 9: break\n        v = v // 2",
    },
    before=READ,
    first="pl.expands(t[:1, :50], 0)",
)


@pytest.mark.parametrize("case", USES.names)
def test_never_written_data_counts_only_where_it_is_used(case):
    assert USES(case, 50) == []
    (finding,) = USES(case, 51)
    steers = case in ("index", "branch", "loop", "break")
    assert (finding.kind, finding.severity) == ("undefined", "error" if steers else "warning")
    thread = {"sum": 0, "reduction": 32}.get(case, 50)
    assert f"thread {thread} of block 0" in finding.message
    assert "never-written data from 't'" in finding.message
    assert lines_of(finding)[1] == ("total += t[0, i]" if case == "sum" else READ)


# Choosing checks

EVERY_MISTAKE = """
    if tid < 40:
        simt.syncthreads()
    y[0, tid] = simt.warp_shfl_up(t[0, tid], simt.cast(n, U32)) + x[n, 0] + (tid - n) // 3
"""


@pytest.mark.parametrize(
    ("check", "kind"),
    [
        ("extents", "bounds"),
        ("hazards", "sync"),
        ("traps", "integer-trap"),
        ("undefined", "undefined"),
        ("portability", "portability"),
    ],
)
def test_each_check_alone(check, kind):
    body = suite("with pl.section_vector()", "work[64](x, y, tile([1, 64], I32), n)")
    prelude = thread_function("work(x, y, t, n)", EVERY_MISTAKE)
    module = pypto_mlir.translate(kernel(f"{TENSORS}, n: I64", body, prelude))
    findings = findings_of(launch_of(module, Pipeline.host(checks=(check,))), (*tensors(), 32))
    assert [finding.kind for finding in findings] == [kind]


PORTABILITY = ThreadCases({"guarded": "if tid >= n:\n    y[0, tid] = (tid - 40) % 7"})


def test_a_negative_operand_counts_only_in_an_active_thread():
    assert PORTABILITY("guarded", 40) == []
    (finding,) = PORTABILITY("guarded", 39)
    assert finding.kind == "portability"
    assert "in thread 39 of block 0 this gives 6 as in Python, but -1 as in C" in finding.message


# Threads among a kernel's other ops

AROUND = """
    t, garbage = tile([1, 64], I32), tile([1, 64], I32, addr=256)
    pl.store(y, garbage, [1, 0])
    pl.system.bar_all()
    work[64](x, y, t, garbage[0, 0])
    pl.system.bar_all()
    total(t)
    pl.system.bar_all()
    if y[1, 0] == t[0, 0]:
        y[2, 0] = 1
"""
AROUND_PRELUDE = """
@pl.vector_function
def total(t):
    every = vf.create_mask(dtype=I32)
    vf.store_align(t, vf.reduce_sum(vf.load_align(t), every), every)
""" + thread_function(
    "work(x, y, t, unused)",
    "for _ in pl.range(2):\n    t[0, tid] = x[0, tid]\n    y[1, tid] = 2016",
)


def around():
    body = suite("with pl.section_vector()", AROUND)
    return pypto_mlir.translate(kernel(TENSORS, body, AROUND_PRELUDE))


@pytest.mark.parametrize("stored_after", [None, "simt-vectorize"])
def test_later_ops_may_rely_on_what_threads_have_written(stored_after):
    module, (x, y) = around(), tensors()
    if stored_after:
        module = pypto_mlir.transform(module, Pipeline.host().until(stored_after))
    x.flags.writeable = False
    findings = findings_of(launch_of(module, Pipeline.host(check=True)), (x, y))
    assert summary(findings) == [("undefined", "warning", "pl.store(y, garbage, [1, 0])")]
    assert y[2, 0] == 1


COUNTS = np.zeros(2, np.int64)


class Counter(Client, ThreadObserver, name="test.thread_counter"):
    def begin_trip(self, cx, loop):
        atomic_add(pointer_to(cx.constant(COUNTS.ctypes.data)), 1)

    def before_element(self, cx, access):
        lanes = access.active.intrinsic("ctpop").resize(64)
        atomic_add(pointer_to(cx.constant(COUNTS[1:].ctypes.data)), lanes)


def test_a_client_of_all_ops_sees_threads_only_through_their_events():
    module = pypto_mlir.transform(around(), Pipeline.host().until("vf-relax-nans"))
    subscribe_all(module, Counter.NAME)
    launch_of(module, Pipeline.parse("convert-to-vector-llvm"))(tensors())
    assert COUNTS.tolist() == [0, 64 * 2 * 3]
