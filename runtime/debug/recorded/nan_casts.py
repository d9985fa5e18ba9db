"""Conversions to integers, through which a NaN or an infinity reaches an output unseen."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.lowering.abi.trace import Entry
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.nan_search import is_special
from pypto_mlir.runtime.debug.recorded.ports import Port, port_of
from pypto_mlir.runtime.debug.recorded.program import Site
from pypto_mlir.runtime.debug.recorded.rules.base import read_of, values_of
from pypto_mlir.runtime.debug.recorded.trace import Chunk, Trace
from pypto_mlir.runtime.debug.values import from_bits, from_bytes


def converted_floats(op: Any) -> SSAValue | None:
    """The floats that an op converts to integers, if it does."""
    if isinstance(op, vf.ConvertingOp | simt.CastOp | pl.ConvertOp | pl.RoundingOp):
        source, result = op.operands[0], op.results[0]
    elif isinstance(op, pl.CastOp | pl.QuantOp):
        source, result = op.src, op.out
    else:
        return None
    source_dtype, dtype = (
        getattr(v.type, "dtype", None) or scalar_dtype(v.type) for v in (source, result)
    )
    return source if source_dtype and dtype and source_dtype.is_float() and dtype.is_int() else None


def converted_port(event: Event) -> Port | None:
    if (source := converted_floats(event.op)) is None:
        return None
    if not isinstance(event.op, pl.PipedOp):
        return port_of(event, source)
    return read_of(event, source) if event.areas else None  # A cube core skips the op.


def first_lossy_chunk(trace: Trace) -> int | None:
    """The first chunk in which a NaN or an infinity is converted to an integer."""
    sites, found = [site for site in trace.sites if converted_floats(site.op)], list[int]()

    def has_special(chunk: Chunk, site: Site) -> bool:
        rows = np.flatnonzero(chunk.table[:, Entry.site.word] == site.number)
        source: Any = converted_floats(site.op)
        if (slot := site.slots.get(source)) is None:
            ports = (converted_port(trace.event(chunk, row)) for row in rows.tolist())
            return any(is_special(values_of(port)).any() for port in ports if port)
        starts = chunk.table[rows, Entry.end.word] - site.size
        data = chunk.payload[starts[:, None] + np.arange(slot.start, slot.stop)].reshape(-1)
        if dtype := scalar_dtype(source.type):
            return bool(is_special(from_bits(data.view(np.uint64), dtype)).any())
        return bool(is_special(from_bytes(data, source.type.dtype)).any())

    def visit(number: int, chunk: Chunk) -> None:
        if not found and any(has_special(chunk, site) for site in sites):
            found.append(number)

    if sites:
        trace.replay(visit, lambda _: not found)
    return next(iter(found), None)
