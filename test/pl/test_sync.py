"""Barriers, and hints to the device, neither of which changes a value."""

import pytest

import pypto_mlir.language as pl
from pypto_mlir.dialects.pl import BarrierOp
from support.kernels import kernel, suite

BARRIERS = {
    "pl.system.bar_all()": pl.PipeType.ALL,
    "pl.system.bar_fix()": pl.PipeType.FIX,
    "pl.system.bar_m()": pl.PipeType.M,
    "pl.system.bar_mte1()": pl.PipeType.MTE1,
    "pl.system.bar_mte2()": pl.PipeType.MTE2,
}


def ops_on_the_cube_core(statement):
    main = kernel("n: I64", suite("with pl.section_cube()", statement))
    return list(main.definition.translate().module.walk())


@pytest.mark.parametrize("statement", BARRIERS)
def test_a_barrier_is_on_the_pipe_that_it_names(statement):
    barriers = [op for op in ops_on_the_cube_core(statement) if isinstance(op, BarrierOp)]
    assert [op.pipe.data for op in barriers] == [BARRIERS[statement]]


def test_the_order_of_a_product_leaves_no_op():
    hinted = ops_on_the_cube_core("pl.system.set_mm_layout_transform(enabled=True)")
    assert [op.name for op in hinted] == [op.name for op in ops_on_the_cube_core("pass")]
