"""SIMT's scalar functions."""

import ctypes
import ctypes.util
import inspect
import math
import re
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.dialects import simt
from pypto_mlir.errors import CompileError
from reference.formats import bits, numpy_dtype
from reference.simt import convert
from reference.simt import math as model
from support.cpus import needs_x86
from support.data import FLOATS, INTEGERS, NUMBERS, assert_same_bits, assert_same_values
from support.kernels import line_of
from support.paths import ROOT
from support.simt_tables import ROWS, Case, edge_table, evaluate, table_kernel, translate

F16, BF16, F32 = FLOATS
I32, U32, I64, U64 = INTEGERS[4:]
HALVES, BOOL = FLOATS[:2], pl.DT_BOOL
ONE, TWO, THREE = "value", "lhs rhs", "lhs rhs addend"

SIGNATURES = {
    name: (keywords.split(), dtypes, result)
    for names, keywords, dtypes, result in [
        ("sqrt rsqrt exp exp2 exp10 log log2 log10 sin cos tanh", ONE, FLOATS, None),
        ("floor ceil trunc rint round", ONE, FLOATS, None),
        ("fma", THREE, FLOATS, None),
        ("abs", ONE, [*FLOATS, I32, I64], None),
        ("min max", TWO, NUMBERS, None),
        ("isnan isinf", ONE, FLOATS, BOOL),
        ("isfinite", ONE, [F16, F32], BOOL),
        ("rcp", ONE, HALVES, None),
        ("min_nan max_nan", TWO, HALVES, None),
        ("fma_relu", THREE, HALVES, None),
        ("equ ltu leu gtu geu", TWO, HALVES, BOOL),
        ("log1p expm1 cbrt rcbrt tan asin acos atan sinh cosh asinh acosh atanh", ONE, [F32], None),
        ("sinpi cospi tanpi erf erfc erfcx normcdf erfinv erfcinv normcdfinv", ONE, [F32], None),
        ("tgamma lgamma j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1 logb saturate", ONE, [F32], None),
        ("pow hypot rhypot fmod remainder fdim", TWO, [F32], None),
        ("atan2", "y x", [F32], None),
        ("norm3d rnorm3d", "x y z", [F32], None),
        ("norm4d rnorm4d", "x y z w", [F32], None),
        ("jn yn", "order value", [F32], None),
        ("copysign", "magnitude sign", [F32], None),
        ("nextafter", "value direction", [F32], None),
        ("ldexp scalbn", "value exponent", [F32], None),
        ("ilogb signbit", ONE, [F32], I32),
        ("popcount", ONE, [U32, U64], I32),
        ("clz ffs", ONE, [I32, I64], I32),
        ("brev", ONE, [U32, U64], None),
        ("mul_hi", TWO, [I32, U32, I64, U64], None),
        ("mul24 hadd rhadd", TWO, [I32, U32], None),
        ("mul_i32_to_i64", TWO, [I32, U32], {I32: I64, U32: U64}),
        ("sad", THREE, [I32, U32], U32),
        ("byte_perm", "lhs rhs selector", [U32], None),
    ]
    for name in names.split()
}
ORDERS = np.random.default_rng(0).choice([-1, 0, 1, 2, 5, 12], 768).astype(np.int32)
"""The last row of the table of INT32, which no other function reads."""


def operands_of(name, dtype, exponent=I32):
    """The row and the dtype of each operand, by keyword."""
    operands = {keyword: (row, dtype) for row, keyword in enumerate(SIGNATURES[name][0])}
    if "order" in operands:
        return {"order": (3, I32), "value": (0, dtype)}
    if "exponent" in operands:
        operands["exponent"] = 1, exponent
    return operands | ({"addend": (2, U32)} if name == "sad" else {})


def case_of(name, dtype, operands):
    result = SIGNATURES[name][2] or dtype
    arguments = ", ".join(f"{key}={ROWS[row]}_{type_}" for key, (row, type_) in operands.items())
    result = result.get(dtype) if isinstance(result, dict) else result
    return Case(f"simt.{name}({arguments})", result)


CALLS = {
    case_of(name, dtype, operands): (name, dtype, operands)
    for name, (_, dtypes, _) in SIGNATURES.items()
    for dtype in dtypes
    for exponent in ([I32, I64] if name == "scalbn" else [I32])
    for operands in [operands_of(name, dtype, exponent)]
}
TO_INT64 = {Case(f"simt.{name}(a_fp32, dtype=I64)", I64): name for name in ("rint", "round")}


@cache
def tables():
    return {dtype: edge_table(dtype) for dtype in NUMBERS} | {
        I32: np.stack([*edge_table(I32)[:3], ORDERS])
    }


@cache
def results(cpu, uniform=False):
    return evaluate([*CALLS, *TO_INT64], tables(), uniform=uniform, cpu=cpu)


@cache
def expected(case):
    name, dtype, operands = CALLS[case]
    arrays = [tables()[type_][row] for row, type_ in operands.values()]
    if name in model.APPROXIMATE:
        return model.approximate(name, *arrays)
    return model.exact(name, dtype, case.result, *arrays)


@cache
def documented_errors():
    """The manual's figures, by function and dtype."""
    rows = re.findall(r"^\| `(\w+)` \|(.*)\|$", (ROOT / "docs/simt-math.md").read_text(), re.M)
    return {
        (name, dtype): float(cell)
        for name, cells in rows
        for dtype, cell in zip((F32, F32, F16, BF16), cells.split("|"), strict=True)
        if cell.strip()
    }


def test_the_cases_cover_every_function():
    assert SIGNATURES.keys() == simt.SIGNATURES.keys() == {*model.APPROXIMATE, *model.EXACT}
    for name, (keywords, dtypes, _) in SIGNATURES.items():
        assert set(simt.SIGNATURES[name].dtypes) == set(dtypes), name
        parameters = inspect.signature(getattr(pl.simt, name)).parameters
        assert [keyword for keyword in parameters if keyword != "dtype"] == keywords


@pytest.mark.parametrize("cpu", ["host", "x86-64-v3", "x86-64"])
def test_every_function_on_every_dtype(cpu):
    for case, (name, dtype, _) in CALLS.items():
        print(case.call)
        actual = results(cpu)[case]
        if name in model.APPROXIMATE:
            errors = model.errors_in_ulp(actual, expected(case), dtype)
            assert errors.max() <= documented_errors()[name, dtype] + 0.01, errors.argmax()
        else:
            assert_same_values(actual, expected(case))
    for case, name in TO_INT64.items():
        whole = [
            convert.to_integer(x, I64, name.upper()) for x in model.numbers_of(tables()[F32][0])
        ]
        assert results(cpu)[case].tolist() == whole


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
def test_uniform_operands_give_the_same_bits(cpu):
    uniform = results(cpu, uniform=True)
    assert [
        case for case, row in results(cpu).items() if any(bits(row) != bits(uniform[case]))
    ] == []


def test_a_computed_nan_is_the_canonical_one():
    for case, (name, dtype, _) in CALLS.items():
        if case.result.is_float() and name not in ("abs", "copysign"):
            found = bits(results("host")[case])[np.isnan(expected(case).astype(float))]
            assert set(found) <= set(bits(np.array([math.nan], numpy_dtype(dtype)))), case


def test_abs_and_copysign_keep_a_nan_s_payload():
    for dtype in FLOATS:
        actual = results("host")[Case(f"simt.abs(value=a_{dtype})", dtype)]
        assert_same_bits(actual, bits(tables()[dtype][0]) << 1 >> 1)
    a, b = bits(tables()[F32][:2])
    actual = results("host")[Case("simt.copysign(magnitude=a_fp32, sign=b_fp32)", F32)]
    assert_same_bits(actual, a << 1 >> 1 | b >> 31 << 31)


def test_results_have_their_dtypes():
    """A builtin converts no operand, so only one of the same dtype can join the result."""
    numeric = [case for case in [*CALLS, *TO_INT64] if case.result is not BOOL]
    translate("\n".join(f"x = simt.min({case.call}, d_{case.result})" for case in numeric))


WORKED = {
    Case("simt.max(simt.cast(-3, I32), 0)", I32): 0,
    Case("simt.min(2, 2.5)", F32): 2,
    Case("simt.abs(-(1 << 40))", I64): 2**40,
    Case("simt.sqrt(16)", F32): 4,
    Case("simt.exp(0.0)", F32): 1,
    Case("simt.exp2(-149.0)", F32): 2**-149,
    Case("simt.log2(1024.0)", F32): 10,
    Case("simt.pow(-3, 3)", F32): -27,
    Case("simt.cbrt(-27.0)", F32): -3,
    Case("simt.norm4d(1, 2, 2, 4)", F32): 5,
    Case("simt.erf(4.0)", F32): 1,
    Case("simt.tanh(-20.0)", F32): -1,
    Case("simt.tanpi(0.5)", F32): math.inf,
    Case("simt.tanpi(1.5)", F32): -math.inf,
    Case("simt.ldexp(exponent=4, value=3)", F32): 48,
    Case("simt.scalbn(1.0, 1 << 40)", F32): math.inf,
    Case("simt.jn(0, 0.0)", F32): 1,
    Case("simt.rint(2.5, dtype=F32)", F32): 2,
    Case("simt.round(2.5, dtype=None)", F32): 3,
    Case("simt.fma(simt.cast(3.0, F16), 2, 0.5)", F16): 6.5,
    Case("simt.sad(simt.cast(-(1 << 31), I32), (1 << 31) - 1, 3)", U32): 2,
    Case("simt.byte_perm(0x33221100, 0x77665544, 0xC705)", U32): 0x44770055,
}


def test_constants_take_the_dtype_of_their_place():
    table = {F32: edge_table(F32)}
    found = evaluate(WORKED, table, uniform=True)
    assert {case: model.numbers_of(row)[0] for case, row in found.items()} == WORKED


@pytest.mark.parametrize("cpu", ["host", "x86-64"])
def test_constant_operands_give_the_same_bits(cpu):
    table = {F32: np.tile(np.linspace(0.3, 2.9, 8, dtype=np.float32), (4, 4))}
    names, values = ("exp", "exp10", "log", "tanh", "erf", "expm1"), table[F32][0, :8].tolist()
    calls = {name: [Case(f"simt.{name}({x})", F32) for x in ("a_fp32", *values)] for name in names}
    cases = [case for row in calls.values() for case in row]
    found = evaluate(cases, table, uniform=False, cpu=cpu)
    for varying, *constants in calls.values():
        assert [found[case][0] for case in constants] == found[varying][:8].tolist()


@pl.vector_function(mode="simt", max_threads=32)
def call_the_library(x):
    i = pl.simt.lane_id()
    x[0, i], x[1, i] = pl.simt.sin(x[0, i]), pl.simt.lgamma(x[1, i])
    x[2, i], x[3, i] = pl.simt.jn(3, x[2, i]), pl.simt.fmod(x[3, i], 0.75)


@pl.jit
def library_kernel(x: pl.Tensor[[4, 32], F32]):
    with pl.section_vector():
        call_the_library[32](x)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_object_links_to_the_library(tmp_path):
    module = pypto_mlir.translate(library_kernel)
    (tmp_path / "k.o").write_bytes(pypto_mlir.to_object(module, symbol="k"))
    subprocess.run(["cc", "-shared", "k.o", "-lm", "-lpthread", "-ok.so"], cwd=tmp_path, check=True)
    x = np.tile(np.geomspace(0.5, 1e9, 32, dtype=np.float32), (4, 1))
    library_kernel(in_python := x.copy())
    assert ctypes.CDLL(tmp_path / "k.so").k(ctypes.c_int64(1), ctypes.c_void_p(x.ctypes.data)) == 0
    assert_same_bits(x, in_python)


@needs_x86
def test_the_common_functions_call_no_library_on_the_oldest_cpu():
    def called(*names):
        calls = [case for case, call in CALLS.items() if call[0] in names and call[1] is F32]
        module = pypto_mlir.translate(table_kernel(calls, tables(), uniform=False))
        text = pypto_mlir.to_assembly(module, pypto_mlir.Pipeline.host(cpu="x86-64"))
        return set(re.findall(r"call\w*\s+(?!\"?pypto)(\w+)", text))

    common = "exp exp2 exp10 expm1 log log1p rsqrt tanh erf normcdf pow floor round fma max"
    assert called(*common.split(), "atan") - called("abs") == {"atan"}


def test_bessel_functions_of_high_order():
    """The C library is the model. It takes a step for each order, and so seconds for the last."""
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    orders = np.array([32768, 32769, 40002, 100_003]).repeat(16)
    widths = [-45, -39, -20, -8, -2, 0, 1, 10, 39, 41, 300, 1e5, 1e20]
    x = orders + np.tile([*widths, 0, 0, 0], 4) * np.cbrt(orders)
    x[13::16], x[14::16], x[15::16] = 0, 1, -x[15::16]
    highest = 2**31 - 1
    orders, x = np.append(orders, [highest] * 32), np.append(x, [1, 2**31, *np.logspace(0, 38, 30)])
    table = {I32: np.tile(orders.astype(np.int32), (4, 1)), F32: np.tile(np.float32(x), (4, 1))}
    cases = [Case(f"simt.{name}(a_int32, a_fp32)", F32) for name in ("jn", "yn")]
    j, y = evaluate(cases, table, uniform=False).values()
    for actual, function in ((j, library.jn), (y, library.yn)):
        function.restype, function.argtypes = ctypes.c_double, [ctypes.c_int, ctypes.c_double]
        exact = np.array(list(map(function, orders[:64].tolist(), table[F32][0, :64].tolist())))
        assert model.errors_in_ulp(actual[:64], exact, F32).max() < 1
    assert (j[64], y[64]) == (0, -math.inf)
    # Where the argument is the order, the functions tend to these multiples of its power -1/3.
    np.testing.assert_allclose([j[65], y[65]] * np.cbrt([highest]), [0.44731, -0.77476], rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("simt.exp(a_int32)", "needs pl.DT_FP16, pl.DT_BF16 or pl.DT_FP32 for 'value'"),
        ("simt.erf(a_fp16)", "needs pl.DT_FP32 for 'value'"),
        ("simt.rcp(a_fp32)", "needs pl.DT_FP16 or pl.DT_BF16"),
        ("simt.rcp(2.0)", "counts as pl.DT_FP32"),
        ("simt.isfinite(a_bf16)", "needs pl.DT_FP16 or pl.DT_FP32"),
        ("simt.abs(a_uint32)", "needs pl.DT_INT32"),
        ("simt.max(a_bool, b_bool)", "for 'lhs'"),
        ("simt.max(a_int32, b_uint32)", "one dtype for 'lhs' and 'rhs'"),
        ("simt.fma(a_fp16, b_fp16, c_fp32)", "one dtype for 'lhs' and 'addend'"),
        ("simt.min(a_uint8, 256)", "out of range"),
        ("simt.min(a_int32, 1.0)", "got the float"),
        ("simt.popcount(a_int32)", "needs pl.DT_UINT32 or pl.DT_UINT64"),
        ("simt.clz(a_uint32)", "needs pl.DT_INT32 or pl.DT_INT64"),
        ("simt.sad(a_int32, b_int32, c_int32)", "needs pl.DT_UINT32 for 'addend'"),
        ("simt.jn(a_uint32, b_fp32)", "needs pl.DT_INT32 for 'order'"),
        ("simt.ldexp(a_fp32, b_int64)", "needs pl.DT_INT32 for 'exponent'"),
        ("simt.scalbn(a_fp32, 2.0)", "for 'exponent'"),
        ("simt.rint(a_fp16, dtype=I64)", "cannot give pl.DT_INT64 for pl.DT_FP16"),
        ("simt.round(a_fp32, dtype=I32)", "cannot give pl.DT_INT32 for pl.DT_FP32"),
        ("simt.floor(a_fp32, dtype=I64)", "unknown keyword 'dtype'"),
        ("simt.pow(a_fp32)", "missing the required argument 'rhs'"),
        ("simt.sqrt(a_fp32, b_fp32)", "too many"),
        ("simt.sqrt((a_fp32, b_fp32))", "needs a scalar"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(CompileError, match=message) as caught:
        translate(f"x = {call}")
    assert line_of(caught.value) == f"x = {call}"
