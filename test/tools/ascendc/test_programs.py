"""Whole programs: the language's additions to C++, faults, crashes and refusals."""

import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from pypto_mlir import CompileError
from pypto_mlir.tools import run
from pypto_mlir.tools.ascendc import library, program
from pypto_mlir.tools.ascendc.build import Build
from pypto_mlir.tools.ascendc.calls import CALLS
from support.paths import EXAMPLES

PROGRAMS = Path(__file__).parent / "programs"
EXAMPLE = EXAMPLES / "histogram.asc"

OUTPUTS = {
    "launches": '1 2 3 0\n101 1002 3 8\nk<<<1>>>(__ubuf__ " <<<)"\n# 1 "no" __global__ < 5 3510\n',
    "layout": "128 32 128 80 10 160 192 160\n",
    "copies": f"300 301 302 303 {'301 ' * 13}-1 0\n",
}
FAULTS = {
    "misaligned": "asc_loadalign at UB address 4 is misaligned",
    "load-past-ub": "bytes 253728 to 253983 are not inside the 253952 usable bytes",
    "store-before-ub": "asc_storealign is out of range: bytes -32 to -1",
    "sync-in-vf": "asc_sync cannot be used in the vector function accesses",
    "copy-past-gm": "copies 40 bytes, starting at byte 4 of the 40 bytes of global memory",
    "copy-before-gm": "starting at byte -4 of the 40 bytes",
    "host-pointer": "not from aclrtMalloc",
    "swapped": "needs a pointer into UB, but got byte 0 of the 40 bytes of global memory",
    "odd-size": "a multiple of the element's 4, not 6",
    "ub-full": "big does not fit in UB: it needs 253952 bytes, and 253664",
    "scalar-past-gm": "it accessed byte 400 of the 40 bytes of global memory",
    "scalar-in-padding": "wrote out of range, to byte 40 of the 40 bytes",
    "scalar-past-ub": "it accessed UB address 280000",
    "no-notify": "waits for EVENT_ID6 from PIPE_V to PIPE_S",
    "cube-pipe": "not PIPE_M",
    "register-in-kernel": "asc_create_mask_b8 can only be used in a __simd_vf__ function",
    "no-blocks": "1 to 65535 blocks, not 0",
    "direct-call": "the kernel faulty was called as a function",
    "not-a-kernel": "only a __global__ function can be launched",
    "null": "the program crashed (Segmentation fault): it accessed address 0x0",
    "assert": "the program crashed (Abort",
    "overflow": "the program crashed (Segmentation fault)",
}
WARNINGS = {
    "store-past-array": "it reaches bytes 32 to 287 of a, which has 256",
    "index": "an index is outside its array",
    "two-notifies": "sets EVENT_ID7 from PIPE_V to PIPE_S again",
    "dest-max": "aclrtMemcpy failed: it copies 8 bytes, but destMax is 4",
    "memcpy-past": "aclrtMemcpy failed: it is out of range",
    "free-twice": "aclrtFree failed",
}


def line_of(scene):
    lines = (PROGRAMS / "scenes.asc").read_text("utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {scene}"))


def check_conversions(executable, scene, dtype):
    """Every value, the ties between neighbours, and the FP32 values on both sides of each tie."""
    with np.errstate(all="ignore"):
        exact = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float64)
        exact = exact[~np.isnan(exact)]
        ties = ((exact[:-1:7] + exact[1::7]) / 2).astype(np.float32)
        near = [np.nextafter(ties, np.float32(limit)) for limit in (np.inf, -np.inf)]
        values = np.concatenate([exact, ties, *near, [65519.0, 65520.0, 1e300, 1e-300]])
        expected = values[~np.isnan(values)].astype(dtype)
    data = np.append(values[~np.isnan(values)], np.nan).tobytes()
    *words, _, nan = subprocess.check_output([executable, scene], input=data).decode().split()
    assert list(map(int, words[::2])) == expected.view(np.uint16).tolist()
    assert list(map(float.fromhex, words[1::2])) == expected.astype(np.float64).tolist()
    assert nan == "nan"


def test_the_scenes_of_a_program_saved_on_windows(build, tmp_path, capfd):
    """One test, so that parallel workers do not each build the program."""
    (folder := tmp_path / '我的 "kernels"').mkdir()
    for file in PROGRAMS.iterdir():
        (folder / file.name).write_text(file.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    built = build(path := folder / "scenes.asc")

    def play(*arguments):
        return (*program.execute(built, arguments), *capfd.readouterr())

    for scene, output in OUTPUTS.items():
        assert play(scene) == (0, None, output, "")
    assert play("arguments", "--check", "a 中") == (42, None, "--check|a 中\n", "")
    for scene, message in FAULTS.items():
        status, error, *_ = play(scene)
        assert status, scene
        assert message in error.message
        assert (os.path.abspath(error.position.file), error.position.line) == (
            str(path),
            line_of(scene),
        ), scene
    assert "block 1 of faulty, launched at" in play("no-notify")[1].report()
    for scene, message in WARNINGS.items():
        status, error, _, text = play(scene)
        assert (status, error, text.count("\n")) == (0, None, 1), scene
        assert text.startswith(f"{path}:{line_of(scene)}: warning: ")
        assert message in text
    status, error, *_ = play("killed")
    assert (status, error.message) == (137, "the program was ended by a signal (Killed)")
    check_conversions(built.executable, "half", np.float16)
    check_conversions(built.executable, "bfloat16", ml_dtypes.bfloat16)


def test_the_example_passes(compiler, capfd):
    assert run.main([str(EXAMPLE), "40000"]) == 0
    assert capfd.readouterr() == ("40000 bytes in 3 blocks: PASSED\n", "")


@pytest.fixture
def refusal(compiler, tmp_path):
    def report(source):
        (path := tmp_path / "bad.asc").write_text(source)
        (folder := tmp_path / "build").mkdir()
        with pytest.raises(CompileError) as caught:
            Build(str(path), folder).make()
        return caught.value.report().replace(f"{tmp_path}/", "")

    return report


def test_compile_errors_are_at_the_users_lines(refusal, tmp_path):
    (tmp_path / "local.h").write_text("\n__simd_vf__ void f(vector_float x) { asc_exp(x); }\n")
    report = refusal(
        """#include "local.h"
        __global__ __vector__ void k(int n) { __ubuf__ int a[8], b[8];
            vector_half h; vector_bool m; asc_xor(h, h, h, m); }
        int main() {
            k
            <<<1,
               missing>>>(1);
            aclrtCreateStream(nullptr);
            k<<<1>>>(1, 2);
        }"""
    )
    places = re.findall(r"(?m)^(.+?:\d+):\d+: error", report)
    assert places == ["local.h:2", "bad.asc:3", "bad.asc:7", "bad.asc:8", "bad.asc:9"]
    assert "'asc_exp' is not supported" in report
    assert "'aclrtCreateStream' is not supported" in report
    assert "asc_xor(dst, src0, src1, mask) takes vector_int8_t, vector_uint8_t" in report
    assert "pypto_asc" not in report


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('\n#include "kernel_operator.h"', "the header 'kernel_operator.h' is not supported"),
        ("\n__global__ __cube__ void k() {}", "'__cube__' is not supported"),
        ("void f() {\nk<<<1>>(); }", "a launch is written kernel<<<"),
        ("void f() {\n1<<<1, 0>>>(); }", "'<<<' must follow the name of a kernel"),
        ("void f() {\n__ubuf__ int a[2] = {1}; }", "cannot have an initialiser"),
    ],
)
def test_refusals(refusal, source, message):
    assert re.match(rf"bad.asc:2:\d+: error: .*{re.escape(message)}", refusal(source))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int f() { return 0; }", "bad.asc: the program has no main function"),
        ("int f(); int main() { return f(); }", "bad.asc could not be linked"),
        ("int\0main", "bad.asc:1: the file is not UTF-8 text"),
    ],
)
def test_refusals_of_a_whole_file(refusal, source, message):
    assert message in refusal(source)


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        ([], {"CXX": "'c++"}, "$CXX cannot be split into words"),
        ([], {"CXX": "", "PATH": ""}, "needs a C++ compiler, but none of c++, g++, clang++"),
        ([], {"CXX": "no-such-c++ -O2"}, "'no-such-c++', which $CXX names, was not found"),
    ],
)
def test_the_command_says_what_it_lacks(flags, variables, message, monkeypatch, capfd):
    for name, value in ({"PYPTO_CHECK": "0"} | variables).items():
        monkeypatch.setenv(name, value)
    assert run.main([*flags, str(EXAMPLE)]) == 1
    output, errors = capfd.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert message in errors


def test_native_functions_are_cached_until_their_definition_changes(monkeypatch, tmp_path):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path))
    compiled = []
    monkeypatch.setattr(library, "_compile", lambda symbols: compiled.append(symbols) or b"code")
    symbol = next(symbol for symbol, call in CALLS.items() if call.name == "asc_and")
    names = f"\0main\0{symbol}\0".encode()
    assert library.object_for(names) == library.object_for(names) == b"code"
    assert compiled == [[symbol]]
    changed = CALLS[symbol]._replace(body=CALLS[symbol].body.replace("vf.and", "vf.or"))
    monkeypatch.setitem(CALLS, symbol, changed)
    library.object_for(names)
    assert len(compiled) == 2
