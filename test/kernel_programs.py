"""Random whole kernels in which tiles and arguments alias, run with and without optimisation.

A kernel is a loop over a random body. Its offsets, valid shapes and slots come from a plan that is
an argument, so one compilation serves many runs. `python test/kernel_programs.py START STOP` tries
a range of seeds.
"""

import sys
import warnings

import numpy as np

from harness import compiled_with, load
from pypto_mlir import KernelError

VEC_WORDS, PLAN_WORDS, TRIPS = 8192, 24, 6
SHAPES = [(8, 128), (16, 32), (1, 1024), (4, 96), (16, 64)]

FUNCTIONS = """
I32, Words = pl.DT_INT32, pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT32]

@pl.vector_function
def flat(a, b, c, rows, columns):
    mask = vf.create_mask(dtype=I32)
    for i in pl.range(0, rows * a.shape[1], 64):
        vf.store_align(c, vf.sub(vf.load_align(a, i), vf.load_align(b, i), mask), mask, i)

@pl.vector_function
def with_tails(a, b, c, rows, columns):
    for row in pl.range(rows):
        for column in pl.range(0, columns, 64):
            tail = vf.update_mask(columns - column, dtype=I32)
            x = vf.xor(vf.load_align(a, [row, column]), vf.load_align(b, [row, column]), tail)
            vf.store_align(c, x, tail, [row, column])

@pl.vector_function
def shows_garbage(a, b, c, rows, columns):
    mask = vf.create_mask(dtype=I32)
    for row in pl.range(rows):
        for column in pl.range(0, columns, 64):
            total = vf.full(vf.reduce_max(vf.load_align(a, [row, column]), mask), mask)
            vf.store_align(c, total, vf.update_mask(columns - column, dtype=I32), [row, column])

@pl.vector_function
def backwards_twice(a, b, c, rows, columns):
    mask, count = vf.create_mask(dtype=I32), rows * a.shape[1] // 64
    for i in pl.range(count):
        vf.store_align(c, vf.load_align(a, i * 64), mask, (count - 1 - i) * 64)
    for i in pl.range(columns % 3):
        vf.store_align(c, vf.adds(vf.load_align(c, i * 64), 1, mask), mask, i * 64)

@pl.vector_function
def two_results(a, b, c, rows, columns):
    mask = vf.create_mask(dtype=I32)
    for _ in pl.range(rows * a.shape[1] // 64):
        x = vf.load_align(a, 64, post_update=True)
        vf.store_align(b, vf.not_(x, mask), mask, 64, post_update=True)
        vf.store_align(c, vf.adds(x, 7, mask), mask, 64, post_update=True)

@pl.vector_function
def masked_by_data(a, b, c, rows, columns):
    mask = vf.create_mask(dtype=I32)
    for i in pl.range(0, rows * a.shape[1], 64):
        x = vf.load_align(a, i)
        vf.store_align(c, x, vf.gt(x, 0, mask), i)

@pl.vector_function
def gathers(a, b, c, rows, columns):
    mask = vf.create_mask(dtype=I32)
    index = vf.bit_cast(vf.and_(vf.load_align(b, 0), vf.full(1023, dtype=I32), mask),
                        dtype=pl.DT_UINT32)
    vf.store_align(c, vf.gather(a, index, mask), mask, 0)
"""
VECTOR_FUNCTIONS = ["flat", "with_tails"] * 2
VECTOR_FUNCTIONS += ["shows_garbage", "backwards_twice", "two_results", "masked_by_data", "gathers"]


class Body:
    """The statements of a loop. Tiles `a`, `b` and `c` have one shape, and `odd` another."""

    def __init__(self, rng):
        self.rng, self.lines = rng, []
        self.shape, self.odd_shape = (SHAPES[k] for k in rng.integers(len(SHAPES), size=2))
        self.is_ragged = rng.random() < 0.6

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def tile(self, usual):
        return usual if self.rng.random() < 0.75 else self.pick("a", "b", "c")

    def transfer(self, name, tile, tensor):
        tensor = tensor if self.rng.random() < 0.8 else self.pick("x", "y", "z")
        offsets = self.pick(*["[row, column]"] * 5, "[other_row, other_column]")
        operands = f"{tile}, {tensor}" if name == "load" else f"{tensor}, {tile}"
        atomic = name == "store" and self.rng.random() < 0.05
        return f"pl.{name}({operands}, {offsets}{', atomic=pl.AtomicType.AtomicAdd' * atomic})"

    def compute(self):
        a, b, c = self.tile("a"), self.tile("b"), self.tile("c")
        if self.rng.random() < 0.45:
            return [f"{self.pick(*VECTOR_FUNCTIONS)}({a}, {b}, {c}, rows, columns)"]
        steps = [f"pl.{self.pick('add', 'sub', 'mul')}({c}, {a}, {self.pick(b, b, 'trip + 2', 3)})"]
        for _ in range(self.pick(0, 0, 1, 2)):
            out, other = self.tile(c), self.pick(a, b, 5)
            expand = f"pl.expand_sub({out}, {c}, column_tile)"
            steps.append(self.pick(f"pl.add({out}, {c}, {other})", f"pl.neg({out}, {c})", expand))
        return steps

    def disturbance(self):
        tile, tensor = self.pick("a", "b", "c", "odd"), self.pick("x", "y", "z")
        return self.pick(
            f"{tile}[0, 3] = trip",
            f"{tensor}[row, column] = {tile}[0, 1]",
            f"z[0, 0] += {tensor}[other_row, other_column]",
            f"pl.move({self.tile('c')}, {self.tile('a')})",
            f"pl.sum(column_tile, {self.tile('a')}, spare, dim=0)",
            f"pl.add(odd, odd, {self.pick('odd', 1)})",
            f"pl.mul_add_dst({self.tile('c')}, a, b)",
            f"pl.partadd({self.tile('c')}, a, b)",
            self.transfer("load", tile, tensor),
            self.transfer("store", tile, tensor),
            *[f"pl.set_validshape({self.tile('c')}, [other_rows, other_columns])"] * self.is_ragged,
        )

    def statements(self):
        lines = [f"pl.set_validshape({tile}, [rows, columns])" for tile in "abc" * self.is_ragged]
        for _ in range(self.pick(1, 1, 2)):
            lines += [self.transfer("load", *pair) for pair in (("a", "x"), ("b", "y"))]
            lines += self.compute()
            lines += [self.transfer("store", "c", "z")]
            lines += [self.transfer("store", "b", "y")] * self.pick(0, 0, 0, 1)
        for _ in range(self.pick(0, 0, 1, 2, 3)):
            lines.insert(self.rng.integers(len(lines) + 1), self.disturbance())
        return lines


def source_of(body):
    """Slots 0 and 1 of the groups are apart. The others overlap those."""
    names = "row column rows columns other_row other_column other_rows other_columns i j k l"
    plan = (f"{name} = plan[0, trip * {PLAN_WORDS} + {k}]" for k, name in enumerate(names.split()))
    lines = [*plan, "a, b, c, odd = aa[i], bb[j], cc[k], odds[l]", *body.statements()]
    loop = "\n".join(f"            {line}" for line in lines)
    return f"""{FUNCTIONS}
def group(shape, first):
    addresses = [first, first + 4096, 0, 2048, 8192 + 512, 16384]
    return pl.make_tile_group(type=pl.TileType(shape, I32), addrs=addresses, depth=6)

@pl.jit
def kernel(x: Words, y: Words, z: Words, memory: Words, steps: Words):
    shape = {[*body.shape]}
    aa, bb, cc = group(shape, 0), group(shape, 8192), group(shape, 16384)
    odds = group({[*body.odd_shape]}, 24576 - 1024)
    raw = pl.make_tile(pl.TileType([1, {VEC_WORDS}], I32), addr=0)
    plan = pl.make_tile(pl.TileType([1, {TRIPS * PLAN_WORDS}], I32), addr=0x10000)
    spare = pl.make_tile(pl.TileType({[*body.shape]}, I32), addr=0x11000)
    column_tile = pl.make_tile(
        pl.TileType([{max(body.shape[0], 8)}, 1], I32, layout=pl.TensorLayout.DN), addr=0x7F00
    )
    with pl.section_vector():
        pl.load(raw, memory, [0, 0])
        pl.load(plan, steps, [0, 0])
        for trip in pl.range({TRIPS}):
{loop}
        pl.store(memory, raw, [0, 0])
"""


def random_plan(rng, shape, width):
    """Mostly whole tiles side by side, as real kernels go, with some share of anything else."""
    (height, length), wildness = shape, rng.choice([0, 0, 0.1, 0.4])
    plan, row, column = np.zeros((TRIPS, PLAN_WORDS), np.int32), 0, 0

    def usually(value, low, high):
        return value if rng.random() >= wildness else rng.integers(low, high + 1)

    for trip, words in enumerate(plan):
        columns = min(length, width - column)
        words[:4] = usually(row, 0, 90), usually(column, 0, 40), height, columns
        words[2:4] = usually(height, 0, height), usually(columns, 0, length)
        words[4:6] = usually(row, 0, 40), rng.choice([0, column, column + 8])
        words[6:8] = rng.integers(0, height + 1), rng.integers(0, length + 9)
        words[8:12] = [usually(trip % 2, 0, 5) for _ in range(4)]
        row, column = (row, column + length) if column + length < width else (row + height, 0)
    return plan.reshape(1, -1)


def outcome(launch, buffer, starts, width, memory, plan):
    buffer, memory, size = buffer.copy(), memory.copy(), 100 * width
    tensors = [buffer[start : start + size].reshape(100, width) for start in starts]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            launch(*tensors, memory, plan)
        except KernelError as error:
            return str(error), [], []
    return [str(warning.message) for warning in caught], buffer, memory


def check(seed, runs=40, **options):
    rng = np.random.default_rng(seed)
    body = Body(rng)
    source = source_of(body)
    kernel = load(source).kernel
    fast, plain = compiled_with(kernel, **options), compiled_with(kernel, optimize=False)
    for run in range(runs):
        length = body.shape[1]
        width = int(rng.choice([length, length, 3 * length, 2 * length + 24, length - 8]))
        size = 100 * width
        starts = [k * size if rng.random() < 0.75 else rng.choice([0, 8, width]) for k in range(3)]
        buffer, memory = (rng.integers(-99, 99, n, np.int32) for n in (3 * size, (1, VEC_WORDS)))
        inputs = (buffer, starts, width, memory, random_plan(rng, body.shape, width))
        for actual, expected in zip(outcome(fast, *inputs), outcome(plain, *inputs), strict=True):
            message = f"seed {seed}, run {run}:\n{source[source.index('@pl.jit') :]}"
            np.testing.assert_array_equal(actual, expected, message)


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:3])):
        check(number, 150, cpu=["host", "host", "x86-64-v3", "x86-64"][number % 4])
        print(number, end=" ", flush=True)
