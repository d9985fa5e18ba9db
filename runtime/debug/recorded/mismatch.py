"""What `mismatch` gives: the wrong elements, what they share, and one beside a right one."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.runtime.debug.recorded import display, patterns
from pypto_mlir.runtime.debug.recorded.arrays import View, number_text
from pypto_mlir.runtime.debug.recorded.explanation import Explanation, launch_holding
from pypto_mlir.runtime.debug.recorded.history import History
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch
from pypto_mlir.runtime.debug.recorded.patterns import Pattern
from pypto_mlir.runtime.debug.recorded.steps import Step, equation
from pypto_mlir.runtime.debug.recorded.stores import last_stores
from pypto_mlir.runtime.debug.recorded.unrolling import Unrolling
from pypto_mlir.runtime.debug.values import Array, as_doubles

_TOLERANCES = {
    DataType.FP16: (1e-3, 1e-5),
    DataType.BF16: (1.6e-2, 1e-5),
    DataType.FP32: (1.3e-6, 1e-5),
    DataType.FP64: (1e-7, 1e-7),
}
"""The `rtol` and `atol` of `torch.testing.assert_close`. Other dtypes must be equal."""
_PIECE = 1 << 17
SAMPLE = 2048
"""The wrong elements whose stores are looked at, and as many right ones."""
_PATHS, _PATHS_IF_LARGE = 12, 3
"""Those that are followed further back. In a large launch each takes a replay."""
_PATH_STEPS = 60


def _tolerance(name: str, given: Any, default: float) -> float:
    if given is not None and not (isinstance(given, Real | np.floating) and given >= 0):  # pyright: ignore
        raise ValueError(f"{name} must be a number that is not negative, not {given!r}")
    return default if given is None else float(given)


def _expected_values(expected: Any, shape: tuple[int, ...]) -> Array:
    is_plain = isinstance(expected, list | tuple | Real | np.generic | np.ndarray)
    values = np.asarray(expected) if is_plain else View.of(expected, "`expected`").values()
    if values.dtype.kind in "OSUc":
        raise TypeError(f"`expected` must hold real numbers, not {values.dtype}")
    if values.ndim and values.shape != shape:
        raise ValueError(f"the array has the shape {shape}, but `expected` has {values.shape}")
    return np.broadcast_to(values, shape)


def _name_of(view: View, launch: RecordedLaunch) -> str:
    if (argument := launch.argument_at(view.address)) is None:
        return "the array"
    is_whole = (view.shape, view.strides) == (argument.view.shape, argument.view.strides)
    return argument.name if is_whole else f"this view of {argument.name}"


def _compare(actual: Array, expected: Array, rtol: float, atol: float) -> Array:
    """Where they differ. It goes piece by piece, since doubles take several times the room."""
    wrong = np.empty(actual.size, bool)
    for start in range(0, actual.size, _PIECE):
        pair = [values.flat[start : start + _PIECE] for values in (actual, expected)]
        if not (rtol or atol) and all(values.dtype.kind in "biu" for values in pair):
            is_close = pair[0] == pair[1]  # A double cannot hold every integer.
        else:
            with np.errstate(all="ignore"):
                found, wanted = (values.astype(np.float64) for values in pair)
                is_close = np.isclose(found, wanted, rtol, atol, equal_nan=True)
        wrong[start : start + _PIECE] = ~is_close
    return wrong.reshape(actual.shape)


def _sample(flags: Array, value: bool, most: int) -> Array:
    """The sorted positions of some of the flags that have a value. It is the same every time."""
    counts = [
        np.count_nonzero(flags[k : k + _PIECE] == value) for k in range(0, len(flags), _PIECE)
    ]
    ranks = np.sort(np.random.default_rng(0).choice(sum(counts), min(most, sum(counts)), False))
    found = [np.zeros(0, int)]
    for piece, end in enumerate(np.cumsum(counts)):
        if len(here := ranks[(ranks >= end - counts[piece]) & (ranks < end)]):
            places = np.flatnonzero(flags[piece * _PIECE :][:_PIECE] == value)
            found.append(places[here - end] + piece * _PIECE)
    return np.concatenate(found)


def _nearest_right(wrong: Array, number: int) -> int | None:
    """By preference in the same row, so that the two have most in common."""
    flags, columns = wrong.reshape(-1), wrong.shape[-1] if wrong.ndim else 1
    if len(in_row := np.flatnonzero(~flags[(start := number - number % columns) :][:columns])):
        return start + int(in_row[np.argmin(abs(in_row + start - number))])
    if len(above := np.flatnonzero(~flags[number % columns :: columns])):
        row = above[np.argmin(abs(above - number // columns))]
        return int(row) * columns + number % columns
    return None if flags.all() else int(np.argmin(flags))


def counterparts(wrong: Explanation, right: Explanation | None) -> dict[Step, Step]:
    """For steps of one explanation, those at the same place in another, up to where they part."""
    pairs, pending = (
        dict[Step, Step](),
        [*zip(wrong.steps[:1], right.steps[:1] if right else (), strict=False)],
    )
    while pending:
        one, other = pending.pop()
        if one not in pairs:
            pairs[one] = other
            if one.position == other.position and one.notes == other.notes:
                for mine, theirs in zip(one.operands, other.operands, strict=False):
                    pending += zip(mine.steps, theirs.steps, strict=False)
    return pairs


class Mismatch:
    """The comparison of an array with the expected one. It is false if no element is wrong."""

    def __init__(self, history: History, view: View, expected: Any, rtol: Any, atol: Any) -> None:
        self.name = _name_of(view, launch_holding(history, *view.span))
        defaults = _TOLERANCES.get(view.dtype, (0.0, 0.0))
        self.rtol, self.atol = map(_tolerance, ("rtol", "atol"), (rtol, atol), defaults)
        actual, expected = view.values(), _expected_values(expected, view.shape)
        self.wrong = _compare(actual, expected, self.rtol, self.atol)
        """Whether each element is further than `atol + rtol * abs(expected)` from that."""
        self.count = int(np.count_nonzero(self.wrong))
        self.patterns = list[Pattern]()
        """What the wrong elements have in common."""
        self.explanation: Explanation | None = None
        self.right: Explanation | None = None
        """The explanations of the first wrong element, and of a right one near it."""
        if not self.count:
            return
        flags = self.wrong.reshape(-1)
        first = int(np.argmax(flags))
        self._actual, self._expected = actual.flat[first], expected.flat[first]
        self.explanation = Explanation(history, view, self._index(first))
        if (near := _nearest_right(self.wrong, first)) is not None:
            self.right = Explanation(history, view, self._index(near))
        samples = [_sample(flags, value, SAMPLE) for value in (True, False)]
        self.patterns += self._search(history, view, samples)
        self.patterns += patterns.index_patterns(self.wrong)
        wanted = as_doubles(expected.flat[samples[0]])
        self.patterns += patterns.value_patterns(actual.flat[samples[0]], wanted)

    def _index(self, number: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(number, self.wrong.shape)))

    def _search(self, history: History, view: View, samples: list[Array]) -> Iterator[Pattern]:
        width, count = view.dtype.width, len(samples[0])
        numbers = np.concatenate(samples)
        stores = last_stores(history, view.addresses(numbers), width)
        yield from patterns.store_patterns(stores[:count], stores[count:], width // 8)
        is_written = np.array([store is not None for store in stores])
        if not is_written[:count].any():
            return
        is_small = history.trace(launch_holding(history, *view.span)).is_resident
        most = _PATHS if is_small else _PATHS_IF_LARGE
        wrong, right = (
            np.random.default_rng(0).permutation(group[flags])[:most].tolist()
            for group, flags in zip(samples, np.split(is_written, [count]), strict=True)
        )
        # What a neighbour has too is not peculiar to the wrong ones, however rare it is.
        near = (_nearest_right(self.wrong, number) for number in wrong[: most // 3])
        right = list(dict.fromkeys([*(k for k in near if k is not None), *right]))[:most]

        def steps(number: int) -> list[Step]:
            addresses = view.addresses(np.array([number]))
            launch = launch_holding(history, addresses[0], addresses[0] + width)
            roots = history.final_writes(launch, addresses, width)
            return Unrolling(history, roots, limit=_PATH_STEPS, summarises=False).steps

        yield from patterns.path_patterns(list(map(steps, wrong)), list(map(steps, right)))

    def __bool__(self) -> bool:
        return self.count > 0

    @property
    def heading(self) -> str:
        size, limits = math.prod(self.wrong.shape), f"rtol={self.rtol:g}, atol={self.atol:g}"
        if not self.count:
            return f"No mismatch: all {size:,} elements of {self.name} match ({limits})."
        verb = "is" if self.count == 1 else "are"
        return f"{self.count:,} of {size:,} elements of {self.name} {verb} wrong ({limits})."

    def _titles(self) -> tuple[str, str]:
        """The lines before the patterns, and before the explanation."""
        assert self.explanation is not None
        is_sampled = max(self.count, self.wrong.size - self.count) > SAMPLE
        first = f"{self.explanation.holding(self._actual)} should be {number_text(self._expected)}."
        beside = f" Beside it, {self.right.heading} is right." if self.right else ""
        return f"What they have in common{', by a sample' if is_sampled else ''}:", first + beside

    def __str__(self) -> str:
        if (explanation := self.explanation) is None:
            return self.heading
        common, first = self._titles()
        lines = [self.heading, *display.text_map(self.wrong), common]
        lines += [f"  - {pattern}" for pattern in self.patterns] or ["  nothing that stands out"]
        lines.append(first)
        pairs = counterparts(explanation, self.right)
        for step in explanation.steps:
            lines += filter(None, [explanation.launch_note(step), str(step)])
            if (other := pairs.get(step)) is not None:
                lines.append(f"     right: {_beside(step, other)}")
        if self.right and self.right.steps and not explanation.steps:
            lines.append(f"The right one comes from:\n{self.right.steps[0]}")
        return "\n".join([*lines, *explanation.closing()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [display.paragraph(self.heading)]
        if (explanation := self.explanation) is not None:
            common, first = self._titles()
            parts += [display.picture(self.wrong), display.paragraph(common)]
            parts += [display.bullets(map(str, self.patterns)), display.paragraph(first)]
            pairs = counterparts(explanation, self.right) if self.right else None
            parts += [display.table(explanation.steps, pairs), display.lines(explanation.closing())]
        return display.page(parts)


def _beside(step: Step, other: Step) -> str:
    """The counterpart of a step, with what differs."""
    facts = [equation(other.label, other.value), *(note.value for note in other.notes)]
    if other.where != step.where:
        facts.append(other.where.removeprefix(f"{step.core}; "))
    if other.position != step.position:
        facts.append(f"made instead at {other.quote}")
    return "; ".join(filter(None, facts))
