"""The happens-before edges of atomics: from pipe S of a writer to that of whoever reads its value.

Each element has a clock, which a write releases and a read acquires. A result that is dropped
orders nothing, since the core cannot tell what it has read.
"""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.races.state_table import Kind, entry, find, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import SCALAR, acquire, own_clocks, release
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.pl.atomics import locate

_MOST_CLOCKS = 4096
"""A clock takes up to 6 KiB. Further elements share one, which can only hide a race."""


class _Element(abi.Record):
    clock = abi.Pointer()
    """Null until the element is written."""


def _element(cx: FunctionContext, address: Val) -> _Element:
    return _Element(entry(cx, Kind.ATOMIC, address, _Element.SIZE))


def observe(cx: FunctionContext, op: pl.AtomicOp) -> None:
    """Orders the core after the element's writers. It precedes the record of the op's access."""
    if op.is_observed:
        pointer, index, count = locate(cx, op)
        cx.if_(
            index.compare("ult", count), lambda: acquire_element(cx, SCALAR, address_of(pointer))
        )


def publish(cx: FunctionContext, op: pl.AtomicOp) -> None:
    """Leaves the core's clock with the element, if the op has written it."""
    if op.is_observed:  # The core has waited for the result.
        own_clocks(cx).finish_scalar_work()
    if isinstance(op, pl.AtomicLoadOp):
        return
    pointer, index, count = locate(cx, op)
    has_written = index.compare("ult", count)
    if isinstance(op, pl.AtomicCasOp):
        has_written &= cx.lowered[op.result].bits().eq(cx.lowered[op.compare].bits())
    replaces = isinstance(op, pl.AtomicStoreOp)
    cx.if_(has_written, lambda: _release(cx, address_of(pointer), replaces=replaces))


@support("noinline", shared=True)
def acquire_element(cx: FunctionContext, pipe: Val, address: Val) -> None:
    own_clocks(cx)  # The first use of any clock makes the state table.
    element = _Element(find(cx, Kind.ATOMIC, address))
    cx.if_(arena.exists(element.ptr), lambda: acquire(cx, pipe, element.clock.load()))


@support("noinline", shared=True)
def _release(cx: FunctionContext, address: Val, *, replaces: bool) -> None:
    """With `replaces`, the new value owes nothing to earlier writers, so they are forgotten."""
    size, table = own_clocks(cx).clock_bytes.load(), state_table(cx)
    slot, shared = _element(cx, address).clock, table.shared_clock

    def add_clock() -> None:
        count = fetch_add(table.published_elements, 1)
        cx.if_(count.eq(_MOST_CLOCKS), lambda: shared.store(arena.allocate(cx, size)))
        cx.if_(
            count < _MOST_CLOCKS,
            lambda: slot.store(arena.allocate(cx, size)),
            lambda: slot.store(shared.load()),
        )

    cx.if_(~arena.exists(slot.load()), add_clock)
    clock = slot.load()
    if replaces:
        cx.if_(address_of(clock).ne(address_of(shared.load())), lambda: cx.clear(clock, size))
    release(cx, SCALAR, clock)
