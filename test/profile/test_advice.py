"""Each kind of advice names its line, and following it gains about what it has predicted."""

import runpy

import numpy as np
import pytest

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


def test_a_needless_barrier(tuned):
    check(run(streaming(f"{LONG}pl.system.bar_all()")), tuned, "barrier", "pl.system", "needless")


def test_a_barrier_between_a_store_and_its_load_is_not_called_needless():
    round_trip = block(
        "pl.store(y, src, [row, column])",
        "pl.system.bar_all()",
        "pl.load(dst, y, [row, column])",
        LONG.replace("src", "dst"),
    )
    assert "needless" not in str(run(streaming(round_trip)))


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


def test_uneven_cores():
    def uneven(trips):
        return streaming(f"pl.exp(dst, src)\nfor _ in pl.range({trips}):\n    pl.exp(dst, dst)")

    check(run(uneven("40 if block < 16 else 8")), run(uneven(16)), "cores", "def main", "uneven")


def test_one_tile_of_work_cannot_be_spread():
    assert run(streaming(), 1, (8, 512)).advice == ()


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
