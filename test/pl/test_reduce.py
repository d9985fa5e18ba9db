import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.errors import InvalidArgument, InvalidType, KernelError
from reference.pl.reduce import REDUCTIONS
from support.data import NUMBERS
from support.tile_programs import (
    PlacedTile,
    TileProgram,
    compile_only,
    random_memory,
    region,
    valid_shapes,
    zeroed_memory,
)

F16, F32, I32 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT32
ROW_SUMS = [pl.DT_INT16, I32, pl.DT_INT64, pl.DT_UINT64, F16, F32]


def cases(dtype):
    """Statements, each with its model, dim and destination."""
    found = {f"pl.col_{name[:3]}(row, src, tmp)": (name, 1, "row") for name in list(REDUCTIONS)[:3]}
    if dtype in ROW_SUMS:
        found["pl.sum(column, src, tmp)"] = ("sum", 0, "column")
        found["pl.row_sum(row, src, tmp)"] = ("sum", 0, "row")
        found["pl.sum(out=row, src=src, tmp=tmp, dim=1)"] = ("sum", 1, "row")
    if dtype is not pl.DT_BF16:
        found["pl.row_max(column, src, tmp)"] = ("maximum", 0, "column")
        found["pl.row_min(row, src, tmp)"] = ("minimum", 0, "row")
    if dtype.size < 8:
        found["pl.argmax(indices, src, dim=1)"] = ("argmax", 1, "indices")
        found["pl.argmin(short, src, tmp, dim=1)"] = ("argmin", 1, "short")
    if dtype in (pl.DT_INT16, I32, F16, F32):
        found["pl.prod(column, src, tmp)"] = ("prod", 0, "column")
    if dtype.size in (2, 4):
        found["pl.prod(row, src, tmp, dim=1)"] = ("prod", 1, "row")
        found["pl.argmax(indices, src, tmp)"] = ("argmax", 0, "indices")
        found["pl.argmin(indices, src, dim=0)"] = ("argmin", 0, "indices")
    return found


CASES = {dtype: cases(dtype) for dtype in NUMBERS}


@pytest.mark.parametrize(
    ("dtype", "out"), [*((dtype, 16384) for dtype in NUMBERS), (F32, 672), (F16, 0)], ids=str
)
def test_reductions(dtype, out):
    """The last two destinations lie inside the source."""
    rng = np.random.default_rng(dtype.size)
    program = TileProgram(
        CASES[dtype],
        "src",
        src=PlacedTile((7, 160), dtype),
        tmp=PlacedTile((1, 32), dtype, 12288),
        column=PlacedTile((32, 1), dtype, out),
        row=PlacedTile((7, 192), dtype, out),
        indices=PlacedTile((7, 168), I32, out),
        short=PlacedTile((1, 160), pl.DT_UINT16, out),
    )
    for statement, (name, dim, target) in CASES[dtype].items():
        for shape in valid_shapes(7, 160):

            def model(old, new, shape, name=name, dim=dim, target=target):
                if min(shape) > 0:
                    results = REDUCTIONS[name](region(old.src, shape), dim)
                    tile = getattr(new, target)
                    (tile[0] if dim else tile[:, 0])[: len(results)] = results
                    return {target: (1, len(results)) if dim else (len(results), 1)}

            for tame in (False, True):
                memory = random_memory(rng, dtype, tame)
                program.check(statement, memory, shape, model)


def small(statement, dtype, values, out_dtype=None):
    program = TileProgram(
        [statement],
        "src",
        src=PlacedTile((8, 16), dtype),
        out=PlacedTile((8, 16), out_dtype or dtype, 1024),
    )
    memory = zeroed_memory()
    region(program.views(memory).src, np.shape(values))[:] = values
    return program.views(program.run(statement, memory, np.shape(values))).out


def test_a_column_is_summed_in_pairs_after_its_first_row():
    # In row order or as a tree, each 1 would be rounded away.
    assert small("pl.col_sum(out, src, out)", F16, [[2048], [1], [1], [1]])[0, 0] == 2052


def test_a_sum_of_negative_zeros_is_negative():
    assert np.signbit(small("pl.row_sum(out, src, out)", F32, [[-0.0] * 3])[0, 0])


def test_ties_give_the_lowest_index():
    rows = [[1, 3, 3], [-1, -0.0, 0], [0, np.nan, np.nan]]
    assert small("pl.argmax(out, src, out)", F32, rows, I32)[:3, 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("shape", [(5000, 64), (1, 1 << 62), (1 << 62, 1 << 62)])
def test_leaving_vec_memory_is_an_error(shape):
    statement = "pl.row_sum(src, src, src)"
    program = TileProgram([statement], "src", src=PlacedTile((8, 64), F32))
    with pytest.raises(KernelError, match=rf"\[{shape[0]}, {shape[1]}\] runs outside on-chip"):
        program.run(statement, zeroed_memory(), shape)


@pytest.mark.parametrize(
    ("statement", "dtype", "error", "message"),
    [
        ("pl.sum(t, t, t, dim=2)", F32, InvalidArgument, "has dim 2"),
        ("pl.sum(t, t, t, dim=rows)", F32, InvalidType, "a constant integer for 'dim'"),
        ("pl.sum(t, t)", F32, InvalidArgument, "missing the required argument 'tmp'"),
        ("pl.sum(t, t, t)", pl.DT_BF16, InvalidType, "bf16 with dim 0"),
        ("pl.argmax(t, t, t)", F32, InvalidType, "cannot write indices as f32"),
    ],
)
def test_refusals(statement, dtype, error, message):
    with pytest.raises(error, match=message):
        compile_only(statement, t=PlacedTile((8, 32), dtype))


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_the_order_of_a_long_product(dtype):
    """Factors near 1, since random ones soon overflow."""
    src, column = PlacedTile((5, 320), dtype), PlacedTile((16, 1), dtype, 16384)
    memory, statement = zeroed_memory(), "pl.prod(column, src, src)"
    src.view(memory)[:] = np.random.default_rng(0).uniform(0.8, 1.25, src.shape)
    memory = TileProgram([statement], "src", src=src, column=column).run(
        statement, memory, (5, 301)
    )
    expected = REDUCTIONS["prod"](src.view(memory, (5, 301)), 0)
    assert np.isfinite(expected).all()
    assert column.view(memory)[:5, 0].tolist() == expected
