"""The pending loop: an elementwise loop from tensors to a tensor that has been deferred.

`lowering.library.coalescing` starts and widens it. It runs before anything could tell that it has
not: before its operands are written, before its result is read, and when the core ends.
"""

from xdsl.dialects.builtin import i64

from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support


def _is_pending(cx: FunctionContext) -> Val:
    return cx.state.elision.pending_loop.load(i64).ne(0)


@support("noinline", "no-builtins", shared=True)
def _run(cx: FunctionContext) -> None:
    loop = cx.state.elision.pending_loop.load()
    cx.state.elision.pending_loop.store(0)
    cx.call_pointer(loop, cx.core, cx.header.elision.pending_arguments)


def flush(cx: FunctionContext) -> None:
    """Runs the pending loop, if there is one."""
    cx.if_(_is_pending(cx), lambda: _run(cx))


def set_tiles(cx: FunctionContext, rects: list[Rect]) -> None:
    """Notes the parts of tensors that the pending loop uses. The first is its destination."""
    tables = cx.header.elision
    tables.pending_tile_count.store(len(rects))
    for index, rect in enumerate(rects):
        rect.store(tables.pending_tiles[index])


def flush_before(cx: FunctionContext, rect: Rect, *, is_write: bool) -> None:
    """Runs the pending loop if an access to part of a tensor depends on it."""
    tables = cx.header.elision

    def test(index: Val) -> None:
        cx.if_(Rect.load(tables.pending_tiles[index]).may_overlap(rect), lambda: flush(cx))

    count = tables.pending_tile_count.load() if is_write else 1
    cx.if_(_is_pending(cx), lambda: cx.for_(0, count, 1, test, plain=True))
