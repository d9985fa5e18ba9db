"""Races between SIMT threads, and between a launch and the other pipes and cores."""

import random
import re
from functools import cache, cached_property

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import Pipeline
from pypto_mlir.runtime.launch.executable import Executable
from reference.simt import races as model
from support.checked_cases import Cases, findings_of, lines_of
from support.kernels import block, kernel, suite

_TENSORS = "x: T[[4096], I32], y: T[[4096], I32], b: T[[4096], U8], c: T[[64], I32]"
_POSITIONS = """
    t = simt.linear_thread_idx()
    me = simt.block_idx().x
    g = me * simt.block_dim().x + t
"""


def races_only(main):
    module, op, _ = main.definition.translate()
    return Executable(module, op, Pipeline.host(checks=("races",)))


def threads_of(finding):
    """The (block, thread) pairs that a finding names."""
    return [
        (int(b), int(t)) for t, b in re.findall(r"thread (\d+) of block (\d+)", finding.message)
    ]


class GridCases(Cases):
    """Cases in the body of a whole-kernel launch. `b` holds the bytes of `y` if `aliased`."""

    @cached_property
    def kernel(self):
        parameters = f"case: I64, fixed: pl.DT_BOOL, n: I64, {_TENSORS}"
        decorator = 'pl.jit(mode="simt", max_threads=256, sanitizer=True)'
        return kernel(parameters, block(_POSITIONS, *self.pieces), "", decorator, simt=pl.simt)

    def __call__(self, case, n=0, *, fixed=False, grid=1, threads=64, aliased=False):
        self.x, self.y = np.arange(4096, dtype=np.int32), np.zeros(4096, np.int32)
        b = self.y.view(np.uint8)[:4096] if aliased else np.zeros(4096, np.uint8)
        x, self.c = self.y if aliased else self.x, np.zeros(64, np.int32)
        arguments = self.names.index(case), fixed, n, x, self.y, b, self.c
        return findings_of(self.kernel[grid, threads], *arguments)


_LAST_TICKET = """
    if t == 0:
        y[me] = me + 1
        simt.threadfence()  # fix
        if n == 1:
            simt.threadfence_block()
        if simt.atomic_add(c, [0], 1) == simt.grid_dim().x - 1:
            total = 0
            for i in pl.range(simt.grid_dim().x):
                total += y[i]
            c[1] = total
"""

GRID = GridCases(
    {
        "a neighbour's element": """
            y[g] = g + 1
            simt.syncthreads()  # fix
            if t == 5:
                c[me] = y[g + n]
        """,
        "a write after reads": """
            c[t] = y[0]
            simt.syncthreads()  # fix
            if t == n:
                y[0] = 1
        """,
        "another block's element": """
            y[g] = g + 1
            simt.syncthreads()
            simt.threadfence()
            if g == n:
                c[0] = y[g if fixed else 70]
        """,
        "one value or several": """
            y[n * (t // 2)] = 7 if fixed else g + 1
        """,
        "equal writes and then another": """
            y[0] = 7
            simt.syncthreads()  # fix
            if t == 63:
                y[0] = 8
        """,
        "neighbouring bytes": """
            b[g + 1] = t + 1
            b[g + 2] = t + 101  # fault
        """,
        "bytes of a word": """
            y[t] = 0x01010101
            simt.syncthreads()  # fix
            c[t] = b[4 * t + n]
        """,
        "rows": """
            y[t // 8 * (8 if fixed else n) + t % 8] = g + 1
            b[t // 8 * n + t % 8] = t // 8 * n + t % 8
        """,
        "a shifted copy": """
            y[t + n] = x[t] + 1
        """,
        "atomics and plain accesses": """
            simt.atomic_add(c, [t % 4], 1)
            simt.syncthreads()  # fix
            if t == 0:
                if n == 0:
                    y[0] = c[1]
                else:
                    c[1] = 0
        """,
        "a guess for a swap": """
            guess = c[0]
            simt.atomic_cas(c, [0], guess, simt.cast(guess + 1, I32))
            simt.atomic_add(c, [0], 1)  # fault
        """,
        "a warp's reduction": """
            y[t] = t + 1
            group = simt.tiled_partition(simt.this_thread_block(), n)
            for step in pl.range(4):
                group.sync()  # fix
                simt.warp_ballot(True)
                if t % 32 < 8 >> step:
                    y[t] += y[t + (8 >> step)]
        """,
        "the last ticket": _LAST_TICKET,
        "a ticket for the whole block": """
            y[g] = g + 1
            simt.syncthreads()  # fix
            if t == 0:
                simt.threadfence()
                c[me + 1] = simt.atomic_add(c, [0], 1)
            simt.syncthreads()
            if c[me + 1] == simt.grid_dim().x - 1:
                b[t] = y[t]
        """,
        "a write after the fence": """
            if t == 0:
                y[me] = 1  # fix
                simt.threadfence()
                y[me] = 2  # fault
                if simt.atomic_add(c, [0], 1) == 1:
                    c[1] = y[0]
        """,
        "a ticket that is too early": """
            y[t] = t + 1
            simt.threadfence_block()
            if simt.atomic_add(c, [0], 1) == (63 if fixed else n):
                c[1] = y[n + 1]
        """,
        "a barrier of the grid": """
            for step in pl.range(3):
                y[g] = g + step
                simt.this_grid().sync()
                b[g] = y[(g + 64) % 192]
                simt.this_grid().sync()  # fix
        """,
    }
)

WAITING = GridCases(
    {
        "a flag": """
            if g == 70:
                y[0] = 5
                simt.threadfence()  # fix
                simt.atomic_exch(c, [0], 1)
            elif g == 0:
                while simt.atomic_add(c, [0], 0) == 0:
                    simt.nop(1)
                y[1] = y[0]
        """,
        "a chain of flags": """
            if g == 128:
                y[0] = 5
                simt.threadfence_block()
                simt.atomic_exch(c, [0], 1)
            elif g == 160:
                while simt.atomic_add(c, [0], 0) == 0:
                    pass
                simt.threadfence()  # fix
                simt.threadfence_block()
                simt.atomic_exch(c, [1], 1)
            elif g == 0:
                while simt.atomic_add(c, [1], 0) == 0:
                    pass
                y[1] = y[0]
        """,
        "a spin lock": """
            if t % 32 == 0:
                for step in pl.range(3):
                    while simt.atomic_cas(c, [0], 0, 1) != 0:
                        pass
                    y[0] += 1
                    simt.threadfence()  # fix
                    simt.atomic_exch(c, [0], 0)
        """,
        "a loop of swaps": """
            guess = c[0]
            while simt.atomic_cas(c, [0], guess, simt.cast(guess + 1, I32)) != guess:
                guess = c[0]
        """,
    }
)


@pytest.mark.parametrize(("n", "other"), [(1, 6), (-5, 0), (40, 45)])
def test_a_race_names_both_threads_and_lines(n, other):
    (race,) = GRID.faulty("a neighbour's element", n)
    assert (race.kind, race.severity, race.tile) == ("race", "error", "y")
    assert race.byte_range == range(4 * other, 4 * other + 4)
    sides = dict(zip(lines_of(race), threads_of(race), strict=True))
    assert sides == {"c[me] = y[g + n]": (0, 5), "y[g] = g + 1": (0, other)}
    assert "syncthreads" in race.fix


def test_a_thread_follows_itself():
    assert GRID("a neighbour's element", 0, grid=3) == []


@pytest.mark.parametrize("writer", [0, 1, 31, 63])
def test_a_write_races_with_the_read_of_any_other_thread(writer):
    races = GRID.faulty("a write after reads", writer)
    assert {frozenset(lines_of(race)) for race in races} == {frozenset(["y[0] = 1", "c[t] = y[0]"])}


@pytest.mark.parametrize(("reader", "grid"), [(0, 2), (130, 3), (0, 200), (40, 200)])
def test_blocks_are_unordered_also_on_one_core(reader, grid):
    threads = 64 if grid < 64 else 20
    (race,) = GRID.faulty("another block's element", reader, grid=grid, threads=threads)
    assert race.kind == "core-race"
    assert set(threads_of(race)) == {divmod(reader, threads), divmod(70, threads)}


@pytest.mark.parametrize(("spread", "grid"), [(0, 1), (1, 1), (1, 3)])
def test_only_different_values_make_writes_race(spread, grid):
    assert GRID.faulty("one value or several", spread, grid=grid)


@pytest.mark.parametrize(
    ("case", "n", "options"),
    [
        ("equal writes and then another", 0, {}),
        ("neighbouring bytes", 0, {}),
        ("rows", 7, {}),
        ("bytes of a word", 4, {"aliased": True}),
        ("atomics and plain accesses", 0, {}),
        ("atomics and plain accesses", 1, {}),
        ("a guess for a swap", 0, {}),
        ("a warp's reduction", 16, {}),
        ("a ticket that is too early", 3, {}),
        ("a ticket that is too early", 40, {}),
    ],
)
def test_races_in_a_block(case, n, options):
    assert {race.kind for race in GRID.faulty(case, n, **options)} == {"race"}


def test_a_group_orders_only_its_members():
    (race,) = GRID("a warp's reduction", 8, fixed=True)
    assert threads_of(race) == [(0, 0), (0, 8)]


def test_arguments_are_compared_by_address():
    assert GRID("a shifted copy", 1) == GRID("a shifted copy", 0, aliased=True) == []
    assert GRID("bytes of a word", 4) == GRID("bytes of a word", 3, aliased=True) == []
    assert GRID("a shifted copy", 1, aliased=True)


@pytest.mark.parametrize(
    ("cases", "case", "n", "grid"),
    [
        (GRID, "the last ticket", 0, 5),
        (GRID, "the last ticket", 1, 5),
        (GRID, "the last ticket", 1, 3000),
        (GRID, "a ticket for the whole block", 0, 4),
        (GRID, "a write after the fence", 0, 2),
        (GRID, "a barrier of the grid", 0, 3),
        (WAITING, "a flag", 0, 2),
        (WAITING, "a chain of flags", 0, 3),
        (WAITING, "a spin lock", 0, 5),
    ],
)
def test_races_between_blocks(cases, case, n, grid):
    assert "core-race" in {race.kind for race in cases.faulty(case, n, grid=grid)}


def test_retrying_a_swap_and_taking_a_lock_are_quiet():
    assert WAITING("a loop of swaps", grid=3) == []
    assert WAITING.c[0] == 192
    assert WAITING("a spin lock", fixed=True, grid=100) == []
    assert WAITING.y[0] == 600


# Entries


class EntryCases(Cases):
    """Cases in a vector section. Each launches `run`, which does the `_ACTIONS` that it is told."""

    def __init__(self, cases, entry, cube="", after=""):
        super().__init__(cases, "a = tile([1, 64], I32)", after, entry)
        self.cube = cube and suite("with pl.section_cube()", cube)

    @cached_property
    def executable(self):
        body = block(self.cube, suite("with pl.section_vector()", *self.pieces))
        tensors = "x: T[[16, 64], I32], y: T[[16, 64], I32], c: T[[1, 64], I32]"
        return races_only(self._kernel(tensors, body))

    def __call__(self, case, n=0, *, fixed=False, blocks=1):
        self.x = np.arange(1024, dtype=np.int32).reshape(16, 64)
        self.y, self.c = np.zeros((16, 64), np.int32), np.zeros((1, 64), np.int32)
        arguments = self.names.index(case), fixed, n, self.x, self.y, self.c
        return findings_of(self.executable.launch, arguments, blocks)


_ENTRY = """
    simt = pl.simt
    DOUBLE, WRITE, READ, REDUCE, COUNT, PUBLISH, SAME = range(7)

    @pl.vector_function(mode="simt", max_threads=64)
    def run(action, row, a, y, c):
        t = simt.linear_thread_idx()
        if action == DOUBLE:
            a[0, t] *= 2
        elif action == WRITE:
            y[row, t] = t + 1
        elif action == READ:
            a[0, t] = y[row, 63 - t]
        elif action == REDUCE:
            for step in pl.range(6):
                if row:
                    simt.syncthreads()
                if t < 32 >> step:
                    a[0, t] += a[0, t + (32 >> step)]
        elif action == COUNT:
            simt.atomic_add(c, [0, 0], 1)
        elif action == PUBLISH:
            if row:
                simt.threadfence()
            if t == 0:
                a[0, 0] = simt.atomic_add(c, [0, 0], 1)
        else:
            y[row, t] = 0
"""

ENTRIES = EntryCases(
    {
        "a load before": """
            pl.load(a, x, [0, 0])
            flag(MTE2, V)  # fix
            run[64](DOUBLE, 0, a, y, c)
        """,
        "a store after": """
            run[64](READ, 0, a, y, c)
            flag(V, MTE3)  # fix
            pl.store(x, a, [0, 0])
        """,
        "a load of what threads wrote": """
            run[64](WRITE, 1, a, y, c)
            flag(V, MTE2)  # fix
            pl.load(a, y, [n, 0])
        """,
        "threads read what was stored": """
            pl.store(y, tile([1, 64], I32, addr=256), [n, 0])
            flag(MTE3, V)  # fix
            run[64](READ, 1, a, y, c)
        """,
        "a scalar read": """
            run[64](READ, 0, a, y, c)
            flag(V, S)  # fix
            x[0, 0] = a[0, 9]
        """,
        "mutexes": """
            ring = group(256, [0, 1], dtype=I32)
            for row in pl.range(4):
                held = ring.next()
                pl.load(held, x, [row, 0])
                run[64](DOUBLE, 0, held, y, c)
                pl.add(held, held, held)
                run[64](DOUBLE, 0, held, y, c)
                pl.store(y, held, [row, 0])
        """,
        "a tree": """
            pl.load(a, x, [0, 0])
            flag(MTE2, V)
            run[64](REDUCE, 1 if fixed else 0, a, y, c)
        """,
        "launches in turn": """
            run[64](WRITE, pl.get_block_idx(), a, y, c)
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)  # fix
            run[64](READ, (pl.get_block_idx() + n) % 2, a, y, c)
        """,
        "another core's load": """
            if pl.get_block_idx() == n:
                run[64](WRITE, 0, a, y, c)
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)  # fix
            if pl.get_block_idx() != n:
                pl.load(a, y, [0, 0])
        """,
        "a scalar beside atomics": """
            if pl.get_block_idx() == n:
                run[64](COUNT, 0, a, y, c)
            else:
                pl.atomic_add(c, 0, 1)
                c[0, 0] = 0  # fault
        """,
        "the last core goes on": """
            run[64](WRITE, pl.get_block_idx(), a, y, c)
            run[64](PUBLISH, 1 if fixed else 0, a, y, c)
            pl.system.bar_all()
            if a[0, 0] == 1:
                if n == 0:
                    run[64](READ, 0, a, y, c)
                else:
                    pl.load(a, y, [0, 0])
        """,
        "threads publish a store": """
            pl.load(a, x, [1, 0])
            flag(MTE2, MTE3)
            pl.store(y, a, [pl.get_block_idx(), 0])
            flag(MTE3, V)
            run[64](PUBLISH, 1 if fixed else 0, a, y, c)
            pl.system.bar_all()
            if a[0, 0] == 1:
                run[64](READ, 0, a, y, c)
        """,
        "a scalar takes a thread's flag": """
            if pl.get_block_idx() == 0:
                run[64](WRITE, 0, a, y, c)
                run[64](PUBLISH, 1 if fixed else 0, a, y, c)
            elif pl.atomic_load(c, 0) == 1:
                pl.load(a, y, [0, 0])
        """,
        "a thread takes a scalar's flag": """
            if pl.get_block_idx() == 0:
                y[0, 0] = 1
                pl.atomic_add(c, 0, 1)  # fix
            else:
                run[64](COUNT, 0, a, y, c)
                run[64](READ, 0, a, y, c)
        """,
        "a store of the same values": """
            pl.expands(a, 0)
            flag(V, MTE3)
            if n == 0:
                pl.store(y, a, [0, 0])
            run[64](SAME if fixed else WRITE, 0, a, y, c)
            if n == 1:
                pl.store(y, a, [0, 0])
        """,
    },
    _ENTRY,
)


@pytest.mark.parametrize(
    ("case", "pipes", "thread"),
    [
        ("a load before", "MTE2 to V before the launch", 0),
        ("a store after", "V to MTE3 here", 0),
        ("a load of what threads wrote", "V to MTE2 here", 0),
        ("threads read what was stored", "MTE3 to V before the launch", 0),
        ("a scalar read", "V to S here", 9),
    ],
)
def test_a_launch_is_an_op_on_pipe_v(case, pipes, thread):
    races = ENTRIES.faulty(case, 1)
    assert races
    for race in races:
        assert race.kind == "race"
        assert f"add a flag from {pipes}" in race.fix
        assert threads_of(race) == [(0, thread)]
        assert any("[0, t]" in line or "[row, t]" in line for line in lines_of(race))


def test_a_launch_has_only_the_bytes_that_its_threads_touch():
    assert ENTRIES("a load of what threads wrote", 2) == []
    assert ENTRIES("threads read what was stored", 2) == []


def test_auto_mutex_orders_a_launch():
    assert ENTRIES("mutexes") == []
    np.testing.assert_array_equal(ENTRIES.y[:4], 8 * ENTRIES.x[:4])


def test_a_tree_reduction_needs_its_barriers():
    races = ENTRIES.faulty("a tree", blocks=2)
    assert {(race.kind, race.tile) for race in races} == {("race", "a")}
    assert "of Vec memory" in races[0].message


def test_launches_of_one_core_follow_each_other():
    assert ENTRIES("launches in turn", 0, blocks=2) == []


@pytest.mark.parametrize(
    ("case", "n"),
    [
        ("launches in turn", 1),
        *(("another core's load", n) for n in (0, 1)),
        *(("a scalar beside atomics", n) for n in (0, 1)),
        *(("the last core goes on", n) for n in (0, 1)),
        ("threads publish a store", 0),
        ("a scalar takes a thread's flag", 0),
        ("a thread takes a scalar's flag", 0),
    ],
)
def test_races_between_cores(case, n):
    races = ENTRIES.faulty(case, n, blocks=2)
    assert {race.kind for race in races} == {"core-race"}
    assert all(map(threads_of, races))


@pytest.mark.parametrize("n", [0, 1])
def test_a_launch_and_a_store_may_write_the_same_values(n):
    assert ENTRIES.faulty("a store of the same values", n)


_CUBE_LOAD = """
    if fixed:
        pl.system.wait_cross_core(pipe=MTE2, event_id=0)
    if case == 0:
        pl.load(tile([16, 64], I32, Space.Mat), y, [0, 0])
"""
MIXED = EntryCases(
    {
        "the cube core loads": "run[64](WRITE, 0, a, y, c)",
        "twins read their results": """
            run[64](WRITE, 0, a, y, c)
            run[64](READ, 0, a, y, c)
            run[64](SAME, 0, a, y, c)  # fault
        """,
        "twins overwrite their results": """
            run[64](WRITE, 0, a, y, c)
            run[64](SAME, 0, a, y, c)
        """,
    },
    _ENTRY.replace("simt.atomic_add(c, [0, 0], 1)", "0"),  # An atomic would tell twins apart.
    _CUBE_LOAD,
    after=suite("if fixed", "pl.system.set_cross_core(pipe=V, event_id=0)"),
)


def test_an_event_orders_threads_before_the_cube_core():
    (race,) = MIXED.faulty("the cube core loads")
    assert race.kind == "core-race"
    assert "set_cross_core" in race.fix


def test_twins_may_store_in_any_order():
    assert MIXED("twins overwrite their results") == []


def test_twins_may_read_only_what_has_one_value():
    assert {race.kind for race in MIXED.faulty("twins read their results")} == {"core-race"}


_STAGES = """
    @pl.vector_function(mode="simt", max_threads=64)
    def fill(slot, x, row):
        t = pl.simt.linear_thread_idx()
        slot[0, t] = x[row, t]

    @pl.pipeline.stage
    def first(t, slot, x):
        fill[64](slot, x, t)

    @pl.pipeline.stage
    def middle(t):
        pass

    @pl.pipeline.stage
    def last(t, slot, y):
        pl.store(y, slot, [2 * t + pl.get_subblock_idx(), 0])
"""
_PIPELINE = """
    ring = pl.make_tile_group(type=pl.TileType([1, 64], F32), addrs=0, mutex_ids=[0, 1, 2])
    for t in pl.range(6):
        with pl.section_vector():
            first(t, ring[t % slots], x)
        with pl.section_cube():
            middle(t)
        with pl.section_vector():
            last(t, ring[t % slots], y)
"""


def test_a_pipeline_compares_what_threads_write_with_the_serial_order():
    parameters = "x: T[[6, 64], F32], y: T[[12, 64], F32], slots: I64"
    decorator = "pl.jit(pipeline=pl.pipeline.PipelineConfig(2))"
    launch = races_only(kernel(parameters, _PIPELINE, _STAGES, decorator)).launch
    x, y = np.arange(384, dtype=np.float32).reshape(6, 64), np.zeros((12, 64), np.float32)
    assert findings_of(launch, (x, y, 3)) == []
    np.testing.assert_array_equal(y[::2], x)
    (finding,) = findings_of(launch, (x, y, 1))
    assert (finding.kind, lines_of(finding)[1]) == ("pipeline", "slot[0, t] = x[row, t]")


# Random programs

_STEPS, _BLOCKS, _THREADS = 24, 3, 64
_OPS = {
    "read": "seen[step, g] = y[at]",
    "write": "y[at] = step * 256 + g + 1",
    "read byte": "seen[step, g] = b[at]",
    "add": "simt.atomic_add(y, [at], 1)",
    "flag": "seen[step, g] = simt.atomic_add(c, [at], 1)",
    "fence": "simt.threadfence()",
    "block fence": "simt.threadfence_block()",
    "group": "simt.coalesced_threads().sync()",
    "barrier": "simt.syncthreads()",
    "grid": "simt.this_grid().sync()",
}


@cache
def interpreter():
    """A kernel in which each thread runs a step's op, unless its operand is negative."""
    ops = (suite(f"if ops[step] == {k} and at >= 0", op) for k, op in enumerate(_OPS.values()))
    loop = suite(f"for step in pl.range({_STEPS})", "at = operands[step, g]", *ops)
    table = f"T[[{_STEPS}, {_BLOCKS * _THREADS}], I32]"
    tensors = "y: T[[2048], I32], b: T[[8192], U8], c: T[[4], I32]"
    parameters = f"ops: T[[{_STEPS}], I32], operands: {table}, seen: {table}, {tensors}"
    decorator = f'pl.jit(mode="simt", max_threads={_THREADS}, sanitizer=True)'
    return kernel(parameters, block(_POSITIONS, loop), "", decorator, simt=pl.simt)


def random_program(rng):
    """A few accesses to the same bytes, with many steps between them that may order them."""
    everyone = range(_BLOCKS * _THREADS)
    actors = rng.sample(rng.choice([everyone, range(_THREADS), range(8), range(60, 68)]), 3)
    accesses = rng.sample(range(_STEPS), rng.choice([2, 2, 3]))
    syncs = ["flag", "fence", "block fence", "group", "barrier", "grid"]
    weights = [rng.choice(choices) for choices in ([8], [0, 4], [0, 4], [0, 2], [0, 1], [0, 0, 1])]
    ops, operands = [], np.full((_STEPS, len(everyone)), -1, np.int32)
    element = rng.randrange(200, 1800)
    # The model takes the order of atomics from their results, which only flags have.
    kinds = rng.sample(["read", "read byte", "write", "write", "write", "add"], len(accesses))
    for step, row in enumerate(operands):
        if step in accesses:
            op, actor = kinds.pop(), rng.choice(actors)
            width = rng.choice([1, 1, 8, 32])
            stride = rng.choice([1, 1, 2, int(not op.startswith("read"))])
            for thread in range(actor & -width, (actor | (width - 1)) + 1):
                at = element + (thread - actor) * stride
                row[thread] = 4 * at + rng.randrange(4) if op == "read byte" else at
        elif (op := rng.choices(syncs, weights)[0]) in ("barrier", "grid"):
            row[:] = 0
        else:
            for actor in rng.sample(actors, rng.randint(1, 3)):
                row[actor] = rng.randrange(2)
        ops.append(op)
    return ops, operands


def trace_of(ops, operands, seen):
    threads = [divmod(g, _THREADS) for g in range(_BLOCKS * _THREADS)]
    trace = {thread: [] for thread in threads}
    for step, op in enumerate(ops):
        active = np.flatnonzero(operands[step] >= 0).tolist()
        width = {"group": 32, "barrier": _THREADS, "grid": len(threads)}.get(op)
        groups = {}
        for g in active if width else ():
            groups.setdefault(g // width, []).append(threads[g])
        barriers = {number: model.Barrier(frozenset(group)) for number, group in groups.items()}
        for g in active:
            at = int(operands[step, g])
            if width:
                event = barriers[g // width]
            elif "fence" in op:
                event = model.Fence(op == "fence")
            elif op == "flag":
                event = model.Access("add", frozenset([-1 - at]), seen[step, g])
            elif op == "read byte":
                event = model.Access("read", frozenset([at]))
            else:
                event = model.Access(op, frozenset(range(4 * at, 4 * at + 4)))
            trace[threads[g]].append(event)
    return trace


def compare_with_model(seed):
    """Gives whether the program races."""
    ops, operands = random_program(random.Random(seed))
    codes, seen = np.int32([list(_OPS).index(op) for op in ops]), np.zeros_like(operands)
    y = np.zeros(2048, np.int32)
    arguments = codes, operands, seen, y, y.view(np.uint8), np.zeros(4, np.int32)
    findings = findings_of(interpreter()[_BLOCKS, _THREADS], *arguments)
    expected = model.races(trace_of(ops, operands, seen))
    pairs = {frozenset(thread for thread, _ in race) for race in expected}
    assert {frozenset(threads_of(finding)) for finding in findings} <= pairs, seed
    assert bool(findings) == bool(expected), seed
    return bool(expected)


def test_random_programs_agree_with_vector_clocks():
    verdicts = [compare_with_model(seed) for seed in range(300)]
    assert 60 < sum(verdicts) < 240
