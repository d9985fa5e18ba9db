"""Races between the pipes of one core."""

import numpy as np
import pytest

from support.checked_cases import TensorCases, findings_of, lines_of
from support.kernels import kernel

CORE = TensorCases(
    {
        "reload": """
            first, second = group(0, [0]).next(), group(256, [1]).next()
            pl.load(first, x, [0, 0])
            pl.store(y, first, [2, 0])
            flag(MTE3, MTE2)  # fix
            pl.load(second, y, [n, 0])
        """,
        "two groups": """
            one = group(0, [0]).next()
            other = group(0, [0]).next() if fixed else group(0, [1]).next()
            pl.load(one, x, [0, 0])
            pl.store(y, other, [0, 0])
        """,
        "bare": """
            pl.load(a, x, [0, 0])
            flag(MTE2, V)  # fix
            pl.neg(b, a)
        """,
        "forward flags": """
            for row in pl.range(n):
                pl.load(a, x, [row, 0])
                flag(MTE2, V)
                pl.neg(b, a)
                flag(V, MTE2)  # fix
                flag(V, MTE3)
                pl.store(y, b, [row, 0])
                flag(MTE3, V)  # fix
        """,
        "sync in a loop": """
            pl.load(a, x, [0, 0])
            for _ in pl.range(n):
                flag(MTE2, MTE3)
            pl.store(y, a, [0, 0])
        """,
        "two loads": """
            slot = group(0, [0]).next()
            for row in pl.range(2):
                pl.system.bar_mte2()  # fix
                pl.load(slot, x, [row, 0])
        """,
        "two stores": """
            pl.load(a, x, [0, 0])
            flag(MTE2, MTE3)
            pl.store(y, a, [0, 0])
            pl.system.bar_mte3()  # fix
            pl.store(y, filled, [n, 0])
        """,
        "scalar read": """
            pl.load(a, x, [0, 0])
            flag(MTE2, S)  # fix
            y[0, 0] = a[0, 3]
        """,
        "scalar write": """
            filled[0, 2] = 1.0
            flag(S, V)  # fix
            pl.neg(b, filled)
        """,
        "scalar read comes first": """
            y[0, 0] = filled[0, 0]
            pl.load(filled, x, [0, 0])
        """,
        "flag set too early": """
            pl.load(a, x, [0, 0])  # fix
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=n)
            pl.load(a, x, [1, 0])  # fault
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=n)
            pl.neg(b, a)
        """,
        "chain": """
            pl.load(a, x, [0, 0])
            flag(MTE2, V)  # fix
            flag(V, MTE3)
            pl.store(y, a, [0, 0])
        """,
        "mutex": """
            pl.system.mutex_lock(pipe=MTE2, mutex_id=3)
            pl.load(a, x, [0, 0])
            pl.system.mutex_unlock(pipe=MTE2, mutex_id=3)
            pl.system.mutex_lock(pipe=V, mutex_id=n)
            pl.neg(b, a)
            pl.system.mutex_unlock(pipe=V, mutex_id=n)
        """,
        "interleaved": """
            left, right = tile([4, 64], F32, addr=1024), tile([4, 64], F32, addr=1024 + 128)
            pl.set_validshape(left, [4, n])
            pl.set_validshape(right, [4, 32])
            pl.load(left, x, [0, 0])
            pl.expands(right, 1.0)
        """,
        "aliases on one pipe": """
            one, other = group(0, [0]).next(), group(0, [1]).next()
            pl.expands(one, 1.0)
            pl.neg(other, other)
        """,
        "unused tmp": """
            pl.load(a, x, [0, 0])
            pl.sum(tile([8, 1], F32, addr=1024), filled, a)
        """,
        "ids follow views": """
            ring, total = group(0, [0, 1]), group(1024, [2]).next()
            for row in pl.range(6):
                slot = ring.next()
                pl.load(pl.reinterpret(slot, dtype=I32, shape=[1, 64]), x, [row, 0])
                pl.neg(total, slot[:, 0:64])
        """,
        "gather": """
            indices, upper = tile([1, 64], I32, addr=1024), tile([1, 8], F32, addr=512 + 128)
            pl.expands(indices, n)
            flag(V, S)
            indices[0, 0] = 63
            pl.system.bar_all()
            pl.load(upper, x, [0, 0])
            pl.gather(b, filled, indices, a)
        """,
        "one buffer twice": """
            pl.load(a, x, [0, 0])
            pl.store(y, filled, [0, 0])
        """,
        "large": """
            big = tile([256, 64], F32, addr=8192)
            pl.load(big, x, [0, 0])
            pl.store(y, big, [0, 0])
        """,
        "columns": """
            strip = tile([4, 8], F32, addr=1024)
            other = tile([4, 8], F32, addr=2048)
            pl.expands(strip, 1.0)
            pl.expands(other, 2.0)
            flag(V, MTE3)
            for column in pl.range(0, y.shape[1], 8):
                pl.store(y, strip, [0, column])
            pl.store(y, other, [3, n])  # fault
        """,
    },
    before="""
        a, b = tile([1, 64], F32), tile([1, 64], F32, addr=256)
        filled = tile([1, 64], F32, addr=512)
        pl.expands(filled, 2.0)
        pl.system.bar_all()
    """,
)


def test_a_store_and_a_reload_through_different_slots():
    (race,) = CORE.faulty("reload", 2)
    assert lines_of(race) == ["pl.load(second, y, [n, 0])", "pl.store(y, first, [2, 0])"]
    assert (race.kind, race.severity, race.core) == ("race", "error", "vector core 0")
    assert (race.pipe, race.tile, race.byte_range) == ("MTE2", "y", range(512, 768))
    assert race.fix == "add a flag from MTE3 to MTE2 here"
    assert race.message == (
        "pl.load reads bytes 512 to 767 of global memory in 'y', and nothing makes it wait for "
        "pl.store on pipe MTE3, which writes them"
    )
    assert not CORE("reload", 3)


@pytest.mark.parametrize(
    ("case", "fix", "tile", "span"),
    [
        ("two groups", "a flag from MTE2 to MTE3", "other", range(256)),
        ("bare", "a flag from MTE2 to V", "a", range(256)),
        ("two loads", "pl.system.bar_mte2()", "slot", range(256)),
        ("two stores", "pl.system.bar_mte3()", "y", range(256)),
        ("scalar read", "a flag from MTE2 to S", "a", range(12, 16)),
        ("scalar write", "a flag from S to V", "filled", range(520, 524)),
        ("flag set too early", "a flag from MTE2 to V", "a", range(256)),
        ("chain", "a flag from MTE2 to MTE3", "a", range(256)),
    ],
)
def test_a_missing_sync(case, fix, tile, span):
    (race,) = CORE.faulty(case)
    assert (race.kind, race.fix, race.tile) == ("race", f"add {fix} here", tile)
    assert race.byte_range == span


def test_a_loop_with_only_forward_flags():
    races = CORE.faulty("forward flags", 5)
    assert [(race.fix, race.iteration, race.count) for race in races] == [
        ("add a flag from V to MTE2 here", (1,), 4),
        ("add pl.system.bar_mte2() here", (1,), 4),
        ("add a flag from MTE3 to V here", (1,), 4),
    ]
    np.testing.assert_array_equal(CORE.y[:5], -CORE.x[:5])
    assert not CORE("forward flags", 1)


def test_a_sync_inside_a_loop_that_runs_zero_times():
    assert not CORE("sync in a loop", 1)
    assert [race.fix for race in CORE("sync in a loop", 0)] == ["add a flag from MTE2 to MTE3 here"]


def test_only_the_same_mutex_orders():
    assert not CORE("mutex", 3)
    assert [race.pipe for race in CORE("mutex", 4)] == ["V"]


def test_bytes_are_exact():
    assert not CORE("interleaved", 32)
    assert [race.byte_range for race in CORE("interleaved", 33)] == [range(1152, 1156)]
    assert not CORE("two stores", 1)


def test_a_gather_reads_only_what_its_indices_name():
    assert not CORE("gather", 31)
    assert [race.byte_range for race in CORE("gather", 33)] == [range(644, 648)]


@pytest.mark.parametrize(
    "case", ["aliases on one pipe", "unused tmp", "scalar read comes first", "ids follow views"]
)
def test_no_false_alarm(case):
    assert not CORE(case)


def test_two_arguments_may_be_one_buffer():
    assert not CORE("one buffer twice")
    assert [race.tile for race in CORE("one buffer twice", aliased=True)] == ["y"]


def test_a_long_range_is_one_finding():
    (race,) = CORE("large", shape=(256, 64))
    assert (race.byte_range, race.count) == (range(8192, 8192 + 65536), 1)


def test_one_overlap_among_many_narrow_tiles():
    width = 8 * 20_000
    (race,) = CORE.faulty("columns", 4004, shape=(8, width))
    start = (3 * width + 4004) * 4
    assert race.byte_range == range(start, start + 32)


def test_a_race_names_the_tiles_that_overlap():
    main = kernel(
        "x: T[[1, 64], F32]",
        """
        kind = pl.TileType([1, 64], F32)
        inputs = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
        apart = pl.make_tile_group(type=kind, addrs=512, mutex_ids=[2])
        outputs = pl.make_tile_group(type=kind, addrs=256, mutex_ids=[3])
        pl.load(inputs[1], x, [0, 0])
        pl.expands(apart[0], 0.0)
        pl.expands(outputs[0], 0.0)
        """,
        decorator="pl.jit(sanitizer=True)",
    )
    (race,) = findings_of(main[1], np.zeros((1, 64), np.float32))
    assert [(name, at.line) for name, at in race.overlapping] == [("inputs", 4), ("outputs", 6)]
    assert "note: 'outputs' is one of 2 that share those bytes" in str(race)
