"""Handing the accesses of ops to the race checker."""

from typing import Any

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.footprints import Indexed, Mode, has_footprint
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.footprints import Grid, Region, each_index, each_run, regions_of
from pypto_mlir.lowering.checks.hazards.gather_bitmap import each_marked_run
from pypto_mlir.lowering.checks.races import vector_clocks
from pypto_mlir.lowering.checks.races.shadow_memory import MEMORIES, Access, chip_address
from pypto_mlir.lowering.checks.races.state_table import (
    WORD,
    Ledger,
    Words,
    exists,
    ledger,
    open_ledger,
)
from pypto_mlir.lowering.checks.races.vector_clocks import PIPES, SCALAR, timeline
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, int_type
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support

_VECTOR = PIPES.index(pl.PipeType.V)
_VEC, _SSBUF, _STAGING = map(MEMORIES.index, ("Vec", "SSBUF", "staging"))
_NOTE = "the other access"


def vector_access(cx: FunctionContext, here: Val, mode: Val) -> Access:
    """An access to this core's Vec memory on pipe V. `mode` is a `Mode`."""
    pipe, memory = cx.constant(_VECTOR), cx.constant(_VEC)
    return Access.start(cx, here, pipe, mode, memory, chip_address(cx, memory))


def to_first_core(cx: FunctionContext) -> Operand:
    """How many cores further on the block's first core is."""
    is_later = cx.schedule.cores_per_block > 1 and cx.core_kind is Core.VECTOR
    return -1 - cx.header.subblock_idx.load() if is_later else 0


@rules.on(check.AccessOp)
def _access(cx: FunctionContext, watch: check.AccessOp) -> None:
    op = watch.subject
    if isinstance(op, pl.SsbufOp):
        _access_ssbuf(cx, op)
    elif has_footprint(type(op)):
        if "pl.init_output" in cx.module.op_names and cx.core_kind is Core.VECTOR:
            _access_staging(cx, op)
        for region in regions_of(cx, op):
            here = place(cx, region.use.operand, op=op, note=_NOTE)
            _access_region(cx, here, PIPES.index(op.runs_on), region)


def _access_region(cx: FunctionContext, here: Val, pipe: int, region: Region) -> None:
    (_, mode, extent), words = region.use, region.grid.words()
    memory = MEMORIES.index(region.space.name)
    if isinstance(extent, Indexed):
        if mode is Mode.READ:  # A scatter writes all of its tile anyway.
            origin, dtype = region.memory.origin + extent.offset, pl.tile_type_of(extent[0]).dtype
            _gather(cx, here, origin, extent.step, *words, size=extent.size, dtype=dtype)
    elif region.space is pl.MemorySpace.DDR:
        _access_grid(cx, here, pipe, mode, memory, address_of(region.memory.base), *words)
    elif run := region.grid.as_run():
        _access_run(cx, here, pipe, mode, memory, region.distance, *run)
    else:
        _access_grid(cx, here, pipe, mode, memory, region.distance, *words)


@support("noinline")
def _access_run(
    cx: FunctionContext, here: Val, pipe: Val, mode: Val, memory: Val, distance: Val, *run: Val
) -> None:
    """On chip."""
    access = Access.start(cx, here, pipe, mode, memory, chip_address(cx, memory, distance))
    start, end = run[0].smax(0), run[1].smin(pl.SPACES[pl.MemorySpace.Mat].capacity)
    cx.if_(start < end, lambda: access.touch(start, end))
    access.finish()


@support("noinline")
def _access_grid(
    cx: FunctionContext, here: Val, pipe: Val, mode: Val, memory: Val, owner: Val, *words: Val
) -> None:
    """`owner` is the address of a buffer in global memory, and on chip the distance to a core."""
    grid, on_chip = Grid.from_words(words), memory.ne(0)
    base = on_chip.select(chip_address(cx, memory, owner), owner)
    access = Access.start(cx, here, pipe, mode, memory, base)
    (matters,) = cx.if_(on_chip, lambda: [on_chip], lambda: [_is_output(cx, base, grid.limit)])
    cx.if_(matters, lambda: each_run(cx, grid, access.touch))
    access.finish()


@support("noinline")
def _gather(
    cx: FunctionContext, here: Val, origin: Val, step: Val, *words: Val, size: int, dtype: DataType
) -> None:
    """Marks the bytes in scratch space, so that each run of them is touched once."""
    grid, marks, last = Grid.from_words(words), cx.vec(abi.AREA_BYTES), abi.VEC_BYTES - size

    def address(index: Val) -> Val:
        return (origin + index * step).clamp(0, last)

    def widen(index: Val, low: Val, high: Val) -> list[Val]:
        return [low.smin(address(index)), high.smax(address(index) + size)]

    def mark(index: Val) -> None:
        marks.at(address(index)).store(cx.constant(-1, int_type(8 * size)))

    low, high = each_index(cx, grid, dtype, widen, [cx.constant(last), cx.constant(0)])
    cx.clear(marks.at(low), (high - low).smax(0))
    each_index(cx, grid, dtype, mark)
    access = vector_access(cx, here, cx.constant(Mode.READ))
    each_marked_run(cx, marks, low, high, access.touch)
    access.finish()


def _access_ssbuf(cx: FunctionContext, op: pl.SsbufOp) -> None:
    """The scalar unit makes the copy itself, so even a store is done before the next op."""
    here, start = place(cx, op.struct, op=op, note=_NOTE), cx.lowered[op.offset]
    mode = Mode.READ if isinstance(op, pl.SsbufLoadOp) else Mode.WRITE
    _access_run(cx, here, SCALAR, mode, _SSBUF, to_first_core(cx), start, start + op.size)
    timeline(cx).finish_scalar_work()


def _access_staging(cx: FunctionContext, op: Any) -> None:
    """`pl.init_output` fills some Vec bytes on pipe V and stores them. Any load may land there."""

    def access(pipe: pl.PipeType, mode: Mode, operand: Any) -> None:
        here = place(cx, operand, op=op, pipe=pipe, note=_NOTE)
        _access_run(cx, here, PIPES.index(pipe), mode, _STAGING, 0, 0, 1)

    if isinstance(op, pl.InitOutputOp):
        own, value = timeline(cx), cx.lowered[op.value].bits().resize(64)
        changes = own.words(vector_clocks.Field.FILLED_WITH).ne(value)
        own.words.set(vector_clocks.Field.FILLED_WITH, value)
        cx.if_(changes, lambda: access(pl.PipeType.V, Mode.WRITE, op.tensor))
        vector_clocks.release(cx, _VECTOR, own.clock(PIPES.index(op.runs_on)))
        access(op.runs_on, Mode.READ, op.tensor)
    elif op.runs_on is pl.PipeType.MTE2:
        access(op.runs_on, Mode.ADD, op.tile)  # Adds conflict with all but each other.


@rules.on(check.OutputsOp)
def _outputs(cx: FunctionContext, op: check.OutputsOp, arguments: list[Any]) -> None:
    starts = [(address_of(argument.base), argument.size) for argument in arguments]
    words = [len(arguments), *(word for start, size in starts for word in (start, start + size))]
    table = Words(cx.stack(len(words) * WORD))
    for index, word in enumerate(words):
        table.set(index, word)
    _keep_outputs(cx, table.pointer, len(words) * WORD)


@support(*COLD)
def _keep_outputs(cx: FunctionContext, table: Val, size: Val) -> None:
    def keep() -> None:
        ledger(cx).set(Ledger.OUTPUTS, kept := arena.allocate(cx, size))
        cx.copy(kept, table, size)

    open_ledger(cx)
    cx.if_(ledger(cx)(Ledger.OUTPUTS).eq(0), keep)


def _is_output(cx: FunctionContext, base: Val, size: Val) -> Val:
    """Two arguments may share bytes, so this goes by addresses."""
    table = ledger(cx).follow(Ledger.OUTPUTS)

    def overlaps(index: Val, found: Val) -> list[Val]:
        return [found | ((table(index * 2 + 1) < base + size) & (base < table(index * 2 + 2)))]

    is_unknown = ~exists(table)
    return cx.if_(
        is_unknown,
        lambda: [is_unknown],
        lambda: cx.for_(0, table(0), 1, overlaps, [is_unknown], plain=True),
    )[0]
