"""Slices of fractal tiles without `compact`, wherever they come from and under the newest pin."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.cube_kernels import in_cube, portable, whole_numbers
from support.cube_programs import places
from support.kernels import switch
from support.releases import NEWEST, pinned, portability_warnings

A, B = whole_numbers(64, 64), whole_numbers(64, 64)[::-1].copy()
PRODUCT = np.float32(A) @ B
MATRICES = "a: T[[64, 64], F16], b: T[[64, 64], F16], out: T[[64, 64], F32], case: I64"
OPERANDS = """
l1a, l1b = ring([64, 64], F16, Mat, 0x7E000, [0])[0], ring([64, 64], F16, Mat, 0, [1])[0]
left, right = ring([64, 64], F16, Left, 0, [2])[0], ring([64, 64], F16, Right, 0, [3])[0]
acc = ring([64, 64], F32, Acc, 0, [4])[0]
pl.load(l1a, a, [0, 0])
pl.load(l1b, b, [0, 0])
"""


def results(run, release, count, *inputs, shape=(64, 64), dtype=np.float32):
    """The output of each case of a checked kernel."""
    outputs = np.zeros((count, *shape), dtype)
    with pinned(release, check=True), portability_warnings():
        for case, out in enumerate(outputs):
            run[1](*inputs, out, case)
    return outputs


def test_a_move_stays_inside_a_slice_that_is_chosen_at_run_time():
    """The tile ends with Mat, so one more strip would fault. A whole tile still gives them all."""
    sources = [
        "src = l1a[:, 32:]",
        "src = (l1a, l1a[:, 48:], l1a[:, 32:])[case + 1]",
        "src = pl.reinterpret(l1a[:, 32:], shape=[64, 64])",
        "k = 64",
    ]
    body = """
        pl.set_validshape(left, [64, 32])
        pl.move(left, src)
        pl.move(right, l1b)
        pl.set_validshape(left, [64, k])
        pl.matmul(acc, left, right)
        pl.store(out, acc, [0, 0])
    """
    run = in_cube(MATRICES, OPERANDS, "src, k = l1a, 32", switch(sources), body)
    expected = [np.float32(A[:, 32:]) @ B[:32]] * 3 + [PRODUCT]
    assert_array_equal(results(run, None, 4, A, B), expected)


@pytest.mark.parametrize("release", [None, NEWEST])
def test_an_acc_slice_is_read_as_the_product_wrote_it(release):
    cases = [
        "pl.gemm(acc, l1a, l1b, l0a=left, l0b=right)",
        "pl.gemm(part, l1a, l1b, l0a=left, l0b=right, m=32, n=32)",
    ]
    start = "part = (acc[16:48, 32:], acc[32:, 16:48])[case]"
    run = in_cube(MATRICES, OPERANDS, start, switch(cases), "pl.store(out, part, [0, 0])")
    actual = results(run, release, 2, A, B)[:, :32, :32]
    assert_array_equal(actual, [PRODUCT[16:48, 32:], PRODUCT[:32, :32]])


@pytest.mark.parametrize("release", [None, NEWEST])
def test_a_vec_slice_keeps_the_pitch_of_its_tile(release):
    cases = [
        "pl.load(nz, a, [0, 0])\npart = nz[16:, 16:][:32, 16:]",
        "pl.load(nz[:32, 32:], a, [0, 32])\npl.load(nz[32:, 32:], a, [32, 32])",
        "pl.set_validshape(nz, [48, 64])\npl.load(nz, a, [0, 0])\npart = nz[16:, :32]",
        "pl.load(nd, plain, [16, 32])\npl.move(part, nd)",
        "wide = ring([64, 64], F16, Vec, 16384, [2])[0]\npl.load(wide, plain, [0, 0])\n"
        "pl.set_validshape(nz, [48, 64])\npl.move(nz, wide)\npart = nz[16:, :32]",
    ]
    body = f"""
nz, nd = ring([64, 64], F16, Vec, 0, [0], pl.NZ)[0], ring([32, 32], F16, Vec, 8192, [1])[0]
part = nz[16:48, 32:]
{switch(cases)}
pl.store(out, part, [0, 0])
"""
    parameters = (
        "a: T[[64, 64], F16, pl.NZ], plain: T[[64, 64], F16], out: T[[32, 32], F16, pl.NZ], "
        "case: I64"
    )
    packed = np.zeros_like(A)
    packed.flat[places("NZ", 64, 16, 64, 64)] = A
    run = portable(parameters, body)
    outputs = results(run, release, 5, packed, A, shape=(32, 32), dtype=np.float16)
    actual = outputs.reshape(5, -1)[:, places("NZ", 32, 16, 32, 32)]
    assert_array_equal(actual, [A[16:48, first : first + 32] for first in (32, 32, 0, 32, 0)])
