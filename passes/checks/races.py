"""`check-races`: subscribing the race detector to accesses, and to what orders them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.instrumentation import is_access, is_sync, subscribe
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import written_list_entries, written_parameters

_FOR_SERIAL_ORDER = (
    *(pl.KernelOp, pl.SsbufOp, check.DescriptorOp, check.SlotTakenOp),
    *(check.EndBeatOp, check.VariableAccessOp),
)
_OWN_VALUES = (
    *(pl.GetBlockIdxOp, pl.GetSubblockIdxOp, pl.AtomicOp, pl.GetCycleOp),
    *(simt.BlockIdxOp, simt.AtomicOp),
)


@dataclass(frozen=True)
class CheckRacesPass(ModulePass):
    """Subscribe `check.races` to each access to memory, each sync and each `check.close_log`.

    Each section gets a `check.outputs`, unless the kernel writes through a list of tensors. These
    clients are added where they are needed:

    | Client | Observes | Where there is |
    |---|---|---|
    | `check.phases` | Ops on Acc | A phase |
    | `check.atomics` | Atomics on an element | One whose result is used, or a thread's |
    | `check.serial_order` | Accesses, descriptors and beats | A stage with a delay |
    | `check.thread_races` | The threads of each `simt.launch` | A launch |
    | `check.thread_flags` | Atomics whose result is used | A thread's atomic on a tensor |
    | `check.thread_order` | The threads of each `simt.launch` | A stage with a delay |
    | `check.twins` | The start of a kernel's cores | A pair of vector cores that do just the same |
    | `check.set_flags` | The end of a kernel's cores | `pl.sync_src` |
    | `check.held_mutexes` | The end of a kernel's cores | `pl.mutex_lock` |

    Run it after `pl-auto-mutex`, and after `check-hazards`, whose log holds the accesses of a
    vector function.
    """

    name = "check-races"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        has_delays = _has_delays(op)
        for function in op.ops:
            if isinstance(function, pl.KernelOp):
                _instrument_kernel(function)
            elif isinstance(function, pl.VectorFunctionOp):
                for inner in function.body.block.ops:
                    if isinstance(inner, check.CloseLogOp):
                        subscribe(inner, ClientName.RACES)
                        if has_delays:
                            subscribe(inner, ClientName.SERIAL_ORDER)


def _has_delays(root: Operation) -> bool:
    return any(op.delay.data for op in ops_of_type(root, check.BeginStageOp))


def _instrument_kernel(kernel: pl.KernelOp) -> None:
    atomics = [op for op in ops_in(kernel) if isinstance(op, pl.AtomicOp)]
    launches = ops_of_type(kernel, simt.LaunchOp)
    has_thread_atomics = any(map(_has_global_atomics, launches))
    if has_thread_atomics or any(op.is_observed for op in atomics):
        for op in atomics:
            subscribe(op, ClientName.ATOMICS)
            if has_thread_atomics and op.is_observed:
                subscribe(op, ClientName.THREAD_FLAGS)
    for op in launches:
        subscribe(op, ClientName.THREAD_RACES)
    outputs = [kernel.body.block.args[k] for k in sorted(written_parameters(kernel))]
    knows_outputs = not written_list_entries(kernel)
    for section in [op for op in kernel.body.block.ops if isinstance(op, pl.SectionOp)]:
        if knows_outputs and not check.holds(section, check.OutputsOp):
            start = InsertPoint.at_start(section.body.block)
            Builder(start, section.location).op(check.OutputsOp, outputs)
        _instrument_section(section)
    classes = set(map(type, ops_in(kernel)))
    if _has_twins(kernel):
        subscribe(kernel, ClientName.TWINS)
    if pl.SyncSrcOp in classes:
        subscribe(kernel, ClientName.SET_FLAGS)
    if pl.MutexLockOp in classes:
        subscribe(kernel, ClientName.HELD_MUTEXES)
    if check.BeginStageOp in classes and _has_delays(kernel):
        for op in ops_in(kernel):
            if is_access(op) or isinstance(op, _FOR_SERIAL_ORDER):
                subscribe(op, ClientName.SERIAL_ORDER)
        for op in launches:
            subscribe(op, ClientName.THREAD_ORDER)


def _has_global_atomics(launch: simt.LaunchOp) -> bool:
    atomics = ops_of_type(launch.function, simt.AtomicOp)
    return any(isinstance(op.container.type, pl.TensorType) for op in atomics)


def _has_twins(kernel: pl.KernelOp) -> bool:
    """Whether a block has two vector cores, and nothing can give them different values."""
    sections = ops_of_type(kernel, pl.SectionOp)
    return {section.core.data for section in sections} == set(Core) and not any(
        _tells_apart(op, section.core.data) for section in sections for op in ops_in(section)
    )


def _tells_apart(op: Operation, core: Core) -> bool:
    if isinstance(op, simt.LaunchOp):
        return any(isinstance(inner, _OWN_VALUES) for inner in ops_in(op.function))
    if core is Core.VECTOR:
        return isinstance(op, _OWN_VALUES)
    if isinstance(op, pl.CrossCoreOp):
        return op.sync_mode.data is pl.CrossCoreSyncMode.UNICAST_BLOCK
    return isinstance(op, pl.TileCopyOp) and op.path[1] is pl.MemorySpace.Vec


def _instrument_section(section: pl.SectionOp) -> None:
    ops = ops_in(section)
    has_phases = any(map(_is_phased, ops))
    for op in ops:
        if has_phases and _uses_acc(op):
            subscribe(op, ClientName.PHASES)
        if is_access(op) or is_sync(op) or isinstance(op, pl.SsbufOp | check.StageEventOp):
            subscribe(op, ClientName.RACES)


def _is_phased(op: Operation) -> bool:
    return isinstance(op, pl.ProductOp | pl.CopyingOp) and op.phase.data.name != "Unspecified"


def _uses_acc(op: Operation) -> bool:
    return isinstance(op, pl.ProductOp | pl.CopyingOp) and any(
        isinstance(type_, pl.TileType) and type_.space is pl.MemorySpace.Acc
        for type_ in op.operand_types
    )
