"""Lists of tensors. Nothing in a descriptor is trusted: an address must be in the host's table."""

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering.abi import WORD_BYTES
from pypto_mlir.lowering.abi.arguments import layout_of
from pypto_mlir.lowering.abi.tensor_lists import RANK_BITS, BufferTable, KnownBuffer, ListDescriptor
from pypto_mlir.lowering.elision import memory
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Memory
from pypto_mlir.lowering.library.layouts import flat_index
from pypto_mlir.passes.analysis.flow import written_list_entries

_UNKNOWN = (
    "tensor {0} of the list has the address {1:#x}, which is in no live buffer; keep the torch "
    "tensor or NumPy array that it came from until the launch, or pass that as an argument too"
)
_READ_ONLY = "tensor {0} of the list is read-only, but the kernel writes to it; list a writable one"


def _word(cx: FunctionContext, descriptor: Memory, offset: Operand) -> Val:
    """The word at a byte offset of a descriptor."""
    place = flat_index([cx.index(offset)], [1], descriptor.origin)
    cx.require(
        (place >= 0) & (place <= descriptor.size - WORD_BYTES),
        "the list's descriptor is damaged or too short: it needs a word at byte {0} of a buffer "
        "of {1} bytes; build it with pl.make_list_tensor_desc",
        place,
        descriptor.size,
    )
    return descriptor.base.at(place).load()


def _open(cx: FunctionContext, descriptor: Memory, index: Val) -> tuple[Val, Val]:
    """Checks the number of a tensor. Gives the offset of the addresses, and the rank."""
    memory.before_tensor_read(cx)
    addresses = _word(cx, descriptor, ListDescriptor.addresses.offset)
    sizes = _word(cx, descriptor, ListDescriptor.count_and_rank.offset)
    cx.require(
        (addresses >= ListDescriptor.SIZE) & (addresses & (WORD_BYTES - 1)).eq(0),
        "the list's descriptor is damaged: its first word is {0}, which cannot be the byte offset "
        "of its addresses; build it with pl.make_list_tensor_desc",
        addresses,
    )
    count, message = sizes.lshr(RANK_BITS), "tensor {0} is out of range for a list of {1}"
    cx.require(index.compare("ult", count), message, index, count)
    return addresses, sizes & ((1 << RANK_BITS) - 1)


@rules.on(pl.DynamicInputDimOp)
def _dim(
    cx: FunctionContext, op: pl.DynamicInputDimOp, descriptor: Memory, index: Val, axis: Val
) -> Val:
    _, rank = _open(cx, descriptor, index)
    cx.require(rank.ne(0), "the list holds no shapes; give pl.make_list_tensor_desc a shape")
    message = "axis {0} is out of range for a list of tensors of rank {1}"
    cx.require(axis.compare("ult", rank), message, axis, rank)
    steps, first = [(rank + 1) * WORD_BYTES, WORD_BYTES], cx.constant(ListDescriptor.shapes.offset)
    return _word(cx, descriptor, flat_index([index, axis], steps, first))


@support("noinline", shared=True)
def _last_not_above(cx: FunctionContext, buffers: Val, count: Val, address: Val) -> Val:
    """The last of some buffers that does not start above an address, or else the first."""

    def halve(low: Val, high: Val) -> list[Val]:
        middle = (low + high) >> 1
        is_above = KnownBuffer.item(buffers, middle).start.load().compare("ugt", address)
        return [is_above.select(low, middle), is_above.select(middle, high)]

    low, _ = cx.while_(lambda *ends: (ends[1] - ends[0] > 1, ends), halve, [cx.constant(0), count])
    return KnownBuffer.item(buffers, low).ptr


class _WrittenEntries(dict[pl.KernelOp, set[SSAValue]]):
    """The `written_list_entries` of each kernel of a module."""


@rules.on(pl.DynamicInputPtrOp)
def _pointer(
    cx: FunctionContext, op: pl.DynamicInputPtrOp, descriptor: Memory, index: Val
) -> Memory:
    kernel = next((outer for outer in ancestors(op) if isinstance(outer, pl.KernelOp)), None)
    if kernel is None:
        raise NotSupported(f"'{op.name}' needs a launch, so it must stand in a 'pl.kernel'")
    addresses, _ = _open(cx, descriptor, index)
    address = _word(cx, descriptor, flat_index([index], [WORD_BYTES], addresses))
    table = BufferTable(cx.header.launch.load().at(layout_of(kernel.body.block.arg_types).size))
    buffer = KnownBuffer(_last_not_above(cx, table.buffers.load(), table.count.load(), address))
    start, size = buffer.start.load(), buffer.size.load()
    cx.require((address - start).compare("ult", size), _UNKNOWN, index, address)
    if kernel not in (written := cx.module.extension(_WrittenEntries)):
        written[kernel] = written_list_entries(kernel)
    if op.result in written[kernel]:
        cx.require(buffer.is_writable.load().ne(0), _READ_ONLY, index)
        buffer.may_be_written.store(1)
    return Memory(pointer_to(start), size, address - start)
