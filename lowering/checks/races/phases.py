"""The happens-before edges of phases, which order pipes M and FIX by a flag on each 512 bytes."""

from collections.abc import Callable
from enum import IntEnum

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.races.state_table import Kind
from pypto_mlir.lowering.checks.races.vector_clocks import (
    PIPE_BITS,
    PIPES,
    acquire,
    own_entry,
    release,
)
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.instrumentation import Access
from pypto_mlir.lowering.instrumentation.footprints import Grid, each_interval

_UNIT_BITS = 9
_UNITS = pl.SPACES[pl.MemorySpace.Acc].capacity >> _UNIT_BITS
_PRODUCTS = PIPES.index(pl.PipeType.M)

_WHAT = "{span} of Acc memory in {here.tile}"
_STILL_FULL = Problem(
    "sync",
    f"{{here.op}} with a phase waits for ever to write {_WHAT}: no transfer with STPhase.Final has "
    "taken the last result from there",
    "give the last transfer of that result phase=pl.STPhase.Final, or the earlier product "
    "phase=pl.AccPhase.Partial",
)
_NOT_FULL = Problem(
    "sync",
    f"{{here.op}} with a phase waits for ever to read {_WHAT}: no product with AccPhase.Final has "
    "left a result there",
    "give the last product phase=pl.AccPhase.Final, or an earlier transfer "
    "phase=pl.STPhase.Partial",
)
_UNPHASED = Problem(
    "sync",
    f"{{here.op}} has no phase, but reads {_WHAT}, which a product with a phase has written",
    "add phase=pl.STPhase.Final here, or take the phase off the products",
)


class _Phase(IntEnum):
    Unspecified = 0
    Partial = 1
    Final = 2


class _Unit(abi.Record):
    """What is known of 512 bytes of Acc."""

    phase = abi.Word()
    """The phase of the product whose result is there. The flag is set if that is `Final`."""
    place = abi.Word()
    clock = abi.Pointer()
    """The clock of the op that has last changed the flag."""


class _Search(abi.Record):
    """The variables of a walk over units."""

    start = abi.Word()
    end = abi.Word()
    other = abi.Word()
    """The first bytes whose flag is wrong, and the place that last used them."""
    awaited = abi.Word()
    """The address of the clock that was acquired last."""


def await_flags(cx: FunctionContext, access: Access) -> None:
    """Orders an op after the flags of the Acc bytes that it uses, and reports wrong ones."""
    _on_acc(cx, access, _await_units)


def update_flags(cx: FunctionContext, access: Access) -> None:
    """Sets or clears the flags of the Acc bytes that an op has used."""
    _on_acc(cx, access, _update_units)


def _on_acc(cx: FunctionContext, access: Access, step: Callable[..., None]) -> None:
    in_acc = [part for part in access.footprints if part.space is pl.MemorySpace.Acc]
    if in_acc and access.pipe in (pl.PipeType.M, pl.PipeType.FIX):
        here = place(cx, in_acc[-1].use.operand, note="the last use of these bytes")
        phase = _Phase[access.op.phase.data.name]
        step(cx, here, PIPES.index(access.pipe), phase, *in_acc[-1].grid.flatten())


def _each_unit(cx: FunctionContext, grid: Grid, visit: Callable[[_Unit, Val], None]) -> None:
    units = own_entry(cx, Kind.ACC_UNITS, 0, _UNITS * _Unit.SIZE)

    def visit_unit(number: Val) -> None:
        visit(_Unit.item(units, number), number << _UNIT_BITS)

    def visit_interval(start: Val, end: Val) -> None:
        cx.for_(start >> _UNIT_BITS, ((end - 1) >> _UNIT_BITS) + 1, 1, visit_unit, plain=True)

    each_interval(cx, grid, visit_interval)


@support("noinline", "optsize", shared=True)
def _await_units(cx: FunctionContext, here: Val, pipe: Val, phase: Val, *grid: Val) -> None:
    is_product, is_phased = pipe.eq(_PRODUCTS), phase.ne(_Phase.Unspecified)
    search = _Search(cx.stack(_Search.SIZE))
    cx.clear(search.ptr, _Search.SIZE)

    def visit(unit: _Unit, address: Val) -> None:
        is_full, clock = unit.phase.load().eq(_Phase.Final), unit.clock.load()
        is_unphased_read = ~is_product & unit.phase.load().ne(_Phase.Unspecified)

        def note() -> None:
            end = search.end.load()
            is_first = end.eq(0)
            search.assign(
                start=is_first.select(address, search.start.load()),
                end=(is_first | end.eq(address)).select(address + (1 << _UNIT_BITS), end),
                other=is_first.select(unit.place.load(), search.other.load()),
            )

        def wait() -> None:
            acquire(cx, pipe, clock)
            search.awaited.store(clock)

        cx.if_(is_phased.select(is_full.eq(is_product), is_unphased_read), note)
        cx.if_(is_phased & exists(clock) & address_of(clock).ne(search.awaited.load()), wait)

    def complain(problem: Problem) -> Callable[[], None]:
        span = search.start.load(), search.end.load()
        return lambda: report(cx, problem, here=here, other=search.other.load(), span=span)

    def of_read() -> None:
        cx.if_(is_phased, complain(_NOT_FULL), complain(_UNPHASED))

    _each_unit(cx, Grid.unflatten(grid), visit)
    cx.if_(search.end.load().ne(0), lambda: cx.if_(is_product, complain(_STILL_FULL), of_read))


@support("noinline", "optsize", shared=True)
def _update_units(cx: FunctionContext, here: Val, pipe: Val, phase: Val, *rest: Val) -> None:
    grid, is_product, is_final = Grid.unflatten(rest), pipe.eq(_PRODUCTS), phase.eq(_Phase.Final)
    first = ((grid.origin + grid.start * 4) >> _UNIT_BITS).clamp(0, _UNITS)
    clock = own_entry(cx, Kind.PHASE_CLOCK, (first << PIPE_BITS) | pipe, 0, has_clock=True)

    def visit(unit: _Unit, _: Val) -> None:
        def update() -> None:
            unit.assign(phase=is_product.select(phase, _Phase.Unspecified), place=here)

        cx.if_(is_final | (is_product & unit.phase.load().ne(_Phase.Final)), update)
        cx.if_(is_final, lambda: unit.clock.store(clock))

    cx.if_(is_final, lambda: release(cx, pipe, clock))
    _each_unit(cx, grid, visit)
