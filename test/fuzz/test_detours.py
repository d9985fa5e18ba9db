"""Stock passes, stored IR and false marks change nothing. `--detour` runs any range of seeds."""

import pytest

from fuzz import aliasing_kernels, vf_programs
from fuzz.detours import DETOURS

SEEDS = [(detour, seed) for seed, detour in enumerate(DETOURS)]


@pytest.mark.parametrize(("detour", "seed"), SEEDS)
def test_random_kernels(detour, seed):
    # Few kernels have an op that a wrong effect would let a stock pass merge or hoist.
    count = aliasing_kernels.BATCH if detour == "stock" else 7
    finished = aliasing_kernels.check(seed, count, detour=detour)
    assert finished > 0.4, "too many runs end in a fault"


@pytest.mark.parametrize(("detour", "seed"), SEEDS)
def test_random_vector_functions(detour, seed):
    first = seed * vf_programs.PROGRAMS_PER_KERNEL
    reports = vf_programs.failures(range(first, first + 6), detour)
    assert not reports, "\n".join(reports)
