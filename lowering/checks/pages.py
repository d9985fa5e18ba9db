"""Pages: the pieces into which checks cut the range of addresses, each with state of its own."""

from collections.abc import Callable
from typing import TypeVar

from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext

PAGE_BITS = 14

_Page = TypeVar("_Page")


def visit_pages(
    cx: FunctionContext,
    start: Val,
    end: Val,
    page_at: Callable[[Val], _Page],
    visit: Callable[[_Page, Val, Val, Val], None],
) -> None:
    """Visits each page of some bytes, its first address, and their offsets in it."""

    def visit_page(number: Val) -> None:
        page, origin = page_at(number), number << PAGE_BITS
        visit(page, origin, (start - origin).smax(0), (end - origin).smin(1 << PAGE_BITS))

    cx.for_(start >> PAGE_BITS, ((end - 1) >> PAGE_BITS) + 1, 1, visit_page, plain=True)
