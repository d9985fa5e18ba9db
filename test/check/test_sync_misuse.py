"""Flags, mutexes and phases that are used wrongly."""

import pytest

from pypto_mlir import KernelError
from support.checked_cases import TensorCases, lines_of

SYNC = TensorCases(
    {
        "set twice": """
            for turn in pl.range(3):
                pl.system.sync_src(set_pipe=M, wait_pipe=FIX, event_id=n)
                pl.system.sync_dst(set_pipe=M, wait_pipe=FIX, event_id=n)  # fix
            pl.system.sync_dst(set_pipe=M, wait_pipe=FIX, event_id=n)  # fault
        """,
        "left set": """
            pl.system.sync_src(set_pipe=FIX, wait_pipe=MTE2, event_id=n)
            pl.system.sync_dst(set_pipe=FIX, wait_pipe=MTE2, event_id=n)  # fix
        """,
        "never set": """
            pl.system.sync_src(set_pipe=M, wait_pipe=FIX, event_id=n)  # fix
            pl.system.sync_dst(set_pipe=M, wait_pipe=FIX, event_id=n)
        """,
        "still held": """
            lock(MTE2, n)
            unlock(MTE2, n)  # fix
            lock(M, n)
            unlock(M, n)
            unlock(MTE2, n)  # fault
        """,
        "held under auto_mutex": """
            lock(MTE2, 9 if fixed else 4)
            pl.load(group(0, [4], (16, 16), F16, Space.Mat).next(), h, [0, 0])
            unlock(MTE2, 9 if fixed else 4)
        """,
        "not held": """
            lock(M, n)  # fix
            unlock(M, n)
        """,
        "never released": """
            lock(FIX, n)
            unlock(FIX, n)  # fix
        """,
        "no phases": """
            pl.matmul(total, left, right)
            flag(M, FIX)  # fix
            pl.store(y, total, [0, 0])
        """,
        "no final product": """
            for turn in pl.range(2):
                pl.matmul(total, left, right, phase=pl.AccPhase.Partial)
                pl.matmul_acc(total, total, left, right, phase=pl.AccPhase.Final)  # fix
                pl.store(y, total, [0, 0], phase=pl.STPhase.Final)
        """,
        "no final store": """
            for turn in pl.range(2):
                pl.matmul(total, left, right, phase=pl.AccPhase.Final)
                pl.store(y, total, [0, 0], phase=pl.STPhase.Partial)
                pl.store(y, total, [0, 16], phase=pl.STPhase.Final)  # fix
        """,
        "unphased store": """
            pl.matmul(total, left, right, phase=pl.AccPhase.Final)
            flag(M, FIX)
            pl.store(y, total, [0, 0], phase=pl.STPhase.Final)  # fix
            pl.store(y, total, [0, 0])  # fault
        """,
    },
    before="""
        staged, total = tile([16, 16], F16, Space.Mat), tile([16, 16], F32, Space.Acc, addr=1024)
        left, right = tile([16, 16], F16, Space.Left), tile([16, 16], F16, Space.Right)
        pl.load(staged, h, [0, 0])
        flag(MTE2, MTE1)
        pl.move(left, staged)
        pl.move(right, staged)
        pl.system.bar_all()
    """,
    prelude="""
        def lock(pipe, number):
            pl.system.mutex_lock(pipe=pipe, mutex_id=number)

        def unlock(pipe, number):
            pl.system.mutex_unlock(pipe=pipe, mutex_id=number)
    """,
    section="cube",
)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("set twice", "sets event 5 from M to FIX again before a sync_dst"),
        ("left set", "event 5 from FIX to MTE2 is still set when the kernel ends"),
        ("still held", "pl.mutex_lock on pipe M takes mutex 5, which pipe MTE2 still holds"),
        ("held under auto_mutex", "auto_mutex on pipe MTE2 takes mutex 4, which pipe MTE2 still"),
        ("not held", "releases mutex 5, which pipe M does not hold"),
        ("never released", "mutex 5 is still held by pipe FIX when the kernel ends"),
        ("no final product", "no product with AccPhase.Final has left a result there"),
        ("no final store", "no transfer with STPhase.Final has taken the last result"),
        ("unphased store", "pl.store has no phase, but reads bytes 1024 to 2047 of Acc memory"),
    ],
)
def test_misuse(case, message):
    (finding,) = [found for found in SYNC.faulty(case, 5) if found.kind == "sync"]
    assert message in finding.message
    severity = "warning" if case == "left set" else "error"
    assert (finding.severity, finding.core) == (severity, "cube core 0")


def test_a_second_set_names_the_first_and_is_counted():
    (finding,) = SYNC("set twice")
    assert (finding.iteration, finding.count, len(lines_of(finding))) == ((1,), 2, 2)


def test_each_block_starts_with_its_flags_and_mutexes_free():
    for case in ("left set", "never released"):
        assert [finding.count for finding in SYNC(case, blocks=3)] == [3]


def test_a_wait_with_no_set_ends_the_launch():
    assert not SYNC("never set", fixed=True)
    with pytest.raises(KernelError, match="no sync_src has set it"):
        SYNC("never set")


def test_without_phases_a_product_needs_a_flag():
    (race,) = SYNC.faulty("no phases")
    assert (race.fix, race.byte_range) == ("add a flag from M to FIX here", range(1024, 2048))
