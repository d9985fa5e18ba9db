"""The body of a SIMT function: control flow, helpers, types and element access."""

import numpy as np
import pytest

from pypto_mlir import KernelError, stages, translate
from reference.formats import numpy_dtype
from support.data import NUMBERS, assert_same_bits, numbers, random_lanes
from support.kernels import block, kernel, line_of, load, suite
from support.releases import pinned, under_every_pin
from support.threads import run_entry, run_threads

HELPER = '@pl.vector_function(mode="simt")'

WALK = """
def steps(n):
    count = 0
    while n != 1:
        if count == 20:
            return -1
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    return count
"""
PROGRAM = """
total = 0
for k in pl.range(i % 5, i, 1 + i % 3):
    if k % 4 == 3:
        continue
    if k > 20 and total % 2 == 1 or k == 33:
        break
    total += steps(k + 1) * TABLE[k % 3]
    if total > 150:
        return
out[i] = min(total, 140) + max(i, 7)
"""


def test_divergent_control_flow_is_pythons_in_each_thread():
    out, expected = np.full(70, -7), np.full(70, -7)
    run_threads(PROGRAM, 70, block("TABLE = [2, 3, -1]", HELPER, WALK), out=out)
    model = block("TABLE = [2, 3, -1]", WALK, suite("def run(i, out)", PROGRAM))
    run = load(model.replace("pl.range", "range")).run
    for thread in range(70):
        run(thread, expected)
    assert 0 < (expected == -7).sum() < 35
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("step", ["v >> 1", "v << 1", "v // 3", "v % 7", "v ** 2", "v * 1.0 % 8.0"])
@pytest.mark.parametrize("around", ["for _ in pl.range(2)", "if out[0] == 0"])
def test_arithmetic_that_follows_the_last_barrier_of_a_region(around, step):
    out, v = np.zeros(41, np.int64), np.arange(40) + 9
    body = suite(around, "simt.syncthreads()", f"v = {step}")
    start = "v = i + 9.0" if "." in step else "v = i + 9"
    run_threads(block(start, body, "out[i + 1] = v"), 40, out=out)
    for _ in range(2 if around.startswith("for") else 1):
        v = eval(step)
    np.testing.assert_array_equal(out[1:], v)


def test_helpers():
    prelude = """
        @pl.simt.function
        def either(flag: bool, narrow: pl.DT_INT8, wide) -> pl.DT_INT8:
            if flag:
                return narrow
            return wide

        @pl.simt.function
        def guarded(x, place):
            place -= 1
            return x[place] if place >= 0 else x[0]

        @pl.simt.function
        def at(x, place):
            if place < 0:
                return 0
            return x[place]

        @pl.simt.function
        def tenth(value):
            return value / 10

        @pl.simt.function
        def publish(x, place, value):
            x[place] = value
            simt.syncthreads()

        def plain(value, lane=3):
            return simt.warp_shfl(value, lane), lane
    """
    body = """
        out[0, i] = either(wide=1 << 40, flag=i % 2 == 0, narrow=x[i])
        place = i + 0
        out[1, i] = guarded(x, place) + place
        out[2, i] = at(x, -1) + at(x, 2)
        out[3, i] = tenth(1) == 0.1 * (i * 0 + 1)
        out[4, i], out[5, i] = plain(i)
        publish(board, 63 - i, i)
        out[6, i] = board[i]
    """
    x, out, i = -numbers(64, dtype=np.int8), np.zeros((7, 64), np.int64), np.arange(64)
    run_threads(body, 64, prelude, x=x, out=out, board=np.zeros(64, np.int32))
    expected = [
        np.where(i % 2, 1 << 40, -1 - i),
        x[np.maximum(i - 1, 0)] + i,
        -3,
        1,
        i // 32 * 32 + 3,
        3,
    ]
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected, 63 - i))


def test_a_constant_argument_is_a_run_time_value_after_every_pass():
    prelude = """
        @pl.simt.function
        def at(x, place):
            return x[place] if place >= 0 else x[0]
    """
    main = kernel(
        "x: T[[1], I32]", "x[0] = at(x, -1)", prelude, "pl.jit(mode='simt', max_threads=1)"
    )
    assert "pl-promote-cells" in [stage.name for stage in stages(translate(main))]


TYPES = {
    "i - 1": -1,
    "i - simt.block_dim().x": 2**32 - 1,
    "simt.warp_ballot(True) - 2": -1,
    "~simt.warp_ballot(False) & simt.lanemask_ge()": 2**32 - 1,
    "simt.lanemask_ge() & ~simt.warp_ballot(False)": -1,
    "words[0] + words[0]": -2,
    "words[0] + 1": 2**31,
    "octets[0] + octets[1]": 300,
    "octets[1] - octets[0]": -100,
    "octets[0] << octets[2]": 3200,
    "(octets[0] | octets[1]) * octets[0]": 236 * 200,
    "simt.max(min(octets[0], octets[1]) ^ octets[2], octets[2])": 96,
    "simt.warp_reduce_add(words[0] & words[0])": 2**31 - 1,
    "(words[0] if i else i - simt.block_dim().x) + words[0]": None,
    "half[0] * half[0] * 1024": 1026,
    "half[0] * 2.0 * half[0] * (1 << 19)": 1025 * 1025,
    "(simt.thread_idx() if words[0] < 0 else simt.block_dim()).y": 1,
    "octets.shape[0]": 3,
}


@under_every_pin
def test_types(release):
    # The older release merges INT32 and UINT32 in the first, and the newest in INT64.
    merged = 2**31 - 2 if release == "2026.08" else 2**32 - 1 + 2**31 - 1
    out = np.zeros(len(TYPES), np.int64)
    arrays = {
        "words": np.array([2**31 - 1], np.int32),
        "octets": np.array([200, 100, 4], np.uint8),
        "half": np.array([1 + 2**-10], np.float16),
        "out": out,
    }
    lines = (f"out[{k}] = {text}" for k, text in enumerate(TYPES))
    with pinned(release):
        run_entry(block(*lines), 1, **arrays)
    assert dict(zip(TYPES, out.tolist(), strict=True)) == {
        text: merged if value is None else value for text, value in TYPES.items()
    }


def test_elements_of_each_dtype_move_bit_for_bit_and_spare_their_neighbours():
    rng = np.random.default_rng(0)
    arrays = {str(dtype): random_lanes(rng, dtype, 100).reshape(2, 50) for dtype in NUMBERS}
    arrays["flags"] = rng.random((2, 50)) < 0.5
    expected = {name: array.copy() for name, array in arrays.items()}
    run_threads(suite("if i % 3", *(f"{x}[1, i] = {x}[0, 49 - i]" for x in arrays)), 50, **arrays)
    for name, array in expected.items():
        array[1] = np.where(np.arange(50) % 3, array[0, ::-1], array[1])
        assert_same_bits(arrays[name], array)


def test_a_store_converts():
    arrays = {str(dtype): np.zeros(2, numpy_dtype(dtype)) for dtype in NUMBERS}
    run_threads(block(*(f"{x}[0] = i + 259\n{x}[1] += i + 2.75" for x in arrays)), 1, **arrays)
    found = {name: array.astype(float).tolist() for name, array in arrays.items()}
    special = {"int8": [3, 2], "uint8": [3, 2], "fp16": [259, 2.75], "bf16": [260, 2.75]}
    special["fp32"] = [259, 2.75]
    assert found == {name: special.get(name, [259, 2]) for name in arrays}


def test_only_a_thread_that_divides_by_zero_faults():
    body = "if i >= first[0]:\n    out[i] = 12 // i"
    out = np.zeros(4, np.int32)
    run_threads(body, 4, first=np.array([1]), out=out)
    assert out.tolist() == [0, 12, 6, 4]
    with pytest.raises(KernelError, match="zero") as caught:
        run_threads(body, 4, first=np.array([0]), out=out)
    assert line_of(caught.value) == "out[i] = 12 // i"


@pytest.mark.parametrize(
    "wait", ["simt.nop(100)", "simt.threadfence()", "simt.threadfence_block()"]
)
def test_a_warp_waits_for_a_later_one(wait):
    flag, out = np.zeros(2, np.int32), np.zeros(1, np.int32)
    body = f"""
        if i == 0:
            while simt.atomic_add(flag[0], 0) == 0:
                {wait}
            out[0] = flag[1]
        elif i == 95:
            flag[1] = 42
            simt.threadfence()
            simt.atomic_exch(flag[0], 1)
    """
    run_threads(body, 96, flag=flag, out=out)
    assert out[0] == 42


def test_a_long_chain_of_arithmetic_on_a_position():
    out = np.ones(1, np.int64)
    body = block("x, n = i + 0, out[0]", *["x += n"] * 400, "out[0] = x // 32")
    run_threads(body, 1, out=out)
    assert out[0] == 12


def test_a_function_with_many_accesses():
    out = np.zeros(100, np.int32)
    run_threads(block(*(f"if i % 3:\n    out[i + 50] += {k}" for k in range(40))), 45, out=out)
    assert out.tolist() == [0] * 50 + [0, 780, 780] * 15 + [0] * 5


@pytest.mark.parametrize("length", [1 << 29, 1 << 30])
def test_rows_near_the_end_of_the_range(length):
    out, body = np.zeros((2, 32), np.int32), "out[(n[0] + i) // n[1], i] = 1"
    run_threads(body, 32, n=np.array([length - 1, length], np.uint32), out=out)
    assert out.tolist() == [[1] + [0] * 31, [0] + [1] * 31]
