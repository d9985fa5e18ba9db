"""The memory effects that ops declare, and what xDSL's own passes may conclude from them."""

import numpy as np
import pytest
from xdsl.traits import get_effects, is_speculatable

import pypto_mlir
from pypto_mlir import KernelError, Pipeline
from pypto_mlir.dialects import effects, pl, simt, vf
from pypto_mlir.dialects.base import Op
from support.paths import TESTS

STATES = {
    effects.ON_CHIP_MEMORY: "chip",
    effects.GLOBAL_MEMORY: "global",
    effects.SSBUF: "ssbuf",
    effects.TILE_DESCRIPTORS: "shape",
    effects.TENSOR_DESCRIPTORS: "strides",
    effects.VARIABLES: "variable",
    effects.SPECIAL_REGISTERS: "registers",
    effects.SYNCHRONIZATION: "sync",
    effects.CONTROL: "control",
    effects.OUTPUT: "output",
}


def declared(op):
    """The effects of an op, as words such as `read:chip:a`."""

    def word(effect):
        if effect == effects.MAY_FAULT:
            return "fault"
        through = [effect.value.name_hint] if effect.value else []
        return ":".join([effect.kind.name.lower(), STATES[effect.resource], *through])

    return set(map(word, get_effects(op)))


def test_every_op_declares_its_effects():
    seen = set()
    for path in sorted(TESTS.glob("compat/*.mlir")):
        for op in pypto_mlir.parse(path.read_text()).walk():
            if isinstance(op, Op) and op.dialect_name() != "check":
                seen.add(type(op))
                found = get_effects(op)
                assert found is not None, op.name
                if not op.regions:
                    assert {e.value for e in found} <= {None, *op.operands, *op.results}, op.name
                    # Or `dce` would erase it.
                    assert found or op.results or isinstance(op, pl.TableOp), op.name
    assert seen == {*pl.PL.operations, *vf.VF.operations, *simt.SIMT.operations}


KERNEL = """
!t = !pl.tile<8x64xi32, vec>
!job = !pl.struct<"Job", row: i64, list: 4xi64>
pl.vector_function @copy(%from: !t, %to: !t, %unused: !t) {
  %c0 = arith.constant 0 : i64
  %tally = vf.tally : !vf.tally
  %x = vf.load_align %from, %c0 : !vf.reg<ui8>
  vf.tally_count %tally, %x
  vf.store_align %to, %c0, %x
}
pl.vector_function @through_pointer(%from: !t, %other: !t, %n: i64) {
  %p = vf.offset %from, %n : !vf.ptr<i32>
  %x = vf.load_align %p, %n : !vf.reg<i32>
  vf.clear_spr
}
pl.kernel @k(%x: !pl.tensor<?x64xi32>, %n: i64) {
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %a = pl.make_tile addr(0) : !t
  %b = pl.make_tile addr(2048) : !t
  %c = pl.make_tile addr(4096) : !t
  %d = pl.make_tile addr(6144) : !t
  %g = pl.make_tile_group addrs([0, 2048]) : !pl.tile_group<2, !t>
  %job = pl.make_struct : !job
  OP
}"""
TRANSFER = "read:shape:a read:strides:x fault"
SHAPES = "read:shape:a read:shape:b read:shape:c fault"
KERNEL_OPS = {
    "pl.load %a, %x[%n, %n]": f"read:global:x write:chip:a {TRANSFER}",
    "pl.store %a, %x[%n, %n]": f"read:chip:a write:global:x {TRANSFER}",
    "pl.store %a, %x[%n, %n] atomic": f"read:chip:a read:global:x write:global:x {TRANSFER}",
    "%r = pl.getval %x[%n] : i32": "read:global:x fault",
    "pl.add %a, %b, %c": f"read:chip:b read:chip:c write:chip:a {SHAPES}",
    "pl.add_relu %a, %b, %c": f"read:chip:b read:chip:c write:chip:a write:chip:b {SHAPES}",
    "pl.fused_mul_add %a, %b, %c": f"read:chip:a read:chip:b read:chip:c write:chip:a {SHAPES}",
    "pl.xor %a, %b, %c, %d": f"read:chip:b read:chip:c write:chip:a read:shape:d {SHAPES}",
    "pl.call @copy(%a, %b, %c)": "read:chip:a write:chip:b read:registers fault",
    "pl.call @through_pointer(%a, %b, %n)": (
        "read:chip:a read:chip:b read:registers write:registers fault"
    ),
    "%r = pl.make_tile addr(0) : !t": "alloc:shape:r",
    "%r = pl.slice %a[%n, %n][%n, %n] : !t": "read:shape:a alloc:shape:r",
    "%r = pl.make_tensor %x[][] : !pl.tensor<8xi32>": "alloc:strides:r",
    "%r = pl.next %g : !t": "read:shape:g write:shape:g",
    "%r = pl.current %g : !t": "read:shape:g",
    "%r = pl.slot %g, %n : !t": "fault",
    "%r = pl.slot %g, %c1 : !t": "",
    "pl.set_validshape %a[%n, %n]": "write:shape:a",
    "pl.set_stride %x[%n, %n]": "write:strides:x",
    "%r = pl.dim %x axis(0) : i64": "",
    "%r = pl.floordiv %n, %n : i64": "fault",
    "%r = pl.floordiv %n, %c64 : i64": "",
    "%r = pl.lshift %n, %c64 : i64": "fault",
    "%r = pl.lshift %n, %c1 : i64": "",
    '%r = pl.get_field %job field("row") : i64': "read:variable:job",
    '%r = pl.get_field %job index(%n) field("list") : i64': "read:variable:job fault",
    "pl.ssbuf_load %job, %n": "read:ssbuf write:variable:job fault",
    "pl.set_ctrl %n start(53) end(53)": "read:registers write:registers",
    "pl.sync_dst %c1 set_pipe(v) wait_pipe(s)": "read:sync write:sync fault",
    "pl.dump_data %a[][]": "read:chip:a read:shape:a write:output fault",
    "pl.for %i = %c1 to %c64 step %c1 { pl.set_validshape %a[%i, %i] }": "write:shape:a",
    "pl.for %i = %c1 to %c64 step %n { }": "fault",
    "pl.loop { }": "fault",
}


@pytest.mark.parametrize("text", KERNEL_OPS)
def test_the_effects_of_a_kernel_s_op(text):
    op = pypto_mlir.parse(KERNEL.replace("OP", text)).ops.last.body.block.last_op
    assert declared(op) == set(KERNEL_OPS[text].split())
    assert is_speculatable(op) == (not KERNEL_OPS[text])


FUNCTION = """
pl.vector_function @f(%t: !pl.tile<1x64xui32, vec>, %n: i64, %x: !vf.reg<ui32>) {
  OP
}"""
REGISTER_OPS = {
    "%r = vf.add %x, %x : !vf.reg<ui32>": "",
    "%r = vf.offset %t, %n : !vf.ptr<ui32>": "",
    "%r = vf.load_align %t, %n : !vf.reg<ui32>": "read:chip:t fault",
    "%r = vf.gather %t, %x : !vf.reg<ui32>": "read:chip:t fault",
    "vf.scatter %t, %x, %x": "write:chip:t fault",
    "%r = vf.squeeze %x : !vf.reg<ui32>": "write:registers",
    "%r = vf.squeeze %x mode(no_store_reg) : !vf.reg<ui32>": "",
    "vf.squeeze_store %t, %x": "write:chip:t read:registers write:registers fault",
    "%r = vf.tally : !vf.tally": "alloc:variable:r",
}


@pytest.mark.parametrize("text", REGISTER_OPS)
def test_the_effects_of_a_vector_function_s_op(text):
    op = pypto_mlir.parse(FUNCTION.replace("OP", text)).ops.last.body.block.last_op
    assert declared(op) == set(REGISTER_OPS[text].split())
    assert is_speculatable(op) == (not REGISTER_OPS[text])


def compiled(parameters, body, passes="cse,licm,dce"):
    """A kernel that has been through stock passes as soon as its values are in SSA form."""
    text = f"""
    !t = !pl.tile<1x64xi32, vec>
    !job = !pl.struct<"Job", row: i64>
    pl.kernel @k({parameters}) {{
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %c8 = arith.constant 8 : i64
      {body}
    }}"""
    pipeline = Pipeline.host().after("pl-promote-cells", Pipeline.parse(passes))
    return pypto_mlir.compile(pypto_mlir.parse(text), pipeline=pipeline)


def test_two_tiles_at_one_address_keep_their_own_valid_shapes():
    body = """
      %whole = pl.make_tile addr(0) : !t
      %head = pl.make_tile addr(0) : !t
      pl.set_validshape %head[%c1, %c8]
      pl.load %whole, %x[%c0, %c0]
      pl.store %whole, %y[%c0, %c0]
    """
    x, y = np.arange(1, 65, dtype=np.int32)[None], np.zeros((1, 64), np.int32)
    compiled("%x: !pl.tensor<1x64xi32>, %y: !pl.tensor<1x64xi32>", body)(x, y)
    assert y.tolist() == [list(range(1, 65))]


@pytest.mark.parametrize(
    ("type_", "make", "read", "write", "initial"),
    [
        ("!job", "pl.make_struct", 'pl.get_field %old field("row")', "pl.set_field", 0),
        ("!job", "pl.zero", 'pl.get_field %old field("row")', "pl.set_field", 0),
        ("!t", "pl.zero", "pl.valid_shape %old axis(1)", "pl.set_validshape", 64),
    ],
)
def test_a_read_is_not_reused_across_an_op_that_resets_its_storage(
    type_, make, read, write, initial
):
    operands = '%new, %c8 field("row")' if type_ == "!job" else "%new[%c1, %c8]"
    body = f"""
      %first = {make} : {type_}
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> ({type_}) : i64 {{
        %before = {read} : i64
        %new = {make} : {type_}
        %after = {read} : i64
        pl.printf [%before, %after] format("%d,%d ")
        {write} {operands}
        scf.yield %new : {type_}
      }}
    """
    printed = compiled("%n: i64", body)(2).output
    assert printed == f"=> Vec 0\n{initial},{initial} 8,{initial} "


def test_an_unused_slot_faults_when_a_pass_has_made_its_number_constant():
    module = pypto_mlir.parse("""
    pl.kernel @k() {
      %c8 = arith.constant 8 : i64
      %cell = pl.cell : !pl.cell<i64>
      pl.set %cell, %c8
      %i = pl.get %cell : i64
      %g = pl.make_tile_group addrs([0, 256]) : !pl.tile_group<2, !pl.tile<1x64xi32, vec>>
      %unused = pl.slot %g, %i : !pl.tile<1x64xi32, vec>
    }""")
    with pytest.raises(KernelError, match="tile group index 8 is out of range"):
        pypto_mlir.compile(module)()
