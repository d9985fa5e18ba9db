"""The first tier against the optimised code, on random programs. `pytest --first-tier` has more."""

import pytest

from fuzz import vf_programs
from pypto_mlir import Pipeline
from pypto_mlir.runtime.cache import linker
from pypto_mlir.runtime.cache.entries import Baseline
from pypto_mlir.runtime.launch.executable import Executable


class Unoptimised(Executable):
    ALLOWS_BASELINE = Baseline.ALL


@pytest.mark.parametrize("group", [1, 3])
def test_random_vector_functions_have_the_same_bits(group, tmp_path, monkeypatch):
    def compiled(kernel, pipeline):
        module, op, _ = kernel.definition.translate()
        return Executable(module, op, pipeline) if pipeline else Unoptimised(module, op)

    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(linker, "_units", {})
    monkeypatch.setattr(linker, "_providers", {})
    # The fuzzer compares every bit of the first with that which it knows by the second name.
    pipelines = {"the first tier": None, "no optimisation": Pipeline.host()}
    monkeypatch.setattr(vf_programs, "_pipelines", lambda *_: pipelines)
    monkeypatch.setattr(vf_programs, "_compiled", compiled)
    first = group * vf_programs.PROGRAMS_PER_KERNEL
    reports = vf_programs.failures(range(first, first + vf_programs.PROGRAMS_PER_KERNEL))
    assert not reports, "\n".join(reports)
