import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.vf import memory as model
from reference.vf.mask import zeroing
from support.data import ANY_DTYPE, U8, assert_same_bits, generators, random_lanes, random_mask
from support.kernels import line_of
from support.vector_programs import MASK, program, show_mask

VEC_BYTES = 256 * 1024
WILD = [-8, 1, 7, VEC_BYTES // 4, 2**31, 2**32, 2**62, -(2**62), 2**63 - 8, -(2**63)]


@pytest.mark.parametrize("dtype", ANY_DTYPE, ids=str)
@given(rng=generators)
def test_a_store_leaves_inactive_lanes_alone(dtype, rng):
    run = program(MASK + "vf.store_align(out, vf.load_align(a), mask)", a=dtype, out=dtype, m=U8)
    a, old, mask = random_lanes(rng, dtype), random_lanes(rng, dtype), random_mask(rng)
    assert_same_bits(run(a=a, out=old, m=mask).out, zeroing(a, mask, old))


@pytest.mark.parametrize(
    ("place", "first"),
    [
        ("a, 16", 16),
        ("a + 16", 16),
        ("16 + a + n, n", 48),
        ("a, [0, 32]", 32),
        ("out, (-1, n)", 16),
        ("a, n, dtype=pl.DT_UINT8", 16),
    ],
)
def test_offsets_count_elements_of_the_tile(place, first):
    body = f"vf.store_align(out, vf.load_align({place}), everything)"
    run = program(body, tile_bytes=512, a=pl.DT_UINT16, out=pl.DT_UINT16)
    out = run(a=np.arange(256, dtype=np.uint16), n=16).out
    assert out[:128].tolist() == list(range(first, first + 128))


def test_a_32_bit_mask_stores_the_even_16_bit_lanes():
    body = "vf.store_align(out, vf.full(1, dtype=pl.DT_INT16), vf.create_mask())"
    assert program(body, out=pl.DT_INT16)().out.tolist() == [1, 0] * 64


@pytest.mark.parametrize(
    "line",
    [
        "x = vf.load_align(a, n)",
        "x = vf.load_align(a + n)",
        "vf.store_align(a, vf.full(1.0), everything, n)",
        "vf.store_align(a, vf.full(1.0), vf.update_mask(f), n)",
    ],
)
def test_a_wild_or_misaligned_address_faults(line):
    run = program(line, a=pl.DT_FP32)
    for offset in WILD:
        with pytest.raises(KernelError, match="misaligned or outside on-chip memory") as caught:
            run(n=offset, f=3.0)
        assert line_of(caught.value) == line
    run(n=VEC_BYTES // 4 - 64, f=3.0)


def test_only_active_lanes_need_to_lie_in_memory():
    body = f"""
        vf.store_align(a, vf.full(5.0), vf.update_mask(f), n)
        vf.store_align(a, vf.load_align(a, {VEC_BYTES // 4 - 64}), everything)
    """
    run, last_block = program(body, a=pl.DT_FP32), VEC_BYTES // 4 - 8
    assert run(n=last_block, f=8.0).a[-8:].tolist() == [5] * 8
    run(n=2**50, f=0.0)
    for offset, count in [(last_block, 9.0), (last_block + 1, 1.0), (1, 0.0)]:
        with pytest.raises(KernelError):
            run(n=offset, f=count)


WIDTHS = [U8, pl.DT_FP16, pl.DT_FP32, pl.DT_INT64]
NO_UNSUFFIXED = {
    1: ["E2B", "PACK"],
    2: [],
    4: ["US", "DS"],
    8: ["US", "DS", "UNPK", "E2B", "FIRST_ELEMENT", "PACK4", "INTLV"],
}
BLOCKS = "data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY"


def legal(enum, dtype):
    return [dist.name for dist in enum if dist.name not in NO_UNSUFFIXED[dtype.size]]


def random_bytes(rng, count):
    return rng.integers(0, 256, count, np.uint8)


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@given(rng=generators)
def test_every_load_distribution(dtype, rng):
    body, a, expected = "x = vf.load_align(a)\n", random_bytes(rng, 1024), []
    for dist in legal(pl.LoadDist, dtype):
        names = ["x", "y"] if "DINTLV" in dist else ["x"]
        body += f"{', '.join(names)} = vf.load_align(a, n, dist=pl.LoadDist.{dist})\n"
        body += "".join(f"vf.store(out, {name})\n" for name in names)
        expected.append(np.ravel(model.load_align(a[64:], dist, dtype.size)))
    out = program(body, 8192, a=dtype, out=U8)(a=a, n=64 // dtype.size).out
    assert_same_bits(out[: sum(map(len, expected))], np.concatenate(expected))


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@given(rng=generators)
def test_every_store_distribution(dtype, rng):
    a, mask = random_lanes(rng, dtype, 512 // dtype.size), random_mask(rng)
    (x, y), old = np.split(a, 2), random_bytes(rng, 9216)
    body, expected = MASK + f"x = vf.load_align(a)\ny = vf.load_align(a, {len(x)})\n", old.copy()
    for slot, dist in enumerate(legal(pl.StoreDist, dtype)):
        sources = "x, y" if "INTLV" in dist else "x"
        body += f"vf.store_align(out, {sources}, mask, {512 * slot}, dist=pl.StoreDist.{dist})\n"
        model.store_align(expected[512 * slot :], x, mask, dist, y)
    assert_same_bits(program(body, 9216, a=dtype, m=U8, out=U8)(a=a, m=mask, out=old).out, expected)


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@given(rng=generators)
def test_block_mode(dtype, rng):
    body = f"""{MASK}
x = vf.load_align(a, mask, block_stride=n, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_LOAD)
vf.store_align(loaded, x, everything)
x = vf.load_align(a, everything, block_stride=n, {BLOCKS})
vf.store_align(loaded, x, everything, 256)
vf.store_align(out, vf.load_align(a), mask, n, {BLOCKS})
vf.store_align(out + 1024, vf.load_align(a), everything, block_stride=n, {BLOCKS})"""
    a, old, stride = random_bytes(rng, 2048), random_bytes(rng, 2048), int(rng.integers(5))
    mask, everything = random_mask(rng) & (rng.random(8) < 0.7).repeat(32), np.ones(256, bool)
    result = program(body, 2048, a=dtype, m=U8, loaded=U8, out=U8)(a=a, m=mask, out=old, n=stride)
    for slot, bits in enumerate((mask, everything)):
        assert_same_bits(result.loaded[256 * slot :][:256], model.load_blocks(a, bits, stride))
        model.store_blocks(old[1024 * slot :], a[:256].view(f"u{dtype.size}"), bits, stride)
    assert_same_bits(result.out, old)


@given(rng=generators)
def test_masks_go_to_and_from_memory(rng):
    body = (
        MASK + "vf.store_align(out, mask)\nvf.store_align(out, mask, 12, dist=pl.StoreDist.PACK)\n"
    )
    for slot, dist in enumerate(["NORM", "US", "DS"]):
        body += f"mask = vf.load_align(a, n, dist=pl.LoadDist.{dist})\n"
        body += show_mask("mask", "bits", 256 * slot)
    a, mask, expected = random_bytes(rng, 256), random_mask(rng), np.zeros(768, np.uint8)
    result = program(body, 768, a=pl.DT_FP16, m=U8, out=pl.DT_FP32, bits=U8)(a=a, m=mask, n=16)
    model.store_mask(expected, mask, "NORM")
    model.store_mask(expected[48:], mask, "PACK")
    assert_same_bits(result.out, expected)
    loaded = [model.load_mask(a[32:], dist) for dist in ["NORM", "US", "DS"]]
    assert_same_bits(result.bits, np.concatenate(loaded))


@pytest.mark.parametrize(
    ("dist", "dtype", "memory", "start"),
    [
        ("US_B16", pl.DT_INT16, range(1, 129), [1, 1, 2, 2]),
        ("DS_B16", pl.DT_INT16, range(1, 129), [1, 3, 5]),
        ("UNPK", pl.DT_INT16, [1, -2], [1, 0, -2, 0]),
        ("E2B_B32", pl.DT_INT32, range(1, 9), [1] * 8 + [2] * 8),
        ("BRC_B8", pl.DT_UINT32, [0x2A], [0x2A2A2A2A] * 64),
    ],
)
def test_worked_loads(dist, dtype, memory, start):
    run = program(f"vf.store(a, vf.load_align(a, dist=pl.LoadDist.{dist}))", a=dtype)
    assert run(a=np.array(memory, str(dtype))).a[: len(start)].tolist() == start


def test_packing_drops_bits():
    body = """
        vf.store_align(out, vf.load_align(a), vf.update_mask(2), dist=pl.StoreDist.PACK_B32)
        x = vf.load_align(a, dtype=pl.DT_FP8E8M0)
        vf.store_align(out, x, vf.update_mask(2), 32, dist=pl.StoreDist.PACK4)
    """
    out = program(body, a=pl.DT_UINT32, out=U8)(a=np.uint32([0x11223344, 0x55667788])).out
    assert (out[:5].tobytes().hex(), out[32:35].tobytes().hex()) == ("4433887700", "448800")


@pytest.mark.parametrize(
    "declaration", ["", "keep = vf.create_mask(dtype=pl.DT_FP32)", "if f > 0: keep = everything"]
)
def test_flag_bytes_load_as_a_mask(declaration):
    body = f"""
        {declaration}
        for row in pl.range(n):
            keep = vf.load_align(flags, row * 128, dist=pl.LoadDist.DS)
            vf.store_align(out, vf.full(1.0), keep)
    """
    out = program(body, flags=U8, out=pl.DT_FP32)(flags=np.uint8([1, 0, 2, 0xFF]), n=1).out
    assert np.flatnonzero(out).tolist() == [0, 3]


def test_a_load_does_not_read_its_target():
    body = """
        x = vf.full(1.0)
        for i in pl.range(n):
            x = vf.load_align(a)
            vf.store_align(out, x, everything)
            x = vf.eq(x, 0, everything)
    """
    assert program(body, a=U8, out=U8)(a=np.uint8([7]), n=2).out[0] == 7


def test_block_stores_build_an_nz_tile():
    body = f"""
        for r in pl.range(n):
            x = vf.load_align(a, 128, post_update=True)
            vf.store_align(out, x, everything, 65, 1, post_update=True, {BLOCKS})
    """
    a = np.arange(64 * 128, dtype=np.uint16)
    out = program(body, 8 * 65 * 32, a=pl.DT_UINT16, out=pl.DT_UINT16)(a=a, n=64).out
    assert_same_bits(out.reshape(8, 65, 16)[:, :64], a.reshape(64, 8, 16).transpose(1, 0, 2))


def test_what_working_kernels_do_compiles_silently():
    barriers = "; ".join(f"vf.mem_bar(mode=pl.MemBarMode.{mode.name})" for mode in pl.MemBarMode)
    body = f"""
        b16, b32 = vf.create_mask(dtype=pl.DT_FP16), vf.create_mask()
        x = vf.load_align(a, b32, block_stride=32, {BLOCKS})
        for i in pl.range(2):
            x = vf.load_align(a, 256, dist=pl.LoadDist.BRC_B32, post_update=True)
        vf.store_align(a, x, b16, 32)
        half = vf.load_align(b, dtype=pl.DT_FP16)
        vf.store_align(a, half, b32, dist=pl.StoreDist.NORM_B16)
        vf.store_align(b, half, b32, dist=pl.StoreDist.PACK_B32)
        vf.store_align(b, vf.load_align(b, dtype=pl.DT_FP4E2M1), b32, dist=pl.StoreDist.PACK4)
        vf.store_align(a, b16)
        b16 = vf.load_align(a)
        vf.store_align(b, x, b16)
        vf.mem_bar(); {barriers}
        vf.store_align(a, src0=x, src1=vf.full(2.0), preg=b32, offset=0, dist=pl.StoreDist.INTLV)
    """
    assert program(body, a=pl.DT_FP32, b=U8)().b.view(np.float32)[1::2].tolist() == [2] * 32


@pytest.mark.parametrize(
    ("line", "size", "alignment"),
    [
        ("x = vf.load_align(a, n, dist=pl.LoadDist.BRC_B32)", 4, 4),
        ("x = vf.load_align(a, n, dist=pl.LoadDist.E2B_B16)", 16, 16),
        ("x = vf.load_align(a, n, dist=pl.LoadDist.UNPK4)", 64, 32),
        ("x, y = vf.load_align(a, n, dist=pl.LoadDist.DINTLV_B8)", 512, 32),
        ("x = vf.load_align(a, n, dist=pl.LoadDist.US)", 16, 16),
        (f"x = vf.load_align(a + n, everything, block_stride=3, {BLOCKS})", 704, 32),
        (f"vf.store_align(a + n, vf.full(1.0), everything, 3, {BLOCKS})", 704, 32),
        ("vf.store_align(a, vf.full(1), everything, n, dist=pl.StoreDist.FIRST_ELEMENT)", 4, 4),
        ("vf.store_align(a, vf.full(1), everything, n, dist=pl.StoreDist.PACK)", 128, 32),
        ("vf.store_align(a, everything, n, dist=pl.StoreDist.PACK)", 16, 16),
    ],
)
def test_each_mode_has_its_own_span_and_alignment(line, size, alignment):
    run = program(line, a=U8)
    run(n=alignment)
    run(n=VEC_BYTES - size)
    for offset in [alignment // 2, -alignment, VEC_BYTES - size + alignment, *WILD[4:]]:
        with pytest.raises(KernelError, match="misaligned or outside on-chip memory"):
            run(n=offset)


@pytest.mark.parametrize(
    "line",
    [
        f"x = vf.load_align(a + n, vf.update_mask(f), block_stride=65535, {BLOCKS})",
        f"vf.store_align(a + n, vf.full(1.0), vf.update_mask(f), 65535, {BLOCKS})",
    ],
)
def test_skipped_blocks_cannot_fault(line):
    run = program(line, a=pl.DT_FP32)
    for offset, lanes in [(0, 8.0), (VEC_BYTES // 4 - 8, 8.0), (-(2**62), 0.0)]:
        run(n=offset, f=lanes)
    for offset, lanes in [(0, 9.0), (1, 0.0), (-8, 1.0)]:
        with pytest.raises(KernelError, match="has a block at byte address"):
            run(n=offset, f=lanes)


REFUSALS = {
    "y = vf.load_align(a, dist=pl.LoadDist.DINTLV_B8)": "two different names",
    "y, y = vf.load_align(a, dist=pl.LoadDist.DINTLV_B8)": "two different names",
    "y, z = vf.load_align(a)": "gives one result",
    "y = vf.load_align(a, m)": "a mask only in block mode",
    "y = vf.load_align(a, [1, 2, 3])": "not 3 values",
    f"y = vf.load_align(a, 0, {BLOCKS})": "takes a mask as its second argument",
    f"y = vf.load_align(a, m, block_stride=65536, {BLOCKS})": "out of range",
    f"y = vf.load_align(a, m, block_stride=f, {BLOCKS})": "must be an integer",
    f"m = vf.load_align(a, m, {BLOCKS})": "cannot load a mask in block mode",
    "m = vf.load_align(a, dist=pl.LoadDist.US_B8)": "cannot move a mask with US_B8",
    "vf.store_align(a, x)": "missing the required argument 'preg'",
    "vf.store_align(a, x, 0)": "needs a mask for 'preg'",
    "vf.store_align(a, x, m, 0, pl.StoreDist.PACK)": "too many",
    "vf.store_align(a, x, m, dist=pl.LoadDist.NORM)": "a member of pl.StoreDist",
    "vf.store_align(a, x, m, dist=pl.StoreDist.INTLV)": "INTLV needs two",
    "vf.store_align(a, x, x, m)": "use INTLV_B8",
    "vf.store_align(a, x, vf.full(1), m, dist=pl.StoreDist.INTLV)": "registers of one dtype",
    "vf.store_align(a, m, dist=pl.StoreDist.PACK4)": "cannot move a mask with PACK4",
    f"vf.store_align(a, m, {BLOCKS})": "not a mask",
    f"vf.store_align(a, x, x, m, {BLOCKS})": "not two",
    f"vf.store_align(a, x, m, [0, 1], {BLOCKS})": "needs a scalar for 'block_stride'",
    f"vf.store_align(a, x, m, 1, block_stride=1, {BLOCKS})": "two values for 'block_stride'",
    f"vf.store_align(a, x, m, offset=8, {BLOCKS})": "unknown keyword 'offset'",
    "vf.store_align(a, x, m, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_LOAD)": "DATA_BLOCK_COPY",
}


@pytest.mark.parametrize(("line", "message"), REFUSALS.items())
def test_illegal_forms_are_refused(line, message):
    with pytest.raises(CompileError, match=message) as caught:
        program(f"x, m = vf.full(1.0), vf.create_mask()\n{line}", a=pl.DT_FP32)()
    assert line_of(caught.value) == line


@pytest.mark.parametrize(
    ("dtype", "dist"), [(dtype, dist) for dtype in WIDTHS for dist in NO_UNSUFFIXED[dtype.size]]
)
def test_some_widths_need_a_suffix(dtype, dist):
    line = f"x = vf.load_align(a, dist=pl.LoadDist.{dist})"
    if dist in pl.StoreDist.__members__:
        line = (
            f"vf.store_align(a, {'x, ' * (dist == 'INTLV')}x, everything, dist=pl.StoreDist.{dist})"
        )
    with pytest.raises(CompileError, match=f"has no {dist} for {dtype.width}-bit data"):
        program(f"x = vf.load_align(a)\n{line}", a=dtype)()


def test_is_reg_says_what_is_loaded():
    body = "keep = vf.load_align(a, is_reg=False)\n" + show_mask("keep", "bits")
    body += """
keep = vf.load_align(a, is_reg=True)
vf.store_align(data, keep, everything)
first = vf.load_align(a, dist=pl.LoadDist.BRC, is_reg=False)
vf.store_align(a, first, everything)
"""
    a = np.arange(5, 261).astype(np.uint8)
    result = program(body, a=U8, bits=U8, data=U8)(a=a)
    assert result.bits.tolist() == np.unpackbits(a[:32], bitorder="little").tolist()
    assert result.data.tolist() == a.tolist()
    assert result.a.tolist() == [5] * 256


@pytest.mark.parametrize(
    "call",
    [
        "y, z = vf.load_align(a, dist=pl.LoadDist.DINTLV_B8",
        "y = vf.load_align(a, everything, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY",
    ],
)
def test_modes_that_cannot_load_a_mask(call):
    with pytest.raises(CompileError, match="leave out is_reg=False"):
        program(f"{call}, is_reg=False)", a=U8)()
