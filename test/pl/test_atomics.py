"""Atomics on one element, and blocks that wait for each other by polling."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from pypto_mlir.errors import InvalidType, NotSupported, OutOfRange
from reference.formats import numpy_dtype
from reference.pl import atomics
from support.kernels import ended_by_ctrl_c, kernel, line_of, switch

CALLS = {
    "add": "pl.atomic_add(x, k, a[k])",
    "sub": "pl.atomic_sub(x, k, a[k])",
    "max": "pl.atomic_max(x, k, a[k])",
    "min": "pl.atomic_min(x, k, a[k])",
    "exch": "pl.atomic_exch(x, k, a[k])",
    "and": "pl.atomic_and(x, k, a[k])",
    "or": "pl.atomic_or(x, k, a[k])",
    "xor": "pl.atomic_xor(x, k, a[k])",
    "inc": "pl.atomic_inc(x, k, limit=a[k])",
    "dec": "pl.atomic_dec(x, k, limit=a[k])",
}


def edge_values(dtype):
    if dtype.kind == "f":
        return np.array([0, 1.5, -2.25, 3e38, np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    return np.array([0, 1, 2, 3, limits.min, limits.max, limits.max // 2 + 1], dtype)


@pytest.mark.parametrize(
    ("dtype", "count"),
    [(pl.DT_FP32, 5), (pl.DT_INT32, 8), (pl.DT_INT64, 8), (pl.DT_UINT32, 10), (pl.DT_UINT64, 10)],
)
def test_each_atomic_gives_the_old_value_and_leaves_the_new(dtype, count):
    names = list(CALLS)[:count]
    cases = [f"old[k] = {CALLS[name]}" for name in names]
    cases += ["old[k] = pl.atomic_cas(x, k, a[k], 7)", "old[k] = pl.atomic_load(x, k)"]
    cases += ["old[k] = x[k]\npl.atomic_store(x, k, a[k])"]
    body = "for k in pl.range(x.shape[0]):\n    " + switch(cases).replace("\n", "\n    ")
    run = kernel("case: I64, x: T[[N], D], a: T[[N], D], old: T[[N], D]", body, D=dtype)
    values = edge_values(np.dtype(numpy_dtype(dtype)))
    before, operands = np.array(list(itertools.product(values, values))).T.copy()
    models = [atomics.UPDATES[name] for name in names]
    models += [lambda x, a: atomics.cas(x, a, 7), lambda x, a: x, lambda x, a: a]
    for case, model in enumerate(models):
        x, old = before.copy(), np.zeros_like(before)
        run(case, x, operands, old)
        with np.errstate(all="ignore"):
            expected = np.array(list(map(model, before, operands)), before.dtype)
        assert_array_equal(x, expected, cases[case])
        assert_array_equal(old, before, cases[case])


def test_offsets_are_flat_and_operands_take_the_tensor_s_dtype():
    run = kernel(
        "x: T[[2, 4], F32], u: T[[1], U32], n: I64",
        """
        pl.atomic_add(x, 5, 2)
        pl.atomic_add(pl.make_tensor(x, [4], [2]), 1, n)
        pl.atomic_store(pl.tensor_view(x, [1, 2], [1, 2]), 1, 0.5)
        pl.atomic_cas(x, 0, -0.0, 9)
        x[0, 2] = pl.atomic_sub(u, 0, n) + pl.atomic_load(u, 0)
        """,
    )
    x, u = np.zeros((2, 4), np.float32), np.array([2], np.uint32)
    run(x, u, 3)
    assert x.tolist() == [[0, 3, 1, 0], [0, 2, 0, 0.5]]  # The sum wraps in 32 bits.
    assert u[0] == 2**32 - 1


def test_an_element_outside_the_tensor_or_misaligned_is_not_touched():
    run = kernel(
        "p: P[U8], y: T[[1], I32], skew: I64, n: I64",
        "y[0] = pl.atomic_add(pl.make_tensor(pl.addptr(p, skew), [2], dtype=I32), n, 1)",
    )
    x, y = np.full(4, 5, np.int32), np.ones(1, np.int32)
    for n in (2, -1, 2**62):
        with pytest.warns(KernelWarning, match="outside a tensor of 2 elements; nothing is"):
            run(x[1:3], y, 0, n)
    with pytest.raises(KernelError, match="multiple of 4, but element 0 is off by 2") as caught:
        run(x, y, 2, 0)
    assert "atomic_add" in line_of(caught.value)
    assert (x.tolist(), y[0]) == ([5] * 4, 0)


def test_only_a_load_takes_a_read_only_array():
    (x := np.array([3], np.int32)).flags.writeable = False
    kernel("x: T[[1], I32], y: T[[1], I32]", "y[0] = pl.atomic_load(x, 0)")(x, y := x * 0)
    assert y[0] == 3
    with pytest.raises(CompileError, match="read-only"):
        kernel("x: T[[1], I32]", "pl.atomic_or(x, 0, 0)")(x)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("pl.atomic_add(tile([1, 8], I32), 0, 1)", InvalidType, "needs a tensor"),
        ("pl.atomic_add(x, 0, 1.0)", InvalidType, "needs an integer, not 1.0"),
        ("pl.atomic_cas(x, 0, 0.5, 1)", InvalidType, "needs an integer, not 0.5"),
        ("pl.atomic_add(x, 0.0, 1)", InvalidType, "the offset must be an integer"),
        ("pl.atomic_add(x, 0, 1 << 40)", OutOfRange, "out of range"),
        ("pl.atomic_inc(x, 0, 1)", InvalidType, "use one of ui32, ui64"),
        ("pl.atomic_xor(view(x, F32), 0, 1)", InvalidType, "does not take f32"),
        ("pl.atomic_max(view(x, F16), 0, 1)", InvalidType, "does not take f16"),
        ("pl.atomic_load(view(x, pl.DT_HF8), 0)", InvalidType, "does not take"),
        ("inner()", NotSupported, "not supported inside @pl.vector_function"),
    ],
)
def test_refusals(line, error, message):
    prelude = """
        def view(x, dtype): return pl.make_tensor(x, [2], dtype=dtype)
        @pl.vector_function
        def inner(): pl.atomic_load(0, 0)
    """
    with pytest.raises(error, match=message):
        kernel("x: T[[4], I32]", line, prelude).definition.translate()


def test_no_update_is_lost_between_threads(monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "4")
    run = kernel(
        "count: T[[1], I64], total: T[[1], F32], seen: T[[N], I32]",
        """
        for _ in pl.range(4096):
            pl.atomic_add(seen, pl.atomic_add(count, 0, 1), 1)
            pl.atomic_add(total, 0, 1.0)
        """,
    )
    count, total, seen = np.zeros(1, np.int64), np.zeros(1, np.float32), np.zeros(1 << 18, np.int32)
    run[64](count, total, seen)
    assert count[0] == total[0] == seen.size
    assert (seen == 1).all()


def test_an_atomic_publishes_stores_and_releases_loads_whose_copies_are_elided():
    run = kernel(
        "x: T[[N, 512], F32], y: T[[N, 512], F32], z: T[[N, 512], F32]",
        """
        a, b = tile([1, 512], F32), tile([1, 512], F32, addr=2048)
        for row in pl.range(x.shape[0]):
            pl.load(a, x, [row, 0])
            pl.neg(b, a)
            pl.system.bar_all()
            pl.store(y, b, [row, 0])
            pl.system.bar_all()
            pl.atomic_store(x, row * 512, pl.atomic_load(y, row * 512 + 1))
            pl.store(z, a, [row, 0])
        """,
    )
    original = np.arange(1024, dtype=np.float32).reshape(2, 512)
    x, y, z = original.copy(), np.zeros_like(original), np.zeros_like(original)
    run(x, y, z)
    assert x[:, 0].tolist() == [-1, -513]
    assert_array_equal(z, original)


WAITS = {
    "a flag that the last block sets": """
        if me == last:
            y[0] = 41
            pl.atomic_store(flags, 0, 1)
        wait_for(flags, 0, 1)
        y[16 * me + 16] = y[0] + 1
    """,
    "a spin lock": """
        for _ in pl.range(3):
            while pl.atomic_cas(flags, 0, 0, 1) != 0:
                pl.system.nop(10)
            y[0] += 1
            pl.atomic_exch(flags, 0, 0)
    """,
    "turns, from the last block down": """
        wait_for(flags, 0, last - me)
        y[0] = y[0] * 10 + me
        pl.atomic_add(flags, 0, 1)
    """,
    "a poll under a lock that its writer needs": """
        is_done = False
        while not is_done:
            while pl.atomic_exch(flags, 0, 1) != 0:
                pass
            k = 0
            while k < 1:
                k += 1 + 0 * y[1]
            if y[0] == last - me:
                y[0] += 1
                is_done = True
            pl.atomic_store(flags, 0, 0)
    """,
    "a wait with a limit": """
        if me == last:
            pl.atomic_store(flags, 0, 7)
        for _ in pl.range(3):
            y[16 * me] = pl.atomic_load(flags, 0)
            pl.system.nop(100)
    """,
    "for ever": "wait_for(flags, 0, 1)",
}


@pytest.fixture(scope="module")
def waits():
    run = kernel(
        "case: I64, flags: T[[1], I32], y: T[[N], I32]",
        "me, last = pl.get_block_idx(), pl.get_block_num() - 1\n" + switch(WAITS.values()),
        """
        def wait_for(flags, index, value):
            while pl.atomic_load(flags, index) != value:
                pl.system.nop(50)
        """,
    )

    def launch(case, blocks):
        y = np.zeros(16 * blocks + 16, np.int32)
        run[blocks](list(WAITS).index(case), np.zeros(1, np.int32), y)
        return y[::16].tolist()

    return launch


@pytest.mark.parametrize(("threads", "check"), [("1", "0"), ("3", "0"), ("3", "1")])
def test_blocks_wait_for_each_other(waits, monkeypatch, threads, check):
    monkeypatch.setenv("PYPTO_NUM_THREADS", threads)
    monkeypatch.setenv("PYPTO_CHECK", check)
    assert waits("a flag that the last block sets", 64) == [41] + [42] * 64
    assert waits("a spin lock", 64)[0] == 192
    assert waits("turns, from the last block down", 5)[0] == 43210
    assert waits("a poll under a lock that its writer needs", 5)[0] == 5
    assert waits("a wait with a limit", 4) == [7, 7, 7, 7, 0]


def test_ctrl_c_ends_a_poll_that_nobody_answers(waits):
    assert waits("a spin lock", 1)[0] == 3
    with ended_by_ctrl_c(after=0.05):
        waits("for ever", 8)
    assert waits("a spin lock", 2)[0] == 6


def test_a_cube_core_polls_for_the_vector_cores_of_every_block():
    run = kernel(
        "arrived: T[[1], U32], y: T[[N], I64]",
        """
        with pl.section_cube():
            while pl.atomic_load(arrived, 0) < 2 * pl.get_block_num():
                pass
            y[8 * pl.get_block_idx()] = pl.atomic_load(arrived, 0)
        with pl.section_vector():
            pl.atomic_inc(arrived, 0, 100)
        """,
    )
    run[3](np.zeros(1, np.uint32), y := np.zeros(24, np.int64))
    assert y[::8].tolist() == [6, 6, 6]
