"""Transfers between tensors and tiles, and single elements."""

from enum import Enum, auto
from typing import Any

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import SCALAR_TYPES
from pypto_mlir.dialects.pl import TLoadL2Hint, TStoreL2Hint
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import InvalidArgument, InvalidShape, InvalidType
from pypto_mlir.frontend import integers, portability, scalars
from pypto_mlir.frontend.emission import emitter, in_simt_code
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.pl.accumulator import (
    ReluPreMode,
    Scale,
    STPhase,
    check_portability,
    conversion,
)
from pypto_mlir.frontend.pl.tiles import constants
from pypto_mlir.frontend.pl.views import slice_of
from pypto_mlir.frontend.simt import elements
from pypto_mlir.frontend.values import ConvTile, Number, Scalar, Tensor, Tile, get_item, set_item
from pypto_mlir.releases import forms

__all__ = [
    "AtomicType",
    "TLoadL2Hint",
    "TStoreL2Hint",
    "getval",
    "init_output",
    "load",
    "load_tile",
    "setval",
    "store",
    "store_tile",
]

Offsets = tuple[Any, ...]


class AtomicType(Enum):
    AtomicNone = auto()
    AtomicAdd = auto()


def _transfer(
    cls: type[pl.TransferOp],
    tile: Tile | ConvTile,
    tensor: Tensor,
    offsets: Offsets | None,
    order: Any,
    l2_hint: TLoadL2Hint | TStoreL2Hint | None,
    atomic: AtomicType = AtomicType.AtomicNone,
    **options: Any,
) -> None:
    rank = len(tensor.type.shape)
    if order is not None:
        order = [axis + rank if axis < 0 else axis for axis in constants(order, "order")]
    starts = scalars.indices((0,) * rank if offsets is None else offsets, "the offsets")
    options["l2_cache_mode"] = l2_hint and TLoadL2Hint[l2_hint.name]
    if isinstance(tile, ConvTile):
        if order is not None:
            raise InvalidArgument(f"pl.load into {tile.NOUN} takes no order; leave it out")
        emitter().op(pl.LoadConvOp, tile.ssa, tensor.ssa, starts, **options)
        return
    adds = atomic is AtomicType.AtomicAdd
    op = emitter().op(cls, tile.ssa, tensor.ssa, starts, order=order, atomic=adds, **options)
    if tile.spec.target_memory is pl.MemorySpace.Mat and tile.dtype is not tensor.dtype:
        subject = f"a load into a Mat tile of {tile.dtype!r} from a tensor of {tensor.dtype!r}"
        portability.check(forms.RETYPING_MAT_LOAD, subject)
    check_portability(op, tensor.dtype)


@pl_operation(tile_dims="order")
def load(
    dst_tile: Tile | ConvTile,
    src_tensor: Tensor,
    offsets: Offsets | None = None,
    *,
    order: Any = None,
    l2_cache_mode: TLoadL2Hint | None = None,
) -> None:
    """Copies the tile's valid shape from the tensor, starting at one offset per axis.

    `order` names the two axes that the tile's rows and columns run along: by default, the last.
    A row of a Vec tile, or a whole `[R, 1]` one, gets consecutive elements, whatever the strides.
    For a Mat tile, `order=[a, g, b]` folds axis `a` and all of axis `g` into the rows, and the
    reverse order folds them into the columns of a ZN tile.

    The image or the filters of a convolution come from an NCHW or NCDHW tensor, with no `order`;
    channels and filters past its end are zero.
    """
    _transfer(pl.LoadOp, dst_tile, src_tensor, offsets, order, l2_cache_mode)


@pl_operation(tile_dims="order")
def load_tile(
    dst_tile: Tile,
    src_tensor: Tensor,
    tile_offsets: Offsets | None = None,
    *,
    order: Any = None,
    l2_cache_mode: TLoadL2Hint | None = None,
) -> None:
    """Copies from the tensor as `load` does, with the offsets of the tile's two axes in tiles."""
    _transfer(pl.LoadTileOp, dst_tile, src_tensor, tile_offsets, order, l2_cache_mode)


@pl_operation(tile_dims="order")
def store(
    dst_tensor: Tensor,
    src_tile: Tile,
    offsets: Offsets | None = None,
    *,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Scale = None,
    order: Any = None,
    atomic: AtomicType = AtomicType.AtomicNone,
    phase: STPhase | None = None,
    pre_quant_scalar: Number | None = None,
    l2_cache_mode: TStoreL2Hint | None = None,
) -> None:
    """Copies the tile's valid shape to the tensor, starting at one offset per axis.

    With `atomic=pl.AtomicType.AtomicAdd` it adds each element instead, indivisibly. An Acc tile
    is converted to the tensor's dtype, after `relu_pre_mode` and then `scale`: a number, the FP32
    bits in a run-time integer, or a Scaling tile with such bits for each column. `pre_quant_scalar`
    is an older way to give the bits.

    To an NCHW or NCDHW tensor, an Acc tile's rows are consecutive pixels and its columns are
    channels. That form takes no keyword.
    """
    options = conversion(relu_pre_mode, scale, phase, pre_quant_scalar)
    _transfer(pl.StoreOp, src_tile, dst_tensor, offsets, order, l2_cache_mode, atomic, **options)


@pl_operation(tile_dims="order")
def store_tile(
    dst_tensor: Tensor,
    src_tile: Tile,
    tile_offsets: Offsets | None = None,
    *,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Scale = None,
    order: Any = None,
    atomic: AtomicType = AtomicType.AtomicNone,
    phase: STPhase | None = None,
    l2_cache_mode: TStoreL2Hint | None = None,
    pre_quant_scalar: Number | None = None,
) -> None:
    """Copies to the tensor as `store` does, with the offsets of the tile's two axes in tiles."""
    options = conversion(relu_pre_mode, scale, phase, pre_quant_scalar)
    _transfer(
        pl.StoreTileOp, src_tile, dst_tensor, tile_offsets, order, l2_cache_mode, atomic, **options
    )


@pl_operation()
def init_output(tensor: Tensor, *, offset: Number = 0, size: Number, value: Number = 0) -> None:
    """Sets `size` consecutive elements of a tensor's memory, from element `offset`, to `value`.

    It overwrites Vec bytes 0 to 8191 on the way, under mutex 0, so keep tiles at `0x2000` or above.
    """
    scalars.check_has_scalars(tensor.dtype)
    bounds = scalars.index(offset, "the offset"), scalars.index(size, "the size")
    builder, element = emitter(), scalars.tile_scalar(value, tensor.dtype)
    on_cube, position = builder.core is Core.CUBE, builder.position
    op = builder.op(pl.InitOutputOp, tensor.ssa, *bounds, element, direct=on_cube)

    def settle_common_code() -> None:
        """Leaves the work to the vector cores, if the kernel has turned out to have any."""
        has_vector_section = Core.VECTOR in builder.iteration.cores
        if on_cube or not has_vector_section:
            portability.check(forms.INIT_OUTPUT_PLACEMENT, position=position)
        if on_cube and has_vector_section:
            Rewriter.erase_op(op)

    if not builder.in_section:
        builder.deferred.append(settle_common_code)
    elif on_cube:
        portability.check(forms.INIT_OUTPUT_PLACEMENT)


def _is_rank_one(container: Tile | Tensor) -> bool:
    """Whether the container is a 1-D tensor, where alone a flat offset looks like a subscript."""
    return isinstance(container, Tensor) and len(container.type.shape) == 1


def _read(container: Tile | Tensor, indices: list[SSAValue], flat: bool = False) -> Scalar:
    scalars.check_has_scalars(container.dtype)
    element = SCALAR_TYPES[container.dtype]
    value = emitter().value(pl.GetValOp, container.ssa, indices, flat=flat, to=element)
    return integers.element(value, container.dtype)


def _write(
    container: Tile | Tensor, indices: list[SSAValue], value: Any, flat: bool = False
) -> None:
    scalars.check_has_scalars(container.dtype)
    element = scalars.materialize(value, container.dtype)
    emitter().op(pl.SetValOp, container.ssa, indices, element, flat=flat)


@pl_operation(tile="container", tensor="container", index="offset")
def getval(container: Tile | Tensor, offset: Number) -> Scalar:
    """The element at a flat offset of a Vec tile or a tensor. Integers but UINT64 become INT64."""
    return _read(container, [scalars.index(offset, "the offset")], _is_rank_one(container))


@pl_operation(tile="container", tensor="container", index="offset")
def setval(container: Tile | Tensor, offset: Number, value: Number) -> None:
    """Writes the element at a flat offset, converting the value as C does."""
    _write(container, [scalars.index(offset, "the offset")], value, _is_rank_one(container))


def _subscripts(container: Tile | Tensor, index: Any) -> list[SSAValue]:
    items = index if isinstance(index, tuple) else (index,)
    if any(isinstance(item, slice) for item in items):
        raise InvalidType(f"cannot assign to a slice of {container.NOUN}; copy with an operation")
    rank = 2 if isinstance(container, Tile) else len(container.type.shape)
    if len(items) != rank:
        raise InvalidShape(
            f"{container.NOUN} of rank {rank} takes {rank} indices, not {len(items)}"
        )
    return scalars.indices(items, "the indices")


@get_item.register
def _get_element(container: Tile | Tensor, index: Any) -> Any:
    if in_simt_code():
        return elements.read(container, index)
    items = index if isinstance(index, tuple) else (index,)
    if any(isinstance(item, slice) for item in items):
        return slice_of(container, items)
    return _read(container, _subscripts(container, index))


@set_item.register
def _set_element(container: Tile | Tensor, index: Any, value: Any) -> None:
    if in_simt_code():
        elements.write(container, index, value)
    else:
        _write(container, _subscripts(container, index), value)
