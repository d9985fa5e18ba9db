"""Which kind of core can execute an op: one answer for the verifier, the pass and the frontend."""

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import CompileError
from pypto_mlir.dialects import pl
from pypto_mlir.dialects.placement import Core
from support.kernels import kernel

KERNEL = """
pl.kernel @k(%x: !pl.tensor<16x16xf32>, %n: i64, %f: f32) {{
  %vec = pl.make_tile addr(0) : !pl.tile<16x16xf32, vec>
  %mat = pl.make_tile addr(0) : !pl.tile<16x16xf32, mat>
  %left = pl.make_tile addr(0) : !pl.tile<16x16xf32, left>
  %right = pl.make_tile addr(0) : !pl.tile<16x16xf32, right>
  %acc = pl.make_tile addr(0) : !pl.tile<16x16xf32, acc>
  {}
}}"""
VECTOR, CUBE, BOTH = {Core.VECTOR}, {Core.CUBE}, set(Core)
CORES = {
    "pl.add %vec, %vec, %vec": VECTOR,
    "pl.fused { pl.neg %vec, %vec }": VECTOR,
    "pl.matmul %acc, %left, %right": CUBE,
    "pl.load %vec, %x[%n, %n]": VECTOR,
    "pl.load %mat, %x[%n, %n]": CUBE,
    "pl.store %acc, %x[%n, %n]": CUBE,
    "pl.move %mat, %vec[]": VECTOR,
    "pl.move %vec, %acc[]": CUBE,
    "pl.init_output %x, %n, %n, %f": VECTOR,
    "pl.setval %vec[%n], %f": VECTOR,
    "pl.setval %x[%n], %f": BOTH,
    "pl.dump_data %vec[][]": VECTOR,
    "pl.dump_data %mat[][]": CUBE,
    "pl.dump_data %x[][] accumulator": CUBE,
    "pl.dump_data %x[][]": BOTH,
    "pl.barrier pipe(all)": BOTH,
    "pl.barrier pipe(m)": CUBE,
    "pl.mutex_lock %n pipe(v)": VECTOR,
    "pl.lock_tiles [%vec] pipe(fix)": CUBE,
    "pl.sync_src %n set_pipe(mte2) wait_pipe(mte3)": BOTH,
    "pl.sync_src %n set_pipe(s) wait_pipe(m)": set(),
    "pl.set_cross_core %n pipe(m)": BOTH,
    "pl.set_cross_core %n pipe(v) sync_mode(inter_subblock)": VECTOR,
}


@pytest.mark.parametrize("core", Core)
@pytest.mark.parametrize("text", CORES)
def test_a_misplaced_op_is_refused_in_a_section_and_skipped_outside(text, core):
    section = f"pl.section {core.name.lower()}"
    module = pypto_mlir.parse(KERNEL.format(f"{section} {{ }} {text}"))
    op = module.ops.first.body.block.last_op
    complaint = op.misplacement(core)
    assert (complaint is None) == (core in CORES[text])

    split = pypto_mlir.transform(module, pypto_mlir.Pipeline.parse("pl-split-sections"))
    left = [inner.name for inner in split.walk() if isinstance(inner, pl.PipedOp | pl.SyncOp)]
    assert bool(left) == (complaint is None)

    inside = KERNEL.format(f"{section} {{ {text} }}")
    if complaint is None:
        pypto_mlir.parse(inside)
    else:
        with pytest.raises(CompileError) as refusal:
            pypto_mlir.parse(inside)
        assert refusal.value.message == complaint


def test_a_skipped_op_gives_zero():
    body = """
    t = tile([1, 8], I32)
    t[0, 0] = 7
    seen = t[0, 0]
    with pl.section_cube():
        y[0] = seen + 1
    with pl.section_vector():
        y[1] = seen + 1
    """
    kernel("y: T[[2], I32]", body)(y := np.zeros(2, np.int32))
    assert y.tolist() == [1, 8]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("pl.load(tile([16, 16], F32, Space.Left), x, [0, 0])", "takes a Vec or Mat tile"),
        ("pl.move(tile([16, 16], F32, Space.Left), tile([16, 16], F32))", "has no path"),
        ("tile([16, 16], F32, Space.Mat)[0, 0] = 1.0", "reaches only Vec tiles"),
        ("pl.system.sync_src(set_pipe=S, wait_pipe=S, event_id=0)", "on both sides"),
    ],
)
def test_an_op_that_suits_no_core_is_refused_outside_sections_too(statement, message):
    body = f"{statement}\nwith pl.section_cube():\n    pass"
    with pytest.raises(CompileError, match=message):
        pypto_mlir.translate(kernel("x: T[[16, 16], F32]", body, S=pl.PipeType.S))
