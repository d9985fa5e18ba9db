"""The door through which rules reach the memories of a cube core that defers its work.

A caller sees the bytes that it would if every op ran at once. In a kernel without the hint
`defers_cube_work`, `deferral_of` gives None and the rules emit their plain code.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.instrumentation import clients_of
from pypto_mlir.dialects.pl import BLOCK_BYTES, MemorySpace
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering.abi.cube import ALIASED_SPACES, CubeState
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import MAX_STEP, Memory
from pypto_mlir.lowering.library import cube_aliases, product_pipeline, side_jobs, spool
from pypto_mlir.lowering.library.cube_aliases import Area, Lines, Space
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Matrix, round_up
from pypto_mlir.lowering.library.product_pipeline import Kind
from pypto_mlir.lowering.native.hooks import BlockCore, Hooks


class _DeferralHooks(Hooks):
    """Drops what an earlier block has left undone: on-chip memory starts undefined."""

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        if core.kind is Core.CUBE:
            cx.clear(side_jobs.cube_state(core.header.ptr).ptr, CubeState.jobs.offset)


class _SpoolHooks(Hooks):
    """Lets a block's last atomic store wait for the thread's next block."""

    def begin_launch(self, cx: FunctionContext) -> None:
        spool.clear(cx)

    def end_launch(self, cx: FunctionContext) -> Operand:
        spool.flush(cx)
        return 0


def _has_strips(matrix: Matrix) -> bool:
    """Whether a matrix is NZ, with runs of 32 bytes."""
    columns = matrix.columns
    return matrix.rows.block == columns.inner == 1 and columns.block * matrix.width == 256


def _area(tile: Matrix, rows: Val, columns: Val) -> tuple[Area, bool] | None:
    """An NZ or ZN tile as an area, and whether that is its transpose. It starts at a run."""
    is_turned = not _has_strips(tile)
    if is_turned:
        tile, rows, columns = tile.transposed(), columns, rows
    if not _has_strips(tile) or tile.width not in cube_aliases.WIDTHS:
        return None
    address = tile.memory.origin + tile.start * (tile.width // 8)
    pitch = tile.columns.step >> (tile.columns.block.bit_length() - 1)
    return Area(address, pitch, rows, columns), is_turned


def _starts_run(matrix: Matrix) -> Val:
    return (matrix.start.like(matrix.rows.first) | matrix.columns.first).eq(0)


class Deferral(NamedTuple):
    """What the rules need to know of a kernel whose cube core defers its work."""

    cx: FunctionContext
    written: list[Memory]
    """The buffers that the kernel may write."""
    kinds: list[Kind]
    """The kinds of its products."""
    widths: int
    """As for `cube_aliases.vacate`."""
    has_spool: bool

    def _for_kind_under_way(self, finish: Callable[..., None], unless: Kind | None = None) -> None:
        for kind in self.kinds:
            if kind != unless:
                self.cx.if_(
                    product_pipeline.is_under_way(self.cx, kind), partial(finish, kind=kind)
                )

    def finish_products(self, *, unless: Kind | None = None) -> None:
        self._for_kind_under_way(partial(product_pipeline.finish, self.cx), unless)

    def before_store(self, tensor: Matrix, rows: Val, columns: Val) -> None:
        """Finishes the products, and meanwhile prefetches the place of their result."""
        if tensor.rows.block > 1 or tensor.columns.block > 1:
            return self.finish_products()
        size = tensor.width // 8
        first = tensor.memory.base.at(tensor.memory.origin + tensor.start * size)
        count, length = (extent.smin(pl.MAX_PRODUCT_EXTENT) for extent in (rows, columns))
        lines = first, tensor.rows.step * size, count, length * size
        self._for_kind_under_way(partial(product_pipeline.finish_for_store, self.cx, *lines))

    def before_transfer(self, tensor: Matrix) -> None:
        """Brings a tensor up to date, for a transfer that is not deferred or that is spooled."""
        if self.has_spool:
            self.cx.if_(~self._is_constant(tensor.memory), lambda: spool.flush(self.cx))

    def add(self, tensor: Matrix, result: Matrix, rows: Val, columns: Val, fault: Val) -> Val:
        """Defers an atomic store of FP32, if it cannot warn. Gives whether it has."""
        cx = self.cx
        if not self.has_spool or tensor.columns.block > 1 or tensor.columns.step.known != 1:
            return cx.constant(0, i1)
        is_possible = spool.can_take(cx, tensor, rows, columns)
        cx.if_(is_possible, lambda: spool.fill(cx, tensor, result, rows, columns, fault))
        return is_possible

    def vacate(self, space: MemorySpace, start: Val, end: Val, covers: Val | bool = False) -> None:
        """Readies some bytes for an access. The range may reach outside its space."""
        cx, capacity = self.cx, pl.SPACES[space].capacity
        core = cx.core if cx.core_kind is Core.CUBE else cx.header.block.load()
        start, end = (bound.clamp(0, capacity) for bound in (start, end))
        cube_aliases.vacate(cx, Space.of(core, space), start, end, covers, self.widths)

    def before_access(self, tile: Matrix, rows: Val, columns: Val, *, writes: bool) -> None:
        """Readies a positive number of rows and columns of a tile, in any space."""
        if tile.space is MemorySpace.Acc:
            self.finish_products()
        if tile.space not in ALIASED_SPACES:
            return
        rows, columns, last = rows.smin(MAX_EXTENT), columns.smin(MAX_EXTENT), tile.start
        for axis, extent in ((tile.rows, rows), (tile.columns, columns)):
            # To the end of the block, which a load may clear.
            last += axis.position(round_up(extent + axis.first, axis.block) - axis.first - 1)
        start = tile.memory.origin + ((tile.start * tile.width) >> 3)
        end = tile.memory.origin + (((last + 1) * tile.width + 7) >> 3)
        covers = False
        if writes and (place := _area(tile, rows, columns)):
            area, run = place[0], 8 * BLOCK_BYTES // tile.width
            covers = area.rows.eq(area.pitch) & (area.columns & (run - 1)).eq(0) & _starts_run(tile)
        self.vacate(tile.space, start, end, covers)

    def _is_constant(self, buffer: Memory) -> Val:
        """Whether no argument that may be written shares a byte with the buffer."""
        start, apart = address_of(buffer.base), self.cx.constant(1, i1)
        for other in self.written:
            other_start = address_of(other.base)
            apart &= (start + buffer.size <= other_start) | (other_start + other.size <= start)
        return apart

    def load(self, tile: Matrix, tensor: Matrix, rows: Val, columns: Val) -> Val:
        """Defers a load into Mat if that can neither fault nor warn. Gives whether it has."""
        cx, size = self.cx, tile.width // 8
        if (place := _area(tile, rows, columns)) is None:
            return cx.constant(0, i1)
        area, is_turned = place
        is_crossed = tensor.columns.block == 1 and tensor.columns.step.known != 1
        if is_crossed:
            tensor, rows, columns = tensor.transposed(), columns, rows
        line_step, run = tensor.rows.step, BLOCK_BYTES // size
        if _has_strips(tensor):
            run_step = tensor.columns.step
        elif tensor.rows.block == tensor.columns.block == tensor.columns.step.known == 1:
            run_step = cx.constant(run)
        else:
            return cx.constant(0, i1)
        base, count, origin = tensor.memory.elements(tile.width)
        first = origin + tensor.start
        end = first + (rows - 1) * line_step + ((columns * size >> 5) - 1) * run_step + run
        is_possible = area.can_be_aliased(MemorySpace.Mat, size) & self._is_constant(tensor.memory)
        is_possible &= (line_step | run_step).compare("ult", MAX_STEP) & _starts_run(tensor)
        is_possible &= (first >= 0) & (end <= count)
        steps = line_step * size, run_step * size
        lines = Lines(base.at(first * size), *steps, cx.constant(is_crossed != is_turned))
        return _attempt(is_possible, lambda: _add(cx, *area, *lines, size=size, widths=self.widths))

    def move(self, dst: Matrix, src: Matrix, rows: Val, columns: Val) -> Val:
        """Defers a move from Mat to Left or Right, if its source is an alias. Gives whether."""
        cx, places = self.cx, [_area(side, rows, columns) for side in (dst, src)]
        if not (places[0] and places[1]) or src.space is not MemorySpace.Mat:
            return cx.constant(0, i1)
        (to, is_turned), (source, was_turned), size = places[0], places[1], dst.width // 8
        is_possible = to.can_be_aliased(dst.space, size) & _starts_run(src)
        is_possible &= source.can_be_aliased(src.space, size)
        options = {"to": dst.space, "turns": is_turned != was_turned, "size": size}
        return _attempt(
            is_possible, lambda: _derive(cx, *to, *source, **options, widths=self.widths)
        )


def _attempt(is_possible: Val, attempt: Callable[[], Val]) -> Val:
    cx = is_possible.builder
    return cx.if_(is_possible, lambda: [attempt()], lambda: [cx.constant(0, i1)])[0]


@support("noinline", shared=True)
def _add(cx: FunctionContext, *parts: Val, size: int, widths: int) -> Val:
    return cube_aliases.add(cx, MemorySpace.Mat, Area(*parts[:4]), Lines(*parts[4:]), size, widths)


@support("noinline", shared=True)
def _derive(
    cx: FunctionContext, *parts: Val, to: MemorySpace, turns: bool, size: int, widths: int
) -> Val:
    """Gives the first area the second's alias or, with `turns`, the transpose of that."""
    is_held, lines = cube_aliases.look_up(cx, MemorySpace.Mat, Area(*parts[4:]), size)
    lines = lines._replace(is_crossed=lines.is_crossed ^ int(turns))
    return _attempt(
        is_held, lambda: cube_aliases.add(cx, to, Area(*parts[:4]), lines, size, widths)
    )


def _deferral_for(cx: FunctionContext, kernel: pl.KernelOp) -> Deferral | None:
    if not hints.DEFERS_CUBE_WORK.is_on(kernel):
        return None
    ops, parameters = ops_in(kernel), kernel.body.block.args
    if any(clients_of(op) for op in ops if isinstance(op, pl.PipedOp)):
        return None  # A client needs each op to run at once, on its bytes.
    cx.module.extension(_DeferralHooks)
    written = [cx.lowered[parameters[index]] for index in hints.DEFERS_CUBE_WORK.get(kernel)]
    kinds = dict.fromkeys(Kind.of(op) for op in ops if isinstance(op, pl.ProductOp))
    tiles = (pl.tile_type_of(op.tile) for op in ops if isinstance(op, pl.TransferOp))
    widths = {tile.dtype.width for tile in tiles if tile.space is MemorySpace.Mat}
    buffers = [Memory(*value[:3]) for value in written]
    if has_spool := hints.DEFERS_ATOMIC_ADDS.is_on(kernel):
        cx.module.extension(_SpoolHooks)
    aliased_widths = sum(widths.intersection(cube_aliases.WIDTHS))
    return Deferral(cx, buffers, list(kinds), aliased_widths, has_spool)


def deferral_of(cx: FunctionContext, op: Operation) -> Deferral | None:
    if Deferral not in cx.extensions:
        kernel = next((outer for outer in ancestors(op) if isinstance(outer, pl.KernelOp)), None)
        cx.extensions[Deferral] = kernel and _deferral_for(cx, kernel)
    return cx.extensions[Deferral]
