"""What holds for every pass of the registry, and what `optimize=false` leaves out."""

import re

import pytest

from pypto_mlir.dialects.parsing import new_context, parse_module, print_module
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.lowering.pipeline import PASSES, HostPipelinePass
from pypto_mlir.passes.registry import REWRITES, Kind
from support.paths import ROOT

OPTIMIZATIONS = [
    entry.name
    for entry in REWRITES
    if entry.kind in (Kind.OPTIMIZATION, Kind.UNCHECKED_OPTIMIZATION)
]
NOT_IDEMPOTENT = {"vf-specialize-full-masks", "simt-predicate", "simt-split-rows"}
"""The loop that is left after peeling can be peeled again, and so on."""


def lit_test(name):
    return (ROOT / f"test/lit/passes/{name}.mlir").read_text("utf-8")


def passes_run_by(test):
    """The passes of a lit test's first command."""
    command = test.partition("RUN:")[2].partition("|")[0]
    return [word for word in re.findall(r"\w[\w-]*", command) if word in PASSES]


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_the_name_that_it_is_registered_under(name):
    assert PASSES[name].name == name


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_a_lit_test_that_checks_its_output(name):
    test = lit_test(name)
    assert re.search(rf"RUN: pypto-opt .*[ ,-]{name}\b", test)
    assert "| filecheck %s" in test or "RUN: filecheck %s" in test


@pytest.mark.parametrize("name", [e.name for e in REWRITES if e.name not in NOT_IDEMPOTENT])
def test_running_a_pass_again_changes_nothing(name):
    test, context = lit_test(name), new_context()
    for piece in test.split("// -----"):
        module = parse_module(piece, name, context)
        for step in passes_run_by(test):
            PASSES[step]().apply(context, module)
        once = print_module(module)
        PASSES[name]().apply(context, module)
        assert print_module(module) == once


EVERY_OPTIMIZATION_APPLIES = """
!tile = !pl.tile<8x64xf32, vec>
!reg = !vf.reg<f32>

pl.vector_function @normalize(%src: !tile, %dst: !tile, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %all = vf.create_mask pattern(all) : !vf.mask<b32>
  %first = vf.load_align %src, %c0 : !reg
  %magnitude = vf.abs %first, %all : !reg
  %largest = vf.reduce_max %magnitude : !reg
  pl.for %i = %c0 to %n step %c64 {
    %left = arith.subi %n, %i : i64
    %count = pl.convert %left : i32
    %tail = vf.update_mask %count : !vf.mask<b32>
    %x = vf.load_align %src, %i : !reg
    %ratio = vf.div %x, %largest, %tail : !reg
    %sum = vf.add %ratio, %x, %tail : !reg
    vf.store_align %dst, %i, %sum, %tail
  }
}

pl.vector_function @copy(%src: !tile, %dst: !tile, %n: i64) {
  %x = vf.load_align %src, %n : !reg
  vf.store_align %dst, %n, %x
}

pl.vector_function @integers(%t: !tile, %n: i64) {
  %bytes = vf.load_align %t, %n : !vf.reg<ui8>
  %zero = pl.zero : !vf.reg<ui16>
  %low = vf.histograms %zero, %bytes bin_type(bin0) hist_type(frequency) : !vf.reg<ui16>
  %high = vf.histograms %zero, %bytes bin_type(bin1) hist_type(frequency) : !vf.reg<ui16>
  %both = vf.add %low, %high : !vf.reg<ui16>
  %differ = vf.ne %low, %high : !vf.mask<b16>
  pl.for %i = %n to %n step %n {
    vf.store_align %t, %i, %both
  }
  %kept = vf.squeeze %both, %differ : !vf.reg<ui16>
  vf.squeeze_store %t, %kept
}

simt.func @threads(%x: !pl.tensor<4096xf32>, %count: !pl.tensor<1xi32>, %n: i64) max_threads(64) {
  %c0 = arith.constant 0 : i64
  %thread = simt.thread_idx axis(x) : i32
  %first = pl.convert %thread unsigned : i64
  %zero = arith.constant 0.0 : f32
  %total = scf.for %i = %first to %n step %n iter_args(%sum = %zero) -> (f32) : i64 {
    %value = simt.load %x[%i] : f32
    %more = arith.addf %sum, %value : f32
    scf.yield %more : f32
  }
  %column = pl.mod %first, %n : i64
  simt.store %x[%column], %total
  %counter = pl.cell : !pl.cell<i64>
  pl.scope "break" {
    pl.loop {
      %k = pl.get %counter : i64
      %goes_on = arith.cmpi slt, %k, %n : i64
      scf.if %goes_on {
      } else {
        pl.exit "break"
      }
      %old = pl.get %counter : i64
      %next = arith.addi %old, %n : i64
      pl.set %counter, %next
    }
  }
  %unused = simt.atomic %count[%c0], %thread kind(add) : i32
}

pl.kernel @with_threads(%x: !pl.tensor<4096xf32>, %count: !pl.tensor<1xi32>, %n: i64) {
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  simt.launch @threads(%x, %count, %n) threads(%c64, %c1, %c1)
}

pl.kernel @kernel(%x: !pl.tensor<?x64xf32>, %y: !pl.tensor<?x64xf32>, %n: i64) {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %ring = pl.make_tile_group addrs([0, 2048]) : !pl.tile_group<2, !tile>
  %out = pl.make_tile addr(4096) : !tile
  %spare = pl.make_tile addr(6144) : !tile
  pl.for %row = %c0 to %n step %c8 {
    %in = pl.next %ring : !tile
    pl.load %in, %x[%row, %c0]
    pl.call @integers(%out, %n)
    pl.call @normalize(%in, %out, %n)
    pl.neg %spare, %out
    pl.abs %out, %spare
    pl.store %out, %y[%row, %c0]
    pl.neg %spare, %in
    pl.abs %out, %spare
    pl.store %out, %y[%row, %c0]
  }
}
"""


def trace(**options):
    """The IR that each pass of `host-pipeline` leaves, after the input under the name ''."""
    context, module = new_context(), parse_module(EVERY_OPTIMIZATION_APPLIES)
    verify_module(module)
    texts = {"": print_module(module)}
    for step in HostPipelinePass(**options).passes:
        step.apply(context, module)
        texts[step.name] = print_module(module)
    return texts


@pytest.fixture(scope="module")
def optimized():
    return trace()


@pytest.fixture(scope="module")
def unoptimized():
    return trace(optimize=False)


def test_every_optimization_changes_the_sample(optimized):
    names, texts = list(optimized), list(optimized.values())
    changed = {name for k, name in enumerate(names) if k and texts[k] != texts[k - 1]}
    assert set(OPTIMIZATIONS) <= changed


def test_optimize_false_leaves_out_the_optimizations_and_nothing_else(optimized, unoptimized):
    assert list(unoptimized) == [name for name in optimized if name not in OPTIMIZATIONS]


@pytest.mark.parametrize(
    "mark", ["hint.", "borrows", "inspector", "pl.compute_into", "pl.fused", "vf.compress_store"]
)
def test_optimize_false_gives_the_conversion_no_marks(mark, optimized, unoptimized):
    assert mark in list(optimized.values())[-2]
    assert mark not in list(unoptimized.values())[-2]


@pytest.mark.parametrize(
    ("pattern", "is_optimized"),
    [
        pytest.param(r"llvm\.uadd\.sat", False, id="ctrl_is_tested"),
        pytest.param(r"llvm\.assume", True, id="counter_is_bounded"),
        pytest.param(r"@pypto\.elision\.", True, id="copies_are_deferred"),
        pytest.param(r"@pypto\S*pl\.neg\S*pl\.abs", True, id="loops_are_fused"),
    ],
)
def test_the_lowered_code_differs(pattern, is_optimized, optimized, unoptimized):
    found = [
        bool(re.search(pattern, texts["convert-to-vector-llvm"]))
        for texts in (optimized, unoptimized)
    ]
    assert found == [is_optimized, not is_optimized]
