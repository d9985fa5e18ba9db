"""`first_nan`: which op made the value, among others that only hand it on or make garbage."""

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir.runtime.debug.recorded import nans
from support.kernels import block, kernel, suite

ROWS = "x: T[[N, 64], F32], y: T[[N, 64], F32]"


def in_registers(statements, x, blocks=1):
    """Runs statements that make `out` from `value` on each row, and gives the recording."""
    start = """
    every, half = vf.create_mask(dtype=F32), vf.update_mask(32, dtype=F32)
    value = vf.load_align(src)
    """
    function = suite(
        "@pl.vector_function\ndef work(src, dst)",
        start,
        block(statements),
        "vf.store_align(dst, out, every)",
    )
    body = """
    src, dst = tile([1, 64], F32), tile([1, 64], F32, addr=256)
    for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
        pl.load(src, x, [row, 0])
        work(src, dst)
        pl.store(y, dst, [row, 0])
    """
    with pypto_mlir.record() as run:
        kernel(ROWS, body, function)[blocks](x, np.zeros_like(x))
    return run


def ones(**changes):
    x = np.ones((6, 64), np.float32)
    for place, value in changes.items():
        x[tuple(map(int, place.split("_")[1:]))] = value
    return x


def test_it_names_the_op_its_core_and_its_lane_and_not_those_that_hand_it_on():
    body = "root = vf.sqrt(value, every)\nout = vf.adds(root, 1.0, every)"
    found = in_registers(body, ones(at_5_9=-4), blocks=3).first_nan()
    step = found.step
    assert (step.op, step.core, step.lane, step.iteration) == ("vf.sqrt", "vector core 2", 9, (1,))
    assert step.operands[0].value == -4
    assert str(found).startswith(
        f"{step.position.file}:{step.position.line}: vf.sqrt first made NaN"
    )
    assert "y[5, 9] = nan" in str(found)
    assert "vf.adds" not in str(found)


def test_an_infinity_that_later_becomes_nan_comes_first():
    body = "big = vf.exp(value, every)\nout = vf.div(big, big, every)"
    found = in_registers(body, ones(at_1_2=100)).first_nan()
    assert "vf.exp first made an infinity from finite operands" in found.heading


GARBAGE = {
    "masked": "junk = vf.ln(value, every)\nout = vf.adds(junk, 0.0, half)",
    "selected": "junk = vf.ln(value, every)\nout = vf.select(junk, value, half)",
    "unused": "junk = vf.ln(value, every)\nout = vf.move(value, every)",
    "overwritten": "junk = vf.ln(value, every)\nvf.store_align(dst, junk, every)\nout = value",
    "absorbed": "zero = vf.sub(value, value, every)\njunk = vf.ln(zero, every)\n"
    "out = vf.max(junk, value, every)",
}


@pytest.mark.parametrize("body", GARBAGE.values(), ids=GARBAGE)
def test_garbage_that_reaches_no_output_is_ignored(body):
    x = ones(at_0_40=-1, at_4_3=100)
    found = in_registers(body, x).first_nan()
    assert not found
    assert str(found) == "No NaN or infinity has reached an output."
    later = f"{body}\nlater = vf.exp(value, every)\nout = vf.add(out, later, every)"
    step = in_registers(later, x).first_nan().step
    assert (step.op, step.iteration, step.lane) == ("vf.exp", (4,), 3)


def test_the_earliest_op_wins_even_if_its_value_is_stored_last():
    body = """
    early = x[0] / x[1]
    late = x[2] * x[2]
    y[0] = late
    y[1] = early
    """
    x, y = np.array([1, 0, 1e30], np.float32), np.zeros(3, np.float32)
    with pypto_mlir.record() as run:
        kernel("x: T[[3], F32], y: T[[3], F32]", body)[1](x, y)
    assert run.first_nan().step.text == "early = x[0] / x[1]"


def test_a_nan_of_the_input_is_named_unless_an_op_makes_one_beside_it():
    body = "out = vf.sqrt(value, every)"
    found = in_registers(body, ones(at_2_7=np.nan)).first_nan()
    assert "No op made it from finite operands. It is the input x[2, 7] = nan" in found.heading
    step = in_registers(body, ones(at_2_7=np.nan, at_2_30=-1)).first_nan().step
    assert (step.op, step.lane) == ("vf.sqrt", 30)


@pytest.mark.parametrize(
    ("statement", "op", "label"),
    [
        ("pl.add(dst, src, src)", "pl.add", "dst[7, 9]"),
        ("pl.row_sum(sums, src, dst)", "pl.sum", "sums[7, 0]"),
    ],
)
def test_one_element_that_a_tile_op_makes_is_found_among_many_that_it_hands_on(
    statement, op, label
):
    body = f"""
    src, dst = tile([8, 64], F32), tile([8, 64], F32, addr=2048)
    sums = tile([8, 1], F32, layout=pl.DN, addr=4096)
    pl.load(src, x, [0, 0])
    {statement}
    pl.store(y, {label.split("[")[0]}, [0, 0])
    """
    x = np.full((8, 64), np.nan, np.float32)
    x[7], x[7, 9:11] = 1, (3e38, 1e38)
    with pypto_mlir.record() as run:
        kernel(ROWS, body)[1](x, np.zeros_like(x))
    step = run.first_nan().step
    assert (step.op, step.label) == (op, label)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    x = np.full((2, 64), np.nan, np.float32)
    monkeypatch.setattr(nans, "_BUDGET", 0)
    monkeypatch.setattr(nans, "_MOST_SEEDS", 64)
    assert "have not been followed" in str(in_registers("out = value", x).first_nan())
    assert "have not been followed" not in str(in_registers("out = value", x[:1]).first_nan())


def test_a_nan_from_an_infinite_constant_names_the_op_and_the_constant():
    body = 'low = vf.full(float("-inf"))\nout = vf.sub(low, low, every)'
    heading = in_registers(body, ones()).first_nan().heading
    assert "vf.sub first made NaN" in heading
    assert "the constant -inf" in heading


def test_it_follows_the_bits_of_a_nan_through_integers():
    body = """
    root = vf.sqrt(value, every)
    bits = vf.bit_cast(root, dtype=U32)
    same = vf.or_(bits, bits, every)
    out = vf.bit_cast(same, dtype=F32)
    """
    assert in_registers(body, ones(at_0_1=-1)).first_nan().step.op == "vf.sqrt"


def test_a_nan_that_is_converted_to_an_integer_has_reached_the_output():
    body = """
    root = vf.sqrt(value, every)
    whole = vf.astype(root, half, dtype=I32)
    out = vf.astype(whole, every, dtype=F32)
    """
    assert not in_registers(body, ones(at_3_50=-1)).first_nan()
    found = in_registers(body, ones(at_1_50=-1, at_3_20=-1)).first_nan()
    assert (found.step.op, found.step.lane, found.step.iteration) == ("vf.sqrt", 20, (3,))


def test_a_narrowing_tile_op_overflows_in_an_earlier_launch():
    body = """
    src, dst = tile([2, 64], F32), tile([2, 64], F16, addr=512)
    pl.load(src, x, [0, 0])
    pl.cast(dst, src)
    pl.store(y, dst, [0, 0])
    """
    narrow = kernel("x: T[[2, 64], F32], y: T[[2, 64], F16]", body)
    square = kernel(
        "x: T[[2, 64], F16], y: T[[2, 64], F16]",
        "t = tile([2, 64], F16)\npl.load(t, x, [0, 0])\npl.sub(t, t, t)\npl.store(y, t, [0, 0])",
    )
    x, (y, z) = ones(at_1_8=1e6)[:2], np.zeros((2, 2, 64), np.float16)
    with pypto_mlir.record() as run:
        narrow[1](x, y)
        square[1](y, z)
    found = run.first_nan()
    assert found.step.op == "pl.cast"
    assert "on vector core 0; dst[1, 8]; launch 0" in found.heading


def test_garbage_in_a_workspace_counts_only_if_the_outputs_are_finite():
    body = """
    scratch[0] = x[0] / x[1]  # garbage
    scratch[1] = x[2]
    x[3] = x[3] / x[4]  # in place
    y[0] = x[0] / scratch[1]  # real
    """
    divide = kernel("x: T[[5], F32], scratch: T[[2], F32], y: T[[1], F32]", body)
    for x, comment in [
        ([1, 0, 0, 1, 1], "real"),
        ([1, 0, 0, 1, 0], "in place"),
        ([1, 0, 1, 1, 1], "garbage"),
    ]:
        with pypto_mlir.record() as run:
            divide[1](np.array(x, np.float32), np.zeros(2, np.float32), np.zeros(1, np.float32))
        assert run.first_nan().step.text.endswith(comment)


def test_it_names_the_thread():
    body = "k = pl.simt.block_idx().x * 64 + pl.simt.thread_idx().x\ny[k] = 1.0 / x[k]"
    invert = kernel(
        "x: T[[256], F32], y: T[[256], F32]", body, decorator='pl.jit(mode="simt", max_threads=64)'
    )
    x, y = np.ones((2, 256), np.float32)
    x[170] = 0
    with pypto_mlir.record() as run:
        invert[4, 64](x, y)
    assert "block 2, thread 42" in run.first_nan().heading


def test_what_an_output_held_before_does_not_count():
    x, y = np.ones(4, np.float32), np.full(4, np.nan, np.float32)
    with pypto_mlir.record() as run:
        kernel("x: T[[4], F32], y: T[[4], F32]", "y[0] = x[0]")[1](x, y)
    assert not run.first_nan()
