"""Tile types, tiles, tile groups and their shapes."""

from typing import Any

from xdsl.dialects.builtin import IntAttr, i64
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, upstream
from pypto_mlir.dialects.base import Violation, constant_int
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemorySpace, TensorLayout, TilePad, TileSpec
from pypto_mlir.errors import (
    InvalidArgument,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
)
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.calls import Method
from pypto_mlir.frontend.compact import as_declared, settled
from pypto_mlir.frontend.emission import emitter, in_simt_code
from pypto_mlir.frontend.operation import Domain, pl_operation
from pypto_mlir.frontend.pipelines import groups
from pypto_mlir.frontend.pl import mutex
from pypto_mlir.frontend.values import (
    ConvTile,
    Scalar,
    Tensor,
    Tile,
    TileGroup,
    describe,
    from_host,
    get_attribute,
    get_item,
    no_attribute,
    tile_of,
    to_host,
)
from pypto_mlir.passes.analysis.flow import channels, reachable
from pypto_mlir.releases import forms

__all__ = [
    "MemorySpace",
    "TensorLayout",
    "TilePad",
    "TileType",
    "make_tile",
    "make_tile_group",
    "set_validshape",
]


def constants(items: Any, role: str) -> tuple[int, ...]:
    """A list of compile-time integers."""
    items = to_host(from_host(items))
    for item in items if isinstance(items, tuple) else [None]:
        if not isinstance(item, int) or isinstance(item, bool):
            found = describe(item if isinstance(items, tuple) else items)
            raise InvalidType(
                f"{role} must be a list of compile-time constant integers, but got {found}"
            )
    return tuple(map(int, items))


def _verified(spec: TileSpec) -> pl.TileType:
    try:
        type_ = pl.TileType(spec)
    except Violation as violation:
        raise violation.category(str(violation)) from None
    # This is no rule of the verifier, since stored IR may have such a tile, and runs.
    if spec.target_memory is MemorySpace.Acc and spec.shape[1] % spec.strip:
        raise InvalidShape(
            f"Acc is made of 16 x 16 blocks, so a tile's columns are a multiple of 16, not "
            f"{spec.shape[1]}; round them up, and narrow the valid shape"
        )
    return type_


def declared_type(spec: TileSpec) -> pl.TileType:
    """The type of a tile that is declared with `spec`."""
    return _verified(settled(spec))


@pl_operation(Domain.ANYWHERE)
def TileType(
    shape: Any,
    dtype: DataType,
    target_memory: MemorySpace = MemorySpace.Vec,
    valid_shape: Any = (-1, -1),
    layout: TensorLayout | None = None,
    fractal: int | None = None,
    pad: TilePad | int = TilePad.null,
    compact: int | None = None,
) -> TileSpec:
    """Describes a tile: two constant extents, a dtype and an on-chip space. It owns no memory.

    An entry of `valid_shape` is the extent that the tile starts with, or -1 for the full one.
    `compact=1` packs a fractal tile's strips to its valid shape, and 0 keeps them at the declared
    one. The default is 0 in release 2026.08 and 1 in 2026.12.

    The layouts of a convolution, such as `pl.NC1HWC0` and `pl.FRACTAL_Z`, have more extents.
    """
    if isinstance(pad, int) and not 0 <= pad < len(TilePad):
        raise InvalidVal(f"pad is a pl.TilePad or 0 to 3, not {pad}")
    shape, valid_shape = constants(shape, "a tile's shape"), constants(valid_shape, "valid_shape")
    if layout in pl.CONV_LAYOUTS and valid_shape == (-1,) * len(shape):
        valid_shape = TileSpec.valid_shape
    spec = TileSpec(
        shape, dtype, target_memory, valid_shape, layout, fractal, TilePad(pad), compact
    )
    return _verified(spec).data


def _warn_of_reserved_bytes(spec: TileSpec, addresses: tuple[int, ...]) -> None:
    if (
        spec.target_memory is MemorySpace.Vec
        and max(addresses) + spec.footprint > pl.USABLE_VEC_BYTES
    ):
        emitter().warn("this tile ends beyond 248 KiB; the device reserves the rest of Vec memory")


@pl_operation()
def make_tile(tile_type: TileSpec, *, addr: int, size: int | None = None) -> Tile | ConvTile:
    """A tile at the constant byte address `addr`. `size` reserves bytes and affects nothing."""
    if size is not None and size <= 0:
        raise InvalidVal(f"the size of a tile must be positive, not {size}")
    tile = tile_of(emitter().value(pl.MakeTileOp, addr=addr, to=declared_type(tile_type)))
    _warn_of_reserved_bytes(tile_type, (addr,))
    return tile


def event_ids(**lists: Any) -> dict[str, tuple[int, ...]]:
    """Those of `fwd_ids` and `bwd_ids` that are given. Only in a pipelined kernel do they count."""
    return {
        role: constants(ids if isinstance(ids, tuple) else (ids,), role)
        for role, ids in lists.items()
        if ids is not None and emitter().iteration.is_pipelined
    }


@pl_operation()
def make_tile_group(
    *,
    type: TileSpec,
    addrs: int | tuple[Any, ...],
    mutex_ids: tuple[Any, ...] | str = (),
    depth: int | None = None,
    fwd_ids: Any = None,
    bwd_ids: Any = None,
) -> TileGroup:
    """A ring of tiles, stepped with `.next()`, `.current()`, `.previous()` or indexed.

    `addrs` is the first of consecutive slots, or one address per slot. `mutex_ids` has an id or a
    list of ids per slot, and gives the depth unless `depth` does; with "auto" the compiler chooses.
    `fwd_ids` and `bwd_ids` are the events of a pipelined kernel. They order the group's second
    stage after its first, and the first's reuse of a slot after the second.
    """
    if isinstance(mutex_ids, str):
        mutex.check_request(mutex_ids, depth)
        portability.check(forms.AUTOMATIC_MUTEX_IDS)
        ring = make_tile_group(
            type=type, addrs=addrs, depth=depth, fwd_ids=fwd_ids, bwd_ids=bwd_ids
        )
        mutex.request_ids(ring.ssa)
        return ring
    ids = [
        constants(slot if isinstance(slot, tuple) else (slot,), "mutex_ids") for slot in mutex_ids
    ]
    if len(set(map(len, ids))) > 1:  # The IR allows it, for the ids that the compiler chooses.
        raise InvalidArgument(
            "pl.make_tile_group needs the same number of mutex ids for every slot, not "
            f"{list(map(list, ids))}"
        )
    if depth is None and not ids:
        raise InvalidArgument("pl.make_tile_group needs a depth when it has no mutex_ids")
    group = pl.TileGroupType(IntAttr(len(ids) if depth is None else depth), declared_type(type))
    if isinstance(addrs, int):
        addrs = tuple(addrs + slot * type.footprint for slot in range(group.depth.data))
    addrs = constants(addrs, "addrs")
    result = emitter().value(pl.MakeTileGroupOp, addrs=addrs, mutex_ids=ids or None, to=group)
    _warn_of_reserved_bytes(type, addrs)
    if events := event_ids(fwd_ids=fwd_ids, bwd_ids=bwd_ids):
        groups.declare(result, group.depth.data, events)
        groups.check_tile_type(type)
    return TileGroup(result)


@pl_operation(tile_or_group="tile")
def set_validshape(tile: Tile | ConvTile | TileGroup, shape: tuple[Any, ...]) -> None:
    """Sets the `[rows, columns]` that later ops on a tile, or on each slot of a group, cover.

    A tile of a convolution takes one extent for each of its axes, and is packed to them.
    """
    emitter().op(pl.SetValidShapeOp, tile.ssa, scalars.indices(shape, "the valid extents"))
    if set(pl.tile_type_of(tile.ssa).data.valid_shape) != {-1}:
        portability.check(forms.FIXED_VALID_SHAPE)


_GROUP_METHODS = {"next": pl.NextOp, "current": pl.CurrentOp, "previous": pl.PreviousOp}


@get_attribute.register
def _group_method(group: TileGroup, name: str) -> Method:
    if name not in _GROUP_METHODS:
        raise no_attribute(group, name, _GROUP_METHODS)

    def run(*arguments: Any, **keywords: Any) -> Tile | ConvTile:
        if arguments or keywords:
            raise InvalidArgument(f"a tile group's {name}() takes no arguments")
        return tile_of(
            emitter().value(_GROUP_METHODS[name], group.ssa, to=pl.tile_type_of(group.ssa))
        )

    return Method(run)


@get_item.register
def _slot(group: TileGroup, index: Any) -> Tile | ConvTile:
    position = scalars.index(index, "a tile group's index")
    return tile_of(emitter().value(pl.SlotOp, group.ssa, position, to=pl.tile_type_of(group.ssa)))


def _alternatives(value: SSAValue) -> list[SSAValue]:
    """The values that a variable or a run-time choice may have given `value`."""
    owner = value.owner
    chooser = owner.cell.owner if isinstance(owner, pl.GetOp) else owner
    if not isinstance(chooser, pl.CellOp | upstream.SelectOp):
        return []
    return [sent for channel in channels(chooser) for sent in channel.sent]


def is_run_time_slot(tile: Tile | TileGroup) -> bool:
    """Whether a tile may come from a cursor or a run-time index, of a group with several slots."""

    def is_chosen(op: object) -> bool:
        if isinstance(op, pl.SlotOp):
            return op.depth > 1 and constant_int(op.index) is None
        return isinstance(op, pl.GroupAccessOp) and op.depth > 1

    return any(is_chosen(value.owner) for value in reachable([tile.ssa], _alternatives))


def _extent(cls: type[pl.ExtentOp], owner: Tile | ConvTile | Tensor, axis: int) -> Scalar:
    return Scalar(emitter().value(cls, owner.ssa, axis=axis, to=i64), DataType.INT64)


@get_attribute.register
def _tile_attribute(tile: Tile | ConvTile, name: str) -> Any:
    if name == "valid_shape":
        extents = (_extent(pl.ValidShapeOp, tile, axis) for axis in range(len(tile.spec.shape)))
        dtype = DataType.UINT32 if in_simt_code() else DataType.INT64
        return tuple(scalars.convert(extent, dtype) for extent in extents)
    known = {"shape": tile.spec.shape, "type": as_declared(tile.spec), "dtype": tile.spec.dtype}
    if name not in known:
        raise no_attribute(tile, name, [*known, "valid_shape"])
    return known[name]


@get_attribute.register
def _tensor_attribute(tensor: Tensor, name: str) -> Any:
    if name == "shape":
        extents = enumerate(tensor.type.shape)
        return tuple(extent or _extent(pl.DimOp, tensor, axis) for axis, extent in extents)
    if name != "dtype":
        if emitter().iteration.is_aicpu:
            raise NotSupported(
                f"a tensor's .{name} is not supported in an AI-CPU kernel; use .shape, pl.numel, "
                "pl.getval and pl.setval"
            )
        raise no_attribute(tensor, name, ["shape", "dtype"])
    return tensor.dtype
