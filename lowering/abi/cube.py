"""What a cube core keeps of its deferred work: the copies and the products that it has not made."""

from pypto_mlir.dialects.pl import MemorySpace
from pypto_mlir.lowering.abi.records import Array, Bytes, Nested, Pointer, Record, Word

ALIASED_SPACES = (MemorySpace.Mat, MemorySpace.Left, MemorySpace.Right)
MAX_ALIASES = 32
"""For each space."""
WAYS = 2
"""The buffers for each side's widened operands: one is filled while the other is multiplied."""
PANELS, MAX_PIECES = 8, 64
MAX_JOBS = 512


class TensorLines(Record):
    """A matrix in a tensor, as lines that are made of runs of 32 bytes."""

    source = Pointer()
    line_step = Word()
    run_step = Word()
    """The bytes from one line to the next, and from one run of a line to the next."""
    is_crossed = Word()
    """Whether the lines are the matrix's columns, and not its rows."""


class Alias(Record):
    """A tile that stands for part of a tensor. A ZN tile counts as the NZ tile of its transpose."""

    lines = Nested(TensorLines)
    form = Word()
    """Its pitch, rows, columns and element size, in 16 bits each."""


class AliasTable(Record):
    """The aliases in one space, which never overlap. An entry whose end is 0 is free."""

    starts = Bytes(2 * MAX_ALIASES, alignment=64)
    ends = Bytes(2 * MAX_ALIASES)
    """Addresses in runs, of 16 bits, so that a vector compare searches them all."""
    aliases = Array(Nested(Alias), MAX_ALIASES)


class DeferredProduct(Record):
    kind = Word()
    """The number of its dtypes, or 0 if there is no product."""
    dst = Pointer()
    m = Word()
    k = Word()
    n = Word()
    chunk = Word()
    """The steps of K that are summed apart, since they were a product of their own."""
    adds = Word()


class Stream(Record):
    """What the side jobs of one operand have in common, as distances in bytes."""

    line_step = Word()
    second = Word()
    """To the second half of the elements of a line's words."""
    next_source = Word()
    next_target = Word()
    """From a job's first strip to its second."""
    ahead = Word()
    """To the lines that a later product is likely to need."""


class Panel(Record):
    """The widened operands of one chain of products, which a later chain may need again."""

    count = Word()
    doubt = Word()
    """How many more times it must be found before it has proved useful."""


class Panels(Record):
    current = Word()
    next = Word()
    next_offset = Word()
    """The number of the chain's next piece, and its place in the current panel."""
    panels = Array(Nested(Panel), PANELS)


class Operand(Record):
    """The left or the right side of the products."""

    gathered = Nested(TensorLines)
    address = Word()
    """The operand of the gathered product: in its tensor, and in Left or Right."""
    buffer = Pointer()
    """The operand of the pending product."""
    way = Word()
    cache = Nested(Panels)
    last_source = Word()
    last_distance = Word()
    stream = Nested(Stream)


class Job(Record):
    """Sixteen lines of two strips, to be widened to `target`; or prefetched, if that is 0."""

    source = Pointer()
    target = Word()
    stream = Pointer()


class Spool(Record):
    """An atomic store of FP32, whose runs of 32 bytes from `next` on are yet to be added."""

    next = Word()
    end = Word()
    """Offsets in the spool, which holds the rows with no gaps."""
    target = Pointer()
    """The place of the next run in the tensor."""
    row_end = Word()
    row_bytes = Word()
    gap = Word()
    """The bytes between two rows of the tensor."""
    turns = Word()
    """The turns that products have offered since it was filled."""
    is_hurried = Word()
    """Whether a turn adds two runs."""


class CubeState(Record):
    tables = Array(Nested(AliasTable), len(ALIASED_SPACES))
    gathered = Nested(DeferredProduct)
    pending = Nested(DeferredProduct)
    operands = Array(Nested(Operand), 2)
    next_job = Word()
    job_count = Word()
    jobs = Array(Nested(Job), MAX_JOBS)
    """Each block starts with zeros in the fields before this one."""
    spool = Nested(Spool)
    pieces = Array(Array(Array(Nested(Alias), MAX_PIECES), PANELS), 2)
    """What each panel of each side holds."""
