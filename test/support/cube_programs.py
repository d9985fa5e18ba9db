"""Running a few ops of a mixed kernel on raw memory, and the formulas of the layouts."""

import textwrap
from functools import cache

import numpy as np

import pypto_mlir.language as pl
from support.data import unpack
from support.kernels import load, tile

SIZE = 16384
"""The bytes of each space that are filled before the ops and shown after them."""
SPARE = 0x8000
NAMES = {
    **{name.removeprefix("DT_"): getattr(pl, name) for name in dir(pl) if name.startswith("DT_")},
    **pl.MemorySpace.__members__,
    **pl.TensorLayout.__members__,
    **pl.AccToVecMode.__members__,
    "RELU": pl.ReluPreMode.NormalRelu,
    "ADD": pl.AtomicType.AtomicAdd,
    "SIZE": SIZE,
    "tile": tile,
}
I8, I32, F32, Space = pl.DT_INT8, pl.DT_INT32, pl.DT_FP32, pl.MemorySpace


def operand(tensor, shape, space):
    """A whole tensor in the upper half of Left or Right."""
    mat, result = (
        tile(shape, tensor.dtype, Space.Mat, addr=SPARE),
        tile(shape, tensor.dtype, space, addr=SPARE),
    )
    pl.load(mat, tensor, [0, 0])
    pl.move(result, mat)
    return result


def show_mat(out, eye):
    """Its words become the bias of a product of zeros."""
    left, right = operand(eye, [32, 32], Space.Left), tile([32, 1024], I8, Space.Right, addr=SPARE)
    bias, total = tile([1, 1024], I32, Space.Bias), tile([32, 1024], I32, Space.Acc)
    pl.set_validshape(left, [1, 1])
    for start in pl.range(0, SIZE // 4, 1024):
        pl.move(bias, tile([1, SIZE // 4], I32, Space.Mat), [0, start])
        pl.matmul(total, left, right, bias)
        pl.store(out, tile([16, 1024], I32, Space.Acc, valid=[1, 1024]), [0, start])


def show_left(out, eye):
    """A tile of one strip is its bytes in order, and the identity keeps them."""
    total = tile([SIZE // 32, 32], I32, Space.Acc)
    pl.matmul(total, tile([SIZE // 32, 32], I8, Space.Left), operand(eye, [32, 32], Space.Right))
    pl.store(pl.make_tensor(out, [SIZE // 32, 32]), total, [0, 0])


def show_right(out, eye):
    total = tile([32, SIZE // 32], I32, Space.Acc)
    pl.matmul(total, operand(eye, [32, 32], Space.Left), tile([32, SIZE // 32], I8, Space.Right))
    pl.store(pl.make_tensor(out, [32, SIZE // 32]), total, [0, 0])


def fill_acc(values, eye):
    """The first 16 KiB of Acc become these FP32 values, in order."""
    left = operand(values, [SIZE // 64, 16], Space.Left)
    pl.matmul(tile([SIZE // 64, 16], F32, Space.Acc), left, operand(eye, [16, 16], Space.Right))


_KERNEL = """
@pl.jit
def kernel(
    before: pl.Tensor[[1, SIZE], INT8], acc: pl.Tensor[[SIZE // 64, 16], FP32],
    eye: pl.Tensor[[32, 32], INT8], eye32: pl.Tensor[[16, 16], FP32],
    out: pl.Tensor[[1, SIZE], INT32], vec: pl.Tensor[[2, SIZE], INT8],
    x: {x}, m: INT64, n: INT64, r: INT64, c: INT64,
):
    with pl.section_cube():
        if "{shown}" == "Vec" or {uses_acc}:
            fill_acc(acc, eye32)
        pl.load(tile([1, SIZE], INT8, Mat), before, [0, 0])
        if "{shown}" == "Left":
            pl.move(tile([SIZE // 32, 32], INT8, Left), tile([SIZE // 32, 32], INT8, Mat))
        if "{shown}" == "Right":
            pl.move(tile([32, SIZE // 32], INT8, Right), tile([32, SIZE // 32], INT8, Mat, ZN))
    with pl.section_vector():
        pl.load(tile([1, SIZE], INT8, Vec), vec, [pl.get_subblock_idx(), 0])
    pl.system.sync_all()
    with pl.section_cube():
{cube}
    with pl.section_vector():
{vector}
    pl.system.sync_all()
    with pl.section_vector():
        pl.store(vec, tile([1, SIZE], INT8, Vec), [pl.get_subblock_idx(), 0])
    with pl.section_cube():
        {show}
"""


@cache
def cube_program(shown, cube="pass", vector="pass", x="pl.Tensor[[1], INT8]"):
    """A function that runs the two bodies and gives the bytes of the space `shown`.

    Mat, Left and Right start as `BEFORE`, the two Vec spaces as `VEC` and Acc as `ACC`. The bodies
    see the tensor `x` and the run-time integers `m`, `n`, `r` and `c`.
    """
    source = _KERNEL.format(
        x=x,
        shown=shown,
        uses_acc="Acc" in cube,
        cube=textwrap.indent(textwrap.dedent(cube).strip(), " " * 8),
        vector=textwrap.indent(textwrap.dedent(vector).strip(), " " * 8),
        show="pass" if shown in ("Vec", None) else f"show_{shown.lower()}(out, eye)",
    )
    kernel = load(source, **(globals() | NAMES)).kernel

    def run(m=0, n=0, r=0, c=0, x=None):
        out, vec = np.zeros((1, SIZE), np.int32), VEC.copy()
        eye = np.eye(32, dtype=np.int8) * np.int8(shown != "Mat")
        inputs = BEFORE.view(np.int8)[None], ACC.reshape(-1, 16), eye, np.eye(16, dtype=np.float32)
        kernel(
            *inputs, out, vec.view(np.int8), np.zeros(1, np.int8) if x is None else x, m, n, r, c
        )
        if shown == "Mat":
            return out.view(np.uint8)[0, :SIZE]
        if shown == "Right":
            out = out.reshape(32, -1).T
        return vec if shown == "Vec" else out.astype(np.uint8).ravel()

    return run


_rng = np.random.default_rng(0)
BEFORE, VEC = _rng.integers(0, 256, SIZE, np.uint8), _rng.integers(0, 256, (2, SIZE), np.uint8)
ACC = _rng.normal(0, 50, SIZE // 4).astype(np.float32)


def elements(data, width):
    """A copy of bytes as unsigned elements of `width` bits."""
    if width == 4:
        return unpack(data)
    return data.view(f"u{width // 8}").copy()


def places(layout, pitch, c0, rows, columns, row=0, column=0):
    """The element numbers of a region. For ND and DN the pitch is the declared C or R."""
    r, c = np.ogrid[row : row + max(rows, 0), column : column + max(columns, 0)]
    return {
        "ND": r * pitch + c,
        "DN": c * pitch + r,
        "NZ": c // c0 * pitch * c0 + r * c0 + c % c0,
        "ZN": r // c0 * pitch * c0 + c * c0 + r % c0,
        "ZZ": r // 16 * 16 * pitch + c // 2 * 32 + r % 16 * 2 + c % 2,
        "NN": c // 16 * 16 * pitch + r // 2 * 32 + c % 16 * 2 + r % 2,
    }[layout]


def up(value, unit):
    return -(-value // unit) * unit
