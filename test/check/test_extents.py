"""Ops that run past a tensor, a row of one, or a tile."""

import pytest

from support.checked_cases import TensorCases

EXTENTS = TensorCases(
    {
        "rows": """
            pl.set_validshape(a, [pl.min(4, 16 - n), 64])  # fix
            pl.load(a, x, [n, 0])
        """,
        "columns": """
            pl.set_validshape(a, [4, 64 - n])  # fix
            pl.store(y, a, [1, n])
        """,
        "tiles": "pl.load_tile(a, x, [n, 0])",
        "batch": "pl.load(a, pl.make_tensor(x, [2, 4, 64]), [n, 0, 0])",
        "large view": "pl.load(a, pl.make_tensor(x, [32, 64]), [n, 0])",
        "stride": """
            view = pl.make_tensor(x, [16, 1, 64])
            pl.set_stride(view, [n, 1])
            pl.load(a, view, [0, 0, 0])
        """,
        "element": "y[0, 0] = x[1, n]",
        "tile element": "y[0, 0] = pl.getval(a, n)",
        "fill": "pl.init_output(y, offset=n, size=24)",
        "valid shape": "pl.set_validshape(a, [n, 64])",
        "operand": """
            pl.set_validshape(a, [n, 64])
            pl.neg(a, small)
        """,
        "wide result": """
            pl.set_validshape(small, [1, n])
            pl.expands(small, 0.0)
        """,
        "tall load": """
            pl.set_validshape(small, [n, 64])
            pl.load(small, x, [0, 0])
        """,
        "insert": "pl.insert(a, small, [n, 0])",
        "slice": "pl.expands(a[n:, :], 0.0)",
    },
    before="""
        a, small = tile([4, 64], F32), tile([2, 64], F32, addr=1024)
        pl.expands(tile([16, 64], F32), 1.0)
        pl.system.bar_all()
    """,
)


def test_a_transfer_past_the_last_row():
    (finding,) = EXTENTS.faulty("rows", 14)
    assert (finding.kind, finding.severity, finding.tile) == ("bounds", "warning", "x")
    assert "covers indices 14 to 17 on axis 0 of 'x', whose extent is 16" in finding.message
    assert (finding.pipe, finding.byte_range) == ("MTE2", range(4096, 4608))
    assert "pl.set_validshape" in finding.fix


def test_a_transfer_past_the_end_of_a_row():
    (finding,) = EXTENTS.faulty("columns", 3)
    assert "covers indices 3 to 66 on axis 1 of 'y', whose extent is 64" in finding.message
    assert (finding.severity, finding.byte_range) == ("error", range(512, 524))
    assert EXTENTS.y[2, :3].tolist() == [1, 1, 1]


def test_the_offsets_of_an_empty_transfer_do_not_matter():
    assert not EXTENTS("rows", 16, fixed=True)
    assert not EXTENTS("rows", 1000, fixed=True)


@pytest.mark.parametrize(
    ("case", "fits", "strays", "message"),
    [
        ("rows", 0, -1, "covers indices -1 to 2 on axis 0"),
        ("rows", 12, 2**63 - 4, f"covers indices {2**63 - 4} to {2**63 - 1} on axis 0"),
        ("tiles", 3, 4, "covers indices 16 to 19 on axis 0"),
        ("batch", 1, 2, "covers indices 2 to 2 on axis 0"),
        ("large view", 12, 13, "reaches bytes 4096 to 4351 of"),
        ("stride", 320, 321, "reaches bytes 4096 to 4107 of"),
        ("element", 63, 64, "covers indices 64 to 64 on axis 1 of 'x'"),
        ("tile element", 255, 256, "reaches bytes 1024 to 1027 of 'a', which has 1024 bytes"),
        ("fill", 1000, 1001, "reaches bytes 4096 to 4099 of 'y', which has 4096 bytes"),
        ("valid shape", 4, 5, "the valid shape [5, 64], but it is declared [4, 64]"),
        ("operand", 2, 3, "reaches [3, 64] elements into 'small', which is declared [2, 64]"),
        ("insert", 2, 3, "reaches [5, 64] elements into 'a', which is declared [4, 64]"),
        ("slice", 3, 4, "starts at [4, 0], outside its valid shape [4, 64]"),
    ],
)
def test_one_step_too_far(case, fits, strays, message):
    assert not EXTENTS(case, fits)
    (finding,) = EXTENTS(case, strays)
    assert (finding.kind, finding.count) == ("bounds", 1)
    assert message in finding.message
    assert finding.severity == ("error" if case in ("fill", "insert") else "warning")


@pytest.mark.parametrize(
    ("case", "n", "severities"),
    [
        ("wide result", 128, ["warning", "warning"]),  # Two rows as one, within the tile's bytes.
        ("wide result", 129, ["error", "warning"]),
        ("tall load", 3, ["error", "warning"]),
    ],
)
def test_only_a_write_beyond_the_bytes_of_a_tile_is_an_error(case, n, severities):
    findings = EXTENTS(case, n)
    assert [finding.severity for finding in findings] == severities
    assert {finding.tile for finding in findings} == {"small"}
