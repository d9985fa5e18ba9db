"""The clients that `check-races` subscribes to launches, and to scalar atomics beside them."""

from typing import Any

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.pipelines.client import log_elements
from pypto_mlir.lowering.checks.races import outputs
from pypto_mlir.lowering.checks.races.clients import DETECTOR
from pypto_mlir.lowering.checks.threads.races import accesses, ordering, pipes, publication
from pypto_mlir.lowering.checks.threads.races.stamps import KINDS, SITE_BITS
from pypto_mlir.lowering.checks.threads.races.state import CACHED_INPUTS, running_block
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.pl.atomics import locate
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver, WarpAccess
from pypto_mlir.lowering.simt.values import as_vector, ballot


def _mode_of(op: simt.AccessOp) -> Mode:
    if isinstance(op, simt.AtomicOp):
        is_swap = op.kind.data is simt.AtomicKind.CAS
        return Mode.COMPARE_AND_SWAP if is_swap else Mode.ATOMIC_WRITE
    return Mode.WRITE if isinstance(op, simt.StoreOp) else Mode.READ


def _place_of(cx: WarpContext, op: simt.AccessOp) -> Val:
    return place(cx, op.container, op=op, pipe=pl.PipeType.V, note="the other access")


def _lanes_inside(access: WarpAccess) -> Val:
    return access.active & ballot(access.offsets.compare("ult", access.capacity))


class _ThreadRaces(Client, ThreadObserver, name=ClientName.THREAD_RACES):
    REQUIRES = DETECTOR

    def __init__(self) -> None:
        self._sites: dict[int | None, int] = {}

    def _site_of(self, here: Val) -> int:
        """A small number for a place, or 0 once there are too many for a stamp."""
        site = self._sites.setdefault(here.known, len(self._sites) + 1)
        return 0 if site >> SITE_BITS else site

    def before_threads(self, cx: FunctionContext, launch: simt.LaunchOp) -> None:
        ordering.begin_launch(cx, int(bool(launch.grid)))
        inputs = running_block(cx).detector.inputs
        for position, argument in enumerate(launch.arguments):
            if isinstance(argument.type, pl.TensorType):
                tensor = cx.lowered[argument]
                start = address_of(tensor.base)
                is_output = outputs.record_from_now(cx, start, start + tensor.size)
                end = is_output.select(start, start + tensor.size)
                inputs[position % CACHED_INPUTS].assign(start=start, end=end)
        pipes.watch_ops(cx)

    def begin_threads(self, cx: WarpContext) -> None:
        ordering.begin_block(cx, cx.threads.index.load(), cx.threads.warp_count.load())

    def end_threads(self, cx: WarpContext) -> None:
        ordering.end_block(cx)

    def before_element(self, cx: WarpContext, access: WarpAccess) -> None:
        op, block, data = access.op, running_block(cx), address_of(access.base)
        mode, is_global = _mode_of(op), isinstance(op.container.type, pl.TensorType)
        shift, here = op.container_type.dtype.size.bit_length() - 1, _place_of(cx, op)

        def check() -> None:
            origin, lanes = data if is_global else block.vec.load(), _lanes_inside(access)
            block.offsets.ptr.store(as_vector(access.offsets))
            if access.value is not None:
                block.values.ptr.store(as_vector(access.value.bits().resize(64)))
            facts = KINDS.index(mode), shift, origin, data, lanes
            accesses.check_warp(cx, here, self._site_of(here), cx.warp, *facts)
            if isinstance(op, simt.AtomicOp):
                publication.pass_atomic(cx, cx.warp, lanes, origin, shift, int(is_global))

        if is_global and mode is Mode.READ:
            position = cx.function.body.block.args.index(op.container)
            unwritten = block.detector.inputs[position % CACHED_INPUTS]
            end = data + (access.capacity << shift)
            cx.if_((data < unwritten.start.load()) | (end > unwritten.end.load()), check)
        else:
            check()

    def at_fence(self, cx: WarpContext, op: simt.FenceOp, active: Val) -> None:
        publication.pass_fence(cx, cx.warp, active, int(op.scope.data is simt.Scope.GRID))

    def at_barrier(self, cx: WarpContext, op: simt.BarrierOp, active: Val) -> None:
        if op.scope.data is simt.Scope.GRID:
            running_block(cx).is_at_grid_barrier.store(1)

    def before_release(self, cx: WarpContext) -> None:
        ordering.pass_barrier(cx)

    def after_grid_barrier(self, cx: WarpContext) -> None:
        ordering.leave_grid_barrier(cx)

    def at_group_op(self, cx: WarpContext, op: Any, active: Val) -> None:
        if isinstance(op, simt.GroupSyncOp):
            ordering.sync_groups(cx, cx.warp, active, as_vector(cx.lowered[op.members]))


class _ThreadFlags(Client, name=ClientName.THREAD_FLAGS):
    """Lets a scalar atomic whose result is used acquire what threads have published."""

    REQUIRES = DETECTOR

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        ordering.open_block(cx)
        publication.acquire_for_core(cx, address_of(locate(cx, access.op)[0]))


class _ThreadOrder(Client, ThreadObserver, name=ClientName.THREAD_ORDER):
    """Logs the accesses of a pipelined kernel's threads, as `check.serial_order` does for ops."""

    REQUIRES = DETECTOR

    def before_element(self, cx: WarpContext, access: WarpAccess) -> None:
        op, offsets, lanes = access.op, as_vector(access.offsets), _lanes_inside(access)
        in_vec, size = isinstance(op.container.type, pl.TileType), op.container_type.dtype.size
        log_elements(cx, _place_of(cx, op), _mode_of(op), in_vec, access.base, size, offsets, lanes)
