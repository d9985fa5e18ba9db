"""Blocks that wait for each other, on several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pypto_mlir import KernelError, KernelWarning
from pypto_mlir.lowering import abi
from pypto_mlir.runtime.launch import executable, thread_pool
from support.checked_cases import findings_of
from support.kernels import block, ended_by_ctrl_c, kernel, line_of

PRELUDE = """
V, ALL = pl.PipeType.V, pl.CrossCoreSyncMode.INTER_BLOCK

def barrier():
    pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)

def dawdle(x, trips):
    for _ in pl.range(trips):
        x = (x * 5 + 1) % 1000003
    return x
"""


@pytest.fixture(autouse=True)
def team(monkeypatch):
    """A new team of four threads on any machine, which shares even the shortest burst."""
    monkeypatch.setenv("PYPTO_NUM_THREADS", "4")
    monkeypatch.setattr(executable, "cpu_count", lambda: 4)
    monkeypatch.setattr(thread_pool, "_FORK_COST", 0)
    monkeypatch.setattr(executable, "idle_teams", [team := thread_pool.Team()])
    return team


def program(body, parameters="out: T[[N], I64], n: I64"):
    start = "me, blocks = pl.get_block_idx(), pl.get_block_num()"
    return kernel(parameters, block(start, body), PRELUDE)


def words(count):
    return np.zeros(count, np.int64)


def dawdle(x, trips):
    for _ in range(trips):
        x = (x * 5 + 1) % 1000003
    return x


SHARED = {
    "a loop that ends on a value": "while out[0] < n:\n    barrier()",
    "a counted loop that reads": "i = 0\nwhile i < n:\n    i, out[1] = i + 1, out[i]\nbarrier()",
    "atomics": "out[1] = pl.atomic_add(out, 0, 1)\nbarrier()",
    "an event": """
        pl.system.set_cross_core(pipe=V, event_id=0, sync_mode=ALL)
        pl.system.wait_cross_core(pipe=V, event_id=0, sync_mode=ALL)
    """,
    "cube cores": """
        with pl.section_cube():
            pl.system.sync_all(core_type=pl.SyncCoreType.AIC_ONLY)
    """,
    "mixed blocks that count": """
        with pl.section_cube():
            pl.atomic_sub(out, 0, 1)
        with pl.section_vector():
            pl.atomic_add(out, 0, 1)
        pl.system.sync_all()
    """,
}
NOT_SHARED = {
    "a spin": "barrier()\nwhile out[0] < n:\n    pass",
    "a bounded spin": "for _ in pl.range(9):\n    if out[0] == n:\n        break\nbarrier()",
    "mixed blocks that take tickets": """
        with pl.section_cube():
            out[1] = pl.atomic_add(out, 0, 1)
        with pl.section_vector():
            pass
        pl.system.sync_all()
    """,
}


@pytest.mark.parametrize("name", [*SHARED, *NOT_SHARED])
def test_which_kernels_get_the_threads(name, team):
    program((SHARED | NOT_SHARED)[name])[4](words(2), 0)
    assert team.plan.threads == (4 if name in SHARED else 1)
    assert list(team.memories) == [0]


def test_ctrl_c_ends_a_burst():
    main = program("""
        barrier()
        out[me] = dawdle(me, n) + 1
    """)
    out = words(4)
    main[4](out, 0)
    with ended_by_ctrl_c(after=0.2):
        main[4](out, 2**62)
    main[4](out, 1)
    assert out.tolist() == [2, 7, 12, 17]


STENCIL = """
    for step in pl.range(n):
        value = dawdle(out[(me + 1) % blocks] + out[me], 200 * (me % 3))
        barrier()
        out[me] = value
        barrier()
"""


def stencil(count, steps):
    cells = list(range(count))
    for _ in range(steps):
        cells = [dawdle(cells[(i + 1) % count] + cells[i], 200 * (i % 3)) for i in range(count)]
    return cells


def test_launches_from_several_threads():
    main = program(STENCIL)

    def work(blocks):
        results = set()
        for _ in range(10):
            main[blocks](out := np.arange(blocks), 6)
            results.add(tuple(out))
        return results

    counts = [2, 5, 13, 64]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, counts)) == [{tuple(stencil(count, 6))} for count in counts]


def test_short_and_long_bursts_in_turn(monkeypatch):
    monkeypatch.setattr(thread_pool, "_FORK_COST", 500)
    main = program("""
        for step in pl.range(n):
            out[me] = dawdle(out[me], 9000 if step % 200 == 199 else 1)
            barrier()
    """)
    main[5](out := np.arange(5), 600)
    assert out.tolist() == [dawdle(block, 3 * 9199) for block in range(5)]


def test_a_tile_keeps_what_it_loaded_before_a_barrier():
    main = program(
        """
        held, changed = tile([4, 256], I32), tile([4, 256], I32, addr=4096)
        for _ in pl.range(n):
            pl.load(held, x, [(me + 1) % blocks * 4, 0])
            barrier()
            pl.add(changed, held, 1)
            pl.store(x, changed, [me * 4, 0])
            barrier()
        """,
        "x: T[[N, 256], I32], n: I64",
    )
    start = np.arange(24 * 256, dtype=np.int32).reshape(24, 256)
    main[6](x := start.copy(), 20)
    np.testing.assert_array_equal(x, np.roll(start, -4 * 20, axis=0) + 20)


def test_a_launch_needs_no_helper(monkeypatch):
    monkeypatch.setattr(thread_pool.Team, "_start_helper", lambda *_: False)
    program(STENCIL)[7](out := np.arange(7), 3)
    assert out.tolist() == stencil(7, 3)


def test_a_helper_that_never_starts_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(thread_pool.Team, "_start_helper", lambda *_: True)
    program(STENCIL)[7](out := np.arange(7), 3)
    assert out.tolist() == stencil(7, 3)


@pytest.mark.parametrize("threads", ["1", "4"])
def test_tickets_and_float_sums_keep_the_order_of_one_thread(threads, monkeypatch):
    """The block that opens a barrier goes on first, and the others follow it in a ring."""
    monkeypatch.setenv("PYPTO_NUM_THREADS", threads)
    main = program(
        """
        row = tile([1, 8], F32)
        for phase in pl.range(3):
            pl.load(row, terms, [me, 0])
            spent[me] = dawdle(me, 3000 * (blocks - me))
            pl.store(sums, row, [phase, 0], atomic=pl.AtomicType.AtomicAdd)
            order[pl.atomic_add(order, 3 * blocks, 1)] = me
            barrier()
        """,
        "terms: T[[N, 8], F32], sums: T[[3, 8], F32], order: T[[N], I64], spent: T[[N], I64]",
    )
    terms = np.random.default_rng(0).normal(size=(6, 8)).astype(np.float32)
    rings = [np.roll(np.arange(6), phase) for phase in range(3)]
    for _ in range(20):
        main[6](terms, sums := np.zeros((3, 8), np.float32), order := words(19), words(6))
        assert order[:18].tolist() == np.concatenate(rings).tolist()
        assert sums.tolist() == [np.add.accumulate(terms[ring])[-1].tolist() for ring in rings]


def test_mixed_blocks_keep_their_vector_cores_in_step():
    main = program(
        """
        for _ in pl.range(n):
            with pl.section_cube():
                pl.system.wait_cross_core(pipe=pl.PipeType.FIX, event_id=0)
                x[me, 0] += 10
            with pl.section_vector():
                row, at = tile([1, 8], I32), (me // 2 + 1) % blocks
                pl.load(row, y, [at, 0])
                pl.printf("")
                pl.add(row, row, 1)
                pl.store(y, row, [at, 0])
                pl.system.set_cross_core(pipe=pl.PipeType.V, event_id=0)
            pl.system.sync_all()
        """,
        "x: T[[N, 8], I32], y: T[[N, 8], I32], n: I64",
    )
    x, y = np.zeros((2, 5, 8), np.int32)
    main[5](x, y, 50)
    assert (x[:, 0] == 500).all()
    assert (y == 50).all()


def test_reports_are_those_that_one_thread_comes_to(capsys):
    """After the barrier block 5 goes first, then 0, 1 and 2, where the launch ends."""
    main = program("""
        barrier()
        out[me] = dawdle(me, n if me < 3 else 0)
        if me != 5:
            out[me + 6] = 0
        if me == 3:
            out[-9 - blocks] = 0
        out[me] = 1 // (0 if me == 2 or me == 3 else 1)
        pl.printf("%d\\n", me)
    """)
    for _ in range(20):
        with (
            pytest.warns(KernelWarning) as warned,
            pytest.raises(KernelError, match=r"division by zero \(block 2\)"),
        ):
            main[6](words(6), 2000)
        (overrun,) = (warning.message for warning in warned if "outside" in str(warning.message))
        assert line_of(overrun) == "out[me + 6] = 0"
        assert "(block 0)" in str(overrun)
        assert [line for line in capsys.readouterr().out.split("\n") if line.isdigit()] == [*"015"]


def test_a_fault_ends_blocks_that_would_run_for_ever():
    main = program("""
        out[me] = 1 // me
        out[me] = dawdle(me, n)
        barrier()
    """)
    with pytest.raises(KernelError, match=r"division by zero \(block 0\)"):
        main[8](words(8), 2**62)


def test_a_long_burst_pauses_and_goes_on():
    main = program("""
        with pl.section_cube():
            pass
        with pl.section_vector():
            for i in pl.range(n):
                out[8 * me] += i % 3
        pl.system.sync_all()
    """)
    main[2](out := words(32), 60_000_000)
    assert out[::8].tolist() == [60_000_000] * 4


def test_a_deadlock_names_the_same_cores():
    main = program("barrier()\nif me != 2:\n    barrier()")
    with pytest.raises(KernelError, match="core 0 waits in sync_all for 7 cores, and so do 5 more"):
        main[7](words(1), 0)


def test_a_repeat_gets_the_threads_and_keeps_its_traps(monkeypatch, team):
    monkeypatch.delenv("PYPTO_CHECK")
    main = program("barrier()\nout[8 * me] = out[8 * me + 1] // 2")
    for _ in range(20):
        assert not findings_of(main[4], words(32), 0)
    assert team.plan.threads == 4
    out = words(32)
    out[[9, 17]] = -1
    (finding,) = findings_of(main[4], out, 0)
    assert (finding.core, finding.count) == ("vector core 1", 2)


def test_the_warnings_of_blocks_that_run_ahead_leave_half_of_the_table_to_errors(monkeypatch, team):
    monkeypatch.delenv("PYPTO_CHECK")
    arms = "".join(f"if me == {me}:\n" + "    total += x // 2\n" * 130 for me in range(2))
    main = program(f"barrier()\nx, total = out[8 * me + 1], n\n{arms}out[8 * me] = total")
    for _ in range(20):
        assert not findings_of(main[2], words(16), 0)
    assert team.plan.threads > 1
    assert len(findings_of(main[2], words(16) - 1, 0)) == abi.MAX_FINDINGS // 2
