"""Explanations against changed inputs. `python test/fuzz explain` runs any range of seeds."""

from collections import Counter

import pytest

from fuzz.explanations import check
from pypto_mlir.runtime.debug.recorded.rules import registers

SEEDS = {"vf": range(8), "kernels": [1, 4, 14], "cube": range(2), "simt": [0, 1, 18, 22]}


@pytest.mark.parametrize("kind", SEEDS)
def test_every_input_that_moves_an_output_is_in_its_explanation(kind):
    counts = sum((check(kind, seed) for seed in SEEDS[kind]), Counter())
    assert counts["changes"] >= 6 * len(SEEDS[kind])
    assert counts["strict"] >= 0.75 * counts["changes"]
    assert counts["with no excuse"] >= 0.5 * counts["changes"]
    assert counts["outputs held still"] >= 2 * len(SEEDS[kind])


def test_a_rule_that_takes_the_wrong_lane_is_noticed(monkeypatch):
    lanes = registers._lanes
    monkeypatch.setattr(registers, "_lanes", lambda e, v, at, *rest: lanes(e, v, at ^ 1, *rest))
    with pytest.raises(AssertionError, match=r"moved it|moves this"):
        [check("vf", seed) for seed in SEEDS["vf"]]
