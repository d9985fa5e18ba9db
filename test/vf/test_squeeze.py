from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.vf import squeeze as model
from reference.vf.mask import active
from support.cpus import AVX512, GFNI, compiled_with
from support.data import INTEGERS, U8, assert_same_bits, generators, random_lanes, random_mask
from support.kernels import load
from support.vector_programs import MASK, program

CHAIN = f"""{MASK}u = vf.unalign_reg_for_store()
x = vf.squeeze(vf.load_align(a), mask)
vf.store_align(kept, x, everything)
y = vf.squeeze(x, everything, gather_mode=pl.SqueezeMode.NO_STORE_REG)
vf.squeeze_store_unalign(out, y, u)
vf.store_unalign(out, vf.squeeze(vf.load_align(a), everything), u, post_update=True)
vf.squeeze_store_unalign_post(out, u)"""


def check_chain(dtype, rng, launch=None):
    a, mask, old = random_lanes(rng, dtype), random_mask(rng), random_lanes(rng, U8, 512)
    result = chain(dtype)(a=a, m=mask, out=old, launch=launch)
    kept = model.squeeze(a, mask)
    assert_same_bits(result.kept[: len(a)], kept)
    ar = model.squeeze_store_unalign(old, kept, active(mask, a).sum() * dtype.size, 0)
    model.squeeze_store_unalign(old, a, 256, ar)
    assert_same_bits(result.out, old)


def chain(dtype):
    return program(CHAIN, 512, a=dtype, m=U8, kept=dtype, out=pl.DT_UINT16)


@cache
def chain_for(cpu, dtype):
    return compiled_with(chain(dtype).kernel, cpu=cpu)


@pytest.mark.parametrize("dtype", [*INTEGERS[:6], pl.DT_FP16, pl.DT_FP32], ids=str)
@given(rng=generators)
def test_squeezed_lanes_are_appended(dtype, rng):
    check_chain(dtype, rng)


@pytest.mark.parametrize("cpu", ["x86-64", AVX512, GFNI])
@pytest.mark.parametrize("dtype", [U8, pl.DT_FP16, pl.DT_FP32], ids=str)
@given(rng=generators)
def test_cpus_agree_whichever_lanes_they_can_compress(dtype, cpu, rng):
    check_chain(dtype, rng, chain_for(cpu, dtype))


APPEND = f"""{MASK}u = vf.unalign_reg_for_store()
for i in pl.range(2):
    vf.squeeze_store_unalign(out + n, vf.squeeze(vf.load_align(a), mask), u)
vf.squeeze_store_unalign_post(out, u)"""


@cache
def appender(dtype, cpu):
    run = program(APPEND, 1024, out=dtype, a=dtype, m=U8)
    return partial(run, launch=compiled_with(run.kernel, cpu=cpu))


@pytest.mark.parametrize("cpu", ["host", "x86-64", GFNI])
@pytest.mark.parametrize("dtype", [U8, pl.DT_FP16, pl.DT_FP32], ids=str)
@given(rng=generators)
def test_a_squeeze_that_is_only_stored_writes_only_its_lanes(dtype, cpu, rng):
    a, mask, n = random_lanes(rng, dtype), random_mask(rng), int(rng.integers(99))
    out = random_lanes(rng, dtype, 1024 // dtype.size)
    result = appender(dtype, cpu)(a=a, m=mask, out=out, n=n)
    kept = np.tile(a[active(mask, a)], 2)
    out[n : n + kept.size] = kept
    assert_same_bits(result.out, out)


def test_squeezed_lanes_may_end_where_vec_memory_does():
    run, mask, end = appender(U8, "host"), np.arange(256) % 100 == 0, 256 * 1024
    run(m=mask, n=end - 6)
    run(n=2**40)
    for offset in (end - 5, -1):
        with pytest.raises(KernelError, match="misaligned or outside on-chip memory"):
            run(m=mask, n=offset)


def test_a_store_takes_the_count_of_the_latest_squeeze():
    body = """
        u, x = vf.unalign_reg_for_store(), vf.squeeze(vf.load_align(a), vf.update_mask(1))
        y = vf.squeeze(vf.full(9), vf.update_mask(3))
        vf.squeeze_store_unalign(a, x, u)
        vf.squeeze_store_unalign_post(a, u)
    """
    assert program(body, a=pl.DT_INT32)(a=np.int32([5, 6, 7, 8])).a[:4].tolist() == [5, 0, 0, 8]


def test_dtype_reinterprets_the_source():
    body = MASK + "vf.store(a, vf.squeeze(vf.load_align(a), mask, dtype=pl.DT_UINT32))"
    mask = np.isin(np.arange(256), [4, 12])
    out = program(body, a=pl.DT_INT32, m=U8)(a=np.int32([10, 11, 12, 13]), m=mask).a
    assert out[:4].tolist() == [11, 13, 0, 0]


def test_ar_and_the_pending_count_outlive_a_vector_function():
    kernel = load("""
        @pl.vector_function
        def keep(count):
            x = vf.squeeze(vf.full(0), vf.update_mask(9))
            x = vf.squeeze(vf.full(0), vf.update_mask(count))

        @pl.vector_function
        def append(tile, value):
            u = vf.unalign_reg_for_store()
            vf.squeeze_store_unalign(tile, vf.full(value, dtype=pl.DT_UINT32), u)
            vf.store_unalign_post(tile, u)

        @pl.jit
        def kernel(out: pl.Tensor[[1, 8], pl.DT_UINT32]):
            tile = pl.make_tile(pl.TileType([1, 8], pl.DT_UINT32), addr=0)
            pl.load(tile, out, [0, 0])
            for i in pl.range(3):
                keep([3, 0, 2][i])
                append(tile, i + 1)
            keep(1)
            append(tile, pl.get_spr())
            pl.store(out, tile, [0, 0])
    """).kernel
    kernel(out := np.zeros((1, 8), np.uint32))
    assert out[0].tolist() == [1, 1, 1, 3, 3, 20, 0, 0]


def test_a_store_needs_a_pending_count_and_room():
    body = """
        u, x = vf.unalign_reg_for_store(), vf.squeeze(vf.full(1), vf.update_mask(2))
        for i in pl.range(pl.astype(f, pl.DT_INT64)):
            vf.squeeze_store_unalign(a + n, x, u)
        vf.squeeze_store_unalign_post(a, u)
    """
    run, end = program(body, a=U8), 256 * 1024
    run(n=end - 8, f=1.0)
    with pytest.raises(KernelError, match="nothing pending"):
        run(f=2.0)
    for offset in (end - 4, 1, -4, 2**63 - 4):
        with pytest.raises(KernelError, match="misaligned or outside on-chip memory"):
            run(n=offset, f=1.0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x, everything, dtype=pl.DT_BF16", "does not take bf16"),
        ("x, everything, dtype=pl.DT_INT64", "does not take i64"),
        ("x, everything, mode=pl.SqueezeMode.STORE_REG", "unknown keyword 'mode'"),
        ("everything, everything", "needs a data register"),
    ],
)
def test_illegal_squeezes_are_refused(arguments, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.full(1)\ny = vf.squeeze({arguments})", a=U8)()


def test_only_clear_spr_restarts_the_chain_and_get_spr_counts_its_bytes():
    kernel = load("""
        @pl.vector_function
        def clear():
            vf.clear_spr()

        @pl.vector_function
        def append(tile, value, count):
            u = vf.unalign_reg_for_store()
            x = vf.full(value, dtype=pl.DT_UINT16)
            x = vf.squeeze(x, vf.update_mask(count, pl.DT_UINT16))
            vf.squeeze_store_unalign(tile, x, u)
            vf.squeeze_store_unalign_post(tile, u)

        @pl.jit
        def kernel(out: pl.Tensor[[1, 16], pl.DT_UINT16], ar: pl.Tensor[[1, 4], pl.DT_INT64]):
            tile = pl.make_tile(pl.TileType([1, 16], pl.DT_UINT16), addr=0)
            pl.load(tile, out, [0, 0])
            for i in pl.range(4):
                if i % 3 == 0:
                    clear()
                append(tile, i + 1, [3, 0, 2, 1][i])
                ar[0, i] = pl.get_spr()
            pl.store(out, tile, [0, 0])
    """).kernel
    kernel(out := np.zeros((1, 16), np.uint16), ar := np.zeros((1, 4), np.int64))
    assert out[0, :6].tolist() == [4, 1, 1, 3, 3, 0]
    assert ar[0].tolist() == [6, 6, 10, 2]
