"""Ports: the elements of one operand or result in one event, as an array.

Elements go by their numbers in row-major order. A mask has 256, which are its bits. A scalar has
one, or in a SIMT function one for each lane of the warp.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.passes.analysis.names import name_of
from pypto_mlir.passes.debug.trace import tile_behind
from pypto_mlir.runtime.debug.recorded.arrays import subscript
from pypto_mlir.runtime.debug.recorded.events import Area, Event
from pypto_mlir.runtime.debug.recorded.trace import ON_CHIP
from pypto_mlir.runtime.debug.values import Array, from_bits, from_bytes, mask_bits

NOWHERE = -1
"""The address of an element that lies outside its memory, or that the op does not touch."""


class Port(ABC):
    event: Event
    shape: tuple[int, ...]
    key: Any
    """What tells it from the event's other ports."""

    @abstractmethod
    def values(self, at: Array) -> Array | None:
        """The values of some elements, if they were logged."""

    @abstractmethod
    def label(self, element: int) -> str:
        """An element, in the names of the kernel's source."""


class ValuePort(Port):
    """A register, a mask, a scalar or a reference."""

    def __init__(self, event: Event, value: SSAValue) -> None:
        self.event, self.value, self.key = event, value, value
        if isinstance(type_ := value.type, vf.RegType):
            self.shape = (type_.lanes,)
        elif isinstance(type_, vf.MaskType):
            self.shape = (vf.REGISTER_BYTES,)
        else:
            self.shape = (WARP_SIZE if event.site.in_threads else 1,)

    @cached_property
    def _all(self) -> Array | None:
        type_, owner, data = self.value.type, self.value.owner, self.event.logged(self.value)
        if dtype := self._scalar_dtype():
            if isinstance(owner, arith.ConstantOp):
                number = np.array(getattr(owner.value, "value").data)  # noqa: B009
                return np.full(self.shape, number.astype(from_bits(np.zeros(0, int), dtype).dtype))
            return None if data is None else from_bits(data.view(np.uint64), dtype)
        if data is None:
            return None
        if isinstance(type_, vf.RegType):
            return from_bytes(data, DataType.UINT8 if type_.dtype.width < 8 else type_.dtype)
        return mask_bits(data) if isinstance(type_, vf.MaskType) else None

    def _scalar_dtype(self) -> DataType | None:
        """The IR's integers have no sign, so the op and what it works on supply one."""
        op, unsigned = self.event.op, scalar_dtype(self.value.type, unsigned=True)
        others = (getattr(value.type, "dtype", None) for value in (*op.operands, *op.results))
        is_unsigned = "unsigned" in op.properties or unsigned in others
        return unsigned if is_unsigned else scalar_dtype(self.value.type)

    def values(self, at: Array) -> Array | None:
        return None if self._all is None else self._all[at]

    def lane(self, element: int) -> int | None:
        if isinstance(self.value.type, vf.MaskType):
            spacing = vf.spacing_of(self.value.type) or getattr(self.event.op, "mask_spacing", 0)
            return element // (spacing or 1)
        return element if isinstance(self.value.type, vf.RegType) else None

    @property
    def name(self) -> str:
        value = self.value
        while not value.name_hint and isinstance(value.owner, vf.MaskCastOp | vf.BitCastOp):
            value = value.owner.operands[0]
        return "" if self.is_constant else value.name_hint or ""

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value.owner, arith.ConstantOp)

    def label(self, element: int) -> str:
        if (lane := self.lane(element)) is None:
            return self.name
        return f"lane {lane} of {self.name}" if self.name else f"lane {lane}"


def port_of(event: Event, value: SSAValue) -> ValuePort:
    if (port := event.ports.get(value)) is None:
        port = event.ports[value] = ValuePort(event, value)
    return port


class BranchPort(ValuePort):
    """What has decided a branch that could have assigned to a variable, and has not."""

    def __init__(self, event: Event, cell: SSAValue) -> None:
        op = event.op
        super().__init__(event, op.stop if isinstance(op, pl.ForOp) else op.cond)
        self.cell = self.key = cell

    def label(self, element: int) -> str:
        return "the loop's stop" if isinstance(self.event.op, pl.ForOp) else "the condition"


class MemoryPort(Port):
    """Elements of `width` bits in a tile, a tensor or a struct."""

    def __init__(
        self, event: Event, area: Area, starts: Array, width: int, contents: Array | None = None
    ) -> None:
        """`starts` has the address of each element, and gives the port its shape."""
        self.event, self.area, self.width, self.shape = event, area, width, starts.shape
        starts = starts.reshape(-1)
        self._starts = np.where(
            (starts >= area.low) & (starts <= area.high - width), starts, NOWHERE
        )
        self._contents = contents if contents is None else contents.reshape(-1)
        self.skipped: Array | None = None
        """For each element of a store, whether its lane is switched off."""
        self.is_certain = True
        """Whether the trace shows that the op has written its elements, and not just may have."""

    @property
    def is_global(self) -> bool:
        return self.area.low < ON_CHIP

    def addresses(self, at: Array) -> Array:
        return self._starts[at]

    def locate(self, addresses: Array, width: int) -> Array:
        """The elements that overlap any of those at some sorted addresses."""
        starts = self._starts
        near = np.flatnonzero(
            (starts > addresses[0] - self.width) & (starts < addresses[-1] + width)
        )
        first = addresses.searchsorted(starts[near] - width, "right")
        return near[first < addresses.searchsorted(starts[near] + self.width)]

    def keep(self, is_written: Array) -> None:
        """Drops the elements that are in the op's footprint, but that it leaves as they are."""
        self._starts[~np.broadcast_to(is_written, self.shape).reshape(-1)] = NOWHERE

    def keep_last_writes(self) -> "MemoryPort":
        """Drops each element that a later one overwrites."""
        written = np.flatnonzero(self._starts >= 0 if self.skipped is None else ~self.skipped)[::-1]
        is_last = np.zeros(len(written), bool)
        is_last[np.unique(self._starts[written], return_index=True)[1]] = True
        self._starts[written[~is_last]] = NOWHERE
        return self

    def values(self, at: Array) -> Array | None:
        if self._contents is None:
            return None
        found = self._contents[at]
        return np.where(self.addresses(at) < 0, np.zeros((), found.dtype), found)

    @property
    def name(self) -> str:
        return name_of(self.area.operands[0]) if self.area.operands else ""

    def label(self, element: int) -> str:
        event, name = self.event, self.name
        (address,) = self.addresses(np.array([element])).tolist()
        if argument := event.trace.launch.argument_at(address, name):
            return argument.element_at(address)
        if len(self.shape) == 2 and not self.is_global:
            return subscript(name or "tile", divmod(element, self.shape[1]))
        if isinstance(event.op, pl.FieldOp):
            return f"{name}.{event.op.field.data}"
        offset = address - self.area.low
        if isinstance(event.op, pl.ItemOp):
            return subscript(name, [offset // self.width])
        if address < 0 or self.is_global:
            return f"an element outside {name or 'its memory'}"
        if (tile := tile_behind(event.op) if event.op.operands else None) in event.site.slots:
            assert tile is not None
            spec = pl.tile_type_of(tile).data
            number = (offset - 8 * event.integer(tile)) // spec.dtype.width
            return subscript(name or "tile", divmod(number, spec.shape[1]))
        return f"{name or 'on-chip memory'} at byte {offset // 8}"


class RunPort(MemoryPort):
    """Consecutive elements, of which there may be too many to list their addresses."""

    def __init__(self, event: Event, area: Area, dtype: DataType) -> None:
        contents = from_bytes(area.payload[: area.size], dtype) if len(area.payload) else None
        super().__init__(event, area, np.zeros(0, int), dtype.width, contents)
        self.shape = (max(8 * area.size // dtype.width, 0),)

    def addresses(self, at: Array) -> Array:
        starts, area = self.area.start + at * self.width, self.area
        return np.where((starts >= area.low) & (starts <= area.high - self.width), starts, NOWHERE)

    def locate(self, addresses: Array, width: int) -> Array:
        offsets = addresses - self.area.start
        pieces = [*range(0, width, self.width), width - 1]
        at = np.unique((offsets[:, None] + pieces) // self.width)
        at = at[(at >= 0) & (at < self.shape[0])]
        return at[self.addresses(at) >= 0]


class CountPort(RunPort):
    """A word in which a core counts bytes. It is zero when the block starts."""

    def __init__(self, event: Event, area: Area, title: str) -> None:
        super().__init__(event, area, DataType.INT64)
        self._title = title

    @property
    def name(self) -> str:
        return self._title

    def label(self, element: int) -> str:
        return self._title
