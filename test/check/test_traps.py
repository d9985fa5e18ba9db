"""Integer traps, the indices of tile ops, and constants that lose their value in print."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.checked_cases import TileCases, VectorCases, lines_of

REGISTERS = VectorCases(
    {
        "data": ([1, 256], pl.DT_UINT8, 0),
        "bins": ([1, 128], pl.DT_UINT16, 256),
        "counts": ([1, 64], pl.DT_INT32, 512),
        "out": ([1, 64], pl.DT_INT32, 768),
    },
    {
        "histogram": """
            total = vf.load_align(bins)
            for trip in pl.range(n):
                x = vf.load_align(data)
                total = vf.histograms(x, everything, hist_type=pl.HistType.FREQUENCY)
            vf.store_align(bins, total, everything)
        """,
        "upper running sums": """
            total = vf.load_align(bins)
            for trip in pl.range(n):
                x = vf.load_align(data)
                total = vf.histograms(x, everything, bin_type=pl.BinType.BIN1)
            vf.store_align(bins, total, everything)
        """,
        "shift": "vf.store_align(out, vf.shift_left(ones, vf.load_align(counts), first), first)",
        "shift, then drop lanes": """
            shifted = vf.shift_right(ones, vf.load_align(counts), everything)
            vf.store_align(out, shifted, first)
        """,
        "shift, then select": """
            some = vf.update_mask(60)
            shifted = vf.adds(vf.shift_right(ones, vf.load_align(counts), some), 1, some)
            is_late = vf.ge(vf.arange(0, I32), n, some)
            vf.store_align(out, vf.select(ones, shifted, is_late), some)
        """,
        "scalar shift": "vf.store_align(out, vf.shift_right(ones, m, first), everything)",
        "mask": "vf.store_align(out, ones, vf.update_mask(m))",
        "unsigned mask": """
            vf.store_align(out, ones, vf.update_mask(0xFFFFFFFF))
            vf.store_align(counts, ones, vf.update_mask(pl.astype(m, pl.DT_UINT32)))
        """,
    },
    before="ones, first = vf.full(1), vf.update_mask(n)",
)


def test_a_histogram_counter_passes_65535():
    sevens = np.full(256, 7, np.uint8)
    (finding,) = REGISTERS("histogram", 256, data=sevens)
    assert (finding.kind, finding.severity) == ("integer-trap", "error")
    assert finding.lanes == range(7, 8)
    assert "vf.histograms" in lines_of(finding)[0]
    assert not REGISTERS.memory[256:512].any()


@pytest.mark.parametrize("trips", [255, 256, 511, 512, 513, 1024, 3000])
@pytest.mark.parametrize("case", ["histogram", "upper running sums"])
@pytest.mark.parametrize("values", [[7], [200], [7, 200], [3, 200, 201, 250], range(256)])
def test_wrapping_is_exact_however_much_one_loop_counts(case, trips, values):
    data = np.resize(np.array(values, np.uint8), 256)
    counts = np.bincount(data, minlength=256) * trips
    bins = counts[:128] if case == "histogram" else counts.cumsum()[128:]
    lanes = [finding.lanes.start for finding in REGISTERS(case, trips, data=data)]
    assert lanes == list(np.flatnonzero(bins > 65535)[:1])
    np.testing.assert_array_equal(REGISTERS.memory[256:512].view(np.uint16), bins % 65536)


def test_a_histogram_counter_may_reach_65535():
    sevens, start = np.full(256, 7, np.uint8), np.full(128, 255, np.uint16)
    assert not REGISTERS("histogram", 255, data=sevens, bins=start)
    assert REGISTERS.memory[256:512].view(np.uint16)[7] == 65535


@pytest.mark.parametrize("case", ["shift", "shift, then drop lanes", "shift, then select"])
def test_a_negative_shift_count_matters_in_active_lanes(case):
    counts = np.array([0, 31, 32, 1000, 1, -3], np.int32)
    (finding,) = REGISTERS(case, 6, counts=counts)
    assert (finding.kind, finding.severity, finding.lanes) == ("integer-trap", "error", range(5, 6))
    assert "count -3 " in finding.message
    assert not REGISTERS(case, 5, counts=counts)


def test_a_negative_scalar_shift_count():
    for count in (-1, -(2**32), -(2**63)):
        assert [finding.kind for finding in REGISTERS("scalar shift", 1, count)] == ["integer-trap"]
    assert not REGISTERS("scalar shift", 0, -1)
    assert not REGISTERS("scalar shift", 64, 2**31)


def test_a_negative_mask_count_is_a_warning():
    (finding,) = REGISTERS("mask", m=-5)
    assert (finding.kind, finding.severity) == ("integer-trap", "warning")
    assert "count -5," in finding.message
    assert REGISTERS.memory[768:1024].view(np.int32).all()
    for count in (0, 64, 2**32 - 1):
        assert not REGISTERS("mask", m=count)


def test_an_unsigned_mask_count_is_never_negative():
    assert not REGISTERS("unsigned mask", m=2**32 - 1)
    assert REGISTERS.memory[512:1024].view(np.int32).all()


TILES = TileCases(
    {
        "src": ([2, 16], pl.DT_INT32, 0),
        "idx": ([2, 16], pl.DT_INT32, 256),
        "out": ([2, 16], pl.DT_INT32, 512),
        "tmp": ([2, 16], pl.DT_INT32, 768),
        "offsets": ([2, 8], pl.DT_UINT32, 1024),
    },
    {
        "shift": "pl.set_validshape(out, [2, n])\npl.shl(out, src, idx)",
        "scalar shift": "pl.set_validshape(out, [2, n])\npl.shr(out, src, m)",
        "constant shift": "pl.shl(out, src, 3)\npl.shl(offsets, offsets, m)",
        "gather": "pl.set_validshape(out, [2, n])\npl.gather(out, src, idx, tmp, offset=m)",
        "scatter": "pl.set_validshape(idx, [2, n])\npl.scatter(out, src, idx)",
        "blocks": "pl.set_validshape(out, [2, n])\npl.gatherb(out, src, offsets)",
    },
)


@pytest.mark.parametrize(
    ("case", "kind", "bad", "good"),
    [
        ("shift", "integer-trap", -1, 40),
        ("gather", "bounds", 32, 31),
        ("gather", "bounds", -1, 0),
        ("scatter", "bounds", 32, 31),
    ],
)
def test_an_element_of_a_tile_op_matters_in_the_valid_region(case, kind, bad, good):
    values = np.zeros((2, 16), np.int32)
    values[1, 9] = bad
    (finding,) = TILES(case, 10, idx=values)
    assert (finding.kind, finding.pipe) == (kind, "V")
    assert finding.severity == ("warning" if case == "gather" else "error")
    assert f"{bad} at [1, 9]" in finding.message
    assert not TILES(case, 9, idx=values)
    values[1, 9] = good
    assert not TILES(case, 16, idx=values)


def test_a_tile_is_shifted_by_a_negative_scalar():
    (finding,) = TILES("scalar shift", 1, -2)
    assert finding.headline == "pl.shr has the negative shift count -2 [integer-trap]"
    assert not TILES("scalar shift", 0, -2)
    assert not TILES("scalar shift", 16, 40)
    assert not TILES("constant shift", m=-1)


def test_the_offset_of_a_gather_counts():
    assert not TILES("gather", 16, 31)
    assert [finding.tile for finding in TILES("gather", 16, 32)] == ["src"]


def test_a_gathered_block_must_end_in_its_tile():
    assert not TILES("blocks", 16, offsets=np.array([0, 96, 4096], np.uint32))
    (finding,) = TILES("blocks", 16, offsets=np.array([0, 128], np.uint32))
    assert "128 at [0, 1]" in finding.message
