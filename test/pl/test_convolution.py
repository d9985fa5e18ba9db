"""Whole convolutions, and each of their steps, against the models."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from reference.pl import convolution as model
from support import kernels
from support.convolutions import PRELUDE, whole_numbers

FAR = (-1, 2**61, -(2**63))


def kernel(parameters, body, **names):
    return kernels.kernel(
        parameters, kernels.suite("with pl.section_cube()", body), PRELUDE, **names
    )


PLANAR = "x: T[[N, N, N, N], DTYPE, pl.NCHW], w: T[[N, N, N, N], DTYPE, pl.NCHW]"
CONV2D = """
    (batch, channels, height, width), (count, _, kh, kw) = x.shape, w.shape
    blocks, pixels = (channels + 15) // 16, y.shape[2] * y.shape[3]
    images = group([1, 3, 12, 12, 16], DTYPE, Space.Mat, pl.NC1HWC0, 0, [0, 1])
    weights = group([27, 2, 16, 16], DTYPE, Space.Mat, pl.FRACTAL_Z, 0x10000, [2])
    lefts = group([32, 32], DTYPE, Space.Left, pl.NZ, 0, [3, 4])
    rights = group([32, 32], DTYPE, Space.Right, pl.ZN, 0, [5, 6])
    sums = group([32, 32], F32, Space.Acc, pl.NZ, 0, [7])
    window = pl.Img2ColConfig(
        kernel=KERNEL, stride=STRIDE, dilation=DILATION, padding=[top, bottom, 1, right],
        pad_value=PAD_VALUE,
    )
    pl.set_validshape(images, [1, blocks, height, width, 16])
    pl.set_validshape(weights, [blocks * kh * kw, (count + 15) // 16, 16, 16])
    pl.load(weights[0], w, [0, 0, 0, 0])
    for sample in pl.range(pl.get_block_idx(), batch, pl.get_block_num()):
        image = images.next()
        pl.load(image, x, [sample, 0, 0, 0])
        for pixel in pl.range(0, pixels, 32):
            total, m = sums.next(), pl.min(32, pixels - pixel)
            pl.set_validshape(total, [m, count])
            for step in pl.range(0, blocks * kh * kw * 16, 32):
                a, b, k = lefts.next(), rights.next(), pl.min(32, blocks * kh * kw * 16 - step)
                pl.set_validshape(a, [m, k])
                pl.set_validshape(b, [k, count])
                pl.img2col(a, image, config=window, pos_m=pixel, pos_k=step)
                pl.move(b, weights[0], [step, 0])
                if step == 0:
                    pl.matmul(total, a, b)
                else:
                    pl.matmul_acc(total, total, a, b)
            pl.store(y, total, [sample, 0, pixel // y.shape[3], pixel % y.shape[3]])
"""


@pytest.mark.parametrize(
    ("check", "dtype", "size", "stride", "dilation", "pad_value"),
    [
        ("0", pl.DT_FP16, (3, 3), (1, 1), (1, 1), 0),
        ("0", pl.DT_BF16, (2, 3), (2, 3), (3, 1), -2),
        ("1", pl.DT_FP16, (3, 2), (2, 1), (1, 2), 3),
    ],
    ids=str,
)
def test_a_convolution_in_pieces(monkeypatch, check, dtype, size, stride, dilation, pad_value):
    monkeypatch.setenv("PYPTO_CHECK", check)
    convolve = kernel(
        f"{PLANAR}, y: T[[N, N, N, N], F32, pl.NCHW], top: I64, bottom: I32, right: U8",
        CONV2D,
        DTYPE=dtype,
        KERNEL=size,
        STRIDE=stride,
        DILATION=dilation,
        PAD_VALUE=pad_value,
    )
    for channels, height, width, count, top, bottom, right in [
        (48, 12, 12, 32, 1, 1, 1),
        (3, 7, 9, 5, 0, 2, 0),
        (20, 1, 11, 17, 4, 3, 2),
    ]:
        x = whole_numbers(dtype, 3, channels, height, width)
        w = whole_numbers(dtype, count, channels, *size)
        expected = model.conv2d(x, w, stride, dilation, (top, bottom, 1, right), pad_value)
        y = np.full(expected.shape, np.nan, np.float32)
        convolve[2](x, w, y, top, bottom, right)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("check", ["0", "1"])
def test_a_convolution_of_volumes(monkeypatch, check):
    """Unmarked tensors feed the tiles, `compact` is left out, and the result is FP16."""
    monkeypatch.setenv("PYPTO_CHECK", check)
    convolve = kernel(
        "x: T[[2, 20, 4, 5, 6], F16], w: T[[24, 20, 2, 3, 3], F16, pl.NCDHW], "
        "y: T[[2, 24, 3, 5, 4], F16, pl.Layout.NCDHW]",
        """
        image = slot([1, 1, 2, 5, 6, 16], F16, Space.Mat, pl.NDC1HWC0, 0, 0)
        filters = slot([18, 2, 16, 16], F16, Space.Mat, pl.FRACTAL_Z_3D, 0x10000, 1)
        a = slot([48, 288], F16, Space.Left, pl.NZ, 0, 2)
        b = slot([288, 32], F16, Space.Right, pl.ZN, 0, 3)
        total = slot([48, 32], F32, Space.Acc, pl.NZ, 0, 4)
        pl.set_validshape(a, [20, 288])
        pl.set_validshape(total, [20, 24])
        for plane in pl.range(6):
            sample, depth = plane // 3, plane % 3
            for tap in pl.range(2):
                pl.load(image, x, [sample, 0, depth + tap, 0, 0])
                pl.load(filters, w, [0, 0, tap, 0, 0])
                pl.img2col(a, image, config=WINDOW, pos_m=0, pos_k=0)
                pl.move(b, filters)
                if tap == 0:
                    pl.matmul(total, a, b)
                else:
                    pl.matmul_acc(total, total, a, b)
            pl.store(y, total, [sample, 0, depth, 0, 0])
        """,
        WINDOW=pl.Img2ColConfig(
            kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[1, 1, 0, 0]
        ),
    )
    x, w = whole_numbers(pl.DT_FP16, 2, 20, 4, 5, 6), whole_numbers(pl.DT_FP16, 24, 20, 2, 3, 3)
    y = np.zeros((2, 24, 3, 5, 4), np.float16)
    convolve(x, w, y)
    np.testing.assert_array_equal(y, model.conv3d(x, w, padding=(1, 1, 0, 0)))


def loader(dtype, shape, layout, rank):
    """A kernel that loads a tile, and shows the first bytes of Mat through a product."""
    extents = ", ".join(f"valid[{axis}]" for axis in range(len(shape)))
    offsets = ", ".join(f"at[{axis}]" for axis in range(rank))
    launch = kernel(
        f"x: T[[N] * {rank}, DTYPE], valid: T[[N], I64], at: T[[N], I64], "
        "eye: T[[32, 32], pl.DT_INT8], out: T[[512, 32], I32]",
        f"""
        target = slot({shape}, DTYPE, Space.Mat, LAYOUT, 0, 0)
        pl.set_validshape(target, [{extents}])
        pl.load(target, x, [{offsets}])
        left = slot([512, 32], pl.DT_INT8, Space.Left, pl.NZ, 0, 1)
        pl.move(left, slot([512, 32], pl.DT_INT8, Space.Mat, pl.NZ, 0, 0))
        pl.store(out, times_identity(left, eye, I32), [0, 0])
        """,
        DTYPE=dtype,
        LAYOUT=layout,
    )

    def expect(x, valid, at, expected):
        out = np.zeros((512, 32), np.int32)
        launch(x, np.array(valid), np.array(at), np.eye(32, dtype=np.int8), out)
        expected = np.ascontiguousarray(expected).view(np.int8).ravel()
        np.testing.assert_array_equal(out.ravel()[: expected.size], expected)

    return expect


@pytest.mark.parametrize("dtype", [pl.DT_FP8E5M2, pl.DT_UINT16, pl.DT_FP32], ids=str)
def test_an_image_is_packed_to_its_valid_extents(dtype):
    c0 = 256 // dtype.width
    expect = loader(dtype, [2, 3, 4, 6, c0], pl.NC1HWC0, 4)
    x = whole_numbers(dtype, 3, 2 * c0 + 3, 5, 7)
    expect(x, [2, 3, 4, 6, c0], [1, 0, 1, 1], model.blocked(x[1:, :, 1:, 1:], c0))
    expect(x, [2, 2, 3, 2, c0], [0, c0 + 1, 0, 4], model.blocked(x[:2, c0 + 1 :, :3, 4:6], c0))
    expect(x, [1, 2, 1, 5, 3], [0, 0, 0, 0], model.blocked(x[:1, : c0 + 3, :1, :5], c0))
    expect(x, [1, 1, 2, 2, c0], [0, 2**62, 0, 0], np.zeros((4, c0), x.dtype))


def test_a_volume_has_its_depth_before_its_channels():
    x = whole_numbers(pl.DT_INT32, 2, 11, 4, 3, 5)
    expected = model.blocked(x[:, :, 1:, :, 1:], 8).swapaxes(1, 2)
    expect = loader(pl.DT_INT32, [2, 4, 2, 3, 4, 8], pl.NDC1HWC0, 5)
    expect(x, [2, 3, 2, 3, 4, 8], [0, 0, 1, 0, 1], expected)


def as_strips(w, c0, count):
    """The bytes of the ZN matrix of some filters, with zeros up to `count` of them."""
    matrix = model.filter_matrix(np.pad(w, [(0, count - len(w)), (0, 0), (0, 0), (0, 0)]), c0)
    return matrix.reshape(-1, c0, count).swapaxes(1, 2)


def test_both_shapes_of_filters_are_a_zn_matrix():
    w = whole_numbers(pl.DT_INT8, 40, 37, 2, 3)
    folded = loader(pl.DT_INT8, [12, 2, 16, 32], pl.FRACTAL_Z, 4)
    folded(w, [12, 2, 16, 32], [0, 0, 0, 0], as_strips(w[:32], 32, 32))
    folded(w, [6, 1, 16, 32], [32, 32, 0, 0], as_strips(w[32:, 32:], 32, 16))
    folded(w, [3, 2, 4, 32], [0, 0, 1, 0], as_strips(w[:20, :32, 1:], 32, 32))
    apart = loader(pl.DT_INT8, [2, 2, 3, 32, 32], pl.FRACTAL_Z, 4)
    apart(w, [2, 2, 3, 32, 32], [16, 0, 0, 0], as_strips(w[16:], 32, 32))
    apart(w, [1, 2, 3, 10, 32], [1, 2, 0, 0], as_strips(w[1:11, 2:34], 32, 16))


def test_a_load_never_leaves_the_buffer():
    expect, x = loader(pl.DT_UINT16, [1, 1, 2, 4, 16], pl.NC1HWC0, 4), np.ones((1, 1, 2, 4), "u2")
    last_row = np.zeros((2, 4, 16), np.uint16)
    last_row[0, :, 0] = 1
    for at, expected in [([0, 0, 1, 0], last_row), *(([n, 0, 0, 0], 0 * last_row) for n in FAR)]:
        with pytest.warns(KernelWarning, match="outside a tensor of 8 elements"):
            expect(x, [1, 1, 2, 4, 16], at, expected)
    for valid in ([1, 1, 3, 4, 16], [1, 1, 0, 4, 16], [1, 1, -(2**63), 4, 16]):
        with pytest.raises(KernelError, match=r"on axis 2, which is out of range \[1, 2\]"):
            expect(x, valid, [0, 0, 0, 0], last_row)


UNFOLD = kernel(
    "x: T[[2, 20, 4, 4], F16], eye: T[[32, 32], F16], out: T[[32, 32], F32], a: T[[7], I64]",
    """
    image = slot([2, 2, 4, 4, 16], F16, Space.Mat, pl.NC1HWC0, 0, 0)
    left = slot([32, 32], F16, Space.Left, pl.NZ, 0, 1)
    pl.set_validshape(image, [a[0], 2, a[1], 4, 16])
    pl.set_validshape(left, [a[2], a[3]])
    pl.load(image, x, [0, 0, 0, 0])
    if a[4] == 1:
        window = pl.Img2ColConfig(kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[1] * 4)
    else:
        window = pl.Img2ColConfig(
            kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[a[4], 0, 0, 2]
        )
    pl.img2col(left, image, config=window, pos_m=a[5], pos_k=a[6])
    pl.store(out, times_identity(left, eye, F32), [0, 0])
    """,
)
IMAGES = np.arange(1, 641).reshape(2, 20, 4, 4).astype(np.float16)


def unfolded(images=1, height=4, rows=16, columns=32, top=1, pos_m=0, pos_k=0):
    out, numbers = (
        np.zeros((32, 32), np.float32),
        [images, height, rows, columns, top, pos_m, pos_k],
    )
    UNFOLD(IMAGES, np.eye(32, dtype=np.float16), out, np.array(numbers))
    return out[:rows, :columns]


def test_any_piece_of_the_matrix():
    # Row 5 is the window on pixel (1, 1), and column 34 is channel 2 of its top right corner.
    assert unfolded(pos_k=32)[5, 2] == IMAGES[0, 2, 0, 2]
    matrix = model.img2col(IMAGES[0], (3, 3), padding=(1, 1, 1, 1))
    for i, j, m, k in [(0, 0, 16, 32), (3, 144, 13, 20), (7, 5, 2, 32), (15, 287, 1, 1)]:
        actual = unfolded(rows=m, columns=k, pos_m=i, pos_k=j)
        np.testing.assert_array_equal(actual, matrix[i : i + m, j : j + k])
    matrix = model.img2col(IMAGES[0, :, :3], (3, 3), padding=(5, 0, 0, 2))
    np.testing.assert_array_equal(unfolded(height=3, rows=24, top=5, pos_k=112), matrix[:, 112:144])
    assert not unfolded(pos_k=288).any()
    assert not unfolded(pos_m=2**63 - 1, pos_k=2**63 - 1).any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pos_m": -1}, "pos_m -1 and pos_k 0, but both must be non-negative"),
        ({"pos_k": -16}, "must be non-negative"),
        ({"top": 256}, r"256 in its padding, which is out of range \[0, 255\]"),
        ({"top": -1}, "-1 in its padding"),
        ({"images": 2}, "takes one image at one depth, not 2"),
        ({"height": 2, "top": 0}, "a window of 3 rows, but the padded image has only 2"),
        ({"rows": 2**62}, "runs outside on-chip memory"),
        ({"columns": 4096}, "runs outside on-chip memory"),
    ],
)
def test_faults_of_img2col(changes, message):
    with pytest.raises(KernelError, match=message) as caught:
        unfolded(**changes)
    assert kernels.line_of(caught.value).startswith("pl.img2col")


def test_the_attributes_of_a_tile_and_plain_loads_from_a_marked_tensor():
    main = kernels.kernel(
        "x: T[[1, 2, 1, 8], F32, pl.NCHW], out: T[[16], F32], n: I64",
        """
        images = group([2, 3, 4, 5, 6, 8], F32, Space.Mat, pl.NDC1HWC0, 0, [0, 1])
        pl.set_validshape(images[1], [1, 2, 3, n, 5, 7])
        image = images[0] if n == 0 else images[1]
        row = slot([1, 8], F32, Space.Vec, pl.ND, 0, 2)
        pl.load(row, x, [0, 1, 0, 0])
        _, a, b, c, d, e = image.valid_shape
        row[0, 0] = a * 10000 + b * 1000 + c * 100 + d * 10 + e
        row[0, 1] = images[0].valid_shape[4] * 10 + image.shape[3]
        pl.store(out, row, [0])
        """,
        PRELUDE,
    )
    out = np.zeros(16, np.float32)
    main(np.arange(16, dtype=np.float32).reshape(1, 2, 1, 8), out, 4)
    assert out[:4].tolist() == [23457, 65, 10, 11]
