"""Random SIMT programs against the model. `python test/fuzz simt` runs any range of seeds."""

import textwrap

import numpy as np
import pytest

from fuzz.simt_expressions import RULES
from fuzz.simt_programs import FORMS, WAYS, Program, compare, failure
from reference.simt import threads
from reference.simt.thread_values import InvalidProgram

SEEDS = (*range(70), 92, 120, 134, 308)
"""The last few have what the others lack."""
FEATURES = {
    *(*RULES, *FORMS, *WAYS),
    *("1-D block", "2-D block", "3-D block", "partial warp"),
    *("several blocks", "more blocks than cores"),
    *("guarded division", "guarded shift", "guarded lookup", "guarded load"),
    *("run-time control", "run-time width", "chosen container"),
    *("counter after its loop", "barrier in a helper"),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed):
    report = failure(seed)
    assert not report, report


def test_the_seeds_have_every_feature_and_run_every_collective():
    programs = [Program(seed) for seed in SEEDS]
    assert set().union(*(program.features for program in programs)) == FEATURES
    assert set().union(*(program.expected()[1] for program in programs)) == set(threads.COLLECTIVES)


def test_the_order_of_warps_does_not_show():
    for program in map(Program, SEEDS):
        compare(program.expected(backwards=True)[0], program.expected()[0])


@pytest.mark.parametrize(("found", "wanted"), [(-0.0, 0.0), (np.nan, 1.0), (1.0, np.nan)])
def test_a_wrong_float_is_noticed(found, wanted):
    with pytest.raises(AssertionError, match=r"out\[1\]"):
        compare({"out": np.float32([-np.nan, found])}, {"out": np.float32([np.nan, wanted])})


def run_model(body, count):
    out = np.zeros((4, count), np.int64)
    source = "def entry(out):\n    lane = simt.lane_id()\n"
    source += textwrap.indent(textwrap.dedent(body), "    ")
    threads.run(source, "entry", (1, 1, 1), (count, 1, 1), [out])
    return out.tolist()


def test_the_model_keeps_lanes_in_one_trip_and_joins_them_after_the_loop():
    body = """
        for i in pl.range(3):
            if lane == i:
                continue
            if lane == 3 and i == 1:
                break
            if lane == 0 and i == 2:
                return
            out[i, lane] = simt.warp_active_mask()
        out[3, lane] = simt.warp_active_mask()
    """
    assert run_model(body, 4) == [
        [0, 0b1110, 0b1110, 0b1110],
        [0b0101, 0, 0b0101, 0],
        [0, 0b0010, 0, 0],
        [0, 0b1110, 0b1110, 0b1110],
    ]


@pytest.mark.parametrize(
    "body", ["if lane < 2: simt.syncthreads()", "out[0, lane - 1] = 0", "x = 1 // lane"]
)
def test_the_model_refuses_an_invalid_program(body):
    with pytest.raises(InvalidProgram):
        run_model(body, 4)
