"""Mixtures of mask widths and dtypes that working kernels use, and the few that are errors."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelWarning
from support.data import U8
from support.kernels import load
from support.vector_programs import VectorProgram, program

NAMES = {
    **{f"b{bits}": f"vf.create_mask(dtype=pl.DT_UINT{bits})" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"vf.full(3, dtype=pl.DT_UINT{bits})" for bits in (8, 16, 32, 64)},
    **{f"i{bits}": f"vf.full(1, dtype=pl.DT_INT{bits})" for bits in (8, 16, 32)},
    **{name.lower(): f"vf.full(2.0, dtype=pl.DT_{name})" for name in ("FP16", "BF16", "FP32")},
}
TILES = {"t8": U8, "t16": pl.DT_UINT16, "t32": pl.DT_UINT32, "tf": pl.DT_FP32}


def run(lines):
    """Every tile starts as bytes of 0xFF. The result is `y`, as raw bytes."""
    body = "".join(f"{name} = {value}\n" for name, value in NAMES.items() if name in lines)
    body += f"{lines}\nvf.store_align(out, y, everything)"
    filled = dict.fromkeys(TILES, np.full(512, 0xFF, np.uint8))
    return VectorProgram(body, TILES | {"out": U8}, 512)(**filled).out[:256]


def halves(*values):
    return np.uint16(values)


def words(*values):
    return np.uint32(values)


STORED = "vf.store_align(t16, u16, b32{}); y = vf.load_align(t16)"
PREDECLARED = "m = vf.create_mask(dtype=pl.DT_UINT8)\n"
SILENT = [
    # Widening under the destination's mask.
    ("y = vf.astype(fp16, b32, dtype=pl.DT_FP32)", np.float32([2])),
    ("y = vf.astype(u8, b32, dtype=pl.DT_UINT32)", words(3)),
    ("y = vf.astype(u8, b16, dtype=pl.DT_UINT16)", halves(3)),
    ("y = vf.astype(vf.bit_cast(u8, dtype=pl.DT_INT4), b16, dtype=pl.DT_INT16)", halves(3, 0)),
    *(
        (f"y = vf.astype(u8, b32, dtype=pl.DT_UINT32, layout=pl.CastLayout.{layout})", words(0))
        for layout in ("ONE", "TWO", "THREE")
    ),
    # The source's mask stores the wider result.
    (
        "vf.store_align(tf, vf.exp_sub(fp16, fp16, b16), b16); y = vf.load_align(tf)",
        np.float32([1]),
    ),
    ("y = vf.astype(fp32, b16, dtype=pl.DT_FP16)", np.float16([2, 0])),
    ("y = vf.astype(fp16, b32, dtype=pl.DT_BF16)", halves(0x4000, 0)),
    # 16-bit data stored under b32.
    (STORED.format(""), halves(3, 0xFFFF)),
    (STORED.format(", dist=pl.StoreDist.NORM_B16"), halves(3, 0xFFFF)),
    (STORED.format(", dist=pl.StoreDist.PACK_B32"), halves(3, 0xFFFF).repeat(64)),
    (STORED.format(", dist=pl.StoreDist.PACK4"), halves(0x303, 0xFFFF).repeat([32, 96])),
    # A declaration only says that the name is a mask.
    (PREDECLARED + "m = vf.eq(u32, 3, b32); y = vf.add(u32, u32, m)", words(6)),
    (
        PREDECLARED
        + "m, _ = vf.de_interleave(b32, b32, dtype=pl.DT_UINT16)\ny = vf.add(u16, u16, m)",
        halves(6),
    ),
    *(
        (
            PREDECLARED + f"m = vf.load_align({tile}, dist=pl.LoadDist.{dist})\n"
            "y = vf.add(u16, u16, m)",
            halves(6),
        )
        for tile, dist in (("t8", "NORM"), ("tf", "US"), ("t16", "DS"))
    ),
    # Another dtype of the same width.
    ("y = vf.add(u32, u32, vf.update_mask(64, pl.DT_FP32))", words(6)),
    ("y = vf.add(u16, u16, vf.create_mask(dtype=pl.DT_BF16))", halves(6)),
    # Histograms take b8, or a mask of unknown granularity.
    *(
        (
            f"y = vf.full(0, b16, dtype=pl.DT_UINT16); y = vf.histograms(u8, {mask})\n"
            "vf.store_align(t16, y, b16)",
            halves(0, 256).repeat([3, 125]),
        )
        for mask in ("b8", "vf.or_(b8, b32, b8)")
    ),
    # Liberties with dtypes.
    ("y = vf.select(u16, bf16, vf.create_mask(pl.MaskPattern.ALLF, pl.DT_BF16))", halves(0x4000)),
    ("y = vf.select(u8, u8, vf.eq(u8, u32, b8, cmp_dtype=pl.DT_UINT8))", np.uint8([3])),
    ("y = vf.squeeze(i32, b32, dtype=pl.DT_UINT32)", words(1)),
    ("y = vf.shift_left(u32, i32, b32)", words(6)),
    ("y = vf.or_(fp32, fp32, b32)", np.float32([2])),
    *(
        (f"vf.store_align({tile}, {register}, b8); y = vf.load_align({tile})", lanes)
        for tile in ("tf", "t32")
        for register, lanes in (("i32", words(1)), ("u32", words(3)), ("fp16", np.float16([2])))
    ),
    (
        "vf.store_align(t8, u16, b16, dist=pl.StoreDist.PACK); y = vf.load_align(t8)",
        np.uint8([3, 0xFF]).repeat(128),
    ),
    ("y = vf.load_align(t8, dtype=pl.DT_FP4E2M1)", np.uint8([0xFF])),
    ("y = vf.load_align(t8, dtype=pl.DT_FP8E8M0)", np.uint8([0xFF])),
    (
        "vf.store_align(tf, b16); m = vf.create_mask(); m = vf.load_align(tf)\n"
        "y = vf.select(u8, vf.full(0, dtype=pl.DT_UINT8), m)",
        np.uint8([3, 0]),
    ),
]


@pytest.mark.parametrize(("lines", "pattern"), SILENT, ids=[lines for lines, _ in SILENT])
def test_this_compiles_silently(lines, pattern):
    np.testing.assert_array_equal(run(lines), np.resize(pattern.view(np.uint8), 256))


def test_a_coarser_mask_on_logic_works_and_warns():
    with pytest.warns(KernelWarning, match="its mask is b32"):
        assert run("y = vf.and_(u16, u16, b32)").view(np.uint16).tolist() == [3, 0] * 64


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        *((f"y = u16; y = vf.histograms(u8, b{n})", "needs a b8 mask") for n in (16, 32, 64)),
        ("y = vf.add(u8, u8, u8)", "needs a mask for 'preg'"),
        ("y = vf.add(u8, u8, 1)", "needs a mask for 'preg'"),
        ("y = vf.add(b8, b8, b8)", "needs a data register"),
        ("y = vf.shift_left(b8, 1, b8)", "needs a data register"),
        ("y = vf.bit_cast(b8, dtype=pl.DT_UINT8)", "needs a data register"),
        *((f"y = vf.{op}(u8, b8, b8)", "one of each") for op in ("and_", "or_", "xor", "select")),
        *((f"y, z = vf.{op}(b8, u8)", "one of each") for op in ("interleave", "de_interleave")),
        *((f"y, z = vf.{op}(b64, b64)", "64") for op in ("interleave", "de_interleave")),
        ("y = vf.mask_gen_with_reg_tensor(u8)", "does not take ui8"),
        ("y = vf.mask_gen_with_reg_tensor(u64)", "does not take ui64"),
        ("y = vf.add(u32, i32, b32)", "registers of one dtype"),
        ("y = vf.select(u16, u32, b32)", "registers of one dtype"),
        ("y = vf.eq(u16, bf16, b16)", "registers of one dtype"),
        ("y, y = vf.load_align(t8, dist=pl.LoadDist.DINTLV_B8)", "two different names"),
    ],
)
def test_this_is_an_error(lines, message):
    with pytest.raises(CompileError, match=message):
        run(lines)


def test_accesses_go_past_their_tiles():
    body = """
        far = vf.load_align(
            a, everything, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=32
        )
        first = vf.load_align(a, 256, dist=pl.LoadDist.BRC, post_update=True)
        second = vf.load_align(a, 256, dist=pl.LoadDist.BRC, post_update=True)
        vf.store_align(d, vf.load_align(a, 56), vf.update_mask(9), 56)
        vf.store_align(b, first, second, everything, dist=pl.StoreDist.INTLV)
    """
    run = program(body, **dict.fromkeys("abcde", pl.DT_FP32))
    result = run(a=np.full(64, 1, np.float32), b=np.float32([5, 6]), e=np.float32([2, 3]))
    assert result.b.tolist() == result.c.tolist() == [1, 2] * 32
    assert result.d[55:].tolist() == [0] + [1] * 8
    assert result.e[:2].tolist() == [5, 3]


def test_loads_ignore_the_valid_shape():
    run = VectorProgram("vf.store_align(b, vf.load_align(a), everything)", {"a": U8, "b": U8})
    tile = "pl.make_tile(pl.TileType(shape=[1, 256], dtype=pl.DT_UINT8), addr=0)"
    narrowed = tile.replace("8)", "8, valid_shape=[-1, -1])")
    source = run.source.replace(
        f"    body({tile}", f"    a = {narrowed}\n    pl.set_validshape(a, [1, 3])\n    body(a"
    )
    assert source != run.source
    data = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(run(a=data, launch=load(source).kernel).b, data)
