"""Transfers of Vec tiles move runs of consecutive elements, whatever the stride along them."""

import numpy as np
import pytest

from support.checked_cases import TensorCases

LOSSY = {
    "column load": ("pl.load(column, x, [1, 2]); keep(y, as_row)", range(66, 74)),
    "column past the last row": ("pl.load(column, x, [15, 0]); keep(y, as_row)", range(960, 968)),
    "strided row": (
        "pl.load(row, pl.make_tensor(x, [4, 8], [64, 2]), [1, 1]); keep(y, row)",
        range(66, 74),
    ),
    "row along an outer axis": (
        "pl.load(row, x, [1, 2], order=[1, 0]); keep(y, row)",
        range(66, 74),
    ),
    "set_stride": (
        "v = pl.make_tensor(x, [16, 64]); pl.set_stride(v, [64, 3]); pl.load(row, v); keep(y, row)",
        range(8),
    ),
    "column store": ("pl.load(as_row, x, [2, 0]); keep(y, column)", range(128, 136)),
}
EXACT = {
    "last extent 1": ("pl.load(column, pl.make_tensor(x, [1024, 1]), [3, 0])", range(3, 11)),
    "transposing": ("pl.load(column, x, [1, 2], order=[1, 0])", range(66, 74)),
    "transposing, with set_stride": (
        "v = pl.make_tensor(x, [16, 64]); pl.set_stride(v, [1, 64]); "
        "pl.load(column, v, [1, 0], order=[1, 0])",
        range(64, 72),
    ),
    "trailing extent 1": (
        "pl.load(as_row, pl.make_tensor(x, [16, 64, 1]), [1, 2, 0], order=[0, 1])",
        range(66, 74),
    ),
    "rank 1": ("pl.load(column, pl.make_tensor(x, [1024]), [5])", range(5, 13)),
    "rank 1, in tiles": ("pl.load_tile(column, pl.make_tensor(x, [1024]), [2])", range(16, 24)),
    "one row": (
        "pl.load(as_row, x); pl.system.bar_all(); pl.set_validshape(column, [1, 1]); "
        "pl.load(column, x, [2, 1])",
        [129, *range(1, 8)],
    ),
}
CASES = TensorCases(
    {
        **{name: text for name, (text, _) in LOSSY.items()},
        **{name: f"{text}; keep(y, as_row)" for name, (text, _) in EXACT.items()},
        "store to rank 1": """
            pl.load(as_row, x, [1, 0])
            pl.system.bar_all()
            pl.store_tile(pl.make_tensor(y, [1024]), column, [n])
        """,
        "rows of rank 1": """
            pair = tile([2, 8], F32)
            pl.load(pair, pl.make_tensor(x, [1024]), [8])
            keep(y, pair)
        """,
    },
    before="column, as_row, row = tile([8, 1], F32), tile([1, 8], F32), tile([1, 8], F32, addr=32)",
    prelude="""
        def keep(y, t):
            pl.system.bar_all()
            pl.store(y, t, [0, 0])
    """,
)


@pytest.mark.parametrize("case", LOSSY)
def test_an_ignored_stride_warns(case):
    (finding,) = CASES(case)
    assert (finding.kind, finding.severity) == ("bounds", "warning")
    assert "moves 8 consecutive elements" in finding.message
    assert CASES.y.ravel()[:9].tolist() == [*LOSSY[case][1], 0]


@pytest.mark.parametrize("case", EXACT)
def test_a_run_that_loses_nothing(case):
    assert CASES(case) == []
    assert CASES.y[0, :8].tolist() == list(EXACT[case][1])


def test_a_column_is_stored_along_a_tensor_of_rank_one():
    assert CASES("store to rank 1", 3) == []
    assert np.flatnonzero(CASES.y).tolist() == list(range(24, 32))
    assert CASES.y[0, 24:32].tolist() == list(range(64, 72))
    (finding,) = CASES("store to rank 1", 128)
    assert "indices 1024 to 1031 on axis 0" in finding.message


def test_a_tensor_of_rank_one_has_no_second_row():
    (finding,) = CASES("rows of rank 1")
    assert (finding.kind, finding.severity) == ("bounds", "warning")
    assert CASES.y[:2, :8].tolist() == [list(range(8, 16)), [0] * 8]
