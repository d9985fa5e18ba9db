"""Fractal tiles that are written at one pitch and read at another."""

import pytest

from support.checked_cases import TensorCases
from support.undefined_cases import HELPERS, calls_in

_PRODUCT = """
def multiply(h, left, right, acc, rows, columns):
    staged = tile([32, 32], F16, Space.Mat)
    load(staged, h, 32, 32)
    pl.set_validshape(left, [rows, 32])
    pl.set_validshape(right, [32, columns])
    pl.move(left, staged)
    pl.move(right, staged)
    pl.system.bar_all()
    pl.matmul(acc, left, right)
    pl.system.bar_all()
"""

PITCHES = TensorCases(
    {
        "left": """
            multiply(h, packed_left, packed_right, packed_acc, 32, 32)  # Leaves stale data.
            multiply(h, packed_left, packed_right, packed_acc, n, 32)  # fix
            multiply(h, left, packed_right, packed_acc, n, 32)  # fault
            store(y, packed_acc, n, 32)
        """,
        "right": """
            multiply(h, packed_left, packed_right, packed_acc, 32, n)  # fix
            multiply(h, packed_left, right, packed_acc, 32, n)  # fault
            store(y, packed_acc, 32, n)
        """,
        "acc": """
            multiply(h, packed_left, packed_right, acc, 32 if fixed else n, 32)
            store(y, acc, n, 32)
        """,
        "packed acc": """
            multiply(h, left, right, packed_acc, 32, 32)
            store(y, packed_acc, n, 16 if fixed else 32)
        """,
    },
    "cube",
    before="""
        left, right = tile([32, 32], F16, Space.Left), tile([32, 32], F16, Space.Right)
        packed_left = tile([32, 32], F16, Space.Left, compact=1)
        packed_right = tile([32, 32], F16, Space.Right, compact=1)
        acc, packed_acc = tile([32, 32], F32, Space.Acc), tile([32, 32], F32, Space.Acc, compact=1)
    """,
    prelude=HELPERS + _PRODUCT,
)


@pytest.mark.parametrize(
    ("case", "phrase", "calls"),
    [
        ("left", "'left', which has compact=0, at a pitch of 16 rows", ["pl.matmul", "pl.move"]),
        ("right", "compact=0, at a pitch of 16 columns", ["pl.matmul", "pl.move"]),
        ("acc", "'acc', which has compact=0, at a pitch of 32 rows", ["pl.store", "pl.matmul"]),
        ("packed acc", "compact=1, at a pitch of 16 rows", ["pl.store", "pl.matmul"]),
    ],
)
def test_a_tile_that_is_written_at_one_pitch_and_read_at_another(case, phrase, calls):
    (finding,) = PITCHES.faulty(case, 8, shape=(32, 32))
    assert (finding.severity, calls_in(finding)) == ("warning", calls)
    assert phrase in finding.message
    assert "compact=" in finding.fix
    assert PITCHES(case, 17, shape=(32, 32)) == []  # Such a tail leaves the pitch as it is.


def test_a_vec_tile_that_a_move_has_packed():
    cases = TensorCases(
        {
            "insert": """
                with pl.section_vector():
                    rows, nz = tile([32, 32], F16), tile([32, 32], F16, None, pl.NZ, addr=4096)
                    load(rows, h, 32, 32)
                    pl.move(nz, rows)  # Leaves stale data.
                    pl.system.bar_all()
                    load(rows, h, n, 32)
                    pl.set_validshape(nz, [n, 32])
                    pl.move(nz, rows)
                    pl.system.bar_all()
                    if pl.get_subblock_idx() == 0:
                        pl.insert(tile([32, 32], F16, Space.Mat), nz, [0, 0])
                with pl.section_cube():
                    pass
            """
        },
        prelude=HELPERS,
    )
    assert cases("insert", 17, shape=(32, 32)) == []
    (finding,) = (f for f in cases("insert", 8, shape=(32, 32)) if f.kind == "undefined")
    assert "'nz', which has compact=0, at a pitch of 32 rows" in finding.message
    assert calls_in(finding) == ["pl.insert", "pl.move"]
