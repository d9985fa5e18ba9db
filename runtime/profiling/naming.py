"""The words in which a profile speaks of ops, paths and cores."""

from typing import Any

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.runtime.profiling.events import Events, touches_memory
from pypto_mlir.runtime.profiling.program import Program, name_of
from pypto_mlir.runtime.profiling.results import Core
from pypto_mlir.runtime.profiling.steps import is_store
from pypto_mlir.runtime.profiling.tile_costs import path_of


def cores_of(events: Events) -> list[Core]:
    kinds = [kind.name.lower() for kind in events.program.members]
    return [
        Core(kind, block * kinds.count(kind) + kinds[:member].count(kind))
        for block in range(events.blocks)
        for member, kind in enumerate(kinds)
    ]


def op_name(program: Program, op: Any) -> str:
    if isinstance(op, pl.CallOp | simt.LaunchOp):
        return name_of(program.callee(op))
    if isinstance(op, pl.BarrierOp):
        return f"bar_{op.pipe.data.name.lower()}"
    return op.name


def is_work(op: Any) -> bool:
    """Whether a site takes time itself, and is no sync."""
    return isinstance(op, pl.PipedOp | pl.SsbufOp | pl.NopOp)


def path_name(op: Any) -> str:
    """Such as `GM to Vec`, or empty for an op that copies nothing."""
    if path := path_of(op):
        return f"{path[0].name} to {path[1].name}"
    if isinstance(op, simt.AccessOp):
        memory = "GM" if isinstance(op.container.type, pl.TensorType) else "Vec"
        return f"{memory} to threads" if isinstance(op, simt.LoadOp) else f"threads to {memory}"
    if not touches_memory(op):
        return ""
    if isinstance(op, pl.ElementOp):
        is_read = isinstance(op, pl.GetValOp | pl.AtomicLoadOp)
        return "GM to scalar" if is_read else "scalar to GM"
    if isinstance(op, pl.InitOutputOp):
        return "scalar to GM" if op.direct else "Vec to GM"
    space = pl.tile_type_of(op.tile).space.name
    return f"{space} to GM" if is_store(op) else f"GM to {space}"


def wait_name(events: Events, form: int, shared_ids: int) -> str:
    """What a form waits for. `shared_ids` has the mutexes that the awaited op has released."""
    op, id_ = events.site_of(form), events.headers["detail"][form]
    if isinstance(op, pl.KernelOp):
        return "a free core"
    if isinstance(op, pl.FlagOp | pl.MutexOp | pl.CrossCoreOp):
        kind = {pl.SyncDstOp: "flag", pl.MutexLockOp: "mutex"}.get(type(op), "cross-core event")
        return f"{kind} {id_}"
    if isinstance(op, check.StageEventOp | pl.SyncBlockOp):
        return "a stage on another core"
    if not is_work(op):
        return op_name(events.program, op).removeprefix("pl.")
    return f"mutex {(shared_ids & -shared_ids).bit_length() - 1}" if shared_ids else "a phase"
