import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from reference.vf import unaligned as model
from support.data import U8, assert_same_bits, generators, random_mask
from support.kernels import line_of
from support.releases import other_warned_lines
from support.vector_programs import MASK, program

WIDTHS = [U8, pl.DT_BF16, pl.DT_FP32, pl.DT_INT64]
I32, VEC_BYTES = pl.DT_INT32, 256 * 1024

ALONE = """
    for i in pl.range(3):
        vf.store(out + 1, vf.load(a + 3, 5), n)
    vf.store(out + 1, vf.load(a + 3, post_update=True, count=1))
"""
CHAINED = """
    u, v = vf.load_unalign_init(), vf.unalign_reg_for_store()
    vf.load_unalign_pre(u, a + 3)
    for i in pl.range(3):
        vf.store_unalign(out + 1, vf.load_unalign(u, a + 3, 5), v, n, post_update=True)
    vf.store_unalign(out + 1, vf.load_unalign(u, a + 3), v, 256, post_update=True)
    vf.store_unalign_post(out + 1, align_reg=v, stride=0, post_update=True)
"""


@pytest.mark.parametrize("body", [ALONE, CHAINED], ids=["alone", "chained"])
@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@given(rng=generators)
def test_loads_step_and_stores_append(body, dtype, rng):
    size, lanes = dtype.size, 256 // dtype.size
    a, old = rng.integers(0, 256, (2, 2048), np.uint8)
    count = int(rng.choice([0, 1, lanes, lanes + 3, *rng.integers(0, lanes, 3)]))
    out = program(body, 2048, a=dtype, out=dtype)(a=a, out=old, n=count).out
    for trip, (start, stored) in enumerate([(3, count), (8, count), (13, count), (3, lanes)]):
        register = model.load_unalign(a[start * size :]).view(f"u{size}")
        model.store_unalign(old[(1 + trip * count) * size :], register, stored)
    assert_same_bits(out, old)


def test_interleaved_chains_collect_one_lane_a_row():
    body = """
        u, v = vf.unalign_reg_for_store(), vf.unalign_reg_for_store()
        for row in pl.range(n):
            vf.store_unalign(a, vf.full(row + 1), u, 1, post_update=True)
            vf.store_unalign(b, vf.full(-1, dtype=pl.DT_INT16), v, 2, post_update=True)
        vf.store_unalign_post(a, u, 2, post_update=True)
        vf.store_unalign_post(b, v, 64)
        vf.store(a, vf.full(9), 1)
        vf.store(b, vf.full(9), 1)
    """
    result = program(body, a=I32, b=I32)(n=3)
    assert result.a[:7].tolist() == [1, 2, 3, 0, 0, 9, 0]
    assert result.b[:5].tolist() == [-1, -1, -1, 9, 0]


def test_an_address_register_stores_every_lane():
    body = """
        u = vf.unalign_reg_for_store()
        for i in pl.range(2):
            offset = vf.create_addr_reg(65)
            vf.store_unalign(a, vf.full(i + 1), u, offset)
            vf.store_unalign_post(a, u, offset)
    """
    assert program(body, 1024, a=I32)().a[:130].tolist() == [1] * 64 + [0] + [2] * 64 + [0]


@pytest.mark.parametrize("dtype", [pl.DT_UINT16, pl.DT_FP32], ids=str)
@given(rng=generators)
def test_masks_append_one_bit_a_lane(dtype, rng):
    body = f"""{MASK}u = vf.unalign_reg_for_store()
for i in pl.range(2): vf.store_unalign(out, mask, u)
vf.store_unalign_post(out, u)"""
    mask, expected = random_mask(rng), np.zeros(256, np.uint8)
    for start in (0, 32 // dtype.size):
        model.store_mask_unalign(expected[start:], mask, dtype.size)
    assert_same_bits(program(body, m=U8, out=dtype)(m=mask).out, expected)


@pytest.mark.parametrize("count", ["2", "pl.astype(f, pl.DT_INT32)"])
def test_only_the_stored_lanes_need_to_lie_in_memory(count):
    run = program(f"vf.store(a + n, vf.full(1), {count})", a=U8)
    run(n=VEC_BYTES - 8, f=2.0)
    for offset in [VEC_BYTES - 4, 2, -4, 2**63 - 4, -(2**63)]:
        with pytest.raises(KernelError, match="misaligned or outside on-chip memory"):
            run(n=offset, f=2.0)


def test_wild_counts_are_clamped():
    run = program("vf.store(a, vf.full(1), n)", 512, a=I32)
    assert [run(n=n).a.sum() for n in (-(2**63), -1, 2**32, 2**63 - 1)] == [0, 0, 64, 64]


START = "x, u, v = vf.full(1), vf.load_unalign_init(), vf.unalign_reg_for_store()\n"


@pytest.mark.parametrize(
    "line",
    ["vf.store_unalign(a, x, v, 1, post_update=True)", "vf.squeeze_store_unalign(a, x, v)"],
)
def test_a_chain_that_is_not_flushed_warns(line):
    body = f"""{START}x = vf.squeeze(x, everything)
vf.store_unalign_post(a, v)
{line}
vf.store_unalign_post(a, vf.unalign_reg_for_store())"""
    with pytest.warns(KernelWarning, match="store_unalign_post follows this store") as caught:
        program(body, a=I32)()
    assert other_warned_lines(caught) == [line]


def test_a_chain_is_followed_through_variables():
    body = f"""{START}
for i in pl.range(n):
    vf.store_unalign(a, x, v, 1, post_update=True)
    if i == 1:
        vf.store_unalign_post(a, v)
        v = vf.unalign_reg_for_store()
vf.store_unalign_post(a, v)"""
    assert program(body, a=I32)(n=3).a.sum() == 3


REFUSALS = {
    "vf.store(a, x, 65)": "at most the 64 lanes",
    "vf.store(a, x, -1)": "cannot be negative",
    "vf.store(a, x, 1.5)": "must be an integer",
    "vf.store(a, everything)": "needs a data register",
    "y = vf.load_unalign(u, a)": "never primed",
    "y = vf.load_unalign(a, u)": "needs an alignment register",
    "vf.load_unalign_pre(v, a)": "needs an alignment register from vf.load_unalign_init",
    "vf.store_unalign_post(a, u)": "needs an alignment register from vf.unalign_reg_for_store",
    "vf.squeeze_store_unalign(a, x, u)": "from vf.unalign_reg_for_store",
    "vf.store_unalign(a, x, v, 1)": "needs post_update=True",
    "vf.store_unalign(a, everything, v, 1)": "takes no stride",
    "vf.store_unalign(b, everything, v)": "16- or 32-bit elements",
}


@pytest.mark.parametrize(("line", "message"), REFUSALS.items())
def test_illegal_forms_are_refused(line, message):
    with pytest.raises(CompileError, match=message) as caught:
        program(START + line, a=I32, b=U8)()
    assert line_of(caught.value) == line


def _stores(*numbers):
    return "; ".join(
        f"vf.store_unalign(a + {8 * k}, x, u{k}, 1, post_update=True)" for k in numbers
    )


def _posts(*numbers):
    return "; ".join(f"vf.store_unalign_post(a + {8 * k}, u{k})" for k in numbers)


def _chains(*lines):
    declarations = [f"u{k} = vf.unalign_reg_for_store()" for k in range(6)]
    return program("\n".join(["x = vf.full(7)", *declarations, *lines]), a=pl.DT_INT32)


FOUR = (0, 1, 2, 3)


@pytest.mark.parametrize(
    "lines",
    [
        [_stores(*FOUR), _posts(*FOUR), _stores(4), _posts(4)],
        [_stores(*FOUR), _posts(0), _stores(4), _posts(1, 2, 3, 4), _posts(5)],
        ["for i in pl.range(n):", *(f"    {_stores(k)}; {_posts(k)}" for k in range(5))],
        [
            _stores(*FOUR),
            f"if n:\n    {_posts(*FOUR)}; {_stores(4)}; {_posts(4)}",
            f"else:\n    {_posts(*FOUR)}",
        ],
    ],
)
def test_any_number_of_store_registers_one_after_another(lines):
    assert _chains(*lines)(n=1).a[:48:8].tolist() == [7, 7, 7, 7, 7, 0]


@pytest.mark.parametrize(
    ("lines", "culprit"),
    [
        ([_stores(*FOUR), _stores(4), _posts(*FOUR, 4)], 4),
        (["for i in pl.range(n):", *(f"    {_stores(k)}" for k in range(5)), _posts(*FOUR, 4)], 4),
        (
            [
                f"for i in pl.range(n):\n    {_stores(5)}\n    {_posts(5)}\n    {_stores(*FOUR)}",
                _posts(*FOUR),
            ],
            5,
        ),
    ],
)
def test_a_fifth_live_store_register_is_refused(lines, culprit):
    with pytest.raises(CompileError, match=r"5 alignment registers .* hardware has 4") as caught:
        _chains(*lines)()
    assert line_of(caught.value) == _stores(culprit)
