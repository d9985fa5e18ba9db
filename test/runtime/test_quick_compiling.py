"""The short cuts of a compilation, each against the plain way: xDSL's, or importing everything."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from xdsl.dialects import arith, llvm, scf
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, IntegerType, i32, i64
from xdsl.ir import Block
from xdsl.irdl import VarIRConstruct, irdl_op_arg_definition

import pypto_mlir
from pypto_mlir import Pipeline
from pypto_mlir.dialects import construction
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.dialects.pl import LoadOp
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering import rule_files
from pypto_mlir.lowering.emit.context import rules
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.runtime.host.importing import importing
from support.kernels import load

SOURCE = """
import pypto_mlir.language as pl

@pl.vector_function
def double(tile, count):
    for i in pl.range(count):
        mask = vf.update_mask(40)
        x = vf.load_align(tile, 64 * i)
        y = vf.add(x, x, mask)
        vf.store_align(tile + 64 * i, y, mask)

@pl.jit
def kernel(x: pl.Tensor[[pl.DYNAMIC, 128], pl.DT_FP32]):
    kind = pl.TileType(shape=[1, 128], dtype=pl.DT_FP32)
    tile = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
    for row in pl.range(x.shape[0]):
        pl.load(tile, x, [row, 0])
        if row != 1:
            double(tile, 2)
        pl.store(x, tile, [row, 0])
"""


@pytest.fixture
def module():
    return pypto_mlir.translate(load(SOURCE).kernel)


def uses_in(root):
    numbers = {op: number for number, op in enumerate(ops_in(root))}
    blocks = [block for op in numbers for region in op.regions for block in region.blocks]
    values = [*(v for op in numbers for v in op.results), *(v for b in blocks for v in b.args)]
    return [sorted((numbers[use.operation], use.index) for use in v.uses) for v in values]


def test_a_clone_equals_xdsl_s(module):
    ours, usual = construction.clone(module), module.clone()
    ours.verify()
    assert (str(ours), uses_in(ours)) == (str(usual), uses_in(usual))
    assert [op.location for op in ops_in(ours)] == [op.location for op in module.walk()]


def test_lowered_ir_is_complete(module):
    Pipeline.host(check=True).apply(new_context(), module)
    assert uses_in(module) == uses_in(module.clone())
    ops = [op for op in ops_in(module) if isinstance(op, arith.AddiOp | llvm.LoadOp | scf.IfOp)]
    assert len({id(op.properties) for op in ops}) == len(ops)
    for op in ops:
        op.verify(verify_nested_ops=False)


def test_operands_and_results_are_those_that_xdsl_finds(module):
    Pipeline.host(check=True).until("check-undefined").apply(new_context(), module)
    for op in filter(lambda op: isinstance(op, Op), ops_in(module)):
        usual = {}
        for construct in (VarIRConstruct.OPERAND, VarIRConstruct.RESULT):
            irdl_op_arg_definition(usual, construct, op.get_irdl_definition())
        for name, accessor in usual.items():
            assert getattr(op, name) == accessor.__get__(op), (op.name, name)


def test_an_op_is_built_as_xdsl_builds_it(module):
    old = next(op for op in ops_in(module) if isinstance(op, LoadOp))
    fields = [getattr(old, name) for name, _ in old.get_irdl_definition().operands]
    named = {name: value for name, value in old.properties.items() if "Segment" not in name}
    ours, usual = (
        construction.build(LoadOp, fields, [], dict(named)),
        LoadOp.build(operands=fields, properties=named),
    )
    assert (ours.operands, ours.properties) == (usual.operands, usual.properties)
    with pytest.raises(ValueError, match="tile"):
        construction.build(LoadOp, [None, *fields[1:]], [], named)


@pytest.mark.parametrize("width", [1, 8, 64, 256])
@pytest.mark.parametrize("value", [0, 1, -1, 128, 255, 1 << 63, -(1 << 70) - 3])
def test_an_integer_attribute_equals_xdsl_s(value, width):
    type_ = IntegerType(width)
    usual = IntegerAttr(value, type_, truncate_bits=True)
    assert construction.integer_attribute(value, type_) == usual


@pytest.mark.parametrize("element", [i32, i64])
def test_an_integer_array_equals_xdsl_s(element):
    items = [3, -(1 << 31), 0]
    assert construction.integer_array(element, items) == DenseArrayBase.from_list(element, items)


def test_an_op_goes_anywhere_in_a_block():
    block, ops = Block(), [scf.YieldOp() for _ in range(4)]
    for index, before in ((2, None), (0, ops[2]), (3, None), (1, ops[2])):
        construction.insert(ops[index], block, before)
    assert list(block.ops) == list(reversed(block.ops))[::-1] == ops


@pytest.mark.parametrize("options", [{}, {"check": True}, {"repeat": True}])
def test_the_passes_that_are_skipped_would_do_nothing(module, options):
    pipeline, copy = HostPipelinePass(**options), module.clone()
    needed = pipeline.passes_for(module)
    assert len(needed) < len(pipeline.passes)
    Pipeline(*needed[:-1]).apply(new_context(), module)
    Pipeline(*pipeline.passes[:-1]).apply(new_context(), copy)
    assert str(module) == str(copy)


def test_no_rule_that_is_imported_early_hides_a_better_one():
    """Where an op and its family both have a rule, importing for the op must bring its own."""
    rule_files.import_all()
    context = new_context()
    for cls in [
        op for name in ("pl", "vf", "check") for op in context.get_dialect(name).operations
    ]:
        candidates = [key for key in (cls.name, *cls.__mro__) if key in rules._rules]
        if len(candidates) > 1 and (files := rule_files.files_for(cls)) is not None:
            file = rules[cls].__module__.removeprefix("pypto_mlir.lowering.")
            assert file in (*files, "vf.base"), cls.name


def test_a_small_kernel_imports_only_part_of_the_compiler(tmp_path):
    unneeded = ("passes.simt", "lowering.simt.memory", "lowering.pl.matmul", "checks.pipelines")
    (script := tmp_path / "script.py").write_text(
        f"{SOURCE}\nimport sys, numpy\nkernel[1](numpy.ones((2, 128), 'f'))\n"
        f"print([name for name in sys.modules if name.endswith({unneeded})])"
    )
    environment = {"PYPTO_CACHE_DIR": str(tmp_path / "cache")}
    assert subprocess.check_output([sys.executable, script], env=environment) == b"[]\n"


def test_a_dataclass_has_the_usual_methods():
    def description():
        fields = ["items", ("hidden", int, dataclasses.field(repr=False))]
        pair = dataclasses.make_dataclass("Pair", fields, frozen=True)(["a"], 1)
        pair.items.append(pair)
        with pytest.raises(dataclasses.FrozenInstanceError) as assigned:
            pair.items = 0
        with pytest.raises(dataclasses.FrozenInstanceError) as deleted:
            del pair.other
        return repr(pair), str(assigned.value), str(deleted.value)

    with importing():
        quick = description()
    assert quick == description()


@pytest.mark.parametrize("head", ["if True:", "for _ in pl.range(3):", "if x[0, 0] == 0:"])
def test_a_long_block_is_cut_into_several(head):
    steps = "".join(f"        if n > {k}: n, m = n - 1, m + {k}\n" for k in range(70))
    source = (
        "@pl.jit\ndef kernel(x: pl.Tensor[[1, 2], pl.DT_INT64]):\n"
        f"    n, m = x[0, 1], x[0, 0]\n    {head}\n{steps}    x[0, 0], x[0, 1] = m, n\n"
    )
    n, m = 100, 0
    for k in [*range(70)] * (3 if "range" in head else 1):
        n, m = (n - 1, m + k) if n > k else (n, m)
    x = np.array([[0, 100]])
    load(source).kernel[1](x)
    assert x.tolist() == [[m, n]]
