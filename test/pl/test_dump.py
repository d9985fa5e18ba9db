"""dump_data."""

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from pypto_mlir.dialects.float_values import decode, encode_hf8
from reference.formats import numpy_dtype
from support import kernels
from support.data import FLOAT8, NUMBERS

X = np.arange(32, dtype=np.int32).reshape(4, 8)


def kernel_with(*lines, x="[4, 8], pl.DT_INT32"):
    return kernels.kernel(f"x: T[{x}], i: I64, n: I64", "\n".join(lines))


def rows(capsys):
    """The lines after the shape, with single spaces."""
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[3:]]


def test_tensors_and_tiles(capsys):
    kernel = kernel_with(
        "t = tile([4, 8], I32); pl.load(t, x, [0, 0]); pl.set_validshape(t, [1, n])",
        'pl.printf("open"); pl.dump_data(x, [i, 6], [n, 2], flag="50% {}", loc=True)',
        "pl.dump_data(t); pl.dump_data(t, offsets=[3, i], shapes=[1, 3])",
    )
    kernel(X, 1, 2)
    assert capsys.readouterr().out.splitlines() == [
        "=> Vec 0",
        "open",
        f"[{kernel.definition.source.file}:4] 50% {{}}",
        "=== [TPRINT GlobalTensor] Data Type: int32, Layout: ND ===",
        "Shape: [2, 2]",
        "      14       15",
        "      22       23",
        "=== [TPRINT Tile] Data Type: int32, Layout: ND, TileType: Vec ===",
        "Shape: [1, 2]",
        "       0        1",
        "=== [TPRINT Tile] Data Type: int32, Layout: ND, TileType: Vec ===",
        "Shape: [1, 3]",
        "      25       26       27",
    ]


@pytest.mark.parametrize(
    ("dump", "expected"),
    [
        ("pl.make_tensor(x, [2, 1, 2], [8, 0, 3])", ["[0, :, :]", "0 3", "[1, :, :]", "8 11"]),
        ("pl.make_tensor(pl.addptr(pl.make_ptr(x), 30), [2])", ["30 31"]),
        ("tile([8, 4], I32, layout=pl.DN), [1, 0], [2, 2]", ["1 9", "2 10"]),
        ("tile([2, 16], I32, layout=pl.NZ), [0, 7], [2, 2]", ["7 16", "15 24"]),
        ("t[2:3, 6:]", ["22 23"]),
        ("tile([1, 64], pl.DT_INT4, addr=96), [0, 0], [1, 3]", ["-8 1 0"]),
    ],
)
def test_views_and_layouts(capsys, dump, expected):
    kernel_with("t = tile([4, 8], I32); pl.load(t, x, [0, 0])", f"pl.dump_data({dump})")(X, 0, 0)
    assert rows(capsys) == expected


@pytest.mark.parametrize("dtype", [*NUMBERS, *FLOAT8[:2]], ids=str)
def test_dtypes(capsys, dtype):
    x = np.array([1.5, -2]).astype(np.float32 if dtype.is_float() else np.int64)
    kernel_with("pl.dump_data(x)", x=f"[2], {dtype!r}")(x.astype(numpy_dtype(dtype)), 0, 0)
    integers = f"1 {2**dtype.width - 2 if dtype.is_unsigned() else -2}"
    assert rows(capsys) == ["1.5000 -2.0000" if dtype.is_float() else integers]


def test_every_8_bit_float_is_decoded():
    codes = np.arange(256, dtype=np.uint8)
    kinds = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu)
    for dtype, kind in zip(FLOAT8, kinds, strict=False):
        np.testing.assert_array_equal(decode(codes.data, dtype), codes.view(kind).astype(float))
    values = np.array(decode(codes.data, pl.DT_HF8))
    assert values[[1, 0x09, 0x18, 0x6E, 0xEF]].tolist() == [2**-22, 1.125, 0.5, 32768, -np.inf]
    assert encode_hf8(values).tolist() == codes.tolist()


def test_a_tensor_window_is_bounded(capsys):
    kernel = kernel_with("pl.dump_data(x, [i, 6], [1, n])")
    for i, expected in [(3, "30 31 0"), (-1, "0 0 0"), (2**61, "0 0 0"), (-(2**63), "0 0 0")]:
        with pytest.warns(KernelWarning, match="outside a tensor of 32 elements"):
            kernel(X, i, 3)
        assert rows(capsys) == [expected]
    for n in (0, -5):
        kernel(X, 99, n)
        assert rows(capsys) == []
    with pytest.warns(KernelWarning):
        kernel(X, 0, 2**63 - 1)
    row, note = rows(capsys)
    assert row.startswith("6 7 8 ")
    assert note.startswith("=> Output was cut")


def test_a_tile_window_faults_outside_memory(capsys):
    kernel = kernel_with(
        "t = tile([4, 8], I32); pl.load(t, x, [0, 0])", "pl.dump_data(t, [i, 0], [n, 1])"
    )
    for i, n, printed in [(-1, 1, 0), (2**61, 1, 0), (8190, 2**62, 2)]:
        with pytest.raises(KernelError, match="outside on-chip memory"):
            kernel(X, i, n)
        assert len(rows(capsys)) == printed


ACC = "tile([16, 16], I32, pl.MemorySpace.Acc)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x, [0, 0]", "2 offsets and 0 shapes"),
        ("x, workspace=x", "belongs to pl.dump_data of an Acc tile"),
        ("x, flag=n", "needs a string"),
        ("n", "needs a tensor or a tile"),
        (ACC, "needs workspace="),
        (f"{ACC}, workspace=x", "has 32 elements, but the tile needs 256"),
        (f"{ACC}, workspace=pl.make_tensor(x, [256], dtype=pl.DT_FP32)", "needs the tile's dtype"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(CompileError, match=message):
        kernel_with(f"pl.dump_data({arguments})")(X, 0, 0)
