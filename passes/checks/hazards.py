"""`check-hazards`: logging the loads and stores of vector functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.passes.analysis.demand import after_demand
from pypto_mlir.passes.analysis.flow import channels

_Sources = dict[SSAValue, list[SSAValue]]
_BOUNDS: list[Any] = [i64] * 3

_LABELS: dict[type[Operation], str] = {
    **dict.fromkeys((vf.LoadPairOp, vf.LoadBlocksOp, vf.LoadMaskOp), "vf.load_align"),
    **dict.fromkeys((vf.StorePairOp, vf.StoreBlocksOp, vf.StoreMaskOp), "vf.store_align"),
    vf.StoreMaskUnalignOp: "vf.store_unalign",
    vf.GatherBlocksOp: "vf.gather",
    vf.SqueezeStoreOp: "vf.squeeze_store_unalign",
}
"""Where the language's name is not the op's."""


@dataclass(frozen=True)
class CheckHazardsPass(ModulePass):
    """Log the bytes of each load and store of a vector function, and each `vf.mem_bar`.

    The log finds missing barriers and lanes outside their tile, and at the end it goes to the race
    checker. A store needs no barrier after the loads that its operands are computed from. Run it
    after `pl-structure-control` and `pl-promote-cells`.
    """

    name = "check-hazards"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = [inner for inner in op.walk() if isinstance(inner, pl.CallOp)]
        for function in op.ops:
            if isinstance(function, pl.VectorFunctionOp) and _needs_log(function):
                name = function.sym_name.data
                _instrument(function, [c for c in calls if c.callee.string_value() == name])


def _is_access(op: Operation) -> bool:
    return isinstance(op, vf.AddressingOp) and not isinstance(op, vf.OffsetOp)


def _needs_log(function: pl.VectorFunctionOp) -> bool:
    ops = list(function.walk())
    return any(map(_is_access, ops)) and not any(isinstance(op, check.OpenLogOp) for op in ops)


def _instrument(function: pl.VectorFunctionOp, calls: list[pl.CallOp]) -> None:
    body, ops = function.body.block, list(function.walk())
    tiles = [parameter for parameter in body.args if isinstance(parameter.type, pl.TileType)]
    accesses = {op: site for site, op in enumerate(filter(_is_access, ops))}
    sources = {r: channel.sent for op in ops for channel in channels(op) for r in channel.receivers}
    builder = Builder(InsertPoint.at_start(body), function.location)
    bounds = [bound for tile in tiles for bound in _bounds(builder, tile, calls)]
    log = builder.value(check.OpenLogOp, tiles, bounds, sites=len(accesses), to=check.LogType())
    for op, site in accesses.items():
        roots = set(_reaching(op.operands[:1], sources, through=vf.OffsetOp))
        if candidates := [number for number, tile in enumerate(tiles) if tile in roots]:
            follows = None if op.results else _feeding_loads(op, accesses, sources) or None
            facts = {"site": site, "label": _LABELS.get(type(op), op.name), "tiles": candidates}
            _log_access(op, log, facts | {"follows": follows, "writes": not op.results})
    for op in ops:
        if isinstance(op, vf.MemBarOp):
            Builder.before(op).op(check.MemBarOp, log, mode=op.mode)
    Builder(InsertPoint.at_end(body), function.location).op(check.CloseLogOp, log)


def whole_tile(tile: SSAValue) -> SSAValue:
    """The tile that a slice is cut from."""
    while isinstance(tile.owner, pl.SliceOp):
        tile = tile.owner.source
    return tile


def _bounds(builder: Builder, tile: Any, calls: list[pl.CallOp]) -> list[SSAValue]:
    """Only a caller knows what a slice is part of, so those bounds become parameters."""
    passed = [call.arguments[tile.index] for call in calls]
    if all(whole_tile(argument) is argument for argument in passed):
        return list(builder.op(check.TileBoundsOp, tile, tile, to=_BOUNDS).results)
    for call, argument in zip(calls, passed, strict=True):
        bounds = Builder.before(call).op(
            check.TileBoundsOp, argument, whole_tile(argument), to=_BOUNDS
        )
        call.operands = [*call.operands, *bounds.results]
    return [tile.block.insert_arg(type_, len(tile.block.args)) for type_ in _BOUNDS]


def _reaching(values: Any, sources: _Sources, through: type[Operation]) -> Iterator[SSAValue]:
    """`values`, and all that reaches them through control flow and ops of the given class."""
    pending, seen = list(values), set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            yield value
            pending += sources.get(value, ())
            if isinstance(value.owner, through) and not value.owner.regions:
                pending += value.owner.operands


def _feeding_loads(store: Operation, sites: dict[Operation, int], sources: _Sources) -> list[int]:
    """The sites of the loads that a store waits for, since its registers come from them."""
    makers: Any = {value.owner for value in _reaching(store.operands[1:], sources, Operation)}
    return sorted(sites[maker] for maker in makers if maker in sites)


def _log_access(op: Any, log: SSAValue, facts: dict[str, Any]) -> None:
    """The log comes after the access, which may fault."""
    builder, mask = Builder(InsertPoint.after(op), op.location), op.predicate
    if isinstance(op, vf.IndexedOp):
        lanes, unit = vf.REGISTER_BYTES // op.mask_spacing, op.dtype.size
        if isinstance(op, vf.GatherBlocksOp):
            lanes, unit = vf.REGISTER_BYTES // pl.BLOCK_BYTES, pl.BLOCK_BYTES
        operands = (log, *op.operands[:2], mask)
        builder.op(check.IndexedAccessOp, *operands, lanes=lanes, unit=unit, **facts)
    elif isinstance(op, vf.LoadBlocksOp | vf.StoreBlocksOp):
        unit = op.mask_spacing or 1
        if mask is not None and isinstance(mask.type, vf.MaskType) and not op.mask_spacing:
            mask = builder.value(vf.MaskCastOp, mask, to=vf.mask_type(1))
        operands = (log, op.base, op.offset, op.stride, mask)
        lanes = vf.REGISTER_BYTES // unit
        builder.op(check.BlockAccessOp, *operands, lanes=lanes, unit=unit, **facts)
    elif isinstance(op, vf.SqueezeStoreOp):
        before = Builder.before(op).value(check.SqueezedBytesOp, to=i64)
        size = builder.arith(arith.SubiOp, builder.value(check.SqueezedBytesOp, to=i64), before)
        pointer_type = vf.PtrType(vf.dtype_of(op.base))
        start = builder.value(vf.OffsetOp, op.base, before, bytes=True, to=pointer_type)
        lanes, unit = _lanes(vf.REGISTER_BYTES, vf.dtype_of(op.src).size)
        last = builder.arith(arith.AddiOp, size, builder.constant(unit - 1))
        count = builder.value(pl.FloorDivOp, last, builder.constant(unit), to=i64)
        operands = (log, start, builder.constant(0), None, count)
        builder.op(check.RunAccessOp, *operands, lanes=lanes, unit=unit, **facts)
    else:
        lanes, unit, _ = op.extent
        if _has_a_lane_per_piece(op, lanes):
            builder, mask = after_demand(op, vf.REGISTER_BYTES // lanes)
        operands = (log, op.base, op.offset, mask, getattr(op, "count", None))
        builder.op(check.RunAccessOp, *operands, lanes=lanes, unit=unit, **facts)


def _has_a_lane_per_piece(op: Operation, pieces: int) -> bool:
    """Whether `op` is a load that spreads its pieces evenly, each into one element."""
    if not isinstance(op, vf.LoadAlignOp | vf.LoadPairOp):
        return isinstance(op, vf.LoadUnalignOp)
    dist, dtype = op.dist.data, vf.dtype_of(op.results[0])
    is_spread = dist.family in ("NORM", "DS", "DINTLV", "UNPK", "UNPK4")
    return is_spread and dist.unit(dtype) <= dtype.size <= vf.REGISTER_BYTES // pieces


def _lanes(size: int, unit: int) -> tuple[int, int]:
    return size // unit, unit
