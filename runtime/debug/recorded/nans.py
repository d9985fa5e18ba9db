"""What `first_nan` gives: the op that first made a NaN or an infinity which reached an output.

The search goes backwards from the outputs, through the values that are not finite. So it never
meets garbage that was computed and then dropped.
"""

import math
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import Position
from pypto_mlir.lowering.abi.trace import Entry
from pypto_mlir.runtime.debug.recorded.arrays import Argument, is_float, number_text
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.history import History, Input, Origin, Parameter, Part
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.recorded.ports import Port, port_of
from pypto_mlir.runtime.debug.recorded.program import Site
from pypto_mlir.runtime.debug.recorded.rules import Note, Role, Source, sources_of
from pypto_mlir.runtime.debug.recorded.rules.base import read_of, values_of
from pypto_mlir.runtime.debug.recorded.slicing import Frontier, Slice, elements_of
from pypto_mlir.runtime.debug.recorded.steps import Step, equation, place
from pypto_mlir.runtime.debug.recorded.trace import Chunk, Trace
from pypto_mlir.runtime.debug.recorded.unrolling import Unrolling
from pypto_mlir.runtime.debug.values import Array, from_bits, from_bytes

_BUDGET = 10_000
"""The events to follow once something is found, in case later outputs lead to an earlier op."""
_CONVERSION_BUDGET = 50_000
_MOST_SHOWN = 8
_MOST_SEEDS = 1 << 16
_MOST_SPLITS = 2000
_REINTERPRETS = (vf.BitCastOp, simt.BitcastOp, vf.AddressingOp, pl.SortingOp)
"""The ops that make floats of the bits of integers, and not of their values."""


class Cause(IntEnum):
    """How an op comes by a value that is not finite. The first is the most telling."""

    FINITE_OPERANDS = 0
    INFINITIES = 1
    """It has made a NaN of them."""
    INPUT = 2
    CONSTANT = 3


class _Found(NamedTuple):
    cause: Cause
    order: tuple[int, int]
    port: Port
    element: int
    given: str = ""
    """For an input or a constant, which."""


def _doubles(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64)


def _is_special(values: Array) -> Array:
    return ~np.isfinite(_doubles(values)) if is_float(values) else np.zeros(len(values), bool)


def _suspects(out: Port, at: Array, *, only_nans: bool = False) -> list[Source]:
    """The elements of the operands that are not finite, or may hold the bits of one that is not."""
    results, found = out.values(at), list[Source]()
    is_raw = isinstance(out.event.op, _REINTERPRETS) or results is None or not is_float(results)
    for source in sources_of(out, at):
        if isinstance(source, Source) and source.role in (Role.DATA, Role.COMBINED):
            if (values := source.port.values(source.at)) is not None and is_float(values):
                chosen = np.isnan(_doubles(values)) if only_nans else _is_special(values)
                found += [source._replace(at=source.at[chosen])] if chosen.any() else []
            elif values is None or (is_raw and values.dtype != bool):
                found.append(source)
    return found


class _Search:
    def __init__(self, history: History) -> None:
        self._history, self.followed = history, 0
        self.earliest = dict[Cause, _Found]()
        self._mixed = list[Part]()
        """Parts that may have made some such values, while they handed others on."""

    def _note(self, cause: Cause, port: Port, element: Any, given: str = "") -> None:
        found = _Found(cause, port.event.order, port, int(element), given)
        if cause not in self.earliest or found.order < self.earliest[cause].order:
            self.earliest[cause] = found

    @property
    def best(self) -> _Found | None:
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
                at = at[_is_special(values_of(port, at))]
            if len(at):
                suspects = _suspects(port, at)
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
        if max(len(source.at) for source in suspects) < len(at):
            self._mixed.append(part)
        values: Any = port.values(at)
        if len(nans := at[np.isnan(_doubles(values))]) and not _suspects(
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
                    held = _contents(origin.launch, argument, after=False)[numbers]
                    if (is_special := _is_special(held)).any():
                        k = np.argmax(is_special)
                        given = equation(argument.element(numbers[k]), held[k])
                        self._note(Cause.INPUT, reader, at[0], f"the input {given}")
        if not origins and values is not None and is_float(values):
            self._note(Cause.CONSTANT, reader, at[0], f"the constant {number_text(values[0])}")

    def split_mixed(self) -> None:
        """Looks lane by lane at the ops that might have made such a value before the best."""
        lanes = (
            (part.port, element)
            for part in sorted(self._mixed, key=lambda part: part.port.event.order)
            for element in part.at[:256]
        )
        for (port, element), _ in zip(lanes, range(_MOST_SPLITS), strict=False):
            if self.best and self.best[:2] <= (Cause.FINITE_OPERANDS, port.event.order):
                return
            self._judge(Part(port, at := np.array([element])), _suspects(port, at))


def _contents(launch: RecordedLaunch, argument: Argument, *, after: bool) -> Array:
    view = argument.view
    region = next(region for region in launch.regions if region.holds(np.array(view.address)))
    data = (region.after if after else region.before)[view.address // 8 - region.start :]
    return from_bytes(data[: (argument.end - view.address) // 8], view.dtype)


def _by_store(
    history: History, launch: RecordedLaunch, wanted: dict[Argument, Array], first_chunk: int = 0
) -> Iterator[tuple[Argument, Array, list[Origin]]]:
    """Some elements of the outputs and their stores, in batches from those stored first."""
    intervals = zip(*(column.tolist() for column in history.trace(launch).written), strict=True)
    for chunk, low, high in intervals:
        for argument, is_wanted in wanted.items() if chunk >= first_chunk else ():
            address, width = argument.view.address, argument.view.dtype.width
            first, end = max(low - address, 0) // width, max(high - address + width - 1, 0) // width
            for start in range(first, min(end, len(is_wanted)), _MOST_SEEDS):
                piece = is_wanted[start : min(start + _MOST_SEEDS, end)]
                if len(numbers := np.flatnonzero(piece) + start):
                    piece[:] = False
                    origins = history.final_writes(launch, address + numbers * width, width)
                    yield argument, numbers, [o for o in origins if isinstance(o, Part)]


def _special_outputs(launch: RecordedLaunch) -> dict[Argument, Array]:
    found = dict[Argument, Array]()
    for argument in launch.arguments.values():
        if argument.is_written and argument.view.dtype.is_float():
            with np.errstate(invalid="ignore"):
                is_special = ~np.isfinite(_contents(launch, argument, after=True))
            found |= {argument: is_special} if is_special.any() else {}
    return found


def _hides_nans(op: Any) -> SSAValue | None:
    """The floats that an op converts to integers, if it does."""
    if isinstance(op, vf.ConvertingOp | simt.CastOp | pl.ConvertOp | pl.RoundingOp):
        source, result = op.operands[0], op.results[0]
    elif isinstance(op, pl.CastOp | pl.QuantOp):
        source, result = op.src, op.out
    else:
        return None
    source_dtype, dtype = (
        getattr(v.type, "dtype", None) or scalar_dtype(v.type) for v in (source, result)
    )
    return source if source_dtype and dtype and source_dtype.is_float() and dtype.is_int() else None


def _converted(event: Event) -> Port | None:
    if (source := _hides_nans(event.op)) is None:
        return None
    return read_of(event, source) if isinstance(event.op, pl.PipedOp) else port_of(event, source)


def _first_chunk_that_hides(trace: Trace) -> int | None:
    """The first chunk in which such a value is converted to an integer."""
    sites, found = [site for site in trace.sites if _hides_nans(site.op)], list[int]()

    def has_special(chunk: Chunk, site: Site) -> bool:
        rows = np.flatnonzero(chunk.table[:, Entry.site.word] == site.number)
        source: Any = _hides_nans(site.op)
        if (slot := site.slots.get(source)) is None:
            ports: Any = (_converted(trace.event(chunk, row)) for row in rows.tolist())
            return any(_is_special(values_of(port)).any() for port in ports)
        starts = chunk.table[rows, Entry.end.word] - site.size
        data = chunk.payload[starts[:, None] + np.arange(slot.start, slot.stop)].reshape(-1)
        if dtype := scalar_dtype(source.type):
            return bool(_is_special(from_bits(data.view(np.uint64), dtype)).any())
        return bool(_is_special(from_bytes(data, source.type.dtype)).any())

    def visit(number: int, chunk: Chunk) -> None:
        if not found and any(has_special(chunk, site) for site in sites):
            found.append(number)

    if sites:
        trace.replay(visit, lambda _: not found)
    return next(iter(found), None)


class FirstNaN:
    """Where the first NaN or infinity came from. It is false if none has reached an output."""

    def __init__(self, history: History) -> None:
        self._search, self._history = _Search(history), history
        self.output = ""
        """An element of an output that such a value has reached, with what it holds."""
        self.count = 0
        """The elements of the outputs that are NaN or infinite."""
        for launch in history.launches:
            if self._search.best is None or self._search.best.cause is not Cause.FINITE_OPERANDS:
                self._search_outputs(launch)
        for launch in history.launches:
            if self._search.best is None:
                self._search_conversions(launch)
        self._search.split_mixed()
        best = self._search.best
        self.cause = best.cause if best else None
        givens = (found.given for _, found in sorted(self._search.earliest.items()))
        self._given = next(filter(None, givens), "one from on-chip memory that nobody wrote")
        self.steps: list[Step] = []
        """The op itself, and then the steps that made its operands."""
        if best:
            roots: list[Origin] = [Part(best.port, np.array([best.element]))]
            self.steps = Unrolling(history, roots, limit=_MOST_SHOWN).steps
        self._launch_count = len(history.launches)
        del self._search, self._history

    def _reached(self, launch: RecordedLaunch, argument: Argument, number: int) -> None:
        held = _contents(launch, argument, after=True)[number]
        self.output = self.output or equation(argument.element(number), held)

    def _search_outputs(self, launch: RecordedLaunch) -> None:
        search, wanted = self._search, _special_outputs(launch)
        count, start = sum(int(mask.sum()) for mask in wanted.values()), search.followed
        for argument, _, stores in _by_store(self._history, launch, wanted) if wanted else ():
            if stores:
                self.count = self.count or count
                first: Any = stores[-1]
                (number, *_) = argument.numbers(first.port.addresses(first.at))
                self._reached(launch, argument, number)
                search.follow(stores)
            if search.best and search.followed - start > _BUDGET:
                return

    def _search_conversions(self, launch: RecordedLaunch) -> None:
        """Looks for such a value that has become an integer, which then has reached an output."""
        if not any(map(_hides_nans, ops_in(launch.program.kernel.get_toplevel_object()))):
            return
        if (chunk := _first_chunk_that_hides(self._history.trace(launch))) is None:
            return
        outputs = (argument for argument in launch.arguments.values() if argument.is_written)
        wanted, followed = {a: np.ones(math.prod(a.view.shape), bool) for a in outputs}, 0
        for argument, _, stores in _by_store(self._history, launch, wanted, chunk):
            for part in Slice(self._history, stores).parts():
                followed += 1
                if converted := _converted(part.port.event):
                    for source in _suspects(part.port, part.at):
                        if source.port.key == converted.key:
                            self._search.follow(self._history.origins(source))
                            self.output = f"{argument.name} as an integer"
            if self._search.best or followed > _CONVERSION_BUDGET:
                return

    def __bool__(self) -> bool:
        return bool(self.steps or self.output)

    @property
    def step(self) -> Step | None:
        """The run of the op, with its `position`, `core`, `lane`, `iteration` and `operands`."""
        return self.steps[0] if self.steps else None

    @property
    def position(self) -> Position | None:
        return self.step and self.step.position

    @property
    def heading(self) -> str:
        if (step := self.step) is None:
            if not self._launch_count:
                return "No NaN: no @pl.jit kernel has been launched in this recording."
            if not self.output:
                return "No NaN or infinity has reached an output."
            return (
                f"{self.output}, but no op made that of finite operands: it comes from on-chip "
                "memory that nobody wrote, or from bits of another type. `explain` follows it."
            )
        value = "NaN" if step.value is None or step.value != step.value else "an infinity"
        at = f"{place(step.position)}: {step.op}"
        where = step.where + (f"; lane {step.lane}" if step.lane is not None else "")
        where += "" if self._launch_count == 1 else f"; launch {step.launch}, of {step.kernel}"
        if self.cause is Cause.FINITE_OPERANDS:
            return f"{at} first made {value} from finite operands, on {where}"
        if self.cause is Cause.INFINITIES:
            return f"{at} first made NaN, on {where}. It took an infinity: {self._given}"
        return f"No op made it from finite operands. It is {self._given}, taken at {at}, on {where}"

    def closing(self) -> list[str]:
        if not self.steps:
            return []
        others = f", one of {self.count:,} elements that are not finite" if self.count > 1 else ""
        return [f"The first output that such a value reaches is {self.output}{others}."]

    def __str__(self) -> str:
        return "\n".join([self.heading, *map(str, self.steps), *self.closing()])

    __repr__ = __str__
