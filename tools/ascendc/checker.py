"""The checker of `lowering.checks`, as an object file for the C++ host to call.

Each function here becomes `pypto_check_NAME`, which `host/checks/checks.h` declares. It takes the
memory of a core, which is the checker's own, and then words.
"""

import inspect
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from xdsl.dialects.builtin import ModuleOp, i1, i64

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.backend.llvm_tools import to_object
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.hazards import conflicts as barriers
from pypto_mlir.lowering.checks.hazards import tracing
from pypto_mlir.lowering.checks.hazards.records import Log
from pypto_mlir.lowering.checks.hazards.rules import ORDERS
from pypto_mlir.lowering.checks.hazards.runs import Steps
from pypto_mlir.lowering.checks.hazards.tracing import AliasSet
from pypto_mlir.lowering.checks.races import conflicts, epochs, happens_before, retirement, rewrites
from pypto_mlir.lowering.checks.races.accesses import record_log
from pypto_mlir.lowering.checks.races.shadow_memory import ShadowAccess, chip_address
from pypto_mlir.lowering.checks.races.state_table import CORE_BITS
from pypto_mlir.lowering.checks.races.vector_clocks import ALL, PIPES, clocks_of, drain, own_clocks
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, each_set_bit
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.tools.ascendc.findings import BLOCK_CORES, FIRST_PLACE, PLACE_LIMIT, RETIRED_BLOCK

_GLOBAL, _UB = 0, conflicts.MEMORIES.index("Vec")
_REGISTER_WORDS = vf.REGISTER_BYTES // WORD_LANES

_EXPORTS: list[Callable[..., None]] = []
_export = _EXPORTS.append


# Launches. Each block is a core of its own, and the host retires them when the numbers run out.


@_export
def _begin_launch(cx: FunctionContext) -> None:
    cx.header.assign(worker=cx.core, subblock_num=1)
    cx.worker.core_count.store(1)
    arena.ArenaHooks().begin_launch(cx)
    cx.header.launch.store(arena.allocate(cx, abi.Launch.SIZE))
    cx.state.checks.clocks.store(0)
    cx.header.block_idx.store(retirement.RETIRED)
    own_clocks(cx).assign(block=RETIRED_BLOCK, block_idx=RETIRED_BLOCK)


@_export
def _end_launch(cx: FunctionContext) -> None:
    arena.ArenaHooks().end_launch(cx)


@_export
def _begin_block(cx: FunctionContext, index: Val, core: Val) -> None:
    def reuse() -> None:
        cx.state.checks.clocks.store(clocks_of(cx, core).ptr)
        drain(cx, ALL)  # What the core's last block did to UB is over.

    cx.header.block_idx.store(core)
    cx.if_(index < core, lambda: cx.state.checks.clocks.store(0), reuse)
    own_clocks(cx).assign(block=index, block_idx=index)
    cx.header.block_idx.store(index)


@_export
def _end_block(cx: FunctionContext) -> None:
    def clear(offset: Val) -> None:
        word = cx.state.pipe_flags.at(offset)
        each_set_bit(cx, word.load(), lambda bit: await_flag(cx, offset * 8 + bit))

    happens_before.report_set_flags(cx)
    cx.for_(0, abi.CoreState.pipe_flags.size, abi.WORD_BYTES, clear, plain=True)


@_export
def _retire(cx: FunctionContext, start: Val, end: Val) -> None:
    retirement.retire(cx, start, end)


# Syncs


def _flag_bit(pipe: Val, tpipe: Val, event: Val) -> Val:
    return (pipe * len(PIPES) + tpipe) * pl.FLAG_COUNT + event


def _store_flag(cx: FunctionContext, bit: Val, *, is_set: bool) -> None:
    word, mask = cx.state.pipe_flags.at((bit >> 6) * abi.WORD_BYTES), cx.constant(1) << (bit & 63)
    word.store(word.load() | mask if is_set else word.load() & ~mask)


def await_flag(cx: FunctionContext, bit: Val) -> None:
    _store_flag(cx, bit, is_set=False)
    waiter = (bit >> (pl.FLAG_COUNT - 1).bit_length()) & (len(PIPES) - 1)
    happens_before.await_flag(cx, bit, waiter)


@_export
def _notify(cx: FunctionContext, place: Val, pipe: Val, tpipe: Val, event: Val) -> None:
    _store_flag(cx, bit := _flag_bit(pipe, tpipe, event), is_set=True)
    happens_before.set_flag(cx, place, bit, pipe, tpipe)


@_export
def _wait(cx: FunctionContext, pipe: Val, tpipe: Val, event: Val) -> None:
    await_flag(cx, _flag_bit(pipe, tpipe, event))


@_export
def _sync(cx: FunctionContext) -> None:
    drain(cx, ALL)


# Copies and plain accesses


def _record(cx: FunctionContext, memory: int, base: Val, data: Operand, *operand: Val) -> None:
    place, pipe, writes, start, end = operand
    mode = writes.ne(0).select(Mode.WRITE, Mode.READ)
    access = ShadowAccess.start(cx, place, pipe, mode, cx.constant(memory), base, data)
    access.touch(start, end)
    access.finish()


@_export
def _ub(
    cx: FunctionContext, place: Val, pipe: Val, writes: Val, start: Val, end: Val, data: Val
) -> None:
    _record(cx, _UB, chip_address(cx, cx.constant(_UB)), data, place, pipe, writes, start, end)


@_export
def _global(
    cx: FunctionContext, place: Val, pipe: Val, writes: Val, start: Val, end: Val, base: Val
) -> None:
    _record(cx, _GLOBAL, base, writes.ne(0).select(base, 0), place, pipe, writes, start, end)


@_export
def _settle(cx: FunctionContext) -> None:
    rewrites.settle(cx)


# Vector functions


def _current_log(cx: FunctionContext) -> Log:
    return Log(cx.worker.checks.arena.access_log.load())


@_export
def _open_log(cx: FunctionContext, sites: Val) -> None:
    tracing.open_log(cx, sites)


@_export
def _describe(cx: FunctionContext, site: Val, place: Val, writes: Val, aliases: Val) -> None:
    _current_log(cx).sites[site].assign(place=place, is_store=writes, aliases=aliases)


@_export
def _log(
    cx: FunctionContext, number: Val, address: Val, bits: Val, low: Val, high: Val, followed: Val
) -> None:
    """Logs the bytes of a register that have a bit set. `followed` is a store's set of loads."""
    log = _current_log(cx)
    site = log.sites[number]

    def follow_word(index: Val, horizon: Val) -> list[Val]:
        def follow(bit: Val, horizon: Val) -> list[Val]:
            load = log.sites[index * WORD_LANES + bit]
            return [horizon.smax(load.await_at(log.now.load()))]

        word = AliasSet(pointer_to(followed)).words[index].load()
        return [*each_set_bit(cx, word, follow, [horizon])]

    barrier = site.writes.select(log.vst_vst.load(), log.vst_vld.load())
    (horizon,) = cx.for_(0, log.alias_words.load(), 1, follow_word, [barrier], plain=True)
    is_bounded, steps = cx.constant(0, i1), cx.constant(Steps.BOTH)
    access = tracing.Access(log.ptr, site.ptr, low, high, is_bounded, horizon, steps)
    words = [pointer_to(bits).at(k * abi.WORD_BYTES).load() for k in range(_REGISTER_WORDS)]
    end, lane = address + vf.REGISTER_BYTES, cx.constant(0)
    cx.if_(
        reduce(operator.and_, words).eq(-1),
        lambda: tracing.touch(cx, access, address, end, lane),
        lambda: tracing.touch_lanes(cx, access, address, words, 0, 1),
    )


@_export
def _barrier(cx: FunctionContext, mode: Val) -> None:
    log = _current_log(cx)
    log.now.store(now := log.now.load() + 1)
    for known, orders in ORDERS.items():
        for word in (log.ptr.at(order.offset) for order in orders):
            word.store(mode.eq(known.value).select(now, word.load()))


@_export
def _close_log(cx: FunctionContext, sites: Val) -> None:
    record_log(cx, _current_log(cx).ptr, sites)


# Wording. The values in the formats are those of the checker's own problems.

_ACCESS = (
    "{here.op} {0:reads|writes} {span} of {here.tile}, and nothing makes it wait for {other.op}"
)
_WHICH = "which {1:reads|writes} them"
_TO_PIPE = f"PIPE_{{1:{'|'.join(pipe.name for pipe in PIPES)}}}"
_FLAG = f"EVENT_ID{{0}} from PIPE_{{here.pipe}} to {_TO_PIPE}"
_PAIR = "(PIPE_{other.pipe}, PIPE_{here.pipe}, id)"
_ANY_SYNC = f"asc_sync_notify{_PAIR} and asc_sync_wait{_PAIR}, or asc_sync(),"


def _missing_barrier(mode: vf.MemBarMode, verb: str, earlier: str) -> tuple[str, str]:
    return (
        f"{{here.op}} {verb} {{span}} of {{here.tile}}, which an earlier {{other.op}} {earlier}, "
        f"with no asc_mem_bar of type {mode.name} between them",
        f"add asc_mem_bar({mode.name}) between the two",
    )


WORDINGS = {
    conflicts.RACE: (
        f"{_ACCESS} on PIPE_{{other.pipe}}, {_WHICH}",
        f"put {{3:{_ANY_SYNC}{'|asc_sync()' * 3}}} between the two",
    ),
    conflicts.RACE_OF_BLOCKS: (
        f"{_ACCESS} in block {{3}}, {_WHICH}",
        "give each block its own bytes, or do the later access in a second launch",
    ),
    rewrites.LOADED_AGAIN: (
        "{here.op} writes {span} of {here.tile}, and nothing makes it wait for {other.op}, which "
        "writes them too; that does no harm only as long as both bring the same values",
        "remove one of the two, or put asc_sync() between them",
    ),
    happens_before.SET_TWICE: (
        f"{{here.op}} sets {_FLAG} again before any wait, which is undefined on the device",
        "wait for the first with asc_sync_wait, or use another event",
    ),
    happens_before.LEFT_SET: (
        f"{_FLAG} is still set when the kernel ends",
        "wait for it with asc_sync_wait before the end, or remove this asc_sync_notify",
    ),
    barriers.STORE_THEN_LOAD: _missing_barrier(vf.MemBarMode.VST_VLD, "reads", "writes"),
    barriers.LOAD_THEN_STORE: _missing_barrier(vf.MemBarMode.VLD_VST, "overwrites", "reads"),
    barriers.TWO_STORES: _missing_barrier(vf.MemBarMode.VST_VST, "overwrites", "writes"),
}
"""The message and the fix, in Ascend C's words, of each problem that a program can have."""


def compile_checker() -> tuple[bytes, dict[int, Problem]]:
    """The object file, and the problems that it reports by their numbers."""
    module = ModuleContext(target_named(HOST))
    for emit in _EXPORTS:
        words = [i64] * (len(inspect.signature(emit).parameters) - 1)
        cx, arguments = module.define(f"pypto_check{emit.__name__}", words, public=True)
        emit(cx, *arguments)
        cx.finish()
    assert len(module.sites) < FIRST_PLACE
    assert BLOCK_CORES < 1 << CORE_BITS
    assert PLACE_LIMIT <= 1 << epochs.PLACE_BITS
    problems = {
        number: problem
        for (problem, _), number in module.sites.items()
        if isinstance(problem, Problem)
    }
    for number, problem in problems.items():
        message, fix = WORDINGS.get(problem, (problem.message, problem.fix))
        problems[number] = replace(problem, message=message, fix=fix)
    lowered = ModuleOp([*module.tables.values(), *module.functions.values()])
    return to_object(lowered, locations=False), problems
