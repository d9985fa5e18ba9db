"""The door through which rules and micro-kernels reach memory that copy elision may have aliased.

A caller sees the bytes that it would if every copy were made, whatever overlaps what.
An op that does not is preceded by `pl.recall_tiles`; see `PipedOp.FOLLOWS_DEFERRED_COPIES`. In a
module that defers no copy, none of these functions emits more than an address.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies, pending_loop, streaming
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, SharedModule, support
from pypto_mlir.lowering.native.hooks import BlockCore, Hooks


class ElisionHooks(Hooks):
    """The extension of a module in which some copy is deferred."""

    bytes_per_core = pending_loop.POOL_BYTES

    def begin_launch(self, cx: FunctionContext) -> None:
        def reset() -> None:
            cx.header.own_worker.elision.cached_footprints.store(0)
            pending_loop.state_of(cx).function.store(0)

        _for_each_core(cx, reset)

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        # A thread's blocks reuse one core, or else all begin before any has deferred a loop.
        core.header.state.elision.has_pending_loop.store(_pending_function(cx))
        core.header.elision.pending.pool.store(core.memory)

    def end_launch(self, cx: FunctionContext) -> Operand:
        _for_each_core(
            cx, lambda: cx.if_(_pending_function(cx).ne(0), lambda: pending_loop.run(cx))
        )
        streaming.fence(cx)
        return 0


def _for_each_core(cx: FunctionContext, emit: Callable[[], object]) -> None:
    """Emits code with each of the thread's cores as `cx.core`. A stand-in has none."""
    first = cx.core

    def visit(index: Val) -> None:
        cx.core = first.at(index * abi.CORE_BYTES)
        emit()
        cx.core = first

    cx.for_(0, cx.header.own_worker.core_count.load(), 1, visit, plain=True)


def _pending_function(cx: FunctionContext) -> Val:
    return pending_loop.state_of(cx).function.load(i64)


def is_enabled(cx: FunctionContext) -> bool:
    """Whether a tile may be an alias. Shared code cannot know, and an empty table does no harm."""
    return ElisionHooks in cx.module.extensions or isinstance(cx.module, SharedModule)


class Source(NamedTuple):
    """Where the lines of a part of Vec memory can be read."""

    pointer: Val
    step: Val
    in_tensor: Val
    ahead: Val
    """The distance to what will probably be read next in its place, or 0."""


class _FoundSource(abi.Record):
    start = abi.Pointer()
    step = abi.Word()
    ahead = abi.Word()


@support("noinline", shared=True)
def _find_source(cx: FunctionContext, found: Val, overrun: Val, *parts: Val) -> Val:
    rect = Rect(*parts)
    exists, place, entry = deferred_copies.look_up(cx, rect, overrun)

    def in_tensor() -> None:
        _FoundSource(found).assign(start=place.start, step=place.step, ahead=entry.ahead)
        # A loop that only reads the same buffer need not run first, but then both share the cache.
        pending_loop.flush_before(cx, place)

    def in_vec() -> None:
        _FoundSource(found).assign(start=cx.vec(rect.start), step=rect.step, ahead=0)
        deferred_copies.materialize(cx, rect)

    cx.if_(exists, in_tensor, in_vec)
    return exists


def vec_source(cx: FunctionContext, rect: Rect, overrun: Operand = 0) -> Source:
    """Finds a part of Vec memory that is only read: in the tensor that it is an alias of, if any.

    The reader may also read `overrun` bytes after each line, if they decide nothing.
    """
    if not is_enabled(cx):
        return Source(cx.vec(rect.start), rect.step, cx.constant(0, i1), cx.constant(0))
    found = _FoundSource(cx.stack(_FoundSource.SIZE))
    in_tensor = _find_source(cx, found.ptr, overrun, *rect)
    return Source(found.start.load(), found.step.load(), in_tensor, found.ahead.load())


def vec_in_place(cx: FunctionContext, rect: Rect, *, overwritten: Val | bool = False) -> Val:
    """The pointer to a part of Vec memory itself, which holds its bytes unless `overwritten`."""
    if is_enabled(cx):
        deferred_copies.materialize(cx, rect, overwritten=overwritten)
    return cx.vec(rect.start)


def before_tensor_read(cx: FunctionContext) -> None:
    """Brings tensors up to date, for an op that reads one directly."""
    if is_enabled(cx):
        pending_loop.flush(cx)


def before_element_read(cx: FunctionContext, pointer: Val, size: Operand) -> None:
    """Brings some bytes of a tensor up to date. A loop that writes another one stays pending."""
    if is_enabled(cx):
        pending_loop.flush_before(cx, Rect.run(address_of(pointer), size), only_result=True)


def before_tensor_write(cx: FunctionContext, pointer: Val, size: Operand) -> None:
    """Materialises the aliases of some bytes of a tensor."""
    if is_enabled(cx):
        deferred_copies.unshare(cx, Rect.run(address_of(pointer), size))


def materialize_all(cx: FunctionContext) -> None:
    before_tensor_read(cx)
    vec_in_place(cx, Rect.run(cx.constant(0), abi.VEC_BYTES))
