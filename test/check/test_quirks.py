"""Ops that the device builds and runs, but not as they read; with no pin, and with each."""

import re
from functools import cache
from textwrap import indent

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, Pipeline
from pypto_mlir.releases import RELEASES
from pypto_mlir.runtime.launch.executable import Executable
from support.checked_cases import findings_of, lines_of
from support.kernels import block, kernel, suite, switch
from support.vector_programs import vector_function

OLDER, NEWEST = RELEASES
pytestmark = pytest.mark.parametrize("release", [None, *RELEASES])

HELPERS = """
def make(shape, dtype, space, addr=0, layout=None, compact=0):
    kind = pl.TileType(
        shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=compact
    )
    return pl.make_tile(kind, addr=addr)

def ring(shape, dtype, space, addrs):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=addrs, mutex_ids=[0, 1])
"""
NAMES = {"F8": pl.DT_FP8E4M3FN, "E8": pl.DT_FP8E8M0, "Mode": pl.AccToVecMode}


class Program:
    """Cases that fill the line `{}` of a kernel or its prelude. They see `n`, `m` and `x`."""

    def __init__(self, cases, frame="{}", prelude=""):
        def filled(text):
            choice = switch(cases.values())
            return re.sub(r"(?m)^( *)\{\}$", lambda hole: indent(choice, hole[1]), block(text))

        self.cases, body, prelude = list(cases), filled(frame), filled(prelude)
        parameters = "case: pl.DT_INT64, n: pl.DT_INT64, m: pl.DT_INT64, x: pl.Tensor[[N, N], F32]"
        self.kernel = kernel(parameters, body, f"{HELPERS}\n{prelude}\n", **NAMES)
        self.compiled = cache(self._compile)

    def _compile(self, release):
        module, op, _ = self.kernel.definition.translate(release=release)
        return Executable(module, op, Pipeline.host(checks=("quirks", "extents")))

    def __call__(self, release, case, n=0, m=0, blocks=1):
        arguments = self.cases.index(case), n, m, np.zeros((64, 64), np.float32)
        return findings_of(self.compiled(release).launch, arguments, blocks)


def only(findings, severity, kind="quirk"):
    (finding,) = findings
    assert (finding.kind, finding.severity) == (kind, severity)
    return finding


MIXED = """
    acc, full = make([32, 64], F32, Space.Acc), make([32, 64], F32, Space.Vec)
    half, halves = make([16, 64], F32, Space.Vec), make([32, 64], F16, Space.Vec)
    narrow, part = make([32, 32], F32, Space.Vec), make([16, 64], F16, Space.Vec)
    factors = make([1, 64], I64, Space.Scaling)
    with pl.section_cube():
        {}
    with pl.section_vector():
        pass
"""
MOVES = Program(
    {
        "scalar": "pl.move(full, acc, scale=0.5)",
        "tile": "pl.move(full, acc, scale=factors)",
        "kept": """
            pl.move(halves, acc, scale=0.5)
            pl.move(half, acc, [16, 0])
            pl.move(full, acc, scale=1.0)
            pl.store(x, acc, [0, 0], scale=0.5)
        """,
        "single": "pl.set_validshape(acc, [n, 64])\npl.move(half, acc)",
        "rows": """
            pl.set_validshape(acc, [n, m])
            pl.move(make([8, 64], F32, Space.Vec), acc, acc_to_vec_mode=Mode.DualModeSplitM)
        """,
        "columns": """
            pl.set_validshape(acc, [n, m])
            pl.move(make([32, 16], F32, Space.Vec), acc, acc_to_vec_mode=Mode.DualModeSplitN)
        """,
        "unsplit": """
            pl.set_validshape(half, [32, 64])
            pl.move(half, acc, acc_to_vec_mode=Mode.DualModeSplitM)
            pl.move(half, acc, [0, 0], acc_to_vec_mode=Mode.DualModeSplitM)
            pl.move(narrow, acc, acc_to_vec_mode=Mode.DualModeSplitN)
        """,
    },
    MIXED,
)
EXTRACTS = Program(
    {
        "scale": "pl.move(part, acc, [16, 0], scale=0.5)",
        "offset": "pl.move(part, acc, [16, 0], scale=factors)",
    },
    MIXED,
)


def test_a_move_between_fp32_tiles_loses_its_scale(release):
    for case in ("scalar", "tile"):
        finding = only(MOVES(release, case), "error")
        assert "scale=" in lines_of(finding)[0]
        assert (finding.tile, finding.pipe) == ("full", "FIX")
    assert not MOVES(release, "kept")


@pytest.mark.parametrize("dropped", ["scale", "offset"])
def test_a_move_with_an_offset_and_a_scale_loses_one(release, dropped):
    if release == NEWEST:
        with pytest.raises(CompileError, match=NEWEST):
            EXTRACTS(release, dropped)
    else:
        assert only(EXTRACTS(release, dropped), "error").message.endswith(f"drops the {dropped}")


@pytest.mark.parametrize(
    ("case", "fits", "overflows", "share"),
    [
        ("single", (16, 64), (17, 64), "[17, 64]"),
        ("rows", (16, 64), (17, 64), "[9, 64]"),
        ("columns", (32, 32), (32, 33), "[32, 32]"),
    ],
)
def test_a_share_must_fit_its_vec_tile(release, case, fits, overflows, share):
    assert not MOVES(release, case, *fits)
    assert f"writes {share} elements" in only(MOVES(release, case, *overflows), "warning").message
    assert not MOVES(release, "unsplit")


def products(scale_addresses, cases):
    return Program(
        cases,
        f"""
        acc = make([16, 16], F32, Space.Acc)
        lefts = ring([16, 128], F8, Space.Left, [0, 0x800])
        shared = ring([128, 16], F8, Space.Right, [0, 0])
        scales = ring([16, 4], E8, Space.ScaleLeft, {scale_addresses})
        one = make([4, 16], E8, Space.ScaleRight)
        with pl.section_cube():
            {{}}
        """,
    )


MX = products(
    [0, 0x80],
    {
        "slots": "pl.matmul_mx(acc, lefts[n], shared[n], scales[m], one)",
        "tails": """
            left, right = lefts[0], shared[0]
            pl.set_validshape(left, [5, n])
            pl.set_validshape(right, [n, 7])
            pl.matmul_mx(acc, left, right, scales[0], one)
        """,
    },
)
PACKED_SCALES = products(
    [0, 0x40], {"slot": "pl.matmul_mx(acc, lefts[n], shared[n], scales[n], one)"}
)


def test_each_slot_of_the_scales_lies_at_a_sixteenth_of_its_data(release):
    assert not MX(release, "slots", 0, 0)
    assert not MX(release, "slots", 1, 1)
    assert (
        "0x0, but the device reads those scales at 0x80"
        in only(MX(release, "slots", 1, 0), "error").message
    )
    if release == NEWEST:
        with pytest.raises(CompileError, match=NEWEST):
            PACKED_SCALES(release, "slot")
    else:
        assert not PACKED_SCALES(release, "slot", 0)
        assert "0x40" in only(PACKED_SCALES(release, "slot", 1), "error").message


def test_the_valid_k_of_an_mx_product_is_a_multiple_of_64(release):
    assert not MX(release, "tails", 64)
    with pytest.raises(KernelError, match="k = 96"):
        MX(release, "tails", 96)


def repack(rows, compact):
    return f"""
        nd = make([64, 64], F16, Space.Vec)
        nz = make([{rows}, 64], F16, Space.Vec, 0x4000, pl.NZ, {compact})
        pl.set_validshape(nd, [40, m])
        pl.set_validshape(nz, [n, m])
        pl.move(nz, nd)
    """


TILES = Program(
    {
        **{(rows, compact): repack(rows, compact) for rows in (64, 65) for compact in (0, 1)},
        "ssbuf": "pl.ssbuf_store(pl.struct('Note', value=n), m)",
        "strided": """
            row = make([1, 16], F32, Space.Vec)
            pl.set_validshape(row, [1, m])
            pl.load(row, pl.make_tensor(x, [16, 16], [64, n]), [0, 0])
        """,
    },
    "with pl.section_vector():\n    {}",
)


def test_a_move_to_nz_packs_its_strips_whatever_compact_says(release):
    assert "48 rows apart" in only(TILES(release, (64, 0), 40, 64), "warning").message
    assert "declared 65" in only(TILES(release, (65, 0), 64, 17), "warning").message
    assert not TILES(release, (64, 0), 49, 64)
    assert not TILES(release, (64, 0), 40, 16)
    assert not TILES(release, (64, 1), 40, 64)
    assert not TILES(release, (65, 1), 64, 64)


def test_an_ssbuf_offset_is_a_multiple_of_4(release):
    assert not TILES(release, "ssbuf", m=4)
    with pytest.raises(KernelError, match="offset 2 is not aligned"):
        TILES(release, "ssbuf", m=2)


def test_a_run_ignores_its_stride(release):
    assert (
        "stride along that axis is 2"
        in only(TILES(release, "strided", 2, 16), "warning", "bounds").message
    )
    assert not TILES(release, "strided", 2, 1)
    assert not TILES(release, "strided", 1, 16)


SQUEEZE = "kept = vf.squeeze(words, b32)"
STORE = "vf.store_unalign(t, kept, u, post_update=True)"
CHAIN = suite("for i in pl.range(n)", SQUEEZE, STORE) + "vf.store_unalign_post(t, u)"
SELECT = "chosen = vf.select(words, zeros, {})"
WIDEN = "wide = vf.astype({}, dtype=F32, layout=pl.CastLayout.{})"
REGISTERS = Program(
    {
        "chain": CHAIN,
        "squeezes": suite("for i in pl.range(n)", SQUEEZE),
        "no count": suite(
            "for i in pl.range(n)",
            "kept = vf.squeeze(words, b32, gather_mode=pl.SqueezeMode.NO_STORE_REG)",
        ),
        "select": block("is_less = vf.lt(halves, 1.0, b16)", SELECT.format("is_less")),
        "respaced": block(
            "is_less = vf.lt(halves, 1.0, b16)",
            "low, high = vf.interleave(is_less, is_less)",
            SELECT.format("low"),
            "wider = vf.unpack(is_less)",
            SELECT.format("wider"),
            "is_less = vf.load_align(t)",
            SELECT.format("is_less"),
        ),
        "odd": WIDEN.format("halves, b32", "ONE"),
        "odd, combined": block(
            "tail = vf.update_mask(n)",
            "both = vf.and_(tail, b16, b16)",
            WIDEN.format("halves, both", "ONE"),
        ),
        "widened": block(
            WIDEN.format("halves, b32", "ZERO"),
            WIDEN.format("halves, b16", "ONE"),
            "small = vf.load_align(t, dtype=F8)",
            WIDEN.format("small, b32", "ONE"),
            "every_bit = vf.mask_gen_with_reg_tensor(words)",
            WIDEN.format("halves, every_bit", "ONE"),
        ),
    },
    """
    t = make([1, 1024], U32, Space.Vec)
    with pl.section_vector():
        if pl.get_block_idx() < m:
            clear()
        body(t, case, n)
    """,
    vector_function("clear()", "vf.clear_spr()")
    + vector_function(
        "body(t, case, n)",
        "b16, b32, u = vf.create_mask(dtype=F16), vf.create_mask(), vf.unalign_reg_for_store()",
        "words, zeros = vf.load_align(t), vf.full(0, dtype=U32)",
        "halves = vf.load_align(t, dtype=F16)",
        "{}",
    ),
)


def test_each_core_clears_ar_before_its_squeeze_stores(release):
    assert not REGISTERS(release, "chain", 3, 2, blocks=2)
    finding = only(REGISTERS(release, "chain", 3, 1, blocks=2), "error")
    assert (lines_of(finding), finding.count) == ([STORE], 3)
    assert "1" in str(finding.core)


def test_squeezes_alternate_with_their_stores(release):
    for _ in range(2):
        assert not REGISTERS(release, "squeezes", 1, blocks=2)
    assert not REGISTERS(release, "no count", 2)
    assert lines_of(only(REGISTERS(release, "squeezes", 2), "warning")) == [SQUEEZE] * 2


def test_a_select_of_words_under_a_compare_of_halves(release):
    assert lines_of(only(REGISTERS(release, "select"), "warning")) == [SELECT.format("is_less")]
    assert not REGISTERS(release, "respaced")


def test_a_b32_mask_has_no_odd_half_to_widen(release):
    for case in ("odd", "odd, combined"):
        assert "all zeros" in only(REGISTERS(release, case, 5), "warning").message
    assert not REGISTERS(release, "widened")
