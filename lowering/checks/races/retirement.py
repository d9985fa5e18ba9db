"""Retiring cores that have finished, so that later ones can take their numbers.

Nothing orders a finished core before a later one, so all of them can count as one core.
"""

from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.races.epochs import (
    SOLE_VALUE,
    core_of,
    current_epoch,
    pipe_of,
    place_of,
)
from pypto_mlir.lowering.checks.races.shadow_memory import Layer, each_page, layer_of, owner_of
from pypto_mlir.lowering.checks.races.vector_clocks import clocks_of
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext

RETIRED = 0
"""The number of the core that stands for the finished ones. It has clocks, but never runs."""


def retire(cx: FunctionContext, start: Val, end: Val) -> None:
    """Hands all accesses in the pages of some global bytes to the core `RETIRED`."""
    heir = clocks_of(cx, cx.constant(RETIRED))

    def inherited(old: Interval) -> Interval:
        epoch = current_epoch(heir, place_of(old.time), pipe_of(old.time))
        return old._replace(time=epoch | (old.time & SOLE_VALUE))

    def retire_page(page: Layer, *_: Val) -> None:
        def merge(layer: Layer) -> None:
            first, intervals = inherited(layer.intervals.get(0)).time, layer.intervals
            target = layer_of(cx, page, owner_of(first, layer.mode))
            target.latest.store(first)

            def move(index: Val) -> None:
                target.intervals.insert(inherited(intervals.get(index)))

            cx.for_(0, intervals.length.load(), 1, move, plain=True)
            intervals.length.store(0)

        def visit(pointer: Val) -> list[Val]:
            layer = Layer(pointer)
            is_live = core_of(layer.latest.load()).ne(RETIRED) & (layer.intervals.length.load() > 0)
            cx.if_(is_live, lambda: merge(layer))
            return [layer.next.load()]

        def relabel(index: Val) -> None:
            page.intervals.put(index, inherited(page.intervals.get(index)))

        cx.for_(0, page.intervals.length.load(), 1, relabel, plain=True)
        cx.while_(lambda layer: (arena.exists(layer), [layer]), visit, [page.next.load()])

    each_page(cx, start, end, retire_page)
