"""What `explain` gives: the steps that made one element, and the inputs that it depends on."""

from functools import cached_property
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.runtime.debug.recorded import display
from pypto_mlir.runtime.debug.recorded.arrays import View, number_text, subscript
from pypto_mlir.runtime.debug.recorded.history import History, Part
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort
from pypto_mlir.runtime.debug.recorded.rules import Note
from pypto_mlir.runtime.debug.recorded.slicing import Slice
from pypto_mlir.runtime.debug.recorded.steps import Step, equation
from pypto_mlir.runtime.debug.recorded.unrolling import Unrolling
from pypto_mlir.runtime.debug.values import Array, from_bytes

_BUDGET = 10_000
"""The events that are followed for the text. `inputs` follows them all."""
_TELLING = (Note.ZEROED, Note.NO_LANES, Note.OUTSIDE, Note.UNWRITTEN)


def launch_holding(history: History, low: int, high: int) -> RecordedLaunch:
    """The last launch that may write between two addresses, or else the last that was given any."""
    holders = [
        (region.is_written, launch.number)
        for launch in history.launches
        for region in launch.regions
        if low < 8 * region.end and high > 8 * region.start
    ]
    if not history.launches:
        raise ValueError("no @pl.jit kernel has been launched in this recording")
    if not holders:
        raise ValueError(
            "no recorded launch was given this array; pass the kernel's own argument or a view of "
            "it, and not a copy such as .cpu(), .float() or .astype() makes"
        )
    return history.launches[max(holders)[1]]


class Explanation:
    """Where the value of one element came from. `print` it, or look at it in a notebook."""

    def __init__(self, history: History, view: View, index: tuple[int, ...]) -> None:
        flat = np.array([np.ravel_multi_index(index, view.shape) if index else 0])
        addresses, width = view.addresses(flat), view.dtype.width
        launch = launch_holding(history, addresses[0], addresses[0] + width)
        argument = launch.argument_at(int(addresses[0]))
        dtype = (
            argument.view.dtype if argument and argument.view.dtype.width == width else view.dtype
        )
        self.index = index
        self.element = argument.element_at(addresses[0]) if argument else subscript("", index)
        """The element, as one of the kernel's parameter: `y[6, 5]`."""
        left = launch.contents(addresses, width, after=True)[0]
        self.value: Any = from_bytes(left, dtype)[0]
        """What the launch left there."""
        roots = list(history.final_writes(launch, addresses, width))
        self._unrolling = Unrolling.of(history, roots)
        self.steps: list[Step] = self._unrolling.steps
        """The store first, and after each step those that made its operands."""
        self._slice, self._launch_count = Slice(history, roots), len(history.launches)
        self._writers = [each for each in history.launches if each.may_write(addresses).any()]
        """The launches that other inputs could have led to a store of it."""
        self._remarks = list[str]()
        now = view.values()[index]
        if now.tobytes() != from_bytes(left, view.dtype)[0].tobytes():
            self._remarks.append(f"The array has changed since, and now holds {number_text(now)}.")
        stores = [root for root in roots if isinstance(root, Part)]
        self.is_written = bool(stores)
        """Whether any recorded launch has written it."""
        if not stores:
            writes = argument is None or argument.is_written
            self._remarks.append(
                f"Nobody wrote this element: no store of {launch.program.name} reached it, so it "
                "holds what it held before the launch."
                if writes
                else f"Nobody wrote this element: it is an input of {launch.program.name}."
            )
        elif _differs(stores[0], width, self.value):
            self._remarks.append(
                "The replay gives it another value, so it depends on garbage in on-chip memory, on "
                "a race or on the clock."
            )

    @cached_property
    def inputs(self) -> dict[str, Array]:
        """For each array that it depends on, by parameter, a mask of the elements that it does.

        Where several launches give one name to different arrays, primes tell those apart.
        """
        masks = dict[str, Array]()
        for argument, numbers in self._slice.follow().inputs.items():
            name = argument.name
            while name in masks:
                name += "'"
            masks[name] = np.zeros(argument.view.shape, bool)
            masks[name].reshape(-1)[numbers] = True
        return masks

    @property
    def steering(self) -> list[str]:
        """The arrays that steer branches or addresses, so that any of their elements may matter."""
        names = (
            launch.names[position]
            for launch in (*self._followed.launches, *self._writers)
            for position in sorted(launch.program.steering_parameters)
        )
        return list(dict.fromkeys(names))

    @cached_property
    def _followed(self) -> Slice:
        return self._slice.follow(_BUDGET)

    @property
    def heading(self) -> str:
        return self.holding(self.value)

    def holding(self, value: Any) -> str:
        """Such as `y[6, 5] = 1.5`, and the index that was asked for if the kernel has another."""
        text, asked = equation(self.element, value), subscript("", self.index)
        return text if self.element.endswith(asked) else f"{text} (at {asked} in the given array)"

    def launch_note(self, step: Step) -> str:
        """A line for a step that is in another launch than the one before it."""
        before = self.steps[step.number - 2] if step.number > 1 else None
        if self._launch_count == 1 or (before and before.launch == step.launch):
            return ""
        return f"In launch {step.launch}, of {step.kernel}:"

    def _other_lines(self) -> list[str]:
        """The lines of the slice that have no step, and what the steps do not tell of any."""
        found, shown = self._followed, {step.position[:2] for step in self.steps}
        told = {(op, note) for step, op in self._unrolling.ops.items() for note in step.notes}
        lines = dict[tuple[str, int], dict[str, None]]()
        for op, program in reversed(found.ops.items()):
            notes = [n for n in _TELLING if (op, n) in found.notes and (op, n) not in told]
            position = position_of(op)
            if position and (notes or not (position[:2] in shown or isinstance(op, pl.ConvertOp))):
                texts = lines.setdefault(position[:2], {f"  {program.quote(position)}": None})
                texts |= {f"for another element, {note.value}": None for note in notes}
        return ["\n     ".join(texts) for texts in lines.values()]

    def closing(self) -> list[str]:
        """The lines after the steps."""
        if not self.is_written:
            return self._remarks
        found, lines = self._followed, [*self._remarks]
        if others := self._other_lines():
            lines += ["The summarised operands also come through:", *others]
        names = found.describe_inputs()
        if not found.is_complete:
            more = f"{names} and perhaps more" if names else "inputs that lie further back"
            lines.append(f"It depends on {more}; `.inputs` follows them all.")
        else:
            lines.append(f"It depends on {names or 'no input'}.")
        if self.steering:
            lines.append(
                f"Other elements of {' and '.join(self.steering)} could change it too, since "
                "those decide branches, addresses or the masks of stores."
            )
        return lines

    def __str__(self) -> str:
        steps = (
            line for step in self.steps for line in (self.launch_note(step), str(step)) if line
        )
        return "\n".join([self.heading, *steps, *self.closing()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [display.paragraph(self.heading), display.table(self.steps)]
        return display.page([*parts, display.lines(self.closing())])


def _differs(store: Part, width: int, value: Any) -> bool:
    port = store.port
    if not isinstance(port, MemoryPort) or port.width != width:
        return False
    replayed = port.values(store.at)
    if replayed is None or replayed.itemsize != value.itemsize:  # Such as HF8, stored to bytes.
        return False
    return value.tobytes() not in (each.tobytes() for each in replayed)
