"""What the estimate says besides its total, against timelines worked out by hand."""

import numpy as np
import pytest

from support.kernels import kernel, load
from support.paths import EXAMPLES
from support.profiles import MATRICES, mapping, matrices, profiled, streaming

MOVE = 16384 / 85
EXP = 30 + 64 * 2
TRIP = MOVE + 570 + 10 + EXP + 10
"""With one slot: the load, its latency, a mutex, the op, and the mutex again."""


@pytest.fixture(scope="module")
def one_slot():
    return profiled(streaming(ids=((0,), (1,))), 1, *matrices(24, 512))


def test_the_time_and_the_pipes(one_slot):
    estimate, cycles = one_slot.estimate, 12 + 3 * TRIP + MOVE + 280
    assert estimate.cycles == pytest.approx(cycles)
    assert one_slot.estimated_us == pytest.approx(1.7 + cycles / 1650)
    assert {name: busy.cycles for name, busy in estimate.busy.items()} == pytest.approx(
        {
            "vector S": 9 * 12,
            "vector V": 3 * EXP,
            "vector MTE2": 3 * MOVE,
            "vector MTE3": 3 * MOVE,
            "GM": 3 * 16384 * (1 / 980 + 1 / 3200),
        }
    )
    assert (estimate.bound, estimate.guessed, estimate.untimed) == ("GM latency", 0, ())


def test_the_critical_path_by_cause_and_by_line(one_slot):
    assert one_slot.estimate.causes == pytest.approx(
        {
            "GM latency": 3 * 570 + 280,
            "pipe MTE2": 3 * MOVE,
            "pipe V": 3 * EXP,
            "pipe MTE3": MOVE,
            "syncs": 60,
            "issuing ops": 12,
        }
    )
    assert {cost.line.text[:7]: cost.critical for cost in one_slot.estimate.costs} == pytest.approx(
        {"pl.load": 12 + 3 * (MOVE + 570) + 20, "pl.exp(": 3 * EXP + 30, "pl.stor": MOVE + 290}
    )


def test_each_stall_names_its_wait(one_slot):
    stalls = {
        (stall.pipe, stall.wait, stall.awaited.text[:7], stall.times): stall.cycles
        for stall in one_slot.estimate.stalls
    }
    assert stalls == pytest.approx(
        {
            ("V", "mutex 0", "pl.load", 3): 12 + 3 * (MOVE + 580),
            ("MTE2", "mutex 0", "pl.exp(", 2): 2 * (EXP + 10),
            ("MTE3", "mutex 1", "pl.exp(", 1): EXP + 10,
        }
    )


def test_the_timeline_has_each_op_and_its_syncs(one_slot):
    spans, arrows = one_slot.timeline.spans, one_slot.timeline.arrows
    assert [span.op for span in spans] == ["pl.load", "pl.exp", "pl.store"] * 3
    assert spans[3][5:8] == pytest.approx((12 + TRIP, 12 + TRIP + MOVE, 12 + TRIP + MOVE + 570))
    assert (spans[0].detail, one_slot.timeline.sample) == ("16,384 bytes, GM to Vec", "")
    assert [span.is_critical for span in spans] == [True, True, False] * 2 + [True] * 3
    into_second_op = [(a.source, a.wait, a.is_binding) for a in arrows if a.target == 4]
    assert into_second_op == [(3, "mutex 0", True), (2, "mutex 1", False)]


def test_a_large_timeline_is_a_sample_and_says_so():
    timeline = profiled(streaming(shape=(1, 64)), 8, *matrices(40000, 64)).timeline
    assert (len(timeline.spans), len(timeline.cores) < 8) == (12_000, True)
    assert any(span.is_critical for span in timeline.spans)
    assert " of the 8 cores" in timeline.sample
    assert "the first 12,000 of their" in timeline.sample


def test_the_share_that_rests_on_guesses():
    function, arrays = streaming("pl.transpose(dst, src)", shape=(64, 64)), matrices(64, 64)
    estimate = profiled(function, 1, *arrays).estimate
    assert estimate.guessed * estimate.cycles == pytest.approx(64 * 8)
    known = profiled(function, 1, *arrays, figures={"tile.irregular": 3}).estimate
    assert (known.guessed, known.chip) == (0, "950PR with changed figures")
    assert estimate.cycles - known.cycles == pytest.approx(64 * 5)


def test_the_lines_of_a_vector_function_share_its_call():
    trip = "x = vf.load_align(src, at)\nx = vf.exp(x, every)\nvf.store_align(dst + at, x, every)"
    costs = profiled(mapping(trip), 1, *matrices(8, 512)).estimate.costs
    (call,) = (cost for cost in costs if cost.line.text == "work(src, dst)")
    inner = {cost.line.text[:10]: cost.cycles for cost in costs if cost.within == call.line}
    assert sum(inner.values()) == pytest.approx(call.cycles)
    assert inner["x = vf.exp"] == pytest.approx(4 * inner["x = vf.loa"])


def test_the_chips():
    function, arrays = streaming(), matrices(4096, 2048)
    large, small, fast = (
        profiled(function, 64, *arrays, chip=chip).estimate
        for chip in ("950PR", "950PR-small", "950DT")
    )
    size = arrays[0].nbytes
    assert large.busy["GM"].cycles == pytest.approx(size / 980 + size / 3200)
    assert fast.busy["GM"].cycles == pytest.approx(size / 1930 + size / 3200)
    assert (large.bound, large.notes) == ("GM bandwidth", ())
    assert "runs 56 of the 64 blocks at once" in small.notes[0]
    warm = profiled(function, 64, *arrays, warm=True).estimate
    assert warm.busy["GM"].cycles == pytest.approx(2 * size / 3200)


def test_blocks_that_wait_for_each_other_need_room():
    body = "with pl.section_vector():\n    pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)"
    estimate = profiled(kernel(MATRICES, body), 64, *matrices(1, 1), chip="950PR-small").estimate
    assert "would hang" in estimate.notes[0]
    assert (estimate.cycles, estimate.guessed) == (1000, 1)
    assert [(each.wait, each.times, each.cycles) for each in estimate.stalls] == [
        ("sync_all", 1, 1000)
    ]


def test_an_array_is_aligned_wherever_the_host_has_put_it():
    function, memory = streaming(shape=(1, 64)), np.zeros(64 * 70, np.float32)
    times = {
        profiled(function, 1, memory[k : k + 4096].reshape(64, 64), matrices(64, 64)[1]).estimate
        .busy["GM"].cycles
        for k in (0, 5, 16)
    }  # fmt: skip
    assert len(times) == 1


def test_a_view_of_a_torch_tensor_keeps_its_offset():
    torch = pytest.importorskip("torch")
    function, memory, y = streaming(shape=(1, 64)), torch.zeros(64 * 70), torch.zeros(64, 64)
    aligned, odd = (
        profiled(function, 1, memory[k : k + 4096].view(64, 64), y).estimate.busy["GM"].cycles
        for k in (32, 16)
    )
    assert odd - aligned == pytest.approx(128 / 980 + 63 * 128 / 3200)


def test_the_stages_of_a_pipeline_overlap_as_on_the_device():
    source = (EXAMPLES / "pipelined_attention.py").read_text()
    assert "preload=PRELOAD" in source
    q, out = np.zeros((1, 512, 64), np.float16), np.zeros((1, 512, 64), np.float32)
    overlapped, serial = (
        profiled(load(text).attention, 1, q, q, q, out)
        for text in (source, source.replace("preload=PRELOAD", "preload=0"))
    )
    assert overlapped.counts.by("path", "bytes") == serial.counts.by("path", "bytes")
    assert overlapped.compare(serial).faster == "first"
    assert "a stage on another core" in {stall.wait for stall in serial.estimate.stalls}
    assert sum(serial.estimate.causes.values()) == pytest.approx(serial.estimate.cycles)
