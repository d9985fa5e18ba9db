"""A stopped kernel's values as Python objects, from their spilled words and the memory they name.

A reference may be stale, so every read is bounded: by the cores' memory, or by a tensor's buffer.
"""

import math
from collections import namedtuple
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemorySpace, TensorLayout
from pypto_mlir.frontend.debug_info import Binding, Items, Known, Spilled
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.debug.values import MASK_BYTES
from pypto_mlir.lowering.library.layouts import MIRRORED, SPACE_OFFSETS
from pypto_mlir.lowering.pl import pitches
from pypto_mlir.lowering.pl.descriptors import (
    CUT_PITCH_SHIFT,
    GroupDescriptor,
    TileDescriptor,
)
from pypto_mlir.runtime.debug.values import Array, from_bits, from_bytes, mask_bits
from pypto_mlir.runtime.launch.replaying import bytes_at


class Unavailable(Exception):
    """A variable's value cannot be shown."""


class TileGroup(list[Array]):
    """The tiles of a group. `cursor` is the index of its current one."""

    cursor: int

    def current(self) -> Array:
        return self[self.cursor]

    def previous(self) -> Array:
        return self[self.cursor - 1]

    def __repr__(self) -> str:
        return f"TileGroup(cursor={self.cursor}, tiles={super().__repr__()})"


class TilePointer:
    """An address in Vec memory. Indexing it, as in `p[:8]`, gives the elements from there on."""

    def __init__(self, address: int, elements: Array) -> None:
        self.address, self.dtype, self._elements = address, elements.dtype, elements

    def __getitem__(self, index: Any) -> Any:
        return self._elements[index]

    def __repr__(self) -> str:
        return f"<pointer to {self.dtype} at byte {self.address} of Vec: {self._elements[:8]} ...>"


def _codes(buffer: Array, origin: int, dtype: DataType) -> tuple[Array, int]:
    """A buffer as unsigned elements, and the index of the one at the byte `origin`."""
    if dtype.width < 8:
        return np.stack([buffer, buffer >> 4], axis=-1).reshape(-1), 2 * origin
    rest = buffer[origin % dtype.size :]
    return rest[: len(rest) - len(rest) % dtype.size].view(f"u{dtype.size}"), origin // dtype.size


def _positions(layout: TensorLayout, shape: Sequence[int], pitch: int, strip: int) -> Array:
    """How many elements come before each of a matrix, as by `lowering.library.layouts.axes_of`."""
    row, column = np.ogrid[: shape[0], : shape[1]]
    if layout in MIRRORED:
        row, column = column, row
    if layout in (TensorLayout.ND, TensorLayout.DN):
        return row * pitch + column
    if layout in (TensorLayout.NZ, TensorLayout.ZN):
        return row * strip + column // strip * pitch * strip + column % strip
    rows = row // 16 * abi.round_up(pitch, 2) * 16 + row % 16 * 2
    return rows + column // 2 * 32 + column % 2


def _gather(codes: Array, positions: Array, dtype: DataType, memory: str) -> Array:
    if positions.size and not 0 <= positions.min() <= positions.max() < len(codes):
        raise Unavailable(f"it reaches outside {memory}")
    return from_bits(codes[positions], dtype)


def _fields(data: Array, spec: pl.StructSpec) -> Any:
    values = {}
    for field in spec.fields:
        start = spec.offsets[field.name]
        items = from_bytes(data[start : start + field.size], field.dtype)
        values[field.name] = items if field.length else items.item()
    return type(spec.name or "struct", (SimpleNamespace,), {})(**values)


class Reader:
    """Reads the values of one core or thread."""

    def __init__(self, words: Array, core: int, memory: range) -> None:
        """`core` is the core's address. `memory` has those of all cores and of their stacks."""
        self.words, self._core, self._memory = words, core, memory
        self.has_stack = True
        """Whether the kernel's stack, which holds descriptors and structs, is still intact."""
        self.copies_tensors = True
        """If not, they are views, which nothing may keep."""

    def value(self, binding: Binding) -> Any:
        match binding:
            case Known(value):
                return value
            case Items(items, names):
                values = map(self.value, items)
                return namedtuple("tuple", names, rename=True)(*values) if names else (*values,)
        return self._spilled(binding)

    def _spilled(self, spilled: Spilled) -> Any:
        words, type_, dtype = self.words[spilled.word :], spilled.type, spilled.dtype
        first = int(words[0])
        match type_:
            case vf.RegType():
                return from_bytes(self._raw(words, vf.REGISTER_BYTES), type_.dtype)
            case vf.MaskType():
                return mask_bits(self._raw(words, MASK_BYTES))[:: dtype.size if dtype else 1]
            case vf.PtrType():
                return self._tile_pointer(first, type_.dtype)
            case pl.TileType():
                descriptor = TileDescriptor(self._record(int(words[1]), TileDescriptor.SIZE))
                return self._tile(type_.data, first, descriptor)
            case pl.TileGroupType():
                return self._group(type_, first, int(words[1]))
            case pl.TensorType():
                return self._tensor(type_.data, words)
            case pl.PtrType():
                return self._pointer(type_.dtype, *words[:3].tolist())
            case pl.StructType():
                record = _fields(self._on_stack(first, type_.data.size), type_.data)
                return getattr(record, spilled.member) if spilled.member else record
            case pl.StructArrayType():
                spec = type_.element.data
                starts = (first + 2 * spec.size * index for index in range(type_.length.data))
                return [_fields(self._on_stack(start, spec.size), spec) for start in starts]
            case pl.ArrayType():
                return from_bytes(self._on_stack(first, type_.data.size), type_.data.dtype)
        return from_bits(words[:1], dtype).item() if dtype else first

    @staticmethod
    def _raw(words: Array, size: int) -> Array:
        return words[: size // abi.WORD_BYTES].copy().view(np.uint8)

    def _on_stack(self, address: int, size: int) -> Array:
        if not self.has_stack:
            raise Unavailable("the core has ended")
        if address not in self._memory or address + size > self._memory.stop:
            raise Unavailable("it refers to nothing")
        return bytes_at(address, size).copy()

    def _record(self, address: int, size: int) -> abi.HostPointer:
        return abi.HostPointer(self._on_stack(address, size).data.cast("q"))

    def _space(self, space: MemorySpace) -> Array:
        return bytes_at(self._core + SPACE_OFFSETS[space], pl.SPACES[space].capacity)

    def _tile_pointer(self, address: int, dtype: DataType) -> TilePointer:
        codes, origin = _codes(self._space(MemorySpace.Vec), address, dtype)
        return TilePointer(
            address, from_bits(codes[origin if origin >= 0 else len(codes) :].copy(), dtype)
        )

    def _group(self, type_: pl.TileGroupType, address: int, cursor: int) -> TileGroup:
        depth = type_.depth.data
        descriptor = GroupDescriptor(self._record(address, GroupDescriptor.size(depth)))
        slots = map(descriptor.slot, range(depth))
        group = TileGroup(self._tile(type_.tile.data, s.address.load(), s.tile) for s in slots)
        group.cursor = self._record(cursor, abi.WORD_BYTES).load()
        return group

    def _tile(self, spec: pl.TileSpec, address: int, descriptor: TileDescriptor) -> Array:
        space = spec.target_memory
        shape: Any = descriptor.extents(len(spec.shape))
        codes, origin = _codes(self._space(space), address, spec.dtype)
        if min(shape) < 0 or max(*shape, math.prod(shape), abs(origin)) > len(codes):
            raise Unavailable(f"its valid shape {shape} at byte {address} is outside {space.name}")
        if spec.is_conv:
            positions = np.arange(math.prod(shape)).reshape(shape)
        else:
            pitch = self._pitch(
                spec, address, shape, descriptor.mutex_ids.load() >> CUT_PITCH_SHIFT
            )
            positions = _positions(spec.effective_layout, shape, pitch, spec.strip)
        return _gather(codes, origin + positions, spec.dtype, space.name)

    def _pitch(self, spec: pl.TileSpec, address: int, shape: Sequence[int], cut: int) -> int:
        """What `lowering.pl.tiles.current_pitch` gives now."""
        pitch, valid = spec.shape[spec.pitch_axis], max(shape[spec.pitch_axis], 1)
        if spec.compact == 0 or not spec.can_be_packed:
            return pitch
        table = bytes_at(self._core + abi.PITCHES_OFFSET, abi.PITCHES_BYTES).data
        if spec.effective_layout in pl.SCALE_LAYOUTS:
            pitch = valid
        elif not spec.recalls_pitch:
            pitch = abi.round_up(valid, pl.FRACTAL_ROWS) + int(spec.compact == 2)
        if cut and spec.target_memory in pl.SliceOp.LAYOUTS:
            pitch = cut
        is_acc_slice = cut and spec.target_memory is MemorySpace.Acc
        if spec.recalls_pitch or is_acc_slice:
            return pitches.on_record(table, spec, address) or pitch
        return pitch

    def _pointer(self, dtype: DataType, base: int, size: int, origin: int) -> "Array | None":
        """The elements from a `pl.Ptr` to the end of its buffer."""
        if not base:
            return None
        if not 0 <= origin <= size:
            raise Unavailable(f"it points at byte {origin} of a buffer of {size} bytes")
        codes, start = _codes(bytes_at(base, size), origin, dtype)
        return self._own(from_bits(codes[start:], dtype))

    def _tensor(self, spec: pl.TensorSpec, words: Array) -> Array:
        rank, dtype = len(spec.shape), spec.dtype
        base, size, origin, _, *rest = words[: 4 + spec.shape.count(None) + rank].tolist()
        shape = [rest.pop(0) if extent is None else extent for extent in spec.shape]
        if spec.counts_bytes and spec.layout is TensorLayout.NZ:
            shape[-1] *= 2
        elif spec.counts_bytes:
            shape, rest = [*shape, 2], [*(2 * stride for stride in rest), 1]
        codes, start = _codes(bytes_at(base, size), origin, dtype)
        if min(shape, default=1) < 0:
            raise Unavailable(f"its shape is {shape}")
        if spec.layout is TensorLayout.NZ and rank >= 2:
            return self._fractal_tensor(codes, start, shape, dtype)
        spans = [(extent - 1) * stride for extent, stride in zip(shape, rest, strict=True)]
        lowest, highest = (start + sum(pick(span, 0) for span in spans) for pick in (min, max))
        if 0 in shape:
            return from_bits(np.zeros(shape, codes.dtype), dtype)
        if not 0 <= lowest <= highest < len(codes):
            raise Unavailable(f"its shape {shape} reaches outside a buffer of {size} bytes")
        strides = [stride * codes.itemsize for stride in rest]
        # A view that repeats its elements may have far more than would fit in memory.
        if repeats := math.prod(shape) > highest - lowest + 1:
            codes, start = codes[lowest : highest + 1].copy(), start - lowest
        view = np.ndarray(shape, codes.dtype, codes, start * codes.itemsize, strides)
        elements = from_bits(view, dtype) if repeats else self._own(from_bits(view, dtype))
        return elements.reshape(*shape[:-2], -1) if spec.counts_bytes else elements

    @staticmethod
    def _fractal_tensor(codes: Array, start: int, shape: list[int], dtype: DataType) -> Array:
        """See `lowering.pl.memory.nz_matrix`."""
        if max(*shape, math.prod(shape), abs(start)) > len(codes):
            raise Unavailable(f"its shape {shape} reaches outside its buffer")
        strip, pitch = pl.strip_width(dtype), abi.round_up(shape[-2], pl.FRACTAL_ROWS)
        matrices = np.arange(math.prod(shape[:-2])).reshape(*shape[:-2], 1, 1)
        starts = start + matrices * pitch * abi.round_up(shape[-1], strip)
        positions = starts + _positions(TensorLayout.NZ, shape[-2:], pitch, strip)
        return _gather(codes, positions, dtype, "its buffer")

    def _own(self, elements: Array) -> Array:
        return elements.copy() if self.copies_tensors else elements
