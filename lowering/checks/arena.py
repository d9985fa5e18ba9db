"""A bump allocator for the checker's state. All is freed when the launch ends, however it ends."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.native.hooks import Hooks

_ALIGNMENT = 16
_CHUNK_BYTES = 8192


class _Chunk(abi.Record):
    older = abi.Pointer()
    space = abi.Bytes(0, alignment=_ALIGNMENT)
    """The chunk's memory, which is handed out from the end."""


class ArenaHooks(Hooks):
    """The arena's life. Each check that allocates enables it."""

    def begin_launch(self, cx: FunctionContext) -> None:
        cx.clear(cx.header.own_worker.checks.arena.ptr, abi.checks.Arena.SIZE)

    def end_launch(self, cx: FunctionContext) -> int:
        def free(chunk: Val) -> list[Val]:
            older = _Chunk(chunk).older.load()
            cx.call_libc("free", chunk)
            return [older]

        newest = cx.header.own_worker.checks.arena.chunk.load()
        cx.while_(lambda chunk: (exists(chunk), [chunk]), free, [newest])
        return 0


def exists(pointer: Val) -> Val:
    """Whether a pointer is not null."""
    return address_of(pointer).ne(0)


@support(*COLD)
def allocate(cx: FunctionContext, size: Val) -> Val:
    """A pointer to `size` zeroed bytes, aligned to 16."""
    arena, size = cx.worker.checks.arena, (size + (_ALIGNMENT - 1)) & -_ALIGNMENT

    def add_chunk() -> None:
        capacity = size.smax(_CHUNK_BYTES)
        chunk = cx.call_libc("calloc", cx.constant(1), capacity + _Chunk.SIZE, result=POINTER)
        cx.require(exists(chunk), "checked mode cannot allocate {0} bytes", size)
        _Chunk(chunk).older.store(arena.chunk.load())
        total = arena.total_bytes.load() + capacity
        arena.assign(chunk=chunk, free_bytes=capacity, total_bytes=total)

    cx.if_(size > arena.free_bytes.load(), add_chunk)
    arena.free_bytes.store(left := arena.free_bytes.load() - size)
    return _Chunk(arena.chunk.load()).space.at(left)
