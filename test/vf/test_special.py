import textwrap
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypto_mlir import CompileError, KernelWarning
from reference.vf import special
from reference.vf.special import CTRL_AT_LAUNCH
from support.data import U8
from support.kernels import load
from support.vector_programs import program, show_mask

words = st.integers(-(2**63), 2**63 - 1)


def values_after(statements, *expressions, n=0):
    """The values of scalar expressions at the end of a kernel."""
    lines = [
        statements,
        "tile = pl.make_tile(pl.TileType([1, 8], pl.DT_INT64), addr=0)",
        "report(tile, " + ", ".join(expressions) + ")",
        "pl.store(out, tile, [0, 0])",
    ]
    out = np.zeros((1, 8), np.int64)
    reporting(len(expressions), "\n".join(lines))(out, n)
    return out[0, : len(expressions)].tolist()


@cache
def reporting(count, body):
    parameters = [f"v{i}" for i in range(count)]
    fills = "".join(
        f"    x = vf.full({name}, dtype=pl.DT_INT64)\n"
        f"    vf.store_align(tile, x, vf.update_mask({i + 1}, pl.DT_INT64))\n"
        for i, name in reversed(list(enumerate(parameters)))
    )
    return load(
        "@pl.vector_function\ndef clear():\n    vf.clear_spr()\n"
        f"@pl.vector_function\ndef report(tile, {', '.join(parameters)}):\n{fills}"
        "@pl.jit\ndef kernel(out: pl.Tensor[[1, 8], pl.DT_INT64], n: pl.DT_INT64):\n"
        + textwrap.indent(body, "    ")
    ).kernel


CTRL = "pl.get_ctrl_spr(0, 63)"
MODES = [f"pl.SaturationFlagMode.{name}" for name in ("FLOAT", "FLOAT8", "INT", "CAST")]
FLAGS = [f"pl.get_saturation_flag({mode})" for mode in MODES]


def test_the_state_at_launch():
    found = values_after("", CTRL, "pl.get_ctrl_spr(48, 60)", "pl.get_spr()", *FLAGS)
    assert found == [CTRL_AT_LAUNCH, 0x1001, 0, False, True, False, True]


@pytest.mark.filterwarnings("ignore:.*CTRL bit")
@pytest.mark.parametrize("field", [(6, 8), (6, 10), (45, 45), (48, 48), (53, 53), (59, 60)])
@given(value=words)
def test_set_ctrl_spr(field, value):
    start, end = field
    reads = CTRL, f"pl.get_ctrl_spr({start}, {end})"
    found = values_after(f"pl.set_ctrl_spr({start}, {end}, n)", *reads, n=value)
    ctrl = special.set_ctrl_spr(start, end, value)
    assert found == [ctrl, special.get_ctrl_spr(start, end, ctrl)]


def test_every_launch_starts_afresh_and_a_reset_clears_bit_48():
    body = f"first = {CTRL}\npl.set_ctrl_spr(59, 60, 1)\n"
    body += "pl.reset_ctrl_spr(59, 60)\npl.reset_ctrl_spr(48, 48)\npl.reset_ctrl_spr(6, 10)"
    for _ in range(2):
        assert values_after(body, "first", CTRL) == [CTRL_AT_LAUNCH, 0x1000000000000008]


@pytest.mark.parametrize(("enable", "n"), [("True", 1), ("False", 0), ("n", 2), ("n", 0)])
def test_saturation_flags(enable, n):
    body = "\n".join(f"pl.set_saturation_flag(mode={mode}, enable={enable})" for mode in MODES)
    ctrl = 1 << 60 | 8 | (1 << 53 if n else 1 << 48 | 1 << 50 | 1 << 59)
    assert values_after(body, CTRL, *FLAGS, n=n) == [ctrl, *[bool(n)] * 4]


def test_clear_spr():
    assert values_after("clear()", "pl.get_spr()") == [0]


@pytest.mark.parametrize("arguments", ["6, 8, 1", "9, 10, n", "45, 45, 1"])
def test_bits_without_an_effect_warn(arguments):
    with pytest.warns(KernelWarning, match="reads? back, but"):
        values_after(f"pl.set_ctrl_spr({arguments})", "n")


@cache
def mask_reader(statements):
    shown = show_mask("vf.get_mask_spr()", "tile") + show_mask(
        "vf.get_mask_spr(width=pl.MaskWidth.B16)", "tile", 256
    )
    return load(
        "@pl.vector_function\ndef show(tile):\n"
        f"    everything = vf.create_mask(dtype=pl.DT_UINT8)\n{textwrap.indent(shown, '    ')}"
        "@pl.jit\n"
        "def kernel(out: pl.Tensor[[1, 512], pl.DT_UINT8], high: pl.DT_INT64, low: pl.DT_INT64):\n"
        f"    {statements}\n"
        "    tile = pl.make_tile(pl.TileType([1, 512], pl.DT_UINT8), addr=0)\n"
        "    show(tile)\n"
        "    pl.store(out, tile, [0, 0])\n"
    ).kernel


@pytest.mark.parametrize(
    ("statements", "fixed"),
    [
        ("pl.set_mask_norm()", (-1, -1)),
        ("pl.set_vec_mask(high, low)", None),
        ("pl.set_mask_count(); pl.set_vec_mask(mask_high=high, mask_low=low)", None),
        ("pl.set_vec_mask(0xFFFF000000000001, 5)", (0xFFFF000000000001, 5)),
        ("pl.set_vec_mask(high, low); pl.reset_mask()", (-1, -1)),
    ],
)
@given(high=words, low=words)
def test_get_mask_spr(statements, fixed, high, low):
    out = np.zeros((1, 512), np.uint8)
    mask_reader(statements)(out, high, low)
    expected = [special.get_mask_spr(*(fixed or (high, low)), width) for width in (32, 16)]
    np.testing.assert_array_equal(out[0], np.concatenate(expected))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x = pl.get_ctrl_spr(5, 64)", "names bits 5..64"),
        ("x = pl.get_ctrl_spr(5, 4)", "names bits 5..4"),
        ("x = pl.get_ctrl_spr(n, 4)", "needs a constant integer for 'start_bit'"),
        ("pl.reset_ctrl_spr(-1, 6)", "names bits -1..6"),
        ("pl.reset_ctrl_spr(0, 63)", "cannot write bit 0"),
        ("pl.set_ctrl_spr(48, 50, 0)", "cannot write bit 49"),
        ("pl.set_ctrl_spr(6, 8, 7)", "no atomic dtype"),
        ("pl.set_ctrl_spr(6, 10, 24)", "writes 3 to bits 9..10"),
        ("pl.set_ctrl_spr(48, 48, 1.0)", "must be an integer scalar"),
        ("pl.set_saturation_flag(0, True)", "member of pl.SaturationFlagMode"),
        ("pl.set_vec_mask(0, 0.5)", "mask_low must be an integer scalar"),
        ("pl.vf.clear_spr()", "only be used inside @pl.vector_function"),
    ],
)
def test_refusals(statement, message):
    with pytest.raises(CompileError, match=message):
        values_after(statement, "n")


@pytest.mark.parametrize(
    "statement", ["x = pl.get_spr()", f"x = {CTRL}", "pl.reset_mask()", "pl.set_mask_count()"]
)
def test_kernel_functions_are_refused_in_a_vector_function(statement):
    with pytest.raises(CompileError, match="not supported inside @pl\\.vector_function"):
        program(statement, a=U8)()
