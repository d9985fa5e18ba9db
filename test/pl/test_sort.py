import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType
from reference.formats import numpy_dtype
from reference.pl.sort import merge, sort32
from support.tile_programs import (
    PlacedTile,
    TileProgram,
    compile_only,
    random_memory,
    region,
    valid_shapes,
    zeroed_memory,
)

F16, F32, U32 = pl.DT_FP16, pl.DT_FP32, pl.DT_UINT32
each_placement = pytest.mark.parametrize(
    ("dtype", "dst"), [(F16, 16384), (F32, 16384), (F16, 0), (F32, 64)], ids=str
)


def words(tile):
    return tile.view(np.uint64)


def sorter(dtype, dst=16384):
    per_record = 8 // dtype.size
    return TileProgram(
        [
            "pl.sort32(dst, src, idx)",
            "pl.sort32(dst, src, shared, tmp)",
            "pl.sort32(short, src, idx, tmp=tmp)",
        ],
        "src",
        dst=PlacedTile((3, 104 * per_record), dtype, dst),
        short=PlacedTile((3, 16 * per_record), dtype, dst),
        src=PlacedTile((3, 96), dtype),
        idx=PlacedTile((3, 112), U32, 1280),
        shared=PlacedTile((1, 96), U32, 4096),
        tmp=PlacedTile((1, 96), dtype, 8192),
    )


@each_placement
def test_sort32(dtype, dst):
    rng, program = np.random.default_rng(5), sorter(dtype, dst)
    for statement in program.statements:

        def model(old, new, shape, statement=statement):
            out = words(new.short if "short" in statement else new.dst)
            for i, row in enumerate(region(old.src, shape) if shape[1] > 0 else ()):
                indices = old.shared[0] if "shared" in statement else old.idx[i]
                out[i, : row.size] = sort32(row, indices[: row.size])[: out.shape[1]]

        for shape in valid_shapes(3, 96):
            program.check(statement, random_memory(rng, dtype), shape, model)


@pytest.mark.parametrize("count", [32, 21])
def test_sort32_without_ties(count):
    program, memory = sorter(pl.DT_FP32), zeroed_memory()
    tiles, values = program.views(memory), np.random.default_rng(6).permutation(32) - 9.5
    tiles.src[0, :32], tiles.idx[0, :32] = values, range(32)
    result = program.views(program.run(program.statements[0], memory, (1, count))).dst[0]
    order = np.argsort(-values[:count])
    assert result[: 2 * count : 2].tolist() == values[order].tolist()
    assert result.view(np.uint32)[1 : 2 * count : 2].tolist() == order.tolist()


def test_the_layout_of_a_record():
    program, memory = sorter(F16), zeroed_memory()
    tiles = program.views(memory)
    tiles.src[0, 5], tiles.idx[0, 5] = 1.0, 7
    tiles = program.views(program.run(program.statements[0], memory, (1, 32)))
    assert tiles.dst.view(np.uint16)[0, :4].tolist() == [0x3C00, 0, 7, 0]


def sort_in_place(run, dtype):
    run[:] = merge(run[:, None], numpy_dtype(dtype))


@each_placement
def test_mrgsort(dtype, dst):
    rng, statement = np.random.default_rng(6), "pl.mrgsort(dst, src, block_len=64)"
    program = TileProgram(
        [statement], "src", dst=PlacedTile((1, 768), dtype, dst), src=PlacedTile((1, 768), dtype)
    )
    run = 64 * dtype.size // 8

    def model(old, new, shape):
        groups = words(old.src).reshape(-1, 4, run)[: shape[0] * shape[1] // 256]
        for out, runs in zip(words(new.dst).reshape(-1, 4 * run), groups, strict=False):
            out[:] = merge(runs, old.src.dtype)

    for shape in [(1, 768), (1, 256), (1, 600), (1, 100), (1, 0), (0, 768)]:
        memory = random_memory(rng, dtype)
        for records in words(program.views(memory).src).reshape(-1, run):
            sort_in_place(records, dtype)
        program.check(statement, memory, shape, model)


MERGES = {
    "pl.mrgsort2(a, b, dst, tmp)": ("ab", "tmp"),
    "pl.mrgsort2(b, a, dst, small, c)": ("bac", "small"),
    "pl.mrgsort2(a, b, dst, tmp, c, d)": ("abcd", "tmp"),
    "pl.mrgsort2(a, b, dst, tmp, c, exhausted=True)": ("abc", "tmp"),
    "pl.mrgsort2(b, b, dst, tmp)": ("bb", "tmp"),
}


@each_placement
def test_mrgsort2(dtype, dst):
    """`small` is only as large as `dst`, which keeps the top records."""
    rng = np.random.default_rng(7)
    program = TileProgram(
        MERGES,
        "a",
        **{name: PlacedTile((1, 128 - 16 * k), dtype, 512 * k) for k, name in enumerate("abcd")},
        dst=PlacedTile((1, 192), dtype, dst),
        small=PlacedTile((1, 192), dtype, 8192),
        tmp=PlacedTile((1, 512), dtype, 8192),
    )
    for statement, (sources, tmp) in MERGES.items():

        def model(old, new, shape, sources=sources, tmp=tmp, stops="exhausted" in statement):
            old.a = old.a[:, : shape[0] * shape[1]]
            merged = merge([words(getattr(old, name)[0]) for name in sources], old.a.dtype, stops)
            for out in (words(getattr(new, tmp))[0], words(new.dst)[0]):
                out[: merged.size] = merged[: out.size]

        for shape in [(1, 128), (1, 20), (1, 0), (0, 128)]:
            memory = random_memory(rng, dtype)
            for name in "abcd":
                sort_in_place(words(getattr(program.views(memory), name))[0], dtype)
            program.check(statement, memory, shape, model)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("pl.sort32(t, t, idx)", InvalidShape, "272 valid columns in 'src'; pass 'tmp'"),
        ("pl.mrgsort(t, t, block_len=64)", InvalidShape, "1 to 255 times 256"),
        ("pl.mrgsort(t, t, block_len=32)", InvalidArgument, "multiple of 64"),
        ("pl.mrgsort(t, t, block_len=rows)", InvalidType, "a constant integer"),
        ("pl.mrgsort2(t, t, t, t, t, t, t)", InvalidArgument, "too many"),
        ("pl.mrgsort2(t, t, t, t, exhausted=rows > 0)", InvalidType, "a constant bool"),
    ],
)
def test_refusals(statement, error, message):
    with pytest.raises(error, match=message):
        compile_only(statement, t=PlacedTile((1, 272), F32), idx=PlacedTile((1, 272), U32))
