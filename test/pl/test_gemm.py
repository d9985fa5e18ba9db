"""`pl.gemm` and `pl.gemm_mx`, against NumPy's products of small whole numbers."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pypto_mlir import KernelError, errors
from support.cube_kernels import in_cube, portable, whole_numbers
from support.kernels import block, line_of, switch
from support.releases import NEWEST, expect_verdicts, pinned, portability_warnings

M, K, N = 48, 80, 112
TENSORS = (
    f"a: T[[{M}, {K}], F16], b: T[[{K}, {N}], F16], at: T[[{K}, {M}], F16], "
    f"bt: T[[{N}, {K}], F16], row: T[[1, {N}], F32], out: T[[{M}, {N}], F32], "
    "case: I64, m: I64, n: I64, k: I64"
)
TILES = f"""
l1a, l1b = ring([{M}, {K}], F16, Mat, 0, [0])[0], ring([{K}, {N}], F16, Mat, 0x4000, [1])[0]
l1at = ring([{K}, {M}], F16, Mat, 0x10000, [2])[0]
l1bt = ring([{N}, {K}], F16, Mat, 0x14000, [3])[0]
l0a, l0b = ring([{M}, {K}], F16, Left, 0, [4, 5]), ring([{K}, {N}], F16, Right, 0, [6, 7])
thin_a = ring([{M}, 32], F16, Left, [0, {2 * M * K}], [4, 5])
thin_b = ring([32, {N}], F16, Right, [0, {2 * K * N}], [6, 7])
narrow_b = ring([{K}, 32], F16, Right, [0, {2 * K * N}], [6, 7])
acc = ring([{M}, {N}], F32, Acc, 0, [8])[0]
bias = ring([1, {N}], F32, Bias, 0, [9])[0]
"""
LOADS = f"""
l1row = ring([1, {N}], F32, Mat, 0x20000, [10])[0]
pl.load(l1a, a, [0, 0])
pl.load(l1b, b, [0, 0])
pl.load(l1at, at, [0, 0])
pl.load(l1bt, bt, [0, 0])
pl.load(l1row, row, [0, 0])
pl.move(bias, l1row)
pl.set_validshape(l1a, [1, 1])
"""
PLAIN = "pl.gemm(acc, l1a, l1b, l0a=l0a, l0b=l0b"
BY_K = "pl.gemm(acc, l1a, l1b, l0a=thin_a, l0b=thin_b, splitk=32"
BY_N = "pl.gemm(acc, l1a, l1b, l0a=l0a, l0b=narrow_b, splitn=32"
CASES = [
    # The calls, the extents, how often the product is added, and whether the bias is.
    (f"{PLAIN})", (M, N, K), 1, False),
    (f"{PLAIN}, m=m, n=n, k=k, bias=bias)", (17, 35, 21), 1, True),
    (f"{PLAIN}, m=20, k=7)\n{PLAIN}, m=20, k=7, init=False)", (20, N, 7), 2, False),
    (
        "pl.gemm(acc, l1at, l1bt, l0a=l0a[0], l0b=l0b[1], m=m, n=n, trans_a=True, trans_b=True)",
        (30, 50, K),
        1,
        False,
    ),
    (f"{BY_K}, m=m, n=n, bias=bias)", (17, 35, K), 1, True),
    (f"{BY_K}, k=20)\n{BY_K}, k=20, init=False)", (M, N, 20), 2, False),
    (f"{BY_N})", (M, N, K), 1, False),
    (f"{BY_N}, n=70, k=k)\n{BY_N}, n=70, k=k, init=False)", (M, 70, 21), 2, False),
]


@pytest.mark.parametrize(("release", "check"), [(None, False), (NEWEST, True)])
def test_every_form(release, check):
    calls = switch([case[0] for case in CASES])
    run = in_cube(TENSORS, TILES, LOADS, calls, "pl.store(out, acc, [0, 0])")
    a, b, row = whole_numbers(M, K), whole_numbers(K, N), whole_numbers(1, N, dtype=np.float32)
    for case, (_, (m, n, k), times, has_bias) in enumerate(CASES):
        out, expected = np.full((2, M, N), -1, np.float32)
        with pinned(release, check):
            run[1](a, b, a.T.copy(), b.T.copy(), row, out, case, m, n, k)
        expected[:m, :n] = times * (np.float32(a[:m, :k]) @ b[:k, :n]) + has_bias * row[:, :n]
        assert_array_equal(out, expected, err_msg=CASES[case][0])


def test_groups_advance_at_each_use_and_keep_their_valid_shapes():
    body = f"""
        {BY_K}, m=24)
        last, before = thin_a.current(), thin_a.previous()
        seen[0], seen[1], seen[2] = last.valid_shape[0], last.valid_shape[1], before.valid_shape[1]
        seen[3], seen[4], seen[5] = thin_a[0].valid_shape[1], acc.valid_shape[0], l1a.valid_shape[0]
    """
    run = in_cube(f"{TENSORS}, seen: T[[6], I64]", TILES, LOADS, body)
    shapes = (M, K), (K, N), (K, M), (N, K)
    rows = [np.zeros((count, N), np.float32) for count in (1, M)]
    seen = np.zeros(6, np.int64)
    with pinned(None, check=True), portability_warnings() as found:
        run[1](*(whole_numbers(*shape) for shape in shapes), *rows, 0, 0, 0, 0, seen)
    assert seen.tolist() == [24, 16, 32, 16, 24, 1]
    assert not found  # The moves inside the call are packed in every release that has it.


MX = """
l1a, l1b = ring([32, 128], F8, Mat, 0, [0])[0], ring([128, 48], F8, Mat, 0x2000, [1])[0]
l1bt = ring([48, 128], F8, Mat, 0x4000, [11])[0]
sa = ring([32, 4], E8, Mat, 0x6000, [2], pl.ZZ)[0]
sb = ring([4, 48], E8, Mat, 0x7000, [3], pl.NN)[0]
l0a, l0b = ring([32, 128], F8, Left, 0, [4, 5]), ring([128, 48], F8, Right, 0, [6, 7])
scale_a = ring([32, 4], E8, ScaleLeft, [0, 256], [12, 13])
scale_b = ring([4, 48], E8, ScaleRight, [0, 384], [14, 15])
acc, bias = ring([32, 48], F32, Acc, 0, [8])[0], ring([1, 48], F32, Bias, 0, [9])[0]
"""
STAGING = "l0a=l0a, l0b=l0b, scale_a=scale_a, scale_b=scale_b"
SCALED = f"pl.gemm_mx(acc, l1a, l1b, sa, sb, {STAGING}"


@pytest.mark.parametrize("check", [False, True])
def test_mx_products(check):
    parameters = (
        "a: T[[32, 128], F8], b: T[[128, 48], F8], bt: T[[48, 128], F8], x: T[[32, 2, 2], E8], "
        "y: T[[2, 48, 2], E8], row: T[[1, 48], F32], out: T[[32, 48], F32], m: I64, n: I64, k: I64"
    )
    body = f"""
        l1row = ring([1, 48], F32, Mat, 0x8000, [10])[0]
        pl.load(l1a, a)
        pl.load(l1b, b)
        pl.load(l1bt, bt)
        pl.load(sa, x)
        pl.load(sb, y)
        pl.load(l1row, row)
        pl.move(bias, l1row)
        {SCALED}, m=m, n=n, bias=bias)
        pl.gemm_mx(acc, l1a, l1bt, sa, sb, {STAGING}, m=m, n=n, k=k, init=False, trans_b=True)
        pl.store(out, acc)
    """
    run, rng = in_cube(parameters, MX, body), np.random.default_rng(0)
    a, b = (whole_numbers(*s, dtype=ml_dtypes.float8_e4m3fn) for s in ((32, 128), (128, 48)))
    x, y = (
        rng.integers(126, 130, (32, 2, 2), np.uint8),
        rng.integers(126, 130, (2, 48, 2), np.uint8),
    )
    left = np.float32(a) * np.repeat(2.0 ** (x.reshape(32, 4) - 127.0), 32, 1)
    right = np.float32(b) * np.repeat(2.0 ** (y.transpose(0, 2, 1).reshape(4, 48) - 127.0), 32, 0)
    row = whole_numbers(1, 48, dtype=np.float32)
    for m, n, k in [(32, 48, 128), (19, 30, 64), (5, 48, 64)]:
        out, expected = np.zeros((2, 32, 48), np.float32)
        with pinned(None, check):
            run[1](a, b, b.T.copy(), x, y, row, out, m, n, k)
        expected[:m, :n] = (left @ right + left[:, :k] @ right[:k] + row)[:m, :n]
        assert_array_equal(out, expected)
    with pytest.raises(KernelError, match="multiple of 64"), pinned(None, check):
        run[1](a, b, b.T.copy(), x, y, row, out, 32, 48, 96)


def staged(l0a="l0a", l0b="l0b", acc="acc", l1a="l1a", rest=""):
    return f"pl.gemm({acc}, {l1a}, l1b, l0a={l0a}, l0b={l0b}, {rest})"


FULL_A = f"full([{M}, {K}], F16, Left)"
FULL_THIN_A = f"full([{M}, 32], F16, Left)"


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (staged(l1a="l1at"), "InvalidShape", "disagree on K"),
        (staged(rest="m=0"), "OutOfRange", r"m=0, which is out of range \[1, 48\]"),
        (staged(rest="k=81"), "OutOfRange", "k=81"),
        (staged(rest="n=1.0"), "InvalidType", "n of pl.gemm must be an integer"),
        (staged("thin_a", "thin_b", rest="k=33"), "InvalidShape", "33 columns in l0a, which exc"),
        (staged("thin_a", "thin_b"), "InvalidShape", "80 columns in l0a, to match the operands"),
        (staged(acc="full([64, 112], F32, Acc)"), "InvalidShape", "48 rows in acc"),
        (staged(FULL_A, rest="m=16"), "InvalidTile", "narrows the rows of l0a"),
        (staged(FULL_A, rest="k=k"), "InvalidTile", "narrows the columns of l0a"),
        (staged(FULL_THIN_A, "thin_b", rest="splitk=32"), "InvalidTile", "compact=0"),
        (staged(acc="full([48, 112], F32, Acc)", rest="n=16"), "InvalidTile", "columns of acc"),
        (staged(rest="bias=bias, init=False"), "InvalidArgument", "bias with init=False"),
        (staged(rest="init=m > 0"), "InvalidType", "a constant bool for 'init'"),
        (staged(rest="splitk=32, splitn=32"), "InvalidArgument", "not both"),
        (
            staged(l1a="ring([80, 48], F16, Mat, 0, [0], pl.ZN)[0]", rest="trans_a=True"),
            "InvalidFormat",
            "needs l1a in layout NZ",
        ),
        (f"{BY_K}, k=k)", "InvalidArgument", "needs a constant k"),
        (staged("thin_a", rest="splitk=32"), "InvalidShape", "l0b has 80 rows"),
        (staged("thin_a", "thin_b", rest="splitk=16"), "InvalidShape", "l0a has 32 columns"),
        (f"{BY_N}, m=48)", "InvalidArgument", "takes no m"),
        (f"{BY_N}, bias=bias)", "InvalidArgument", "takes no bias"),
        (f"{BY_N}, n=n)", "InvalidArgument", "needs a constant n"),
        (f"{BY_N}, n=16)", "OutOfRange", "exceeds n"),
        (staged(rest="splitn=24"), "InvalidShape", "not a multiple of 16"),
        (staged(rest="splitn=32"), "InvalidShape", "l0b has 112 columns"),
        (staged("l0b"), "InvalidTile", "needs l0a in Left"),
        (staged(l1a="l0a[0]"), "InvalidTile", "needs l1a in Mat"),
        (staged(acc="full([48, 112], I32, Acc)"), "InvalidType", "dst to hold f32"),
        ("pl.gemm(acc, l1a, l1b=l1b, l0a=l0a, l0b=l0b)", "InvalidArgument", "by position"),
        (f"{SCALED}, k=96)", "InvalidShape", "k to be a multiple of 64"),
        (
            f"pl.gemm_mx(acc, full([32, 96], F8, Mat), full([96, 48], F8, Mat), sa, sb, {STAGING})",
            "InvalidShape",
            "K to be a multiple of 64",
        ),
        (
            f"{SCALED}, k=64)".replace("a=scale_a", "a=full([32, 4], E8, ScaleLeft)"),
            "InvalidTile",
            "narrows the columns of scale_a",
        ),
        (f"{SCALED})".replace("sa,", "acc,"), "InvalidTile", "needs l1a_scale in Mat"),
    ],
)
def test_refusals(call, error, phrase):
    run = in_cube("m: I64, n: I64, k: I64", MX if "gemm_mx" in call else TILES, call)
    with pytest.raises(getattr(errors, error), match=phrase) as caught:
        run.definition.translate()
    assert line_of(caught.value) == call


def test_a_vector_section_is_refused():
    run = portable("m: I64", block(TILES, f"with pl.section_vector(): {PLAIN})"))
    with pytest.raises(errors.InvalidOperation, match=r"pl\.gemm runs on a cube core"):
        run.definition.translate()


@pytest.mark.parametrize(
    "call",
    [
        staged(FULL_A, rest="m=48, n=16"),
        staged(FULL_THIN_A, "thin_b", rest="k=64, splitk=32"),
        staged("thin_a", "thin_b", rest="k=32"),
        f"{SCALED}, m=16)".replace("a=scale_a", "a=full([32, 4], E8, ScaleLeft)"),
    ],
)
def test_what_is_not_narrowed_may_have_any_compact(call):
    run = in_cube("m: I64", MX if "gemm_mx" in call else TILES, call)
    expect_verdicts(run, "refuse run run", "pl.gemm")


@pytest.mark.parametrize(
    ("call", "verdicts"),
    [
        (staged(l1a="turned.next()", rest="trans_a=True"), "refuse refuse warn"),
        (staged("l0a", "narrow_b", "sums[m]", rest="splitn=32"), "refuse refuse warn"),
        (staged(l1a="turned[1]", rest="trans_a=True"), "refuse run run"),
        (staged("l0a", "narrow_b", "sums[1]", rest="splitn=32"), "refuse run run"),
        (staged("thin_a", "thin_b", "sums.next()", rest="splitk=32"), "refuse run run"),
        (staged(acc="fixed", rest="m=m"), "refuse refuse warn"),
        (staged(acc="fixed"), "refuse run run"),
    ],
)
def test_releases(call, verdicts):
    tiles = """
        turned, sums = ring([80, 48], F16, Mat, 0, [20, 21]), ring([48, 112], F32, Acc, 0, [22, 23])
        kind = pl.TileType(shape=[48, 112], dtype=F32, target_memory=Acc, valid_shape=[48, 112])
        fixed = pl.make_tile(kind, addr=0)
    """
    expect_verdicts(in_cube("m: I64", TILES, tiles, call), verdicts, "pl.gemm")
