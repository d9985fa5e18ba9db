"""`simt-specialize-shapes` and `simt-expand-positions`: a thread's place, from its warp's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, i32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.simt import Axis
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.passes.rewriting import erase, erase_dead_ops, replace

_WHOLE_WARPS = "whole_warps"
_Size = Callable[[Builder, Axis], SSAValue]
"""Inserts the block's size along an axis."""


@dataclass(frozen=True)
class SpecializeShapesPass(ModulePass):
    """Function specialisation on the shape of the block, which decides which positions are uniform.

    A launch with constant sizes gets a copy of its function that has them as constants. Any other
    chooses at run time, if the function asks for `simt.thread_idx`, between the function and a copy
    for blocks whose rows are whole warps.
    """

    name = "simt-specialize-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (functions := simt.thread_functions(op)):
            return
        launched, version = set[simt.FuncOp](), cache(_version)
        for launch in ops_of_type(op, simt.LaunchOp):
            if (function := launch.function) not in functions:
                continue
            erase_dead_ops(function)
            sizes = tuple(map(constant_int, launch.threads))
            asks_for_place = bool(ops_of_type(function, simt.ThreadIdxOp))
            if None not in sizes and (asks_for_place or ops_of_type(function, simt.BlockDimOp)):
                launch.callee = version(function, sizes)
                launched.add(function)
            elif asks_for_place and not _is_fallback(launch):
                _choose_at_run_time(launch, version(function, None))
        for function in launched - {launch.function for launch in ops_of_type(op, simt.LaunchOp)}:
            erase(function)


def _version(function: simt.FuncOp, sizes: Sequence[int] | None) -> SymbolRefAttr:
    """Adds a copy of the function for these sizes, or for None any whose rows are whole warps."""

    def size(builder: Builder, axis: Axis) -> SSAValue:
        if sizes:
            return builder.constant(sizes[axis.value], i32)
        found = _run_time_size(builder, axis)
        if axis is Axis.X:  # This changes nothing, but shows that the low bits are clear.
            return builder.arith(arith.AndIOp, found, builder.constant(-WARP_SIZE, i32))
        return found

    shape = "block_" + "x".join(map(str, sizes)) if sizes else _WHOLE_WARPS
    stem = f"{function.sym_name.data}.{shape}"
    names = (f"{stem}.{number}" if number else stem for number in count())
    copy = function.clone()
    copy.sym_name = StringAttr(next(n for n in names if not SymbolTable.lookup_symbol(function, n)))
    Rewriter.insert_op(copy, InsertPoint.before(function))
    for op in ops_of_type(copy, simt.BlockDimOp):
        _replace_position(op, size(Builder.before(op), op.axis.data))
    _expand_thread_indices(copy, size)
    return SymbolRefAttr(copy.sym_name)


def _replace_position(op: simt.PositionOp, value: SSAValue) -> None:
    """Hides a constant from warp operations, which may refuse it though no thread gets there."""
    uses = [use for use in op.results[0].uses if isinstance(use.operation, simt.CollectiveOp)]
    if uses and constant_int(value) is not None:
        builder = Builder.before(op)
        hidden = builder.arith(arith.AddiOp, value, builder.constant(0, i32))
        for use in uses:
            use.operation.operands[use.index] = hidden
    replace(op, value)


def _is_fallback(launch: simt.LaunchOp) -> bool:
    """Whether the launch is the second of two that a branch already chooses between."""
    branch = launch.parent_op()
    first = branch.true_region.block.first_op if isinstance(branch, scf.IfOp) else None
    return isinstance(first, simt.LaunchOp) and _WHOLE_WARPS in first.callee.string_value()


def _choose_at_run_time(launch: simt.LaunchOp, whole_warps: SymbolRefAttr) -> None:
    builder = Builder.before(launch)
    width = builder.arith(arith.AndIOp, launch.threads[0], builder.constant(-WARP_SIZE))
    fits, otherwise = builder.branch(builder.compare("eq", width, launch.threads[0]))
    launch.detach()
    Rewriter.insert_op(special := launch.clone(), fits)
    Rewriter.insert_op(launch, otherwise)
    special.callee, special.operands[len(special.arguments)] = whole_warps, width


@dataclass(frozen=True)
class ExpandPositionsPass(ModulePass):
    """Compute a thread's indices from `simt.warp_idx` and a `simt.ramp` over the lanes."""

    name = "simt-expand-positions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in simt.thread_functions(op):
            erase_dead_ops(function)
            _expand_thread_indices(function, _run_time_size)
            for position in ops_of_type(function, simt.PositionOp):
                if isinstance(position, simt.LinearThreadIdxOp | simt.LaneIdOp):
                    builder = Builder.before(position)
                    first = builder.constant(
                        0 if isinstance(position, simt.LaneIdOp) else WARP_SIZE, i32
                    )
                    if isinstance(position, simt.LinearThreadIdxOp):
                        first = builder.arith(
                            arith.MuliOp, builder.value(simt.WarpIdxOp, to=i32), first
                        )
                    replace(position, builder.value(simt.RampOp, first, stride=1, to=i32))


def _run_time_size(builder: Builder, axis: Axis) -> SSAValue:
    return builder.value(simt.BlockDimOp, axis=axis, to=i32)


def _expand_thread_indices(function: simt.FuncOp, size: _Size) -> None:
    for op in ops_of_type(function, simt.ThreadIdxOp):
        builder, axis = Builder.before(op), op.axis.data.value
        sizes = [size(builder, each) for each in Axis]
        matters = [constant_int(value) != 1 for value in sizes]
        index = builder.value(simt.LinearThreadIdxOp, to=i32)
        for faster in range(axis):
            if matters[faster] and matters[axis]:
                index = builder.value(pl.FloorDivOp, index, sizes[faster], unsigned=True, to=i32)
        if not matters[axis]:
            index = builder.constant(0, i32)
        elif any(matters[axis + 1 :]):
            index = builder.value(pl.ModOp, index, sizes[axis], unsigned=True, to=i32)
        _replace_position(op, index)
    erase_dead_ops(function)
