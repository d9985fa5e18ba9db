"""The mistakes that checked mode finds in a convolution, and their harmless neighbours."""

import numpy as np
import pytest

from support import kernels
from support.checked_cases import findings_of, lines_of
from support.convolutions import PRELUDE

CASES = {
    "rows": "pl.load(image, x, [0, 0, n, 0])",
    "channels": "pl.load(image, x, [0, n, 0, 0]); pl.load(filters, x, [n, n, 0, 0])",
    "pixels": "pl.load(image, x, [0, 0, 0, 0]); finish(image, left, eye, y, n)",
    "halves": """
        pl.set_validshape(image, [1, 1, 4, 4, 16])
        pl.load(image, x, [0, 0, 0, 0])
        pl.set_validshape(image, [1, 2, 4, 4, 16])
        pl.set_validshape(left, [16, n])
        finish(image, left, eye, y, 0)
    """,
    "overwrite": """
        pl.load(image, x, [0, 0, 0, 0])
        finish(image, left, eye, y, 0)
        pl.load(slot([1, 1, 1, 1, 16], F16, Space.Mat, pl.NC1HWC0, 992, 9), x, [0, 0, 0, 0])
    """,
    "feedback": """
        pl.load(image, x, [0, 0, 0, 0])
        finish(image, left, eye, y, 0)
        pl.load(slot([1, 2, 4, 4, 16], F16, Space.Mat, pl.NC1HWC0, 0x20000, 9), y, [0, 0, n, 0])
    """,
}
FINISH = """
def finish(image, left, eye, y, row):
    window = pl.Img2ColConfig(kernel=[1, 1], stride=[1, 1], dilation=[1, 1], padding=[0] * 4)
    pl.img2col(left, image, config=window, pos_m=0, pos_k=0)
    total = times_identity(left, eye, F32)
    pl.store(y, total, [0, 0, row, 0])
"""
KERNEL = kernels.kernel(
    "x: T[[1, 20, 8, 4], F16], eye: T[[32, 32], F16], y: T[[1, 32, 8, 4], F16, pl.NCHW], "
    "case: I64, n: I64",
    kernels.suite(
        "with pl.section_cube()",
        """
        image = slot([1, 2, 4, 4, 16], F16, Space.Mat, pl.NC1HWC0, 0, 0)
        filters = slot([64, 1, 16, 16], F16, Space.Mat, pl.FRACTAL_Z, 0x10000, 1)
        left = slot([16, 32], F16, Space.Left, pl.NZ, 0, 2)
        """,
        kernels.switch(CASES.values()),
    ),
    PRELUDE + FINISH,
    "pl.jit(sanitizer=True)",
)


def findings(case, n):
    x, y = np.ones((1, 20, 8, 4), np.float16), np.zeros((1, 32, 8, 4), np.float16)
    return findings_of(KERNEL, x, np.eye(32, dtype=np.float16), y, list(CASES).index(case), n)


@pytest.mark.parametrize(
    ("case", "n"),
    [
        ("rows", 4),
        ("channels", 0),
        ("channels", 40),
        ("pixels", 4),
        ("halves", 16),
        ("feedback", 4),
    ],
)
def test_harmless_cases(case, n):
    assert not findings(case, n)


def test_an_image_past_the_last_row():
    (finding,) = findings("rows", 5)
    assert "covers indices 5 to 8 on axis 2 of 'x', whose extent is 8" in finding.message


def test_a_store_past_the_end_of_a_channel():
    (finding,) = findings("pixels", 5)
    assert "covers pixels 20 to 35 of a channel of 'y', which has 32" in finding.message


def test_channels_that_were_never_loaded():
    (finding,) = findings("halves", 17)
    assert finding.kind == "undefined"
    assert [line.partition("(")[0] for line in lines_of(finding)] == ["pl.matmul", "pl.img2col"]


def test_a_load_over_an_image_that_is_being_unfolded():
    found = findings("overwrite", 0)
    assert ["pl.load", "pl.img2col"] in [[t.partition("(")[0] for t in lines_of(f)] for f in found]


def test_a_load_of_rows_that_are_being_stored():
    (finding,) = findings("feedback", 3)
    assert (finding.kind, finding.tile) == ("race", "y")
