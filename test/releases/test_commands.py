"""`--release` on the commands."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """\
import numpy as np
import pypto_pro.language as pl

@pl.jit
def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
    out[0] = pl.constexpr(1) + pl.astype(2, pl.DT_INT64)

if __name__ == "__main__":
    kernel(out := np.zeros(1, np.int64))
    print(out[0])
"""
both_commands = pytest.mark.parametrize("command", ["pypto-run", "pypto-translate"])


@pytest.fixture
def run(tmp_path):
    (tmp_path / "k.py").write_text(SCRIPT)
    (tmp_path / "k.mlir").write_text("pl.kernel @k() {}")

    def run(command, *arguments, release=""):
        result = subprocess.run(
            [Path(sys.executable).with_name(command), *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYPTO_RELEASE": release},
            capture_output=True,
            text=True,
        )
        return result.returncode, result.stdout, result.stderr

    return run


@both_commands
def test_the_flag_wins_over_the_variable(run, command):
    status, _, errors = run(command, "--release", "2026.08", "k.py", release="2026.12")
    assert status == 1
    assert "k.py:6:32: error: release 2026.08 refuses `pl.astype`" in errors


@both_commands
def test_a_warning_is_shown_once_and_the_command_goes_on(run, command):
    status, output, errors = run(command, "k.py")
    assert (status, errors.count("[portability]")) == (0, 1)
    assert "3" in output


@both_commands
def test_a_wrong_release_lists_the_known_ones(run, command):
    for result in (run(command, "--release", "7", "k.py"), run(command, "k.py", release="7")):
        status, _, errors = result
        assert (status, errors.count("\n")) == (1, 1)
        assert "2026.08" in errors
        assert "2026.12" in errors


@both_commands
def test_ir_has_no_release(run, command):
    assert run(command, "k.mlir", release="2026.08")[0] == 0
    status, _, errors = run(command, "--release", "2026.08", "k.mlir")
    assert status == 1
    assert "--release applies to Python" in errors
