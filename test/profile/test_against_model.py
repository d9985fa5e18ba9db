"""The profiler against a plain model of the same rules, on random programs."""

import random
from functools import cache

import numpy as np
import pytest

import pypto_mlir
from fuzz import timed_programs
from fuzz.timed_language import modelled
from fuzz.timed_programs import (
    FUNCTION_START,
    STATEMENTS,
    Family,
    calling,
    long_loop,
    random_function,
)
from support.kernels import block, load, suite

pytestmark = pytest.mark.filterwarnings("ignore::pypto_mlir.KernelWarning")

FAMILIES = {"vector": Family("vector"), "cube": Family("cube"), "mixed": Family("cube", "vector")}
STEERED = {kind: family.steered(auto_mutex=kind != "mixed") for kind, family in FAMILIES.items()}
WIDTHS = 64, 67, 100, 256, 300, 333


@cache
def compiled(source):
    return load(source).main


def check(source, blocks, arguments, within=1e-6, **options):
    with pypto_mlir.profile(**options) as profile:
        compiled(source)[blocks](*arguments)
    [launch], model = profile.launches, modelled(source, blocks, arguments, **options)
    scalars = [getattr(value, "shape", value) for value in arguments]
    context = f"on {blocks} blocks, with {scalars} and {options}"
    assert launch.counts.by("path", "bytes") == dict(model.bytes), context
    for quantity in ("products", "multiply_adds", "register_ops"):
        assert launch.counts.total(quantity) == model.totals[quantity], f"{quantity} {context}"
    assert launch.estimate.cycles == pytest.approx(model.cycles, rel=within), context
    assert launch.estimated_us == pytest.approx(1.7 + model.cycles / 1650, rel=within), context
    for name, cycles in model.busy.items():
        found = launch.estimate.busy[name].cycles if name in launch.estimate.busy else 0
        assert found == pytest.approx(cycles, rel=within), f"{name} {context}"


def arguments_for(family, rng, topics, steps):
    shape = timed_programs.TENSOR_ROWS, rng.choice(WIDTHS)
    tensors = [np.zeros(shape, dtype) for dtype in (np.float32, np.float32, np.float16, np.int8)]
    return *tensors, rng.randrange(10**6), steps, rng.choice([0, 1, 1]), family.enabling(topics)


@pytest.mark.parametrize("kind", FAMILIES)
def test_steered_kernels(kind):
    family, rng = FAMILIES[kind], random.Random(0)
    for _ in range(15):
        topics = [topic for topic in family.topics if rng.random() < 0.7]
        options = {"chip": rng.choice(["950PR", "950DT"]), "warm": rng.random() < 0.2}
        arguments = arguments_for(family, rng, topics, steps=80)
        check(STEERED[kind], rng.choice([1, 2, 3, 7, 16]), arguments, **options)


@pytest.mark.parametrize(("kind", "blocks"), [("vector", 64), ("cube", 32), ("mixed", 32)])
def test_more_blocks_than_places(kind, blocks):
    family, rng = FAMILIES[kind], random.Random(1)
    topics = [topic for topic in family.topics if topic != "across blocks"]
    for _ in range(3):
        check(STEERED[kind], blocks, arguments_for(family, rng, topics, 30), chip="950PR-small")


def test_a_straight_mixed_kernel_with_auto_mutex():
    family, rng = FAMILIES["mixed"], random.Random(2)
    source = family.straight(rng, length=50)
    for blocks in (1, 4):
        check(source, blocks, arguments_for(family, rng, [], steps=5))


SWEEPS = block(
    timed_programs.PRELUDE,
    """
    @pl.jit
    def main(x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32], rows: pl.DT_INT64):
        tiles = ring([2, 8192], F32, 0, [0, 1])
        with pl.section_vector():
            for row in pl.range(2 * pl.get_block_idx(), rows + 512, 64):
                pl.load(tiles.next(), x, [row % rows, 0])
                if row % 5 == 0:
                    pl.store(y, tiles.current(), [row, 0])
    """,
)


@pytest.mark.parametrize(("rows", "warm"), [(3392, False), (3520, False), (3520, True)])
def test_lines_leave_l2_after_128_mebibytes(rows, warm):
    x, y = np.zeros((rows, 8192), np.float32), np.zeros((rows + 512, 8192), np.float32)
    check(SWEEPS, 32, (x, y, rows), warm=warm)


@pytest.mark.parametrize(
    "topic", ["plain", "special", "cross-lane", "barriers", "banks", "guesses"]
)
def test_vector_functions(topic):
    rng, topics = random.Random(topic), ["plain", "memory", topic, topic]
    source = calling([random_function(f"{topic} {k}", topics) for k in range(3)])
    for case in list(range(3)) * 4:
        trips = rng.choices([0, 1, 2, 3, 5], k=3)
        check(source, 1, (case, *trips, rng.choice([0, 1, 2, 4, 8, 16, 32, 33])))


def test_bank_conflicts_at_each_stride():
    loops = [suite("for trip in pl.range(n0)", statement) for statement in STATEMENTS["banks"]]
    source = calling([block(FUNCTION_START, loop.replace("$F", "f0")) for loop in loops])
    for case in range(len(loops)):
        for stride in (0, 1, 2, 4, 8, 12, 16, 64, 128):
            check(source, 1, (case, 4, 0, 0, stride))


def test_long_loops_may_be_extrapolated():
    bodies = [long_loop(seed) for seed in range(2)]
    for case in range(2):
        check(calling(bodies), 1, (case, 1000, 2, 0, 8), within=0.01)


def crowded(registers, masks):
    """A loop in which that many registers and masks are live."""
    xs, ms = [f"x{k}" for k in range(registers)], [f"m{k}" for k in range(masks)]
    return block(
        *(f"{m} = vf.update_mask(n1 + {k}, dtype=F32)" for k, m in enumerate(ms)),
        *(f"{x} = vf.load_align(src, {64 * k})" for k, x in enumerate(xs)),
        suite(
            "for trip in pl.range(n0)",
            *(f"{x} = vf.adds({x}, 1.0, {ms[k % masks]})" for k, x in enumerate(xs)),
        ),
        *(f"vf.store_align(dst, {x}, m0, {64 * k})" for k, x in enumerate(xs)),
    )


def test_spills():
    sizes = [(32, 7), (33, 1), (10, 9)]
    source = calling([crowded(*size) for size in sizes])
    for case in range(len(sizes)):
        check(source, 1, (case, 10, 0, 0, 0))
