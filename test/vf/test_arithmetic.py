import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelWarning
from reference.formats import numpy_dtype
from reference.vf import arithmetic
from support.cpus import compiled_with
from support.data import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    U8,
    assert_same_bits,
    assert_same_values,
    generators,
)
from support.kernels import load
from support.lanewise_tables import CPUS, F16_F32, SETTINGS, X16_UP, Batch, assert_lanes, evaluate
from support.vector_programs import program

SIGNED = [pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, pl.DT_INT64, *F16_F32]
BATCH = Batch(
    arithmetic,
    {
        **{f"{op}(x, y, mask)": NUMBERS for op in ("add", "sub", "max", "min")},
        **{f"{op}(x, y, mask, old)": NUMBERS for op in ("add", "max", "min")},
        **{f"{op}(x, s, mask)": NUMBERS for op in ("adds", "subs", "maxs", "mins")},
        "mul(x, y, mask)": [*X16_UP, *FLOATS],
        "muls(x, s, mask)": [*INTEGERS, *F16_F32],
        "abs(x, mask)": SIGNED,
        "neg(x, mask)": SIGNED,
        "relu(x, mask)": SIGNED[2:],
        "leaky_relu(x, s, mask)": F16_F32,
        "prelu(x, y, mask)": F16_F32,
    },
)
INF, NAN = np.inf, np.nan


@BATCH.parametrize
@pytest.mark.parametrize("setting", SETTINGS)
@given(rng=generators)
def test_against_the_model(call, dtype, setting, rng):
    keeps_nan_bits = call.startswith(("abs", "neg"))
    BATCH.check(
        call, dtype, setting, rng, assert_same_bits if keeps_nan_bits else assert_same_values
    )


@pytest.mark.parametrize("call", BATCH.calls)
def test_other_dtypes_are_refused(call):
    BATCH.check_other_dtypes_are_refused(call)


@pytest.mark.parametrize(
    ("call", "dtype", "x", "y", "expected"),
    [
        ("max(x, y, mask)", pl.DT_FP32, [-0.0, 0, NAN, 1], [0, -0.0, 1, NAN], [0, 0, NAN, NAN]),
        ("min(x, y, mask)", pl.DT_FP16, [-0.0, 0, NAN], [0, -0.0, 1], [-0.0, -0.0, NAN]),
        ("relu(x, mask)", pl.DT_FP32, [-0.0, NAN, -1, 2], [], [0, NAN, 0, 2]),
        ("abs(x, mask)", pl.DT_INT8, [-128, -3], [], [-128, 3]),
        ("neg(x, mask)", pl.DT_INT8, [-128, -3], [], [-128, 3]),
        ("adds(x, 1e6, mask)", pl.DT_FP16, [1], [], [INF]),
        ("muls(src0=x, scaler=3, mask=mask)", pl.DT_FP32, [2], [], [6]),
        ("leaky_relu(x, alpha=0.5, preg=mask)", pl.DT_FP32, [-2, 2], [], [-1, 2]),
        ("subs(x, 2, mask, pl.MergeMode.ZEROING)", U8, [1], [], [255]),
        # Fused, this would keep the product's last bit, 2**-24.
        ("add(vf.mul(x, x, mask), y, mask)", pl.DT_FP32, [1 + 2**-12], [-1 - 2**-11], [0]),
    ],
)
def test_examples(call, dtype, x, y, expected):
    assert_lanes(evaluate(call, dtype, x, y), expected)


@pytest.mark.parametrize(
    ("dtype", "x", "y", "expected"),
    [
        (pl.DT_INT8, [100, -100], [100, -100], [127, -128]),
        (pl.DT_FP16, [6e4, -INF, NAN], [6e4, 1, 1], [65504, -65504, 0]),
        (pl.DT_BF16, [INF, NAN], [1, 1], [INF, NAN]),
    ],
)
def test_saturation(dtype, x, y, expected):
    assert_lanes(evaluate("add(x, y, mask)", dtype, x, y, setting="saturating"), expected)


def test_tile_ops_ignore_ctrl():
    kernel = load("""
        @pl.jit
        def kernel(x: pl.Tensor[[1, 64], pl.DT_INT32]):
            pl.set_saturation_flag(pl.SaturationFlagMode.INT, True)
            tile = pl.make_tile(pl.TileType([1, 64], pl.DT_INT32), addr=0)
            pl.load(tile, x, [0, 0])
            pl.add(tile, tile, tile)
            pl.store(x, tile, [0, 0])
    """).kernel
    kernel(x := np.full((1, 64), 2**31 - 1, np.int32))
    assert (x == -2).all()


def test_a_coarser_mask_warns_and_skips_lanes():
    with pytest.warns(KernelWarning, match="its mask is b32"):
        result = evaluate("neg(x, vf.create_mask())", pl.DT_INT16, [1, 2, 3, 4])
    assert_lanes(result, [-1, 0, -3, 0])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_BF16], ids=str)
def test_every_16_bit_float_as_an_addend(dtype, cpu):
    body = """
        for i in pl.range(0, 32768, 128):
            x = vf.add(vf.load_align(a, i), vf.load_align(b, i), everything)
            vf.store_align(a, x, everything, i)
    """
    run, rng = program(body, tile_bytes=65536, a=dtype, b=dtype), np.random.default_rng(0)
    launch = compiled_with(run.kernel, cpu=cpu)
    for codes in np.arange(65536, dtype=np.uint16).reshape(2, -1):
        nearby = codes + rng.integers(-3000, 3000, codes.size).astype(np.uint16)
        for other in (codes & 0x8000, codes, nearby, nearby ^ 0x8000, rng.permutation(codes)):
            a, b = codes.view(numpy_dtype(dtype)), other.view(numpy_dtype(dtype))
            assert_same_values(run(a=a, b=b, launch=launch).a, arithmetic.sum_of(a, b))


@pytest.mark.parametrize(
    ("statement", "dtype", "message"),
    [
        ("y = vf.abs(x, everything)", pl.DT_UINT16, "does not take ui16"),
        ("y = vf.abs(x, everything)", pl.DT_BF16, "does not take bf16"),
        ("y = vf.add(x, x, everything)", pl.DT_FP8E4M3FN, "does not take f8E4M3FN"),
        ("y = vf.add(x, 1.0, everything)", pl.DT_FP32, "needs a data register for 'src1'"),
        ("x = vf.abs(x, everything, mode=pl.MergeMode.MERGING)", pl.DT_FP32, "support MERGING"),
        ("y = vf.add(x, x, everything, mode=pl.MergeMode.MERGING)", U8, "'y' has no value yet"),
        ("y = vf.add(x, x, everything, mode=pl.BinType.BIN0)", U8, "member of pl.MergeMode"),
        ("x = vf.sub(x, x, everything, mode=pl.MergeMode.MERGING)", U8, "support MERGING"),
        ("x = vf.maxs(x, 1, everything, mode=pl.MergeMode.MERGING)", U8, "support MERGING"),
        ("y = vf.adds(x, x, everything)", U8, "needs a scalar for 'scalar'"),
        ("y = vf.adds(x, -1, everything)", pl.DT_UINT32, "-1 is out of range"),
        ("y = vf.muls(x, 0.5, everything)", pl.DT_INT32, "not a whole number"),
        ("y = vf.prelu(x, 0.5, everything)", pl.DT_FP32, "needs a data register for 'slope'"),
        ("y = vf.max(x, vf.bit_cast(x, dtype=pl.DT_INT8), everything)", U8, "of one dtype"),
        ("y = vf.neg(x, x)", pl.DT_INT8, "needs a mask for 'preg'"),
        ("vf.add(x, x, everything)", U8, "must be assigned"),
    ],
)
def test_refusals(statement, dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(a)\n{statement}", a=dtype)()
