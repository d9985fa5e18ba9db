"""Memory for shadow state. All of it is freed when the launch ends, however it ends."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import COLD, FunctionContext, support
from pypto_mlir.lowering.emitter import POINTER, Val
from pypto_mlir.lowering.output import address_of

_LINK_BYTES = 16
"""Each piece starts with the address of the one before it."""


@support(*COLD)
def allocate(cx: FunctionContext, size: Val) -> Val:
    """A pointer to `size` zeroed bytes, aligned to 16."""
    piece = cx.call_libc("calloc", cx.constant(1), size + _LINK_BYTES, result=POINTER)
    cx.require(address_of(cx, piece).ne(0), "checked mode cannot allocate {0} bytes", size)
    newest, total = cx.worker(abi.Worker.HEAP), cx.worker(abi.Worker.HEAP_BYTES)
    piece.store(newest.load())
    newest.store(piece)
    total.store(total.load() + size)
    return piece.at(_LINK_BYTES)


def begin(cx: FunctionContext) -> None:
    words = abi.Worker.CHECK_STATE_END - abi.Worker.CHECK_STATE
    cx.clear(cx.field(abi.Worker.CHECK_STATE), words * abi.WORD_BYTES)


def release(cx: FunctionContext) -> None:
    def free(piece: Val) -> list[Val]:
        older = piece.load(POINTER)
        cx.call_libc("free", piece)
        return [older]

    newest = cx.field(abi.Worker.HEAP).load(POINTER)
    cx.repeat(lambda piece: (address_of(cx, piece).ne(0), [piece]), free, [newest])
