"""Lists of NumPy arrays: their descriptors, and the safety of their raw addresses."""

import gc
import mmap
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType, NotSupported
from support.checked_cases import findings_of
from support.data import WILD
from support.kernels import kernel, line_of
from support.releases import NEWEST, OLDER, expect_verdicts, pinned


def by_hand(*words):
    return np.array([word % 2**64 for word in words], np.uint64).view(np.int64)


def listing(*arrays):
    return pl.make_list_tensor_desc([a.ctypes.data for a in arrays], [a.shape for a in arrays])


def one(address, rows=1):
    """The list of one tensor of 256 columns."""
    return by_hand(32, 2**32 + 2, rows, 256, address)


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ([[4, 6], (5, np.int32(7))], [56, 2**33 + 2, 4, 6, 0, 5, 7]),
        ([3], [40, 2**33 + 1, 3, 0, 3]),
        (np.array([4, 6]), [56, 2**33 + 2, 4, 6, 0, 4, 6]),
        (None, [24, 2**33, 0xFFFFFFFF]),
    ],
)
def test_the_words_of_a_descriptor(monkeypatch, shape, words):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    descriptor = pl.make_list_tensor_desc([1000, 2000], shape)
    assert (type(descriptor), descriptor.dtype) == (np.ndarray, np.int64)
    assert descriptor.tolist() == [*words, 1000, 2000]


@pytest.mark.parametrize(
    ("addresses", "shape", "error"),
    [
        ([], None, InvalidArgument),
        (8, None, InvalidArgument),
        ([np.zeros(2)], None, InvalidArgument),
        ([-8], None, InvalidArgument),
        ([8, 16], [[2]], InvalidArgument),
        ([8, 16], [[2], [2, 2]], InvalidShape),
        ([8, 16], [[2], 2], InvalidShape),
        *(([8], shape, InvalidShape) for shape in ([], [[]], [0], [-1], [2.0], [True], 4)),
    ],
)
def test_a_descriptor_that_cannot_be_made(addresses, shape, error):
    with pytest.raises(error):
        pl.make_list_tensor_desc(addresses, shape)


@pytest.fixture(scope="module")
def negate():
    """Negates the first `count` tensors of one list into those of another, row by row."""
    return kernel(
        "xs: P[F32], ys: P[F32], count: I64, extra: P[U8]",
        """
        a, b = tile([1, 256], F32), tile([1, 256], F32, addr=1024)
        for i in pl.range(pl.get_block_idx(), count, pl.get_block_num()):
            shape = [pl.dynamic_input_dim(xs, i, 0), pl.dynamic_input_dim(xs, i, 1)]
            x = pl.make_tensor(pl.dynamic_input_ptr(xs, i), shape)
            y = pl.make_tensor(pl.dynamic_input_ptr(ys, i), shape)
            for row in pl.range(shape[0]):
                pl.load(a, x, [row, 0])
                pl.system.bar_all()
                pl.neg(b, a)
                pl.system.bar_all()
                pl.store(y, b, [row, 0])
                pl.system.bar_all()
        """,
    )


def rows(count):
    return np.arange(count * 256, dtype=np.float32).reshape(count, 256) + 1


@pytest.mark.parametrize("check", ["0", "1"])
def test_arrays_need_only_be_alive(negate, monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    local, nested, whole = rows(1), {"deep": (rows(3),)}, np.zeros((7, 256), np.float32)
    layer = SimpleNamespace(weight=rows(2))
    gc.collect()
    xs = listing(local, nested["deep"][0], layer.weight)
    negate[2](xs, listing(whole[:1], whole[1:4], whole[5:]), 3, None)
    assert_array_equal(whole, -np.vstack([rows(1), rows(3), 0 * local, rows(2)]))


def test_subclasses_of_arrays_and_arrays_of_any_order_are_found(negate):
    class Labelled(np.ndarray):
        pass

    x, y = Labelled((1, 256), np.float32), np.zeros_like(rows(1).reshape(4, 8, 8).swapaxes(0, 1))
    x[:] = rows(1)
    assert (y.flags.owndata, y.flags.forc) == (True, False)
    negate(one(x.ctypes.data), one(y.ctypes.data), 1, None)
    assert_array_equal(y.swapaxes(0, 1).reshape(1, 256), -rows(1))


def test_an_array_may_be_a_variable_of_another_thread(negate):
    x, y = rows(1), 0 * rows(1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(negate, listing(x), listing(y), 1, None).result()
    assert_array_equal(y, -x)


def test_elided_copies_see_that_listed_tensors_overlap(negate):
    x = rows(4)
    negate(listing(x[:3]), listing(x[1:]), 1, None)
    assert_array_equal(x, rows(1) * [[1], [-1], [1], [-1]])


def test_a_repeated_launch_reads_the_list_anew_and_keeps_nothing_alive(negate):
    x, y, z = rows(1), 0 * rows(1), 0 * rows(1)
    xs, ys = listing(x), one(y.ctypes.data)
    negate(xs, ys, 1, None)
    ys[-1] = z.ctypes.data
    negate(xs, ys, 1, None)
    assert_array_equal([y, z], [-x, -x])
    gone = weakref.ref(z)
    del z
    assert gone() is None
    with pytest.raises(KernelError, match=f"address {ys[-1]:#x}, which is in no live") as caught:
        negate(xs, ys, 1, None)
    assert "dynamic_input_ptr(ys, i)" in line_of(caught.value)


def test_other_memory_is_known_while_it_is_an_argument(negate):
    x, pages = rows(1), mmap.mmap(-1, 4096)
    ys = one(np.frombuffer(pages).ctypes.data + 2)  # It need not be aligned.
    with pytest.raises(KernelError, match="pass that as an argument too"):
        negate(listing(x), ys, 1, None)
    negate(listing(x), ys, 1, pages)
    assert pages[2:1026] == (-x).tobytes()


def test_a_read_only_array_may_be_read_but_not_written(negate):
    frozen, y = np.frombuffer(rows(1).tobytes(), np.float32).reshape(1, 256), 0 * rows(1)
    negate(listing(frozen), listing(y), 1, None)
    for extra in (None, frozen):
        with pytest.raises(KernelError, match="tensor 0 of the list is read-only"):
            negate(listing(y), listing(frozen), 1, extra)
    assert_array_equal([frozen, y], [rows(1), -rows(1)])


def test_wild_addresses_and_python_s_own_pointers_are_refused(negate):
    x, objects = rows(1), np.full(128, None)
    for address in (0, 8, -8, 2**63, objects.ctypes.data):
        with pytest.raises(KernelError, match="in no live buffer"):
            negate(listing(x), one(address), 1, None)


def test_an_access_stays_in_the_buffer_behind_the_address(negate):
    x, pages = rows(2), mmap.mmap(-1, 4096)
    y = np.frombuffer(pages, np.float32, 300)
    with pytest.warns(KernelWarning, match="outside a tensor of 300 elements"):
        negate(listing(x), one(y.ctypes.data), 1, None)
    assert pages[:] == (-x).tobytes()[:1200] + bytes(2896)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "needs a word at byte 0 of a buffer of 0 bytes"),
        ((32,), "needs a word at byte 8"),
        ((32, 2**32 + 2, 1, 256), "needs a word at byte 32 of a buffer of 32 bytes"),
        ((33, 2**32 + 2, 1, 256, 0), "its first word is 33"),
        ((32, 2, 1, 256, 0), "tensor 0 is out of range for a list of 0"),
        ((24, 2**32, 0xFFFFFFFF, 0), "holds no shapes"),
        ((24, 2**32 + 1, 1, 0), "axis 1 is out of range for a list of tensors of rank 1"),
        *(((word, -1, 1, 256, 0), "damaged") for word in WILD),
    ],
)
def test_a_damaged_descriptor(negate, words, message):
    with pytest.raises(KernelError, match=message):
        negate(by_hand(*words), None, 1, None)


def test_the_checker_sees_a_write_through_a_list_to_an_input():
    run = kernel(
        "x: T[[16], F32], ys: P[F32], out: T[[1], F32]",
        """
        if pl.get_block_idx() == 0:
            out[0] = x[0]
        else:
            pl.make_tensor(pl.dynamic_input_ptr(ys, 0), [16])[0] = 1.0
        """,
        decorator="pl.jit(sanitizer=True)",
    )
    x, other, out = (np.zeros(size, np.float32) for size in (16, 16, 1))
    assert not findings_of(run[2], x, listing(other), out)
    assert [finding.kind for finding in findings_of(run[2], x, listing(x), out)] == ["core-race"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("pl.dynamic_input_ptr(pl.make_tensor(p, [2]), 0)", InvalidType, "needs a pl.Ptr"),
        ("pl.dynamic_input_ptr(pl.make_ptr(p, pl.DT_HF4), 0)", InvalidType, "sub-byte"),
        ("pl.dynamic_input_ptr(p, 0.0)", InvalidType, "integer scalar"),
        ("pl.dynamic_input_ptr(p, i=0)", InvalidArgument, "by position"),
        ("pl.dynamic_input_dim(p, 0, True)", InvalidType, "the axis must be an integer"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        kernel("p: P[F32]", call).definition.translate()


def test_an_object_for_c_cannot_follow_raw_addresses(negate):
    with pytest.raises(NotSupported, match="not supported in an object") as caught:
        pypto_mlir.to_object(pypto_mlir.translate(negate))
    assert "dynamic_input_ptr" in line_of(caught.value)


def test_the_older_release_has_no_lists():
    for line in ("pl.dynamic_input_ptr(p, 0)", "pl.dynamic_input_dim(p, 0, 0)"):
        expect_verdicts(kernel("p: pl.Ptr[pl.DT_FP32]", line), "refuse run run", line)
    with pinned(OLDER), pytest.raises(NotSupported, match=r"2026\.08 refuses `pl\.make_list"):
        pl.make_list_tensor_desc([8])
    with pinned(NEWEST):
        assert pl.make_list_tensor_desc([8]).tolist()[-1] == 8
