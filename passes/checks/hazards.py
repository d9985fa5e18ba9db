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

from pypto_mlir.dialects import check, pl, simt, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, values_written
from pypto_mlir.dialects.instrumentation import is_register_access, register_lanes, subscribe
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.errors import NotSupported
from pypto_mlir.passes.analysis.demand import after_demand, is_reduced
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
"""The language's names for the ops whose own names differ."""


@dataclass(frozen=True)
class CheckHazardsPass(ModulePass):
    """Log the bytes of each load and store of a vector function, and each `vf.mem_bar`.

    The log finds missing barriers and lanes outside their tile, and at the end it goes to the race
    detector. `silent=true` keeps it only for that. A store needs no barrier after the loads that
    its operands are computed from. A `simt.launch` whose threads have barriers or groups gets the
    client `check.thread_barriers`. Run it after `pl-structure-control` and `pl-promote-cells`.
    """

    name = "check-hazards"

    silent: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = ops_of_type(op, pl.CallOp)
        for function in [inner for inner in op.ops if isinstance(inner, pl.VectorFunctionOp)]:
            logs = [log for log in function.body.block.ops if isinstance(log, check.OpenLogOp)]
            if not logs and any(map(is_register_access, ops_in(function))):
                name = function.sym_name.data
                own_calls = [call for call in calls if call.callee.string_value() == name]
                _instrument(function, own_calls, self.silent)
            elif logs and not self.silent:
                logs[0].silent = None
        for launch in () if self.silent else ops_of_type(op, simt.LaunchOp):
            if any(isinstance(o, simt.BarrierOp | simt.GroupOp) for o in ops_in(launch.function)):
                subscribe(launch, check.ClientName.THREAD_BARRIERS)


def _instrument(function: pl.VectorFunctionOp, calls: list[pl.CallOp], silent: bool) -> None:
    body, ops = function.body.block, ops_in(function)
    tiles = [parameter for parameter in body.args if isinstance(parameter.type, pl.TileType)]
    accesses = {op: site for site, op in enumerate(filter(is_register_access, ops))}
    sources = {r: channel.sent for op in ops for channel in channels(op) for r in channel.receivers}
    builder = Builder(InsertPoint.at_start(body), function.location)
    bounds = [bound for tile in tiles for bound in _bounds(builder, tile, calls)]
    log = builder.value(
        check.OpenLogOp, tiles, bounds, sites=len(accesses), silent=silent, to=check.LogType()
    )
    indices = [op.operands[1] for op in accesses if isinstance(op, vf.IndexedOp)]
    steering = {value.owner for value in _reaching(indices, sources, Operation)}
    for op, site in accesses.items():
        roots = set(_reaching(op.operands[:1], sources, through=vf.OffsetOp))
        if candidates := [number for number, tile in enumerate(tiles) if tile in roots]:
            writes = bool(values_written(op, ON_CHIP_MEMORY))
            follows = _feeding_loads(op, accesses, sources) if writes else []
            facts = {"site": site, "label": _LABELS.get(type(op), op.name), "tiles": candidates}
            facts |= {"steers": op in steering} if isinstance(op, vf.IndexedOp) else {}
            _log_access(op, log, facts | {"follows": follows or None, "writes": writes})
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
    """The bounds of a tile. Only a caller knows those of a slice, so they become parameters."""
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
    """Logs a load after it has run, since it may fault, and a store while it has yet to write."""
    if isinstance(op, vf.CompressStoreOp):
        raise NotSupported(
            f"'{op.name}' cannot be logged; run pl-drop-hints first", position_of(op)
        )
    # Only a squeeze store that has run tells its size.
    facts["ahead"] = facts["writes"] and not isinstance(op, vf.SqueezeStoreOp)
    point = InsertPoint.before(op) if facts["ahead"] else InsertPoint.after(op)
    builder, mask = Builder(point, op.location), op.predicate
    lanes, unit = register_lanes(op)
    if isinstance(op, vf.IndexedOp):
        if isinstance(op, vf.GatherOp):
            builder, mask = after_demand(op, op.mask_spacing, op.mask)
        operands = (log, *op.operands[:2], mask)
        builder.op(check.IndexedAccessOp, *operands, lanes=lanes, unit=unit, **facts)
    elif isinstance(op, vf.LoadBlocksOp | vf.StoreBlocksOp):
        if mask is not None and isinstance(mask.type, vf.MaskType) and not op.mask_spacing:
            mask = builder.value(vf.MaskCastOp, mask, to=vf.mask_type(1))
        operands = (log, op.base, op.offset, op.stride, mask)
        builder.op(check.BlockAccessOp, *operands, lanes=lanes, unit=unit, **facts)
    elif isinstance(op, vf.SqueezeStoreOp):
        before = Builder.before(op).value(check.SqueezedBytesOp, to=i64)
        size = builder.arith(arith.SubiOp, builder.value(check.SqueezedBytesOp, to=i64), before)
        pointer_type = vf.PtrType(vf.dtype_of(op.base))
        start = builder.value(vf.OffsetOp, op.base, before, bytes=True, to=pointer_type)
        last = builder.arith(arith.AddiOp, size, builder.constant(unit - 1))
        count = builder.value(pl.FloorDivOp, last, builder.constant(unit), to=i64)
        operands = (log, start, builder.constant(0), None, count)
        builder.op(check.RunAccessOp, *operands, lanes=lanes, unit=unit, **facts)
    else:
        if _has_a_lane_per_piece(op, lanes):
            builder, mask = after_demand(op, vf.REGISTER_BYTES // lanes)
            facts["reduced"] = is_reduced(op, mask, vf.REGISTER_BYTES // lanes)
        operands = (log, op.base, op.offset, mask, getattr(op, "count", None))
        builder.op(check.RunAccessOp, *operands, lanes=lanes, unit=unit, **facts)


def _has_a_lane_per_piece(op: Operation, pieces: int) -> bool:
    """Whether `op` is a load that spreads its pieces evenly, each into one element."""
    if not isinstance(op, vf.LoadAlignOp | vf.LoadPairOp):
        return isinstance(op, vf.LoadUnalignOp)
    dist, dtype = op.dist.data, vf.dtype_of(op.results[0])
    is_spread = dist.family in ("NORM", "DS", "DINTLV", "UNPK", "UNPK4")
    return is_spread and dist.unit(dtype) <= dtype.size <= vf.REGISTER_BYTES // pieces
