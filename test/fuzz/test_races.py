"""Random programs against a model that keeps every byte. One kernel interprets them all."""

import copy
import random
from itertools import permutations

import numpy as np
import pytest

import pypto_mlir.language as pl
from reference.races import Core
from support.checked_cases import findings_of
from support.kernels import load

PAIRS = list(permutations(("S", "V", "MTE2", "MTE3"), 2))
# The slots overlap in part, and so do the pages of the checker, which have 16 KiB.
ADDRESSES, IDS = [15360, 15424, 16128, 16384], [[0, 4], [1, 5], [2, 4], [3, 6]]
ROWS, COLUMNS, WIDTH = 4, 32, 1500
ACTIONS = [
    "pl.load(a, x, [row, column])",
    "pl.store(x, a, [row, column])",
    "pl.neg(a, b)",
    "a[0, 0] = x[row, column]",
    "x[row, column] = -k",
    *(f"pl.system.bar_{pipe}()" for pipe in ("mte2", "mte3", "all")),
    *(
        f"pl.system.{end}(set_pipe=Pipe.{source}, wait_pipe=Pipe.{target}, event_id=0)"
        for end in ("sync_src", "sync_dst")
        for source, target in PAIRS
    ),
]
FIRST_BARRIER, FIRST_SET, FIRST_WAIT = 5, 8, 8 + len(PAIRS)
BRANCHES = "".join(f"\n        if action == {k}: {line}" for k, line in enumerate(ACTIONS))
KERNEL = load(
    f"""
@pl.jit(sanitizer=True)
def run(program: pl.Tensor[[pl.DYNAMIC, 7], pl.DT_INT64], x: pl.Tensor[[8, {WIDTH}], pl.DT_FP32]):
    kind = pl.TileType([{ROWS}, {COLUMNS}], pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs={ADDRESSES}, mutex_ids={IDS})
    pl.load(pl.make_tile(pl.TileType([1, 512], pl.DT_FP32), addr={ADDRESSES[0]}), x, [7, 900])
    pl.system.bar_all()
    for k in pl.range(program.shape[0]):
        action, a, b = program[k, 0], tiles[program[k, 1]], tiles[program[k, 2]]
        row, column = program[k, 3], program[k, 4]
        pl.set_validshape(a, [program[k, 5], program[k, 6]]){BRANCHES}
""",
    Pipe=pl.PipeType,
).run


def races(core, action, a, b, row, column, rows, columns):
    """Takes one step on the model."""

    def elements(space, start, pitch, rows=rows, columns=columns):
        return {(space, start + i * pitch + j) for i in range(rows) for j in range(columns)}

    tile, other = (elements("Vec", ADDRESSES[slot] // 4, COLUMNS) for slot in (a, b))
    tensor, element = elements("x", row * WIDTH + column, WIDTH), {("x", row * WIDTH + column)}
    core.run("S")  # The kernel reads its program.
    match action:
        case 0:
            return core.run("MTE2", tensor, tile, IDS[a])
        case 1:
            return core.run("MTE3", tile, tensor, IDS[a])
        case 2:
            return core.run("V", other, tile, {*IDS[a], *IDS[b]})
        case 3:
            return any([core.run("S", element), core.run("S", (), {min(tile)}, IDS[a])])
        case 4:
            return core.run("S", (), element)
    if action < FIRST_SET:
        core.barrier(("MTE2", "MTE3", "ALL")[action - FIRST_BARRIER])
    else:
        (core.set if action < FIRST_WAIT else core.wait)(*PAIRS[(action - FIRST_SET) % len(PAIRS)])
    return False


def random_step(rng, core):
    action = rng.choice([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4, rng.randrange(5, 8), 8, 8, 8, 8])
    if action == FIRST_SET:
        pair = rng.choice([*core.flags, rng.choice(PAIRS)])
        action = (FIRST_WAIT if pair in core.flags else FIRST_SET) + PAIRS.index(pair)
    shape = rng.randint(1, ROWS), rng.choice([1, 16, COLUMNS, rng.randint(1, COLUMNS)])
    return [action, rng.randrange(4), rng.randrange(4), rng.randrange(5), rng.randrange(80), *shape]


def check_program(seed, length=40):
    """Grows a program that has no race, and tries each racing step that comes up as its last."""
    rng, core, program, refused = random.Random(seed), Core(), [], 0
    x = np.zeros((8, WIDTH), np.float32)

    def racing_steps(steps):
        x.flat = np.arange(x.size)
        found = findings_of(KERNEL, np.array(steps), x)
        return {finding.iteration[0] for finding in found if finding.kind == "race"}

    while len(program) < length:
        step, trial = random_step(rng, core), copy.copy(core)
        trial.__dict__ = copy.deepcopy(vars(core), {id(op): op for op in core.ops})
        if verdict := races(trial, *step):
            racing_steps(program)
            before, found = x.copy(), racing_steps([*program, step])
            changed = {("x", index) for index in np.flatnonzero(x != before)}
            expected = {len(program)} if verdict is True or verdict & changed else set()
            assert found == expected, (program, step)
            refused += 1
        else:
            core, program = trial, [*program, step]
    assert not racing_steps(program), program
    return refused


@pytest.mark.parametrize("first", range(0, 12, 4))
def test_the_checker_agrees_with_the_model(first):
    assert sum(map(check_program, range(first, first + 4))) > 0
