"""What the frontend refuses, and how it says so."""

import functools
import itertools
import pickle
import runpy
import textwrap

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from support.kernels import line_of, load

HEADER = """\
def forever(n): return forever(n)
def plain(n): return n
def either(n, t):
    if n: return t
    return 1
@pl.vector_function
def inner(t, n):
    {vector}
@pl.jit
def kernel(x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32], n: pl.DT_INT32):
    kind = pl.TileType([1, 64], pl.DT_FP32)
    t = pl.make_tile(kind, addr=0)
    g = pl.make_tile_group(type=kind, addrs=256, mutex_ids=[0, 1])
"""


class Broken:
    @property
    def size(self):
        raise KeyError("size")


HOST = {"TABLE": {"m": 1}, "ARRAY": np.arange(3), "BROKEN": Broken(), "SQUARE": lambda n: n * n}


def define(body, vector="pass"):
    return load(HEADER.format(vector=vector) + textwrap.indent(body, "    "), **HOST).kernel


def refusal(kernel):
    with pytest.raises(CompileError) as caught:
        kernel(np.zeros((1, 64), np.float32), 1)
    error = caught.value
    file, line, column, _ = error.position
    first, quoted, caret = str(error).splitlines()[:3]
    assert first.startswith(f"{file}:{line}:{column}: error: ")
    assert quoted.strip() == line_of(error)
    assert caret.strip() == "^"
    return error


IN_KERNEL = {
    "y = knd": "Undefined variable 'knd'; did you mean 'kind'",
    "for i in pl.range(n): total = total + i": "Undefined variable 'total'",
    "pl.lod(t, x)": "did you mean 'pl.load'",
    "pl.system.bar_al()": "did you mean 'pl.system.bar_all'",
    "y = pl.MemorySpace.Vex": "did you mean 'pl.MemorySpace.Vec'",
    "y = x.shap": "did you mean 'shape'",
    "g.nxt()": "did you mean 'next'",
    "pl.load(t, x, ofsets=[0, 0])": "did you mean 'offsets'",
    "pl.load(t)": "missing the required argument 'src_tensor'",
    "pl.load(x, t)": "needs a tile for 'dst_tile', but got a tensor",
    "pl.make_tile(kind, addr=n)": "needs a constant integer",
    "pl.TileType([1, n], pl.DT_FP32)": "compile-time constant",
    "pl.simt.thread_idx()": "pl.simt.thread_idx can only be used in SIMT code",
    "y = range(n)": "not over the builtin range",
    "y = n @ n": "the @ operator is not supported",
    "y = [0] * 70000": "a sequence is limited to 65536 items",
    "a, *b = 1, 2": "* unpacking is not supported",
    "y = 0 ** -1": "this power cannot be computed",
    "y = pl.make_tuple()": "needs at least one field=value",
    "y = pl.make_tuple(1, a=2)": "too many positional arguments",
    "y = pl.astype(x=n, dtype=pl.DT_INT64)": "by position, not as a keyword",
    "pl.TileType([1, 64], pl.DT_FP32, pad=4)": "pad is a pl.TilePad or 0 to 3, not 4",
    "pl.make_tile(kind, addr=0, size=0)": "must be positive, not 0",
    "pl.getval(pl.make_tensor(x, [4], dtype=pl.DT_HF8), 0)": "is a storage type",
    "pl.set_validshape(t, n)": "needs a list for 'shape'",
    "y = t.valid_shap": "did you mean 'valid_shape'",
    "y = pl.make_ptr(x).dtyp": "did you mean 'dtype'",
    "t.shape = 1": "cannot assign to the attribute 'shape'",
    "g.next(1)": "next() takes no arguments",
    "y = x[0]": "takes 2 indices, not 1",
    "y = (1, 2)[2]": "index 2 is out of range",
    "y = (t, 1)[n]": "must have one type",
    "y = t if n else 1": "must have one type",
    "y = either(n, t)": "what 'either' returns must have one type",
    "y = TABLE": "Unsupported closure variable type: dict",
    "y = TABLE['k']": "KeyError",
    "y = BROKEN.size": "KeyError",
    "if ARRAY: pass": "ambiguous",
    "if ARRAY == 1: pass": "ambiguous",
    "y = SQUARE(n)": "write it with `def`",
    "y = x * 2": "arithmetic works on scalars",
    "if t: pass": "a condition must be a scalar",
    "y = x is None": "`is` compares constants",
    "y = pl.constexpr(n)": "needs a compile-time constant",
    "y = float(n)": "pl.astype",
    "a, b = 1, 2, 3": "cannot unpack a sequence of 3 into 2",
    "pl.make_tuple(a=1).a = 2": "immutable named tuple field",
    "for i in range(4): pass": "pl.range(...), not over the builtin range",
    "for i in [1, 2]: pass": "only over pl.range",
    "while n: pass\nelse: pass": "`else` on a loop",
    "return 1": "cannot return a value",
    "with plain(1): pass": "pl.section_vector()",
    "plain(1, 2)": "wrong arguments for 'plain'",
    "n(1)": "cannot be called",
    "kernel(x, n)": "plain helper",
    "vf.create_mask()": "can only be used inside @pl.vector_function",
    "assert n": "assert is not supported in a kernel; use pl.pto_assert",
    "print(n)": "use pl.printf or pl.dump_data",
    "raise ValueError": "raise is not supported in a kernel; ",
    "try: pass\nfinally: pass": "try is not supported in a kernel; ",
    "del n": "del is not supported in a kernel; ",
    "import math": "import is not supported in a kernel; ",
    "global q": "global is not supported in a kernel; ",
    "def f(): pass": "def is not supported in a kernel; ",
    "y = lambda: 1": "lambda is not supported in a kernel; ",
    "y = f'{n}'": "f-string is not supported in a kernel; ",
    "plain(*[1])": "* unpacking is not supported",
    "plain(**TABLE)": "** unpacking is not supported",
    "y = [i for i in pl.range(n)]": "comprehension over run-time values",
}

IN_VECTOR_FUNCTION = {
    "return": "cannot contain return",
    "plain(1)": "cannot call non-vector inline function 'plain'",
    "y = pl.get_block_idx()": "is not supported inside @pl.vector_function",
    "with pl.section_vector(): pass": "is not supported inside @pl.vector_function",
    "y = vf.load_aling(t, 0)": "did you mean 'vf.load_align'",
    "vf.load_align(t, 0)": "must be assigned",
    "y = vf.load_align(t, 0) + 1": "use vf.adds",
    "inner(t, n)": "recursion",
}


@pytest.mark.parametrize("body", IN_KERNEL)
def test_refused_in_a_kernel(body):
    error = refusal(define(body))
    assert IN_KERNEL[body] in error.message
    assert line_of(error) == body.splitlines()[0]


@pytest.mark.parametrize("body", IN_VECTOR_FUNCTION)
def test_refused_in_a_vector_function(body):
    error = refusal(define("inner(t, n)", body))
    assert IN_VECTOR_FUNCTION[body] in error.message
    assert line_of(error) == body
    assert "note: called from here\n    inner(t, n)" in str(error)


@pytest.mark.parametrize(
    ("body", "message", "line"),
    [
        ("forever(n)", "recursion", "def forever(n): return forever(n)"),
        ("if n: t = 1\ny = t", "'t', where paths meet, must have one type", "y = t"),
        ("while n:\n y = t\n t = g", "'t', which a loop carries", "y = t"),
        ("with pl.section_cube():\n with pl.section_vector(): pass", "nested", "with pl.section_v"),
    ],
)
def test_the_line_that_is_blamed(body, message, line):
    error = refusal(define(body))
    assert message in error.message
    assert line_of(error).startswith(line)


@pytest.mark.parametrize(
    ("options", "parameter", "message"),
    [
        ("", "x", "missing type annotation"),
        ("", "x: int", "must be a pl.Tensor, "),
        ("", "x: 'pl.Tensor[[M], pl.DT_FP32]'", "'M' is not defined"),
        ("", "x: pl.Tensor[[0, 64], pl.DT_FP32]", "not 0"),
        ("", "x: pl.Tensor[[1.0, 64], pl.DT_FP32]", "not 1.0"),
        ("", "x: pl.Tensor[[..., 64], pl.DT_FP32]", "a final '...'"),
        ("", "x: pl.Tensor[[1, 64]]", "pl.Tensor[[extents], dtype]"),
        ("", "*x", "* or **"),
        ("arch='a3'", "x: pl.Tensor[[1, 64], pl.DT_FP32]", "a3"),
    ],
)
def test_refused_signature(options, parameter, message):
    kernel = load(f"@pl.jit({options})\ndef kernel({parameter}, n: pl.DT_INT32): pass").kernel
    assert message in refusal(kernel).message


def test_a_wrapped_helper_is_judged_by_its_own_source():
    def helper(n):
        return n

    @functools.wraps(helper)
    def wrapper(value):
        return helper(value) + 1

    @pl.jit
    def kernel(out: pl.Tensor[[2], pl.DT_INT64], n: pl.DT_INT64):
        out[0], out[1] = wrapper(n), HOST["SQUARE"](3)

    kernel(out := np.zeros(2, np.int64), 4)
    assert out.tolist() == [5, 9]


VALUES = """
    n x t g kind None 'a' -1 2**70 1.5 () (n,t) ... pl plain pl.DT_FP4 ARRAY TABLE
"""
USES = """
    y=-V y=V+V y=V*2 y=V**2 y=2**V y=V<n y=V==V y=(V)[n] y=(V)[0] y=t[V,0] y=(1,2)[V] y=(1,2)[V:]
    x[0,0]=V (V)[0]=1 y=(V)() y=min(V,n) y=len(V) y=g[V] y=(n)in(V) y=(V)in(1,2)
    y=(V)in(pl.range(3)) y=(V)if(n)else(V) y=not(V) a,b=V y:V=1 inner(V,V) pl.load(t,x,V)
    pl.load(t,x,[0,0],order=V) pl.add(t,t,V) pl.set_validshape(t,V) pl.TileType(V,pl.DT_FP32)
    pl.TileType([1,64],V) pl.TileType([1,64],pl.DT_FP32,valid_shape=V) pl.make_tile(kind,addr=V)
    pl.make_tile_group(type=kind,addrs=0,depth=V)
    pl.make_tile_group(type=kind,addrs=V,mutex_ids=[V]) pl.const(V,pl.DT_INT8) pl.astype(n,V)
"""


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_no_other_exception_escapes():
    escaped = []
    for use, value in itertools.product(USES.split(), VALUES.split()):
        body = use.replace("V", value)
        try:
            define(body).definition.translate()
        except CompileError as error:
            escaped += [] if error.position else [(body, error)]
        except Exception as error:
            escaped.append((body, error))
    assert not escaped, "\n".join(map(repr, escaped))


def test_errors_can_cross_processes():
    error = refusal(define("y = missing"))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


SCRIPT = """\
import pypto_mlir.language as pl
# 逐元素相加
@pl.jit
def 核(out: pl.Tensor[[1], pl.DT_INT64]):
    '''说明'''
    for i in pl.range(4):  # 循环
        out[0] += i
@pl.jit
def bad(out: pl.Tensor[[1], pl.DT_INT64]):
    数 = missing
"""


@pytest.mark.parametrize(
    ("encoding", "newline", "indent"),
    [
        ("utf-8", "\n", "    "),
        ("utf-8-sig", "\r\n", "    "),
        ("utf-8", "\r\n", "\t"),
        ("gbk", "\n", "  "),
    ],
)
def test_untidy_files(tmp_path, encoding, newline, indent):
    path = tmp_path / "my 内核 {0}.py"
    cookie = "# coding: gbk\n" if encoding == "gbk" else "\f\n"
    path.write_text(cookie + SCRIPT.replace("    ", indent), encoding, newline=newline)
    names, out = runpy.run_path(str(path)), np.zeros(1, np.int64)
    names["核"](out)
    assert out[0] == 6
    with pytest.raises(CompileError) as caught:
        names["bad"](out)
    assert str(caught.value).splitlines() == [
        f"{path}:11:{len(indent) + 5}: error: Undefined variable 'missing'",
        f"{indent}数 = missing",
        f"{indent}     ^",
    ]


def test_a_kernel_without_source():
    names = {"pl": pl}
    exec("@pl.jit\ndef kernel(n: pl.DT_INT32): pass", names)
    with pytest.raises(CompileError, match="source of 'kernel' is not available"):
        names["kernel"](1)
