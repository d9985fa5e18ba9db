"""What wrong elements have in common, and right ones mostly have not.

This is statistical fault localisation: each fact is tried on a sample of both, and those that hold
for all the wrong ones are ranked by how few right ones share them.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.runtime.debug.recorded.arrays import as_slice, number_text
from pypto_mlir.runtime.debug.recorded.steps import Step
from pypto_mlir.runtime.debug.recorded.stores import Store
from pypto_mlir.runtime.debug.values import Array

_MOST_SHARED = 0.7
"""The share of the right elements above which a fact tells little."""
_MOST_SHARED_ON_PATHS = 0.34
"""The same for a fact about a few of them."""
_CHANCE = 0.02
_FP32_LANES = vf.REGISTER_BYTES // 4
_MOST_NAMED = 3


class Pattern(NamedTuple):
    """Something that holds for all wrong elements."""

    kind: str
    text: str
    shared: float | None = None
    """The share of the right elements for which it holds too, if that is known."""
    followed: tuple[int, int] | None = None
    """The numbers of wrong and of right elements that it was tried on, if those are only a few."""

    def __str__(self) -> str:
        if self.followed:
            wrong, right = self.followed
            others = f", {round((self.shared or 0) * right)} of {right} right" if right else ""
            return f"{self.text} (sampled: {wrong} of {wrong} wrong{others})"
        if self.shared is None:
            return self.text
        percent = "under 1%" if self.shared < 0.01 else f"{min(self.shared, 0.99):.0%}"
        ends = {0.0: "no right one", 1.0: "the right ones too"}
        return f"{self.text} (true of {ends.get(self.shared, f'{percent} of the right ones')})"


def _numbers(values: Any) -> str | None:
    """Such as `3`, `8 to 15` or `1, 4, 7`, if that is short."""
    values = np.array(sorted(values))
    if len(values) > 2 and values[-1] - values[0] == len(values) - 1:
        return f"{values[0]} to {values[-1]}"
    if len(values) > _MOST_NAMED and len(set(np.diff(values))) == 1:
        return f"{values[0]}, {values[1]}, ... {values[-1]}"
    return ", ".join(map(str, values)) if len(values) <= _MOST_NAMED else None


class _Samples:
    def __init__(self, wrong: Sequence[Any], right: Sequence[Any]) -> None:
        self.wrong, self.right = wrong, right

    def common(
        self,
        kind: str,
        feature: Callable[[Any], Hashable],
        describe: Callable[[set[Any]], str | None],
        *,
        always: bool = False,
    ) -> Iterator[Pattern]:
        """The pattern of a feature, if the values that it has among the wrong say anything."""
        values = set(map(feature, self.wrong))
        if None in values or not (text := describe(values)):
            return
        shared = float(np.mean([feature(item) in values for item in self.right] or [1]))
        if always or (shared < _MOST_SHARED and shared ** len(self.wrong) < _CHANCE):
            yield Pattern(kind, text, shared if self.right else None)

    def holds(self, kind: str, test: Callable[[Any], Any], text: str) -> list[Pattern]:
        return list(self.common(kind, lambda item: bool(test(item)) or None, lambda _: text))


def _one(template: str, name: Callable[[Any], Any] = str) -> Callable[[set[Any]], str | None]:
    return lambda values: template.format(name(*values)) if len(values) == 1 else None


def _few(template: str) -> Callable[[set[Any]], str | None]:
    def describe(values: set[Any]) -> str | None:
        text = _numbers(values)
        return text and template.format(text, s="s" * (len(values) > 1))

    return describe


def _writers(samples: _Samples) -> Iterator[Pattern]:
    def stores(values: set[Any]) -> str | None:
        if len(values) > _MOST_NAMED:
            return None
        start = "one store wrote them" if len(values) == 1 else "these stores wrote them"
        return f"{start}: {'; '.join(sorted(values))}"

    def cores(values: set[str]) -> str | None:
        if len(values) == 1:
            return f"one core wrote them: {min(values)}"
        kinds, numbers = zip(*(value.rsplit(" ", 1) for value in values), strict=True)
        text = _numbers(map(int, numbers))
        return text and f"{kinds[0]}s {text} wrote them" if len(set(kinds)) == 1 else None

    is_one_store = len({store.line for store in samples.wrong}) == 1
    yield from samples.common("store", lambda s: s and s.line, stores, always=is_one_store)
    yield from samples.common("core", lambda s: s and s.core, cores)


def _trips(samples: _Samples) -> Iterator[Pattern]:
    for loop in samples.wrong[0].trips:

        def trip(store: Store | None, loop: Any = loop) -> tuple[Any, bool]:
            return store.trips.get(loop, (None, False)) if store else (None, False)

        where = f"of the loop at {loop}"
        last = samples.holds("trip", lambda s: trip(s)[1], f"they come from the last trip {where}")
        text = "they come from trip{s} {} " + where.replace("{", "{{").replace("}", "}}")
        numbered = list(samples.common("trip", lambda s: trip(s)[0], _few(text)))
        later = f"they come from trips after the first {where}"
        yield from last or numbered or samples.holds("trip", lambda s: trip(s)[0], later)


def _most_telling(patterns: Iterable[Pattern]) -> list[Pattern]:
    """The first of those that the fewest right elements share."""
    return sorted(patterns, key=lambda pattern: pattern.shared or 0)[:1]


def _in_tiles(samples: _Samples) -> Iterator[Pattern]:
    text = "they are in a tail tile, whose valid shape is less than its declared one"
    yield from samples.holds("tile", lambda store: store and store.is_partial, text)
    rows = _few("they are in row{s} {} of their tiles")
    yield from samples.common("row", lambda s: s.cell[0] if s and s.cell else None, rows)


def _in_lanes(samples: _Samples, size: int) -> list[Pattern]:
    def in_row(feature: Callable[[int, int], Any]) -> Callable[[Store | None], Any]:
        """`feature` takes the column and the length of the row."""
        return lambda store: (
            feature(store.cell[1], store.shape[1]) if store and store.cell else None
        )

    def lane(count: int) -> Callable[[Store | None], int | None]:
        return in_row(lambda column, _: column % count)

    def last(distances: set[int]) -> str | None:
        is_tail = max(distances) == len(distances) < max(counts)
        return (
            f"they are in the tail lanes: the last {len(distances)} of a row" if is_tail else None
        )

    # Narrow results are often computed as FP32, whose registers have fewer lanes.
    counts = dict.fromkeys([min(vf.REGISTER_BYTES // size, _FP32_LANES), vf.REGISTER_BYTES // size])
    tails, strides, lanes = list[Pattern](), list[Pattern](), list[Pattern]()
    for count in counts:
        text = f"they are in the tail lanes, after their row's last whole register of {count}"
        tails += samples.holds("lanes", in_row(lambda k, n, c=count: k >= n // c * c), text)
        some = _few(f"they are in lane{{s}} {{}} of a register of {count}")
        lanes += samples.common("lanes", lane(count), some)
    tails += samples.common("lanes", in_row(lambda column, length: length - column), last)
    if len(set(map(in_row(lambda column, _: column), samples.wrong))) > 2:
        second = _one("they are in every second lane: the {} ones", ("even", "odd").__getitem__)
        strides += samples.common("lanes", lane(2), second)
        fourth = _one("they are in every fourth lane, from lane {}")
        strides += samples.common("lanes", lane(4), fourth)
    found = _most_telling(tails) + _most_telling(strides)
    return list(dict.fromkeys(found + _most_telling(found + lanes)))


def _in_threads(samples: _Samples) -> Iterator[Pattern]:
    def part(pick: Callable[[int, int], int]) -> Callable[[Store | None], int | None]:
        return lambda store: pick(*store.thread) if store and store.thread else None

    yield from samples.common("block", part(lambda b, _: b), _few("block{s} {} wrote them"))
    second = _one("every second thread wrote them: the {} ones", ("even", "odd").__getitem__)
    features = (
        (part(lambda _, thread: thread), _few("thread{s} {} of a block wrote them")),
        (part(lambda _, thread: thread % WARP_SIZE), _few("lane{s} {} of a warp wrote them")),
        (part(lambda _, thread: thread % 2), second),
    )
    found = [pattern for feature in features for pattern in samples.common("threads", *feature)]
    yield from _most_telling(reversed(found))


def store_patterns(
    wrong: Sequence[Store | None], right: Sequence[Store | None], size: int
) -> list[Pattern]:
    """Those of the stores of some elements of `size` bytes."""
    written = [store for store in wrong if store]
    if not written:
        shared = float(np.mean([store is None for store in right])) if right else None
        return [Pattern("unwritten", "nobody wrote them: no store reached them", shared)]
    samples = _Samples(written, right)
    found = [*_writers(samples), *_trips(samples), *_in_tiles(samples)]
    found += [*_in_lanes(samples, size), *_in_threads(samples)]
    if len(written) < len(wrong):
        share = max(1 - len(written) / len(wrong), 0.01)
        text = f"nobody wrote {share:.0%} of them, so what is said of stores is about the others"
        return [Pattern("unwritten", text), *found]
    return found


class _Fact(NamedTuple):
    """Something that happens on the way to an element."""

    kind: str
    text: str
    line: str


def _facts(steps: Sequence[Step]) -> dict[_Fact, None]:
    facts, lines = list[_Fact](), dict[str, str]()
    for step in steps[1:]:
        facts += [_Fact("note", f"on the way, {note.value}, at", step.quote) for note in step.notes]
        is_off = step.lane is not None and step.value is np.False_
        text = "their lane is off in the mask of" if is_off else "they come through"
        facts.append(_Fact("line", lines.setdefault(step.quote, text), step.quote))
        # The loops around the store have patterns of their own, from a larger sample.
        is_other_loop = (step.iteration, step.counters) != (steps[0].iteration, steps[0].counters)
        if is_other_loop and step.last_trips[-1:] == (True,):
            facts.append(
                _Fact("trip", "they come from the last trip of the loop around", step.quote)
            )
    return dict.fromkeys(facts)


def path_patterns(
    wrong: Sequence[Sequence[Step]], right: Sequence[Sequence[Step]]
) -> list[Pattern]:
    """What the explanations of all of a few wrong elements have, and those of few right ones."""
    first, *others = map(_facts, wrong)
    rivals = Counter(fact for steps in right for fact in _facts(steps))
    passed, found = {fact.line for fact in rivals}, list[Pattern]()
    for fact in sorted(first, key=rivals.__getitem__):
        shared = rivals[fact] / max(len(right), 1)
        is_telling = shared < _MOST_SHARED_ON_PATHS and shared ** len(wrong) < _CHANCE
        is_common = all(fact in facts for facts in others)
        if is_common and is_telling and (fact.kind != "trip" or fact.line in passed):
            text, followed = f"{fact.text} {fact.line}", (len(wrong), len(right))
            found.append(Pattern(fact.kind, text, shared if right else None, followed))
    limits = {"note": _MOST_NAMED, "line": _MOST_NAMED, "trip": 1} if right else {"note": 1}
    by_kind = ([p for p in found if p.kind == kind][:n] for kind, n in limits.items())
    return [pattern for patterns in by_kind for pattern in patterns]


def index_patterns(wrong: Array) -> Iterator[Pattern]:
    """The indices on each axis at which the wrong elements are, if they are not all."""
    for axis, extent in enumerate(wrong.shape):
        indices = np.flatnonzero(wrong.any(axis=tuple(set(range(wrong.ndim)) - {axis})))
        hull = np.arange(indices[0], indices[-1] + 1)
        if len(indices) < extent and (text := as_slice(indices)):
            is_short = 1 < len(indices) < min(_FP32_LANES, extent / 2)
            is_tail = axis == wrong.ndim - 1 and is_short and indices[0] + len(indices) == extent
            whole = f"the tail of {extent}" if is_tail else f"of {extent}"
            yield Pattern("index", f"their index on axis {axis} is {text}, {whole}")
        elif len(hull) < _MOST_SHARED * extent:
            yield Pattern(
                "index", f"their index on axis {axis} is in {as_slice(hull)}, of {extent}"
            )


def value_patterns(actual: Array, expected: Array) -> Iterator[Pattern]:
    """How some wrong values differ from the expected ones, which are doubles."""
    with np.errstate(all="ignore"):
        values = actual.astype(np.float64)
        ratios, offsets = values / expected, values - expected
    if len(np.unique(values)) == 1:
        yield Pattern("value", f"they are {number_text(actual[0])}")
    elif len(np.unique(expected)) > 2 and np.isfinite([*values, *expected]).all():
        for change, text in ((ratios, "{:.4g} times"), (offsets, "off by {:+.4g} from")):
            if (
                np.isfinite(change).all()
                and np.ptp(change) < 0.01 * abs(change - (change is ratios)).min()
            ):
                yield Pattern("value", f"they are {text.format(change.mean())} what is expected")
                return
