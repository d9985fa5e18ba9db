"""Cores that wait for each other."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from support.kernels import line_of, load

I64 = pl.DT_INT64
Words = pl.Tensor[[pl.DYNAMIC], I64]
Mode, Cores, V, FIX = pl.CrossCoreSyncMode, pl.SyncCoreType, pl.PipeType.V, pl.PipeType.FIX
system = pl.system


@pytest.fixture(params=["1", "2"], autouse=True)
def threads(request, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", request.param)


def words(count):
    return np.zeros(count, np.int64)


@pl.jit
def rotate(ring: Words, steps: I64):
    with pl.section_vector():
        me, count = pl.get_block_idx(), pl.get_block_num()
        for _ in pl.range(steps):
            value = ring[(me + 1) % count]
            system.sync_all(core_type=Cores.AIV_ONLY)
            ring[me] = value
            system.sync_all(core_type=Cores.AIV_ONLY)


@pytest.mark.parametrize("blocks", [1, 3, 64])
def test_sync_all_among_vector_cores(blocks):
    ring = np.arange(blocks)
    rotate[blocks](ring, 5)
    assert ring.tolist() == np.roll(np.arange(blocks), -5).tolist()


def test_sync_all_of_each_core_type_in_a_mixed_kernel():
    @pl.jit
    def kernel(marks: Words, seen: Words):
        blocks = pl.get_block_num()
        with pl.section_vector():
            slot = blocks + pl.get_block_idx()
        with pl.section_cube():
            slot = pl.get_block_idx()
        system.sync_all(core_type=Cores.AIV_ONLY)
        system.sync_all(core_type=Cores.AIC_ONLY)
        marks[slot] = 1
        system.sync_all()
        for other in pl.range(3 * blocks):
            seen[slot] += marks[other]

    seen = words(96)
    kernel[32](words(96), seen)
    assert seen.tolist() == [96] * 96


def test_a_soft_barrier_opens_on_its_count():
    @pl.jit
    def kernel(out: Words, space: pl.Tensor[[64], pl.DT_INT32]):
        tile = pl.make_tile(pl.TileType([1, 8], pl.DT_INT32), addr=0)
        if pl.get_block_idx() < 2:
            out[pl.get_block_idx()] = 5
            system.sync_all([2, tile, space], core_type=Cores.AIV_ONLY, mode=pl.SyncAllMode.SOFT)
            out[2 + pl.get_block_idx()] = out[0] + out[1]

    out = words(4)
    kernel[4](out, np.zeros(64, np.int32))
    assert out.tolist() == [5, 5, 10, 10]


@pytest.mark.parametrize("loop", ["while True:", "for _ in pl.range(2**62):"])
def test_a_core_polls_what_a_later_block_writes(loop):
    kernel = load(
        f"""
        @pl.jit
        def kernel(flags: Words):
            me = pl.get_block_idx()
            {loop}
                if flags[me + 1]:
                    break
            flags[me] = flags[me + 1] + 1
        """,
        Words=Words,
    ).kernel
    flags = np.array([0] * 64 + [1])
    kernel[64](flags)
    assert flags.tolist() == list(range(65, 0, -1))


@pl.jit
def ping_pong(cells: Words, rounds: I64, answers: I64):
    """Each round, the cube core doubles the sum of what its two vector cores added."""
    base = 3 * (pl.get_block_idx() // pl.get_subblock_num())
    with pl.section_cube():
        for i in pl.range(answers):
            system.wait_cross_core(pipe=FIX, event_id=i % 2)
            cells[base] = 2 * (cells[base + 1] + cells[base + 2]) % 1000003
            system.set_cross_core(pipe=FIX, event_id=7)
    with pl.section_vector():
        for i in pl.range(rounds):
            cells[base + 1 + pl.get_subblock_idx()] = cells[base] + pl.get_block_idx()
            system.set_cross_core(pipe=V, event_id=i % 2)
            system.wait_cross_core(pipe=V, event_id=7)


def test_cores_of_a_block_exchange_data_both_ways():
    cells, expected = words(96), np.zeros(32, np.int64)
    ping_pong[32](cells, 3000, 3000)
    for _ in range(3000):
        expected = 2 * (2 * expected + 4 * np.arange(32) + 1) % 1000003
    assert cells[::3].tolist() == expected.tolist()


def test_a_deadlock_says_who_waits_where_and_the_next_launch_works():
    with pytest.raises(KernelError, match="deadlock") as caught:
        ping_pong[4](words(12), 3, 2)
    assert line_of(caught.value) == "system.wait_cross_core(pipe=V, event_id=7)"
    assert "vector core 0 waits for event 7 (INTRA_BLOCK), and so do 1 more" in str(caught.value)
    with pytest.raises(KernelError, match="cube core 0 waits for event 1"):
        ping_pong(words(3), 1, 2)
    cells = words(3)
    ping_pong(cells, 1, 1)
    assert cells.tolist() == [2, 0, 1]


def test_a_fault_is_reported_and_not_the_waits_that_it_leaves():
    @pl.jit
    def kernel(out: Words):
        out[0] = 1 // (pl.get_block_idx() - 5)
        system.sync_all(core_type=Cores.AIV_ONLY)

    with pytest.raises(KernelError, match=r"division by zero \(block 5\)"):
        kernel[8](words(1))
    kernel[5](words(1))


def test_a_barrier_that_a_core_skips_deadlocks():
    @pl.jit
    def kernel(out: Words):
        if pl.get_block_idx():
            system.sync_all(core_type=Cores.AIV_ONLY)

    with pytest.raises(KernelError, match="core 1 waits in sync_all for 4 cores, and so do 2 more"):
        kernel[4](words(1))


def test_unicast_picks_one_vector_core_and_shares_the_counters():
    @pl.jit
    def kernel(out: Words):
        with pl.section_cube():
            system.set_cross_core(pipe=FIX, event_id=16 + 2, sync_mode=Mode.UNICAST_BLOCK)
            system.wait_cross_core(pipe=FIX, event_id=16 + 3, sync_mode=Mode.UNICAST_BLOCK)
            system.set_cross_core(pipe=FIX, event_id=2, sync_mode=Mode.UNICAST_BLOCK)
        with pl.section_vector():
            system.wait_cross_core(pipe=V, event_id=2)
            out[0] = 10 * out[0] + pl.get_subblock_idx() + 1
            system.set_cross_core(pipe=V, event_id=3)

    out = words(1)
    kernel(out)
    assert out[0] == 21


@pytest.mark.parametrize(("mode", "expected"), [(Mode.INTER_SUBBLOCK, 2), (Mode.INTER_BLOCK, 6)])
def test_arrivals_among_cores_of_one_kind(mode, expected):
    group = expected

    @pl.jit
    def kernel(marks: Words, seen: Words):
        with pl.section_cube():
            pass
        with pl.section_vector():
            me = pl.get_block_idx()
            for step in pl.range(3):
                marks[6 * step + me] = 1
                system.set_cross_core(pipe=V, event_id=1, sync_mode=mode)
                system.wait_cross_core(pipe=V, event_id=1, sync_mode=mode)
                for other in pl.range(group):
                    seen[me] += marks[6 * step + me // group * group + other]

    seen = words(6)
    kernel[3](words(18), seen)
    assert seen.tolist() == [3 * expected] * 6


def test_both_vector_cores_load_before_either_stores():
    @pl.jit
    def kernel(x: pl.Tensor[[4, 8], pl.DT_INT32]):
        tile = pl.make_tile(pl.TileType([1, 8], pl.DT_INT32), addr=0)
        for row in pl.range(4):
            with pl.section_cube():
                system.set_cross_core(pipe=FIX, event_id=0)
                system.wait_cross_core(pipe=FIX, event_id=0)
            with pl.section_vector():
                system.wait_cross_core(pipe=V, event_id=0)
                for _ in pl.range(3):
                    pl.load(tile, x, [row, 0])
                    pl.add(tile, tile, 1)
                    pl.store(x, tile, [row, 0])
                system.set_cross_core(pipe=V, event_id=0)

    x = np.zeros((4, 8), np.int32)
    kernel(x)
    assert (x == 3).all()


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("sync_all()", CompileError, "not mixed; pass core_type=pl.SyncCoreType.AIV_ONLY"),
        ("sync_all([out], core_type=pl.SyncCoreType.AIV_ONLY)", CompileError, "takes none"),
        ("sync_all([out], mode=pl.SyncAllMode.SOFT)", CompileError, "a Vec tile, a Mat tile and"),
        ("set_cross_core(pipe=pl.PipeType.ALL, event_id=0)", CompileError, "not ALL"),
        ("set_cross_core(pipe=pl.PipeType.V, event_id=16)", CompileError, r"in \[0, 15\]"),
        ("set_cross_core(pipe=pl.PipeType.V, event_id=out[0] - 1)", KernelError, "out of range"),
        ("wait_cross_core(pipe=pl.PipeType.V, event_id=0)", KernelError, "no partner"),
        ("dcci(out, [0, 0])", CompileError, "2 offsets"),
    ],
)
def test_misuse(line, error, message):
    source = (
        f"@pl.jit\ndef kernel(out: Words):\n    pl.system.dcci(out, 99)\n    pl.system.{line}\n"
    )
    with pytest.raises(error, match=message) as caught:
        load(source, Words=Words).kernel(words(1))
    assert line_of(caught.value) == f"pl.system.{line}"


def test_ctrl_c_ends_endless_loops(tmp_path):
    script = tmp_path / "endless.py"
    script.write_text(
        textwrap.dedent("""
        import os, signal, threading, time, warnings
        import numpy as np
        import pypto_mlir.language as pl

        signal.signal(signal.SIGINT, signal.default_int_handler)
        warnings.filterwarnings("ignore", ".*refuses `while` in a vector function")

        @pl.vector_function
        def spin():
            while True:
                pass

        @pl.jit
        def in_vector_function(x: pl.Tensor[[2], pl.DT_INT64], endless: pl.DT_BOOL):
            x[0] = 1
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            if endless:
                spin()

        @pl.jit
        def in_kernel(x: pl.Tensor[[2], pl.DT_INT64], endless: pl.DT_BOOL):
            x[0] = 1
            while endless:
                pass

        def interrupt_once_running(x):
            while not x[0]:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        for kernel in (in_vector_function, in_kernel):
            x = np.zeros(2, np.int64)
            threading.Thread(target=interrupt_once_running, args=[x]).start()
            try:
                kernel[4](x, True)
            except KeyboardInterrupt:
                kernel[4](x, False)
                print("interrupted")
        """)
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("interrupted\n" * 2, "")
