"""Other views of the same bytes: pointers, strided tensors, slices and reinterpreted tiles."""

import dataclasses
import math
from typing import Any

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType, InvalidVal, NotSupported
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.compact import as_declared
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.parameters import counts_bytes
from pypto_mlir.frontend.pipelines import groups
from pypto_mlir.frontend.pl.tiles import constants, declared_type, event_ids, is_run_time_slot
from pypto_mlir.frontend.values import (
    GlobalPointer,
    Number,
    Scalar,
    Tensor,
    Tile,
    TileGroup,
    add_offset,
    describe,
    get_attribute,
    is_same,
    no_attribute,
)
from pypto_mlir.releases import forms

__all__ = ["addptr", "make_ptr", "make_tensor", "reinterpret", "set_stride", "tensor_view"]


@pl_operation()
def make_ptr(ptr: GlobalPointer | Tensor, dtype: DataType | None = None) -> GlobalPointer:
    """The address of a pointer or tensor, as a pointer to `dtype` or to the same elements."""
    return GlobalPointer(emitter().value(pl.MakePtrOp, ptr.ssa, to=pl.PtrType(dtype or ptr.dtype)))


@pl_operation()
def addptr(ptr: GlobalPointer, offset: Number) -> GlobalPointer:
    """`ptr` advanced by `offset` of its own elements."""
    count = scalars.index(offset, "a pointer's offset")
    return GlobalPointer(emitter().value(pl.AddPtrOp, ptr.ssa, count, to=ptr.ssa.type))


add_offset.register(GlobalPointer, addptr)


@is_same.register
def _is_none(pointer: GlobalPointer, other: Any) -> Scalar:
    if other is not None:
        raise InvalidType(f"`is` compares a pl.Ptr with None, not with {describe(other)}")
    return Scalar(emitter().value(pl.IsNullOp, pointer.ssa, to=i1), DataType.BOOL)


@is_same.register
def _is_absent(tensor: Tensor, other: Any) -> Scalar:
    if other is None and emitter().iteration.is_aicpu:
        return _is_none(make_ptr(tensor), None)
    return is_same.dispatch(object)(tensor, other)


@get_attribute.register
def _pointer_attribute(pointer: GlobalPointer, name: str) -> DataType:
    if name != "dtype":
        raise no_attribute(pointer, name, ["dtype"])
    return pointer.dtype


def _reshaped(spec: pl.TensorSpec, shape: tuple[Any, ...]) -> tuple[pl.TensorType, list[SSAValue]]:
    """The type of a view with this shape, and the extents that are known only at run time."""
    extents = scalars.indices(tuple(e for e in shape if isinstance(e, Scalar)), "the extents")
    fixed = iter(constants(tuple(e for e in shape if not isinstance(e, Scalar)), "a shape"))
    known = tuple(None if isinstance(extent, Scalar) else next(fixed) for extent in shape)
    try:
        return pl.TensorType(spec._replace(shape=known)), extents
    except Violation as violation:
        raise violation.category(str(violation)) from None


@pl_operation(strides="stride")
def make_tensor(
    ptr: GlobalPointer | Tensor,
    shape: tuple[Any, ...],
    stride: tuple[Any, ...] = (),
    dtype: DataType | None = None,
    *,
    depth: int | None = None,
    fwd_ids: Any = None,
    bwd_ids: Any = None,
) -> Tensor:
    """A tensor at the address of a pointer or tensor. It is dense unless `stride` says otherwise.

    Strides count elements. The view reaches the whole of the original argument, and no further.
    `depth`, `fwd_ids` and `bwd_ids` once made it a ring between pipeline stages. No release has
    them, and they change no result.
    """
    if depth is not None and depth < 1:
        raise InvalidVal(f"the depth of a tensor view must be positive, not {depth}")
    builder, dtype = emitter(), dtype or ptr.dtype
    in_bytes = counts_bytes(builder.iteration, builder.position, dtype)
    type_, extents = _reshaped(pl.TensorSpec((), dtype, counts_bytes=in_bytes), shape)
    strides = scalars.indices(stride, "the strides")
    view = builder.value(pl.MakeTensorOp, ptr.ssa, extents, strides, to=type_)
    if events := event_ids(fwd_ids=fwd_ids, bwd_ids=bwd_ids):
        groups.declare(view, depth, events)
    return Tensor(view)


@pl_operation()
def tensor_view(tensor: Tensor, offset: Number | tuple[Any, ...], shape: tuple[Any, ...]) -> Tensor:
    """A window of some shape on a tensor, with the same strides. Nothing is copied.

    `offset` has an index for each axis, or is one scalar that counts elements in memory.
    """
    is_flat = not isinstance(offset, tuple)
    offsets = scalars.indices(offset if isinstance(offset, tuple) else (offset,), "the offsets")
    type_, extents = _reshaped(tensor.type.data, shape)
    view = emitter().value(pl.TensorViewOp, tensor.ssa, offsets, extents, flat=is_flat, to=type_)
    return Tensor(view)


@pl_operation(strides="stride")
def set_stride(tensor: Tensor, stride: tuple[Any, ...]) -> None:
    """Sets `[row_stride, col_stride]`, by which later loads and stores step through `tensor`.

    They still start where the tensor's own strides say. The last axis of a 4-bit tensor that is
    passed here anywhere in the kernel counts bytes.
    """
    emitter().op(pl.SetStrideOp, tensor.ssa, scalars.indices(stride, "the strides"))


@pl_operation(tile="tile_or_group")
def reinterpret(
    tile_or_group: Tile | TileGroup,
    *,
    dtype: DataType | None = None,
    shape: Any = None,
    layout: pl.TensorLayout | None = None,
) -> Tile | TileGroup:
    """The same bytes with another dtype, shape or layout, and with a full valid shape.

    A group shares its cursor with the original. A view that is larger than the original warns.
    """
    if dtype is None and shape is None and layout is None:
        raise InvalidArgument("pl.reinterpret needs at least one of dtype=, shape= and layout=")
    if dtype is not None and shape is None:
        raise InvalidArgument("pl.reinterpret needs shape= as well when it is given dtype=")
    if is_run_time_slot(tile_or_group):
        portability.check(forms.REINTERPRETED_SLOT)
    source = tile_or_group.ssa
    old = as_declared(pl.tile_type_of(source).data)
    spec = dataclasses.replace(
        old,
        shape=old.shape if shape is None else constants(shape, "a tile's shape"),
        dtype=dtype or old.dtype,
        layout=layout or old.layout,
        valid_shape=(-1, -1),
    )
    tile = declared_type(spec)
    if (size := math.prod(spec.shape) * spec.dtype.width // 8) > old.footprint:
        emitter().warn(
            f"pl.reinterpret makes a tile of {size} bytes, which exceeds the original's "
            f"{old.footprint}; the rest belongs to whatever follows it in memory"
        )
    if isinstance(source.type, pl.TileGroupType):
        group = pl.TileGroupType(source.type.depth, tile)
        return TileGroup(emitter().value(pl.ReinterpretOp, source, to=group))
    return Tile(emitter().value(pl.ReinterpretOp, source, to=tile))


def slice_of(container: Tile | Tensor, items: tuple[Any, ...]) -> Any:
    """Compiles the slice `tile[r0:r1, c0:c1]`."""
    if isinstance(container, Tensor):
        raise NotSupported(
            "slices of a tensor are not supported; give pl.load offsets, or use pl.make_tensor"
        )
    if len(items) != 2 or not all(isinstance(item, slice) for item in items):
        raise InvalidShape("a tile's slice has a range for each axis, as in t[i : i + 1, :]")
    if any(item.step is not None for item in items):
        raise NotSupported("a tile's slice cannot have a step")
    starts = tuple(0 if item.start is None else item.start for item in items)
    if emitter().kind is FunctionKind.VECTOR:
        if container.spec.grain != (1, 1):
            raise NotSupported(
                f"a tile of layout {container.spec.effective_layout.name} cannot be sliced inside "
                "@pl.vector_function; slice it in the kernel"
            )
        portability.check(forms.VECTOR_SLICE)
        pairs = zip(starts, container.spec.strides, strict=True)
        terms = [scalars.binary("*", start, stride) for start, stride in pairs]
        return add_offset(container, scalars.binary("+", *terms))
    pairs = zip(items, container.spec.shape, strict=True)
    stops = tuple(extent if item.stop is None else item.stop for item, extent in pairs)
    bounds = [scalars.indices(corner, "a slice's bounds") for corner in (starts, stops)]
    return Tile(emitter().value(pl.SliceOp, container.ssa, *bounds, to=container.ssa.type))
