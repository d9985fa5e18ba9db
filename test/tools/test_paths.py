"""Folders whose names are not UTF-8, and a working folder that has been deleted."""

import io
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.tools import opt, run, translate

GBK = os.fsdecode("结果乗".encode("gbk"))  # Its last byte is a backslash.
ESCAPED = GBK.encode(errors="backslashreplace").decode()

SCRIPT = """\
import numpy as np, pypto_mlir.language as pl
def put(x, n):
    x[0] = 12 // n
@pl.jit
def kernel(x: pl.Tensor[[2], pl.DT_INT64], n: pl.DT_INT64):
    while x[1] < n:
        x[1] += 1
    put(x, n)
    x[n] = x[1]
if __name__ == "__main__":
    kernel(x := np.zeros(2, np.int64), 1)
    print(x)
"""


@pytest.fixture
def script(tmp_path):
    try:
        (folder := tmp_path / GBK).mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    (folder / "k.py").write_text(SCRIPT)
    return folder / "k.py"


@pytest.fixture
def stored(script):
    """The script's IR, with its locations."""
    module = runpy.run_path(str(script))["kernel"].definition.translate().module
    (path := script.with_name(f"{GBK}.mlir")).write_text(pypto_mlir.to_text(module, locations=True))
    return path


@pytest.fixture
def _in_deleted_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()


@pytest.mark.parametrize("check", ["0", "1"])
def test_errors_and_warnings_can_be_printed_and_keep_the_real_name(script, monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(script.parent / "cache"))
    for _ in ("compiled", "from the cache"):
        kernel, x = runpy.run_path(str(script))["kernel"], np.zeros(2, np.int64)
        for n, line, source in ((0, 3, "x[0] = 12 // n"), (2, 9, "x[n] = x[1]")):
            with pytest.raises(pypto_mlir.Diagnostic) as caught:
                kernel(x, n)
            assert caught.value.position[:2] == (str(script), line)
            assert f"{ESCAPED}/k.py:{line}:".encode() in str(caught.value).encode()
            assert source in caught.value.report()
    assert os.listdir(script.parent / "cache")


@pytest.mark.parametrize("flags", [[], ["--print-op-generic"], ["--host-pipeline=check=true"]])
def test_printed_locations_parse_again(script, stored, flags):
    output = script.with_name("out.mlir")
    assert opt.main([str(stored), "--print-debuginfo", "-o", str(output), *flags]) == 0
    module = pypto_mlir.parse(output.read_text(), "out.mlir")
    assert str(script) in {position_of(op).file for op in module.walk()}


@pytest.mark.usefixtures("_in_deleted_folder")
@pytest.mark.parametrize("form", ["ir", "llvm", "asm", "map", "object", "header"])
def test_every_form_is_emitted(stored, form):
    output = stored.with_name("out")
    assert translate.main([str(stored), f"--emit={form}", "--print-debuginfo", f"-o{output}"]) == 0
    assert b"kernel" in output.read_bytes()


def test_ir_runs_on_files_with_such_names(stored, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "utf-8"))
    assert run.main([str(stored), str(stored.with_suffix(".npy")), "1", "--print"]) == 0
    assert stream.buffer.getvalue().decode() == f"{ESCAPED}.npy = [12, 1]\n"


@pytest.mark.usefixtures("_in_deleted_folder")
def test_a_relative_name_in_a_deleted_folder_is_refused(stored, capsys):
    assert opt.main([str(stored), "-o", "out"]) == run.main([str(stored), "x.npy", "1"]) == 1
    assert capsys.readouterr().err.splitlines() == [
        "pypto-opt: error: out: the working folder has been deleted",
        "pypto-run: error: x.npy: the working folder has been deleted",
    ]


def tool(name):
    return Path(sys.executable).with_name(name)


@pytest.mark.usefixtures("_in_deleted_folder")
@pytest.mark.parametrize("start", ["python", "pypto-run", "pypto-run -m"])
def test_a_process_compiles_in_a_deleted_folder(script, start):
    """Python's own modules make optional imports, which go as far as xDSL's hook."""
    name, *flags = start.split()
    environment = os.environ | {"PYPTO_CACHE_DIR": "relative"}
    environment["PYTHONPATH"] = os.pathsep.join(
        [str(script.parent), *filter(os.path.isabs, sys.path)]
    )
    command = [tool(name), *flags, "k" if flags else script]
    done = subprocess.run(command, env=environment, capture_output=True)
    assert (done.stdout, done.stderr) == (b"[12  1]\n", b"")


@pytest.mark.usefixtures("_in_deleted_folder")
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_crash_of_an_ascend_c_program_is_placed(script):
    program = script.with_suffix(".asc")
    program.write_text("int main() {\n  return *(volatile int *)0;\n}\n")
    done = subprocess.run([tool("pypto-run"), program], capture_output=True, text=True)
    assert f"{ESCAPED}/k.asc:2:3: error: the program crashed" in done.stderr


def test_a_script_may_leave_the_folder_that_it_was_named_from(script, tmp_path):
    leaves = "import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')\n"
    script.write_text(leaves + SCRIPT)
    relative = script.relative_to(tmp_path)
    assert subprocess.check_output([tool("pypto-run"), relative], cwd=tmp_path) == b"[12  1]\n"
    subprocess.run([tool("pypto-translate"), relative, "-ok.mlir"], cwd=tmp_path, check=True)
    assert "pl.kernel @kernel" in (tmp_path / "k.mlir").read_text()
