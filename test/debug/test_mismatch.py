"""`mismatch`: each kind of pattern is found where it is planted, and not where it is not."""

import re

import numpy as np
import pytest

import pypto_mlir
from support.kernels import kernel, suite

COPY = kernel(
    "x: T[[48, 200], F32], y: T[[48, 200], F32]",
    """
    t = tile([2, 256], F32, valid=[2, 200])
    for row in pl.range(pl.get_block_idx() * 2, 44, pl.get_block_num() * 2):
        pl.load(t, x, [row, 0])
        if row % 20 == 14:
            pl.store(y, t, [row, 0])  # rare
        else:
            pl.store(y, t, [row, 0])
    """,
)
ROW, COLUMN = np.indices((48, 200))
WRITTEN = ROW < 44


@pytest.fixture(scope="module")
def copied():
    x = np.random.default_rng(0).uniform(1, 2, (48, 200)).astype(np.float32)
    y = np.zeros_like(x)
    with pypto_mlir.record() as run:
        COPY[4](x, y)
    return run, y


def differing(y, wrong):
    return np.where(wrong, y + np.random.default_rng(1).uniform(1, 2, y.shape), y)


PLANTED = {
    "store": (ROW % 20 // 2 == 7, r"one store wrote them: .*# rare \(true of no right one"),
    "core": (WRITTEN & (ROW // 2 % 4 == 3), r"one core wrote them: vector core 3 \(true of no"),
    "trip": (WRITTEN & (ROW >= 36), r"the last trip of the loop at .* \(true of no right one"),
    "lanes": (WRITTEN & (COLUMN >= 192), r"the tail lanes.* \(true of no right one"),
    "lanes ": (WRITTEN & (COLUMN % 2 == 1), r"every second lane: the odd ones \(true of no"),
    "lanes  ": (WRITTEN & (COLUMN % 64 >= 32), r"lanes 32 to 63 of a register of 64"),
    "lanes   ": (WRITTEN & (COLUMN >= 197), r"the tail lanes: the last 3 of a row \(true of no"),
    "row": (WRITTEN & (ROW % 2 == 1), r"in row 1 of their tiles"),
    "unwritten": (~WRITTEN, r"nobody wrote them"),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_it_finds_the_planted_pattern(copied, kind):
    (run, y), (wrong, text) = copied, PLANTED[kind]
    found = run.mismatch(y, differing(y, wrong))
    np.testing.assert_array_equal(found.wrong, wrong)
    assert found.count == wrong.sum()
    assert re.search(text, str(found))
    exact = {pattern.kind for pattern in found.patterns if pattern.shared == 0}
    assert exact - {"line"} == {kind.strip()}


def test_scattered_errors_have_no_pattern(copied):
    run, y = copied
    wrong = WRITTEN & (np.random.default_rng(2).random(y.shape) < 0.03)
    assert {p.kind for p in run.mismatch(y, differing(y, wrong)).patterns} <= {"index"}


def test_one_lane_among_the_tail_lanes_is_named(copied):
    run, y = copied
    found = run.mismatch(y, differing(y, WRITTEN & (COLUMN == 195)))
    assert "in lane 3 of a register of 64" in str(found)


def test_what_the_neighbours_of_wrong_elements_share_is_not_said_of_no_right_one():
    function = """
    every = vf.create_mask(dtype=F32)
    for at in pl.range(0, 4096, 64):
        tail = vf.update_mask(4093 - at, dtype=F32)
        vf.store_align(dst + at, vf.full(1.0, tail), every)
    """
    body = "t = tile([1, 4096], F32)\nfill(t)\npl.store(y, t, [0, 0])"
    fill = kernel(
        "y: T[[1, 4096], F32]", body, suite("@pl.vector_function\ndef fill(dst)", function)
    )
    y = np.zeros((1, 4096), np.float32)
    with pypto_mlir.record() as run:
        fill[1](y)
    found = {pattern.kind: pattern for pattern in run.mismatch(y, 1).patterns}
    assert str(found["note"]).endswith("(sampled: 3 of 3 wrong, 0 of 12 right)")
    assert found["line"].text.startswith("their lane is off in the mask of")
    assert found["trip"].shared > 0
    assert found["index"].text == "their index on axis 1 is 4093:4096, the tail of 4096"


def test_what_the_host_has_written_is_not_blamed_on_a_store():
    fill = kernel("y: T[[8], I32], count: I64", "for k in pl.range(count):\n    y[k] = 1")
    y = np.zeros(8, np.int32)
    with pypto_mlir.record() as run:
        fill[1](y, 8)
        y[5:] = 7
        fill[1](y, 2)
    assert str(run.mismatch(y, 1).patterns[0]).startswith("nobody wrote them")
    y[0] = 9
    assert "y[0] = 9 should be 1." in str(run.mismatch(y, 1))


def test_launches_may_each_write_a_part_of_the_array():
    body = (
        "k = pl.get_block_idx()\nvalue = x[k]\nif value > 5:\n    value += 1  # odd\ny[k] = value"
    )
    copy = kernel("x: T[[4], I32], y: T[[4], I32]", body)
    x, y = np.array([0, 0, 0, 0, 0, 6, 7, 0, 0, 0, 0, 0], np.int32), np.zeros(12, np.int32)
    with pypto_mlir.record() as run:
        for start in (0, 4, 8):
            copy[4](x[start : start + 4], y[start : start + 4])
    text = str(run.mismatch(y, x))
    assert re.search("they come through .*# odd", text)
    assert "y[1] = 7 (at [5] in the given array) should be 6." in text


@pytest.mark.parametrize("dtype", [">f8", np.longdouble])
def test_expected_may_have_a_dtype_that_no_kernel_takes(copied, dtype):
    run, y = copied
    assert not run.mismatch(y, y.astype(dtype))


def test_it_explains_the_first_wrong_element_beside_a_right_one(copied):
    run, y = copied
    found = run.mismatch(y, differing(y, (ROW == 9) & (COLUMN >= 130)))
    assert (found.explanation.index, found.right.index) == ((9, 130), (9, 129))
    assert f"right: result[1, 129] = {y[9, 129]!s}" in str(found)


def test_the_tolerances_are_those_of_isclose(copied):
    run, y = copied
    expected = y * np.float32(1.001)
    assert run.mismatch(y, expected).count == 44 * 200
    assert "they are 0.999 times what is expected" in str(run.mismatch(y, expected))
    assert not run.mismatch(y, expected, rtol=2e-3)
    assert run.mismatch(y, expected, rtol=0, atol=1.5e-3).count == (expected - y > 1.5e-3).sum()
    assert str(run.mismatch(y, y)).startswith("No mismatch: all 9,600 elements of y match")


def test_nan_matches_only_nan_and_integers_are_compared_exactly():
    floats, words = np.array([np.nan, np.inf, 0], np.float32), np.zeros(1, np.int64)
    with pypto_mlir.record() as run:
        kernel("y: T[[3], F32], z: T[[1], I64]", "y[2] = y[0]\nz[0] = 2**60")[1](floats, words)
    assert run.mismatch(floats, [np.nan, np.inf, 1]).wrong.tolist() == [False, False, True]
    assert run.mismatch(words, [2**60 + 1])


def test_threads_have_patterns_of_their_own():
    body = "k = pl.simt.block_idx().x * 64 + pl.simt.thread_idx().x\ny[k] = 1"
    fill = kernel("y: T[[512], I32]", body, decorator='pl.jit(mode="simt", max_threads=64)')
    y, k = np.zeros(512, np.int32), np.arange(512)
    with pypto_mlir.record() as run:
        fill[8, 64](y)
    assert "block 5 wrote them" in str(run.mismatch(y, 1 + (k // 64 == 5)))
    assert "lane 31 of a warp wrote them" in str(run.mismatch(y, 1 + (k % 32 == 31)))


def test_the_map_shows_where_the_wrong_elements_are(copied):
    run, y = copied
    found = run.mismatch(y[:4, :6], differing(y, (ROW == 1) & (COLUMN >= 4))[:4, :6])
    assert "    0 ......\n    1 ....##\n  2:4 ......\n" in str(found)
    assert '<path d="M4 1h2v1h-2z"' in found._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((np.zeros(200),), ValueError, r"shape \(48, 200\), but `expected` has \(200,\)"),
        ((None,), TypeError, "`expected` must be a NumPy array"),
        ((0, -1), ValueError, "rtol must be a number that is not negative"),
    ],
)
def test_a_bad_question_gets_a_clear_error(copied, arguments, error, text):
    run, y = copied
    with pytest.raises(error, match=text):
        run.mismatch(y, *arguments)


def test_the_last_of_many_scattered_stores_counts_in_a_long_launch():
    body = """
    k = pl.simt.block_idx().x * 256 + pl.simt.thread_idx().x
    if k < 4096:
        y[k] = 0
    elif k % 2 == 0:
        y[k * 37 % 4096] = 1  # even
    """
    decorator = 'pl.jit(mode="simt", max_threads=256)'
    fill, y = kernel("y: T[[4096], I32]", body, decorator=decorator), np.zeros(4096, np.int32)
    with pypto_mlir.record() as run:
        fill[200, 256](y)
    assert re.search(r"one store wrote them: .*# even \(true of no", str(run.mismatch(y, 0)))
    assert re.search(r"one store wrote them: .*y\[k\] = 0 \(true of no", str(run.mismatch(y, 1)))
