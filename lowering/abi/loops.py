"""The arguments of an elementwise loop; see `lowering.library.elementwise_loop`."""

from pypto_mlir.lowering.abi.records import FlexibleArray, Nested, Pointer, Record, Word


class LoopOperand(Record):
    """Where a loop finds one of its operands."""

    base = Pointer()
    """The first element of a tile, or the value of a scalar."""
    pitch = Word()
    step = Word()
    ahead = Word()
    """For a source, the distance to the bytes to prefetch, or 0."""
    lines = Word()
    """The lines of a clipped source, whose other extent is `length`."""
    length = Word()


class LoopArguments(Record):
    """The extents of a loop, and its operands. The destinations come first."""

    lines = Word()
    length = Word()
    in_tensor = Word()
    """Whether the first destination is part of a tensor."""
    streams = Word()
    """Whether it is written past the caches; see `lowering.elision.streaming`."""
    operands = FlexibleArray(Nested(LoopOperand))
