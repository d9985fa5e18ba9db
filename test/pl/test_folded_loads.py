"""Loads that fold two axes of a tensor into a Mat tile, and the runs of Mat and Acc transfers."""

import numpy as np
import pytest

from pypto_mlir import CompileError, KernelError, KernelWarning
from support.checked_cases import TensorCases
from support.cube_programs import BEFORE, cube_program, elements, places, up
from support.kernels import kernel

X = np.random.default_rng(0).integers(0, 256, (70, 2, 32 * 40 * 4), np.uint8)


def loaded(values, layout, width):
    """Mat after these lines have been loaded into a `[64, 64]` tile, as rows or as columns."""
    expected, c0, length = elements(BEFORE, width), 256 // width, values.shape[1]
    padded = np.pad(values, ((0, 0), (0, up(length, c0) - length)))
    padded = padded if layout == "NZ" else padded.T
    expected[places(layout, 64, c0, *padded.shape)] = padded
    return expected


@pytest.mark.parametrize(
    ("dtype", "layout", "order"),
    [
        ("UINT16", "NZ", [0, 2, 3]),
        ("UINT8", "NZ", [1, 2, 3]),
        ("UINT32", "ZN", [3, 2, 0]),
        ("UINT16", "ZN", [-1, -2, -3]),
    ],
    ids=str,
)
def test_two_axes_fold_into_one(dtype, layout, order):
    width, outer = int(dtype[4:]), min(axis % 4 for axis in order)
    valid, offsets = ("[m, n]" if layout == "NZ" else "[n, m]"), ("1, r" if outer else "r, 1")
    mat = f"tile([64, 64], {dtype}, Mat, {layout}, valid={valid})"
    annotation = f"pl.Tensor[[pl.DYNAMIC] * 4, {dtype}]"
    run = cube_program("Mat", f"pl.load({mat}, x, [{offsets}, 0, c], order={order})", x=annotation)
    for group, lines, length, first, column in [
        (4, 64, 32, 1, 0),
        (3, 41, 35, 2, 5),
        (1, 64, 7, 6, 0),
        (32, 7, 40, 69, 0),
        (5, 0, 9, 0, 0),
    ]:
        x = X.view(f"u{width // 8}")[..., : group * 40].reshape(70, 2, group, 40)
        values = x[first:, 1].reshape(-1, 40)[:lines, column : column + length]
        actual = run(lines, length, first, column, x.swapaxes(0, outer).copy())
        np.testing.assert_array_equal(elements(actual, width), loaded(values, layout, width))


def test_a_folded_load_stays_inside_the_tensor_and_mat():
    body = """
        view = pl.make_tensor(x, [3, c, 16], [16, 48, 1])
        pl.load(tile([64, 64], UINT16, Mat, valid=[m, n]), view, [r, 0, 0], order=[0, 1, 2])
    """
    run = cube_program("Mat", body, x="pl.Tensor[[2, 3, 16], UINT16]")
    x = np.arange(1, 97, dtype=np.uint16).reshape(2, 3, 16)
    with pytest.warns(KernelWarning, match="read as zero"):
        actual = run(8, 16, 0, 2, x)
    values = np.vstack([x.swapaxes(0, 1).reshape(6, 16), x[1, :1], np.zeros((1, 16))])
    np.testing.assert_array_equal(elements(actual, 16), loaded(values, "NZ", 16))
    with pytest.raises(KernelError, match="folds axis 1, whose extent is 0"):
        run(8, 16, 0, 0, x)
    with pytest.raises(KernelError, match="outside on-chip memory"):
        run(8, 2**62, 0, 2, x)


CHECKED = TensorCases(
    {
        "tail": """
            pl.set_validshape(nz, [3 * (5 - n), 16])  # fix
            pl.load(nz, pl.make_tensor(x, [5, 3, 64]), [n, 0, 0], order=[0, 1, 2])
        """,
        "transposed": """
            pl.set_validshape(zn, [16, 3 * (5 - n)])  # fix
            pl.load(zn, pl.make_tensor(x, [5, 3, 64]), [n, 0, 0], order=[2, 1, 0])
        """,
        "buffer": """
            pl.load(nz, pl.make_tensor(x, [6, 3, 16], [16, n, 1]), [0, 0, 0], order=[0, 1, 2])
        """,
        "race": """
            pl.store(y, acc, [n, 0])
            view = pl.make_tensor(y, [6, 3, 16], [256, 64, 1])
            pl.load(nz, view, [0, 0, 0], order=[0, 1, 2])
        """,
        "strided load": """
            pl.load(nz, pl.make_tensor(x, [16, 16], [64, n]), [0, 0])
            multiply(acc, nz)
            pl.store(y, acc, [0, 0])
        """,
        "strided transposing load": """
            pl.load(zn, pl.make_tensor(x, [16, 16], [64, n]), [0, 0], order=[1, 0])
            multiply(acc, zn)
            pl.store(y, acc, [0, 0])
        """,
        "strided store": """
            pl.load(nz, x, [0, 0])
            multiply(acc, nz)
            pl.store(pl.make_tensor(y, [16, 16], [64, n]), acc, [0, 0])
        """,
    },
    "cube",
    before="""
        nz, zn = tile([16, 16], F32, Space.Mat), tile([16, 16], F32, Space.Mat, pl.ZN)
        acc = tile([16, 16], F32, Space.Acc)
        pl.expands(nz, 0.0)
        multiply(acc, nz)
        pl.set_validshape(acc, [1, 16])
    """,
    prelude="""
        def multiply(acc, mat):
            left, right = tile([16, 16], F32, Space.Left), tile([16, 16], F32, Space.Right)
            pl.system.bar_all()
            pl.move(left, mat)
            pl.move(right, mat)
            pl.system.bar_all()
            pl.matmul(acc, left, right)
            pl.system.bar_all()
    """,
)


@pytest.mark.parametrize("case", ["tail", "transposed"])
def test_the_outer_axis_is_bounded_by_whole_slabs(case):
    (finding,) = CHECKED.faulty(case, 2, shape=(32, 64))
    assert "covers indices 2 to 7 on axis 0" in finding.message
    assert (finding.byte_range[0], finding.byte_range[-1] // 256) == (15 * 256, 21)


def test_the_last_line_need_not_be_the_one_that_leaves_the_buffer():
    assert CHECKED("buffer", 472) == []
    (finding,) = CHECKED("buffer", 480)
    assert (finding.kind, finding.byte_range) == ("bounds", range(4096, 4160))


@pytest.mark.parametrize(("row", "is_read"), [(2, True), (3, False), (20, True), (21, False)])
def test_races_follow_the_lines_of_each_slab(row, is_read):
    assert [finding.kind for finding in CHECKED("race", row, shape=(32, 64))] == ["race"] * is_read


@pytest.mark.parametrize("case", ["strided load", "strided transposing load", "strided store"])
def test_the_stride_of_the_higher_axis_counts_as_one(case):
    assert CHECKED(case, 1) == []
    (finding,) = CHECKED(case, 2)
    assert (finding.kind, finding.severity) == ("bounds", "warning")
    assert "descending order" in finding.fix
    square = CHECKED.x[:, :16].T if "transposing" in case else CHECKED.x[:, :16]
    np.testing.assert_array_equal(CHECKED.y[0], np.pad((square @ square)[0], (0, 48)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pl.load_tile(nz, x, [0, 0, 0, 0], order=[1, 2, 3])", "only pl.load into a Mat tile"),
        ("pl.store(x, acc, [0, 0, 0, 0], order=[1, 2, 3])", "only pl.load into a Mat tile"),
        ("pl.load(nz, x, [0, 0, 0, 0], order=[0, 1, 2])", "ascend to the last one, 3"),
        ("pl.load(nz, x, [0, 0, 0, 0], order=[1, 1, 3])", "three distinct axes"),
        ("pl.load(nz, x, [0, 0, 0, 0], order=[3, 1, 2])", "three distinct axes"),
        ("pl.load(nz, x, [0, 0, 0, 0], order=[0, 1, 2, 3])", "two distinct axes"),
        ("pl.load(zn, x, [0, 0, 0, 0], order=[1, 2, 3])", "tile of layout NZ"),
        ("pl.load(nz, packed, [0, 0, 0], order=[0, 1, 2])", "an ND tensor"),
        ("pl.load(nz, x, [0, 0, 1, 0], order=[1, 2, 3])", "must be the constant 0"),
        ("pl.load(tile([16, 64], F4, Space.Mat), q, [0, 0, 0], order=[0, 1, 2])", "8, 16 or 32"),
    ],
)
def test_refusals(line, message):
    body = f"""
        nz, zn = tile([16, 16], F32, Space.Mat), tile([16, 16], F32, Space.Mat, pl.ZN)
        acc = tile([16, 16], F32, Space.Acc)
        with pl.section_cube():
            {line}
    """
    parameters = "x: T[[N, N, N, N], F32], packed: T[[N, N, N], F32, pl.NZ], q: T[[N, N, N], F4]"
    with pytest.raises(CompileError, match=message):
        kernel(parameters, body).definition.translate()
