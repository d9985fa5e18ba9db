"""The dependence rules of squeeze stores, which hand their counts on in the core's registers.

AR and the pending count are areas of their events, so their writers are found as in any memory.
"""

import numpy as np

from pypto_mlir.dialects import pl, vf
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.ports import CountPort, MemoryPort, Port, port_of
from pypto_mlir.runtime.debug.recorded.rules.base import (
    ONLY,
    PORTS,
    RULES,
    Answer,
    Note,
    Role,
    Source,
    reads,
)
from pypto_mlir.runtime.debug.recorded.rules.register_memory import register_port, store
from pypto_mlir.runtime.debug.recorded.rules.registers import is_active
from pypto_mlir.runtime.debug.values import Array

_AR, _PENDING = "AR", "the squeezed bytes"


@PORTS.on(vf.SqueezeOp, vf.ClearSprOp, pl.GetSprOp)
def _count_ports(event: Event) -> list[MemoryPort]:
    name = _PENDING if isinstance(event.op, vf.SqueezeOp) else _AR
    return [CountPort(event, area, name) for area in event.areas]


@PORTS.on(vf.SqueezeStoreOp)
def _store_ports(event: Event) -> list[MemoryPort]:
    (lanes, *counts), unit = event.areas, vf.dtype_of(event.op.src).size
    ports = (CountPort(event, *pair) for pair in zip(counts, (_AR, _PENDING, _AR), strict=True))
    return [register_port(event, np.arange(0, lanes.size, unit), unit), *ports]


@RULES.on(vf.SqueezeOp)
def _squeeze(event: Event, out: Port, at: Array) -> Answer:
    op, bits = event.op, np.arange(0, vf.REGISTER_BYTES, event.op.mask_spacing)
    if not isinstance(out, CountPort):
        kept = np.flatnonzero(is_active(event, op.mask, bits))
        yield Source(port_of(event, op.src), kept[at[at < len(kept)]])
        if at.max() < len(kept):
            bits = bits[: kept[at.max()] + 1]
        else:
            yield Note.FILLER
    if op.mask is not None:
        yield Source(port_of(event, op.mask), bits, Role.STEERS)


@RULES.on(vf.SqueezeStoreOp)
def _squeeze_store(event: Event, out: MemoryPort, at: Array) -> Answer:
    if isinstance(out, CountPort):
        yield from (Source(port, ONLY) for port in reads(event))
    else:
        yield from (*store(event, out, at), Source(reads(event)[0], ONLY, Role.STEERS))


@RULES.on(vf.ClearSprOp, pl.GetSprOp)
def _ar(event: Event, out: Port, at: Array) -> Answer:
    return (Source(port, ONLY) for port in reads(event))
