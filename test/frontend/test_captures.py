"""A launch runs what Python would run at that moment, and compiles again only if it must."""

import gc
import linecache
import math
import os
import textwrap
import weakref
from types import ModuleType

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError
from pypto_mlir.frontend.kernel import KernelSource
from support.kernels import load

Out = pl.Tensor[[pl.STATIC], pl.DT_FP32]

PRELUDE = """
import collections, contextvars, dataclasses, enum, functools, math, os, types
import numpy as np
"""


class Notebook:
    """Cells that share their globals. `model` is the kernel's expression as plain Python."""

    def __init__(self, setup, expression):
        self.names = {"pl": pl, "Out": Out, "cfg": ModuleType("cfg"), "__name__": "notebook"}
        self.run(PRELUDE + textwrap.dedent(setup))
        self.run(f"@pl.jit\ndef kernel(out: Out):\n    out[0] = {expression}")
        self.model = lambda: eval(expression, self.names)

    def run(self, text):
        text = textwrap.dedent(text)
        file = f"<cell {hash(text)}>"
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        exec(compile(text, file, "exec"), self.names)

    def launch(self, size=1):
        self.names["kernel"](out := np.zeros(size, np.float32))
        return float(out[0])


@pytest.fixture
def translations(monkeypatch):
    calls, translate = [], KernelSource.translate

    def counted(self, *arguments, **options):
        calls.append(self.source.name)
        return translate(self, *arguments, **options)

    monkeypatch.setattr(KernelSource, "translate", counted)
    return calls


LOOPING = "def f():\n    for _ in range(1):\n        return {}\n"
SIZED = """
class C:
    k = 1
    def __init__(self): self.n, self.steps = 1, 0
    def size(self): return self.n * self.k * N
    @property
    def twice(self): return [2.0 * self.n]
    @staticmethod
    def add(v): return v + 1
    @classmethod
    def factor(cls): return cls.k
    def __call__(self): return self.n
    def __bool__(self): return self.n > 1
N, c = 1, C()
"""
POINT = "@dataclasses.dataclass(slots=True)\nclass P:\n    n: int\np = P(1)"
ON_DEMAND = """
class C:
    n, memo = None, {}
    def lazy(self):
        self.n = self.n or 1
        return self.n
    def memoized(self): return self.memo.setdefault(0, 1)
    @functools.cached_property
    def cached(self): return 1
    def through_cached(self): return self.cached
c = C()
"""
HOLDER = """
class C:
    def __init__(self): self.a = np.ones(2)
    def size(self): return self.a.shape[0] + len(self.a)
    def first(self): return self.a[0]
    same = functools.partialmethod(size)
c = C()
"""

CHANGES = {
    "global": ("N = 1", "N", "N = 2"),
    "helper": ("def f(v): return v + 1", "f(1)", "def f(v): return v + 2"),
    "helper's helper": ("def g(): return 1\ndef f(): return g()", "f()", "def g(): return 2"),
    "helper's cell": (
        "def make(n):\n    def f(): return n\n    return f\nf = make(1)",
        "f()",
        "f.__closure__[0].cell_contents = 2",
    ),
    "another closure": (
        "def make(n):\n    def f(): return n\n    return f\nf = make(1)",
        "f()",
        "f = make(2)",
    ),
    "code": ("def f(): return 1\ndef g(): return 2", "f()", "f.__code__ = g.__code__"),
    "default": ("def f(v=1): return v", "f()", "f.__defaults__ = (2,)"),
    "mutable default": ("L = [1]\ndef f(v=L): return v[0]", "f()", "L[0] = 2"),
    "keyword default": ("def f(*, v=1): return v", "f()", "f.__kwdefaults__['v'] = 2"),
    "module attribute": ("cfg.N = 1", "cfg.N", "cfg.N = 2"),
    "class attribute": (SIZED, "C.k", "C.k = 2"),
    "shadowed class attribute": (SIZED, "c.k", "c.k = 2"),
    "class attribute of a temporary": (SIZED, "C().k", "C.k = 2"),
    "property": (SIZED, "c.twice[0]", "c.n = 2"),
    "method's field": (SIZED, "c.size()", "c.n = 2"),
    "method's global": (SIZED, "c.size()", "N = 2"),
    "method": (SIZED, "c.size()", "C.size = lambda self: 2"),
    "static method": (SIZED, "C.add(1)", "def add(v): return v + 2\nC.add = staticmethod(add)"),
    "class method": (SIZED, "C.factor()", "C.k = 2"),
    "callable object": (SIZED, "c()", "c.n = 2"),
    "truth": (SIZED, "1 if c else 2", "c.n = 2"),
    "property in host code": (SIZED + "f = lambda: c.twice[0]", "f()", "c.n = 2"),
    "absent attribute": (SIZED, "getattr(c, 'm', 1)", "c.m = 2"),
    "slot": (POINT + "\nf = lambda q: q.n", "f(p)", "p.n = 2"),
    "reflection": (POINT, "dataclasses.astuple(p)[0]", "p.n = 2"),
    "dict entry": ("D = {'a': {'b': 1}}", "D['a']['b']", "D['a']['b'] = 2"),
    "dict of helpers": ("def f(): return 1\nD = {0: f}", "D[0]()", "D[0] = lambda: 2"),
    "dict get": ("D = {}", "D.get('a', 1)", "D['a'] = 2"),
    "dict values": ("D = {'a': 1}", "sum(D.values())", "D['b'] = 2"),
    "dict keys": ("D = {1: 0}", "[k for k in D][-1]", "D[2] = 0"),
    "membership": ("S = {1}", "1 if 2 in S else 2", "S.add(2)"),
    "list item": ("L = [[1], 5]", "L[0][0]", "L[0][0] = 2"),
    "list length": ("L = [1]", "len(L)", "L.append(1)"),
    "long list": ("L = list(range(100))", "L[99]", "L[99] = 2"),
    "emptied long list": ("L = list(range(100))", "len(L)", "L.clear()"),
    "list in a tuple": ("T = ([1],)", "T[0][0]", "T[0][0] = 2"),
    "deque": ("Q = collections.deque([1])", "sum(Q)", "Q.append(1)"),
    "array item": ("A = np.ones((2, 2))", "A[1][0]", "A[1, 0] = 2"),
    "array shape": ("A = np.ones(2)", "A.shape[0]", "A = np.ones(3)"),
    "whole array": ("A = np.ones(2)", "np.sum(A)", "A[1] = 2"),
    "array method": ("A = np.ones(2)", "A.tolist()[1]", "A[1] = 2"),
    "bytearray": ("B = bytearray(2)", "sum(B)", "B[1] = 2"),
    "lambda's global": ("N = 1\nf = lambda: [N for _ in 'a'][0]", "f()", "N = 2"),
    "host helper's global": ("N = 1\n" + LOOPING.format("N"), "f()", "N = 2"),
    "host helper's dict": ("D = {'a': 1}\n" + LOOPING.format("D['a']"), "f()", "D['a'] = 2"),
    "lambda's module": ("cfg.N = 1\nf = lambda: cfg.N", "f()", "cfg.N = 2"),
    "partial": ("N = 1\nf = functools.partial(lambda a: a + N, 1)", "f()", "N = 2"),
    "cached object": (SIZED + "f = functools.cache(C)", "f().n", "f().n = 2"),
    "cleared cache": ("N = 1\nf = functools.cache(lambda: N)", "f()", "N = 2; f.cache_clear()"),
    "lazy attribute": (ON_DEMAND, "c.lazy()", "c.n = 2"),
    "memo": (ON_DEMAND, "c.memoized()", "c.memo[0] = 2"),
    "cached property": (ON_DEMAND, "c.through_cached()", "c.cached = 2"),
    "absent attribute in host code": ("f = lambda: getattr(cfg, 'N', 1)", "f()", "cfg.N = 2"),
    "attribute in an argument": ("cfg.N = 1\nf = lambda n: getattr(cfg, n)", "f('N')", "cfg.N = 2"),
    "dict view": ("D = {'a': 1}\nV = D.values()", "sum(V)", "D['a'] = 2"),
    "member of a set": (SIZED + "S = {c}", "[m.n for m in S][0]", "c.n = 2"),
    "context variable": ("V = contextvars.ContextVar('V', default=1)", "V.get()", "V.set(2)"),
    "vectorize": ("N = 1\nf = np.vectorize(lambda v: v * N)", "float(f(1))", "N = 2"),
    "single dispatch": (
        "N = 1\nf = functools.singledispatch(abs)\nf.register(int, lambda v: N)",
        "f(1)",
        "N = 2",
    ),
    "field of a record": ("A = np.ones(2, [('a', 'f4')])", "A[0]['a']", "A['a'] = 2"),
    "form of a held array": (HOLDER, "c.size()", "c.a = np.ones(3)"),
    "held array": (HOLDER, "c.size() + c.first()", "c.a[0] = 2"),
    "strides": ("A = np.ones((2, 2))\nf = lambda: A.strides[0]", "f()", "A = A.T"),
    "length of a result": ("A = np.ones(2)\nf = lambda: len(np.unique(A))", "f()", "A[0] = 2"),
    "constructor in host code": (
        "N = 1\nclass P:\n    def __init__(self): self.n = N\nf = lambda: P().n",
        "f()",
        "N = 2",
    ),
    "enum": ("E = enum.Enum('E', 'A B')\ne = E.A", "e.value", "e = E.B"),
    "identity": ("a = b = {}", "1 if a is b else 2", "b = {}"),
    "shadowed builtin": ("", "max(1, 2)", "def max(a, b): return a"),
    "unshadowed builtin": ("def max(a, b): return a", "max(1, 2)", "del max"),
    "int to float": ("N = 1", "isinstance(N, int) + 1", "N = 1.0"),
    "int to bool": ("L = [1] * 9", "isinstance(L[8], bool) + 1", "L[8] = True"),
    "sign of zero": ("N = 0.0", "math.copysign(1, N)", "N = -0.0"),
}


@pytest.mark.parametrize(("setup", "expression", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_noticed(setup, expression, change, translations):
    notebook = Notebook(setup, expression)
    launched, before = [notebook.launch(), notebook.launch()], notebook.model()
    assert launched == [before] * 2
    notebook.run(change)
    assert notebook.model() != before
    assert [notebook.launch(), notebook.launch()] == [notebook.model()] * 2
    assert len(translations) == 2


NO_CHANGES = {
    "another global": ("N = M = 1", "N", "M = 2"),
    "a global in a dead branch": ("N = M = 1", "N if N else M", "M = 2"),
    "another entry": ("D = {'a': 1}", "D['a'] + D.get('a')", "D['b'] = 2"),
    "another attribute": (SIZED, "c.n + c.size() + c.twice[0]", "c.steps += 1"),
    "an array's contents": ("A = np.ones(2)", "A.shape[0] + len(A)", "A += 1"),
    "an array's contents, in host code": ("A = np.ones(2)\nf = lambda: A.size", "f()", "A += 1"),
    "a held array's contents": (HOLDER, "c.size() + c.same()", "c.a += 1"),
    "an enclosed array's contents": (
        "A = np.ones(2)\nf = (lambda a: lambda: len(a))(A)",
        "f()",
        "A += 1",
    ),
    "another entry of a memo": (ON_DEMAND, "c.memoized()", "c.memo[len(c.memo)] = 2"),
    "an equal number": ("N = 1000.5", "N", "N = float('1000.5')"),
    "NaN": ("N = math.nan", "math.isnan(N) + 1", "N = float('nan')"),
    "an equal list": ("L = [1.5] * 9", "L[0]", "L = [float('1.5') for _ in range(9)]"),
    "an equal dict": ("D = {'a': [1]}", "D['a'][0]", "D = {'a': [1]}"),
    "an equal object": (SIZED, "c.size()", "c = C()"),
    "an equal array": ("A = np.ones(2)", "A.sum()", "A = np.ones(2)"),
    "the same cell": ("", "f()", "def f(): return 1"),
    "the same closure": ("def make(n): return lambda: n", "f()", "f = make(1)"),
    "a log": ("log = []\nf = lambda: log.append(1) or 1", "f()", "f()"),
}


@pytest.mark.parametrize(("setup", "expression", "change"), NO_CHANGES.values(), ids=NO_CHANGES)
def test_nothing_is_compiled_again(setup, expression, change, translations):
    notebook = Notebook(setup, expression)
    if "f" not in notebook.names and "f()" in expression:
        notebook.run(change)
    for _ in range(3):
        assert notebook.launch() == notebook.model()
        notebook.run(change)
    assert len(translations) == 1


def test_a_captured_torch_tensor(translations):
    pytest.importorskip("torch")
    notebook = Notebook(
        "import torch\nT, U = torch.ones(2), torch.ones(3)", "T[1].item() + U.numel()"
    )
    for cell, expected, count in [("", 4, 1), ("U += 1", 4, 1), ("T += 1", 5, 2), ("", 5, 2)]:
        notebook.run(cell)
        assert (notebook.launch(), len(translations)) == (expected, count)


def test_the_metadata_of_a_captured_torch_tensor(translations):
    pytest.importorskip("torch")
    notebook = Notebook(
        "import torch\nT = torch.ones(2, 2)", "T.stride(0) + T.size(dim=1) + torch.numel(T)"
    )
    for cell, expected, count in [("", 8, 1), ("T += 1", 8, 1), ("T = T.T", 7, 2)]:
        notebook.run(cell)
        assert (notebook.launch(), len(translations)) == (expected, count)


def test_a_watched_torch_tensor_can_be_resized_and_freed():
    pytest.importorskip("torch")
    notebook = Notebook(
        "import torch\nT, N = torch.ones(2).bfloat16(), 1\nf = lambda: N or T.tolist()[1]", "f()"
    )
    steps = [("N = 0", 1), ("T[1] = 2", 2), ("N = 3; T.untyped_storage().resize_(0)", 3)]
    for cell, expected in steps:
        notebook.run(cell)
        assert notebook.launch() == expected


def test_an_equal_copy_is_watched_in_its_turn():
    notebook = Notebook("D = {'a': [1]}", "D['a'][0]")
    for cell, expected in [("", 1), ("old, D = D, {'a': [1]}", 1), ("D['a'][0] = 2", 2)]:
        notebook.run(cell)
        assert notebook.launch() == expected


def test_every_variant_and_launcher_follows():
    notebook = Notebook("N = 1", "N")
    launch, out = notebook.names["kernel"][None, 2], np.zeros(1, np.float32)
    for value in (1, 2, 1):
        notebook.run(f"N = {value}")
        launch(out)
        assert [out[0], notebook.launch(1), notebook.launch(2)] == [value] * 3


def test_a_deleted_name_is_refused_until_it_is_back():
    notebook = Notebook("N = 1", "N")
    notebook.launch()
    notebook.run("del N")
    for _ in range(2):
        with pytest.raises(CompileError, match="Undefined variable 'N'"):
            notebook.launch()
    notebook.run("N = 3")
    assert notebook.launch() == 3


@pytest.mark.parametrize("read", ["os.environ[N]", "os.environ.get(N)", "os.getenv(N)"])
@pytest.mark.parametrize("in_host_code", [False, True])
def test_the_environment(read, in_host_code, monkeypatch):
    setup = f"N = 'TILE_ROWS'\nf = lambda: {read}"
    notebook = Notebook(setup, "int(f())" if in_host_code else f"int({read})")
    for value in ("1", "2"):
        monkeypatch.setitem(os.environ, "TILE_ROWS", value)
        assert notebook.launch() == int(value)


def test_a_vector_function_and_its_tile_type(translations):
    notebook = Notebook("", "scaled(out)")
    cell = """
    KIND = pl.TileType([1, 64], pl.DT_FP32)
    def make(factor):
        @pl.vector_function
        def fill(tile):
            mask = vf.create_mask(dtype=pl.DT_FP32)
            vf.store_align(tile, vf.full(factor * N, dtype=pl.DT_FP32), mask)
        return fill
    def scaled(out):
        tile = pl.make_tile(KIND, addr=0)
        fill(tile)
        return tile[0, 0]
    N, fill = 1.0, make(2.0)
    """
    steps = [(cell, 2), (cell, 2), ("fill = make(3.0)", 3), ("N = 2.0", 6)]
    for text, expected in steps:
        notebook.run(text)
        assert notebook.launch() == expected
    assert len(translations) == 3


def test_a_kernels_own_code_and_defaults():
    names = load(
        """
        def first(out: Out, v: pl.DT_FP32 = 1.0): out[0] = v
        def second(out: Out, v: pl.DT_FP32 = 1.0): out[0] = -v
        """,
        Out=Out,
    )
    kernel, out = pl.jit(names.first), np.zeros(1, np.float32)
    results = []
    for name, value in [("__doc__", ""), ("__defaults__", (2.0,)), ("__code__", None)]:
        setattr(names.first, name, names.second.__code__ if value is None else value)
        kernel(out)
        results.append(out[0])
    assert results == [1, 2, -2]


def test_a_factorys_locals_are_a_snapshot():
    kernels = []
    for n in (1.0, 2.0):

        @pl.jit
        def kernel(out: Out):
            out[0] = n  # noqa: B023

        kernels.append(kernel)
    outs = np.zeros((2, 1), np.float32)
    for kernel, out in zip(kernels, outs, strict=True):
        kernel(out)
    assert outs.tolist() == [[1], [2]]


def test_replaced_helpers_are_freed():
    notebook, helpers = Notebook("", "f()"), []
    for value in range(4):
        notebook.run(f"def f(): return {value}")
        helpers.append(weakref.ref(notebook.names["f"]))
        assert notebook.launch() == value
    gc.collect()
    assert [helper() is None for helper in helpers] == [True, True, True, False]


def test_translate_reads_the_present_values():
    notebook = Notebook("N = 1.5", "N")
    notebook.launch()
    notebook.run("N = 2.5")
    module = pypto_mlir.translate(notebook.names["kernel"], {"out": [1]})
    pypto_mlir.compile(module)(out := np.zeros(1, np.float32))
    assert out[0] == 2.5
    with pytest.raises(CompileError, match=r"expected a @pl\.jit kernel"):
        pypto_mlir.translate(math.sqrt)
