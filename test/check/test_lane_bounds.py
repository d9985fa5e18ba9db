"""Active lanes that a vector function stores, gathers or scatters outside their tile."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.checked_cases import TileCases, VectorCases

LANES = VectorCases(
    {
        "t": ([1, 96], pl.DT_UINT32, 1024),
        "index": ([1, 64], pl.DT_UINT32, 2048),
        "other": ([1, 256], pl.DT_UINT32, 4096),
    },
    {
        "store": "vf.store_align(t, x, first, m)",
        "unaligned": "vf.store(t + m, x, n)",
        "squeeze": """
            u = vf.unalign_reg_for_store()
            vf.clear_spr()
            vf.squeeze_store_unalign(t + m, vf.squeeze(x, first), u)
            vf.squeeze_store_unalign_post(t + m, u)
        """,
        "blocks": """
            mode = pl.DataCopyMode.DATA_BLOCK_COPY
            vf.store_align(t + m, x, first, data_copy_mode=mode, block_stride=1)
        """,
        "scatter": "vf.scatter(t + m, x, x, first)",
        "gather": "vf.store_align(other, vf.gather(t + m, x, first), everything)",
        "indices": "vf.store_align(other, vf.gather(t, vf.load_align(index), first), everything)",
        "gathered indices": "vf.scatter(other, x, vf.gather(t + m, x, first), first)",
        "sum": "vf.store_align(other, vf.reduce_sum(vf.load_align(t, m), first), everything)",
        "sum in a loop": """
            total = vf.full(0, dtype=U32)
            for at in pl.range(0, n, 64):
                total = vf.add(total, vf.load_align(t, at), everything)
            vf.store_align(other, vf.reduce_sum(total, everything), everything)
        """,
        "sum with a tail": """
            total = vf.full(0, dtype=U32)
            for at in pl.range(0, n, 64):
                y = vf.load_align(t, at)
                if n - at < 64:
                    y = vf.adds(y, 0, vf.update_mask(n - at))
                total = vf.add(total, y, everything)
            vf.store_align(other, vf.reduce_sum(total, everything), everything)
        """,
        "load": "vf.store_align(other, vf.load_align(t, m), everything)",
    },
    before="x, first = vf.arange(0, pl.DT_UINT32), vf.update_mask(n)",
)


@pytest.mark.parametrize("case", ["store", "unaligned", "squeeze", "blocks", "scatter", "gather"])
def test_an_active_lane_past_the_end(case):
    assert not LANES(case, 32, 64)
    (finding,) = LANES(case, 33, 64)
    severity = "warning" if case == "gather" else "error"
    assert (finding.kind, finding.severity, finding.tile) == ("bounds", severity, "t")
    assert finding.lanes == range(32, 33)
    assert "at byte 384 of 't', which has 384 bytes" in finding.message


def test_all_lanes_outside_are_named_and_still_stored():
    assert [finding.lanes for finding in LANES("store", 64, 64)] == [range(32, 64)]
    assert LANES.memory[1280:1536].view(np.uint32).tolist() == list(range(64))
    assert [finding.lanes for finding in LANES("store", 64, -8)] == [range(8)]
    assert not LANES("store", 0, 128)


def test_the_index_of_an_inactive_lane_may_be_anything():
    indices = np.array([95, 0, 95, 96, 2**32 - 1], np.uint32)
    assert not LANES("indices", 3, index=indices)
    assert [finding.lanes for finding in LANES("indices", 4, index=indices)] == [range(3, 4)]


def test_a_whole_register_may_be_read_past_the_end():
    assert not LANES("load", m=88)


def test_a_gather_that_strays_is_an_error_if_it_gives_indices():
    assert not LANES("gathered indices", 32, 64)
    assert [finding.severity for finding in LANES("gathered indices", 33, 64)] == ["error"]


def test_lanes_past_the_end_count_if_they_are_reduced():
    for case, n, m in (("sum", 33, 64), ("sum in a loop", 96, 0)):
        (finding,) = LANES(case, n, m)
        assert (finding.kind, finding.severity, finding.lanes.start) == ("bounds", "warning", 32)
    assert not LANES("sum", 32, 64)
    assert not LANES("sum", 64, 128)
    assert not LANES("sum with a tail", 96)


VIEWS = TileCases(
    {"matrix": ([4, 64], pl.DT_FP32, 1024), "row": ([1, 64], pl.DT_FP32, 4096)},
    {
        "slice": "fill(matrix[1:3, 0:32], n)",
        "choice": "fill_one(matrix, row, n, m)",
    },
    prelude="""
    @pl.vector_function
    def fill(part, rows):
        for i in pl.range(rows):
            vf.store_align(part, vf.full(1.0), vf.update_mask(32), i * 64)

    @pl.vector_function
    def fill_one(big, small, rows, use_small):
        if use_small == 1:
            fill(small, rows)
        else:
            fill(big, rows)
    """,
)


def test_a_slice_is_bounded_by_its_parent():
    assert not VIEWS("slice", 3)
    assert [finding.iteration for finding in VIEWS("slice", 4)] == [(3,)]


def test_a_nested_function_has_the_bounds_of_each_call():
    assert not VIEWS("choice", 4, 0)
    assert [(finding.tile, finding.count) for finding in VIEWS("choice", 4, 1)] == [("small", 3)]
