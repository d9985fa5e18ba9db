"""Kernels under coverage.py. A line that must be missed says so in a comment."""

import json
import os
import runpy
import subprocess
import sys
import textwrap
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import coverage
import numpy as np
import pytest

from pypto_mlir import KernelError
from pypto_mlir.runtime.launch import first_tier

PRELUDE = """\
import pypto_mlir.language as pl
Words = pl.Tensor[[8], pl.DT_INT64]
"""


class Script:
    """A file of kernels, and the measurement of its folder."""

    def __init__(self, folder, text, name="kernels.py", **options):
        self.path = folder / name
        self.path.write_text(PRELUDE + textwrap.dedent(text))
        self.lines = self.path.read_text().splitlines()
        settings = {"branch": True, "include": f"{folder}/*"} | options
        self.coverage = coverage.Coverage(data_file=None, config_file=False, **settings)

    def load(self, **names):
        return SimpleNamespace(**runpy.run_path(str(self.path), names))

    @contextmanager
    def measured(self, **names):
        with self.coverage.collect():
            yield self.load(**names)

    def texts(self, numbers):
        return [self.lines[n - 1].partition("#")[0].strip() if n > 0 else "exit" for n in numbers]

    def ran(self):
        return self.texts(sorted(self.coverage.get_data().lines(str(self.path)) or ()))

    def partial_branches(self):
        """Checks the missed lines, and gives the branches from other lines that were not taken."""
        report = self.path.with_suffix(".json")
        self.coverage.json_report([str(self.path)], outfile=str(report))
        (found,) = json.loads(report.read_text())["files"].values()
        missed = [n for n, line in enumerate(self.lines, 1) if line.endswith("# missed")]
        assert found["missing_lines"] == missed
        arcs = found.get("missing_branches", ())
        return [tuple(self.texts(arc)) for arc in arcs if arc[0] not in missed]


def words():
    return np.zeros(8, np.int64)


TAIL = """
@pl.jit
def kernel(out: Words, n: pl.DT_INT64):
    '''A docstring is no statement.'''
    for i in pl.range(n // 4):
        out[i] = 4
    if n % 4:
        out[n // 4] = n % 4  # missed
"""
TAIL_LINE = "out[n // 4] = n % 4"


@pytest.mark.parametrize("branch", [False, True])
@pytest.mark.parametrize("timid", [False, True])
def test_a_tail_that_no_launch_takes_is_missed(tmp_path, branch, timid):
    script = Script(tmp_path, TAIL, branch=branch, timid=timid)
    with script.measured() as module:
        module.kernel(out := words(), 8)
    assert out.tolist() == [4, 4, 0, 0, 0, 0, 0, 0]
    assert script.partial_branches() == [("if n % 4:", TAIL_LINE)] * branch


def test_code_that_is_folded_away_or_has_no_trip_is_missed(tmp_path):
    text = """
    WIDE = False
    def unused(out):
        out[0] = 1  # missed
    @pl.jit
    def kernel(out: Words, n: pl.DT_INT64):
        if WIDE:
            unused(out)  # missed
        for i in pl.range(n):
            out[i] = 1  # missed
        while n > 0:
            n -= 1  # missed
        out[1] = unused(out) if WIDE else 2
        if n == 0:
            out[2] = 3
    """
    script = Script(tmp_path, text)
    with script.measured() as module:
        module.kernel(words(), 0)
    assert script.partial_branches() == [
        ("if WIDE:", "unused(out)"),
        ("for i in pl.range(n):", "out[i] = 1"),
        ("while n > 0:", "n -= 1"),
        ("if n == 0:", "exit"),
    ]


CONTROL = """
def sign(n):
    if n < 0: return -1
    elif (
        n == 0
    ):
        return 0
    else:
        pass
    return 1
@pl.jit
def kernel(
    out: Words,
    n: pl.DT_INT64,
):
    with pl.section_vector():
        out[0] = sign(
            n,
        )
        if n < 0:
            total: int
            return
        for i in pl.range(n):
            if i == 1:
                continue
            if i == 3:
                break
        while True:
            n -= 1
            if n < 1:
                break
    while n < 0:
        with pl.section_vector():
            n += 1
            if out[1]:
                out[2] += 1
    with pl.section_vector():
        out[1] = 1
        if out[2]:
            out[3] = 1
"""


@pytest.mark.parametrize("check", ["0", "", "1"])
def test_a_kernel_that_takes_every_branch_is_fully_covered(tmp_path, monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    script, out = Script(tmp_path, CONTROL), words()
    with script.measured() as module:
        for n in (-1, 0, 0, 5):
            module.kernel(out, n)
    assert script.partial_branches() == []


def test_a_loop_that_only_breaks_has_not_run_out(tmp_path):
    text = """
    @pl.jit
    def kernel(out: Words):
        for i in pl.range(8):
            if i == 2:
                break
        out[0] = 1
    """
    script = Script(tmp_path, text)
    with script.measured() as module:
        module.kernel(words())
    assert script.partial_branches() == [("for i in pl.range(8):", "out[0] = 1")]


def test_lines_after_a_fault_are_missed(tmp_path):
    text = """
    def divide(out, n):
        if 8 // n:
            out[1] = 1  # missed
    @pl.jit
    def kernel(out: Words, n: pl.DT_INT64):
        out[0] = 1
        divide(out, n)
        out[2] = 1  # missed
    """
    script = Script(tmp_path, text)
    with script.measured() as module, pytest.raises(KernelError, match="division by zero"):
        module.kernel(words(), 0)
    assert script.partial_branches() == [("if 8 // n:", "exit"), ("if 8 // n:", "out[1] = 1")]


def test_vector_functions_and_every_block_count(tmp_path, monkeypatch):
    text = """
    Rows = pl.Tensor[[8, 256], pl.DT_FP32]
    @pl.vector_function
    def square(src, dst, n):
        mask = vf.create_mask(dtype=pl.DT_FP32)
        for i in pl.range(0, 256, 64):
            value = vf.load_align(src, i)
            product = vf.mul(value, value, mask)
            vf.store_align(dst + i, product, mask)
        for i in pl.range(n):
            vf.store_align(dst, product, mask)  # missed
    @pl.jit
    def kernel(x: Rows, y: Rows, n: pl.DT_INT64):
        row = pl.TileType(shape=[1, 256], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
        src, dst = pl.make_tile(row, addr=0), pl.make_tile(row, addr=1024)
        with pl.section_vector():
            pl.load(src, x, [pl.get_block_idx(), 0])
            square(src, dst, n)
            if pl.get_block_idx() == 7:
                pl.system.bar_all()
            pl.store(y, dst, [pl.get_block_idx(), 0])
    """
    monkeypatch.setenv("PYPTO_NUM_THREADS", "4")
    script = Script(tmp_path, text)
    x, y = np.full((2, 8, 256), 3, np.float32)
    with script.measured() as module:
        module.kernel[8](x, y, 0)
    assert (y == 9).all()
    expected = ("for i in pl.range(n):", "vf.store_align(dst, product, mask)")
    assert script.partial_branches() == [expected]


def test_a_line_counts_if_any_thread_runs_it(tmp_path):
    text = """
    @pl.vector_function(mode="simt")
    def halvings(n):
        count = 0
        while n > 1:
            n, count = n // 2, count + 1
        return count
    @pl.jit(mode="simt", max_threads=64)
    def kernel(out: Words):
        me = pl.simt.linear_thread_idx()
        if me >= 40:
            out[0] = -1  # missed
        pl.simt.syncthreads()
        if me < 39:
            return
        if me == 39:
            out[1] = halvings(me)
    """
    script = Script(tmp_path, text)
    with script.measured() as module:
        module.kernel[1, 40](out := words())
    assert out[1] == 5
    assert script.partial_branches() == [("if me >= 40:", "out[0] = -1"), ("if me == 39:", "exit")]


@pytest.mark.parametrize("check", ["0", "1"])
def test_both_cores_of_a_pipeline(tmp_path, monkeypatch, check):
    text = """
    @pl.pipeline.stage
    def first(out, i):
        if i == 5:
            out[0] = 1  # missed
    @pl.pipeline.stage
    def second(out, i):
        if i == 2 and pl.get_subblock_idx() == 1:
            out[1] = 1
    @pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=2))
    def kernel(out: Words):
        for i in pl.range(3):
            with pl.section_cube():
                first(out, i)
            with pl.section_vector():
                second(out, i)
    """
    monkeypatch.setenv("PYPTO_CHECK", check)
    script = Script(tmp_path, text)
    with script.measured() as module:
        module.kernel(words())
    assert script.partial_branches() == [("if i == 5:", "out[0] = 1")]


def test_a_core_takes_no_branch_on_the_others_variable(tmp_path):
    text = """
    @pl.jit
    def kernel(out: Words):
        with pl.section_cube():
            n = out[0] + 1
        if n > 0:
            with pl.section_cube():
                out[1] = n
        with pl.section_vector():
            pass
    """
    script = Script(tmp_path, text)
    with script.measured() as module:
        module.kernel(words())
    assert script.partial_branches() == [("if n > 0:", "with pl.section_vector():")]


def test_helpers_in_other_files_follow_the_filters(tmp_path):
    helper = "def bump(out):\n    out[0] += 1"
    kept, omitted = (Script(tmp_path, helper, name) for name in ("kept.py", "omitted.py"))
    text = "@pl.jit\ndef kernel(out: Words):\n    kept(out)\n    omitted(out)"
    script = Script(tmp_path, text, omit="*/omitted.py")
    kept.coverage = omitted.coverage = script.coverage
    with script.measured(kept=kept.load().bump, omitted=omitted.load().bump) as module:
        module.kernel(words())
    assert (script.partial_branches(), kept.ran(), omitted.ran()) == ([], ["out[0] += 1"], [])


@pytest.mark.parametrize("check", ["0", ""])
def test_only_launches_between_start_and_stop_count_in_any_tier(tmp_path, monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    monkeypatch.setattr(first_tier, "FIRST_TIER_LAUNCHES", 2)
    script, out = Script(tmp_path, TAIL), words()
    kernel = script.load().kernel
    for _ in range(4):
        kernel(out, 5)
    for _ in range(16):
        with script.coverage.collect():
            kernel(out, 4)
        kernel(out, 5)
        assert script.ran() == ["for i in pl.range(n // 4):", "out[i] = 4", "if n % 4:"]
        script.coverage.erase()


def test_starting_coverage_repeats_no_warning(tmp_path):
    script = Script(tmp_path, '@pl.jit(mode="simt", max_threads=1)\ndef kernel(out: Words): pass')
    kernel = script.load().kernel
    with pytest.warns(match="portability"):
        kernel[1, 1](words())
    with script.coverage.collect(), warnings.catch_warnings(action="error"):
        kernel[1, 1](words())


TESTS = """
import numpy as np, pytest
from kernels import kernel
@pytest.mark.parametrize("n", [4, 5, 8, 9])
def test(n):
    kernel(np.zeros(8, np.int64), n)
"""


def test_pytest_cov_has_a_context_for_each_test(tmp_path):
    script = Script(tmp_path, TAIL)
    with script.measured() as module:  # This warms the cache.
        module.kernel(words(), 4)
    (tmp_path / "test_it.py").write_text(TESTS)
    options = ["--cov=kernels", "--cov-branch", "--cov-context=test", "--cov-fail-under=100"]
    environment = os.environ | {"COVERAGE_CORE": "ctrace"}  # sys.monitoring has no contexts.
    command = [sys.executable, "-m", "pytest", *options]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    (data := coverage.CoverageData(tmp_path / ".coverage")).read()
    contexts = data.contexts_by_lineno(str(script.path))[len(script.lines)]
    assert sorted(contexts) == ["test_it.py::test[5]|run", "test_it.py::test[9]|run"]


def test_a_launch_does_not_import_coverage(tmp_path):
    launch = "import numpy, sys\nkernel(numpy.zeros(8, 'i8'), 5)\n"
    check = "assert not [name for name in sys.modules if name.partition('.')[0] == 'coverage']"
    subprocess.run([sys.executable, Script(tmp_path, TAIL + launch + check).path], check=True)
