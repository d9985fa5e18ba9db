"""The state of one call from C, and of each of its host threads."""

from collections.abc import Callable, Sequence

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext


class Thread(abi.Record):
    """The start of the memory mapping of one host thread."""

    mapped_bytes = abi.Word()
    launch = abi.Pointer()
    handle = abi.Word()
    """The `pthread_t`, if the thread `is_started`."""
    is_started = abi.Word()
    reports = abi.Word()
    """The result of the entry point."""
    cores = abi.FlexibleArray(abi.Bytes(abi.CORE_BYTES, alignment=abi.PADDING_BYTES))
    """The memory that the kernel's `abi.Schedule` asks for."""

    def core(self, index: Val | int) -> abi.Core:
        return abi.Core(self.cores[index])

    @property
    def worker(self) -> abi.Worker:
        return self.core(0).own_worker


class Call(abi.Record):
    """The state of a call, on the stack of the exported function."""

    error = abi.Pointer()
    """The calling thread's error text."""
    launch = abi.Pointer()
    line_is_open = abi.Word()
    """Whether what the call has printed so far does not end with a newline."""
    thread_count = abi.Word()
    threads = abi.Array(abi.Pointer(), abi.MAX_THREADS)


def begin_call(cx: FunctionContext) -> Call:
    """Makes the `Call` of an exported function, which hands it to each `@support` function."""
    cx.core = cx.stack(Call.SIZE)
    return this_call(cx)


def this_call(cx: FunctionContext) -> Call:
    """The call that the function serves, which it takes where a kernel takes its core."""
    return Call(cx.core)


def for_threads(
    cx: FunctionContext,
    body: Callable[..., Sequence[Val] | None],
    initial: Sequence[Val] = (),
    start: int = 0,
) -> Sequence[Val]:
    """A loop like `cx.for_`, whose `body` gets each `Thread` of the call."""
    call = this_call(cx)

    def visit(index: Val, *carried: Val) -> Sequence[Val] | None:
        return body(Thread(call.threads[index].load()), *carried)

    return cx.for_(start, call.thread_count.load(), 1, visit, initial, plain=True)
