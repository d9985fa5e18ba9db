"""Copy elision's share of a core's header; see `lowering.elision`."""

from pypto_mlir.lowering.abi.records import Array, Bytes, Nested, Pointer, Record, Word

MAX_DEFERRED_COPIES = 16
MAX_PENDING_TILES = 6


class StoredRect(Record):
    """`lines` runs of `size` bytes, `step` apart."""

    start = Word()
    step = Word()
    lines = Word()
    size = Word()


class StoredCopy(Record):
    """A copy between a rectangle of Vec memory and one of a tensor that has the same shape."""

    tile = Nested(StoredRect)
    tensor_start = Word()
    tensor_step = Word()
    buffer_end = Word()
    tile_end = Word()
    tensor_end = Word()


class WorkerState(Record):
    """Copy elision's fields of `Worker`."""

    cached_footprints = Word()
    """A bit for each place in the cache of inspectors' results that this launch has filled."""


class CoreState(Record):
    """Copy elision's fields of `CoreState`, which say how much of `Tables` is in use."""

    copy_count = Word()
    pending_loop = Pointer()
    """The function of an elementwise loop that has been deferred, or null."""


class Tables(Record):
    """The deferred copies and the deferred loop of a core."""

    before_first = Nested(StoredCopy)
    """Room to read the entry with the index -1, which a search that fails gives."""
    copies = Array(Nested(StoredCopy), MAX_DEFERRED_COPIES)
    pending_tile_count = Word()
    pending_tiles = Array(Nested(StoredRect), MAX_PENDING_TILES)
    """The parts of tensors that the pending loop uses. The first is the one that it writes."""
    pending_arguments = Bytes(512)
