"""What a kernel's values look like at the prompt."""

import ml_dtypes
import numpy as np
import pytest

import pypto_mlir.language as pl
from support.kernels import kernel
from support.prompt import debug


def variables(parameters, body, *arguments, prelude=""):
    """The variables at the first stop."""
    seen = {}
    main = kernel(parameters, body, prelude, keep=seen.update, Layout=pl.TensorLayout)
    transcript = debug(main[1], *arguments, commands=["keep(locals())"])
    assert transcript.replies[0] == ""
    return seen


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def test_scalars_and_aggregates():
    body = """
        wrapped, half, flag = pl.astype(n, U32), pl.astype(n, F16), n < 0
        small, constant = pl.astype(n, pl.DT_INT8), [1, 2.5]
        pair = pl.make_tuple(first=n + 1, rest=(n, "text"))
        job = pl.struct("Job", on=True, rows=[n, 4], gain=0.5)
        rows = job.rows
        jobs = pl.struct_array(2, "Item", size=3)
        items = pl.array(2, dtype=I32)
        items[0], items[1], jobs[1].size, job.gain = 5, n, 8, 1.5
        steps = pl.range(n)
        reused = 1
        if n < 0:
            reused = (2.0, n)
        else:
            never = 3
        breakpoint()
    """
    seen = variables("n: I64", body, -3)
    scalars = [
        seen[name] for name in ("n", "wrapped", "half", "flag", "small", "constant", "reused")
    ]
    assert repr(scalars) == repr([-3, 2**32 - 3, -3.0, True, -3, (1, 2.5), (2.0, -3)])
    assert (seen["pair"].first, seen["pair"][1]) == (-2, (-3, "text"))
    assert repr(seen["job"]) == "Job(on=True, rows=array([-3,  4]), gain=1.5)"
    assert (seen["rows"].tolist(), [job.size for job in seen["jobs"]]) == ([-3, 4], [3, 8])
    assert_same(seen["items"], np.int32([5, -3]))
    assert (repr(seen["steps"]), "never" in seen) == ("<a pl.range>", False)


def test_tensors_and_pointers():
    body = """
        turned = pl.make_tensor(pl.make_ptr(x), [4, 3], [1, 4])
        too_long = pl.make_tensor(pl.make_ptr(x), [4, 4], [4, 1])
        repeated = pl.make_tensor(pl.make_ptr(x), [2**40, 4], [0, 1])
        later = pl.addptr(p, 2)
        breakpoint()
    """
    x, p = np.arange(12).reshape(3, 4).astype(ml_dtypes.bfloat16), np.int32([1, 2, 3, 4])
    seen = variables("x: T[[N, 4], pl.DT_BF16], p: P[I32], null: P[I32]", body, x, p, None)
    assert_same(seen["x"], x)
    assert_same(seen["turned"], x.T)
    assert_same(seen["repeated"][-1], x[0])
    assert_same(seen["later"], p[2:])
    assert not np.shares_memory(seen["x"], x)
    assert seen["null"] is None
    assert "reaches outside a buffer of 24 bytes" in str(seen["too_long"])


def test_registers_and_masks():
    prelude = """
        @pl.vector_function
        def look(t, halves):
            some = vf.update_mask(5, dtype=F32)
            wide = vf.load_align(t, 0)
            doubled = vf.add(wide, wide, some)
            other_name = doubled
            other_name = vf.add(doubled, wide, some)
            above = vf.gt(wide, 61.0, vf.create_mask(dtype=F32))
            narrow, first = vf.load_align(halves, 0), vf.update_mask(3, dtype=F16)
            later = t + 8
            breakpoint()
    """
    body = """
        with pl.section_vector():
            t, halves = tile([1, 64], F32), tile([1, 128], pl.DT_BF16, addr=256)
            pl.load(t, x, [0, 0])
            pl.load(halves, h, [0, 0])
            look(t, halves)
    """
    x, h = np.arange(64, dtype=np.float32), np.arange(128).astype(ml_dtypes.bfloat16)
    parameters = "x: T[[1, 64], F32], h: T[[1, 128], pl.DT_BF16]"
    seen = variables(parameters, body, x[None], h[None], prelude=prelude)
    assert_same(seen["wide"], x)
    assert_same(seen["doubled"], 3 * x * (x < 5))
    assert_same(seen["some"], x < 5)
    assert_same(seen["above"], x > 61)
    assert_same(seen["narrow"], h)
    assert_same(seen["first"], np.arange(128) < 3)
    assert_same(seen["later"][:2], x[8:10])


def test_vec_tiles_have_their_present_valid_shape():
    body = """
        with pl.section_vector():
            t = tile([32, 32], F16)
            same = t
            pl.set_validshape(t, [20, 32])
            pl.load(t, x, [0, 0])
            fractal = tile([32, 32], F16, None, Layout.NZ, addr=4096, compact=None, valid=[20, 32])
            pl.move(fractal, t)
            ring = pl.make_tile_group(type=pl.TileType([1, 32], F16), addrs=0, mutex_ids=[0, 1])
            ring.next()
            pl.set_validshape(t, [3, 5])
            breakpoint()
    """
    x = np.arange(1024, dtype=np.float16).reshape(32, 32)
    seen = variables("x: T[[32, 32], F16]", body, x)
    assert_same(seen["same"], x[:3, :5])
    assert_same(seen["fractal"], x[:20])
    assert_same(np.concatenate(seen["ring"]), x[:2])
    assert_same(seen["ring"].current(), x[:1])


@pytest.mark.parametrize(
    ("compact", "m", "k", "n"), [(0, 64, 64, 64), (1, 20, 40, 24), (None, 20, 40, 24)]
)
def test_cube_tiles_are_in_logical_order(compact, m, k, n):
    body = f"""
        with pl.section_cube():
            a_mat = tile([64, 64], F16, Space.Mat, valid=[{m}, {k}])
            b_mat = tile([64, 64], F16, Space.Mat, addr=8192, valid=[{k}, {n}])
            left = tile([64, 64], F16, Space.Left, compact={compact}, valid=[{m}, {k}])
            right = tile([64, 64], F16, Space.Right, compact={compact}, valid=[{k}, {n}])
            total = tile([64, 64], F32, Space.Acc, compact={compact}, valid=[{m}, {n}])
            pl.load(a_mat, a, [0, 0])
            pl.load(b_mat, b, [0, 0])
            pl.move(left, a_mat)
            pl.move(right, b_mat)
            pl.matmul(total, left, right)
            breakpoint()
    """
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(np.float16)
    seen = variables("a: T[[64, 64], F16], b: T[[64, 64], F16]", body, a, b)
    a, b = a[:m, :k], b[:k, :n]
    for name, expected in {"a_mat": a, "left": a, "b_mat": b, "right": b}.items():
        assert_same(seen[name], expected)
    assert_same(seen["total"], a.astype(np.float32) @ b)


def test_a_valid_shape_beyond_memory_is_refused():
    body = """
        with pl.section_vector():
            t = tile([1, 8], F32)
            pl.set_validshape(t, [n, 8])
            breakpoint()
    """
    main = kernel("n: I64", body)
    for rows in (-1, 2**62):
        reply = debug(main[1], rows, commands=["t"]).replies[0]
        assert (
            reply
            == f"*** 't' cannot be shown: its valid shape [{rows}, 8] at byte 0 is outside Vec"
        )
