"""IR that was stored after any pass runs again, and the optimiser's marks on it are only hints."""

import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from fuzz.detours import HAND_LISTED
from pypto_mlir import Pipeline
from pypto_mlir.language import Vf as vf

Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
WITHOUT_DROPPING = HAND_LISTED.replace("pl-drop-hints,", "")
PIPELINES = {
    "default": "host-pipeline",
    "unoptimised": "host-pipeline{optimize=false}",
    "checked": "host-pipeline{check=true}",
    "hand-listed": WITHOUT_DROPPING.replace(",", ",pl-auto-mutex,", 1),
}


@pl.vector_function
def scale(src, dst, columns, divisor):
    divisors = vf.full(divisor)
    for row in pl.range(4):
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=pl.DT_FP32)
            x = vf.abs(vf.load_align(src, [row, column]), tail)
            x = vf.div(vf.max(x, vf.abs(divisors, tail), tail), divisors, tail)
            vf.store_align(dst, vf.add(x, x, tail), tail, [row, column])


@pl.jit
def sample(x: Matrix, y: Matrix, divisor: pl.DT_FP32):
    """It has work for nearly every pass, and nothing for a check to find."""
    tile = pl.TileType([4, 128], pl.DT_FP32)
    inputs = pl.make_tile_group(type=tile, addrs=0, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=tile, addrs=0x4000, mutex_ids=[2, 3])
    for row in pl.range(0, x.shape[0], 4):
        a, b = inputs.next(), outputs.next()
        pl.set_validshape(a, [4, x.shape[1]])
        pl.set_validshape(b, [4, x.shape[1]])
        pl.load(a, x, [row, 0])
        scale(a, b, x.shape[1], divisor)
        pl.sub(b, b, a)
        pl.neg(b, b)
        pl.store(y, b, [row, 0])


@cache
def stored_texts():
    """The text after each pass that changes it, by the pass's name."""
    host = Pipeline.host()
    stages = pypto_mlir.stages(pypto_mlir.translate(sample), Pipeline(*host.passes[:-1]))
    first_with = {}
    for name, module in stages:
        first_with.setdefault(pypto_mlir.to_text(module), name)
    return {name: text for text, name in first_with.items()}


def test_the_sample_gets_every_kind_of_mark():
    *_, last = stored_texts().values()
    marks = "borrows pl.expect_store pl.compute_into pl.fused inspector( vf.probe hint.tile "
    marks += "hint.reads_tail hint.ctrl hint.affine_slots hint.any_nan hint.counter_range"
    assert [mark for mark in marks.split() if mark not in last] == []


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_ir_stored_after_any_pass_gives_the_same_values(pipeline):
    x = np.random.default_rng(0).normal(0, 4, (12, 100)).astype(np.float32)
    expected = x - np.maximum(np.abs(x), 2)
    seen = set()
    for name, text in stored_texts().items():
        module = pypto_mlir.parse(text, name)
        # Texts that differ only in their marks come to the same, which need not be compiled again.
        bare = pypto_mlir.to_text(pypto_mlir.transform(module, Pipeline.parse("pl-drop-hints")))
        if (bare := re.sub(r"%\w+", "%", bare)) not in seen:
            seen.add(bare)
            kernel = pypto_mlir.compile(module, pipeline=Pipeline.parse(PIPELINES[pipeline]))
            kernel(x, y := np.zeros_like(x), 2.0)
            assert_array_equal(y, expected, f"stored after {name}")


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_load_marked_borrows_fills_its_tile_for_a_call_that_is_not(pipeline):
    module = pypto_mlir.parse("""
    !t = !pl.tile<8x64xi32, vec>
    pl.vector_function @copy_a_row(%from: !t, %to: !t) {
      %c0 = arith.constant 0 : i64
      %x = vf.load_align %from, %c0 : !vf.reg<i32>
      vf.store_align %to, %c0, %x
    }
    pl.kernel @k(%x: !pl.tensor<8x64xi32>, %y: !pl.tensor<1x64xi32>) {
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %c64 = arith.constant 64 : i64
      %a = pl.make_tile addr(0) : !t
      %b = pl.make_tile addr(4096) : !t
      pl.load %a, %x[%c0, %c0] borrows
      pl.barrier pipe(all)
      pl.call @copy_a_row(%a, %b)
      pl.barrier pipe(all)
      pl.set_validshape %b[%c1, %c64]
      pl.store %b, %y[%c0, %c0]
    }""")
    x = np.random.default_rng(list(map(ord, pipeline))).integers(1, 99, (8, 64), np.int32)
    kernel = pypto_mlir.compile(module, pipeline=Pipeline.parse(PIPELINES[pipeline]))
    kernel(x, y := np.zeros((1, 64), np.int32))
    assert_array_equal(y, x[:1])
