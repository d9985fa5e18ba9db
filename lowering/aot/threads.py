"""The host threads of a call from C, and the memory of their cores.

No thread outlives its call, so a program may fork or unload the object afterwards. Memory is kept
for the next call, since fresh pages cost more than a small kernel, and is unmapped at exit.

In these functions, `cx.core` is the `Call`, except where it says otherwise.
"""

import mmap
import os
from collections.abc import Callable, Sequence
from enum import IntEnum

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i8, i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.aot import cgroups, libc
from pypto_mlir.lowering.emit.atomics import atomic_exchange, atomic_load
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of, field_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.runtime.launch.executable import VECTOR_CORES

_MAX_THREADS = VECTOR_CORES
_CPU_SET_BYTES = 128
_WHITE_SPACE = " \t\n\v\f\r"
THREADS_VARIABLE = "PYPTO_NUM_THREADS"


class Call(IntEnum):
    """Words on the stack of the exported function."""

    ERROR = 0
    """Points at the calling thread's text."""
    LAUNCH = 1
    LINE_IS_OPEN = 2
    """Whether what the call has printed so far does not end with a newline."""
    THREAD_COUNT = 3
    THREADS = 4
    END = THREADS + _MAX_THREADS


class Thread(IntEnum):
    """Words at the start of a mapping. The cores begin on the next page."""

    MAPPED_BYTES = 0
    LAUNCH = 1
    HANDLE = 2
    IS_STARTED = 3
    REPORTS = 4
    """What the entry point returned."""


def cores_of(thread: Val) -> Val:
    return thread.at(abi.PADDING_BYTES)


def _thread(cx: FunctionContext, index: Val) -> Val:
    return cx.field(Call.THREADS).at(index * abi.WORD_BYTES)


def for_threads(
    cx: FunctionContext,
    body: Callable[..., Sequence[Val] | None],
    initial: Sequence[Val] = (),
    start: int = 0,
) -> Sequence[Val]:
    """Like `cx.loop`, but `body` gets each `Thread` of the call."""

    def visit(index: Val, *carried: Val) -> Sequence[Val] | None:
        return body(_thread(cx, index).load(POINTER), *carried)

    return cx.for_(start, cx.field(Call.THREAD_COUNT).load(), 1, visit, initial, plain=True)


# How many threads


def _cpu_count(cx: FunctionContext) -> Val:
    def online() -> list[Val]:
        name = libc.c_int(cx, os.sysconf_names["SC_NPROCESSORS_ONLN"])
        return [libc.call(cx, "sysconf", name, result=i64).smax(1)]

    if not hasattr(os, "sched_getaffinity"):
        return online()[0]
    cpus = cx.stack(_CPU_SET_BYTES)
    error = libc.call(cx, "sched_getaffinity", libc.c_int(cx, 0), _CPU_SET_BYTES, cpus)
    allowed = cpus.load(int_type(8 * _CPU_SET_BYTES)).intrinsic("ctpop").resize(64)
    return cx.if_(error.ne(0), online, lambda: [allowed])[0]


@support("noinline")
def wanted_threads(cx: FunctionContext) -> Val:
    """As `runtime.settings.thread_count`, but 0 if the variable has no valid value."""

    def skip(text: Val, characters: str) -> Val:
        return text.at(libc.call(cx, "strspn", text, characters, result=i64))

    def default() -> list[Val]:
        return [_cpu_count(cx).smin(cgroups.cpu_quota(cx))]

    def parse() -> list[Val]:
        count = libc.call(cx, "strtoll", start, libc.null(cx), libc.c_int(cx, 10), result=i64)
        rest = skip(skip(start, "0123456789"), _WHITE_SPACE)
        return [rest.load(i8).eq(0).select(count, 0)]

    setting = libc.call(cx, "getenv", THREADS_VARIABLE, result=POINTER)
    start = skip(libc.is_null(cx, setting).select(libc.string(cx, ""), setting), _WHITE_SPACE)
    return cx.if_(start.load(i8).eq(0), default, parse)[0]


# Memory. An idle mapping is known by its address as an integer, and 0 stands for none.


def _pointer(cx: FunctionContext, address: Val) -> Val:
    return cx.value(llvm.IntToPtrOp, [address], POINTER)


def _search_idle(
    cx: FunctionContext, held: Val, goes_on: Callable[[Val], Val], step: Callable[[Val, Val], Val]
) -> Val:
    """Applies `step` to each place for an idle mapping and the one held, while that `goes_on`."""
    places = libc.variable(cx, "idle mappings", _MAX_THREADS * abi.WORD_BYTES)
    return cx.while_(
        lambda index, held: ((index < _MAX_THREADS) & goes_on(held), [index, held]),
        lambda index, held: [index + 1, step(places.at(index * abi.WORD_BYTES), held)],
        [cx.constant(0), held],
    )[1]


def _take_idle(cx: FunctionContext) -> Val:
    def take(place: Val, none: Val) -> Val:
        is_filled = atomic_load(place).ne(0)
        return cx.if_(is_filled, lambda: [atomic_exchange(place, 0)], lambda: [none])[0]

    return _search_idle(cx, cx.constant(0), lambda held: held.eq(0), take)


def _mapped_bytes(cx: FunctionContext, address: Val) -> Val:
    return field_of(_pointer(cx, address), Thread.MAPPED_BYTES)


def _unmap(cx: FunctionContext, address: Val) -> None:
    def unmap() -> None:
        libc.call(cx, "munmap", _pointer(cx, address), _mapped_bytes(cx, address).load())

    cx.if_(address.ne(0), unmap)


def _unmap_idle_at_exit(cx: FunctionContext) -> None:
    name = "pypto.unmap_idle"
    inner, _ = cx.module.define(name, [])  # It ignores the core, so C may leave that out.
    inner.while_(lambda: ((held := _take_idle(inner)).ne(0), [held]), lambda a: _unmap(inner, a))
    inner.finish()

    def arrange() -> None:
        libc.call(cx, "atexit", cx.function_pointer(name))

    cx.if_(atomic_exchange(libc.variable(cx, name, abi.WORD_BYTES), 1).eq(0), arrange)


def _map(cx: FunctionContext, size: Val) -> Val:
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    options = (libc.c_int(cx, value) for value in (access, flags, -1))
    memory = libc.call(cx, "mmap", libc.null(cx), size, *options, 0, result=POINTER)
    address = address_of(memory)

    def prepare() -> list[Val]:
        if hasattr(mmap, "MADV_NOHUGEPAGE"):  # See `runtime.launch.core_memory.Pages`.
            libc.call(cx, "madvise", memory, size, libc.c_int(cx, mmap.MADV_NOHUGEPAGE))
        _mapped_bytes(cx, address).store(size)
        _unmap_idle_at_exit(cx)
        return [address]

    return cx.if_(address.ne(-1), prepare, lambda: [cx.constant(0)])[0]


@support("noinline")
def acquire_threads(cx: FunctionContext, count: Val, core_bytes: Val) -> Val:
    """Finds memory for up to `count` threads, and gives the number that have some."""
    size, total = core_bytes + abi.PADDING_BYTES, cx.field(Call.THREAD_COUNT)

    def enrol(thread: Val) -> None:
        field_of(thread, Thread.LAUNCH).store(cx.field(Call.LAUNCH).load())
        field_of(thread, Thread.REPORTS).store(0)
        cx.clear(cores_of(thread), abi.Worker.warnings.offset)
        _thread(cx, total.load()).store(thread)
        total.store(total.load() + 1)

    def acquire(_: Val) -> None:
        idle = _take_idle(cx)
        (idle_bytes,) = cx.if_(idle.ne(0), lambda: [_mapped_bytes(cx, idle).load()], lambda: [idle])
        (address,) = cx.if_(
            idle_bytes >= size, lambda: [idle], lambda: _unmap(cx, idle) or [_map(cx, size)]
        )
        cx.if_(address.ne(0), lambda: enrol(_pointer(cx, address)))

    total.store(0)
    cx.for_(0, count, 1, acquire, plain=True)
    return total.load()


@support("noinline")
def release_threads(cx: FunctionContext) -> None:
    def release(thread: Val) -> None:
        printed = abi.Worker(cores_of(thread)).output.address.load()
        libc.call(cx, "free", printed, result=None)
        _unmap(cx, _search_idle(cx, address_of(thread), lambda a: a.ne(0), atomic_exchange))

    for_threads(cx, release)


# Running


def run_blocks(cx: FunctionContext, entry: str) -> None:
    """All threads claim blocks from one share, so each meets its blocks in rising order."""
    name = f"{entry}.thread"
    inner, _ = cx.module.define(name, [], POINTER, attributes=["noinline"])  # Of a `Thread`.
    launch = inner.field(Thread.LAUNCH).load(POINTER)
    reports = inner.call(entry, cores_of(inner.core), launch, launch, result=i64)
    inner.field(Thread.REPORTS).store(reports)
    inner.finish(libc.null(inner))

    cx.if_(
        cx.field(Call.THREAD_COUNT).load() > 1,
        lambda: _start_helpers(cx, cx.function_pointer(name)),
    )
    cx.call(name, cx.field(Call.THREADS).load(POINTER), result=POINTER)

    def join(thread: Val) -> None:
        def wait() -> None:
            libc.call(cx, "pthread_join", field_of(thread, Thread.HANDLE).load(), libc.null(cx))

        cx.if_(field_of(thread, Thread.IS_STARTED).load().ne(0), wait)

    for_threads(cx, join, start=1)


@support("noinline")
def _start_helpers(cx: FunctionContext, function: Val) -> None:
    """If the system has no thread to spare, the others take its blocks."""

    def start(thread: Val) -> None:
        handle = field_of(thread, Thread.HANDLE)
        error = libc.call(cx, "pthread_create", handle, libc.null(cx), function, thread)
        field_of(thread, Thread.IS_STARTED).store(error.eq(0).resize(64))

    for_threads(cx, start, start=1)
