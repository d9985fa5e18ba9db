"""Unordered writes of the same values, and scalar stores that share a line."""

import pytest

from support.checked_cases import TensorCases, lines_of
from support.kernels import suite

BLOCKS = TensorCases(
    {
        "cores": "pl.store(y, same if fixed else own, [0, 0])",
        "one core": """
            pl.store(y, same, [me, 0])
            pl.store(y, same if fixed else own, [me, 0])
        """,
        "workspace": """
            pl.store(y, same, [0, 0])
            flag(MTE3, MTE2)  # fix
            pl.load(own, y, [0, 0])
        """,
        "read first": """
            if me == n and not fixed:
                pl.load(own, y, [0, 0])
                flag(MTE2, MTE3)
            pl.store(y, same, [0, 0])
        """,
        "changed later": """
            pl.store(y, same, [0, 0])
            pl.system.bar_mte3()
            if me == n and not fixed:
                pl.store(y, own, [0, 0])
        """,
        "reads another's": """
            if me == 0 or fixed:
                pl.store(y, same, [0, 0])
            flag(MTE3, MTE2)
            pl.load(own, y, [0, 0])
        """,
        "init_output": "pl.init_output(y, offset=0, size=1024, value=1.0 if fixed else me)",
        "loads": """
            pl.load(own, x, [0, 0])
            pl.system.bar_mte2()  # fix
            pl.load(own, x, [n, 0])
        """,
        "line": "y[0, me * (16 if fixed else n)] = 5.0",
        "line after a column": """
            column = tile([2, 8], F32, addr=8192, valid=[2, 1])
            pl.store(y, column, [2, me])
            y[0, me * (16 if fixed else n)] = 5.0
        """,
        "same elements": """
            for k in pl.range(4 if fixed or me != n else 3):
                y[0, k] = k
        """,
        "tiles in a line": """
            pl.set_validshape(own, [1, 2])
            if me:
                pl.store(y, own, [0, 2 * me])
            else:
                y[0, 0] = 1.0
        """,
    },
    before="""
        same, own = tile([1, 64], F32, addr=8192), tile([1, 64], F32, addr=8448)
        me = pl.get_block_idx()
        pl.expands(same, 1.0)
        pl.expands(own, me + 2.0)
        pl.system.bar_all()
    """,
)


@pytest.mark.parametrize(
    ("case", "n", "kind"),
    [
        ("cores", 0, "core-race"),
        ("one core", 0, "race"),
        ("workspace", 0, "race"),
        ("read first", 0, "core-race"),
        ("read first", 2, "core-race"),
        ("changed later", 0, "core-race"),
        ("changed later", 2, "core-race"),
        ("reads another's", 0, "core-race"),
        ("init_output", 0, "core-race"),
    ],
)
def test_equal_values_need_no_order(case, n, kind):
    found = BLOCKS.faulty(case, n, blocks=3)
    assert (kind, "error") in {(finding.kind, finding.severity) for finding in found}


@pytest.mark.parametrize(("row", "severity"), [(0, "warning"), (1, "error")])
def test_two_loads_of_one_tile(row, severity):
    (found,) = BLOCKS.faulty("loads", row)
    assert (found.kind, found.severity, found.byte_range) == ("race", severity, range(8448, 8704))
    assert "bar_mte2" in found.fix


@pytest.mark.parametrize("case", ["line", "line after a column"])
@pytest.mark.parametrize("apart", [1, 4, 8, 15])
def test_scalar_stores_into_one_line(case, apart):
    (found,) = BLOCKS.faulty(case, apart, blocks=2)
    assert (found.kind, found.severity, found.core) == ("core-race", "error", "vector core 1")
    assert found.byte_range == range(64)
    assert "of vector core 0, which writes other elements of that line" in found.message
    assert not BLOCKS(case, apart, blocks=1)


@pytest.mark.parametrize("short", [0, 1, 2])
def test_cores_must_store_to_all_the_same_elements(short):
    (found,) = BLOCKS.faulty("same elements", short, blocks=3)
    assert lines_of(found) == ["y[0, k] = k"] * 2


def test_tile_stores_share_a_line_freely():
    assert not BLOCKS("tiles in a line", blocks=4)


IN_A_BLOCK = {
    "ordered": """
            if me == 0:
                y[0, 1] = 1.0
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)  # fix
            y[0, 0] = 2.0
        """,
    "apart later": """
            y[0, 0] = 1.0
            y[0, 1] = 1.0
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            y[0, 0 if fixed else me] = 2.0
        """,
    "ssbuf": """
            message = pl.struct("Message", value=0)
            message.value = 7 if fixed else me
            pl.ssbuf_store(message, 0)
        """,
    "in step": """
            row = tile([1, 64], F32)
            for k in pl.range(4):
                pl.load(row, x, [k if fixed else k + me, 0])
                flag(MTE2, MTE3)
                pl.store(y, row, [k, 0])
                flag(MTE3, MTE2)
        """,
}
SUBBLOCKS = TensorCases(
    {name: suite("with pl.section_vector()", case) for name, case in IN_A_BLOCK.items()},
    before="""
        me = pl.get_subblock_idx()
        with pl.section_cube():
            pass
    """,
)


@pytest.mark.parametrize("case", IN_A_BLOCK)
def test_the_two_vector_cores_of_a_block(case):
    (found,) = SUBBLOCKS.faulty(case)
    assert (found.kind, found.severity) == ("core-race", "error")


TWINS = TensorCases(
    {
        "a sum so far": """
            with pl.section_vector():
                for k in pl.range(3):
                    pl.expands(row, k)
                    pl.store(y, row, [0, 0])
                if not fixed:
                    pl.load(row, y, [0, 0])
        """,
        "a third core": """
            with pl.section_cube():
                y[0, 0] = 1.0
            with pl.section_vector():
                y[0, 0] = 1.0
                y[0, 0] = 1.0 if fixed else 2.0
        """,
    },
    before="row = group(0, [0])[0]",
)


@pytest.mark.parametrize("case", TWINS.names)
def test_vector_cores_that_do_just_the_same_may_overwrite_their_results(case):
    found = TWINS.faulty(case)
    assert {(finding.kind, finding.severity) for finding in found} == {("core-race", "error")}


def test_a_move_from_acc_tells_the_vector_cores_apart():
    case = """
        half = group(0, [0], [8, 16])[0]
        with pl.section_cube():
            square = group(0, [0], [16, 16], F16, Space.Mat)[0]
            left = group(0, [1], [16, 16], F16, Space.Left)[0]
            right = group(0, [2], [16, 16], F16, Space.Right)[0]
            acc = group(0, [3], [16, 16], F32, Space.Acc)[0]
            h[0, 0] = 1.0 if fixed else 2.0
            pl.system.bar_all()
            pl.load(square, h, [0, 0])
            pl.move(left, square)
            pl.move(right, square)
            pl.matmul(acc, left, right)
            pl.move(half, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=FIX, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=MTE3, event_id=0)
            pl.store(y, half, [0, 0])
    """
    (found,) = TensorCases({"halves": case}).faulty("halves")
    assert (found.kind, lines_of(found)) == ("core-race", ["pl.store(y, half, [0, 0])"] * 2)
