import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType
from reference.pl import gather as reference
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

I16, U16, I32, U32 = pl.DT_INT16, pl.DT_UINT16, pl.DT_INT32, pl.DT_UINT32
SHAPE, SRC, APART = (4, 64), 1024, 16384
PLACES = [
    *((dtype, APART) for dtype in NUMBERS),
    (pl.DT_FP32, SRC + 32),
    (I16, 4096),
    (pl.DT_FP8E5M2, SRC),
]
"""The last destinations overlap the source or the indices."""


def with_indices(rng, program, dtype, name, highest):
    """Random memory in which most indices are near the tile, and the rest far away."""
    memory = random_memory(rng, dtype)
    indices = getattr(program.views(memory), name)
    near = rng.random(indices.shape) < 0.9
    indices[near] = rng.integers(-20, highest, near.sum()).astype(indices.dtype)
    # The rest of Vec memory holds whatever earlier kernels left there.
    reached = SRC + indices.astype(np.int64) * (1 if name == "offsets" else dtype.size)
    indices[(reached > memory.size - 64) & (reached < 256 * 1024)] = 0
    return memory


@pytest.mark.parametrize(("dtype", "out"), PLACES, ids=str)
def test_gathers(dtype, out):
    rng, size = np.random.default_rng(2), dtype.size
    by_index = f"pl.gather(out, src, idx, {'tmp, ' if dtype.is_int() else ''}offset=rows)"
    by_block = "pl.gatherb(out, src, offsets)"
    by_pattern = {f"pl.gathermask(packed, src, pattern_mode={mode})": mode for mode in range(1, 8)}
    program = TileProgram(
        [by_index, *by_pattern, *([by_block] if size < 8 else [])],
        "out src",
        out=PlacedTile((4, 96), dtype, out),
        packed=PlacedTile((8, 32), dtype, out),
        src=PlacedTile(SHAPE, dtype, SRC),
        idx=PlacedTile((4, 80), {1: U16, 2: I16, 4: U32, 8: I32}[size], 4096),
        offsets=PlacedTile((4, 16), U32, 8192),
        tmp=PlacedTile(SHAPE, I32, 12288),
    )

    def indexed(old, new, shape):
        offsets = (region(old.idx, shape).astype(np.int64) + shape[0]) * size
        found = reference.gather(old.memory, SRC, offsets, size)
        region(new.out.view(np.uint8), (shape[0], shape[1] * size))[:] = found

    def blocks(old, new, shape):
        found = reference.gather(old.memory, SRC, old.offsets, 32)
        extent = (shape[0], shape[1] * size)
        region(new.out.view(np.uint8), extent)[:] = region(found, extent)

    for shape in valid_shapes(*SHAPE):
        program.check(by_index, with_indices(rng, program, dtype, "idx", 300), shape, indexed)
        if size < 8:
            program.check(
                by_block, with_indices(rng, program, dtype, "offsets", 900), shape, blocks
            )
        for statement, mode in by_pattern.items():

            def packed(old, new, shape, mode=mode):
                kept = region(old.src, shape)[:, reference.PATTERNS[mode]].ravel()
                new.packed.ravel()[: kept.size] = kept

            program.check(statement, random_memory(rng, dtype), shape, packed)


@pytest.mark.parametrize(("dtype", "out"), PLACES, ids=str)
def test_scatter(dtype, out):
    rng, statement = np.random.default_rng(3), "pl.scatter(out, src, idx)"
    program = TileProgram(
        [statement],
        "idx",
        out=PlacedTile((4, 96), dtype, out),
        src=PlacedTile(SHAPE, dtype, SRC),
        idx=PlacedTile((4, 80), {1: U16, 2: I16, 4: U32, 8: I32}[dtype.size], 4096),
    )

    def model(old, new, shape):
        new.out[:] = 0
        reference.scatter(new.memory, out, region(old.src, shape), region(old.idx, shape))

    for shape in valid_shapes(*SHAPE):
        program.check(statement, with_indices(rng, program, dtype, "idx", 400), shape, model)


COMPARISONS = {
    "pl.gather(out, src, k, count, tmp, cmp_mode=4)": (4, 0),
    "pl.gather(out, src, k=k, count=count, tmp=tmp, offset=100)": (0, 100),
}


def comparer(dtype, out=APART):
    return TileProgram(
        COMPARISONS,
        "src",
        out=PlacedTile((4, 72), I32, out),
        src=PlacedTile(SHAPE, dtype, SRC),
        k=PlacedTile((1, 16), U16 if dtype.size == 2 else U32, 4096),
        count=PlacedTile((1, 8), U32, 8192),
        tmp=PlacedTile(SHAPE, I32, 12288),
    )


@pytest.mark.parametrize(
    ("dtype", "out"),
    [
        *((dtype, APART) for dtype in (I16, U16, I32, U32, pl.DT_FP16)),
        (pl.DT_FP32, SRC),
        (I16, 4096),
    ],
    ids=str,
)
def test_gather_by_comparison(dtype, out):
    rng, program = np.random.default_rng(4), comparer(dtype, out)
    for statement, (mode, offset) in COMPARISONS.items():

        def model(old, new, shape, mode=mode, offset=offset):
            for i, row in enumerate(region(old.src, shape) if shape[1] > 0 else ()):
                hits = reference.hits(row, old.k[0, i], mode)
                new.out[i, : hits.size] = hits + offset + i * SHAPE[1]
                new.count[0, i] = 4 * hits.size

        for shape in valid_shapes(*SHAPE):
            memory = random_memory(rng, dtype)
            tiles = program.views(memory)
            tiles.k[0, :4] = tiles.src[:, 3].view(tiles.k.dtype)
            program.check(statement, memory, shape, model)


def test_the_count_of_hits_is_in_bytes():
    program, memory = comparer(I32), zeroed_memory()
    tiles = program.views(memory)
    tiles.src[0, :4], tiles.k[0, 0] = [5, 9, 5, 7], 5
    tiles = program.views(program.run(program.statements[0], memory, (1, 4)))
    assert (tiles.out[0, :2].tolist(), tiles.count[0, 0]) == ([1, 3], 8)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("pl.gather(t, t, t, t, offset=0.5)", InvalidType, "must be an integer scalar"),
        ("pl.gather(t, t, t, t, t, cmp_mode=2)", InvalidArgument, "has cmp_mode 2"),
        ("pl.gathermask(t, t, pattern_mode=8)", InvalidArgument, "use 1 to 7"),
        ("pl.gathermask(t, t, pattern_mode=rows)", InvalidType, "a constant integer"),
        ("pl.gathermask(part, t, pattern_mode=1)", InvalidShape, "all 8 must be valid"),
    ],
)
def test_refusals(statement, error, message):
    with pytest.raises(error, match=message):
        compile_only(
            statement,
            t=PlacedTile((8, 8), U32),
            part=PlacedTile((8, 8), U32, options="valid_shape=[8, 4]"),
        )
