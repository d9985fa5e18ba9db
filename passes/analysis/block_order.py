"""What depends on the order in which the blocks of a kernel take turns."""

from collections.abc import Hashable

from xdsl.dialects import scf
from xdsl.ir import Operation

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.effects import REPORTS, touched_state
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.analysis.uniformity import conditions

_ADDITIONS = (pl.AtomicAddOp, pl.AtomicSubOp, pl.TransferOp)
_IDEMPOTENT_OR_XOR = (pl.AtomicMaxOp, pl.AtomicMinOp, pl.AtomicAndOp, pl.AtomicOrOp, pl.AtomicXorOp)


def is_launch_barrier(op: Operation) -> bool:
    """Whether `op` is a sync that waits for the cores of all blocks."""
    if isinstance(op, pl.WaitCrossCoreOp):
        return op.sync_mode.data is pl.CrossCoreSyncMode.INTER_BLOCK
    return isinstance(op, pl.SyncAllOp)


def can_run_ahead(kernel: pl.KernelOp) -> bool:
    """Whether blocks wait for each other at barriers alone, and may run at once between those."""
    if not any(map(is_launch_barrier, ops_in(kernel))):
        return False
    # Run-ahead keeps the order of the blocks, but not that of a block's cores at a barrier.
    if len(kernel.cores) > 1 and not atomics_commute(kernel):
        return False
    return not (ops_of_type(kernel, simt.LaunchOp) or _may_spin(kernel))


def atomics_commute(kernel: pl.KernelOp) -> bool:
    """Whether the atomics give the same bits in any order, even if all tensors are aliases."""
    families = {
        _commuting_family(op)
        for op in ops_in(kernel)
        if isinstance(op, pl.AtomicOp) or (isinstance(op, pl.TransferOp) and op.atomic)
    }
    return len(families) <= 1 and None not in families


def _commuting_family(op: pl.AtomicOp | pl.TransferOp) -> Hashable:
    """A key that only atomics which commute with each other share. None if `op` has no such."""
    dtype = (op.container_type if isinstance(op, pl.AtomicOp) else op.tensor_type).dtype
    if dtype.is_float() or (isinstance(op, pl.AtomicOp) and op.is_observed):
        return None
    if isinstance(op, _ADDITIONS):
        return _ADDITIONS, dtype
    return (type(op), dtype) if isinstance(op, _IDEMPOTENT_OR_XOR) else None


def _may_spin(kernel: pl.KernelOp) -> bool:
    """Whether a loop with no barrier in it may be waiting for what another block writes."""
    loops = (op for op in ops_in(kernel) if isinstance(op, scf.ForOp | scf.WhileOp))
    return any(
        any(poll.across_blocks for poll in ops_of_type(loop, pl.PollOp))
        and not any(map(is_launch_barrier, ops_in(loop)))
        and (bool(ops_of_type(loop, pl.NopOp)) or _memory_decides_exit(loop))
        for loop in loops
    )


def _memory_decides_exit(loop: Operation) -> bool:
    """Whether the number of trips depends on something that the loop reads."""
    ops = ops_in(loop)
    flow = ValueFlow([loop, *ops])
    for op in ops:
        flow.connect(conditions(op) if op.regions else op.operands, op.results)
    deciding = flow.sources(conditions(loop))
    return any(
        not op.regions and deciding.intersection(op.results) and touched_state(op) - {REPORTS}
        for op in ops
    )
