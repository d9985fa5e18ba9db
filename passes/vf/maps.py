"""`vf-outline-maps`: vector functions that are elementwise ops in disguise."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import touched_state
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.accesses import accessed_tiles
from pypto_mlir.passes.analysis.equality import are_equal
from pypto_mlir.passes.analysis.flow import reachable
from pypto_mlir.passes.symbols import FreshSymbols
from pypto_mlir.passes.vf.canonicalize import canonicalize
from pypto_mlir.passes.vf.full_masks import is_speculatable, mask_source

_LARGEST_BODY = 100
"""The most register ops that are compiled a second time."""
_LANE_LOCAL = (
    *(vf.LanewiseOp, vf.CompareOp, vf.SelectOp, vf.PairOp, vf.ConvertingOp, vf.BitCastOp),
    *(vf.MaskLogicOp, vf.MaskCastOp, vf.LoadAlignOp),
)
"""The ops that do the same in each of their widest lanes, from that lane alone."""
_IN_ORDER = ("NORM", "UNPK", "UNPK4", "PACK", "PACK4")
"""The distributions that keep one element in each lane."""


@dataclass(frozen=True)
class OutlineMapsPass(ModulePass):
    """Idiom recognition: give an elementwise vector function a `map`, its trip for one register.

    Such a function has one store, of a value that depends only on scalars and on the same lanes of
    that trip's loads. If its inspector finds that the loads keep in step with the store, and that
    this covers a rectangle, the call runs as an elementwise tile op does, and can be coalesced.
    """

    name = "vf-outline-maps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        symbols, functions = FreshSymbols(op), pl.vector_functions(op)
        derived = {
            name.string_value() for f in functions.values() for name in f.companions.values()
        }
        for name, function in functions.items():
            if name in derived or function.companions or not (tile_of := accessed_tiles(function)):
                continue
            stores = [access for access in tile_of if not access.results]
            if len(stores) == 1 and (trip := _trip(function, stores[0], tile_of)):
                mapped = function.clone_without_regions()
                mapped.regions[0].add_block(_straight_line(function, trip, tile_of))
                mapped.sym_name = symbols.named(f"{name}.map")
                Rewriter.insert_op(mapped, InsertPoint.before(function))
                canonicalize(mapped)
                function.map = SymbolRefAttr(mapped.sym_name)


_Tiles = dict[vf.ContiguousOp, BlockArgument]


def _data_operands(op: Operation) -> list[SSAValue]:
    """The operands that decide a stored lane. The store's own mask only says where a row ends."""
    if isinstance(op, vf.StoreAlignOp):
        return [op.src]
    return [] if isinstance(op, vf.LoadAlignOp | vf.UpdateMaskOp) else list(op.operands)


def _trip(
    function: pl.VectorFunctionOp, store: Operation, tile_of: _Tiles
) -> list[Operation] | None:
    """The ops that compute the stored register, in order, if they make the function a map."""
    if not isinstance(store, vf.StoreAlignOp):
        return None
    ops, lanes = ops_in(function.body), store.extent.lanes
    tail = store.mask and mask_source(store.mask)
    needed = reachable(
        list[Operation]([store]),
        lambda op: [v.op for v in _data_operands(op) if isinstance(v, OpResult)],
    )
    trip = [op for op in ops if op in needed]
    width = pl.tile_type_of(tile_of[store]).shape[1]

    def is_in_step(access: vf.ContiguousOp) -> bool:
        spec = pl.tile_type_of(tile_of[access]).data
        return (
            isinstance(access, vf.LoadAlignOp | vf.StoreAlignOp)
            and access.parent is store.parent
            and access.dist.data.family in _IN_ORDER
            and access.extent[:2] == (lanes, spec.dtype.width / 8)
            and (spec.effective_layout, spec.strides[0]) == (pl.TensorLayout.ND, width)
        )

    def is_local(op: Operation) -> bool:
        if isinstance(op, vf.MaskSourceOp):
            is_tail = isinstance(tail, vf.UpdateMaskOp) and are_equal(op.result, tail.result)
            return op.mask_spacing <= store.mask_spacing and (is_tail or _is_full(op))
        if not isinstance(op, vf.RegisterOp):
            return is_speculatable(op)
        types = [value.type for value in (*op.operands, *op.results)]
        widths = [type_.dtype.width for type_ in types if isinstance(type_, vf.RegType)]
        return (
            (op is store or isinstance(op, _LANE_LOCAL))
            and not (isinstance(op, vf.FullOp) and isinstance(op.src.type, vf.RegType))
            and all(8 <= bits <= 8 * store.mask_spacing for bits in widths)
        )

    carried = {v for op in trip for v in _data_operands(op) if isinstance(v, BlockArgument)}
    is_map = (
        all(is_in_step(access) for access in tile_of if access in needed)
        and all(map(is_local, trip))
        and (tail is None or _is_full(tail) or _is_prefix(tail, store.mask_spacing))
        and carried.issubset(function.body.block.args)
        and not any(map(_has_other_effect, ops))
        and sum(isinstance(op, vf.RegisterOp) for op in trip) <= _LARGEST_BODY
    )
    return trip if is_map else None


def _is_full(mask: Operation | Block) -> bool:
    if isinstance(mask, vf.UpdateMaskOp):
        return (constant_int(mask.count) or 0) * mask.mask_spacing >= vf.REGISTER_BYTES
    return isinstance(mask, vf.CreateMaskOp) and mask.pattern.data is vf.MaskPattern.ALL


def _is_prefix(mask: Operation | Block, spacing: int) -> bool:
    return isinstance(mask, vf.UpdateMaskOp) and mask.mask_spacing == spacing


def _has_other_effect(op: Operation) -> bool:
    """Whether `op` does something that neither the map nor the inspector would."""
    if isinstance(op, vf.RegisterOp) and not isinstance(op, vf.AddressingOp | vf.MemBarOp):
        return bool(touched_state(op))
    return isinstance(op, check.CheckOp)


def _straight_line(function: pl.VectorFunctionOp, trip: list[Operation], tile_of: _Tiles) -> Block:
    """A body that runs the trip once, at the start of each tile and with every lane active."""
    parameters = function.body.block.args
    body = Block(arg_types=function.body.block.arg_types)
    copies: dict[SSAValue, SSAValue] = dict(zip(parameters, body.args, strict=True))
    builder = Builder(InsertPoint.at_end(body), function.location)
    zero = builder.constant(0)
    for op in trip:
        builder.location = op.location
        if isinstance(op, vf.UpdateMaskOp):
            full = builder.value(vf.CreateMaskOp, pattern=vf.MaskPattern.ALL, to=op.result.type)
            copies[op.result] = full
        elif isinstance(op, vf.LoadAlignOp):
            tile, type_ = copies[tile_of[op]], op.result.type
            copies[op.result] = builder.value(vf.LoadAlignOp, tile, zero, dist=op.dist, to=type_)
        elif isinstance(op, vf.StoreAlignOp):
            builder.op(vf.StoreAlignOp, copies[tile_of[op]], zero, copies[op.src], dist=op.dist)
        else:
            body.add_op(op.clone(copies))
    for original, copy in copies.items():
        copy.name_hint = original.name_hint
    return body
