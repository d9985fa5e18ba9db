"""Support code that does not depend on the kernel is compiled once, for all kernels."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.environment import Checking
from pypto_mlir.lowering.backend import objects
from pypto_mlir.runtime.cache import linker, native_code
from pypto_mlir.runtime.cache.entries import Baseline
from pypto_mlir.runtime.launch.executable import Executable
from pypto_mlir.runtime.launch.repeats import WARM_UP_LAUNCHES

SCRIPT = """
import json, re, sys
import numpy as np
import pypto_pro.language as pl
from pypto_mlir import KernelError
from pypto_mlir.lowering.backend import objects

defined, compile_ = [], objects.compile_text

def noting(text, effort):
    defined.extend(re.findall(r'sym_name="([^"]+)".*\\n\\^entry', text.decode()))
    return compile_(text, effort)

objects.compile_text = noting

def racy(factor):
    @pl.jit(sanitizer=True)
    def kernel(x: pl.Tensor[[1, 64], pl.DT_FP32], y: pl.Tensor[[1, 64], pl.DT_FP32]):
        type_ = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
        tile = pl.make_tile(type_, addr=0)
        with pl.section_vector():
            pl.load(tile, x, [0, 0])
            pl.mul(tile, tile, factor)
            pl.system.bar_all()
            pl.store(y, tile, [0, 0])
    return kernel

launches = []
for factor in sys.argv[1:]:
    defined.clear()
    try:
        racy(float(factor))(np.ones((1, 64), np.float32), y := np.zeros((1, 64), np.float32))
    except KernelError as error:
        launches.append([y[0, 0].item(), error.findings[0].kind, str(error), list(defined)])
print(json.dumps(launches))
"""


@pytest.fixture
def run(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)

    def launch(*factors, folder=tmp_path / "cache"):
        """The functions that each launch has compiled, in a new process."""
        environment = os.environ | {"PYPTO_CACHE_DIR": str(folder)}
        command = [sys.executable, script, *map(str, factors)]
        launches = json.loads(subprocess.check_output(command, env=environment))
        assert [launch[:2] for launch in launches] == [[factor, "race"] for factor in factors]
        assert "pl.mul(tile, tile, factor)" in launches[0][2]
        return [set(launch[3]) for launch in launches]

    return launch


def shared(functions):
    """Three of the shared functions: those of a fault, of a finding, and of the product."""
    parts = ("context.fault", "findings.record", "pypto.loop.pl.mul")
    return [part for part in parts if any(part in name for name in functions)]


def test_a_second_kernel_compiles_only_its_own_code(run, tmp_path):
    first, second = run(2, 3)
    assert len(shared(first)) == 3
    assert not shared(second)
    assert "pypto.kernel.kernel" in second
    assert run(3, 4) == [set(), second]

    # A kernel whose support code has been evicted is compiled again, and then found again.
    for entry in (tmp_path / "cache").glob("*.support"):
        if b"result_types" in entry.read_bytes():
            entry.unlink()
    assert run(3) == [first]
    assert run(3) == [set()]


def test_without_a_folder_one_process_still_shares(run):
    first, second = run(2, 3, folder=os.devnull)
    assert shared(first)
    assert not shared(second)


@pl.jit
def unordered(x: pl.Tensor[[1, 64], pl.DT_FP32], y: pl.Tensor[[1, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addr=0)
    pl.load(tile, x, [0, 0])
    pl.store(y, tile, [0, 0])


def test_the_baseline_checker_finds_the_same_and_is_optimised_once(tmp_path, monkeypatch):
    efforts, compile_, kernel_code = [], objects.compile_text, native_code.kernel_code

    def noting(text, effort):
        efforts.append(effort)
        return compile_(text, effort)

    def start_afresh(allowed):
        """Whether a new process would run a baseline, and what it would find."""
        efforts.clear()
        monkeypatch.setattr(linker, "_units", {})
        monkeypatch.setattr(linker, "_providers", {})
        monkeypatch.setattr(
            native_code, "kernel_code", lambda *given: kernel_code(*given[:4], allowed)
        )
        executable = Executable(*unordered.definition.translate()[:2], checking=Checking.DEFAULT)
        with pytest.raises(KernelError, match=r"\[race\]") as caught:
            executable.launch(list(np.ones((2, 1, 64), np.float32)))
        return bool(executable._code.image.baseline), str(caught.value)

    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(objects, "compile_text", noting)
    is_baseline, found = start_afresh(Baseline.CHECKER)
    assert is_baseline
    assert (start_afresh(Baseline.CHECKER), efforts) == ((True, found), [])
    assert start_afresh(Baseline.NONE) == (False, found)
    assert set(efforts) == {objects.Effort.LIGHT}
    assert (start_afresh(Baseline.CHECKER), efforts) == ((False, found), [])


@pytest.mark.parametrize(("rows", "launches"), [(1, WARM_UP_LAUNCHES + 1), (8192, 1)])
def test_a_hot_kernel_or_a_large_launch_leaves_the_baseline(rows, launches, tmp_path, monkeypatch):
    @pl.jit
    def count(x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_INT32]):
        x[0, 0] = x[0, 0] + 1

    monkeypatch.delenv("PYPTO_CHECK")
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(linker, "_units", units := {})
    monkeypatch.setattr(linker, "_providers", {})
    count[1](np.zeros((1, 64), np.int32))
    assert any(unit.image.baseline for unit in units.values())
    x = np.zeros((rows, 64), np.int32)
    for _ in range(launches):
        count[1](x)
    assert x[0, 0] == launches
    assert not any(unit.image.baseline for unit in units.values())
