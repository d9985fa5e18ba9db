"""Following one element backwards step by step, and summarising where that would be too long."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.runtime.debug.recorded.accumulators import (
    Accumulation,
    accumulation,
    place_of,
    repetition,
)
from pypto_mlir.runtime.debug.recorded.arrays import is_float, number_text
from pypto_mlir.runtime.debug.recorded.history import History, Input, Origin, Parameter, Part
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort, Port, ValuePort, port_of
from pypto_mlir.runtime.debug.recorded.rules import Note, Role, Source, sources_of
from pypto_mlir.runtime.debug.recorded.slicing import Slice
from pypto_mlir.runtime.debug.recorded.steps import Operand, Step, equation, value_at
from pypto_mlir.runtime.debug.values import Array

MAX_STEPS = 200
_MOST_UNROLLED = 32
"""The steps of the longest explanation that shows every trip of its loops."""
_MOST_SINGLES = 4
"""The most elements of one operand that each get a step."""
_SUMMARY_BUDGET = 600
"""The events that are followed to say which inputs an operand comes from."""
_Path = dict[Any, Port]
"""The way from the store to a step, by `place_of` each port."""


class Unrolling:
    """The steps from some origins, breadth first up to a limit, and numbered depth first."""

    def __init__(
        self,
        history: History,
        roots: Iterable[Origin],
        *,
        folds: bool = True,
        limit: int = MAX_STEPS,
        summarises: bool = True,
    ) -> None:
        """With `folds`, earlier trips of a loop get no steps. `summarises` names their inputs."""
        self._history, self._folds, self._limit = history, folds, limit
        self._summarises = summarises
        self._steps = dict[Any, Step]()
        self._pending = deque[tuple[Step, Port, int, _Path]]()
        self.is_cut = False
        self.ops = dict[Step, Any]()
        """The op of each step."""
        self.root = Operand("")
        self._link(self.root, list(roots), {}, None)
        while self._pending:
            self._expand(*self._pending.popleft())
        self.steps = self._numbered()

    @staticmethod
    def of(history: History, roots: list[Origin]) -> "Unrolling":
        """Every trip if they are few, and otherwise the last of each loop."""
        trial = Unrolling(history, roots, folds=False, limit=_MOST_UNROLLED, summarises=False)
        return Unrolling(history, roots, folds=trial.is_cut)

    def _numbered(self) -> list[Step]:
        ordered, pending = list[Step](), self.root.steps[::-1]
        while pending:
            if not (step := pending.pop()).number:
                step.enters_call = not ordered or ordered[-1].callers != step.callers
                ordered.append(step)
                step.number = len(ordered)
                pending += [s for operand in step.operands for s in operand.steps][::-1]
        return ordered

    def _inputs(self, origins: Iterable[Origin]) -> str:
        """The end of a remark, which says what some origins go back to."""
        if not self._summarises:
            return ""
        found = Slice(self._history, origins).follow(_SUMMARY_BUDGET)
        if not (names := found.describe_inputs()):
            return ""
        return f", out of {names}{'' if found.is_complete else ' among others'}"

    def _link(
        self, operand: Operand, origins: list[Origin], path: _Path, reader: Step | None
    ) -> None:
        """Gives an operand a step or a remark for each origin of its element."""
        remarks = list[str]()
        for origin in origins:
            if isinstance(origin, Part) and origin.steers and reader:
                self._add_chooser(operand.label, origin, path, reader)
            elif isinstance(origin, Note):
                if reader and origin not in reader.notes:
                    reader.notes.append(origin)
            elif isinstance(origin, Input | Parameter):
                remarks.append("an input" if isinstance(origin, Input) else "an argument")
            elif self._folds and (later := path.get(place_of(origin.port))):
                unit = repetition(later, origin.port)
                remarks.append(f"made by earlier {unit}s{self._inputs([origin])}")
            else:
                for element in origin.at[:_MOST_SINGLES].tolist():
                    if step := self._step(origin.port, element, path):
                        operand.steps.append(step)
                    else:
                        remarks.append("not followed here")
        operand.remark = ", ".join(dict.fromkeys(filter(None, [operand.remark, *remarks])))

    def _add_chooser(self, label: str, part: Part, path: _Path, reader: Step) -> None:
        """Adds a condition under which a variable has got its value, as an operand of its own."""
        value = value_at(part.port, element := int(part.at[0]))
        operand = Operand(part.port.label(element), value, f"which steers {label or 'a variable'}")
        self._link(operand, [part._replace(steers=False)], path, reader)
        if str(operand) not in map(str, reader.operands) or operand.steps:
            reader.operands.append(operand)

    def _step(self, port: Port, element: int, path: _Path) -> Step | None:
        if (key := (port.event.order, port.key, element)) not in self._steps:
            if len(self._steps) >= self._limit:
                self.is_cut = True
                return None
            step = self._steps[key] = Step.of(port, element)
            self.ops[step] = port.event.op
            self._pending.append((step, port, element, path))
        return self._steps[key]

    def _expand(self, step: Step, port: Port, element: int, path: _Path) -> None:
        is_new = place_of(port) not in path
        path = path | {place_of(port): port}
        loop = accumulation(self._history, port, element) if self._folds and is_new else None
        for item in sources_of(port, np.array([element])):
            if isinstance(item, Note):
                step.notes += [] if item in step.notes else [item]
            elif item.role is Role.COMBINED or len(item.at) > _MOST_SINGLES:
                self._add_many(
                    step, item._replace(chief=None) if loop and loop.chief else item, path
                )
            else:
                for k in range(len(item.at)):
                    self._add_one(step, item._replace(at=item.at[k : k + 1]), path, loop)
        step.operands.sort(key=lambda operand: operand.remark.startswith("which steers"))

    def _resolved(self, source: Source) -> tuple[Source, list[Origin]]:
        """One element and its origins, but for the conversions that the frontend adds."""
        match origins := list(self._history.origins(source)):
            case [Part() as part] if operand := _unconverted(part):
                return self._resolved(operand._replace(role=source.role))
        return source, origins

    def _add_one(self, step: Step, source: Source, path: _Path, loop: Accumulation | None) -> None:
        is_carried = loop is not None and source.port.key == loop.operand
        source, origins = self._resolved(source)
        (element,) = source.at.tolist()
        operand = Operand(source.port.label(element), value_at(source.port, element))
        if source.role is Role.STEERS:
            if not origins:
                return
            operand.remark = "which steers it"
        if loop and is_carried:
            self._fold(operand, origins, loop, path)
        elif loop and loop.chief and source.role is not Role.BLOCKS:
            operand.remark = (operand.remark + self._inputs(origins)).removeprefix(", ")
        else:
            self._link(operand, origins, path, step)
        if isinstance(source.port, ValuePort) and source.port.is_constant:
            operand.remark = "a constant"
        if str(operand) not in map(str, step.operands) or operand.steps:
            step.operands.append(operand)

    def _fold(
        self, operand: Operand, origins: list[Origin], loop: Accumulation, path: _Path
    ) -> None:
        """Sums up the earlier trips, with steps for the most telling one and for the start."""
        count = "" if loop.start is None else f"{loop.trips - 1} "
        operand.remark = f"made by {count}earlier {loop.unit}{'s' * (loop.trips > 2)}"
        operand.remark += self._inputs(origins)
        shown = list[str]()
        for title, parts in (
            ("the one that matters most", [loop.chief]),
            ("its start", loop.start),
        ):
            for part in parts or ():
                if isinstance(part, Part) and (
                    step := self._step(part.port, int(part.at[0]), path)
                ):
                    operand.steps.append(step)
                    shown.append(title)
        operand.remark += f"; see {' and '.join(dict.fromkeys(shown))}" if shown else ""

    def _add_zeroed(self, operand: Operand, origins: list[Origin], path: _Path) -> None:
        """Shows one of the lanes that a mask has zeroed just before they are combined."""
        for part in origins:
            if isinstance(part, Part) and _is_zeroed(part.port, part.at):
                lanes = [k for k in part.at.tolist() if _is_zeroed(part.port, np.array([k]))]
                if lanes and (step := self._step(part.port, lanes[0], path)):
                    operand.remark += f"; a mask zeroed {len(lanes)} of them"
                    operand.steps += [] if step in operand.steps else [step]
                    return

    def _add_many(self, step: Step, source: Source, path: _Path) -> None:
        port, origins = source.port, list(self._history.origins(source))
        if source.role is Role.STEERS and not origins:
            return
        notes = (origin for origin in origins if isinstance(origin, Note))
        step.notes[:] = dict.fromkeys([*step.notes, *notes])
        operand = Operand(_several(port, len(source.at)), None, _range_of(source))
        operand.remark += self._inputs(origins)
        operand.remark = operand.remark.removeprefix(", ")
        step.operands.append(operand)
        is_blocked = source.role is Role.BLOCKS
        if chief := source.chief or (is_blocked and (int(source.at[0]), "the first")):
            element, title = chief
            operand.remark += (
                f"; {title} is {equation(port.label(element), value_at(port, element))}"
            )
            one = source._replace(at=np.array([element]))
            self._link(operand, self._resolved(one)[1], path, step)
        if source.role is Role.COMBINED and isinstance(port, ValuePort):
            self._add_zeroed(operand, origins, path)


def _is_zeroed(port: Port, at: Array) -> bool:
    return any(item is Note.ZEROED for item in sources_of(port, at))


def _unconverted(part: Part) -> Source | None:
    """The operand of an unnamed conversion that leaves an integer as it is."""
    op = part.port.event.op
    if not isinstance(op, pl.ConvertOp) or op.result.name_hint:
        return None
    source = Source(port_of(part.port.event, op.source), part.at)
    old, new = source.port.values(part.at), part.port.values(part.at)
    is_integer = old is not None and new is not None and not (is_float(old) or is_float(new))
    return source if is_integer and np.array_equal(old, new) else None  # pyright: ignore


def _several(port: Port, count: int) -> str:
    assert isinstance(port, ValuePort | MemoryPort)
    unit = "element" if isinstance(port, MemoryPort) else "lane"
    return f"{count:,} {unit}{'s' * (count > 1)}" + (f" of {port.name}" if port.name else "")


def _range_of(source: Source) -> str:
    if (values := source.port.values(source.at)) is None or values.dtype == bool:
        return ""
    is_nan = (
        np.isnan(values.astype(np.float32)) if is_float(values) else np.zeros(len(values), bool)
    )
    real, parts = values[~is_nan], list[str]()
    if len(real):
        low, high = number_text(real.min()), number_text(real.max())
        parts.append(f"all {low}" if low == high and not is_nan.any() else f"{low} to {high}")
    return " and ".join(parts + ([f"{is_nan.sum():,} NaN"] if is_nan.any() else []))
