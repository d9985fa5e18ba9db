"""The door through which rules and micro-kernels reach memory that copy elision may have aliased.

A caller sees the bytes that it would if every copy were made, whatever overlaps what.
An op that does not is preceded by `pl.recall_tiles`; see `PipedOp.FOLLOWS_DEFERRED_COPIES`. In a
module that defers no copy, none of these functions emits more than an address.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import i1

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies, pending_loop
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, SharedModule, support
from pypto_mlir.lowering.native.hooks import Hooks


class ElisionHooks(Hooks):
    """The extension of a module in which some copy is deferred."""

    def begin_launch(self, cx: FunctionContext) -> None:
        cx.header.own_worker.elision.cached_footprints.store(0)

    def stop_block(self, cx: FunctionContext) -> None:
        pending_loop.flush(cx)


def is_enabled(cx: FunctionContext) -> bool:
    """Whether a tile may be an alias. Shared code cannot know, and an empty table does no harm."""
    return ElisionHooks in cx.module.extensions or isinstance(cx.module, SharedModule)


class Source(NamedTuple):
    """Where the lines of a part of Vec memory can be read."""

    pointer: Val
    step: Val
    in_tensor: Val


@support()
def _before_reading(cx: FunctionContext, *parts: Val) -> None:
    pending_loop.flush_before(cx, Rect(*parts), is_write=False)


def vec_source(cx: FunctionContext, rect: Rect, overrun: Operand = 0) -> Source:
    """Finds a part of Vec memory that is only read: in the tensor that it is an alias of, if any.

    The reader may also read `overrun` bytes after each line, if they decide nothing.
    """
    if not is_enabled(cx):
        return Source(cx.vec(rect.start), rect.step, cx.constant(0, i1))
    place = deferred_copies.look_up(cx, rect, overrun)
    is_alias = place.start.ne(0)
    cx.if_(
        is_alias, lambda: _before_reading(cx, *place), lambda: deferred_copies.materialize(cx, rect)
    )
    pointer = is_alias.select(pointer_to(place.start), cx.vec(rect.start))
    return Source(pointer, is_alias.select(place.step, rect.step), is_alias)


def vec_in_place(cx: FunctionContext, rect: Rect, *, overwritten: Val | bool = False) -> Val:
    """The pointer to a part of Vec memory itself, which holds its bytes unless `overwritten`."""
    if is_enabled(cx):
        deferred_copies.materialize(cx, rect, overwritten=overwritten)
    return cx.vec(rect.start)


def before_tensor_read(cx: FunctionContext) -> None:
    """Brings tensors up to date, for an op that reads one directly or for a core that ends."""
    if is_enabled(cx):
        pending_loop.flush(cx)


def before_tensor_write(cx: FunctionContext, pointer: Val, size: Operand) -> None:
    """Materialises the aliases of some bytes of a tensor."""
    if is_enabled(cx):
        deferred_copies.unshare(cx, Rect.run(address_of(pointer), size))


def materialize_all(cx: FunctionContext) -> None:
    before_tensor_read(cx)
    vec_in_place(cx, Rect.run(cx.constant(0), abi.VEC_BYTES))
