import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from harness import (
    ANY_DTYPE,
    MASK,
    U8,
    assert_same_bits,
    generators,
    line_of,
    program,
    random_lanes,
    random_mask,
)
from pypto_mlir import KernelError
from reference.mask import zeroing

VEC_BYTES = 256 * 1024
WILD = [-8, 1, 7, VEC_BYTES // 4, 2**31, 2**32, 2**62, -(2**62), 2**63 - 8, -(2**63)]


@pytest.mark.parametrize("dtype", ANY_DTYPE, ids=str)
@given(rng=generators)
def test_a_store_leaves_inactive_lanes_alone(dtype, rng):
    run = program(MASK + "vf.store_align(out, vf.load_align(a), mask)", a=dtype, out=dtype, m=U8)
    a, old, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    assert_same_bits(run(a=a, out=old, m=mask).out, zeroing(a, mask, old))


@pytest.mark.parametrize(
    ("place", "first"),
    [
        ("a, 16", 16),
        ("a + 16", 16),
        ("16 + a + n, n", 48),
        ("a, [0, 32]", 32),
        ("out, (-1, n)", 16),
        ("a, n, dtype=pl.DT_UINT8", 16),
    ],
)
def test_offsets_count_elements_of_the_tile(place, first):
    body = f"vf.store_align(out, vf.load_align({place}), everything)"
    run = program(body, tile_bytes=512, a=pl.DT_UINT16, out=pl.DT_UINT16)
    out = run(a=np.arange(256, dtype=np.uint16), n=16).out
    assert out[:128].tolist() == list(range(first, first + 128))


def test_a_32_bit_mask_stores_the_even_16_bit_lanes():
    body = "vf.store_align(out, vf.full(1, dtype=pl.DT_INT16), vf.create_mask())"
    assert program(body, out=pl.DT_INT16)().out.tolist() == [1, 0] * 64


@pytest.mark.parametrize(
    "line",
    [
        "x = vf.load_align(a, n)",
        "x = vf.load_align(a + n)",
        "vf.store_align(a, vf.full(1.0), everything, n)",
        "vf.store_align(a, vf.full(1.0), vf.update_mask(f), n)",
    ],
)
def test_a_wild_or_misaligned_address_faults(line):
    run = program(line, a=pl.DT_FP32)
    for offset in WILD:
        with pytest.raises(KernelError, match="misaligned or outside on-chip memory") as caught:
            run(n=offset, f=3.0)
        assert line_of(caught.value) == line
    run(n=VEC_BYTES // 4 - 64, f=3.0)


def test_only_active_lanes_need_to_lie_in_memory():
    body = f"""
        vf.store_align(a, vf.full(5.0), vf.update_mask(f), n)
        vf.store_align(a, vf.load_align(a, {VEC_BYTES // 4 - 64}), everything)
    """
    run, last_block = program(body, a=pl.DT_FP32), VEC_BYTES // 4 - 8
    assert run(n=last_block, f=8.0).a[-8:].tolist() == [5] * 8
    run(n=2**50, f=0.0)
    for offset, count in [(last_block, 9.0), (last_block + 1, 1.0), (1, 0.0)]:
        with pytest.raises(KernelError):
            run(n=offset, f=count)
