"""The type converter: each `vf` and `pl` type as one LLVM value, or a few that go together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IndexType, IntegerType, VectorType, f32, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.warps import is_warp, warp_of
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering.emit.builder import POINTER, Val, int_type, shaped


class Memory(NamedTuple):
    """A place in a buffer: a `!pl.ptr`."""

    base: Val
    size: Val
    """The bytes of the buffer. Nothing outside them is ever touched."""
    origin: Val
    """The bytes from `base` to the place, which may be outside."""

    def elements(self, width: int) -> tuple[Val, Val, Val]:
        """The buffer as elements of `width` bits: its start, their count and the origin's index."""
        if width < 8:
            return self.base, self.size * 2, self.origin * 2
        if width == 8:
            return self
        # A pointer that was advanced and then retyped may not be a whole number of elements in.
        skew, shift = self.origin & (width // 8 - 1), width.bit_length() - 4
        size = self.size if skew.known == 0 else (self.size - skew).smax(0)
        return self.base.at(skew), size >> shift, self.origin >> shift


class Tensor(NamedTuple):
    base: Val
    size: Val
    origin: Val
    descriptor: Val
    """A pointer to what `pl.set_stride` has set."""
    extents: tuple[Val, ...]
    strides: tuple[Val, ...]

    @property
    def memory(self) -> Memory:
        return Memory(self.base, self.size, self.origin)


class Tile(NamedTuple):
    address: Val
    descriptor: Val
    """A pointer to the valid shape, so that every reference to the tile sees a change."""


class TileGroup(NamedTuple):
    descriptor: Val
    """A pointer to the slots' addresses and valid shapes."""
    cursor: Val
    """A pointer to a word, which a reinterpreted group shares with its original."""


Lowered = Val | Memory | Tensor | Tile | TileGroup


def lane_type(dtype: DataType) -> Attribute:
    """The LLVM type of a lane: `f32`, or else integer bits, which any CPU can move."""
    return f32 if dtype is DataType.FP32 else int_type(8 * dtype.size)


def register_type(dtype: DataType) -> Attribute:
    return shaped(lane_type(dtype), vf.REGISTER_BYTES // dtype.size)


def part_types(type_: Attribute) -> list[Attribute]:
    """The LLVM values that a value of this type is made of."""
    if dtype := scalar_dtype(type_):
        return [type_ if dtype is DataType.BOOL else lane_type(dtype)]
    match type_:
        case vf.RegType():
            return [register_type(type_.dtype)]
        case vf.MaskType():
            return [vf.lane_booleans(1)]
        case VectorType() if vf.spacing_of(type_):
            return [type_]
        case VectorType() if is_warp(type_) and scalar_dtype(type_.element_type):
            return [warp_of(*part_types(type_.element_type))]
        case vf.PtrType() | check.ShadowType():
            return [i64]
        case pl.TensorType():
            return [
                POINTER,
                i64,
                i64,
                POINTER,
                *[i64] * (type_.shape.count(None) + len(type_.shape)),
            ]
        case pl.PtrType():
            return [POINTER, i64, i64]
        case pl.TileGroupType():
            return [POINTER, POINTER]
        case pl.TileType():
            return [i64, POINTER]
        case pl.StructType() | pl.StructArrayType() | pl.ArrayType():
            return [POINTER]
        case IndexType():
            return [i64]
    raise NotSupported(f"values of type {type_} cannot be run")


def split(type_: Attribute, value: Any) -> list[Val]:
    if type(type_) is pl.TensorType:
        pairs = zip(value.extents, type_.shape, strict=True)
        return [*value[:4], *(extent for extent, fixed in pairs if fixed is None), *value.strides]
    return [value] if isinstance(value, Val) else list(value)


def join(type_: Attribute, parts: Iterator[Val]) -> Lowered:
    first = next(parts)
    if type(type_) is IntegerType:
        return first
    match type_:
        case pl.TensorType():
            size, origin, descriptor = next(parts), next(parts), next(parts)
            extents = tuple(next(parts) if e is None else size.like(e) for e in type_.shape)
            return Tensor(
                first, size, origin, descriptor, extents, tuple(next(parts) for _ in extents)
            )
        case pl.PtrType():
            return Memory(first, next(parts), next(parts))
        case pl.TileType():
            return Tile(first, next(parts))
        case pl.TileGroupType():
            return TileGroup(first, next(parts))
    return first


FAR_OFF_CHIP = 1 << 40
"""An offset so far outside on-chip memory that it stands for all larger ones, and cannot wrap."""


def displace(address: Val, offset: Val, element_size: int) -> Val:
    return address + offset.clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP) * element_size


MAX_STEP = 1 << 40
