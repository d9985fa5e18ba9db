"""Telling coverage.py which lines of a kernel a launch has run.

Each path that the launch has taken through a function is replayed as a Python function that does
nothing, on the same lines of the same file. So coverage.py's own tracer records it, and applies its
filters and contexts, which its API for adding data would not.
"""

import ast
import ctypes
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import compress, pairwise
from types import FunctionType
from typing import cast

from pypto_mlir.frontend.coverage import BOUNDARY, Edge
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.texts import first_line
from pypto_mlir.lowering import abi
from pypto_mlir.runtime.host.stacks import on_large_stack
from pypto_mlir.runtime.launch.arguments import Words
from pypto_mlir.runtime.launch.executable import Run, Verdict
from pypto_mlir.runtime.launch.thread_pool import Plan
from pypto_mlir.runtime.reporting.sink import CONSOLE, Report

_MAP = abi.Launch.coverage_map.word
_MOST_REMEMBERED = 256

_Arc = tuple[int, int]


def _paths(arcs: Collection[_Arc]) -> Iterator[list[int]]:
    """Sequences of lines that together take just these arcs, from entry to exit where they can."""
    successors = defaultdict[int, list[int]](list)
    for start, end in arcs:
        successors[start].append(end)

    def way(origin: int, goals: Collection[_Arc]) -> list[int]:
        """The fewest lines after `origin` that end with one of the goals, or none."""
        queue, seen = deque([[origin]]), {origin, BOUNDARY}
        while queue:
            lines = queue.popleft()
            for line in successors[lines[-1]]:
                if (lines[-1], line) in goals:
                    return [*lines[1:], line]
                if line not in seen:
                    seen.add(line)
                    queue.append([*lines, line])
        return []

    left, exits = set(arcs), {arc for arc in arcs if arc[1] == BOUNDARY}
    while left:
        path = [BOUNDARY, *steps] if (steps := way(BOUNDARY, left)) else [*min(left)]
        left.difference_update(pairwise(path))
        while path[-1] != BOUNDARY and (steps := way(path[-1], left) or way(path[-1], exits)):
            left.difference_update(pairwise([path[-1], *steps]))
            path += steps
        yield path


def _replay_of(source: Source, path: tuple[int, ...]) -> Callable[[], None]:
    """A function that runs through the lines of a path."""
    lines = [line for line in path if line != BOUNDARY]
    # A return is an arc to minus the first line, which must not be claimed for a path that is cut.
    first = first_line(source.node) if path[-1] == BOUNDARY else lines[-1]
    # Each step is a branch, since with sys.monitoring some versions record no other arcs.
    module = ast.parse("def replay(stop):" + "\n if stop: return" * len(lines))
    (function,) = cast(list[ast.FunctionDef], module.body)
    ast.increment_lineno(function, first - 1)
    for step, line in zip(function.body, lines, strict=True):
        ast.increment_lineno(step, line - step.lineno)
    (code,) = filter(inspect.iscode, compile(module, source.file, "exec").co_consts)
    # coverage.py reads the module's name and file from the globals.
    return FunctionType(code, source.function.__globals__, argdefs=(False,))


class Reporter:
    """Gives each run of a kernel a map of its edges, and reports those that it has marked."""

    def __init__(self, edges: Sequence[Edge]) -> None:
        self._edges = edges
        self._idle_maps: list[ctypes.Array[ctypes.c_char]] = []
        self._blank = bytes(len(edges))
        self._replays = lru_cache(_MOST_REMEMBERED)(self._find_replays)
        # With sys.monitoring, coverage.py keeps each code object that it has seen.
        self._replay_of = lru_cache(_MOST_REMEMBERED)(_replay_of)

    def __call__(self, run: Run, packed: Words, plan: Plan, report: Report = CONSOLE) -> Verdict:
        try:
            marks = self._idle_maps.pop()
        except IndexError:
            marks = ctypes.create_string_buffer(len(self._blank))
        packed = packed[:]  # Other threads may be repeating the same launch.
        packed[_MAP] = ctypes.addressof(marks)
        try:
            return run(packed, plan, report)
        finally:
            taken, marks.raw = marks.raw, self._blank
            self._idle_maps.append(marks)
            # Every time, since the context may be a new one, or the data erased.
            for replay in self._replays(taken):
                replay()

    def _find_replays(self, taken: bytes) -> list[Callable[[], None]]:
        arcs = defaultdict[Source, list[_Arc]](list)
        for source, start, end in compress(self._edges, taken):
            arcs[source].append((start, end))
        paths = ((source, tuple(path)) for source in arcs for path in _paths(arcs[source]))
        return on_large_stack(lambda: [self._replay_of(*path) for path in paths])
