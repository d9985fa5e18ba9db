"""Copy elision's share of a core's header; see `lowering.elision`."""

from pypto_mlir.lowering.abi.loops import LoopArguments
from pypto_mlir.lowering.abi.records import Array, Bytes, Nested, Pointer, Record, Word

MAX_DEFERRED_COPIES = 16
INDEX_HINTS = 256
LOAD_HISTORIES = 8
MAX_PENDING_OPERANDS = 8
MAX_PENDING_PIECES = 4096


class StoredRect(Record):
    """`lines` runs of `size` bytes, `step` apart."""

    start = Word()
    step = Word()
    lines = Word()
    size = Word()


class StoredCopy(Record):
    """A copy between a rectangle of Vec memory and one of a tensor that has the same shape."""

    tile = Nested(StoredRect)
    tile_end = Word()
    tensor_start = Word()
    tensor_step = Word()
    tensor_end = Word()
    buffer_start = Word()
    buffer_end = Word()
    ahead = Word()
    """For a load, the distance to where it will probably read next, or 0."""


class LoadHistory(Record):
    """Where a load has last read, and how far it had moved."""

    start = Word()
    stride = Word()


class Piece(Record):
    """A rectangle of elements that the pending loop has yet to compute."""

    offset = Word()
    """The elements of the destination from the loop's first piece to this one."""
    row = Word()
    """The lines in that distance, if some operand is skewed, and otherwise 0."""
    lines = Word()
    length = Word()
    next = Pointer()


class PendingOperand(Record):
    """An operand of the pending loop. All but `origin` is 0 for a scalar."""

    origin = Word()
    """The address of the first piece, or the value of a scalar."""
    element_size = Word()
    skew = Word()
    """How much further apart its lines are than if it had the shape of the destination."""
    buffer_start = Word()
    buffer_end = Word()


class PendingLoop(Record):
    """A deferred elementwise loop; see `lowering.elision.pending_loop`."""

    function = Pointer()
    """Null if no loop is pending."""
    operand_count = Word()
    operands = Array(Nested(PendingOperand), MAX_PENDING_OPERANDS)
    is_skewed = Word()
    is_in_place = Word()
    before_first = Nested(Piece)
    """The head of the list of pieces, which is sorted by offset."""
    latest = Pointer()
    pool = Pointer()
    piece_count = Word()
    elements = Word()
    search_credit = Word()
    arguments = Bytes(LoopArguments.operands.end(MAX_PENDING_OPERANDS))


class WorkerState(Record):
    """Copy elision's fields of `Worker`."""

    cached_footprints = Word()
    """A bit for each place in the cache of inspectors' results that this launch has filled."""


class CoreState(Record):
    """Copy elision's fields of `CoreState`, which say how much of `Tables` is in use."""

    copy_count = Word()
    has_pending_loop = Word()


class Tables(Record):
    """The deferred copies and the deferred loop of a core."""

    before_first = Nested(StoredCopy)
    """Room to read the entry with the index -1, which a search that fails gives."""
    copies = Array(Nested(StoredCopy), MAX_DEFERRED_COPIES)
    index_hints = Bytes(INDEX_HINTS)
    """For each KiB of Vec memory, the entry that has last started there. It may be stale."""
    histories = Array(Nested(LoadHistory), LOAD_HISTORIES)
    pending = Nested(PendingLoop)
