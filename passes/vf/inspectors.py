"""`vf-outline-inspectors`: each vector function that borrows as an inspector/executor pair."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import check, hints, pl, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import touched_state
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.accesses import accessed_tiles
from pypto_mlir.passes.analysis.descriptors import changed_descriptors
from pypto_mlir.passes.slicing import keep_slice
from pypto_mlir.passes.symbols import FreshSymbols

_WIDEST_LANE = 8
"""The bytes of the widest lane. A full mask has a bit within so many of its end."""

_Aliases = tuple[int, ...]
"""For each parameter of a call, the first for which the same tile is passed."""


@dataclass(frozen=True)
class OutlineInspectorsPass(ModulePass):
    """Split each vector function whose calls are marked `borrows` into an inspector/executor pair.

    The inspector is the function's address slice: its scalar logic, with a `vf.probe` for each load
    and store. A call runs it first, to learn which bytes the function will touch, and keeps the
    answer for later calls with the same scalars. The function itself, the executor, can then work
    on tensors in place of their tiles, and need not check its addresses. Calls that pass one tile
    twice get a pair of their own. Stores that a later pass rewrites are marked as drafts, which
    stay in Vec memory, and one loop prefetches each tile's successor. Run it after
    `pl-borrow-tiles`.
    """

    name = "vf-outline-inspectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        callers = defaultdict[str, dict[_Aliases | None, list[pl.CallOp]]](
            lambda: defaultdict(list)
        )
        for call in ops_in(op):
            if isinstance(call, pl.CallOp):
                callers[call.callee.string_value()][
                    _aliases(call) if call.borrows else None
                ].append(call)
        if not any(aliases is not None for groups in callers.values() for aliases in groups):
            return
        outliner = _Outliner(op)
        for name, function in pl.vector_functions(op).items():
            if function.inspector is None and accessed_tiles(function) is not None:
                outliner.outline(function, callers[name])


def _aliases(call: pl.CallOp) -> _Aliases:
    return tuple(
        call.arguments.index(value) if isinstance(value.type, pl.TileType) else index
        for index, value in enumerate(call.arguments)
    )


class _Outliner:
    """Adds executors and inspectors to a module, under names that it does not yet have."""

    def __init__(self, module: ModuleOp) -> None:
        self._symbols = FreshSymbols(module)
        self._reshaped = changed_descriptors(module)

    def outline(
        self, function: pl.VectorFunctionOp, callers: dict[_Aliases | None, list[pl.CallOp]]
    ) -> None:
        """Makes an executor for each group of calls. Calls that do not borrow keep the original."""
        groups = [(aliases, calls) for aliases, calls in callers.items() if aliases is not None]
        for number, (aliases, calls) in enumerate(groups, 1):
            executor = function if number == len(callers) else self._copy(function, "executor")
            for call in calls:
                call.callee = SymbolRefAttr(executor.sym_name)
            self._mark_accesses(executor, aliases, calls)
            inspector = self._copy(executor, "inspector")
            _slice_addresses(inspector)
            executor.inspector = SymbolRefAttr(inspector.sym_name)

    def _copy(self, function: pl.VectorFunctionOp, role: str) -> pl.VectorFunctionOp:
        copy = function.clone()
        copy.sym_name = self._symbols.named(f"{function.sym_name.data}.{role}")
        Rewriter.insert_op(copy, InsertPoint.before(function))
        return copy

    def _mark_accesses(
        self, executor: pl.VectorFunctionOp, aliases: _Aliases, calls: list[pl.CallOp]
    ) -> None:
        tile_of = accessed_tiles(executor) or {}
        with_tails = {
            block
            for block in {access.parent for access in tile_of}
            if block and _has_partial_mask(block)
        }
        for access, tile in tile_of.items():
            hints.TILE.set(access, aliases[tile.index])
            if access.results and access.parent in with_tails:
                type_ = pl.tile_type_of(tile)
                is_reshaped = any(call.arguments[tile.index] in self._reshaped for call in calls)
                if is_reshaped or type_.data.initial_valid_shape != type_.shape:
                    hints.READS_TAIL.set(access)
        for index in {aliases[tile.index] for tile in tile_of.values()}:
            accesses = [access for access, tile in tile_of.items() if aliases[tile.index] == index]
            _mark_prefetches(accesses)
            _mark_drafts(executor, accesses)


def _mark_prefetches(accesses: list[vf.ContiguousOp]) -> None:
    """Lets the loop that would otherwise leave memory idle for longest fetch the next tile."""

    def work(block: Block | None) -> int:
        ops = block.ops if block else ()
        slow = sum(isinstance(op, vf.MathOp | vf.DivOp | vf.ExpSubOp) for op in ops)
        return 8 * slow + sum(isinstance(op, vf.LanewiseOp | vf.ContiguousOp) for op in ops)

    repeated = (op for op in accesses if isinstance(op.parent_op(), scf.ForOp | scf.WhileOp))
    loads = [op for op in repeated if op.results and op.extent.size >= vf.REGISTER_BYTES // 4]
    # Of a peeled loop and its tail, which tie, this takes the first.
    heaviest = max((load.parent for load in loads), key=work, default=None)
    for load in loads:
        if load.parent is heaviest:
            hints.PREFETCHES.set(load)


def _mark_drafts(executor: pl.VectorFunctionOp, accesses: list[vf.ContiguousOp]) -> None:
    """Marks the stores to a tile after which come a barrier, a load of it, and another store."""
    pattern = ["store", "load", "barrier"]
    for op in reversed(ops_in(executor)):
        kind = "barrier" if isinstance(op, vf.MemBarOp) else None
        if op in accesses:
            kind = "load" if op.results else "store"
        if not pattern and kind == "store":
            hints.DRAFT.set(op)
        elif pattern[:1] == [kind]:
            pattern.pop(0)


def _without_respacing(mask: SSAValue) -> SSAValue:
    while isinstance(mask.owner, vf.RespaceOp):
        mask = mask.owner.src
    return mask


def _has_partial_mask(block: Block) -> bool:
    """Whether an op of the block may be working on the tail of a row."""
    masks = {
        value for op in block.ops for value in op.operands if isinstance(value.type, vf.AnyMask)
    }
    last_bits = (max(vf.known_bits(_without_respacing(mask)) or [0]) for mask in masks)
    return any(bit < vf.REGISTER_BYTES - _WIDEST_LANE for bit in last_bits)


def _slice_addresses(function: pl.VectorFunctionOp) -> None:
    """Leaves the probes, and the scalar ops that may fault, which must do so before any store."""
    roots: list[Operation] = []
    for op in ops_in(function.body):
        if isinstance(op, vf.ContiguousOp):
            roots.append(_probe(op))
        elif not (op.regions or isinstance(op, vf.RegisterOp | check.CheckOp)) and touched_state(
            op
        ):
            roots.append(op)
    keep_slice(function, roots)


def _probe(access: Any) -> Operation:
    lanes, unit, alignment = access.extent
    mask = None if access.results or lanes == 1 else access.predicate
    count = access.count if isinstance(access, vf.StoreUnalignOp) else None
    if count is not None and (constant := constant_int(count) or 0) > 0:
        lanes, count = min(constant, lanes), None
    is_known = mask is None or isinstance(_without_respacing(mask).owner, vf.MaskSourceOp)
    probe = Builder.before(access).op(
        vf.ProbeOp,
        access.base,
        access.offset,
        mask if is_known else None,
        count,
        label=access.name,
        lanes=lanes,
        unit=unit,
        alignment=alignment,
        writes=not access.results,
        masked_by_data=not is_known,
    )
    probe.attributes.update(access.attributes)
    return probe
