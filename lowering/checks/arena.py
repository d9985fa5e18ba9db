"""Memory for shadow state. All of it is freed when the launch ends, however it ends."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

_LINK_BYTES = 16
"""Each chunk starts with the address of the one before it. The newest is used from its end."""
_CHUNK_BYTES = 8192


@support(*COLD)
def allocate(cx: FunctionContext, size: Val) -> Val:
    """A pointer to `size` zeroed bytes, aligned to 16."""
    newest, room = cx.worker.checks.launch.heap, cx.worker.checks.launch.heap_room
    size, total = (size + 15) & -16, cx.worker.checks.launch.heap_bytes

    def add_chunk() -> None:
        capacity = size.smax(_CHUNK_BYTES)
        chunk = cx.call_libc("calloc", cx.constant(1), capacity + _LINK_BYTES, result=POINTER)
        cx.require(address_of(chunk).ne(0), "checked mode cannot allocate {0} bytes", size)
        chunk.store(newest.load())
        newest.store(chunk)
        room.store(capacity)
        total.store(total.load() + capacity)

    cx.if_(size > room.load(), add_chunk)
    room.store(left := room.load() - size)
    return newest.load(POINTER).at(left + _LINK_BYTES)


def begin(cx: FunctionContext) -> None:
    cx.clear(cx.header.own_worker.checks.launch.ptr, abi.checks.LaunchState.SIZE)


def release(cx: FunctionContext) -> None:
    def free(piece: Val) -> list[Val]:
        older = piece.load(POINTER)
        cx.call_libc("free", piece)
        return [older]

    newest = cx.header.own_worker.checks.launch.heap.load()
    cx.while_(lambda piece: (address_of(piece).ne(0), [piece]), free, [newest])
