"""The conflicts of one access, and the findings that are made of them."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.abi.schedule import MIXED_BLOCK
from pypto_mlir.lowering.checks.findings import report
from pypto_mlir.lowering.checks.races.epochs import (
    FIX,
    MTE2,
    core_of,
    named_thread,
    pipe_of,
    place_of,
)
from pypto_mlir.lowering.checks.races.state_table import StateTable, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import SCALAR, clocks_of, own_clocks
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

MEMORIES = [*(space.name for space in pl.MemorySpace), "SSBUF"]
"""The memories, global first."""

_VERBS = "reads|writes|adds to|atomically reads|atomically writes|atomically writes"
_MESSAGE = (
    f"{{here.op}} {{0:{_VERBS}}} {{span}} of {{2:{'|'.join(['global', *MEMORIES[1:]])}}} memory in "
    "{here.tile}, and nothing makes it wait for {other.op} on pipe {other.pipe}"
)
RACE = Problem(
    "race",
    f"{_MESSAGE}, which {{1:{_VERBS}}} them",
    "add {3:a flag from {other.pipe} to {here.pipe}|pl.system.bar_mte2()|pl.system.bar_mte3()"
    "|pl.system.bar_all()} {here.spot}",
)
_CORE_MESSAGE = f"{_MESSAGE} of {{other.core_kind}} core {{3}}, which {{1:{_VERBS}}} them"
RACE_IN_BLOCK = Problem(
    "core-race",
    _CORE_MESSAGE,
    "give each core its own bytes, or add pl.system.set_cross_core on pipe {other.pipe} after "
    "the access that is to come first, and pl.system.wait_cross_core on pipe {here.pipe} before "
    "the other",
)
_RACE_IN_PIPELINE = Problem(
    "core-race",
    _CORE_MESSAGE,
    "pass data between two stages in a tile group with fwd_ids, which make the later stage wait, "
    "and bwd_ids, which make the earlier one wait for a free slot, and call next() once in each; "
    "other bytes need more slots, or pl.system.set_cross_core and pl.system.wait_cross_core",
)
RACE_OF_BLOCKS = Problem(
    "core-race",
    _CORE_MESSAGE,
    "give each block its own bytes, add to them with atomic=pl.AtomicType.AtomicAdd, or put "
    "pl.system.sync_all between the two",
)
RACE_BESIDE_ATOMICS = Problem(
    "core-race",
    _CORE_MESSAGE,
    "if an atomic is to order the two, put it after the first access and after a flag from "
    "{other.pipe} to S, since it waits for no transfer; or else give each core its own bytes",
)


def repetition(cx: FunctionContext) -> Val:
    """The address of the launch's `Repetition`."""
    return abi.Launch(cx.header.launch.load()).repetition


@support(*COLD)
def note_conflict(cx: FunctionContext, epoch: Val, mode: Val, start: Val, end: Val) -> None:
    """Keeps one conflict for each place, so that a finding counts accesses and not their rows."""
    table = state_table(cx)
    count = table.conflict_count.load()

    def extend(index: Val, is_new: Val) -> list[Val]:
        conflict = table.conflicts[index]
        is_same, old_end = place_of(conflict.epoch.load()).eq(place_of(epoch)), conflict.end.load()
        conflict.end.store((is_same & old_end.eq(start)).select(end, old_end))
        return [is_new & ~is_same]

    def append() -> None:
        table.conflicts[count].assign(epoch=epoch, mode=mode, start=start, end=end)
        table.conflict_count.store(count + 1)

    has_room = count < StateTable.conflicts.length
    cx.if_(cx.for_(0, count, 1, extend, [has_room], plain=True)[0], append)


@support(*COLD)
def report_conflicts(cx: FunctionContext, epoch: Val, mode: Val, memory: Val, base: Val) -> None:
    own, table = own_clocks(cx), state_table(cx)
    pipe = pipe_of(epoch)

    def report_conflict(index: Val) -> None:
        conflict = table.conflicts[index]
        earlier = conflict.epoch.load()
        other = clocks_of(cx, core_of(earlier))

        def complain(problem: Problem, last_value: Val) -> None:
            span = conflict.start.load() - base, conflict.end.load() - base
            values = [mode, conflict.mode.load(), memory, last_value]
            values.append(named_thread(epoch) | named_thread(earlier))
            report(
                cx, problem, here=place_of(epoch), other=place_of(earlier), span=span, values=values
            )

        def within_core() -> None:
            has_no_flag = pipe_of(earlier).eq(SCALAR) & pipe.eq(FIX)
            barrier = pipe.eq(MTE2).select(1, 2)
            fix = pipe_of(earlier).eq(pipe).select(barrier, has_no_flag.select(3, 0))
            complain(RACE, fix)

        def between_cores() -> None:
            index = other.block_idx.load()
            is_unpublished = table.published_elements.load().ne(0) & pipe_of(earlier).ne(SCALAR)

            def across_blocks() -> None:
                cx.if_(
                    is_unpublished,
                    lambda: complain(RACE_BESIDE_ATOMICS, index),
                    lambda: complain(RACE_OF_BLOCKS, index),
                )

            def within_block() -> None:
                cube = own.block.load() * len(MIXED_BLOCK)
                has_cube = own.number.load().eq(cube) | other.number.load().eq(cube)
                cx.if_(
                    has_cube & cx.state.pipeline.position.load().ne(0),
                    lambda: complain(_RACE_IN_PIPELINE, index),
                    lambda: complain(RACE_IN_BLOCK, index),
                )

            in_block = other.block.load().eq(own.block.load())
            are_stores = mode.eq(Mode.WRITE) & conflict.mode.load().eq(Mode.WRITE)
            is_repeat = are_stores & repetition(cx).load().eq(Repetition.EXACT)
            cx.if_(
                in_block,
                within_block,
                lambda: cx.if_(~is_repeat, across_blocks),
            )

        cx.if_(other.number.load().eq(own.number.load()), within_core, between_cores)

    cx.for_(0, table.conflict_count.load(), 1, report_conflict, plain=True)
    table.conflict_count.store(0)
