"""The forms of Vec tiles, their ops and their flags that some release refuses."""

import numpy as np
import pytest

from pypto_mlir import CompileError, KernelError, KernelWarning
from pypto_mlir.vendor_errors import MutexMismatch, PyptoProWarning
from support.kernels import block, kernel, line_of, suite
from support.releases import (
    NEWEST,
    OLDER,
    expect_verdicts,
    pinned,
    portability_warnings,
    under_every_pin,
)

TILES = """
    kind = pl.TileType(shape=[8, 32], dtype=pl.DT_FP32)
    ring = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    single = pl.make_tile_group(type=kind, addrs=2048, mutex_ids=[2])
    t = pl.make_tile(kind, addr=4096)
    column = pl.make_tile(pl.TileType(shape=[32, 1], dtype=pl.DT_FP32), addr=8192)
    row = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_FP32), addr=8192)
    counts = pl.make_tile(pl.TileType(shape=[32, 1], dtype=pl.DT_INT32), addr=8192)
    bits = pl.make_tile(pl.TileType(shape=[32, 32], dtype=pl.DT_UINT8), addr=9216)
"""
REFUSED, PORTABLE, NEWEST_ONLY = "refuse refuse warn", "run run run", "refuse run run"


def on_tiles(body):
    return kernel("n: pl.DT_INT64", suite("with pl.section_vector()", TILES, body))


@pytest.mark.parametrize(
    ("valid_shape", "expected"),
    [("[4, 32]", REFUSED), ("[-1, 32]", REFUSED), ("[8, -1]", REFUSED), ("[-1, -1]", PORTABLE)],
)
@pytest.mark.parametrize(
    "make", ["make_tile(k, addr=0)", "make_tile_group(type=k, addrs=0, depth=2)"]
)
def test_setting_a_valid_shape_that_the_type_fixes(make, valid_shape, expected):
    body = block(
        f"k = pl.TileType(shape=[8, 32], dtype=pl.DT_FP32, valid_shape={valid_shape})",
        f"pl.set_validshape(pl.{make}, [n, 8])",
    )
    expect_verdicts(on_tiles(body), expected, "set_validshape", "[-1, -1]")


@pytest.mark.parametrize(
    "call",
    [
        *(f"{op}(column, column, column)" for op in ["add", "sub", "mul", "div"]),
        *(f"{op}(column, column, column)" for op in ["maximum", "minimum"]),
        *(f"{op}(column, column)" for op in ["abs", "relu", "exp", "log", "sqrt", "rsqrt"]),
        *(f"{op}(counts, counts, counts)" for op in ["shl", "shr", "and_"]),
        "xor(counts, counts, counts, t)",
        "and_(counts, counts, 1)",
        "lt(bits, column, column)",
        "select(column, bits, column, 0.0, t)",
        "add(row, row, column)",
    ],
)
def test_a_column_as_an_operand(call):
    expect_verdicts(on_tiles(f"pl.{call}"), REFUSED, call, "`[1, R]` tile")


def test_the_ops_that_take_columns():
    body = """
        pl.add(row, row, row)
        pl.mul(column, column, 2.0)
        pl.maximum(column, column, n)
        pl.lt(bits, column, 0.0)
        pl.neg(column, column)
        pl.recip(column, column)
        pl.expands(column, 1.0)
        pl.cast(counts, column)
        pl.maximum(column, t, t, dim=0)
        pl.expand_sub(t, t, column)
        pl.select(row, bits, row, row, column)
    """
    expect_verdicts(on_tiles(body), PORTABLE)


@pytest.mark.parametrize(
    "body",
    [
        *(f"slot = ring{access}" for access in (".next()", ".current()", ".previous()", "[n]")),
        "slot = ring.next() if n else t",
        "slot = (t, ring.next())[n]",
    ],
)
def test_reinterpreting_a_slot_that_is_chosen_at_run_time(body):
    main = on_tiles(block(body, "pl.reinterpret(slot, shape=[16, 16])"))
    expect_verdicts(main, REFUSED, "pl.reinterpret")


@pytest.mark.parametrize("source", ["ring", "ring[1]", "single.next()", "single[n]", "t"])
def test_reinterpreting_what_has_a_known_address(source):
    expect_verdicts(on_tiles(f"pl.reinterpret({source}, shape=[16, 16])"), NEWEST_ONLY)


def test_a_larger_view_warns_and_reaches_the_next_tile():
    main = kernel(
        "y: T[[2, 8], F32]",
        """
        first, second = tile([1, 8], F32), tile([1, 8], F32, addr=32)
        pl.expands(first, 1.0)
        pl.expands(second, 2.0)
        pl.system.bar_all()
        pl.store(y, pl.reinterpret(first, shape=[2, 8]), [0, 0])
        """,
    )
    with pytest.warns(KernelWarning, match="64 bytes, which exceeds the original's 32"):
        main(y := np.zeros((2, 8), np.float32))
    assert y[:, 0].tolist() == [1, 2]


def test_a_larger_view_cannot_leave_its_space():
    body = """
        bias = pl.reinterpret(tile([1, 16], F32, Space.Bias, addr=4032), shape=[1, 32])
        pl.move(bias, tile([1, 32], F16, Space.Mat))
    """
    main = kernel("n: I64", suite("with pl.section_cube()", body))
    with (
        pytest.warns(KernelWarning),
        pytest.raises(KernelError, match="128 bytes from address 4032"),
    ):
        main(0)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        *(
            (f"pl.RoundMode.CAST_{m}", "run refuse warn")
            for m in ("ROUND", "FLOOR", "TRUNC", "ODD")
        ),
        *(
            (mode, PORTABLE)
            for mode in ("None", "pl.RoundMode.CAST_RINT", "pl.RoundMode.CAST_NONE")
        ),
    ],
)
def test_the_mode_of_a_cast_to_fp8(mode, expected):
    body = f"""
        small = pl.make_tile(pl.TileType(shape=[8, 32], dtype=pl.DT_FP8E5M2), addr=0)
        pl.cast(small, t, mode={mode})
        pl.cast(t, small, mode=pl.RoundMode.CAST_FLOOR)
    """
    expect_verdicts(on_tiles(body), expected, "pl.cast(small", "CAST_RINT")


def test_a_cast_to_fp8_rounds_ties_to_even():
    main = kernel(
        "x: T[[1, 32], F32], y: T[[3, 32], F32]",
        """
        wide, small = tile([1, 32], F32), tile([1, 32], pl.DT_FP8E4M3FN, addr=128)
        ones = tile([1, 32], F32, addr=256)
        pl.expands(ones, 1.0)
        for form in pl.range(3):
            pl.load(wide, x, [0, 0])
            if form == 0:
                pl.cast(small, wide)
            elif form == 1:
                pl.cast(small, wide, mode=pl.RoundMode.CAST_CEIL)
            else:
                pl.mul_cast(small, wide, ones, target_type=pl.DT_FP8E4M3FN)
            pl.cast(wide, small)
            pl.store(y, wide, [form, 0])
        """,
    )
    main(np.resize(np.float32([17, 19, -17, 16.5]), (1, 32)), y := np.zeros((3, 32), np.float32))
    assert y[:, :4].tolist() == [[16, 20, -16, 16]] * 3


@under_every_pin
def test_the_operands_of_mrgsort2(release):
    main = kernel(
        "runs: pl.Tensor[[4, 16], pl.DT_FP32]",
        """
        kind = pl.TileType(shape=[4, 16], dtype=pl.DT_FP32)
        whole, row = pl.make_tile(kind, addr=0), pl.TileType(shape=[1, 16], dtype=pl.DT_FP32)
        rows = pl.make_tile_group(type=row, addrs=0, depth=4)
        pl.load(whole, runs, [0, 0])
        pl.mrgsort2(rows[0], rows[1], rows[2], rows[3])
        pl.store(runs, whole, [0, 0])
        """,
    )
    runs = np.zeros((4, 16), np.float32)
    runs[:, ::2] = np.arange(32, 0, -1).reshape(8, 4).T
    destination, sources = (0, [1, 3]) if release == OLDER else (2, [0, 1])
    expected = sorted(runs[sources, ::2].ravel(), reverse=True)[:8]
    with pinned(release), portability_warnings() as found:
        main(runs)
    assert runs[destination, ::2].tolist() == expected
    assert ["mrgsort2" in line_of(warning) for warning in found] == [True] * (release is None)


GROUP = "pl.make_tile_group(type=kind, addrs={}, mutex_ids={})"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pl.argmax(counts, t)", NEWEST_ONLY),
        ("pl.argmin(counts, t, dim=0)", NEWEST_ONLY),
        ("pl.argmax(counts, t, t)", PORTABLE),
        (GROUP.format(16384, "'auto', depth=2"), NEWEST_ONLY),
        ("pl.prod(column, t, t)", NEWEST_ONLY),
        ("pl.expand_add(t, t, column)", NEWEST_ONLY),
        ("pl.expand_expdif(t, t, column)", NEWEST_ONLY),
        ("pl.rem(t, t, 3); pl.or_(bits, bits, 1); pl.not_(bits, bits)", PORTABLE),
        ("modes = pl.ReduceMode.SUM, pl.CompareMode.GE", PORTABLE),
    ],
)
def test_what_the_newest_release_adds(line, expected):
    expect_verdicts(on_tiles(line), expected, line)


@pytest.mark.parametrize(
    ("line", "warns"),
    [
        (GROUP.format(0, [3, 4]), True),
        (GROUP.format(2048 + 32, [3]), True),
        (GROUP.format(0, [[0, 3], [1, 4]]), False),
        (GROUP.format(4096, [3]), False),
        (GROUP.format([16384, 16384], [3, 4]), False),
    ],
)
def test_overlapping_slots_that_share_no_id(line, warns):
    translate = on_tiles(line).definition.translate
    assert translate().warnings == translate(release=OLDER).warnings == []
    found = translate(release=NEWEST).warnings
    assert [(type(w), line_of(w)) for w in found] == [(MutexMismatch, line)] * warns
    assert all(isinstance(w, PyptoProWarning) and isinstance(w, KernelWarning) for w in found)


FLAG = """
    pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id={0})
    pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id={0})
"""


@under_every_pin
def test_a_pair_of_pipes_has_eight_flags(release):
    assert not on_tiles(FLAG.format(7)).definition.translate(release=release).warnings
    with pytest.raises(CompileError, match=r"event_id 8 must be in \[0, 7\]") as caught:
        on_tiles(FLAG.format(8)).definition.translate(release=release)
    assert "sync_src" in line_of(caught.value)


def test_a_flag_id_above_seven_at_run_time():
    main = on_tiles(FLAG.format("n"))
    main(7)
    with pytest.raises(KernelError, match=r"event_id 8 is out of range \[0, 7\]") as caught:
        main(8)
    assert "sync_src" in line_of(caught.value)
