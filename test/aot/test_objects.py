"""Objects and headers, as C programs meet them."""

import ctypes
import os
import pty
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import CompileError, Pipeline
from pypto_mlir.lowering.target import host_is_x86
from pypto_mlir.tools import scripts, translate
from support.cpus import needs_x86

HERE = Path(__file__).parent
KERNELS = HERE / "kernels.py"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
LIBRARIES = ["-lm", "-lpthread"]
BASELINE = "x86-64" if host_is_x86() else "host"

HALVE = """\
pl.kernel @scale(%x: !pl.tensor<1x16xf16>) {
  %c0 = arith.constant 0 : i64
  %half = arith.constant 0.5 : f16
  %t = pl.make_tile addr(0) : !pl.tile<1x16xf16, vec>
  pl.load %t, %x[%c0, %c0]
  pl.mul %t, %t, %half
  pl.store %t, %x[%c0, %c0]
}
"""

needs_c = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def emit(source, stem, *flags):
    for kind, suffix in (("object", "o"), ("header", "h")):
        assert translate.main([str(source), f"--emit={kind}", f"-o{stem}.{suffix}", *flags]) == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has the program `calls`, and `kernels.so`. Its two objects both have a kernel `scale`."""
    folder = tmp_path_factory.mktemp("aot")
    command = [Path(sys.executable).with_name("pypto-translate"), KERNELS, "--shape", "floats=3"]
    run(*command, "--emit=object", "--cpu", BASELINE, "-o", folder / "kernels.o")
    run(*command, "--emit=header", "-o", folder / "kernels.h")
    (folder / "halve.mlir").write_text(HALVE)
    emit(folder / "halve.mlir", folder / "halve", "--symbol", "halve")
    sources = [HERE / "calls.c", "kernels.o", "halve.o", *LIBRARIES]
    run("cc", "-std=c99", *STRICT, "-I.", *sources, "-o", "calls", cwd=folder)
    run("cc", "-shared", "-Wl,-z,defs,-z,text", "kernels.o", *LIBRARIES, "-okernels.so", cwd=folder)
    return folder


def calls(folder, *scenarios, threads="3"):
    return run(folder / "calls", *scenarios, env=os.environ | {"PYPTO_NUM_THREADS": threads})


def without_columns(text):
    """Each position becomes the comment on its line, or else the line."""
    lines = KERNELS.read_text("utf-8").splitlines()

    def name(match):
        return f"<{lines[int(match[1]) - 1].split('# ')[-1].strip()}>"

    return re.sub(rf"{re.escape(str(KERNELS))}:(\d+):\d+", name, text).splitlines()


@needs_c
@pytest.mark.parametrize("threads", ["1", "3", ""])
def test_results(folder, threads):
    scenarios = "blocks second_object parameters mixed waiting_blocks callers after_fork"
    done = calls(folder, *scenarios.split(), "rounding_mode", threads=threads)
    assert done.stdout + done.stderr == ""


@needs_c
def test_bad_arguments(folder):
    lines = without_columns(calls(folder, "bad_arguments").stdout)
    assert [line.partition(": error: ")[2] or line for line in lines] == [
        "block_dim must be a positive integer, not 0",
        "argument 'x' has shape [-1, 64], but every extent must be positive",
        f"argument 'x' has shape [{2**56}, 64], which is more than memory holds",
        "argument 'nibbles' has shape [3], but the last extent of 4-bit elements must be even",
        f"argument 'buffer' has {2**64 - 1} bytes, which is more than memory holds",
        "argument 'tiling' is a null pointer",
        "PYPTO_NUM_THREADS must be a positive integer, not '2x'",
    ]
    assert lines[5].startswith("<tiling: Tiling,>: error")


@needs_c
def test_faults_name_the_line(folder):
    fault, caller, *deadlock = without_columns(calls(folder, "faults").stdout)
    assert re.fullmatch(r"<divides>: error: .*division by zero \(block 3\)", fault)
    assert caller == "<stores>: note: called from here"
    assert deadlock == [
        "<unanswered>: error: deadlock: every core that has not finished is waiting",
        "<unanswered>: note: vector core 0 waits for event 7 (INTRA_BLOCK), and so do 1 more",
    ]


@needs_c
def test_a_place_warns_once_for_its_lowest_block(folder):
    (warning,) = without_columns(calls(folder, "warnings").stderr)
    assert re.fullmatch(r"<stores>: warning: .*outside.* \(block 2\)", warning)


@needs_c
def test_output_is_grouped_by_core(folder):
    assert calls(folder, "prints").stdout.splitlines() == [
        *("=> Cube 0", "c10", "=> Vec 0", "v0!", "=> Vec 1", "v1!"),
        *("=> Cube 1", "c11", "=> Vec 2", "v2!", "=> Vec 3", "v3!"),
    ]


@needs_c
def test_memory_is_given_back_and_may_run_out(folder):
    calls(folder, "no_growth")
    assert "the system refused" in calls(folder, "no_memory").stdout


@needs_c
@pytest.mark.parametrize(("n", "f"), [(2, -1.255), (40, -np.nan), (30000, np.inf)])
def test_a_shared_library_prints_as_python_does(folder, capfd, n, f):
    x = np.array([[[1.5, -np.nan]], [[-np.inf, 6e-5]]], np.float16)
    runpy.run_path(str(KERNELS))["show"][2](x, n, f)
    expected = capfd.readouterr().out
    show = ctypes.CDLL(folder / "kernels.so").show
    show.argtypes = [ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_float]
    assert show(2, x.ctypes.data, n, f) == 0
    assert capfd.readouterr().out.splitlines() == expected.splitlines()
    assert ("Output was cut" in expected) == (n == 30000)


@needs_c
def test_only_the_declared_functions_are_exported(folder):
    listing = run("nm", "--extern-only", "--defined-only", folder / "kernels.o").stdout
    declared = re.findall(
        r"^(?:int |const char \*)(\w+)\(", (folder / "kernels.h").read_text(), re.M
    )
    assert sorted(line.split()[-1] for line in listing.splitlines()) == sorted(declared)
    assert len(declared) == 18


@needs_c
@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["cc", "-std=gnu11"], ["c++", "-xc++"]])
def test_any_name_makes_a_valid_header(tmp_path, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip("needs a C++ compiler")
    names = [
        "int",
        "int_",
        "exp",
        "main",
        "k",
        "k_error",
        "核",
        "1 */ ??/",
        "",
        "PYPTO_OK",
        "_Bool",
    ]
    parameters = (
        "%class: !pl.tensor<?xi1>, %class_dim0: i8, %int64_t: i64, %0: !pl.ptr<f16>, %unix: bf16, "
        '%k_T: !pl.struct<"T", "a b": f16, a_b: 2xi8, this: i1, NULL: i64>, %INT8_MAX: i1'
    )
    module = pypto_mlir.parse("".join(f'pl.kernel @"{n}"({parameters}) {{}}\n' for n in names))
    (tmp_path / "k.h").write_text(header := pypto_mlir.to_header(module), "ascii")
    (tmp_path / "k.c").write_text('#include <math.h>\n#include "k.h"\n#include "k.h"\n')
    run(*compiler, *STRICT, "-fsyntax-only", "k.c", cwd=tmp_path)
    assert re.findall(r"^int (\w+)\(", header, re.M)[:7] == [
        *("int_2", "int_", "exp_", "main_", "k", "k_error", "u6838")
    ]


@needs_c
def test_the_manual_s_program_runs_from_cpp_and_any_path(tmp_path):
    manual = (HERE.parents[1] / "docs/embedding.md").read_text("utf-8")
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1])
    text = re.search(r"pl\.kernel @scale.*?\n}", manual, re.DOTALL)[0]
    module = pypto_mlir.parse(text, "100%s {0} 核.mlir")
    (tmp_path / "scale.o").write_bytes(pypto_mlir.to_object(module))
    (tmp_path / "scale.h").write_text(pypto_mlir.to_header(module))
    run(shutil.which("c++") or "cc", "main.c", "scale.o", *LIBRARIES, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "6\n"
    run("cc", "-shared", "scale.o", *LIBRARIES, "-oscale.so", cwd=tmp_path)
    library = ctypes.CDLL(tmp_path / "scale.so")
    library.scale_error.restype = ctypes.c_char_p
    assert library.scale(ctypes.c_int64(-1), None, None) == 1
    assert library.scale_error().decode().startswith("100%s {0} 核.mlir:1:1: error: block_dim")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (HALVE, ["--cpu", "pentium9"], "unknown CPU 'pentium9'; use"),
        (HALVE, ["--symbol", "exp"], "try 'exp_'"),
        (HALVE, ["--symbol", "a-b"], "try 'a_b'"),
        (HALVE + "pl.kernel @k() {}", ["--symbol", "f"], "choose among scale, k"),
        (HALVE, ["--shape", "x=1"], "applies to a Python file"),
        ("pl.vector_function @f() {}", [], "there is no 'pl.kernel'"),
    ],
)
@pytest.mark.parametrize("kind", ["object", "header"])
def test_a_refusal_leaves_the_old_output(tmp_path, capsys, text, flags, message, kind):
    (source := tmp_path / "k.mlir").write_text(text)
    (output := tmp_path / "out").write_text("old")
    assert translate.main([str(source), f"--emit={kind}", f"-o{output}", *flags]) == 1
    assert message in capsys.readouterr().err
    assert output.read_text() == "old"


@needs_x86
def test_the_cpu_decides_the_instructions():
    module = pypto_mlir.parse(HALVE)
    for cpu, widest in (("generic", "xmm"), ("haswell", "ymm"), ("znver4", "zmm")):
        code = pypto_mlir.to_assembly(module, Pipeline.host(cpu=cpu))
        assert max(re.findall(r"%([xyz]mm)", code)) == widest
    with pytest.raises(CompileError, match="'znver4' may not run on this CPU; use host, x86-64"):
        pypto_mlir.compile(module, pipeline=Pipeline.host(cpu="znver4"))


@pytest.mark.parametrize(
    ("options", "flags", "message"),
    [
        ("", [], "k.py:3:7: error: 'x' has STATIC extents"),
        ("", ["--shape", "x=2"], "argument 'x' has rank 1"),
        ("", ["--shape", "x=2,9"], "argument 'x' has a mismatched extent"),
        ("", ["--shape", "x=-2,8"], "must be positive"),
        ("", ["--shape", "xs=2,8"], "no parameter 'xs' has STATIC extents; did you mean 'x'?"),
        ("(sanitizer=True)", ["--shape", "x=2x8"], "leave out sanitizer=True"),
    ],
)
def test_python_kernels_are_refused_by_name(tmp_path, capsys, monkeypatch, options, flags, message):
    (source := tmp_path / "k.py").write_text(
        f"import pypto_mlir.language as pl\n@pl.jit{options}\n"
        "def k(x: pl.Tensor[[pl.STATIC, 8], pl.DT_FP32]): pass\n"
    )
    # The real loader changes the state of the process.
    monkeypatch.setattr(scripts, "run", lambda path, *_, **__: runpy.run_path(path))
    assert translate.main([str(source), "--emit=header", *flags]) == 1
    assert message in capsys.readouterr().err


def test_checked_mode_is_refused():
    module = pypto_mlir.parse("pl.kernel @k(%n: i64) { scf.for %i = %n to %n step %n : i64 {} }")
    with pytest.raises(CompileError, match="checked mode is not supported in an object"):
        pypto_mlir.to_object(module, Pipeline.host(check=True))


def test_an_object_is_not_written_to_a_terminal(capsys, monkeypatch):
    leader, follower = pty.openpty()
    with open(leader), open(follower, "w") as terminal:
        assert translate.main(["k.mlir", "--emit=object", "-o", os.ttyname(follower)]) == 1
        monkeypatch.setattr(sys, "stdout", terminal)
        assert translate.main(["k.mlir", "--emit=object"]) == 1
    assert capsys.readouterr().err.count("not written to a terminal; use -o FILE") == 2
