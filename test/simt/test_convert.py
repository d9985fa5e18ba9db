"""`simt.cast` and `simt.bitcast`."""

import itertools
from functools import cache

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.dialects.simt import CASTS
from pypto_mlir.errors import CompileError
from reference.formats import numpy_dtype
from reference.simt import convert as model
from reference.simt.math import numbers_of
from support.data import FLOATS, INTEGERS, NUMBERS, assert_same_bits, assert_same_values
from support.kernels import line_of
from support.simt_tables import Case, edge_table, evaluate, translate

F16, BF16, F32 = FLOATS
HALVES, BYTES, SHORTS, WIDE = FLOATS[:2], INTEGERS[:2], INTEGERS[2:4], INTEGERS[4:]
FOUR = "RINT FLOOR CEIL TRUNC"
FIVE = f"{FOUR} ROUND"

ALLOWED = [
    (source, target, mode)
    for sources, targets, modes in [
        *(([dtype], [dtype], "NONE") for dtype in FLOATS),
        (INTEGERS, INTEGERS, "NONE"),
        (HALVES, [F32], "NONE"),
        ([F32], [F16], f"NONE {FIVE} ODD"),
        ([F32], [BF16, *WIDE], f"NONE {FIVE}"),
        (WIDE, [F32], f"NONE {FIVE}"),
        ([F16], [BF16, *WIDE], FIVE),
        ([BF16], [F16, *WIDE], FIVE),
        (WIDE, HALVES, FIVE),
        (HALVES, SHORTS, FOUR),
        (SHORTS, HALVES, FOUR),
        (HALVES, BYTES, "TRUNC"),
    ]
    for source, target, mode in itertools.product(sources, targets, modes.split())
]
SAME_WIDTH = [(F32, pl.DT_INT32), (F32, pl.DT_UINT32), *itertools.product(HALVES, SHORTS)]
BITCASTS = [*SAME_WIDTH, *(pair[::-1] for pair in SAME_WIDTH)]


def cast(value, target, mode):
    return Case(f"simt.cast({value}, {target!r}, mode=Mode.CAST_{mode})", target)


def bitcast(source, target):
    return Case(f"simt.bitcast(a_{source}, {target!r})", target)


@cache
def expected(source, target, mode):
    values = [model.cast(x, source, target, mode) for x in numbers_of(edge_table(source)[0])]
    return np.array(values, numpy_dtype(target))


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
def test_every_pair_and_mode(cpu):
    casts = {cast(f"a_{key[0]}", *key[1:]): key for key in ALLOWED}
    bitcasts = {bitcast(*pair): pair[0] for pair in BITCASTS}
    tables = {dtype: edge_table(dtype) for dtype in NUMBERS}
    varying, uniform = (
        evaluate([*casts, *bitcasts], tables, uniform=form, cpu=cpu) for form in (False, True)
    )
    for case, actual in varying.items():
        print(case.call)
        assert_same_bits(uniform[case], actual)
        if case in casts:
            assert_same_values(actual, expected(*casts[case]))
        else:
            assert_same_bits(actual, tables[bitcasts[case]][0])


WORKED = {
    cast(70000.0, F16, "RINT"): np.inf,
    cast(70000.0, F16, "ODD"): 65504,
    cast(-70000.0, F16, "CEIL"): -65504,
    cast(0.1, F16, "NONE"): 1638 / 2**14,
    cast(0.1, F16, "CEIL"): 1639 / 2**14,
    cast(-1, pl.DT_UINT32, "NONE"): 2**32 - 1,
    cast(300, pl.DT_INT8, "NONE"): 44,
    cast(-2.5, pl.DT_INT32, "NONE"): -2,
    cast(-2.5, pl.DT_INT32, "RINT"): -2,
    cast(-2.5, pl.DT_INT32, "ROUND"): -3,
    cast(-2.5, pl.DT_INT64, "FLOOR"): -3,
    cast(2.25, pl.DT_UINT32, "CEIL"): 3,
    cast(-2.5, pl.DT_UINT32, "RINT"): 0,
    cast(0.49999999999, pl.DT_INT32, "ROUND"): 1,  # As FP32 it is a half.
    cast(1e30, pl.DT_UINT64, "NONE"): 2**64 - 1,
    cast("float('-inf')", pl.DT_INT32, "NONE"): -(2**31),
    cast("float('nan')", pl.DT_INT64, "RINT"): 0,
    cast(2**24 + 1, F32, "NONE"): 2**24,
    cast(2**24 + 1, F32, "CEIL"): 2**24 + 2,
    # The first rounding makes a tie of the one, and a BF16 value of the other.
    cast(2**40 + 2**32 + 1, BF16, "RINT"): 2**40,
    cast(2**63 + 1, BF16, "CEIL"): 2**63,
    cast(2**62 + 1, BF16, "CEIL"): 2**62 + 2**55,
    Case("simt.bitcast(0xBF800000, F32)", F32): -1,
    Case("simt.bitcast(-0x4400, F16)", F16): -1,
    Case("simt.bitcast(value=1.0, dtype=U32)", pl.DT_UINT32): 0x3F800000,
    Case("simt.cast(value=1, dtype=U32) - simt.cast(2, U32)", pl.DT_INT64): 2**32 - 1,
}


def test_constants():
    tables = {F32: edge_table(F32)}
    results = evaluate(WORKED, tables, uniform=True)
    assert {case: numbers_of(row)[0] for case, row in results.items()} == WORKED


@pytest.mark.parametrize(
    "call", ["simt.cast(3, U32)", "simt.cast(2.5, I32, mode=Mode.CAST_ROUND)", "simt.cast(3, F32)"]
)
def test_the_cast_of_a_constant_is_a_constant(call):
    translate(f"if {call} != 3: pl.printf('refused, if it is compiled')")


def test_integers_are_converted_by_the_plain_op():
    text = str(translate("x = simt.cast(a_uint8, I64)"))
    assert "pl.convert" in text
    assert "simt.cast" not in text


def is_accepted(call):
    try:
        translate(f"x = {call}")
    except CompileError as error:
        line = line_of(error)
    else:
        return True
    assert line == f"x = {call}"
    return False


def test_the_verifier_allows_no_other_pair_or_mode():
    table = {(*pair, mode.name[5:]) for pair, modes in CASTS.items() for mode in modes}
    assert table == set(ALLOWED)


def test_all_other_bitcasts_are_refused():
    dtypes = [pl.DT_BOOL, pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, pl.DT_UINT32, pl.DT_INT64, *FLOATS]
    pairs = set(itertools.product(dtypes, dtypes))
    assert {pair for pair in pairs if is_accepted(bitcast(*pair).call)} == pairs & set(BITCASTS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("simt.cast(a_bool, I32)", "does not take i1"),
        ("simt.cast(True, I32)", "does not take i1"),
        ("simt.cast(a_int32, pl.DT_BOOL)", "does not take i1"),
        ("simt.cast(a_fp32, pl.DT_FP8E5M2)", "cannot give pl.DT_FP8E5M2"),
        ("simt.cast(a_fp32, U8)", "cannot convert f32 to ui8"),
        ("simt.cast(1.0, pl.DT_INT16)", "cannot convert f32 to i16"),
        ("simt.cast(a_uint16, F32)", "cannot convert ui16 to f32"),
        ("simt.cast(a_int8, F16, mode=Mode.CAST_TRUNC)", "cannot convert i8 to f16"),
        ("simt.cast(a_fp16, I32)", "with the mode CAST_NONE; use CAST_RINT"),
        ("simt.cast(1, F16)", "i64 to f16 with the mode CAST_NONE"),
        ("simt.cast(a_fp16, pl.DT_INT16, mode=Mode.CAST_ROUND)", "with the mode CAST_ROUND"),
        ("simt.cast(a_fp32, F32, mode=Mode.CAST_RINT)", "use CAST_NONE"),
        ("simt.cast(a_int32, U32, mode=Mode.CAST_RINT)", "cannot convert integers"),
        ("simt.cast(a_fp32, I32, Mode.CAST_RINT)", "too many"),
        ("simt.cast(a_fp32, I32, mode=1)", "needs a member of pl.RoundMode"),
        ("simt.cast(a_fp32, 'int32')", "'dtype'|str"),
        ("simt.cast(1 << 64, U32)", "out of range"),
        ("simt.bitcast(1, U32)", "but got two integers"),
        ("simt.bitcast(1 << 32, F32)", "out of range"),
        ("simt.bitcast(a_uint8, pl.DT_FP8E5M2)", "cannot give pl.DT_FP8E5M2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(CompileError, match=message) as caught:
        translate(f"x = {call}")
    assert line_of(caught.value) == f"x = {call}"
