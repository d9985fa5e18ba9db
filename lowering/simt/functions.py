"""A launch of threads, and the function that runs a core's share of the blocks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, SSAValue

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.dialects.warps import WARP_SIZE, is_warp
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit import types
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext, needs_pass, rules
from pypto_mlir.lowering.pl.kernel import function_symbol
from pypto_mlir.lowering.simt.context import Buffer, ThreadBlock, WarpContext
from pypto_mlir.lowering.simt.debug import Phases
from pypto_mlir.lowering.simt.observer import observers_of
from pypto_mlir.lowering.simt.privatization import private_copies
from pypto_mlir.lowering.simt.scheduler import run_warps
from pypto_mlir.passes.analysis.uniformity import varying_values


class _Version(NamedTuple):
    """A function, with what a launch knows that makes its accesses cheaper."""

    function: simt.FuncOp
    layouts: tuple[int | None, ...]
    """For each part of each argument, its value if it belongs to a tensor and is a constant."""
    has_whole_warps: bool


class _Symbols(dict[_Version, str]):
    """The versions that have been lowered."""


@rules.on(simt.LaunchOp)
def _launch(
    cx: FunctionContext, op: simt.LaunchOp, _: Any, threads: list[Val], grid: list[Val]
) -> None:
    function, block = op.function, ThreadBlock(cx.stack(ThreadBlock.SIZE))
    count = _checked_count(cx, threads, function.max_threads.data, "a block", "threads")
    core, cores = cx.header.block_idx.load(), core_count(cx)
    if grid:
        total = _checked_count(cx, grid, simt.MAX_GRID_BLOCKS, "a grid", "blocks")
    else:
        grid, total = [cores, cx.constant(1), cx.constant(1)], cores
    if function.waits_for_other_blocks:  # Neighbours are then alive together, as on the device.
        block.assign(index=core, end=total, step=cores)
    else:  # A run of blocks walks through memory in order.
        first, end = ((total * k).apply(arith.DivUIOp, cores) for k in (core, core + 1))
        block.assign(index=first, end=end, step=1)
    block.assign(thread_count=count, warp_count=(count + WARP_SIZE - 1) >> 5, block_count=total)
    for field, size in zip((*block.sizes, *block.grid), (*threads, *grid), strict=True):
        field.store(size)

    layouts = tuple(
        part.known if isinstance(argument.type, pl.TensorType) else None
        for argument in op.arguments
        for part in cx.parts([argument])
    )
    symbol = _symbol(cx.module, _Version(function, layouts, _has_whole_warps(op, count)))
    for observer in observers_of(cx.module):
        observer.before_threads(cx, op)
    cx.call(symbol, cx.core, block.ptr, *cx.parts(op.arguments))
    for observer in observers_of(cx.module):
        observer.after_threads(cx, op)


def core_count(cx: FunctionContext) -> Val:
    """The vector cores of the kernel's launch."""
    return cx.header.block_num.load() * cx.header.subblock_num.load()


def _checked_count(
    cx: FunctionContext, sizes: Sequence[Val], limit: int, whole: str, unit: str
) -> Val:
    for size in sizes:
        message = f"{whole} has the size {{0}}, but each of its sizes must be in [1, {limit}]"
        cx.require((size - 1).compare("ult", limit), message, size)
    count = sizes[0] * sizes[1] * sizes[2]
    cx.require(count <= limit, f"{whole} has {{0}} {unit}, but may have at most {limit}", count)
    return count


def _has_whole_warps(op: simt.LaunchOp, count: Val) -> bool:
    width = op.threads[0].owner
    multiple = constant_int(width.rhs) if isinstance(width, arith.AndIOp) else count.known
    return multiple is not None and multiple % WARP_SIZE == 0


def _symbol(module: ModuleContext, version: _Version) -> str:
    symbols = module.extension(_Symbols)
    if version not in symbols:
        symbols[version] = f"{function_symbol(version.function.sym_name.data)}.{len(symbols)}"
        _define(module, version, symbols[version])
    return symbols[version]


def _check_is_legal(function: simt.FuncOp) -> None:
    if not function.vectorized or not all(is_warp(v.type) for v in varying_values(function)):
        raise needs_pass(function, "simt-vectorize")


def _define(module: ModuleContext, version: _Version, symbol: str) -> None:
    function, layouts, has_whole_warps = version
    _check_is_legal(function)
    body = function.body.block
    parts = [part for type_ in body.arg_types for part in types.part_types(type_)]
    entry = Block(arg_types=[POINTER, POINTER, *parts])
    module.declare(symbol, entry.arg_types, body=entry, attributes=["noinline"])
    cx = WarpContext(module, entry, function)
    cx.has_whole_warps = has_whole_warps
    cx.op, cx.location = function, function.location
    pairs = zip(entry.args[2:], layouts, strict=True)
    cx.bind(body.args, [Val(cx, a) if known is None else cx.constant(known) for a, known in pairs])
    cx.buffers = {p: _buffer(cx, p) for p in body.args if simt.is_container(p.type)}
    if ops_of_type(function, simt.PrintingOp):
        cx.extensions[Phases] = phases = Phases(cx)
        cx.observers.append(phases)
    block = cx.threads

    def run_block(index: Val) -> None:
        block.index.store(index)
        cx.coordinates = _coordinates(cx, index.resize(32))
        cx.poll(cx.warp_count * cx.work_per_warp)
        for observer in cx.observers:
            observer.begin_threads(cx)
        run_warps(cx)
        for observer in cx.observers:
            observer.end_threads(cx)

    with private_copies(cx):
        cx.for_(block.index.load(), block.end.load(), block.step.load(), run_block, plain=True)
    cx.flush_work()
    cx.finish()
    module.on_complete(module, [symbol])


def _coordinates(cx: WarpContext, index: Val) -> Sequence[Val]:
    """The x, y and z of a block. Most grids have only one row."""
    columns, rows, _ = cx.grid

    def divided() -> list[Val]:
        row = index.apply(arith.DivUIOp, columns)
        layer = row.apply(arith.DivUIOp, rows)
        return [index - row * columns, row - layer * rows, layer]

    return cx.if_(index < columns, lambda: [index, index.like(0), index.like(0)], divided)


def _buffer(cx: FunctionContext, parameter: SSAValue[Any]) -> Buffer:
    type_, lowered = parameter.type, cx.lowered[parameter]
    if isinstance(type_, pl.TileType):
        memory = types.Memory(cx.vec(0), cx.constant(abi.VEC_BYTES), lowered.address)
        strides = (cx.constant(math.prod(type_.shape[1:])), cx.constant(1))
    else:
        memory, strides = lowered.memory, lowered.strides
    is_private = cx.constant(isinstance(type_, pl.TileType), i1)
    base, capacity, origin = memory.elements(8 * type_.dtype.size)
    return Buffer(base, capacity, origin, strides, is_private)
