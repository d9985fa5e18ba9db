"""Random pipelined kernels, against a model of their schedule and events.

In `test/`, `python -m fuzz.test_pipelines START STOP` runs more seeds.
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from reference.pipelines import Op, Signal, dataflow, delay, races, schedule
from support.checked_cases import findings_of, lines_of
from support.kernels import block, kernel, suite

MOST_TASKS, MOST_STEPS, MOST_SLOTS = 9, 16, 4
CUBE_VALUE = 32.0


class Action(NamedTuple):
    """A line that touches a slot, `{0}`, and perhaps a tile of its core's own."""

    text: str
    pipe: str
    writes: bool
    mutex: int | None = None


OUT = "pl.store(out, {0}, [STEP, t, half, 0])"
SPLIT = "acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM"
ACTIONS = {
    ("Vec", "vector"): [
        Action("pl.expands({0}, 1000.0 + 16 * t + STEP)", "V", True),
        Action("pl.load({0}, source, [STEP, t, 0, 0])", "MTE2", True),
        Action("pl.abs(own.scratch, {0})", "V", False),
        Action(OUT, "MTE3", False),
    ],
    ("Vec", "cube"): [Action(f"pl.move({{0}}, own.acc, {SPLIT})", "FIX", True, 31)],
    ("Mat", "vector"): [Action("pl.insert({0}, own.packed, [half, 0])", "MTE3", True, 31)],
    ("Mat", "cube"): [
        Action("pl.load({0}, source, [STEP, t, 0, 0])", "MTE2", True),
        Action("pl.move(own.left, {0})", "MTE1", False, 31),
    ],
    ("GM", "vector"): [
        Action("pl.store(spill, own.row, [{0}, half, 0])", "MTE3", True, 31),
        Action("pl.load(own.inbox[STEP], spill, [{0}, half, 0])", "MTE2", False),
    ],
    ("GM", "cube"): [
        Action("pl.store(spill, own.acc, [{0}, 0, 0])", "FIX", True, 31),
        Action("pl.load(own.inbox[STEP], spill, [{0}, 0, 0])", "MTE2", False),
    ],
}

PRELUDE = """
def ring(shape, space, address, ids, layout=None):
    kind = pl.TileType(shape=shape, dtype=F32, target_memory=space, layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids)
def plain(shape, space, address, depth):
    kind = pl.TileType(shape=shape, dtype=F32, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, depth=depth)
"""
SET_UP = {
    "cube": f"""
        staged = plain([32, 32], Space.Mat, 0x20000, 1)[0]
        right = ring([32, 32], Space.Right, 0, [31])[0]
        left, acc = ring([32, 32], Space.Left, 0, [31])[0], ring([32, 32], Space.Acc, 0, [31])[0]
        inbox = plain([32, 32], Space.Mat, 0x30000, {MOST_STEPS})
        cube = pl.make_tuple(left=left, acc=acc, inbox=inbox)
        pl.expands(staged, 1.0)
        pl.system.bar_all()
        pl.move(left, staged)
        pl.move(right, staged)
        pl.matmul(acc, left, right)
        pl.expands(plain([512, 32], Space.Mat, 0, 1)[0], -1.0)
        pl.load(plain([{3 * MOST_SLOTS * 32}, 32], Space.Mat, 0x40000, 1)[0], whole, [0, 0])
    """,
    "vector": f"""
        scratch = plain([16, 32], Space.Vec, 0x20000, 1)[0]
        row = ring([16, 32], Space.Vec, 0x21000, [31])[0]
        packed = ring([16, 32], Space.Vec, 0x22000, [31], pl.NZ)[0]
        inbox = plain([16, 32], Space.Vec, 0x23000, {MOST_STEPS})
        vector = pl.make_tuple(scratch=scratch, row=row, packed=packed, inbox=inbox)
        pl.expands(row, 7.0)
        pl.move(packed, row)
        pl.expands(plain([512, 32], Space.Vec, 0, 1)[0], -1.0)
    """,
}
PARAMETERS = (
    "source: T[[N, N, 32, 32], F32], spill: T[[N, 32, 32], F32], out: T[[N, N, 32, 32], F32], "
    "outer: I64, inner: I64, enabled: I64, modulus: I64"
)


@dataclass
class Ring:
    number: int
    space: str
    users: tuple
    slots: int
    ids: tuple
    has_mutexes: bool
    by_cursor: bool

    def declaration(self):
        first, rows = self.number * MOST_SLOTS, 16 if self.space == "Vec" else 32
        kind = (
            f"pl.TileType(shape=[{rows}, 32], dtype=F32, target_memory=pl.MemorySpace.{self.space})"
        )
        mutexes = f"mutex_ids={[*range(first, first + self.slots)]}"
        options = [mutexes if self.has_mutexes else f"depth={self.slots}"]
        options += [f"{role}_ids=[{2 * self.number + (role == 'bwd')}]" for role in self.ids]
        made = f"pl.make_tile_group(type={kind}, addrs={first * 4096}, {', '.join(options)})"
        return f"g{self.number} = {0 if self.space == 'GM' else made}"

    def choice(self):
        index = f"t % modulus % {self.slots}"
        if self.space == "GM":
            return f"{self.number * MOST_SLOTS} + {index}"
        return f"g{self.number}" + (".next()" if self.by_cursor else f"[{index}]")


class Program:
    """Stages -1 and `stages` are statements before the first stage and after the last."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.stages, self.preload = rng.choice([2, 3, 4, 4, 5]), rng.choice([0, 1, 1, 2, 2, 3])
        self.kinds = rng.sample(["cube", "vector"], 2)
        self.rings = [self.random_ring(number) for number in range(3)]
        self.steps = [
            (stage, ring, rng.choice(ACTIONS[ring.space, self.kind(stage)]))
            for ring in self.rings
            for stage in ring.users
            for _ in range(rng.choice([1, 2]))
        ]
        rng.shuffle(self.steps)

    def kind(self, stage):
        return self.kinds[min(max(stage, 0), self.stages - 1) % 2]

    def random_ring(self, number):
        rng, ids = self.rng, ()
        if number == 0 or rng.random() < 0.4:
            first = rng.randrange(self.stages - 1)
            users, ids = (first, first + 1), rng.choice([("fwd", "bwd")] * 3 + [("fwd",), ("bwd",)])
            least = delay(first + 1, self.preload) - delay(first, self.preload) + 1
        else:
            users, least = tuple(rng.sample(range(-1, self.stages + 1), 2)), 1
        space = rng.choice(["Vec", "Vec", "Mat"] + ["GM"] * (not ids))
        by_cursor = space != "GM" and rng.random() < 0.6
        slots = rng.randint(least, MOST_SLOTS)
        return Ring(number, space, users, slots, ids, rng.random() < 0.85, by_cursor)

    def line(self, step):
        _, ring, action = self.steps[step]
        return action.text.format(f"s{ring.number}").replace("STEP", str(step)) + f"  # {step}"

    def compile(self):
        arguments = "t, g0, g1, g2, source, spill, out, enabled, modulus"
        definitions, sections = [], []
        for stage in range(-1, self.stages + 1):
            body = [f"s{r.number} = {r.choice()}" for r in self.rings if stage in r.users]
            for k in (k for k, step in enumerate(self.steps) if step[0] == stage):
                body.append(suite(f"if enabled >> {k} & 1", self.line(k)))
            header = f"def part{stage + 1}({arguments}, own)"
            decorator = "@pl.pipeline.stage\n" * (0 <= stage < self.stages)
            definitions.append(
                suite(decorator + header, "half = 16 * pl.get_subblock_idx()", *body)
            )
            call = f"part{stage + 1}({arguments}, {self.kind(stage)})"
            sections.append(suite(f"with pl.section_{self.kind(stage)}()", call))
        loop = suite("for j in pl.range(inner)", "t = i * inner + j", *sections)
        body = block(
            f"whole = pl.make_tensor(spill, [{3 * MOST_SLOTS * 32}, 32])",
            *(ring.declaration() for ring in self.rings),
            *(suite(f"with pl.section_{kind}()", text) for kind, text in SET_UP.items()),
            "pl.system.sync_all()",
            suite("for i in pl.range(outer)", loop),
        )
        decorator = f"pl.jit(sanitizer=True, pipeline=pl.pipeline.PipelineConfig({self.preload}))"
        return kernel(PARAMETERS, body, block(PRELUDE, *definitions), decorator)

    def signals(self, task, stage, core, *, is_wait):
        for ring in (ring for ring in self.rings if stage in ring.users):
            pipes = {action.pipe for s, r, action in self.steps if s == stage and r is ring}
            for role in ring.ids:
                if ((stage == ring.users[1]) == (role == "fwd")) == is_wait:
                    turn = task - ring.slots if is_wait and role == "bwd" else task
                    for half in (0, 1) if core == "cube" else (core,):
                        name = ring.number, role, half, turn
                        yield from (Signal(core, pipe, name, is_wait) for pipe in pipes)

    def trace(self, preload, tasks, enabled, modulus):
        cursors = Counter()
        for task, stage in schedule(tasks, self.stages, preload):
            for core in ["cube"] if self.kind(stage) == "cube" else [0, 1]:
                slots = {}
                for ring in (ring for ring in self.rings if stage in ring.users):
                    index = cursors[core, ring.number] if ring.by_cursor else task % modulus
                    slots[ring.number] = index % ring.slots
                    cursors[core, ring.number] += 1
                yield from self.signals(task, stage, core, is_wait=True)
                for k, (its_stage, ring, _) in enumerate(self.steps):
                    if its_stage == stage and enabled >> k & 1:
                        yield self.op(k, task, core, slots[ring.number])
                yield from self.signals(task, stage, core, is_wait=False)

    def op(self, step, task, core, slot):
        _, ring, action = self.steps[step]
        halves = (0, 1) if core == "cube" else (core,)
        cells = frozenset((ring.space, ring.number, slot, half) for half in halves)
        mutexes = {action.mutex} - {None}
        if ring.has_mutexes and ring.space != "GM":
            mutexes.add(ring.number * MOST_SLOTS + slot)
        inbox = frozenset([("inbox", core, step)] if "inbox" in action.text else [])
        reads, writes = (inbox, cells) if action.writes else (cells, inbox)
        key, line = (step, task, core), self.line(step)
        return Op(key, line, core, action.pipe, reads, writes, frozenset(mutexes))

    def value(self, key):
        """What a write leaves in a Vec slot."""
        if key is None:
            return -1.0
        step, task, core = key
        is_load = self.steps[step][2].pipe == "MTE2"
        return CUBE_VALUE if core == "cube" else (2000.0 if is_load else 1000.0) + 16 * task + step


def check_launch(program, main, outer, inner, enabled, modulus):
    """Compares one launch with the model, and gives the kinds of hazard that it has."""
    facts = outer * inner, enabled, modulus
    scheduled = list(program.trace(program.preload, *facts))
    (seen, last), (meant, last_meant) = dataflow(scheduled), dataflow(program.trace(0, *facts))
    unordered = races(scheduled)
    misread = {seen[key][0] for key in seen if seen[key] != meant[key]}
    outputs = [cell for cell in last if cell[0] == "GM" and last[cell] != last_meant[cell]]
    miswritten = {seen[last[cell]][0] for cell in outputs}

    source = np.zeros((MOST_STEPS, MOST_TASKS, 32, 32), np.float32)
    source += (2000 + np.arange(MOST_STEPS)[:, None] + 16 * np.arange(MOST_TASKS))[..., None, None]
    spill, out = np.zeros((3 * MOST_SLOTS, 32, 32), np.float32), np.zeros_like(source)
    findings = findings_of(main[1], source, spill, out, outer, inner, enabled, modulus)

    reordered = {lines_of(finding)[0] for finding in findings if finding.kind == "pipeline"}
    assert reordered == misread | miswritten
    found = {(frozenset(lines_of(f)), f.kind == "race") for f in findings if f.kind != "pipeline"}
    # The detector keeps only the latest write of a byte, and excuses one of the same values.
    assert found <= unordered
    steps = {program.line(k): action for k, (_, _, action) in enumerate(program.steps)}
    assert found or all(steps[line].writes for pair, _ in unordered for line in pair)
    for (step, task, core), (_, writes) in meant.items() if not findings else ():
        if program.steps[step][2].text == OUT:
            assert (out[step, task, 16 * core :][:16] == program.value(*writes)).all()
    return {finding.kind for finding in findings} or {"clean"}


def check_seed(seed, launches=40):
    program, verdicts = Program(seed), Counter()
    main, rng = program.compile(), program.rng
    for _ in range(launches):
        share = rng.choice([0.3, 0.5, 0.8])
        enabled = sum(1 << k for k in range(len(program.steps)) if rng.random() < share)
        trips, modulus = rng.choices([0, 1, 2, 3], [1, 2, 4, 8], k=2), rng.choice([1, 2, 3, 99, 99])
        verdicts.update(check_launch(program, main, *trips, enabled, modulus))
    return verdicts


@pytest.mark.parametrize("seed", [1, 3])
def test_findings_are_those_of_the_model(seed):
    assert set(check_seed(seed)) == {"clean", "race", "core-race", "pipeline"}


if __name__ == "__main__":
    total = Counter()
    for number in range(*map(int, sys.argv[1:])):
        total += (counts := check_seed(number))
        print(number, dict(counts), flush=True)
    print(dict(total))
