"""Fused loops whose intermediate tiles stay in registers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
from pypto_mlir import Pipeline
from support.kernels import kernel


@pytest.mark.parametrize("rows_apart", [0, 3, 8])
def test_an_intermediate_tile_sees_a_write_through_another(rows_apart):
    main = kernel(
        "x: T[[N, 64], I32], y: T[[N, 64], I32]",
        f"""
        source, result = tile([8, 64], I32), tile([8, 64], I32, addr=2048)
        between = tile([8, 64], I32, addr=4096)
        other = tile([8, 64], I32, addr={4096 + 256 * rows_apart})
        for row in pl.range(0, x.shape[0], 8):
            pl.load(source, x, [row, 0])
            pl.add(between, source, 1)
            pl.neg(other, source)
            pl.mul(result, between, source)
            pl.store(y, result, [row, 0])
        """,
    )
    x = np.random.default_rng(0).integers(-99, 99, (3, 8, 64), np.int32)
    between = np.concatenate([x[:, :rows_apart] + 1, -x[:, : 8 - rows_apart]], axis=1)
    y = np.zeros_like(x)
    compiled = pypto_mlir.compile(pypto_mlir.translate(main), pipeline=Pipeline.host())
    compiled[1](x.reshape(-1, 64), y.reshape(-1, 64))
    assert_array_equal(y, between * x)
