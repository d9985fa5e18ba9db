"""dump_data."""

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from pypto_mlir.dialects.float_values import decode, encode_hf8
from reference.formats import numpy_dtype
from support import kernels
from support.convolutions import PRELUDE
from support.data import FLOAT8, NUMBERS
from support.releases import expect_verdicts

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
        ("tile([8, 4], I32, layout=pl.DN), [1, 0], [2, 2]", ["1 2", "9 10"]),
        ("tile([8, 4], I32, layout=pl.DN), [1, 0], [2, 2], logical_order=True", ["1 9", "2 10"]),
        ("tile([2, 16], I32, layout=pl.NZ), [0, 7], [2, 2]", ["7 15", "16 24"]),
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


def printed(capsys, kernel, *arguments):
    """The heading and the values of each table."""
    kernel(*arguments)
    tables = [text.splitlines() for text in capsys.readouterr().out.split("=== [TPRINT ")[1:]]
    lines = [[line.split() for line in table[2:] if line[0] != "["] for table in tables]
    return [table[0] for table in tables], [np.array(table, float) for table in lines]


@pytest.mark.parametrize(
    ("arguments", "corner", "address"),
    [
        ("[4, 64], U8, Space.Mat, pl.NZ", (1, 29), lambda r, c: c // 32 * 128 + r * 32 + c % 32),
        ("[64, 4], U8, Space.Mat, pl.ZN", (30, 0), lambda r, c: r // 32 * 128 + c * 32 + r % 32),
        (
            "[32, 6], pl.DT_FP8E8M0, Space.Mat, pl.ZZ",
            (14, 1),
            lambda r, c: r // 16 * 96 + c // 2 * 32 + r % 16 * 2 + c % 2,
        ),
        (
            "[6, 32], pl.DT_FP8E8M0, Space.Mat, pl.NN",
            (1, 13),
            lambda r, c: c // 16 * 96 + r // 2 * 32 + c % 16 * 2 + r % 2,
        ),
    ],
)
def test_windows_of_mat_tiles_in_both_orders(capsys, arguments, corner, address):
    """A byte's value grows with its address, so the order of addresses is the sorted one."""
    dump = f"pl.dump_data(tile({arguments}), {list(corner)}, [3, 4]"
    lines = ["pl.load(tile([8, 32], U8, Space.Mat), x, [0, 0])", f"{dump})"]
    body = kernels.suite("with pl.section_cube()", *lines, f"{dump}, logical_order=True)")
    codes = np.minimum(np.arange(256) + 124 * ("E8M0" in arguments), 254).astype(np.uint8)
    kernel = kernel_with(body, x="[8, 32], U8")
    headings, (stored, logical) = printed(capsys, kernel, codes.reshape(8, 32), 0, 0)
    expected = codes[address(*np.indices((3, 4)) + np.reshape(corner, (2, 1, 1)))]
    expected = 2.0 ** (expected - 127.0) if "E8M0" in arguments else expected
    assert headings[0].endswith(f"Layout: {arguments[-2:]}, TileType: Mat ===")
    np.testing.assert_array_equal(logical, expected)
    np.testing.assert_array_equal(stored.ravel(), np.sort(expected, axis=None))


def test_an_nz_tensor_in_both_orders(capsys):
    matrices = np.arange(2 * 16 * 16, dtype=np.int32).reshape(2, 16, 16)
    packed = matrices.reshape(2, 16, 2, 8).swapaxes(1, 2).copy()
    kernel = kernel_with(
        "pl.dump_data(x); pl.dump_data(x, logical_order=True)",
        "pl.dump_data(x, [1, i, 6], [1, 2, 3], logical_order=True)",
        x="[2, 16, 16], I32, pl.NZ",
    )
    _, (stored, logical, window) = printed(capsys, kernel, packed.reshape(2, 16, 16), 5, 0)
    np.testing.assert_array_equal(stored.ravel(), packed.ravel())
    np.testing.assert_array_equal(logical.ravel(), matrices.ravel())
    np.testing.assert_array_equal(window, matrices[1, 5:7, 6:9])


@pytest.mark.parametrize("check", ["0", "1"])
def test_the_other_tiles_of_the_cube_core(capsys, monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    body = """
        staged = slot([32, 32], F32, Space.Mat, pl.NZ, 0, 0)
        left = slot([32, 32], F32, Space.Left, pl.NZ, 0, 1)
        pl.load(staged, x, [0, 0])
        pl.set_validshape(left, [2, 32])
        pl.move(left, staged)
        total = times_identity(left, eye, F32)
        pl.dump_data(total)
        pl.dump_data(total, logical_order=True)
        row = slot([1, 32], F32, Space.Mat, pl.NZ, 4096, 2)
        bias = slot([1, 32], F32, Space.Bias, pl.ND, 0, 3)
        scales = slot([1, 16], I64, Space.Scaling, pl.ND, 0, 4)
        pl.load(row, x, [3, 0])
        pl.move(bias, row)
        pl.move(scales, row)
        pl.dump_data(bias)
        pl.dump_data(scales, [0, 1], [1, 1])
        filters = slot([1, 1, 16, 8], F32, Space.Mat, pl.FRACTAL_Z, 8192, 5)
        pl.load(filters, pl.make_tensor(x, [32, 32, 1, 1]), [0, 0, 0, 0])
        pl.dump_data(filters, logical_order=True)
    """
    parameters = "x: T[[32, 32], F32], eye: T[[32, 32], F32]"
    kernel = kernels.kernel(parameters, kernels.suite("with pl.section_cube()", body), PRELUDE)
    x = np.arange(1024, dtype=np.float32).reshape(32, 32)
    headings, tables = printed(capsys, kernel, x, np.eye(32, dtype=np.float32))
    assert headings[1:3] == [
        "Acc Tile Window] Data Type: fp32, Layout: NZ, TileType: Acc ===",
        "Tile] Data Type: fp32, Layout: ND, TileType: Bias ===",
    ]
    strips = np.stack([x[:2, :16], x[:2, 16:]]).reshape(2, 32)
    expected = [strips, x[:2], x[3:4], x[3:4, 2:4].view(np.int64).astype(float), x[:16, :8].T]
    for table, values in zip(tables, expected, strict=True):
        np.testing.assert_array_equal(table, values)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("acc", "refuse run run"),
        ("acc, workspace=x", "run run run"),
        ("x, logical_order=False", "refuse run run"),
    ],
)
def test_releases(arguments, expected):
    body = kernels.suite(
        "with pl.section_cube()",
        "kind = pl.TileType(shape=[16, 16], dtype=I32, target_memory=Space.Acc)",
        "acc = pl.make_tile(kind, addr=0)",
        f"pl.dump_data({arguments})",
    )
    expect_verdicts(kernels.kernel("x: pl.Tensor[[256], pl.DT_INT32]", body), expected, "dump_data")


ACC = "tile([16, 16], I32, pl.MemorySpace.Acc)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x, [0, 0]", "2 offsets and 0 shapes"),
        ("x, workspace=x", "belongs to pl.dump_data of an Acc tile"),
        ("x, flag=n", "needs a string"),
        ("n", "needs a tensor or a tile"),
        ("x, logical_order=n", "needs a constant bool"),
        ("tile([16, 16], F16, Space.Right)", "cannot print a tile in Right"),
        ("tile([16, 2], pl.DT_FP8E8M0, Space.ScaleLeft)", "cannot print a tile in ScaleLeft"),
        (f"{ACC}, workspace=x", "has 32 elements, but the tile needs 256"),
        (f"{ACC}, workspace=pl.make_tensor(x, [256], dtype=pl.DT_FP32)", "needs the tile's dtype"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(CompileError, match=message):
        kernel_with(f"pl.dump_data({arguments})")(X, 0, 0)
