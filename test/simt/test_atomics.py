"""Each atomic on each of its dtypes, in tensors and in tiles, against a model in plain Python."""

import math
import operator

import numpy as np
import pytest

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.data import assert_same_values
from support.kernels import block, kernel, suite
from support.threads import parameters_for, run_threads

I32, U32, I64, U64 = pl.DT_INT32, pl.DT_UINT32, pl.DT_INT64, pl.DT_UINT64
F16, BF16, F32 = pl.DT_FP16, pl.DT_BF16, pl.DT_FP32
WORDS = [I32, U32, I64, U64]


def extreme(pick):
    def update(old, value):
        numbers = [number for number in (old, value) if number == number]
        return pick(numbers or [math.nan], key=lambda number: (number, math.copysign(1, number)))

    return update


UPDATES = {
    "add": (operator.add, [*WORDS, F32, F16, BF16]),
    "max": (extreme(max), [*WORDS, F32, F16, BF16]),
    "min": (extreme(min), [*WORDS, F32, F16, BF16]),
    "sub": (operator.sub, [*WORDS, F32]),
    "exch": (lambda old, value: value, [*WORDS, F32]),
    "cas": (None, [*WORDS, F32]),
    "and": (operator.and_, WORDS),
    "or": (operator.or_, WORDS),
    "xor": (operator.xor, WORDS),
    "inc": (lambda old, limit: 0 if old >= limit else old + 1, [U32, U64]),
    "dec": (lambda old, limit: limit if old == 0 or old > limit else old - 1, [U32, U64]),
}
PAIRS = 64


def edges(dtype):
    if dtype.is_float():
        top = {F16: 65504.0, BF16: 3.38e38, F32: 3.4e38}[dtype]
        return [0.0, -0.0, 1.0, -1.5, 2.0**-11, top, -math.inf, math.nan]
    half = 1 << dtype.width - 1
    low, high = (-half, half - 1) if dtype.is_signed() else (0, 2 * half - 1)
    return [low, low + 1, -1 if low else half, 0 if low else half - 1, 2, 5, high - 1, high]


def as_array(numbers, dtype):
    if dtype.is_float():
        with np.errstate(over="ignore"):
            return np.array(numbers).astype(numpy_dtype(dtype))
    bits = np.array([number % (1 << dtype.width) for number in numbers], f"u{dtype.size}")
    return bits.view(numpy_dtype(dtype))


def as_numbers(array, dtype):
    return list(map(float if dtype.is_float() else int, array))


def expected(name, old, value, dtype):
    """`cas` compares with `value`, and writes 3."""
    if name == "cas":
        same = old.view(f"u{dtype.size}") == value.view(f"u{dtype.size}")
        return np.where(same, as_array([3], dtype), old)
    return as_array(
        list(map(UPDATES[name][0], as_numbers(old, dtype), as_numbers(value, dtype))), dtype
    )


@pytest.mark.parametrize("dtype", [*WORDS, F32, F16, BF16], ids=str)
def test_every_pair_of_edge_values(dtype):
    """Tensors take the spelling with an offset, and tiles that with a subscript."""
    names = [name for name, (_, dtypes) in UPDATES.items() if dtype in dtypes]
    values = as_array(edges(dtype), dtype)
    old, value = np.repeat(values, 8), np.tile(values, 8)
    rows, places = len(names), 1 if dtype.width == 64 else 2
    lines = []
    for row, name in enumerate(names):
        operands = "value[i], 3" if name == "cas" else "value[i]"
        calls = [f"simt.atomic_{name}(new, [0, {row}, i], {operands})"]
        calls += [f"simt.atomic_{name}(shared[{row}, i], {operands})"] * (places - 1)
        lines.append(f"shared[{row}, i] = new[0, {row}, i]")
        for place, call in enumerate(calls):
            lines.append(call if dtype.width == 16 else f"before[{place}, {row}, i] = {call}")
        lines.append(f"new[1, {row}, i] = shared[{row}, i]")
    entry = suite(
        "@pl.vector_function(mode='simt', max_threads=64)\ndef update(new, before, value, shared)",
        "i = simt.thread_idx().x",
        *lines,
    )
    arrays = {"new": np.tile(old, (2, rows, 1)), "before": np.zeros((2, rows, PAIRS), old.dtype)}
    arrays["value"] = value
    body = f"update[64](new, before, value, tile([{rows}, 64], {dtype!r}, Space.Vec))"
    body = suite("with pl.section_vector()", body)
    kernel(parameters_for(arrays), body, entry, simt=pl.simt)(*arrays.values())
    for place in range(places):
        for row, name in enumerate(names):
            assert_same_values(arrays["new"][place, row], expected(name, old, value, dtype))
            if dtype.width > 16:
                assert_same_values(arrays["before"][place, row], old)


def test_lanes_that_meet_on_an_element_take_turns_in_ascending_order():
    words, seen = np.array([10, 0, 0, 7], np.uint32), np.zeros((4, 29), np.uint32)
    half = np.array([2040], np.float16)
    body = """
        seen[0, i] = simt.atomic_add(target=words[0], value=i)
        seen[1, i] = simt.atomic_inc(words, offset=(1,), limit=4)
        seen[2, i] = simt.atomic_cas(words[2], compare=0, value=i)
        if i % 3 == 1:
            seen[3, i] = simt.atomic_exch(value=i, offset=[3], target=(seen, words)[1])
        simt.atomic_add(half[0], 1)
    """
    run_threads(body, 29, words=words, seen=seen, half=half)
    assert seen[0].tolist() == [10 + sum(range(i)) for i in range(29)]
    assert seen[1].tolist() == [i % 5 for i in range(29)]
    assert seen[2].tolist() == [0, 0] + [1] * 27
    assert seen[3, 1::3].tolist() == [7, *range(1, 28, 3)]
    assert words.tolist() == [10 + sum(range(29)), 4, 1, 28]
    assert half[0] == 2048  # Each step rounds, and 2049 is a tie that goes back down.


def test_no_update_is_lost_between_blocks(monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "2")
    counts, sums = np.zeros(3, np.int64), np.zeros(2, np.float32)
    tickets = np.zeros(300 * 96, np.int32)
    body = block("""
        tickets[simt.atomic_add(counts[0], 1)] += 1
        simt.atomic_sub(counts, [1 + i % 2], 3)
        simt.atomic_add(sums[i % 2], 0.5)
    """)
    run_threads(body, 96, grid=300, counts=counts, sums=sums, tickets=tickets)
    assert counts.tolist() == [28800, -43200, -43200]
    assert sums.tolist() == [7200, 7200]
    assert (tickets == 1).all()


def test_a_strided_loop_between_two_atomics_keeps_the_order_of_the_warps():
    body = """
        tickets[i] = simt.atomic_add(count[0], 1)
        for k in pl.range(i, 16384, 512):
            far[k] = 1
        simt.atomic_add(count[0], 1)
    """
    tickets, count, far = (np.zeros(size, np.int32) for size in (64, 1, 16384))
    run_threads(body, 64, tickets=tickets, count=count, far=far)
    assert tickets.tolist() == [*range(32), *range(64, 96)]
