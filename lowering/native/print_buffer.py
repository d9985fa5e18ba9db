"""Appending printed values to the buffer that `lowering.abi.printing` describes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.printing import MAX_BYTES, Entry, Speaker, Template
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.native.run_ahead import await_visit


class Thread(NamedTuple):
    """The fields of a `Speaker`."""

    phase: Val
    block: Val
    thread: Val


def room(cx: FunctionContext, thread: Thread | None = None) -> Val:
    """The most bytes of payload that this core's next entry can have; negative if none fits."""
    return MAX_BYTES - Entry.SIZE - (Speaker.SIZE if thread else 0) - cx.state.printed_bytes.load()


def cut(cx: FunctionContext) -> None:
    """Drops whatever this core prints from now on, so that its output has no holes."""
    cx.state.printed_bytes.store(MAX_BYTES)
    cx.worker.output.was_cut.store(1)


def append(
    cx: FunctionContext,
    template: Template,
    size: Operand,
    fill: Callable[[Val], None],
    thread: Thread | None = None,
) -> None:
    """Adds an entry, if it fits. `fill` writes its `size` bytes of payload."""
    await_visit(cx)
    site = cx.site(replace(template, on_cube=cx.core_kind is Core.CUBE, in_thread=bool(thread)))
    whole_words = (cx.index(size) + (abi.WORD_BYTES - 1)) & ~(abi.WORD_BYTES - 1)
    start = _reserve(cx, site, whole_words + Speaker.SIZE if thread else whole_words)

    def write() -> None:
        payload = cx.worker.output.address.load().at(start)
        if thread:
            Speaker(payload).assign(**thread._asdict())
        fill(payload.at(Speaker.SIZE) if thread else payload)

    cx.if_(start.ne(0), write)


@support(*COLD)
def _reserve(cx: FunctionContext, site: Val, payload: Val) -> Val:
    """Writes a header, and gives the offset of the payload in the buffer, or 0 if there is none."""
    buffer = cx.worker.output
    address, size, capacity = buffer.address, buffer.size, buffer.capacity
    start, fits = size.load(), payload <= room(cx)
    end = start + payload + Entry.SIZE

    def grow() -> None:
        larger = end * 2
        moved = cx.call_libc("realloc", address.load(), larger, result=POINTER)

        def keep() -> None:
            address.store(moved)
            capacity.store(larger)

        cx.if_(address_of(moved).ne(0), keep)

    def write_header() -> list[Val]:
        entry, printed = address.load().at(start), cx.state.printed_bytes
        Entry(entry).assign(
            site=site,
            block_idx=cx.header.block_idx.load(),
            subblock_num=cx.header.subblock_num.load(),
            payload_bytes=payload,
        )
        size.store(end)
        printed.store(printed.load() + end - start)
        return [start + Entry.payload.offset]

    def drop() -> list[Val]:
        cut(cx)
        return [cx.constant(0)]

    cx.if_(fits & (end > capacity.load()), grow)
    has_memory = end <= capacity.load()
    return cx.if_(fits & has_memory, write_header, drop)[0]
