"""The table of findings, in which every check reports. A finding never ends the launch.

    _NEGATIVE = Problem("integer-trap", "{here.op} shifts {span} by {0}", "clamp it", unit="lane")

    cx.if_(count < 0, lambda: report(cx, _NEGATIVE, span=(lane, lane + 1), values=[count]))

A `@support` function has no current op: its caller passes it a `place`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.placement import Core, FunctionKind, function_kind, in_vector_function
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import VALUE_COUNT, Declaration, FindingRecord, Place, Problem
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.native.finding_table import finding_at, index_of_finding
from pypto_mlir.lowering.native.hooks import Hooks
from pypto_mlir.lowering.native.interrupts import stop as stop_for_host
from pypto_mlir.passes.analysis.names import declared_name, name_of


class _FindingHooks(Hooks):
    has_own_reports = True

    def end_launch(self, cx: FunctionContext) -> Val:
        state = cx.header.own_worker.checks
        return state.finding_count.load() | state.dependence.load()


def place(
    cx: FunctionContext,
    tile: SSAValue | str = "",
    *,
    op: Operation | None = None,
    name: str | None = None,
    pipe: pl.PipeType | None = None,
    **details: str,
) -> Val:
    """The site number, never 0, of `op` or the current op. `name` and `pipe` default to its own.

    `details` are further fields of the `Place`.
    """
    cx.module.extension(_FindingHooks)  # No finding is without a place.
    op = op or cx.op
    assert op is not None
    if pipe is None and isinstance(op, pl.PipedOp):
        pipe = op.runs_on
    elif pipe is None:
        pipe = pl.PipeType.V if in_vector_function(op) else pl.PipeType.S
    type_ = None if isinstance(tile, str) else tile.type
    fields = Place(
        name or getattr(op, "source_name", op.name),
        pipe.name,
        tile if isinstance(tile, str) else name_of(tile),
        on_cube=cx.core_kind is Core.CUBE,
        space=type_.space.name if isinstance(type_, pl.TileType) else "",
        in_thread=function_kind(op) is FunctionKind.SIMT,
        **details,
    )
    return cx.site(fields, op)


def declare_tiles(cx: FunctionContext, section: Operation) -> None:
    """Gives each tile and group of a section a site."""
    for op in ops_in(section):
        if isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp):
            addresses = " ".join(map(str, op.addresses))
            type_ = pl.tile_type_of(op.result)
            size = type_.data.footprint
            cx.site(Declaration(declared_name(op), type_.space.name, size, addresses), op)


def report(
    cx: FunctionContext,
    problem: Problem,
    *,
    here: Val | None = None,
    other: Operand = 0,
    span: tuple[Operand, Operand] = (0, 0),
    values: Sequence[Operand] = (),
) -> None:
    """Records a finding, or counts it if the same problem has been seen at the same two places.

    `span` is a half-open range of bytes or lanes. It and `values` are `i64`.
    """
    here = place(cx) if here is None else here
    record(cx, capacity_for(problem), number_of(cx, problem), here, other, span, values)


@contextmanager
def reporting_as(cx: FunctionContext, core: Val, trips: Val) -> Iterator[None]:
    """Gives the findings made inside it the core and the saved iteration of an earlier op."""
    index, own_trips, size = (
        cx.header.block_idx,
        cx.state.checks.trips.ptr,
        FindingRecord.trips.size,
    )
    own_index, saved = index.load(), cx.stack(size)
    cx.copy(saved, own_trips, size)
    cx.copy(own_trips, trips, size)
    index.store(core)
    yield
    index.store(own_index)
    cx.copy(own_trips, saved, size)


def note_dependence(cx: FunctionContext, dependence: Dependence) -> None:
    """Tells the host that a repeat of this launch on other data may have another verdict."""
    word = cx.worker.checks.dependence
    word.store(word.load() | int(dependence))


def capacity_for(problem: Problem) -> int:
    """How much of the table a problem may use. Warnings get half, and cannot crowd out an error."""
    return abi.MAX_FINDINGS if problem.severity == "error" else abi.MAX_FINDINGS // 2


def number_of(cx: FunctionContext, problem: Problem) -> Val:
    """The site number of a problem, which may take a whole word."""
    return cx.constant(cx.module.site_number(abi.Site(problem, None)))


def record(
    cx: FunctionContext,
    capacity: Operand,
    problem: Val,
    here: Val,
    other: Operand,
    span: tuple[Operand, Operand],
    values: Sequence[Operand] = (),
) -> None:
    """Does what `report` does, for a problem that is known only at run time."""
    unused = [0] * (VALUE_COUNT - len(values))
    _record(cx, capacity, problem, here, other, *span, *values, *unused)


@support(*COLD)
def _record(
    cx: FunctionContext, capacity: Val, problem: Val, here: Val, other: Val, *details: Val
) -> None:
    state, (start, stop, *values) = cx.worker.checks, details
    count, block = state.finding_count.load(), cx.worker.current_block.load()
    index = index_of_finding(cx, problem, here, other)
    found, is_new = finding_at(cx.worker, index), index.eq(count)

    def describe() -> None:
        sequence, core = state.finding_sequence.load(), cx.header.block_idx.load()
        state.finding_sequence.store(sequence + 1)
        found.assign(problem=problem, here=here, other=other, start=start, stop=stop)
        found.assign(block=block, sequence=sequence, core=core, capacity=capacity)
        for field, value in zip(found.values, values, strict=True):
            field.store(value)
        cx.copy(found.trips.ptr, cx.state.checks.trips.ptr, FindingRecord.trips.size)

    def keep() -> None:
        found.count.store(is_new.select(0, found.count.load()) + 1)
        state.finding_count.store(count.smax(index + 1))
        # A thread that has run its own blocks may take earlier ones from another.
        cx.if_(is_new | (block < found.block.load()), describe)
        cx.if_(is_new & state.stops_at_findings.load().ne(0), lambda: stop_for_host(cx))

    cx.if_(~is_new | (count < capacity), keep)
