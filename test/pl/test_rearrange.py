import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.errors import InvalidArgument, InvalidType, KernelError
from reference.pl.rearrange import fillpad
from support.data import NUMBERS
from support.tile_programs import (
    At,
    TileProgram,
    compile_only,
    random_memory,
    region,
    valid_shapes,
    zeroed_memory,
)

F32 = pl.DT_FP32
DTYPES = [*(dtype for dtype in NUMBERS if dtype.size < 8), pl.DT_FP8E4M3FN, pl.DT_FP8E5M2]
PADDINGS = {
    "pl.fillpad(zero, src)": ("zero", "zero"),
    "pl.fillpad(overlapping, src)": ("overlapping", "max"),
    "pl.fillpad(same, src, mode=pl.FillPadMode.INPLACE)": ("same", "min"),
    "pl.fillpad(larger, src, mode=pl.FillPadMode.EXPAND)": ("larger", "min"),
}
TRANSPOSES = {"pl.transpose(turned, src)": "turned", "pl.transpose(across, src)": "across"}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_fillpad_and_transpose(dtype):
    rng = np.random.default_rng(1)
    program = TileProgram(
        [*PADDINGS, *TRANSPOSES],
        "src",
        src=At(64, (17, 96), dtype),
        zero=At(8192, (17, 96), dtype, "pad=pl.TilePad.zero"),
        overlapping=At(96, (17, 96), dtype, "pad=pl.TilePad.max"),
        same=At(64, (17, 96), dtype, "pad=pl.TilePad.min"),
        larger=At(0, (20, 160), dtype, "pad=pl.TilePad.min"),
        turned=At(8192, (96, 32), dtype),
        across=At(64, (100, 64), dtype),
    )
    for shape in valid_shapes(17, 96):
        for statement, (name, pad) in PADDINGS.items():

            def padded(old, new, shape, name=name, pad=pad):
                out = getattr(new, name)
                out[:] = fillpad(region(old.src, shape), out.shape, pad)

            program.check(statement, random_memory(rng, dtype), shape, padded)
        for statement, name in TRANSPOSES.items():

            def transposed(old, new, shape, name=name):
                region(getattr(new, name), shape[::-1])[:] = region(old.src, shape).T

            program.check(statement, random_memory(rng, dtype), shape, transposed)


def test_a_transpose_that_leaves_vec_memory_is_an_error():
    statement = "pl.transpose(out, src)"
    program = TileProgram([statement], "src", src=At(0, (1, 1024), F32), out=At(0, (8, 512), F32))
    with pytest.raises(KernelError, match="runs outside on-chip memory"):
        program.run(statement, zeroed_memory(), (1, 1024))


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("pl.fillpad(plain, padded)", InvalidArgument, "no value to pad with"),
        ("pl.fillpad(padded, padded)", InvalidArgument, "at one address; use INPLACE"),
        ("pl.fillpad(padded, plain, mode=pl.FillPadMode.INPLACE)", InvalidArgument, "different"),
        ("pl.fillpad(padded, plain, mode=0)", InvalidType, "a member of pl.FillPadMode"),
        ("pl.transpose(plain, plain)", InvalidArgument, "cannot work in place"),
    ],
)
def test_refusals(statement, error, message):
    with pytest.raises(error, match=message):
        compile_only(statement, plain=At(0, (8, 8), F32), padded=At(256, (8, 8), F32, "pad=1"))
