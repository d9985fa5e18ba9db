"""The exact counts, against numbers worked out by hand."""

import runpy

import numpy as np
import pytest

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering.abi import profile as log
from pypto_mlir.passes.debug.profile import BANKED_OPS
from pypto_mlir.runtime.profiling import register_costs, tile_costs
from pypto_mlir.runtime.profiling.results import Balance, Core, Usage
from support.kernels import kernel, load
from support.paths import EXAMPLES
from support.profiles import MATRICES, mapping, matrices, profiled, streaming


def by_text(sums):
    return {line.text: total for line, total in sums.items()}


def test_bytes_by_path_pipe_core_and_line():
    counts = profiled(streaming(), 3, *matrices(32, 512)).counts
    tile = 8 * 512 * 4
    assert counts.by("path", "bytes") == {"GM to Vec": 4 * tile, "Vec to GM": 4 * tile}
    assert counts.by("pipe", "runs") == {"MTE2": 4, "V": 4, "MTE3": 4}
    assert counts.by("core", "bytes") == {
        Core("vector", number): tiles * 2 * tile for number, tiles in enumerate((2, 1, 1))
    }
    assert by_text(counts.by("line", "bytes"))["pl.load(src, x, [row, column])"] == 4 * tile
    assert Balance("vector", "bytes", 2 * tile, 8 * tile / 3, 4 * tile) in counts.balance
    assert counts.memory == {"Vec": Usage(4 * tile, 256 * 1024)}
    with pytest.raises(ValueError, match="'lines' must be one of core, pipe, line, op, path"):
        counts.by("lines", "bytes")


def test_an_idle_core_counts_in_the_balance():
    (balance, _) = profiled(streaming(), 3, *matrices(16, 512)).counts.balance
    assert (balance.least, balance.most) == (0, 2 * 8 * 512 * 4)


def test_tiles_that_overlap_are_counted_once():
    body = """
        whole, half = tile([2, 64], F32), tile([2, 64], F32, addr=256)
        with pl.section_vector():
            pl.load(whole, x, [0, 0])
            pl.store(y, half, [0, 0])
    """
    assert profiled(kernel(MATRICES, body), 1, *matrices(2, 64)).counts.memory["Vec"].used == 768


def test_products_with_tails():
    matmul = runpy.run_path(EXAMPLES / "matmul.py")["matmul"]
    (m, k, n), half = (300, 333, 201), np.float16
    arrays = np.zeros((m, k), half), np.zeros((k, n), half), np.zeros((m, n), np.float32)
    counts = profiled(matmul, 4, *arrays).counts
    assert (counts.total("products"), counts.total("multiply_adds")) == (3 * 3 * 2, m * k * n)
    paths = counts.by("path", "bytes")
    assert (paths["GM to Mat"], paths["Acc to GM"]) == (2 * (2 * m * k + 3 * k * n), 4 * m * n)
    assert {space: usage.used >> 10 for space, usage in counts.memory.items()} == {
        "Mat": 128,
        "Left": 64,
        "Right": 64,
        "Acc": 128,
    }


def test_register_ops_follow_branches_and_leave_out_what_is_no_instruction():
    trip = """
        x = vf.load_align(src, at)
        bits = vf.bit_cast(x, dtype=U32)
        copy = bits
        if at < 640:
            x = vf.move(vf.bit_cast(copy, dtype=F32), every)
        vf.mem_bar(mode=pl.MemBarMode.VLD_VST)
        vf.store_align(dst + at, x, every)
    """
    counts = profiled(mapping(trip), 2, *matrices(24, 512)).counts
    assert counts.by("op", "register_ops") == {
        "vf.create_mask": 3,
        "vf.load_align": 3 * 64,
        "vf.move": 3 * 10,
        "vf.store_align": 3 * 64,
    }
    assert list(counts.by("core", "register_ops").values()) == [2 * 139, 139]


@pytest.mark.parametrize(
    ("before", "trip", "live"),
    [
        ("", "x = vf.load_align(src, at)", (1, 1)),
        ("a = vf.full(1.0)", "x = vf.add(vf.load_align(src, at), a, every)", (2, 1)),
        ("a = vf.full(1.0)", "x = vf.add(a, a, every)\nx = vf.add(x, x, every)", (2, 1)),
        ("x = vf.full(1.0)", "x = vf.add(x, vf.load_align(src, at), every)", (2, 1)),
        ("x = vf.full(1.0)", "x = vf.load_align(src, at)", (1, 1)),
        (
            "",
            "x = vf.load_align(src, at)\n"
            + "".join(f"m{k} = vf.lt(x, {k}.0, every)\n" for k in range(8))
            + "".join(f"x = vf.exp(x, m{k})\n" for k in range(8)),
            (1, 9),
        ),
    ],
    ids=["plain", "invariant", "invariant used first", "carried", "dead", "masks"],
)
def test_live_registers_and_masks(before, trip, live):
    function = mapping(f"{trip}\nvf.store_align(dst + at, x, every)", before=before)
    (pressure,) = profiled(function, 1, *matrices(8, 512)).counts.pressure
    assert (pressure.function, pressure.registers, pressure.masks) == ("work", *live)
    assert pressure.spills == (live[1] > 7)


THREADS = """
    from pypto_mlir.language import simt

    @pl.jit(mode="simt", max_threads=64)
    def double(x: pl.Tensor[[5000], pl.DT_INT32], y: pl.Tensor[[5000], pl.DT_INT64]):
        i = simt.block_idx().x * 50 + simt.thread_idx().x
        if x[i] > 0:
            y[i] = 2
"""


@pytest.mark.parametrize("threads", ["1", "2"])
def test_threads_are_counted_and_not_timed(threads, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", threads)
    x, y = (np.arange(5000, dtype=np.int32) % 5 == 0).astype(np.int32), np.zeros(5000, np.int64)
    launch = profiled(load(THREADS).double, (100, 50), x, y)
    assert (launch.blocks, launch.counts.total("threads")) == (64, 5000)
    assert launch.counts.by("path", "bytes") == {"GM to threads": 20000, "threads to GM": 8000}
    assert "counted but not timed" in str(launch)
    assert launch.compare(launch).faster is None
    assert "does not time the SIMT function" in str(launch.compare(launch))


def test_more_forms_and_events_than_the_log_holds():
    body = """
        part = tile([600, 256], U8)
        with pl.section_vector():
            for _ in pl.range(2):
                for k in pl.range(count):
                    pl.set_validshape(part, [k // 256 + 1, k % 256 + 1])
                    pl.load(part, x, [0, 0])
    """
    count = log.KNOWN_FORMS // 2 + 1000
    launch = profiled(
        kernel("x: T[[N, N], U8], count: I64", body), 1, np.zeros((600, 256), "B"), count
    )
    moved = 2 * sum((k // 256 + 1) * (k % 256 + 1) for k in range(count))
    assert (launch.counts.total("runs"), launch.counts.total("bytes")) == (2 * count, moved)


def test_a_path_that_is_longer_than_the_log():
    trips = 64 * (inner := log.CHUNK_WORDS // 64 + 5)
    function = mapping(f"for _ in pl.range({inner}):\n    x = vf.full(1.0)")
    launch = profiled(function, 1, *matrices(16, 512))
    assert launch.counts.by("op", "register_ops")["vf.full"] == 2 * trips
    assert launch.estimate.busy["vector V"].cycles == pytest.approx(2 * (trips + 64 * 5), abs=100)


def test_every_op_has_a_cost():
    no_instructions = {
        vf.BitCastOp,
        vf.MaskCastOp,
        vf.RespaceOp,
        vf.OffsetOp,
        vf.MemBarOp,
        vf.DumpOp,
    }
    from_passes = {vf.TallyOp, vf.TallyCountOp, vf.TallyReadOp, vf.ProbeOp, vf.CompressStoreOp}
    lacking = {op for op in vf.VF.operations if not register_costs.RULES.find(op)}
    assert lacking == no_instructions | from_passes
    assert all(map(register_costs.RULES.find, BANKED_OPS))
    on_v = {op for op in pl.PL.operations if getattr(op, "runs_on", None) is pl.PipedOp.runs_on}
    assert {op for op in on_v if not tile_costs.STEPS.find(op)} == {pl.CallOp}
