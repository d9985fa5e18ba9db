"""Races between cores."""

import pytest

from support.checked_cases import TensorCases, lines_of

BLOCKS = TensorCases(
    {
        "same row": "pl.store(y, a, [me if fixed else 0, 0])",
        "scalars": "y[me if fixed else me // 2, 0] = me",
        "atomic": """
            if me == n:
                pl.store(y, a, [0, 0])
            else:
                pl.store(y, a, [0, 0], atomic=pl.AtomicType.AtomicAdd)
        """,
        "all read, one writes": """
            pl.load(a, y, [0, 0])
            flag(MTE2, MTE3)
            if me == n:
                pl.store(y, a, [0, 0])
        """,
    },
    before="""
        a, me = tile([1, 64], F32), pl.get_block_idx()
        pl.expands(a, 1.0 + (me if n == 9 else 0))
        flag(V, MTE3)
        flag(V, MTE2)
    """,
)


def test_two_blocks_write_the_same_bytes():
    (race,) = BLOCKS.faulty("same row", 9, blocks=4)
    assert (race.kind, race.core, race.count) == ("core-race", "vector core 1", 3)
    assert race.byte_range == range(256)
    assert "pl.store on pipe MTE3 of vector core 0, which writes them" in race.message
    assert "sync_all" in race.fix


def test_scalar_accesses_race_too():
    assert [race.byte_range for race in BLOCKS.faulty("scalars", blocks=2)] == [range(4)]


def test_atomic_adds_conflict_only_with_other_accesses():
    assert not BLOCKS("atomic", -1, blocks=64)
    assert BLOCKS.y[0].tolist() == [64] * 64
    (after,), (before,) = BLOCKS("atomic", 0, blocks=2), BLOCKS("atomic", 1, blocks=2)
    assert after.message.startswith("pl.store adds to")
    assert before.message.endswith("which adds to them")


@pytest.mark.parametrize(("writer", "found_by"), [(0, 1), (2, 2)])
def test_a_race_is_found_whichever_block_runs_first(writer, found_by):
    assert not BLOCKS("all read, one writes", -1, blocks=3)
    (race,) = BLOCKS("all read, one writes", writer, blocks=3)
    assert race.core == f"vector core {found_by}"


MIXED = TensorCases(
    {
        "to the vector cores": """
            with pl.section_cube():
                pl.move(half, total, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                pl.system.set_cross_core(pipe=FIX, event_id=0)
            with pl.section_vector():
                pl.system.wait_cross_core(pipe=MTE3, event_id=0)  # fix
                pl.system.wait_cross_core(pipe=V, event_id=0)  # fault
                pl.store(y, half, [8 * sub, 0])
        """,
        "credits": """
            for turn in pl.range(4):
                with pl.section_cube():
                    if fixed and turn > 0:
                        pl.system.wait_cross_core(pipe=FIX, event_id=1)
                    pl.move(half, total, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                    pl.system.set_cross_core(pipe=FIX, event_id=0)
                with pl.section_vector():
                    pl.system.wait_cross_core(pipe=V, event_id=0)
                    pl.neg(tile([8, 16], F32, addr=1024), half)
                    pl.system.set_cross_core(pipe=V, event_id=1)
        """,
        "to the cube core": """
            with pl.section_vector():
                part = tile([8, 16], F16, layout=pl.NZ, addr=2048)
                pl.expands(tile([1, 128], F16, addr=2048), sub + 1.0)
                flag(V, MTE3)
                pl.insert(staged, part, [n * sub, 0])
                pl.system.set_cross_core(pipe=MTE3, event_id=2)
            with pl.section_cube():
                pl.system.wait_cross_core(pipe=MTE1, event_id=2)  # fix
                pl.system.wait_cross_core(pipe=MTE1, event_id=2, sync_mode=UNICAST)  # fault
                pl.move(left, staged)
        """,
        "subblocks": """
            with pl.section_vector():
                y[sub, 0] = 1.0
                pl.system.set_cross_core(pipe=S, event_id=3, sync_mode=SUBBLOCKS)  # fix
                pl.system.wait_cross_core(pipe=S, event_id=3, sync_mode=SUBBLOCKS)  # fix
                y[2 + sub, 0] = y[1 - sub, 0]
        """,
        "ssbuf": """
            message = pl.struct("Message", value=7)
            with pl.section_cube():
                pl.ssbuf_store(message, 0)
                pl.system.set_cross_core(pipe=S, event_id=4)
            with pl.section_vector():
                pl.system.wait_cross_core(pipe=S, event_id=4)  # fix
                pl.ssbuf_load(message, 0)
        """,
        "sync_all": """
            with pl.section_cube():
                pl.store(y, total, [0, 16 * pl.get_block_idx()])
            pl.system.sync_all()  # fix
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)  # fault
            with pl.section_vector():
                pl.load(half, y, [0, 16])
        """,
        "all vector cores": """
            with pl.section_vector():
                me = pl.get_block_idx()
                for turn in pl.range(3):
                    y[4 * turn + me // 4, 16 * (me % 4)] = 1.0
                    pl.system.set_cross_core(pipe=MTE3, event_id=5, sync_mode=ALL_BLOCKS)  # fault
                    pl.system.set_cross_core(pipe=S, event_id=5, sync_mode=ALL_BLOCKS)  # fix
                    pl.system.wait_cross_core(pipe=MTE2, event_id=5, sync_mode=ALL_BLOCKS)
                    pl.load(tile([1, 64], F32, addr=4096), y, [4 * turn, 0])
                    pl.system.bar_mte2()
        """,
    },
    before="""
        UNICAST, SUBBLOCKS = Mode.UNICAST_BLOCK, Mode.INTER_SUBBLOCK
        ALL_BLOCKS, sub = Mode.INTER_BLOCK, pl.get_subblock_idx()
        half, total = tile([8, 16], F32), tile([16, 16], F32, Space.Acc)
        staged, left = tile([16, 16], F16, Space.Mat), tile([16, 16], F16, Space.Left)
    """,
    prelude="Mode = pl.CrossCoreSyncMode",
)


def races(case, n=0, **options):
    """These kernels move data that nobody has written, which is another matter."""
    assert not [f for f in MIXED(case, n, fixed=True, **options) if f.kind != "undefined"]
    return [finding for finding in MIXED(case, n, **options) if finding.kind != "undefined"]


def test_a_wait_holds_back_only_its_own_pipe():
    (race,) = races("to the vector cores")
    assert (race.kind, race.pipe, race.tile) == ("core-race", "MTE3", "half")
    assert (race.byte_range, race.count) == (range(512), 2)
    assert "pl.move on pipe FIX of cube core 0" in race.message
    assert "wait_cross_core on pipe MTE3" in race.fix


def test_a_buffer_is_reused_with_no_signal_that_it_is_free():
    assert {race.tile for race in races("credits")} == {"half"}


def test_a_unicast_wait_is_for_one_vector_core():
    (race,) = races("to the cube core", 8)
    assert race.byte_range == range(256, 512)


def test_both_vector_cores_write_the_same_part_of_mat():
    found = [race for race in MIXED("to the cube core", 4, fixed=True) if race.kind != "undefined"]
    assert [(race.core, race.byte_range) for race in found] == [("vector core 1", range(128, 256))]


@pytest.mark.parametrize(
    ("case", "blocks", "line"),
    [
        ("subblocks", 1, "y[sub, 0] = 1.0"),
        ("ssbuf", 1, "pl.ssbuf_store(message, 0)"),
        ("sync_all", 3, "pl.store(y, total, [0, 16 * pl.get_block_idx()])"),
        ("all vector cores", 3, "y[4 * turn + me // 4, 16 * (me % 4)] = 1.0"),
    ],
)
def test_a_missing_signal(case, blocks, line):
    found = races(case, blocks=blocks)
    assert "core-race" in {race.kind for race in found}
    assert all(line in lines_of(race) for race in found)
