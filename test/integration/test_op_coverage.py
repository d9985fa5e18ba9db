"""No operation of the language, and no op of `vf` or `pl`, lacks any of its parts."""

import ast
import inspect
import re
import runpy

import pytest
from xdsl.irdl import irdl_op_definition

import pypto_mlir
import pypto_mlir.language as pl
from fuzz.vf_programs import models
from pypto_mlir import CompileError
from pypto_mlir.dialects import simt, vf
from pypto_mlir.dialects.instrumentation import is_access
from pypto_mlir.dialects.pl import PL, PipedOp
from pypto_mlir.frontend.operation import OPERATIONS
from pypto_mlir.lowering import pipeline  # noqa: F401  (importing it registers every rule)
from pypto_mlir.lowering.emit.context import rules
from pypto_mlir.passes.analysis import nans
from pypto_mlir.passes.vf import histogram, masks, shifts
from support.data import U8
from support.lanewise_tables import Batch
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
    move_merg move_acc astype bit_cast truncate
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


def written_in(path):
    """The code and the strings of a test file, without its comments and docstrings."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)


def strings_in(table):
    """The strings at any depth of a table of cases."""
    match table:
        case str():
            yield table
        case Batch():
            yield from table.calls
        case dict():
            yield from strings_in(list(table.items()))
        case list() | tuple():
            for entry in table:
                yield from strings_in(entry)


def called_by_tests():
    """The operations that a test calls, in its text or in a table that its module computes.

    The fuzzers do not count, since they call everything.
    """
    texts = []
    for path in TESTS.glob("*/test_*.py"):
        if path.parent.name != "fuzz":
            texts.append(written_in(path))
        if path.parent.name in ("vf", "pl", "simt"):
            tables = [value for name, value in runpy.run_path(path).items() if name.isupper()]
            # A table may leave out the namespace.
            texts += [f"{text} {path.parent.name}.{text}" for text in strings_in(tables)]
            if path.parent.name == "simt":  # These tables have bare names.
                stem = "atomic_" if path.stem == "test_atomics" else ""
                texts += [f"simt.{stem}{text}(" for text in strings_in(tables)]
    text = re.sub(r"(?<!\.)\bsimt\.", "pl.simt.", "\n".join(texts))
    return set(re.findall(r"((?:vf|pl|pl\.system|pl\.simt)\.\w+)\(", text))


def ops_in(pattern):
    """The classes of the ops that the parser builds from these files."""
    texts = (text for path in TESTS.glob(pattern) for text in path.read_text().split("// -----"))
    return {type(op) for text in texts for op in pypto_mlir.parse(text).walk()}


def has_signature(function):
    signature = inspect.signature(function)
    annotations = [parameter.annotation for parameter in signature.parameters.values()]
    return signature.empty not in (*annotations, signature.return_annotation)


def gaps(name, parts):
    return [f"{name} has no {part}" for part, present in parts.items() if not present]


def test_every_operation_has_its_parts():
    called, modelled, missing = called_by_tests(), {*models(), *WITHOUT_DATA.split()}, []
    for function, name in OPERATIONS.items():
        parts = {
            "signature": has_signature(function),
            "docstring": function.__doc__,
            "test": name in called,
        }
        missing += gaps(name, parts)
    for name, function in PUBLIC.items():
        parts = {
            "declaration": OPERATIONS.get(function) == f"vf.{name}",
            "reference model": name in modelled,
        }
        missing += gaps(f"vf.{name}", parts)
    assert not missing, "\n".join(missing)


def test_every_op_has_its_parts():
    """`test_compat.py` lowers and runs the stored files."""
    printed, stored, missing = ops_in("lit/syntax/*.mlir"), ops_in("compat/*.mlir"), []
    for op in (*vf.VF.operations, *PL.operations, *simt.SIMT.operations):
        parts = {
            "docstring": op.__doc__,
            "round-trip test": op in printed,
            "use in a stored file": op in stored,
        }
        missing += gaps(op.name, parts)
    assert not missing, "\n".join(missing)


def test_every_vf_op_has_a_rule_and_a_verifier_test():
    tables, missing = (rules, masks._rules, shifts._rules, histogram._legalize), []
    text = "".join(path.read_text() for path in TESTS.glob("lit/verify/*.mlir"))
    refused = set(re.findall(r"expected-error.*\n.*?(vf\.\w+)", text))
    for op in vf.VF.operations:
        # The rule for all lane-wise ops only takes their masks away.
        found = {table.find(op) for table in tables} - {None, masks._make_zeroing_explicit}
        missing += gaps(op.name, {"lowering": found, "verifier test": op.name in refused})
    assert not missing, "\n".join(missing)


def test_every_lanewise_op_says_what_it_does_to_nans():
    listed = (*nans._IGNORE_PAYLOADS, *nans._FORWARD_PAYLOADS)
    unlisted = {
        op.name
        for op in vf.VF.operations
        if issubclass(op, vf.LanewiseOp) and not issubclass(op, listed)
        if any(dtype.is_float() for dtype in op.DTYPES)
    }
    on_bits = {"vf.and", "vf.or", "vf.xor", "vf.not"}
    assert unlisted == on_bits, "an op on floats needs a place in passes/analysis/nans.py"


def test_a_tile_op_without_a_footprint_is_refused_by_name():
    @irdl_op_definition
    class FlipOp(PipedOp):
        name = "pl.flip"

    op = FlipOp.create()
    assert is_access(op)
    with pytest.raises(CompileError, match=r"'pl.flip' has no row in dialects/pl/footprints\.py"):
        list(op.effects())


def test_the_operations_are_those_of_the_language():
    assert set(PUBLIC) == set(SPECIFIED.split()), "SPECIFIED must list the operations of vf"
    assert all(getattr(pl, name) in OPERATIONS for name in SPECIFIED_IN_PL.split())


@pytest.mark.parametrize("name", ["reg_tensor", "mask_reg", "mask_tensor"])
@pytest.mark.parametrize("arguments", ["", "dtype=pl.DT_FP32", "everything"])
def test_a_type_name_annotates_and_cannot_be_called(name, arguments):
    program(f"x: vf.{name} = vf.{'full(1)' if 'reg_' in name else 'create_mask()'}", a=U8)()
    with pytest.raises(CompileError, match="is a type name and cannot be called"):
        program(f"x = vf.{name}({arguments})", a=U8)()
