"""Stand-ins: the `Worker`s that take the reports of blocks while those run ahead.

Each block has its own, so what it holds does not depend on which thread has run the block. The
scheduler adopts the reports at the block's next visit. After a fault it visits no more blocks, so
nothing is reported that one thread would not have come to.
"""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import FindingRecord
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, keep_warning, support
from pypto_mlir.lowering.native.finding_table import finding_at, index_of_finding


def prepare(cx: FunctionContext, stand_in: abi.Worker) -> None:
    # The fields from `warnings` on are written before they are read.
    cx.clear(stand_in.ptr, abi.Worker.warnings.offset)
    stand_in.is_stand_in.store(1)


def adopt_reports(cx: FunctionContext, stand_in: abi.Worker) -> None:
    """Moves what a stand-in holds to the thread's `Worker`. A fault then ends the launch."""
    checks = stand_in.checks
    reports = stand_in.fault.site.load() | stand_in.warning_count.load()
    reports |= checks.finding_count.load() | checks.dependence.load()
    cx.if_(cx.unlikely(reports.ne(0)), lambda: _adopt(cx, stand_in.ptr))


@support(*COLD)
def _adopt(cx: FunctionContext, address: Val) -> None:
    worker, stand_in = cx.worker, abi.Worker(address)

    def adopt_warning(index: Val) -> None:
        warning = stand_in.warnings[index]
        keep_warning(cx, warning.site.load(), lambda to: cx.copy(to.ptr, warning.ptr, to.SIZE))

    def adopt_finding(index: Val) -> None:
        _add_finding(cx, finding_at(stand_in, index))

    def end_launch() -> None:
        cx.copy(worker.fault.ptr, stand_in.fault.ptr, abi.Report.SIZE)
        cx.long_jump(worker.exit_jump)

    cx.for_(0, stand_in.warning_count.load(), 1, adopt_warning)
    cx.for_(0, stand_in.checks.finding_count.load(), 1, adopt_finding)
    dependence = worker.checks.dependence
    dependence.store(dependence.load() | stand_in.checks.dependence.load())
    stand_in.warning_count.store(0)
    stand_in.checks.assign(finding_count=0, dependence=0)
    cx.if_(stand_in.fault.site.load().ne(0), end_launch)


def _add_finding(cx: FunctionContext, found: FindingRecord) -> None:
    """Keeps a finding, or counts it if the same problem has been seen at the same two places."""
    checks = cx.worker.checks
    count = checks.finding_count.load()
    index = index_of_finding(cx, found.problem.load(), found.here.load(), found.other.load())
    kept = finding_at(cx.worker, index)

    def append() -> None:
        cx.copy(kept.ptr, found.ptr, FindingRecord.SIZE)
        kept.sequence.store(sequence := checks.finding_sequence.load())
        checks.assign(finding_count=count + 1, finding_sequence=sequence + 1)

    cx.if_(
        index < count,
        lambda: kept.count.store(kept.count.load() + found.count.load()),
        lambda: cx.if_(count < found.capacity.load(), append),
    )
