"""Arithmetic gives one NaN, and ops that only move or flip bits keep all the others."""

import itertools

import numpy as np
import pytest

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.cpus import compiled_with
from support.data import assert_same_bits
from support.kernels import load
from support.vector_programs import program

CANONICAL = {pl.DT_FP16: 0x7E00, pl.DT_BF16: 0x7FC0, pl.DT_FP32: 0x7FC0_0000}


def operands(dtype):
    """Every pair of a quiet, a negative and a signalling NaN, both infinities, both zeros and 2."""
    sign, quiet = 1 << (dtype.width - 1), CANONICAL[dtype]
    infinity = quiet & (quiet - 1)
    values = [quiet | 5, sign | quiet, infinity | 3, infinity, sign | infinity, 0, sign, sign >> 1]
    pairs = np.array(list(itertools.product(values, values)), f"u{dtype.size}")
    return [side.copy().view(numpy_dtype(dtype)) for side in pairs.T]


def computed(result, dtype):
    bits = np.where(result != result, CANONICAL[dtype], result.view(f"u{dtype.size}"))
    return bits.astype(f"u{dtype.size}").view(result.dtype)


def negated(values):
    bits = values.view(f"u{values.itemsize}")
    return (bits ^ bits.dtype.type(1 << (8 * values.itemsize - 1))).view(values.dtype)


CHAINS = {
    "pl.neg(t, a); pl.sub(c, t, t)": lambda a, b, fix: fix(a - a),
    "pl.neg(t, a); pl.add(c, b, t)": lambda a, b, fix: fix(b - a),
    "pl.mul(t, a, b); pl.neg(c, t)": lambda a, b, fix: negated(fix(a * b)),
    "pl.mul(t, a, 1.0); pl.mul(c, t, -1.0)": lambda a, b, fix: fix(negated(a)),
    "pl.neg(t, a); pl.sqrt(c, t)": lambda a, b, fix: fix(np.sqrt(-a)),
    "pl.neg(t, a); pl.rsqrt(c, t)": lambda a, b, fix: fix(1 / np.sqrt(-a)),
    "pl.neg(t, a); pl.neg(c, t)": lambda a, b, fix: a,
}


@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_FP32])
@pytest.mark.parametrize("chain", CHAINS)
def test_tile_ops_fused_or_not(chain, dtype):
    source = f"""
    Matrix = pl.Tensor[[pl.DYNAMIC, 64], dtype]
    @pl.jit
    def kernel(x: Matrix, y: Matrix, z: Matrix):
        a, b, t, c = [pl.make_tile(pl.TileType([8, 64], dtype), addr=2048 * k) for k in range(4)]
        for row in pl.range(0, x.shape[0], 8):
            pl.load(a, x, [row, 0])
            pl.load(b, y, [row, 0])
            {chain}
            pl.store(z, c, [row, 0])
    """
    kernel = load(source, dtype=dtype).kernel
    x, y = (np.tile(side, (8, 1)) for side in operands(dtype))
    with np.errstate(all="ignore"):
        expected = CHAINS[chain](x, y, lambda result: computed(result, dtype))
    for optimize in (True, False):
        compiled_with(kernel, optimize=optimize)(x, y, z := np.zeros_like(x))
        assert_same_bits(z, expected)


@pytest.mark.parametrize("dtype", CANONICAL)
def test_registers_wherever_their_bits_are_seen(dtype):
    body = """
    mask = vf.create_mask(dtype=a.dtype)
    x, y = vf.load_align(a), vf.load_align(b)
    vf.store_align(product, vf.select(vf.mul(x, y, mask), x, mask), mask)
    total = x
    for _ in pl.range(n):
        total = vf.add(total, y, mask)
    vf.store_align(carried, total, mask)
    """
    run = program(body, a=dtype, b=dtype, product=dtype, carried=dtype)
    a, b = operands(dtype)
    with np.errstate(all="ignore"):
        assert_same_bits(run(a=a, b=b).product[:64], computed(a * b, dtype))
        assert_same_bits(run(a=a, b=b, n=2).carried[:64], computed(a + b + b, dtype))
    assert_same_bits(run(a=a, b=b, n=0).carried[:64], a)


UNARY = ("sqrt", "exp", "ln", "log2", "log10")


@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_FP32])
def test_functions_under_a_full_mask(dtype):
    body = "\n".join(
        f"vf.store_align({name}, vf.{name}(vf.load_align(a), everything), everything)"
        for name in UNARY
    )
    a = operands(dtype)[1]
    results = program(body, a=dtype, **dict.fromkeys(UNARY, dtype))(a=a)
    for name in UNARY:
        is_nan = np.isnan(a) | ((a < 0) & (name != "exp"))
        found = getattr(results, name)[:64][is_nan]
        assert set(found.view(f"u{dtype.size}")) == {CANONICAL[dtype]}, name


@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"cpu": "x86-64"}])
def test_a_round_trip_through_fp32_only_makes_a_nan_quiet(options):
    Halves = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP16]

    @pl.jit
    def kernel(x: Halves, y: Halves):
        a, c = [pl.make_tile(pl.TileType([8, 64], pl.DT_FP16), addr=at) for at in (0, 1024)]
        wide = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32), addr=2048)
        for row in pl.range(0, x.shape[0], 8):
            pl.load(a, x, [row, 0])
            pl.cast(wide, a)
            pl.cast(c, wide, mode=pl.RoundMode.CAST_RINT)
            pl.store(y, c, [row, 0])

    x = np.tile(operands(pl.DT_FP16)[0], (8, 1))
    quieted = (x.view(np.uint16) | np.isnan(x) * np.uint16(0x200)).view(np.float16)
    compiled_with(kernel, **options)(x, y := np.zeros_like(x))
    assert_same_bits(y, quieted)


def test_scalars_and_sums():
    Row = pl.Tensor[[1, 64], pl.DT_FP32]

    @pl.jit
    def kernel(x: Row, y: Row):
        a, spare = [pl.make_tile(pl.TileType([1, 64], pl.DT_FP32), addr=at) for at in (0, 256)]
        pl.load(a, x, [0, 0])
        pl.sum(spare, a, spare, dim=1)
        y[0, 0] = x[0, 0] - x[0, 0]
        y[0, 1] = spare[0, 1]
        y[0, 2] = x[0, 1]

    x, y = np.zeros((2, 1, 64), np.float32)
    x[0, :2] = np.inf, -np.float32(np.nan)
    kernel(x, y)
    assert y.view(np.uint32)[0, :3].tolist() == [0x7FC0_0000, 0x7FC0_0000, 0xFFC0_0000]
