"""Random whole kernels, which must give the same bits with and without optimisation.

A kernel is a loop over a random body, in which tiles and arguments alias, accesses reach behind
their tiles, and ops may fault. Its offsets, valid shapes and slots come from a plan that is an
argument, so one compilation serves many runs. Every tensor lies between guard pages.

`python test/fuzz kernels START STOP` tries a range of seeds, each a batch of kernels. With
`--detour`, the optimised side takes one of the `detours`.
"""

import os
import traceback
import warnings
from functools import cache
from unittest import mock

import numpy as np
from xdsl.dialects.builtin import ModuleOp

import pypto_mlir.language as pl
from fuzz.detours import pipeline_for
from fuzz.stencils import Chooser, Stencil
from pypto_mlir import KernelError, Pipeline
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.lowering.backend.mlir import NativeModule
from pypto_mlir.lowering.driver import schedule_in, sites_of
from pypto_mlir.lowering.target import host_is_x86
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.executable import Executable
from support.cpus import skip_unless_runnable, skip_unless_x86
from support.data import random_lanes
from support.guard_pages import guarded_pages
from support.kernels import load
from support.streaming import streaming_small_tensors

VEC_BYTES, TRIPS, BATCH = 256 << 10, 6, 10
SMALL_BYTES, LARGE_BYTES = 192 << 10, 3 << 20
"""Of a tensor. Every width that the runs choose divides both, so it touches both its guards."""
SHAPES = [(8, 512), (16, 128), (1, 4096), (1, 2048), (1, 3072), (4, 384), (16, 256)]
"""Rows, and bytes in a row."""
DTYPES = [pl.DT_INT32, pl.DT_FP32, pl.DT_FP16, pl.DT_INT32, pl.DT_FP32, pl.DT_INT16]
WIDE = {pl.DT_INT32: pl.DT_INT64, pl.DT_INT16: pl.DT_INT32} | dict.fromkeys(DTYPES[1:3], pl.DT_FP32)
OPS = {
    False: ["neg recip not_", "add sub maximum rem or_ xor shl shr", "sub add"],
    True: ["neg recip", "add sub maximum rem", "sub add expdif"],
}
"""The unary, binary and broadcast ops, by whether the dtype is a float."""
PLAN = "row column rows columns other_row other_column other_rows other_columns i j k l"
PLAN = f"{PLAN} top left shift skip divisor event".split()


class Body(Chooser):
    """The statements of a loop. Tiles `a`, `b`, `c` and `edge` have one shape, `odd` another."""

    def __init__(self, rng, name, dtype):
        super().__init__(rng)
        self.name, self.dtype, self.functions = name, dtype, []
        shapes = (self.pick(*SHAPES) for _ in range(2))
        self.shape, self.odd_shape = ([rows, size // dtype.size] for rows, size in shapes)
        self.is_ragged, self.slicing = self.chance(0.65), self.pick(0, 0, 0.15, 0.5)
        self.is_tidy = self.chance(0.35)
        """Whether its groups lie apart and Vec memory is not shown, so that tiles may be dead."""
        self.slicing *= not self.is_tidy

    def tile(self, usual):
        tile = usual if self.chance(0.8) else self.pick("a", "b", "c")
        if not self.chance(self.slicing * (1 if usual == "a" else 0.4)):
            return tile
        (height, length), block = self.shape, 32 // self.dtype.size
        top = self.pick(0, "top", min(1, height - 1))
        return f"{tile}[{top}:{height}, {self.pick(block, block, 0, 'left')}:{length}]"

    def transfer(self, name, tile, tensor):
        tensor = tensor if self.chance(0.8) else self.pick("x", "y", "z")
        if self.chance(0.06):  # Its rows overlap, or have gaps.
            step = self.pick(f"{tensor}.shape[1] // 2", f"{tensor}.shape[1] + 8", "other_columns")
            tensor = f"pl.make_tensor({tensor}, [9999, {tensor}.shape[1]], [{step}, 1])"
        tile = self.tile(tile) if tile in "abc" and self.chance(0.15) else tile
        offsets = self.pick(*["[row, column]"] * 5, "[other_row, other_column]")
        if self.chance(0.08):
            offsets = self.pick("[row // divisor, column]", "[row, column // (1 << divisor - 1)]")
        operands = f"{tile}, {tensor}" if name == "load" else f"{tensor}, {tile}"
        atomic = name == "store" and self.chance(0.05)
        option = ", atomic=pl.AtomicType.AtomicAdd" if atomic else ""
        return f"pl.{name}({operands}, {offsets}{option})"

    def call(self):
        name = f"{self.name}_function_{len(self.functions)}"
        self.functions.append(Stencil(self.rng, self.dtype, self.shape[1]).source(name))
        tiles = [self.tile(tile) for tile in "abc"]
        if self.chance(0.15):  # The function then sees rows of another length.
            index, (height, length) = self.rng.integers(3), self.shape
            shape = self.pick([1, height * length], [2 * height, length // 2])
            tiles[index] = self.pick("odd", f"pl.reinterpret({'abc'[index]}, shape={shape})")
        tiles = ", ".join(tiles)
        return f"{name}({tiles}, rows, {self.pick(*['columns'] * 3, 'other_columns')}, shift, skip)"

    def tile_ops(self):
        a, b, c, ops = self.tile("a"), self.tile("b"), self.tile("c"), OPS[self.dtype.is_float()]
        steps = [f"pl.{self.pick('add', 'sub', 'mul')}({c}, {a}, {self.pick(b, b, 'trip', -1)})"]
        if self.chance(0.6 if self.is_tidy else 0.15):
            first = self.pick("spare", "spare", c)
            steps.insert(0, f"pl.{self.pick('add', 'mul')}({first}, {a}, {b})")
            steps.insert(1, self.pick(self.reduction(first), f"pl.sub({b}, {first}, {a})"))
            steps += [f"pl.expand_add({c}, {c}, column_tile)"] * self.pick(0, 1)
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            out, other = self.tile("c"), self.pick(a, b, c, 5)
            unary, binary, expand = (self.pick(*names.split()) for names in ops)
            binary = f"pl.{binary}({out}, {c}, {other}{', spare' * (binary == 'xor')})"
            expand = f"pl.expand_{expand}({out}, {c}, column_tile)"
            cast = f"pl.cast(wide, {c}); pl.cast({out}, wide)"
            steps.append(self.pick(binary, binary, f"pl.{unary}({out}, {c})", expand, cast))
        if self.chance(0.15):
            steps += [self.reduction(c), f"pl.expand_sub({c}, {c}, column_tile)"]
        return steps

    def reduction(self, tile):
        return f"pl.{self.pick('sum', 'maximum', 'minimum')}(column_tile, {tile}, edge, dim=0)"

    def disturbance(self):
        tile, tensor = self.pick("a", "b", "c", "odd"), self.pick("x", "y", "z")
        return self.pick(
            f"{tile}[0, 3] = trip",
            f"{tensor}[row, column] = {tile}[0, 1]",
            f"z[0, 0] = {tensor}[other_row, other_column]",
            f"pl.move({self.tile('c')}, {self.tile('a')})",
            f"pl.{self.pick('sum', 'prod')}(column_tile, {self.tile('a')}, spare, dim=0)",
            f"pl.load(column_tile, {tensor}, [row, column])",
            f"pl.store({tensor}, column_tile, [row, column])",
            f"pl.maximum({self.tile('c')}, {self.tile('a')}, spare, dim=1)",
            f"pl.move({self.tile('c')}, {self.tile('a')}, [top, left])",
            f"pl.init_output({tensor}, offset=other_row * {tensor}.shape[1], size=300, value=7)",
            f"pl.expands({self.tile('c')}, 2)",
            f"pl.addc({self.tile('c')}, a, b, c)",
            f"pl.add(odd, odd, {self.pick('odd', 1)})",
            f"pl.mul_add_dst({self.tile('c')}, a, b)",
            f"pl.partadd({self.tile('c')}, a, b)",
            self.transfer("load", tile, tensor),
            self.transfer("store", tile, tensor),
            *[f"pl.set_validshape({self.tile('c')}, [other_rows, other_columns])"] * self.is_ragged,
        )

    def risk(self):
        """Statements that fault under some plans."""
        flag = "(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id={})"
        pair = f"pl.system.sync_src{flag}; pl.system.sync_dst{flag}"
        reshape = "pl.set_validshape(edge, [other_rows, other_columns]); "
        return self.pick(
            "total += 100 // divisor",
            "total += 1 << divisor - 1",
            "unused = aa[divisor - 1]",
            pair.format(0, 0),
            pair.format("event", "event"),
            pair.format(0, "event"),
            f"{reshape}pl.add(edge, edge, 1)",
            f"{reshape}pl.store(y, edge, [other_row, other_column])",
        )

    def statements(self):
        bounded = "pl.min(rows, {}), pl.min(columns, {})".format(*self.shape)
        shape = self.pick("rows, columns", bounded, bounded if self.is_tidy else "rows, columns")
        tiles = ["a", "b", "c", *["spare"] * self.pick(0, 1)] * self.is_ragged
        lines = [f"pl.set_validshape({tile}, [{shape}])" for tile in tiles]
        for _ in range(self.pick(1, 1, 1, 2)):
            lines += [self.transfer("load", *pair) for pair in (("a", "x"), ("b", "y"))]
            lines += (
                [self.call()] if self.chance(0.15 if self.is_tidy else 0.7) else self.tile_ops()
            )
            lines += [self.risk() for _ in range(self.pick(0, 0, 1))]
            lines += [self.transfer("store", "c", "z")]
            lines += [self.transfer("store", "b", "y")] * self.pick(0, 0, 0, 1)
        for _ in range(self.pick(0, 0, 1, 2)):
            lines.insert(self.rng.integers(len(lines) + 1), self.disturbance())
        if self.chance(0.2):
            index = self.rng.integers(len(lines))
            lines[index] = f"if trip % 3 != 1: {lines[index]}"
        return lines

    def source(self):
        """Slots 0 and 1 of the groups are apart, and the others overlap those."""
        statements = self.statements()
        text = " ".join(statements)
        words = (f"{name} = plan.words[trip * {len(PLAN)} + {k}]" for k, name in enumerate(PLAN))
        used = (line for k, line in enumerate(words) if PLAN[k] in text or len(PLAN[k]) == 1)
        lines = [*used, "a, b, c, odd = aa[i], bb[j], cc[k], odds[l]", *statements]
        loop = "\n".join(f"            {line}" for line in lines)
        starts = self.pick([0, 8192, 16384], [0, 8192, 16384], [8192, 16384, 0], [16384, 0, 8192])
        edge = VEC_BYTES - self.shape[0] * self.shape[1] * self.dtype.size
        return f"""{"".join(self.functions)}
@pl.jit
def {self.name}(x: Matrix, y: Matrix, z: Matrix, memory: Matrix, plan: Plan):
    shape, total = {self.shape}, 0
    aa, bb, cc = [group(shape, start, {self.is_tidy}) for start in {starts}]
    odds = group({self.odd_shape}, 24576 - 1024, {self.is_tidy})
    raw = pl.make_tile(pl.TileType([64, 4096 // {self.dtype.size}], DTYPE), addr=0)
    edge = pl.make_tile(pl.TileType(shape, DTYPE), addr={edge})
    spare = pl.make_tile(pl.TileType(shape, DTYPE), addr=0x11000)
    wide = pl.make_tile(pl.TileType(shape, {WIDE[self.dtype]!r}), addr=0x14000)
    column_tile = pl.make_tile(pl.TileType([16, 1], DTYPE, layout=pl.TensorLayout.DN), addr=0x7F00)
    with pl.section_vector():
        pl.load(raw, memory, [0, 0])
        for trip in pl.range({TRIPS}):
{loop}
        {"pass" if self.is_tidy else "pl.store(memory, raw, [0, 0])"}
        memory[63, 0] = total
"""


PRELUDE = f"""
import dataclasses
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], DTYPE]
Plan = dataclasses.make_dataclass("Plan", [("words", "int[{TRIPS * len(PLAN)}]")])

def group(shape, first, is_tidy):
    others = [0, 0, 2048, 8192 + 512, 16384]
    addresses = [first + k % 2 * 4096 if is_tidy or k < 2 else others[k - 1] for k in range(6)]
    return pl.make_tile_group(type=pl.TileType(shape, DTYPE), addrs=addresses, depth=6)
"""


def random_plan(rng, body, tensor_shape):
    """Mostly whole tiles side by side, as real kernels go, with some share of anything else."""
    (height, length), (last, width), block = body.shape, tensor_shape, 32 // body.dtype.size
    wildness, is_short = rng.choice([0, 0, 0.05, 0.3]), rng.random() < 0.3
    covered = -(-TRIPS // -(-width // length)) * height
    first = max(rng.choice([0, 0, last // 2, last - covered]), 0)
    plan, row, column = [], first, 0

    def usually(value, low, high):
        return value if rng.random() >= wildness else rng.integers(low, high + 1)

    def rarely(value, *others):
        return value if rng.random() >= wildness / 4 else rng.choice(others)

    for trip in range(TRIPS):
        columns = min(length, width - column)
        columns = rng.integers(1, columns + 1) if is_short else columns
        plan += [usually(row, max(row - 9, 0), row + 9), usually(column, 0, 40)]
        plan += [usually(height, 0, height), usually(columns, 0, length)]
        plan += [usually(row, first, first + 9), rng.choice([0, column, column + 8])]
        plan += [usually(height, 0, height + 1), usually(columns, 0, length + 9)]
        plan += [usually(trip % 2, 0, 5) for _ in range(4)]
        plan += [usually(min(1, height - 1), -1, height), usually(1, -2, 9) * block]
        plan += [usually(-1, -70, 70), usually(-1, -9, 9) * block]
        plan += [rarely(1, 0, 2), rarely(0, 1, 99)]
        row, column = (row, column + length) if column + length < width else (row + height, 0)
    return [int(word) for word in plan]


@cache
def data_of(dtype):
    """Random lanes, NaNs of all kinds among them, from which the runs cut their tensors."""
    lanes = random_lanes(np.random.default_rng(0), dtype, SMALL_BYTES // dtype.size + 7)
    return np.resize(lanes, 2 * LARGE_BYTES // dtype.size)


@cache
def arenas(side, size):
    """For `x`, `y`, `z` and `memory`, on the optimised side or on the other."""
    return [guarded_pages(count) for count in (size, size, size, VEC_BYTES)]


def outcome(executable, side, size, contents, views, plan):
    """What the launch reports, and every byte that it can reach, also after a fault."""
    buffers = arenas(side, size)
    for buffer, content in zip(buffers, contents, strict=True):
        buffer[:] = content.view(np.uint8)[: buffer.size]
    flat = [buffer.view(contents[0].dtype) for buffer in buffers]
    tensors = [flat[k][start:][: np.prod(shape)].reshape(shape) for k, start, shape in views]
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            executable.launch([*tensors, flat[3].reshape(64, -1), plan])
            fault = None
        except KernelError as error:
            fault = str(error)
    return (fault, [str(warning.message) for warning in caught]), buffers


@compiling
def compiled_together(kernels, pipeline):
    """One module holds them all, since most of a kernel's compile time goes on shared functions."""
    translations = [kernel.definition.translate() for kernel in kernels]
    module = ModuleOp([op.clone() for translation in translations for op in translation.module.ops])
    pipeline.apply(new_context(), module)
    code, sites = NativeModule(module), sites_of(module)

    def kernel_code(_, symbol, *__):
        addresses = {symbol: code.address(symbol)}
        return native_code.Code(code, addresses), schedule_in(module, symbol), sites

    with mock.patch.object(native_code, "kernel_code", kernel_code):
        return [Executable(translation.module, translation.kernel) for translation in translations]


def compare(rng, body, source, make_plan, executables):
    """Runs a kernel once in each way, and tells whether it ran to its end."""
    dtype, length = body.dtype, body.shape[1]
    size = LARGE_BYTES if rng.random() < 0.15 else SMALL_BYTES
    count = size // dtype.size
    widths = [w for w in (length, 3 * length, 2 * length, length // 2, 48) if count % w == 0]
    width = int(rng.choice([length, *widths]))
    height = count // width
    views = [(k, 0, (height, width)) for k in range(3)]
    for k in range(3):
        if rng.random() < 0.15:
            start = int(rng.choice([0, 0, 8, width]))
            views[k] = (rng.integers(3), start, (height - (start > 0), width))
    contents = [data_of(dtype)[rng.integers(SMALL_BYTES) :] for _ in range(4)]
    plan = make_plan(random_plan(rng, body, (height, width)))
    (report, actual), (expected_report, expected) = (
        outcome(executable, side, size, contents, views, plan)
        for side, executable in enumerate(executables)
    )
    if "vf.gt(" in (expected_report[0] or "") and "outside on-chip memory" in (report[0] or ""):
        # The inspector cannot see a fault under a mask made from data, and may find a later one.
        report = expected_report[0], report[1]
    assert report == expected_report, f"{report} != {expected_report} under {plan}:\n{source}"
    for name, got, wanted in zip(["x", "y", "z", "memory"], actual, expected, strict=True):
        assert np.array_equal(got, wanted), (
            f"the buffer of {name} differs from byte {np.flatnonzero(got != wanted)[0]} on, with "
            f"the views {views} under {plan}:\n{source}"
        )
    return report[0] is None


def check(seed, count=BATCH, runs=40, cpu="host", detour=None):
    """Tries `count` kernels, and gives the share of their runs that did not fault."""
    rng, dtype = np.random.default_rng(seed), DTYPES[seed % len(DTYPES)]
    bodies = [Body(rng, f"kernel_{seed}_{number}", dtype) for number in range(count)]
    sources = [body.source() for body in bodies]
    names = vars(load(PRELUDE + "".join(sources), DTYPE=dtype))
    kernels = [names[body.name] for body in bodies]
    skip_unless_x86(cpu)
    tested = pipeline_for(detour, seed) if detour else Pipeline.host(cpu=cpu)
    # On one CPU, since the last bit of an exponential depends on FMA.
    plain = Pipeline.host(optimize=False, cpu="host" if detour else cpu)
    with streaming_small_tensors():
        sides = [compiled_together(kernels, side) for side in (tested, plain)]
    skip_unless_runnable(cpu)
    return np.mean(
        [
            compare(rng, body, source, names["Plan"], executables)
            for body, source, *executables in zip(bodies, sources, *sides, strict=True)
            for _ in range(runs)
        ]
    )


def _check_in_a_child(seed, detour):
    """A crash then fails one seed, and the memory of a batch is given back."""
    if not (child := os.fork()):
        try:
            cpu = "x86-64" if seed % 5 == 4 and host_is_x86() else "host"
            finished = check(seed, cpu=cpu, detour=detour)
            print(f"seed {seed}: {BATCH} kernels agree; {finished:.0%} of runs end", flush=True)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        print(f"seed {seed}: FAILED with status {status}", flush=True)
    return not status


def main(start, stop, detour):
    import mlir.execution_engine  # noqa: F401  (once for all children)

    outcomes = [_check_in_a_child(seed, detour) for seed in range(start, stop)]
    return not all(outcomes)
