"""Subscriptions: the attribute by which an op names the instrumentation that observes it.

    pl.load %tile, %x[%row] {pypto.clients = ["check.extents", "check.races"]}

It travels with the op, so no pass that moves or clones the op can part the two. The conversion
tells the clients, in this order, of each run of the op; see `lowering.instrumentation`.
"""

from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Operation

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, touched_state
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.pl.footprints import has_footprint
from pypto_mlir.errors import InvalidType

CLIENTS_ATTRIBUTE = "pypto.clients"


def clients_of(op: Operation) -> list[str]:
    """The names of the clients that observe `op`."""
    names: Any = op.attributes.get(CLIENTS_ATTRIBUTE)
    if names is None:
        return []
    listed: Any = names.data if type(names) is ArrayAttr else [None]
    if not all(type(name) is StringAttr for name in listed):
        raise InvalidType(f"'{CLIENTS_ATTRIBUTE}' must be a list of strings", position_of(op))
    return list(dict.fromkeys(name.data for name in listed))


@lru_cache(maxsize=256)
def _listed(*names: str) -> ArrayAttr[StringAttr]:
    return ArrayAttr(map(StringAttr, names))


def subscribe(op: Operation, client: str) -> None:
    """Makes a client observe `op`, after those that already do. A second call changes nothing."""
    if client not in (names := clients_of(op)):
        op.attributes[CLIENTS_ATTRIBUTE] = _listed(*names, client)


def unsubscribe(op: Operation, client: str) -> None:
    """Undoes `subscribe`, if that was done."""
    others = [name for name in clients_of(op) if name != client]
    op.attributes.pop(CLIENTS_ATTRIBUTE, None)
    for name in others:
        subscribe(op, name)


def is_access(op: Operation) -> bool:
    """Whether `op` reads or writes tiles or tensors, and so has a footprint."""
    # An op that takes its effects from the table counts even if its row is missing. That is then
    # an error, and not an access that the checker silently overlooks.
    cls = type(op)
    return has_footprint(cls) or getattr(cls, "effects", None) is pl.PipedOp.effects


def is_register_access(op: Operation) -> bool:
    """Whether `op` is a load or a store of a vector function."""
    return isinstance(op, vf.RegisterOp) and ON_CHIP_MEMORY in touched_state(op)


def is_sync(op: Operation) -> bool:
    """Whether `op` is a flag, a mutex, a barrier or an event."""
    return isinstance(op, pl.SyncOp | vf.MemBarOp)


def register_lanes(op: Any) -> tuple[int, int]:
    """The number of lanes of a register access, and the bytes that each takes in memory."""
    if isinstance(op, vf.ContiguousOp):
        return op.extent.lanes, op.extent.unit
    if isinstance(op, vf.GatherBlocksOp):
        return vf.REGISTER_BYTES // pl.BLOCK_BYTES, pl.BLOCK_BYTES
    if isinstance(op, vf.IndexedOp):
        return vf.REGISTER_BYTES // op.mask_spacing, op.dtype.size
    unit = 1 if op.results else vf.dtype_of(op.src).size
    return vf.REGISTER_BYTES // unit, unit
