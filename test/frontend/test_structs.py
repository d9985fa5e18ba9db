"""Structs, tiling data and keys."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from pypto_mlir.runtime.specialization_keys import TilingKeyField
from support.kernels import line_of, load

Out = pl.Tensor[[8], pl.DT_FP32]

HELPERS = """
def bump(record, by=1):
    record.n += by

def pick(a, b, first):
    if first:
        return a
    return b
"""


def run(body, n=0):
    lines = "".join(f"    {line}\n" for line in body.split(" | "))
    start = (
        "    a = pl.struct('S', n=1, xs=[1.5, 2.5])\n    b = pl.struct('S', n=20, xs=[0.0, 0.0])\n"
    )
    kernel = load(
        f"{HELPERS}@pl.jit\ndef kernel(out: Out, n: pl.DT_INT64):\n{start}{lines}", Out=Out
    ).kernel
    out = np.zeros(8, np.float32)
    kernel(out, n)
    return np.trim_zeros(out, "b").tolist()


@pytest.mark.parametrize(
    ("body", "n", "expected"),
    [
        (
            "old = a.n | a.n = 7.9 | a.xs[n] += 1 | out[0], out[1], out[2] = old, a.n, a.xs[1]",
            1,
            [1, 7, 3.5],
        ),
        (
            "a.xs = [a.xs[1], a.xs[0]] | b.xs = a.xs | out[0], out[1] = b.xs[0], b.xs[1]",
            0,
            [2.5, 1.5],
        ),
        (
            "c = a | t = pl.make_tuple(s=a) | bump(c) | bump(t.s, 5) | bump((a, b)[n]) | "
            "out[0] = a.n",
            0,
            [8],
        ),
        (
            "c = a | if n: c = b | b.n = 5 | c.n += 1 | out[0], out[1], out[2] = a.n, b.n, c.n",
            1,
            [1, 5, 21],
        ),
        ("c = a | if n: c = b | a.n = 5 | out[0] = c.n", 0, [1]),
        ("c = a if n else b | c.n = 9 | out[0], out[1] = a.n, c.xs[0]", 1, [1, 1.5]),
        ("c = pick(a, b, n) | bump(c) | out[0], out[1] = b.n, c.n", 0, [20, 21]),
        ("c = pick(a, b, True) | bump(c) | out[0] = a.n", 0, [2]),
        ("for i in pl.range(n): |   bump(a, i) | out[0] = a.n", 4, [7]),
        (
            "for i in pl.range(n): |   c = pl.struct(k=i) |   c.k += 10 |   out[i] = c.k | "
            "out[3] = c.k",
            3,
            [10, 11, 12, 12],
        ),
        (
            "c = a | for i in pl.range(n): |   bump(c) |   out[i] = c.n |   c = b | out[3], "
            "out[4] = a.n, b.n",
            3,
            [2, 21, 21, 1, 20],
        ),
        (
            "r = pl.struct_array(3, 'R', k=4, ys=[0, 9]) | slot = r[n % 3] | n = 0 | slot.k ="
            " 1 | r[0].ys[0] = 2 | for i in pl.range(3): |   out[i] = r[i].k + r[i].ys[0] + "
            "r[i].ys[1]",
            5,
            [15, 13, 10],
        ),
        (
            "r = pl.struct_array(2, 'R', k=0) | slot = r[0] | for i in pl.range(n): |   slot "
            "= r[i % 2] |   slot.k += i | out[0], out[1] = r[0].k, r[1].k",
            5,
            [6, 4],
        ),
        (
            "c = pl.struct('T', on=False, small=pl.const(1, pl.DT_UINT8)) | c.on = n | "
            "c.small = n | out[0], out[1] = c.on, c.small",
            511,
            [1, 255],
        ),
    ],
)
def test_structs(body, n, expected):
    assert run(body, n) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pl.struct('T')", "at least one field"),
        ("pl.struct('T', x=out)", "must be a scalar.*a tensor"),
        ("pl.struct('T', x=a)", "must be a scalar.*a struct"),
        ("pl.struct('T', x=[])", "non-empty"),
        ("pl.struct('T', x=[[1]])", "flat list"),
        ("pl.struct('T', x=[1, 2.0])", "mixed"),
        ("pl.struct('T', 1)", "by keyword"),
        ("pl.struct('S', n=1)", "conflicting layouts"),
        ("pl.struct_array(n, 'T', x=1)", "constant integer"),
        ("pl.struct_array(0, 'T', x=1)", "must be positive"),
        ("pl.struct_array(10**9, 'T', x=1)", "limited to"),
        ("pl.struct_array(2, 'T', x=1)[-1]", "index -1 is out of range"),
        ("len(pl.struct_array(2, 'T', x=1))", "host code"),
        ("a.x = 1", "no field 'x'; did you mean 'xs'"),
        ("a.xs[2] = 1", "index 2 is out of range"),
        ("a.xs = [1]", "list of 2"),
        ("out[0] = a.n[0]", "cannot be indexed"),
    ],
)
def test_struct_refusals(line, message):
    with pytest.raises(CompileError, match=message) as caught:
        run(line)
    assert line_of(caught.value) == line


@pytest.mark.parametrize("line", ["a.xs[n] = 1", "out[0] = pl.struct_array(2, 'T', x=1)[n].x"])
@pytest.mark.parametrize("index", [2, -1, 2**61])
def test_a_run_time_index_is_checked(line, index):
    with pytest.raises(KernelError, match=f"index {index} is out of range"):
        run(line, index)


@dataclass
class Tiling:
    on: bool
    shape: int[3]
    gain: float = 2
    flags: bool[2] = field(default_factory=lambda: [False, True])


@pl.jit
def tiled(out: Out, t: Tiling):
    dims = t.shape
    for i in pl.range(3):
        out[i] = dims[i] * t.gain
    out[3], out[4] = t.on, t.flags[1]


def test_tiling_data():
    out = np.zeros(8, np.float32)
    tiled(out, Tiling(True, (1, -2, 2**40)))
    assert out[:5].tolist() == [2, -4, 2**41, 1, 1]
    tiled(out, t=Tiling(False, np.arange(3), 0.5))
    assert out[:5].tolist() == [0, 0.5, 1, 0, 1]


@pytest.mark.parametrize(
    ("tiling", "error"),
    [
        (Tiling(True, [1, 2]), ValueError),
        (Tiling(True, 3), TypeError),
        (Tiling(True, [1, 2, 0.5]), TypeError),
        (7, TypeError),
    ],
)
def test_bad_tiling_values(tiling, error):
    with pytest.raises(error, match="argument 't'"):
        tiled(np.zeros(8, np.float32), tiling)


@pytest.mark.parametrize(
    ("fields", "rest", "message"),
    [
        ("pass", "t: T): pass", "at least one field"),
        ("x: str", "t: T): pass", "has the type"),
        ("x: 'int[0]'", "t: T): pass", "from 1 to 2048"),
        ("x: int", "t: T, n: pl.DT_INT32 = 0): pass", "must be the last"),
        ("x: int", "t: T): t.x = 1", "read-only"),
        ("x: int", "t: T): pl.ssbuf_load(t, 0)", "read-only; load into a pl.struct"),
        ("x: int", "t: T): pl.TileType([t.x, 8], pl.DT_FP32)", "compile-time constant"),
    ],
)
def test_bad_tiling_classes(fields, rest, message):
    source = f"@dataclass\nclass T:\n    {fields}\n@pl.jit\ndef kernel(out: Out, {rest}\n"
    with pytest.raises(CompileError, match=message):
        load(source, dataclass=dataclass, Out=Out, __name__=__name__).kernel(None, None)


class Variant:
    Causal = TilingKeyField(bits=1, values=[0, 1])
    Rows = TilingKeyField(bits=2, values=[32, 64, 128])

    def is_valid(self, key):
        return key != (1, 32)


def tile_bytes():
    return Rows * io.get_bit() // 8  # noqa: F821


@pl.jit(tiling_key=Variant, datatype={"a": "io", "b": "io"})
def keyed(out: Out, a: Out, b: Out):
    out[0] = tile_bytes() if Causal else -pl.TileType([Rows, 16], io).shape[0]  # noqa: F821


HALVES = {"a": pl.DT_FP16, "b": pl.DT_FP16}


def test_keys_select_variants_and_reach_helpers():
    out = np.zeros(8, np.float32)
    for key, dtype, expected in [
        ((1, 64), pl.DT_FP16, 128),
        ((1, 64), pl.DT_FP32, 256),
        ((0, 32), pl.DT_FP32, -32),
    ]:
        keyed[None, 1, dict(zip(("Causal", "Rows"), key, strict=True)), {"a": dtype, "b": dtype}](
            out, out, out
        )
        assert out[0] == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (({"Causal": 0}, HALVES), r"missing \['Rows'\]"),
        (({"Causal": 0, "Rows": 32, "Extra": 1}, HALVES), r"unknown \['Extra'\]"),
        (({"Causal": 0, "Rows": 2}, HALVES), "not in its values"),
        (({"Causal": 1, "Rows": 32}, HALVES), "is_valid"),
        (({"Causal": 0, "Rows": 32}, HALVES | {"b": pl.DT_BF16}), "disagree"),
        (({"Causal": 0, "Rows": 32},), "must be launched as"),
        ((3, HALVES), "must be a dict"),
    ],
)
def test_bad_keys_fail_at_the_subscript(keys, message):
    with pytest.raises(ValueError, match=message):
        keyed[(None, 1, *keys)]


def test_a_plain_call_of_a_keyed_kernel_is_refused_in_both_ways():
    with pytest.raises(ValueError, match="must be launched as") as caught:
        keyed(None, None, None)
    assert isinstance(caught.value, NotImplementedError)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "at least one"),
        ({"K": (0, [1])}, "positive"),
        ({"K": (1, [])}, "non-empty"),
        ({"K": (1, [1, 1])}, "duplicate"),
        ({"K": (1, [True])}, "not bool"),
        ({"K": (1, [1, 2, 3])}, "do not fit"),
        ({"K": (40, [1]), "L": (25, [1])}, "65 bits"),
        ({"out": (1, [1])}, "kernel parameter"),
        ({"HALVES": (1, [1])}, "module-level"),
    ],
)
def test_bad_key_schemas_fail_at_decoration(fields, message):
    def kernel(out: Out):
        pass

    members = {
        name: TilingKeyField(bits=bits, values=values) for name, (bits, values) in fields.items()
    }
    with pytest.raises(ValueError, match=message):
        pl.jit(tiling_key=type("Key", (), members))(kernel)


def test_array_field_stands_for_a_list():
    body = (
        "out[0], out[1] = a.xs | out[2] = 2.5 in a.xs | c = pl.struct('C', xs=a.xs) | a.xs[0] = 0"
        " | d = pl.struct('D', shape=[2, n]) | pl.make_tensor(out, d.shape)[1, 0] = c.xs[0]"
    )
    assert run(body, 3) == [1.5, 2.5, 1, 1.5]
