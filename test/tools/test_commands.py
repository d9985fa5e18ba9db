"""The three commands, as their users meet them."""

import codecs
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from pypto_mlir.lowering.pipeline import PASSES
from pypto_mlir.tools import opt, run, translate
from support.cpus import needs_x86
from support.paths import EXAMPLES

EXAMPLE = EXAMPLES / "histogram.py"

SHIFT = """\
pl.vector_function @shift(%t: !pl.tile<1x64xui32, vec>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %x = vf.load_align %t, %c0 : !vf.reg<ui32>
  %same = vf.shift_left %x, %c0 : !vf.reg<ui32>
  %y = vf.shift_left %same, %n : !vf.reg<ui32>
  vf.store_align %t, %c0, %y
}
pl.kernel @scale(%x: !pl.tensor<?xui32>, %out: !pl.tensor<64xui32>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %t = pl.make_tile addr(0) : !pl.tile<1x64xui32, vec>
  pl.load %t, %x[%c0]
  pl.call @shift(%t, %n)
  pl.store %t, %out[%c0]
}
"""
BROKEN = 'pl.kernel @k() arch("a2") { }\n'
SCRIPT = """\
import pypto_pro.language as pl

@pl.jit
def first(x: pl.Tensor[[4], pl.DT_INT64]):
    pl.setval(x, 0, 1)

@pl.jit
def second(x: pl.Tensor[[4], pl.DT_INT64]):
    pl.setval(x, 1, 2)

"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shift.mlir").write_text(SHIFT)


@pytest.fixture
def call(capfd):
    """Runs a command in this process. Scripts change global state, and need `spawn`."""

    def call(tool, *arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("default")
            try:
                status = tool.main(arguments)
            except SystemExit as exit_:
                status = exit_.code
        return Result(status, *capfd.readouterr())

    return call


def spawn(command, *arguments, stdin=""):
    done = subprocess.run(
        [Path(sys.executable).with_name(command), *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
    )
    return Result(done.returncode, done.stdout, done.stderr)


def saved(contents, name="input.mlir"):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return name


def assert_refused(result, message):
    assert result.status == 1
    assert message in result.err
    assert "Traceback" not in result.err


# pypto-opt


def test_opt_reads_standard_input():
    assert "pl.kernel @scale" in spawn("pypto-opt", stdin=SHIFT).out
    result = spawn("pypto-opt", "-", stdin=BROKEN)
    assert_refused(result, "<stdin>:1:1: error: 'pl.kernel' targets 'a2'")
    assert BROKEN in result.err


def test_opt_replaces_its_output_only_on_success(call):
    assert call(opt, "shift.mlir", "-o", "shift.mlir") == (0, "", "")
    before = Path("shift.mlir").read_text()
    assert before.startswith("builtin.module {")
    half_good = saved(f"{SHIFT}// -----\n{BROKEN}")
    for output in ("shift.mlir", "new.mlir"):
        assert_refused(call(opt, half_good, "--split-input-file", "-o", output), "input.mlir:16:1")
    assert Path("shift.mlir").read_text() == before
    assert {path.name for path in Path().iterdir()} == {"shift.mlir", "input.mlir"}


@pytest.mark.parametrize(
    "flags",
    [
        ["--vf-legalize-shifts", "--vf-canonicalize"],
        ["-vf-legalize-shifts", "-vf-canonicalize"],
        ["-p", "vf-legalize-shifts, vf-canonicalize"],
        ["-p", "vf-legalize-shifts", "--vf-canonicalize"],
        ["--pass-pipeline=builtin.module(vf-legalize-shifts,vf-canonicalize)"],
        ["-pass-pipeline=builtin.module(vf-legalize-shifts,vf-canonicalize)"],
    ],
)
def test_opt_runs_passes_in_the_order_given(call, flags):
    status, out, err = call(opt, "shift.mlir", *flags, "--mlir-print-ir-after-all")
    assert status == 0
    assert re.findall(r"IR Dump After (\S+)", err) == ["vf-legalize-shifts", "vf-canonicalize"]
    assert (err.count("vf.shift_left"), out.count("vf.shift_left")) == (3, 1)


@pytest.mark.parametrize(
    ("flag", "optimizes"),
    [
        ("--host-pipeline", True),
        ("--host-pipeline=optimize=false", False),
        ("--passes=host-pipeline{optimize=false cpu=host}", False),
        pytest.param("--passes=host-pipeline{cpu=x86-64-v2}", True, marks=needs_x86),
    ],
)
def test_opt_takes_pass_options(call, flag, optimizes):
    status, out, err = call(opt, "shift.mlir", flag, "--print-ir-before-all")
    assert (status, "llvm.func" in out) == (0, True)
    assert ("IR Dump Before vf-canonicalize" in err) == optimizes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mlir"], "absent.mlir: No such file"),
        (["."], "Is a directory"),
        (["shift.mlir", "-o", "absent/out.mlir"], "absent/out.mlir: No such file"),
        (["shift.mlir", "--frobnicate"], "--frobnicate"),
        (["shift.mlir", "--vf-legalise-masks"], "did you mean '--vf-legalize-masks'?"),
        (["shift.mlir", "-p", "vf-legalise-masks"], "did you mean 'vf-legalize-masks'?"),
        (["shift.mlir", "-p", "host-pipeline{"], "invalid pass pipeline"),
        (["shift.mlir", "-p", "host-pipeline{speed=3}"], "speed"),
        (["shift.mlir", "--host-pipeline=optimize=maybe"], "invalid pass pipeline"),
        (["shift.mlir", "--host-pipeline=cpu=z80"], "unknown CPU 'z80'"),
    ],
)
def test_opt_refuses_bad_arguments(call, arguments, message):
    assert_refused(call(opt, *arguments), message)


def test_opt_help_lists_every_pass(call):
    status, out, _ = call(opt, "--help")
    assert status == 0
    assert [name for name in PASSES if f"--{name}" not in out] == []


@pytest.mark.parametrize(
    "text",
    [
        "// expected-error @+1 {{targets 'a2'}}\n" + BROKEN,
        "// expected-error@below {{targets}}\n" + BROKEN,
        BROKEN + "// expected-error @above {{targets}}",
        BROKEN.strip() + " // expected-error {{targets}}",
        "// expected-error-re @+1 {{targets '{{a[23]}}'}}\n" + BROKEN,
        SHIFT,
    ],
)
def test_met_expectations_pass(call, text):
    status, _, err = call(opt, saved(text), "--verify-diagnostics")
    assert (status, err) == (0, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BROKEN, "unexpected error"),
        ("// expected-error @+1 {{targets}}\n" + SHIFT, "was not produced"),
        ("// expected-error @+1 {{other words}}\n" + BROKEN, "was not produced"),
        ("// expected-error @+2 {{targets}}\n" + BROKEN, "was not produced"),
        ("// expected-warning @+1 {{targets}}\n" + BROKEN, "unexpected error"),
        ("// expected-error @below {{targets}}\n" * 2 + BROKEN, "was not produced"),
        ("// expected-error @next {{targets}}\n" + BROKEN, "write this as"),
        ("// expected-error-re @+1 {{{{(}}}}\n" + BROKEN, "invalid regular expression"),
    ],
)
def test_unmet_expectations_fail(call, text, message):
    assert_refused(call(opt, saved(text), "--verify-diagnostics"), message)


@pytest.mark.parametrize("text", ["", "\n \n", "// nothing"])
def test_empty_input_is_an_empty_module(call, text):
    assert call(opt, saved(text)) == (0, "builtin.module {\n}\n", "")


@pytest.mark.parametrize(
    "contents",
    [
        SHIFT.replace("\n", "\r\n"),
        SHIFT.replace("  ", "\t"),
        SHIFT.replace("\n", "  // 左移\n"),
        SHIFT.rstrip(),
        codecs.BOM_UTF8 + SHIFT.encode(),
        SHIFT.replace("\n", "\r"),
    ],
    ids=["crlf", "tabs", "chinese", "no-final-newline", "bom", "cr"],
)
def test_how_a_file_was_saved_does_not_matter(call, contents):
    assert call(opt, saved(contents, "my 内核.mlir")) == call(opt, "shift.mlir")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (bytes(range(255, -1, -1)), "not UTF-8"),
        (SHIFT.encode("utf-16"), "input.mlir:1: the file is not UTF-8 text; save it as UTF-8"),
        ("\r\n\r\n// 左移".encode("gbk"), "input.mlir:3: the file is not UTF-8"),
        (b"\0\1\2", "input.mlir:1:1: error: Unexpected character: U+0000"),
        (SHIFT[:200], "error"),
        ("pl.kernel @k() {" + "pl.loop {" * 5000, "nest at most"),
        ("pl.kernel @k() attributes {a = " + "[" * 50000, "nested too deeply"),
        ("pl.kernel @k(%x: " + "!pl.cell<" * 50000, "nested too deeply"),
        ("%c = arith.constant " + "9" * 5000 + " : i64", "input.mlir:1:"),
    ],
    ids=["binary", "utf-16", "gbk", "nul", "truncated", "regions", "attributes", "types", "digits"],
)
def test_junk_is_refused(call, contents, message):
    assert_refused(call(opt, saved(contents)), message)


def test_deep_nesting_within_the_limit_is_lowered(call):
    text = "pl.kernel @k(%c: i1) {" + "scf.if %c {" * 250 + "pl.barrier pipe(v)" + "}" * 251
    assert call(opt, saved(text), "--host-pipeline").status == 0


# pypto-translate


def test_translate_emits_each_form(call):
    assert "vf.shift_left" in call(translate, "shift.mlir").out
    assert "shl <64 x i32>" in call(translate, "shift.mlir", "--emit", "llvm").out
    assert call(translate, "shift.mlir", "--emit=asm", "-o", "shift.s") == (0, "", "")
    assert re.search(r"\bv?pslld\b|\bvpsllvd\b|\bushl\b", Path("shift.s").read_text())


def test_translate_takes_a_script_without_running_its_main_block():
    status, out, err = spawn("pypto-translate", EXAMPLE)
    assert (status, "vf.histograms" in out, "PASSED" in out + err) == (0, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--symbol", "f"], "--symbol applies to --emit object and --emit header"),
        (["--shape", "x=a"], "expected a name and extents"),
        (["--key", "x=a"], "expected a name and an integer or a dtype"),
        (["--key", "x=1"], "--key applies to a Python file"),
    ],
)
def test_translate_refuses_bad_arguments(call, arguments, message):
    assert_refused(call(translate, "shift.mlir", *arguments), message)


def test_translate_picks_kernels():
    script = saved(SCRIPT + "print('loading')", "two kernels.PY")
    both = spawn("pypto-translate", script).out
    assert re.findall(r"pl.kernel @(\w+)", both) == ["first", "second"]
    assert "loading" not in both
    one = spawn("pypto-translate", script, "--kernel", "second").out
    assert re.findall(r"pl.kernel @(\w+)", one) == ["second"]
    assert_refused(spawn("pypto-translate", script, "--kernel", "secnd"), "did you mean 'second'?")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\n1 / 0", "script.py:2:1: error: loading the script raised ZeroDivisionError"),
        ("def f(:", "script.py:1:7: error"),
        ("raise SystemExit(0)", "exits while it loads"),
        ("x = 1", "defines no kernel"),
        (SCRIPT.replace("setval", "setvall"), "script.py:5:5: error"),
        (b"\xff\xfe\0\1", "script.py"),
    ],
    ids=["raises", "syntax", "exits", "empty", "kernel", "binary"],
)
def test_translate_reports_script_errors(text, message):
    assert_refused(spawn("pypto-translate", saved(text, "script.py")), message)


# pypto-run


def test_run_passes_arguments_and_exit_status():
    saved("STATUS = 3", "sibling.py")
    script = saved("import sys, sibling\nprint(sys.argv)\nsys.exit(sibling.STATUS)", "script.py")
    arguments = ["--", "--print", "a b", "-m", "--help"]
    for given in (arguments, arguments[1:]):
        assert spawn("pypto-run", script, *given) == (3, f"{[script, *given]}\n", "")


def test_run_shows_only_the_scripts_own_frames():
    status, _, err = spawn("pypto-run", saved("1 / 0", "script.py"))
    assert (status, re.findall(r'File "(.*?)"', err)) == (1, ["script.py"])


def test_run_starts_pytest_with_its_flags():
    tests = """
def test_passes():
    import numpy
    first(x := numpy.zeros(4, "int64"))
    assert x[0] == 1

def test_fails():
    assert False
"""
    saved(SCRIPT + tests, "test_kernels.py")
    status, out, _ = spawn("pypto-run", "-m", "pytest", "-q", "-m", "not slow", "-k", "passes")
    assert (status, "1 passed, 1 deselected" in out) == (0, True)
    assert spawn("pypto-run", "-m", "pytest", "-x").status == 1
    assert_refused(spawn("pypto-run", "-m", "absent"), "No module named absent")


@pytest.mark.parametrize(("dtype", "count"), [("<u4", "0x2"), (">u4", "02")])
def test_run_writes_only_the_outputs_of_ir(call, dtype, count):
    np.save("x.npy", np.arange(64, dtype=dtype))
    before = Path("x.npy").read_bytes()
    assert call(run, "shift.mlir", "x.npy", "out.npy", count, "--blocks", "2") == (0, "", "")
    assert np.load("out.npy").tolist() == list(range(0, 256, 4))
    assert Path("x.npy").read_bytes() == before


def test_run_prints_the_warnings_of_ir_as_a_compiler_does(call):
    np.save("x.npy", np.zeros(4, np.uint32))
    status, _, err = call(run, "shift.mlir", "x.npy", "out.npy", "1")
    assert (status, err.startswith("shift.mlir:11:3: warning: ")) == (0, True)
    assert err.endswith("  pl.load %t, %x[%c0]\n  ^\n")


@pytest.mark.parametrize("number", ["-1e-3", "-inf", "-2", "007"])
def test_run_takes_numbers_as_people_write_them(call, number):
    text = """pl.kernel @k(%out: !pl.tensor<1xf32>, %value: f32, %index: i64) {
      pl.setval %out[%index], %value
    }"""
    assert call(run, saved(text), "out.npy", number, "0").status == 0
    assert np.load("out.npy")[0] == np.float32(number)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x.npy"], "Expected 3 args, got 1"),
        (["absent.npy", "out.npy", "1"], "absent.npy: No such file"),
        (["shift.mlir", "out.npy", "1"], "cannot be read as a .npy array"),
        (["floats.npy", "out.npy", "1"], "dtype mismatch"),
        (["x.npy", "out.npy", "1.5"], "must be a scalar of i64, not '1.5'"),
        (["x.npy", "out.npy", "1", "--blocks", "0"], "positive integer"),
        (["x.npy", "out.npy", "1", "--kernel", "scal"], "did you mean 'scale'?"),
    ],
)
def test_run_refuses_bad_arguments(call, arguments, message):
    np.save("x.npy", np.zeros(64, np.uint32))
    np.save("floats.npy", np.zeros(64, np.float64))
    assert_refused(call(run, "shift.mlir", *arguments), message)
    assert not Path("out.npy").exists()
