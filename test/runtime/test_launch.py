"""Launching: forms, blocks, threads, arguments, and what a run reports."""

import array
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from pypto_mlir.runtime.npu.streams import Stream
from support.kernels import line_of, load

Vector = pl.Tensor[[pl.DYNAMIC], pl.DT_INT32]


@pl.jit
def divide(out: Vector, x: Vector, by: pl.DT_INT32 = 1):
    for i in pl.range(pl.get_block_idx(), out.shape[0], pl.get_block_num()):
        out[i] = x[i] // by


def vectors(size=100):
    return np.zeros(size, np.int32), np.arange(size, dtype=np.int32)


@pytest.mark.parametrize("form", [None, 3, np.int64(3), (None, 5), (Stream(), 1000)])
@pytest.mark.parametrize("threads", ["", "1", "7"])
def test_forms_and_threads(form, threads, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", threads)
    launch, (out, x) = divide if form is None else divide[form], vectors()
    assert launch(out, x) is None
    assert (out == x).all()
    launch(out, by=3, x=x)
    assert (out == x // 3).all()


@pytest.mark.parametrize(
    ("form", "error"),
    [
        *((n, ValueError) for n in (0, -1, (None, 0), (None, 1, {}))),
        *((n, TypeError) for n in (1.0, True, "2", None, (0, 1), (), np.ones(2), slice(2))),
    ],
)
def test_refused_form(form, error):
    with pytest.raises(error) as caught:
        divide[form]
    assert isinstance(caught.value, CompileError)


@pytest.mark.parametrize("setting", ["0", "-1", "many"])
def test_refused_thread_count(setting, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="PYPTO_NUM_THREADS"):
        divide[2](*vectors())


@pytest.mark.parametrize("sections", [[], ["vector"], ["cube"], ["cube", "vector"]])
def test_block_indices(sections):
    body = "".join(f"    with pl.section_{s}(): note(out, {int(s == 'cube')})\n" for s in sections)
    kernel = load(
        "def note(out, side):\n"
        "    i = pl.get_block_idx()\n"
        "    out[side, i, 0] += pl.get_block_num()\n"
        "    out[side, i, 1], out[side, i, 2] = pl.get_subblock_num(), pl.get_subblock_idx()\n"
        "@pl.jit\ndef kernel(out: pl.Tensor[[2, 70, 3], pl.DT_INT64]):\n"
        + (body or "    note(out, 0)")
    ).kernel
    for asked in (1, 3, 100):
        blocks = min(asked, 32 if "cube" in sections else 64)
        out, expected = np.zeros((2, 2, 70, 3), np.int64)
        if "cube" in sections:
            expected[1, :blocks] = blocks, 1, 0
        if len(sections) == 2:
            expected[0, : 2 * blocks] = [(blocks, 2, i % 2) for i in range(2 * blocks)]
        elif "cube" not in sections:
            expected[0, :blocks] = blocks, 1, 0
        kernel[asked](out)
        np.testing.assert_array_equal(out, expected)


def test_first_launches_from_several_threads():
    kernel = pl.jit(divide.__wrapped__)

    def work(by):
        out, x = vectors(1000)
        for _ in range(20):
            if by:
                kernel[4](out, x, by)
            else:
                with pytest.raises(KernelError):
                    kernel[4](out, x, by)
        return not by or (out == x // by).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


PROCESS = """
import atexit, os, threading
import numpy as np
import pypto_mlir.language as pl

def check(label):
    @pl.jit
    def kernel(out: pl.Tensor[[8], pl.DT_INT64]):
        out[pl.get_block_idx()] = pl.get_block_idx()
    kernel[8](out := np.zeros(8, np.int64))
    print(label, out.sum(), flush=True)

check("parent")
if not os.fork():
    check("child")
    os._exit(0)
os.wait()
atexit.register(check, "exit")
threading.Thread(target=lambda: (threading.main_thread().join(), check("late"))).start()
"""


def test_after_fork_and_while_python_exits(tmp_path):
    (script := tmp_path / "script.py").write_text(PROCESS)
    environment = os.environ | {"PYPTO_NUM_THREADS": "3"}
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=environment, timeout=120
    )
    assert done.stdout == "parent 28\nchild 28\nlate 28\nexit 28\n", done.stderr


class DLPack:
    def __init__(self, owner):
        self.__dlpack__ = owner.__dlpack__


class OlderDLPack:
    def __init__(self, owner):
        self.__dlpack__ = lambda: owner.__dlpack__()


def torch_view(x):
    return pytest.importorskip("torch").from_numpy(x)


@pytest.mark.parametrize("view", [np.asarray, memoryview, DLPack, OlderDLPack, torch_view])
def test_arguments_are_not_copied(view):
    memory = np.arange(10, dtype=np.int32)
    divide(view(memory[1:]), view(memory[:-1]))  # Each element written is the next one read.
    assert not memory.any()


def test_buffers_unaligned_and_read_only_inputs():
    out, x = array.array("i", [0, 0]), np.frombuffer(b"\0\6\0\0\0\x08\0\0\0", np.int32, offset=1)
    divide(out, x, 2)
    assert out.tolist() == [3, 4]


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda x: x.view(np.float32), TypeError, "dtype mismatch"),
        (lambda x: x.view(">i4"), TypeError, "little-endian"),
        (lambda x: x.reshape(2, -1), ValueError, "rank 2"),
        (lambda x: x[:0], ValueError, "positive"),
        (lambda x: x[::2], ValueError, "not contiguous"),
        (lambda x: DLPack(x[::-1]), ValueError, "not contiguous"),
        (lambda x: torch_view(x)[::2], ValueError, "not contiguous"),
        (lambda x: torch_view(x).to("meta"), TypeError, "CPU tensor"),
        (read_only, ValueError, "read-only"),
        (lambda x: DLPack(read_only(x)), ValueError, "read-only"),
        (lambda x: memoryview(x).toreadonly(), ValueError, "read-only"),
        (lambda x: x.tolist(), TypeError, "type list"),
        (lambda x: x[0], TypeError, "type int32"),
    ],
)
def test_refused_tensor(spoil, error, message):
    out, x = vectors()
    with pytest.raises(error, match=f"argument 'out' .*{message}") as caught:
        divide(spoil(out), x)
    assert line_of(caught.value).startswith("def divide")
    assert not out.any()


@pl.jit
def scalars(out: pl.Tensor[[3], pl.DT_FP32], i: pl.DT_INT32, f: pl.DT_FP32, *, b: pl.DT_BOOL):
    out[0], out[1], out[2] = i, f, b


def test_scalar_arguments():
    scalars(out := np.zeros(3, np.float32), 0xFFFFFFFE, 1e300, b=True)
    assert out.tolist() == [-2, np.inf, 1]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((1.0, 1.0), {"b": True}, "'i' must be an int"),
        ((np.array(1), 1.0), {"b": True}, "'i' must be an int"),
        ((1, 1), {"b": True}, "'f' must be a float"),
        ((1, 1.0), {"b": 1}, "'b' must be a bool"),
        ((1, 1.0), {}, "Expected 4 args, got 3"),
        ((1, 1.0, True), {}, "too many positional"),
        ((1, 1.0), {"b": True, "c": 1}, "'c'"),
    ],
)
def test_refused_scalars_and_counts(arguments, keywords, message):
    with pytest.raises(TypeError, match=message):
        scalars(out := np.zeros(3, np.float32), *arguments, **keywords)
    assert not out.any()


def test_compile_errors_come_before_dtype_errors():
    kernel = load("@pl.jit\ndef kernel(x: Vector, n: pl.DT_FP32): missing", Vector=Vector).kernel
    with pytest.raises(NameError):
        kernel(np.zeros(1), "text")
    with pytest.raises(ValueError, match="argument 'x' has rank 2"):  # Shapes come before both.
        kernel(np.zeros((1, 1)), "text")


def test_one_variant_for_each_static_shape():
    compiled = []
    kernel = load(
        """
        @pl.jit
        def kernel(x: pl.Tensor[[pl.DYNAMIC, 2, pl.STATIC, ...], pl.DT_UINT32]):
            note(x.shape[2:])
            pl.setval(x, 0, x.shape[0] * pl.constexpr(x.shape[-1]))
        """,
        note=compiled.append,
    ).kernel
    for shape in [(1, 2, 3), (5, 2, 3), (5, 2, 4), (2, 2, 3, 7), (9, 2, 3)]:
        kernel(x := np.zeros(shape, np.int32))
        assert x.flat[0] == shape[0] * shape[-1]
    assert compiled == [(3,), (4,), (3, 7)]
    for shape in [(1, 2), (1, 3, 3), (1, 2, 0), ()]:
        with pytest.raises(ValueError, match="argument 'x'") as caught:
            kernel(np.zeros(shape, np.int32))
        assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize("blocks", [1, 8])
def test_the_launch_after_a_fault_works(blocks):
    out, x = vectors()
    with pytest.raises(KernelError, match="division by zero") as caught:
        divide[blocks](out, x, 0)
    assert line_of(caught.value) == "out[i] = x[i] // by"
    divide[blocks](out, x, 2)
    assert (out == x // 2).all()


@pytest.mark.parametrize("short", [np.ones(2, np.int32), None])
def test_a_warning_is_shown_once_at_the_kernels_line(short):
    out = np.full(4, 9, np.int32)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        for _ in range(3):
            divide[2](out, short)
    (warning,) = shown
    assert warning.category is KernelWarning
    assert (warning.filename, warning.lineno) == warning.message.position[:2]
    assert line_of(warning.message) == "out[i] = x[i] // by"
    assert out.tolist() == ([0, 0, 0, 0] if short is None else [1, 1, 0, 0])


def test_decoration():
    assert pl.jit(divide) is pl.jit()(divide) is divide
    assert pl.jit()(vectors) is vectors
    with pytest.raises(TypeError):
        pl.jit(unknown=1)
    with pytest.raises(NotImplementedError):
        pl.vector_function()
    with pytest.warns(DeprecationWarning, match="^@pl.inline is deprecated"):
        assert pl.inline(vectors) is vectors
