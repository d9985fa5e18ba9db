"""What atomics on one element conflict with, and what they order."""

import pytest

from support.checked_cases import TensorCases, lines_of

CASES = TensorCases(
    {
        "atomics alone": """
            pl.atomic_add(y, 0, pl.atomic_load(y, 1))
            pl.atomic_store(y, 1, 0)
            pl.store(y, a, [0, 0], atomic=pl.AtomicType.AtomicAdd)
        """,
        "a plain read": """
            if me == n:
                a[0, 0] = y[0, 0]
            else:
                pl.atomic_load(y, 0)
                pl.atomic_add(y, 0, 1)  # fault
        """,
        "a guess for a swap": """
            guess = y[0, 0]
            while pl.atomic_cas(y, 0, guess, guess + 1) != guess:
                guess = y[0, 0]
            pl.load(a, y, [0, 0])  # fault
        """,
        "a plain write": """
            if me == n:
                y[0, int_of(fixed)] = 1.0
            else:
                pl.atomic_load(y, 0)
        """,
        "the last to arrive reads": """
            pl.store(y, a, [me + 1, 0])
            pl.system.dsb()
            flag(MTE3, S)  # fix
            if pl.atomic_add(y, 0, 1) == pl.get_block_num() - 1:
                pl.system.bar_all()
                pl.load(tile([4, 64], F32, addr=1024), y, [0, 0])
        """,
        "a dropped result": """
            if me == 0:
                y[1, 0] = 1.0
                pl.atomic_store(y, 0, 1)
            else:
                pl.atomic_add(y, 0, 1)
                y[2, 0] = pl.atomic_load(y, 0)  # fix
                y[3, 0] = y[1, 0]
        """,
        "a value that replaces another": """
            if me == 0:
                y[1, 0] = 1.0
                pl.atomic_store(y, 0, 1)
            elif me == 1:
                pl.atomic_add(y, 0, 1)  # fix
                pl.atomic_store(y, 0, 2)  # fault
            elif pl.atomic_load(y, 0) == 2:
                y[2, 0] = y[1, 0]
        """,
        "a swap that fails": """
            if me == 0:
                y[1, 0] = 1.0
                pl.atomic_cas(y, 0, 1 - int_of(fixed), 0)
            elif pl.atomic_load(y, 0) == 0:
                y[2, 0] = y[1, 0]
        """,
        "work after the flag": """
            if me == 0:
                y[1, 0] = 1.0  # fix
                pl.atomic_store(y, 0, 1)
                y[1, 0] = 1.0  # fault
            elif pl.atomic_load(y, 0) == 1:
                y[2, 0] = y[1, 0]
        """,
        "many elements": """
            for k in pl.range(1, 5000):
                pl.atomic_store(y, k, 1)
            if me == 0:
                y[0, 0] = 1.0
                pl.atomic_store(y, 5000, 1)
            elif pl.atomic_load(y, 5000) == 1:
                y[0, 0] += 1.0
        """,
        "an undefined operand": """
            unwritten = tile([1, 8], F32, addr=4096)
            unwritten[0, 0] = 1.0  # fix
            pl.atomic_add(y, 0, unwritten[0, 0])
        """,
        "past the end": "pl.atomic_max(y, 1024 - int_of(fixed), 1)",
    },
    before="""
        a, me = tile([1, 64], F32), pl.get_block_idx()
        pl.expands(a, 1.0)
        pl.system.bar_all()
    """,
    prelude="def int_of(flag): return 1 if flag else 0",
)


def test_atomics_never_conflict_with_each_other():
    assert not CASES("atomics alone", blocks=8)


@pytest.mark.parametrize("plain_block", [0, 1])
def test_an_atomic_conflicts_with_a_plain_access_if_either_writes(plain_block):
    (race,) = CASES.faulty("a plain read", plain_block, blocks=2)
    assert "atomically writes" in race.message
    (race,) = CASES.faulty("a plain write", plain_block, blocks=2)
    assert "atomically reads" in race.message


def test_a_scalar_read_may_guess_for_a_swap_but_a_load_may_not():
    races = CASES.faulty("a guess for a swap", blocks=4)
    assert races
    assert all("pl.load(a, y, [0, 0])" in lines_of(race) for race in races)
    assert CASES.y[0, 0] == 4


def test_an_atomic_publishes_a_store_only_after_a_flag_from_mte3():
    (race,) = CASES.faulty("the last to arrive reads", blocks=3)
    assert [line.partition("(")[0] for line in lines_of(race)] == ["pl.load", "pl.store"]
    assert (race.kind, race.core) == ("core-race", "vector core 2")
    assert "after a flag from MTE3 to S" in race.fix


@pytest.mark.parametrize(
    ("case", "blocks"),
    [
        ("a dropped result", 2),
        ("a value that replaces another", 3),
        ("a swap that fails", 2),
        ("work after the flag", 2),
    ],
)
def test_a_reader_follows_only_the_earlier_work_of_those_who_made_its_value(case, blocks):
    (race,) = CASES.faulty(case, blocks=blocks)
    assert lines_of(race)[1] == "y[1, 0] = 1.0"


def test_edges_are_kept_for_any_number_of_elements():
    assert not CASES("many elements", blocks=2, shape=(80, 64))
    assert CASES.y[0, 0] == 2


def test_the_other_checks_see_atomics():
    assert "undefined" in CASES.faulty("an undefined operand")[0].kind
    assert [finding.kind for finding in CASES.faulty("past the end")] == ["bounds"]
