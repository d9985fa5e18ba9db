"""What the frontend refuses on the cube side. The verifiers' own cases are lit tests."""

import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from support.cube_programs import NAMES
from support.kernels import line_of, load


def translate(line, core="cube", pipeline="pl.pipeline.PipelineConfig()"):
    source = f"""
        @pl.jit(pipeline={pipeline})
        def kernel(x: pl.Tensor[[16, 16], FP16], u: UINT32, h: FP16):
            acc, mat = tile([16, 16], FP32, Acc), tile([16, 16], FP16, Mat)
            vec, left = tile([16, 16], FP16, Vec, NZ), tile([16, 16], FP16, Left)
            scales = tile([1, 16], INT64, Scaling)
            with pl.section_{core}():
                {line}
    """
    return load(source, **NAMES).kernel.definition.translate()


GROUP = "pl.make_tile_group(type={}.type, addrs=0, depth=2, {})"
REFUSALS = {
    "pl.store(x, acc, scale=u)": "FP32, INT32 or INT64",
    "pl.store(x, acc, scale=h)": "but got f16",
    "pl.store(x, acc, scale=x)": "a scalar for 'scale'",
    "pl.store(x, acc, scale=[1.0])": "a scalar for 'scale'",
    "pl.store(x, acc, phase=pl.AccPhase.Final)": "member of pl.STPhase",
    "pl.store(x, acc, order=[1, 0])": "order must be ascending",
    "pl.move(left, mat, relu_pre_mode=RELU)": "only from an Acc tile",
    "pl.insert(mat, vec, [0, 0])": "section_vector",
    "pl.TileType([16, 16], FP16, Right, layout=NZ)": "has layout ZN, not NZ",
    GROUP.format("mat", "fwd_ids=[0, 1, 2]"): "3 ids for 2 slots",
    GROUP.format("vec", "bwd_ids=[0, 16]"): r"in \[0, 15\]",
    GROUP.format("vec", "bwd_ids=[u]"): "constant integers",
    GROUP.format("acc", "fwd_ids=[0, 1]"): "Vec or Mat group",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_refusals(line):
    with pytest.raises(CompileError, match=REFUSALS[line]) as caught:
        translate(line)
    assert line_of(caught.value) == line


@pytest.mark.parametrize(
    "line", ["pl.load(mat, x)", "pl.move(left, mat)", "pl.move(vec, acc)", "pl.store(x, acc)"]
)
def test_a_vector_section_refuses_the_cube_cores_transfers(line):
    with pytest.raises(CompileError, match="section_cube"):
        translate(line, "vector")


def test_event_ids_are_checked_only_in_a_pipeline():
    translate(GROUP.format("mat", "fwd_ids=[0, 15], bwd_ids=[2]"))
    translate(GROUP.format("acc", "fwd_ids=[0, 1, 99]"), pipeline=None)


@pytest.mark.parametrize(
    ("line", "pipe"),
    [
        ("pl.load(mat, x)", "MTE2"),
        ("pl.move(left, mat)", "MTE1"),
        ("pl.move(scales, tile([1, 16], INT64, Mat))", "FIX"),
        ("pl.move(vec, acc)", "FIX"),
        ("pl.store(x, acc)", "FIX"),
        ("pl.move(mat, vec)", "MTE3"),
    ],
)
def test_pipes(line, pipe):
    module = translate(line, "vector" if pipe == "MTE3" else "cube").module
    assert [op.runs_on for op in module.walk() if hasattr(op, "runs_on")] == [pl.PipeType[pipe]]
