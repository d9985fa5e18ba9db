"""Seeded random SIMT programs, compiled and compared with the model in `reference.simt.threads`.

    python test/fuzz simt START STOP

Memory must agree bit for bit, except that any NaN will do. No program has a race or a fault, so
nothing may be reported. Only the seeds that are not checked read inactive lanes in shuffles.
"""

import math
import os
import random
import re
import signal
import tempfile
import traceback
import warnings
from unittest import mock

import numpy as np

import pypto_mlir
from fuzz import detours
from fuzz.simt_expressions import (
    BOOL,
    FLOATS,
    NARROW,
    RULES,
    SHORT_NAMES,
    TABLES,
    WORDS,
    Scope,
    Variable,
    atomic_kinds,
    cast,
)
from fuzz.simt_statements import BINS, COLUMNS, MESSAGES, Statements, suite
from pypto_mlir import KernelWarning, Pipeline
from pypto_mlir.lowering.target import host_is_x86, missing_features
from reference.simt import threads
from reference.simt.thread_values import F16, F32, I32, I64, U32, U64, Scalar
from support.guard_pages import guarded_copy
from support.kernels import load

FORMS = ("older", "newer", "whole")
WAYS = (
    *("default", "checked", "default", "unoptimised", "default"),
    *("default", "checked", "x86-64-v3", "default", "stored"),
)
"""How a seed's program is compiled, by its last digit."""
BATCH = 100
SECONDS_PER_SEED = 120

_BLOCKS = [
    *[(1, 1, 1), (7, 1, 1), (32, 1, 1), (33, 1, 1), (40, 1, 1), (48, 1, 1), (64, 1, 1), (64, 1, 1)],
    *[(80, 1, 1), (96, 1, 1), (128, 1, 1), (8, 8, 1), (16, 3, 1), (32, 2, 1), (64, 2, 1)],
    *[(5, 9, 1), (48, 2, 1), (1, 40, 1), (4, 4, 4), (3, 4, 6), (32, 1, 2), (2, 16, 3)],
]
_GRIDS = [(1, 1, 1), (2, 1, 1), (3, 1, 1)]
_WHOLE_GRIDS = [*_GRIDS, (1, 2, 1), (2, 1, 2), (1, 3, 1)]
_MOST_THREADS = 200
_PRELUDE = [
    "simt = pl.simt",
    *(f"{short} = pl.DT_{dtype.name}" for dtype, short in SHORT_NAMES.items()),
    *(f"{name} = {table}" for name, table in TABLES.items()),
]
_POSITIONS = {
    "tid": "simt.linear_thread_idx()",
    "lane": "simt.lane_id()",
    "pos": "simt.thread_idx()",
    "warp": "tid // 32",
    "blk": "simt.block_idx().x + 0",
    "gid": "blk * THREADS + tid",
    "ONE": cast(1, I32),
}
"""The names that a function defines if it needs them. Each may use the ones before it."""


def _mentions(lines, name):
    return re.search(rf"\b{name}\b", "\n".join(lines))


class Program(Statements):
    """A kernel with its launch. `features` has the names of the rules and forms that made it."""

    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        self.form, self.way = FORMS[seed % len(FORMS)], WAYS[seed % len(WAYS)]
        self.is_checked = self.way == "checked"
        # Each program favours other rules, so that rare ones meet.
        self.weights = {name: w * self.pick(0.2, 1, 1, 3) for name, w in RULES.items()}
        self.features = {self.form, self.way}
        self.budget, self.messages, self.all_threads_live = self.rng.randint(4, 10), 0, True
        self._names, self._helpers, self._nesting = 0, [], 0
        self._choose_launch()
        self._choose_memory()
        self._write_entry()

    def _choose_launch(self):
        self.block = self.pick(*_BLOCKS)
        grids = _WHOLE_GRIDS if self.form == "whole" else _GRIDS
        self.threads = math.prod(self.block)
        self.grid = self.pick(*(g for g in grids if math.prod(g) * self.threads <= _MOST_THREADS))
        if self.form == "whole" and self.chance(0.1):
            self.block, self.threads, self.grid = (3, 1, 1), 3, (5, 7, 2)
            self.features.add("more blocks than cores")
        self.blocks, self.warps = math.prod(self.grid), -(-self.threads // 32)
        self.features.add(f"{max(k for k in range(3) if k == 0 or self.block[k] > 1) + 1}-D block")
        self.features |= {"partial warp"} if self.threads % 32 else set()
        self.features |= {"several blocks"} if self.blocks > 1 else set()
        self.scalars = {
            "n": Scalar(self.pick(I32, I64), self.rng.randrange(45)),
            "u": Scalar(U32, self.pick(0, 5, 1 << 31, 1 << 32) - self.rng.randrange(40)),
            "f": Scalar(F32, self.pick(0.0, -1.5, 0.7, 300.0)),
        }

    def _choose_memory(self):
        everyone, integers = self.blocks * self.threads, (*WORDS, I32, *NARROW)
        self._layouts = {
            name: self.pick(
                ((COLUMNS, everyone), "{}, gid"),
                ((COLUMNS, everyone), f"{{}}, {everyone - 1} - gid"),
                ((everyone, COLUMNS), "gid, {}"),
                ((COLUMNS * everyone,), f"gid * {COLUMNS} + {{}}"),
                ((self.blocks, COLUMNS, self.threads), "blk, {}, tid"),
            )
            for name in ("out", "narrow", "real_out")
        }
        self.tiles = [] if self.form == "whole" else ["bins"]
        if self.form == "whole" or self.chance(0.2):
            shared, self._slot = (self.blocks, self.threads), "{1}, {0}"
        else:
            self.tiles += ["ping", "pong"]
            shared, self._slot = self.pick(
                ((1, 32 * self.warps), "0, {0}"), ((self.warps, 32), "{0} // 32, {0} % 32")
            )
        totals = self.pick(*WORDS, *FLOATS)
        containers = {
            "data": (self.pick(*integers), (self.pick(64, 100, 256),)),
            "matrix": (self.pick(*integers, BOOL), (self.pick(3, 4), self.pick(32, 50))),
            "reals": (self.pick(*FLOATS), (self.pick(64, 100),)),
            "out": (self.pick(*WORDS), self._layouts["out"][0]),
            "narrow": (self.pick(*NARROW, BOOL), self._layouts["narrow"][0]),
            "real_out": (self.pick(*FLOATS), self._layouts["real_out"][0]),
            "last": (I64, (everyone,)),
            "last_reals": (F32, (COLUMNS, everyone)),
            "totals": (totals, (len(atomic_kinds(totals)), BINS)),
            "counters": (self.pick(*WORDS, F32), (self.blocks, self.warps, COLUMNS)),
            "sums": (self.pick(I32, U32, U64), (BINS,)),
            "marks": (self.pick(*integers, F32), (self.pick(40, 128),)),
            "tally": (self.pick(*WORDS), (self.pick(40, 128),)),
            "trips": (I32, (2, everyone)),
            "queue": (U32, (self.blocks, self.warps)),
            "mail": (I32, (MESSAGES, everyone + 1)),
            "flags": (I32, (MESSAGES, everyone)),
            "ping": (self.pick(*integers, F32, F16), shared),
            "bins": (self.pick(I32, U32, F32), (self.warps + 1, BINS)),
        }
        containers |= {"twin": containers["data"], "spare": containers["out"]}
        containers["pong"] = containers["ping"]
        self.dtypes = {name: dtype for name, (dtype, _) in containers.items()}
        self.shapes = {name: shape for name, (_, shape) in containers.items()}

    def fresh(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def output_for(self, dtype):
        return "real_out" if dtype.is_float else self.pick("out", "out", "narrow")

    def own(self, name, column):
        """The indices of one of the thread's own elements of an output."""
        return self._layouts[name][1].format(column)

    def slot(self, thread, block="blk"):
        """The indices of a thread's element of `ping` or `pong`."""
        return self._slot.format(thread, block)

    def sample_thread(self):
        """The names that an affine index may use, with their values in a random thread."""
        block, index = self.rng.randrange(self.blocks), self.rng.randrange(self.threads)
        names = {short: dtype for dtype, short in SHORT_NAMES.items()} | self.scalars
        names["simt"] = threads.Thread(self.grid, self.block, block, index)
        exec("\n".join(self._with_positions([" ".join(_POSITIONS)])[:-1]), names)
        return names

    def _with_positions(self, lines):
        count = self.threads if self.seed % 4 else "simt.this_thread_block().size()"
        definitions = _POSITIONS | {"gid": f"blk * {count} + tid"}
        if self.form == "whole":
            x, y, z = (f"simt.block_idx().{axis}" for axis in "xyz")
            rank = f"{x} + simt.grid_dim().x * ({y} + {self.grid[1]} * {z})"
            definitions["blk"] = (
                cast("simt.this_grid().block_rank()", I64) if self.seed % 2 else rank
            )
        for name, text in reversed(definitions.items()):
            if _mentions(lines, name):
                lines = [f"{name} = {text}", *lines]
        return lines

    def _new_scope(self, **properties):
        fixed = [(name, scalar.dtype, True) for name, scalar in self.scalars.items()]
        fixed += [("blk", I64, True), ("lane", I32, False), ("tid", U32, False)]
        return Scope([Variable(*each, is_writable=False) for each in fixed], **properties)

    def _parameters(self, lines):
        return [name for name in (*self.shapes, *self.scalars) if _mentions(lines, name)]

    def call_of_helper(self, caller, dtype):
        """Writes a helper that may do whatever its caller may, and gives the call."""
        if self.budget <= 0 or self._nesting == 2:
            return None
        scope = self._new_scope(
            depth=max(caller.depth, 1),
            loops=caller.loops,
            is_converged=caller.is_converged,
            segment=caller.segment,
            may_return_together=caller.is_converged,
            result=dtype,
            bins=caller.bins,
        )
        dtypes = [dtype, self.word()]
        arguments = [self.value(caller.divided(), each, self.pick(0, 1)) for each in dtypes]
        own = [self.define(scope, each) for each in dtypes]
        self._nesting += 1
        lines, end = self.function_body(scope, self.pick(1, 2, 3))
        lines = self._with_positions(lines + self.returning(end))
        self._nesting -= 1
        if _mentions(lines, "sync(threads)?"):
            self.features.add("barrier in a helper")
        name, passed = self.fresh("helper"), self._parameters(lines)
        decorator = self.pick(["@pl.simt.function"], ['@pl.vector_function(mode="simt")'], [])
        self._helpers += [*decorator, *suite(f"def {name}({', '.join(own + passed)})", lines)]
        return f"{name}({', '.join(arguments + passed)})"

    def _write_entry(self):
        segment = math.gcd(self.threads, 32)
        scope = self._new_scope(is_converged=True, segment=segment, may_return_together=True)
        lines = []
        if self.chance(0.5):
            text = self.uniform(scope, dtype := self.word(), 0)
            lines.append(f"{self.define(scope, dtype, is_uniform=True)} = {text}")
        for dtype in (self.word(), *(self.any_dtype() for _ in range(self.pick(1, 1, 2)))):
            make = self.pick(self.load, self.position, lambda *_, d=dtype: self.constant(d))
            text = "0" if dtype is I64 and self.chance(0.3) else make(scope, dtype, 0)
            lines.append(f"{self.define(scope, dtype)} = {text}")
        body, end = self.function_body(scope, max(2, self.budget // 2 + 1))
        lines = self._with_positions(lines + body + self.dump(end))
        self.parameters = self._parameters(lines)
        self.host_parameters = [name for name in self.parameters if name not in self.tiles]
        self.source = "\n".join([*_PRELUDE, *self._helpers, *self._definitions(lines), ""])

    def _annotated(self, name):
        if name in self.scalars:
            return f"{name}: pl.DT_{self.scalars[name].dtype.name}"
        return f"{name}: pl.Tensor[{list(self.shapes[name])}, pl.DT_{self.dtypes[name].name}]"

    def _definitions(self, lines):
        """The function `entry`, and the kernel that launches it unless it is one itself."""
        limit = f"max_threads={self.pick(self.threads, 256, 2048)}"
        signature = ", ".join(map(self._annotated, self.host_parameters))
        if self.form == "whole":
            return [f'@pl.jit(mode="simt", {limit})', *suite(f"def entry({signature})", lines)]
        names, sizes = ", ".join(self.parameters), ", ".join(map(str, self.block))
        sizes = re.sub("(, 1)+$", "", sizes)
        if self.form == "older":
            decorator = f"@pl.simt.function({limit})"
            launch = f"pl.simt.launch(entry, threads=({sizes}), args=({names},))"
        else:
            decorator = f'@pl.vector_function(mode="simt", {limit})'
            launch = f"entry[{sizes}]({names})"
        tiles = [
            f"{name} = pl.make_tile(pl.TileType(shape={list(self.shapes[name])}, dtype=pl.DT_"
            f"{self.dtypes[name].name}, target_memory=pl.MemorySpace.Vec), addr={4096 * k})"
            for k, name in enumerate(self.tiles)
            if name in self.parameters
        ]
        body = [*tiles, *suite("with pl.section_vector()", [launch])]
        entry = [decorator, *suite(f"def entry({names})", lines)]
        return [*entry, "@pl.jit", *suite(f"def kernel({signature})", body)]

    def initial_memory(self):
        rng, memory = np.random.default_rng(self.seed), {}
        for name in (name for name in self.parameters if name in self.shapes):
            dtype, shape = self.dtypes[name], self.shapes[name]
            numbers = rng.integers(-3, 9, shape) * (name != "flags")
            if dtype.is_float:
                numbers = numbers * rng.choice([1, 0.37, 90.1], shape)
            elif dtype is BOOL:
                numbers = numbers > 2
            elif name in ("data", "twin", "matrix"):
                numbers ^= rng.integers(I64.least, I64.greatest, shape) * (rng.random(shape) < 0.4)
            memory[name] = numbers.astype(dtype.numpy)
        return memory

    def expected(self, **options):
        """The tensors after the model's run, and the names of the collectives that it ran."""
        memory = self.initial_memory()
        tiles = {name: threads.Tile(memory.pop(name)) for name in self.tiles if name in memory}
        arguments = [(memory | tiles | self.scalars)[name] for name in self.parameters]
        return memory, threads.run(
            self.source, "entry", self.grid, self.block, arguments, **options
        )

    def actual(self):
        """The tensors after the compiled kernel's run."""
        initial = self.initial_memory()
        memory = {name: guarded_copy(initial[name]) for name in initial if name not in self.tiles}
        values = memory | {name: scalar.number for name, scalar in self.scalars.items()}
        arguments = [values[name] for name in self.host_parameters]
        is_whole, names = self.form == "whole", load(self.source)
        kernel = names.entry if is_whole else names.kernel
        if pipeline := self._pipeline():
            compiled = pypto_mlir.compile(pypto_mlir.translate(kernel), pipeline=pipeline)
            sizes = (*self.grid, *self.block) if is_whole else ()
            report = compiled[min(self.blocks, 64)](*arguments, *sizes)
            assert not report.warnings, report.warnings
            return memory
        checking = {"PYPTO_CHECK": str(int(self.is_checked))}
        with mock.patch.dict(os.environ, checking), warnings.catch_warnings():
            warnings.simplefilter("error", KernelWarning)
            # The releases do disagree on the quotients of negative numbers.
            warnings.filterwarnings("ignore", ".* as in Python, but .* as in C", KernelWarning)
            kernel[(self.grid, self.block) if is_whole else self.blocks](*arguments)
        return memory

    def _pipeline(self):
        if self.way == "unoptimised":
            return Pipeline.host(optimize=False)
        if self.way == "x86-64-v3" and host_is_x86() and not missing_features(self.way):
            return Pipeline.host(cpu=self.way)
        if self.way == "stored":
            host = Pipeline.host()
            stages = [name for name in host.names if name.startswith("simt-")]
            stage = random.Random(self.seed).choice([*stages, *host.names[:-1:4]])
            return Pipeline(host.until(stage), detours.ReloadPass(), host)
        return None


def compare(actual, expected):
    for name, wanted in expected.items():
        found, bits = actual[name], f"u{wanted.itemsize}"
        differs = (found.view(bits) != wanted.view(bits)) & ((found == found) | (wanted == wanted))
        if differs.any():
            first = tuple(np.argwhere(differs)[0].tolist())
            raise AssertionError(
                f"{name}{list(first)} is {found[first]}, not {wanted[first]}; "
                f"{differs.sum()} of its {differs.size} elements differ"
            )


def failure(seed):
    """A report, if the seed's program fails."""
    program = Program(seed)
    try:
        compare(program.actual(), program.expected()[0])
    except Exception as error:
        report = "".join(traceback.format_exception(error, limit=-2, chain=False))
        launch = f"{program.way}, grid {program.grid}, block {program.block}, {program.scalars}"
        return f"seed {seed} ({launch}): {report}\n{program.source}"
    return None


def _failures_in_a_child(seeds):
    """How many seeds fail. A crash or a hang fails only its own, and memory is given back."""
    if not (child := os.fork()):
        failed = 0
        try:
            for seed in seeds:
                signal.alarm(SECONDS_PER_SEED)
                if report := failure(seed):
                    failed += 1
                    print(report, flush=True)
        except BaseException:
            traceback.print_exc()
            failed += 1
        os._exit(failed)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status >= 0:
        return status
    if len(seeds) > 1:
        return max(1, sum(_failures_in_a_child([seed]) for seed in seeds))
    print(
        f"seed {seeds[0]}: {signal.Signals(-status).name}\n{Program(seeds[0]).source}", flush=True
    )
    return 1


def main(start, stop):
    failed = 0
    with tempfile.TemporaryDirectory(prefix="pypto-cache-") as cache:
        os.environ["PYPTO_CACHE_DIR"] = cache
        for first in range(start, stop, BATCH):
            seeds = range(first, min(first + BATCH, stop))
            failed += _failures_in_a_child(seeds)
            print(f"{seeds.stop - start} programs, {failed} failed", flush=True)
    return bool(failed)
