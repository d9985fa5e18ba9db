import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelWarning
from pypto_mlir.lowering.numerics.reduction import pairwise_tree
from reference.vf import reduce
from support.cpus import AVX512, compiled_with
from support.data import (
    INTEGERS,
    U8,
    assert_same_bits,
    assert_same_values,
    generators,
    random_lanes,
    random_mask,
)
from support.releases import other_warned_lines
from support.vector_programs import MASK, VectorProgram, program

DTYPES = [*INTEGERS[2:], pl.DT_FP16, pl.DT_FP32]
REDUCTIONS = ["reduce_sum", "reduce_max", "reduce_min"]
CALLS = {(name, ()): f"vf.{name}(x, mask)" for name in [*REDUCTIONS, "pair_reduce_sum"]} | {
    (name, (True,)): f"vf.{name}(x, mask, True)" for name in REDUCTIONS
}


def forms(dtype):
    """Each op that takes the dtype, with its options."""
    found = [(name, ()) for name in REDUCTIONS]
    found += [(name, (True,)) for name in REDUCTIONS if dtype.size < 8]
    return found + [("pair_reduce_sum", ())] * dtype.is_float()


def every_form(dtype):
    body = MASK + "x = vf.load_align(a)\n"
    for row, form in enumerate(forms(dtype)):
        body += f"vf.store_align(out, {CALLS[form]}, everything, {256 * row})\n"
    return program(body, tile_bytes=2048, a=dtype, m=U8, out=U8)


def check_every_form(dtype, a, mask, launch=None):
    rows = every_form(dtype)(a=a, m=mask, launch=launch).out.reshape(-1, 256)
    for row, (name, options) in zip(rows, forms(dtype), strict=False):
        expected = getattr(reduce, name)(a, mask, *options)
        assert_same_values(row.view(expected.dtype), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@given(rng=generators)
def test_reductions(dtype, rng):
    a = random_lanes(rng, dtype)
    # Random bits nearly always hold a NaN or a huge value, which would hide the order of a sum.
    tame = (100 * rng.standard_normal(a.size)).astype(np.float64 if dtype.is_float() else int)
    for lanes in (a, tame.astype(a.dtype), rng.choice(a[:3], a.size)):
        check_every_form(dtype, lanes, random_mask(rng))


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3", AVX512])
def test_half_floats_on_each_cpu(cpu):
    launch, rng = compiled_with(every_form(pl.DT_FP16).kernel, cpu=cpu), np.random.default_rng(0)
    for scale in [1e-7, 1e-4, 1, 5e3, 1.5e4] * 4:
        a = (scale * rng.standard_normal(128)).astype(np.float16)
        check_every_form(pl.DT_FP16, a, random_mask(rng), launch)
        check_every_form(pl.DT_FP16, random_lanes(rng, pl.DT_FP16), random_mask(rng), launch)


def lane_number(lane):
    return np.uint32(lane).view(np.float32)


@pytest.mark.parametrize(
    ("row", "lanes", "expected"),
    [
        (0, [1e8, 1, -1e8, 1], [0]),
        (0, [], [0]),
        (1, [3, 9, 9, 1], [9, lane_number(1)]),
        (1, [-0.0, 0.0], [0.0, lane_number(1)]),
        (1, [np.inf, 1, np.nan, np.nan], [np.nan, lane_number(2)]),
        (1, [], [-np.inf]),
        (2, [0.0, -0.0], [-0.0, lane_number(1)]),
        (2, [], [np.inf]),
        (3, range(1, 65), range(36, 485, 64)),
        (6, [1, 2, 3, 4], [3, 7]),
    ],
)
def test_worked_examples(row, lanes, expected):
    out = every_form(pl.DT_FP32)(a=np.float32(lanes), m=np.arange(256) < 4 * len(lanes)).out
    expected = np.pad(np.float32(expected), (0, 64 - len(expected)))
    assert_same_values(out.view(np.float32).reshape(-1, 64)[row], expected)


def test_a_16_bit_sum_is_a_32_bit_register():
    body = """
        total = vf.reduce_sum(vf.load_align(a), everything, merge_mode=pl.MergeMode.ZEROING)
        vf.store_align(out, vf.add(total, vf.full(1), everything), everything)
    """
    out = program(body, a=pl.DT_INT16, out=pl.DT_INT32)(a=np.full(128, -30000, np.int16)).out
    assert_same_bits(out[:2], np.int32([1 - 128 * 30000, 1]))


class Terms:
    """Stands in for a vector, and records how its lanes are combined."""

    def __init__(self, items):
        self.items, self.lanes = items, len(items)

    def shuffle(self, indices, other=None):
        return Terms([(self.items + (other or self).items)[index] for index in indices])

    def join(self, other):
        return Terms([f"({a}{b})" for a, b in zip(self.items, other.items, strict=True)])


@pytest.mark.parametrize(
    ("lanes", "runs", "expected"),
    [("a", 1, "a"), ("abcde", 1, "(((ab)(cd))e)"), ("abcdef", 2, "((ab)c) ((de)f)")],
)
def test_the_tree_takes_any_length(lanes, runs, expected):
    assert pairwise_tree(Terms(list(lanes)), Terms.join, runs).items == expected.split()


@pytest.mark.parametrize("name", [*REDUCTIONS, "pair_reduce_sum"])
def test_a_coarser_mask_warns(name):
    line = f"y = vf.{name}(vf.load_align(a), vf.create_mask())"
    with pytest.warns(KernelWarning, match="only one lane in 2") as caught:
        VectorProgram(line, {"a": pl.DT_FP16})()
    assert other_warned_lines(caught) == [line]


@pytest.mark.parametrize(
    ("call", "dtype", "message"),
    [
        ("reduce_sum(x, everything)", pl.DT_BF16, "does not take bf16"),
        ("reduce_max(x, everything)", U8, "does not take ui8"),
        ("reduce_min(x, everything, datablock=True)", pl.DT_INT64, "i64 with datablock"),
        ("reduce_sum(x, everything, pl.MergeMode.MERGING)", pl.DT_FP32, "not support MERGING"),
        ("reduce_sum(x, everything, mode=pl.MergeMode.ZEROING)", pl.DT_FP32, "keyword 'mode'"),
        ("reduce_max(everything, everything)", pl.DT_FP32, "needs a data register"),
        ("reduce_max(x, x)", pl.DT_FP32, "needs a mask"),
        ("pair_reduce_sum(x, everything)", pl.DT_INT32, "does not take i32"),
        ("pair_reduce_sum(x, everything, mode=pl.MergeMode.MERGING)", pl.DT_FP32, "MERGING"),
    ],
)
def test_refusals(call, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\ny = vf.{call}", a=dtype)()
