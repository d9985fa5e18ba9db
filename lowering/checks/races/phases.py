"""Phases, which order pipes M and FIX by a flag on each 512 bytes of Acc."""

from collections.abc import Callable
from enum import IntEnum

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.footprints import Grid, each_run, regions_of
from pypto_mlir.lowering.checks.races.happens_before import after, before, own_entry
from pypto_mlir.lowering.checks.races.state_table import Kind, Words, exists
from pypto_mlir.lowering.checks.races.vector_clocks import PIPE_BITS, PIPES, acquire, release
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support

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


class _Unit(IntEnum):
    PHASE = 0
    """Of the product whose result is there. The flag is set if that is `Final`."""
    PLACE = 1
    CLOCK = 2
    """Points at the clock of the op that has last changed the flag."""
    END = 3


def _watch(cx: FunctionContext, op: pl.ProductOp | pl.CopyingOp, step: Callable[..., None]) -> None:
    in_acc = [region for region in regions_of(cx, op) if region.space is pl.MemorySpace.Acc]
    for region in in_acc[-1:] if isinstance(op, pl.ProductOp) or op.runs_on.name == "FIX" else ():
        here = place(cx, region.use.operand, op=op, note="the last use of these bytes")
        step(cx, here, PIPES.index(op.runs_on), _Phase[op.phase.data.name], *region.grid.words())


before.on(pl.ProductOp, pl.CopyingOp)(lambda cx, op: _watch(cx, op, _await_units))
after.on(pl.ProductOp, pl.CopyingOp)(lambda cx, op: _watch(cx, op, _mark_units))


def _each_unit(cx: FunctionContext, grid: Grid, visit: Callable[[Words, Val], None]) -> None:
    units = own_entry(cx, Kind.PHASES, 0, _UNITS * _Unit.END)

    def visit_unit(number: Val) -> None:
        visit(Words(units.field(number * int(_Unit.END))), number << _UNIT_BITS)

    def visit_run(start: Val, end: Val) -> None:
        cx.for_(start >> _UNIT_BITS, ((end - 1) >> _UNIT_BITS) + 1, 1, visit_unit, plain=True)

    each_run(cx, grid, visit_run)


@support("noinline", "optsize")
def _await_units(cx: FunctionContext, here: Val, pipe: Val, phase: Val, *words: Val) -> None:
    is_product, is_phased = pipe.eq(_PRODUCTS), phase.ne(_Phase.Unspecified)
    start, end, other, awaited = (cx.stack(8) for _ in range(4))
    for cell in (start, end, other, awaited):
        cell.store(0)

    def visit(unit: Words, address: Val) -> None:
        is_full, clock = unit(_Unit.PHASE).eq(_Phase.Final), unit.follow(_Unit.CLOCK)
        is_unphased_read = ~is_product & unit(_Unit.PHASE).ne(_Phase.Unspecified)

        def note() -> None:
            is_first = end.load().eq(0)
            start.store(is_first.select(address, start.load()))
            other.store(is_first.select(unit(_Unit.PLACE), other.load()))
            grows = is_first | end.load().eq(address)
            end.store(grows.select(address + (1 << _UNIT_BITS), end.load()))

        def wait() -> None:
            acquire(cx, pipe, clock.pointer)
            awaited.store(clock.pointer)

        cx.if_(is_phased.select(is_full.eq(is_product), is_unphased_read), note)
        cx.if_(is_phased & exists(clock) & unit(_Unit.CLOCK).ne(awaited.load()), wait)

    def complain(problem: Problem) -> Callable[[], None]:
        span = start.load(), end.load()
        return lambda: report(cx, problem, here=here, other=other.load(), span=span)

    def of_read() -> None:
        cx.if_(is_phased, complain(_NOT_FULL), complain(_UNPHASED))

    _each_unit(cx, Grid.from_words(words), visit)
    cx.if_(end.load().ne(0), lambda: cx.if_(is_product, complain(_STILL_FULL), of_read))


@support("noinline", "optsize")
def _mark_units(cx: FunctionContext, here: Val, pipe: Val, phase: Val, *words: Val) -> None:
    grid, is_product, is_final = Grid.from_words(words), pipe.eq(_PRODUCTS), phase.eq(_Phase.Final)
    first = ((grid.origin + grid.start * 4) >> _UNIT_BITS).clamp(0, _UNITS)
    clock = own_entry(cx, Kind.PHASE_CLOCK, (first << PIPE_BITS) | pipe, 0, clocks=1).pointer

    def visit(unit: Words, _: Val) -> None:
        def mark() -> None:
            unit.set(_Unit.PHASE, is_product.select(phase, _Phase.Unspecified))
            unit.set(_Unit.PLACE, here)

        cx.if_(is_final | (is_product & unit(_Unit.PHASE).ne(_Phase.Final)), mark)
        cx.if_(is_final, lambda: unit.set(_Unit.CLOCK, clock))

    cx.if_(is_final, lambda: release(cx, pipe, clock))
    _each_unit(cx, grid, visit)
