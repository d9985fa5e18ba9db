import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.vf import gather
from support.data import NUMBERS, U8, assert_same_bits, generators, random_lanes, random_mask
from support.kernels import line_of
from support.vector_programs import MASK, program

U16, U32, U64 = pl.DT_UINT16, pl.DT_UINT32, pl.DT_UINT64
INDEX_DTYPES = {1: [U16], 2: [U16, U32], 4: [U32], 8: [U32, U64]}
PAIRS = [(dtype, index) for dtype in NUMBERS for index in INDEX_DTYPES[dtype.size]]
BLOCKS = "data_copy_mode=pl.DataCopyMode.DATA_BLOCK_LOAD"
VEC_BYTES = 256 * 1024


@pytest.mark.parametrize(("dtype", "index_dtype"), PAIRS, ids=str)
@given(rng=generators)
def test_gather_and_scatter(dtype, index_dtype, rng):
    scatters = (dtype.size, index_dtype) != (2, U32)
    body = MASK + (
        "index = vf.load_align(i)\n"
        "vf.store_align(out, vf.gather(t, index, mask), everything)\n"
        f"vf.store_align(out, vf.gather(t, vf.load_align(j), mask, {BLOCKS}), everything, 256)\n"
    )
    body += "vf.scatter(t, vf.load_align(a), index, mask)" * scatters
    run = program(body, tile_bytes=1024, t=dtype, a=dtype, i=index_dtype, j=U32, m=U8, out=U8)
    tile, a = random_lanes(rng, dtype, 1024 // dtype.size), random_lanes(rng, dtype)
    # Lanes that do not count keep wild indices.
    index, starts, mask = random_lanes(rng, index_dtype), random_lanes(rng, U32), random_mask(rng)
    used = np.flatnonzero(mask[:: max(dtype.size, index_dtype.size)])
    index[used] = rng.integers(0, tile.size, used.size)
    used = np.flatnonzero(mask[:32:4])
    starts[used] = 32 * rng.integers(0, 32, used.size)
    result = run(t=tile, a=a, i=index, j=starts, m=mask)
    assert_same_bits(result.out[:256], gather.gather(tile, index, mask))
    assert_same_bits(result.out[256:512], gather.gather(tile, starts, mask, "DATA_BLOCK_LOAD"))
    assert_same_bits(result.t, gather.scatter(tile, a, index, mask) if scatters else tile)


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMBERS if dtype.size < 8], ids=str)
@given(rng=generators)
def test_gather_from_a_register(dtype, rng):
    signed = pl.DataType[f"INT{dtype.width}"]
    body = "vf.store_align(a, vf.gather(vf.load_align(a), vf.load_align(i)), everything)"
    a, index = random_lanes(rng, dtype), random_lanes(rng, signed)
    assert_same_bits(program(body, a=dtype, i=signed)(a=a, i=index).a, gather.gather(a, index))


def test_int8_is_zero_extended_into_an_int16_register():
    body = """
        x = vf.gather(tile=t, index=vf.full(0, dtype=pl.DT_INT16), mask=everything)
        vf.store_align(out, vf.add(x, vf.load_align(out), everything), everything)
    """
    assert (program(body, t=pl.DT_INT8, out=pl.DT_INT16)(t=np.int8([-1])).out == 255).all()


@pytest.mark.parametrize(
    ("dtype", "index_dtype", "mask_dtype", "option"),
    [
        (pl.DT_FP16, U32, U16, ""),
        (pl.DT_FP16, U32, U32, ""),
        (U8, U16, U16, ""),
        (U64, U32, U64, ""),
        (U8, U32, U8, BLOCKS),
        (U64, U32, U64, BLOCKS),
    ],
    ids=str,
)
def test_masks_of_other_widths_are_silent(dtype, index_dtype, mask_dtype, option):
    body = f"y = vf.gather(t, vf.load_align(i), vf.update_mask(n, {mask_dtype!r}), {option})"
    program(body, t=dtype, i=index_dtype)(n=3)


ACCESSES = ["y = vf.gather(t + n, index, mask)", "vf.scatter(t + n, index, index, mask)"]


def access(line, dtype):
    return program(f"{MASK}index = vf.load_align(i)\n{line}", t=dtype, i=dtype, m=U8)


@pytest.mark.parametrize("line", ACCESSES, ids=["gather", "scatter"])
@pytest.mark.parametrize("dtype", [U32, U64], ids=str)
def test_only_active_lanes_must_stay_in_vec_memory(line, dtype):
    run, end, kind = access(line, dtype), VEC_BYTES // dtype.size, f"u{dtype.size}"
    second = np.arange(256) == dtype.size
    for n, index in [(0, end - 1), (-8, 8), (end - 8, 7)]:
        run(n=n, i=np.array([dtype.limits[1], index], kind), m=second)
    wrapping = 1 << dtype.width - 2
    for n, index in [(0, end), (-8, 7), (8, dtype.limits[1]), (0, wrapping), (2**62, 0)]:
        run(n=n, i=np.array([0, index], kind))
        with pytest.raises(KernelError, match=r"lane 1 .* outside on-chip memory") as caught:
            run(n=n, i=np.array([0, index], kind), m=second)
        assert line_of(caught.value) == line


@pytest.mark.parametrize("line", ACCESSES, ids=["gather", "scatter"])
def test_no_mask_excuses_a_misaligned_pointer(line):
    with pytest.raises(KernelError, match="byte address 4 is misaligned"):
        access(line, U32)(n=1)


@pytest.mark.parametrize("start", [16, VEC_BYTES])
def test_a_bad_block_faults(start):
    run = access(f"y = vf.gather(t, index, mask, {BLOCKS})", U32)
    run(i=np.uint32([VEC_BYTES - 32, start]), m=np.uint8([1]))
    with pytest.raises(KernelError, match=f"byte address {start}, which is misaligned or outside"):
        run(i=np.uint32([0, start]), m=np.ones(256, bool))


@pytest.mark.parametrize(
    ("line", "dtype", "index_dtype", "message"),
    [
        ("y = vf.gather(t, index)", U32, U32, "needs a mask"),
        ("y = vf.gather(t, index, everything)", U32, U16, "needs an index of ui32"),
        ("y = vf.gather(t, index, everything)", U8, U8, "needs an index of ui16"),
        ("y = vf.gather(t, index, everything)", U32, pl.DT_FP32, "but got f32"),
        ("y = vf.gather(t, index, everything)", pl.DT_HF8, U16, "does not take hf8"),
        (f"y = vf.gather(t, index, everything, {BLOCKS})", U16, U16, "needs an index of ui32"),
        ("y = vf.gather(t, index, everything, pl.DataCopyMode.DATA_BLOCK_COPY)", U32, U32, "COPY"),
        ("y = vf.gather(x, index, everything)", U32, U32, "takes no mask"),
        (f"y = vf.gather(x, index, {BLOCKS})", U32, U32, "no data_copy_mode"),
        ("y = vf.gather(x, index)", U16, U32, "needs an index of ui16"),
        ("y = vf.gather(x, index)", U64, U64, "does not take ui64"),
        ("vf.scatter(t, x, index, everything)", U16, U32, "needs an index of ui16"),
        ("vf.scatter(t, index, index, everything)", U8, U16, "register of 8-bit lanes"),
    ],
)
def test_refusals(line, dtype, index_dtype, message):
    with pytest.raises(CompileError, match=message):
        program(f"x = vf.load_align(t)\nindex = vf.load_align(i)\n{line}", t=dtype, i=index_dtype)()
