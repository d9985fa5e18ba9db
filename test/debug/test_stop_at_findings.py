"""`pypto-run --debug`, and the prompt in other processes."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from pypto_mlir import KernelError
from pypto_mlir.runtime import settings
from support.kernels import kernel
from support.prompt import debug


@pytest.fixture
def debugging(monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "1")
    monkeypatch.setattr(settings.debugging, "stops_at_findings", True)


RACE = """
    with pl.section_vector():
        t, row = tile([1, 64], F32), pl.get_block_idx()
        pl.load(t, x, [row, 0])
        if row != racy:
            pl.system.bar_all()
        pl.store(y, t, [row, 0])
        done = True
"""


def test_the_first_finding_stops_its_core_at_its_line(debugging):
    main = kernel("x: T[[3, 64], F32], y: T[[3, 64], F32], racy: I64", RACE)
    x, y = np.arange(192, dtype=np.float32).reshape(3, 64), np.zeros((3, 64), np.float32)
    seen = debug(main[3], x, y, 1, commands=["p row, float(t[0, 0])", "n", "c"], raises=KernelError)
    assert "[race]" in seen.first
    assert "found after" not in seen.first
    assert seen.stops == ["pl.store(y, t, [row, 0])", "done = True"]
    assert (seen.prompts, seen.replies[0]) == (["vector core 1"] * 3, "(1, 64.0)")
    assert debug(main[3], x, y, -1).text == ""
    assert (x == y).all()


def test_a_fault_has_a_post_mortem(debugging):
    prelude = "def share(total, parts):\n    return total // parts"
    body = "t = pl.struct(size=7)\nout[8 * pl.get_block_idx()] = share(6, 1 - pl.get_block_idx())"
    main = kernel("out: T[[16], I64]", body, prelude)
    commands = ["a", "u", "t.size", "n"]
    seen = debug(main[2], np.zeros(16, np.int64), commands=commands, raises=KernelError)
    assert (seen.stops[0], seen.prompts[0]) == ("return total // parts", "vector core 1")
    assert seen.replies[0:3:2] == ["total = 6\nparts = 0", "7"]


def test_a_finding_of_a_thread_stops_that_thread(debugging):
    body = "me = pl.simt.thread_idx().x\nout[me * 2] = me"
    main = kernel("out: T[[70], I32]", body, decorator='pl.jit(mode="simt", max_threads=64)')
    seen = debug(main[1, 64], np.zeros(70, np.int32), commands=["me"], raises=KernelError)
    assert (seen.prompts[0], seen.replies[0]) == ("vector core 0, thread 35 of block 0", "35")


def test_a_finding_in_a_vector_function_has_its_registers(debugging):
    prelude = """
        @pl.vector_function
        def again(t):
            lanes = vf.create_mask(dtype=F32)
            ones = vf.full(1.0, lanes, dtype=F32)
            vf.store_align(t, ones, lanes)
            back = vf.load_align(t, 0)
            vf.store_align(t + 64, back, lanes)
    """
    main = kernel("n: I64", "with pl.section_vector():\n    again(tile([1, 128], F32))", prelude)
    seen = debug(main[1], 4, commands=["float(ones.sum())", "u", "!n"], raises=KernelError)
    assert "[mem-bar]" in seen.first
    assert (seen.stops[0], seen.replies[0:3:2]) == ("back = vf.load_align(t, 0)", ["64.0", "4"])


SCRIPT = f"""
import sys
import numpy as np
import pypto_pro.language as pl
F32 = pl.DT_FP32
def tile(shape, dtype):
    return pl.make_tile(pl.TileType(shape=shape, dtype=dtype), addr=0)
@pl.jit
def copy(x: pl.Tensor[[3, 64], F32], y: pl.Tensor[[3, 64], F32], racy: pl.DT_INT64):{RACE}
def test_copy(racy=-1):
    copy[3](np.ones((3, 64), np.float32), np.zeros((3, 64), np.float32), racy)
def test_after():
    pass
if __name__ == "__main__":
    test_copy(int(sys.argv[1]))
    print("finished")
"""


@pytest.fixture
def run(tmp_path):
    def run(*command, stdin="", script=SCRIPT):
        (tmp_path / "test_it.py").write_text(textwrap.dedent(script))
        environment = {name: text for name, text in os.environ.items() if name != "PYPTO_CHECK"}
        options = {"cwd": tmp_path, "env": environment, "text": True, "timeout": 300}
        return subprocess.run(command, input=stdin, capture_output=True, check=False, **options)

    return run


PYPTO_RUN = os.path.join(os.path.dirname(sys.executable), "pypto-run")


def test_the_flag(run):
    usual = run(PYPTO_RUN, "--check", "test_it.py", "2")
    stopped = run(PYPTO_RUN, "--debug", "test_it.py", "2", stdin="p row + 40\n")
    assert "(vector core 2) 42\n" in stopped.stdout
    assert (stopped.returncode, stopped.stderr) == (1, usual.stderr)
    quit_ = run(PYPTO_RUN, "--debug", "-m", "test_it", "2", stdin="q\n")
    assert (quit_.returncode, quit_.stderr) == (1, "")
    clean = run(PYPTO_RUN, "--debug", "test_it.py", "-1")
    assert (clean.returncode, clean.stdout, clean.stderr) == (0, "finished\n", "")


@pytest.mark.parametrize(("file", "kind"), [("kernel.mlir", "IR"), ("program.asc", "Ascend C")])
def test_the_flag_is_only_for_python(run, file, kind):
    refused = run(PYPTO_RUN, "--debug", file)
    assert f"--debug takes a Python script or module, not {kind}" in refused.stderr


def test_pytest_lets_go_of_the_terminal(run):
    script = SCRIPT.replace("done = True", "breakpoint()")
    pytest_ = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"
    passed = run(*pytest_, stdin="c\np row + 40\n", script=script)
    assert "(vector core 1) 41\n" in passed.stdout
    assert "2 passed" in passed.stdout
    quit_ = run(*pytest_, stdin="q\n", script=script)
    assert "Quitting debugger" in quit_.stdout
    assert "passed" not in quit_.stdout
    assert "2 passed" in run(*pytest_, "-n", "1", stdin="q\n", script=script).stdout


def test_a_kernel_without_a_breakpoint_imports_no_debugger(run):
    script = SCRIPT + "    print([name for name in sys.modules if name.endswith('debug.stepping')])"
    result = run(sys.executable, "test_it.py", "-1", script=script)
    assert result.stdout == "finished\n['pypto_mlir.dialects.debug.stepping']\n"
