"""The rows on parameters and on the Python subset, each with look-alikes that stay quiet."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.kernels import kernel, load, suite
from support.releases import expect_verdicts, pinned, portability_warnings

PARAMETERS = "out: pl.Tensor[[8], pl.DT_INT64], n: pl.DT_INT32, p: pl.Ptr[pl.DT_FP32]"
ROW = "pl.TileType(shape=[1, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)"
NEVER, NEWEST_ONLY, OLDER_ONLY = "refuse refuse warn", "refuse run run", "run refuse warn"
NOT_NEWEST, ALWAYS = "warn refuse warn", "run run run"


@dataclass
class Tiling:
    rows: int


CAPTURED = {
    "ROW": eval(ROW),
    "TYPES": [eval(ROW)],
    "CONFIG": SimpleNamespace(row=eval(ROW), bias=None),
    "Rows": pl.Tensor[[8], pl.DT_INT64],
    "Address": pl.Ptr[pl.DT_FP32],
    "Tiling": Tiling,
    "SHAPE": [8],
    "SIZE": 8,
    "LONG": (*range(40), 0.5),
    "math": __import__("math"),
}
HELPERS = f"""
def plus(a, b=1): return a + b
def starred(a, *, b=1): return a + b
def slashed(a, /): return a
def row(): return {ROW}
def annotated(t: pl.Tile[[1, 64], pl.DT_FP32]): pass
@pl.vector_function
def scaled(factor=2): pass
"""


def group(address, ids):
    return f"pl.make_tile_group(type=row(), addrs={address}, mutex_ids={ids})"


GROUPS = f"one, other, two = {group(0, [0])}, {group(256, [1])}, {group(512, [[2, 3]])}\n"


def main(body, parameters=PARAMETERS, **options):
    return kernel(parameters, body, HELPERS, **CAPTURED, **options)


@pytest.mark.parametrize(
    ("parameters", "expected", "phrase"),
    [
        ("x: Rows, y: Rows", NEVER, "spell out"),
        ("x: 'Rows'", NEVER, "spell out"),
        ("x: Address", NEVER, "spell out"),
        ("x: I32", NEVER, "spell out"),
        ("x: pl.Tensor[SHAPE, I64], y: pl.Tensor[[SIZE], I64], t: Tiling", ALWAYS, ""),
        ("x: 'pl.Ptr[F32]', n: pl.DataType.INT32", ALWAYS, ""),
        ("x: pl.DT_FP16", "refuse warn warn", "FP32"),
        ("x: pl.DT_BF16", "refuse warn warn", "FP32"),
        ("x: pl.Tensor[[8], F16], half: pl.DT_INT32", "warn warn warn", "rename"),
        ("x: pl.Tensor[[8], F32], half: pl.DT_INT32", ALWAYS, ""),
        ("x: pl.Tensor[[8], F32, pl.Output]", NEWEST_ONLY, "pl.Output"),
    ],
)
def test_parameters(parameters, expected, phrase):
    expect_verdicts(main("pass", parameters), expected, "def main", phrase)


@pytest.mark.parametrize(
    ("body", "expected", "phrase"),
    [
        ("t = pl.make_tile(ROW, addr=0)  # here", NEVER, "outside the kernel"),
        ("t = pl.make_tile(TYPES[0], addr=0)  # here", NEVER, "outside the kernel"),
        ("r = CONFIG.row  # here\nt = pl.make_tile(r, addr=0)", NEVER, "outside the kernel"),
        ("out[0] = ROW.shape[1] + CONFIG.row.shape[0]", ALWAYS, ""),
        ("r = row()\nt = pl.make_tile(r, addr=0)", ALWAYS, ""),
        ("r = row() if SIZE > 4 else row()  # here", NEVER, "`if` statement"),
        ("r = pl.TileType([1, 8], dtype=F32)  # here", NEVER, "keywords"),
        ("out[0] = plus(n, b=2)  # here", NEVER, "by position"),
        ("scaled(factor=3)  # here", NEVER, "by position"),
        ("out[0] = starred(n, b=2)  # here", NEVER, "keyword-only"),
        ("out[0] = starred(n)  # here", NEVER, "keyword-only"),
        ("out[0] = slashed(n)  # here", NEVER, "positional-only"),
        ("out[0] = plus(n) + plus(n, 2)\nscaled()", ALWAYS, ""),
        ("out[0] = pl.const(SIZE, I32)  # here", NEVER, "literal"),
        ("out[0] = pl.const(dtype=I32, value=1 + 2)  # here", NEVER, "literal"),
        ("out[0] = pl.const(3, I32) + pl.const(-3.0, F32)", ALWAYS, ""),
        ("env = pl.make_tuple(p=p)\nout[0] = env.p is not None  # here", NEVER, "name first"),
        ("out[0] = p is None\nout[1] = CONFIG.bias is None", ALWAYS, ""),
        ("out[0] = 0 < n < 5  # here", NEVER, "`and`"),
        ("sizes = [i for i in range(9) if 0 < i < 5]", ALWAYS, ""),
        ("out[0] = n**2  # here", NEVER, "multiply"),
        ("n **= 2  # here", NEVER, "multiply"),
        ("out[0] = SIZE**2", ALWAYS, ""),
        ("out[0] = (1, 2.5)[n]  # here", NEVER, "one dtype"),
        ("out[0] = ((n, 1), (2, 1))[n][1]  # here", NEVER, "one dtype"),
        ("out[0] = LONG[n]  # here", NEVER, "one dtype"),
        ("out[0] = (1, n + 1)[n] + (1, 2.5)[0] + ((1, 2.5), (2, 0.5))[n][0]", ALWAYS, ""),
        (GROUPS + "t = one.next() if n else two.next()  # here\nt[0, 0] = 1", NEVER, "equally"),
        (
            GROUPS + "t = one[0]\nif n: t = two[0][:, 8:]\nt[0, 0] = 1  # here\nt[0, 1] = 1",
            NEVER,
            "equally",
        ),
        (GROUPS + "t = one.next() if n else other.next()\nt[0, 0] = 1", ALWAYS, ""),
        (GROUPS + "t = two[0] if n else pl.make_tile(row(), addr=0)\nt[0, 0] = 1", ALWAYS, ""),
        ("if SIZE > 8:\n    out[0] = 0 < n**2 < 5", ALWAYS, ""),
        ("if n: k = 1\nout[0] = k", ALWAYS, ""),
        ("t = pl.make_tile(row(), addr=0, size=256)  # here", OLDER_ONLY, "size="),
        ("t: pl.Tile[[1, 64], F32] = pl.make_tile(row(), addr=0)  # here", OLDER_ONLY, "pl.Tile"),
        ("out[0] = pl.astype(n, I64)  # here", NEWEST_ONLY, "pl.astype"),
        ("if pl.constexpr(SIZE > 4): pass  # here", "run warn warn", "bare condition"),
    ],
)
def test_kernel_bodies(body, expected, phrase):
    expect_verdicts(main(body), expected, "# here", phrase)


def test_unequal_ids_are_harmless_without_auto_mutex():
    body = GROUPS + "t = one.next() if n else two.next()\nt[0, 0] = 1"
    expect_verdicts(main(body, decorator="pl.jit(auto_mutex=False)"), ALWAYS)


def test_a_helper_annotated_with_tile():
    expect_verdicts(main("annotated(pl.make_tile(row(), addr=0))"), OLDER_ONLY, "def annotated")


def test_the_sanitizer_keyword():
    expect_verdicts(main("pass", decorator="pl.jit(sanitizer=False)"), NEWEST_ONLY, "@pl.jit")


@pytest.mark.parametrize(
    ("body", "expected", "phrase"),
    [
        ("k = 1 / SIZE  # here", OLDER_ONLY, "outside the function"),
        ("k = 7.0 % 2  # here", OLDER_ONLY, "outside the function"),
        ("k = n / 2  # here", NOT_NEWEST, "in the caller"),
        ("k = n // 2.0  # here", NOT_NEWEST, "in the caller"),
        ("k = n // 2 + SIZE % 3 + math.sqrt(1 / 4)", ALWAYS, ""),
        ("while n > 0: n = n - 1  # here", NOT_NEWEST, "`for`"),
        ("for i in pl.range(0, 8, n): pass  # here", NOT_NEWEST, "constant step"),
        ("for i in pl.range(n, n + 8, 2): pass", ALWAYS, ""),
        ("k = 1 if n else 2  # here", NOT_NEWEST, "`if` statement"),
        ("k = 1 if SIZE else 2", ALWAYS, ""),
        ("k = pl.astype(n, I64)  # here", NEVER, "pl.astype"),
        ("x = vf.load_align(t[:, 8:], 0)  # here", NEVER, "tile + offset"),
    ],
)
def test_vector_functions(body, expected, phrase):
    prelude = HELPERS + suite("@pl.vector_function\ndef inner(t, n)", body)
    caller = kernel(PARAMETERS, "inner(pl.make_tile(row(), addr=0), n)", prelude, **CAPTURED)
    expect_verdicts(caller, expected, "# here", phrase)


def test_outside_a_vector_function_those_forms_are_portable():
    body = "k = 1 / SIZE + n / 2\nwhile n > 0: n = n - (1 if n else 2)"
    expect_verdicts(main(body), ALWAYS)


def test_a_form_that_warns_keeps_its_python_meaning():
    out = np.zeros(8, np.int64)
    with pinned(None), portability_warnings() as found:
        main("out[0] = 0 < n < 5\nout[1] = n**3\nout[2] = plus(b=5, a=n)")(out, 3, None)
    assert out[:3].tolist() == [1, 27, 8]
    assert len(found) == 3


def test_host_code_may_use_any_form():
    with pinned("2026.12"), portability_warnings() as found:
        assert load("row = pl.TileType([1, 8], pl.DT_FP32)").row.shape == (1, 8)
    assert not found
