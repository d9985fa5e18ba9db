"""What `first_nan` gives: the op that first made a NaN or an infinity which reached an output."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import Position
from pypto_mlir.runtime.debug.recorded import display
from pypto_mlir.runtime.debug.recorded.arrays import Argument
from pypto_mlir.runtime.debug.recorded.history import History, Origin, Part
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.recorded.nan_casts import (
    converted_floats,
    converted_port,
    first_lossy_chunk,
)
from pypto_mlir.runtime.debug.recorded.nan_search import Cause, Search, suspects_of
from pypto_mlir.runtime.debug.recorded.program import place
from pypto_mlir.runtime.debug.recorded.slicing import Slice
from pypto_mlir.runtime.debug.recorded.steps import Step, equation
from pypto_mlir.runtime.debug.recorded.unrolling import Unrolling
from pypto_mlir.runtime.debug.values import Array, from_bytes

_BUDGET = 10_000
"""The events to follow once something is found, in case later outputs lead to an earlier op."""
_CONVERSION_BUDGET = 50_000
_MOST_SHOWN = 8
_MOST_SEEDS = 1 << 16


def _contents(launch: RecordedLaunch, argument: Argument) -> Array:
    """What a launch has left in an argument, in the order of the addresses."""
    view = argument.view
    region = next(region for region in launch.regions if region.holds(np.array(view.address)))
    data = region.after[view.address // 8 - region.start :]
    return from_bytes(data[: (argument.end - view.address) // 8], view.dtype)


def _by_store(
    history: History, launch: RecordedLaunch, wanted: dict[Argument, Array], first_chunk: int = 0
) -> Iterator[tuple[Argument, list[Origin]]]:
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
                    yield argument, [o for o in origins if isinstance(o, Part)]


def _special_outputs(launch: RecordedLaunch, *, in_workspaces: bool) -> dict[Argument, Array]:
    found = dict[Argument, Array]()
    for position, argument in launch.arguments.items():
        if argument.is_written and argument.view.dtype.is_float():
            with np.errstate(invalid="ignore"):
                is_special = ~np.isfinite(_contents(launch, argument))
            if is_special.any() and (position in launch.program.workspaces) == in_workspaces:
                found[argument] = is_special
    return found


class FirstNaN:
    """Where the first NaN or infinity came from. It is false if none has reached an output."""

    def __init__(self, history: History) -> None:
        self._search, self._history = Search(history), history
        self.output = ""
        """An element of an output that such a value has reached, with what it holds."""
        self._is_cut = False
        self.count = 0
        """The elements of the outputs that are NaN or infinite."""
        # A workspace may hold garbage. It may be an output too, so it counts if nothing else does.
        for in_workspaces in (False, True):
            for launch in history.launches:
                if Cause.FINITE_OPERANDS not in self._search.earliest:
                    wanted = _special_outputs(launch, in_workspaces=in_workspaces)
                    self._search_outputs(launch, wanted)
            if self.output:
                break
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

    def _reached(self, launch: RecordedLaunch, argument: Argument, address: int) -> None:
        if not self.output:
            number = (address - argument.view.address) // argument.view.dtype.width
            held = _contents(launch, argument)[number]
            self.output = equation(argument.element_at(address), held)

    def _search_outputs(self, launch: RecordedLaunch, wanted: dict[Argument, Array]) -> None:
        search = self._search
        count, start = sum(int(mask.sum()) for mask in wanted.values()), search.followed
        for argument, stores in _by_store(self._history, launch, wanted) if wanted else ():
            if stores:
                self.count = self.count or count
                first: Any = stores[-1]
                self._reached(launch, argument, int(first.port.addresses(first.at)[0]))
                search.follow(stores)
            if search.best and search.followed - start > _BUDGET:
                self._is_cut |= any(mask.any() for mask in wanted.values())
                return

    def _search_conversions(self, launch: RecordedLaunch) -> None:
        """Looks for such a value that has become an integer, which then has reached an output."""
        if not any(map(converted_floats, ops_in(launch.program.kernel.get_toplevel_object()))):
            return
        if (chunk := first_lossy_chunk(self._history.trace(launch))) is None:
            return
        outputs = (argument for argument in launch.arguments.values() if argument.is_written)
        wanted, followed = {a: np.ones(len(_contents(launch, a)), bool) for a in outputs}, 0
        for argument, stores in _by_store(self._history, launch, wanted, chunk):
            for part in Slice(self._history, stores).parts():
                followed += 1
                if converted := converted_port(part.port.event):
                    for source in suspects_of(part.port, part.at):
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
        element = f"lane {step.lane}" if step.lane is not None else step.label
        where = "; ".join(filter(None, [step.where, element]))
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
        lines = [f"The first output that such a value reaches is {self.output}{others}."]
        cut = "Those that were stored later have not been followed, and may have other causes."
        return [*lines, cut] if self._is_cut else lines

    def __str__(self) -> str:
        return "\n".join([self.heading, *map(str, self.steps), *self.closing()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [display.paragraph(self.heading), display.table(self.steps)]
        return display.page([*parts, display.lines(self.closing())])
