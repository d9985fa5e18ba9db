"""How printed values get from a kernel to the host, which alone turns them into text.

Each host thread has one buffer, which kernels grow with `realloc` and the host frees. It holds
entries: the words of `Header`, then a payload of whole words. The message of an entry's site is
its encoded `Template`.
"""

import json
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

MAX_BYTES = 1 << 20
"""Of one core's entries in one launch. By core, so that threads have no say in what is cut."""


class Header(IntEnum):
    SITE = 0
    BLOCK_IDX = 1
    SUBBLOCK_NUM = 2
    PAYLOAD_BYTES = 3


HEADER_BYTES = len(Header) * abi.WORD_BYTES


class Template(NamedTuple):
    """All that is known at compile time of what an op prints."""

    located: bool
    heading: str = ""
    """Plain text for lines of their own, before the rest."""
    format: str = ""
    """Of a payload that has one word for each conversion."""
    dtype: str | None = None
    """With this, the payload is `rank` extents, a count, and that many elements of an array."""
    rank: int = 0
    on_cube: bool = False

    @staticmethod
    def is_encoded_in(message: str) -> bool:
        """No fault or warning starts as a JSON array does."""
        return message.startswith("[")

    @staticmethod
    def decode(message: str) -> "Template":
        return Template(*json.loads(message))


def room(cx: FunctionContext) -> Val:
    """The most payload that this core's next entry can have; negative if none fits."""
    return MAX_BYTES - HEADER_BYTES - cx.field(abi.Core.PRINTED_BYTES).load()


def cut(cx: FunctionContext) -> None:
    """Drops whatever this core prints from now on, so that its output has no holes."""
    cx.field(abi.Core.PRINTED_BYTES).store(MAX_BYTES)
    cx.worker(abi.Worker.OUTPUT_CUT).store(1)


def append(
    cx: FunctionContext, template: Template, size: Operand, fill: Callable[[Val], None]
) -> None:
    """Adds an entry, if it fits. `fill` writes its `size` bytes of payload."""
    site = cx.site(json.dumps(template._replace(on_cube=cx.core_kind is Core.CUBE)))
    start = _reserve(cx, site, (cx.index(size) + abi.WORD_BYTES - 1) & -abi.WORD_BYTES)
    cx.if_(start.ne(0), lambda: fill(cx.worker(abi.Worker.OUTPUT).load(POINTER).at(start)))


@support(*COLD)
def _reserve(cx: FunctionContext, site: Val, payload: Val) -> Val:
    """Writes a header, and gives the offset of the payload in the buffer, or 0 if there is none."""
    address, size, capacity = (cx.worker(abi.Worker.OUTPUT + word) for word in range(3))
    start, fits = size.load(), payload <= room(cx)
    end = start + payload + HEADER_BYTES

    def grow() -> None:
        larger = end * 2
        moved = cx.call_libc("realloc", address.load(POINTER), larger, result=POINTER)

        def keep() -> None:
            address.store(moved)
            capacity.store(larger)

        cx.if_(address_of(moved).ne(0), keep)

    def write_header() -> list[Val]:
        entry, printed = address.load(POINTER).at(start), cx.field(abi.Core.PRINTED_BYTES)
        for word, value in {
            Header.SITE: site,
            Header.BLOCK_IDX: cx.field(abi.Core.BLOCK_IDX).load(),
            Header.SUBBLOCK_NUM: cx.field(abi.Core.SUBBLOCK_NUM).load(),
            Header.PAYLOAD_BYTES: payload,
        }.items():
            entry.at(word * abi.WORD_BYTES).store(value)
        size.store(end)
        printed.store(printed.load() + end - start)
        return [start + HEADER_BYTES]

    def drop() -> list[Val]:
        cut(cx)
        return [cx.constant(0)]

    cx.if_(fits & (end > capacity.load()), grow)
    has_memory = end <= capacity.load()
    return cx.if_(fits & has_memory, write_header, drop)[0]
