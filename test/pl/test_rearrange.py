import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.errors import InvalidArgument, InvalidType, KernelError
from reference.pl.rearrange import fillpad
from support.data import NUMBERS, unpack
from support.tile_programs import (
    PlacedTile,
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
        src=PlacedTile((17, 96), dtype, 64),
        zero=PlacedTile((17, 96), dtype, 8192, options="pad=pl.TilePad.zero"),
        overlapping=PlacedTile((17, 96), dtype, 96, options="pad=pl.TilePad.max"),
        same=PlacedTile((17, 96), dtype, 64, options="pad=pl.TilePad.min"),
        larger=PlacedTile((20, 160), dtype, options="pad=pl.TilePad.min"),
        turned=PlacedTile((96, 32), dtype, 8192),
        across=PlacedTile((100, 64), dtype, 64),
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


@pytest.mark.parametrize("dtype", [pl.DT_FP4E2M1, pl.DT_INT4], ids=str)
def test_fillpad_of_four_bit_elements(dtype):
    statements = {
        "pl.fillpad(larger, src, mode=pl.FillPadMode.EXPAND)": (1024, 4, 384),
        "pl.fillpad(same, src, mode=pl.FillPadMode.INPLACE)": (0, 3, 320),
    }
    program = TileProgram(
        statements,
        "src",
        src=PlacedTile((3, 320), dtype),
        same=PlacedTile((3, 320), dtype, options="pad=pl.TilePad.zero"),
        larger=PlacedTile((4, 384), dtype, 1024, options="pad=pl.TilePad.zero"),
    )
    memory = random_memory(np.random.default_rng(0), pl.DT_UINT8)
    for statement, (address, rows, columns) in statements.items():
        for shape in valid_shapes(3, 320):
            expected = unpack(memory[None])[0]
            padded = fillpad(region(expected[:960].reshape(3, 320), shape), (rows, columns), "zero")
            expected[2 * address :][: padded.size] = padded.ravel()
            actual = unpack(program.run(statement, memory, shape)[None])[0]
            np.testing.assert_array_equal(actual, expected)


def test_a_transpose_that_leaves_vec_memory_is_an_error():
    statement = "pl.transpose(out, src)"
    program = TileProgram(
        [statement], "src", src=PlacedTile((1, 1024), F32), out=PlacedTile((8, 512), F32)
    )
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
        compile_only(
            statement,
            plain=PlacedTile((8, 8), F32),
            padded=PlacedTile((8, 8), F32, 256, options="pad=1"),
        )
