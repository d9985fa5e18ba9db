from functools import cache

import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from reference.vf.arithmetic import sum_of
from support.data import NUMBERS, assert_same_values, generators, random_lanes

I64 = pl.DT_INT64


@cache
def adder(dtype, addresses=(0, 8192, 16384), columns=(96, 96, 96)):
    """Adds tiles that lie at these byte addresses of a copy of `memory`."""
    out_type, lhs_type, rhs_type = (pl.TileType([4, count], dtype) for count in columns)
    count = 24576 // dtype.size

    @pl.jit
    def kernel(memory: pl.Tensor[[1, count], dtype], rows: I64, length: I64, scalar: I64):
        whole = pl.make_tile(pl.TileType([1, count], dtype), addr=0)
        out = pl.make_tile(out_type, addr=addresses[0])
        lhs = pl.make_tile(lhs_type, addr=addresses[1])
        with pl.section_vector():
            pl.load(whole, memory, [0, 0])
            pl.set_validshape(out, [rows, length])
            if scalar:
                pl.add(out, lhs, scalar)
            else:
                pl.add(out, lhs, pl.make_tile(rhs_type, addr=addresses[2]))
            pl.store(memory, whole, [0, 0])

    return kernel


def check_add(rng, dtype, addresses=(0, 8192, 16384), columns=(96, 96, 96)):
    memory = random_lanes(rng, dtype, 24576 // dtype.size)
    rows, length = int(rng.choice([0, 1, 3, 4, 4])), int(rng.choice([0, 5, 33, 96, 96]))
    scalar, expected = int(rng.choice([0, 0, 7])), memory.copy()
    out, lhs, rhs = (
        array[address // dtype.size :][: 4 * count].reshape(4, count)[:rows, :length]
        for array, address, count in zip(
            (expected, memory, memory), addresses, columns, strict=True
        )
    )
    out[:] = sum_of(lhs, np.array(scalar, memory.dtype) if scalar else rhs)
    adder(dtype, addresses, columns)(memory[None], rows, length, scalar)
    assert_same_values(memory, expected)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@given(rng=generators)
def test_add_on_full_partial_and_empty_tiles(dtype, rng):
    check_add(rng, dtype)


@pytest.mark.parametrize(
    ("addresses", "columns"),
    [
        ((0, 0, 0), (96, 96, 96)),
        ((32, 0, 64), (96, 96, 96)),
        ((0, 0, 256), (128, 96, 104)),
        ((0, 384, 8192), (192, 192, 96)),
    ],
)
@given(rng=generators)
def test_sources_are_read_before_the_result_is_written(addresses, columns, rng):
    check_add(rng, pl.DT_INT32, addresses, columns)
