"""Explanations of the other fuzzers' programs, against what changing their inputs really does.

    python test/fuzz explain START STOP [--only KIND]

Each program runs again with one input element changed, which must then be in the explanation of
the outputs that have moved. It also runs with everything changed that one explanation leaves out,
which must not move that output.

An array that `steering` names is excused, since an explanation does not tell of the writes that
went elsewhere. A vector function has no branch on data, so there the excuse holds only if the
changed run's explanation has the element.
"""

import os
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np

import pypto_mlir
import pypto_mlir.language as pl
from fuzz import aliasing_kernels, cube_steps, simt_programs, vf_programs
from pypto_mlir import KernelError, KernelWarning
from reference.formats import numpy_dtype
from reference.vf.special import CTRL_AT_LAUNCH
from support.explanations import assert_consistent
from support.kernels import load

TRIES, CHANGES, OUTPUTS = 200, 12, 4
"""For each program: the most elements tried, those that move an output, and outputs held still."""


class Case(NamedTuple):
    """A launch, which takes arrays by the names of their parameters."""

    source: str
    launch: Callable
    arrays: dict[str, np.ndarray]
    fixed: tuple[str, ...] = ()
    """The arrays that must stay as they are for the program to be valid."""
    has_branches: bool = True


def _vector_function(seed):
    program, rng = vf_programs.Program(seed), np.random.default_rng(seed)
    source = vf_programs.kernel_source([program], sets_ctrl=False)
    kernel, n = load(source).kernel, int(rng.integers(70))
    arrays = {"memory": program.initial_memory(0)[None]}
    return Case(source, lambda memory: kernel(memory, n, 1.5, CTRL_AT_LAUNCH), arrays, (), False)


def _tile_kernel(seed):
    rng, dtypes = np.random.default_rng(seed), aliasing_kernels.DTYPES
    body = aliasing_kernels.Body(rng, "kernel", dtype := dtypes[seed % len(dtypes)])
    names = load(aliasing_kernels.PRELUDE + (source := body.source()), DTYPE=dtype)
    shape = (aliasing_kernels.TRIPS * body.shape[0] + 16, body.shape[1])
    plan = names.Plan(aliasing_kernels.random_plan(rng, body, shape))
    shapes = dict.fromkeys("xyz", shape) | {"memory": (64, 4096 // dtype.size)}
    arrays = {n: rng.normal(0, 30, s).astype(numpy_dtype(dtype)) for n, s in shapes.items()}

    def launch(x, y, z, memory):
        with suppress(KernelError):  # What it has stored until then must be explained too.
            names.kernel(x, y, z, memory, plan)

    return Case(source, launch, arrays)


_cube_kernel = cache(cube_steps.kernel_for)


def _cube_program(seed):
    dtype = (pl.DT_FP16, pl.DT_INT8, pl.DT_FP32, pl.DT_FP8E4M3FN)[seed // 25 % 4]
    arrays, kernel = cube_steps.arguments(dtype, seed), _cube_kernel(dtype)
    return Case(str(arrays["steps"]), lambda **given: kernel(*given.values()), arrays, ("steps",))


def _thread_program(seed):
    program = simt_programs.Program(seed)
    names, scalars = load(program.source), {k: v.number for k, v in program.scalars.items()}
    is_whole = program.form == "whole"
    kernel = names.entry[program.grid, program.block] if is_whole else names.kernel[program.blocks]
    arrays = {k: v for k, v in program.initial_memory().items() if k not in program.tiles}

    def launch(**given):
        kernel(*((given | scalars)[name] for name in program.host_parameters))

    return Case(program.source, launch, arrays, ("flags", "queue", "trips"))


KINDS = {
    "vf": _vector_function,
    "kernels": _tile_kernel,
    "cube": _cube_program,
    "simt": _thread_program,
}


def _bits(array):
    return array.reshape(-1).view(f"u{array.itemsize}")


def _flip(rng, array, chosen):
    bits = _bits(array)
    most = 1 if array.dtype == bool else np.iinfo(bits.dtype).max
    bits[chosen] ^= rng.integers(1, most, len(chosen), bits.dtype, endpoint=True)


class _Run:
    """A recorded launch, on copies of the arrays in which some elements have been changed."""

    def __init__(self, case, rng=None, **changes):
        self.arrays = {name: array.copy() for name, array in case.arrays.items()}
        for name, chosen in changes.items():
            _flip(rng, self.arrays[name], chosen)
        with pypto_mlir.record() as self._recording:
            case.launch(**self.arrays)

    def explain(self, name, number):
        array = self.arrays[name]
        return self._recording.explain(array, np.unravel_index(number, array.shape))

    def differences(self, arrays):
        """The elements that other arrays differ in, as names and numbers."""
        found = {n: np.flatnonzero(_bits(a) != _bits(arrays[n])) for n, a in self.arrays.items()}
        return {name: numbers for name, numbers in found.items() if len(numbers)}


def _depends(explanation, name, array):
    return explanation.inputs.get(name, np.zeros(array.shape, bool)).reshape(-1)


def _pick(rng, elements):
    name = list(elements)[rng.integers(len(elements))]
    return name, int(rng.choice(elements[name]))


class _Check:
    def __init__(self, case, seed):
        self.case, self.rng, self.counts = case, np.random.default_rng(seed), Counter(programs=1)
        self.run = _Run(case)
        self.free = {name: a for name, a in case.arrays.items() if name not in case.fixed}
        self.near = {}
        """Elements beside those that explanations have, where a wrong rule would most likely be."""

    def explain(self, name, number):
        explanation = self.run.explain(name, number)
        assert_consistent(explanation, self.run.arrays[name])
        return explanation

    def hold_still(self, name, number):
        explanation, changes = self.explain(name, number), {}
        for other, array in self.free.items():
            is_used = _depends(explanation, other, array)
            if is_used.any():
                steps = self.rng.choice([0, 0, 1, -1, 2, -2, 32, -32], int(is_used.sum()))
                self.near[other] = (np.flatnonzero(is_used) + steps) % array.size
            if other not in explanation.steering:
                changes[other] = np.flatnonzero(~is_used)
        if changes:
            changed = _Run(self.case, self.rng, **changes)
            is_same = _bits(changed.arrays[name])[number] == _bits(self.run.arrays[name])[number]
            assert is_same, f"elements that this leaves out have moved it:\n{explanation}"
            self.counts["outputs held still"] += 1

    def change_one(self):
        """Tells whether any other element has moved."""
        anywhere = {name: array.size for name, array in self.free.items()}
        name, number = _pick(
            self.rng, self.near if self.near and self.rng.random() < 0.5 else anywhere
        )
        changed = _Run(self.case, self.rng, **{name: [number]})
        moved = changed.differences(self.run.arrays)
        moved[name] = np.setdiff1d(moved.get(name, []), [number])
        if not (moved := {other: numbers for other, numbers in moved.items() if len(numbers)}):
            return False
        output, array = _pick(self.rng, moved), self.free[name]
        explanation = self.explain(*output)
        excuse = "strict"
        if not _depends(explanation, name, array)[number]:
            complaint = f"element {number} of {name} moves this:\n{explanation}"
            is_found = _depends(afterwards := changed.explain(*output), name, array)[number]
            assert name in explanation.steering, complaint
            assert is_found or self.case.has_branches, f"{complaint}\nIt then is\n{afterwards}"
            excuse = "found in the changed run" if is_found else "only steering"
        self.counts[excuse] += 1
        self.counts["with no excuse"] += name not in explanation.steering
        return True


def check(kind, seed):
    """Counts what has been checked of one program."""
    case = KINDS[kind](seed)
    with warnings.catch_warnings(), mock.patch.dict(os.environ, PYPTO_CHECK="0"):
        warnings.simplefilter("ignore", KernelWarning)
        try:
            checker = _Check(case, seed)
            outputs = checker.run.differences(case.arrays)
            for _ in range(OUTPUTS if outputs else 0):
                checker.hold_still(*_pick(checker.rng, outputs))
            moves = (None for _ in range(TRIES if checker.free else 0) if checker.change_one())
            checker.counts["changes"] = len(list(zip(range(CHANGES), moves, strict=False)))
        except Exception as error:
            error.add_note(f"in seed {seed} of {kind}:\n{case.source}")
            raise
    return checker.counts


def main(start, stop, only):
    counts = Counter(failed=0)
    for seed in range(start, stop):
        for kind in [only] if only else KINDS:
            try:
                counts.update(check(kind, seed))
            except Exception:
                counts["failed"] += 1
                print(traceback.format_exc(limit=-3))
        print(", ".join(f"{name}: {count}" for name, count in counts.items()), flush=True)
    return bool(counts["failed"])
