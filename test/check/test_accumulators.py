"""Masks that zero the lanes of a loop-carried accumulator before a reduction reads them."""

from functools import cached_property

import pytest

from pypto_mlir import Pipeline
from pypto_mlir.runtime.launch.executable import Executable
from support.checked_cases import findings_of, lines_of
from support.kernels import block, kernel, suite, switch
from support.vector_programs import vector_function

REDUCE = "result = vf.reduce_max(acc, everything)"
HEAD = "x, tail = vf.load_align(t, at), vf.update_mask({})"
PEAK = "acc = vf.max(acc, x, tail)"


def loop(*steps, stop="n"):
    """A walk through `n` elements, in which `tail` has those of each trip."""
    return suite(f"for at in pl.range(0, {stop}, 64)", HEAD.format(f"{stop} - at"), *steps)


WHOLE = loop("acc = vf.max(acc, x, everything)", stop="n // 64 * 64")
LAST = "x, tail = vf.load_align(t, n // 64 * 64), vf.update_mask(n % 64)"
MISTAKES = {
    PEAK: loop(PEAK),
    "acc = vf.add(acc, x, tail)": loop("acc = vf.add(acc, x, tail)"),
    "acc = vf.mul_add_dst(x, x, tail)": loop("acc = vf.mul_add_dst(x, x, tail)"),
    "scaled = vf.muls(acc, 0.5, tail)": loop(
        "scaled = vf.muls(acc, 0.5, tail)", "acc = vf.add(scaled, x, tail)"
    ),
    "acc = vf.min(acc, x, tail)": loop(suite("if m == 0", "acc = vf.min(acc, x, tail)"))
    + "acc = vf.abs(acc, everything)",
    "acc = vf.mul(acc, x, tail)": suite(
        "for row in pl.range(2)", loop("acc = vf.mul(acc, x, tail)")
    ),
    "acc = vf.max(x, acc, tail)": WHOLE
    + suite("if n % 64 > 0", LAST, "acc = vf.max(x, acc, tail)"),
    "other = vf.add(other, x, tail)": block(
        loop("acc = vf.add(acc, x, everything)", "other = vf.add(other, x, tail)"),
        "acc = vf.add(acc, other, everything)",
    ),
}
"""By the line to blame."""
HARMLESS = {
    "select": loop("new = vf.max(acc, x, tail)", "acc = vf.select(new, acc, tail)"),
    "merging": loop("acc = vf.max(acc, x, tail, mode=pl.MergeMode.MERGING)"),
    "move": loop("new = vf.add(acc, x, tail)", "acc = vf.move(new, tail)"),
    "masked data": loop("x = vf.mul(x, x, tail)", "acc = vf.add(acc, x, everything)"),
    "running mean": loop("step = vf.sub(x, acc, tail)", "acc = vf.add(acc, step, everything)"),
    "joined again": loop("new = vf.max(acc, x, tail)", "acc = vf.max(acc, new, everything)"),
    "same mask": loop(
        "few = vf.update_mask(n % 64)",
        suite("if at != 64", "new = vf.add(acc, x, everything)", "acc = vf.muls(new, 0.5, few)"),
    ),
    "restarted": suite(
        "for row in pl.range(2)",
        "acc = vf.full(0.0)",
        loop("acc = vf.add(acc, x, tail)", stop="(64 - row * 28)"),
    ),
    "garbage dropped": WHOLE + block(LAST, "acc = vf.mul(acc, x, tail)"),
    "select in a tail step": WHOLE
    + block(LAST, "new = vf.max(acc, x, tail)", "acc = vf.select(new, acc, tail)"),
}
HALVES = block(
    "low = vf.full(0.0, dtype=F16)",
    suite(
        "for at in pl.range(0, n, 128)",
        "low = vf.add(low, vf.load_align(t, dtype=F16), vf.update_mask(n - at, F16))",
    ),
)
OTHERS = {
    "first lanes": loop(PEAK) + "result = vf.reduce_max(acc, vf.update_mask(m))\nacc = other",
    "peeled": "acc = vf.load_align(t)\n"
    + suite("for at in pl.range(64, n, 64)", HEAD.format("n - at"), PEAK),
    "peeled rows": "acc = vf.load_align(t)\n"
    + suite("for at in pl.range(64, 256, 64)", HEAD.format("n"), PEAK),
    "lowest": "acc = vf.full(-1e30)\n" + loop(PEAK),
    "positive": "acc = vf.full(1e-12)\n" + loop(PEAK),
    "stored": loop(PEAK) + "vf.store_align(reduced, acc, vf.update_mask(m))\nacc = other",
    "only stored": loop(PEAK) + "vf.store_align(kept, acc, everything)\nacc = other",
    "woven": loop(PEAK) + "acc, _ = vf.de_interleave(acc, acc)",
    "widened": block(HALVES, "acc = vf.astype(low, everything, dtype=F32)"),
    "halves": block(HALVES, "total = vf.reduce_sum(low, everything)"),
}


class Cases:
    texts = MISTAKES | HARMLESS | OTHERS

    @cached_property
    def executable(self):
        cases = (
            block("acc, other = vf.full(0.0), vf.full(0.0)", text, REDUCE)
            for text in self.texts.values()
        )
        function = vector_function("body(t, reduced, kept, case, n, m)", switch(cases))
        body = """
            t, reduced = tile([1, 512], F32), tile([1, 64], F32, addr=2048)
            body(t, reduced, tile([1, 64], F32, addr=4096), case, n, m)
            pl.sum(t, reduced, t)
        """
        main = kernel("case: I64, n: I64, m: I64", body, function)
        module, op, _ = main.definition.translate()
        return Executable(module, op, Pipeline.host(checks=("quirks",)))

    def __call__(self, case, n, m=0):
        return findings_of(self.executable.launch, (list(self.texts).index(case), n, m))


CASES = Cases()


@pytest.mark.parametrize("line", MISTAKES)
def test_a_tail_zeroes_what_earlier_trips_have_gathered(line):
    (finding,) = CASES(line, 164)
    assert (finding.kind, finding.severity, finding.lanes) == ("quirk", "warning", range(36, 64))
    assert lines_of(finding) == [line, REDUCE]
    assert not CASES(line, 192)
    assert not CASES(line, 36)


@pytest.mark.parametrize("case", HARMLESS)
def test_lanes_that_are_kept_or_never_held_anything(case):
    assert not CASES(case, 228)


def test_the_reduction_may_leave_the_lanes_out():
    assert not CASES("first lanes", 100, 36)
    assert [finding.lanes for finding in CASES("first lanes", 100, 37)] == [range(36, 37)]


def test_lanes_of_16_bits():
    assert [finding.lanes for finding in CASES("halves", 228)] == [range(100, 128)]


@pytest.mark.parametrize(
    ("case", "n", "m", "lanes"),
    [
        ("peeled", 100, 0, range(36, 64)),
        ("peeled rows", 36, 0, None),
        ("lowest", 36, 0, range(36, 64)),
        ("positive", 36, 0, None),
        ("stored", 100, 40, range(36, 40)),
        ("stored", 100, 36, None),
        ("only stored", 100, 0, None),
        ("woven", 100, 0, range(36, 64)),
        ("widened", 228, 0, range(100, 128)),
    ],
)
def test_where_the_values_come_from_and_how_they_reach_a_reduction(case, n, m, lanes):
    assert [finding.lanes for finding in CASES(case, n, m)] == ([lanes] if lanes else [])
