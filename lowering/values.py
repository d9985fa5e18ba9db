"""What each `vf` and `pl` type becomes: one LLVM value, or a few that travel together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IndexType, VectorType, f32, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering.emitter import POINTER, Val, int_type, shaped


class Tensor(NamedTuple):
    base: Val
    size: Val
    """The bytes of the argument's buffer. Nothing outside them is ever touched."""
    extents: tuple[Val, ...]

    def strides(self) -> list[Val]:
        """The elements between neighbours along each axis."""
        strides = [self.size.like(1)]
        for extent in reversed(self.extents[1:]):
            strides.insert(0, strides[0] * extent)
        return strides[: len(self.extents)]


class Tile(NamedTuple):
    address: Val
    valid_shape: Val
    """Points at two words, so that every reference to the tile sees a change."""


class TileGroup(NamedTuple):
    state: Val
    """Points at the cursor, the slots' addresses and their valid shapes; see `lowering.tiles`."""


Lowered = Val | Tensor | Tile | TileGroup


def lane_type(dtype: DataType) -> Attribute:
    """FP32 is LLVM's own. Every other dtype is kept as integer bits, which any CPU can move."""
    return f32 if dtype is DataType.FP32 else int_type(8 * dtype.size)


def register_type(dtype: DataType) -> Attribute:
    return shaped(lane_type(dtype), vf.REGISTER_BYTES // dtype.size)


def part_types(type_: Attribute) -> list[Attribute]:
    """The LLVM values that a value of this type is made of."""
    match type_:
        case vf.RegType():
            return [register_type(type_.dtype)]
        case vf.MaskType():
            return [vf.lane_booleans(1)]
        case VectorType() if vf.spacing_of(type_):
            return [type_]
        case vf.PtrType():
            return [i64]
        case pl.TensorType():
            return [POINTER, i64, *[i64] * type_.shape.count(None)]
        case pl.TileType():
            return [i64, POINTER]
        case pl.TileGroupType() | pl.StructType() | pl.StructArrayType():
            return [POINTER]
        case IndexType():
            return [i64]
    if dtype := scalar_dtype(type_):
        return [type_ if dtype is DataType.BOOL else lane_type(dtype)]
    raise NotSupported(f"values of type {type_} cannot be run")


def split(type_: Attribute, value: Any) -> list[Val]:
    if isinstance(type_, pl.TensorType):
        pairs = zip(value.extents, type_.shape, strict=True)
        return [value.base, value.size, *(extent for extent, fixed in pairs if fixed is None)]
    return [value] if isinstance(value, Val) else list(value)


def join(type_: Attribute, parts: Iterator[Val]) -> Lowered:
    first = next(parts)
    match type_:
        case pl.TensorType():
            size = next(parts)
            extents = (next(parts) if fixed is None else size.like(fixed) for fixed in type_.shape)
            return Tensor(first, size, tuple(extents))
        case pl.TileType():
            return Tile(first, next(parts))
        case pl.TileGroupType():
            return TileGroup(first)
    return first
