"""The host threads of a call from C, and the memory of their cores.

No thread outlives its call, so a program may fork or unload the object afterwards. Memory is kept
for the next call, since fresh pages cost more than a small kernel, and is unmapped at exit.
"""

import mmap
from collections.abc import Callable

from xdsl.dialects.builtin import i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.call import Thread, for_threads, this_call
from pypto_mlir.lowering.emit.atomics import atomic_exchange, atomic_load
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support

# Memory


class _FreeList(abi.Record):
    """The mappings that no call is using."""

    slots = abi.Array(abi.Word(), abi.MAX_THREADS)
    """Each is 0 or the address of a `Thread`, as an integer so that atomics can exchange it."""


def _search_idle(
    cx: FunctionContext, held: Val, goes_on: Callable[[Val], Val], step: Callable[[Val, Val], Val]
) -> Val:
    """Replaces `held` by `step(slot, held)` for each slot of the free list, while it `goes_on`."""
    slots = _FreeList(libc.variable(cx, "idle mappings", _FreeList.SIZE)).slots
    return cx.while_(
        lambda index, held: ((index < abi.MAX_THREADS) & goes_on(held), [index, held]),
        lambda index, held: [index + 1, step(slots[index], held)],
        [cx.constant(0), held],
    )[1]


def _take_idle(cx: FunctionContext) -> Val:
    """Takes a mapping out of the free list, and gives its address, or 0 if there is none."""

    def take(slot: Val, none: Val) -> Val:
        is_filled = atomic_load(slot).ne(0)
        return cx.if_(is_filled, lambda: [atomic_exchange(slot, 0)], lambda: [none])[0]

    return _search_idle(cx, cx.constant(0), lambda held: held.eq(0), take)


def _unmap(cx: FunctionContext, address: Val) -> None:
    def unmap() -> None:
        thread = Thread(pointer_to(address))
        libc.call(cx, "munmap", thread.ptr, thread.mapped_bytes.load())

    cx.if_(address.ne(0), unmap)


def _unmap_idle_at_exit(cx: FunctionContext) -> None:
    name = "pypto.unmap_idle"
    handler, _ = libc.object_of(cx).define_c_function(name, [])

    def take() -> tuple[Val, list[Val]]:
        address = _take_idle(handler)
        return address.ne(0), [address]

    handler.while_(take, lambda address: _unmap(handler, address))
    handler.finish()

    def register() -> None:
        libc.call(cx, "atexit", cx.function_pointer(name))

    is_registered = libc.variable(cx, name, abi.WORD_BYTES)
    cx.if_(atomic_exchange(is_registered, 1).eq(0), register)


def _map(cx: FunctionContext, size: Val) -> Val:
    """Gives the address of a new mapping, or 0 if the system refuses."""
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    options = (libc.c_int(cx, value) for value in (access, flags, -1))
    memory = libc.call(cx, "mmap", libc.null(cx), size, *options, 0, result=POINTER)
    address = address_of(memory)

    def prepare() -> list[Val]:
        if hasattr(mmap, "MADV_NOHUGEPAGE"):  # See `runtime.launch.core_memory.Pages`.
            libc.call(cx, "madvise", memory, size, libc.c_int(cx, mmap.MADV_NOHUGEPAGE))
        Thread(memory).mapped_bytes.store(size)
        _unmap_idle_at_exit(cx)
        return [address]

    return cx.if_(address.ne(-1), prepare, lambda: [cx.constant(0)])[0]


@support("noinline")
def acquire_threads(cx: FunctionContext, count: Val, core_bytes: Val) -> Val:
    """Finds memory for up to `count` threads, and gives the number that have some."""
    call, size = this_call(cx), core_bytes + Thread.cores.offset

    def enrol(thread: Thread) -> None:
        thread.assign(launch=call.launch.load(), reports=0)
        # The fields from `warnings` on are written before they are read.
        cx.clear(thread.worker.ptr, abi.Worker.warnings.offset)
        index = call.thread_count.load()
        call.threads[index].store(thread.ptr)
        call.thread_count.store(index + 1)

    def acquire(_: Val) -> None:
        idle = _take_idle(cx)

        def replace() -> list[Val]:
            _unmap(cx, idle)
            return [_map(cx, size)]

        (idle_bytes,) = cx.if_(
            idle.ne(0),
            lambda: [Thread(pointer_to(idle)).mapped_bytes.load()],
            lambda: [cx.constant(0)],
        )
        (address,) = cx.if_(idle_bytes >= size, lambda: [idle], replace)
        cx.if_(address.ne(0), lambda: enrol(Thread(pointer_to(address))))

    call.thread_count.store(0)
    cx.for_(0, count, 1, acquire, plain=True)
    return call.thread_count.load()


@support("noinline")
def release_threads(cx: FunctionContext) -> None:
    """Frees the print buffers, and puts the mappings on the free list as far as it has room."""

    def release(thread: Thread) -> None:
        libc.call(cx, "free", thread.worker.output.address.load(), result=None)
        address = address_of(thread.ptr)
        _unmap(cx, _search_idle(cx, address, lambda held: held.ne(0), atomic_exchange))

    for_threads(cx, release)


# Running


def _define_thread_function(module: libc.ObjectContext, entry: str) -> str:
    """Defines the function that runs a `Thread`, in the form that `pthread_create` takes."""
    name = f"{entry}.thread"
    cx, (pointer,) = module.define_c_function(name, [POINTER], POINTER, attributes=["noinline"])
    thread = Thread(pointer)
    launch = abi.Launch(thread.launch.load())
    reports = cx.call(entry, thread.core(0).ptr, launch.ptr, launch.blocks.ptr, result=i64)
    thread.reports.store(reports)
    cx.finish(libc.null(cx))
    return name


def run_blocks(cx: FunctionContext, entry: str) -> None:
    """Runs the launch to its end.

    All threads claim blocks from one share, so each meets its blocks in rising order.
    """
    call, name = this_call(cx), _define_thread_function(libc.object_of(cx), entry)

    def join(thread: Thread) -> None:
        def wait() -> None:
            libc.call(cx, "pthread_join", thread.handle.load(), libc.null(cx))

        cx.if_(thread.is_started.load().ne(0), wait)

    cx.if_(call.thread_count.load() > 1, lambda: _start_helpers(cx, cx.function_pointer(name)))
    cx.call(name, call.threads[0].load(), result=POINTER)
    for_threads(cx, join, start=1)


@support("noinline")
def _start_helpers(cx: FunctionContext, function: Val) -> None:
    """Starts every thread but the caller's. If one cannot start, the others take its blocks."""

    def start(thread: Thread) -> None:
        error = libc.call(cx, "pthread_create", thread.handle, libc.null(cx), function, thread.ptr)
        thread.is_started.store(error.eq(0).resize(64))

    for_threads(cx, start, start=1)
