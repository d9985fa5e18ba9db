"""The checker's share of a core's header, and the layout of its shadow memory."""

from pypto_mlir.dialects import check
from pypto_mlir.lowering.abi.records import Array, Nested, Pointer, Record, Word


class LaunchState(Record):
    """What the checker keeps for a whole launch. A checked launch starts it at zero."""

    heap = Pointer()
    heap_room = Word()
    heap_bytes = Word()
    races = Pointer()
    undefined = Word()
    hazards = Pointer()


class WorkerState(Record):
    """The checker's fields of `Worker`."""

    finding_count = Word()
    launch = Nested(LaunchState)


class CoreState(Record):
    """The checker's fields of `CoreState`."""

    trips = Array(Word(), check.LEVEL_COUNT)
    timeline = Pointer()
    shadow = Pointer()
