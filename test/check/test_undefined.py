"""Never-written bytes that reach a reduction, a product, an index, a branch or global memory."""

import numpy as np
import pytest

from support.checked_cases import TensorCases, lines_of

_FUNCTIONS = """
@pl.vector_function
def row_sum(src, dst, count):
    everything = vf.create_mask()
    doubled = vf.muls(vf.load_align(src), 2.0, everything)
    vf.store_align(dst, vf.reduce_sum(doubled, vf.update_mask(count)), everything)

@pl.vector_function
def accumulate(src, dst, count):
    everything = vf.create_mask()
    older, newer = vf.full(0.0), vf.full(0.0)
    for row in pl.range(3):
        x = vf.load_align(src, [row, 0])
        total = vf.add(older, x, vf.update_mask(count))
        older = vf.move(newer)
        newer = vf.move(total)
    vf.store_align(dst, vf.reduce_max(older, everything), everything)

@pl.vector_function
def sum_each_row(src, dst):
    for row in pl.range(4):
        total = vf.reduce_sum(vf.load_align(src, [row, 0]), vf.create_mask())
        vf.store_align(dst, total, vf.create_mask(), [row, 0])

@pl.vector_function
def look_up(table, indices, dst, count):
    first = vf.update_mask(count)
    index = vf.and_(vf.load_align(indices), vf.full(7, dtype=pl.DT_UINT32), vf.create_mask())
    vf.store_align(dst, vf.gather(table, index, first), vf.create_mask())

@pl.vector_function
def count_bytes(src, dst, count):
    bins = vf.full(0, dtype=pl.DT_UINT16)
    first = vf.update_mask(count, dtype=pl.DT_UINT8)
    bins = vf.histograms(vf.load_align(src, dtype=pl.DT_UINT8), first)
    vf.store_align(dst, bins, vf.create_mask(dtype=pl.DT_UINT16))

@pl.vector_function
def fill(dst, value, count):
    vf.store_align(dst, vf.full(value), vf.update_mask(count))

def load(target, source, rows, columns):
    pl.set_validshape(target, [rows, columns])
    pl.load(target, source, [0, 0])
    pl.system.bar_all()

def store(target, source, rows, columns):
    pl.system.bar_all()
    pl.set_validshape(source, [rows, columns])
    pl.store(target, source, [pl.get_block_idx(), 0])
"""

VECTOR = TensorCases(
    {
        "reduce lanes": """
            load(a, x, 1, 40)
            row_sum(a, b, 40 if fixed else 64)
            store(y, b, n, 1)
        """,
        "carry": """
            load(a, x, 3, 40)
            accumulate(a, b, 40 if fixed else 41)
            store(y, b, n, 1)
        """,
        "rows of registers": """
            load(a, x, 2, 64)
            sum_each_row(a, b)
            store(y, b, 2 if fixed else 3, 64)
        """,
        "gather lanes": """
            load(a, x, 1, 64)
            pl.set_validshape(numbers, [1, 10])
            pl.expands(numbers, 3)
            look_up(a, numbers, b, 10 if fixed else 12)
        """,
        "histogram": """
            load(a, x, 1, 10)
            count_bytes(a, b, 40 if fixed else 256)
        """,
        "reduce tile": """
            load(a, x, 4, 64 if fixed else 40)
            pl.set_validshape(a, [4, 64])
            pl.exp(b, a)
            pl.sum(column, b, c, dim=0)
            pl.expand_sub(b, a, column)
            store(y, b, n, 1)
        """,
        "rows of a tile": """
            load(a, x, 2, 64)
            pl.set_validshape(a, [4, 64])
            pl.maximum(column, a, c, dim=0)
            pl.expand_sub(b, a, column)
            store(y, b, 2 if fixed else 4, 64)
        """,
        "gather tile": """
            load(a, x, 4, 64)
            pl.set_validshape(numbers, [1, 64 if fixed else 8])
            pl.expands(numbers, 3)
            pl.set_validshape(b, [1, 64])
            pl.gather(b, a, numbers, c)
        """,
        "sort": """
            load(a, x, 1, 32 if fixed else 20)
            pl.set_validshape(a, [1, 32])
            pl.sort32(b, a, numbers)
            store(y, b, n, 1)
        """,
        "branch": """
            load(a, x, 1, 8)
            total = 0.0
            for i in pl.range(8 if fixed else 9):
                total += a[0, i]
            if total > 1.0:
                y[0, 0] = 1.0
        """,
        "offset": """
            numbers[0, 1] = 2  # fix
            row = numbers[0, 1] % 4
            pl.load(a, x, [row, 0])
        """,
        "store": """
            load(a, x, 2, 40)
            store(y, a, 2, 40 if fixed else 48)
        """,
        "store a scalar": """
            a[0, 5] = 1.0  # fix
            y[0, 0] = a[0, 5] + 1.0
        """,
        "pass a scalar": """
            a[0, 5] = 1.0  # fix
            value = a[0, 5]
            pl.system.bar_all()
            fill(b, value, 64)
            store(y, b, 1, 64)
        """,
        "earlier block": """
            if fixed or pl.get_block_idx() == 0:
                fill(b, 1.0, 64)
            store(y, b, 1, 64)
        """,
    },
    before="""
        a, b, c = tile([4, 64], F32), tile([4, 64], F32, addr=1024), tile([4, 64], F32, addr=2048)
        column, numbers = tile([8, 1], F32, addr=3072), tile([1, 64], pl.DT_UINT32, addr=4096)
    """,
    prelude=_FUNCTIONS,
)


def only_finding(cases, case, severity="error", n=1, **options):
    """With `n` of 0, the cases that have a choice leave their result unused."""
    (finding,) = cases.faulty(case, n, **options)
    assert (finding.kind, finding.severity) == ("undefined", severity)
    return finding


def test_lanes_reach_a_reduction():
    finding = only_finding(VECTOR, "reduce lanes")
    assert (
        finding.message == "vf.reduce_sum reduces never-written data from 'src', in lanes 40 to 63"
    )
    assert (finding.tile, finding.lanes, finding.pipe) == ("src", range(40, 64), "V")
    assert finding.other_note == "vf.load_align read never-written bytes of 'src' here"
    assert "vf.update_mask" in finding.fix
    where, origin = lines_of(finding)
    assert "vf.reduce_sum" in where
    assert origin.startswith("doubled = ")


@pytest.mark.parametrize("case", ["reduce lanes", "carry", "reduce tile", "sort"])
def test_a_spoilt_result_that_goes_unused_is_a_warning(case):
    used, unused = only_finding(VECTOR, case), only_finding(VECTOR, case, "warning", n=0)
    assert (unused.message, lines_of(unused)) == (used.message, lines_of(used))
    assert "nothing uses the result" in unused.fix


def test_lanes_are_carried_round_a_loop():
    assert only_finding(VECTOR, "carry").lanes == range(40, 41)


def test_the_sum_of_a_garbage_row_counts_once_it_is_used():
    finding = only_finding(VECTOR, "rows of registers")
    assert finding.lanes == range(64)
    assert "vf.reduce_sum" in lines_of(finding)[0]


def test_lanes_reach_an_index():
    finding = only_finding(VECTOR, "gather lanes")
    assert finding.message.endswith("never-written data from 'indices', in lanes 10 to 11")


def test_lanes_reach_a_histogram():
    finding = only_finding(VECTOR, "histogram")
    assert finding.message.startswith("vf.histograms reduces")
    assert finding.lanes == range(40, 256)


@pytest.mark.parametrize(
    ("case", "verb", "tile", "span", "lines"),
    [
        ("reduce tile", "reduces", "b", range(160, 256), ["pl.sum", "pl.exp"]),
        ("rows of a tile", "reduces", "a", range(512, 1024), ["pl.maximum"]),
        ("gather tile", "indexes with", "numbers", range(32, 256), ["pl.gather"]),
        ("sort", "sorts", "a", range(80, 128), ["pl.sort32"]),
    ],
)
def test_bytes_reach_a_tile_op(case, verb, tile, span, lines):
    finding = only_finding(VECTOR, case)
    assert f" {verb} never-written data" in finding.message
    assert (finding.tile, finding.byte_range) == (tile, span)
    assert [line.partition("(")[0] for line in lines_of(finding)] == lines


def test_a_scalar_reaches_a_branch():
    finding = only_finding(VECTOR, "branch")
    assert lines_of(finding) == ["if total > 1.0:", "total += a[0, i]"]


def test_a_scalar_reaches_an_offset():
    finding = only_finding(VECTOR, "offset")
    assert (
        finding.message
        == "an index or a count of pl.load depends on never-written data from 'numbers'"
    )


def test_bytes_reach_global_memory():
    finding = only_finding(VECTOR, "store", "warning")
    assert (finding.tile, finding.byte_range, finding.pipe) == ("a", range(160, 192), "MTE3")
    np.testing.assert_array_equal(VECTOR.y[:2, :40], VECTOR.x[:2, :40])


@pytest.mark.parametrize("case", ["store a scalar", "pass a scalar"])
def test_a_scalar_reaches_global_memory(case):
    assert "a[0, 5]" in lines_of(only_finding(VECTOR, case, "warning"))[1]


def test_what_an_earlier_block_wrote_does_not_count():
    finding = only_finding(VECTOR, "earlier block", "warning", blocks=3)
    assert (finding.core, finding.count) == ("vector core 1", 2)


_PRODUCT = """
def multiply(h, depth, rows):
    staged, other = tile([32, 32], F16, Space.Mat), tile([32, 32], F16, Space.Mat, addr=4096)
    left, right = tile([32, 32], F16, Space.Left), tile([32, 32], F16, Space.Right)
    load(staged, h, rows, depth)
    load(other, h, 32, 32)
    pl.move(left, staged)
    pl.move(right, other)
    pl.system.bar_all()
    return left, right
"""

CUBE = TensorCases(
    {
        "depth": """
            with pl.section_cube():
                left, right = multiply(h, 32 if fixed else 16, 32)
                pl.matmul(acc, left, right)
        """,
        "rows": """
            with pl.section_cube():
                left, right = multiply(h, 32, 20)
                pl.matmul(acc, left, right)
                store(y, acc, 20 if fixed else 21, 32)
        """,
        "accumulator": """
            with pl.section_cube():
                left, right = multiply(h, 32, 32)
                pl.matmul(acc, left, right)  # fix
                pl.system.bar_all()
                pl.matmul_acc(acc, acc, left, right)
                store(y, acc, 32, 32)
        """,
        "to vector cores": """
            with pl.section_cube():
                left, right = multiply(h, 32, 16)
                pl.matmul(acc, left, right)
                pl.system.bar_all()
                pl.move(half, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                pl.system.set_cross_core(pipe=FIX, event_id=0)
            with pl.section_vector():
                pl.system.wait_cross_core(pipe=V, event_id=0)
                pl.sum(tile([16, 1], F32, addr=4096), half, tile([16, 32], F32, addr=8192), dim=0)
                if pl.get_subblock_idx() == (0 if fixed else 1):
                    store(y, half, 16, 32)
                pl.system.bar_all()
                if n == 2 and half[0, 0] > 0.0:
                    pl.system.bar_all()
        """,
    },
    before="acc, half = tile([32, 32], F32, Space.Acc), tile([16, 32], F32)",
    prelude=_FUNCTIONS + _PRODUCT,
)


@pytest.mark.parametrize("case", ["depth", "rows", "to vector cores"])
def test_bytes_reach_a_product(case):
    finding = only_finding(CUBE, case, "warning", shape=(32, 32))
    assert finding.message.startswith("pl.matmul multiplies never-written data")
    assert lines_of(finding) == ["pl.matmul(acc, left, right)", "pl.move(left, staged)"]


def test_a_product_of_garbage_that_steers_is_an_error():
    error, _ = CUBE("to vector cores", 2, shape=(32, 32))
    assert (error.severity, error.core) == ("error", "cube core 0")
    assert error.message.endswith("of 'left', and the result reaches a branch or a loop")


def test_a_product_is_added_to_a_sum_that_was_never_started():
    finding = only_finding(CUBE, "accumulator", shape=(32, 32))
    assert finding.tile == "acc"
    assert "pl.matmul starts a sum" in finding.fix
