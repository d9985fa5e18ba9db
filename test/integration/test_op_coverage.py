"""No operation of `vf`, and no op of its dialect, lacks any of its parts."""

import inspect
import re
from pathlib import Path

import pytest

import pypto_mlir.language as pl
from fuzz.vf_programs import models
from pypto_mlir import CompileError
from pypto_mlir.dialects import vf
from pypto_mlir.frontend.operation import OPERATIONS
from pypto_mlir.lowering import pipeline  # noqa: F401  (importing it registers every rule)
from pypto_mlir.lowering.emit.context import rules
from pypto_mlir.passes.vf import histogram, masks, shifts
from support.data import U8
from support.paths import TESTS
from support.vector_programs import program

SPECIFIED = """
    create_mask update_mask mask_gen_with_reg_tensor
    add sub mul div max min adds maxs mins subs muls abs neg relu leaky_relu prelu
    exp sqrt ln log log2 log10 mull addc subc
    abs_sub axpy mul_add_dst mul_dst_add axpy_acc mul_add_dst_acc mul_dst_add_acc exp_sub muls_cast
    eq ne lt le gt ge select squeeze and_ or_ xor not_ shift_left shift_right
    reduce_sum reduce_max reduce_min pair_reduce_sum
    interleave de_interleave pack unpack unsqueeze arange histograms histogram_acc
    create_addr_reg load_align store_align load store load_unalign_init load_unalign_pre
    load_unalign unalign_reg_for_store store_unalign store_unalign_post squeeze_store_unalign
    squeeze_store_unalign_post gather scatter full move mem_bar clear_spr get_mask_spr
    astype bit_cast truncate
"""
SPECIFIED_IN_PL = """
    get_spr get_ctrl_spr set_ctrl_spr reset_ctrl_spr set_saturation_flag get_saturation_flag
    set_vec_mask reset_mask set_mask_count
"""
WITHOUT_DATA = """
    load_unalign_init load_unalign_pre unalign_reg_for_store store_unalign_post
    squeeze_store_unalign_post mem_bar clear_spr
"""
"""These only declare, order or reset, so there is nothing to model."""

PUBLIC = {name: value for name, value in vars(pl.vf).items() if inspect.isfunction(value)}
PUBLIC = {name: value for name, value in PUBLIC.items() if name[0] != "_"}


def text_of(*patterns):
    """The random programs do not count, since they call everything."""
    paths = (path for pattern in patterns for path in TESTS.glob(pattern))
    return "".join(path.read_text() for path in paths if path.name != Path(__file__).name)


def has_signature(function):
    signature = inspect.signature(function)
    annotations = [parameter.annotation for parameter in signature.parameters.values()]
    return signature.empty not in (*annotations, signature.return_annotation)


def gaps_of_operations():
    modelled = {*models(), *WITHOUT_DATA.split()}
    # Tables of calls leave out the `vf.`, or hold the bare name.
    called = set(re.findall(r"""(?:vf\.|["'])(\w+)["'(]""", text_of("vf/test_*.py")))
    for name, function in PUBLIC.items():
        parts = {
            "declaration": OPERATIONS.get(function) == f"vf.{name}",
            "signature": has_signature(function),
            "docstring": function.__doc__,
            "reference model": name in modelled,
            "test": name in called,
        }
        yield from (f"vf.{name} has no {part}" for part, present in parts.items() if not present)


def gaps_of_ops():
    tables = (rules, masks._rules, shifts._rules, histogram._legalize)
    printed = set(re.findall(r"vf\.\w+", text_of("lit/syntax/*.mlir")))
    refused = set(re.findall(r"expected-error.*\n.*?(vf\.\w+)", text_of("lit/verify/*.mlir")))
    for op in vf.VF.operations:
        # The rule for all lane-wise ops only takes their masks away.
        found = {table.find(op) for table in tables} - {None, masks._make_zeroing_explicit}
        parts = {
            "docstring": op.__doc__,
            "lowering": found,
            "round-trip test": op.name in printed,
            "verifier test": op.name in refused,
        }
        yield from (f"{op.name} has no {part}" for part, present in parts.items() if not present)


def test_nothing_is_missing():
    gaps = [*gaps_of_operations(), *gaps_of_ops()]
    assert not gaps, "\n".join(gaps)


def test_the_operations_are_those_of_the_language():
    assert set(PUBLIC) == set(SPECIFIED.split())
    assert all(getattr(pl, name) in OPERATIONS for name in SPECIFIED_IN_PL.split())


@pytest.mark.parametrize("name", ["reg_tensor", "mask_reg", "mask_tensor"])
@pytest.mark.parametrize("arguments", ["", "dtype=pl.DT_FP32", "everything"])
def test_a_type_name_annotates_and_cannot_be_called(name, arguments):
    program(f"x: vf.{name} = vf.{'full(1)' if 'reg_' in name else 'create_mask()'}", a=U8)()
    with pytest.raises(CompileError, match="is a type name and cannot be called"):
        program(f"x = vf.{name}({arguments})", a=U8)()
