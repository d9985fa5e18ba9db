"""Seeded random vector functions, compiled and compared with the models in `reference`.

    python test/fuzz vf START STOP [--detour NAME]

One text serves as the kernel and as its model, which Python runs: `<<...>>` is for the kernel
alone and `[[...]]` for the model alone.

Memory must agree bit for bit, with two exceptions that cannot spread. Arithmetic may give any NaN,
so its results go to *loose* names, whose NaNs are replaced before any op can see their bits. And
`exp` and the logarithms are sinks: stored at once, and compared within 2 ulp.
"""

import pkgutil
import random
import re
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace

import numpy as np

import pypto_mlir.language as pl
import reference.vf
from fuzz.detours import pipeline_for
from fuzz.vf_statements import FAMILIES, I16, I32, MAKING_MASKS, U16, U32, WEIGHTS
from pypto_mlir import KernelWarning, Pipeline
from pypto_mlir.lowering.target import host_is_x86, missing_features
from pypto_mlir.runtime.launch.executable import Executable
from reference.formats import numpy_dtype
from reference.vf.special import CTRL_AT_LAUNCH
from support.data import (
    ANY_DTYPE,
    FLOATS,
    U8,
    assert_same_bits,
    assert_same_values,
    assert_within_2_ulp,
    random_lanes,
)
from support.kernels import load

PROGRAMS_PER_KERNEL = 10
RUNS_PER_PROGRAM = 2
SHORT_PROGRAMS = 200
"""The first seeds give short programs, so that the test suite can afford them all."""
MORE_SHORT_PROGRAMS = 1_000_000
"""So do the seeds from here on, for a long run that has to be quick."""
SLOTS_START, MEMORY_BYTES = 12288, 32768
"""Random loads and stores stay below the slots, which hold one input or one result each."""


def _integer(size, signed):
    return pl.DataType[f"{'' if signed else 'U'}INT{8 * size}"]


_RELATIVES = {
    "": lambda dtype: dtype,
    "signed": lambda dtype: _integer(dtype.size, True),
    "unsigned": lambda dtype: _integer(dtype.size, False),
    "half": lambda dtype: _integer(dtype.size // 2, False),
    "twice": lambda dtype: _integer(dtype.size * 2, dtype.is_signed()),
    "sum": lambda dtype: {I16: I32, U16: U32}.get(dtype, dtype),
}


@dataclass(frozen=True)
class Name:
    """A variable. Its dtype is None for a mask."""

    text: str
    dtype: pl.DataType | None
    loose: bool = False


@dataclass(frozen=True)
class Slot:
    start: int
    dtype: pl.DataType
    check: Callable


def _without_nan(text, dtype):
    number = f"vf.full([[lane(]]1.5, <<dtype=>>{dtype!r}[[)]])"
    return f"vf.select({text}, {number}, vf.eq({text}, {text}, everything))"


def _render(text, without):
    kept, open_marks = [], []
    for piece in re.split(r"(<<|>>|\[\[|\]\])", text):
        if piece in ("<<", "[["):
            open_marks.append(piece)
        elif piece in (">>", "]]"):
            open_marks.pop()
        elif without not in open_marks:
            kept.append(piece)
    return "".join(kept)


class Program:
    """One vector function, decided by its seed."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.tiles, self.slots, self.counters, self.serial = {"whole": U8, "aligned": U8}, [], [], 0
        self.inputs, self.locals, self.pending = [], [], []
        self.prologue = ["everything = vf.create_mask(pl.MaskPattern.ALL, <<pl.DT_UINT8>>[[256]])"]
        body = self.statement(self.random.choice(MAKING_MASKS))
        lengths = (4, 8) if SHORT_PROGRAMS <= seed < MORE_SHORT_PROGRAMS else (2, 4)
        body += self.block(self.random.randint(*lengths), keep_names=True)
        body += self.show(name for name in self.inputs + self.locals if name.text[0] != "i")
        lines = "\n".join(self.prologue + body).replace("\n", "\n    ")
        self.text = f"def program_{seed}({', '.join(self.tiles)}, n, f):\n    [[ar = 0; ]]{lines}\n"

    @property
    def source(self):
        return _render(self.text, without="[[")

    @property
    def model(self):
        return _render(self.text, without="<<")

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def slot(self, dtype, check=assert_same_bits):
        self.slots.append(Slot(SLOTS_START + 256 * len(self.slots), dtype, check))
        return self.slots[-1].start

    def named(self, wanted):
        return [name for name in self.inputs + self.locals if wanted(name)]

    def recent(self, names):
        return names[-1] if self.chance(0.5) else self.random.choice(names)

    def declare(self, prefix, dtype, loose=False):
        """A name that is loaded before all else. Those that start with `i` are never assigned."""
        name, start = Name(self.fresh(prefix), dtype, loose), self.slot(dtype)
        self.prologue.append(
            f"{name.text} = <<vf.load_align(whole, {start}, dtype={dtype!r})>>"
            f"[[typed(vf.load(whole.at({start})), {dtype!r})]]"
        )
        self.inputs.append(name)
        return name

    def register(self, dtype, any_nan):
        alike = self.named(lambda name: name.dtype is dtype)
        results = self.named(lambda name: name.dtype and name.text[0] != "i")
        if alike and self.chance(0.75):
            name = self.recent(alike)
        elif results and self.chance(0.5):
            name = self.recent(results)
        else:
            name = self.declare("i", dtype)
        text = name.text
        if name.loose and not (any_nan and name.dtype is dtype):
            text = _without_nan(text, name.dtype)
        return text if name.dtype is dtype else f"vf.bit_cast({text}, dtype={dtype!r})"

    def mask(self):
        masks = self.named(lambda name: name.dtype is None)
        return self.recent(masks).text if masks and self.chance(0.7) else "everything"

    def target(self, dtype, loose=False, initialised=False, reuse=0.6):
        loose = loose and dtype in FLOATS
        usable = self.named(
            lambda name: (
                name.dtype is dtype
                and name.loose >= loose
                and name.text[0] not in "ih"
                and name not in self.pending
            )
        )
        if usable and self.chance(reuse):
            name = self.random.choice(usable)
        elif dtype and (initialised or (self.counters and self.chance(0.6))):
            name = self.declare("r", dtype, loose)
        else:
            name = Name(self.fresh("r" if dtype else "m"), dtype, loose)
        self.pending.append(name)
        return name.text

    def count(self):
        counter = self.random.choice(["n", *self.counters])
        return self.random.choice([str(self.random.randrange(70)), counter, f"n - 7 * {counter}"])

    def scalar(self, dtype):
        if dtype.is_float():
            choices = ["0.0", "-0.0", "1.0", "-1.0", "2.0", "0.1", "-2.75", "f", "f", self.count()]
        else:
            choices = [0, 1, 2, *dtype.limits, self.random.randint(*dtype.limits), "n - 30", "n"]
        return f"[[lane(]]{self.random.choice(choices)}[[, {dtype!r})]]"

    def field(self, name, dtype, row):
        counter = self.random.choice(["n", *self.counters])
        match name:
            case "x" | "y" | "z":
                return self.register(dtype, row.arithmetic)
            case "number":
                return _without_nan(self.register(dtype, any_nan=True), dtype)
            case "index":
                low_bits = f"vf.full([[lane(]]255, <<dtype=>>{dtype!r}[[)]])"
                return f"vf.and_({self.register(dtype, False)}, {low_bits}, everything)"
            case "m" | "p" | "g":
                return self.mask()
            case "b8":
                return f"vf.and_({self.mask()}, everything, everything)"
            case "r" | "q" | "o":
                return self.target(dtype, row.arithmetic, initialised=name == "o")
            case "k" | "l":
                return self.target(None, reuse=0.8 if self.counters else 0.3)
            case "bins" | "bins2":
                self.pending.append(bins := self.declare("h", U16))
                self.inputs.remove(bins)  # Or the other half could count it.
                self.late.append(bins)
                return bins.text
            case "s":
                return self.scalar(dtype)
            case "count":
                return self.count()
            case "few":
                return self.random.choice(["0", "1", "5", "32", f"{counter} % 7"])
            case "at":
                blocks = self.random.choice([0, 1, 4, 8, f"{counter} % 5"])
                return f"{blocks} * {32 // dtype.size}"
            case "t":
                self.tiles[tile := dtype.name.lower()] = dtype
                return tile
            case "u":
                return self.fresh("u")
            case "sink":
                start = self.slot(dtype, assert_within_2_ulp)
                return f"vf.store_align(whole<< + >>[[.at]]({start}), "
        return {
            "end": ", everything[[, 'NORM']])",
            "d": repr(dtype),
            "size": str(dtype.size),
            "lanes": f"<<{dtype!r}>>[[{256 // dtype.size}]]",
            "numpy": f"[[numpy_dtype(]]{dtype!r}[[)]]",
        }[name]

    def statement(self, row=None):
        in_use = [name.dtype for name in self.named(lambda name: name.dtype in ANY_DTYPE)]
        if row is None:
            weights = [WEIGHTS.get(family, 1) for family in FAMILIES]
            (rows,) = self.random.choices(list(FAMILIES.values()), weights)
            fitting = [row for row in rows if any(dtype in in_use for dtype in row.dtypes)]
            row = self.random.choice(fitting if fitting and self.chance(0.5) else rows)
        fitting = [dtype for dtype in in_use if dtype in row.dtypes]
        dtype = self.random.choice(fitting if fitting and self.chance(0.7) else row.dtypes)
        values, self.pending, self.late = {}, [], []

        def fill(match):
            name, _, other = match[1].partition(":")
            if match[1] not in values and name[0] == "(":
                values[match[1]] = self.random.choice(name[1:-1].split("|"))
            elif match[1] not in values:
                chosen = _RELATIVES[other](dtype) if other in _RELATIVES else pl.DataType[other]
                values[match[1]] = self.field(name, chosen, row)
            return values[match[1]]

        text = re.sub(r"\{(.*?)\}", fill, row.text)
        self.inputs += self.late
        self.locals += [name for name in self.pending if name not in self.inputs + self.locals]
        return [text]

    def condition(self):
        counter = self.random.choice(["n", *self.counters, *self.counters])
        return f"({counter} + n // {self.random.randint(2, 5)}) % {self.random.randint(2, 3)} == 0"

    def nested(self, head, counter=None, first=(), jump=False):
        self.counters.append(counter or "n")
        lines = [*first, *self.block(self.random.randint(0 if jump else 1, 3))]
        lines += [self.random.choice(["break", "continue"])] if jump else []
        self.counters.pop()
        return [head, *("    " + line.replace("\n", "\n    ") for line in lines)]

    def construct(self):
        in_loop = any(counter != "n" for counter in self.counters)
        if self.chance(0.7 if in_loop else 0.3):
            lines = self.nested(f"if {self.condition()}:", jump=in_loop and self.chance(0.6))
            return lines + (self.nested("else:") if self.chance(0.4) else [])
        counter, trips = self.fresh("trip"), self.random.choice(["3", "n % 4", "1 + n % 3"])
        if self.chance(0.75):
            return self.nested(f"for {counter} in pl.range({trips}):", counter)
        loop = self.nested(f"while {counter} < {trips}:", counter, [f"{counter} += 1"])
        return [f"{counter} = 0", *loop]

    def block(self, length, keep_names=False):
        known, lines = len(self.locals), []
        for _ in range(length):
            odds = (0.2, 0.3, 0.15, 0)[len(self.counters)]
            lines += self.construct() if self.chance(odds) else self.statement()
        if not keep_names:
            lines += self.show(self.locals[known:])
            del self.locals[known:]
        return lines

    def show(self, names):
        lines = []
        for name in names:
            start = self.slot(
                name.dtype or U8, assert_same_values if name.loose else assert_same_bits
            )
            place = f"whole<< + >>[[.at]]({start})"
            lines.append(
                f"vf.store_align({place}, {name.text}, everything[[, 'NORM']])"
                if name.dtype
                else f"vf.store_<<align>>[[mask]]({place}, {name.text}[[, 'NORM']])"
            )
        return lines

    def initial_memory(self, run):
        rng = np.random.default_rng([self.seed, run])
        memory = rng.integers(0, 256, MEMORY_BYTES, np.uint8)
        for slot in self.slots:
            memory[slot.start :][:256] = random_lanes(rng, slot.dtype).view(np.uint8)
        return memory

    def expected(self, memory, n, f, ctrl):
        memory = memory.copy()
        state = {"ctrl": ctrl, "saturate": bool(ctrl >> 53 & 1), "mask_low": n * _SCRAMBLE}
        names = _MODEL_NAMES | state
        exec(self.model, names)
        with np.errstate(all="ignore"):
            names[f"program_{self.seed}"](*(Pointer(memory, d) for d in self.tiles.values()), n, f)
        return memory

    def compare(self, actual, expected):
        if not np.array_equal(actual, expected):
            assert_same_bits(actual[:SLOTS_START], expected[:SLOTS_START])
            for slot in self.slots:
                found, wanted = (
                    typed(m[slot.start :][:256], slot.dtype) for m in (actual, expected)
                )
                try:
                    slot.check(found, wanted)
                except AssertionError as error:
                    raise AssertionError(f"at byte {slot.start}:{error}") from None
            end = SLOTS_START + 256 * len(self.slots)
            assert_same_bits(actual[end:], expected[end:])


@dataclass
class Pointer:
    """The model of a tile that starts where `memory` does."""

    memory: np.ndarray
    dtype: pl.DataType
    cursor: int = 0

    @property
    def elements(self):
        return typed(self.memory, self.dtype)

    def at(self, offset):
        return self.memory[offset * self.dtype.size :]

    def step(self, count):
        self.cursor += count
        return self.at(self.cursor - count)


def typed(data, dtype):
    if isinstance(data, tuple):
        return tuple(typed(part, dtype) for part in data)
    return data.view(numpy_dtype(dtype))


def lane(value, dtype):
    wide = np.float32(value) if dtype.is_float() else np.uint64(value % 2**64)
    return wide.astype(numpy_dtype(dtype))


class _Names:
    """Gives each attribute as its name, which is how the models take enum members."""

    def __getattr__(self, name):
        return name


class _ModelOfPl:
    range = range

    def __getattr__(self, name):
        return getattr(pl, name) if name.startswith("DT_") else _Names()


def models():
    """The functions of `reference.vf`, by name."""
    found = {}
    for topic in pkgutil.iter_modules(reference.vf.__path__, "reference.vf."):
        for name, model in vars(import_module(topic.name)).items():
            if callable(model) and getattr(model, "__module__", "").startswith("reference."):
                found[name] = model
    return found


_SCRAMBLE = 0x13_79B9_7F4A_7C15
_MODEL_NAMES = {
    "vf": SimpleNamespace(**models()),
    "pl": _ModelOfPl(),
    "names": _Names(),
    "layouts": SimpleNamespace(ZERO=0, ONE=1, TWO=2, THREE=3),
    **{helper.__name__: helper for helper in (lane, numpy_dtype, typed)},
}
_CTRL_BITS = (48, 50, 53, 59, 60)


def kernel_source(programs, sets_ctrl):
    """A kernel that runs each program on its own row of `memory`."""
    shape = f"[{len(programs)}, {MEMORY_BYTES}]"
    lines = [
        f"def kernel(memory: pl.Tensor[{shape}, pl.DT_UINT8], n: pl.DT_INT64, f: pl.DT_FP32, "
        "ctrl: pl.DT_INT64):",
        f"pl.set_vec_mask(~n, n * {_SCRAMBLE})",
        *(f"pl.set_ctrl_spr({bit}, {bit}, ctrl >> {bit} & 1)" for bit in _CTRL_BITS if sets_ctrl),
        *(
            f"{d.name} = pl.make_tile(pl.TileType([1, {MEMORY_BYTES // d.size}], {d!r}), addr=0)"
            for d in dict.fromkeys(d for program in programs for d in program.tiles.values())
        ),
        f"for row in pl.range({len(programs)}):",
        "    pl.load(UINT8, memory, [row, 0])",
        "    clear()",
    ]
    for row, program in enumerate(programs):
        tiles = ", ".join(dtype.name for dtype in program.tiles.values())
        lines += [f"    if row == {row}:", f"        program_{program.seed}({tiles}, n, f)"]
    lines.append("    pl.store(memory, UINT8, [row, 0])")
    functions = ["def clear():\n    vf.clear_spr()\n", *(program.source for program in programs)]
    return (
        "".join(f"@pl.vector_function\n{f}" for f in functions) + "@pl.jit\n" + "\n    ".join(lines)
    )


def _pipelines(group, detour):
    """The pipelines to compare, by name. The first is the one under test."""
    pipelines = {
        detour or "optimisation": pipeline_for(detour, group) if detour else Pipeline.host(),
        "no optimisation": Pipeline.host(optimize=False),
    }
    cpu = {2: "x86-64-v3", 7: "x86-64"}.get(group % 8)
    if cpu and not detour and host_is_x86() and not missing_features(cpu):
        pipelines[cpu] = Pipeline.host(cpu=cpu)
    return pipelines


def _compiled(kernel, pipeline):
    module, op, _ = kernel.definition.translate()
    return Executable(module, op, pipeline)


def _check_together(programs, group, detour):
    choose, sets_ctrl = random.Random(group), group % 3 == 1
    kernel = load(kernel_source(programs, sets_ctrl)).kernel
    executables = {name: _compiled(kernel, p) for name, p in _pipelines(group, detour).items()}
    for run in range(RUNS_PER_PROGRAM):
        n, f = choose.randrange(70), choose.choice([0.0, -1.5, 3.25, 1e-3, 7e4, float("inf")])
        ctrl = CTRL_AT_LAUNCH
        if sets_ctrl:
            # The models of arithmetic have one switch for bits 48 and 53.
            ctrl ^= choose.choice([0, 1 << 48 | 1 << 53])
            ctrl ^= sum(choose.getrandbits(1) << bit for bit in (50, 59, 60))
        before = np.stack([program.initial_memory(run) for program in programs])
        expected = [p.expected(row, n, f, ctrl) for p, row in zip(programs, before, strict=True)]
        results = [before.copy() for _ in executables]
        for (name, executable), memory in zip(executables.items(), results, strict=True):
            executable.launch([memory, n, f, ctrl])
            try:
                if name == "no optimisation":  # Unlike the models, it pins every NaN's bits.
                    np.testing.assert_array_equal(results[0], memory)
                for program, found, wanted in zip(programs, memory, expected, strict=True):
                    program.compare(found, wanted)
            except AssertionError as error:
                raise AssertionError(f"with {name}, {n=}, {f=}, {ctrl=:#x}, {error}") from None


def failures(seeds, detour=None):
    """A report for each failing program. The seeds must belong to one kernel's group."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", KernelWarning)  # Masks are mismatched on purpose.
            programs = [Program(seed) for seed in seeds]
            _check_together(programs, seeds[0] // PROGRAMS_PER_KERNEL, detour)
    except Exception as error:
        report = "".join(traceback.format_exception(error, limit=-2, chain=False))
        if len(seeds) == 1:
            return [f"seed {seeds[0]}: {report}\n{Program(seeds[0]).source}"]
        alone = [failure for seed in seeds for failure in failures([seed], detour)]
        return alone or [f"seeds {seeds[0]} to {seeds[-1]}, only together: {report}"]
    return []


def main(start, stop, detour):
    seeds, failed = range(start, stop), 0
    for group in sorted({seed // PROGRAMS_PER_KERNEL for seed in seeds}):
        first = group * PROGRAMS_PER_KERNEL
        together = range(max(first, seeds.start), min(first + PROGRAMS_PER_KERNEL, seeds.stop))
        for report in failures(together, detour):
            failed += 1
            print(report)
        print(f"{together.stop - seeds.start} programs, {failed} failed", flush=True)
    return bool(failed)
