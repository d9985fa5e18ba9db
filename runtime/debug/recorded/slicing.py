"""The backward dynamic slice: all events and inputs that some elements depend on."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pypto_mlir.runtime.debug.recorded.arrays import Argument, describe_elements, distinct
from pypto_mlir.runtime.debug.recorded.history import History, Input, Origin, Parameter, Part
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.recorded.program import Program
from pypto_mlir.runtime.debug.recorded.rules import Note, sources_of
from pypto_mlir.runtime.debug.values import Array

_ELEMENTS_PER_PART, _EVENTS_PER_PART = 2048, 8192


class Frontier:
    """Parts that wait to be followed. The latest comes first, so each port comes only once."""

    def __init__(self) -> None:
        self._heap, self._count = list[tuple[int, int, int, Any]](), 0
        self._parts: dict[Any, list[Part]] = {}

    def __bool__(self) -> bool:
        return bool(self._heap)

    def add(self, part: Part) -> None:
        launch, time = part.port.event.order
        if (key := (launch, time, part.port.key)) not in self._parts:
            self._parts[key], self._count = [], self._count + 1
            heapq.heappush(self._heap, (-launch, -time, self._count, key))
        # An event may have been made anew, and only one copy of it need be kept.
        same = self._parts[key]
        same.append(part._replace(port=same[0].port) if same else part)

    def pop(self) -> Part:
        first, *others = self._parts.pop(heapq.heappop(self._heap)[-1])
        if not others:
            return first
        return first._replace(at=distinct(np.concatenate([part.at for part in (first, *others)])))


class Slice:
    """A slice, which is followed only as far as it is asked to be."""

    def __init__(self, history: History, roots: Iterable[Origin]) -> None:
        self._history, self._frontier = history, Frontier()
        self._inputs = defaultdict[Argument, list[Array]](list)
        self.parameters = dict[str, None]()
        self.launches = dict[RecordedLaunch, None]()
        self.ops = dict[Any, Program]()
        """Those that have events in it, the latest first."""
        self.notes = set[tuple[Any, Note]]()
        for origin in roots:
            self._add(origin, None)

    def _add(self, origin: Origin, reader: Any) -> None:
        if isinstance(origin, Part):
            self._frontier.add(origin)
        elif isinstance(origin, Parameter):
            self.parameters[origin.name] = None
        elif isinstance(origin, Note):
            self.notes.add((reader, origin))
        else:
            for argument, numbers in elements_of(origin):
                self._inputs[argument].append(numbers)

    @property
    def is_complete(self) -> bool:
        return not self._frontier

    def parts(self) -> Iterator[Part]:
        """Follows one part after another, the latest first."""
        while self._frontier:
            part = self._frontier.pop()
            try:
                self._expand(part)
            except BaseException:  # After Ctrl-C the slice can still be completed.
                self._frontier.add(part)
                raise
            yield part

    def _expand(self, part: Part) -> None:
        event = part.port.event
        self.ops[event.op] = event.trace.launch.program
        self.launches[event.trace.launch] = None
        for item in sources_of(part.port, part.at):
            for origin in [item] if isinstance(item, Note) else self._history.origins(item):
                self._add(origin, event.op)

    def follow(self, budget: float = math.inf) -> "Slice":
        """Follows about that many more parts. A replay or a large part counts as several."""
        start, work = self._history.replayed, 0.0
        for part in self.parts():
            work += 1 + len(part.at) / _ELEMENTS_PER_PART
            if work + (self._history.replayed - start) / _EVENTS_PER_PART >= budget:
                break
        return self

    @property
    def inputs(self) -> dict[Argument, Array]:
        """The sorted numbers of the elements of each argument, as far as it has been followed."""
        for pieces in self._inputs.values():
            pieces[:] = [distinct(np.concatenate(pieces))]
        ordered = sorted(self._inputs.items(), key=lambda item: item[0].name)
        return {argument: pieces[0] for argument, pieces in ordered}

    def describe_inputs(self) -> str:
        """Such as `x[6, 0:64] and scale`. It is empty if there are none."""
        found = [describe_elements(a.name, a.view.shape, n) for a, n in self.inputs.items()]
        found += self.parameters
        return " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]]))


def elements_of(given: Input) -> Iterator[tuple[Argument, Array]]:
    """The elements of the launch's arguments that an input is, by their numbers."""
    arguments = sorted(given.launch.arguments.values(), key=lambda a: a.name != given.name)
    addresses = given.addresses
    for argument in arguments:
        inside = (addresses >= argument.view.address) & (addresses < argument.end)
        if inside.any():
            pieces = np.arange(0, given.width, argument.view.dtype.width)
            yield argument, argument.numbers((addresses[inside, None] + pieces).reshape(-1))
            addresses = addresses[~inside]
