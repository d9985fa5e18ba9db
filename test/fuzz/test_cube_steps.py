"""Deferred copies and products on a cube core leave the same bits as plain code."""

import pytest

import pypto_mlir.language as pl
from fuzz.cube_steps import interpreter, outcome
from support.cpus import HOST


@pytest.mark.parametrize(
    ("dtype", "cpu"),
    [
        (pl.DT_FP16, HOST),
        (pl.DT_FP32, HOST),
        (pl.DT_INT8, "x86-64-v3"),
        (pl.DT_FP8E4M3FN, HOST),
    ],
    ids=str,
)
def test_optimised_programs_match_plain_ones(dtype, cpu):
    plain, optimised = interpreter(dtype, optimize=False), interpreter(dtype, cpu=cpu)
    for seed in range(150):
        assert outcome(optimised, dtype, seed) == outcome(plain, dtype, seed), seed
