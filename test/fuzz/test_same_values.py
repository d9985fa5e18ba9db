"""Blocks that copy rows about with no order between them, against all their interleavings."""

import random
from functools import cache

import numpy as np

import pypto_mlir.language as pl
from support.checked_cases import findings_of

LOAD, STORE, FILL = range(3)
STEPS, CELLS = 3, 3


def follow(program, cells, me):
    held = pl.make_tile(pl.TileType([1, 16], pl.DT_INT32), addr=0)
    pl.expands(held, 1)
    for k in pl.range(program.shape[1]):
        action, operand = program[me, k, 0], program[me, k, 1]
        pl.system.bar_all()
        pl.set_validshape(held, [1, 8 * program[me, k, 2]])
        if action == LOAD:
            pl.load(held, cells, [0, 8 * operand])
        elif action == STORE:
            pl.store(cells, held, [0, 8 * operand])
        else:
            pl.expands(held, operand)


@pl.jit(sanitizer=True)
def run(
    program: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 3], pl.DT_INT64],
    cells: pl.Tensor[[1, 8 * CELLS], pl.DT_INT32],
):
    follow(program, cells, pl.get_block_idx())


@pl.jit(sanitizer=True)
def run_twins(
    program: pl.Tensor[[1, pl.DYNAMIC, 3], pl.DT_INT64],
    cells: pl.Tensor[[1, 8 * CELLS], pl.DT_INT32],
):
    with pl.section_cube():
        pass
    with pl.section_vector():
        follow(program, cells, 0)


def outcomes(program):
    """All that the loads may see and the cells may hold in the end. Each cell moves by itself."""
    moves = [
        [(action, operand, k) for action, operand, width in steps for k in range(width)]
        for steps in program
    ]

    @cache
    def explore(cells, cores):
        found = set()
        for core, (done, held, seen) in enumerate(cores):
            if done < len(moves[core]):
                action, operand, k = moves[core][done]
                after, held = list(cells), list(held)
                if action == STORE:
                    after[operand + k] = held[k]
                else:
                    held[k] = cells[operand + k] if action == LOAD else operand
                    seen += (held[k],)
                state = (done + 1, tuple(held), seen)
                found |= explore(tuple(after), (*cores[:core], state, *cores[core + 1 :]))
        return found or {(cells, cores)}

    return explore((0,) * CELLS, ((0, (1, 1), ()),) * len(program))


def test_a_launch_with_no_finding_has_one_outcome():
    rng, excused = random.Random(0), 0
    for _ in range(1500):
        common = [(rng.choice([LOAD, STORE, STORE, FILL]), rng.randrange(2), rng.randint(1, 2))]
        common += [(rng.randrange(3), rng.randrange(2), rng.randint(1, 2)) for _ in range(5)]
        program = [
            [common[k] if rng.random() < 0.8 else rng.choice(common) for k in range(STEPS)]
            for _ in range(rng.randint(2, 3))
        ]
        if not findings_of(run[len(program)], np.array(program), np.zeros((1, 8 * CELLS), "i4")):
            assert len(outcomes(program)) == 1, program
            excused += all({LOAD, STORE} <= {step[0] for step in steps} for steps in program)
    assert excused > 50


def test_twins_with_no_finding_have_one_outcome():
    rng, overwritten = random.Random(0), 0
    for _ in range(400):
        actions = rng.choices([LOAD, STORE, FILL], [1, 3, 2], k=5)
        steps = [(action, rng.randrange(2), rng.randint(1, 2)) for action in actions]
        if not findings_of(run_twins[1], np.array([steps]), np.zeros((1, 8 * CELLS), "i4")):
            assert len(outcomes([steps, steps])) == 1, steps
            overwritten += bool(
                findings_of(run[2], np.array([steps] * 2), np.zeros((1, 8 * CELLS), "i4"))
            )
    assert overwritten > 10
