"""The profiler on kernels with published times. `benchmarks/profiler.py` adds the slow ones."""

import runpy
from types import SimpleNamespace

import pytest

from support.paths import ROOT

calibration = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/workloads/calibration.py")))
CASES = [case for case in (*calibration.ON_V, *calibration.LAUNCHES) if not case.is_slow]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_estimate_is_close_to_that_of_the_prototype(case):
    assert calibration.estimate(case) == pytest.approx(case.model, rel=0.05)
