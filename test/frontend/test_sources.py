"""Only the text that Python has loaded is compiled, with annotations as they were when defined."""

import importlib
import os
import py_compile
import subprocess
import sys

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from support.kernels import line_of, load

HELPER = "def scale(v):\n    return v * {}\n"
NARROWING = (
    "import pypto_mlir.language as pl\ndef scale(v):\n    w: pl.DT_{} = v * 70000\n    return w\n"
)
USER = """\
import pypto_mlir.language as pl
import edited_helper
@pl.jit
def kernel(x: pl.Tensor[[1], pl.DT_INT64]):
    x[0] = edited_helper.scale(x[0])
def make(n):
    @pl.jit
    def made(x: pl.Tensor[[1], pl.DT_INT64]):
        x[0] = n + 10
    return made
"""


class Project:
    def __init__(self, folder):
        self.folder = folder

    def save(self, name, text):
        """Every version has the same time, so that only its text can tell it from another."""
        (path := self.folder / f"edited_{name}.py").write_bytes(text.encode())
        os.utime(path, (1e9, 1e9))
        return path

    def load(self, name):
        importlib.invalidate_caches()
        module = sys.modules.get(name := f"edited_{name}")
        return importlib.reload(module) if module else importlib.import_module(name)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project = Project(tmp_path)
    project.save("helper", HELPER.format(2))
    project.save("user", USER)
    yield project
    for name in ("edited_helper", "edited_user"):
        sys.modules.pop(name, None)


def result(kernel):
    kernel(x := np.ones(1, np.int64))
    return x[0]


@pytest.mark.parametrize("header", ["", "# One more line.\n"])
def test_a_reloaded_helper(project, header):
    kernel = project.load("user").kernel
    assert result(kernel) == 2
    project.save("helper", header + HELPER.format(3))
    assert result(kernel) == 2
    project.load("helper")
    assert result(kernel) == 3


def test_an_edit_that_changes_no_bytecode(project):
    project.save("helper", NARROWING.format("INT32"))
    kernel = project.load("user").kernel
    project.save("helper", NARROWING.format("INT16"))
    assert result(kernel) == 70000
    project.load("helper")
    assert result(kernel) == 70000 - 2**16


@pytest.mark.parametrize("edit", [lambda text: text.replace("0", "1"), lambda text: "def (", None])
def test_files_that_change_before_the_first_launch(project, edit):
    user = project.load("user")
    for path in project.folder.glob("*.py"):
        path.write_text(edit(path.read_text().replace("2", "3"))) if edit else path.unlink()
    assert (result(user.kernel), result(user.make(1))) == (2, 11)


def test_a_helper_that_changed_before_it_was_seen(project):
    project.load("helper")
    project.save("helper", HELPER.format(2.0))
    with pytest.raises(CompileError, match=r"helper.py:1.* 'scale' has changed since.*reload"):
        result(project.load("user").kernel)
    project.save("helper", "# It has only moved.\n" + HELPER.format(2))
    assert result(sys.modules["edited_user"].kernel) == 2


def test_stale_bytecode(project):
    py_compile.compile(
        project.save("helper", HELPER.format(2)),
        invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP,
    )
    project.save("helper", HELPER.format(3))
    assert project.load("helper").scale(1) == 2
    with pytest.raises(CompileError, match="__pycache__"):
        result(project.load("user").kernel)


def test_an_error_quotes_the_reloaded_line(project):
    result(kernel := project.load("user").kernel)
    project.save("helper", HELPER.format("q"))
    project.load("helper")
    with pytest.raises(CompileError, match="Undefined variable 'q'") as caught:
        result(kernel)
    assert line_of(caught.value) == "return v * q"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + HELPER.format(2).replace("\n", "\r\n"),
        "\f\n# \u2028 \u4e2d\n" + HELPER.format(2).rstrip(),
        "from __future__ import annotations\n" + HELPER.format("[2 * k for k in (0, 1)][1]"),
        HELPER.format("(2 if 1e999 - 1e999 != 0 else 3)"),
        "class C:\n    @staticmethod\n    def f(v):\n        return v * 2\nscale = C.f",
        "if 0:\n    def scale(v): return v\nelse:\n    def scale(v): return v * 2",
    ],
)
def test_unusual_files_are_not_taken_for_edited(project, text):
    project.save("helper", text)
    assert result(project.load("user").kernel) == 2


def checked_double(v, mode=1):
    if mode != 1:
        assert mode == 2, "pytest rewrites this"
    return v * 2


def test_a_helper_that_pytest_has_rewritten():
    @pl.jit
    def kernel(x: pl.Tensor[[1], pl.DT_INT64]):
        x[0] = checked_double(x[0])

    assert result(kernel) == 2


def run(project, script, *options):
    (path := project.folder / "script.py").write_text(script)
    environment = os.environ | {"IPYTHONDIR": str(project.folder)}
    command = [sys.executable, *options, path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def test_without_assertions_and_docstrings(project):
    project.save("helper", 'def scale(v):\n    "Doubles."\n    if 0: assert v\n    return v * 2\n')
    script = "import numpy, edited_user\nedited_user.kernel(x := numpy.ones(1, int))\nprint(*x)"
    assert run(project, script, "-OO") == ["2"]


AUTORELOAD = """
import os, pathlib
from IPython.core.interactiveshell import InteractiveShell

def cell(text):
    InteractiveShell.instance().run_cell(text, store_history=True).raise_error()

def edit(name, old, new):
    path = pathlib.Path(__file__).with_name(name)
    time = path.stat().st_mtime + 10
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (time, time))

LAUNCH = "edited_user.kernel(x := numpy.ones(1, int)); print(*x)"
cell("%load_ext autoreload\\n%autoreload 2")
cell("import numpy, edited_user")
cell(LAUNCH)
edit("edited_helper.py", "2", "3")
cell(LAUNCH)
edit("edited_user.py", "(x[0])", "(x[0]) + 1")
cell(LAUNCH)
"""


def test_ipythons_autoreload(project):
    pytest.importorskip("IPython")
    helper = "import math\n\ndef scale(v):\n    if v: pass\n    return v * math.floor(\n2)\n"
    project.save("helper", helper)
    assert run(project, AUTORELOAD) == ["2", "3", "4"]


FUTURE = pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])


@FUTURE
@pytest.mark.parametrize("quote", ["", "'"])
def test_annotations_in_a_loop(future, quote):
    names = load(
        f"{future}kernels = []\n"
        "for dtype, size in ((pl.DT_UINT32, 2), (pl.DT_INT32, 3)):\n"
        "    @pl.jit\n"
        f"    def kernel(x: {quote}pl.Tensor[[size for _ in [0]], dtype]{quote}):\n"
        "        x[0], x[1] = x[0] > 0, size\n"
        "    kernels.append(kernel)\n"
    )
    names.kernels[0](unsigned := np.full(2, -1, np.int32))
    names.kernels[1](signed := np.full(3, -1, np.int32))
    # The body reads the global, as a Python function would.
    assert (unsigned.tolist(), signed.tolist()) == ([1, 3], [0, 3, -1])


LATE_KERNEL = "def kernel(x: pl.Tensor[[1], dtype]): x[0] = x[0] > 0"


@pytest.mark.parametrize(
    "definition",
    [
        f"def make(dtype):\n    {LATE_KERNEL}\n    return kernel\nfunctions = map(make, dtypes)",
        f"for dtype in dtypes:\n    {LATE_KERNEL}\n    functions.append(kernel)",
    ],
)
@FUTURE
def test_a_late_decorator_never_takes_another_dtype(future, definition):
    names = load(
        f"{future}dtype, dtypes, functions = pl.DT_INT32, (pl.DT_UINT32, pl.DT_INT32), []\n"
        f"{definition}\nkernels = [pl.jit(function) for function in functions]\n"
    )
    x, is_loop = np.full(1, -1, np.int32), definition.startswith("for")
    if future or (is_loop and sys.version_info >= (3, 14)):
        with pytest.raises(CompileError, match="the value that 'dtype' had at the def"):
            names.kernels[0](x)
    else:
        names.kernels[0](x)
        assert x[0] == 1


@FUTURE
def test_jit_is_called_inside_the_loop(future):
    names = load(
        f"{future}kernels = []\nfor dtype in (pl.DT_UINT32, pl.DT_INT32):\n"
        f"    {LATE_KERNEL}\n    kernels.append(pl.jit(kernel))\n"
    )
    x = np.full((2, 1), -1, np.int32)
    for kernel, row in zip(names.kernels, x, strict=True):
        kernel(row)
    assert x.tolist() == [[1], [0]]


def test_an_edit_to_the_last_digit_of_a_float(project):
    project.save("helper", HELPER.format("0.9999999999999999"))
    project.load("helper")
    project.save("helper", HELPER.format("1.0"))
    with pytest.raises(CompileError, match="has changed since Python loaded it"):
        result(project.load("user").kernel)


def test_bytecode_without_docstrings(project):
    path = project.save("helper", 'def scale(v):\n    "Triples."\n    return v * 3\n')
    py_compile.compile(path, importlib.util.cache_from_source(path), optimize=2)
    assert project.load("helper").scale.__doc__ is None
    assert result(project.load("user").kernel) == 3


@FUTURE
def test_a_helpers_local_is_annotated_with_a_local_of_its_factory(future):
    names = load(
        f"{future}dtype = pl.DT_INT32\n"
        "def make(dtype):\n"
        "    def narrow(v):\n        w: dtype = v * 70000\n        return w\n"
        "    def helper(v): return narrow(v)\n"
        "    @pl.jit\n"
        "    def kernel(x: pl.Tensor[[1], pl.DT_INT64]): x[0] = helper(x[0])\n"
        "    return kernel\n"
    )
    assert result(names.make(pl.DT_INT16)) == 70000 - 2**16


def test_a_helper_does_not_see_the_locals_of_an_inner_factory():
    names = load(
        """
        n = 2
        def outer():
            def helper(v): return v * n
            def inner(n):
                @pl.jit
                def kernel(x: pl.Tensor[[1], pl.DT_INT64]): x[0] = helper(x[0]) + n
                return kernel
            return inner(10)
        """
    )
    assert result(names.outer()) == 12


def test_a_postponed_annotation_may_name_what_follows():
    names = load(
        """
        from __future__ import annotations
        size = 1
        @pl.jit
        def kernel(x: pl.Tensor[[size], LATER]):
            x[0] = 5
        size, LATER = 2, pl.DT_INT64
        """
    )
    assert result(names.kernel) == 5


@FUTURE
def test_names_for_type_checkers(future):
    if not future and sys.version_info < (3, 14):
        pytest.skip("this Python evaluates annotations at once")
    names = load(
        f"{future}def helper(v: Unknown) -> Unknown: return v + 4\n"
        "@pl.vector_function\ndef nothing(v: Unknown): pass\n"
        "@pl.jit\ndef kernel(x: pl.Tensor[[1], pl.DT_INT64]) -> Unknown:\n"
        "    nothing(1)\n    x[0] = helper(x[0])\n"
        "@pl.jit\ndef bad(x: Unknown): pass\n"
    )
    assert result(names.kernel) == 5
    with pytest.raises(CompileError, match="the annotation of 'x' raised NameError"):
        result(names.bad)
