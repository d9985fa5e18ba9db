"""The search for the op that made a value which is not finite.

It goes backwards from the outputs, through such values alone. So it never meets garbage that was
computed and then dropped.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.runtime.debug.recorded.arrays import is_float, number_text
from pypto_mlir.runtime.debug.recorded.history import History, Input, Origin, Parameter, Part
from pypto_mlir.runtime.debug.recorded.ports import Port
from pypto_mlir.runtime.debug.recorded.rules import Note, Role, Source, sources_of
from pypto_mlir.runtime.debug.recorded.rules.base import values_of
from pypto_mlir.runtime.debug.recorded.slicing import Frontier, elements_of
from pypto_mlir.runtime.debug.recorded.steps import equation
from pypto_mlir.runtime.debug.values import Array, as_doubles, from_bytes

_MOST_SPLITS, _MOST_SPLITS_OF_A_PART = 1000, 128
_REINTERPRETS = (vf.BitCastOp, simt.BitcastOp, vf.AddressingOp, pl.SortingOp)
"""The ops that make floats of the bits of integers, and not of their values."""


class Cause(IntEnum):
    """How an op comes by a value that is not finite. The first is the most telling."""

    FINITE_OPERANDS = 0
    INFINITIES = 1
    """It has made a NaN of them."""
    INPUT = 2
    CONSTANT = 3


class Found(NamedTuple):
    cause: Cause
    order: tuple[int, int]
    port: Port
    element: int
    given: str = ""
    """For an input or a constant, which."""


def is_special(values: Array) -> Array:
    return ~np.isfinite(as_doubles(values)) if is_float(values) else np.zeros(len(values), bool)


def suspects_of(out: Port, at: Array, *, only_nans: bool = False) -> list[Source]:
    """The elements of the operands that are not finite, or may hold the bits of one that is not."""
    results, found = out.values(at), list[Source]()
    is_raw = isinstance(out.event.op, _REINTERPRETS) or results is None or not is_float(results)
    for source in sources_of(out, at):
        if isinstance(source, Source) and source.role in (Role.DATA, Role.COMBINED):
            if (values := source.port.values(source.at)) is not None and is_float(values):
                chosen = np.isnan(as_doubles(values)) if only_nans else is_special(values)
                found += [source._replace(at=source.at[chosen])] if chosen.any() else []
            elif values is None or (is_raw and values.dtype != bool):
                found.append(source)
    return found


def _may_be_mixed(at: Array, suspects: list[Source]) -> bool:
    """Whether the suspects may account for only some of the elements."""
    is_one_each = (s.role is Role.DATA and len(s.at) >= len(at) for s in suspects)
    return len(at) > 1 and not any(is_one_each)


class Search:
    def __init__(self, history: History) -> None:
        self._history, self.followed = history, 0
        self.earliest = dict[Cause, Found]()
        self._mixed = list[Part]()
        """Parts that may have made some such values, while they handed others on."""

    def _note(self, cause: Cause, port: Port, element: Any, given: str = "") -> None:
        found = Found(cause, port.event.order, port, int(element), given)
        if cause not in self.earliest or found.order < self.earliest[cause].order:
            self.earliest[cause] = found

    @property
    def best(self) -> Found | None:
        return self.earliest[min(self.earliest)] if self.earliest else None

    def follow(self, roots: Iterable[Origin]) -> None:
        frontier = Frontier()
        for root in roots:
            if isinstance(root, Part):
                frontier.add(root)
        while frontier:
            self.followed += 1
            port, at, _ = frontier.pop()
            values = port.values(at)
            if is_known := values is not None and is_float(values):
                at = at[is_special(values_of(port, at))]
            if len(at):
                suspects = suspects_of(port, at)
                if is_known:
                    self._judge(Part(port, at), suspects)
                for source in suspects:
                    self._go_to(source, frontier, port, at)

    def _judge(self, part: Part, suspects: list[Source]) -> None:
        port, at, _ = part
        if not suspects:
            if not self._only_copies(port, at):
                self._note(Cause.FINITE_OPERANDS, port, at[0])
            return
        if _may_be_mixed(at, suspects):
            self._mixed.append(part)
        values: Any = port.values(at)
        if len(nans := at[np.isnan(as_doubles(values))]) and not suspects_of(
            port, nans, only_nans=True
        ):
            self._note(Cause.INFINITIES, port, nans[0])

    def _only_copies(self, port: Port, at: Array) -> bool:
        """Notes a constant of the op's own: padding, or what a reduction of nothing gives."""
        notes = {item for item in sources_of(port, at[:1]) if isinstance(item, Note)}
        if is_constant := not notes.isdisjoint((Note.PADDING, Note.NO_LANES)):
            self._note(Cause.CONSTANT, port, at[0], "a constant of the op")
        return is_constant

    def _go_to(self, source: Source, frontier: Frontier, reader: Port, at: Array) -> None:
        origins, values = list(self._history.origins(source)), source.port.values(source.at[:1])
        for origin in origins:
            if isinstance(origin, Part) and not origin.steers:
                frontier.add(origin)
            elif isinstance(origin, Parameter):
                self._note(Cause.INPUT, reader, at[0], f"the argument {origin.name}")
            elif isinstance(origin, Input):
                for argument, numbers in elements_of(origin):
                    dtype = argument.view.dtype
                    addresses = argument.view.address + numbers * dtype.width
                    if argument.view.fractal:
                        addresses = argument.view.addresses(numbers)
                    data = origin.launch.contents(addresses, dtype.width, after=False)
                    if is_special(held := from_bytes(data.reshape(-1), dtype)).any():
                        k = np.argmax(is_special(held))
                        given = equation(argument.element(numbers[k]), held[k])
                        self._note(Cause.INPUT, reader, at[0], f"the input {given}")
        if not origins and values is not None and is_float(values):
            self._note(Cause.CONSTANT, reader, at[0], f"the constant {number_text(values[0])}")

    def split_mixed(self) -> None:
        """Bisects the parts that might have made such a value before the best."""
        budget = _MOST_SPLITS
        for part in sorted(self._mixed, key=lambda part: part.port.event.order):
            self._mixed, port = [part], part.port
            for _ in range(min(budget, _MOST_SPLITS_OF_A_PART)):
                if self.best and self.best[:2] <= (Cause.FINITE_OPERANDS, port.event.order):
                    return
                if not self._mixed:
                    break
                budget -= 1
                for at in np.array_split(self._mixed.pop().at, 2):
                    self._judge(Part(port, at), suspects_of(port, at))
