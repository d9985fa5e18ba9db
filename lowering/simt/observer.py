"""The events of SIMT code, for instrumentation that observes threads."""

from typing import TYPE_CHECKING, NamedTuple

from pypto_mlir.dialects import simt
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext

if TYPE_CHECKING:
    from pypto_mlir.lowering.simt.context import WarpContext


class WarpAccess(NamedTuple):
    """One run of a load, a store or an atomic by a warp.

    Each index, `offsets` and `value` is a scalar if all lanes have the same, and else a vector. It
    is a `values.Ramp` if it is known to be affine in the lane.
    """

    op: simt.AccessOp
    active: Val
    indices: list[Val]
    base: Val
    """A pointer to the start of the tensor's buffer, or of Vec memory."""
    capacity: Val
    """The number of elements there. A lane whose offset is not below it, unsigned, is dropped."""
    offsets: Val
    """The number of each lane's element, from `base`."""
    value: Val | None
    """What a store writes, as it lies in memory."""


class ThreadObserver:
    """Callbacks that emit code at the events of SIMT code. An extension of a module mixes it in.

    Masks are `i32`s with a bit for each lane. `cx.threads` is the running block, and in the events
    of a warp `cx.warp` is its number, and `cx.op` and `cx.lowered` are as for a `Client`.
    """

    reports_overruns = False
    """Whether it reports the accesses that leave their memory, so that these need not warn."""

    def before_threads(self, cx: FunctionContext, launch: simt.LaunchOp) -> None:
        """A kernel is about to run a launch."""

    def after_threads(self, cx: FunctionContext, launch: simt.LaunchOp) -> None:
        """All blocks that this core runs for a launch have ended."""

    def begin_threads(self, cx: "WarpContext") -> None:
        """A block is about to start. Its core runs no other until this one has ended."""

    def end_threads(self, cx: "WarpContext") -> None:
        """All threads of a block have ended."""

    def before_element(self, cx: "WarpContext", access: WarpAccess) -> None:
        """A warp is about to access memory."""

    def after_element(self, cx: "WarpContext", access: WarpAccess) -> None:
        """A warp has accessed memory, and no other has run since `before_element`."""

    def at_fence(self, cx: "WarpContext", op: simt.FenceOp, active: Val) -> None:
        """Some lanes run a fence."""

    def at_barrier(self, cx: "WarpContext", op: simt.BarrierOp, active: Val) -> None:
        """Some lanes have come to a barrier, where their whole warp now waits."""

    def before_release(self, cx: "WarpContext") -> None:
        """Each warp of a block is at some barrier or has ended, and those that wait are to go on.

        If any is at a barrier of the grid, the block first waits for the others.
        """

    def after_grid_barrier(self, cx: "WarpContext") -> None:
        """All blocks of the grid have had their `before_release`, and this one goes on."""

    def at_shuffle(
        self, cx: "WarpContext", op: simt.ShuffleOp | simt.GroupShuffleOp, active: Val, sources: Val
    ) -> None:
        """Some lanes shuffle. `sources` has the lane that each names, or else its own."""

    def at_group_op(
        self, cx: "WarpContext", op: simt.GroupOp | simt.SegmentOp, active: Val
    ) -> None:
        """Some lanes make a group, or run one of its methods."""


def observers_of(module: ModuleContext) -> list[ThreadObserver]:
    return [found for found in module.extensions.values() if isinstance(found, ThreadObserver)]
