"""The dependence rules of the loads and stores of registers.

The memory port of such an op has an element for each unit of its registers, in their order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import integer
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.ports import NOWHERE, MemoryPort, ValuePort, port_of
from pypto_mlir.runtime.debug.recorded.rules.base import (
    PORTS,
    RULES,
    Answer,
    Note,
    Role,
    Source,
    memory_ports,
    values_of,
)
from pypto_mlir.runtime.debug.recorded.rules.registers import BYTES, governed, is_active, regrouped
from pypto_mlir.runtime.debug.values import Array, from_bytes

_BLOCK = pl.BLOCK_BYTES
_SPREADS: dict[str, Callable[[Array], Array]] = {
    "NORM": lambda i: i,
    "BRC": lambda i: 0 * i,
    "US": lambda i: i // 2,
    "DS": lambda i: 2 * i,
    "UNPK": lambda i: np.where(i % 2, -1, i // 2),
    "UNPK4": lambda i: np.where(i % 4, -1, i // 4),
    "BLK": lambda i: i % (len(i) // 8),
    "E2B": lambda i: i // (len(i) // 8),
}
"""For each family of distributions, the unit of memory in each unit of the register, or -1."""


def _registers(op: Any) -> list[SSAValue]:
    """The registers or the mask that an access moves."""
    return [*op.results] or ([op.even, op.odd] if isinstance(op, vf.StorePairOp) else [op.src])


def register_port(event: Event, offsets: Array, size: int, unit: int | None = None) -> MemoryPort:
    """The port whose units lie at some offsets in bytes, and keep `size` of their `unit` bytes."""
    op, area = event.op, event.areas[0]
    candidates = (vf.dtype_of(_registers(op)[0]), vf.dtype_of(op.base))
    dtype = next((d for d in candidates if d.width == 8 * size), integer(8 * size, signed=False))
    logged: list[Any] = [event.logged(register) for register in _registers(op)]
    contents = None
    if all(data is not None for data in logged):
        units = np.concatenate(logged).reshape(-1, unit or size)[: len(offsets), :size]
        contents = from_bytes(np.ascontiguousarray(units).reshape(-1), dtype)
    starts = np.where(offsets < 0, NOWHERE, area.start + 8 * offsets)
    return MemoryPort(event, area, starts, 8 * size, contents)


def _lane_size(op: Any) -> int:
    return vf.dtype_of(_registers(op)[0]).size


def _unit(op: Any) -> int:
    """The bytes of the register that an element of the port stands for."""
    if isinstance(op, vf.LoadAlignOp) and op.dist.data is vf.LoadDist.NORM:
        return _lane_size(op)
    if dist := getattr(op, "dist", None):
        return dist.data.unit(vf.dtype_of(_registers(op)[0]))
    if isinstance(op, vf.GatherBlocksOp | vf.LoadBlocksOp):
        return _lane_size(op)
    return op.mask_spacing if isinstance(op, vf.IndexedOp | vf.StoreBlocksOp) else _lane_size(op)


def _in_blocks(event: Event, blocks: Array) -> MemoryPort:
    """The port of a register whose blocks lie at these offsets."""
    unit = _unit(event.op)
    within = np.arange(0, _BLOCK, unit)
    return register_port(
        event, np.where(blocks[:, None] < 0, -1, blocks[:, None] + within).ravel(), unit
    )


def _mask_bits(op: Any, units: Array) -> Array:
    """The bits of the mask that decide some units."""
    if isinstance(op, vf.GatherBlocksOp):
        return units * _unit(op) // _BLOCK * op.mask_spacing
    return units * _unit(op)


@PORTS.on(vf.LoadAlignOp, vf.LoadUnalignOp)
def _spread_ports(event: Event) -> list[MemoryPort]:
    op, unit = event.op, _unit(event.op)
    family = op.dist.data.family if isinstance(op, vf.LoadAlignOp) else "NORM"
    return [register_port(event, _SPREADS[family](np.arange(BYTES // unit)) * unit, unit)]


@PORTS.on(vf.LoadPairOp, vf.StorePairOp)
def _pair_ports(event: Event) -> list[MemoryPort]:
    evens = np.arange(0, 2 * BYTES, 2 * (unit := _unit(event.op)))
    return [register_port(event, np.r_[evens, evens + unit], unit)]


@PORTS.on(vf.StoreAlignOp, vf.StoreUnalignOp)
def _store_ports(event: Event) -> list[MemoryPort]:
    op, unit = event.op, _unit(event.op)
    lanes, size = np.arange(op.extent.lanes), op.extent.unit
    port = register_port(event, lanes * size, size, unit)
    if isinstance(op, vf.StoreUnalignOp):
        port.skipped = lanes >= event.integer(op.count)
    elif op.mask is not None:
        port.skipped = ~is_active(event, op.mask, lanes * unit)
    return [port]


@PORTS.on(vf.LoadBlocksOp, vf.StoreBlocksOp)
def _block_ports(event: Event) -> list[MemoryPort]:
    op, (stride,) = event.op, values_of(port_of(event, event.op.stride))
    stride = int(stride) % (1 << 8 * stride.itemsize)
    blocks = np.arange(BYTES // _BLOCK) * (stride * _BLOCK)
    if isinstance(op, vf.LoadBlocksOp):
        is_read = is_active(event, op.mask, np.arange(BYTES)).reshape(-1, _BLOCK).any(axis=1)
        return [_in_blocks(event, np.where(is_read, blocks, -1))]
    port = _in_blocks(event, blocks)
    port.skipped = ~is_active(event, op.mask, np.arange(0, BYTES, op.mask_spacing))
    return [port.keep_last_writes()]


@PORTS.on(vf.IndexedOp)
def _indexed_ports(event: Event) -> list[MemoryPort]:
    op, by_blocks = event.op, isinstance(event.op, vf.GatherBlocksOp)
    lanes = np.arange(BYTES // (_BLOCK if by_blocks else op.mask_spacing))
    indices = values_of(port_of(event, op.index), lanes).astype(np.uint64).clip(0, 1 << 40)
    active = is_active(event, op.mask, lanes * op.mask_spacing)
    offsets = np.where(active, indices.astype(np.int64) * (1 if by_blocks else op.dtype.size), -1)
    if by_blocks:
        return [_in_blocks(event, offsets)]
    port = register_port(event, offsets, op.dtype.size, op.mask_spacing)
    return [port if op.results else port.keep_last_writes()]


@RULES.on(vf.LoadAlignOp, vf.LoadUnalignOp, vf.LoadPairOp, vf.LoadBlocksOp, vf.IndexedLoadOp)
def _load(event: Event, out: ValuePort, at: Array) -> Answer:
    op, (port,), unit = event.op, memory_ports(event), _unit(event.op)
    if isinstance(op, vf.GatherOp) and _lane_size(op) < unit:
        if not (is_result := at * _lane_size(op) % unit == 0).all():
            yield Note.FILLER
        at = at[is_result]
    units = regrouped(at, _lane_size(op), unit) + _registers(op).index(out.value) * (BYTES // unit)
    is_read = port.addresses(units) >= 0
    yield Source(port, units[is_read])
    if isinstance(op, vf.IndexedLoadOp):
        bits = _mask_bits(op, units)
        yield Source(port_of(event, op.index), bits[is_read] // op.mask_spacing)
        yield from governed(event, op.mask, bits)
    elif isinstance(op, vf.LoadBlocksOp) and op.mask is not None:
        for role, chosen in ((Role.STEERS, is_read), (Role.BLOCKS, ~is_read)):
            blocks = np.unique(units[chosen] * unit // _BLOCK)
            yield Source(port_of(event, op.mask), regrouped(blocks, _BLOCK, 1), role)
        if not is_read.all():
            yield Note.ZEROED
    elif len(units) and not is_read.any():
        yield Note.FILLER


@RULES.on(vf.StoreAlignOp, vf.StoreUnalignOp, vf.StorePairOp, vf.StoreBlocksOp, vf.ScatterOp)
def store(event: Event, out: MemoryPort, at: Array) -> Answer:
    op, unit = event.op, _unit(event.op)
    written = at if out.skipped is None else at[~out.skipped[at]]
    numbers, units = np.divmod(written, BYTES // unit)
    kept = (units[:, None] * unit + np.arange(out.width // 8)) // _lane_size(op)
    for number, register in enumerate(_registers(op)):
        yield Source(port_of(event, register), kept[numbers == number].reshape(-1))
    if isinstance(op, vf.ScatterOp):
        yield Source(port_of(event, op.index), written)
    yield from governed(event, op.predicate, at * unit, Note.SKIPPED)
    if op.predicate is None and len(written) < len(at):
        yield Note.SKIPPED


# Masks


def _bits_moved(op: Any) -> Array:
    """For each element of the port, its bit in memory if the op loads, and else in the mask."""
    count = 8 * op.extent.size
    return np.arange(BYTES) * count // BYTES if op.results else np.arange(count) * (BYTES // count)


@PORTS.on(vf.LoadMaskOp, vf.StoreMaskOp, vf.StoreMaskUnalignOp)
def _mask_ports(event: Event) -> list[MemoryPort]:
    op, (area,), bits = event.op, event.areas, _bits_moved(event.op)
    mask = port_of(event, _registers(op)[0])
    in_memory, in_mask = (bits, np.arange(BYTES)) if op.results else (np.arange(len(bits)), bits)
    return [MemoryPort(event, area, area.start + in_memory, 1, mask.values(in_mask))]


@RULES.on(vf.LoadMaskOp)
def _load_mask(event: Event, out: ValuePort, at: Array) -> Answer:
    yield Source(memory_ports(event)[0], at)


@RULES.on(vf.StoreMaskOp, vf.StoreMaskUnalignOp)
def _store_mask(event: Event, out: MemoryPort, at: Array) -> Answer:
    yield Source(port_of(event, event.op.src), _bits_moved(event.op)[at])
