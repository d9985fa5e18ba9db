"""Races between the accesses of a vector function and other pipes."""

import pytest

from support.checked_cases import TensorCases, lines_of

READ, WRITE = "value = vf.load_align(src)", "vf.store_align(dst, value, lanes)"
BLOCKS = "vf.store_align(dst, vf.full(1.0), vf.create_mask(), data_copy_mode=mode, block_stride=2)"
GATHER = "value = vf.gather(src, index, vf.update_mask(4))"

CASES = TensorCases(
    {
        "load, then read": """
            pl.load(a, x, [0, 0])
            flag(MTE2, V)  # fix
            copy(a, b, 64)
        """,
        "write, then store": """
            copy(a, b, 64)
            flag(V, MTE3)  # fix
            pl.store(y, b, [0, 0])
        """,
        "read, then load": """
            copy(a, b, 64)
            flag(V, MTE2)  # fix
            pl.load(a, x, [0, 0])
        """,
        "store, then write": """
            pl.store(y, b, [0, 0])
            flag(MTE3, V)  # fix
            copy(a, b, 64)
        """,
        "write, then getval": """
            copy(a, b, 64)
            flag(V, S)  # fix
            pl.setval(y, 0, pl.getval(b, 0))
        """,
        "masked write": """
            pl.store(y, tile([1, 8], F32, addr=256 + 32), [0, 0])
            copy(a, b, n)
        """,
        "read past the end": """
            pl.load(tile([1, 8], F32, addr=32), x, [0, 0])
            copy(tile([1, 8], F32), b, 64)
        """,
        "blocks": """
            pl.store(y, (tile([1, 8], F32, addr=96), tile([1, 8], F32, addr=128))[n], [0, 0])
            spread(both)
        """,
        "gather": """
            pl.load((tile([1, 8], F32, addr=96), tile([1, 8], F32, addr=128))[n], x, [0, 0])
            pick(a, b, 16)
        """,
        "two gathers": """
            pick(a, b, 16)
            flag(V, MTE2)
            pl.load(tile([1, 8], F32, addr=128), x, [0, 0])
            pick(a, b, 1)
        """,
    },
    before="""
        a, b, both = tile([1, 64], F32), tile([1, 64], F32, addr=256), tile([2, 64], F32)
        pl.expands(both, 1.0)
        pl.system.bar_all()
    """,
    prelude=f"""
        @pl.vector_function
        def copy(src, dst, count):
            lanes = vf.update_mask(count)
            {READ}
            {WRITE}

        @pl.vector_function
        def spread(dst):
            mode = pl.DataCopyMode.DATA_BLOCK_COPY
            {BLOCKS}

        @pl.vector_function
        def pick(src, dst, step):
            lanes = vf.create_mask()
            index = vf.muls(vf.arange(0, pl.DT_UINT32), step, lanes)
            {GATHER}
            {WRITE}
    """,
)


@pytest.mark.parametrize(
    ("case", "later", "earlier", "flag"),
    [
        ("load, then read", READ, "pl.load(a, x, [0, 0])", "MTE2 to V"),
        ("write, then store", "pl.store(y, b, [0, 0])", WRITE, "V to MTE3"),
        ("read, then load", "pl.load(a, x, [0, 0])", READ, "V to MTE2"),
        ("store, then write", WRITE, "pl.store(y, b, [0, 0])", "MTE3 to V"),
        ("write, then getval", "pl.setval(y, 0, pl.getval(b, 0))", WRITE, "V to S"),
    ],
)
def test_a_race_names_the_access_inside_the_function(case, later, earlier, flag):
    (finding,) = CASES.faulty(case)
    assert (finding.kind, finding.count) == ("race", 1)
    assert lines_of(finding) == [later, earlier]
    assert f"a flag from {flag}" in finding.fix


def test_inactive_lanes_are_not_written():
    assert not CASES("masked write", 8)
    assert [finding.byte_range for finding in CASES("masked write", 9)] == [range(288, 292)]


def test_a_read_past_a_tile_does_not_race_for_its_neighbour():
    assert not CASES("read past the end")


@pytest.mark.parametrize(("case", "line", "size"), [("blocks", BLOCKS, 32), ("gather", GATHER, 4)])
def test_the_gaps_in_an_access_are_free(case, line, size):
    assert not CASES(case, 0)
    (finding,) = CASES(case, 1)
    assert (lines_of(finding)[0], finding.byte_range) == (line, range(128, 128 + size))


def test_each_call_of_a_gather_starts_afresh():
    assert not CASES("two gathers")
