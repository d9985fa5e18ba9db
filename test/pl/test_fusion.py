"""Fused loops whose intermediate tiles stay in registers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import Pipeline
from reference.pl.reduce import REDUCTIONS
from support.data import assert_same_values, random_lanes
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


@pytest.mark.parametrize("dtype", [pl.DT_INT16, pl.DT_UINT64, pl.DT_FP16, pl.DT_FP32], ids=str)
@pytest.mark.parametrize("name", ["sum", "maximum", "minimum"])
def test_a_fused_reduction_follows_its_model_at_any_length(name, dtype):
    main = kernel(
        "x: T[[N, N], D], y: T[[N, 16], D]",
        f"""
        shape = [4, pl.min(x.shape[1], 384)]
        source = tile([4, 384], D, valid=shape)
        between = tile([4, 384], D, addr=0x4000, valid=shape)
        result = tile([4, 16], D, addr=0x8000, valid=[4, 1])
        for row in pl.range(0, x.shape[0], 4):
            pl.load(source, x, [row, 0])
            pl.add(between, source, source)
            pl.{name}(result, between, source, dim=0)
            pl.store(y, result, [row, 0])
        """,
        D=dtype,
    )
    module, rng = pypto_mlir.translate(main), np.random.default_rng(0)
    lowered = pypto_mlir.to_text(pypto_mlir.transform(module, Pipeline.host()))
    assert (f"_pl.reduce_{name[:3]}" in lowered) == ((name, dtype) != ("sum", pl.DT_FP16))
    compiled = pypto_mlir.compile(module, pipeline=Pipeline.host())
    for columns in (1, 7, 128, 129, 384):
        x = random_lanes(rng, dtype, 8 * columns).reshape(8, columns)
        x[:3] = [
            rng.uniform(0, 99, columns),
            np.full(columns, -0.0),
            rng.choice([0.0, -0.0], columns),
        ]
        y = np.zeros((8, 16), x.dtype)
        compiled[1](x, y)
        with np.errstate(all="ignore"):
            assert_same_values(y[:, 0], np.array(REDUCTIONS[name](x + x, 0), x.dtype))
