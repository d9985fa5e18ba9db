"""Launches that are checked, unless they repeat a clean one in all that its verdict depends on.

Such a repeat runs the optimised code, with only the traps that depend on other data.
"""

import ctypes
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.construction import clone
from pypto_mlir.environment import Checking
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.arguments import ScalarArgument, layout_of
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.launch import kernels_of
from pypto_mlir.runtime.cache.entries import Baseline
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.arguments import Words
from pypto_mlir.runtime.launch.executable import Executable, Verdict
from pypto_mlir.runtime.launch.first_tier import StagedExecutable
from pypto_mlir.runtime.launch.forms import SIZE, Form, form_reader
from pypto_mlir.runtime.launch.thread_pool import BLOCK_COUNT, Plan
from pypto_mlir.runtime.reporting.sink import CONSOLE, Report

if TYPE_CHECKING:
    from pypto_mlir.passes.analysis.steering import Inputs

WARM_UP_LAUNCHES, _WARM_UP_TIME = 8, 0.01
"""The clean launches, or their seconds, after which a second compilation is likely to pay."""
_BASELINE_BYTES = 1 << 20
"""The most bytes of tensors that are checked without first optimising the checker."""
_MOST_REMEMBERED = 1024
_NOTHING = Dependence(0)

_MOST_COPIED = 1024
"""The bytes up to which a tensor is compared with a copy, which is quicker than hashing it."""
_MEMORY: Any = (ctypes.c_char * sys.maxsize).from_address(0)
"""The address space, whose slices are `bytes`."""

_Digest = tuple[int, int, bytes]
"""The word of a tensor's address, its size, and its contents or their hash."""
_Shortcut = tuple[Plan, Executable, Plan, tuple[_Digest, ...]]
"""The plan of a launch in checked mode, and the code and the plan that take its place.

Last come the tensors that must be as they were.
"""


class _Key(NamedTuple):
    """What two launches must share to have the same verdict."""

    form: Form
    """The block count, the shapes, the scalars that steer, and how the arguments overlap."""
    dependence: Dependence
    scalars: tuple[int, ...]
    digests: tuple[_Digest, ...]
    """The further scalars, and the tensors, that count under `dependence`."""


class TieredExecutable(StagedExecutable):
    """A kernel in checked mode, and once it has proved hot, its code for repeats as well."""

    LASTING_BASELINE = Baseline.CHECKER

    def __init__(
        self,
        module: ModuleOp,
        kernel: pl.KernelOp,
        names: Sequence[str],
        first_launch: tuple[Sequence[Any], int],
    ) -> None:
        self._scalar_words = {
            position: scalar.bits.word
            for position, slot in enumerate(layout_of(kernel.body.block.arg_types).slots)
            if isinstance(scalar := slot.argument_in(abi.ORIGIN), ScalarArgument)
        }
        super().__init__(module, kernel, names, Checking.DEFAULT, first_launch)
        self._buffer_words = {
            position: word for position, word in enumerate(self._address_words) if word is not None
        }
        self._warmth = 0.0
        self._runs_baseline = bool(self._code.image.baseline)
        self._dependences: dict[Form, Dependence] = {}
        """What else the verdicts have depended on so far, for each form of launch."""
        self._clean = set[_Key]()
        self._shortcuts: dict[bytes | Form, _Shortcut] = {}
        """The repeats in which no large tensor's data counts, by their words or their form."""

    def run(self, packed: Words, plan: Plan, report: Report = CONSOLE) -> Verdict:
        shortcuts = self._shortcuts
        shortcut = shortcuts.get(words := packed.tobytes())
        if shortcut is None:
            if self._runs_baseline and (self._warmth >= 1 or self._is_large(packed)):
                self._leave_baseline()
            if self._warmth < 1 or self._lists:
                return self._warm_up(packed, plan, report)
            shortcut = shortcuts.get(self._form(packed))
            if shortcut and len(shortcuts) < _MOST_REMEMBERED:
                shortcuts[words] = shortcut  # Allocators hand out the same addresses again.
        if shortcut:
            for word, size, contents in shortcut[3]:
                if _MEMORY[packed[word] : packed[word] + size] != contents:
                    shortcut = None
                    break
        if shortcut is None or shortcut[0] is not plan:
            if (key := self._key(packed)) is None or key not in self._clean:
                return self._check(key, packed, plan, report)
            shortcut = self._shortcut(key, packed, plan)
        verdict = None
        try:
            return (verdict := shortcut[1].run(packed, shortcut[2], report))
        finally:
            if verdict is None:
                self._forget()

    def _is_large(self, packed: Words) -> bool:
        sizes = (packed[word + SIZE] for word in self._buffer_words.values())
        return sum(sizes) > _BASELINE_BYTES

    @compiling
    def _leave_baseline(self) -> None:
        if self._runs_baseline:
            self._replace_baseline(Baseline.NONE)
            self._runs_baseline = self._is_in_first_tier = False

    def _forget(self) -> None:
        self._shortcuts.clear()
        self._clean.clear()

    def _warm_up(self, packed: Words, plan: Plan, report: Report) -> Verdict:
        start = time.perf_counter()
        if (verdict := super().run(packed, plan, report)) is not None:
            self._warmth += max(1 / WARM_UP_LAUNCHES, (time.perf_counter() - start) / _WARM_UP_TIME)
        return verdict

    def _check(self, key: _Key | None, packed: Words, plan: Plan, report: Report) -> Verdict:
        verdict = super().run(packed, plan, report)
        if key and verdict is not None:
            if len(self._clean) + len(self._dependences) >= _MOST_REMEMBERED:
                self._forget()
                self._dependences.clear()
            if verdict in key.dependence:
                self._clean.add(key)
            else:  # The data that it has depended on may have been overwritten by now.
                self._dependences[key.form] = key.dependence | verdict
        return verdict

    def _shortcut(self, key: _Key, packed: Words, plan: Plan) -> _Shortcut:
        optimized = self._optimized
        own_plan = optimized.plan_for(packed[BLOCK_COUNT], plan.offered_threads)
        shortcut = plan, optimized, own_plan, key.digests
        if len(self._shortcuts) >= _MOST_REMEMBERED:
            self._shortcuts.clear()
        if all(size <= _MOST_COPIED for _, size, _ in key.digests):
            self._shortcuts[packed.tobytes()] = shortcut
            if not key.scalars:
                self._shortcuts[key.form] = shortcut
        return shortcut

    def _key(self, packed: Words) -> _Key | None:
        """All that the verdict of a launch depends on, or None if that includes timing."""
        dependence = self._dependences.get(form := self._form(packed), _NOTHING)
        inputs = self._inputs[dependence]
        if any(inputs.tensors.intersection(overlap[:2]) for overlap in form[-1]):
            inputs = self._inputs[Dependence.VALUES]  # Any value may be stored through the alias.
        if inputs.timing:
            return None
        further = inputs.scalars - self._inputs[_NOTHING].scalars
        scalars = tuple(packed[self._scalar_words[position]] for position in sorted(further))
        words = (self._buffer_words[position] for position in sorted(inputs.tensors))
        digests = tuple(_digest(packed, word) for word in words)
        return _Key(form, dependence, scalars, digests)

    @cached_property
    @compiling
    def _form(self) -> Callable[[Words], Form]:
        steering = self._inputs[_NOTHING].scalars
        data = [word for position, word in self._scalar_words.items() if position not in steering]
        return form_reader(len(self._blank_launch), self._buffer_words, self._written, data)

    @cached_property
    @compiling
    def _inputs(self) -> "dict[Dependence, Inputs]":
        """The inputs that count, for a verdict with each dependence."""
        from pypto_mlir.passes.analysis.steering import Steering
        from pypto_mlir.passes.registry import REWRITES, Kind

        module, context = clone(self._source), Context()
        for entry in takewhile(lambda entry: entry.kind is not Kind.REPEAT, REWRITES):
            if entry.kind in (Kind.REQUIRED, Kind.CHECK):
                entry.load()().apply(context, module)
        steering = Steering(module)
        return {
            dependence: steering.inputs(
                garbage=Dependence.GARBAGE in dependence,
                strays=Dependence.STRAYS in dependence,
                all_=Dependence.VALUES in dependence,
            )
            for dependence in map(Dependence, range(1 << len(Dependence)))
        }

    @cached_property
    @compiling
    def _optimized(self) -> Executable:
        from pypto_mlir.lowering.pipeline import HostPipelinePass

        module = clone(self._source)
        return Executable(module, kernels_of(module)[self._name], HostPipelinePass(repeat=True))


def _digest(packed: Words, word: int) -> _Digest:
    address, size = packed[word], packed[word + SIZE]
    if size <= _MOST_COPIED:
        return word, size, _MEMORY[address : address + size]
    import xxhash

    return word, size, xxhash.xxh3_128_digest((ctypes.c_char * size).from_address(address))
