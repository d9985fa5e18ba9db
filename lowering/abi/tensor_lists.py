"""The descriptor of a list of tensors, and the table that says which addresses are safe to use."""

from pypto_mlir.lowering.abi.records import FlexibleArray, Pointer, Record, Word

RANK_BITS = 32


class ListDescriptor(Record):
    """The start of a descriptor; see `pl.TensorListOp`."""

    addresses = Word()
    """The offset of the first address, in bytes."""
    count_and_rank = Word()
    shapes = FlexibleArray(Word())
    """The extents of each tensor, with a word between two tensors."""


class KnownBuffer(Record):
    """Memory that the host keeps alive during a launch."""

    start = Word()
    size = Word()
    is_writable = Word()
    may_be_written = Word()
    """Set by a kernel that has taken a pointer to it, through which it may write."""


class BufferTable(Record):
    """Follows the arguments in the launch of a kernel that has a `pl.dynamic_input_ptr`."""

    buffers = Pointer()
    """One or more `KnownBuffer`s, which are in order and do not overlap."""
    count = Word()
