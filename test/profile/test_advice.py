"""Each kind of advice names its line, and following it gains about what it has predicted."""

import runpy

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.runtime.profiling import advising
from support.kernels import block, kernel
from support.paths import EXAMPLES
from support.profiles import MATRICES, mapping, matrices, profiled, streaming

SHAPE = 2048, 2048
ONE_SLOT, ONE_MUTEX = ((0,), (1,)), ((0, 0), (1, 1))
LONG = "pl.exp(dst, src)\n" + "pl.exp(dst, dst)\n" * 7
"""Enough work that the memory system is not the bound."""


def check(before, after, kind, statement, words):
    """All advice is of one kind, it is gone after the cure, and the cure gains what it says."""
    assert {advice.kind for advice in before.advice} == {kind}
    first = before.advice[0]
    assert first.line.text.startswith(statement)
    assert words in first.message
    assert kind not in {advice.kind for advice in after.advice}
    gain = 1 - after.estimated_us / before.estimated_us
    assert gain > 0.1
    assert first.joint_gain == pytest.approx(gain, abs=0.04)
    assert f"{first.line}: saves" in str(before)


def run(function, blocks=64, shape=SHAPE):
    return profiled(function, blocks, *matrices(*shape))


@pytest.fixture(scope="module")
def tuned():
    return run(streaming(LONG))


@pytest.mark.parametrize("work", ["pl.exp(dst, src)", LONG], ids=["memory", "compute"])
def test_a_tuned_kernel_gets_none(work):
    launch = run(streaming(work))
    assert launch.advice == ()
    assert "Advice" not in str(launch)


def test_a_tuned_product_gets_none():
    matmul = runpy.run_path(EXAMPLES / "matmul.py")["matmul"]
    a, b = np.zeros((2, 1024, 1024), np.float16)
    assert profiled(matmul, 32, a, b, np.zeros((1024, 1024), np.float32)).advice == ()


@pytest.mark.parametrize(("ids", "words"), [(ONE_SLOT, "has one slot"), (ONE_MUTEX, "share mutex")])
def test_a_ring_that_does_not_overlap(tuned, ids, words):
    check(run(streaming(LONG, ids=ids)), tuned, "ring", ("inputs =", "outputs ="), words)


def test_a_ring_that_never_turns():
    stuck = streaming(f"{LONG}skipped = outputs.next()")
    assert "'outputs' uses only one of its slots" in run(stuck).advice[0].message


FLAGS = """
    kind, Pipe = pl.TileType(shape=[8, 512], dtype=F32), pl.PipeType
    ping = pl.make_tile(kind, addr=0)
    pong = pl.make_tile(kind, addr=0x8000)
    with pl.section_vector():
        for event in pl.range(2):
            pl.system.sync_src(set_pipe=Pipe.MTE3, wait_pipe=Pipe.MTE2, event_id=event)
        for k in pl.range(16):
            row, slot = (pl.get_block_idx() * 16 + k) * 8, k % SLOTS
            buffer = ping if slot == 0 else pong
            pl.system.sync_dst(set_pipe=Pipe.MTE3, wait_pipe=Pipe.MTE2, event_id=slot)
            pl.load(buffer, x, [row, 0])
            pl.system.sync_src(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=slot)
            pl.system.sync_dst(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=slot)
            for _ in pl.range(12):
                pl.exp(buffer, buffer)
            pl.system.sync_src(set_pipe=Pipe.V, wait_pipe=Pipe.MTE3, event_id=slot)
            pl.system.sync_dst(set_pipe=Pipe.V, wait_pipe=Pipe.MTE3, event_id=slot)
            pl.store(y, buffer, [row, 0])
            pl.system.sync_src(set_pipe=Pipe.MTE3, wait_pipe=Pipe.MTE2, event_id=slot)
"""


def test_one_tile_under_flags():
    one, two = (run(kernel(MATRICES, FLAGS, SLOTS=n), shape=(8192, 512)) for n in (1, 2))
    check(one, two, "ring", "ping =", "'ping' has one slot")


def test_two_tiles_under_one_flag():
    one_id = FLAGS.replace("event_id=slot", "event_id=0")
    one, two = (run(kernel(MATRICES, text, SLOTS=2), shape=(8192, 512)) for text in (one_id, FLAGS))
    check(one, two, "ring", "ping =", "share one mutex or flag")


def test_two_slots_under_a_flag_from_a_later_pipe():
    body = """
        kind, Pipe = pl.TileType([8, 512], F32), pl.PipeType
        inputs = pl.make_tile_group(type=kind, addrs=0, depth=2)
        outputs = pl.make_tile_group(type=kind, addrs=0x8000, depth=2)
        with pl.section_vector():
            for k in pl.range(16):
                row, src, dst = (pl.get_block_idx() * 16 + k) * 8, inputs.next(), outputs.next()
                if k >= IDS:
                    pl.system.sync_dst(set_pipe=Pipe.MTE3, wait_pipe=Pipe.MTE2, event_id=k % IDS)
                pl.load(src, x, [row, 0])
                pl.system.sync_src(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=0)
                pl.system.sync_dst(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=0)
                for _ in pl.range(12):
                    pl.exp(dst, src)
                pl.system.sync_src(set_pipe=Pipe.V, wait_pipe=Pipe.MTE3, event_id=0)
                pl.system.sync_dst(set_pipe=Pipe.V, wait_pipe=Pipe.MTE3, event_id=0)
                pl.store(y, dst, [row, 0])
                pl.system.sync_src(set_pipe=Pipe.MTE3, wait_pipe=Pipe.MTE2, event_id=k % IDS)
    """
    one, two = (run(kernel(MATRICES, body, IDS=ids), shape=(8192, 512)) for ids in (1, 2))
    check(one, two, "ring", "inputs =", "share one mutex or flag")


def test_two_slots_under_one_explicit_mutex():
    body = """
        ring = pl.make_tile_group(type=pl.TileType([8, 512], F32), addrs=0, depth=2)
        with pl.section_vector():
            for k in pl.range(16):
                row, buffer = (pl.get_block_idx() * 16 + k) * 8, ring.next()
                pl.system.mutex_lock(pipe=Pipe.MTE2, mutex_id=k % IDS)
                pl.load(buffer, x, [row, 0])
                pl.system.mutex_unlock(pipe=Pipe.MTE2, mutex_id=k % IDS)
                pl.system.mutex_lock(pipe=Pipe.V, mutex_id=k % IDS)
                for _ in pl.range(8):
                    pl.exp(buffer, buffer)
                pl.system.mutex_unlock(pipe=Pipe.V, mutex_id=k % IDS)
    """
    one, two = (
        run(kernel(MATRICES, body, IDS=ids, Pipe=pl.PipeType), shape=(8192, 512)) for ids in (1, 2)
    )
    check(one, two, "ring", "ring =", "share one mutex or flag")


def test_rings_that_load_one_tensor_or_a_workspace():
    def gated(slots):
        body = f"""
            kind = pl.TileType([8, 512], F32)
            gates = pl.make_tile_group(type=kind, addrs=0, mutex_ids={[0, 1][:slots]})
            ups = pl.make_tile_group(type=kind, addrs=0x8000, mutex_ids={[2, 3][:slots]})
            outs = pl.make_tile_group(type=kind, addrs=0x10000, mutex_ids=[4, 5])
            with pl.section_vector():
                for row in pl.range(pl.get_block_idx() * 8, x.shape[0], 512):
                    pl.store(x, outs.next(), [row, 0])
                pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
                for row in pl.range(pl.get_block_idx() * 8, x.shape[0], 512):
                    gate, up, out = gates.next(), ups.next(), outs.next()
                    pl.load(gate, x, [row, 0])
                    pl.load(up, x, [row, 512])
                    for _ in pl.range(12):
                        pl.mul(out, gate, up)
                    pl.store(y, out, [row, 0])
        """
        return run(kernel(MATRICES, body), shape=(8192, 1024))

    check(gated(1), gated(2), "ring", ("gates =", "ups ="), "has one slot")


def test_a_full_acc_is_told_of_phases():
    def product(ids, phase):
        body = f"""
            left = tile([256, 64], F16, Space.Left)
            right = tile([64, 256], F16, Space.Right)
            acc = pl.make_tile_group(type=pl.TileType([256, 256], F32, Space.Acc), addrs=0, {ids})
            with pl.section_cube():
                for row in pl.range(0, x.shape[0], 256):
                    total = acc.next()
                    pl.matmul(total, left, right, phase=pl.AccPhase.{phase})
                    pl.store(y, total, [row, 0], phase=pl.STPhase.{phase})
        """
        return run(kernel(MATRICES, body), 32, (4096, 256))

    before = product("mutex_ids=[0]", "Unspecified")
    check(before, product("depth=1", "Final"), "ring", "acc =", "phase=")


def test_a_needless_barrier(tuned):
    check(run(streaming(f"{LONG}pl.system.bar_all()")), tuned, "barrier", "pl.system", "needless")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pl.store(y, src, [row, column])", "pl.load(dst, y, [row, column])"),
        ("pl.load(src, y, [row, column])", "pl.exp(dst, dst)"),
        ("pl.store(x, src, [row, column])", "pl.add(dst, dst, pl.getval(x, row * 2048))"),
        ("pl.exp(dst, src)", "count = count + pl.get_spr()"),
        (
            "pl.exp(dst, src)",
            "pl.exp(dst, dst)\npl.system.set_cross_core(pipe=pl.PipeType.V, event_id=0)",
        ),
    ],
    ids=["load after store", "store after load", "scalar read", "special register", "event"],
)
def test_a_barrier_that_orders_more_than_tiles_is_not_called_needless(before, after):
    work = block(before, "pl.system.bar_all()", after, LONG.replace("src", "dst"))
    assert "needless" not in str(run(streaming(work)))


def test_barriers_that_are_the_only_syncs_are_not_called_needless():
    body = """
        src = tile([8, 512], F32)
        with pl.section_vector():
            for row in pl.range(pl.get_block_idx() * 8, x.shape[0], 512):
                pl.load(src, x, [row, 0])
                pl.system.bar_all()
                for _ in pl.range(12):
                    pl.exp(src, src)
                pl.system.bar_all()
                pl.store(y, src, [row, 0])
                pl.system.bar_all()
    """
    launch = run(kernel(MATRICES, body), shape=(8192, 512))
    assert {advice.kind for advice in launch.advice} == {"barrier", "ring"}
    assert "needless" not in str(launch)


def test_idle_cores(tuned):
    check(run(streaming(LONG), 16), tuned, "cores", "def main", "16 of the chip's 64")


@pytest.mark.parametrize("waits", [False, True])
def test_uneven_cores(waits):
    def uneven(trips):
        work = f"pl.exp(dst, src)\nfor _ in pl.range({trips}):\n    pl.exp(dst, dst)\n"
        barrier = "pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)"
        return streaming(work + f"if k + blocks >= count:\n    {barrier}" * waits)

    check(run(uneven("40 if block < 16 else 8")), run(uneven(16)), "cores", "def main", "uneven")


def test_one_tile_of_work_cannot_be_spread():
    assert run(streaming(), 1, (8, 512)).advice == ()


def test_the_pieces_of_work_are_counted_over_all_stores_to_a_tensor():
    attention = runpy.run_path(EXAMPLES / "pipelined_attention.py")["attention"]
    q, out = np.zeros((2, 256, 64), np.float16), np.zeros((2, 256, 64), np.float32)
    few, enough = (str(profiled(attention, n, q, q, q, out).advice[0].message) for n in (3, 8))
    assert few.endswith("spread the work over 8 blocks")
    assert "cut smaller ones or split the reduction" in enough


def test_small_tiles():
    check(run(streaming(shape=(1, 256))), run(streaming()), "rows", "pl.load", "only 1,024 bytes")


def test_short_rows():
    short, long = run(streaming(shape=(256, 16))), run(streaming())
    check(short, long, "rows", "pl.", "short rows, of 64 bytes")


def test_misaligned_rows():
    function = streaming(shape=(64, 64))
    # In L2, where the lines that two tiles share cost as much as the others.
    odd, even = (profiled(function, 64, *matrices(4096, n), warm=True) for n in (2049, 2048))
    check(odd, even, "rows", "pl.", "misaligned")


def test_bank_conflicts():
    def strided(stride):
        store = "vf.store_align(dst, x, every, {}, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)"
        return mapping("x = vf.load_align(src, at)\n" + f"{store.format(stride)}\n" * 4)

    check(run(strided(16)), run(strided(17)), "banks", "vf.store_align", "bank conflicts")


def test_bank_conflicts_of_a_gather():
    def gather(step):
        indices = f"index = vf.muls(vf.arange(0, dtype=U32), {step}, every)"
        trip = "x = vf.gather(src, index, every)\nvf.store_align(dst + at, x, every)"
        return mapping(trip, before=indices)

    check(run(gather(128)), run(gather(1)), "banks", "x = vf.gather", "bank conflicts")


def test_spills():
    def summing(*groups):
        trip = "total = vf.load_align(src, at)\n"
        for size in groups:
            trip += "".join(f"r{k} = vf.load_align(src, at)\n" for k in range(size))
            trip += "".join(f"total = vf.max(total, r{k}, every)\n" for k in range(size))
        return run(mapping(trip + "vf.store_align(dst + at, total, every)"))

    before, after = summing(36), summing(18, 18)
    assert [(each.registers, each.spills) for each in before.counts.pressure] == [(37, True)]
    assert "spills" not in str(after)
    check(before, after, "spills", ("r35", "total"), "37 registers of 32")


def test_a_count_through_min_on_each_trip():
    def masked(count):
        trip = f"tail = vf.update_mask({count}, dtype=F32)\nx = vf.load_align(src, at)\n"
        return run(mapping(trip + "vf.store_align(dst + at, x, tail)", step=32))

    slow = masked("pl.min(64, 4096 - at)")
    check(slow, masked("4096 - at"), "count", "tail =", "pl.min")
    inner = [cost for cost in slow.estimate.costs if cost.within]
    assert inner[0].line == slow.advice[0].line


def test_a_long_chain():
    def chained(ways):
        trip = "".join(f"x{k} = vf.load_align(src, at + {64 * k})\n" for k in range(ways))
        trip += "".join(f"x{k} = vf.muls(x{k}, 0.5, every)\n" for k in range(ways)) * 64
        trip += "".join(f"vf.store_align(dst + at + {64 * k}, x{k}, every)\n" for k in range(ways))
        return run(mapping(trip, step=64 * ways))

    check(chained(1), chained(4), "chain", "for at", "interleave 4")


def test_a_large_launch_is_advised_from_a_sample(monkeypatch):
    function = streaming(f"{LONG}pl.system.bar_all()", shape=(1, 512))
    (whole,) = (a for a in run(function, shape=(16384, 512)).advice if a.kind == "barrier")
    monkeypatch.setattr(advising, "_SAMPLE_NODES", 60_000)
    (sampled,) = (a for a in run(function, shape=(16384, 512)).advice if a.kind == "barrier")
    assert sampled.message == whole.message
    assert sampled.gain != whole.gain
    assert sampled.gain == pytest.approx(whole.gain, abs=0.05)
