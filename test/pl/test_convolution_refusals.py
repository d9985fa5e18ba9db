"""What the frontend refuses of a convolution. `lit/verify` has the verifiers' own messages."""

import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError
from support import kernels
from support.convolutions import PRELUDE
from support.releases import expect_verdicts

WINDOW = {"kernel": [3, 3], "stride": [1, 1], "dilation": [1, 1], "padding": [0, 0, 0, 0]}
SETUP = """
    image = slot([1, 1, 4, 4, 16], F16, Space.Mat, pl.NC1HWC0, 0, 0)
    filters = slot([1, 1, 16, 16], F16, Space.Mat, pl.FRACTAL_Z, 512, 1)
    left = slot([16, 16], F16, Space.Left, pl.NZ, 0, 2)
    total = slot([16, 16], F32, Space.Acc, pl.NZ, 0, 3)
    images = group([2, 1, 4, 4, 16], F16, Space.Mat, pl.NC1HWC0, 1024, [4, 5])
"""
OTHER_TILE = "but got a tile of a convolution"


def config(**changes):
    return f"pl.Img2ColConfig({', '.join(f'{k}={v}' for k, v in (WINDOW | changes).items())})"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pl.load(image, x, [0, 0, 0, 0], order=[2, 3])", "takes no order"),
        ("pl.load_tile(image, x, [0, 0, 0, 0])", OTHER_TILE),
        ("pl.store(x, image, [0, 0, 0, 0])", OTHER_TILE),
        ("pl.store(x, total, [0, 0, 0, 0], scale=2.0)", "NCHW tensor takes no scale"),
        ("pl.move(image, left)", OTHER_TILE),
        ("pl.move(left, image)", "an image goes to Left by pl.img2col"),
        ("pl.insert(left, filters, [0, 0])", OTHER_TILE),
        ("pl.matmul(total, left, filters)", OTHER_TILE),
        ("pl.add(image, image, image)", OTHER_TILE),
        ("pl.reinterpret(image, shape=[16, 16], layout=pl.NZ)", OTHER_TILE),
        ("pl.reinterpret(images, shape=[16, 16], layout=pl.NZ)", "needs a tile of two axes"),
        ("part = image[:, :]", "a tile of a convolution .* cannot be indexed"),
        ("pl.set_validshape(images, [4, 4])", "2 values for a tile of .* give one per axis"),
        ("pl.img2col(left, image, config=(3, 3), pos_m=0, pos_k=0)", "needs a pl.Img2ColConfig"),
        (f"pl.img2col(left, image, config={config()}, pos_m=0.5, pos_k=0)", "integer scalar"),
        (f"pl.img2col(left, image, {config()}, 0, 0)", "too many"),
        (f"pl.img2col(left, images[0], config={config()}, pos_m=0, pos_k=0)", "make N and D 1"),
        (config(kernel="[n, 3]"), "kernel must be a list of compile-time constant integers"),
        (config(padding="[n, 0, 0, 0.5]"), "padding must be a list of integers"),
        (config(padding="[n * 0.5, 0, 0, 0]"), "padding must be a list of integers"),
        (config(padding="[n, 0, 0, 256]"), r"256 in its padding, which is out of range \[0, 255\]"),
        (config(pad_value="n"), "needs a constant integer for 'pad_value'"),
    ],
)
def test_calls(line, message):
    body = kernels.suite("with pl.section_cube()", SETUP, line)
    kernel = kernels.kernel("x: T[[1, 16, 4, 4], F16, pl.NCHW], n: I64", body, PRELUDE)
    with pytest.raises(CompileError, match=message) as caught:
        pypto_mlir.translate(kernel)
    assert kernels.line_of(caught.value) == line


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kernel": [256, 1]}, r"256 in its kernel, which is out of range \[1, 255\]"),
        ({"stride": [1, 0]}, r"0 in its stride, which is out of range \[1, 63\]"),
        ({"dilation": [64, 1]}, "64 in its dilation"),
        ({"padding": [0, -1, 0, 0]}, "-1 in its padding"),
        ({"padding": [1, 1]}, r"takes \[top, bottom, left, right\] for its padding, not 2"),
        ({"padding": 1}, "padding must be a list of integers"),
        ({"kernel": 3}, "kernel must be a list"),
        ({"pad_value": 0.5}, "needs a constant integer"),
    ],
)
def test_configurations(changes, message):
    with pytest.raises(CompileError, match=message):
        pl.Img2ColConfig(**WINDOW | changes)


def test_the_options_of_a_tile_type():
    def image(**options):
        return pl.TileType([1, 1, 4, 4, 16], pl.DT_FP16, pl.MemorySpace.Mat, **options)

    assert image(layout=pl.NC1HWC0, valid_shape=[-1] * 5) == image(layout=pl.Layout.NC1HWC0)
    with pytest.raises(CompileError, match="compact is 1, not 0"):
        image(layout=pl.NC1HWC0, compact=0)
    with pytest.raises(CompileError, match="two positive constants"):
        image()


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ("T[[4, 4, 4], F16, pl.NCHW]", "an NCHW tensor has rank 4, not 3"),
        ("T[[4, 4, 4, 4], F16, pl.NCDHW]", "an NCDHW tensor has rank 5, not 4"),
        ("T[[1, 1, 4, 4, 16], F16, pl.NC1HWC0]", "NC1HWC0 is a layout of tiles"),
    ],
)
def test_annotations(annotation, message):
    with pytest.raises(CompileError, match=message) as caught:
        pypto_mlir.translate(kernels.kernel(f"x: {annotation}", "pass"))
    assert annotation in kernels.line_of(caught.value)


@pytest.mark.parametrize(
    ("parameters", "body"),
    [
        ("x: pl.Tensor[[1, 1, 4, 4], pl.DT_FP16, pl.NCHW]", "pass"),
        ("n: pl.DT_INT64", "layout = pl.Layout.NZ"),
        ("n: pl.DT_INT64", config()),
        (
            "n: pl.DT_INT64",
            "pl.TileType(shape=[1, 1, 16, 16], dtype=F16, target_memory=Space.Mat, "
            "layout=pl.FRACTAL_Z)",
        ),
    ],
)
def test_the_older_release_has_none_of_it(parameters, body):
    assert pl.Layout is pl.TensorLayout
    expect_verdicts(kernels.kernel(parameters, body), "refuse run run")
